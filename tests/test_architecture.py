"""Imports go one way, each class name means one thing, and heavy libraries load only when they are needed."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TREES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_bytes()
    )
    for file in (ROOT / "eermstat").rglob("*.py")
}
FOLDERS = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "eermstat").rglob("__init__.py")}

# A folder imports only from the folders before it.
ORDER = {
    "eermstat": "inputs core formula report rules linear trees estimators",
    "eermstat.core": "data geometry objective solve inference path",
    "eermstat.core.solve": "conic separable kinked following",
    "eermstat.core.inference": "leave_out",
    "eermstat.formula": "parse table library evaluate design",
    "eermstat.report": "formats plots pages",
    "eermstat.rules": "language logic blackbox spaces causal search local summary questions audit",
    "eermstat.rules.language": "conditions",
    "eermstat.linear": "responses options fit analysis present",
    "eermstat.trees": "growth",
}


def imports(module):
    """Everything that a file imports: at its top, inside a function, or only for types."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in TREES else node.module


GRAPH = {module: set(imports(module)) for module in TREES}


def inside(module, folder):
    return f"{module}.".startswith(f"{folder}.")


def used_by(folder):
    return {name for module, names in GRAPH.items() if inside(module, folder) for name in names}


def test_no_files_import_each_other_in_a_circle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(TREES)


def test_every_folder_has_a_place_in_the_order():
    assert FOLDERS - {"eermstat"} == {
        f"{parent}.{name}" for parent in ORDER for name in ORDER[parent].split()
    }


@pytest.mark.parametrize("parent", ORDER)
def test_a_folder_imports_only_from_those_before_it(parent):
    folders = [f"{parent}.{name}" for name in ORDER[parent].split()]
    for at, folder in enumerate(folders):
        later = [name for name in used_by(folder) for other in folders[at + 1 :] if inside(name, other)]
        assert not later, f"{folder} imports {later}"


@pytest.mark.parametrize(
    ("package", "strangers"),
    [
        ("core", "pandas patsy matplotlib dask"),
        ("formula", "eermstat.core"),
        ("report", "eermstat.core eermstat.formula"),
        ("rules", "eermstat.core eermstat.formula"),
    ],
)
def test_a_package_knows_nothing_of(package, strangers):
    assert not [
        name for name in used_by(f"eermstat.{package}") for each in strangers.split() if inside(name, each)
    ]


def test_each_class_name_means_one_thing():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}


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


def test_at_most_a_dozen_files_ask_what_kind_of_loss_they_have():
    """Others ask the loss, its objective or the `Outcome` to do the work."""
    kinds = "Loss|Objective|Family|Binomial|Poisson|Gamma|Cox|Multinomial|Ordinal|Hinge|Quantile|Huber|Squared|Absolute"
    flags = r"(loss|objective|risk|self|unfitted)\.(shifts|smooth|classifies|ordinary)\b"
    asks = re.compile(rf"isinstance\([^)]*({kinds})\b|{flags}")
    files = [file for folder in ("core", "linear") for file in (ROOT / "eermstat" / folder).rglob("*.py")]
    asking = [file.name for file in files if asks.search(file.read_text(encoding="utf-8"))]
    assert len(asking) <= 12, asking
