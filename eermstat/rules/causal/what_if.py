"""A rule's measures as a threshold moves, or a condition is dropped or added."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.progress import track
from eermstat.rules.causal.arguments import columns_of, is_condition, listed, names
from eermstat.rules.causal.reweighting import NoOverlapError, effect
from eermstat.rules.language.cells import Cells
from eermstat.rules.language.clause import Clause, tidy
from eermstat.rules.language.conditions import Condition, DateThreshold, Inequality
from eermstat.rules.language.dates import roundest_time, seconds_of
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.parser import as_clause
from eermstat.rules.language.rounding import roundest
from eermstat.rules.language.typos import check_outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEPS = 20  # thresholds tried for a condition that the user names
FEW_STEPS = 6  # and for each condition, when none is named
Choice = Condition | str


class Variant(NamedTuple):
    """A rule's ``conditions`` after one ``change`` to one ``condition``; a move has its new ``threshold``."""

    change: str
    condition: str
    threshold: float
    conditions: Sequence[Condition]


class WhatIf(pd.DataFrame):
    """The table of `Rule.what_if`: a DataFrame whose `plot` draws the answer.

    Examples
    --------
    >>> from eermstat.rules import parse
    >>> rule, ages = parse("age < 25 -> High"), pd.DataFrame({"age": [20, 24, 30, 40]})
    >>> table = rule.what_if(ages, ["High", "High", "High", "Low"], move={"age": [22, 35]})
    >>> table[["change", "threshold", "coverage"]]
      change  threshold  coverage
    0   none        NaN      0.50
    1   move       22.0      0.25
    2   move       35.0      0.75
    >>> table.plot().get_xlabel()
    'threshold of age'
    """

    def plot(self, condition: Choice | None = None, *, ax: "Axes | None" = None) -> "Axes":  # type: ignore[override]
        """Draw the measures along the threshold that moved; where other things changed, each change.

        ``condition``, a column or a condition, picks one of several thresholds that moved.
        """
        from eermstat.report import plots

        moves = self[self["change"] == "move"]
        moved = [as_clause(text).conditions[0] for text in moves["condition"].unique()]
        if condition is None and (len(moved) != 1 or len(moves) < len(self) - 1):
            labels = list(map(_label, self["change"], self["condition"], self["threshold"]))
            measure = "confidence" if "confidence" in self else "difference"
            ends = self.filter([f"{measure}_low", f"{measure}_high"])
            ax = plots.weights(self[measure].set_axis(labels), ends if ends.shape[1] else None, ax=ax)
            ax.set_xlabel(measure)
            return ax
        chosen = _threshold(moved, moved[0] if condition is None else condition)
        rows = moves[moves["condition"] == str(chosen)]
        curves = rows.filter(["confidence", "coverage", "support", "mean", "difference", "effect"])
        side, _, _ = str(chosen.but(missing=False)).rsplit(" ", 2)
        if "mean" in curves:
            curves = curves.drop(columns="coverage")
        return plots.threshold(rows["threshold"].rename(side), curves, current=chosen.value, ax=ax)


def _label(change: str, condition: str, threshold: float) -> str:
    if change == "move":
        return str(_threshold(as_clause(condition).conditions, condition).but(value=threshold))
    return "the rule as it is" if change == "none" else f"{change} {condition}"


def _matching(conditions: Sequence[Condition], choice: Choice) -> list[Condition]:
    """The conditions on a column, or those that ``choice`` spells out."""
    found = [c for c in conditions if choice in (c, str(c)) or choice in c.columns]
    if not found and isinstance(choice, str) and is_condition(choice):
        spelt = as_clause(choice).conditions
        found = list(spelt) if set(spelt) <= set(conditions) else []
    if not found:
        raise EERMError(f"{choice!r} is no column or condition among {[str(c) for c in conditions]}.")
    return found


def _threshold(conditions: Sequence[Condition], choice: Choice) -> Inequality:
    found = [c for c in _matching(conditions, choice) if isinstance(c, Inequality)]
    if len(found) != 1:
        raise EERMError(
            f"{choice!r} must name one threshold, but names {[str(c) for c in found]}. Spell out the "
            "condition to move; one that has no threshold can be dropped."
        )
    return found[0]


def _grid(rule: Clause, condition: Inequality, cells: Cells, steps: int) -> list[float]:
    """Round thresholds through the rows that meet the rest of the rule, and the threshold as it is."""
    rest = Clause(tuple(c for c in rule.conditions if c != condition))
    values = condition.total(cells)[rest.holds(cells)]
    values = values[np.isfinite(values)]
    places = np.unique(values)
    if len(places) > steps:
        rounded = roundest_time if isinstance(condition, DateThreshold) else roundest
        shares = (np.arange(1, steps + 1)[:, None] + [-0.25, 0.25]) / (steps + 1)
        places = np.array([rounded(*ends) for ends in np.quantile(values, shares, method="nearest")])
    return sorted({*places.tolist(), condition.value})


def _variants(rule: Clause, cells: Cells, move: Any, drop: Any, add: Any) -> Iterator[Variant]:
    own = rule.conditions
    steps = STEPS
    if move is None and drop is None and add is None:
        move = [c for c in own if isinstance(c, Inequality)]
        drop = own
        steps = FEW_STEPS
    yield Variant("none", "", np.nan, own)
    for choice in listed(drop):
        dropped = _matching(own, choice)
        yield Variant("drop", Clause(tuple(dropped)).premise, np.nan, [c for c in own if c not in dropped])
    for choice in listed(add):
        added = Clause((choice,)) if isinstance(choice, Condition) else as_clause(choice)
        yield Variant("add", added.premise, np.nan, tidy([*own, *added.conditions]))
    for choice in listed(move):
        moved = _threshold(own, choice)
        values = np.ravel(move[choice]) if isinstance(move, Mapping) else _grid(rule, moved, cells, steps)
        if isinstance(move, Mapping) and isinstance(moved, DateThreshold):
            values = [seconds_of(f"move[{choice!r}]", date) for date in values]
        if np.asarray(values).dtype.kind not in "iuf":
            raise EERMError(f"the thresholds for {choice!r} must be numbers, but got {values!r}.")
        for value in map(float, values):
            yield Variant(
                "move", str(moved), value, [moved.but(value=value) if c == moved else c for c in own]
            )


def what_if(
    rule: Clause,
    data: Any,
    decisions: Any,
    edits: tuple[Any, Any, Any],
    confounders: Iterable[str] | str | None,
    progress: bool,
) -> WhatIf:
    cells = Cells.of(data)
    decided = as_decisions(decisions, cells.frame.index).set_axis(cells.frame.index)
    check_outcome(rule.outcome, decided, strict=True)
    rows = []
    variants = list(_variants(rule, cells, *edits))
    for change, condition, value, conditions in track(variants, "what if", progress):
        variant = Clause(tuple(conditions), rule.outcome)
        row = {"change": change, "condition": condition, "threshold": value, "rule": variant.premise}
        row |= variant.measures(cells, decided).to_dict()
        if confounders is not None:
            try:
                found = effect(variant, cells, decided, set(names(confounders)) - set(columns_of([variant])))
                row |= {"effect": found.effect, "effect_low": found.low, "effect_high": found.high}
            except NoOverlapError:
                row |= dict.fromkeys(["effect", "effect_low", "effect_high"], np.nan)
        rows.append(row)
    return WhatIf(pd.DataFrame(rows).astype({"n": int}))
