"""``python -m benchmarks.calls``: the table of docs/performance.md, in one run."""

import warnings

import pandas as pd

from benchmarks import factors_speed, linear_speed, outcomes_speed, summary_speed, trees_speed, variants_speed
from benchmarks.timing import race


def rows():
    yield from linear_speed.defaults(1_000_000)
    yield linear_speed.fit("100,000 × 20, eta", linear_speed.make(100_000, 20), eta=-1)
    for size in [(2_500, False), (50_000, False), (500_000, False), (2_500, True), (50_000, True)]:
        yield from summary_speed.regression(*size)
    yield summary_speed.cox(20_000, 200, tied=True)
    for size in (1_000, 50_000):
        yield from (row for row in variants_speed.robust(size) if "summary" not in row["work"])
    yield from variants_speed.wide(1_000)
    yield next(variants_speed.lasso_cv(5_000, 100))
    yield factors_speed.known(250_000, 10, 25_000, 20)
    label, work = next(iter(outcomes_speed.works(100_000).items()))
    yield race(f"{label}, 100,000 × 20", *work)
    yield summary_speed.estimator(500, 10)
    yield from map(trees_speed.of_formula, (500, 100_000))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame({name.removeprefix("fastest "): row[name] for name in row} for row in rows())
    print(table.to_string(index=False, float_format="{:.3g}".format, na_rep=""))
