"""A response of two classes: predicted as a chance by the binomial family, or as a label by hinge loss."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, gammaln, logit

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.errors import EERMError
from eermstat.formula import Rows
from eermstat.inputs.frames import in_memory
from eermstat.linear.responses import bins, remarks
from eermstat.linear.responses.amounts import LossOutcome
from eermstat.linear.responses.outcome import FittedRisk, Outcome, cases_of

KERNEL_WIDTH = 0.25  # beside hinge loss's margin of 1


class ProbabilityOutcome(Outcome):
    """What all predictions of probabilities share."""

    bounds = (0.0, 1.0)
    bins_residuals = True

    def band(self, mean: Vector, half: Vector) -> tuple[Vector, Vector]:
        half = half / (mean * (1 - mean))
        return expit(logit(mean) - half), expit(logit(mean) + half)

    def cdf_step(self, y: Matrix, mean: Matrix, place: int) -> tuple[Vector, Vector] | None:
        return y[place] * (1 - mean[place]), 1 - (1 - y[place]) * mean[place]

    def observed_in_bin(self, rows: bins.Observations) -> bins.Observed:
        return bins.observed_share(rows)

    def calibrated_name(self, place: int) -> str:
        return self.mean_name(place)


class TwoClassOutcome(Outcome):
    """What a chance and a label share."""

    bounds = (0.0, 1.0)

    @property
    def is_binary(self) -> bool:
        return True

    @property
    def task(self) -> str:
        return "regression" if self.design.response.trials else "classification"

    def decisions(self, predicted: Matrix) -> Vector:
        response = self.design.response
        if response.trials:
            return predicted[0]
        return np.array(response.levels or (0, 1))[(predicted[0] > 0.5).astype(int)]


class ChanceOutcome(TwoClassOutcome, ProbabilityOutcome):
    """The binomial family. A response between 0 and 1 is a proportion, and its weight the number of trials."""

    def _check_shape(self) -> None:
        if not self.design.response.trials:
            super()._check_shape()

    def cdf_step(self, y: Matrix, mean: Matrix, place: int) -> tuple[Vector, Vector] | None:
        return None if self.design.response.trials else super().cdf_step(y, mean, place)

    def log_likelihood(self, fitted: FittedRisk) -> float:
        design = self.design
        mean_weight = fitted.rows.mean_weight
        # Beside cbind(successes, failures), a row's own weight repeats it, and counts no trials.
        repeats = None
        if design.response.trials and design.weights is not None:
            repeats = in_memory(fitted.rows.frame([design.weights])).iloc[:, 0].to_numpy(float)

        def saturated(batch: Batch) -> float:
            times = 1.0 if repeats is None else batch.own(repeats)
            trials = mean_weight * batch.each_weight * np.ones(len(batch)) / times
            y = batch.response
            each = _stirling(trials) - _stirling(trials * y) - _stirling(trials * (1 - y))
            return float(np.sum(times * each * cases_of(batch)))

        return fitted.sum(saturated) - fitted.total_loss / 2

    @property
    def measures(self) -> list[str]:
        return ["rmse", "mae", "log_loss", "brier", "auc"]

    def errors(self, batch: Batch, eta: Matrix) -> dict[str, Vector]:
        y = batch.response
        if_zero, if_one = (self.loss.value(np.full(len(y), each), eta[0]) / 2 for each in (0.0, 1.0))
        return super().errors(batch, eta) | {"log_loss": y * if_one + (1 - y) * if_zero}

    def observations(self, batch: Batch, eta: Matrix, place: int, mean_weight: float) -> bins.Observations:
        y = batch.response
        weights = batch.weigh(np.ones(len(batch)))
        is_proportion = self.design.response.trials | (y % 1 > 0)
        cases = np.where(is_proportion, mean_weight * weights, cases_of(batch))
        return bins.Observations(self.mean(eta)[0], y, weights, cases)

    def remarks(self, rows: Rows) -> Iterator[str]:
        if self.loss.name == "binomial":
            yield from remarks.chance_signals(self.design, rows)
        yield from remarks.small_groups(self.design, rows, conditional=not self.design.response.trials)

    def mean_name(self, place: int) -> str:
        response = self.design.response
        value = "" if response.positive in (None, True) else f" = {response.positive}"
        return f"chance of {response.label}{value}"


class LabelOutcome(TwoClassOutcome, LossOutcome):
    """Hinge loss, which predicts a class and no chance."""

    effect_scale = "linear"
    residual_scale = "linear"

    def require_smooth_mean(self, lacks: str) -> None:
        raise EERMError(f"{self.loss.name} loss predicts a class and no chance, so it has no {lacks}.")

    def mean_slopes(self, eta: Matrix) -> Matrix:
        """A label is a step. For the error of a share of labels, a normal kernel smooths it."""
        return np.exp(-((eta[None] / KERNEL_WIDTH) ** 2) / 2) / (KERNEL_WIDTH * np.sqrt(2 * np.pi))

    def drawn_guess(self, guesses: Matrix, place: int) -> Vector:
        return guesses[0]


def _stirling(count: Vector) -> Vector:
    """ln(count!) less count * ln(count)."""
    return gammaln(count + 1) - count * np.log(count + (count == 0))
