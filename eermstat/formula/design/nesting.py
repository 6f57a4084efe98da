"""Whether each level of a factor lies within one cluster, as a person's rows do when errors are clustered by person."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eermstat.formula.evaluate.model_frame import ModelFrame


@dataclass(frozen=True)
class ClusterRanges:
    """For each way of clustering and each level, its least and greatest cluster. They merge by ``+``."""

    least: np.ndarray
    most: np.ndarray

    @classmethod
    def of(
        cls, factors: Sequence[int], shape: Sequence[int], ways: Sequence[np.ndarray], frame: ModelFrame
    ) -> "ClusterRanges | None":
        if not frame.count:
            return None
        assert frame.groups is not None
        rows = slice(None) if frame.used is None else frame.used
        cells = np.ravel_multi_index([frame.values[number][rows] for number in factors], shape)
        clusters = [way[frame.groups] for way in ways] or [frame.groups]
        least, most = (np.full((len(clusters), math.prod(shape)), end) for end in (np.iinfo(np.intp).max, -1))
        for low, high, codes in zip(least, most, clusters):
            np.minimum.at(low, cells, codes := codes.astype(np.intp))
            np.maximum.at(high, cells, codes)
        return cls(least, most)

    def __add__(self, other: "ClusterRanges") -> "ClusterRanges":
        return ClusterRanges(np.minimum(self.least, other.least), np.maximum(self.most, other.most))

    def nested_levels(self) -> int:
        """The number of levels that occur, if in some way each has one cluster; and otherwise 0."""
        return int(np.count_nonzero(self.most[0] >= 0)) * bool((self.least >= self.most).all(axis=1).any())
