"""``ratings=``, against moments that are written out over the ratings."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es

FORMULA = "y ~ a + b + c | score"


@pytest.fixture
def cases(data):
    return data[["y", "a", "b", "c", "k"]].assign(case=[f"c{at}" for at in data.index])


@pytest.fixture
def ratings(cases):
    """Every case has from one to many ratings, by twelve raters on scales of their own."""
    rng = np.random.default_rng(2)
    rows = cases.iloc[np.r_[:200, rng.integers(60, size=400)]]
    rater = rng.integers(12, size=600)
    score = 10 * rater + (1 + rater) * (rows.a - rows.c + rng.normal(size=600))
    return pd.DataFrame({"case": rows.case, "rater": rater, "score": score}).reset_index(drop=True)


def fitted(cases, ratings, formula=FORMULA, **options):
    return es.eerm(formula, cases, ratings=ratings, on="case", rater="rater", **options).fit(lam=2)


def standardised(ratings):
    by_rater = ratings.groupby("rater").score
    return (ratings.score - by_rater.transform("mean")) / by_rater.transform("std", ddof=0)


@pytest.mark.parametrize("weights", [None, "k"])
def test_each_case_counts_once_and_its_ratings_share_its_weight(cases, ratings, weights):
    rows = ratings.assign(score=standardised(ratings)).merge(cases)
    rows["share"] = (rows.k if weights else 1) / rows.groupby("case").y.transform("size")
    expected = es.eerm(FORMULA, rows, weights="share", groups="case").fit(lam=2, cov_type="cluster")
    res = fitted(cases, ratings, weights=weights)
    assert res.nobs == 200
    assert_allclose(res.params, expected.params)
    assert_allclose([res.risk, res.cond_var], [expected.risk, expected.cond_var])
    assert_allclose(res.signal_params, expected.signal_params)
    assert_allclose(res.bse, expected.bse, rtol=0.12)


def test_nothing_depends_on_a_raters_scale_or_on_the_order_of_the_ratings(cases, ratings):
    ratings = ratings[ratings.case > "c14"]
    other = ratings.assign(score=np.where(ratings.rater == 3, 7 * ratings.score - 50, ratings.score))
    models = [
        es.eerm(FORMULA, data, ratings=table, on="case", rater="rater")
        for data, table in [
            (cases, ratings),
            (dd.from_pandas(cases, 3), other.sample(frac=1, random_state=0)),
        ]
    ]
    assert_allclose(*(model.fit(lam=2).tidy() for model in models))
    assert_allclose(*(model.cv(3, lam=[2]).table for model in models))


def test_new_ratings_are_put_on_their_raters_scale(cases, ratings):
    res = pickle.loads(pickle.dumps(fitted(cases, ratings, "y ~ . - k | score")))
    assert list(res.params.index) == ["Intercept", "a", "b", "c"]
    rows = ratings.assign(z=standardised(ratings)).merge(cases)
    surprise = res.predict(rows) - res.signal_params["Intercept"] - res.signal_params["score"] * rows.z
    assert_allclose(res.evaluate(rows)["cond_var"], np.mean(surprise**2))
    assert_allclose(res.evaluate(rows.assign(score=rows.z, rater="(standardised)")), res.evaluate(rows))
    assert res.evaluate(cases)["n_rated"] == 0
    assert "600 by 12 raters" in str(res.summary())


def test_a_rater_with_no_scale_is_left_out_and_an_update_keeps_the_table(cases, ratings):
    more = pd.concat([ratings, pd.DataFrame({"case": ["c1", "c2"], "rater": 77, "score": 5.0})])
    assert_allclose(fitted(cases, more).params, fitted(cases, ratings).params)
    model = es.eerm("y ~ a | score", cases, ratings=ratings, on="case", rater="rater")
    assert_allclose(model.update(". ~ . + b + c").fit(lam=2).params, fitted(cases, ratings).params)
    assert model.consult().fit().nobs == 200


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        (FORMULA, None, {"on": None}, "on="),
        (FORMULA, None, {"rater": "ratr"}, "ratings.*rater"),
        (FORMULA, None, {"ratings": None}, "pass that as ratings="),
        ("y ~ a | b", None, {}, "reads no column that only the table"),
        ("y ~ a | log(score)", None, {}, "plain term"),
        ("y ~ a + score | score", None, {}, "plain term"),
        ("y ~ a | score + rater", None, {}, "raters"),
        (FORMULA, lambda r: r.assign(case=r.index), {}, "no case in 'case' has a rating"),
        (FORMULA, lambda r: r.assign(rater=r.index), {}, "leave out rater="),
        (FORMULA, lambda r: r.assign(score="high"), {}, "score"),
        (FORMULA, lambda r: r.assign(rater=r.rater.mask(r.index == 4)), {}, "'rater' is missing"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_by_name(cases, ratings, formula, change, options, message):
    given = {"ratings": change(ratings) if change else ratings, "on": "case", "rater": "rater"}
    with pytest.raises(es.EERMError, match=message):
        es.eerm(formula, cases, **given | options)


def test_a_rating_on_no_known_scale_is_refused(cases, ratings):
    constant = pd.DataFrame({"case": ["c1", "c2"], "rater": 77, "score": 5.0})
    table = {"ratings": pd.concat([ratings, constant]), "on": "case", "rater": "rater"}
    model = es.eerm("y ~ a + b | score", cases, **table)
    rows, consulting = ratings.merge(cases), model.consult().fit()
    for use in (model.fit().evaluate, consulting.predict):
        with pytest.raises(es.DataError, match=r"by 99, whose scale.*\(standardised\)"):
            use(rows.assign(rater=99))
        for new in (rows.drop(columns="rater"), rows.assign(rater=rows.rater.mask(rows.index == 3))):
            with pytest.raises(es.DataError, match="ratings with no rater"):
                use(new)
    # A row with no rating needs no rater, and a rater whose ratings never varied gives none.
    for new in (rows.assign(score=np.nan, rater=99), rows.assign(rater=77), cases):
        assert_allclose(consulting.predict(new), model.fit(lam=0).predict(new))
