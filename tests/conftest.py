from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data and results that lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference folder ../shared is absent")
    return SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With the reference folder in place, a test that uses it must run: a skip would hide a lost check."""
    report = yield
    needs_it = "shared" in getattr(item, "fixturenames", ())
    if report.skipped and needs_it and SHARED.is_dir() and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"../shared is present, but this test skipped. {report.longrepr[2]}"
    return report
