"""How often does the summary say that a signal helps, when it is noise and when it is real?

Run ``python -m benchmarks.verdicts [samples]``. Each sample is fitted by default, and at lam = 1.
"""

import sys

import numpy as np
import pandas as pd

import eermstat as es
from eermstat.linear.present.verdict import Verdict, accounts

ROWS = 300
FEATURES = "a + b + c + d + e"
PRAISE = (Verdict.HELPS, Verdict.BARELY, Verdict.EXACT)


def rows(rng, real):
    """Features with a part for each of 20 uneven sites. A ``real`` signal follows the feature ``a`` alone."""
    site = rng.choice(20, ROWS, p=rng.dirichlet(np.full(20, 3.0)))
    data = pd.DataFrame(rng.normal(size=(ROWS, 5)) + rng.normal(size=(20, 5))[site], columns=list("abcde"))
    mean = data.to_numpy() @ [1, 0.8, 0.6, 0.4, 0.2]
    own = 2.0 * real * data["a"]
    of_site = own.groupby(site).transform("mean") + rng.normal(size=20)[site]
    signals = {f"u{each}": own + rng.normal(size=ROWS) for each in range(8)}
    return data.assign(
        **signals,
        y=mean + 2 * rng.normal(size=ROWS),
        yes=mean + 2 * rng.logistic(size=ROWS) > 0,
        site=site,
        case=np.arange(ROWS),
        k=rng.lognormal(0, 1.2, ROWS),
        few=signals["u0"].where(np.arange(ROWS) < 20),
        few1=signals["u1"].where(np.arange(ROWS) < 20),
        of_site=of_site,
        half=of_site + signals["u0"],
        band=((of_site.rank(method="dense") - 1) // 4).astype("category"),
    )


def ratings(data, rng, real):
    """Each of 10 raters rates 20 of the first 60 cases, on a scale of their own."""
    cases = np.concatenate([rng.choice(60, 20, replace=False) for _ in range(10)])
    rater = np.repeat(np.arange(10), 20)
    rating = 2.0 * real * data["a"].to_numpy()[cases] + rng.normal(size=60)[cases] + rng.normal(size=200)
    return pd.DataFrame({"case": cases, "rater": rater, "rating": rater + (1 + rater) * rating})


DESIGNS = {
    "one column": ("y ~ {} | u0", {}),
    "eight columns": ("y ~ {} | " + " + ".join(f"u{each}" for each in range(8)), {}),
    "20 ratings": ("y ~ {} | few", {}),
    "20 ratings of two columns": ("y ~ {} | few + few1", {}),
    "a table of 10 raters": ("y ~ {} | rating", {"on": "case", "rater": "rater"}),
    "uneven weights": ("y ~ {} | u0", {"weights": "k"}),
    "constant within clusters": ("y ~ {} | of_site", {"groups": "site"}),
    "half constant within clusters": ("y ~ {} | half", {"groups": "site"}),
    "a factor of clusters": ("y ~ {} | band", {"groups": "site"}),
    "logistic, constant within clusters": ("yes ~ {} | of_site", {"groups": "site", "family": "binomial"}),
}


def praised(design, samples, real, seed=0):
    """The share of samples in which the default fit, and the fit at lam = 1, are said to gain by the signal."""
    formula, options = DESIGNS[design]
    rng = np.random.default_rng(seed)
    found = []
    for _ in range(samples):
        data = rows(rng, real)
        table = {"ratings": ratings(data, rng, real)} if "rater" in options else {}
        model = es.eerm(formula.format(FEATURES), data, **options, **table)
        fits = model.fit(solver="exact"), model.fit(lam=1, solver="exact")
        found.append([accounts(res.record)[0].verdict in PRAISE for res in fits])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    samples = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print("| Signal | Noise, default | Noise, lam = 1 | Real, default | Real, lam = 1 |")
    for name in DESIGNS:
        shares = [*praised(name, samples, real=False), *praised(name, samples // 4, real=True)]
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)
