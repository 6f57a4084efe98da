"""Learning a design from a formula and its data."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from eermstat.errors import DataError, EERMError
from eermstat.formula.design.assembly import assemble
from eermstat.formula.design.catalogue import Catalogue
from eermstat.formula.design.design import Design
from eermstat.formula.design.rows import PartitionCounts, RowCounts, Rows
from eermstat.formula.evaluate.binding import Binder
from eermstat.formula.evaluate.model_frame import FrameSpec, ModelFrame, model_frame
from eermstat.formula.evaluate.scope import Scope
from eermstat.formula.parse.formula import read_formula
from eermstat.formula.table.partitions import Partitions
from eermstat.formula.table.variables import Survey, Variable, settle, survey
from eermstat.inputs.frames import Header, as_frame, is_dask, snapshot
from eermstat.inputs.values import gaps

_CENTRING_ROWS = 1024


def learn(
    text: str,
    data: Any,
    scope: Scope | None = None,
    weights: Hashable | None = None,
    groups: Hashable | None = None,
    missing: str = "drop",
) -> tuple[Design, Rows]:
    """Learn the levels, transforms and columns of a formula.

    Parameters
    ----------
    text : str
        ``response ~ features | signal``, with a further bar for each further user.
    data : DataFrame
        Of pandas, Dask or Polars, or an Arrow table.
    scope : optional
        From `caller_scope`: the functions, modules and scalars that the formula may use.
    weights, groups : column name, optional
    missing : {"drop", "raise"}

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"y": [1.0, 2, 4, 3], "x": [1, 2, 3, None], "u": [0, 1, 1, 0]})
    >>> design, rows = learn("y ~ x + I(x^2) | u", data)
    >>> design.features.names, rows.dropped
    (['Intercept', 'x', 'I(x^2)'], {'missing values': 1})
    """
    data = snapshot(as_frame(data))
    header = Header(data)
    _check_options(header, weights, groups, missing)
    formula = read_formula(text, header, [name for name in (weights, groups) if name is not None])
    sources = Partitions.of(data, header, formula.columns)
    # In memory all share the columns once read; from disk, each transform reads only its own.
    narrowed = partial(Partitions.of, data, header) if is_dask(data) else lambda names: sources
    catalogue = Catalogue(formula, Binder(header, scope or Scope(), narrowed), weights)
    variables = list(catalogue.variables)
    cluster = None if groups is None else str(groups)
    request = FrameSpec(dict(enumerate(variables)), catalogue.weights, cluster, missing, screen=True)
    frames = sources.then(partial(model_frame, request))

    surveys = frames.gather(_survey)
    census = RowCounts([tally for tally, _ in surveys])
    if not census.count:
        raise _no_rows(census, frames, variables)
    shapes = [shapes for _, shapes in surveys if shapes]
    for number in shapes[0]:
        variables[number] = settle(variables[number], [shape[number] for shape in shapes], census.count)
    first = frames.only(next(tally.number for tally, _ in surveys if tally.used))
    (head,) = first.gather(partial(ModelFrame.head, size=_CENTRING_ROWS))
    design = assemble(formula, catalogue, variables, header, head, weights, groups)
    return design, design.bind_rows(data, request, frames, census, True)


def _check_options(header: Header, weights: Any, groups: Any, missing: Any) -> None:
    if not isinstance(missing, str) or missing not in ("drop", "raise"):
        raise EERMError(f'missing must be "drop" or "raise", not {missing!r}')
    for option, name in (("weights", weights), ("groups", groups)):
        if not isinstance(name, str | int | np.integer | None):
            raise EERMError(f"{option} must be the name of a column of the data, not a {type(name).__name__}")
        if name is not None and str(name) not in header.labels:
            raise DataError(f"{option}: {header.lacks(str(name))}")


def _survey(frame: ModelFrame) -> tuple[PartitionCounts, dict[int, Survey]]:
    values = frame.values.items() if frame.count else ()
    return PartitionCounts.of(frame), {number: survey(value, frame.used) for number, value in values}


def _no_rows(census: RowCounts, frames: Partitions, variables: list[Variable]) -> DataError:
    if not census.dropped:
        return DataError("the data has no rows")
    counts = frames.gather(lambda frame: {n: int(gaps(value).sum()) for n, value in frame.values.items()})
    totals = {variables[n].name: sum(count.get(n, 0) for count in counts) for n in range(len(variables))}
    worst = max(totals, key=totals.__getitem__)
    reasons = " and ".join(f"{count:,} for {reason}" for reason, count in census.dropped.items())
    cause = f"; {worst!r} is missing in {totals[worst]:,}" if totals[worst] else ""
    return DataError(f"no rows are left after dropping {reasons}{cause}")
