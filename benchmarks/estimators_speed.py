"""The estimators against the ways to the same answer without eermstat."""

import cvxpy as cp
import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import eermstat as es
from benchmarks.timing import race, seconds
from eermstat.estimators import EERMClassifier, EERMRegressor, ExplainableRegressor


def problem(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=columns) / np.sqrt(columns) + rng.normal(size=rows)
    return X, y, y + rng.normal(size=rows)


def regressor_seconds(rows: int, columns: int) -> float:
    """Of the default fit."""
    X, y, u = problem(rows, columns)
    return seconds(lambda: EERMRegressor().fit(X, y, signal=u))


def stacked(X: np.ndarray, y: np.ndarray, u: np.ndarray, lam: float) -> object:
    """The primal as one least-squares problem."""
    X, U, root = sm.add_constant(X), sm.add_constant(u), np.sqrt(lam)
    design = np.block([[X, 0 * U], [root * X, -root * U]])
    return LinearRegression(fit_intercept=False).fit(design, np.append(y, 0 * y))


def logistic(X: np.ndarray, y: np.ndarray, u: np.ndarray, lam: float) -> object:
    X, U = sm.add_constant(X), sm.add_constant(u)
    w, alpha = cp.Variable(X.shape[1]), cp.Variable(2)
    deviance = 2 * cp.sum(cp.logistic(X @ w) - cp.multiply(y, X @ w))
    return cp.Problem(cp.Minimize((deviance + lam * cp.sum_squares(X @ w - U @ alpha)) / len(y))).solve(
        "CLARABEL"
    )


def alternate(X: np.ndarray, y: np.ndarray, u: np.ndarray, lam: float) -> np.ndarray:
    """The alternation with no acceleration, until the predictions move by less than 1e-8."""
    fitted, before = LinearRegression().fit(X, y).predict(X), np.inf
    while np.abs(fitted - before).max() > 1e-8:
        expected = np.polyval(np.polyfit(u, fitted, 1), u)
        before, fitted = fitted, LinearRegression().fit(X, (y + lam * expected) / (1 + lam)).predict(X)
    return fitted


def races(rows: int, columns: int) -> list[dict[str, object]]:
    X, y, u = problem(rows, columns)
    size, few = f"{rows:,} x {columns}", slice(5_000)
    wrapper = ExplainableRegressor(LinearRegression(), lam=1000, progress=False)
    return [
        race(
            f"EERMRegressor, {size}",
            lambda: EERMRegressor(lam=1).fit(X, y, signal=u),
            {"scikit-learn, stacked": lambda: stacked(X, y, u, 1)},
        ),
        race(
            f"EERMClassifier, {len(y[few]):,} x {columns}",
            lambda: EERMClassifier(lam=1).fit(X[few], y[few] > 0, signal=u[few]),
            {"cvxpy on rows": lambda: logistic(X[few], 1.0 * (y[few] > 0), u[few], 1)},
        ),
        race(
            f"ExplainableRegressor, {size}",
            lambda: wrapper.fit(X, y, signal=u),
            {"plain alternation": lambda: alternate(X, y, u, 1000)},
        ),
        race(
            f"measure, {rows:,} rows",
            lambda: es.measure(y, u),
            {"statsmodels OLS": lambda: sm.OLS(y, sm.add_constant(u)).fit().scale},
        ),
    ]


def run(quick: bool = False) -> pd.DataFrame:
    return pd.DataFrame(races(500, 5) + races(10_000 if quick else 100_000, 20))


if __name__ == "__main__":
    print(run().round(4).to_string(index=False))
