"""Planted data, and each model written straight from its textbook definition, sharing no code with the package."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import eermstat as es

RESPONSES = {
    "multinomial": "kind",
    "ordinal": "rank",
    "negbin": "n",
    "quasipoisson": "n",
    "cox": "Surv(t, e)",
}


def _make(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows)) + 0.4 * rng.normal(size=rows)
    score = 0.8 * a - 0.6 * b + 0.3 * c
    event, censoring, u = rng.exponential(np.exp(-score)), rng.exponential(2, rows), a + rng.normal(size=rows)
    return pd.DataFrame(
        {
            "kind": np.array(list("xyz"))[
                np.argmax([0 * a, score, b - c] + rng.gumbel(size=(3, rows)), axis=0)
            ],
            "rank": np.digitize(score + rng.logistic(size=rows), [-1, 0, 1.5]),
            "n": rng.poisson(np.exp(1 + score / 2) * rng.gamma(2, 0.5, rows)),
            "t": np.round(np.minimum(event, censoring), 1),
            "e": event < censoring,
            "a": a + 3,
            "b": b,
            "c": c,
            "u": u,
            "v": b - c + rng.normal(size=rows),
            "some": np.where(rng.random(rows) < 0.4, u, np.nan),
            "k": rng.uniform(0.5, 3, rows),
            "f": rng.integers(1, 4, rows),
            "site": np.arange(rows) % 12,
        }
    )


@pytest.fixture(scope="session")
def make():
    """Rows with a response of each kind, features a, b and c, and signals u, v and (on some rows) some."""
    return _make


@pytest.fixture
def data():
    return _make()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@dataclass
class Outcome:
    family: str

    def model(self, data, right="a + b + c | u", **options):
        return es.eerm(f"{RESPONSES[self.family]} ~ {right}", data, family=self.family, **options)

    def name(self, feature):
        """Of one of a feature's weights."""
        return f"y:{feature}" if self.family == "multinomial" else feature

    def predictors(self, w, data):
        """Those whose conditional variance counts, in columns. ``w`` is in the order of tidy()."""
        x = data[["a", "b", "c"]].to_numpy()
        if self.family in ("ordinal", "cox"):
            return x @ w[:3, None]
        linear = np.column_stack([np.ones(len(x)), x]) @ w.reshape(-1, 4).T
        if self.family != "multinomial":
            return linear
        logits = np.pad(linear, [(0, 0), (1, 0)])
        return logits - logits.mean(axis=1, keepdims=True)

    def llf(self, w, data, weights, theta=None):
        eta = self.predictors(w, data)
        if self.family == "multinomial":
            return weights @ special.log_softmax(eta, axis=1)[pd.get_dummies(data["kind"]).to_numpy()]
        eta = eta[:, 0]
        if self.family == "ordinal":
            cuts = np.r_[-np.inf, w[3:], np.inf]
            chance = special.expit(cuts[data["rank"] + 1] - eta) - special.expit(cuts[data["rank"]] - eta)
            return weights @ np.log(np.maximum(chance, 1e-300))
        if self.family == "negbin":
            return weights @ stats.nbinom.logpmf(data["n"], theta, theta / (theta + np.exp(eta)))
        if self.family == "quasipoisson":
            return weights @ stats.poisson.logpmf(data["n"], np.exp(eta))
        total, hazard, time, event = 0.0, weights * np.exp(eta), data["t"].to_numpy(), data["e"].to_numpy()
        for moment in np.unique(time[event]):
            dying = event & (time == moment)
            left = hazard[time >= moment].sum() - np.arange(dying.sum()) / dying.sum() * hazard[dying].sum()
            total += weights[dying] @ eta[dying] - weights[dying].mean() * np.log(left).sum()
        return total

    def cond_var(self, w, data, weights, signals):
        rated = data[signals].notna().all(axis=1).to_numpy()
        root = np.sqrt(weights[rated] / weights[rated].sum())[:, None]
        u, eta = root * data[signals].assign(one=1).to_numpy()[rated], root * self.predictors(w, data)[rated]
        return np.square(eta - u @ np.linalg.lstsq(u, eta)[0]).sum()

    def solve(self, res, data, lam, signals=("u",), penalty=lambda w: 0, weights=None, **options):
        """The least -2 llf / m + lam * V + penalty, by a general optimiser that starts at the classes' order alone."""
        weights = np.ones(len(data)) if weights is None else weights.to_numpy()
        theta, start = getattr(res, "theta", None), np.zeros(len(res.tidy()))
        start[3:] += np.arange(len(start) - 3) * (self.family == "ordinal")

        def cost(w):
            risk = -2 * self.llf(w, data, weights, theta) / weights.sum()
            return risk + lam * self.cond_var(w, data, weights, list(signals)) + penalty(w)

        with np.errstate(all="ignore"):
            return optimize.minimize(cost, start, method="SLSQP", jac="3-point", tol=1e-14, **options).x


@pytest.fixture(params=RESPONSES)
def outcome(request):
    return Outcome(request.param)
