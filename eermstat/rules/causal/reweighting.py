"""The effect of meeting a rule, estimated from records by augmented inverse propensity weighting.

With T for meeting the rule, e = P(T | confounders), and m1 and m0 the mean outcome given the confounders
inside and outside the rule, the effect is the mean of

    m1 - m0 + T (y - m1) / e - (1 - T) (y - m0) / (1 - e).

It is right if either e or the two means are, and its variance is that of these terms.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import Seed, choice, generator, share
from eermstat.report import Facts, Note, Summary, Table
from eermstat.rules.blackbox.people import people_of
from eermstat.rules.blackbox.table_space import Feature, TableSpace
from eermstat.rules.causal.arguments import columns_of, names, response, select
from eermstat.rules.causal.confounders import Confounders
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.clause import Clause, tidy
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.typos import check_levels, check_outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EDGE = 0.02  # a propensity nearer than this to 0 or 1 leaves a row with no counterpart
FEWEST = 10  # rows on each side of the rule
TARGETS = {
    "all": "rows",
    "covered": "rows that the rule covers",
    "overlap": "rows, weighted towards those in doubt",
}
DESCRIBED = 0.5  # the Jaccard index at which conditions count as a description of the rows left out
BREVITY = 0.05  # what a second condition must add to that index
SIDES = ["covered", "not covered"]


class NoOverlapError(DataError):
    """The rows inside and outside a rule have too little in common to be compared."""


@dataclass(frozen=True, repr=False, eq=False)
class CausalEffect:
    """The answer of `Rule.effect`. It prints as its `summary`.

    Attributes
    ----------
    raw : float
        The share with the outcome (or the mean decision) inside the rule, less that outside it.
    effect, se, low, high, p_value : float
        The same difference after reweighting, with its standard error, 95% interval and test.
    averaged_over : str
        The rows whose mean effect that is: those of the ``target`` that have a counterpart on the other side.
    bounds : (float, float)
        What the effect on all the target's rows can be, whatever it is on those left out, by the estimate.
    left_out : str or None
        Conditions that describe most of the rows left out, with counts, if any do.
    overlap : DataFrame
        For each side: its rows, those with a counterpart, their effective number, and their propensities.
    balance : DataFrame
        For each confounder, the standardised distance between the sides, before and after reweighting.
    propensity, weights, covered : Series
        For each row: its chance of meeting the rule, its weight, and whether it does meet it.

    Examples
    --------
    >>> from eermstat import rules
    >>> rng = np.random.default_rng(0)
    >>> people = pd.DataFrame({"age": rng.integers(18, 80, 1000)})
    >>> people["rents"] = rng.random(1000) > people["age"] / 90
    >>> found = rules.parse("rents = True -> True").effect(people, rng.random(1000) > people["age"] / 90)
    >>> found.raw > 0.1, found.low < 0 < found.high
    (True, True)
    """

    rule: Clause
    target: str
    raw: float
    effect: float
    se: float
    bounds: tuple[float, float]
    left_out: str | None
    overlap: pd.DataFrame
    balance: pd.DataFrame
    propensity: pd.Series
    weights: pd.Series
    covered: pd.Series

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval that misses the effect with probability ``alpha``."""
        half = NormalDist().inv_cdf(1 - share("alpha", alpha) / 2) * self.se
        return self.effect - half, self.effect + half

    @property
    def low(self) -> float:
        return self.conf_int()[0]

    @property
    def high(self) -> float:
        return self.conf_int()[1]

    @property
    def p_value(self) -> float:
        return math.erfc(abs(self.effect) / self.se / math.sqrt(2)) if self.se else float(self.effect == 0)

    @property
    def kept(self) -> float:
        """The share of the rows that have a counterpart on the other side, and so enter the estimate."""
        return float((self.weights > 0).mean())

    @property
    def _counts(self) -> tuple[int, int]:
        """The target's rows that enter the estimate, and all of them."""
        wanted = self.weights[self.covered.to_numpy()] if self.target == "covered" else self.weights
        return int((wanted > 0).sum()), len(wanted)

    @property
    def averaged_over(self) -> str:
        kept, n = self._counts
        return (
            f"all {n:,} {TARGETS[self.target]}" if kept == n else f"{kept:,} of {n:,} {TARGETS[self.target]}"
        )

    def _trimming(self) -> list[Note]:
        kept, n = self._counts
        if kept == n:
            return []
        who = f" {self.left_out}" if self.left_out else ""
        return [
            Note(
                f"The other {n - kept:,} rows have no counterpart on the other side, and are left out.{who} Whatever "
                f"the effect on them, that on all {n:,} lies between {self.bounds[0]:.3g} and {self.bounds[1]:.3g}, "
                "sampling error aside."
            )
        ]

    def summary(self) -> Summary:
        """The estimate and its diagnostics, as text, HTML, LaTeX or Markdown."""
        facts = [
            ("Raw difference", self.raw),
            ("Reweighted effect", self.effect),
            ("Standard error", self.se),
            ("95% interval", self.conf_int()),
            ("Rows with a counterpart", f"{self.kept:.1%}"),
            ("Averaged over", self.averaged_over),
        ]
        caveat = "The effect is causal only if these columns hold every common cause, and no consequence, of"
        return Summary(
            f"Effect of {Clause(self.rule.conditions, self.rule.outcome)}",
            [
                Facts("", facts),
                *self._trimming(),
                Table("Overlap", self.overlap, formats={"effective": ".0f"}),
                Table(
                    "Balance: standardised distances",
                    self.balance,
                    formats=dict.fromkeys(self.balance, ".3f"),
                ),
                Note(f"{caveat} meeting the rule."),
            ],
        )

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw how the propensities of the two sides overlap."""
        from eermstat.report import plots

        edges = np.linspace(0, 1, 21)
        sides = zip(SIDES, (self.covered, ~self.covered))
        shares = {side: np.histogram(self.propensity[rows], edges)[0] / rows.sum() for side, rows in sides}
        centres = pd.Series(edges[1:] - 0.025, name="chance of meeting the rule")
        return plots.lines(centres, pd.DataFrame(shares), ylabel="share of the rows", ax=ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _imbalance(cells: Cells, name: str, inside: Mask, weights: Floats) -> list[float]:
    """The distance of the means in pooled deviations, before and after; for levels, that of the worst one."""
    feature, codes = Feature.learn(name, cells.column(name))
    values = feature.numbers
    finite = np.isfinite(values)
    sides = [np.bincount(codes, w * side) for w in (1.0, weights) for side in (inside, ~inside)]
    if feature.numeric and all(side[finite].any() for side in sides):
        means = np.array([[np.average(values[finite], weights=side[finite])] for side in sides])
        variances = [np.average((values[finite] - means[i]) ** 2, weights=sides[i][finite]) for i in (0, 1)]
    else:
        means = np.array([side / side.sum() for side in sides])
        variances = list(means[:2] * (1 - means[:2]))
    spread = np.sqrt(sum(variances) / 2)
    gaps = (means[::2] - means[1::2]) / np.where(spread > 0, spread, np.inf)
    return np.abs(gaps).max(axis=1).tolist()


def _overlap(propensity: Floats, weights: Floats) -> dict[str, float]:
    low, median, high = np.quantile(propensity, [0, 0.5, 1])
    effective = weights.sum() ** 2 / (weights @ weights or 1)
    kept = int(np.count_nonzero(weights))
    return {
        "n": len(weights),
        "kept": kept,
        "effective": effective,
        "min": low,
        "median": median,
        "max": high,
    }


def _require_overlap(rule: Clause, inside: Ints, outside: Ints, which: str) -> None:
    """``inside`` and ``outside`` are the person in each row of the two sides."""
    if min(len(np.unique(inside)), len(np.unique(outside))) < FEWEST:
        raise NoOverlapError(
            f"{len(inside)} rows meet '{rule.premise}' and {len(outside)} do not{which}; "
            f"an effect needs {FEWEST} people on each side."
        )


def _bounds(estimate: float, y: Floats, inside: Mask, kept: Mask, mass: Floats) -> tuple[float, float]:
    """Manski's bounds: a row left out shows one of its outcomes, and the other may be any that occurs."""
    least = np.where(inside, y - y.max(), y.min() - y)
    low, high = (
        np.average(np.where(kept, estimate, end), weights=mass) for end in (least, least + np.ptp(y))
    )
    return float(low), float(high)


def _description(cells: Cells, columns: list[str], left_out: Mask, wanted: Mask) -> str | None:
    """A sentence with up to two conditions that pick out the ``wanted`` rows that are left out, if any do."""
    marked = left_out[wanted]
    if not columns or marked.sum() < FEWEST:
        return None
    rows = Cells(select(cells, columns).frame[wanted])
    target = (marked - marked.mean()) / marked.std()
    covers = {c: c.holds(rows) for c in TableSpace(rows.frame).conditions(rows, target[None]) if c.size <= 3}

    def likeness(conditions: tuple[Condition, ...]) -> float:
        covered = np.all([covers[c] for c in conditions], axis=0)
        return (covered & marked).sum() / (covered | marked).sum() - BREVITY * len(conditions)

    first = max(((c,) for c in covers), key=likeness, default=())
    best = max([first, *((*first, c) for c in covers)], key=likeness) if first else ()
    if not best or likeness(best) < DESCRIBED:
        return None
    rule = Clause(tidy(best))
    covered = rule.holds(rows)
    left = (covered & marked).sum()
    kept = (covered & ~marked).sum()
    return f"Of them {left:,} meet {rule.premise}, as do {kept:,} of those kept."


def effect(
    rule: Clause,
    data: Any,
    decisions: Any,
    confounders: Iterable[str] | str | None = None,
    target: str = "all",
    random_state: Seed = 0,
    strict: bool = True,
    groups: Any = None,
) -> CausalEffect:
    """The augmented, propensity-weighted difference, with the variance of its influence function."""
    target = choice("target", target, TARGETS)
    cells = Cells.of(data)
    own = columns_of([rule])
    decided = as_decisions(decisions, cells.frame.index)
    check_levels(rule.conditions, cells)
    check_outcome(rule.outcome, decided, strict)
    y = response(rule, decided)
    inside = rule.holds(cells)
    people = people_of(groups, cells)
    label = groups if isinstance(groups, str) else None
    adjusted = (
        [n for n in names(cells.frame) if n not in [*own, label]]
        if confounders is None
        else names(confounders)
    )
    if shared := [name for name in adjusted if name in own]:
        raise EERMError(f"column {shared[0]!r} is part of the rule, so it cannot be a confounder of it.")
    _require_overlap(rule, people[inside], people[~inside], "")

    model = Confounders(cells, adjusted, people, generator(random_state))
    e = model.propensity(inside)
    # A rule that few rows meet has small propensities everywhere, so the edges shrink with its coverage.
    low, high = (min(EDGE, side / 5) for side in (inside.mean(), 1 - inside.mean()))
    kept = (low <= e) & (e <= 1 - high)
    advice = ", once those are left out whose side the confounders all but decide"
    _require_overlap(rule, people[kept & inside], people[kept & ~inside], advice)
    bounded = np.clip(e, low, 1 - high)
    # Each target tilts the population by a function of the propensity, and the estimate by its slope.
    tilts: dict[str, tuple[Any, Any]] = {
        "all": (1.0, 0.0),
        "covered": (bounded, 1.0),
        "overlap": (bounded * (1 - bounded), 1 - 2 * bounded),
    }
    tilt, slope = tilts[target]
    weights = kept * tilt / np.where(inside, bounded, 1 - bounded)
    mass = kept * (tilt + slope * (inside - bounded))
    with_rule = model.predict(y, inside)
    without = model.predict(y, ~inside)
    scores = mass * (with_rule - without) + weights * np.where(inside, y - with_rule, without - y)
    estimate = scores.sum() / mass.sum()
    variance = np.sum(np.bincount(people, scores - mass * estimate) ** 2)
    if np.isin(y, (0, 1)).all():
        # The few heavy rows may by luck show no surprise, so the variance that the model expects is a floor.
        chance = np.where(inside, with_rule, without)
        variance = max(variance, weights**2 @ (chance * (1 - chance)))

    index = cells.frame.index
    wanted = inside | (target != "covered")
    return CausalEffect(
        rule,
        target,
        float(y[inside].mean() - y[~inside].mean()),
        float(estimate),
        float(np.sqrt(variance) / mass.sum()),
        _bounds(float(estimate), y, inside, kept, wanted * (tilt if target == "overlap" else 1.0)),
        _description(cells, adjusted, ~kept, wanted),
        pd.DataFrame([_overlap(e[side], weights[side]) for side in (inside, ~inside)], index=SIDES),
        pd.DataFrame(
            [_imbalance(cells, n, inside, weights) for n in adjusted], adjusted, ["before", "after"]
        ),
        pd.Series(e, index, name="propensity"),
        pd.Series(weights, index, name="weight"),
        pd.Series(inside, index, name="covered"),
    )
