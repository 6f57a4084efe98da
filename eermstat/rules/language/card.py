"""A card: each rule that applies adds whole points, and the total gives the outcome."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import Cells, Ints
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.combination import Combination, chosen, limits_in_words, sql_case, sql_within
from eermstat.rules.language.conditions import SqlWriter
from eermstat.rules.language.outcomes import Effect, Points, spell_outcome
from eermstat.rules.language.spelling import spell_number

ADDING = "Add up the points of every rule that applies."


class Card(Combination):
    """What cards for classes and for numbers share: the total."""

    name = "points"
    fallback = "always"

    @property
    def points(self) -> list[int]:
        return [int(rule.outcome.amount) for rule in self.rules if isinstance(rule.outcome, Points)]

    @property
    def start(self) -> Points:
        return Points(0)

    def totals(self, cells: Cells) -> Ints:
        totals = np.zeros(len(cells), dtype=np.int64)
        for rule, points in zip(self.rules, self.points):
            totals += points * rule.holds(cells)
        return totals

    @abstractmethod
    def outcomes(self, totals: Ints) -> np.ndarray:
        """The outcome of each total."""

    def predict(self, cells: Cells) -> np.ndarray:
        return self.outcomes(self.totals(cells))

    def _sql_total(self, writer: SqlWriter) -> str:
        parts = [f"CASE WHEN {r.sql(writer)} THEN {p} ELSE 0 END" for r, p in zip(self.rules, self.points)]
        return "(" + ("\n    + ".join(parts) or "0") + ")"


@dataclass(frozen=True)
class ClassCard(Card):
    """``cutoffs`` has, from the lowest, each total at which an outcome starts. Below them is the default."""

    cutoffs: Mapping[int, Level]

    def outcomes(self, totals: Ints) -> np.ndarray:
        places = np.searchsorted(list(self.cutoffs), totals, side="right") - 1
        return chosen(list(self.cutoffs.values()), self.default, places)

    def claims(self) -> list[Clause]:
        """Positive points speak for the outcome of the highest totals, and negative points for the default."""
        highest = [self.default, *self.cutoffs.values()][-1]
        return [
            Clause(r.conditions, highest if p > 0 else self.default) for r, p in zip(self.rules, self.points)
        ]

    def reading(self) -> str:
        default = spell_outcome(self.default)
        if not self.cutoffs:
            return f"{ADDING} Every total gives {default}."
        steps = [
            f"{total} or more gives {spell_outcome(o)}" for total, o in reversed(list(self.cutoffs.items()))
        ]
        return f"{ADDING} A total of {'; otherwise '.join(steps)}. A lower total gives {default}."

    def sql(self, writer: SqlWriter) -> str:
        tests = [f"{self._sql_total(writer)} >= {total}" for total in self.cutoffs]
        outcomes: list[Any] = list(self.cutoffs.values())
        return sql_case(tests[::-1], outcomes[::-1], self.default, writer)


@dataclass(frozen=True)
class NumberCard(Card):
    """The default, plus ``per_point`` for each point, kept within ``limits``."""

    per_point: float
    limits: tuple[float, float] | None = None

    def outcomes(self, totals: Ints) -> np.ndarray:
        numbers = float(self.default) + self.per_point * totals
        return numbers if self.limits is None else numbers.clip(*self.limits)

    def claims(self) -> list[Clause]:
        return [Clause(r.conditions, Effect(p * self.per_point)) for r, p in zip(self.rules, self.points)]

    def reading(self) -> str:
        number = f"The number is {spell_outcome(self.default)}, plus {spell_number(self.per_point)} for each point."
        return f"{ADDING} {number}{limits_in_words(self.limits, 'number')}"

    def sql(self, writer: SqlWriter) -> str:
        slope = writer.literal(float(self.per_point))
        number = f"{writer.literal(self.default)} + {slope} * {self._sql_total(writer)}"
        return sql_within(number, self.limits, writer)
