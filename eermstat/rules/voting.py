"""How rules that overlap come to one prediction."""

from collections.abc import Sequence

import numpy as np

from eermstat.rules.cells import Cells, Ints, Level, Mask
from eermstat.rules.outcomes import Effect
from eermstat.rules.rule import Rule

VOTERS = 3


def laplace(hits: float, n: float, classes: int) -> float:
    """A rule's expected accuracy, rounded as it is printed."""
    return round((hits + 1) / (n + classes), 4)


def vote(covers: Sequence[Mask], outcomes: Sequence[int], weights: Sequence[float], n: int) -> Ints:
    """CPAR's vote: the outcome whose best few rules have the highest mean weight, or -1 if none applies.

    A tie goes to the outcome with the lowest number.
    """
    winner = np.full(n, -1)
    if len(set(outcomes)) == 1:
        return np.where(np.any(covers, axis=0), outcomes[0], winner)
    best = np.full(n, -np.inf)
    for outcome in sorted(set(outcomes)):
        total, count = np.zeros(n), np.zeros(n, dtype=np.int8)
        for i in sorted((i for i, o in enumerate(outcomes) if o == outcome), key=lambda i: -weights[i]):
            rows = np.flatnonzero(covers[i] & (count < VOTERS))
            total[rows] += weights[i]
            count[rows] += 1
        rows = np.flatnonzero(count)
        mean = total[rows] / count[rows]
        wins = mean > best[rows] + 1e-12
        winner[rows[wins]], best[rows[wins]] = outcome, mean[wins]
    return winner


def apply(rules: Sequence[Rule], default: Level, cells: Cells) -> np.ndarray:
    """The outcome that wins the vote (a tie goes to the first listed), plus every effect that applies."""
    voters = [rule for rule in rules if not isinstance(rule.outcome, Effect)]
    labels = list(dict.fromkeys(rule.outcome for rule in voters))
    winner = vote(
        [rule.holds(cells) for rule in voters],
        [labels.index(rule.outcome) for rule in voters],
        [1.0 if rule.weight is None else rule.weight for rule in voters],
        len(cells),
    )
    choices = [*labels, default]
    textual = any(isinstance(choice, str) for choice in choices)
    prediction = np.array(choices, dtype=object if textual else None)[winner]
    for rule in rules:
        if isinstance(rule.outcome, Effect):
            prediction = prediction + rule.outcome.amount * rule.holds(cells)
    return prediction
