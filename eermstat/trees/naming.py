"""A tree in the user's own names: its leaves as a table, as rules and as a picture."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import plain_level, positions
from eermstat.rules import Levels, Rule, RuleSummary, Threshold
from eermstat.rules.language.clause import tidy
from eermstat.trees.branching import Branching
from eermstat.trees.growth.splits import TrainingSet
from eermstat.trees.structure import Tree

MAX_CLASSES = 1_000
_LISTED_LEVELS = 6  # of a category with more, both sides of a split name the shorter list


@dataclass(frozen=True, eq=False)
class TreeNames:
    """What the numbers in a `Tree` stand for. ``levels`` are those of the categorical features, by column."""

    features: Any  # a sequence of names
    levels: dict[int, list[Any]]
    classes: list[Any]
    branching: Branching

    def state(self) -> dict[str, Any]:
        return vars(self) | {"branching": dict(vars(self.branching))}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "TreeNames":
        return cls(state["features"], state["levels"], state["classes"], Branching(**state["branching"]))

    def sample(
        self, matrix: Any, branch: np.ndarray, label: np.ndarray, weights: np.ndarray | None
    ) -> TrainingSet:
        """Coded rows, ready for growth."""
        if len(self.classes) > MAX_CLASSES:
            raise DataError(
                f"the response has {len(self.classes):,} classes, and the limit is {MAX_CLASSES:,}."
            )
        sizes = {column: len(levels) for column, levels in self.levels.items()}
        weights = None if weights is None else weights / weights.mean()
        return TrainingSet(matrix, sizes, branch, len(self.branching), label, len(self.classes), weights)

    def code(self, response: pd.Series) -> np.ndarray:
        """Each row's place among the classes; one past the last for a class that training never saw."""
        codes, distinct = pd.factorize(response)
        if (codes < 0).any():
            raise DataError(f"the response is missing in {(codes < 0).sum():,} rows; leave them out.")
        return positions(map(plain_level, distinct), self.classes)[codes] % (len(self.classes) + 1)

    def evaluate(self, tree: Tree, counts: np.ndarray, nobs: int) -> pd.Series:
        return pd.Series({"nobs": nobs, **tree.measures(counts)._asdict()}).drop("leaves")

    def sides(self, tree: Tree, split: int) -> list[Any]:
        """The conditions for going left and right."""
        name, test = str(self.features[tree.feature[split]]), tree.test[split]
        if not isinstance(test, np.ndarray):
            return [Threshold(name, "<=", test), Threshold(name, ">", test)]
        levels, sides = self.levels[tree.feature[split]], (test, ~test)
        if len(levels) <= _LISTED_LEVELS:
            return [Levels(name, tuple(compress(levels, side))) for side in sides]
        fewer = min(sides, key=np.sum)
        return [Levels(name, tuple(compress(levels, fewer)), negated=side is not fewer) for side in sides]

    def rules(self, tree: Tree) -> list[Rule]:
        """One rule for each leaf, in the order of `Tree.leaves`."""
        paths = [tuple(self.branching.conditions(cell)) for cell in self.branching.cells.tolist()]
        for split, node in enumerate(tree.parent):
            paths += [tidy((*paths[node], side)) for side in self.sides(tree, split)]
        return [Rule(paths[leaf], self.classes[tree.labels[leaf]]) for leaf in tree.leaves]

    def leaves(self, tree: Tree) -> pd.DataFrame:
        rules = self.rules(tree)
        table = {
            "conditions": [rule.premise for rule in rules],
            "rows": tree.counts[tree.leaves].sum(axis=1),
            "class": [rule.outcome for rule in rules],
            "share": tree.shares[tree.leaves].max(axis=1),
        }
        return pd.DataFrame(table, pd.RangeIndex(1, len(rules) + 1, name="leaf"))

    def rule_summary(
        self, tree: Tree, rows: pd.DataFrame | None = None, decisions: Any = None
    ) -> RuleSummary:
        rules, default = self.rules(tree), self.classes[tree.counts[: tree.branches].sum(axis=0).argmax()]
        if rows is None:
            return RuleSummary(rules, default, levels=self.classes)
        return RuleSummary.from_rules(
            rules, default, rows, decisions, task="classification", levels=self.classes
        )

    def plot(self, tree: Tree, max_depth: int, ax: Any) -> Any:
        from eermstat.report import plots

        drawn: dict[int, plots.Node] = {}
        for node in reversed(range(len(tree.counts))):
            label, rows = str(self.classes[tree.labels[node]]), round(tree.counts[node].sum())
            size = f"{rows:,} rows" if rows != 1 else "1 row"
            if (split := tree.split_at.get(node)) is None:
                drawn[node] = plots.Node(f"{label}\n{tree.shares[node].max():.0%} of {size}", group=label)
            else:
                answers = list(zip(("yes", "no"), map(drawn.pop, tree.children(split))))
                drawn[node] = plots.Node(f"{self.sides(tree, split)[0]}\n{size}", answers)
        branches = [
            (self.branching.describe(cell), drawn[at]) for at, cell in enumerate(self.branching.cells)
        ]
        return plots.tree(plots.Node("signal", branches), max_depth=max_depth, ax=ax)
