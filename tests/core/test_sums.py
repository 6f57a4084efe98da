"""The parts of a sandwich, and weighted quantiles, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eermstat.core.data.columns import Columns
from eermstat.core.data.quantiles import quantile
from eermstat.core.data.sample import Batch
from eermstat.core.geometry.maps import RowMap
from eermstat.core.inference import degrees
from eermstat.core.inference.cluster_sums import ClusterSums
from eermstat.core.inference.meat import LaggedMeat
from eermstat.core.inference.stack import Equation, Stack

PSI = np.random.default_rng(0).normal(size=(3, 40))
PIECES = np.split(np.arange(40), [2, 17])


def test_a_stacks_covariance_is_a_block_of_the_whole_sandwich():
    rng = np.random.default_rng(1)
    jacobian = 3 * np.eye(6) + rng.normal(size=(6, 6)) / 2
    meat = np.cov(rng.normal(size=(6, 20)))
    places = {"weights": slice(0, 3), "mean": slice(3, 5), "lam": slice(5, 6)}
    stack = Stack(
        [
            Equation(name, own.stop - own.start, {other: jacobian[own, at] for other, at in places.items()})
            for name, own in places.items()
        ]
    )
    bread = np.linalg.inv(jacobian)
    inverse = np.linalg.inv(jacobian[:3, :3])
    assert_allclose(stack.covariance(meat, inverse), (bread @ meat @ bread.T)[:3, :3])
    assert_allclose(stack.influence("lam", inverse), bread[5:])


@pytest.mark.parametrize("lags", [0, 3, 25])
def test_the_lagged_meat_is_newey_and_wests_sum_however_the_rows_are_cut(lags):
    meat = LaggedMeat(RowMap(np.eye(3), False), lags)
    batches = [Batch(Columns(PSI[:, rows]), PSI[0, rows], None, None, None, rows[0]) for rows in PIECES]
    first, *rest = (meat.of(batch.z, batch) for batch in batches)
    distances = np.abs(np.subtract.outer(range(40), range(40)))
    assert_allclose(meat.total(sum(rest, first)), PSI @ np.maximum(1 - distances / (lags + 1), 0) @ PSI.T)


def test_a_clusters_rows_may_lie_in_any_batch():
    clusters = np.random.default_rng(2).integers(9, size=40)
    first, *rest = (ClusterSums.of(Columns(PSI[:, rows]), clusters[rows], 9) for rows in PIECES)
    assert_allclose(sum(rest, first).table(), PSI @ np.eye(9)[clusters])


def test_a_weighted_median_is_that_of_the_repeated_values_whatever_the_weights_unit():
    rng = np.random.default_rng(3)
    for _ in range(300):
        values = rng.normal(size=12)
        copies = rng.integers(1, 4, 12)
        assert quantile(values, 0.5, copies / copies.mean()) == quantile(np.repeat(values, copies), 0.5)


def test_t_turns_into_the_normal_with_no_jump():
    inverses = [1 / degrees.towards_normal(df) for df in range(1, 100)]
    assert inverses[:15] == [1 / df for df in range(1, 16)] and inverses[-1] == 0
    assert np.all(np.diff(inverses) <= 0) and np.abs(np.diff(inverses[30:])).max() < 0.002
