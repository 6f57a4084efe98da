"""``missing="impute"``: what stands for a gap in each feature, and the flags that mark the gaps.

A numeric variable takes its value at the training medians of its columns, and a categorical one a level of its own.
Every feature learns a stand-in, since new rows may have gaps where the training rows have none.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.evaluate.catalogue import Catalogue
from eermstat.formula.evaluate.expressions import Expression
from eermstat.formula.evaluate.model_frame import ModelFrame
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.library.factors import GAP
from eermstat.formula.table.partitions import Partition, Partitions
from eermstat.formula.table.training import TrainingValues
from eermstat.formula.table.undefined import Evaluated
from eermstat.inputs.names import quote
from eermstat.inputs.times import is_time

# Fewer gaps get no flag or level: its weight would rest on those few rows, and in a logistic fit be infinite.
FEWEST_GAPS = 5

ValuesOf = Callable[[str, Callable[[Partition], Evaluated]], TrainingValues]


def imputed(
    catalogue: Catalogue,
    variables: Sequence[Variable],
    gaps: Counter[int],
    partitions: Partitions,
    frames: Partitions,
) -> tuple[list[Variable], dict[str, float]]:
    """The settled ``variables`` with their stand-ins, followed by any flags; and the numeric columns' medians.

    ``gaps`` counts each variable's gaps in the used rows. The flags also join the ``catalogue``.
    """
    features = {number: variables[number] for number in sorted(catalogue.features())}
    numeric = {number: each for number, each in features.items() if each.levels is None}
    categorical = {number: each for number, each in features.items() if number not in numeric}
    columns = dict.fromkeys(name for each in numeric.values() for name in each.expression.columns())
    frequency = None if catalogue.frequency is None else variables[catalogue.frequency].name
    values_of = partial(TrainingValues, partitions=partitions, frequency=frequency)
    medians = _medians(list(columns), values_of)
    counts = frames.total(partial(_level_counts, categorical))

    found = list(variables)
    for number, variable in categorical.items():
        levels = variable.levels or ()
        if gaps[number] < FEWEST_GAPS:
            commonest = max(range(len(levels)), key=lambda code: counts[number, code])
            found[number] = variable._replace(fill=commonest)
        else:
            levels = tuple(dict.fromkeys([*levels, GAP]))
            found[number] = variable._replace(levels=levels, fill=levels.index(GAP))
    for number, variable in numeric.items():
        found[number] = variable._replace(fill=_stand_in(variable, medians, values_of))
        if gaps[number] >= FEWEST_GAPS:
            catalogue.add_flag(number, *_flag(variable, medians))
    return found + catalogue.variables[len(found) :], medians


def _medians(columns: list[str], values_of: ValuesOf) -> dict[str, float]:
    """Of those among the ``columns`` that hold numbers."""
    medians = {}
    for name in columns:
        values = values_of(name, Expression("column", name).evaluate)
        if values.kind == "numeric" and not values.gather(is_time)[0]:
            medians[name] = float(values.quantiles([0.5])[0])
    return medians


def _stand_in(variable: Variable, medians: Mapping[str, float], values_of: ValuesOf) -> np.ndarray:
    """A number for each of its columns. Where it has no value at the medians, that is the column's own median."""
    columns = variable.expression.columns()
    if set(columns) <= medians.keys():
        row = Partition(
            pd.DataFrame({name: [medians[name]] for name in columns}), dict(zip(columns, columns))
        )
        with suppress(DataError):
            value = np.ravel(variable.expression.evaluate(row).value).astype(float)
            if np.isfinite(value).all():
                return value
    own = (values_of(variable.name, partial(_one_column, variable, at)) for at in range(variable.width))
    return np.concatenate([values.quantiles([0.5]) for values in own])


def _one_column(variable: Variable, at: int, partition: Partition) -> Evaluated:
    value, undefined = variable.expression.evaluate(partition)
    return Evaluated(np.atleast_2d(variable.conform(value))[at], undefined)


def _flag(variable: Variable, medians: Mapping[str, float]) -> tuple[str, Expression]:
    """The name and the expression of a column of 0 and 1. All functions of one numeric column share theirs."""
    name = variable.name
    expression = variable.expression
    if len(columns := expression.columns()) == 1 and columns[0] in medians:
        name = quote(columns[0])
        expression = Expression("column", columns[0])
    return f"is.na({name})", Expression("call", "+", [Expression("call", "is.na", [expression])])


def _level_counts(variables: Mapping[int, Variable], frame: ModelFrame) -> Counter[Any]:
    """The used cases, by variable and level."""
    counts: Counter[Any] = Counter()
    for number, variable in variables.items() if frame.count else ():
        codes = variable.conform(frame.values[number], frame.used)
        codes = codes if frame.used is None else codes[frame.used]
        cases = np.bincount(codes.astype(np.intp) + 1, frame.frequencies)[1:]
        counts.update({(number, code): count for code, count in enumerate(cases.tolist())})
    return counts
