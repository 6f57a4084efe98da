"""What if a column had other values? A scenario is a block's rows, which can be changed and made a block again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.design.blocks import Block, BlockBuilder
from eermstat.formula.design.design import Design
from eermstat.formula.design.rows import Rows
from eermstat.formula.evaluate.model_frame import ModelFrame
from eermstat.formula.table.partitions import Partition, add_up
from eermstat.inputs.refusals import blame
from eermstat.inputs.values import numbers_or_categories

STEP = 1e-5  # of a difference quotient, as a share of the column's size: near the cube root of the rounding error
NOTABLE = 1e-7  # of a variable's size: one step changes it by less where its slope is zero
ABRUPT = 1.2  # a quotient that grows by this much when the step is halved is no derivative


@dataclass(frozen=True)
class Scenario:
    """Some used rows: the data's columns in ``partition``, and the variables that a prediction reads in ``frame``.

    ``changed`` has the variables whose values are no longer the data's. The weights are as the user gave them.
    """

    design: Design
    builder: BlockBuilder
    partition: Partition
    frame: ModelFrame
    changed: frozenset[int] = frozenset()

    @property
    def weights(self) -> np.ndarray:
        """Each row's say in a mean: its weight, times any exposure."""
        factors = [each for each in (self.frame.weights, self.frame.exposure) if each is not None]
        return np.prod(factors, axis=0, dtype=float) if factors else np.ones(self.frame.count)

    def block(self, whole: bool = True) -> Block:
        """Unless it is ``whole``, the columns that no change touches may be zero, which is quicker."""
        frame, design = self.frame, self.design
        if not whole:
            terms = [{number for number, _ in recipe} for recipe in design.recipes]
            terms += [{*spec.factors, *(number for number, _ in spec.scale)} for spec in design.indicators]
            terms += [set(term.factors) for term in design.fixed_effects]
            kept = set() if design.offset is None else terms[design.offset]
            kept = kept.union(*(term for term in terms if term & self.changed))
            frame = replace(
                frame, values={number: frame.values[number] for number in kept & set(frame.values)}
            )
        return next(self.builder.blocks(frame))

    def readers(self, column: str) -> list[int]:
        """The variables that read a column."""
        return [n for n in self.frame.values if column in self.design.evaluated[n].expression.columns()]

    def numbers(self, column: str) -> np.ndarray | None:
        """A column's values, if they are numbers; of times, the days since 1970."""
        if (epoch := self._epoch(column)) is not None:
            return ((self.partition.series(column) - epoch) / pd.Timedelta(days=1)).to_numpy(float)
        values = self.partition.value(column)
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiu":
            return None
        return np.where(np.isnan(values), (self.design.medians or {}).get(column, np.nan), values)

    def with_variables(self, values: Mapping[int, Any]) -> "Scenario":
        """A categorical variable takes the codes of its levels. One value stands for all rows."""
        full = {n: each if np.ndim(each) else np.full(self.frame.count, each) for n, each in values.items()}
        frame = replace(self.frame, values=self.frame.values | full)
        return replace(self, frame=frame, changed=self.changed | set(values))

    def with_column(self, column: str, values: Any) -> "Scenario":
        """Every variable that reads the column follows it."""
        partition = self._partition_with(column, values)
        found = {number: self._evaluate(number, partition) for number in self.readers(column)}
        for number, value in found.items():
            variable = self.design.evaluated[number]
            if (~np.isfinite(value) if variable.levels is None else value < 0).any():
                where = "the values that are asked for" if np.ndim(values) else repr(values)
                raise DataError(f"{variable.name} has no value where {column} is set to {where}.")
        return replace(self, partition=partition).with_variables(found)

    def slopes(self, column: str, size: float) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """The derivative in a numeric column of each numeric variable that reads it, and a small step for each row.

        ``size`` is the column's spread. Beside a jump, as in ``floor(x)``, or at the end of a domain, the derivative is
        that of the other side. It is NaN where it is infinite, as in ``sqrt(x)`` at 0.
        """
        evaluated = self.design.evaluated
        numbers = [number for number in self.readers(column) if evaluated[number].levels is None]
        found = {n: np.ones(self.frame.count) for n in numbers if evaluated[n].expression.kind == "column"}
        if len(found) == len(numbers):  # the design is then a straight line in the column
            return found, np.full(self.frame.count, size)
        x = self.numbers(column)
        assert x is not None
        step = STEP * np.where(np.abs(x) > 0, np.clip(np.abs(x), STEP * size, size), size)
        step = np.nan_to_num((x + step) - x, nan=STEP * size)  # so that x + step is not rounded
        shifted = {times: self._partition_with(column, x + times * step) for times in (-2, -1, 1, 2)}
        for number in set(numbers) - set(found):
            near = {times: self._evaluate(number, partition) for times, partition in shifted.items()}
            found[number] = _derivative(self.frame.values[number], near, step)
        return found, step

    def _epoch(self, column: str) -> pd.Timestamp | None:
        values = self.partition.series(column)
        return pd.Timestamp(0, tz=values.dt.tz) if pd.api.types.is_datetime64_any_dtype(values) else None

    def _partition_with(self, column: str, values: Any) -> Partition:
        table = self.partition.frame.copy(deep=False)
        if (epoch := self._epoch(column)) is not None and np.asarray(values).dtype.kind == "f":
            values = epoch + pd.to_timedelta(values, unit="D")
        table[self.partition.labels[column]] = values
        return Partition(table, self.partition.labels)

    def _evaluate(self, number: int, partition: Partition) -> np.ndarray:
        variable = self.design.evaluated[number]
        with blame(variable.name):
            return variable.conform(numbers_or_categories(variable.expression.evaluate(partition).value))


def _derivative(value: np.ndarray, near: Mapping[int, np.ndarray], step: np.ndarray) -> np.ndarray:
    """From the values one and two steps away on each side."""
    with np.errstate(all="ignore"):
        one, two = (np.array([side * (near[side * k] - value) / k for side in (-1, 1)]) for k in (1, 2))
        abrupt = (np.abs(one) > ABRUPT * np.abs(two)) & (np.abs(one) > NOTABLE * np.abs(value).max())
        undefined = ~np.isfinite(one)
        smooth = ~abrupt & ~undefined
        slope = np.where(smooth, one, 0).sum(axis=0) / np.maximum(smooth.sum(axis=0), 1) / step
    return np.where(abrupt.any(axis=0) & undefined.any(axis=0), np.nan, slope)


def over_scenarios(
    design: Design, rows: Rows, function: Callable[[Scenario], Any], every: int = 1, most: int = 2**31
) -> Any:
    """The sum of ``function`` over one in ``every`` of the used rows, taking at ``most`` so many at once."""
    return rows.reduce_partitions(partial(_over_partition, design, function, every, most))


def _over_partition(
    design: Design,
    function: Callable[[Scenario], Any],
    every: int,
    most: int,
    partition: Partition,
    frame: ModelFrame,
) -> Any:
    builder, offset = design.builder(), () if design.offset is None else design.recipes[design.offset]
    numbers = {*design.features.evaluated, *(number for number, _ in offset)}
    used = np.arange(frame.count) if frame.used is None else frame.used
    table, size = partition.frame[list(partition.labels.values())], min(builder.block_rows, most) * every

    def scenario(start: int) -> Scenario:
        span = slice(start, start + size, every)
        rows = span if frame.used is None else used[span]
        values = {number: frame.values[number][..., rows] for number in numbers}
        weights, exposure = (each if each is None else each[span] for each in (frame.weights, frame.exposure))
        some = ModelFrame(0, frame.index[rows], values, weights=weights, exposure=exposure)
        return Scenario(design, builder, Partition(table.iloc[rows], partition.labels), some)

    return add_up(function(scenario(start)) for start in range(0, frame.count, size))


def lone_scenario(design: Design, number: int) -> Scenario:
    """One row that has only one categorical variable. Its other columns are zero."""
    builder, table = replace(design.builder(), offset=None), pd.DataFrame(index=[0])
    return Scenario(
        design, builder, Partition(table, {}), ModelFrame(0, table.index, {number: np.zeros(1, int)})
    )
