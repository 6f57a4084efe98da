"""Products in pieces and strips, against the plain ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eermstat.core.data import products


@pytest.mark.parametrize("width", [1, 2, 9, 17, 32, 33])
@pytest.mark.parametrize("rows", [0, 7, 4_096, 20_001])
def test_they_are_the_plain_products(width, rows):
    rng = np.random.default_rng(width)
    dense = rng.normal(size=(width, rows))
    matrix = rng.normal(size=(5, width))
    triangle = np.tril(rng.normal(size=(width, width)))
    assert_allclose(products.gram(dense), dense @ dense.T, atol=1e-10)
    assert_allclose(products.product(matrix, dense), matrix @ dense, atol=1e-10)
    assert_allclose(products.product(matrix[0], dense), matrix[0] @ dense, atol=1e-10)
    assert_allclose(products.quadratic(triangle, dense), (triangle @ dense * dense).sum(axis=0), atol=1e-10)
