"""Who pays for the trade: the mean prediction in each group of rows, beside plain ERM's and what was observed."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch
from eermstat.formula import Rows
from eermstat.linear.fit.groups import factor_columns, grouped
from eermstat.linear.fit.record import Fit, Payer
from eermstat.linear.responses.outcome import cases_of

MOST_LAZY_CELLS = (
    20_000_000  # of a Dask frame's inputs. Of more, a random sample of this size stands for the rest
)
# A group is named as paying most only if it has this many cases, and this share of all.
FEWEST_CASES = 10
LEAST_SHARE = 0.01
FIGURES = ["nobs", "observed", "erm", "fitted"]


def shift_table(fit: Fit) -> pd.DataFrame:
    """See `Results.shifts`."""
    groups = list(_groups(fit))
    classes = fit.outcome.classes
    figures = np.concatenate(
        [np.empty((4, len(classes or [0]), 0)), *(each for _, _, each in groups)], axis=-1
    )
    columns = [column for column, levels, _ in groups for _ in levels]
    levels = [level for _, levels, _ in groups for level in levels]
    index = [columns * figures.shape[1], levels * figures.shape[1]]
    names = ["column", "level"]
    if classes:
        index.insert(0, [label for label in classes for _ in levels])
        names.insert(0, "class")
    table = pd.DataFrame(figures.reshape(4, -1).T, pd.MultiIndex.from_arrays(index, names=names), FIGURES)
    return table.assign(nobs=table["nobs"].round().astype(int), shift=table["fitted"] - table["erm"])


def payers(fit: Fit, count: int) -> list[Payer]:
    """The groups whose mean predictions have moved farthest from what was observed, compared with plain ERM's."""
    found = []
    for column, levels, figures in _groups(fit):
        cases, observed, erm, fitted = figures
        paid = np.where(
            np.isnan(observed), np.abs(fitted - erm), np.abs(fitted - observed) - np.abs(erm - observed)
        )
        paid[cases < max(FEWEST_CASES, LEAST_SHARE * fit.setup.nobs)] = 0.0
        paid = np.nan_to_num(paid).astype(np.float32)  # rounding must not choose between equals
        for at in np.argsort(-paid.max(axis=0), kind="stable")[:count]:
            place = int(paid[:, at].argmax())
            if paid[place, at] > 0:
                found.append(
                    (paid[place, at], Payer(str(column), levels[at], place, *figures[:, place, at].tolist()))
                )
    return [group for _, group in sorted(found, key=lambda pair: -pair[0])[:count]]


def payer(fit: Fit) -> Payer | None:
    return next(iter(payers(fit, 1)), None)


def _groups(fit: Fit) -> Iterator[tuple[Hashable, list[str], Matrix]]:
    """For each input: the names of its groups, and the `FIGURES` by figure, class and group."""
    rows = fit.training().rows
    inputs = list(fit.design.features.variables)
    share = min(MOST_LAZY_CELLS / (rows.count * max(len(inputs), 1)), 1) if rows.lazy else 1

    def held(table: Any) -> Any:
        some = table if share == 1 else table.sample(frac=share, random_state=0)
        return some.compute() if rows.lazy else some

    by_row = held(_responses(fit, rows)).to_numpy().T
    cases, weights, units = by_row[:3]
    observed = by_row[3:]

    def predicted(each: Fit | None) -> Matrix:
        if each is None:
            return np.full(observed.shape, np.nan)
        return observed - np.atleast_2d(np.asarray(held(each.column("resid"))).T)

    weighted = weights * np.vstack([observed, predicted(fit.erm), predicted(fit)])
    if not fit.outcome.predicts_mean:
        weighted[: len(observed)] = np.nan
    unit_weights = weights * units
    frequencies = None if fit.design.freq_weights is None else cases
    factors = factor_columns(fit.design)
    frame = held(rows.frame(inputs))
    for at, column in enumerate(inputs):
        if (groups := grouped(frame.iloc[:, at], frequencies, str(column) in factors)) is None:
            continue
        codes, levels = groups
        counts = np.bincount(codes, frequencies, len(levels)) / share
        filled = np.flatnonzero(counts)
        sums = np.array([np.bincount(codes, each, len(levels))[filled] for each in weighted])
        means = (sums / np.bincount(codes, unit_weights, len(levels))[filled]).reshape(3, len(observed), -1)
        figures = np.concatenate([np.broadcast_to(counts[filled], means[:1].shape), means])
        yield column, [levels[code] for code in filled], figures


def _responses(fit: Fit, rows: Rows) -> Any:
    """Each row's cases, weight and exposure, and then what was observed."""
    outcome = fit.outcome

    def read_block(block: Any) -> Matrix:
        batch = Batch.of(block)
        ones = np.ones(len(batch))
        return np.vstack(
            [cases_of(batch), batch.weigh(ones), ones * batch.units(), outcome.observed(batch)]
        ).T

    return rows.collect(read_block, list(map(str, range(3 + len(outcome.classes or [0])))))
