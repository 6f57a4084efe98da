"""A design's inputs: the things that one can change, one at a time, to see what a prediction does.

An input is a column of the data wherever it can be, so that all its terms move together: ``x``, ``log(x)`` and ``x:g``.
It is a variable where the column has no slope to give, as in ``cut(age, 3)`` or ``floor(age)``.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.formula.design.design import Design
from eermstat.formula.design.layout import reference_of
from eermstat.formula.design.rows import Rows
from eermstat.formula.design.scenarios import Scenario, over_scenarios
from eermstat.formula.evaluate.expressions import Expression
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.table.partitions import Partition
from eermstat.inputs.levels import Level, listing, plain_level, positions

RELABELLING = ("factor", "C", "reorder", "I")  # each leaves a level for each value of its column


@dataclass(frozen=True)
class Input:
    """It is set in its ``column`` if it has one, and otherwise in the variable ``number``.

    A categorical input has ``levels``, and its values are their codes.
    """

    name: str
    column: str | None = None
    number: int | None = None
    levels: tuple[Level, ...] | None = None
    reference: int = 0

    def values(self, scenario: Scenario) -> Any:
        return scenario.numbers(self.name) if self.number is None else scenario.frame.values[self.number]

    def set(self, scenario: Scenario, values: Any) -> Scenario:
        if self.column is None:
            return scenario.with_variables({self.number: values})  # type: ignore[dict-item]
        return scenario.with_column(self.column, values if self.levels is None else self.levels[values])

    def slopes(self, scenario: Scenario, size: float) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """As `Scenario.slopes`."""
        if self.number is None:
            return scenario.slopes(self.name, size)
        return {self.number: np.ones(scenario.frame.count)}, np.full(scenario.frame.count, size)

    def code(self, value: Any) -> int:
        (at,) = positions([plain_level(value)], self.levels or ())
        if at < 0:
            raise EERMError(f"{self.name} has no level {value!r}, only {listing(self.levels or ())}.")
        return int(at)


def size_of(values: np.ndarray) -> float:
    """A typical distance between a column's values, which outliers do not swell; never zero."""
    x = values[np.isfinite(values)][:: len(values) // 1_000 + 1]
    gaps = np.abs(x - np.median(x)) if len(x) else x
    return float(np.median(gaps[gaps > 0]) if gaps.any() else np.abs(x).max(initial=0) or 1.0)


def inputs_of(design: Design, rows: Rows | None) -> list[Input]:
    """In the order of the weights. A fixed effect is none. With no ``rows``, only the categorical ones are sure."""
    variables = {number: design.evaluated[number] for number in _in_order(design)}
    offset = [design.evaluated[n] for n, _ in design.recipes[design.offset]] if design.offset else []
    readers = Counter(name for each in (*variables.values(), *offset) for name in each.expression.columns())
    labelled = {
        n: column
        for n, variable in variables.items()
        if (column := _labelled_column(variable)) and readers[column] > 1
    }
    shaped = [n for n, each in variables.items() if each.levels is None and each.expression.kind != "column"]
    shaped = [] if design.consulted else shaped  # its inputs are the model and the judgement, each as a whole
    moving = over_scenarios(design, rows, partial(_moving, shaped)) if shaped and rows else Counter()
    found: dict[str, Input] = {}
    for number, variable in variables.items():
        columns = [name for name in variable.expression.columns() if name not in labelled.values()]
        moved = [name for name in columns if moving[number, name] or variable.expression.kind == "column"]
        if variable.levels is not None and (number in labelled or columns):
            own = [
                Input(variable.name, labelled.get(number), number, variable.levels, reference_of(variable))
            ]
        elif moved:
            own = [Input(name, name) for name in moved]
        else:
            own = [Input(variable.name, None, number)] if columns and variable.width == 1 else []
        found |= {each.name: each for each in own if each.name not in found}
    return list(found.values())


def find_input(design: Design, inputs: Sequence[Input], name: Any) -> Input:
    """The input of that name, or the only one that goes with that variable or column. A fixed effect's may be named."""
    name = str(name)
    named = [design.evaluated[n] for n in design.features.evaluated if design.evaluated[n].name == name]
    columns = {name, *(column for variable in named for column in variable.expression.columns())}

    def reads(each: Input) -> list[str]:
        return [each.name] if each.number is None else design.evaluated[each.number].expression.columns()

    found = [each for each in inputs if each.name == name]
    found = found or [each for each in inputs if columns.intersection(reads(each))]
    if len(found) == 1:
        return found[0]
    for number in (number for term in design.fixed_effects for number in term.factors):
        variable = design.evaluated[number]
        if name == variable.name or name in variable.expression.columns():
            return Input(variable.name, None, number, variable.levels, reference_of(variable))
    raise EERMError(
        f"{name!r} is not one input of this model. Name one of {listing([e.name for e in inputs], 20)}."
    )


def stands_alone(design: Design, each: Input) -> bool:
    """Whether a categorical input is in no interaction, so that on the link's scale it has one effect in all rows."""
    terms = [set(term) for term in variables_by_feature(design) if each.number in term]
    terms += [set(term.factors) for term in design.fixed_effects if each.number in term.factors]
    return each.column is None and all(len(term) == 1 for term in terms)


def variables_by_feature(design: Design) -> Iterator[list[int]]:
    """The variables of each of the features' columns."""
    coded = [
        [*spec.factors, *(n for n, _ in spec.scale)] for spec in design.indicators for _ in range(spec.width)
    ]
    for column in design.features.columns:
        yield (
            [n for n, _ in design.recipes[column]] if column < design.dense else coded[column - design.dense]
        )


def _in_order(design: Design) -> list[int]:
    fixed = {number for term in design.fixed_effects for number in term.factors}
    return list(
        dict.fromkeys(
            number for term in variables_by_feature(design) for number in term if number not in fixed
        )
    )


def _labelled_column(variable: Variable) -> str | None:
    """The column whose values are the variable's levels, if there is one."""
    inner: Expression = variable.expression
    while inner.kind == "call" and inner.head in RELABELLING:
        inner = inner.arguments[0]
    if variable.levels is None or inner.kind != "column":
        return None
    table = Partition(pd.DataFrame({inner.head: variable.levels}), {inner.head: inner.head})
    try:
        codes = variable.conform(variable.expression.evaluate(table).value)
    except EERMError:  # it gives its levels other labels
        return None
    return inner.head if np.array_equal(codes, np.arange(len(codes))) else None


def _moving(shaped: Sequence[int], scenario: Scenario) -> Counter[tuple[int, str]]:
    """The pairs of a variable and a column in which it has a slope."""
    evaluated, found = scenario.design.evaluated, Counter[tuple[int, str]]()
    for column in {name for number in shaped for name in evaluated[number].expression.columns()}:
        if (values := scenario.numbers(column)) is not None:
            slopes, _ = scenario.slopes(column, size_of(values))
            found.update((number, column) for number, slope in slopes.items() if slope.any())
    return found
