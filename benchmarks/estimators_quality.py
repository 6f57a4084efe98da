"""EERM around flexible learners on Friedman's first problem, judged on 20,000 rows that no fit has seen.

The signal is the response plus noise of the same spread. "linear risk" is that of linear EERM, bounded so
that its entropy on those rows is the same; where even plain least squares has less, it is that fit's.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor

import eermstat as es
from eermstat.estimators import EERMRegressor, ExplainableRegressor

GOALS = [("lam", 0), ("lam", 1), ("lam", 10), ("lam", 1000), ("eta", -0.75), ("eta", -1.5), ("eta", -3)]


def run(quick: bool = False) -> pd.DataFrame:
    rows = 1_000 if quick else 2_000
    X, y = make_friedman1(rows + 20_000, 7, noise=1, random_state=0)
    X, y = (X - 0.5) * np.sqrt(12), (y - 14) / 5
    u = y + np.random.default_rng(0).normal(size=len(y))
    train = X[:rows], y[:rows], u[:rows]

    def judge(model: object) -> tuple[float, float]:
        predictions = model.fit(*train).predict(X[rows:])
        return es.measure(predictions, u[rows:]).corrected, np.mean((predictions - y[rows:]) ** 2)

    def linear_risk(entropy: float) -> float:
        def excess(lam: float) -> float:
            return judge(EERMRegressor(lam, solver="exact"))[0] - entropy

        return judge(EERMRegressor(brentq(excess, 0, 1e4, rtol=1e-4) if excess(0) > 0 else 0))[1]

    learners = {
        "least squares": (LinearRegression(), [("lam", 1000)]),
        "boosting": (GradientBoostingRegressor(), GOALS),
        "network": (MLPRegressor(hidden_layer_sizes=(32,), learning_rate_init=0.01, max_iter=100), GOALS),
    }
    table = []
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    for name, (learner, goals) in learners.items():
        for form, value in goals:
            model = ExplainableRegressor(learner, **{form: value}, progress=False)
            entropy, risk = judge(model)
            row = {"learner": name, "goal": f"{form}={value}", "refits": model.n_refits_}
            table.append(row | {"entropy": entropy, "risk": risk, "linear risk": linear_risk(entropy)})
            if name == "least squares":
                gap = model.predict(X) - EERMRegressor(value).fit(*train).predict(X)
                table[-1]["gap to primal"] = f"{np.abs(gap).max():.0e}"
    return pd.DataFrame(table).fillna("")


if __name__ == "__main__":
    print(run().round(3).to_string(index=False))
