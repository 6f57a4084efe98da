"""Answers that the black box has given already, so that nothing is put to it twice."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eermstat.rules.language.cells import Ints

Keys = NDArray[np.uint64]


def row_keys(codes: Ints) -> Keys:
    """A hash of each row of codes. Two different rows share one with a chance of about 2^-64."""
    keys = np.zeros(len(codes), dtype=np.uint64)
    for column in codes.T:
        keys = pd.util.hash_array(keys + column.astype(np.uint64) + np.uint64(1))
    return keys


class Memory:
    """A table of answers, with a row for each key that has been met."""

    def __init__(self) -> None:
        self._keys = pd.Index([], dtype=np.uint64)
        self._answers: Any = None

    def recall(self, keys: Keys, ask: Callable[[Ints], Any]) -> Any:
        """The answer for each key. ``ask`` takes the positions of the new ones, and gives a Series or a frame."""
        new = np.flatnonzero(~pd.Index(keys).duplicated() & (self._keys.get_indexer(keys) < 0))
        if len(new):
            self._answers = pd.concat([self._answers, ask(new)], ignore_index=True)
            self._keys = self._keys.append(pd.Index(keys[new]))
        return self._answers.iloc[self._keys.get_indexer(keys)].reset_index(drop=True)
