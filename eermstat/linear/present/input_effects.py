"""What each column of the data does to a fit's predictions, whatever terms it enters by.

A column is set to one value in every row of a sample, the other columns stay as they are, and the predictions are
averaged: its partial dependence. An *effect* is the difference between two such averages. A column's *importance* is
their standard deviation over its own values, so all columns are on one scale. For a plain linear term it is
|weight| times the column's standard deviation.

Columns that nearly determine each other never move alone, and their weights may cancel. They are set together, to the
values that they have in one row after another.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from eermstat.core.data.columns import Matrix, Vector
from eermstat.errors import DataError
from eermstat.formula import Rows, derived
from eermstat.inputs.frames import in_memory
from eermstat.inputs.levels import plain_level, positions
from eermstat.inputs.values import Factor, numeric, read
from eermstat.linear.fit.prediction import deciding, sample_of
from eermstat.linear.fit.record import Fit
from eermstat.report.prose import counted, joined, rounded, value_in_words

MOST_INPUTS = 15
SAMPLE = 5_000  # rows, from which a column's values are taken
_AVERAGED = (20, 1_000)  # the fewest and the most rows over which predictions are averaged
_CELLS = 1_000_000  # of the design, for each input; it sets the number between those two
_GOLDEN = (5**0.5 - 1) / 2  # its multiples shuffle a list so that the first few are spread evenly
_MOST_LEVELS = 50
_QUANTILES = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1)
_MOST_COMPARED = 300  # inputs, among which those that move together are sought
# Standardised inputs move together if a blend of them has a smaller variance: for two, |r| > 0.98.
_TIED = 0.02
_PARTNERS = 0.1  # the least share of such a blend that makes two inputs part of it
_JOINT_SETTINGS = 200
_MOST_NAMED = 3
_ROUNDING = 1e-9  # of the predictions' size: a smaller difference is none


class InputEffects(NamedTuple):
    """``changes`` has each change of the input in words, and the difference that it makes.

    For a category, each change is a level, in place of the ``reference`` level.
    """

    name: str
    importance: float
    changes: list[tuple[str, Vector]]
    reference: str


@dataclass(frozen=True, eq=False)
class Variation:
    """Copies of the sample that differ in one column, or in several ``columns`` that move together.

    Attributes
    ----------
    rows : Rows
        The copies, one below another.
    mixture : ndarray of shape (values, copies)
        For each of the column's own values, how to interpolate between the copies' averages.
    contrasts : list of (words, before, after)
        The changes to report, with the positions of the copies on each side.
    """

    name: str
    rows: Rows
    mixture: np.ndarray
    contrasts: Sequence[tuple[str, Any, Any]]
    reference: str
    columns: tuple[Hashable, ...]

    def effects(self, predict: Callable[[Rows], Matrix]) -> InputEffects:
        predicted = predict(self.rows)
        averages = np.nanmean(predicted.reshape(self.mixture.shape[1], -1, predicted.shape[1]), axis=1)

        def cleared(sizes: Vector) -> Vector:
            return np.where(np.abs(sizes) > _ROUNDING * np.nanmax(np.abs(predicted)), sizes, 0.0)

        def mean_at(copies: Any) -> Vector:
            return averages[np.atleast_1d(copies)].mean(axis=0)

        changes = [
            (words, cleared(mean_at(after) - mean_at(before))) for words, before, after in self.contrasts
        ]
        importance = cleared((self.mixture @ averages).std(axis=0)).max()
        return InputEffects(self.name, float(importance), changes, self.reference)


def sample_of_inputs(fit: Fit) -> pd.DataFrame:
    """Training rows in a fixed random order, each as often as it weighs, with the columns that a prediction reads."""
    rows = fit.training().rows
    share = min(SAMPLE / fit.training().rows.count, 1)

    def weigh(block: Any) -> Matrix:
        return (np.ones(len(block.response)) if block.weights is None else block.weights)[:, None]

    tables = rows.frame(fit.design.inputs), rows.collect(weigh, ["weight"])
    frame, weights = (in_memory(table.sample(frac=share, random_state=0)) for table in tables)
    if weights["weight"].nunique() > 1:
        reach = weights["weight"].cumsum().to_numpy()
        places = np.searchsorted(reach, (np.arange(SAMPLE) + 0.5) / SAMPLE * reach[-1])
        frame = frame.iloc[places[np.argsort(np.arange(SAMPLE) * _GOLDEN % 1)]]
    return derived.standardised(fit.design, frame.reset_index(drop=True))


def weight_sizes(fit: Fit, sample: pd.DataFrame) -> pd.Series:
    """For each input, the sum of |weight| x standard deviation over its terms' columns: a ceiling on its importance."""
    features = fit.design.features
    if fit.design.consulted:
        return _consulted_sizes(fit, sample)
    sizes = np.nan_to_num(np.abs(fit.point.params) * fit.point.sd)
    weights = fit.terms
    found = dict.fromkeys(map(str, features.variables), 0.0)
    products = [term for term in weights if ":" in term]
    for variable in (fit.design.evaluated[number] for number in features.evaluated):
        terms = {variable.name, *(term for term in products if f":{variable.name}:" in f":{term}:")}
        for column in variable.expression.columns():
            found[column] += sum(sizes[weights.get(term, [])].sum() for term in terms)
    for term in fit.design.fixed_effects:  # which have no weights to be judged by
        for number in term.factors:
            found |= dict.fromkeys(fit.design.evaluated[number].expression.columns(), np.inf)
    return pd.Series(found.values(), features.variables, float)


def _consulted_sizes(fit: Fit, sample: pd.DataFrame) -> pd.Series:
    """A consulting model's features are sums over the inputs, so each input is measured by its terms in those."""
    design = fit.design
    weights = np.nan_to_num(fit.point.by_output[design.features.columns])
    raters = derived.raters(design)
    labels = {str(label): label for label in design.features.variables if str(label) not in raters}
    found = dict.fromkeys(labels.values(), 0.0)
    for names, values in derived.addends(design, design.rows(sample)).items():
        for name in labels.keys() & names:
            found[labels[name]] += np.nanstd(values @ weights, axis=0).max()
    return pd.Series(found.values(), list(found), float)


def moving_together(sample: pd.DataFrame, sizes: pd.Series) -> list[list[Hashable]]:
    """The inputs in groups, in the order of their ``sizes``. Most are alone, as is any that has no weight."""
    numbers = {}
    for column in sizes.index[sizes > 0][:_MOST_COMPARED]:
        value = read(sample[column])
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
            numbers[column] = numeric(value)
        elif sample[column].nunique() == 2:
            numbers[column] = pd.factorize(sample[column])[0]
    frame = pd.DataFrame(numbers, dtype=float)
    standard = ((frame - frame.mean()) / frame.std(ddof=0)).fillna(0.0).to_numpy()
    correlations = standard.T @ standard / max(len(frame), 1)
    linked = np.abs(correlations) > 1 - _TIED
    if len(frame) > 3 * len(numbers):  # with fewer rows, some blend is constant by chance
        variances, blends = np.linalg.eigh(correlations)
        constant = blends[:, variances < _TIED]
        linked |= np.abs(constant @ constant.T) > _PARTNERS
    group_of = dict(zip(numbers, connected_components(linked)[1])) if numbers else {}
    groups: dict[Any, list[Hashable]] = {}
    for at, column in enumerate(sizes.index):
        groups.setdefault(group_of.get(column, -1 - at), []).append(column)
    return list(groups.values())


def variations(fit: Fit, sample: pd.DataFrame, groups: Sequence[list[Hashable]]) -> Iterator[Variation]:
    """One for each group that can be changed alone: inside ``log(a - b)``, say, some values give no prediction."""
    for group in groups:
        with suppress(DataError):
            yield (
                _variation(fit, sample, group[0]) if len(group) == 1 else _joint_variation(fit, sample, group)
            )


def _joint_variation(fit: Fit, sample: pd.DataFrame, group: list[Hashable]) -> Variation:
    """The group takes the values of rows that are spread evenly along its first column."""
    first = sample[group[0]].dropna()
    ranks = pd.Series(pd.factorize(first, sort=True)[0], first.index).sort_values(kind="stable")
    count = min(_JOINT_SETTINGS, len(ranks))
    chosen = ranks.iloc[((np.arange(count) + 0.5) / count * len(ranks)).astype(int)]
    rows = sample[: int(np.clip(_CELLS / (count * sample.shape[1]), *_AVERAGED))]
    frame = rows.iloc[np.tile(np.arange(len(rows)), count)].reset_index(drop=True)
    for column in group:
        frame[column] = sample[column].loc[chosen.index.repeat(len(rows))].reset_index(drop=True)
    is_high = chosen.to_numpy() > chosen.median()
    is_high = is_high if is_high.any() else chosen.to_numpy() > chosen.min()
    words = f"from the cases where {group[0]} is lower to those where it is higher"
    contrasts = [(words, np.flatnonzero(~is_high), np.flatnonzero(is_high))] if is_high.any() else []
    others = (
        joined(list(map(str, group[1:]))) if len(group) <= _MOST_NAMED else counted(len(group) - 1, "other")
    )
    name = f"{group[0]} together with {others}"
    return Variation(name, _estimable_rows(fit, frame), np.eye(count), contrasts, "", tuple(group))


def _estimable_rows(fit: Fit, frame: pd.DataFrame) -> Rows:
    rows = fit.design.rows(frame)
    estimate = deciding(fit)
    if estimate and sample_of(rows).sum(lambda batch: estimate.undecided_rows(batch.z).sum()):
        raise DataError("the effect is not estimable.")
    return rows


def _variation(fit: Fit, sample: pd.DataFrame, column: Hashable) -> Variation:
    value = read(sample[column])
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":  # numbers, however they were held
        sample = sample.copy(deep=False)
        sample[column] = numeric(value)
    values = sample[column].dropna()
    every = (fit.design.evaluated[number] for number in fit.design.features.evaluated)
    variables = [variable for variable in every if str(column) in variable.expression.columns()]
    levels = next((variable.levels for variable in variables if variable.levels is not None), None)
    distinct = values.nunique()
    reference = ""
    if isinstance(value, Factor) or distinct <= max(2, len(levels or ())):
        settings, mixture, contrasts = _by_level(values, levels or ())
        reference = _level_in_words(column, settings.iloc[0])
    else:
        settings, mixture, contrasts = _by_quantile(values)
    rows = sample[: int(np.clip(_CELLS / (len(settings) * sample.shape[1]), *_AVERAGED))]
    columns = [settings.repeat(len(rows))]
    if not reference and all(v.expression.kind == "column" and v.levels is None for v in variables):
        # The column enters as a straight line, so one round step says all.
        step = _round_step(values)
        start = rows[column].astype(float)
        columns = [columns[0].astype(float), start, start + step]
        contrasts = [(f"{rounded(step)} more", len(settings), len(settings) + 1)]
        mixture = np.pad(mixture, ((0, 0), (0, 2)))
    frame = rows.iloc[np.tile(np.arange(len(rows)), mixture.shape[1])].reset_index(drop=True)
    frame[column] = pd.concat(columns, ignore_index=True)
    return Variation(str(column), _estimable_rows(fit, frame), mixture, contrasts, reference, (column,))


def _by_level(
    values: pd.Series, levels: Sequence[Any]
) -> tuple[pd.Series, np.ndarray, list[tuple[str, int, int]]]:
    """The commonest levels, each against the model's reference level, or else against the commonest."""
    codes, distinct = pd.factorize(values, sort=values.dtype.kind in "fiub")
    places = positions(map(plain_level, distinct), levels)
    common = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS].tolist()
    default = 0 if values.dtype.kind in "fiub" else common[0]
    order = list(dict.fromkeys([*np.flatnonzero(places == 0)[:1].tolist(), default][:1] + common))
    settings = values.iloc[[np.argmax(codes == code) for code in order]]
    words = [_level_in_words(values.name, level) for level in settings]
    mixture = codes[np.isin(codes, order), None] == order
    return (
        settings,
        mixture,
        [(word, 0, at) for at, word in enumerate(words) if at],
    )


def _level_in_words(column: Hashable, level: Any) -> str:
    """A number needs its column's name, or it would read as an amount."""
    return value_in_words(level) if isinstance(level, str) else f"{column} = {value_in_words(level)}"


def _by_quantile(values: pd.Series) -> tuple[pd.Series, np.ndarray, list[tuple[str, int, int]]]:
    """Values that occur in the data. The changes run from a low one to the median, and on to a high one."""
    ordered = values.sort_values(ignore_index=True)
    marks = ordered.iloc[np.round(np.multiply(_QUANTILES, len(ordered) - 1)).astype(int)]
    places = pd.factorize(marks)[0]
    settings = marks.drop_duplicates()
    # Dates count by their rank.
    x = ordered.to_numpy() if ordered.dtype.kind == "f" else pd.factorize(ordered)[0]
    grid = x[settings.index]
    mixture = np.column_stack([np.interp(x, grid, unit) for unit in np.eye(len(grid))])
    shown = np.unique(places[1::2] if places[1] != places[-2] else places[::3])
    words = [
        rounded(each, 4) if isinstance(each, float) and each % 1 else value_in_words(each)
        for each in settings
    ]
    return (
        settings,
        mixture,
        [(f"from {words[low]} to {words[high]}", low, high) for low, high in pairwise(shown)],
    )


def _round_step(values: pd.Series) -> float:
    """The largest of 1, 2 and 5 times a power of ten that is within a standard deviation; for counts, at least 1."""
    x = values.to_numpy(float)
    power = 10.0 ** np.floor(np.log10(x.std()))
    step = max(each * power for each in (1, 2, 5) if each == 1 or each * power <= x.std())
    return float(step if (x % 1).any() else max(step, 1))
