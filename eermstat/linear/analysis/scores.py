"""What one row adds to each measure of a fit. `evaluate` sums these shares, and `compare` pairs them.

Most measures are a ratio of two sums, or the root of one. AUC and Cox's measures depend on all rows together, and
are computed from a small table that has a column for each row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch
from eermstat.core.objective.classes import ClassLoss
from eermstat.core.objective.concordance import auc, concordance
from eermstat.core.objective.cox import Cox, FollowUp
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.unabsorbed import surprises_of
from eermstat.linear.fit.record import Fit

ROOTS = ("rmse", "anticipation_error", "guess_error")
Shares = dict[str, Matrix]  # for each measure, every row's term in the numerator, and in the denominator


def is_root(name: str) -> bool:
    return name.partition(" | ")[0] in ROOTS


def ratio(name: str, sums: Matrix) -> Any:
    """A measure, from its numerator and denominator. It is NaN where no row counts."""
    with np.errstate(all="ignore"):
        mean = sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
        return np.sqrt(np.maximum(mean, 0)) if is_root(name) else mean


def is_binary(fit: Fit) -> bool:
    loss = fit.setup.loss
    return loss.classifies or (loss.shifts and fit.design.response.positive is not None)


@dataclass(frozen=True)
class Scorer:
    """One fit's coefficients on plain rows. With ``binary`` its predictions are scored as probabilities too."""

    loss: Loss
    origin: float
    coefs: Matrix
    surprises: Sequence[Matrix]  # for each user, the coefficients of what they cannot anticipate
    users: Sequence[str]
    binary: bool

    @classmethod
    def of(cls, fit: Fit, binary: bool = False) -> "Scorer":
        point = fit.point
        surprises = surprises_of(point.predictor, list(np.moveaxis(point.guesses, -1, 0)))
        return cls(
            fit.setup.loss, point.origin, point.predictor, surprises, fit.user_names, binary or is_binary(fit)
        )

    @property
    def error_names(self) -> list[str]:
        """The measures of accuracy on the response's scale."""
        if isinstance(self.loss, ClassLoss):
            return ["log_loss", "brier", "auc"]
        if isinstance(self.loss, Cox):
            return ["concordance"]
        chances = ["log_loss"] * self.loss.is_deviance + ["brier", "auc"]
        return ["rmse", "mae", *(chances if self.binary else [])]

    def linear(self, batch: Batch) -> Matrix:
        """With a row for each predictor."""
        eta = np.atleast_2d(batch.z.dot(self.coefs)) + self.origin
        eta[0] += 0.0 if batch.offset is None else batch.offset
        return eta

    def predicted(self, eta: Matrix) -> Matrix:
        """With a row for each class, or else one row."""
        with np.errstate(all="ignore"):
            return self.loss.mean(eta) if isinstance(self.loss, ClassLoss) else self.loss.mean(eta[0])[None]

    def observed(self, batch: Batch) -> Matrix:
        """In the shape of `predicted`."""
        if isinstance(self.loss, ClassLoss):
            return 1.0 * (batch.response == np.arange(len(self.loss.classes))[:, None])
        return batch.response[None]

    def errors(self, batch: Batch) -> Shares:
        """Of the risk, and of the measures of accuracy that are means. Cox's model has none."""
        if isinstance(self.loss, Cox):
            return {}
        loss, weights, eta = self.loss, batch.weigh(np.ones(len(batch))), self.linear(batch)
        y, predicted = self.observed(batch), self.predicted(eta)
        with np.errstate(all="ignore"):
            risk = loss.value(*loss.arguments(batch, batch.z.dot(self.coefs), self.origin))
            found = {"rmse": (y - predicted)[0] ** 2, "mae": np.abs(y - predicted)[0]}
            if isinstance(loss, ClassLoss):
                found = {"log_loss": risk / 2, "brier": np.square(y - predicted).sum(axis=0)}
            elif self.binary:  # a proportion stands for its trials
                found["brier"] = found["rmse"] + y[0] * (1 - y[0])
                if loss.is_deviance:
                    zero, one = (loss.value(np.full(len(batch), each), eta[0]) / 2 for each in (0.0, 1.0))
                    found["log_loss"] = y[0] * one + (1 - y[0]) * zero
        shares = {name: np.array([weights * values, weights]) for name, values in found.items()}
        return {"risk": np.array([weights * risk, weights * batch.units()]), **shares}

    def anticipation(self, batch: Batch) -> Shares:
        """Of each user's conditional variance, and of by how much their best guess misses on the response's scale."""
        eta, weights, found = self.linear(batch), batch.weigh(np.ones(len(batch))), {}
        predicted, misses = self.predicted(eta), []
        for at, (user, coefs) in enumerate(zip(self.users, self.surprises)):
            rated = np.ones(len(batch), bool) if (mask := batch.rated_by(at)) is None else mask
            surprise = np.where(rated, np.atleast_2d(batch.columns_of(at).dot(coefs)), 0.0)
            miss = np.square(predicted - self.predicted(eta - surprise)).mean(axis=0)
            misses.append(np.array([miss, rated]))
            label = f" | {user}" if len(self.users) > 1 else ""
            found[f"cond_var{label}"] = weights * batch.units() * [np.square(surprise).sum(axis=0), rated]
            found[f"anticipation_error{label}"] = weights * misses[-1]
        total = np.sum(misses, axis=0)  # a row that several users rated has the mean of their squares
        return found | {"anticipation_error": weights * total / np.maximum(total[1], 1)}

    @property
    def statistics(self) -> dict[str, Callable[[Matrix], float]]:
        """The measures that are computed from a `table`."""
        if isinstance(self.loss, Cox):
            return {"risk": _cox_risk, "concordance": _concordance}
        return {"auc": _auc} if "auc" in self.error_names else {}

    def table(self, batch: Batch, fold: int = 0) -> Matrix:
        """Its first rows are the weight, the cases and the fold. Only rows of one fold are ranked together."""
        ones, eta = np.ones(len(batch)), self.linear(batch)
        head = [batch.weigh(ones), ones if batch.frequencies is None else batch.frequencies, fold * ones]
        if isinstance(self.loss, Cox):
            return np.vstack([*head, batch.response.T, eta, ones * batch.units()])
        scores = self.predicted(eta) if isinstance(self.loss, ClassLoss) else eta
        return np.vstack([*head, self.observed(batch), scores])


def _auc(table: Matrix) -> float:
    """Of several classes, the mean over those that occur of each one's against the rest."""
    weights, _, fold = table[:3]
    found = [auc(share, fold, weights, score) for share, score in zip(*np.split(table[3:], 2))]
    return np.nan if np.isnan(found).all() else float(np.nanmean(found))


def _follow_up(table: Matrix) -> FollowUp:
    weights, copies, fold, time, event, stratum, eta, _ = table
    strata = stratum * (fold.max() + 1) + fold
    return FollowUp(time, event > 0, strata, weights, copies, 0 * eta, np.arange(len(eta)), eta[:, None])


def _cox_risk(table: Matrix) -> float:
    return float(_follow_up(table).deviances()[0] / (table[0] @ table[-1]))


def _concordance(table: Matrix) -> float:
    rows = _follow_up(table)
    return concordance(*rows[:4], rows.x[:, 0]) if rows.event.any() else np.nan
