"""Which figures exist, and which have a test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eermstat.core.inference.replication import Replication
from eermstat.core.objective import risks
from eermstat.core.objective.families import Binomial
from eermstat.core.solve.estimate import Estimate

ROWS = 300


@pytest.fixture
def arrays():
    """Two features, a signal and a binary response."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 2))
    return x, x[:, 0] + rng.normal(size=ROWS), 1 * (x[:, 0] + rng.logistic(size=ROWS) > 0)


def touched(optimiser, directions):
    """The rows whose predictions the directions move."""
    (batch,) = optimiser.objective.sample.source.batches
    moves = batch.z.dot(optimiser.geometry.predictor @ directions)
    return np.flatnonzero(np.abs(moves).max(axis=0, initial=0) > 1e-6).tolist()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_figure_exists_unless_it_moves_with_what_the_data_leave_open(scale):
    infinite, undecided, unreplicated = np.array([[1, 0, 0, 0], [0, 0.6, -0.8, 0], [0, 0, 0, 1]])[..., None]
    estimate = Estimate(np.zeros(4), infinite, undecided, unreplicated)
    gradients = scale * np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1e-12, 4, 3, 0], [0, 4, 3, 1]])
    assert estimate.is_infinite(gradients).tolist() == [True, False, False, False]
    assert estimate.exists(gradients).tolist() == [False, False, True, True]
    assert np.isnan(estimate.jacobian(gradients)).all(axis=1).tolist() == [True, True, False, True]
    assert Estimate.of(np.zeros(4)).exists(gradients).all()


@pytest.mark.parametrize("pilot_rows", [ROWS, 60])
@pytest.mark.parametrize(
    "level", [[], [1, 2, 3], [0, 5, 10]], ids=["none", "beyond the pilot", "in the pilot"]
)
def test_a_level_of_one_class_is_found_with_or_without_a_pilot(
    optimiser_of, arrays, monkeypatch, pilot_rows, level
):
    monkeypatch.setattr(risks, "PILOT_ROWS", pilot_rows)
    monkeypatch.setattr(risks, "PILOT_ROWS_PER_WEIGHT", 1)
    x, u, y = arrays
    y[level] = 1
    x = np.column_stack([x, np.isin(np.arange(ROWS), level)]) if level else x
    optimiser = optimiser_of(x, u, y, Binomial())
    assert touched(optimiser, optimiser.infinite_in_erm) == level
    assert ("erm" in vars(optimiser)) == bool(level or pilot_rows == ROWS)
    infinite = optimiser.estimate(optimiser.erm).is_infinite(optimiser.geometry.coefs)
    assert np.flatnonzero(infinite).tolist() == [3] * bool(level)


def test_few_rows_decide_a_small_level_and_its_slope_however_the_columns_are_mixed(optimiser_of, arrays):
    x, u, y = arrays
    at = np.arange(ROWS)
    small, slanted, ample = at < 2, (at >= 10) & (at < 15), (at >= 20) & (at < 26)
    x[30, 0] = 40  # its leverage is high, but other rows know of that slope too
    x = np.column_stack([x, small, slanted, slanted * x[:, 1], ample]) @ np.random.default_rng(1).normal(
        size=(6, 6)
    )
    optimiser = optimiser_of(x, u, y)
    directions = Replication(optimiser.objective.sample, optimiser.geometry).few_rows()
    assert_allclose(directions.T @ directions, np.eye(3), atol=1e-9)
    assert touched(optimiser, directions) == [0, 1, *range(10, 15)]


def test_one_cluster_decides_what_varies_in_it_alone_but_not_a_single_row(optimiser_of, arrays):
    x, u, y = arrays
    at = np.arange(ROWS)
    x = np.column_stack([x, (at < 10) * x[:, 0], (at >= 10) & (at < 30), at == 50])
    optimiser = optimiser_of(x, u, y, groups=at // 10)
    directions = Replication(optimiser.objective.sample, optimiser.geometry).one_cluster()
    assert directions.shape[1] == 1 and touched(optimiser, directions) == list(range(10))
