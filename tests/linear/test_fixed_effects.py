"""A known factor has one layout in the results, whatever its size and the loss."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import eermstat as es

MODELS = {
    "squared": ("y", {}),
    "huber": ("y", {"loss": "huber"}),
    "quantile": ("y", {"loss": "quantile"}),
    "poisson": ("n", {"family": "poisson"}),
    "multinomial": ("rank", {"family": "multinomial"}),
    "ordinal": ("rank", {"family": "ordinal"}),
    "cox": ("Surv(time, event)", {}),
}


@pytest.fixture(scope="module")
def rows(make_data):
    data = make_data(1020)
    return data.assign(
        row=np.arange(1020),
        rank=pd.qcut(data.y + 3 * np.sin(np.arange(1020) ** 2), 3, labels=["low", "mid", "top"]),
        time=np.exp(-data.y / 3),
        event=data.k < 2.5,
    )


@pytest.mark.parametrize("name", MODELS)
def test_one_layout_for_any_size_and_loss(rows, name):
    response, options = MODELS[name]
    names = es.eerm(f"{response} ~ a + b | u", rows, **options).fit(lam=1).tidy().index
    for size in (2, 9, 50, 51) if name in ("squared", "poisson") else (2, 9):
        data = rows.assign(id=rows.row % size)
        model = es.eerm(f"{response} ~ a + b | u", data, known="factor(id)", **options)
        res = model.fit(lam=1)
        assert list(res.tidy().index) == list(res.cov_params()) == [n for n in names if "Intercept" not in n]
        assert list(model.path([1]).params) == list(res.get_influence().dfbeta) == list(res.cov_params())
        assert not res.signal_params.index.str.contains("Intercept|factor").any()
        effects = pickle.loads(pickle.dumps(res)).fixed_effects["factor(id)"]
        assert list(effects.index) == list(range(size))

        # The weights and the effects rebuild the linear predictor; Cox's, up to the constant that centres it.
        rebuilt = data[["a", "b"]].to_numpy() @ res.params.loc[["a", "b"]] + effects.to_numpy()[data.id]
        linear = res.predict(which="linear").to_numpy()
        gap = np.asarray(rebuilt) - (linear[:, 1:] if name == "multinomial" else linear)
        assert_allclose(gap, gap.mean() if name == "cox" else 0, atol=1e-8)


def test_a_flag_and_a_factor_that_is_written_among_the_features_have_weights(rows):
    assert list(es.eerm("y ~ a | u", rows, known="event").fit().params.index) == [
        "Intercept",
        "event[T.True]",
        "a",
    ]
    res = es.eerm("y ~ g + a | u", rows, known="g + many").fit(lam=0, cov_type="nonrobust")
    theirs = smf.ols("y ~ g + a + many", rows).fit()
    assert list(res.fixed_effects) == ["many"]
    assert_allclose(
        [res.params, res.bse], [each[["g[T.q]", "g[T.r]", "a"]] for each in (theirs.params, theirs.bse)]
    )


def test_the_summary_and_contrasts_test_a_short_factor(rows):
    res = es.eerm("y ~ a | u", rows, known="g + many").fit(lam=1, cov_type="HC1")
    theirs = smf.ols("y ~ g + a + many", rows).fit(cov_type="HC1", use_t=True)
    assert_allclose(res.contrasts("g")["erm_p_value"][:2], theirs.pvalues[["g[T.q]", "g[T.r]"]])
    (line,) = (line for line in str(res.summary()).splitlines() if line.startswith("q - p"))
    assert line.endswith(f"{theirs.pvalues['g[T.q]']:.3f}") and "B - A" not in str(res.summary())


def test_a_program_of_ones_own_sees_only_the_weights(rows):
    model = es.eerm("y ~ a + b | u", rows, known="many")
    program = model.program(lam=1)
    assert list(program.w.names) == list(program.residuals) == ["a", "b"]
    assert_allclose(model.fit(lam=0, constraints=lambda w: [sum(w.all) == 1]).params.sum(), 1)


@pytest.mark.parametrize(
    ("formula", "known", "same"),
    [
        ("y ~ 0 + a | u", "many", "y ~ a + many | u + many"),
        ("y ~ 0 + a + many | u + many", None, "y ~ a + many | u + many"),
        ("y ~ a + many | 0 + many", None, "y ~ a + many | many"),
        ("y ~ a + g:many | u", "many", "y ~ a + g * many | u + many"),
        ("y ~ a | u", "g * many", "y ~ a + g * many | u + g * many"),
    ],
)
def test_sides_that_code_a_factor_differently(rows, formula, known, same):
    ours, theirs = es.eerm(formula, rows, known=known).fit(lam=1), es.eerm(same, rows).fit(lam=1)
    assert not ours.params.isna().any()
    assert_allclose(ours.tidy().loc["a"], theirs.tidy().loc["a"], rtol=1e-6)


@pytest.mark.parametrize("name", ["cox", "ordinal", "multinomial"])
def test_clusters_and_a_partly_rated_signal_beside_a_long_factor(rows, name):
    response, options = MODELS[name]
    data = rows[:400].assign(
        id=lambda d: d.row % 20, cluster=lambda d: d.row // 10, u=lambda d: d.u.where(d.k < 2)
    )
    options = options | {"groups": "cluster"}
    ours = es.eerm(f"{response} ~ a | u", data, known="factor(id)", **options).fit(lam=1).tidy()
    dense = data.join(pd.get_dummies(data.id, prefix="d", drop_first=True, dtype=float))
    theirs = (
        es.eerm(f"{response} ~ a | u", dense, known=list(dense.filter(like="d_")), **options)
        .fit(lam=1)
        .tidy()
    )
    assert_allclose(ours, theirs.loc[ours.index], rtol=1e-5)


@pytest.mark.parametrize("size", [12, 60])
def test_levels_of_one_class_have_infinite_effects(rows, size):
    data = rows.assign(id=rows.row % size, yes=np.sin(rows.row**2) + rows.a / 3 > 0)
    data = data.assign(yes=data.yes.mask(data.id == 0, False).mask(data.id == 5, True))
    res = es.eerm("yes ~ a | u", data[data.g != "p"], family="binomial", known="factor(id) + g").fit(lam=1)
    effects = res.fixed_effects["factor(id)"]
    assert effects[~np.isfinite(effects)].to_dict() == {0: -np.inf, 5: np.inf}
    assert res.fixed_effects["g"]["q"] == 0 and "2 of those levels" in str(res.summary())


def test_a_multinomial_fit_lists_a_short_factor_by_class(rows):
    model = es.eerm("rank ~ a | u", rows[:300], family="multinomial", known="g", groups="many")
    assert "top: r - p" in str(model.fit(lam=1, cov_type="cluster").summary())
