"""Every family and link reaches the optimum of its true deviance, also where one row is very surprising."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats

import eermstat as es

families, links = sm.families, sm.families.links
pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")


def binary(distribution):
    def draw(rng, eta):
        return 1.0 * (rng.uniform(size=len(eta)) < distribution.cdf(eta))

    return draw, lambda y, eta: np.where(y == 1, distribution.logcdf(eta), distribution.logsf(eta))


def counts(rng, eta):
    return 1.0 * rng.poisson(np.exp(eta))


def amounts(rng, eta):
    return rng.gamma(4, np.exp(eta) / 4)


# The family; how to draw from it; its log-likelihood, up to a constant; and the surprising row's x and y.
CASES = {
    "logit": (families.Binomial(), *binary(stats.logistic), 60, 0),
    "probit": (families.Binomial(links.Probit()), *binary(stats.norm), 14, 0),
    "cloglog": (families.Binomial(links.CLogLog()), *binary(stats.gumbel_l), 6, 0),
    "loglog": (families.Binomial(links.LogLog()), *binary(stats.gumbel_r), -6, 1),
    "poisson": (families.Poisson(), counts, lambda y, eta: y * eta - np.exp(eta), -60, 3),
    "negbin": (
        families.NegativeBinomial(alpha=0.5),
        counts,
        lambda y, eta: y * eta - (y + 2) * np.logaddexp(eta, np.log(2)),
        -60,
        3,
    ),
    "tweedie": (
        families.Tweedie(var_power=1.1),
        counts,
        lambda y, eta: -10 * y * np.exp(-eta / 10) - np.exp(0.9 * eta) / 0.9,
        -45,
        1,
    ),
    "gamma": (families.Gamma(links.Log()), amounts, lambda y, eta: -y * np.exp(-eta) - eta, 50, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_one_surprising_row_has_its_whole_loss(name):
    family, draw, log_likelihood, far, surprise = CASES[name]
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    x, y = np.append(x, far), np.append(draw(rng, 1.2 * x), surprise)
    res = es.eerm("y ~ x | 1", pd.DataFrame({"x": x, "y": y}), family=family).fit(lam=0)
    want = optimize.minimize(
        lambda w: -log_likelihood(y, w[0] + w[1] * x).mean(),
        [0, 0.1],
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-14},
    )
    assert_allclose(res.params, want.x, atol=1e-6)
    assert np.isfinite([*res.bse, *res.resid_deviance]).all()
