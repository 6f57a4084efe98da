import numpy as np
import pytest

from eermstat.core.data.quantiles import FEW_VALUES, order_statistics

ROWS = 3 * FEW_VALUES
DRAWS = {
    "heavy tails": lambda rng: rng.standard_cauchy(ROWS),
    "ties": lambda rng: rng.poisson(3, ROWS).astype(float),
    "nearly all zero": lambda rng: rng.random(ROWS) * (rng.random(ROWS) < 0.02),
    "in order": lambda rng: np.arange(ROWS) ** 3.0,
    "infinite": lambda rng: np.where(rng.random(ROWS) < 0.2, np.inf, rng.normal(size=ROWS)),
    "huge": lambda rng: rng.uniform(-1, 1, ROWS) * 1.7e308,
    "tiny": lambda rng: rng.random(ROWS) * 1e-320,
}


@pytest.mark.parametrize("kind", DRAWS)
def test_order_statistics_are_those_of_the_sorted_values(kind):
    rng = np.random.default_rng(0)
    values = DRAWS[kind](rng)
    ranks = np.sort([0, ROWS - 1, *rng.integers(ROWS, size=6)])
    np.testing.assert_array_equal(order_statistics(values, ranks), np.sort(values)[ranks])
