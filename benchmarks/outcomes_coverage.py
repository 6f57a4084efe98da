"""How often default 95% intervals cover the population's EERM weights and marginal effects, in each outcome model.

``python -m benchmarks.outcomes_coverage [samples] [model ...]``. The population's figures are those of a fit to
1,000,000 rows.
"""

import sys

import numpy as np
import pandas as pd
from tqdm import tqdm

import eermstat as es

ROWS, POPULATION = 1_000, 1_000_000
MODELS = {
    "multinomial": ("kind", "multinomial"),
    "ordinal": ("rank", "ordinal"),
    "negbin": ("count", "negbin"),
    "quasipoisson": ("count", "quasipoisson"),
    "Cox": ("Surv(time, event)", None),
}
FORMS = {"lam=1": {"lam": 1}, "default": {}}


def make(rows, seed):
    """Correlated features, one skewed and one a flag; a class of 14% and a rank of 8%; 31% censored, with ties."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows)) + 0.4 * rng.normal(size=rows)
    c, flag = np.exp(c / 3), rng.random(rows) < 0.25
    score = 0.7 * a - 0.5 * b + 0.3 * c + 0.4 * flag
    event, censoring = rng.weibull(1.5, rows) * np.exp(-score / 1.5), rng.exponential(1.8, rows)
    return pd.DataFrame(
        {
            "kind": np.argmax([0 * a, score, b / 2 - c] + rng.gumbel(size=(3, rows)), axis=0),
            "rank": np.digitize(score + rng.logistic(size=rows), [-0.5, 1, 3.2]),
            "count": rng.poisson(np.exp(0.5 + score / 2) * rng.gamma(1.5, 1 / 1.5, rows)),
            "time": np.ceil(200 * np.minimum(event, censoring)),
            "event": event < censoring,
            "a": a,
            "b": b,
            "c": c,
            "flag": flag,
            "u": a - 0.3 * b + rng.normal(size=rows),
        }
    )


def tables(data, names):
    for name in names:
        response, family = MODELS[name]
        model = es.eerm(f"{response} ~ a + b + c + flag | u", data, family=family)
        for form, options in FORMS.items():
            res = model.fit(solver="exact", progress=False, **options)
            yield ("weights", name, form), res.tidy()
            yield ("marginal effects", name, form), res.get_margeff(dummy=True, progress=False).tidy()


def run(samples, names=tuple(MODELS)):
    truth = {key: table["estimate"] for key, table in tables(make(POPULATION, 0), names)}
    covered = dict.fromkeys(truth, 0)
    for seed in tqdm(range(1, samples + 1), delay=2):
        for key, table in tables(make(ROWS, seed), names):
            covered[key] += truth[key].between(table["conf_low"], table["conf_high"]) / samples
    return pd.DataFrame(
        {key: shares.agg(["min", "mean", "max"]) for key, shares in sorted(covered.items())}
    ).T


if __name__ == "__main__":
    print(
        run(int(sys.argv[1]) if sys.argv[1:] else 1_000, sys.argv[2:] or MODELS).to_string(
            float_format="{:.1%}".format
        )
    )
