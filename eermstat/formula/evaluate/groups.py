"""From one or two columns of cluster labels to a code for each row's group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from eermstat.inputs.refusals import blame


def group_codes(columns: Mapping[str, pd.Series]) -> tuple[np.ndarray | None, pd.Index | None]:
    """Codes, and the labels that they stand for. With two columns the labels are the pairs that occur."""
    found = [_codes(name, column) for name, column in columns.items()]
    if len(found) < 2:
        return found[0] if found else (None, None)
    (first, firsts), (second, seconds) = found
    codes, pairs = pd.factorize(first * len(seconds) + second)
    return codes, pd.MultiIndex(
        [firsts, seconds], np.divmod(pairs, max(len(seconds), 1)), verify_integrity=False
    )


def _codes(name: str, column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    with blame(name):
        codes, labels = column.factorize()
    return codes, labels.astype(labels.categories.dtype) if isinstance(
        labels, pd.CategoricalIndex
    ) else labels
