"""A number that is predicted on its own scale: its mean, a robust centre, or a quantile."""

from dataclasses import asdict

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.data.sample import Batch
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.noise import NoiseModel, noise_model
from eermstat.core.objective.losses import KinkedLoss
from eermstat.core.solve.optimiser import Optimiser
from eermstat.linear.curve import CurveState
from eermstat.linear.responses import bins
from eermstat.linear.responses.outcome import FittedRisk, Outcome


class LossOutcome(Outcome):
    """Fitted by a loss that is no family's deviance."""

    explained_name = "Loss explained"

    @property
    def title(self) -> str:
        parameters = [f"{name} = {value:.4g}" for name, value in asdict(self.loss).items()]
        return ", ".join([f"{self.loss.name} loss", *parameters])

    def drawn_residual(self, kind: str) -> tuple[str, str]:
        return "resid_deviance", "residual"

    def deviance(self, total_loss: float) -> float:
        return np.nan

    def dispersion(self, fitted: FittedRisk) -> float:
        """The mean square of the scores over the mean curvature, as in robust regression."""
        rows = fitted.objective.rows_at(fitted.v)

        def read(batch: Batch) -> Vector:
            _, score, curvature = rows(batch)
            return np.array([batch.weigh(batch.each_weight * score**2).sum(), batch.weigh(curvature).sum()])

        squares, curvature = fitted.objective.sample.sum(read)
        cases = fitted.rows.cases
        return float(fitted.rows.mean_weight * squares / curvature * cases / (cases - fitted.df))

    def log_likelihood(self, fitted: FittedRisk) -> float:
        weighted = self.design.weights is not None
        log_weights = fitted.total(lambda y, weight: np.log(weight)) if weighted else 0.0
        with np.errstate(divide="ignore"):
            return self.profile_likelihood(fitted.total_loss, fitted.rows.cases, log_weights)

    def profile_likelihood(self, total_loss: float, cases: int, log_weights: float) -> float:
        """The log-likelihood at the best scale of the noise that the loss implies."""
        return np.nan


class AmountOutcome(LossOutcome):
    """The loss depends on the residual alone. As it stands, this serves Huber's."""

    scale_words = ""

    @property
    def is_binary(self) -> bool:
        return self.scored_as_chance or self.design.response.positive is not None

    def risk_curve(self, optimiser: Optimiser) -> CurveState | None:
        geometry = optimiser.geometry
        return CurveState.of(geometry, optimiser.setting.names) if geometry.images is None else None

    def drawn_residual(self, kind: str) -> tuple[str, str]:
        return "resid" if kind == "fitted" else "resid_deviance", "residual"

    def linear_name(self, place: int) -> str:
        return self.mean_name(place)


class MeanOutcome(AmountOutcome):
    """Squared loss."""

    explained_name = "R-squared"
    has_gaussian_curve = True
    deviance = Outcome.deviance
    dispersion = Outcome.dispersion

    def noise_model(self, fit: LocalFit) -> NoiseModel | None:
        return noise_model(fit)

    def noise_variance(self, risk: float) -> float:
        return risk

    def profile_likelihood(self, total_loss: float, cases: int, log_weights: float) -> float:
        return float(log_weights - cases * (np.log(2 * np.pi * total_loss / cases) + 1)) / 2


class QuantileOutcome(AmountOutcome):
    """Absolute loss, or the pinball loss."""

    loss: KinkedLoss
    predicts_mean = False

    def profile_likelihood(self, total_loss: float, cases: int, log_weights: float) -> float:
        """Of Laplace noise, which is skewed for a quantile, as in R's ``rq``."""
        _, below, above = self.loss.kink(np.zeros(1))
        pinball = total_loss / cases / (above - below)
        level = self.loss.level
        return float(log_weights + cases * (np.log(level * (1 - level) / pinball) - 1))

    def observed_in_bin(self, rows: bins.Observations) -> bins.Observed:
        return bins.observed_quantile(rows, self.loss.level)

    def calibrated_name(self, place: int) -> str:
        return f"{self.loss.level:g} quantile of {self.mean_name(place)}"
