"""Variables that a model makes for itself, and that `learn` takes as ``derived``.

They are expressions in the data's columns, so they are stored with a design and computed for new rows like any other.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.formula.design.design import Design
from eermstat.formula.design.layout import Indicators, Piece
from eermstat.formula.design.rows import Rows
from eermstat.formula.evaluate.expressions import Expression
from eermstat.formula.evaluate.model_frame import ModelFrame
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.library.combinations import STANDARDISED
from eermstat.formula.parse.syntax import parse
from eermstat.formula.parse.terms import Side, calls_in, split
from eermstat.formula.table.partitions import Partition
from eermstat.inputs.frames import Header
from eermstat.inputs.levels import Level

_ON_RATERS_SCALE = "on rater's scale"


def combination(
    design: Design,
    coefs: np.ndarray,
    columns: Iterable[int],
    rated: Mapping[int, tuple[float, float]] | None = None,
) -> Expression:
    """``z @ coefs`` for a plain row z of a design. It has a gap wherever one of these ``columns`` has.

    ``rated`` has the range of some columns. If one is a single number of the data's, a value far outside is refused.
    """
    wanted = set(columns) - {0}
    variables = design.evaluated
    constant = coefs[0] - sum(coefs[at] * design.centre[at] for at in wanted if at < design.dense)
    terms = [_constant(float(constant))]
    for at in sorted(at for at in wanted if at < design.dense):
        pieces = [_piece(variables, piece) for piece in design.recipes[at]]
        variable = variables[design.recipes[at][0][0]]
        if rated and at in rated and len(pieces) == 1 and variable.levels is None:
            low, high = rated[at]
            pieces = [_call("near rated", pieces, name=variable.name, low=low, high=high)]
        terms.append(_chain("*", [_constant(float(coefs[at])), *pieces]))
    for start, spec in _coded(design):
        if not wanted.isdisjoint(range(start, start + spec.width)):
            table = np.append(coefs[start : start + spec.width], 0.0)[spec.table]
            pieces = [_piece(variables, piece) for piece in spec.scale]
            terms.append(
                _chain("*", [_lookup([variables[number] for number in spec.factors], table), *pieces])
            )
    return Expression("call", "combination", [_chain("+", terms)])


def addends(design: Design, rows: Rows) -> dict[tuple[str, ...], np.ndarray]:
    """Split each feature that is a `combination` into its terms, summed by the columns of the data that they read.

    Each array has a row for each used row, and a column for each feature. Constants are left out.
    """
    terms = []
    for at, column in enumerate(design.features.columns):
        for number, _ in design.recipes[column]:
            (total,) = design.evaluated[number].expression.arguments
            terms += [(tuple(dict.fromkeys(each.columns())), at, each) for each in total.arguments[1:]]
    groups = list(dict.fromkeys(columns for columns, _, _ in terms))
    width = len(design.features.columns)

    def read(partition: Partition, frame: ModelFrame) -> list[np.ndarray]:
        found = np.zeros((len(groups), frame.count, width))
        for columns, at, expression in terms:
            values = np.asarray(expression.evaluate(partition).value, dtype=float)
            found[groups.index(columns), :, at] += values if frame.used is None else values[frame.used]
        return [found]

    return dict(zip(groups, np.concatenate(rows.reduce_partitions(read), axis=1)))


def gap_flag(expression: Expression) -> Expression:
    """1 where it has a gap, and otherwise 0."""
    return Expression("call", "+", [Expression("call", "is.na", [expression])])


def standardised_by_rater(
    rating: str, rater: str, raters: Sequence[Level], centres: np.ndarray, spreads: np.ndarray
) -> Expression:
    """See `on_raters_scale`."""
    settings = {
        "raters": [*raters, STANDARDISED],
        "centres": np.append(centres, 0.0),
        "spreads": np.append(spreads, 1.0),
    }
    return _call(_ON_RATERS_SCALE, [Expression("column", rating), Expression("column", rater)], **settings)


def raters(design: Design) -> set[str]:
    """The columns that only say whose scale a rating is on."""
    return {call.arguments[1].head for call in _raters_scales(design)}


def scaled_ratings(design: Design) -> list[str]:
    """The columns of ratings for which each rater has a scale of their own."""
    return list(dict.fromkeys(call.arguments[0].head for call in _raters_scales(design)))


def standardised(design: Design, frame: pd.DataFrame) -> pd.DataFrame:
    """The same rows with any `scaled_ratings` in standard deviations, so that their values can be compared."""
    labels = Header(frame).labels
    calls = [call for call in _raters_scales(design) if set(call.columns()) <= labels.keys()]
    partition = Partition(frame, labels)
    found = frame.copy(deep=False)
    for call in calls:
        rating, rater = (labels[name] for name in call.columns())
        found[rating] = call.evaluate(partition).value
        found[rater] = STANDARDISED
    return found


def _raters_scales(design: Design) -> Iterator[Expression]:
    waiting = [variable.expression for variable in design.evaluated]
    while waiting:
        expression = waiting.pop()
        if expression.kind == "call" and expression.head == _ON_RATERS_SCALE:
            yield expression
        waiting += expression.arguments


def terms_without_weights(design: Design) -> list[str]:
    """The features' offsets, strata and clusters, as they were written."""
    return [call.text for call in calls_in(parse(design.features.expanded), "offset", "strata", "cluster")]


def plain_signal_columns(text: str, columns: Collection[str]) -> list[str]:
    """Those of a table of ratings' ``columns`` that a formula reads. Each must be a plain term of one signal."""
    response, features, signals = split(parse(text))
    found: list[str] = []
    for node in (response, features, *signals):
        side = Side(node) if node in signals else None
        terms = [[side.variables[key] for key in term] for term in side.terms] if side else [[node]]
        for first, *others in terms:
            for name in (name for each in (first, *others) for name in each.names() if name in columns):
                if side is None or others or first.kind != "name" or name in found:
                    raise first.error(
                        f"{name} is in the table of ratings, so it can only be a plain term of one signal. Compute "
                        "any function of it in that table"
                    )
                found.append(name)
    return found


def _coded(design: Design) -> Iterator[tuple[int, Indicators]]:
    """Each set of indicator columns of plain rows, with its first column."""
    start = design.dense
    for spec in design.coded_columns:
        yield start, spec
        start += spec.width


def _piece(variables: Sequence[Variable], piece: Piece) -> Expression:
    number, pick = piece
    variable = variables[number]
    if variable.levels is None:
        return _call("basis column", [variable.expression], at=pick or 0, fill=variable.fill)
    by_level = np.arange(len(variable.levels)) == pick if isinstance(pick, int) else pick
    return _lookup([variable], np.array(by_level, float))


def _lookup(factors: Sequence[Variable], table: np.ndarray) -> Expression:
    levels = [list(each.levels or ()) for each in factors]
    fills = [each.fill for each in factors]
    return _call("lookup", [each.expression for each in factors], levels=levels, fills=fills, table=table)


def _call(function: str, arguments: list[Expression], **settings: Any) -> Expression:
    return Expression("call", function, arguments, {name: _constant(each) for name, each in settings.items()})


def _chain(symbol: str, operands: list[Expression]) -> Expression:
    return Expression("chain", (symbol,) * (len(operands) - 1), operands) if operands[1:] else operands[0]


def _constant(value: Any) -> Expression:
    return Expression("constant", value)
