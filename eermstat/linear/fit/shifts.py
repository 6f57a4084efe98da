"""Who pays for the trade: the mean prediction in each group of rows, beside plain ERM's and what was observed."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch
from eermstat.formula import Rows
from eermstat.linear.fit.groups import factor_columns, grouped, sums_by_group
from eermstat.linear.fit.record import Fit, Payer
from eermstat.linear.responses.outcome import cases_of

# If a Dask frame's inputs have more cells, a random sample of this size stands for the rest.
MOST_LAZY_CELLS = 20_000_000
# A group is named as paying most only if it has this many cases, and this share of all.
FEWEST_CASES = 10
LEAST_SHARE = 0.01
FIGURES = ["nobs", "observed", "erm", "fitted"]


class Groups(NamedTuple):
    """The groups of all inputs. ``figures`` has the `FIGURES`, by figure, class and group."""

    columns: list[Hashable]
    names: list[Callable[[], str]]
    figures: Matrix


def shift_table(fit: Fit) -> pd.DataFrame:
    """See `Results.shifts`."""
    columns, levels, figures = _groups(fit)
    classes = fit.outcome.classes
    index = [columns * figures.shape[1], [level() for level in levels] * figures.shape[1]]
    names = ["column", "level"]
    if classes:
        index.insert(0, [label for label in classes for _ in levels])
        names.insert(0, "class")
    table = pd.DataFrame(figures.reshape(4, -1).T, pd.MultiIndex.from_arrays(index, names=names), FIGURES)
    return table.assign(nobs=table["nobs"].round().astype(int), shift=table["fitted"] - table["erm"])


def payers(fit: Fit, count: int) -> list[Payer]:
    """The groups whose mean predictions have moved farthest from what was observed, compared with plain ERM's."""
    columns, names, figures = _groups(fit)
    cases, observed, erm, fitted = figures
    paid = np.where(
        np.isnan(observed), np.abs(fitted - erm), np.abs(fitted - observed) - np.abs(erm - observed)
    )
    paid[cases < max(FEWEST_CASES, LEAST_SHARE * fit.setup.nobs)] = 0.0
    paid = np.nan_to_num(paid).astype(np.float32)  # rounding must not choose between equals
    found = []
    for at in np.argsort(-paid.max(axis=0), kind="stable")[:count]:
        place = int(paid[:, at].argmax())
        if paid[place, at] > 0:
            found.append(Payer(str(columns[at]), names[at](), place, *figures[:, place, at].tolist()))
    return found


def payer(fit: Fit) -> Payer | None:
    return next(iter(payers(fit, 1)), None)


def _groups(fit: Fit) -> Groups:
    rows = fit.training().rows
    inputs = list(fit.design.features.variables)
    share = min(MOST_LAZY_CELLS / (rows.count * max(len(inputs), 1)), 1) if rows.lazy else 1

    def held(table: Any) -> Any:
        some = table if share == 1 else table.sample(frac=share, random_state=0)
        return some.compute() if rows.lazy else some

    addends = np.ascontiguousarray(held(_addends(fit, rows)))
    frequencies = None if fit.design.freq_weights is None else addends[:, 0]
    factors = factor_columns(fit.design)
    table = held(rows.frame(inputs))
    groupings = (
        (column, grouped(values, frequencies, str(column) in factors))
        for column, (_, values) in zip(inputs, table.items())
    )
    by_column = {column: groups for column, groups in groupings if groups is not None}
    columns: list[Hashable] = []
    names: list[Callable[[], str]] = []
    found = [addends[:0]]
    for (column, groups), sums in zip(by_column.items(), sums_by_group(list(by_column.values()), addends)):
        filled = np.flatnonzero(sums[:, 0]).tolist()
        columns += [column] * len(filled)
        names += [partial(groups.name, code) for code in filled]
        found.append(sums[filled])
    sums = np.concatenate(found).T
    means = (sums[2:] / sums[1]).reshape(3, len(sums[2:]) // 3, len(names))
    if not fit.outcome.predicts_mean:
        means[0] = np.nan
    counts = np.broadcast_to(sums[0] / share, means[:1].shape)
    return Groups(columns, names, np.concatenate([counts, means]))


def _addends(fit: Fit, rows: Rows) -> Any:
    """Each row's cases and its weight times its exposure; then its weighted response, and the two fits' predictions."""
    outcome = fit.outcome
    residuals = [None if each is None else each.training().residuals("resid") for each in (fit.erm, fit)]

    def read_block(block: Any) -> Matrix:
        batch = Batch.of(block)
        weights = batch.weigh(np.ones(len(batch)))
        observed = outcome.observed(batch)
        predicted = [observed - (np.nan if read is None else read(batch)) for read in residuals]
        weighted = [weights * each for each in (observed, *predicted)]
        return np.vstack([cases_of(batch), weights * batch.units(), *weighted]).T

    return rows.collect(read_block, range(2 + 3 * len(outcome.classes or [0])))
