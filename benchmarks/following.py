"""``python -m benchmarks.following``: whether following without flattening finds its optimum, and what noise costs it.

With ``coverage`` as an argument it counts how often the 95% intervals of such fits hold the same fit's weights on a
population of 200,000 rows. Each sample has 1,000.
"""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import eermstat as es
from eermstat.progress import track

RESPONSES = {
    "gaussian": "y",
    "binomial": "yes",
    "poisson": "n",
    "gamma": "amount",
    "negbin": "spread",
    "multinomial": "grade",
    "ordinal": "grade",
    None: "Surv(time, seen)",
}
FORMS = {"default": {}, "keep": {"keep": 0.9}, "signal_r2": {"signal_r2": 0.5}}
STARTS = 10


def draw(rows, seed):
    rng = np.random.default_rng([seed, rows])
    a, b, c = rng.normal(size=(3, rows)) + 0.5 * rng.normal(size=rows)
    mean = a - 0.7 * b + 0.3 * c
    latent, life, end = (
        mean + rng.logistic(size=rows),
        rng.exponential(np.exp(-mean / 2)),
        rng.exponential(3, rows),
    )
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "c": c,
            "u": a + 0.3 * b + 0.4 * rng.normal(size=rows),
            "y": mean + rng.normal(size=rows) * (0.7 + 0.5 * np.abs(a)),
            "yes": latent > 0,
            "n": rng.poisson(np.exp(mean / 2)),
            "amount": rng.gamma(2, np.exp(mean / 2)),
            "spread": rng.poisson(rng.gamma(2, np.exp(mean / 2))),
            "grade": pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=["low", "middle", "high"]),
            "time": np.minimum(life, end),
            "seen": life < end,
        }
    )


def optimality(seed, columns):
    """By how much each form's objective exceeds SLSQP's best, and the share of the ceiling that a fit reaches."""
    rng = np.random.default_rng([seed, columns, 1])
    x = rng.normal(size=(200, 6)) @ (np.eye(6) + 0.4 * rng.normal(size=(6, 6)))
    u = x @ rng.normal(size=(6, columns)) + rng.choice([0.1, 1, 5]) * rng.normal(size=(200, columns))
    y = x @ rng.normal(size=6) + rng.choice([0.5, 2, 6]) * rng.normal(size=200)
    features, signal = pd.DataFrame(x).add_prefix("x"), pd.DataFrame(u).add_prefix("u")
    model = es.eerm(f"y ~ . | {' + '.join(signal)}", features.join(signal).assign(y=y))
    x, u, y = (each - each.mean(axis=0) for each in (x, u, y))
    left = x - u @ np.linalg.lstsq(u, x)[0]
    erm = np.linalg.lstsq(x, y)[0]

    def risk(w):
        return np.sum((y - x @ w) ** 2) / (y @ y)

    def ratio(w):
        return np.sum((left @ w) ** 2) / np.sum((x @ w) ** 2)

    def excess(form, objective, slack):
        points = [erm, *rng.normal(size=(STARTS - 1, 6))]
        constraint = {"type": "ineq", "fun": slack}
        found = [minimize(objective, w, jac="3-point", constraints=constraint, tol=1e-14) for w in points]
        own = model.fit(**form).params.to_numpy()[1:]
        assert slack(own) > -1e-10
        return objective(own) - min(each.fun for each in found if slack(each.x) > -1e-12)

    least, ceiling = risk(erm), model.signal_ceiling
    price = min(least, 1 - least)
    target = (1 - ratio(erm) + ceiling) / 2
    return {
        "signal_r2": excess({"signal_r2": target}, risk, lambda w: 1 - ratio(w) - target),
        "keep": excess({"keep": 0.9}, ratio, lambda w: least + 0.1 * (1 - least) - risk(w)),
        "default": excess(
            {}, lambda w: np.log(ratio(w)) / 2 + risk(w) / price, lambda w: least + 0.05 * price - risk(w)
        ),
        "short of the ceiling": 1 - (1 - ratio(model.fit(signal_r2=ceiling).params.to_numpy()[1:])) / ceiling,
    }


def kept_under_noise(rows, family, samples=100):
    """The share of the gain that the default keeps, in each sample, when the signal is random numbers."""
    for seed in range(samples):
        data = draw(rows, seed).assign(u=np.random.default_rng(seed).normal(size=rows))
        yield es.eerm(f"{RESPONSES[family]} ~ a + b + c | u", data, family=family).fit(solver="exact").kept


def coverage(family, form, samples):
    def tidy(data):
        model = es.eerm(f"{RESPONSES[family]} ~ a + b + c | u", data, family=family)
        return model.fit(solver="exact", progress=False, **form).tidy()

    truth = tidy(draw(200_000, 0))["estimate"]
    tables = (tidy(draw(1000, seed)) for seed in range(1, samples + 1))
    return np.mean([truth.between(each["conf_low"], each["conf_high"]) for each in tables], axis=0)


if __name__ == "__main__":
    if "coverage" in sys.argv:
        for family, name in track(
            [(family, name) for family in RESPONSES for name in FORMS], "studies", True
        ):
            rates = coverage(family, FORMS[name], 1000)
            print(f"{family or 'cox':12}{name:10}{rates.min():.3f} to {rates.max():.3f}", flush=True)
    else:
        problems = [(seed, columns) for seed in range(10) for columns in (1, 2, 4)]
        found = pd.DataFrame([optimality(*each) for each in track(problems, "problems", True)])
        print(found.agg(["min", "max"]).to_string(float_format="{:.1e}".format))
        for rows, family in [(40, "gaussian"), (400, "gaussian"), (100, "binomial"), (4000, "binomial")]:
            kept = list(kept_under_noise(rows, family))
            print(f"noise, {family}, {rows} rows: keeps {np.mean(kept):.5f}, and at least {min(kept):.5f}")
