"""Large formulas work, and those past a limit are refused."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es
from eermstat import EERMError
from eermstat.formula import learn, update
from eermstat.formula.table.training import TrainingValues

NAMES = [f"x{i}" for i in range(5000)]


def test_five_thousand_terms():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 5001)), columns=["y", *NAMES])
    total = " + ".join(NAMES)
    design, rows = learn(f"y ~ {total} | I({total})", data)
    assert design.features.names == ["Intercept", *NAMES]
    found = rows.collect(lambda block: block.dense.T + design.centre, range(design.width))
    assert_allclose(found[design.signals[0].columns[1]], data[NAMES].sum(axis=1))
    assert update(design, ". ~ . - x0 | 1") == f"y ~ {' + '.join(NAMES[1:])} | 1"


def test_a_factor_of_nine_thousand_levels():
    design, _ = learn("y ~ factor(k) | 1", pd.DataFrame({"y": 1.0, "k": np.arange(9000)}))
    assert (design.dense, design.width) == (2, 9001)


def test_the_deepest_nesting_allowed(data):
    inside = "x"
    for _ in range(28):
        inside = f"({inside}^1 %% 9 * 1 + 0 < 1 & TRUE | FALSE)"
    assert learn(f"y ~ I({inside}) | u", data)[0].features.variables == ("x",)


@pytest.mark.parametrize(
    ("side", "limit"),
    [
        (" + ".join(f"I(x + {i})" for i in range(10_001)), "terms: the limit is 10,000"),
        (" * ".join(NAMES[:40]), "terms: the limit is 10,000"),
        (f"({' + '.join(NAMES)})^2", "terms: the limit is 10,000"),
        (f"({' + '.join(NAMES[:60])})^1e9", "terms: the limit is 10,000"),
        (":".join(NAMES), "more than 100 variables"),
        ("x + " * 200_000 + "x", "characters"),
        ("(" * 5000 + "x" + ")" * 5000, "nested"),
        ("I(" + "-" * 5000 + "x)", "nested"),
        ("I(x" + "^2" * 5000 + ")", "nested"),
        ("factor(x)", "more than 10,000 levels"),
        ("as.numeric(factor(x))", "more than 10,000 levels"),
        ("factor(a) * factor(b)", "columns, and the limit is 10,000"),
        ("interaction(a, b)", "combinations"),
        ("bs(x, df=100):ns(a, df=50):poly(b, 3)", "columns, and the limit is 10,000"),
        ("C(a, Sum)", "limit is 500"),
        (":".join(f"I(x > {i})" for i in range(9)), "more than 8 factors"),
        ("poly(x, 1e6)", "from 1 to 30"),
        ("poly(x, a, b, degree=30)", "from 1 to 200"),
        ("bs(x, df=1e9)", "to 200"),
        ("cut(x, 1e9)", "to 10000"),
        ("cut(x, 1:1e12)", "10,000 numbers"),
    ],
    ids=lambda text: text[:25],
)
def test_input_past_a_limit_is_refused(side, limit):
    steps = np.arange(12_000)
    data = pd.DataFrame({"y": 1.0, "x": steps / 100, "a": steps % 600, "b": steps % 601})
    with pytest.raises(EERMError, match=limit):
        learn(f"y ~ {side} | 1", data)


@pytest.mark.parametrize(
    ("term", "count", "limit"),
    [
        ("poly(I(x + {}), 30)", 400, "columns, and the limit is 10,000"),
        ("poly(I(x + {}), 30)", 300, "9,000 columns.*72.0 GB"),
        ("scale(ns(I(x + {}), df=size))", 12, "1,200 columns.*9.6 GB"),
    ],
)
def test_too_much_is_refused_before_anything_is_learned(term, count, limit, monkeypatch):
    monkeypatch.setattr(TrainingValues, "__init__", lambda *_: pytest.fail("a transform began to learn"))
    size = 100  # noqa: F841
    data = pd.DataFrame({"y": 1.0, "x": np.arange(1e6)})
    with pytest.raises(EERMError, match=limit):
        es.eerm(f"y ~ {' + '.join(map(term.format, range(count)))} | 1", data)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on a process's memory")
def test_a_design_too_wide_for_a_cap_on_memory_is_refused():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
import numpy as np, pandas as pd, eermstat as es
k = np.arange(40_000)
data = pd.DataFrame({"y": np.sin(k), "x": np.cos(k), "a": k % 9000, "b": k % 4000, "c": k % 70, "d": k % 71})
for formula in ("y ~ factor(a) | x", "y ~ x | x:factor(a)", "y ~ factor(b) | x", "y ~ factor(c) * factor(d) | x"):
    for call in ("fit", "path", "cv"):
        try:
            getattr(es.eerm(formula, data), call)()
        except es.DataError as error:
            print(error)
"""
    threads = {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves address space
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | threads
    )
    assert done.stdout.count("GB of memory, and the limit is 1.3 GB") == 12, done.stderr
