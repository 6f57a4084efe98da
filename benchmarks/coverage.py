"""How often 95% intervals hold the truth, and how often pure noise is called significant.

The truth is the fit on a population of two million rows. Rates are over 2,000 samples, so each is good to about
half a percentage point.
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import eermstat as es
from eermstat.progress import track

FORMS = {
    "lam": {"lam": 1},
    "eta": {"eta": -0.7},
    "explainability": {"explainability": 0.5},
    "risk_budget": {"risk_budget": 0.05},
    "e_star": {"lam": "e_star"},
}
FORMULA = "y ~ a + b + c | u"
POPULATION = 2_000_000


def draw(rows, seed, noise="constant", family=None):
    rng = np.random.default_rng([seed, rows])
    site = np.arange(rows) // 5

    def normal():
        own = rng.normal(size=rows)
        return (own + rng.normal(size=rows)[site]) / np.sqrt(2) if noise == "clustered" else own

    a, b, c = np.array([normal(), normal(), normal()]) + 0.5 * normal()
    mean = 0.5 + a - 0.7 * b + 0.3 * c
    y = mean * (not noise.startswith("pure")) + normal() * (0.4 + 0.7 * np.abs(a) if "uneven" in noise else 1)
    if family:
        y = (
            rng.binomial(1, expit(mean))
            if family == "binomial"
            else rng.poisson(np.exp(mean * (0.4 if noise == "mild" else 0.8) - 0.5))
        )
    u = a + 0.3 * b + normal()
    level = np.searchsorted(np.linspace(-1.5, 1.5, 49), np.tanh(u / 2) * 1.7)
    return pd.DataFrame(
        {"y": y, "a": a, "b": b, "c": c, "u": u, "site": site, "level": level, "k": 1 / (1 + b**2)}
    )


@cache
def population(noise, family):
    return draw(POPULATION, 0, noise, family)


def weights_covered(samples, fit, noise="constant", family=None, cov_type="HC1", weights=None):
    """For each weight, the share of intervals that hold it."""
    options = {"family": family, "weights": weights}
    truth = es.eerm(FORMULA, population(noise, family), **options).fit(**fit).params
    hits = []
    for seed in range(1, samples + 1):
        data = draw(1000 if family else 500, seed, noise, family)
        model = es.eerm(FORMULA, data, groups="site" if noise == "clustered" else None, **options)
        low, high = (
            model.fit(**fit, cov_type=cov_type, solver="exact", random_state=seed).conf_int().T.to_numpy()
        )
        hits.append((low <= truth) & (truth <= high))
    return np.mean(hits, axis=0)


def noise_rejected(samples, fit, noise="pure", formula=FORMULA):
    """For each slope, the share of p-values under 0.05 when y is independent of the features."""
    fits = (es.eerm(formula, draw(500, seed, noise)).fit(**fit, solver="exact") for seed in range(samples))
    return np.mean([res.pvalues.iloc[1:] < 0.05 for res in fits], axis=0)


def entropy_covered(samples):
    """With a signal of 50 levels: the share of intervals that hold the fitted predictor's entropy on the population."""
    features = population("constant", None)[["a", "b", "c", "level"]]
    within = (features - features.groupby("level").transform("mean")).drop(columns="level").cov().to_numpy()
    hits = []
    for seed in range(1, samples + 1):
        res = es.eerm("y ~ a + b + c | factor(level)", draw(500, seed)).fit(solver="exact")
        slopes, (low, high) = res.params.to_numpy()[1:], res.entropy_bounds.conf_int
        hits.append(low <= np.log(slopes @ within @ slopes) / 2 <= high)
    return np.atleast_1d(np.mean(hits))


def responses_covered(samples):
    """For each fifth of the fitted values, the share of new responses inside their prediction interval."""
    shares = []
    for seed in range(1, samples + 1):
        res, new = es.eerm(FORMULA, draw(500, seed)).fit(eta=-0.7, solver="exact"), draw(100, seed)
        frame = res.get_prediction(new).summary_frame()
        inside = new["y"].between(frame["obs_ci_lower"], frame["obs_ci_upper"]).to_numpy()
        shares.append(inside[np.argsort(frame["mean"].to_numpy())].reshape(5, -1).mean(axis=1))
    return np.mean(shares, axis=0)


def studies(quick):
    """Each study's name, its function and its arguments."""
    noises = {"HC1": "uneven", "HC3": "uneven", "nonrobust": "constant", "cluster": "clustered"}
    for cov_type, noise in noises.items():
        for name, fit in FORMS.items():
            yield f"{name}, {cov_type}, {noise} noise", weights_covered, (fit, noise, None, cov_type)
    if not quick:
        yield "eta, bootstrap, uneven noise", weights_covered, (FORMS["eta"], "uneven", None, "bootstrap")
    yield "eta, HC1, weights", weights_covered, (FORMS["eta"], "constant", None, "HC1", "k")
    for family in ("binomial", "poisson"):
        for name, fit in {"plain ERM": {"lam": 0}, "lam": FORMS["lam"], "eta": FORMS["eta"]}.items():
            for cov_type in ("HC1", "HC3", "nonrobust"):
                yield f"{name}, {cov_type}, {family}", weights_covered, (fit, "constant", family, cov_type)
    for name, fit in {"lam": {"lam": 1}, "eta": {"eta": -1.4}}.items():
        yield f"{name}, HC1, poisson with half the slopes", weights_covered, (fit, "mild", "poisson")
    yield "entropy, 50-level signal", entropy_covered, ()
    yield "new responses, by fifth", responses_covered, ()
    chance = FORMS | {"eta": {"eta": -4}, "small risk_budget": {"risk_budget": 0.001}}
    for name, fit in chance.items():
        yield f"rejects pure noise: {name}", noise_rejected, (fit,)
        yield (
            f"rejects pure noise: {name}, one slope, uneven",
            noise_rejected,
            (fit, "pure, uneven", "y ~ a | u"),
        )


def run(quick: bool = False) -> pd.DataFrame:
    rows = []
    for name, study, arguments in track(list(studies(quick)), "studies", True):
        rates = study(200 if quick else 2000, *arguments)
        rows.append({"study": name, "lowest": rates.min(), "highest": rates.max()})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(run("--quick" in sys.argv).to_string(index=False, float_format="{:.3f}".format))
