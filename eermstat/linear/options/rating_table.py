"""``ratings=``: a table with a row for each rating, by raters who each have a scale of their own.

The user is a rater drawn from the table. So each case is joined with one of its ratings, on which held-out figures are
measured. The fit itself takes the mean over all of a case's ratings; see `completion.RatedSignal`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.formula import Design, derived
from eermstat.inputs import frames, values
from eermstat.inputs.levels import listing, plain_level
from eermstat.inputs.refusals import blame, refuse_rows


class RatingSource(NamedTuple):
    """The arguments ``ratings``, ``on`` and ``rater``."""

    table: pd.DataFrame
    on: Hashable
    rater: Hashable | None

    @classmethod
    def of(cls, ratings: Any, on: Any, rater: Any) -> "RatingSource | None":
        if ratings is None:
            if on is not None or rater is not None:
                raise EERMError("on and rater name columns of a table of ratings, so pass that as ratings=.")
            return None
        if on is None:
            raise EERMError('ratings needs the column that names the case in both tables, as in on="case".')
        table = frames.snapshot(frames.in_memory(frames.as_frame(ratings)))
        header = frames.Header(table)
        with blame("ratings"):
            return cls(table, header.label(str(on)), None if rater is None else header.label(str(rater)))


@dataclass(frozen=True)
class RatingTable:
    """The ratings that a formula's signal reads.

    Attributes
    ----------
    on : column name
        The cases' column in the data.
    scores : DataFrame
        Each rating on its rater's scale, indexed by its case.
    drawn : DataFrame
        For each case, one rating as it was given, and its rater.
    variables : dict
        For each column of ratings, the expression that puts it on its rater's scale; empty if there is one scale.
    """

    source: RatingSource
    on: Hashable
    scores: pd.DataFrame
    drawn: pd.DataFrame
    variables: dict[str, Any]
    n_raters: int

    @classmethod
    def of(cls, source: RatingSource, formula: str, data: Any) -> "RatingTable":
        table, on, rater = source
        header = frames.Header(frames.as_frame(data))
        if rater is not None and str(rater) in header.labels:
            raise DataError(f"the data has a column {rater!r} too, which would hide the raters. Rename one.")
        own = {
            name: label for name, label in frames.Header(table).labels.items() if name not in header.labels
        }
        names = derived.plain_signal_columns(formula, own)
        if rater is not None and str(rater) in names:
            raise DataError(f"{rater!r} names the raters, whose scales are allowed for, so it is no signal.")
        if not names:
            raise DataError(
                "the signal reads no column that only the table of ratings has. Those are "
                f"{listing([name for name in own if own[name] != rater]) or 'none'}."
            )
        given = pd.DataFrame({own[name]: _numbers(table[own[name]], name) for name in names})
        raters = pd.Series(0, given.index) if rater is None else table[rater].reset_index(drop=True)
        cases = table[on].reset_index(drop=True)
        for labels in (cases, raters):
            refuse_rows(labels.isna().to_numpy(), table.index, f"in the ratings, {labels.name!r} is missing")
        scores = given = given.dropna()
        variables: dict[str, Any] = {}
        if rater is not None:
            scores, variables = _standardised(given, raters[given.index], str(rater))
            given = given.assign(**{str(rater): raters})
        kept = scores.index
        drawn = _drawn(cases[kept], raters[kept], scores.iloc[:, 0])
        return cls(
            source,
            header.label(str(on)),
            scores.set_index(pd.Index(cases[kept].to_numpy())),
            given.loc[drawn].set_index(pd.Index(cases[drawn].to_numpy())),
            variables,
            0 if rater is None else raters[kept].nunique(),
        )

    @property
    def reserved(self) -> list[str]:
        """The columns that a dot in the formula leaves out."""
        return [str(name) for name in (self.on, self.source.rater) if name is not None]

    def joined(self, data: Any) -> Any:
        """The data with each case's `drawn` rating."""
        data = frames.as_frame(data)
        cases = frames.in_memory(data[[self.on]])[self.on]
        if not cases.isin(self.drawn.index).any():
            raise DataError(
                f"no case in {self.on!r} has a rating: the data has {listing(cases.head(3).tolist())}, and the "
                f"ratings have {listing(self.drawn.index[:3].tolist())}."
            )
        join = partial(_join, self.drawn, self.on)
        return data.map_partitions(join) if frames.is_dask(data) else join(data)

    def noted(self, design: Design) -> Design:
        """New rows that have no rating need no rater."""
        optional = () if self.source.rater is None else (self.source.rater,)
        return replace(design, optional=optional, rating_counts=(len(self.scores), self.n_raters))

    def moments(self, cases: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """For each of some ``cases``, the mean and the covariance matrix of its scores; zeros if it has none."""
        by_case = self.scores.groupby(level=0, sort=False)
        deviations = self.scores.to_numpy() - by_case.transform("mean").to_numpy()
        products = np.einsum("ij,ik->ijk", deviations, deviations).reshape(len(deviations), -1)
        covariances = pd.DataFrame(products, self.scores.index).groupby(level=0, sort=False).mean()
        means, covariances = (
            each.reindex(cases.to_numpy(), fill_value=0.0).to_numpy()
            for each in (by_case.mean(), covariances)
        )
        return means, covariances.reshape(*means.shape, -1)


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    with blame(name):
        found = values.numeric(values.read(column)).astype(float)
    refuse_rows(np.isinf(found), column.index, f"the rating {name!r} is infinite")
    return found


def _standardised(given: pd.DataFrame, raters: pd.Series, rater: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The scores of the raters whose ratings vary, since no others have a scale; and the expressions for new rows."""
    by_rater = given.groupby(raters, sort=False, observed=True)
    varies = (by_rater.max() > by_rater.min()).all(axis=1)
    if not varies.any():
        raise DataError(
            f"no one in {rater!r} gave two different ratings, so no rater has a scale. If all use the same scale, "
            "leave out rater=."
        )
    centres = by_rater.mean()
    spreads = by_rater.std(ddof=0).where(varies, axis=0)
    labels = [plain_level(label) for label in centres.index]
    variables = {
        str(name): derived.standardised_by_rater(
            str(name), rater, labels, centres[name].to_numpy(), spreads[name].to_numpy()
        )
        for name in given
    }
    centre, spread = (each.reindex(raters.to_numpy()).to_numpy() for each in (centres, spreads))
    return ((given - centre) / spread).dropna(), variables


def _drawn(cases: pd.Series, raters: pd.Series, scores: pd.Series) -> pd.Index:
    """One row for each case, by a hash that does not depend on the rows' order or on the raters' scales."""
    keys = pd.DataFrame({"case": cases.astype(str), "rater": raters.astype(str)})
    keys["rank"] = scores.groupby([keys["case"], keys["rater"]], sort=False).rank(method="first")
    lots = pd.util.hash_pandas_object(keys, index=False)
    return pd.Index(lots.groupby(cases, sort=False, observed=True).idxmin())


def _join(drawn: pd.DataFrame, on: Hashable, rows: pd.DataFrame) -> pd.DataFrame:
    found = drawn.astype(dict.fromkeys(drawn.select_dtypes(exclude="float"), object))
    found = found.reindex(rows[on].to_numpy())
    joined = rows.copy(deep=False)
    for name in found:
        joined[name] = found[name].to_numpy()
    return joined
