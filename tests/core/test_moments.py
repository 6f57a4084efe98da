"""Blocks of rows, and their reduction to one factor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eermstat.core.data.columns import Columns, Indicator
from eermstat.core.data.moments import reduce_rows
from eermstat.core.data.sample import Batch, InMemory, Sample


@pytest.mark.parametrize("seed", range(5))
def test_codes_behave_as_their_dummy_columns(seed):
    rng = np.random.default_rng(seed)
    dense, values, weights = rng.normal(size=(3, 50)), rng.normal(size=50), rng.uniform(size=50)
    first, second = rng.integers(5, size=50), rng.integers(4, size=50)
    z = Columns(dense, (Indicator(first, None, 4), Indicator(second, values, 3)))
    full = np.hstack([dense.T, np.eye(5)[first, :4], np.eye(4)[second, :3] * values[:, None]])
    coefs = rng.normal(size=(10, 70))
    assert_allclose(z.gram(weights), full.T * weights @ full, atol=1e-12)
    assert_allclose(z.dot(coefs), (full @ coefs).T)
    assert_allclose(z.lengths(coefs), np.square(full @ coefs).sum(axis=1))
    assert_allclose(z.take(np.array([0, 2, 7, 8, 9])).sums(weights), weights @ full[:, [0, 2, 7, 8, 9]])


@pytest.mark.parametrize("seed", range(20))
def test_the_factor_has_the_singular_values_of_the_rows_however_small(seed):
    rng = np.random.default_rng(seed)
    singular = np.sort(10.0 ** rng.uniform(-11, 0, 6))[::-1] * [1, 1, 1, 1, 1, seed % 2]
    left, right = (np.linalg.qr(rng.normal(size=(size, 6)))[0] for size in (300, 6))
    rows = left * singular @ right.T
    batches = [Batch(Columns(part.T), part[:, 0], None, None, None, 0) for part in np.split(rows, 3)]
    factor = reduce_rows(Sample(InMemory(batches), 300, 300), dense=6).factor * np.sqrt(300)
    found = np.linalg.svd(factor, compute_uv=False)
    assert_allclose(np.pad(found, (0, 6 - len(found))), singular, 1e-9, 3e-13 * singular[0])
