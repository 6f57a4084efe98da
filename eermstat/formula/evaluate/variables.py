"""A variable of a formula, and how its width or its levels are settled once all partitions are surveyed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.evaluate.expressions import Expression
from eermstat.formula.table.survey import Survey, merge_levels
from eermstat.inputs.levels import Level, listing
from eermstat.inputs.names import quote
from eermstat.inputs.refusals import blame
from eermstat.inputs.screening import MAX_LEVELS, check_level_count, screen_labels, screen_text
from eermstat.inputs.values import Factor, Value, gaps, numeric, recode


class Variable(NamedTuple):
    """A column or an expression of columns: ``x``, ``log(x)``, ``bs(x, df=4)``. Terms are their products.

    A categorical one has ``levels``, and a ``coding`` if it asks for contrasts other than the default. A numeric
    one has ``width`` columns. ``fill`` is what stands for a gap, if gaps are imputed: a level's code, or a number for
    each column.
    """

    name: str
    expression: Expression
    levels: tuple[Level, ...] | None = None
    width: int = 1
    coding: Any = None
    fill: Any = None

    def settled(self, surveys: Sequence[Survey], rows: int, most: int = MAX_LEVELS) -> "Variable":
        """The variable with its width or its levels, given its survey in each partition that has used rows."""
        kinds, name = {survey.kind for survey in surveys}, self.name
        if kinds == {"numeric"}:
            return self._replace(width=surveys[0].width)
        levels = merge_levels(surveys)
        if "numeric" in kinds:
            raise DataError(f"{name!r} holds numbers in some partitions, and {listing(levels)} in others")
        if "text" in kinds:
            # Of very many, a share shows any misreading.
            some = levels[:: len(levels) // (MAX_LEVELS + 2) + 1]
            counts, rows = dict.fromkeys(some, 0), rows * len(some) // max(len(levels), 1)
            for survey in surveys:
                for level, count in zip(survey.present, survey.counts):
                    if level in counts:
                        counts[level] += count
            if self.expression.kind == "column":
                screen_text(name, counts, rows, quote(name))
            else:
                screen_text(name, counts, rows, name, is_column=False)
        screen_labels(name, levels)
        check_level_count(name, levels, most)
        return self._replace(levels=tuple(levels), coding=surveys[0].coding)

    def one_level_error(self) -> DataError:
        level = listing(self.levels or ())
        return DataError(f"{self.name!r} has only one level in the rows used, {level}; leave it out")

    def conform(self, value: Value, used: np.ndarray | None = None) -> np.ndarray:
        """A value of this variable as a plain array: numbers, or codes into the learned levels."""
        with blame(self.name):
            if self.levels is not None:
                codes = recode(value, self.levels, used)
                return codes if self.fill is None else np.where(codes < 0, self.fill, codes)
            value = numeric(value) if isinstance(value, Factor) else value
        if self.fill is not None and (missing := gaps(value)).any():
            value = np.where(missing, self.fill[:, None], value)
        return value[0] if value.ndim > 1 and self.width == 1 else value

    @property
    def column_names(self) -> list[str]:
        """Its names in a table that keeps categories whole."""
        return [self.name] if self.width == 1 else [f"{self.name}[{j}]" for j in range(self.width)]

    def state(self) -> dict[str, Any]:
        return self._asdict() | {"expression": self.expression.state()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Variable":
        return cls(**state)._replace(expression=Expression.restore(*state["expression"]))
