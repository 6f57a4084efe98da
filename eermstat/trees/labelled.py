"""A tree in the user's own names: its leaves as a table, as rules and as a picture."""

from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.levels import plain_level, positions
from eermstat.trees.branching import Branching
from eermstat.trees.splits import Sample
from eermstat.trees.structure import Tree

if TYPE_CHECKING:
    from eermstat.rules import Rule

MAX_CLASSES = 1_000


@dataclass(frozen=True, eq=False)
class Labels:
    """What the numbers in a `Tree` stand for. ``levels`` are those of the categorical features, by column."""

    features: Any  # a sequence of names
    levels: dict[int, list[Any]]
    classes: list[Any]
    branching: Branching

    def state(self) -> dict[str, Any]:
        return vars(self) | {"branching": dict(vars(self.branching))}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Labels":
        return cls(state["features"], state["levels"], state["classes"], Branching(**state["branching"]))

    def sample(
        self, matrix: Any, branch: np.ndarray, label: np.ndarray, weights: np.ndarray | None
    ) -> Sample:
        if len(self.classes) > MAX_CLASSES:
            raise DataError(
                f"the response has {len(self.classes):,} classes, and the limit is {MAX_CLASSES:,}."
            )
        sizes = {column: len(levels) for column, levels in self.levels.items()}
        weights = None if weights is None else weights / weights.mean()
        return Sample(matrix, sizes, branch, len(self.branching), label, len(self.classes), weights)

    def code(self, response: pd.Series) -> np.ndarray:
        """Each row's place among the classes; one past the last for a class that training never saw."""
        codes, distinct = pd.factorize(response)
        if (codes < 0).any():
            raise DataError(f"the response is missing in {(codes < 0).sum():,} rows; leave them out.")
        return positions(map(plain_level, distinct), self.classes)[codes] % (len(self.classes) + 1)

    def evaluate(self, tree: Tree, counts: np.ndarray, nobs: int) -> pd.Series:
        measures = {"nobs": nobs, **tree.measures(counts)}
        return pd.Series(measures).drop("leaves")

    def sides(self, tree: Tree, split: int) -> list[Any]:
        """The conditions for going left and right."""
        from eermstat.rules import Levels, Threshold

        name, test = str(self.features[tree.feature[split]]), tree.test[split]
        if not isinstance(test, np.ndarray):
            return [Threshold(name, "<=", test), Threshold(name, ">", test)]
        levels, sides = self.levels[tree.feature[split]], (test, ~test)
        if len(levels) <= 6:
            return [Levels(name, tuple(compress(levels, side))) for side in sides]
        fewer = min(sides, key=np.sum)
        return [Levels(name, tuple(compress(levels, fewer)), negated=side is not fewer) for side in sides]

    def rules(self, tree: Tree) -> list["Rule"]:
        """One rule for each leaf, in the order of `Tree.leaves`."""
        from eermstat.rules.language.clause import tidy
        from eermstat.rules.rule import Rule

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

    def rule_summary(self, tree: Tree, rows: pd.DataFrame | None = None, decisions: Any = None) -> Any:
        from eermstat.rules import RuleSummary

        rules, default = self.rules(tree), self.classes[tree.counts[: tree.branches].sum(axis=0).argmax()]
        if rows is None:
            return RuleSummary(rules, default, "classification", self.classes)
        return RuleSummary.from_rules(
            rules, default, rows, decisions, task="classification", levels=self.classes
        )

    def plot(self, tree: Tree, max_depth: int, ax: Any) -> Any:
        from eermstat.report import plots

        drawn: dict[int, plots.Node] = {}
        for node in reversed(range(len(tree.counts))):
            label, rows = str(self.classes[tree.labels[node]]), round(tree.counts[node].sum())
            size = f"{rows:,} row{'s' * (rows != 1)}"
            if (split := tree.split_at.get(node)) is None:
                drawn[node] = plots.Node(f"{label}\n{tree.shares[node].max():.0%} of {size}", group=label)
            else:
                answers = list(zip(("yes", "no"), map(drawn.pop, tree.children(split))))
                drawn[node] = plots.Node(f"{self.sides(tree, split)[0]}\n{size}", answers)
        branches = [
            (self.branching.describe(cell), drawn[at]) for at, cell in enumerate(self.branching.cells)
        ]
        return plots.tree(plots.Node("signal", branches), max_depth=max_depth, ax=ax)


def encode(features: pd.DataFrame) -> tuple[np.ndarray, dict[int, list[Any]]]:
    """A frame of floats and categories as a matrix, with codes for the categories; and their levels."""
    matrix, levels = np.empty(features.shape, order="F"), {}
    for place, (_, column) in enumerate(features.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels[place], column = column.cat.categories.tolist(), column.cat.codes
        matrix[:, place] = column.to_numpy()
    return matrix, levels
