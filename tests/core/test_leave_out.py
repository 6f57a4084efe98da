"""`LeaveOut` and `LeaveClusterOut` against refits without each row, or each cluster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leave_out.augmented import AugmentedSystem
from eermstat.core.inference.leave_out.clusters import LeaveClusterOut
from eermstat.core.inference.leave_out.hat import solve_rows
from eermstat.core.inference.leave_out.rows import LeaveOut
from eermstat.core.objective.classes import Multinomial, Ordinal
from eermstat.core.objective.families import Poisson
from eermstat.core.objective.losses import Squared

ROWS = 60
# For each loss, how far from the refits' a figure may be, as a share of what leaving out changes.
LOSSES = {
    "squared": (Squared(), 1e-4),
    "poisson": (Poisson(), 0.1),
    "ordinal": (Ordinal((0, 1, 2)), 0.2),
    "multinomial": (Multinomial((0, 1, 2)), 0.2),
}


def arrays(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 3))
    latent = x @ [0.8, -0.5, 0] + rng.logistic(size=ROWS)
    y = {"squared": latent, "poisson": rng.poisson(np.exp(1 + x[:, 0] / 3))}.get(
        name, np.digitize(latent, [-1, 1])
    )
    return x, x[:, 0] + rng.normal(size=ROWS), y


def refits(optimiser_of, name, lam, units):
    """Under the fit without each unit: the weights, and the surprises of that unit's rows."""
    x, u, y = arrays(name)
    z = np.column_stack([np.ones(ROWS), x, u, y])
    params = []
    surprises = []
    for unit in range(units.max() + 1):
        kept = units != unit
        optimiser = optimiser_of(x[kept], u[kept], y[kept], LOSSES[name][0])
        solution = optimiser.at(lam)
        params.append(optimiser.params(solution))
        surprises.append(np.tensordot(z[~kept], optimiser.geometry.surprises(solution.v)[..., 0], 1))
    return np.array(params), np.concatenate(surprises).T


def assert_near(found, wanted, start, share):
    assert np.linalg.norm(found - wanted) < share * np.linalg.norm(wanted - start)


@pytest.mark.parametrize("name", LOSSES)
def test_a_rows_move_and_surprise_are_those_of_the_refit(optimiser_of, name):
    loss, share = LOSSES[name]
    optimiser = optimiser_of(*arrays(name), loss)
    fit = LocalFit.of(optimiser, optimiser.at(0.7))
    (batch,) = optimiser.objective.sample.source.batches
    leave_out = LeaveOut.of(AugmentedSystem(fit))
    params, surprises = refits(optimiser_of, name, 0.7, np.arange(ROWS))
    moves = optimiser.geometry.coefs @ leave_out.moves()(batch)
    assert_near(moves.T, optimiser.params(fit.solution) - params, 0, share)
    assert_near(leave_out.surprises()(batch)[0], surprises, fit.surprises(batch)[0], share)


@pytest.mark.parametrize("lam", [0, 2])
@pytest.mark.parametrize("name", LOSSES)
def test_a_clusters_surprises_are_those_of_the_refit(optimiser_of, name, lam):
    loss, share = LOSSES[name]
    clusters = np.arange(ROWS) // 5
    optimiser = optimiser_of(*arrays(name), loss, clusters)
    fit = LocalFit.of(optimiser, optimiser.at(lam))
    (batch,) = optimiser.objective.sample.source.batches
    found = LeaveClusterOut(AugmentedSystem(fit, least=1e-6), np.arange(12), 12).surprises()(batch)
    assert_near(found[0], refits(optimiser_of, name, lam, clusters)[1], fit.surprises(batch)[0], share)


def test_every_rows_system_is_solved_at_once():
    rng = np.random.default_rng(0)
    systems = np.eye(3) - 0.1 * rng.random((50, 3, 3))
    sides = rng.normal(size=(50, 3))
    block = np.moveaxis(systems, 0, -1).copy()
    assert_allclose(solve_rows(block, list(sides.T), 1), np.linalg.solve(systems, sides[..., None])[..., 0].T)
