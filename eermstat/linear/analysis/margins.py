"""``get_margeff``: by how much the prediction changes with each input, on the response's scale."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.quantiles import MOST_VALUES
from eermstat.core.data.sample import Sums
from eermstat.errors import EERMError
from eermstat.formula import Design, Input, Rows, Scenario, find_input, inputs_of, over_scenarios, size_of
from eermstat.inputs import arguments, frames
from eermstat.linear.analysis.averages import (
    Averager,
    Gauge,
    Probe,
    Prober,
    degrees_of_freedom,
    estimates,
    reaches_limit,
    rows_of,
    with_product_errors,
)
from eermstat.linear.fit.coefficients import wald_table
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.tables import READ_ERM_P, beside_erm, printed
from eermstat.linear.fit.undecided import NOT_ESTIMABLE
from eermstat.progress import waiting
from eermstat.report import Facts, Note, Summary

PLACES = ("overall", "mean", "median", "zero", "all")
METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
MEDIAN_CELLS = 20_000_000  # of all inputs together: of more, evenly spaced rows give the medians


class Description(NamedTuple):
    """Of a numeric input, over the rows."""

    mean: float
    size: float
    is_dummy: bool
    is_count: bool


class Margin(NamedTuple):
    """One row of the table."""

    name: str
    prober: Prober
    is_level: bool = False


@dataclass(frozen=True, repr=False, eq=False)
class MarginalEffects:
    """Marginal effects, from `Results.get_margeff`, under statsmodels' names.

    Attributes
    ----------
    margeff : ndarray
        One for each of ``names``; with several classes, a column for each. Under ``at="all"`` the rows come first.
    names : list of str
        A numeric input under its column's name, and a level as ``g[T.b]``.
    classes : list or None
    """

    margeff: Matrix
    names: list[str]
    classes: list[Any] | None
    _roots: Matrix | None
    _df: Any  # of t, for all effects or for each
    _facts: dict[str, str]
    _notes: list[str]
    _of_erm: Callable[[], "MarginalEffects | None"] | None  # gives plain ERM's; None if these are plain ERM's
    _tested: Any = True  # for all effects or for each

    def __repr__(self) -> str:
        return (
            f"<Marginal effects in {len(self.margeff):,} rows>"
            if self._roots is None
            else str(self.summary())
        )

    def __getstate__(self) -> dict[str, Any]:
        """Plain ERM's effects, in place of the fit that gives them."""
        return vars(self) | {"_erm": self._erm, "_of_erm": None}

    @cached_property
    def _erm(self) -> "MarginalEffects | None":
        """They cost as much again, so they are worked out when first asked for."""
        return self if self._of_erm is None else self._of_erm()

    @property
    def margeff_cov(self) -> Matrix:
        """With several classes, the effects on the first come first."""
        roots = self._errors().swapaxes(0, 1).reshape(self.margeff.size, -1)
        return roots @ roots.T

    @property
    def margeff_se(self) -> Matrix:
        return np.linalg.norm(self._errors(), axis=-1).reshape(self.margeff.shape)

    @property
    def tvalues(self) -> Matrix:
        return self._shaped(self._tests()["statistic"])

    @property
    def pvalues(self) -> Matrix:
        return self._shaped(self._tests()["p_value"])

    def conf_int(self, alpha: float = 0.05) -> Matrix:
        """The two ends are on the second axis."""
        table = self._tests(alpha)
        return np.stack([self._shaped(table[end]) for end in ("conf_low", "conf_high")], axis=1)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each effect, in broom's columns, with plain ERM's ``erm_estimate`` and ``erm_p_value``."""
        return beside_erm(self._tests(alpha), self._erm and self._erm._tests())

    def _tests(self, alpha: float = 0.05) -> pd.DataFrame:
        index = pd.Index(self.names, name="term")
        if self.classes is not None:
            index = pd.MultiIndex.from_product([self.classes, self.names], names=["class", "term"])
        return wald_table(
            self.margeff.T.ravel(), self.margeff_se.T.ravel(), self._df, alpha, index, self._tested
        )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects on the EERM prediction and their own tests, in statsmodels' columns."""
        names = [self._facts["Method"], "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        table = self._tests(alpha).set_axis(names, axis=1)
        return table.rename_axis(None if self.classes is None else ["endog", "exog"])

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table, as text, HTML, LaTeX or Markdown."""
        table = self._tests(alpha)
        erm = None if self._erm is None else self._erm._tests()
        tables = []
        for label in self.classes or [None]:
            title = "" if self.classes is None else f"Chance of {label}"
            own, plain = (each if each is None or not title else each.loc[label] for each in (table, erm))
            plain = own if self._erm is self else plain
            tables.append(printed(title, self._facts["Method"], own, plain, np.max(self._df), alpha))
        notes = [Note(" ".join(self._notes))] if self._notes else []
        return Summary("EERM marginal effects", [Facts("", list(self._facts.items())), *tables, *notes])

    def _errors(self) -> Matrix:
        if self._roots is None:
            raise EERMError("at='all' gives each row's effects in margeff, with no errors. Use at='overall'.")
        return self._roots

    def _shaped(self, column: pd.Series) -> Matrix:
        return column.to_numpy().reshape(self.margeff.shape[::-1]).T


def marginal_effects(
    fit: Fit,
    at: str,
    method: str,
    atexog: Mapping[Any, Any] | None,
    dummy: bool,
    count: bool,
    variables: Any,
    data: Any,
    progress: bool,
) -> MarginalEffects:
    at = arguments.choice("at", at, PLACES)
    method = arguments.choice("method", method, METHODS)
    fit.outcome.require_smooth_mean("marginal effects. See params, or contrasts")
    dummy = arguments.flag("dummy", dummy)
    count = arguments.flag("count", count)
    if (dummy or count) and method.endswith("ex"):
        raise EERMError(
            f"dummy and count ask for whole steps, which have no elasticity. Use 'eydx', not {method!r}."
        )
    design = fit.design
    rows = rows_of(fit, data)
    gauge = Gauge.of(fit, "log" if method[0] == "e" else "mean")
    with waiting("marginal effects", progress):
        inputs = inputs_of(design, rows)
        described = _describe(design, rows, [each for each in inputs if each.levels is None])
        wanted = (
            inputs if variables is None else [find_input(design, inputs, name) for name in _listed(variables)]
        )
        margins = [m for each in wanted for m in _margins(each, described.get(each), method, dummy, count)]
        if not margins:
            raise EERMError("this model has no input that could have an effect.")
        fixed = _typical(design, rows, inputs, described, at) | _given(design, inputs, atexog)
        averager = Averager(fit, gauge, rows, partial(_set, fixed))
        probers = [each.prober for each in margins]
        if at == "all":
            values = _by_row(fit, averager, probers)
            roots = None
            df = None
        else:
            find = partial(Averager.over_rows if at == "overall" else Averager.at_mean_row, probers=probers)
            found = find(averager)
            values, roots = estimates(fit, found)
            roots = with_product_errors(averager, roots, find)
            roots[reaches_limit(fit, found) & [each.is_level for each in margins]] = np.nan
            df = degrees_of_freedom(fit, found, roots).T.ravel()
    facts = {"Response": design.response.name, "Method": METHODS[method], "At": at}
    notes = list(_notes(fit, values, not dummy and any(each.is_level for each in margins)))
    values = values if gauge.classes else values[..., 0]
    snapshot = None if data is None else frames.snapshot(frames.as_frame(data))
    request = (at, method, atexog and dict(atexog), dummy, count, variables, snapshot, progress)

    def of_erm() -> MarginalEffects | None:
        return None if fit.erm is None else marginal_effects(fit.erm, *request)

    names = [each.name for each in margins]
    tested = np.tile([fit.has_test(name) for name in names], len(gauge.classes or [None]))
    return MarginalEffects(
        values, names, gauge.classes, roots, df, facts, notes, None if fit.is_plain_erm else of_erm, tested
    )


def _listed(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple | pd.Index) else [names]


def _by_row(fit: Fit, averager: Averager, probers: Sequence[Prober]) -> Matrix:
    """An effect whose mean is not known is not known in any row."""
    means, _ = estimates(fit, averager.over_rows(probers))
    return np.where(np.isnan(means), np.nan, averager.by_row(probers))


def _notes(fit: Fit, values: Matrix, slopes_of_levels: bool) -> Iterator[str]:
    if fit.design.response.survival:
        yield "The prediction is the hazard, relative to that of the mean training row."
    if fit.design.exposure is not None:
        yield f"Effects are for one unit of {fit.design.exposure}, and are means over its units, not over rows."
    if slopes_of_levels and fit.outcome.scale_words:
        yield "A level's effect is a slope, as in statsmodels. For the change from the reference, pass dummy=True."
    if np.isnan(values).any():
        undecided = f", or is not estimable: {NOT_ESTIMABLE}" if fit.undecided else ""
        yield f"A blank effect rests on an infinite weight or slope{undecided}."
    if fit.obstacle:
        yield f"There are no standard errors: {fit.obstacle}."
    elif not fit.is_plain_erm:
        yield "The intervals are for effects on the EERM prediction."
        if fit.erm is not None and not fit.erm.obstacle:
            yield READ_ERM_P


def _margins(
    each: Input, found: Description | None, method: str, dummy: bool, count: bool
) -> Iterator[Margin]:
    elastic = method.endswith("ex")
    if found is None:
        for code, level in enumerate(each.levels or ()):
            if code != each.reference:
                prober = partial(_level, each, code, not dummy, elastic)
                yield Margin(f"{each.name}[T.{level}]", prober, True)
    elif dummy and found.is_dummy:
        yield Margin(each.name, partial(_switch, each), True)
    elif count and found.is_count:
        yield Margin(each.name, partial(_unit_step, each))
    else:
        yield Margin(each.name, partial(_slope, each, found.size, elastic))


def _level(each: Input, code: int, tangent: bool, elastic: bool, scenario: Scenario) -> Probe:
    factor = 1.0 * (each.values(scenario) == code) if elastic else 1.0
    return Probe(each.set(scenario, code), each.set(scenario, each.reference), factor, tangent)


def _switch(each: Input, scenario: Scenario) -> Probe:
    return Probe(each.set(scenario, 1.0), each.set(scenario, 0.0))


def _unit_step(each: Input, scenario: Scenario) -> Probe:
    x = each.values(scenario)
    return Probe(each.set(scenario, x + 1), each.set(scenario, x - 1), 0.5)


def _slope(each: Input, size: float, elastic: bool, scenario: Scenario) -> Probe:
    """Each variable moves along its own derivative, so a factor that is made of the column stays as it is."""
    slopes, step = each.slopes(scenario, size)
    factor = (np.nan_to_num(each.values(scenario)) if elastic else 1.0) / (2 * step)
    factor = factor * (np.nan if any(np.isnan(slope).any() for slope in slopes.values()) else 1.0)
    after, before = (
        scenario.with_variables(
            {n: scenario.frame.values[n] + side * step * slope for n, slope in slopes.items()}
        )
        for side in (1, -1)
    )
    return Probe(after, before, factor, tangent=True)


def _set(fixed: Mapping[Input, Any], scenario: Scenario) -> Scenario:
    """Columns come last, so that a variable which is made of one follows it."""
    for each in sorted(fixed, key=lambda each: each.column is not None):
        scenario = each.set(scenario, fixed[each])
    return scenario


def _describe(design: Design, rows: Rows, inputs: Sequence[Input]) -> dict[Input, Description]:
    def totals(each: Input, scenario: Scenario) -> Vector:
        x = each.values(scenario)
        x, weights = x[~np.isnan(x)], scenario.weights[~np.isnan(x)]
        odd = np.any((x != 0) & (x != 1)), np.any((x < 0) | (x != np.floor(x)))
        return np.array([x @ weights, weights.sum(), size_of(x), 1, *odd])

    found = over_scenarios(design, rows, lambda scenario: Sums(totals(each, scenario) for each in inputs))
    return {
        each: Description(total / weight, sizes / parts, not beyond_one, bool(beyond_one and not fractional))
        for each, (total, weight, sizes, parts, beyond_one, fractional) in zip(inputs, found)
    }


def _typical(
    design: Design, rows: Rows, inputs: Sequence[Input], described: Mapping[Input, Description], at: str
) -> dict[Input, Any]:
    """Where the inputs are held. Under "mean" the levels keep their shares."""
    if at == "mean":
        return {each: found.mean for each, found in described.items()}
    if at == "zero":
        return {each: 0.0 if each.levels is None else each.reference for each in inputs}
    if at != "median":
        return {}
    every = -(-rows.count // min(MOST_VALUES, MEDIAN_CELLS // len(inputs)))
    parts = over_scenarios(design, rows, lambda s: [[s.weights, *(each.values(s) for each in inputs)]], every)
    weights, *columns = map(np.concatenate, zip(*parts))
    return {each: _median(each, values, weights) for each, values in zip(inputs, columns)}


def _median(each: Input, values: Vector, weights: Vector) -> Any:
    """Of a factor, that of its dummy columns: the level of most rows if there is one, and otherwise the reference."""
    if each.levels is not None:
        shares = np.bincount(values, weights) / weights.sum()
        return int(shares.argmax()) if shares.max() > 0.5 else each.reference
    x = values[~np.isnan(values)]
    weights = weights[~np.isnan(values)]
    low, high = (np.quantile(sign * x, 0.5, weights=weights, method="inverted_cdf") for sign in (1, -1))
    return float(low - high) / 2


def _given(design: Design, inputs: Sequence[Input], atexog: Any) -> dict[Input, Any]:
    if not isinstance(atexog, Mapping | None):
        raise EERMError(f"atexog must be a dict of values by name, such as {{'age': 50}}; got {atexog!r}.")
    found = {}
    names = design.features.names
    for key, value in (atexog or {}).items():
        by_position = (
            arguments.is_whole(key) and 0 <= key < len(names) and key not in design.features.variables
        )
        name = names[key] if by_position else str(key)
        each = find_input(design, inputs, name)
        reads = [each.name] if each.number is None else design.evaluated[each.number].expression.columns()
        if each.name != name and not (each.levels and name in reads):  # log(x) = 2 does not mean x = 2
            raise EERMError(f"atexog cannot set {name}. Give a value of {each.name}.")
        found[each] = arguments.number(f"atexog[{key!r}]", value) if each.levels is None else each.code(value)
    return found
