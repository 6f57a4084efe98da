"""The prediction at each value of one input, averaged over the rest: contrasts of levels, and effect curves."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Vector
from eermstat.errors import EERMError
from eermstat.formula import (
    Input,
    Rows,
    Scenario,
    find_input,
    inputs_of,
    lone_scenario,
    over_scenarios,
    stands_alone,
)
from eermstat.inputs import arguments
from eermstat.linear.analysis.averages import (
    Averager,
    Averages,
    Gauge,
    Probe,
    Prober,
    degrees_of_freedom,
    estimates,
    not_estimable,
    reaches_limit,
    rows_of,
    with_product_errors,
)
from eermstat.linear.fit.coefficients import critical, exponentiated, wald_table
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.tables import ContrastTable, beside_erm
from eermstat.linear.fit.undecided import NOT_ESTIMABLE
from eermstat.multiplicity import holm

MOST_LEVELS = 200  # which make 19,900 pairs
CURVE_POINTS, FEW_VALUES = 50, 12  # a column of few values is drawn at those alone
CURVE_ROWS = 20_000  # of more, evenly spaced rows give the curve
SCALES = ("linear", "mean")


def contrasts(fit: Fit, factor: Any, which: str, alpha: float, exponentiate: bool, data: Any) -> pd.DataFrame:
    """See `Results.contrasts`."""
    table = _contrasts(fit, factor, which, alpha, exponentiate, data)
    if fit.is_plain_erm:
        return _reason_last(beside_erm(table, table))
    erm = None if fit.erm is None else _contrasts(fit.erm, factor, which, alpha, exponentiate, data)
    return ContrastTable(_reason_last(beside_erm(table, erm)))


def _reason_last(table: pd.DataFrame) -> pd.DataFrame:
    return table[sorted(table, key=lambda column: column == "reason")]


def _contrasts(
    fit: Fit, factor: Any, which: str, alpha: float, exponentiate: bool, data: Any
) -> pd.DataFrame:
    which = arguments.choice("which", which, SCALES)
    if arguments.flag("exponentiate", exponentiate) and which != "linear":
        raise EERMError(
            "exponentiate turns differences on the link's scale into ratios, so it needs which='linear'."
        )
    each = find_input(fit.design, inputs_of(fit.design, None), factor)
    if each.levels is None:
        raise EERMError(
            f"{factor} is a number, and has no levels. See get_margeff(), or write factor({factor})."
        )
    _check_levels(each)
    pairs = np.triu_indices(len(each.levels), 1)
    table = pairwise(fit, each, which, pairs, alpha, data, "/" if exponentiate else "-")
    table["p_adjusted"] = holm(table["p_value"])
    return exponentiated(table) if exponentiate else table


def pairwise(
    fit: Fit,
    factor: Input,
    which: str,
    pairs: Sequence[Vector],
    alpha: float,
    data: Any = None,
    sign: str = "-",
) -> pd.DataFrame:
    """The later level of each of the ``pairs`` less the earlier. ``sign`` stands between their names."""
    assert factor.levels is not None and factor.number is not None
    gauge = Gauge.of(fit, which)
    levels = factor.levels
    alone = which == "linear" and stands_alone(fit.design, factor)
    rows = lone_scenario(fit.design, factor.number) if alone else rows_of(fit, data)
    earlier, later = pairs

    def find(averager: Averager) -> Averages:
        return averager.over_rows(_probers(factor, range(len(levels)))).between(later, earlier)

    averager = Averager(fit, gauge, rows)
    found = find(averager)
    values, roots = estimates(fit, found)
    roots = with_product_errors(averager, roots, find)
    roots[reaches_limit(fit, found)] = np.nan
    names = [f"{levels[b]} {sign} {levels[a]}" for a, b in zip(earlier, later)]
    index = pd.Index(names, name="contrast")
    if gauge.classes is not None:
        index = pd.MultiIndex.from_product([gauge.classes, names], names=["class", "contrast"])
    df = degrees_of_freedom(fit, found, roots)
    table = wald_table(values.T.ravel(), np.linalg.norm(roots, axis=-1).T.ravel(), df.T.ravel(), alpha, index)
    undecided = not_estimable(fit, found).T.ravel()
    return table.assign(reason=np.where(undecided, NOT_ESTIMABLE, "")) if undecided.any() else table


def _check_levels(each: Input) -> None:
    if len(each.levels or ()) > MOST_LEVELS:
        raise EERMError(
            f"{each.name} has {len(each.levels or ()):,} levels, and the limit here is {MOST_LEVELS}."
        )


def _probers(each: Input, values: Iterable[Any]) -> list[Prober]:
    return [partial(_at, each, value) for value in values]


def _at(each: Input, value: Any, scenario: Scenario) -> Probe:
    return Probe(each.set(scenario, value))


def effect_curves(
    fits: Sequence[Fit], term: Any, which: str, level: Any, alpha: float, data: Any
) -> list[pd.DataFrame]:
    """For fits of one design: the ``estimate``, from ``low`` to ``high``, at values of an input, with no offset."""
    design = fits[0].design
    rows = rows_of(fits[0], data)
    each = find_input(design, inputs_of(design, rows), term)
    _check_levels(each)
    values = _grid(fits[0], rows, each) if each.levels is None else range(len(each.levels))
    index = pd.Index(values) if each.levels is None else pd.CategoricalIndex(each.levels, each.levels)
    if each.number is None and rows.data.dtypes.get(each.name, np.dtype(float)).kind == "M":
        index = pd.to_datetime(index, unit="D")
    curves = []
    for fit in fits:
        gauge = Gauge.of(fit, arguments.choice("which", which, SCALES), offsets=False)
        found = Averager(fit, gauge, rows, every=-(-rows.count // CURVE_ROWS)).over_rows(
            _probers(each, values)
        )
        if gauge.which == "linear":
            found = _without_level(gauge, found)
        labels = gauge.classes or [level]
        if level is not None and level not in labels:
            raise EERMError(f"log-odds are against {level}, so name another class, or pass which='mean'.")
        at = -1 if level is None else labels.index(level)
        averages, roots = estimates(fit, found, changes=False)
        halves = critical(degrees_of_freedom(fit, found, roots), alpha) * np.linalg.norm(roots, axis=-1)
        estimate = averages[:, at]
        ends = _band(gauge, estimate, halves[:, at])
        curves.append(
            pd.DataFrame({"estimate": estimate, "low": ends[0], "high": ends[1]}, index.rename(each.name))
        )
    return curves


def _grid(fit: Fit, rows: Rows, each: Input) -> Vector:
    def ends(scenario: Scenario) -> list[float]:
        distinct = pd.unique(x := each.values(scenario))
        return [*distinct[: FEW_VALUES + 1], np.fmin.reduce(x), np.fmax.reduce(x)]

    seen = np.unique(over_scenarios(fit.design, rows, ends))
    seen = seen[~np.isnan(seen)]
    return seen if len(seen) <= FEW_VALUES else np.linspace(seen[0], seen[-1], CURVE_POINTS)


def _without_level(gauge: Gauge, found: Averages) -> Averages:
    """Take out the intercept that users' linear predictor lacks, as an ordinal model's does."""
    level_weights = gauge.outcome.level_weights
    gradient = np.zeros(gauge.coefs.shape)
    gradient[: len(level_weights), 0] = level_weights
    level = gauge.outcome.level(gauge.coefs)
    return found._replace(values=found.values - level, gradients=found.gradients - gradient)


def _band(gauge: Gauge, estimate: Vector, half: Vector) -> tuple[Vector, Vector]:
    if gauge.which == "linear":
        return estimate - half, estimate + half
    with np.errstate(all="ignore"):
        return gauge.outcome.band(estimate, half)
