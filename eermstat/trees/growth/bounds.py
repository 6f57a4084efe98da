"""Grows a tree from training rows, so that H(leaf | u), the entropy of its leaf given the signal, meets a bound.

``bound="depth"`` is the paper's rule, which limits the depth. ``bound="entropy"`` measures what each split adds to the
entropy, and so can afford many lopsided splits where the paper's rule allows one.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.progress import track
from eermstat.trees.growth.splits import NodeSplit, Splitter, TrainingSet
from eermstat.trees.growth.thresholds import NodeRows
from eermstat.trees.information import TINY, tabulate
from eermstat.trees.structure import Tree, rows_of

_ROUNDING = 1e-13  # bits; a bound taken from a path's table must afford the splits that summed to it


@dataclass(frozen=True)
class GrowthSettings:
    """How a tree grows, apart from the size of its bound."""

    bound: str
    min_samples_leaf: int
    prune: bool
    random_state: int

    @classmethod
    def checked(cls, bound: str, min_samples_leaf: int, prune: bool, random_state: Any) -> "GrowthSettings":
        """The settings for a user's arguments."""
        if not isinstance(prune, bool | np.bool_):
            raise EERMError(f"prune must be True or False; got {prune!r}.")
        least = arguments.whole_number("min_samples_leaf", min_samples_leaf, 1, np.iinfo(np.int32).max)
        bound = arguments.choice("bound", bound, ("entropy", "depth"))
        return cls(bound, least, prune, arguments.small_seed(random_state))


def grow(sample: TrainingSet, bits: Any, settings: GrowthSettings, progress: bool = False) -> Tree:
    """The tree whose H(leaf | u) on ``sample`` is at most ``bits``."""
    bits = arguments.number("bits", bits, 0, finite=False)
    by_depth = settings.bound == "depth"
    splitter = Splitter(
        sample, settings.min_samples_leaf, settings.prune and not by_depth, settings.random_state
    )
    roots = tabulate(sample.branch, sample.label, sample.weights, (sample.branches, sample.classes))
    nodes = list(map(splitter.node, rows_of(sample.branch, sample.branches), roots))
    steps = _by_depth if by_depth else _by_entropy
    most = len(sample.label) // settings.min_samples_leaf
    if by_depth and bits < np.log2(most + 1):
        most = min(most, sample.branches * (2 ** int(bits) - 1))
    made = list(track(steps(splitter, nodes, bits), "Splits, of the most possible", progress, most))
    return Tree(
        sample.branches,
        parent=np.array([node for node, _ in made], np.intp),
        feature=np.array([split.feature for _, split in made], np.intp),
        test=[split.test for _, split in made],
        counts=np.vstack([roots, *(split.counts for _, split in made)]),
    )


def _by_depth(splitter: Splitter, roots: list[NodeRows], bits: float) -> Iterator[tuple[int, NodeSplit]]:
    """The paper's Algorithm 3: a test adds at most one bit, so every branch may be ⌊bits⌋ tests deep."""
    numbers = count()
    level = roots
    for _ in range(int(min(bits, len(splitter.sample.label)))):
        children = []
        for node, number in zip(level, numbers):
            if split := splitter.best(node):
                yield number, split
                children += splitter.divide(node, split)
        if not children:
            return
        level = children


def _by_entropy(splitter: Splitter, roots: list[NodeRows], bits: float) -> Iterator[tuple[int, NodeSplit]]:
    """Across all branches, take the split that lowers the risk most for each bit, while the bits last.

    By the chain rule a split adds to H(leaf | u) the entropy of its two sides times its node's share of
    the rows. One that costs more than is left is traded for a more lopsided one, if there is any.
    """
    offers: list[tuple[float, int, NodeRows, NodeSplit]] = []
    numbers = count()
    spent = 0.0

    def offer(number: int, node: NodeRows, split: NodeSplit | None) -> None:
        if split is not None:
            heapq.heappush(offers, (-split.gain / max(split.cost, TINY), number, node, split))

    fresh = roots
    while spent < bits:
        for node in fresh:
            offer(next(numbers), node, splitter.best(node))
        if not offers:
            return
        _, number, node, split = heapq.heappop(offers)
        left = bits - spent + _ROUNDING
        if split.cost <= left:
            yield number, split
            spent += split.cost
            fresh = splitter.divide(node, split)
        else:
            fresh = []
            offer(number, node, splitter.within(node, split, left))
