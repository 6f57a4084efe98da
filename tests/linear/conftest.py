import numpy as np
import pandas as pd
import pytest


def _make_data(rows=200, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows)) + 0.4 * rng.normal(size=rows)
    mean = 1 + 1.2 * a - 0.9 * b + 0.5 * c
    return pd.DataFrame(
        {
            "y": mean + noise * rng.normal(size=rows),
            "a": a,
            "b": b,
            "c": c,
            "u": a + rng.normal(size=rows),
            "v": b - c + rng.normal(size=rows),
            "g": rng.choice(list("pqr"), rows),
            "many": rng.choice(list("ABCDEFGHIJKL"), rows),
            "site": np.arange(rows) // 2,
            "k": rng.uniform(0.5, 3, rows),
            "n": rng.poisson(np.exp(mean / 2)),
            "yes": mean - 1 + rng.logistic(size=rows) > 0,
        }
    )


@pytest.fixture(scope="session")
def make_data():
    """Seeded rows with responses y, n (counts) and yes, features a, b, c, g and many, and signals u and v."""
    return _make_data


@pytest.fixture
def data():
    return _make_data()
