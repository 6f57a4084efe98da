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
from eermstat.core.inference.entropy import entropy
from eermstat.core.path.scoring import Scorer
from eermstat.errors import DataError, EERMError
from eermstat.formula import Design, Rows
from eermstat.inputs import frames, values
from eermstat.inputs.refusals import blame, refuse_rows
from eermstat.linear.analysis.scores import RowShares, Shares, ratio
from eermstat.linear.fit.prediction import OtherRows, by_user, deciding
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.survival import concordance_on

NO_SURPRISE = 1e-14  # a smaller typical error, as a share of a typical prediction, is rounding


def evaluation(fit: Fit, new: Any, guess: Any = None, binary: bool = False) -> pd.Series:
    """See `Results.evaluate`."""
    shares = RowShares.of(fit, binary)
    rows = OtherRows.of(fit.outcome, new, deciding(fit), guessed=guess is not None)
    seen = rows.sample(rows.seen)
    found = trade_off_on(rows, fit.design, shares.scorer, fit.point.unit)
    more = dict.fromkeys(shares.outcome.measures, np.nan)
    if rows.answered is not None:
        answered = rows.sample(rows.answered)
        more |= _means(answered, shares.errors)
        if "auc" in more:
            more["auc"] = shares.outcome.statistics["auc"](_table(answered, shares))
        if shares.scorer.farther is not None:
            more |= _apart_from_contradictions(answered, shares, found["risk"])
    more |= _means(seen, shares.anticipation)
    if guess is not None:
        guesses = Guesses.of(fit, rows.seen, guess)
        more |= _means(seen, partial(guesses.misses, shares))
        more["n_guessed"] = seen.sum(guesses.count)
    found |= {name: value for name, value in more.items() if name not in found}
    return pd.Series({name: np.squeeze(value) for name, value in found.items()}, dtype=float)


def trade_off_on(rows: OtherRows, design: Design, scorer: Scorer, unit: float) -> dict[str, Any]:
    """The risk and the entropy of each of the scorer's fits. ``unit`` is a typical size of the linear predictor."""
    risk = np.full(scorer.coefs.shape[-1], np.nan)
    found: dict[str, Any] = {"nobs": 0, "risk": risk}
    answered = None if rows.answered is None else rows.sample(rows.answered)
    if answered is not None:
        found = {"nobs": answered.cases, "risk": scorer.risk(answered)}
    if design.response.survival:
        found["concordance"] = risk if answered is None else concordance_on(answered, scorer.coefs)
    surprise = scorer.cond_var(rows.sample(rows.seen))
    cond_var = np.where(surprise.cond_var <= (NO_SURPRISE * unit) ** 2, 0.0, surprise.cond_var)
    users = [signal.text for signal in design.signals]
    return found | by_user(users, cond_var=cond_var, entropy=entropy(cond_var), n_rated=surprise.cases)


def _apart_from_contradictions(answered: Sample, shares: RowShares, risk: Vector) -> dict[str, Any]:
    """For a fit that is certain of some responses: how many rows prove it wrong, and the risk of the others.

    Where a row's loss depends on other rows, no one row is to blame, and all that have infinite predictions count.
    """
    scorer = shares.scorer
    if np.isfinite(risk[0]):
        return {"n_contradicted": 0, "risk_of_rest": risk}
    rest = answered.emphasised(scorer.is_finite if "risk" in shares.outcome.statistics else scorer.agrees)
    infinite = {"log_loss": np.inf} if "log_loss" in shares.outcome.measures else {}
    of_rest = scorer.risk(rest) if rest.count else np.nan
    return infinite | {"n_contradicted": answered.cases - rest.cases, "risk_of_rest": of_rest}


def _means(sample: Sample, shares: Callable[[Batch], Shares]) -> dict[str, float]:
    def read(batch: Batch) -> Sums:
        found = shares(batch)
        return Sums((Counter(list(found)), np.array([each.sum(axis=1) for each in found.values()])))

    names, sums = sample.sum(read)
    return {name: float(ratio(name, each)) for name, each in zip(names, sums)}


def _table(sample: Sample, shares: RowShares) -> Matrix:
    """Of a very large sample, evenly spaced rows stand for the rest."""
    every = -(-sample.count // MOST_VALUES)
    return np.hstack(sample.sum(lambda batch: [shares.table(batch)[:, -batch.start % every :: every].copy()]))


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

    def misses(self, shares: RowShares, batch: Batch) -> Shares:
        gaps = self.guessed[:, batch.positions] - shares.predicted(shares.eta(batch))[self.places]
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
