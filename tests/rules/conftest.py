import numpy as np
import pandas as pd
import pytest

from eermstat import rules


def _people(n=800, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": rng.lognormal(10.5, 0.7, n).round(-2),
            "job": rng.choice(["clerk", "self employed", "nurse", "none", "driver"], n),
            "owner": rng.random(n) < 0.4,
            "score": rng.normal(size=n),
            "noise": rng.random(n),
        }
    )


def _planted(rows):
    young = (rows["age"] < 30) & (rows["income"] > 40000)
    risky = (rows["score"] > 0.4) & rows["job"].isin(["none", "driver"])
    return np.where(young | risky | (rows["owner"] & (rows["age"] >= 65)), "refuse", "grant")


def _explain(black_box, data, queries=8000, **options):
    """An explainer with a small pool, and then no cap."""
    explainer = rules.Explainer(black_box, data, max_queries=queries, progress=False, **options)
    explainer.max_queries = None
    return explainer


@pytest.fixture(scope="session")
def people():
    return _people


@pytest.fixture(scope="session")
def planted():
    return _planted


@pytest.fixture(scope="session")
def small():
    return _explain


@pytest.fixture(scope="session")
def explainer():
    return _explain(_planted, _people(), 20_000)


@pytest.fixture(scope="session")
def summary(explainer):
    return explainer.summarize(n_local=60)
