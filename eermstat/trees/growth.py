"""Growing a tree under a bound on H(leaf | u), the entropy of its leaf given the signal."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from numbers import Integral, Real
from typing import Any

import numpy as np

from eermstat.errors import EERMError
from eermstat.progress import track
from eermstat.trees.information import tabulate
from eermstat.trees.splits import Node, Sample, Split, Splitter
from eermstat.trees.structure import Tree, rows_of

_ROUNDING = 1e-13


@dataclass(frozen=True)
class Settings:
    """How a tree grows, apart from the size of its bound."""

    bound: str = "entropy"
    min_samples_leaf: int = 1
    prune: bool = True
    random_state: int = 0

    def __post_init__(self) -> None:
        if self.bound not in ("entropy", "depth"):
            raise EERMError(f'bound must be "entropy" or "depth", not {self.bound!r}.')
        if not isinstance(self.prune, bool | np.bool_):
            raise EERMError(f"prune must be True or False, not {self.prune!r}.")
        for name, least in (("min_samples_leaf", 1), ("random_state", 0)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not least <= int(value) < 2**32:
                raise EERMError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def grow(sample: Sample, bits: Any, settings: Settings, progress: bool = False) -> Tree:
    """The tree whose H(leaf | u) on ``sample`` is at most ``bits``."""
    if not isinstance(bits, Real) or not float(bits) >= 0:
        raise EERMError(f"bits must be a number, 0 or more, not {bits!r}.")
    by_depth = settings.bound == "depth"
    splitter = Splitter(
        sample, settings.min_samples_leaf, settings.prune and not by_depth, settings.random_state
    )
    roots = tabulate(sample.branch, sample.label, sample.weights, (sample.branches, sample.classes))
    nodes = list(map(Node, rows_of(sample.branch, sample.branches), roots))
    steps = _by_depth if by_depth else _by_entropy
    made = [
        (number, split.feature, split.test, split.counts)
        for number, split in track(steps(splitter, nodes, float(bits)), "Splits", progress)
    ]
    parent, feature, test, counts = zip(*made) if made else ((), (), (), ())
    return Tree(
        sample.branches,
        np.array(parent, np.intp),
        np.array(feature, np.intp),
        list(test),
        np.vstack([roots, *counts]),
    )


def _by_depth(splitter: Splitter, roots: list[Node], bits: float) -> Iterator[tuple[int, Split]]:
    """The paper's Algorithm 3: a test adds at most one bit, so every branch may be ⌊bits⌋ tests deep."""
    depth = int(min(bits, len(splitter.sample.label)))
    waiting, number = deque(roots), 0
    while waiting and (node := waiting.popleft()).depth < depth:
        if split := splitter.best(node, depth - node.depth):
            yield number, split
            waiting += splitter.divide(node, split)
        number += 1


def _by_entropy(splitter: Splitter, roots: list[Node], bits: float) -> Iterator[tuple[int, Split]]:
    """Across all branches, take the split that lowers the risk most for each bit, while the bits last.

    By the chain rule a split adds to H(leaf | u) the entropy of its two sides times its node's share of
    the rows. One that costs more than is left is traded for a more lopsided one, if there is any.
    """
    offers: list[tuple[float, int, Node, Split]] = []
    numbers, spent = count(), 0.0

    def offer(number: int, node: Node, split: Split | None) -> None:
        if split is not None:
            heapq.heappush(offers, (-split.gain / max(split.cost, 1e-300), number, node, split))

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
            spent, fresh = spent + split.cost, splitter.divide(node, split)
        else:
            fresh = []
            offer(number, node, splitter.within(node, split, left))
