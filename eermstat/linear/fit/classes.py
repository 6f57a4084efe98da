"""What a fit of several classes says of each row: a probability for each class, with its interval, and residuals."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.objective.classes import ClassLoss, Multinomial, Ordinal
from eermstat.core.objective.losses import TINY, Loss
from eermstat.formula import Rows

CELLS_AT_ONCE = 2**21  # of the derivatives of some rows' probabilities


def labels(loss: Loss, name: str) -> list[Any] | None:
    """The columns of one of `residuals.COLUMNS`; None where it is one number for each row."""
    single = ("resid_deviance", "leverage", *(["linear"] if isinstance(loss, Ordinal) else []))
    return list(loss.classes) if isinstance(loss, ClassLoss) and name not in single else None


def signal_names(loss: Loss, names: list[str]) -> list[str]:
    """Of the `signal_weights`."""
    return (
        [f"{label}:{name}" for label in loss.classes[1:] for name in names]
        if isinstance(loss, Multinomial)
        else names
    )


def signal_weights(loss: Loss, weights: Matrix, predictor: Matrix, centre: Vector) -> Vector:
    """Those of a user's guess at ``predict(which="linear")``, from a column for their guess at each predictor."""
    if isinstance(loss, Multinomial):
        return (weights[:, 1:] - weights[:, :1]).T.ravel()
    if isinstance(loss, Ordinal):
        return np.append(weights[0, 0] - level(predictor[:, 0], centre), weights[1:, 0])
    return weights[:, 0]


def guess_at(loss: Loss, guesses: Matrix, label: Any) -> Vector:
    """Of a user's guess at each predictor, the one that matters most to a class; by default, to the last."""
    if isinstance(loss, Multinomial):
        return guesses[:, loss.classes.index(label) if label in loss.classes else -1]
    return guesses[:, 0]


def level(coefs: Vector, centre: Vector) -> Any:
    """The intercept, in the user's own columns, of a linear predictor that has these coefficients on Z."""
    return coefs[0] - centre @ coefs


@dataclass(frozen=True)
class ClassPredictor:
    """``coefs`` has a column for each predictor, on the columns of Z, from which ``centre`` has been subtracted."""

    loss: ClassLoss
    coefs: Matrix
    centre: Vector

    def predictors(self, batch: Batch) -> Matrix:
        return self.loss.shifted(batch.z.dot(self.coefs), batch.offset)

    def column(self, name: str, block: Any, mean_weight: float) -> Matrix:
        """One of `residuals.COLUMNS` other than the leverage.

        The linear predictor is x'w with any offset: for ranks one column, and otherwise each class's log-odds against
        the first. A deviance residual has a sign only among ranks.
        """
        batch, loss = Batch.of(block), self.loss
        eta, ranked = self.predictors(batch), isinstance(loss, Ordinal)
        if name == "linear":
            return (eta[:1] - level(self.coefs[:, 0], self.centre) if ranked else eta - eta[0]).T
        if name == "fitted":
            return loss.mean(eta).T
        y, weights = batch.response.astype(np.intp), mean_weight * batch.weigh(np.ones(len(batch)))
        if name == "resid_deviance":
            value, score, _ = loss.expand(y, eta)
            return (np.sqrt(weights * np.maximum(value, 0)) * (np.sign(score[0]) if ranked else 1))[:, None]
        chances = loss.mean(eta)
        resid = (y == np.arange(len(eta))[:, None]) - chances
        return (resid if name == "resid" else resid * np.sqrt(weights / np.maximum(chances, TINY))).T


def collect(rows: Rows, predictor: ClassPredictor, name: str, pad: bool = False) -> Any:
    """`ClassPredictor.column` for all rows: a frame if it has `labels`, and otherwise a series."""
    columns = labels(predictor.loss, name)
    read = partial(predictor.column, name, mean_weight=rows.mean_weight)
    found = rows.collect(read, columns or [name], pad=pad)
    return found if columns else found[name]


@dataclass(frozen=True)
class ClassIntervals:
    """For each class's probability, by the delta method on its log-odds. ``spread`` is as in `Fit`."""

    fit: ClassPredictor
    spread: Matrix | None
    df: float
    erm = None  # a class has no interval for a new response

    @property
    def columns(self) -> Any:
        figures = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        return pd.MultiIndex.from_product([figures, list(self.fit.loss.classes)])

    def at(self, alpha: float, critical: float) -> Any:
        """The function that gives the columns of a block."""
        return partial(self._columns, critical)

    def _columns(self, critical: float, block: Any) -> Matrix:
        batch = Batch.of(block)
        eta = self.fit.predictors(batch)
        chances, errors = self.fit.loss.mean(eta), np.full(eta.shape, np.nan)
        if self.spread is not None:
            pieces = -(-len(batch) * self.spread[0].size // CELLS_AT_ONCE)
            for rows in np.array_split(np.arange(len(batch)), pieces):
                slopes, moves = self.fit.loss.slopes(eta[:, rows]), batch.z.rows(rows).dot(self.spread)
                errors[:, rows] = np.linalg.norm(slopes.transpose(2, 0, 1) @ moves.T, axis=2).T
        half = critical * errors / np.maximum(chances * (1 - chances), TINY)
        with np.errstate(invalid="ignore"):
            return np.vstack([chances, errors, expit(logit(chances) - half), expit(logit(chances) + half)]).T
