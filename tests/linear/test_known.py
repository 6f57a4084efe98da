"""``known=`` with terms that stay columns, against the same terms on both sides of the bar."""

import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import eermstat as es


@pytest.mark.parametrize(("response", "family"), [("y", None), ("yes", "binomial"), ("n", "poisson")])
@pytest.mark.parametrize("known", ["g + c", "g * c + many"])
def test_it_is_the_same_terms_on_both_sides(make_data, response, family, known):
    data = make_data(400)
    ours = es.eerm(f"{response} ~ a + b | u | v", data, family=family, known=known).fit(lam=[1, 0.3])
    both = f"{response} ~ {known} + a + b | {known} + u | {known} + v"
    theirs = es.eerm(both, data, family=family).fit(lam=[1, 0.3])
    assert_allclose(ours.tidy(), theirs.tidy(), rtol=1e-8)
    assert_allclose(ours.cond_var, theirs.cond_var, rtol=1e-8)
    assert_allclose(ours.predict(data.drop(columns=["u", "v"])), theirs.fittedvalues, rtol=1e-8)


def test_the_null_model_has_the_known_terms(data):
    res = es.eerm("y ~ a + b | u", data, known="g + c").fit(keep=0.8)
    null, full = (smf.ols(formula, data).fit().ssr / 200 for formula in ("y ~ g + c", "y ~ g + c + a + b"))
    assert_allclose([res.risk, res.kept], [full + 0.2 * (null - full), 0.8])
    erm = es.eerm("y ~ a + b | u", data, known="g + c").fit(lam=0)
    spread = [smf.ols("p ~ g + c", data.assign(p=fit.fittedvalues)).fit().ssr for fit in (erm, res)]
    assert_allclose(res.flattening, np.log(spread[0] / spread[1]) / 2)
    assert_allclose(res.following + res.flattening, res.explainability)


@pytest.mark.parametrize("terms", [{"l1": 1e3}, {"l2": 1e9}, {"penalty": lambda w: 1e9 * sum(w.slopes**2)}])
def test_no_penalty_touches_them(data, terms):
    res = es.eerm("y ~ a + b | u", data, known="g + c").fit(lam=1, **terms)
    alone = smf.ols("y ~ g + c", data).fit().params
    assert_allclose(res.params[alone.index], alone, atol=1e-6)


def test_a_feature_gives_way_to_a_known_term_and_the_dot_passes_over_it(data):
    res = es.eerm("y ~ I(2 * c) + a | u", data, known="c").fit(lam=1)
    assert res.params.isna().to_dict() == {"Intercept": False, "c": False, "I(2 * c)": True, "a": False}
    model = es.eerm("y ~ . | u", data[["y", "a", "c", "u"]], known=["log(abs(c))"])
    assert model.exog_names == ["Intercept", "log(abs(c))", "a"]
    assert model.update(". ~ . - a + c").exog_names == ["Intercept", "log(abs(c))", "c"]


def test_a_user_is_shown_a_level_in_which_they_rated_no_row(data):
    data = data.assign(y=data.y + 100 * (data.g == "r"))
    res = es.eerm("y ~ a + b | u", data.assign(u=data.u.where(data.g != "r")), known="g").fit(lam=1)
    assert res.evaluate(data[data.g == "r"])["cond_var"] < 3 * res.cond_var


def test_the_summary_counts_a_long_term_and_lists_a_short_one(data):
    res = es.eerm("y ~ a + b | u", data, known="g + many").fit()
    text = str(res.summary())
    assert "g[T.q]" in text and "many[" not in text and "many has 11 more weights" in text
    assert str(pickle.loads(pickle.dumps(res)).summary()) == text


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ("y", "response cannot be"),
        ("g | c", "sum of terms"),
        (".", "written out"),
        ("offset(c)", "belongs with the features"),
        ("gg", "gg"),
        (3.5, "must be terms"),
    ],
)
def test_bad_known_terms_are_refused(data, known, message):
    with pytest.raises(es.EERMError, match=message):
        es.eerm("y ~ a | u", data, known=known)
