"""Huber, absolute, quantile and hinge loss on more rows than go to a solver, and their kernel errors."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import linprog, minimize

import eermstat as es
from eermstat.core.solve.kinked import engine

FORMULA = "y ~ a + b + c + g | u"


def least_pinball(data, below, above, place):
    """The optimal mean loss, from the dual linear program on every row."""
    x = pd.get_dummies(data[["a", "b", "c", "g"]], dtype=float).to_numpy()
    share = data["k"].to_numpy() / data["k"].sum()
    bounds = np.column_stack([below * share, above * share]) * len(data)
    return -linprog(-place, A_eq=sparse.csr_array(x.T), b_eq=np.zeros(x.shape[1]), bounds=bounds).fun / len(
        data
    )


AWKWARD = {
    "plain": lambda d: d,
    "ties": lambda d: d.assign(**d[["y", "a", "b", "c"]].round()),
    "mostly zeros": lambda d: d.assign(y=np.maximum(d["y"] - 3, 0)),
    "a rare level": lambda d: d.assign(
        g=d["g"].mask(d.index.isin([1, 2, 7]), "z"), y=d["y"] + 40 * (d.index < 8)
    ),
    "sorted, heavy tails": lambda d: d.assign(y=d["y"] + d["v"] / d["u"], a=d["a"] ** 5).sort_values("y"),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("level", [0.5, 0.97, "hinge"])
def test_kinked_losses_reach_the_optimum_of_the_whole_linear_program(make_data, kind, level):
    data = AWKWARD[kind](make_data(4000))
    if level == "hinge":
        data = data.assign(y=1.0 * (data["y"] + data["v"] > 1))
        options, y = {"loss": "hinge"}, data["y"].to_numpy()
        want = least_pinball(data, y - 1, y, 2 * y - 1)
    else:
        options = {"loss": "quantile", "quantile": level}
        want = least_pinball(data, level - 1, level, data["y"].to_numpy())
    res = es.eerm(FORMULA, data, weights="k", **options).fit(lam=0)
    assert res.kkt.solver == "interior point" and res.kkt.worst < 1e-10
    assert_allclose(res.risk, want, 1e-9)


@pytest.mark.parametrize(
    "options",
    [{}, {"lam": 2}, {"eta": -1}, {"lam": np.inf}, {"explainability": 0.5, "l1": 0.1, "l2": 0.01}],
    ids=str,
)
@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_named_solver_gives_the_same_fit(make_data, loss, options):
    model = es.eerm("y ~ a + b + c + u | u", make_data(2500), loss=loss)
    ours, named = model.fit(**options, solver="exact"), model.fit(**options, solver="CLARABEL")
    assert named.kkt.solver == "CLARABEL" and np.isnan(ours.kkt.polish)
    assert_allclose([*ours.params, ours.risk], [*named.params, named.risk], atol=1e-6)


def test_merged_rows_that_have_crossed_the_kink_fail_the_certificate(make_data, monkeypatch):
    model = es.eerm(FORMULA, make_data(6000), loss="absolute")
    want = model.fit(lam=0).risk
    monkeypatch.setattr(engine, "NEAR_PER_WEIGHT", 0)
    monkeypatch.setattr(engine, "NEAR_PER_ROOT", 0.05)
    assert_allclose(model.update(". ~ .").fit(lam=0).risk, want, 1e-12)
    monkeypatch.setattr(engine, "SAME_RISK", np.inf)
    with pytest.raises(es.SolverError, match="duality_gap"):
        model.update(". ~ .").fit(lam=0)


@pytest.mark.parametrize("options", [{"loss": "quantile", "quantile": 0.8}, {"loss": "huber"}], ids=str)
def test_partitions_row_order_and_units_change_nothing(make_data, options):
    data = make_data(3001)
    want = es.eerm(FORMULA, data, **options).fit()
    lazy = es.eerm(FORMULA, dd.from_pandas(data, npartitions=3), **options).fit()
    other = es.eerm(FORMULA, data.assign(y=1e6 * data["y"])[::-1], **options).fit()
    for res, unit in ((lazy, 1), (other, 1e6)):
        assert_allclose([res.params / unit, res.bse / unit], [want.params, want.bse], 1e-6)


@pytest.mark.parametrize("options", [{"loss": "absolute"}, {"loss": "huber", "delta": 1.0}], ids=str)
def test_how_far_out_an_outlier_lies_does_not_matter(make_data, options):
    data = make_data(3000)
    near, far = (
        es.eerm(FORMULA, data.assign(y=data["y"].mask(data.index == 5, value)), **options).fit(lam=0.3)
        for value in (100, 1e9)
    )
    assert_allclose([far.params, far.bse], [near.params, near.bse], 1e-5)


@pytest.mark.parametrize("delta", [1e-3, 0.1, 1.5])
def test_hubers_optimum_is_that_of_a_general_optimiser(data, delta):
    data = AWKWARD["a rare level"](data)
    x = pd.get_dummies(data[["a", "b", "c", "g"]], dtype=float).to_numpy()

    def risk(w):
        residual = data["y"].to_numpy() - x @ w
        clipped = np.clip(residual, -delta, delta)
        return np.mean(clipped * (2 * residual - clipped)) / delta, -2 * clipped @ x / len(x) / delta

    want = minimize(risk, np.zeros(x.shape[1]), jac=True, options={"gtol": 1e-12}).fun * delta
    assert_allclose(es.eerm(FORMULA, data, loss="huber", delta=delta).fit(lam=0).risk, want, 1e-8)


@pytest.mark.parametrize(("level", "noise"), [(0.5, stats.norm), (0.9, stats.t(3)), (0.2, stats.expon)])
def test_kernel_errors_are_the_textbook_ones(make_data, level, noise):
    data = make_data(40_000)
    data["y"] = data["a"] + noise.rvs(size=len(data), random_state=0)
    res = es.eerm("y ~ a + b | u", data, loss="quantile", quantile=level).fit(lam=0)
    inverse = smf.ols("y ~ a + b", data).fit().normalized_cov_params
    want = np.sqrt(level * (1 - level) * np.diag(inverse)) / noise.pdf(noise.ppf(level))
    assert res.cov_type == "kernel" and "kernel" in str(res.summary())
    assert_allclose(res.bse, want, 0.1)


@pytest.mark.parametrize("form", [{"lam": 0.5}, {}], ids=str)
def test_kernel_errors_match_the_spread_of_repeated_fits(make_data, form):
    fits = [es.eerm("y ~ a + b | u", make_data(500, seed), loss="absolute").fit(**form) for seed in range(60)]
    assert_allclose(np.mean([res.bse for res in fits], 0), np.std([res.params for res in fits], 0), 0.25)


def test_kernel_errors_keep_groups_together(make_data):
    data = make_data(600).assign(row=np.arange(600))
    once = es.eerm("y ~ a + b | u", data, loss="absolute").fit(lam=0)
    copies = es.eerm("y ~ a + b | u", pd.concat([data] * 4), loss="absolute", groups="row").fit(lam=0)
    assert_allclose(copies.bse, once.bse, 0.3)


def test_a_row_that_the_fit_passes_through_does_not_make_its_level_certain(make_data):
    data = make_data(20_000)
    res = es.eerm(FORMULA, data.assign(g=data["g"].mask(data.index == 0, "z")), loss="absolute").fit(lam=0)
    assert 0.8 < res.bse["g[T.z]"] < 1.6  # the noise of one row, which is 1


@pytest.mark.parametrize(("response", "loss"), [("y", "squared"), ("yes", "hinge")])
def test_kernel_errors_are_refused_for_other_losses(data, response, loss):
    with pytest.raises(es.EERMError, match="absolute and quantile"):
        es.eerm(f"{response} ~ a | u", data, loss=loss).fit(cov_type="kernel")
