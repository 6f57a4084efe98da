"""How often 95% intervals hold the truth, and how often pure noise is called significant.

The truth is the fit on a population of a million rows or more. Rates are over 2,000 samples, so each is good to about
half a percentage point.
"""

import sys
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import eermstat as es
from benchmarks import hard_designs as hard
from eermstat.progress import track

FORMS = {
    "default": {},
    "budget": {"calibrate": False},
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


def weights_covered(samples, fit, noise="constant", family=None, cov_type="HC3", weights=None):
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


def design_covered(samples, design, arguments, fit):
    """For each weight, in one of the hard designs. A weight with no interval counts as missed."""
    form = {name: value for name, value in fit.items() if name not in ("cov_type", "maxlags")}
    truth, hits = design(np.random.default_rng(0), True, *arguments).fit(**form, progress=False).params, []
    for seed in range(1, samples + 1):
        model = design(np.random.default_rng(seed), False, *arguments)
        low, high = model.fit(**fit, solver="exact").conf_int().T.to_numpy()
        hits.append((low <= truth) & (truth <= high))
    return np.mean(hits, axis=0)


def entropy_covered(samples, rows, count, fit):
    """The share of intervals that hold the entropy of the fitted predictor and signal weights on the population."""
    hits = []
    for seed in range(1, samples + 1):
        model, cov = hard.many_features(np.random.default_rng(seed), rows, count)
        res = model.fit(**fit, progress=False)
        (level, *slopes), (low, high) = (
            np.r_[res.params, -res.signal_params["u"]],
            res.entropy_bounds.conf_int,
        )
        hits.append(
            low <= np.log(slopes @ cov @ slopes + (level - res.signal_params["Intercept"]) ** 2) / 2 <= high
        )
    return np.atleast_1d(np.mean(hits))


def entropy_of_levels_covered(samples):
    """Likewise with a signal of 50 levels, on 500 rows."""
    new, hits = population("constant", None)[:50_000], []
    for seed in range(1, samples + 1):
        data = draw(500, seed)
        res = es.eerm("y ~ a + b + c | factor(level)", data).fit(solver="exact")
        low, high = res.entropy_bounds.conf_int
        hits.append(low <= res.evaluate(new[new["level"].isin(data["level"])])["entropy"] <= high)
    return np.atleast_1d(np.mean(hits))


def responses_covered(samples, rows, noise):
    """For each fifth of the feature a, the share of new responses inside their prediction interval."""
    shares = []
    for seed in range(1, samples + 1):
        rng = np.random.default_rng(seed)
        res, new = (
            es.eerm(FORMULA, hard.noisy(rng, rows, noise)).fit(solver="exact"),
            hard.noisy(rng, 500, noise),
        )
        frame = res.get_prediction(new).summary_frame()
        inside = new["y"].between(frame["obs_ci_lower"], frame["obs_ci_upper"]).to_numpy()
        shares.append(inside[np.argsort(new["a"].to_numpy())].reshape(5, -1).mean(axis=1))
    return np.mean(shares, axis=0)


def hard_studies():
    """Each design's name, its function and its arguments."""
    for count in (4, 6, 12):
        yield f"{count} clusters", hard.clustered, ([40] * count,)
    yield "6 clusters, binomial", hard.clustered, ([100] * 6, "binomial")
    for count in (10, 30, 100):
        yield (
            f"{count} clusters, half the rows in one",
            hard.clustered,
            ([10 * (count - 1), *[10] * (count - 1)],),
        )
    yield "two-way, 30 by 15 clusters", hard.two_way, (30, 15)
    for count in (4, 6, 12):
        yield f"{count} binomial cells", hard.cells, (count,)
    for rows, size in [(50, 1), (200, 1), (200, 2), (200, 3), (200, 5)]:
        yield f"a level of {size} in {rows} rows", hard.rare_level, (rows, size)
    for rows in (500, 1500):
        yield f"rare events, {rows} rows", hard.rare_events, (rows,)
    for rows, share in product((500, 5000), (0, 0.03, 0.1, 0.5)):
        yield (
            f"a signal that makes {share:.0%} of a weak model, {rows} rows",
            hard.beside_the_signal,
            (rows, share),
        )
    for rows in (50, 100, 500):
        yield f"lognormal leverage, {rows} rows", hard.leverage, (rows,)


def studies(quick):
    """Each study's name, its function and its arguments."""
    for name, design, arguments in hard_studies():
        yield f"default, {name}", design_covered, (design, arguments, {})
        yield f"budget, {name}", design_covered, (design, arguments, FORMS["budget"])
        yield f"plain ERM, {name}", design_covered, (design, arguments, {"lam": 0})
    for rows, gap, slopes in product((100, 500, 2000), (0.8, 1, 1.2, 2), (1, 3, 10)):
        name = f"near the far end, {rows} rows, {gap} budgets, {slopes} slopes"
        yield name, design_covered, (hard.near_the_end, (rows, gap, slopes), {})
    for rows, lags in [(200, None), (700, None), (700, 10), (3000, None)]:
        fit = {"cov_type": "HAC", "maxlags": lags}
        yield f"AR(1), HAC, {rows} rows, maxlags={lags}", design_covered, (hard.serial, (rows,), fit)
    for count, name in product((5, 20, 50, 130), ("default", "lam", "plain ERM")):
        fit = {"default": {}, "lam": {"lam": 5}, "plain ERM": {"lam": 0}}[name]
        yield f"entropy, {name}, {count} features", entropy_covered, (200, count, fit | {"solver": "exact"})
    yield "entropy, 50-level signal", entropy_of_levels_covered, ()
    for rows, noise in product((100, 500), hard.NOISES):
        yield f"new responses, {rows} rows, noise {noise}", responses_covered, (rows, noise)
    noises = {
        "HC1": "uneven",
        "HC3": "uneven",
        "nonrobust": "constant",
        "cluster": "clustered",
        "CR3": "clustered",
    }
    for cov_type, noise in noises.items():
        for name, fit in FORMS.items():
            yield f"{name}, {cov_type}, {noise} noise", weights_covered, (fit, noise, None, cov_type)
    if not quick:
        yield "eta, bootstrap, uneven noise", weights_covered, (FORMS["eta"], "uneven", None, "bootstrap")
    yield "eta, HC3, weights", weights_covered, (FORMS["eta"], "constant", None, "HC3", "k")
    for family in ("binomial", "poisson"):
        for name, fit in {"plain ERM": {"lam": 0}, "lam": FORMS["lam"], "eta": FORMS["eta"]}.items():
            for cov_type in ("HC1", "HC3", "nonrobust"):
                yield f"{name}, {cov_type}, {family}", weights_covered, (fit, "constant", family, cov_type)
    for name, fit in {"lam": {"lam": 1}, "eta": {"eta": -1.4}}.items():
        yield f"{name}, HC3, poisson with half the slopes", weights_covered, (fit, "mild", "poisson")
    chance = FORMS | {"eta": {"eta": -4}, "small risk_budget": {"risk_budget": 0.001}}
    for name, fit in chance.items():
        yield f"rejects pure noise: {name}", noise_rejected, (fit,)
        yield (
            f"rejects pure noise: {name}, one slope, uneven",
            noise_rejected,
            (fit, "pure, uneven", "y ~ a | u"),
        )


def run(quick: bool = False, only: str = "") -> pd.DataFrame:
    """``only`` keeps the studies whose names hold that text."""
    rows, chosen = [], [study for study in studies(quick) if only in study[0]]
    for name, study, arguments in track(chosen, "studies", True):
        rates = study(200 if quick else 2000, *arguments)
        rows.append({"study": name, "lowest": rates.min(), "highest": rates.max()})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    only = " ".join(word for word in sys.argv[1:] if word != "--quick")
    print(run("--quick" in sys.argv, only).to_string(index=False, float_format="{:.3f}".format))
