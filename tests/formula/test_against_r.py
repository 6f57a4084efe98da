"""Rows, columns, fits and predictions against R's lm, frozen in the folder r by its make.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

FOLDER = Path(__file__).parent / "r"
DATA, NEW = pd.read_csv(FOLDER / "data.csv"), pd.read_csv(FOLDER / "new.csv")
CASES = {case["formula"]: case for case in map(json.loads, (FOLDER / "lm.jsonl").read_text().splitlines())}


@pytest.mark.parametrize("formula", CASES)
def test_lm(formula, build, matrix):
    case, made = CASES[formula], build(formula + " | 1", DATA)
    assert made.rows.count == case["rows"]
    checksums = np.sin(np.arange(1, len(made.x) + 1)) @ made.x
    assert_allclose(np.sort(checksums), np.sort(case["checksums"]), rtol=1e-9, atol=1e-10)

    weights = np.linalg.lstsq(made.x, made.y - made.offset)[0]
    assert_allclose((made.x @ weights + made.offset)[:3], case["fitted"], rtol=1e-8, atol=1e-10)
    if case["predicted"]:
        design = made.design
        offset = 0 if design.offset is None else matrix(design, design.rows(NEW), pad=True)[design.offset]
        assert_allclose(made.on(NEW) @ weights + offset, case["predicted"], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "formula", [formula for formula in CASES if "cut(" in formula and "FALSE)" not in formula]
)
def test_intervals_have_rs_labels(formula, build):
    ours = [name.partition("[T.")[2][:-1] for name in build(formula + " | 1", DATA).x.columns[1:]]
    theirs = [name.replace(", Inf]", ",Inf]") for name in CASES[formula]["names"][1:]]
    assert len(ours) == len(theirs)
    assert all(label and name.endswith(")" + label) for label, name in zip(ours, theirs))
