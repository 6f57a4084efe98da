"""How rules that overlap come to one prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from eermstat.inputs.levels import Level
from eermstat.rules.language.cells import Cells, Floats, Mask
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.outcomes import Effect, spell_outcome

VOTERS = 3


def laplace(hits: float, n: float, classes: int) -> float:
    """A rule's expected accuracy, rounded as it is printed."""
    return round((hits + 1) / (n + classes), 4)


def strength(ballots: Iterable[tuple[Mask, float]], n: int) -> Floats:
    """In each row, the mean weight of the best few rules that cover it, or -inf if none does."""
    total, voters = np.zeros(n), np.zeros(n, dtype=np.int8)
    for covered, weight in sorted(ballots, key=lambda ballot: -ballot[1]):
        counted = covered & (voters < VOTERS)
        total += weight * counted
        voters += counted
    return np.where(voters, np.round(total / np.maximum(voters, 1), 12), -np.inf)


def vote(strengths: Sequence[Floats]) -> list[Mask]:
    """CPAR's vote: the rows in which each outcome is the strongest. A tie goes to the first."""
    best = reduce(np.maximum, strengths, np.array(-np.inf))
    undecided, won = best > -np.inf, []
    for own in strengths:
        won.append(undecided & (own == best))
        undecided = undecided ^ won[-1]
    return won


class Combination(ABC):
    """One way in which rules and a default come to a prediction."""

    @abstractmethod
    def predict(self, rules: Sequence[Clause], default: Level, cells: Cells) -> np.ndarray:
        """The outcome for each row."""

    @abstractmethod
    def reading(self, rules: Sequence[Clause], default: Level) -> str:
        """The sentence that tells a reader how to get the same outcome by hand."""


class Vote(Combination):
    """The outcome whose best few rules have the highest mean weight. A tie goes to the first listed."""

    def predict(self, rules: Sequence[Clause], default: Level, cells: Cells) -> np.ndarray:
        ballots: dict[Any, list[tuple[Mask, float]]] = {}
        for rule in rules:
            weight = 1.0 if rule.weight is None else rule.weight
            ballots.setdefault(rule.outcome, []).append((rule.holds(cells), weight))
        winner = np.full(len(cells), -1)
        for number, rows in enumerate(vote([strength(own, len(cells)) for own in ballots.values()])):
            winner[rows] = number
        choices = [*ballots, default]
        textual = any(isinstance(choice, str) for choice in choices)
        return np.array(choices, dtype=object if textual else None)[winner]

    def reading(self, rules: Sequence[Clause], default: Level) -> str:
        otherwise = f"Where no rule applies, the outcome is {spell_outcome(default)}."
        if all(rule.weight is None for rule in rules):
            return otherwise
        return (
            f"{otherwise} Where rules disagree, the outcome whose best three rules have the highest mean "
            "weight wins, and a tie goes to the first listed."
        )


class Sum(Combination):
    """The default, plus the amount of every rule that applies. A rule with a plain number replaces the default."""

    def predict(self, rules: Sequence[Clause], default: Level, cells: Cells) -> np.ndarray:
        total = Vote().predict(
            [rule for rule in rules if not isinstance(rule.outcome, Effect)], default, cells
        )
        for rule in rules:
            if isinstance(rule.outcome, Effect):
                total = total + rule.outcome.amount * rule.holds(cells)
        return total

    def reading(self, rules: Sequence[Clause], default: Level) -> str:
        return f"Start from {spell_outcome(default)}, and add the amount of every rule that applies."
