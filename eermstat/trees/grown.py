"""The record of one fit: all that its results show, and all that a pickle of them holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eermstat.core.inference.entropy import path_e_star
from eermstat.formula import Design
from eermstat.inputs.state import State, StateFormat
from eermstat.trees.growth.bounds import GrowthSettings
from eermstat.trees.naming import TreeNames
from eermstat.trees.structure import Tree

FORMAT = StateFormat("tree")


@dataclass(frozen=True, eq=False)
class GrownTree:
    """A tree, with the formula, the names and the settings that it grew from.

    Two more trees are costly and often not needed, so they are functions, called on first use: ``unbounded`` grew with
    no bound, and ``largest`` passed through every tree of the path as it grew.
    """

    design: Design
    names: TreeNames
    tree: Tree
    bits: float
    settings: GrowthSettings
    nobs: int
    dropped: dict[str, int]
    unbounded: Callable[[], Tree]
    largest: Callable[[], Tree]

    @property
    def knee(self) -> float:
        return float(self.unbounded().spending()[-1])

    def e_star(self, risk: Any, entropy: Any) -> Any:
        """E* on a scale from the tree that tests the signal alone to the tree with no bound."""
        tree = self.unbounded()
        free, bare = tree.measures(tree.counts), tree.measures(tree.counts, 0)
        return path_e_star(risk, entropy, free.risk, free.entropy, bare.risk)

    def state(self) -> State:
        return FORMAT.stamp({"bits": self.bits, "nobs": self.nobs, "dropped": self.dropped}) | {
            "design": self.design.state(),
            "labels": self.names.state(),
            "settings": dict(vars(self.settings)),
            "trees": [tree.state() for tree in (self.tree, self.unbounded(), self.largest())],
        }

    @classmethod
    def restore(cls, state: State) -> "GrownTree":
        state = FORMAT.read(state)
        tree, unbounded, largest = (Tree(**fields) for fields in state["trees"])
        design, names = Design.restore(state["design"]), TreeNames.restore(state["labels"])
        bound = state["bits"], GrowthSettings(**state["settings"])
        return cls(
            design, names, tree, *bound, state["nobs"], state["dropped"], lambda: unbounded, lambda: largest
        )
