"""The criterion of rules that vote."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from eermstat.rules.blackbox.bitsets import Bits, count, pack, unpack
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.combination import Vote, strength, vote
from eermstat.rules.language.conditions import Condition
from eermstat.rules.rule import Rule
from eermstat.rules.search.beam import Goal
from eermstat.rules.search.criterion import Aim, ClassCriterion


class Ballot(NamedTuple):
    conditions: tuple[Condition, ...]
    label: int
    weight: float


def _strength(pool: Pool, side: tuple[Ballot, ...]) -> Floats:
    return strength([(unpack(pool.cover(b.conditions), len(pool)), b.weight) for b in side], len(pool))


class VoteCriterion(ClassCriterion):
    """Rules that vote, each with its accuracy as its weight."""

    rounding = 0.25  # how many conditions' price a rounder threshold may cost

    def __init__(
        self, pool: Pool, n: int, max_size: int, default: int, weights: Floats | None = None
    ) -> None:
        super().__init__(pool, n, max_size, default, weights)
        self._ballots: dict[Rule, Ballot] = {}
        self._strength = lru_cache(2 * len(self._costs) + 4)(partial(_strength, pool))
        self._rowwise = self._costs.astype(np.float32)[:, pool.values.astype(np.intp)]

    def parameters(self, rules: Sequence[Rule]) -> int:
        """Rules that can disagree each have a weight too."""
        return super().parameters(rules) + len(rules) * (len({rule.outcome for rule in rules}) > 1)

    def _ballot(self, rule: Rule) -> Ballot:
        if rule not in self._ballots:
            self._ballots[rule] = Ballot(rule.conditions, self.label(rule), self.accuracy(rule))
        return self._ballots[rule]

    def _predicted(self, rules: Sequence[Rule], *more: Ballot) -> dict[int, Bits]:
        ballots = [*map(self._ballot, rules), *more]
        labels = sorted({ballot.label for ballot in ballots})
        if len(labels) == 1:
            won = {labels[0]: np.bitwise_or.reduce([self.pool.cover(b.conditions) for b in ballots])}
        else:
            strengths = [self._strength(tuple(b for b in ballots if b.label == label)) for label in labels]
            won = dict(zip(labels, map(pack, vote(strengths))))
        rest = self.pool.everything
        for label in set(won) - {self.default}:
            rest = rest & ~won[label]
        return won | {self.default: rest}

    def loss(self, rules: Sequence[Rule]) -> float:
        predicted = self._predicted(rules).items()
        return float(sum(count(self._kinds & rows) @ self._costs[label] for label, rows in predicted))

    def _losses(self, rules: Sequence[Rule], *more: Ballot) -> np.ndarray:
        predicted = self._predicted(rules, *more).items()
        losses = np.zeros(len(self.pool), dtype=np.float32)
        for label, rows in predicted:
            losses += unpack(rows, len(losses)) * self._rowwise[label]
        return losses

    def aims(self, others: Sequence[Rule], current: Rule | None = None) -> list[Aim]:
        """What a rule beside ``others`` could aim for: a new one, or one in place of ``current``."""
        without = self._losses(others)
        if current is None:
            missed = np.bincount(self.pool.labels, without)
            labels = [label for label in np.argsort(-missed, kind="stable")[:3] if missed[label]]
            return [self._aim(label, without - self._rowwise[label], missed.sum()) for label in labels]
        own = self._ballot(current)
        # Among several classes, a rule may do better by being short and yielding to all the others.
        weights = (own.weight, 0.0) if len(self._costs) > 2 else (own.weight,)
        gains = [without - self._losses(others, Ballot((), own.label, w)) for w in weights]
        loss = without.sum() - gains[0][unpack(self.pool.cover(own.conditions), len(without))].sum()
        return [self._aim(own.label, gain, loss) for gain in gains]

    def _aim(self, label: int, gain: np.ndarray, loss: float) -> Aim:
        charge = self.charge_at(float(loss))
        worth = gain.astype(float)
        signs_only = np.array_equal(gain, np.sign(gain))
        planes, least, step = ([pack(gain > 0)], -1.0, 2.0) if signs_only else Goal.digits(worth)
        goal = Goal(pack(gain != 0), planes, lambda n, total: total, charge, self.max_size, least, step)
        return Aim(goal, worth, self.pool.scale.outcomes[label])

    def finish(self, rules: Sequence[Rule]) -> Vote:
        contested = len({rule.outcome for rule in rules}) > 1
        ordered = sorted(
            rules, key=lambda rule: (self._ballot(rule).label, -count(self.pool.cover(rule.conditions)))
        )
        weighted = [
            replace(rule, weight=self._ballot(rule).weight if contested else None) for rule in ordered
        ]
        return Vote(weighted, self.pool.scale.outcomes[self.default])
