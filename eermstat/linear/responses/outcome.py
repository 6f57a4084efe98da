"""`Outcome`: all that depends on the kind of response, outside the solvers.

A linear predictor ``eta`` always has the shape (outputs, rows), and a prediction the shape (values, rows). Both have
one row for a number, and a row for each class for a response of several classes. The methods here serve a response
that is one number, and a subclass overrides what differs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.noise import NoiseModel
from eermstat.core.objective.concordance import auc
from eermstat.core.objective.losses import TINY, Loss
from eermstat.core.objective.risks import Objective, RowLoss
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import DataError, EERMError
from eermstat.formula import Design, Rows
from eermstat.inputs.levels import listing
from eermstat.linear.curve import CurveState
from eermstat.linear.responses import bins
from eermstat.report.prose import percent, rounded

Statistics = dict[str, Callable[[Matrix], float]]


class FittedRisk(NamedTuple):
    """A solution ``v`` of an ``objective``, with what its likelihood needs."""

    objective: Objective
    v: Vector
    rows: Rows
    row_loss: RowLoss  # on plain rows
    total_loss: float  # with the weights as the user gave them
    df: float  # the effective number of weights

    def sum(self, read: Callable[[Batch], float]) -> float:
        """Over the plain rows."""
        sample = self.objective.sample
        return sample.plain.sum(read)

    def total(self, of_case: Callable[[Vector, Vector], Any]) -> float:
        """The sum over all cases of a function of the response and of the case's weight."""
        mean_weight = self.rows.mean_weight

        def read(batch: Batch) -> float:
            values = of_case(batch.response, mean_weight * batch.each_weight * np.ones(len(batch)))
            return float(np.sum(values if batch.frequencies is None else values * batch.frequencies))

        return self.sum(read)


@dataclass(frozen=True)
class Outcome:
    """A ``design``'s response, as a ``loss`` models it.

    With ``scored_as_chance``, predictions of a response of 0 and 1 are scored as probabilities too.
    """

    loss: Loss
    design: Design
    scored_as_chance: bool = False

    explained_name: ClassVar[str] = "Deviance explained"
    scale_words: ClassVar[str] = " on the link scale"  # follows a figure on the scale of ``eta``
    effect_scale: ClassVar[str] = "mean"  # on which effects are drawn by default
    residual_scale: ClassVar[str] = "fitted"  # the column against which residuals are drawn
    # Whether they say so little one by one that they are drawn in bins.
    bins_residuals: ClassVar[bool] = False
    has_gaussian_curve: ClassVar[bool] = False  # whether `risk_curve` gives this loss's own risk
    predicts_mean: ClassVar[bool] = True  # so that a group's mean prediction should match its mean response
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of a prediction, and so of a guess at it
    extra_parameters: ClassVar[int] = 0  # that are estimated beside the weights

    # Checks

    def check_response(self, sample: Sample) -> None:
        """Refuse responses that the loss cannot take, in training rows or in others."""
        self._check_shape()
        loss = self.loss
        if self.design.exposure is not None and not loss.takes_exposure:
            raise DataError(
                "exposure multiplies the mean, which needs a family with the log link, such as family='poisson'; the "
                f"model's is {loss.name}. To weigh rows by it, pass weights={self.design.exposure!r}."
            )
        if not loss.requirement:
            return

        def outside(batch: Batch) -> Sums:
            values = batch.response[~loss.allows(batch.response)]
            return Sums((len(values), values[:1].tolist()))

        count, examples = sample.without_features().sum(outside)
        if count:
            raise DataError(
                f"for {loss.name} the response {self.design.response.name} must be {loss.requirement}; {count} of "
                f"{sample.count} values are not, such as {examples[0]:g}."
            )

    def _check_shape(self) -> None:
        response = self.design.response
        if response.levels is not None and len(response.levels) > 2:
            raise DataError(
                f"the response {response.name} has {len(response.levels)} levels, and this model takes numbers or two "
                "levels. Use family='multinomial' or 'ordinal', or compare it with one level, as in "
                f"I({response.text} == {response.levels[0]!r})."
            )
        if response.trials:
            raise DataError(f"{response.name} holds successes and failures, which needs family='binomial'.")

    def check_model(self, rows: Rows, sample: Sample) -> None:
        """Refuse a formula, or training rows, that this kind of model cannot be fitted to."""

    def check_form(self, name: str) -> None:
        """Refuse an argument of ``fit``, such as "risk_budget", that has no meaning for this response."""

    def _require_intercept(self, reason: str) -> None:
        for part in (self.design.features, *self.design.signals):
            if 0 not in self.design.columns_of(part):
                raise EERMError(f"{reason}, so it cannot be removed. Leave the 0 or -1 out of {part.text}.")

    # Weights

    @property
    def terms(self) -> dict[str, list[int]]:
        """For each term of the formula that can be tested, the positions of its weights."""
        features = self.design.features
        sources = self.loss.sources(len(features.names))
        weights = {term: np.flatnonzero(np.isin(sources, at)).tolist() for term, at in features.terms.items()}
        return {term: at for term, at in weights.items() if at}

    def weight_directions(self, directions: Matrix) -> Matrix:
        """The directions of the weights for these of one linear predictor, which have a row for each feature."""
        return directions[self.loss.sources(len(directions))]

    def signal_names(self, names: list[str]) -> list[str]:
        """The names of the `signal_weights`, for a signal whose columns have these ``names``."""
        return names

    def signal_weights(self, weights: Matrix, coefs: Matrix) -> Vector:
        """The weights of a guess at the `linear` predictor. Both arguments have a column for each output."""
        return weights[:, 0]

    # Predictions

    @property
    def classes(self) -> list[Any] | None:
        """The labels of a prediction's values; None if it is one number."""
        return None

    @property
    def linear_classes(self) -> list[Any] | None:
        """The labels of the rows of `linear_map`; None if it has one."""
        return None

    @property
    def linear_map(self) -> Matrix:
        """The matrix that turns ``eta`` into the linear predictor that users see."""
        return np.ones((1, 1))

    @property
    def level_weights(self) -> Vector:
        """Their product with the first output's coefficients is an intercept that users' predictor leaves out."""
        return np.zeros(self.design.width)

    def level(self, coefs: Matrix) -> Any:
        """See `level_weights`. ``coefs`` has a column for each output."""
        return self.level_weights @ np.nan_to_num(coefs[: self.design.width, 0])

    def linear(self, eta: Matrix, coefs: Matrix) -> Matrix:
        """What ``predict(which="linear")`` gives."""
        return eta[:1] - self.level(coefs)

    def mean(self, eta: Matrix) -> Matrix:
        """The prediction on the response's scale."""
        return self.loss.mean(eta[0])[None]

    def mean_slopes(self, eta: Matrix) -> Matrix:
        """The derivative of `mean`, by value, output and row."""
        direction = np.sign(np.diff(self.loss.mean(np.array([0.5, 1.0]))))  # under an inverse link it falls
        return direction * self.loss.slope(eta[0])[None, None]

    def require_smooth_mean(self, lacks: str) -> None:
        """Refuse a figure that needs a `mean` with a slope. ``lacks`` names it, and says what to do."""

    def interval(self, eta: Matrix, z: Columns, spread: Matrix | None, critical: float) -> list[Matrix]:
        """The `mean` of the rows ``z``, its standard error, and the ends of its interval. See `Fit.spread`."""
        linear = eta[0]
        error = np.full(len(linear), np.nan) if spread is None else np.sqrt(z.lengths(spread))
        low = self.loss.mean(np.maximum(linear - critical * error, self.loss.lowest))
        high = self.loss.mean(linear + critical * error)
        return [self.mean(eta), error * self.loss.slope(linear), np.minimum(low, high), np.maximum(low, high)]

    def band(self, mean: Vector, half: Vector) -> tuple[Vector, Vector]:
        """The ends of an interval of about ``mean +- half``, made on a scale that keeps them in the mean's range."""
        return mean - half, mean + half

    def drawn_guess(self, guesses: Matrix, place: int) -> Vector:
        """One number for each row from a guess at ``eta``, to draw the prediction at ``place`` against."""
        return self.mean(guesses)[0]

    @property
    def task(self) -> str:
        """What `decisions` are to `eermstat.rules`."""
        return "regression"

    def decisions(self, predicted: Matrix) -> Vector:
        """What rules describe: the predicted number, or the likeliest class."""
        return predicted[0]

    def noise_model(self, fit: LocalFit) -> NoiseModel | None:
        """How a new response scatters around plain ERM's prediction, if the model says."""
        return None

    def noise_variance(self, risk: float) -> float | None:
        """The constant variance of a new response that this ``risk`` implies, if it implies one."""
        return None

    def risk_curve(self, optimiser: Optimiser) -> CurveState | None:
        return None

    # Residuals and likelihood

    def column_labels(self, name: str) -> list[Any] | None:
        """The labels of a figure for single rows, such as "resid"; None if it is one number for each row."""
        return None

    def observed(self, batch: Batch) -> Matrix:
        """The response, by value and row. A residual is this, less what the fit expects of it."""
        return batch.response[None]

    def residuals(self, name: str, rows: RowLoss, batch: Batch, mean_weight: float) -> Matrix:
        """The column "resid", "resid_deviance" or "resid_pearson". As in R, the last two are weighted."""
        y, eta = rows.arguments(batch)
        resid = y - self.loss.mean(eta)
        if name == "resid":
            return resid[None]
        if name == "resid_deviance":
            squares = self.loss.value(y, eta)
        else:
            squares = resid**2 / np.maximum(self.loss.variance(eta), TINY)
        return signed_root(resid, mean_weight * batch.weigh(squares))

    def drawn_residual(self, kind: str) -> tuple[str, str]:
        """The column of residuals that a diagnostic plot of this ``kind`` draws, and its label."""
        return "resid_deviance", "deviance residual"

    def cdf_step(self, y: Matrix, mean: Matrix, place: int) -> tuple[Vector, Vector] | None:
        """For a discrete response, the predicted chances of less than ``y``, and of at most ``y``."""
        return None

    def deviance(self, total_loss: float) -> float:
        return total_loss

    def dispersion(self, fitted: FittedRisk) -> float:
        """The variance of a response of weight 1, over the variance function: Pearson's, unless it is fixed."""
        if self.loss.unit_dispersion:
            return 1.0
        rows = fitted.row_loss

        def pearson(batch: Batch) -> float:
            return np.square(self.residuals("resid_pearson", rows, batch, 1.0)).sum()

        df_resid = fitted.rows.cases - fitted.df
        total = fitted.rows.mean_weight * fitted.sum(pearson)
        return float(total / df_resid) if df_resid > 0 else np.nan

    def log_likelihood(self, fitted: FittedRisk) -> float:
        """By statsmodels' conventions. NaN for a loss that has none."""
        return fitted.objective.log_likelihood(fitted.v, fitted.rows.mean_weight)

    def survival_figures(self, objective: Objective, v: Vector) -> Any:
        return None

    # Scores on other rows

    @property
    def is_binary(self) -> bool:
        """Whether a prediction is scored as the chance of one of two classes."""
        return self.scored_as_chance

    @property
    def measures(self) -> list[str]:
        """The names of the `errors` and `statistics`."""
        return ["rmse", "mae", *(["brier", "auc"] if self.is_binary else [])]

    def errors(self, batch: Batch, eta: Matrix) -> dict[str, Vector]:
        """Each row's term in the measures of accuracy that are means over rows."""
        y = batch.response
        miss = y - self.mean(eta)[0]
        found = {"rmse": miss**2, "mae": np.abs(miss)}
        if self.is_binary:
            found["brier"] = miss**2 + y * (1 - y)  # a proportion stands for its trials
        return found

    @property
    def statistics(self) -> Statistics:
        """The measures that rank rows. Each is a function of a table: weight, cases, fold, and then `ranked`."""
        return {"auc": _mean_auc} if "auc" in self.measures else {}

    def ranked(self, batch: Batch, eta: Matrix) -> Matrix:
        """What the `statistics` need of each row."""
        return np.vstack([self.observed(batch), eta])

    def guessed_columns(self, guess: Any) -> dict[int, Any]:
        """From ``guess=`` to the column that holds a person's guesses at each value of the prediction."""
        return {0: guess}

    def observations(self, batch: Batch, eta: Matrix, place: int, mean_weight: float) -> bins.Observations:
        """For calibration: the prediction at ``place``, and what happened."""
        units = batch.units()
        weights = batch.weigh(np.ones(len(batch))) * units
        predicted = self.mean(eta)[place] / units
        return bins.Observations(predicted, self.observed(batch)[place] / units, weights, cases_of(batch))

    def observed_in_bin(self, rows: bins.Observations) -> bins.Observed:
        """What the predictions in one bin should match."""
        return bins.observed_mean(rows)

    # Words

    @property
    def title(self) -> str:
        return f"{self.loss.name} family"

    def facts(self) -> Iterator[tuple[str, Any]]:
        """For the head of the summary."""
        response = self.design.response
        if response.positive is not None:
            yield "Response", f"1 where {response.name} is {response.positive}"

    def remarks(self, rows: Rows) -> Iterator[str]:
        """Sentences for the end of the summary, about a model that these training rows make doubtful."""
        yield from ()

    def mean_in_words(self, value: float) -> str:
        """A mean of what is `observed`, for a sentence."""
        return percent(value) if self.bounds == (0, 1) else rounded(value)

    def place_of(self, level: Any) -> int:
        """The position of the class ``level`` in a prediction; by default, of the last."""
        classes = self.classes or []
        if level is not None and level not in classes:
            raise EERMError(
                f"level must be a class of a multinomial or ordinal model ({listing(classes) or 'none'}); "
                f"got {level!r}."
            )
        return max(len(classes) - 1, 0) if level is None else classes.index(level)

    def mean_name(self, place: int) -> str:
        """What the prediction at ``place`` is of."""
        return self.design.response.label

    def linear_name(self, place: int) -> str:
        return "linear predictor"

    def calibrated_name(self, place: int) -> str:
        """What `observed_in_bin` estimates."""
        exposure = self.design.exposure
        return self.mean_name(place) + ("" if exposure is None else f" per unit of {exposure}")


def cases_of(batch: Batch) -> Vector:
    return np.ones(len(batch)) if batch.frequencies is None else batch.frequencies


def signed_root(sign: Vector, squares: Vector) -> Matrix:
    return (np.sign(sign) * np.sqrt(np.maximum(squares, 0)))[None]


def _mean_auc(table: Matrix) -> float:
    """Of several classes, the mean over those that occur of each one's AUC against the rest."""
    weights, _, fold = table[:3]
    found = [auc(share, fold, weights, score) for share, score in zip(*np.split(table[3:], 2))]
    return np.nan if np.isnan(found).all() else float(np.nanmean(found))
