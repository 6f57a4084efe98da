"""Derived columns: those that are computed from others, such as ``ltv = amount / price``.

The user may declare them. The rest are found by trying y = k f(a, b) for every numeric column y, a few forms
f, and all columns a and b. A formula counts if it gives y in every row, to the rounding of y.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.frames import Header
from eermstat.rules.blackbox.one_hot import is_flag
from eermstat.rules.language.cells import NUMERIC, Cells, Floats, Mask, to_numbers
from eermstat.rules.language.rounding import roundest
from eermstat.rules.language.spelling import spell_name, spell_number

MAX_COLUMNS = 200  # the search takes time in the cube of the numeric columns, so it reads the first of them
LEAST_ROWS = 20  # distinct rows, away from a column's commonest value, that must bear a formula out
SAMPLE = 2_000  # rows on which formulas are tried, before they are checked on all
MAX_DECIMALS = 8  # a column with more is taken to be unrounded
NOISE = 1e-6  # the relative error of arithmetic in single precision
FINE = 10  # a column whose deviation is this many steps may be off by a whole step, and not only by half
LEAST_MATCH = 0.9  # the share of the data that a declared function must reproduce

UNARY: dict[str, Callable[..., Floats]] = {
    "{}": np.positive,
    "log({})": np.log,
    "log(1 + {})": np.log1p,
    "sqrt({})": np.sqrt,
}
BINARY: dict[str, Callable[..., Floats]] = {
    "({} + {})": np.add,
    "({} - {})": np.subtract,
    "{} * {}": np.multiply,
    "{} / {}": np.divide,
}
FORMS = UNARY | BINARY

Compute = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, eq=False)
class Derived:
    """A ``column`` that ``compute`` gives from a frame, of which it reads the ``sources``.

    ``seen`` is the column in the data, and ``gaps`` whether the formula leaves gaps or infinities there.
    """

    column: str
    sources: tuple[str, ...]
    compute: Compute
    formula: str
    declared: bool
    seen: pd.Series
    gaps: bool

    def __str__(self) -> str:
        return f"{spell_name(self.column)} = {self.formula}"

    @cached_property
    def span(self) -> tuple[float, float] | None:
        """The least and the greatest number in the data, if the column holds numbers."""
        if not _is_numeric(self.seen):
            return None
        finite = (numbers := to_numbers(self.seen))[np.isfinite(numbers)]
        return finite.min(), finite.max()

    def values(self, frame: pd.DataFrame) -> tuple[pd.Series, Mask, Mask]:
        """The results that the column can hold, their rows, and the rows whose result is like the data's.

        That means within its span, or one of its levels.
        """
        values = pd.Series(self.compute(frame))
        whole = self.seen.dtype.kind in "iu"
        if self.span is None:
            usual = np.where(values.isna(), self.gaps, values.isin(self.seen.unique()))
        else:
            values = values.astype(float).round() if whole else values.astype(float)
            odd = self.gaps & (values.isna() | (not whole))
            usual = np.where(np.isfinite(values), values.between(*self.span), odd)
        held = usual | (self.seen.dtype.kind == "f")
        return values[held].astype(self.seen.dtype), held, usual


def recompute(derived: Sequence[Derived], frame: pd.DataFrame, moved: Mapping[str, Mask]) -> Mask:
    """Bring the derived columns of ``frame`` up to date, in the rows where one of their sources has ``moved``.

    The other rows keep the data's own values, to the last digit. Returns the rows in which every result is
    like the data's.
    """
    moved = dict(moved)
    header = Header(frame)
    usual = np.ones(len(frame), dtype=bool)
    for one in derived:
        stale = np.any(
            [np.zeros(len(frame), bool), *(moved[name] for name in one.sources if name in moved)], 0
        )
        if len(rows := np.flatnonzero(stale)):
            values, held, like = one.values(frame.iloc[rows])
            column = frame[label := header.label(one.column)].array.copy()
            column[rows[held]] = values.array
            frame[label] = pd.Series(column, frame.index, frame[label].dtype)
            usual[rows[~like]] = False
            moved[one.column] = stale
    return usual


class Rounded(NamedTuple):
    """A column's numbers, with the ``decimals`` that they are rounded to, or None if they are not."""

    numbers: Floats
    decimals: int | None

    @classmethod
    def of(cls, numbers: Floats) -> "Rounded":
        finite = numbers[np.isfinite(numbers)]
        fits = (d for d in range(MAX_DECIMALS + 1) if np.allclose(finite.round(d), finite, 1e-13, 0))
        return cls(numbers, next(fits, None))

    @property
    def step(self) -> float:
        return 0.0 if self.decimals is None else 10.0**-self.decimals

    def tolerance(self) -> Floats:
        """How far from each number a formula may land. A whole step allows for sources that were rounded too."""
        spread = self.numbers[np.isfinite(self.numbers)].std()
        rounding = self.step if spread > FINE * self.step else 0.0
        return rounding + NOISE * np.minimum(np.abs(self.numbers), spread) + 1e-12 * spread


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in NUMERIC and bool(np.isfinite(to_numbers(column)).any())


@np.errstate(all="ignore")
def _evaluate(
    form: str, sources: Sequence[str], factor: float, rounding: Callable[[Floats], Floats], frame: Any
) -> Floats:
    cells = Cells.of(frame)
    return rounding(factor * FORMS[form](*map(cells.numbers, sources)))


def _floor(values: Floats, decimals: int) -> Floats:
    return np.floor(np.round(values * 10**decimals, MAX_DECIMALS)) / 10**decimals


def _proportional(x: Floats, y: Floats, tolerance: Floats) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The forms and columns of ``x`` (a row for each) whose values are in proportion to ``y`` in a few rows."""
    for forms, picks in ((UNARY, np.indices([len(x)])), (BINARY, np.indices([len(x)] * 2).reshape(2, -1))):
        for form, function in forms.items():
            left = picks
            for row in range(1, len(y)):
                first, other = function(*x[left, 0]), function(*x[left, row])
                slack = tolerance[0] * np.abs(other) + tolerance[row] * np.abs(first)
                left = left[:, (np.abs(y[0] * other - y[row] * first) <= slack) & (first != 0)]
            yield from ((form, tuple(columns)) for columns in left.T.tolist())


def _fitted(name: str, form: str, sources: tuple[str, ...], y: Rounded, cells: Cells) -> Derived | None:
    """The formula with its roundest factor and its way of rounding, if it holds in every row."""
    raw = _evaluate(form, sources, 1.0, np.positive, cells)
    known = np.isfinite(raw) & np.isfinite(y.numbers)
    f = raw[known]
    target = y.numbers[known]
    tolerance = y.tolerance()[known]
    if not f.any() or (np.abs(target) > tolerance)[f == 0].any():
        return None
    ends = np.array([target - tolerance, target + tolerance])[:, f != 0] / f[f != 0]
    low = ends.min(axis=0).max()
    high = ends.max(axis=0).min()
    if low > high or high < 0 and len(sources) > 1:
        return None
    factor = roundest(low, high)
    rounding: Callable[[Floats], Floats] = np.positive
    if y.decimals is not None:
        if np.allclose(factor * f, target, NOISE, 0) and y.step > NOISE * np.abs(target).max():
            # Nothing was rounded, so it must stay so for other pairs: amount = ltv * price does not.
            mixed = factor * FORMS[form](*(np.roll(cells.numbers(s), i) for i, s in enumerate(sources)))
            if Rounded.of(mixed.round(MAX_DECIMALS + 2)).step < y.step:
                return None
        ways: list[Any] = [partial(np.round, decimals=y.decimals), partial(_floor, decimals=y.decimals)]
        rounding = max(ways, key=lambda way: np.isclose(way(factor * f), target, NOISE, 0).sum())
    text = form.format(*map(spell_name, sources))
    text = f"{spell_number(factor)} * {text}" if factor != 1 else text[1:-1] if form[0] == "(" else text
    gaps = not known.all() and bool((np.isfinite(raw) | ~np.isfinite(y.numbers)).all())
    compute = partial(_evaluate, form, sources, factor, rounding)
    return Derived(name, sources, compute, text, False, cells.column(name), gaps)


def _candidates(
    name: str, y: Rounded, others: list[str], sample: Cells
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The forms and sources that give a column in a few rows, from the simplest."""
    numbers = sample.numbers(name)
    distinct, counts = np.unique(numbers, return_counts=True)
    telling = np.isfinite(numbers) & (numbers != 0) & (numbers != distinct[counts.argmax()])
    if telling.sum() < LEAST_ROWS or not others:
        return
    # Rows from the largest value to the smallest: a formula that only gives the column's size fails soon.
    ranked = np.flatnonzero(telling)[np.argsort(-np.abs(numbers[telling]))]
    x = np.array([sample.numbers(other) for other in others])
    tolerance = Rounded(numbers, y.decimals).tolerance()
    # A gap in a source hides a formula from the rows that have it, so the rows with fewest gaps are used.
    gaps = np.isnan(x[:, ranked]).sum(axis=0)
    ranked = ranked[gaps <= np.sort(gaps)[LEAST_ROWS - 1]]
    rows = ranked[np.linspace(0, len(ranked) - 1, LEAST_ROWS).astype(int)]
    for form, picks in _proportional(x[:, rows], numbers[rows], tolerance[rows]):
        yield form, tuple(others[j] for j in picks)


def _in_order(derived: Sequence[Derived]) -> list[Derived]:
    """Each column after those that it is computed from. Raises `CycleError` if there is no such order."""
    by_name = {one.column: one for one in derived}
    order = TopologicalSorter({one.column: one.sources for one in derived}).static_order()
    return [by_name[name] for name in order if name in by_name]


@np.errstate(all="ignore")
def learn_derived(cells: Cells, known: list[Derived]) -> list[Derived]:
    """The ``known`` derived columns, and those that are found.

    A formula can be solved for any of its columns. The derived one is taken to be that with most decimals,
    and then the last, since new columns are added at the end of a table.
    """
    names = [str(name) for name, c in cells.frame.items() if _is_numeric(c) and not is_flag(c)][:MAX_COLUMNS]
    if len(names) < 2:
        return known
    spaced = cells.frame.iloc[:: max(len(cells) // SAMPLE, 1)]
    sample = Cells(spaced[[cells.column(name).name for name in names]].drop_duplicates())
    columns = {name: Rounded.of(cells.numbers(name)) for name in names}
    for name in sorted(names, key=lambda name: (columns[name].step, -names.index(name))):
        if any(one.column == name for one in known):
            continue
        # Free sources are preferred. A column that is made from this one cannot be its source.
        taken = {one.column for one in known}
        below = {name}
        for one in known:
            below |= {one.column} if below.intersection(one.sources) else set()
        tried = _candidates(name, columns[name], [other for other in names if other not in below], sample)
        ranked = sorted(tried, key=lambda candidate: len(taken.intersection(candidate[1])))
        fits = (_fitted(name, form, sources, columns[name], cells) for form, sources in ranked)
        if found := next(filter(None, fits), None):
            known = _in_order([*known, found])
    return known


def call_on_rows(name: str, function: Compute, frame: pd.DataFrame) -> pd.Series:
    """A user's function of the rows, as a Series by position."""
    try:
        with np.errstate(all="ignore"):
            values = function(frame.copy())
    except Exception as error:
        raise EERMError(
            f"{name} raised {type(error).__name__} on a frame of {len(frame)} rows: {error}"
        ) from error
    if np.shape(values) != (len(frame),):
        raise EERMError(
            f"{name} must give one value for each of {len(frame)} rows; got shape {np.shape(values)}."
        )
    return pd.Series(values).reset_index(drop=True)


def _declared(name: str, function: Compute, cells: Cells) -> Derived:
    """A user's formula, checked against the data. Its sources are the columns whose shuffling changes it."""
    compute = partial(call_on_rows, f"derived[{name!r}]", function)
    column = cells.column(name)
    values = compute(cells.frame)
    if not _is_numeric(column):
        same = values.astype(str).to_numpy() == column.astype(str).to_numpy()
    else:
        own = Rounded.of(to_numbers(column))
        same = np.isclose(to_numbers(values), own.numbers, NOISE, own.tolerance(), equal_nan=True)
    if (same | column.isna().to_numpy()).mean() < LEAST_MATCH:
        first = int(same.argmin())
        raise DataError(
            f"derived[{name!r}] differs from the column in {(~same).sum()} of {len(same)} rows: at index "
            f"{column.index[first]!r} it gives {values[first]}, and the data has {column.iloc[first]}. "
            "Give the formula with which the column was made."
        )
    frame = cells.frame.iloc[:: max(len(cells) // SAMPLE, 1)].reset_index(drop=True)
    sources = []
    before = compute(frame)
    shuffle = np.random.default_rng(0).permutation(len(frame))
    for j, (label, source) in enumerate(frame.items()):
        shuffled = frame.copy(deep=False)
        shuffled.isetitem(j, source.array.take(shuffle))
        if not compute(shuffled).equals(before):
            sources.append(str(label))
    gaps = bool(values.isna().any() or values.isin([np.inf, -np.inf]).any())
    formula = f"a function of {', '.join(map(spell_name, sources))}"
    return Derived(name, tuple(sources), compute, formula, True, column, gaps)


def declare_derived(functions: Mapping[str, Compute] | None, cells: Cells) -> list[Derived]:
    """The user's ``derived=``, in an order in which they can be computed."""
    if not isinstance(functions := functions or {}, Mapping) or not all(map(callable, functions.values())):
        raise EERMError('derived must map columns to functions, as {"ltv": lambda d: d.amount / d.price}.')
    try:
        return _in_order([_declared(str(name), function, cells) for name, function in functions.items()])
    except CycleError as error:
        raise EERMError(f"derived computes a column from itself: {' from '.join(error.args[1])}.") from None
