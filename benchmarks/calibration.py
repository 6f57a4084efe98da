"""``python -m benchmarks.calibration [samples]``: how often the 95% intervals of calibrated fits hold the truth.

The truth is the same fit on a population of 200,000 rows. Each sample has 1,000.
"""

import sys

import numpy as np
import pandas as pd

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
FORMS = {
    "lam": {"lam": 0.5, "calibrate": True},
    "default": {"calibrate": True},
    "signal_r2": {"signal_r2": 0.5},
}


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


def study(family, form, samples):
    def fit(data, **options):
        return es.eerm(f"{RESPONSES[family]} ~ a + b + c | u", data, family=family).fit(
            solver="exact", **options
        )

    population = draw(200_000, 0)
    truth = fit(population, **form)
    weights, hits = truth.tidy()["estimate"], []
    for seed in range(1, samples + 1):
        table = fit(draw(1000, seed), **form).tidy()
        hits.append(weights.between(table["conf_low"], table["conf_high"]))
    rates = np.mean(hits, axis=0)
    plain = fit(population, keep=truth.kept)
    return {
        "lowest": rates.min(),
        "highest": rates.max(),
        "slope": truth.calibration_slope,
        "following": truth.following,
        "uncalibrated": plain.following,
    }


if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 1000
    for family, name in track([(family, name) for family in RESPONSES for name in FORMS], "studies", True):
        found = study(family, FORMS[name], samples)
        print(
            f"{family or 'cox':12}{name:10}",
            *(f"{key} {value:.3f}" for key, value in found.items()),
            flush=True,
        )
