"""What a rule says: if these conditions all hold, this outcome follows.

Users hold a `Rule`, which adds the questions that need later stages, such as its causal effect.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import plain_scalar
from eermstat.rules.language.cells import Cells, Mask, to_numbers
from eermstat.rules.language.conditions import Condition, SqlWriter
from eermstat.rules.language.decisions import agree, as_decisions
from eermstat.rules.language.measures import association, contrast, fisher, welch
from eermstat.rules.language.outcomes import Band, Effect, Outcome, Points, spell_outcome
from eermstat.rules.language.spelling import spell_number
from eermstat.rules.language.typos import check_levels, check_outcome


def tidy(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """The same conjunction with one condition for each subject, and each column's conditions together."""
    joined: dict[Hashable, Condition] = {}
    for condition in conditions:
        earlier = joined.get(condition.subject)
        joined[condition.subject] = condition if earlier is None else earlier.narrow(condition)
    places = list(dict.fromkeys(condition.columns for condition in joined.values()))
    return tuple(sorted(joined.values(), key=lambda c: (places.index(c.columns), c.upper)))


@dataclass(frozen=True, repr=False)
class Clause:
    """Conditions, an outcome and a weight: a `Rule` without the questions that can be asked of it."""

    conditions: tuple[Condition, ...]
    outcome: Outcome | None = None
    weight: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "conditions", tuple(self.conditions))
        if not isinstance(self.outcome, Effect | Band | None):
            object.__setattr__(self, "outcome", plain_scalar(self.outcome))

    @property
    def size(self) -> int:
        """The number of conditions, where each listed level and each term of a sum counts as one."""
        return sum(condition.size for condition in self.conditions)

    @property
    def premise(self) -> str:
        """The conditions as text."""
        return " and ".join(map(str, self.conditions)) or "always"

    def holds(self, cells: Cells) -> Mask:
        """`covers` as a bare array, for rows that are already read."""
        covered = np.ones(len(cells), dtype=bool)
        for condition in self.conditions:
            covered &= condition.holds(cells)
        return covered

    def sql(self, writer: SqlWriter) -> str:
        """The SQL test that is true where every condition holds."""
        return " AND ".join(condition.sql(writer) for condition in self.conditions) or "1 = 1"

    def covers(self, frame: Any) -> pd.Series:
        """Whether each row of ``frame`` meets every condition."""
        cells = Cells.of(frame)
        return pd.Series(self.holds(cells), index=cells.frame.index, name="covered")

    def measures(self, frame: Any, decisions: Any) -> pd.Series:
        """Coverage, support, confidence and its 95% interval, lift, mutual information and Fisher's test.

        A rule that adds an amount has the mean and deviation of the decisions that it covers, their
        difference from the rest, and Welch's test. The p-value holds only on rows that took no part in
        finding the rule.
        """
        if self.outcome is None:
            raise EERMError(f"the rule '{self}' has no outcome to measure; end it with '-> outcome'.")
        if isinstance(self.outcome, Points):
            raise EERMError(
                f"points mean nothing without their card; for '{self}', see the summary's table()."
            )
        cells = Cells.of(frame)
        covered = self.holds(cells)
        decided = as_decisions(decisions, cells.frame.index)
        check_levels(self.conditions, cells)
        check_outcome(self.outcome, decided)
        if isinstance(self.outcome, Effect):
            values = to_numbers(decided)
            return pd.Series({**contrast(covered, values), "p_value": welch(covered, values)})
        agrees = agree(decided, self.outcome)
        return pd.Series({**association(covered, agrees), "p_value": fisher(covered, agrees)})

    def merge(self, other: "Clause") -> Self:
        """The least general rule that covers whatever this rule or ``other`` covers."""
        if self.outcome != other.outcome:
            raise EERMError(f"rules for {self.outcome!r} and {other.outcome!r} cannot be merged.")
        theirs = {condition.subject: condition for condition in tidy(other.conditions)}
        wide = (mine.widen(theirs[mine.subject]) for mine in tidy(self.conditions) if mine.subject in theirs)
        return type(self)(tuple(condition for condition in wide if condition is not None), self.outcome)

    def __str__(self) -> str:
        outcome = "" if self.outcome is None else f" -> {spell_outcome(self.outcome)}"
        weight = "" if self.weight is None else f" (weight {spell_number(self.weight)})"
        return self.premise + outcome + weight

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"
