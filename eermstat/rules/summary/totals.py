"""A card's table from totals to the black box's decisions, in few enough lines to read."""

from itertools import groupby

import numpy as np
import pandas as pd

from eermstat.rules.language.card import Card

MOST_LINES = 24


def total_ranges(totals: pd.DataFrame, card: Card) -> pd.DataFrame:
    """`RuleSummary.totals` with a line for each range from ``low`` to ``high``.

    Neighbours that were all decided one way share a line. If too many lines remain, they are joined evenly, but
    never across a cut-off.
    """
    shares = totals.drop(columns=["total", "n"])
    cutoffs = list(getattr(card, "cutoffs", None) or ())
    steps = np.searchsorted(cutoffs, totals["total"], side="right")
    keys = zip(
        steps, shares.itertuples(index=False), np.where(shares.isin([0, 1]).all(axis=1), 0, shares.index + 1)
    )
    lines = np.concatenate([[line] * len(list(run)) for line, (_, run) in enumerate(groupby(keys))])
    lines //= lines.max() // MOST_LINES + 1
    by_line = totals.groupby([lines, steps])
    table = pd.DataFrame(
        {"low": by_line["total"].min(), "high": by_line["total"].max(), "n": by_line["n"].sum()}
    )
    means = shares.mul(totals["n"], axis=0).groupby([lines, steps]).sum().div(table["n"], axis=0)
    return table.join(means).reset_index(drop=True)


def spell_range(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"
