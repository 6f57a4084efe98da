"""Trees against one scikit-learn tree with as many leaves, which bounds nothing, and against release 0.2.0."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.tree import DecisionTreeClassifier

import eermstat as es
from benchmarks.release import in_release
from benchmarks.timing import race, seconds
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


def half_text(rows: int) -> pd.DataFrame:
    X, y, u = numbers(rows)
    data = pd.DataFrame(X[:, :6]).add_prefix("x").assign(y=y, u=u)
    for column in range(6, 12):
        data[f"g{column}"] = pd.qcut(X[:, column], 10, labels=list("abcdefghij")).astype(str)
    return data


def of_formula(rows: int) -> dict[str, object]:
    data = half_text(rows)

    def ours() -> object:
        return es.tree("y ~ . | u", data).fit(2, progress=False)

    plain = DecisionTreeClassifier(max_leaf_nodes=ours().n_leaves)
    peers = {"get_dummies + scikit-learn": lambda: plain.fit(pd.get_dummies(data.drop(columns="y")), data.y)}
    return race(f"tree formula, {rows:,} x 12, half text", ours, peers)


def fit_times(large: int) -> dict[str, float]:
    """The seconds that each fit takes, in whichever release is imported."""

    def fit(data: pd.DataFrame, **options: object) -> object:
        return es.tree("y ~ . | u", data).fit(progress=False, **options)

    def table(columns: int, classes: int) -> pd.DataFrame:
        X, y = make_classification(500, columns + 1, n_informative=4, n_classes=classes, random_state=1)
        return pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y, u=X[:, 0])

    cancer = load_breast_cancer(as_frame=True).frame.sample(500, random_state=0)
    fits = {
        "500 x 8": partial(fit, table(8, 2)),
        "500 x 8, by depth": partial(fit, table(8, 2), bound="depth"),
        "500 x 8, four classes": partial(fit, table(8, 4)),
        "500 x 12, half text": partial(fit, half_text(500)),
        "500 x 29, breast cancer": partial(fit, cancer.rename(columns={"target": "y", "mean radius": "u"})),
        f"{large:,} x 12, half text": partial(fit, half_text(large)),
    }
    arrays = {f"{large:,} x 20": numbers(large), f"{large // 2:,} x 20,000 sparse": documents(large // 2)}
    for label, (X, y, u) in arrays.items():
        fits[label] = partial(EERMTreeClassifier(progress=False).fit, X, y, signal=u)
    return {label: seconds(work, budget=0.5) for label, work in fits.items()}


def against_release(quick: bool = False) -> pd.DataFrame:
    large = 10_000 if quick else 100_000
    table = pd.DataFrame(
        {"seconds": fit_times(large), "0.2.0": in_release("trees_speed", "fit_times", large)}
    )
    return table.assign(**{"times as fast": table["0.2.0"] / table["seconds"]})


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
    print(against_release().round(4).to_string())
