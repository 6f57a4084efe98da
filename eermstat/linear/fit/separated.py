"""Which rows a fit predicts exactly in the limit, in the user's own terms."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.solve.certificate import Solution
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.separation import separated_rows
from eermstat.formula import Design, Rows
from eermstat.linear.fit.record import Separated


def separated_in(design: Design, rows: Rows, optimiser: Optimiser, solution: Solution) -> Separated | None:
    if solution.separating is None:
        return None
    is_separated: Callable[[Batch], Vector] = separated_rows(
        optimiser.objective, solution.v, solution.separating
    )
    mask = np.concatenate(optimiser.objective.sample.sum(lambda batch: [is_separated(batch)]))
    weights = np.flatnonzero(optimiser.estimate(solution).is_infinite(optimiser.geometry.coefs)).tolist()
    return Separated(
        int(mask.sum()), list(_levels(design, rows, mask)), [optimiser.setting.names[at] for at in weights]
    )


def infinite_directions(predictor: Matrix, directions: Matrix, levels: Vector | None) -> Matrix:
    """The directions in which a ``predictor`` is infinite, by column, output and direction.

    ``directions`` are those of the weights. ``levels`` has the sign of each absorbed level's effect if it is infinite;
    those levels are the predictor's last columns.
    """
    outputs = predictor[0].size
    found = np.zeros((len(predictor), outputs, directions.shape[-1]))
    found[: len(directions)] = np.nan_to_num(directions).reshape(len(directions), *found.shape[1:])
    if levels is None or not levels.any():
        return found
    of_levels = np.zeros((len(predictor), outputs, 2))
    start = len(predictor) - len(levels)
    of_levels[start:, 0] = np.transpose([levels > 0, levels < 0])
    return np.concatenate([found, of_levels], axis=-1)


def _levels(design: Design, rows: Rows, mask: Vector) -> Iterator[str]:
    """The levels, and the values of two-valued columns, all of whose rows are in ``mask``."""
    data = rows.frame(design.features.variables)
    for number in design.features.evaluated:
        for name, column in design.variables(data, replace(design.features, evaluated=(number,))).items():
            if column.dtype == "category" or column.nunique() == 2:
                others = set(column[~mask].unique())
                for level in sorted(set(column[mask].unique()) - others):
                    yield f"{name} = {level:g}" if isinstance(level, float) else f"{name} = {level}"
