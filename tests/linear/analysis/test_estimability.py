"""Figures that the data cannot give are NaN, as in R's emmeans, and the others do not depend on levels' names."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es
from eermstat.formula.design import absorbing
from eermstat.linear.fit.prediction import predictions

R = json.loads((Path(__file__).parent / "emmeans.json").read_text())
ADDITIVE = [name for name in R if "*" not in R[name]["formula"]]


def frame_of(columns, rename=int):
    return pd.DataFrame(columns).assign(b=lambda d: pd.Categorical(d.b.map(rename)))


def fit_of(name, data=None, formula=None, lam=0, **options):
    data = frame_of(R[name]["data"]) if data is None else data
    model = es.eerm(f"{formula or R[name]['formula']} | x", data, family=R[name]["family"], **options)
    return model.fit(lam=lam, cov_type="nonrobust")


def assert_as_emmeans(res, theirs, errors=1e-6):
    for factor, pairs in theirs["pairs"].items():
        ours = res.contrasts(factor).rename(lambda pair: " - ".join(each[-1] for each in pair.split(" - ")))
        wanted = pd.DataFrame(pairs, dtype=float).T.rename(
            lambda pair: " - ".join(each[-1] for each in pair.split(" - "))
        )
        assert_allclose(ours.loc[wanted.index, "estimate"], wanted[0], rtol=1e-6, atol=1e-9)
        assert_allclose(ours.loc[wanted.index, "std_error"], wanted[1], rtol=errors)
        assert ("reason" in ours) == wanted[0].isna().any()
    cells = frame_of(theirs["cells"])
    assert_allclose(res.predict(cells, "linear"), cells["prediction"].astype(float), rtol=1e-6)
    assert (
        res.get_prediction(cells).summary_frame().isna().eq(cells["prediction"].isna(), axis=0).all(axis=None)
    )


@pytest.mark.parametrize("name", R)
def test_contrasts_predictions_and_tests_are_those_of_r(name):
    res = fit_of(name)
    assert_as_emmeans(res, R[name], errors=1e-5)
    table = res.wald_test_terms().table
    assert table["df_constraint"][list(R[name]["df"])].to_dict() == R[name]["df"]
    for term, statistic in dict(R[name]["f"]).items():
        assert_allclose(table["statistic"][term], np.nan if statistic is None else statistic, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in ADDITIVE if "x" in R[name]["formula"]])
@pytest.mark.parametrize("large", [np.inf, 0])
def test_fixed_effects_are_as_estimable_whether_absorbed_or_not(name, large, monkeypatch):
    monkeypatch.setattr(absorbing, "LARGE_KNOWN", large)
    monkeypatch.setattr(absorbing, "BESIDE_LARGE", large)
    factors = list(R[name]["pairs"])
    # Absorbed levels' errors leave out what the effects of several factors share, which here is much.
    for known, features in [(factors, []), (factors[1:], ["a"])]:
        res = fit_of(name, formula=f"y ~ {' + '.join([*features, 'x'])}", known=known)
        assert bool(res.model.design.absorbed) == (not large)
        assert_as_emmeans(pickle.loads(pickle.dumps(res)), R[name], errors=1e-5 if large else 1.0)


@pytest.mark.parametrize("name", ["nested", "nested_counts", "empty_first_cell", "disconnected"])
def test_no_figure_changes_when_levels_are_renamed(name):
    def figures(rename):
        data, cells = (frame_of(R[name][each], rename) for each in ("data", "cells"))
        cells = cells.assign(x=np.cos(cells.index), y=1)
        res = fit_of(name, data, lam=1)
        pairs = res.contrasts("b")
        effects = res.get_margeff(dummy=True, variables="a").tidy()
        tests = res.wald_test_terms().table["statistic"].filter(R[name]["df"])
        found = [
            res.contrasts("a")["p_value"],
            np.sort(pairs["estimate"].abs()),
            np.sort(pairs["p_value"]),
            tests,
        ]
        return [*found, effects["p_value"], res.get_prediction(cells).summary_frame(), res.evaluate(cells)]

    for before, after in zip(figures(int), figures(lambda level: 9 - int(level))):
        assert_allclose(after, before, rtol=1e-6, atol=1e-9)


def test_a_weight_that_depends_on_the_levels_names_has_no_test(tmp_path):
    res = fit_of("nested", formula="y ~ a + b + x")
    assert list(res.pvalues.dropna().index) == ["Intercept", "b[T.2]", "b[T.3]", "x"]
    assert res.cov_params()["a[T.q]"].isna().all() and np.isfinite(res.params["a[T.q]"])
    assert "cannot tell" in res.contrasts("a")["reason"].item()
    assert "cannot tell" in res.wald_test_terms().table["reason"]["a"]
    assert "cannot tell" in " ".join(str(res.get_margeff().summary()).split())
    assert "a[T.q], b[T.4], b[T.5]" in " ".join(str(res.summary()).split())
    with pytest.raises(es.EERMError, match="cannot tell"):
        res.t_test("a[T.q] = 0")
    assert_allclose(res.t_test("b[T.5] = b[T.4]").pvalue, res.contrasts("b")["p_value"]["5 - 4"])
    assert_allclose(res.t_test("b[T.6] = b[T.4]").pvalue, res.contrasts("b")["p_value"]["6 - 4"])
    assert res.report(tmp_path / "page.html").exists()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
def test_a_sum_of_other_columns_at_any_scale(data, scale, shift):
    data = data.assign(a=data.a * scale + shift, b=data.b * scale).assign(total=lambda d: d.a + d.b)
    res = es.eerm("yes ~ a + b + total + c | u", data, family="binomial").fit(lam=1)
    assert_allclose(res.predict(data), res.fittedvalues)
    broken = data.assign(total=data.total + scale * (data.index % 2))
    assert list(res.predict(broken).isna()) == list(data.index % 2 == 1)
    assert list(np.isnan(res.get_margeff().margeff)) == [True, True, True, False]
    assert_allclose(res.evaluate(broken), res.evaluate(data[::2]))
    assert_allclose(res.model.path([1]).evaluate(broken)["risk"], res.evaluate(data[::2])["risk"])


def test_an_input_moves_with_the_terms_that_repeat_it(data):
    ours, theirs = (es.eerm(f"y ~ {terms} | u", data).fit(lam=1) for terms in ("a + I(2 * a)", "a"))
    assert_allclose(ours.get_margeff().tidy(), theirs.get_margeff().tidy(), rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "family"), [("rank", "multinomial"), ("rank", "ordinal"), ("Surv(time)", None)]
)
def test_other_kinds_of_response(data, response, family):
    data = data.assign(rank=pd.qcut(data.c, 3), time=data.k, arm=data.many > "F")
    res = es.eerm(f"{response} ~ arm + many + a | u", data, family=family).fit(lam=1)
    assert res.contrasts("arm")["estimate"].isna().all()
    estimates = res.contrasts("many")["estimate"]
    assert estimates.filter(like="B - A").notna().all() and estimates.filter(like="G - A").isna().all()
    assert res.predict(data).notna().all(axis=None) and res.predict(data.assign(arm=~data.arm)).isna().all(
        axis=None
    )
    errors = res.tidy()["std_error"]
    assert errors.filter(like="arm").isna().all() and errors.filter(regex="a$|T.B|\\|").notna().all()


def test_levels_that_lie_within_strata(data):
    data = data.assign(arm=data.many > "F")
    res = es.eerm("Surv(k) ~ many + a + strata(arm) | u", data).fit(lam=0)
    estimates = res.contrasts("many")["estimate"]
    assert estimates[["B - A", "L - G"]].notna().all() and np.isnan(estimates["G - A"])
    assert res.bse.notna().sum() == 6 and res.wald_test_terms().table["df_constraint"]["many"] == 10
    assert res.survival(data[:3], [1]).notna().all(axis=None)


@pytest.mark.parametrize(("response", "family"), [("yes", "binomial"), ("n", "poisson")])
def test_a_family_with_aliased_columns_and_an_inequality(data, response, family):
    data = data.assign(arm=data.many > "F")
    options = {"lam": 1, "constraints": lambda w: [w["a"] <= w["b"]]}
    ours, theirs = (
        es.eerm(f"{response} ~ {terms} + a + b | u", data, family=family).fit(**options)
        for terms in ("arm + many", "many")
    )
    assert_allclose(ours.fittedvalues, theirs.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("large", [np.inf, 0])
def test_fixed_effects_that_are_clusters_have_no_test(data, large, monkeypatch):
    monkeypatch.setattr(absorbing, "LARGE_KNOWN", large)
    table = es.eerm("y ~ a | u", data, known="many", groups="many").fit(lam=1).contrasts("many")
    assert table["estimate"].notna().all() and table["p_value"].isna().all()


def nested(rows=400):
    """Each site is in one arm."""
    rng = np.random.default_rng(0)
    site = rng.integers(6, size=rows)
    data = pd.DataFrame({"site": np.array(list("pqrstu"))[site], "arm": np.where(site < 3, "old", "new")})
    data["x"] = rng.normal(size=rows)
    return data.assign(y=data.x + site % 3 + 2 * (site < 3) + rng.normal(size=rows) / 3)


@pytest.mark.parametrize("name", R)
def test_terms_are_missing_in_the_rows_that_have_no_prediction(name):
    cells = frame_of(R[name]["cells"])
    terms = fit_of(name).predict(cells, "terms")
    assert terms.isna().all(axis=1).equals(cells["prediction"].isna())
    whole = terms.notna().all(axis=1)
    assert_allclose(terms[whole].sum(axis=1), cells["prediction"][whole].astype(float), rtol=1e-6)


@pytest.mark.parametrize("known", [None, "arm"])
def test_terms_that_could_stand_in_for_each_other_are_missing(known):
    data = nested()
    features = "site + x" if known else "arm + site + x"
    terms = es.eerm(f"y ~ {features} | x", data, known=known).fit(lam=0).predict(which="terms")
    assert terms[["arm", "site"]].isna().all(axis=None)
    plain = es.eerm("y ~ site + x | x", data).fit(lam=0).predict(which="terms")
    assert_allclose(terms[["x", "constant"]], plain[["x", "constant"]], atol=1e-9)
    # A term that is reproduced in whole is left out, as its weights are.
    reduced = es.eerm("y ~ site + arm + x | x", data).fit(lam=0).predict(which="terms")
    assert_allclose(reduced[plain.columns], plain, atol=1e-9)


def test_rules_learn_only_from_estimable_predictions(monkeypatch):
    data = nested()
    res = es.eerm("y ~ arm + site + x | x", data).fit(lam=0)
    asked = []

    def watched(fit, new, checked=True):
        asked.extend([] if checked else [new])
        return predictions(fit, new, checked=checked)

    monkeypatch.setattr("eermstat.linear.present.rules.predictions", watched)
    impossible = data[:50].assign(arm=data.arm.map({"old": "new", "new": "old"}))
    res.rules(pd.concat([data, impossible]), 3, learn_relations=False, max_queries=3000, progress=False)
    rows = pd.concat(asked, ignore_index=True)
    assert len(rows) > 2 * len(data) and ((rows.site < "s") == (rows.arm == "old")).all()
    with pytest.raises(es.DataError, match="No prediction is estimable"):
        res.rules(impossible)
