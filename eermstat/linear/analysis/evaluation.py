"""``evaluate``: one fit's figures on other rows, and how far a real person's guesses were from its predictions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.quantiles import MOST_VALUES
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.errors import DataError, EERMError
from eermstat.formula import Rows
from eermstat.inputs import frames, values
from eermstat.inputs.refusals import blame, refuse_rows
from eermstat.linear.analysis.scores import Scorer, Shares, ratio
from eermstat.linear.fit.prediction import OtherRows, Predictor, evaluate, sample_of
from eermstat.linear.fit.record import Fit


def evaluation(fit: Fit, new: Any, guess: Any = None, binary: bool = False) -> pd.Series:
    design, point, scorer = fit.design, fit.point, Scorer.of(fit, binary)
    rows = OtherRows.of(fit.outcome, new, guessed=guess is not None)
    predictor = Predictor(point.origin, point.predictor[..., None])
    found = evaluate(design, fit.setup.loss, rows, predictor, point.guesses, point.unit)
    more = dict.fromkeys(scorer.error_names, np.nan)
    if rows.answered is not None:
        more |= _means(sample_of(rows.answered), scorer.errors)
        if "auc" in more:
            more["auc"] = scorer.statistics["auc"](_table(sample_of(rows.answered), scorer))
    more |= _means(sample_of(rows.seen), scorer.anticipation)
    if guess is not None:
        guesses = Guesses.of(fit, rows.seen, guess)
        more |= _means(sample_of(rows.seen), partial(guesses.misses, scorer))
        more["n_guessed"] = sample_of(rows.seen).sum(guesses.count)
    found |= {name: value for name, value in more.items() if name not in found}
    return pd.Series({name: np.squeeze(value) for name, value in found.items()}, dtype=float)


def _means(sample: Sample, shares: Callable[[Batch], Shares]) -> dict[str, float]:
    def read(batch: Batch) -> Sums:
        found = shares(batch)
        return Sums((Counter(list(found)), np.array([each.sum(axis=1) for each in found.values()])))

    names, sums = sample.sum(read)
    return {name: float(ratio(name, each)) for name, each in zip(names, sums)}


def _table(sample: Sample, scorer: Scorer) -> Matrix:
    """Of a very large sample, evenly spaced rows stand for the rest."""
    every = -(-sample.count // MOST_VALUES)
    return np.hstack(sample.sum(lambda batch: [scorer.table(batch)[:, -batch.start % every :: every].copy()]))


@dataclass(frozen=True)
class Guesses:
    """A person's guesses at the predictions in the used rows, with NaN where they made none.

    ``guessed`` has a row for each of ``places``: the classes whose chances they guessed, or else 0.
    """

    guessed: Matrix
    places: list[int]

    @classmethod
    def of(cls, fit: Fit, rows: Rows, guess: Any) -> "Guesses":
        columns = fit.outcome.guessed_columns(guess)
        places = list(columns)
        names = list(columns.values())
        guessed = np.array([_read(rows, name, fit.outcome.bounds) for name in names])
        if np.isnan(guessed).all():
            raise DataError(
                f"{names[0]!r} holds no guess in any of the {rows.count:,} rows that can be predicted."
            )
        return cls(guessed, places)

    def misses(self, scorer: Scorer, batch: Batch) -> Shares:
        gaps = self.guessed[:, batch.positions] - scorer.predicted(scorer.linear(batch))[self.places]
        given = ~np.isnan(self.guessed[:, batch.positions])
        squares = np.where(given, gaps**2, 0).sum(axis=0) / np.maximum(given.sum(axis=0), 1)
        return {"guess_error": batch.weigh(np.array([squares, given.any(axis=0)]))}

    def count(self, batch: Batch) -> int:
        return batch.rows(np.flatnonzero(~np.isnan(self.guessed[:, batch.positions]).all(axis=0))).cases


def _read(rows: Rows, name: Any, bounds: tuple[float, float]) -> Vector:
    if not isinstance(name, str | int):
        raise EERMError(f"guess must name a column of the data; got {type(name).__name__}.")
    column = frames.in_memory(rows.frame([frames.Header(rows.data).label(str(name))])).iloc[:, 0]
    with blame(str(name)):
        guessed = values.numeric(values.read(column)).astype(float)
    refuse_rows(np.isinf(guessed), column.index, f"the guess {name!r} is infinite")
    problem = f"the model predicts a chance, from 0 to 1, but the guess {name!r} is outside that range"
    refuse_rows(
        (guessed < bounds[0]) | (guessed > bounds[1]), column.index, problem, "Divide percentages by 100"
    )
    return guessed
