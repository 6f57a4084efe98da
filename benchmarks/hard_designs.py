"""Designs in which intervals are known to fail: few or uneven clusters, leverage, rare events, a budget near its end.

Each takes a random generator and gives a model. With ``large=True`` it gives the population, whose fit is the truth.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import eermstat as es

LARGE = 1_000_000
FORMULA = "y ~ a + b + c | u"


def table(normal, noise=None):
    """Correlated features, a signal and a response, from a source of standardised columns."""
    a, b, c = np.array([normal(), normal(), normal()]) + 0.5 * normal()
    y = 0.5 + a - 0.7 * b + 0.3 * c + (normal() if noise is None else noise)
    return pd.DataFrame({"y": y, "a": a, "b": b, "c": c, "u": a + 0.3 * b + normal()})


def independent(rng, rows):
    return table(lambda: rng.normal(size=rows))


def clustered(rng, large, sizes, family=None):
    """Every column, and the noise, has half its variance in common within a cluster."""
    site = np.arange(LARGE) if large else np.repeat(np.arange(len(sizes)), sizes)
    data = table(lambda: (rng.normal(size=len(site)) + rng.normal(size=site[-1] + 1)[site]) / np.sqrt(2))
    if family:
        data["y"] = rng.random(len(site)) < expit(0.7 * data["y"])
    return es.eerm(FORMULA, data.assign(site=site), groups=None if large else "site", family=family)


def two_way(rng, large, firms, years):
    firm, year = np.tile(np.arange(LARGE), (2, 1)) if large else np.divmod(np.arange(firms * years), years)
    rows = np.arange(len(firm))
    data = table(lambda: sum(rng.normal(size=key[-1] + 1)[key] for key in (rows, firm, year)) / np.sqrt(3))
    return es.eerm(FORMULA, data.assign(firm=firm, year=year), groups=None if large else ["firm", "year"])


def cells(rng, large, count, trials=40):
    """A dose-response table. The doses are fixed, as they are in such a study."""
    dose, trials = np.linspace(-1.5, 1.5, count), LARGE**2 if large else trials
    dead = rng.binomial(trials, expit(0.2 + dose))
    data = pd.DataFrame({"dead": dead, "alive": trials - dead, "dose": dose, "u": dose > 0})
    return es.eerm("cbind(dead, alive) ~ dose | u", data, family="binomial")


def rare_level(rng, large, rows, size=1):
    """The level has no effect."""
    times = LARGE // rows if large else 1
    data = independent(rng, rows * times)
    return es.eerm(
        "y ~ a + b + c + level | u", data.assign(level=np.where(data.index % rows < size, "z", "s"))
    )


def near_the_end(rng, large, rows, gap, slopes=2):
    """The far end has ``gap`` times the risk that the default budget allows. The signal is the feature a."""
    columns = rng.normal(size=(slopes + 2, LARGE if large else rows))
    if large:  # exact moments, since the truth is a small difference
        columns = np.linalg.qr(columns.T - columns.mean(axis=1))[0].T * np.sqrt(LARGE)
    noise, a, *others = columns
    weights = np.linspace(1, 0.3, slopes)
    y = 2 * a + weights @ others * np.sqrt(0.05 * gap) / np.linalg.norm(weights) + noise
    data = pd.DataFrame(np.transpose(others) + 0.5 * a[:, None]).add_prefix("x")
    return es.eerm("y ~ . + a | a", data.assign(a=a, y=y))


def rare_events(rng, large, rows, rate=0.03):
    data = independent(rng, LARGE if large else rows)
    odds = np.log(rate) - 0.3 + 0.6 * (data["a"] - 0.7 * data["b"] + 0.3 * data["c"])
    return es.eerm(FORMULA, data.assign(y=rng.random(len(data)) < expit(odds)), family="binomial")


def serial(rng, large, rows, rho=0.6):
    """Every column, and the noise, is AR(1)."""
    rows = LARGE if large else rows
    data = table(lambda: lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=rows + 100))[100:])
    return es.eerm(FORMULA, data)


def leverage(rng, large, rows):
    """The features are lognormal, and the noise grows with the first."""
    rows = 4 * LARGE if large else rows
    a, b = rng.lognormal(size=(2, rows))
    y = 1 + a - 0.7 * b + rng.normal(size=rows) * (0.5 + 0.5 * a)
    return es.eerm("y ~ a + b | u", pd.DataFrame({"y": y, "a": a, "b": b, "u": a + rng.normal(size=rows)}))


def many_features(rng, rows, count):
    """The model, and the covariance of its features and signal."""
    mixing = np.eye(count + 1)
    mixing[-1, :3] = 1, 0.5, 0.5
    data = pd.DataFrame(
        rng.normal(size=(rows, count + 1)) @ mixing.T, columns=[*map("x{}".format, range(count)), "u"]
    )
    weights = 1 / (1 + np.arange(count)) * (-1) ** np.arange(count)
    y = data.to_numpy()[:, :-1] @ weights + rng.normal(size=rows)
    return es.eerm("y ~ . | u", data.assign(y=y)), mixing @ mixing.T


NOISES = {
    "even": lambda rng, a: rng.normal(size=len(a)),
    "growing with a": lambda rng, a: rng.normal(size=len(a)) * np.exp(0.6 * a),
    "growing with |a|": lambda rng, a: rng.normal(size=len(a)) * (0.4 + 0.7 * np.abs(a)),
    "with a step in a": lambda rng, a: rng.normal(size=len(a)) * np.where(a > 0.3, 2, 0.5),
    "skewed, and growing with a": lambda rng, a: (rng.exponential(size=len(a)) - 1) * np.exp(0.4 * a),
}


def noisy(rng, rows, noise):
    data = table(lambda: rng.normal(size=rows), noise=0.0)
    return data.assign(y=data["y"] + NOISES[noise](rng, data["a"].to_numpy()))


def beside_the_signal(rng, large, rows, share):
    """A weak model, and a signal that is nearly the feature a, which makes only a ``share`` of the predictions."""
    a, b, c, noise, slip = rng.normal(size=(5, LARGE if large else rows))
    y = 0.2 * (np.sqrt(share) * a + np.sqrt(1 - share) * (0.8 * b - 0.6 * c)) + noise
    return es.eerm(FORMULA, pd.DataFrame({"y": y, "a": a, "b": b, "c": c, "u": a + 0.3 * slip}))
