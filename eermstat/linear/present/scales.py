"""How a page speaks of a fit's predictions: what they are, how good they are, and what a change in one means.

There is a class for each kind of prediction. `scale_of` picks it, and the rest of the page is the same for all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, ndtr

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.objective.plain_rows import surprises_of
from eermstat.formula import Response, Rows
from eermstat.inputs.frames import in_memory
from eermstat.linear.fit.prediction import predictions
from eermstat.linear.fit.record import Fit
from eermstat.linear.present.verdict import UserAccount
from eermstat.linear.responses.amounts import QuantileOutcome
from eermstat.linear.responses.binary import ChanceOutcome, LabelOutcome
from eermstat.linear.responses.classes import MultinomialOutcome, OrdinalOutcome
from eermstat.linear.responses.times import SurvivalOutcome
from eermstat.report.prose import percent, rounded, value_in_words


@dataclass(frozen=True)
class AmountScale:
    """Predictions of a number, in the response's own units."""

    fit: Fit
    unit: ClassVar[str] = ""  # for an axis, on which a prediction of 1 is ``per_unit``
    per_unit: ClassVar[float] = 1

    @property
    def _described(self) -> Response:
        return self.fit.design.response

    @property
    def response(self) -> str:
        return self._described.label

    def subject(self) -> str:
        """What is predicted, to follow "This model predicts"."""
        return self.response

    def gloss(self) -> str:
        """What a reader may need after the `subject`, with its own comma."""
        return ""

    def moved(self) -> str:
        """What an input has its effect on."""
        return self.subject()

    def predict(self, fit: Fit, new: Rows) -> Matrix:
        """What effects are measured on: for each row one number, or one for each class."""
        return predictions(fit, new).to_numpy().reshape(-1, 1)

    def amount(self, size: float) -> str:
        """A distance between two predictions."""
        return rounded(size)

    def change(self, difference: Vector) -> str:
        """A difference in what `predict` gives."""
        return f"{self.amount(abs(difference[0]))} {'higher' if difference[0] > 0 else 'lower'}"

    def miss(self, error: float) -> str:
        """A `guess_error` in words, to follow "they would be"."""
        return f"off by {self.amount(error)}"

    def guess_error(self, fit: Fit, new: Rows, user: int) -> float:
        """How far a prediction moves, typically, when its linear predictor is off by the user's error on new rows."""
        linear = predictions(fit, new, linear=True).to_numpy()
        error = UserAccount(fit, user).error
        lowered = np.maximum(linear - error, (linear + fit.setup.loss.lowest) / 2)
        return float(
            np.sqrt(np.nanmean(np.square(self.mean(fit, linear + error) - self.mean(fit, lowered)))) / 2
        )

    def mean(self, fit: Fit, linear: Vector) -> Vector:
        return fit.setup.loss.mean(linear)

    def accuracy(self) -> str:
        """How well the fit does on its own rows, beside what a constant does."""
        y, fitted, weights = self.outcomes()
        median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
        miss, plain = (rounded(np.average(np.abs(y - guess), weights=weights)) for guess in (fitted, median))
        return f"its predictions miss by {miss} on average. Always predicting {rounded(median)} would miss by {plain}."

    def outcomes(self) -> tuple[Vector, Vector, Vector]:
        """The response, the prediction and the weight of each training row."""

        def read(block: Any) -> np.ndarray:
            weights = np.ones(len(block.response)) if block.weights is None else block.weights
            return np.column_stack([block.response, weights])

        y, weights = in_memory(self.fit.training().rows.collect(read, ["y", "weight"])).to_numpy().T
        return y, np.asarray(self.fit.column("fitted")), weights


class QuantileScale(AmountScale):
    @property
    def level(self) -> float:
        return getattr(self.fit.setup.loss, "quantile", 0.5)

    def subject(self) -> str:
        return f"the {'median' if self.level == 0.5 else f'{self.level:g} quantile'} of {self.response}"

    def gloss(self) -> str:
        return f", a value that {100 * self.level:g}% of such cases stay at or under"

    def accuracy(self) -> str:
        y, fitted, weights = self.outcomes()
        below = percent(np.average((y <= fitted) | np.isclose(y, fitted, atol=0), weights=weights))
        gain = self.fit.rsquared
        versus = f"{percent(abs(gain))} {'smaller' if gain >= 0 else 'larger'}"
        return (
            f"{below} lie at or under their prediction. Its loss is {versus} than if it ignored the inputs."
        )


class ChanceScale(AmountScale):
    """Probabilities, whose differences are percentage points."""

    unit = " (points)"
    per_unit = 100

    @property
    def event(self) -> str:
        """What the probability is of, as a clause."""
        positive = self._described.positive
        if self._described.trials:
            return f"the outcome is {self.response.removeprefix('cbind(').split(',')[0]}"
        if positive is True:
            return f"“{self.response}” is true"
        return f"{self.response} is {'1' if positive is None else f'“{positive}”'}"

    def subject(self) -> str:
        return f"the chance that {self.event}"

    def amount(self, size: float) -> str:
        points = rounded(100 * size, 2)
        return f"{points} percentage point" + ("" if points == "1" else "s")

    def accuracy(self) -> str:
        return self._contrast("it gives an average chance of {} to those where {}, and {} to the others")

    def _contrast(self, sentence: str) -> str:
        y, fitted, weights = self.outcomes()
        events, others = (percent(np.average(fitted, weights=weights * side)) for side in (y, 1 - y))
        overall = percent(np.average(y, weights=weights))
        return sentence.format(events, self.event, others) + f". Overall, {self.event} in {overall}."


class ShareScale(ChanceScale):
    """A binomial fit to shares between 0 and 1, with no trials."""

    def subject(self) -> str:
        return f"the share {self.response}"

    accuracy = AmountScale.accuracy


class VerdictScale(ChanceScale):
    """Predictions of a class, with no probability. An effect is a change in the share that gets that class."""

    def subject(self) -> str:
        return f"whether {self.event}"

    def moved(self) -> str:
        return f"how often it says that {self.event}"

    def miss(self, error: float) -> str:
        return f"wrong in {percent(error)} of cases"

    def guess_error(self, fit: Fit, new: Rows, user: int) -> float:
        """The share of guesses on the wrong side of zero, if their errors are normal."""
        linear = predictions(fit, new, linear=True).to_numpy()
        error = UserAccount(fit, user).error
        return float(np.nanmean(ndtr(-np.abs(linear) / error))) if error else 0.0

    def accuracy(self) -> str:
        return self._contrast("it says yes to {} of those where {}, and to {} of the others")


class _OfClasses(AmountScale):
    """What unordered classes and ranks share."""

    @property
    def classes(self) -> list[str]:
        return list(map(value_in_words, self._described.levels or ()))

    def accuracy(self) -> str:
        y, fitted, weights = self.outcomes()
        right = np.average(fitted.argmax(axis=1) == y, weights=weights)
        shares = np.bincount(y.astype(int), weights)
        return (
            f"the value that it finds most likely is the right one in {percent(right)}. Always saying "
            f"{self.classes[shares.argmax()]} would be right in {percent(shares.max() / shares.sum())}."
        )


class ClassScale(_OfClasses, ChanceScale):
    """A probability for each of several classes. An input matters as much as it moves the class that it moves most."""

    def subject(self) -> str:
        return f"the chance of each value of {self.response}"

    def predict(self, fit: Fit, new: Rows) -> Matrix:
        return predictions(fit, new).to_numpy()

    def change(self, difference: Vector) -> str:
        rises = difference.argmax()
        falls = difference.argmin()
        up = self.amount(difference[rises])
        down = rounded(-100 * difference[falls], 2)
        return f"{self.classes[rises]} is {up} more likely, and {self.classes[falls]} {down} less"

    def guess_error(self, fit: Fit, new: Rows, user: int) -> float:
        """The root mean square, over rows and classes. Each guess's miss is stretched to the size for new rows."""
        point = fit.point
        loss = fit.setup.loss
        if not point.cond_var[user]:
            return 0.0
        surprise = (
            surprises_of(point.predictor, [point.guesses[..., user]])[0]
            * UserAccount(fit, user).error
            / point.cond_var[user] ** 0.5
        )

        def squares(block: Any) -> Vector:
            batch = Batch.of(block)
            linear = batch.z.dot(point.predictor)
            misses = batch.signal_dot(user, surprise)
            each = np.square(loss.mean(linear) - loss.mean(linear - np.nan_to_num(misses))).mean(axis=0)
            weights = batch.weigh(1.0 * ~np.isnan(misses[0]))
            return np.array([weights @ each, weights.sum()])

        return float(np.sqrt(np.divide(*fit.training().rows.reduce(squares))))


class RankScale(_OfClasses):
    """Ordered classes, one step apart. A prediction is told as its mean step."""

    unit = " (steps)"

    def gloss(self) -> str:
        return f", which rises from {self.classes[0]} to {self.classes[-1]} in {len(self.classes) - 1} steps"

    def predict(self, fit: Fit, new: Rows) -> Matrix:
        return self.mean(fit, predictions(fit, new, linear=True).to_numpy())[:, None]

    def mean(self, fit: Fit, linear: Vector) -> Vector:
        """The sum over the thresholds of the chance of lying above each."""
        return expit(linear[:, None] - fit.point.params[1 - len(self.classes) :]).sum(axis=1)

    def amount(self, size: float) -> str:
        return f"{rounded(size, 2)} steps"


class HazardScale(AmountScale):
    """Cox's model. Differences are in the logarithm of the hazard, and are told as ratios."""

    unit = " (log of the ratio)"

    def subject(self) -> str:
        design = self.fit.design
        measure = "odds" if design.response.matched else "rate"
        return (
            f"the {measure} of the event recorded in “{design.evaluated[design.response.survival[0]].name}”"
        )

    def gloss(self) -> str:
        if self.fit.design.response.matched:
            return ", against the others of the same matched set"
        return ", among those who have not had it yet. A higher rate means that it tends to come sooner"

    def predict(self, fit: Fit, new: Rows) -> Matrix:
        return predictions(fit, new, linear=True).to_numpy().reshape(-1, 1)

    def mean(self, fit: Fit, linear: Vector) -> Vector:
        return linear

    def amount(self, size: float) -> str:
        return (
            percent(np.expm1(size))
            if size < np.log(2)
            else f"a factor of {rounded(np.exp(min(size, 700)), 2)}"
        )

    def change(self, difference: Vector) -> str:
        if abs(difference[0]) >= np.log(2):
            return f"{'higher' if difference[0] > 0 else 'lower'} by {self.amount(abs(difference[0]))}"
        return f"{percent(abs(np.expm1(difference[0])))} {'higher' if difference[0] > 0 else 'lower'}"

    def accuracy(self) -> str:
        assert self.fit.survival is not None
        share = percent(self.fit.survival.concordance)
        when = "" if self.fit.design.response.matched else " first"
        return f"it tells which of two cases has the event{when} in {share} of pairs. A coin would in 50%."


def _chance_or_share(fit: Fit) -> AmountScale:
    is_binary = fit.design.response.trials or np.isin(AmountScale(fit).outcomes()[0], (0, 1)).all()
    return ChanceScale(fit) if is_binary else ShareScale(fit)


SCALES: dict[type, Callable[[Fit], AmountScale]] = {
    QuantileOutcome: QuantileScale,
    ChanceOutcome: _chance_or_share,
    LabelOutcome: VerdictScale,
    MultinomialOutcome: ClassScale,
    OrdinalOutcome: RankScale,
    SurvivalOutcome: HazardScale,
}


def scale_of(fit: Fit) -> AmountScale:
    return SCALES.get(type(fit.outcome), AmountScale)(fit)
