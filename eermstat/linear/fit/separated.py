"""Which rows a fit predicts exactly in the limit, in the user's own terms."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from eermstat.core.data.columns import Vector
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
