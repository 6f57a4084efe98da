"""How rules that overlap come to one prediction."""

from collections.abc import Sequence

import numpy as np

from eermstat.rules.bitsets import Bits, pack, pick, unpack
from eermstat.rules.cells import Cells, Floats, Ints, Level
from eermstat.rules.outcomes import Effect
from eermstat.rules.rule import Rule

VOTERS = 3


def laplace(hits: float, n: float, classes: int) -> float:
    """A rule's expected accuracy, rounded as it is printed."""
    return round((hits + 1) / (n + classes), 4)


def _strength(covers: Bits, weights: Floats, rows: Ints) -> Floats:
    """The mean weight of the best few rules that cover each of ``rows``, or -inf."""
    total, voters = np.zeros(len(rows)), np.zeros(len(rows), dtype=np.int8)
    order = np.argsort(-weights, kind="stable")
    for covered, weight in zip(pick(covers[order], rows), weights[order]):
        counted = covered & (voters < VOTERS)
        total += weight * counted
        voters += counted
    return np.where(voters, np.round(total / np.maximum(voters, 1), 12), -np.inf)


def vote(covers: Bits, outcomes: Sequence[int], weights: Sequence[float], n: int) -> dict[int, Bits]:
    """CPAR's vote: each outcome's rows, where its best few rules have the highest mean weight.

    A tie goes to the outcome with the lowest number.
    """
    sides = {outcome: np.equal(outcomes, outcome) for outcome in sorted(set(outcomes))}
    claims = {outcome: np.bitwise_or.reduce(covers[side]) for outcome, side in sides.items()}
    claimed = contested = pack(np.zeros(n, dtype=bool))
    for claim in claims.values():
        claimed, contested = claimed | claim, contested | (claimed & claim)
    if contested.any():
        rows = np.flatnonzero(unpack(contested, n))
        strengths = [_strength(covers[side], np.array(weights)[side], rows) for side in sides.values()]
        winners = np.full(n, -1, dtype=np.int16)
        winners[rows] = np.argmax(strengths, axis=0)
        return {o: (claim & ~contested) | pack(winners == i) for i, (o, claim) in enumerate(claims.items())}
    return claims


def apply(rules: Sequence[Rule], default: Level, cells: Cells) -> np.ndarray:
    """The outcome that wins the vote (a tie goes to the first listed), plus every effect that applies."""
    voters = [rule for rule in rules if not isinstance(rule.outcome, Effect)]
    labels = list(dict.fromkeys(rule.outcome for rule in voters))
    won = vote(
        np.array([pack(rule.holds(cells)) for rule in voters]),
        [labels.index(rule.outcome) for rule in voters],
        [1.0 if rule.weight is None else rule.weight for rule in voters],
        len(cells),
    )
    winner = np.full(len(cells), -1)
    for label, rows in won.items():
        winner[unpack(rows, len(cells))] = label
    choices = [*labels, default]
    textual = any(isinstance(choice, str) for choice in choices)
    prediction = np.array(choices, dtype=object if textual else None)[winner]
    for rule in rules:
        if isinstance(rule.outcome, Effect):
            prediction = prediction + rule.outcome.amount * rule.holds(cells)
    return prediction
