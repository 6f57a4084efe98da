"""What the default errors cost, from frame to standard errors, beside the same fit with the classical ones."""

import sys

import numpy as np
import pandas as pd

import eermstat as es
from benchmarks.linear_speed import make, plain_terms
from benchmarks.timing import race


def compared(label, data, terms, classical, groups=None, **errors):
    def fit(**options):
        return es.eerm(f"y ~ {terms} | u", data, groups=groups).fit(**options, progress=False).bse

    return race(label, lambda: fit(**errors), {classical: lambda: fit(cov_type=classical)})


def races(rows):
    data, rng = make(rows, 20), np.random.default_rng(0)
    terms, size = plain_terms(data), f"{rows:,} × 20"
    yield compared(f"HC3, {size}", data, terms, "HC1")
    yield compared(f"HAC, {size}", data, terms, "HC1", cov_type="HAC")
    for count in (50, 1_000, rows // 5):
        data["site"] = rng.integers(count, size=rows)
        yield compared(f"CR3, {size}, {count:,} clusters", data, terms, "cluster", "site")
    data = make(rows // 10, 5, (1_000,))
    yield compared(f"HC3, {rows // 10:,} × 5, a factor of 1,000", data, plain_terms(data), "HC1")


def run(quick: bool = False) -> pd.DataFrame:
    return pd.DataFrame(races(100_000 if quick else 1_000_000))


if __name__ == "__main__":
    print(run("--quick" in sys.argv).to_string(index=False, float_format="{:.3g}".format))
