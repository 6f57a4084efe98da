"""No answer depends on the route that a fit took.

Each test forces another route on the same small table, and compares every figure of the summary, the intervals, the
marginal effects and `cv` with those of the usual route.

Every size threshold of a linear fit is in one of three places here: `LARGE_DATA` and `test_absorbed_factors...` for
those that choose a faster route to the same answer, and `APPROXIMATIONS` for those past which a stated bound holds.
docs/architecture.md has the rule, and the thresholds of the other packages.
"""

import pickle
import re
from functools import cache
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es
from eermstat.formula.design import absorbing

FEATURES = "a + b + g"
NUMBER = re.compile(r"-?\d[\d,]*\.?\d*(?:e[-+]?\d+)?")
# The lines of a summary that describe the route itself.
OF_THE_ROUTE = re.compile(r"frequencies|certif|kkt|solver|stationarity|feasib|complementarity|duality", re.I)


class Case(NamedTuple):
    """A model and a fit. ``options`` go to ``es.eerm``, and ``form`` to ``fit``."""

    response: str
    options: dict
    form: dict
    features: str = FEATURES
    signal: str = "u"

    def model(self, data, **more):
        return es.eerm(f"{self.response} ~ {self.features} | {self.signal}", data, **self.options, **more)


def table(rows=240, seed=0):
    """``case`` numbers the rows, and ``copies`` is a frequency. Level "rare" of ``h`` has three rows of one class."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    g = rng.choice(list("pqr"), rows)
    mean = 0.9 * a - 0.6 * b + 0.4 * (g == "q")
    latent = mean + rng.logistic(size=rows)
    data = pd.DataFrame(
        {
            "case": np.arange(rows),
            "a": a,
            "b": b,
            "g": g,
            "h": rng.choice(["left", "right"], rows),
            "many": rng.choice(list("ABCDEFGHIJ"), rows),
            "person": np.arange(rows) % 12,
            "site": rng.integers(30, size=rows),
            "copies": rng.integers(1, 4, rows),
            "k": rng.uniform(0.5, 2, rows),
            "u": a + rng.normal(size=rows),
            "y": mean + rng.standard_t(5, rows) * (1 + (a > 0)),
            "yes": latent > 0,
            "n": rng.poisson(np.exp(0.5 + mean / 2) * rng.gamma(3, 1 / 3, rows)),
            "rank": pd.cut(latent, [-np.inf, -0.8, 0.8, np.inf], labels=["low", "mid", "top"]),
            "time": rng.exponential(np.exp(-mean)),
            "event": rng.random(rows) < 0.75,
        }
    )
    data["rating"] = data["u"].where(data["case"] % 5 < 2)
    data.loc[np.flatnonzero(data["yes"])[:3], "h"] = "rare"
    return data


def folds_of(data, count=3):
    """Splits that hold the same cases out, whatever the rows' order, and keep a case's copies together."""
    fold = data["case"].to_numpy() % count
    return [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(count)]


def figures_of(res, new):
    """Every figure that results give without their training rows, by name. ``new`` is other rows."""
    bounds = res.entropy_bounds
    found = {
        "glance": res.glance().select_dtypes("number"),
        "tidy": res.tidy(),
        "covariance": res.cov_params(),
        "signal weights": res.signal_params,
        "entropy on new rows": [bounds.corrected, *bounds.conf_int],
        "plain ERM's entropy": bounds.knee,
        "predictions": res.predict(new),
        "intervals": res.get_prediction(new).summary_frame(),
        "marginal effects": res.get_margeff(dummy=True, data=new).tidy(),
        "evaluate": res.evaluate(new),
    }
    return {name: np.asarray(values, dtype=float) for name, values in found.items()} | printed(res)


def printed(res):
    """The summary's words, and the numbers among them."""
    lines = [line for line in res.summary().as_markdown().splitlines() if not OF_THE_ROUTE.search(line)]
    text = "\n".join(lines)
    numbers = [float(each.replace(",", "")) for each in NUMBER.findall(text)]
    return {"summary's words": NUMBER.sub("#", text), "summary's numbers": np.array(numbers)}


def every_figure(case, data, new, folds, **more):
    """`figures_of` the case's fit to ``data``, and those of cross-validation."""
    model = case.model(data, **more)
    terms = {name: value for name, value in case.form.items() if name in ("l1", "l2")}
    held_out = model.cv(folds, lam=[0.1, 1.0], **terms).table
    return figures_of(model.fit(**case.form), new) | {"cv": held_out.to_numpy(dtype=float)}


def assert_same(found, wanted, bounds=None):
    """Each figure agrees to 1e-6 of its size, or to its entry of ``bounds``; a bound of None leaves it out."""
    bounds = {"summary's numbers": 2e-3} | (bounds or {})  # they are rounded for print
    failures = []
    for name, values in wanted.items():
        bound = bounds.get(name, 1e-6)
        if bound is None:
            continue
        try:
            if isinstance(values, str):
                assert found[name].splitlines() == values.splitlines(), _changed_lines(found[name], values)
            else:
                assert_allclose(found[name], values, rtol=bound, atol=bound / 100)
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)


def _changed_lines(found, wanted):
    return sorted(set(found.splitlines()) ^ set(wanted.splitlines()))


DATA = table()
NEW = table(40, seed=1).query("h != 'rare'").assign(copies=1)

CASES = {
    "squared": Case("y", {}, {}),
    "partly rated": Case("y", {}, {"lam": 1.0, "show": 1}, signal="rating"),
    "weighted": Case("y", {"weights": "k"}, {"eta": -1.0, "l2": 0.05}, "a + b + g + many"),
    "clustered": Case("y", {"groups": "site"}, {"explainability": 0.3}),
    "own constraint": Case("y", {}, {"lam": 1.0, "constraints": lambda w: [w["a"] - w["b"] <= 1]}),
    "huber": Case("y", {"loss": "huber"}, {"lam": 1.0}),
    # At a rounder level, some group has a whole number of rows below its quantile, and so many optima.
    "quantile": Case("y", {"loss": "quantile", "quantile": 0.713}, {"lam": 0.5}),
    "logistic": Case("yes", {"family": "binomial"}, {"keep": 0.9}),
    "one-class level": Case("yes", {"family": "binomial"}, {"lam": 1.0}, "a + b + g + h"),
    "calibrated, one-class level": Case("yes", {"family": "binomial"}, {"keep": 0.97}, "a + b + g + h"),
    "rare level": Case("y", {}, {"lam": 1.0}, "a + b + g + h"),
    "cross-fitted": Case("y", {"loss": "quantile", "quantile": 0.713, "groups": "site"}, {"lam": 0.5}),
    "negbin": Case("n", {"family": "negbin"}, {"lam": 0.5}),
    "ordinal": Case("rank", {"family": "ordinal"}, {"lam": 0.5}),
    "multinomial": Case("rank", {"family": "multinomial"}, {"risk_budget": 0.02}),
    "cox": Case("Surv(time, event)", {}, {"lam": 0.5}),
}

# Each threshold, with a value that puts the table on its other side.
LARGE_DATA = {
    "core.data.sample.MOST_CELLS_AT_HAND": 0,
    "core.data.products.MANY_CELLS": 0,
    "core.data.products.PIECE": 32,
    "core.data.products.STRIP": 2,
    "core.data.quantiles.FEW_VALUES": 0,
    "core.data.columns.COLUMNS_AT_ONCE": 2,
    "core.geometry.matrices.LARGE": 0,
    "core.objective.risks.PILOT_ROWS": 70,
    "core.objective.risks.PILOT_ROWS_PER_WEIGHT": 1,
    "core.objective.cox.PILOT_EVENTS": 1,
    "core.objective.class_risks.PILOT_CLASS_ROWS": 1,
    "core.objective.risk_sets.CELLS_AT_ONCE": 256,
    "core.objective.robust.FEW_ROWS": 70,
    "core.objective.robust.FEW_ROWS_PER_WEIGHT": 1,
    "core.inference.meat.CELLS_AT_ONCE": 128,
    "core.data.levels.MOST_INVERTED": 0,
    "core.data.levels.MOST_DENSE": 0,
    "core.data.absorption.MOST_KEPT": 0,
    "core.inference.replication.CELLS_AT_ONCE": 1,
    "core.solve.cones.MOST_DENSE": 0,
    "core.solve.kinked.engine.NEAR_PER_WEIGHT": 3,
    "linear.model.QUICK_CELLS": 0,
    "linear.fit.groups.MOST_CELLS": 0,
    "formula.design.blocks._MOST_ROWS": 100,
    "formula.design.blocks._FEWEST_ROWS": 100,
    "formula.design.layout._FEWEST_INDICATORS": 2,
    "formula.design.learning._CENTRING_ROWS": 16,
}


@cache
def usual(name):
    return every_figure(CASES[name], DATA, NEW, folds_of(DATA))


@pytest.mark.parametrize("name", CASES)
def test_above_every_size_threshold(name, monkeypatch):
    wanted = usual(name)
    for threshold, value in LARGE_DATA.items():
        monkeypatch.setattr(f"eermstat.{threshold}", value)
    assert_same(every_figure(CASES[name], DATA, NEW, folds_of(DATA)), wanted)


# Past these, a pass over all rows would cost more than its digits are worth. Each has a value that puts the table past
# it, a case that it concerns, and the bounds that hold even so. Errors shrink with the root of the true thresholds.
ERRORS = ("tidy", "covariance", "intervals", "marginal effects", "entropy on new rows")
APPROXIMATIONS = {
    # Over 200,000 rows, the cluster jackknife is solved to five digits.
    "core.inference.leave_out.clusters.LARGE": (0, "clustered", dict.fromkeys(ERRORS, 1e-4)),
    # With 100 rows or clusters for each weight, the mean leverage stands in for cross-fitting.
    "core.path.new_rows.AMPLE": (0, "cross-fitted", {"entropy on new rows": 0.03}),
    # With 16 million clusters times weights, rows are left out in place of clusters.
    "core.path.new_rows.MOST_MOVES": (0, "clustered", {"entropy on new rows": 0.1}),
    # Over 20,000 rows, evenly spaced ones give the shape of the noise in a new response.
    "core.inference.noise.MOST_ROWS": (120, "squared", {"intervals": 0.5}),
    # Over 2,000,000 rows, evenly spaced ones give a kernel's width, and Huber's delta.
    "core.data.quantiles.MOST_VALUES": (120, "quantile", dict.fromkeys([*ERRORS, "glance"], 0.02)),
}


@pytest.mark.parametrize("threshold", APPROXIMATIONS)
def test_an_approximation_keeps_to_its_bound(threshold, monkeypatch):
    """A bound is a share of the figure's length, and every other figure is exact."""
    value, name, bounds = APPROXIMATIONS[threshold]
    wanted = usual(name)
    monkeypatch.setattr(f"eermstat.{threshold}", value)
    found = every_figure(CASES[name], DATA, NEW, folds_of(DATA))
    assert_same(found, wanted, dict.fromkeys([*bounds, "summary's numbers", "summary's words"]))
    for figure, bound in bounds.items():
        gap = np.linalg.norm(np.nan_to_num(found[figure] - wanted[figure]))
        assert gap <= bound * np.linalg.norm(np.nan_to_num(wanted[figure])), figure


@pytest.mark.parametrize("name", CASES)
def test_rows_in_another_order(name):
    shuffled = DATA.sample(frac=1, random_state=0)
    assert_same(every_figure(CASES[name], shuffled, NEW, folds_of(shuffled)), usual(name))


@pytest.mark.parametrize("name", CASES)
def test_frequency_weights_are_repeated_rows(name):
    repeated = DATA.loc[DATA.index.repeat(DATA["copies"])]
    found = every_figure(CASES[name], DATA, NEW, folds_of(DATA), freq_weights="copies")
    assert_same(found, every_figure(CASES[name], repeated, NEW, folds_of(repeated)))


@pytest.mark.parametrize("name", ["weighted", "clustered", "logistic"])
def test_a_dask_frame(name):
    lazy = dd.from_pandas(DATA, npartitions=2)
    assert_same(every_figure(CASES[name], lazy, NEW, folds_of(DATA)), usual(name))


@pytest.mark.parametrize("name", CASES)
def test_pickled_results(name):
    case = CASES[name]
    stored = pickle.loads(pickle.dumps(case.model(DATA).fit(**case.form)))
    assert_same(figures_of(stored, NEW), usual(name), {"cv": None})


PEOPLE = {"known": "factor(person)"}
# Every figure of the weights is exact. An absorbed level's own error leaves out what it shares with other levels, and
# with the estimates of lam and theta. That shows in the intervals of predictions, most in a table as small as this.
NEARLY = {"intervals": 0.06, "marginal effects": 0.02}
ABSORBED = {
    "squared": (Case("y", PEOPLE | {"weights": "k"}, {"lam": 1.0}), {}),
    "frequencies": (Case("y", PEOPLE | {"freq_weights": "copies"}, {"lam": 0, "cov_type": "HC1"}), {}),
    "default": (Case("y", PEOPLE, {}), NEARLY),
    "levels within clusters": (Case("y", PEOPLE | {"groups": "person"}, {"lam": 1.0}), {}),
    "levels across clusters": (Case("y", PEOPLE | {"groups": "site"}, {"lam": 1.0}), {}),
    "two factors": (Case("y", {"known": "factor(person) + many"}, {"lam": 1.0}), {"intervals": 0.15}),
    "logistic": (Case("yes", PEOPLE | {"family": "binomial"}, {"keep": 0.8, "calibrate": False}), NEARLY),
    "negbin": (Case("n", PEOPLE | {"family": "negbin"}, {"lam": 0.5}), NEARLY),
    "in a signal": (Case("y", {"groups": "site"}, {"lam": 1.0}, "a + b", "u + factor(person)"), {}),
}


@pytest.mark.parametrize("name", ABSORBED)
def test_absorbed_factors_are_their_dummies(name, monkeypatch):
    case, bounds = ABSORBED[name]
    wanted = every_figure(case, DATA, NEW, folds_of(DATA))
    for threshold, value in {
        "LARGE_KNOWN": 3,
        "BESIDE_LARGE": 3,
        "LARGE_SIGNAL": 3,
        "TIMES_FEATURES": 0,
    }.items():
        monkeypatch.setattr(absorbing, threshold, value)
    assert case.model(DATA).design.absorbed
    found = every_figure(case, DATA, NEW, folds_of(DATA))
    assert_same(found, wanted, bounds | {"intervals": None, "marginal effects": None} if bounds else {})
    for figure in ("intervals", "marginal effects"):  # each has the estimates, and then their errors
        assert_allclose(found[figure][:, 0], wanted[figure][:, 0], rtol=1e-6)
        assert_allclose(found[figure][:, 1], wanted[figure][:, 1], rtol=bounds.get(figure, 1e-6))
