"""A user's best guess at a prediction, as a sum that a person can do: a start, and an amount for each thing they know.

The guess is additive, on the scale of the linear predictor, in groups of columns that share no term. So each group's
amounts are found by changing it alone in a typical case, whatever terms it enters by.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.objective.plain_rows import surprises_of
from eermstat.errors import DataError
from eermstat.formula import Design, derived, variables_by_feature
from eermstat.inputs.frames import in_memory
from eermstat.inputs.values import numeric, read
from eermstat.linear.fit.prediction import Predictor
from eermstat.linear.fit.record import Fit
from eermstat.linear.present.input_effects import SAMPLE

MOST_COLUMNS = 12
MOST_LEVELS = 200
MOST_CELLS = 20_000  # of one group's table
FEW_VALUES = 10  # a number with no more values is chosen from a list
KNOTS = 200  # of a number; fewer where it shares a term with others
_MARKS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)


class Known(NamedTuple):
    """A column that the user knows: the ``values`` at which the guess is worked out, and positions among them.

    Attributes
    ----------
    is_choice : bool
        False if the values are rising numbers, between which any other may lie. The last of either kind may be a gap.
    usual : int
        The median, or the commonest level.
    marks : list of int
        Those that a short table should list: round numbers, or levels from the commonest down.
    """

    column: Hashable
    values: pd.Series
    is_choice: bool
    usual: int
    marks: list[int]


@dataclass(frozen=True, eq=False)
class GuessTables:
    """``start`` is the guess, by output, for a typical case. Each part has positions in ``known``, and what they add.

    A part's array has an axis for each of those columns, and then one for the outputs.
    """

    known: list[Known]
    start: Vector
    parts: list[tuple[list[int], Matrix]]


def guess_tables(fit: Fit, user: int) -> GuessTables | None:
    """None if the user knows too many things for a sum by hand, or if their values cannot be combined at will."""
    groups = _groups(fit.design, user)
    columns = [column for group in groups for column in group]
    if len(columns) > MOST_COLUMNS:
        return None
    rows = _rated_rows(fit, user, columns)
    rated = rows.dropna(subset=columns)
    if rated.empty:
        return None
    known = [each for group in groups for each in _known_together(fit.design, rated, group)]
    case = rated.head(1).copy()
    for each in known:
        case[each.column] = each.values.iloc[[each.usual]].set_axis(case.index)
    places = [[columns.index(column) for column in group] for group in groups]
    if any(math.prod(len(known[at].values) for at in group) > MOST_CELLS for group in places):
        return None
    try:
        known = [_with_gap(fit, user, case, each, rows) for each in known]
        start = _guesses(fit, user, case)[0]
        parts = [(group, _varied(fit, user, case, [known[at] for at in group]) - start) for group in places]
    except DataError:  # inside log(a - b), say
        return None
    is_finite = np.isfinite(start).all() and all(np.isfinite(table).all() for _, table in parts)
    return GuessTables(known, start, parts) if is_finite else None


def _groups(design: Design, user: int) -> list[list[Hashable]]:
    """The columns behind the user's guess, the offset's among them. Those that share a term stand together."""
    signal = design.signals[user]
    terms: list[Sequence[int]] = list(variables_by_feature(replace(design, features=signal)))
    terms += [term.factors for term in (*design.fixed_effects, *design.levels_seen_by(user).values())]
    if design.offset is not None:
        terms.append([number for number, _ in design.recipes[design.offset]])
    if design.exposed is not None:
        terms.append([design.exposed])
    expressions = [[design.evaluated[number].expression for number in term] for term in terms]
    left_out = derived.raters(design)
    reads = [
        [name for each in term for name in each.columns() if name not in left_out] for term in expressions
    ]
    labels = {str(label): label for label in (*signal.variables, *design.inputs)}
    names = [name for name in labels if any(name in term for term in reads)]
    if not names:
        return []
    shares = np.array([[name in term for name in names] for term in reads])
    count, group_of = connected_components(shares.T @ shares)
    return [[labels[name] for name, at in zip(names, group_of) if at == group] for group in range(count)]


def _rated_rows(fit: Fit, user: int, columns: list[Hashable]) -> pd.DataFrame:
    """A sample of the training rows, with the inputs and these columns. It has about `SAMPLE` that the user rated."""
    design = fit.design
    frame = fit.training().rows.frame(list(dict.fromkeys([*design.inputs, *columns, *design.optional])))
    share = min(SAMPLE * fit.setup.nobs / (fit.setup.n_rows * fit.n_rated[user]), 1)
    return derived.standardised(
        design, in_memory(frame if share == 1 else frame.sample(frac=share, random_state=0))
    )


def _with_gap(fit: Fit, user: int, case: pd.DataFrame, known: Known, rows: pd.DataFrame) -> Known:
    """With a last value that is missing, if some rows have none and the user can still guess for them."""
    gap = rows[known.column][rows[known.column].isna()].head(1)
    with_gap = known._replace(values=gap)
    if gap.empty or not np.isfinite(_varied(fit, user, case, [with_gap])).all():
        return known
    marks = list(known.marks)
    marks.insert(1 if known.is_choice else len(marks), len(known.values))
    return known._replace(values=pd.concat([known.values, gap]), marks=marks)


def _known_together(design: Design, rated: pd.DataFrame, group: list[Hashable]) -> Iterator[Known]:
    knots = min(KNOTS, int((MOST_CELLS / FEW_VALUES) ** (1 / len(group))))
    for column in group:
        value = read(rated[column])
        readers = (each for each in design.evaluated if str(column) in each.expression.columns())
        most_choices = max(FEW_VALUES, *(len(each.levels or ()) for each in readers))
        is_number = isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
        if is_number and rated[column].nunique() > most_choices:
            yield _number(column, numeric(value).astype(float), knots)
        else:
            yield _choice(column, rated[column])


def _choice(column: Hashable, values: pd.Series) -> Known:
    codes, _ = pd.factorize(values, sort=True)
    common = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
    if values.dtype.kind == "M":  # of dates, some from first to last, with the middle one for a typical case
        marked = np.quantile(codes, [0.5, *_MARKS], method="nearest")
        others = np.quantile(codes, np.linspace(0, 1, MOST_LEVELS), method="nearest")
        common = pd.unique(np.append(marked, others))[:MOST_LEVELS]
    kept = np.sort(common)
    first_rows = np.unique(codes, return_index=True)[1]
    marks = np.searchsorted(kept, common).tolist()
    return Known(column, values.iloc[first_rows[kept]], True, marks[0], marks)


def _number(column: Hashable, x: Vector, knots: int) -> Known:
    quantiles = np.quantile(x, _MARKS)
    if np.ptp(quantiles[1:-1]) == 0:  # most values are alike, so the others are marked
        quantiles = np.append(np.quantile(np.unique(x), _MARKS), np.median(x))
    gaps = np.diff(np.unique(quantiles))
    decimals = -math.floor(math.log10(max(gaps.min() / 2, gaps.max() / 1000)))
    is_whole = not (x % 1).any()
    marks = np.round(quantiles, min(decimals, 0) if is_whole else decimals).clip(x.min(), x.max()) + 0.0
    steps = np.linspace(0, 1, max(knots // 2, 2))
    grid = np.append(np.quantile(x, steps), x.min() + steps[1:-1] * np.ptp(x))
    # Knots are rounded so that no two are all but equal. The ends stay, since a function may stop there.
    grid = np.round(grid, 0 if is_whole else decimals + 4).clip(x.min(), x.max())
    values = np.unique([x.min(), x.max(), *marks, *grid])
    places = np.searchsorted(values, marks)
    return Known(
        column,
        pd.Series(values),
        False,
        int(places[np.abs(marks - np.median(x)).argmin()]),
        np.unique(places).tolist(),
    )


def _varied(fit: Fit, user: int, case: pd.DataFrame, group: list[Known]) -> Matrix:
    """The guess at each combination of the group's values."""
    shape = [len(each.values) for each in group]
    combinations = np.array(list(product(*map(range, shape))))
    frame = case.iloc[np.zeros(len(combinations), int)].reset_index(drop=True)
    for each, places in zip(group, combinations.T):
        frame[each.column] = each.values.iloc[places].reset_index(drop=True)
    return _guesses(fit, user, frame).reshape(*shape, -1)


def surprise_of(fit: Fit, user: int) -> Matrix:
    """The coefficients, by column and output, of what the user cannot anticipate."""
    (surprise,) = surprises_of(fit.point.predictor, [fit.point.guesses[..., user]])
    return surprise.reshape(len(surprise), -1)


def _guesses(fit: Fit, user: int, frame: pd.DataFrame) -> Matrix:
    """Of the linear predictor, by row and output."""
    point = fit.point
    predictor = Predictor(point.origin, point.predictor)
    surprise = surprise_of(fit, user)

    def guess(block: Any) -> Matrix:
        batch = Batch.of(block)
        return (predictor.eta(batch) - batch.signal_dot(user, surprise)).T

    outputs = list(range(fit.point.by_output.shape[1]))
    return fit.design.rows(frame, need="signals").collect(guess, outputs, pad=True).to_numpy()
