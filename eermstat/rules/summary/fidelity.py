"""How closely a summary's predictions follow the black box, beside a constant; and the table of its rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from eermstat.inputs.levels import Level
from eermstat.multiplicity import holm
from eermstat.rules.blackbox.records import Records
from eermstat.rules.language.cells import Floats, Ints, Mask, to_numbers
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.decisions import agree
from eermstat.rules.language.measures import association, wilson
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.tasks import DecisionTask, Losses

CLASS_COLUMNS = ["outcome", "n", "fidelity", "precision"]


@dataclass(frozen=True)
class Agreement:
    """How the rules and the best constant do on some rows, each of which belongs to one of the ``people``."""

    task: DecisionTask
    losses: Losses
    people: Ints

    def _score(self, loss: Floats) -> float:
        unit = self.losses.unit.sum()
        if not unit:
            return 1.0 if len(loss) and not loss.any() else np.nan
        return float((unit - loss.sum()) / unit if self.task.fidelity_is_share else loss.sum() / unit)

    @property
    def fidelity(self) -> float:
        """The share of decisions matched; the mean distance in ranks; or R-squared."""
        return self._score(self.losses.rules)

    @property
    def baseline(self) -> float:
        """The same for the best constant."""
        return self._score(self.losses.constant)

    @property
    def loses(self) -> bool:
        """Whether the rules do no better than the constant. Where both make no error, they do not lose."""
        return bool(
            self.losses.rules.any() and self.losses.rules.sum() >= self.losses.constant.sum() * (1 - 1e-12)
        )

    def against(self, other: "Agreement") -> "Agreement":
        """The same, with ``other`` rules on the same rows in the place of the constant."""
        return replace(self, losses=self.losses._replace(constant=other.losses.rules))

    def interval(self) -> tuple[float, float]:
        """A 95% interval for how much better the rules do than the constant, with people as the observations.

        It is that of a ratio of sums. As Agresti and Min (2005) do for paired proportions, it adds half a person
        whom only the rules get right and half a one whom only the constant does, so that it holds with few errors.
        """
        from scipy.special import stdtrit

        people = np.unique(self.people, return_inverse=True)[1]
        gains = np.bincount(people, self.losses.constant - self.losses.rules)
        units = np.bincount(people, self.losses.unit)
        if len(gains) < 2 or not units.any():
            return np.nan, np.nan
        gain = gains.sum() / units.sum()
        added = self.task.pseudo_gain(units)
        variance = np.sum((gains - gain * units) ** 2) * len(gains) / (len(gains) - 1) + added**2
        half = stdtrit(len(gains) - 1, 0.975) * np.sqrt(variance) / units.sum()
        return float(gain - half), float(gain + half)


def by_class(predicted: pd.Series, decisions: pd.Series, levels: Sequence[Level]) -> pd.DataFrame:
    """For each class: its rows, the share of them that the rules match, and the rules' precision."""
    rows = []
    for level in levels:
        actual = agree(decisions, level)
        claimed = agree(predicted, level)
        recall = association(actual, claimed)
        precision = association(claimed, actual)
        rows.append((level, recall["n"], recall["confidence"], precision["confidence"]))
    return pd.DataFrame(rows, columns=CLASS_COLUMNS)


def by_total(totals: Ints, decisions: pd.Series, levels: Sequence[Level]) -> pd.DataFrame:
    """For each total of a card: its rows, and the share of their decisions in each class, or else their mean."""
    responses: dict[str, np.ndarray] = {share_column(level): agree(decisions, level) for level in levels} or {
        "mean": to_numbers(decisions)
    }
    grouped = pd.DataFrame(responses).groupby(totals)
    return pd.concat([grouped.size().rename("n"), grouped.mean()], axis=1).rename_axis("total").reset_index()


def share_column(level: Level) -> str:
    return f"share {level}"


def describe_all(
    rules: Sequence[Clause], covers: Iterable[Mask], decisions: pd.Series, task: DecisionTask
) -> pd.DataFrame:
    """Each rule's measures on the rows in its cover, without a test."""
    response = cache(partial(task.response, decisions))
    return pd.DataFrame(
        task.describe(covered, response(rule.outcome)) for rule, covered in zip(rules, covers)
    )


def listing(rules: Sequence[Clause]) -> pd.DataFrame:
    """One row for each rule, numbered from 1, with all that `predict` uses."""
    table = pd.DataFrame(
        {
            "rule": [rule.premise for rule in rules],
            "outcome": [r.outcome.amount if isinstance(r.outcome, Effect) else r.outcome for r in rules],
            "size": [rule.size for rule in rules],
        },
        index=pd.RangeIndex(1, len(rules) + 1),
    )
    if any(rule.weight is not None for rule in rules):
        table["weight"] = [1.0 if rule.weight is None else rule.weight for rule in rules]
    return table


def measure(
    rules: Sequence[Clause], covers: Sequence[Mask], records: Records, task: DecisionTask
) -> pd.DataFrame:
    """Each rule's measures on the rows in its cover, and its test on held-out rows, adjusted across the rules.

    Rows of one person are not independent. So a test takes one row of each, and an interval counts people.
    """
    table = describe_all(rules, covers, records.decisions, task).set_axis(pd.RangeIndex(1, len(rules) + 1))
    held_out = np.flatnonzero(records.held_out)
    tested = held_out[np.unique(records.people[held_out], return_index=True)[1]]
    response = cache(partial(task.response, records.decisions))
    pairs = [(covered, response(rule.outcome)) for rule, covered in zip(rules, covers)]
    if "confidence" in table:
        people = np.array([np.count_nonzero(np.bincount(records.people[covered])) for covered in covers])
        table["confidence_low"], table["confidence_high"] = wilson(
            table["confidence"].fillna(0) * people, people
        )
        table["held_out_confidence"] = [association(a[held_out], b[held_out])["confidence"] for a, b in pairs]
    p_values = [task.p_value(a[tested], b[tested]) for a, b in pairs]
    return table.assign(p_value=np.array(p_values, float), p_adjusted=holm(p_values))
