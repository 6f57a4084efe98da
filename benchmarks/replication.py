"""How often a weight with no effect is rejected at 5%, where a few rows or a few clusters decide it.

``python -m benchmarks.replication [samples]``. Each sample has 200 rows in 40 clusters, and the errors are the default.
"""

import sys

import numpy as np
import pandas as pd

import eermstat as es
from eermstat.progress import track

ROWS = 200
SITES = np.arange(ROWS) % 40
# For each study: the response, the model's options, the fit's, and the sizes of the level.
STUDIES = {
    "least squares": ("y", {}, {"lam": 0}, (2, 3, 5, 6)),
    "least squares, default form": ("y", {}, {}, (2, 3)),
    "median": ("y", {"loss": "absolute"}, {"lam": 0}, (2, 3)),
    "Poisson": ("n", {"family": "poisson"}, {"lam": 0}, (2, 3)),
    "logistic, lam=1": ("yes", {"family": "binomial"}, {"lam": 1}, (2, 3)),
    "Cox": ("Surv(time, event)", {}, {"lam": 0}, (2, 3)),
    "treated clusters": ("shocked", {"groups": "site"}, {"lam": 0}, (2, 3)),
}


def draw(rng, level):
    x = rng.normal(size=ROWS)
    y = x + rng.normal(size=ROWS)
    columns = {
        "x": x,
        "u": x + rng.normal(size=ROWS),
        "level": 1.0 * level,
        "site": SITES,
        "y": y,
        "shocked": y + rng.normal(size=ROWS)[SITES],
        "yes": x + rng.logistic(size=ROWS) > 0.5,
        "n": rng.poisson(np.exp(1 + x / 3)),
        "time": rng.exponential(np.exp(-x)),
        "event": rng.random(ROWS) < 0.8,
    }
    return pd.DataFrame(columns)


def rejected(samples, response, options, form, size):
    rng = np.random.default_rng(size)
    level = (SITES if "groups" in options else np.arange(ROWS)) < size
    models = (es.eerm(f"{response} ~ x + level | u", draw(rng, level), **options) for _ in range(samples))
    return np.mean(
        [each.fit(**form, solver="exact", progress=False).pvalues["level"] < 0.05 for each in models]
    )


def run(samples):
    rates = {
        name: {size: rejected(samples, *arguments, size) for size in sizes}
        for name, (*arguments, sizes) in track(STUDIES.items(), "studies", True)
    }
    return pd.DataFrame(rates).T


if __name__ == "__main__":
    print(run(int(sys.argv[1]) if sys.argv[1:] else 500).to_string(float_format="{:.1%}".format, na_rep=""))
