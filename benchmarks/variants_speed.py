"""Robust losses, wide designs and paths over a penalty: our certified EERM fit against each peer's plain one."""

import sys
import warnings

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LassoCV

import eermstat as es
from benchmarks.linear_speed import plain_terms
from benchmarks.timing import race

MATTER = 15  # columns with an effect


def make(rows, columns, logistic=False):
    """Features that are correlated with their neighbours, of which a few matter; heavy-tailed noise; a signal."""
    rng = np.random.default_rng([rows, columns])
    x = rng.normal(size=(columns, rows))
    x[1:] += 0.5 * x[:-1]
    count = min(columns, MATTER)
    mean = rng.normal(size=count) @ x[rng.choice(columns, count, replace=False)] * (1.5 / np.sqrt(count))
    y = 1.0 * (mean + rng.logistic(size=rows) > 0) if logistic else mean + rng.standard_t(3, rows)
    return pd.DataFrame(x.T).add_prefix("x").assign(y=y, u=mean + rng.normal(size=rows))


def robust(rows):
    data = make(rows, 10)
    formula = f"y ~ {plain_terms(data)}"
    peers = {
        "quantile": {
            "statsmodels": lambda: smf.quantreg(formula, data).fit().bse,
            "pyfixest": lambda: pyfixest.quantreg(formula, data, method="pfn", vcov="hetero", seed=0).se(),
        },
        "huber": {"statsmodels": lambda: smf.rlm(formula, data).fit().bse},
    }
    for loss, others in peers.items():

        def fit(loss=loss):
            return es.eerm(f"{formula} | u", data, loss=loss).fit(progress=False)

        yield race(f"{loss}, {rows:,} × 10", lambda: fit().bse, others)
        yield race("    and its summary", lambda: str(fit().summary()), {"the fit": fit})


def wide(columns):
    data = make(200, columns)
    formula = f"y ~ {plain_terms(data)}"
    for name, size, ratio in (("l1", 0.3, 1), ("l2", 1.0, 0)):
        peer = GeneralizedLinearRegressor(alpha=size / (1 + ratio), l1_ratio=ratio, formula=formula)
        yield race(
            f"{name} = {size:g}, 200 × {columns:,}",
            lambda name=name, size=size: es.eerm(f"{formula} | u", data).fit(**{name: size}, progress=False),
            {"glum": lambda peer=peer: peer.fit(data)},
        )


def lasso_cv(rows, columns):
    data = make(rows, columns)
    x, shape = data.drop(columns=["y", "u"]), f"{rows:,} × {columns:,}"
    peer = {"LassoCV": lambda: LassoCV(cv=10, eps=1e-3 if rows > columns else 1e-2).fit(x, data["y"])}

    def cv(**grid):
        return lambda: es.eerm("y ~ . | u", data).cv(l1="auto", progress=False, **grid)

    yield race(f"cv, 100 penalties at one λ, {shape}", cv(lam=1), peer)
    if rows > columns:
        yield race(f"cv, 30 penalties × 10 λ, {shape}", cv(), peer)


def logistic_path(rows, columns):
    data = make(rows, columns, logistic=True)
    formula = f"y ~ {plain_terms(data)}"
    peer = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alpha_search=True, min_alpha_ratio=1e-3, formula=formula
    )
    for lam in (0, 1):
        yield race(
            f"logistic path, 100 penalties at λ = {lam}, {rows:,} × {columns}",
            lambda lam=lam: es.eerm(f"{formula} | u", data, family="binomial").path(
                lam, l1="auto", progress=False
            ),
            {"glum": lambda: peer.fit(data)},
        )


def races(quick):
    for rows in (1_000, 50_000, *[1_000_000] * (not quick)):
        yield from robust(rows)
    for columns in (1_000, *[5_000] * (not quick)):
        yield from wide(columns)
    for shape in ((5_000, 100), (200, 1_000), *[(20_000, 300)] * (not quick)):
        yield from lasso_cv(*shape)
    for shape in ((5_000, 100), (50_000, 20)):
        yield from logistic_path(*shape)


def run(quick: bool = False) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pd.DataFrame(races(quick))


if __name__ == "__main__":
    print(run("--quick" in sys.argv).to_string(index=False, float_format="{:.3g}".format))
