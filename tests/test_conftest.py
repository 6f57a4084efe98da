import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("present", "outcome"), [(True, "1 failed, 1 skipped"), (False, "2 skipped")])
def test_a_test_of_the_reference_data_may_skip_only_where_the_folder_is_absent(tmp_path, present, outcome):
    tests = tmp_path / "checkout" / "tests"
    tests.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("conftest.py"), tests)
    source = "import pytest\ndef test_a(shared): pytest.skip()\ndef test_b(): pytest.skip()\n"
    (tests / "test_skips.py").write_text(source)
    if present:
        (tmp_path / "shared").mkdir()
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tests, env=environment, capture_output=True
    )
    assert outcome in done.stdout.decode()
