"""A penalised multinomial fit treats every class alike."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import eermstat as es

PENALTIES = [{"l2": 0.05}, {"l1": 0.06}, {"l1": 0.04, "l2": 0.03}]
COLUMNS = ["a", "b", "c", "v"]


def with_classes(data, count):
    logits = np.array([data["a"], -data["b"], 0 * data["a"], data["c"]])[:count]
    noise = np.random.default_rng(0).gumbel(size=logits.shape)
    return data.assign(kind=np.array(list("pqrs"))[np.argmax(logits + noise, axis=0)])


def model_of(data, features=None):
    return es.eerm(f"kind ~ {features or ' + '.join(COLUMNS)} | u", data, family="multinomial")


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("count", [3, 4])
def test_plain_erm_is_scikit_learns_fit(data, penalty, count):
    data = with_classes(data, count)
    l1 = penalty.get("l1", 0) / 2
    size = l1 + penalty.get("l2", 0)
    options = {"C": 1 / (len(data) * size), "l1_ratio": l1 / size, "solver": "saga", "tol": 1e-10}
    peer = LogisticRegression(**options, max_iter=10_000)
    if peer.get_params().get("penalty") == "l2":  # before version 1.8
        peer.set_params(penalty="elasticnet")
    want = peer.fit(data[COLUMNS], data["kind"]).predict_proba(data[COLUMNS])
    assert_allclose(model_of(data).fit(lam=0, **penalty).predict(), want, atol=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize(
    ("rows", "features", "form"),
    [
        (200, None, {}),
        (200, None, {"lam": np.inf}),
        (200, None, {"lam": 1, "solver": "CLARABEL"}),
        (200, "a + b + I(a - b)", {"lam": 1}),
        (24, "(a + b + c + v + k)^4", {"lam": 1}),
    ],
    ids=["default", "far end", "cvxpy", "aliased", "wide"],
)
def test_the_reference_class_has_no_say(data, penalty, rows, features, form):
    count = 3 if "I(" in str(features) else 4  # of an even number, aliased columns can tie under the lasso
    data = with_classes(data, count).groupby("kind").head(rows // 4)
    classes = list("pqrs")[:count]
    other = data.assign(kind=pd.Categorical(data["kind"], classes[2:] + classes[:2]))
    res, turned = (model_of(each, features).fit(**form, **penalty) for each in (data, other))
    assert_allclose(turned.predict()[classes], res.predict(), atol=1e-6)
    figures = [[each.penalty, each.df_resid, each.cond_var] for each in (res, turned)]
    assert_allclose(*figures, atol=1e-6)


def test_the_engines_and_the_path_agree(data):
    model = model_of(with_classes(data, 3))
    path = model.path(lam=1, l1="auto")
    assert path.table["nonzero"][0] == 0 < path.table["nonzero"][1]
    size = path.table["l1"][20]
    for options in ({}, {"solver": "CLARABEL"}, {"bounds": {"q:a": (None, 9)}}):
        assert_allclose(
            model.fit(lam=1, l1=size, **options).tidy()["estimate"], path.params.iloc[20], atol=1e-7
        )
    own, general = (model.fit(lam=1, l2=0.05, **each) for each in ({}, {"bounds": {"q:a": (None, 9)}}))
    assert_allclose(
        [*own.tidy()["std_error"], own.df_resid, own.df_effective],
        [*general.tidy()["std_error"], general.df_resid, general.df_effective],
    )
