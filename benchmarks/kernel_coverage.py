"""``python -m benchmarks.kernel_coverage [samples]``: how often quantile loss's 95% intervals hold the truth."""

import sys

import numpy as np
import pandas as pd

import eermstat as es

ROWS, POPULATION = 1_000, 1_000_000
NOISE = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "t on 2 df": lambda rng, x: rng.standard_t(2, len(x)),
    "lognormal": lambda rng, x: rng.lognormal(size=len(x)),
    "uneven": lambda rng, x: rng.normal(size=len(x)) * (0.5 + np.abs(x)),
}
# The noise, the quantile, the number of features, and the form.
DESIGNS = [
    ("normal", 0.5, 3, {"lam": 0}),
    ("normal", 0.5, 10, {}),
    ("normal", 0.95, 3, {"lam": 0.1}),
    ("t on 2 df", 0.75, 5, {"lam": 1}),
    ("lognormal", 0.1, 3, {"lam": 0}),
    ("uneven", 0.25, 3, {"eta": -1}),
    ("uneven", 0.5, 3, {}),
]


def fit(seed, rows, noise, quantile, count, form):
    rng = np.random.default_rng([seed, rows])
    x = rng.normal(size=(count, rows)) + 0.4 * rng.normal(size=rows)
    y = 1 + x[0] - 0.6 * x[1] + NOISE[noise](rng, x[0])
    data = pd.DataFrame(x.T).add_prefix("x").assign(y=y, u=x[0] + rng.normal(size=rows))
    return es.eerm("y ~ . | u", data, loss="quantile", quantile=quantile).fit(**form, progress=False)


def covered(samples, *design):
    """For each weight, the share of intervals that hold it."""
    truth = fit(0, POPULATION, *design).params.to_numpy()
    ends = np.array([fit(seed, ROWS, *design).conf_int() for seed in range(1, samples + 1)])
    return np.mean((ends[..., 0] <= truth) & (truth <= ends[..., 1]), axis=0)


if __name__ == "__main__":
    for design in DESIGNS:
        shares = covered(int(sys.argv[1]) if len(sys.argv) > 1 else 500, *design)
        print(*design, f"mean {shares.mean():.3f}, from {shares.min():.3f} to {shares.max():.3f}", flush=True)
