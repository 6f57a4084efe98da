"""How closely a summary's predictions follow the black box, beside a constant; and the table of its rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import Level
from eermstat.multiplicity import holm
from eermstat.rules.blackbox.records import Records
from eermstat.rules.language.cells import Floats, Ints, Mask, to_numbers
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.decisions import agree, ordered_levels, ranks
from eermstat.rules.language.measures import association, contrast, fisher, welch, wilson
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.summary.options import ClassWeight

CLASS_COLUMNS = ["outcome", "n", "fidelity", "precision"]
FIDELITY_NAMES = {"classification": "fidelity", "ordinal": "ordinal error", "regression": "R-squared"}


@dataclass(frozen=True)
class Agreement:
    """For each row, the loss of the rules and that of the best constant; and the row's person.

    A loss is a weighted error, a weighted distance in ranks, or a squared error. Their total is divided by that
    of ``unit``: the weights, or for R-squared the constant's losses.
    """

    task: str
    loss: Floats
    constant: Floats
    unit: Floats
    people: Ints

    @classmethod
    def of(
        cls,
        predicted: pd.Series,
        decisions: pd.Series,
        task: str,
        levels: Sequence[Level],
        class_weight: ClassWeight = None,
        people: Ints | None = None,
    ) -> "Agreement":
        people = np.arange(len(decisions)) if people is None else people
        if decisions.empty:
            return cls(task, np.empty(0), np.empty(0), np.empty(0), people)
        if task == "regression":
            values = to_numbers(decisions)
            spread = (values - values.mean()) ** 2 * (np.ptp(values) > 0)
            return cls(task, (values - to_numbers(predicted)) ** 2, spread, spread, people)
        seen = list(levels) if task == "ordinal" else ordered_levels(decisions, task)
        actual = ranks(decisions, seen)
        weights = _class_weights(class_weight, seen, np.bincount(actual, minlength=len(seen)))[actual]
        totals = np.bincount(actual, weights)
        if task == "ordinal":
            median = np.searchsorted(totals.cumsum(), totals.sum() / 2)
            loss, constant = np.abs(ranks(predicted, seen) - actual), np.abs(median - actual)
        else:
            if len(seen) > 1 and not any(agree(decisions, level).any() for level in levels):
                raise DataError(
                    f"the decisions {seen[:5]} are none of the summary's outcomes {list(levels)[:5]}."
                )
            right = np.any([agree(predicted, level) & (actual == i) for i, level in enumerate(seen)], axis=0)
            loss, constant = ~right, actual != totals.argmax()
        return cls(task, weights * loss, weights * constant, weights, people)

    def _score(self, loss: Floats) -> float:
        if not self.unit.any():
            return 1.0 if len(loss) and not loss.any() else np.nan
        mean = loss.sum() / self.unit.sum()
        return float(mean if self.task == "ordinal" else (self.unit.sum() - loss.sum()) / self.unit.sum())

    @property
    def fidelity(self) -> float:
        """The share of decisions matched; the mean distance in ranks; or R-squared."""
        return self._score(self.loss)

    @property
    def baseline(self) -> float:
        """The same for the best constant."""
        return self._score(self.constant)

    @property
    def loses(self) -> bool:
        """Whether the rules do no better than the constant. Where both make no error, they do not lose."""
        return bool(self.loss.any() and self.loss.sum() >= self.constant.sum() * (1 - 1e-12))

    def interval(self) -> tuple[float, float]:
        """A 95% interval for how much better the rules do than the constant, with people as the observations.

        It is that of a ratio of sums. As Agresti and Min (2005) do for paired proportions, it adds half a person
        whom only the rules get right and half a one whom only the constant does, so that it holds with few errors.
        """
        from scipy.special import stdtrit

        people = np.unique(self.people, return_inverse=True)[1]
        gains, units = np.bincount(people, self.constant - self.loss), np.bincount(people, self.unit)
        if len(gains) < 2 or not units.any():
            return np.nan, np.nan
        gain = gains.sum() / units.sum()
        added = 0 if self.task == "regression" else units @ units / units.sum()
        variance = np.sum((gains - gain * units) ** 2) * len(gains) / (len(gains) - 1) + added**2
        half = stdtrit(len(gains) - 1, 0.975) * np.sqrt(variance) / units.sum()
        return float(gain - half), float(gain + half)


def _class_weights(class_weight: ClassWeight, levels: Sequence[Level], counts: Ints) -> Floats:
    if isinstance(class_weight, Mapping):
        return np.array([class_weight.get(level, 1.0) for level in levels])
    return np.ones(len(levels)) if class_weight is None else 1 / np.maximum(counts, 1)


def by_class(predicted: pd.Series, decisions: pd.Series, levels: Sequence[Level]) -> pd.DataFrame:
    """For each class: its rows, the share of them that the rules match, and the rules' precision."""
    rows = []
    for level in levels:
        actual, claimed = agree(decisions, level), agree(predicted, level)
        recall, precision = association(actual, claimed), association(claimed, actual)
        rows.append((level, recall["n"], recall["confidence"], precision["confidence"]))
    return pd.DataFrame(rows, columns=CLASS_COLUMNS)


def describe(rule: Clause, covered: Mask, decisions: pd.Series, task: str) -> dict[str, float]:
    """The rule's measures, without a test."""
    if task == "regression":
        return contrast(covered, to_numbers(decisions))
    return association(covered, agree(decisions, rule.outcome))  # type: ignore[arg-type]


def describe_all(
    rules: Sequence[Clause], covers: Iterable[Mask], decisions: pd.Series, task: str
) -> pd.DataFrame:
    """`describe` for many rules, a row for each."""
    if task == "regression":
        return pd.DataFrame(map(partial(contrast, values=to_numbers(decisions)), covers))
    agrees = cache(partial(agree, decisions))
    return pd.DataFrame(association(covered, agrees(rule.outcome)) for rule, covered in zip(rules, covers))


def listing(rules: Sequence[Clause]) -> pd.DataFrame:
    """One row for each rule, numbered from 1, with all that `predict` uses."""
    table = pd.DataFrame(
        {
            "rule": [rule.premise for rule in rules],
            "outcome": [float(r.outcome) if isinstance(r.outcome, Effect) else r.outcome for r in rules],
            "size": [rule.size for rule in rules],
        },
        index=pd.RangeIndex(1, len(rules) + 1),
    )
    if any(rule.weight is not None for rule in rules):
        table["weight"] = [1.0 if rule.weight is None else rule.weight for rule in rules]
    return table


def measure(rules: Sequence[Clause], covers: Sequence[Mask], records: Records, task: str) -> pd.DataFrame:
    """Each rule's measures on the rows in its cover, and its test on held-out rows, adjusted across the rules.

    Rows of one person are not independent. So a test takes one row of each, and an interval counts people.
    """
    table = describe_all(rules, covers, records.decisions, task).set_axis(pd.RangeIndex(1, len(rules) + 1))
    held_out = np.flatnonzero(records.held_out)
    tested = held_out[np.unique(records.people[held_out], return_index=True)[1]]
    if task == "regression":
        values = to_numbers(records.decisions)[tested]
        p_values = [welch(covered[tested], values) for covered in covers]
    elif rules:
        agrees = cache(partial(agree, records.decisions))
        pairs = [(covered, agrees(rule.outcome)) for rule, covered in zip(rules, covers)]
        people = np.array([np.count_nonzero(np.bincount(records.people[covered])) for covered in covers])
        table["confidence_low"], table["confidence_high"] = wilson(
            table["confidence"].fillna(0) * people, people
        )
        table["held_out_confidence"] = [association(a[held_out], b[held_out])["confidence"] for a, b in pairs]
        p_values = [fisher(a[tested], b[tested]) if len(tested) else np.nan for a, b in pairs]
    else:
        p_values = []
    return table.assign(p_value=np.array(p_values, float), p_adjusted=holm(p_values))
