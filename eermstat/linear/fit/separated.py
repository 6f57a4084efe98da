"""Which rows a fit predicts exactly in the limit, in the user's own terms."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.objective.plain_rows import infinite_on_plain_rows
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.separation import separated_rows
from eermstat.formula import Design, Rows
from eermstat.linear.fit.record import Separated

LEVEL_STEP = 30.0  # on the scale of the link


def as_measured(optimiser: Optimiser, solution: Solution) -> tuple[Optimiser, Solution]:
    """A fit, on the rows over which its surprise is measured. For plain ERM they are those of finite predictions."""
    if solution.lam.any() or solution.separating is None or optimiser.on_finite_rows is optimiser:
        return optimiser, solution
    finite = optimiser.on_finite_rows
    return finite, replace(finite.require_erm(), kkt=solution.kkt)


def set_aside_moves(optimiser: Optimiser, solution: Solution) -> Matrix | None:
    """What picks out the rows that have no say in the conditional variance, if there are any."""
    if optimiser.objective.sample.attention is None or solution.separating is None:
        return None
    return optimiser.infinite_moves(solution)


def outward_step(optimiser: Optimiser, solution: Solution) -> Matrix | None:
    """Coefficients on plain rows that take each infinite prediction further out, and change no other."""
    objective = optimiser.objective
    infinite = optimiser.estimate(solution).infinite
    arbitrary = infinite @ (infinite.T @ solution.v)
    directions = infinite_on_plain_rows(
        objective, solution.v, arbitrary[:, None] if arbitrary.any() else None
    )
    if not directions.size:
        return None
    # The last two directions, if there are more, are the levels whose effects are plus and minus infinity.
    of_levels = [LEVEL_STEP, -LEVEL_STEP] if directions.shape[-1] > 1 else []
    lengths = np.array([1.0] * bool(arbitrary.any()) + of_levels)
    step = directions @ lengths
    step[0] -= np.squeeze(objective.loss.common_move(objective.sample.plain, step[..., None]))
    return step


def separated_in(design: Design, rows: Rows, optimiser: Optimiser, solution: Solution) -> Separated | None:
    if solution.separating is None:
        return None
    is_separated: Callable[[Batch], Vector] = separated_rows(
        optimiser.objective, solution.v, solution.separating
    )
    mask = np.concatenate(optimiser.objective.sample.sum(lambda batch: [is_separated(batch)]))
    infinite = optimiser.estimate(solution).is_infinite(optimiser.geometry.coefs)
    weights = np.flatnonzero(infinite & optimiser.setting.is_listed).tolist()
    if not weights:  # only fixed effects are infinite, and they say so themselves
        return None
    cases = optimiser.objective.sample.sum(
        lambda batch: batch.rows(np.flatnonzero(is_separated(batch))).cases
    )
    return Separated(
        cases, list(_levels(design, rows, mask)), [optimiser.setting.names[at] for at in weights]
    )


def _levels(design: Design, rows: Rows, mask: Vector) -> Iterator[str]:
    """The levels, and the values of two-valued columns, all of whose rows are in ``mask``."""
    data = rows.frame(design.features.variables)
    for number in design.features.evaluated:
        for name, column in design.variables(data, replace(design.features, evaluated=(number,))).items():
            if column.dtype == "category" or column.nunique() == 2:
                others = set(column[~mask].unique())
                for level in sorted(set(column[mask].unique()) - others):
                    yield f"{name} = {level:g}" if isinstance(level, float) else f"{name} = {level}"
