"""Local rules merged pair by pair, the closest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.blackbox.bitsets import count, pack
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.rule import Rule


def agglomerate(local: Sequence[Rule], cells: Cells) -> tuple[list[Rule], Floats]:
    """Merge the closest two rules of one outcome, by the Jaccard distance of their rows, until none is left.

    Returns the local rules followed by the merged ones, and for each merge its two rules and their distance.
    """
    rules, slots = list(local), list(range(len(local)))
    if not rules:
        return rules, np.empty((0, 3))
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
    merges = []
    for _ in range(len(slots) - len(set(group))):
        i, j = divmod(int(distance.argmin()), len(slots))
        merges.append((slots[i], slots[j], distance[i, j]))
        rules.append(rules[slots[i]].merge(rules[slots[j]]))
        slots[i], covers[i], group[j] = len(rules) - 1, pack(rules[-1].holds(cells)), -1
        distance[j] = distance[:, j] = np.inf
        distance[i] = distance[:, i] = distances(i)
    return rules, np.array(merges, dtype=float).reshape(-1, 3)


def members(merges: Floats, n_local: int, steps: int) -> list[int]:
    """The nodes that stand after the first ``steps`` merges."""
    return sorted(set(range(n_local + steps)) - set(merges[:steps, :2].astype(int).ravel().tolist()))


@dataclass(frozen=True, repr=False, eq=False)
class Dendrogram:
    """How local rules merge. Only rules of one outcome merge, so there is a tree for each outcome.

    Attributes
    ----------
    rules : list of Rule
        The nodes: the ``n_local`` local rules, and then the rule that each merge makes.
    merges : ndarray
        For each merge, its two nodes and their Jaccard distance.
    measures : DataFrame
        Each node's measures on the real rows, and whether cuts have ``used`` it: they leave out a rule
        that does not beat the default on its own.
    cuts : DataFrame
        For each cut that was scored: ``steps`` (merges made), the ``rules`` and ``conditions`` used,
        ``height``, ``bic``, held-out ``fidelity``, and whether it was ``chosen`` to start the refinement.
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
        """Draw the merges, with the chosen cut."""
        from eermstat.report import plots

        leaves = self.rules[: self.n_local]
        cut = float(self.cuts["height"][self.cuts["chosen"]].iloc[0]) if with_cut else None
        labels, groups = [rule.premise for rule in leaves], [str(rule.outcome) for rule in leaves]
        return plots.dendrogram(self.merges, labels, groups=groups, cut=cut, ax=ax)

    def __repr__(self) -> str:
        return f"<Dendrogram: {self.n_local} local rules, {len(self.merges)} merges>"
