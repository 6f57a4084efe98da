"""Marginal effects, contrasts and term predictions, against statsmodels and against differences of predictions."""

import pickle
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.stats.multitest import multipletests

import eermstat as es
from eermstat.formula.design import blocks

PROBIT = sm.families.Binomial(sm.families.links.Probit())
PEERS = {
    "logit": ("yes", "binomial"),
    "probit": ("yes", PROBIT),
    "poisson": ("n", "poisson"),
    "mnlogit": ("kind", "multinomial"),
}
ARGUMENTS = [
    *({"at": at} for at in ("overall", "mean", "median", "zero")),
    *({"method": method, "at": at} for method in ("eyex", "dyex", "eydx") for at in ("overall", "mean")),
    {"at": "mean", "atexog": {4: 0.7}},
    {"atexog": {4: 0.7}},
]


def slope(res, data, column, weights=None, step=1e-6):
    """The mean derivative of ``predict``."""
    up, down = (res.predict(data.assign(**{column: data[column] + side * step})) for side in (1, -1))
    return np.average(up - down, axis=0, weights=weights) / (2 * step)


def change(res, data, column, after, before, which="mean"):
    up, down = (res.predict(data.assign(**{column: level}), which) for level in (after, before))
    return np.mean(up - down, axis=0)


def assert_same(ours, theirs, rtol=1e-6):
    assert_allclose(ours.margeff, theirs.margeff, rtol, 1e-9)
    assert_allclose(ours.margeff_se, theirs.margeff_se, rtol, 1e-9)


@pytest.mark.parametrize("peer", PEERS)
def test_effects_and_their_errors_are_statsmodels(cases, peer):
    response, family = PEERS[peer]
    formula = f"{response} ~ g + flag + a + visits"
    res = es.eerm(f"{formula} | u", cases, family=family).fit(lam=0, cov_type="HC1")
    theirs = getattr(smf, peer)(formula, cases).fit(disp=0, tol=1e-12)
    theirs._results.normalized_cov_params = theirs._results.cov_params_default = res.cov_params().to_numpy()
    for arguments in ARGUMENTS:
        if peer == "mnlogit" and arguments.get("method", "").endswith("ex"):
            continue  # statsmodels' own derivative of these has the wrong shape
        assert_same(res.get_margeff(**arguments), theirs.get_margeff(**arguments), 1e-5)
    ours, theirs = res.get_margeff(), theirs.get_margeff()
    assert_allclose(ours.summary_frame(), theirs.summary_frame(), 1e-5, 1e-9)
    assert list(ours.summary_frame()) == list(theirs.summary_frame())
    assert ours.names == ["g[T.q]", "g[T.r]", "flag", "a", "visits"]
    assert_allclose(ours.conf_int(), theirs.conf_int(), 1e-5)
    assert_allclose(ours.margeff_cov, theirs.margeff_cov, 1e-5, 1e-10)


@pytest.mark.parametrize("peer", ["logit", "poisson"])
def test_dummies_counts_and_single_rows_are_statsmodels(cases, peer):
    response, family = PEERS[peer]
    formula = f"{response} ~ flag + a + visits"
    res = es.eerm(f"{formula} | u", cases, family=family).fit(lam=0, cov_type="nonrobust")
    theirs = getattr(smf, peer)(formula, cases).fit(disp=0, tol=1e-12)
    for at in ("overall", "mean"):
        for steps in ({"dummy": True}, {"dummy": True, "count": True}, {"dummy": True, "method": "eydx"}):
            ours, want = res.get_margeff(at, **steps), theirs.get_margeff(at, **steps)
            assert_allclose(ours.margeff, want.margeff, 1e-6)
            if "method" not in steps:  # there statsmodels differentiates a ratio, and reports a logarithm
                assert_allclose(ours.margeff_se, want.margeff_se, 1e-5)
    assert_allclose(res.get_margeff("all").margeff, theirs.get_margeff("all").margeff, 1e-6)
    with pytest.raises(es.EERMError, match="no errors"):
        res.get_margeff("all").summary()


def test_an_ordinal_error_is_the_delta_method_on_statsmodels_predictions(cases):
    res = es.eerm("rank ~ a + b | u", cases, family="ordinal").fit(lam=1)
    peer, x = OrderedModel(cases["rank"], cases[["a", "b"]], distr="logit"), cases[["a", "b"]].to_numpy()

    def effects(weights):
        params = np.concatenate([weights[:3], np.log(np.diff(weights[2:]))])
        return (peer.predict(params, x + [1e-4, 0]) - peer.predict(params, x - [1e-4, 0])).mean(axis=0) / 2e-4

    weights, found = res.tidy()["estimate"].to_numpy(), res.get_margeff()
    jacobian = np.transpose([effects(weights + e) - effects(weights - e) for e in 1e-4 * np.eye(5)]) / 2e-4
    assert_allclose(found.margeff[0], effects(weights), 1e-6)
    cov = res.cov_params().to_numpy()
    # An effect is the weight times a slope. For a middle rank, the product of their errors counts too.
    of_slope = (jacobian - np.outer(effects(weights) / weights[0], np.eye(5)[0])) / weights[0]
    product = cov[0, 0] * np.diag(of_slope @ cov @ of_slope.T) + (of_slope @ cov[0]) ** 2
    want = np.diag(jacobian @ cov @ jacobian.T) + product * [0, 1, 1, 0]
    assert_allclose(found.margeff_se[0] ** 2, want, 1e-4)
    assert "Chance of 3" in str(found)


@pytest.mark.parametrize(
    "name", ["squared", "quantile", "binomial", "gamma", "negbin", "multinomial", "ordinal", "cox"]
)
def test_a_column_acts_through_all_its_terms(cases, models, name):
    response, options = models[name]
    offset = "" if name == "multinomial" else "+ offset(c / 5 + a / 9)"
    formula = f"{response} ~ g * a + I(a^2) + a:b + ns(b, 3) + log(size) + many {offset} | u | v"
    res = es.eerm(formula, cases, weights="k", **options).fit(lam=0.5)
    found = res.get_margeff(dummy=True)
    effects = dict(zip(found.names, found.margeff))
    for column in ("a", "b", "size"):
        assert_allclose(effects[column], slope(res, cases, column, cases.k), 1e-5, 1e-8)
    jump = res.predict(cases.assign(many="D")) - res.predict(cases.assign(many="A"))
    assert_allclose(effects["many[T.D]"], np.average(jump, 0, cases.k), 1e-9)
    assert np.all(found.margeff_se > 0)


def test_under_least_squares_an_effect_is_a_linear_hypothesis(cases):
    res = es.eerm("y ~ a * b | u", cases.assign(y=cases.y + 1e9, a=cases.a * 1e-6)).fit(calibrate=True)
    test, found = res.t_test([[0, 1, 0, cases.b.mean()]]), res.get_margeff(variables="a")
    assert_allclose([found.margeff, found.margeff_se], [test.effect, test.sd.ravel()], 1e-7)


def test_an_inverse_link_turns_the_sign(cases):
    family = sm.families.Gamma(sm.families.links.InversePower())
    res = es.eerm("amount ~ a | u", cases, family=family).fit()
    assert_allclose(res.get_margeff().margeff, slope(res, cases, "a"), 1e-6)


def test_jumps_are_no_slopes_and_are_inputs_of_their_own(cases):
    formula = "y ~ visits + I(visits > 3) + ifelse(visits >= 2, visits + 9, 0) + floor(a) + cut(b, 2) | u"
    res = es.eerm(formula, cases).fit()
    found = res.get_margeff().tidy()["estimate"]
    jump, half, plain, bent, floor = res.params.iloc[1:]
    assert_allclose(found, [jump, half, plain + bent * (cases.visits >= 2).mean(), floor], 1e-7)
    root = es.eerm("y ~ sqrt(visits) + a | u", cases).fit().get_margeff()
    assert (
        np.isnan(root.margeff[0])
        and root.margeff[1] > 0
        and "infinite weight or slope" in " ".join(str(root).split())
    )


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_date_acts_by_the_day_through_all_its_terms(cases, zone):
    days = 300 * cases.k.round(2)
    data = cases.assign(days=days, date=pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(days, unit="D"))
    ours, theirs = (
        es.eerm(f"y ~ ns({x}, 3) + a + a:{x} | u", data).fit() for x in ("as.numeric(date)", "days")
    )
    assert_same(ours.get_margeff(), theirs.get_margeff(), 1e-5)
    first = ours.plot("effect", term="date").lines[0].get_xdata()[0]
    assert abs(first - data.date.min().to_datetime64()) < pd.Timedelta(seconds=1)


def test_other_rows_need_only_the_features(cases):
    res = es.eerm("yes ~ a + b | many", cases, family="binomial", weights="k").fit()
    new = cases[["a", "b"]].assign(many="unseen")
    assert_allclose(res.get_margeff(data=new, variables="a").margeff, slope(res, new, "a"), 1e-6)


def test_results_of_the_first_release_give_a_figure_or_say_why_not():
    for res, new, *_ in pickle.loads(
        (Path(__file__).parents[1] / "stored" / "results-1.pickle").read_bytes()
    ):
        new = pd.DataFrame(new)
        found = res.get_margeff(data=new)
        name = next(name for name in found.names if name in new)
        assert_allclose(
            found.margeff[found.names.index(name)],
            slope(res, new, name, new.get(res.record.design.weights)),
            1e-5,
        )
        if res.record.setup.loss.shifts and res.record.design.weights is None:
            assert res.glance()["aic"].equals(pd.Series([res.aic]))
        else:
            with pytest.raises(es.EERMError, match="stored results"):
                res.aic  # noqa: B018
        for call in (res.get_influence, res.get_margeff, partial(res.predict, new, "terms")):
            with pytest.raises(es.EERMError, match="model again"):
                call()


def test_a_factor_takes_the_other_terms_of_its_column_along(cases):
    formula = "yes ~ relevel(g, 'q') + I(a * (g == 'p')) + factor(flag) + I(flag * b) | u"
    res = es.eerm(formula, cases, family="binomial").fit()
    found = res.get_margeff(dummy=True)
    want = [change(res, cases, "g", level, "q") for level in "pr"] + [change(res, cases, "flag", 1, 0)]
    assert_allclose(found.margeff, [*want, slope(res, cases, "a"), slope(res, cases, "b")], 1e-6)
    held = res.get_margeff(atexog={"g": "p", "b": 1}, variables="a")
    assert_allclose(held.margeff, slope(res, cases.assign(g="p", b=1), "a"), 1e-6)


def test_frequencies_partitions_blocks_and_stored_results_change_nothing(cases, repeated, monkeypatch):
    def fit(data, **options):
        gappy = data.assign(a=data.a.where(data.b < 2), u=data.u.where(data.c < 1))
        return es.eerm("yes ~ g * a + bs(b, 4) | u", gappy, family="binomial", **options).fit(lam=1)

    counted = fit(cases, freq_weights="f")
    for at in ("overall", "mean", "median"):
        ours, theirs = (each.get_margeff(at) for each in (counted, fit(repeated)))
        assert_allclose(ours.margeff_se, theirs.margeff_se, 0.01)  # the knots differ a little
        assert_allclose(ours.margeff, theirs.margeff, 0.02)
    want = counted.get_margeff()
    assert_same(fit(dd.from_pandas(cases, 3), freq_weights="f").get_margeff(), want)
    stored = pickle.loads(pickle.dumps(counted))
    assert_same(stored.get_margeff(data=cases[cases.b < 2]), want)
    assert_same(pickle.loads(pickle.dumps(want)), want)
    with pytest.raises(es.EERMError, match="data="):
        stored.get_margeff()
    monkeypatch.setattr(blocks, "_MOST_ROWS", 56)
    assert_same(counted.get_margeff(), want)


def test_with_an_exposure_an_effect_is_for_one_unit(cases):
    rows = cases.assign(a=cases.a.round())
    cells = rows.groupby(["a", "g"], as_index=False)[["n", "k"]].sum()
    ours, theirs = (
        es.eerm("n ~ a + g | g", each, family="poisson", exposure="k").fit(lam=1) for each in (rows, cells)
    )
    assert_allclose(ours.get_margeff().margeff, theirs.get_margeff().margeff, 1e-6)
    assert_allclose(ours.get_margeff().margeff[-1], ours.params["a"] * rows.n.sum() / rows.k.sum(), 1e-6)
    assert "one unit of k" in str(ours.get_margeff())


@pytest.mark.parametrize(("response", "family"), [("y", None), ("n", "poisson"), ("yes", "binomial")])
def test_absorbed_factors_give_the_effects_of_their_columns(absorbed_and_not, response, family):
    fits = [
        each.fit(lam=1, cov_type="nonrobust")
        for each in absorbed_and_not(f"{response} ~ a * g | u", family=family)
    ]
    ours, theirs = (each.get_margeff(dummy=True, variables=["a", "g"]) for each in fits)
    assert_allclose(ours.margeff, theirs.margeff, 1e-6)
    assert_allclose(ours.margeff_se, theirs.margeff_se, 0.06)  # a level's own error counts as independent
    assert fits[0].get_margeff().names == ["g[T.q]", "g[T.r]", "a"]
    assert_allclose(*(each.contrasts("g").iloc[:, :2] for each in fits), 0.03)
    ours, theirs = (each.predict(which="terms") for each in fits)
    assert_allclose(ours[["g", "a", "a:g"]], theirs[["g", "a", "a:g"]], atol=1e-6)
    assert_allclose(ours.sum(axis=1), fits[0].predict(which="linear"))
    assert_allclose(*(each.contrasts("person")["estimate"] for each in fits), 1e-6)


def test_a_stored_contrast_beside_absorbed_levels_needs_no_rows(absorbed_and_not):
    res = absorbed_and_not("n ~ many + a + offset(c) | u", family="poisson")[0].fit(lam=1)
    found = pickle.loads(pickle.dumps(res)).contrasts("many")
    assert_allclose(found.iloc[:11, :6], res.tidy().iloc[:11, :6], 1e-6)


def test_what_rests_on_an_infinite_or_an_aliased_weight_is_not_given(cases):
    data = cases.assign(yes=cases.yes * (cases.g != "r"), constant=2.0)
    res = es.eerm("yes ~ g + a + constant | u", data, family="binomial").fit(lam=0, cov_type="nonrobust")
    rest = es.eerm("yes ~ g + a | u", data[data.g != "r"], family="binomial").fit(lam=0, cov_type="nonrobust")
    slopes, steps = res.get_margeff(), res.get_margeff(dummy=True)
    assert list(np.isnan(slopes.margeff)) == [False, True, False, True]
    assert_allclose(slopes.margeff[2], rest.get_margeff().margeff[1] * (data.g != "r").mean(), 1e-6)
    assert_allclose(steps.margeff[1], change(res, data, "g", "r", "p"))
    assert np.isnan(steps.margeff_se[1]) and np.isnan(res.get_margeff("mean").margeff).all()
    table = res.contrasts("g")
    assert_allclose(table.iloc[0], rest.contrasts("g").iloc[0], 1e-4)
    assert table.iloc[1:].isna().all(axis=None)


def test_contrasts_are_the_tests_of_their_hypotheses_whatever_the_coding(cases):
    res = es.eerm("yes ~ g + a | u", cases, family="binomial", groups="site").fit()
    tests, table = res.t_test("g[T.q], g[T.r], g[T.r] - g[T.q]"), res.contrasts("g")
    assert list(table.index) == ["q - p", "r - p", "r - q"]
    assert_allclose(table.iloc[:, :6], tests.summary_frame())
    assert_allclose(table["p_adjusted"], multipletests(tests.pvalue, method="holm")[1])
    summed = es.eerm("yes ~ C(g, Sum) + a | u", cases, family="binomial", groups="site").fit()
    assert_allclose(pickle.loads(pickle.dumps(summed)).contrasts("g"), table, 1e-5)
    ratios, odds = res.contrasts("g", exponentiate=True), res.tidy(exponentiate=True)
    assert_allclose(ratios.loc["q / p"].iloc[:6], odds.loc["g[T.q]"].iloc[:6])
    assert_allclose(odds[["conf_low", "conf_high"]], np.exp(res.conf_int()))
    assert_allclose(odds[["estimate", "std_error"]].T, [np.exp(res.params), res.bse])


@pytest.mark.parametrize("name", ["poisson", "multinomial", "ordinal", "cox"])
@pytest.mark.parametrize("which", ["linear", "mean"])
def test_contrasts_average_over_an_interaction(cases, models, name, which):
    res = es.eerm(f"{models[name][0]} ~ g * a | u", cases, **models[name][1]).fit()
    want = np.atleast_1d(change(res, cases, "g", "r", "q", which))
    found = res.contrasts("g", which)["estimate"].iloc[2::3]
    assert_allclose(found, want[1:] if (name, which) == ("multinomial", "linear") else want, 1e-8)


def test_terms_are_centred_and_add_up(cases, models):
    res = es.eerm("y ~ many + poly(a, 2) + b + offset(c) | u", cases).fit()
    terms = pickle.loads(pickle.dumps(res)).predict(cases, "terms")
    assert list(terms) == ["many", "poly(a, 2)", "b", "offset", "constant"]
    assert_allclose(terms["b"], res.params["b"] * (cases.b - cases.b.mean()))
    assert_allclose(terms.iloc[:, :3].mean(), 0, atol=1e-12)
    assert_allclose(terms.sum(axis=1), res.fittedvalues)
    bare = es.eerm("y ~ 0 + b | u", cases).fit()
    assert_allclose(bare.predict(which="terms"), np.outer(cases.b, [bare.params["b"], 0]), atol=1e-12)
    for name in ("ordinal", "cox", "multinomial"):
        res = es.eerm(f"{models[name][0]} ~ g + a | u", cases, **models[name][1]).fit()
        terms, linear = res.predict(which="terms"), pd.DataFrame(res.predict(which="linear"))
        assert_allclose(
            pd.DataFrame(terms["g"] + terms["a"] + terms["constant"]), linear.iloc[:, -2:], atol=1e-10
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: res.get_margeff("middle"), "at must be one of"),
        (lambda res: res.get_margeff(method="eyex", dummy=True), "no elasticity"),
        (lambda res: res.get_margeff("zero"), r"log\(size\) has no value"),
        (lambda res: res.get_margeff(method="eydx"), "not above zero"),
        (lambda res: res.get_margeff(atexog={"log(size)": 1}), "Give a value of size"),
        (lambda res: res.get_margeff(atexog={"g": "z"}), "no level 'z'"),
        (lambda res: res.get_margeff(variables="u"), "not one input"),
        (lambda res: res.contrasts("a"), "has no levels"),
        (lambda res: res.contrasts("size"), "has no levels"),
    ],
)
def test_a_question_with_no_answer_is_refused(cases, call, message):
    with pytest.raises(es.EERMError, match=message):
        call(es.eerm("y ~ a + log(size) + g | u", cases).fit())
