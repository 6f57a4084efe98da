"""How several rules and a default come to one prediction: by the first that applies, by a vote, or by a sum.

Each way is one object. It predicts, says which rows count for each rule, tells a reader how to do the same by
hand, and writes the same in SQL. The fourth way, a card, has a file of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import SqlWriter
from eermstat.rules.language.outcomes import Effect, Outcome, spell_outcome
from eermstat.rules.language.spelling import spell_number

FROM_THE_TOP = "Read from the top: the first rule that applies decides."
VOTERS = 3  # for each outcome, as in CPAR (Yin and Han, 2003)
DIGITS = 12  # to which mean weights are compared, so that a tie is a tie


def strength(ballots: Iterable[tuple[Mask, float]], n: int) -> Floats:
    """In each row, the mean weight of the best few rules that cover it, or -inf if none does."""
    total = np.zeros(n)
    voters = np.zeros(n, dtype=np.int8)
    for covered, weight in sorted(ballots, key=lambda ballot: -ballot[1]):
        counted = covered & (voters < VOTERS)
        total += weight * counted
        voters += counted
    return np.where(voters, np.round(total / np.maximum(voters, 1), DIGITS), -np.inf)


def vote(strengths: Sequence[Floats]) -> list[Mask]:
    """The rows in which each outcome is the strongest. A tie goes to the first."""
    best = reduce(np.maximum, strengths, np.array(-np.inf))
    undecided = best > -np.inf
    won = []
    for own in strengths:
        won.append(undecided & (own == best))
        undecided = undecided ^ won[-1]
    return won


def chosen(outcomes: Sequence[Any], default: Level, places: Ints) -> np.ndarray:
    """The outcome at each place, where -1 is the default."""
    choices = [*outcomes, default]
    return np.array(choices, dtype=object if any(isinstance(c, str) for c in choices) else None)[places]


def sql_case(tests: Sequence[str], outcomes: Sequence[Any], default: Level, writer: SqlWriter) -> str:
    branches = [
        f"  WHEN {test}\n    THEN {writer.literal(outcome)}\n" for test, outcome in zip(tests, outcomes)
    ]
    return (
        f"CASE\n{''.join(branches)}  ELSE {writer.literal(default)}\nEND"
        if branches
        else writer.literal(default)
    )


def sql_within(number: str, limits: tuple[float, float] | None, writer: SqlWriter) -> str:
    if limits is None:
        return f"({number})"
    low, high = map(writer.literal, limits)
    return f"CASE\nWHEN {number}\n  < {low} THEN {low}\nWHEN {number}\n  > {high} THEN {high}\nELSE {number}\nEND"


def limits_in_words(limits: tuple[float, float] | None, noun: str) -> str:
    if limits is None:
        return ""
    low, high = map(spell_number, limits)
    return f" A {noun} below {low} counts as {low}, and one above {high} as {high}."


@dataclass(frozen=True)
class Combination(ABC):
    """Rules and a default, with the way in which they come to a prediction."""

    rules: Sequence[Clause]
    default: Level
    name: ClassVar[str]  # as in ``combine=``
    fallback: ClassVar[str] = "otherwise"  # when the `start` counts, or "always"
    is_ordered: ClassVar[bool] = False  # whether a rule shuts out those after it

    @property
    def start(self) -> Outcome:
        """The outcome of "rule 0", which stands beside the rules in answers to questions."""
        return self.default

    def claims(self) -> list[Clause]:
        """Each rule with an outcome that decisions can bear out."""
        return list(self.rules)

    @abstractmethod
    def predict(self, cells: Cells) -> np.ndarray:
        """The outcome for each row."""

    def reach(self, cells: Cells) -> list[Mask]:
        """For each rule, the rows in which it has a say."""
        return [rule.holds(cells) for rule in self.rules]

    @abstractmethod
    def reading(self) -> str:
        """The sentence that tells a reader how to get the same outcome by hand."""

    @abstractmethod
    def sql(self, writer: SqlWriter) -> str:
        """The prediction as an SQL expression."""


class FirstMatch(Combination):
    """An ordered list: the first rule that applies decides."""

    name = "first"
    is_ordered = True

    def _places(self, cells: Cells) -> Ints:
        places = np.full(len(cells), -1)
        for place in reversed(range(len(self.rules))):
            places[self.rules[place].holds(cells)] = place
        return places

    def predict(self, cells: Cells) -> np.ndarray:
        return chosen([rule.outcome for rule in self.rules], self.default, self._places(cells))

    def reach(self, cells: Cells) -> list[Mask]:
        places = self._places(cells)
        return [places == place for place in range(len(self.rules))]

    def reading(self) -> str:
        return f"{FROM_THE_TOP} Where no rule applies, the outcome is {spell_outcome(self.default)}."

    def sql(self, writer: SqlWriter) -> str:
        tests = [rule.sql(writer) for rule in self.rules]
        return sql_case(tests, [rule.outcome for rule in self.rules], self.default, writer)


class Vote(Combination):
    """The outcome whose best few rules have the highest mean weight. A tie goes to the first listed."""

    name = "vote"

    def _sides(self) -> dict[Any, list[tuple[int, float]]]:
        """For each outcome, the places and weights of its rules, from the heaviest."""
        sides: dict[Any, list[tuple[int, float]]] = {}
        for place, rule in enumerate(self.rules):
            sides.setdefault(rule.outcome, []).append((place, 1.0 if rule.weight is None else rule.weight))
        return {outcome: sorted(side, key=lambda pair: -pair[1]) for outcome, side in sides.items()}

    def predict(self, cells: Cells) -> np.ndarray:
        sides = self._sides()
        covers = self.reach(cells)
        winner = np.full(len(cells), -1)
        strengths = [strength(((covers[i], w) for i, w in side), len(cells)) for side in sides.values()]
        for place, rows in enumerate(vote(strengths)):
            winner[rows] = place
        return chosen(list(sides), self.default, winner)

    def reading(self) -> str:
        otherwise = f"Where no rule applies, the outcome is {spell_outcome(self.default)}."
        if len(self._sides()) < 2:
            return otherwise
        return (
            f"{otherwise} Where rules disagree, the outcome whose best three rules have the highest mean "
            "weight wins, and a tie goes to the outcome that has the lowest rule number."
        )

    def sql(self, writer: SqlWriter) -> str:
        tests = [rule.sql(writer) for rule in self.rules]
        sides = self._sides()
        if len(sides) < 2 or len({rule.weight for rule in self.rules}) < 2:
            places = [place for side in sides.values() for place, _ in side]
            return sql_case(
                [tests[i] for i in places], [self.rules[i].outcome for i in places], self.default, writer
            )
        means = [_sql_strength([(tests[i], weight) for i, weight in side]) for side in sides.values()]
        wins = []
        for place, mean in enumerate(means):
            # An outcome that no rule votes for has a NULL mean, and loses to any other.
            beats = [f"COALESCE({mean} - {later}, 0) >= 0" for later in means[place + 1 :]]
            wins.append("\n    AND ".join([f"{mean} IS NOT NULL", *beats]))
        return sql_case(wins, list(sides), self.default, writer)


def _sql_strength(ballots: Sequence[tuple[str, float]]) -> str:
    """`strength` in SQL, for tests and their weights from the heaviest."""
    applies = [f"CASE WHEN {test} THEN 1 ELSE 0 END" for test, _ in ballots]
    counted = [
        one if i < VOTERS else f"CASE WHEN {' + '.join(applies[:i])} < {VOTERS} THEN {one} ELSE 0 END"
        for i, one in enumerate(applies)
    ]
    total = " + ".join(f"{float(weight)!r} * {one}" for one, (_, weight) in zip(counted, ballots))
    return f"ROUND(({total}) / NULLIF({' + '.join(counted)}, 0), {DIGITS})"


@dataclass(frozen=True)
class Sum(Combination):
    """The default, plus the amount of every rule that applies, kept within ``limits``.

    A rule that gives a plain number, and adds nothing, takes the default's place.
    """

    limits: tuple[float, float] | None = None
    name = "sum"
    fallback = "always"

    def _start(self) -> Vote:
        return Vote([rule for rule in self.rules if not isinstance(rule.outcome, Effect)], self.default)

    def predict(self, cells: Cells) -> np.ndarray:
        total = self._start().predict(cells)
        for rule in self.rules:
            if isinstance(rule.outcome, Effect):
                total = total + rule.outcome.amount * rule.holds(cells)
        return total if self.limits is None else total.clip(*self.limits)

    def reading(self) -> str:
        adding = f"Start from {spell_outcome(self.default)}, and add the amount of every rule that applies."
        return adding + limits_in_words(self.limits, "total")

    def sql(self, writer: SqlWriter) -> str:
        total = self._start().sql(writer)
        for rule in self.rules:
            if isinstance(rule.outcome, Effect):
                total += f"\n  + CASE WHEN {rule.sql(writer)} THEN {writer.literal(rule.outcome.amount)} ELSE 0 END"
        return sql_within(total, self.limits, writer)
