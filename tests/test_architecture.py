"""Imports go one way, and heavy libraries load only when they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[1] / "eermstat"
BASE = {"core", "formula", "report", "rules"}
ALLOWED = {
    "inputs": set(),
    "core": set(),
    "formula": set(),
    "report": set(),
    "rules": {"report"},
    "linear": BASE,
    "trees": BASE,
    "estimators": BASE | {"linear", "trees"},
}


def imports(package):
    for file in (SOURCE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", sorted(file.parent.name for file in SOURCE.glob("*/__init__.py")))
def test_a_package_imports_only_from_those_above_it(package):
    used = {name.split(".")[1] for name in imports(package) if name.startswith("eermstat.")}
    assert used <= ALLOWED[package] | {package, "errors", "progress", "inputs"}


def test_the_core_knows_nothing_of_frames_or_plots():
    assert not {name.split(".")[0] for name in imports("core")} & {"pandas", "patsy", "matplotlib", "dask"}


def test_importing_and_an_exact_fit_load_no_heavy_library():
    script = """
import sys, eermstat as es
heavy = {"cvxpy", "statsmodels", "sklearn", "matplotlib", "dask"}
assert not (heavy | {"scipy", "patsy"}) & set(sys.modules)
import pandas as pd
data = pd.DataFrame({"y": [1, 3, 2, 5, 4], "x": [1, 2, 3, 4, 6], "u": [0, 1, 0, 1, 1]})
str(es.eerm("y ~ x | u", data).fit(solver="exact").summary())
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
