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
from eermstat.core.path.scoring import Scorer
from eermstat.linear.fit.prediction import Predictor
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
class RowShares:
    """The shares for a ``scorer`` of one fit: its own figures, and the ``outcome``'s on the response's scale."""

    scorer: Scorer
    outcome: Outcome
    users: Sequence[str]

    @classmethod
    def of(cls, fit: Fit, binary: bool = False) -> "RowShares":
        """With ``binary``, the predictions are scored as probabilities too."""
        point = fit.point
        guesses = np.split(point.guesses, len(fit.user_names), axis=-1)
        scorer = Scorer.of(fit.setup.loss, point.origin, point.predictor[..., None], guesses)
        farther = None if point.outward is None else (point.predictor + point.outward)[..., None]
        scorer = replace(scorer, farther=farther, set_aside=point.set_aside)
        return cls(scorer, replace(fit.outcome, scored_as_chance=binary), fit.user_names)

    def eta(self, batch: Batch, settled: bool = False) -> Matrix:
        coefs = self.scorer.settled if settled else self.scorer.coefs
        return Predictor(self.scorer.origin, coefs[..., 0]).eta(batch)

    def predicted(self, eta: Matrix) -> Matrix:
        with np.errstate(all="ignore"):
            return self.outcome.mean(eta)

    def errors(self, batch: Batch, losses: Callable[[Batch], Matrix] | None = None) -> Shares:
        """Of the measures of accuracy that are means over rows. A fold has its own ``losses``."""
        weights = batch.weigh(np.ones(len(batch)))
        found = {}
        if losses is not None or "risk" not in self.outcome.statistics:
            found["risk"] = np.array(
                [weights * (losses or self.scorer.losses)(batch)[0], weights * batch.units()]
            )
        with np.errstate(all="ignore"):
            errors = self.outcome.errors(batch, self.eta(batch))
        return found | {name: np.array([weights * values, weights]) for name, values in errors.items()}

    def anticipation(self, batch: Batch) -> Shares:
        """Of each user's conditional variance, and of by how much their best guess misses on the response's scale."""
        eta = self.eta(batch, settled=True)
        predicted = self.predicted(eta)
        weights = batch.weigh(np.ones(len(batch)))
        found = {}
        misses = []
        for at, user in enumerate(self.users):
            rated = self.scorer.counts(batch, at)
            surprise = self.scorer.surprise(batch, at)[0]
            miss = np.square(predicted - self.predicted(eta - surprise)).mean(axis=0)
            misses.append(np.array([miss, rated]))
            label = f" | {user}" if len(self.users) > 1 else ""
            found[f"cond_var{label}"] = weights * batch.units() * [np.square(surprise).sum(axis=0), rated]
            found[f"anticipation_error{label}"] = weights * misses[-1]
        total = np.sum(misses, axis=0)  # a row that several users rated has the mean of their squares
        return found | {"anticipation_error": weights * total / np.maximum(total[1], 1)}

    def table(self, batch: Batch, fold: int = 0) -> Matrix:
        """What `Outcome.statistics` read. Only rows of one fold are ranked together."""
        ones = np.ones(len(batch))
        ranked = self.outcome.ranked(batch, self.eta(batch))
        return np.vstack([batch.weigh(ones), cases_of(batch), fold * ones, ranked])
