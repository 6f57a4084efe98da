"""The bound, and the trees that grow under it."""

import warnings
from collections import Counter
from math import log2

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

import eermstat as es
from eermstat.estimators import EERMTreeClassifier
from eermstat.trees.growth import thresholds
from eermstat.trees.growth.bounds import GrowthSettings, grow
from eermstat.trees.growth.splits import TrainingSet
from eermstat.trees.growth.thresholds import between


def entropy_given(outcomes, signal, weights=None):
    weights = np.ones(len(outcomes)) if weights is None else weights
    pairs, known = Counter(), Counter()
    for outcome, value, weight in zip(outcomes, signal, weights):
        pairs[value, outcome] += weight
        known[value] += weight
    return -sum(n * log2(n / known[value]) for (value, _), n in pairs.items()) / sum(weights)


def random_frame(rng):
    rows, classes = rng.integers(60, 400), rng.integers(2, 5)
    data = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.poisson(2, rows),
            "c": rng.choice(list("pqrstuvw"), rows),
            "u": rng.integers(0, rng.integers(1, 4), rows),
            "v": rng.random(rows) < 0.3,
            "w": rng.exponential(size=rows),
        }
    )
    score = data.a + 0.5 * data.b + data.c.isin(["p", "t"]) + data.u + rng.normal(0, rng.random(), rows)
    return data.assign(y=pd.qcut(score, classes, labels=False))


@pytest.mark.parametrize("seed", range(40))
def test_entropy_recomputed_from_the_leaves_never_passes_the_bound(seed):
    rng = np.random.default_rng(seed)
    data, weighted = random_frame(rng), seed % 3 == 0
    model = es.tree("y ~ a + b + c | u + v", data, weights="w" if weighted else None)
    signal, weights = list(zip(data.u, data.v)), data.w if weighted else None
    for bound in ("entropy", "depth"):
        bits = rng.choice([0, 1, 2, 3 * rng.random(), rng.random()])
        res = model.fit(bits, bound, prune=bool(seed % 2), min_samples_leaf=int(rng.choice([1, 5])))
        leaf = entropy_given(res.apply(data), signal, weights)
        assert leaf <= bits + 1e-12
        assert res.entropy == pytest.approx(leaf, abs=1e-12)
        assert res.label_entropy == pytest.approx(
            entropy_given(res.predict(data), signal, weights), abs=1e-12
        )
        assert res.signal_entropy == pytest.approx(entropy_given(signal, [0] * len(data), weights))
        assert res.accuracy == pytest.approx(np.average(res.predict(data) == data.y, weights=weights))


@pytest.mark.parametrize("classes", [2, 3])
def test_depth_rule_is_a_scikit_learn_tree_on_each_branch(classes):
    X, y = make_classification(1500, 8, n_informative=5, n_redundant=0, n_classes=classes, random_state=0)
    u = X[:, 0] > 0
    ours = EERMTreeClassifier(2.9, bound="depth").fit(X, y, signal=u).predict_proba(X, signal=u)
    for rows in (u, ~u):
        theirs = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X[rows], y[rows])
        np.testing.assert_allclose(ours[rows], theirs.predict_proba(X[rows]))


def test_bits_go_to_the_branch_that_needs_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(2000), "u": np.arange(2000) % 2})
    data["y"] = np.where(data.u == 1, (data.x // 0.25) % 2, rng.random(2000) < 0.1).astype(int)
    model = es.tree("y ~ x | u", data)
    spent, even = model.fit(1.0), model.fit(1.0, "depth")
    assert (spent.predict() == data.y)[data.u == 1].all()
    assert spent.apply()[data.u == 0].nunique() == 1
    assert spent.accuracy > even.accuracy + 0.1


def test_a_split_too_dear_for_the_budget_is_moved_until_it_fits():
    x = np.arange(1000)
    res = es.tree("y ~ x | 1", {"x": x, "y": x >= 500}).fit(0.5)
    assert res.leaves["rows"].min() == 110  # the binary entropy of 0.110 is 0.49992, and of 0.111 above 0.5
    assert res.accuracy == pytest.approx(0.61)


def test_an_even_split_fits_a_bound_of_exactly_one_bit():
    x = np.arange(1000)
    res = es.tree("y ~ x | 1", {"x": x, "y": x >= 500}).fit(1)
    assert (res.entropy, res.accuracy) == (1, 1)


def test_noise_gets_few_leaves_unless_pruning_is_off():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((600, 3)), columns=list("abc")).assign(y=rng.integers(0, 2, 600))
    model = es.tree("y ~ . | 1", data)
    assert model.fit(np.inf).n_leaves <= 4
    assert model.fit(np.inf, prune=False).accuracy == 1


def test_a_set_of_levels_is_one_split():
    job = np.random.default_rng(0).choice(list("abcdefgh"), 400)
    res = es.tree("y ~ job | 1", {"job": job, "y": np.isin(job, ["b", "e", "g"])}).fit(1)
    assert sorted(res.leaves["conditions"]) == ["job in {b, e, g}", "job not in {b, e, g}"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e300, 0)])
def test_units_change_nothing(scale, shift):
    data = random_frame(np.random.default_rng(3))
    moved = data.assign(a=data.a * scale + shift, w=data.w * scale + shift)
    before, after = (es.tree("y ~ a + b + c | w", frame).fit(2) for frame in (data, moved))
    assert before.n_leaves > 6
    pd.testing.assert_series_equal(before.apply(), after.apply())


@pytest.mark.parametrize("seed", range(8))
def test_screened_sparse_search_finds_the_split_of_a_full_search(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 150)) * (rng.random((500, 150)) < rng.random(150) ** 3)
    y = np.digitize(X @ rng.normal(size=150), [0.0] if seed % 2 else [-2.0, 2.0])
    weights = rng.exponential(size=500)
    fits = [
        EERMTreeClassifier(3, bound="depth", min_samples_leaf=4).fit(matrix, y, sample_weight=weights)
        for matrix in (X, sparse.csr_array(X))
    ]
    np.testing.assert_allclose(fits[0].predict_proba(X), fits[1].predict_proba(sparse.csc_matrix(X)))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(3, 4, 3.5), (0.123456, 0.234567, 0.18), (1, np.nextafter(1, 2), 1), (-1e308, 1e308, 0), (0, 5e-324, 0)],
)
def test_thresholds_are_short_and_separate_their_neighbours(low, high, expected):
    assert between(float(low), float(high)) == expected


@pytest.mark.filterwarnings("ignore:The number of unique classes")  # of the estimator's whole response
@pytest.mark.parametrize("classes", [2, 5, 200])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_scan_finds_the_split_that_scikit_learn_finds(classes, weighted, monkeypatch):
    rng = np.random.default_rng(classes)
    X = rng.normal(size=(300, 4)).round(1)
    y = pd.qcut(X @ [3, 2, 1, 0] + rng.normal(size=300), classes, labels=False)
    weights = rng.exponential(size=300) if weighted else None
    shares = []
    for most in (np.inf, 0):
        monkeypatch.setattr(thresholds, "_MOST_SCANNED", most)
        model = EERMTreeClassifier(1, bound="depth", min_samples_leaf=7).fit(X, y, sample_weight=weights)
        shares.append(model.predict_proba(X))
    assert model.n_leaves_ == 2
    np.testing.assert_allclose(*shares)


def test_the_seed_chooses_between_equal_columns():
    x = np.arange(40)
    model = es.tree("y ~ a + b | 1", {"a": x, "b": x, "y": x > 9})
    chosen = {model.fit(random_state=seed).leaves["conditions"].iloc[0] for seed in range(10)}
    assert chosen == {"a <= 9.5", "b <= 9.5"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_classes_raise_no_warning_and_growth_leaves_the_filters_alone(form, monkeypatch):
    """Filters are shared by all threads, so one that is set even for a moment may be left behind."""
    rng = np.random.default_rng(0)
    sample = TrainingSet(
        form(rng.random((300, 5))), {}, np.zeros(300, int), 1, np.arange(300) % 100, 100, None
    )
    added = []
    monkeypatch.setattr(thresholds, "_MOST_SCANNED", 0)
    monkeypatch.setattr(warnings, "filterwarnings", lambda *filter, **_: added.append(filter))
    tree = grow(sample, 4, GrowthSettings("depth", 10, False, 0))
    assert any(20 < row.sum() < 2 * np.count_nonzero(row) for row in tree.counts[tree.parent])
    assert not added
