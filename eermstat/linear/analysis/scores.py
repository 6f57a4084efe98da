"""What one row adds to each measure of a fit. `evaluate` sums these shares, and `compare` pairs them.

Most measures are a ratio of two sums, or the root of one. AUC and Cox's measures depend on all rows together, and
are computed from a small table that has a column for each row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch
from eermstat.core.objective.losses import Loss
from eermstat.core.objective.unabsorbed import surprises_of
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.outcome import Outcome, cases_of

ROOTS = ("rmse", "anticipation_error", "guess_error")
Shares = dict[str, Matrix]  # for each measure, every row's term in the numerator, and in the denominator


def is_root(name: str) -> bool:
    return name.partition(" | ")[0] in ROOTS


def ratio(name: str, sums: Matrix) -> Any:
    """A measure, from its numerator and denominator. It is NaN where no row counts."""
    with np.errstate(all="ignore"):
        mean = sums[0] / np.where(sums[1] > 0, sums[1], np.nan)
        return np.sqrt(np.maximum(mean, 0)) if is_root(name) else mean


@dataclass(frozen=True)
class Scorer:
    """One fit's coefficients on plain rows. With ``binary`` its predictions are scored as probabilities too."""

    outcome: Outcome
    origin: float
    coefs: Matrix
    surprises: Sequence[Matrix]  # for each user, the coefficients of what they cannot anticipate
    users: Sequence[str]

    @classmethod
    def of(cls, fit: Fit, binary: bool = False) -> "Scorer":
        point = fit.point
        surprises = surprises_of(point.predictor, list(np.moveaxis(point.guesses, -1, 0)))
        outcome = replace(fit.outcome, scored_as_chance=binary)
        return cls(outcome, point.origin, point.predictor, surprises, fit.user_names)

    @property
    def loss(self) -> Loss:
        return self.outcome.loss

    @property
    def error_names(self) -> list[str]:
        return self.outcome.measures

    def linear(self, batch: Batch) -> Matrix:
        """With a row for each predictor."""
        eta = np.atleast_2d(batch.z.dot(self.coefs)) + self.origin
        eta[0] += 0.0 if batch.offset is None else batch.offset
        return eta

    def predicted(self, eta: Matrix) -> Matrix:
        """With a row for each class, or else one row."""
        with np.errstate(all="ignore"):
            return self.outcome.mean(eta)

    def errors(self, batch: Batch) -> Shares:
        """Of the risk, and of the measures of accuracy that are means. Cox's model has none."""
        if "risk" in self.statistics:
            return {}
        loss = self.loss
        weights = batch.weigh(np.ones(len(batch)))
        with np.errstate(all="ignore"):
            risk = loss.value(*loss.arguments(batch, batch.z.dot(self.coefs), self.origin))
            found = self.outcome.errors(batch, self.linear(batch))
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
        return self.outcome.statistics

    def table(self, batch: Batch, fold: int = 0) -> Matrix:
        """Its first rows are the weight, the cases and the fold. Only rows of one fold are ranked together."""
        ones = np.ones(len(batch))
        ranked = self.outcome.ranked(batch, self.linear(batch))
        return np.vstack([batch.weigh(ones), cases_of(batch), fold * ones, ranked])
