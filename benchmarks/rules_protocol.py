"""The data, black boxes and CART baseline that the benchmarks of rules share.

The data is read from the folder that EERMSTAT_DATA names, or else from ../shared/data.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from eermstat import rules

DATA = Path(os.environ.get("EERMSTAT_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
SETS = {
    "compas": ("compas.csv", "score_text"),
    "german": ("german.csv", "default"),
    "adult": ("adult.csv.gz", "class"),
}
LEAVES = (*range(2, 33), *range(34, 65, 2), *range(68, 129, 4))


@dataclass(frozen=True)
class Case:
    train: pd.DataFrame
    test: pd.DataFrame
    black_box: Pipeline
    decisions: np.ndarray  # the black box's, on the test rows

    @property
    def minority(self) -> object:
        return pd.Series(self.decisions).value_counts().idxmin()


def one_hot(frame: pd.DataFrame) -> object:
    text = list(frame.select_dtypes(exclude="number"))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    return make_column_transformer((encoder, text), remainder="passthrough")


def fitted(features: pd.DataFrame, label: pd.Series, model: object, split: int) -> Case:
    train, test, y, _ = train_test_split(features, label, test_size=0.3, random_state=split)
    black_box = make_pipeline(one_hot(train), model).fit(train, y)
    return Case(train, test, black_box, black_box.predict(test))


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    file, column = SETS[name]
    features = pd.read_csv(DATA / "decisions" / file)
    label = features.pop(column)
    return features, label == "High" if name == "compas" else label


@cache
def case(name: str, split: int = 0) -> Case:
    return fitted(*load(name), RandomForestClassifier(100, random_state=0), split)


def perturbed(train: pd.DataFrame, n: int = 50_000, rate: float = 0.3) -> pd.DataFrame:
    """The training rows, and ``n`` copies in which each cell is redrawn from its column at ``rate``."""
    rng = np.random.default_rng(0)
    source = rng.integers(len(train), size=n)
    copies = {
        name: column.array.take(np.where(rng.random(n) < rate, rng.integers(len(train), size=n), source))
        for name, column in train.items()
    }
    return pd.concat([train, pd.DataFrame(copies)], ignore_index=True)


def random_rule(data: pd.DataFrame, rng: np.random.Generator) -> rules.Rule:
    """Two or three conditions, each of which matters, that cover from 3% to 25% of the rows."""
    while True:
        conditions = []
        for name in rng.choice(data.columns, rng.integers(2, 4), replace=False).tolist():
            value = data[name].iloc[rng.integers(len(data))]
            if isinstance(value, str):
                conditions.append(rules.Levels(name, (value,)))
            else:
                conditions.append(rules.Threshold(name, str(rng.choice(["<=", ">"])), value))
        share = rules.Rule(conditions).covers(data).mean()
        wider = [rules.Rule([c for c in conditions if c != out]).covers(data).mean() for out in conditions]
        if 0.03 < share < 0.25 and min(wider) > 1.2 * share:
            return rules.Rule(conditions, True)


def cart_frontier(case: Case) -> pd.DataFrame:
    """Test fidelity and minority-class leaves of CART surrogates of growing size."""
    rows = perturbed(case.train)
    encoder = one_hot(rows).fit(rows)
    tree = DecisionTreeClassifier(max_leaf_nodes=max(LEAVES), random_state=0)
    nodes = tree.fit(encoder.transform(rows), case.black_box.predict(rows)).tree_
    paths = tree.decision_path(encoder.transform(case.test)).toarray()
    says = tree.classes_[nodes.value[:, 0].argmax(axis=1)]
    found = []
    # The tree grows best first, so its first 2k - 1 nodes are the tree with k leaves.
    for leaves in LEAVES:
        n = min(2 * leaves - 1, nodes.node_count)
        tips = np.flatnonzero((nodes.children_left[:n] < 0) | (nodes.children_left[:n] >= n))
        predicted = says[tips[paths[:, tips].argmax(axis=1)]]
        found.append((leaves, (says[tips] == case.minority).sum(), (predicted == case.decisions).mean()))
    return pd.DataFrame(found, columns=["leaves", "size", "fidelity"])


def cart_size(frontier: pd.DataFrame, fidelity: float) -> int:
    """The smallest CART that reaches ``fidelity``, or else the largest tried."""
    enough = frontier["size"][frontier["fidelity"] >= fidelity - 1e-12]
    return int(enough.min() if len(enough) else frontier["size"].iloc[-1])
