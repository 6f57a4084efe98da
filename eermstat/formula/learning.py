"""Learning a design from a formula and its data."""

import math
import re
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from eermstat.errors import DataError, EERMError, FormulaError
from eermstat.formula.binding import Binder
from eermstat.formula.blocks import first_means
from eermstat.formula.design import Design, Part, Response, factors_among
from eermstat.formula.expressions import columns_of, least_width
from eermstat.formula.layout import Column, Recipe, arrange, check_width, code_terms, repeated_names
from eermstat.formula.levels import Shape, Variable, settle, shape_of
from eermstat.formula.modelframe import ModelFrame, Request, conform, model_frame
from eermstat.formula.partitions import Header, Partitions, as_frame, is_dask, snapshot
from eermstat.formula.reading import Formula, read_formula
from eermstat.formula.rows import Census, Rows, Tally
from eermstat.formula.scope import Scope
from eermstat.formula.syntax import Node, quote
from eermstat.formula.terms import Side
from eermstat.formula.values import Expression, gaps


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
    catalogue = _Catalogue(formula, Binder(header, scope or Scope(), narrowed), weights)
    variables = catalogue.variables
    cluster = None if groups is None else str(groups)
    request = Request(dict(enumerate(variables)), catalogue.weights, cluster, missing, screen=True)
    frames = sources.then(partial(model_frame, request))

    surveys = frames.gather(_survey)
    census = Census([tally for tally, _ in surveys])
    if not census.count:
        raise _no_rows(census, frames, variables)
    shapes = [shapes for _, shapes in surveys if shapes]
    variables = [
        settle(variable, [shape[number] for shape in shapes], census.count)
        if number in shapes[0]
        else variable
        for number, variable in enumerate(variables)
    ]

    sides = (formula.features, *formula.signals)
    coded = [_code(catalogue.terms(side), variables) for side in sides]
    outcome = _single_column(catalogue.response, variables, formula.response)
    offset = [] if catalogue.offset is None else [_offset_column(catalogue.offset, variables, formula)]
    recipes = [column.recipe for columns in coded for column in columns]
    dense, indicators, places = arrange(recipes, [outcome, *offset], variables)
    check_width(len(places), "the signal and the response")

    def reads(numbers: Sequence[int]) -> tuple[Hashable, ...]:
        names = (name for number in numbers for name in columns_of(variables[number].expression))
        return tuple(header.labels[name] for name in dict.fromkeys(names))

    def part(side: Side, columns: list[Column]) -> Part:
        terms: dict[str, list[int]] = {}
        for position, column in enumerate(columns):
            terms.setdefault(column.term, []).append(position)
        numbers = tuple(dict.fromkeys(number for term in catalogue.terms(side) for number in term))
        names, where = (
            [column.name for column in columns],
            np.array([places[c.recipe] for c in columns], np.intp),
        )
        return Part(side.node.text, side.spelled_out(), names, where, terms, reads(numbers), numbers)

    features, *signals = map(part, sides, coded)
    name, levels = _spelling(formula.response), variables[catalogue.response].levels
    positive = levels[1] if levels is not None and len(levels) == 2 else None
    response = Response(
        name,
        formula.response.text,
        places[outcome],
        reads([catalogue.response]),
        positive,
        catalogue.trials,
        levels,
    )
    centre = np.zeros(len(places))
    first = frames.only(next(tally.number for tally, _ in surveys if tally.used))
    centre[: len(dense)] = first.gather(partial(_centres, dense, variables))[0]
    design = Design(
        text=text,
        features=features,
        signals=tuple(signals),
        response=response,
        offset=places[offset[0]] if offset else None,
        inputs=reads([*features.evaluated, *(recipe[0][0] for recipe in offset)]),
        left_out=tuple(header.labels[name] for name in formula.left_out),
        weights=weights,
        groups=groups,
        centre=centre,
        evaluated=variables,
        weighting=catalogue.weights,
        recipes=dense,
        indicators=indicators,
    )
    return design, design.bind_rows(data, request, frames, census, True)


def _check_options(header: Header, weights: Any, groups: Any, missing: Any) -> None:
    if not isinstance(missing, str) or missing not in ("drop", "raise"):
        raise EERMError(f'missing must be "drop" or "raise", not {missing!r}')
    for option, name in (("weights", weights), ("groups", groups)):
        if not isinstance(name, str | int | np.integer | None):
            raise EERMError(f"{option} must be the name of a column of the data, not a {type(name).__name__}")
        if name is not None and str(name) not in header.labels:
            raise DataError(f"{option}: {header.lacks(str(name))}")


def _spelling(node: Node) -> str:
    """A variable's name: as the user wrote it, on one line, and with no backticks round a lone column."""
    if node.kind == "name" and not node.text.startswith("Q("):
        return node.value
    return re.sub(r"\s*\n\s*", " ", node.text)


class _Catalogue:
    """The distinct variables of a formula, bound and numbered."""

    def __init__(self, formula: Formula, binder: Binder, weights: Hashable | None) -> None:
        self.variables: list[Variable] = []
        self._numbers: dict[Any, int] = {}
        self._binder = binder
        node = formula.response
        self.trials = node.kind == "call" and node.value == "cbind"
        self.weights: tuple[int, ...] = ()
        if self.trials:
            if len(node.parts) != 2:
                raise node.error("a binomial response is written cbind(successes, failures)")
            counts = tuple(map(binder.variable, node.parts))
            self.response = self._add(_spelling(node), ("call", "success share", counts, {}))
            self.weights += (self._add(_spelling(node), ("call", "trial count", counts, {})),)
        else:
            self.response = self._number(node.key(), node)
        for side in (formula.features, *formula.signals):
            for key in (key for term in side.terms for key in term):
                self._number(key, side.variables[key])
            for key, node in side.variables.items():
                if key not in self._numbers and node.kind == "name":
                    binder.variable(node)  # a misspelt name after a minus would leave the real column in
            widths = [least_width(variable.expression) for variable in self.variables]
            check_width(sum(math.prod(widths[v] for v in term) for term in self.terms(side)), "these terms")
        self.offset = self._offset(formula.features.offsets)
        if weights is not None:
            self.weights += (self._add(str(weights), ("column", str(weights))),)

    def terms(self, side: Side) -> list[tuple[int, ...]]:
        terms = [tuple(self._numbers[key] for key in term) for term in side.terms]
        return [(), *terms] if side.intercept else terms

    def _add(self, name: str, expression: Expression) -> int:
        self.variables.append(Variable(name, expression))
        return len(self.variables) - 1

    def _number(self, key: Any, node: Node) -> int:
        if key not in self._numbers:
            self._numbers[key] = self._add(_spelling(node), self._binder.variable(node))
        return self._numbers[key]

    def _offset(self, nodes: list[Node]) -> int | None:
        if not nodes:
            return None
        if len(nodes) == 1 and nodes[0].parts[0].key() in self._numbers:
            return self._numbers[nodes[0].parts[0].key()]
        parts = tuple(self._binder.variable(node.parts[0]) for node in nodes)
        return self._add(" + ".join(map(_spelling, nodes)), ("chain", ("+",) * (len(parts) - 1), parts))


def _survey(frame: ModelFrame) -> tuple[Tally, dict[int, Shape]]:
    values = frame.values.items() if frame.count else ()
    return Tally.of(frame), {number: shape_of(value, frame.used) for number, value in values}


def _no_rows(census: Census, frames: Partitions, variables: list[Variable]) -> DataError:
    if not census.dropped:
        return DataError("the data has no rows")
    counts = frames.gather(lambda frame: {n: int(gaps(value).sum()) for n, value in frame.values.items()})
    totals = {variables[n].name: sum(count.get(n, 0) for count in counts) for n in range(len(variables))}
    worst = max(totals, key=totals.__getitem__)
    reasons = " and ".join(f"{count:,} for {reason}" for reason, count in census.dropped.items())
    cause = f"; {worst!r} is missing in {totals[worst]:,}" if totals[worst] else ""
    return DataError(f"no rows are left after dropping {reasons}{cause}")


def _code(terms: list[tuple[int, ...]], variables: list[Variable]) -> list[Column]:
    """The columns of a side, under names that differ even if a data column is called "Intercept" or "a:b"."""
    columns = code_terms(terms, variables)
    if repeated_names(columns):
        quoted = [
            v._replace(name="`Intercept`" if v.name == "Intercept" else quote(v.name))
            if v.expression == ("column", v.name)
            else v
            for v in variables
        ]
        columns = code_terms(terms, quoted)
        if repeated := repeated_names(columns):
            raise FormulaError(f"two coefficients would be named {repeated[0]!r}; rename a column or a level")
    return columns


def _single_column(number: int, variables: list[Variable], node: Node) -> Recipe:
    levels, width = variables[number].levels, variables[number].width
    if width > 1:
        raise node.error(f"one column is needed here, but this makes {width}")
    if levels is None:
        return ((number, None),)
    return ((number, 1 if len(levels) == 2 else tuple(map(float, range(len(levels))))),)


def _offset_column(number: int, variables: list[Variable], formula: Formula) -> Recipe:
    node = formula.features.offsets[0]
    if variables[number].levels not in (None, (False, True)):
        raise node.error("an offset must be numeric, but this holds text or categories")
    return _single_column(number, variables, node)


def _centres(dense: list[Recipe], variables: list[Variable], frame: ModelFrame) -> np.ndarray:
    head = conform(dict(enumerate(variables)), None, frame.head(1024))
    return first_means(dense, factors_among(variables), head)
