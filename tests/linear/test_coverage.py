"""A small, seeded run of what benchmarks/coverage.py measures in full."""

import numpy as np
import pandas as pd
import pytest

import eermstat as es

NAMES, SAMPLES = ["a", "b", "u", "y"], 300
MIXING = np.array([[1, 0, 0, 0], [0.5, 1, 0, 0], [1, 0.3, 1, 0], [0.7, -0.7, 0, 1]])


def samples(response=1.0):
    mixing = MIXING * np.array([1, 1, 1, response])[:, None] + np.diag([0, 0, 0, 1 - response])
    rng = np.random.default_rng(0)
    for _ in range(SAMPLES):
        yield es.eerm("y ~ a + b | u", pd.DataFrame(rng.normal(size=(500, 4)) @ mixing.T, columns=NAMES))


def test_intervals_cover_the_population_solution():
    curve = es.GaussianRiskCurve(pd.DataFrame(MIXING @ MIXING.T, NAMES, NAMES), x=["a", "b"], y="y", u="u")
    eta = curve.knee - 0.7
    forms = [
        {"eta": eta},
        {"lam": curve.lam(eta)},
        {"explainability": 0.7},
        {"risk_budget": curve(eta) / curve(9) - 1},
    ]
    truth, hits = curve.params(eta).to_numpy(), []
    for model in samples():
        ends = np.array([model.fit(**form, solver="exact").conf_int() for form in forms])
        hits.append((ends[..., 0] <= truth) & (truth <= ends[..., 1]))
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.04)


def test_a_tight_bound_does_not_make_noise_significant():
    rejected = [model.fit(eta=-5, solver="exact").pvalues[1:] < 0.05 for model in samples(response=0)]
    assert np.mean(rejected) < 0.075


def beside_the_signal(columns):
    """A weak model, whose predictions have nothing in common with a signal that is nearly the feature a."""
    a, b, noise, slip = columns
    return es.eerm("y ~ a + b | u", pd.DataFrame({"y": 0.2 * b + noise, "a": a, "b": b, "u": a + 0.3 * slip}))


def test_the_default_covers_where_it_could_turn_to_either_side_of_the_signal():
    rng, hits = np.random.default_rng(0), []
    for _ in range(SAMPLES):
        model = beside_the_signal(rng.normal(size=(4, 500)))
        ends = [model.fit(cov_type=each, solver="exact").conf_int().loc["a"] for each in ("HC3", "HC1")]
        hits.append([low <= 0 <= high for low, high in ends])
    default, delta_method = np.mean(hits, axis=0)
    assert default > 0.9 and delta_method < 0.85


@pytest.mark.parametrize("form", [{}, {"keep": 0.97}], ids=str)
def test_an_interval_reaches_the_fit_at_the_end_of_plain_erms_own(form):
    """The columns are exactly uncorrelated, so adding a to the noise moves only plain ERM's weight for a."""
    count = 2000
    columns = np.random.default_rng(0).normal(size=(count, 4))
    columns = np.linalg.qr(columns - columns.mean(axis=0))[0].T * np.sqrt(count)

    def fit(errors):
        moved = columns + np.outer([0, 0, errors / np.sqrt(count), 0], columns[0])
        return beside_the_signal(moved).fit(**form)

    res = fit(1.7)
    reach = res.params["a"] - fit(-0.3).params["a"]
    assert reach > 1.3 * 2 / np.sqrt(count) and 2 * res.bse["a"] == pytest.approx(reach, rel=0.1)
