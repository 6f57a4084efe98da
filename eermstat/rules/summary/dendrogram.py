"""Rules merged pair by pair, the closest first: the local rules of rows, or the rules of resamples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.blackbox.bitsets import count, pack
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.rule import Rule


class Merges(NamedTuple):
    """The leaves followed by the rule that each merge makes; and for each merge, its two nodes and their distance."""

    rules: list[Rule]
    steps: Floats

    @property
    def n_leaves(self) -> int:
        return len(self.rules) - len(self.steps)

    def unscored_cuts(self) -> pd.DataFrame:
        steps = np.arange(len(self.steps) + 1)
        heights = np.maximum.accumulate(np.append(0.0, self.steps[:, 2]))
        return pd.DataFrame(
            {"rules": self.n_leaves - steps, "steps": steps, "height": heights, "chosen": False}
        )


def agglomerate(leaves: Sequence[Rule], cells: Cells) -> Merges:
    """Merge the closest two rules of one outcome, by the Jaccard distance of their rows, until none is left."""
    rules = list({(frozenset(rule.conditions), rule.outcome): rule for rule in leaves}.values())
    slots = list(range(len(rules)))
    if not rules:
        return Merges(rules, np.empty((0, 3)))
    covers = np.array([pack(rule.holds(cells)) for rule in rules])
    outcomes = [rule.outcome for rule in rules]
    group = np.array([outcomes.index(outcome) for outcome in outcomes])

    def distances(i: int) -> Floats:
        row = np.full(len(slots), np.inf)
        peers = np.flatnonzero(group == group[i])
        row[peers] = 1 - count(covers[peers] & covers[i]) / np.maximum(count(covers[peers] | covers[i]), 1)
        row[i] = np.inf
        return row

    distance = np.array([distances(i) for i in slots])
    nearest = distance.min(axis=1)
    merges = []
    for _ in range(len(slots) - len(set(group))):
        i = int(nearest.argmin())
        j = int(distance[i].argmin())
        merges.append((slots[i], slots[j], distance[i, j]))
        rules.append(rules[slots[i]].merge(rules[slots[j]]))
        slots[i] = len(rules) - 1
        covers[i] = pack(rules[-1].holds(cells))
        group[j] = -1
        stale = np.isfinite(nearest) & ((nearest == distance[i]) | (nearest == distance[j]))
        distance[j] = distance[:, j] = np.inf
        distance[i] = distance[:, i] = distances(i)
        stale[[i, j]] = True
        nearest = np.minimum(nearest, distance[i])
        nearest[stale] = distance[stale].min(axis=1)
    return Merges(rules, np.array(merges, dtype=float).reshape(-1, 3))


def members(merges: Floats, n_local: int, steps: int) -> list[int]:
    """The nodes that stand after the first ``steps`` merges."""
    return sorted(set(range(n_local + steps)) - set(merges[:steps, :2].astype(int).ravel().tolist()))


@dataclass(frozen=True, repr=False, eq=False)
class Dendrogram:
    """How rules merge. Only rules of one outcome merge, so there is a tree for each outcome.

    Its leaves are the rules that the resamples gave; or local rules, for a summary that was made with them.

    Attributes
    ----------
    rules : list of Rule
        The nodes: the ``n_local`` leaves, and then the rule that each merge makes.
    merges : ndarray
        For each merge, its two nodes and their Jaccard distance.
    measures : DataFrame
        Each node's measures on the real rows, and whether cuts have ``used`` it: they leave out a rule
        that does not beat the default on its own.
    cuts : DataFrame
        For each cut: ``steps`` (merges made), ``rules`` and ``height``. Cuts of local rules are also scored, with
        ``conditions``, ``bic``, held-out ``fidelity``, and whether BIC has ``chosen`` it.
    """

    rules: list[Rule]
    merges: Floats
    measures: pd.DataFrame
    cuts: pd.DataFrame

    @property
    def n_local(self) -> int:
        return len(self.rules) - len(self.merges)

    def members(self, steps: int) -> list[int]:
        """The nodes that stand after the first ``steps`` merges."""
        return members(self.merges, self.n_local, steps)

    def cut(self, n_rules: int) -> list[Rule]:
        """The rules that stand when ``n_rules`` are left."""
        fewest = self.n_local - len(self.merges)
        if not fewest <= n_rules <= self.n_local:
            raise EERMError(f"n_rules must be from {fewest} to {self.n_local}, but got {n_rules}.")
        return [self.rules[node] for node in self.members(self.n_local - n_rules)]

    def table(self) -> pd.DataFrame:
        """Each node's rule, outcome, size and measures."""
        listed = [(rule.premise, str(rule.outcome), rule.size) for rule in self.rules]
        return pd.DataFrame(listed, columns=["rule", "outcome", "size"]).join(self.measures)

    def plot(self, ax: Any = None, with_cut: bool = True) -> Any:
        """Draw the merges, with the cut that BIC chose, if any."""
        from eermstat.report import plots

        leaves = self.rules[: self.n_local]
        cut = next(iter(self.cuts["height"][self.cuts["chosen"]]), None) if with_cut else None
        labels = [rule.premise for rule in leaves]
        groups = [str(rule.outcome) for rule in leaves]
        return plots.dendrogram(self.merges, labels, groups=groups, cut=cut, ax=ax)

    def __repr__(self) -> str:
        return f"<Dendrogram: {self.n_local} rules, {len(self.merges)} merges>"
