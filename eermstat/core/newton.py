"""Smooth losses: solve the program on a quadratic model of the risk, move there, and model it again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eermstat.core.columns import Vector
from eermstat.core.geometry import Geometry
from eermstat.core.lens import feature_lens
from eermstat.core.losses import Loss
from eermstat.core.quadratic import Quadratic, Units
from eermstat.core.sample import Batch, Sample, Sums
from eermstat.core.solution import Solution
from eermstat.errors import SolverError


def model_at(sample: Sample, geometry: Geometry, loss: Loss, v: Vector) -> Quadratic:
    """The risk to second order around v, from one pass over the rows. Outside its domain the value is not finite."""
    index, lens = feature_lens(geometry)
    coefs, origin = (geometry.predictor @ v)[index], geometry.origin

    def read(batch: Batch) -> Sums:
        z = batch.z.take(index)
        with np.errstate(all="ignore"):
            value, score, curvature = loss.expand(*loss.arguments(batch, z.dot(coefs), origin))
            x = lens.view(z)
            return Sums(
                (batch.weigh(value).sum(), x.sums(batch.weigh(score)), x.gram(batch.weigh(curvature)))
            )

    with np.errstate(all="ignore"):
        value, score, gram = (total / sample.weight for total in sample.sum(read))
        curvature = lens.gram(gram)
        # A trace of damping keeps the model strictly convex where no row bends it, and moves no fixed point.
        curvature += np.diag(1e-13 * np.mean(np.diag(curvature)) * geometry.gram)
        return Quadratic(v, float(value), -2 * lens.vector(score), curvature)


def minimise(
    model: Quadratic,
    remodel: Callable[[Vector], Quadratic],
    solve: Callable[[Quadratic], Solution],
    units: Units,
    on_flat: Callable[[Solution, Vector], None],
    steps: int = 200,
    precision: float = 1e-11,
) -> Solution:
    """Proximal Newton steps from ``model``. ``on_flat`` is told of any long step along which the risk hardly bends.

    The last model is certified by its engine. Adding its error in value and gradient, measured on the rows at
    the solution, makes that a certificate for the true objective.
    """
    for _ in range(steps):
        solution = solve(model)
        step = solution.v - model.point
        trial = remodel(solution.v)
        length, bend = np.linalg.norm(step) / units.predictor, step @ model.curvature @ step
        with np.errstate(all="ignore"):
            error = np.linalg.norm(trial.slope - model.gradient(solution.v)) / units.gradient
        if length < 1e-9 or (error < precision and length < 30 * np.sqrt(precision)):
            gap = abs(trial.value - solution.risk) / units.risk
            kkt = solution.kkt.widened(stationarity=error, duality_gap=gap + error * length)
            return replace(solution, risk=trial.value, model=trial, kkt=kkt)
        if length > 1e-4 and bend < 1e-7 * units.risk * length**2:
            on_flat(solution, step)
        model = _search(model, trial, remodel, slack=1e-11 * units.risk)
    raise SolverError(
        f"the fit did not converge in {steps} Newton steps. The optimum may lie on the edge of the link's domain; "
        "try the family's log or logit link."
    )


def _search(
    model: Quadratic, trial: Quadratic, remodel: Callable[[Vector], Quadratic], slack: float
) -> Quadratic:
    """Halve the step until the risk bends at most 1.8 times as much as its model.

    That is Armijo's condition for the whole objective, whatever convex penalty or constraint comes with the risk.
    """
    step = trial.point - model.point
    allowed = model.slope @ step + 1.8 * step @ model.curvature @ step
    for halvings in range(1, 100):
        if trial.value - model.value <= allowed * 2.0 ** (1 - halvings) + slack:
            return trial
        trial = remodel(model.point + step * 2.0**-halvings)
    raise SolverError(
        "no step lowers the risk: the constraints may leave no weights inside the link's domain."
    )


def recedes(sample: Sample, geometry: Geometry, loss: Loss, near: Vector, far: Vector) -> bool:
    """Whether no row's loss rises on the way from one v to another."""
    coefs, origin = geometry.predictor @ np.column_stack([near, far]), geometry.origin

    def rising(batch: Batch) -> int:
        with np.errstate(all="ignore"):
            before, after = (loss.value(*loss.arguments(batch, eta, origin)) for eta in batch.z.dot(coefs))
            return int(np.count_nonzero(~(after <= before + 1e-3)))

    return sample.sum(rising) == 0
