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
