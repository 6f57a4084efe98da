"""Trees against one scikit-learn tree with as many leaves, which bounds nothing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

import eermstat as es
from benchmarks.timing import race
from eermstat.estimators import EERMTreeClassifier


def documents(rows: int, vocabulary: int = 20_000) -> tuple:
    """Short texts of Zipf-distributed words, of which a hundred make a text positive."""
    rng = np.random.default_rng(0)
    chance = 1 / (np.arange(vocabulary) + 10.0)
    drawn = rng.choice(vocabulary, (rows, 8), p=chance / chance.sum())
    places = (np.repeat(np.arange(rows), 8).astype(np.intc), drawn.ravel().astype(np.intc))
    y = ((drawn % 10 == 0) & (drawn < 1000)).any(axis=1) ^ (rng.random(rows) < 0.03)
    return sparse.csr_array((rng.random(drawn.size), places), (rows, vocabulary)), y, (drawn == 0).any(axis=1)


def numbers(rows: int) -> tuple:
    X, y = make_classification(rows, 20, n_informative=8, random_state=0)
    return X, y, X[:, 0] > 0


def of_arrays(label: str, X: object, y: np.ndarray, u: np.ndarray) -> Iterator[dict[str, object]]:
    ours = EERMTreeClassifier(2, progress=False).fit(X, y, signal=u)
    plain = DecisionTreeClassifier(max_leaf_nodes=ours.n_leaves_)
    yield race(
        f"tree fit, {label}", lambda: ours.fit(X, y, signal=u), {"scikit-learn": lambda: plain.fit(X, y)}
    )
    yield race(
        f"tree predict, {label}",
        lambda: ours.predict(X, signal=u),
        {"scikit-learn": lambda: plain.predict(X)},
    )


def of_formula(rows: int) -> dict[str, object]:
    X, y, u = numbers(rows)
    data = pd.DataFrame(X[:, :6]).add_prefix("x").assign(y=y, u=u)
    for column in range(6, 12):
        data[f"g{column}"] = pd.qcut(X[:, column], 10, labels=list("abcdefghij")).astype(str)

    def ours() -> object:
        return es.tree("y ~ . | u", data).fit(2, progress=False)

    plain = DecisionTreeClassifier(max_leaf_nodes=ours().n_leaves)
    peers = {"get_dummies + scikit-learn": lambda: plain.fit(pd.get_dummies(data.drop(columns="y")), y)}
    return race(f"tree formula, {rows:,} x 12, half text", ours, peers)


def run(quick: bool = False) -> pd.DataFrame:
    large = 10_000 if quick else 100_000
    rows = [
        *of_arrays("500 x 20", *numbers(500)),
        *of_arrays(f"{large:,} x 20", *numbers(large)),
        *of_arrays(f"{large // 2:,} x 20,000 sparse", *documents(large // 2)),
        of_formula(500),
        of_formula(large),
    ]
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(run().round(4).to_string(index=False))
