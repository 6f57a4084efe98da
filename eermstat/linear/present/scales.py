"""How a page speaks of a fit's predictions: what they are, how good they are, and what a change in one means.

There is a class for each kind of prediction. `scale_of` picks it, and the rest of the page is the same for all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.formula import Response, Rows
from eermstat.inputs.frames import in_memory
from eermstat.linear.fit.prediction import Predictor, predictions
from eermstat.linear.fit.record import Fit
from eermstat.linear.present.guesses import surprise_of
from eermstat.linear.present.responses import Original, comparison_in_words, original_of, response_variable
from eermstat.linear.present.verdict import UserAccount
from eermstat.linear.responses.amounts import AmountOutcome, QuantileOutcome
from eermstat.linear.responses.binary import ChanceOutcome, LabelOutcome
from eermstat.linear.responses.classes import MultinomialOutcome, OrdinalOutcome
from eermstat.linear.responses.times import SurvivalOutcome
from eermstat.report.prose import joined, percent, rounded, value_in_words

MOST_STRETCH = 10  # the typical error on new rows, over that on the training rows


@dataclass(frozen=True)
class AmountScale:
    """Predictions of a number, in the units that it had before any logarithm or root was taken."""

    fit: Fit
    per_unit: ClassVar[float] = 1  # what a prediction of 1 is on an axis, or in a guess

    @property
    def _described(self) -> Response:
        return self.fit.design.response

    @cached_property
    def original(self) -> Original | None:
        return original_of(self.fit.design)

    @property
    def response(self) -> str:
        return self.original.name if self.original else self._described.label

    @property
    def classes(self) -> list[str]:
        return [value_in_words(str(level)) for level in self._described.levels or ()]

    @property
    def is_linear(self) -> bool:
        """Whether the reader's scale is that of the linear predictor."""
        return isinstance(self.fit.outcome, AmountOutcome) and not self.original

    @property
    def n_totals(self) -> int:
        """How many outputs of the linear predictor differ from case to case."""
        return 1

    def subject(self) -> str:
        """What is predicted, to follow "This model predicts"."""
        clause = comparison_in_words(response_variable(self.fit.design))
        return f"how likely it is, from 0 to 1, that {clause}" if clause else self.response

    def gloss(self) -> str:
        """What a reader may need after the `subject`, with its own comma."""
        if not self.original:
            return ""
        return (
            f". It works with the {self.original.transform}, so it gives a typical value, and not the average"
        )

    def moved(self) -> str:
        """What an input has its effect on."""
        return self.subject()

    def restored(self, values: Any) -> Any:
        """Values of the response, or predictions of it, in the reader's unit."""
        return self.original.inverse(values) if self.original else values

    def values(self, eta: Matrix) -> Matrix:
        """What effects and errors are measured on, by value and row: one number, or one for each class."""
        return self.restored(self.fit.outcome.mean(eta))

    def predict(self, fit: Fit, new: Rows) -> Matrix:
        """The `values`, by row and value."""
        return self.restored(predictions(fit, new).to_numpy().reshape(-1, 1))

    def level(self, mean: float) -> str:
        """A group's mean of the response."""
        return self.fit.outcome.mean_in_words(self.restored(mean))

    def amount(self, size: float) -> str:
        """A distance between two predictions."""
        return rounded(size)

    def change(self, difference: Vector) -> str:
        """A difference in what `predict` gives."""
        return f"{self.amount(abs(difference[0]))} {'higher' if difference[0] > 0 else 'lower'}"

    def miss(self, error: float) -> str:
        """A `guess_error` in words, to follow "they would be"."""
        return f"off by {self.amount(error)}" if np.isfinite(error) else "too far off to put a figure on"

    def error_axis(self, errors: Matrix) -> tuple[Matrix, str]:
        """Values of `guess_error` for a plot, in the unit of `miss`, and the label of their axis."""
        return errors, "typical error of a guess"

    def guess_error(self, fit: Fit, user: int) -> float:
        """The root mean square, over the rated rows, of the gap between the `values` and the user's guess at them.

        Each miss on the scale of the linear predictor is first stretched to the summary's typical error on new rows.
        """
        account = UserAccount(fit, user)
        if self.is_linear or not account.error:
            return account.error
        point = fit.point
        predictor = Predictor(point.origin, point.predictor)
        surprise = surprise_of(fit, user)
        if account.error < MOST_STRETCH * account.training_error:
            surprise *= account.error / account.training_error
        else:  # the guess all but fits the few rated rows, so their misses say nothing: each gets the typical one
            surprise = np.zeros_like(surprise)
            surprise[0, 0] = account.error
        lowest = fit.setup.loss.lowest

        def squares(block: Any) -> Vector:
            batch = Batch.of(block)
            eta = predictor.eta(batch)
            guess = eta - batch.signal_dot(user, surprise)
            counted = np.isfinite(guess).all(axis=0)
            guess = np.where(guess > lowest, guess, eta if np.isinf(lowest) else (eta + lowest) / 2)
            weights = batch.weigh(np.ones(len(batch)))[counted]
            with np.errstate(over="ignore", invalid="ignore"):  # under a log link; see `miss`
                gaps = self.values(eta)[:, counted] - self.values(guess)[:, counted]
                return np.array([weights @ np.square(gaps).mean(axis=0), weights.sum()])

        return float(np.sqrt(np.divide(*fit.training().rows.reduce(squares))))

    def guess_words(self) -> tuple[str, str]:
        """What stands before and after a `guessed` number."""
        return "", ""

    def guessed(self, start: Vector, totals: Vector) -> Vector:
        """The number to tell the reader, where each of the ``totals`` is added to a typical case's linear predictor."""
        eta = np.repeat(start[:, None], len(totals), axis=1)
        eta[0] += totals
        return self.per_unit * self.values(eta)[0]

    def guess_in_words(self, start: Vector, total: Vector) -> str:
        return rounded(self.guessed(start, total)[0]).join(self.guess_words())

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
        return self.restored(y), self.restored(np.asarray(self.fit.column("fitted"))), weights


class QuantileScale(AmountScale):
    @property
    def quantile(self) -> float:
        return getattr(self.fit.setup.loss, "quantile", 0.5)

    def subject(self) -> str:
        return f"the {'median' if self.quantile == 0.5 else f'{self.quantile:g} quantile'} of {self.response}"

    def gloss(self) -> str:
        return f", a value that {100 * self.quantile:g}% of such cases stay at or under"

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

    per_unit = 100
    original = None

    @property
    def event(self) -> str:
        """What the probability is of, as a clause."""
        positive = self._described.positive
        if self._described.trials:
            return f"the outcome is {self.response.removeprefix('cbind(').split(',')[0]}"
        if positive is True:
            return comparison_in_words(response_variable(self.fit.design)) or f"“{self.response}” is true"
        return f"{self.response} is {'1' if positive is None else f'“{positive}”'}"

    def subject(self) -> str:
        return f"the chance that {self.event}"

    def amount(self, size: float) -> str:
        points = rounded(100 * size, 2)
        return f"{points} percentage point" + ("" if points == "1" else "s")

    def error_axis(self, errors: Matrix) -> tuple[Matrix, str]:
        return 100 * errors, "typical error of a guess (percentage points)"

    def guess_words(self) -> tuple[str, str]:
        return "", "%"

    def guess_in_words(self, start: Vector, total: Vector) -> str:
        return percent(self.guessed(start, total)[0] / 100)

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

    def error_axis(self, errors: Matrix) -> tuple[Matrix, str]:
        return 100 * errors, "wrong guesses (%)"

    def guess_error(self, fit: Fit, user: int) -> float:
        """The share of guesses that name the other class, which is the mean square of misses of 0 and 1."""
        return super().guess_error(fit, user) ** 2

    def guess_words(self) -> tuple[str, str]:
        return "a score of ", f". Above 0, it says that {self.event}"

    def guessed(self, start: Vector, totals: Vector) -> Vector:
        return start[0] + totals

    def guess_in_words(self, start: Vector, total: Vector) -> str:
        return f"“{'yes' if self.guessed(start, total)[0] > 0 else 'no'}”"

    def accuracy(self) -> str:
        return self._contrast("it says yes to {} of those where {}, and to {} of the others")


class _OfClasses(AmountScale):
    """What unordered classes and ranks share."""

    original = None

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

    @property
    def n_totals(self) -> int:
        return len(self.classes)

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

    def guess_words(self) -> tuple[str, str]:
        return "", ""

    def guess_in_words(self, start: Vector, total: Vector) -> str:
        chances = self.values((start + total)[:, None])[:, 0]
        return joined([f"{name} {percent(chance)}" for name, chance in zip(self.classes, chances)])


class RankScale(_OfClasses):
    """Ordered classes, one step apart. A prediction is told as its mean step."""

    def gloss(self) -> str:
        return f", which rises from {self.classes[0]} to {self.classes[-1]} in {len(self.classes) - 1} steps"

    def values(self, eta: Matrix) -> Matrix:
        return (np.arange(len(self.classes)) @ self.fit.outcome.mean(eta))[None]

    def predict(self, fit: Fit, new: Rows) -> Matrix:
        return predictions(fit, new).to_numpy() @ np.arange(len(self.classes))[:, None]

    def amount(self, size: float) -> str:
        return f"{rounded(size, 2)} steps"

    def error_axis(self, errors: Matrix) -> tuple[Matrix, str]:
        return errors, "typical error of a guess (steps)"

    def guess_words(self) -> tuple[str, str]:
        return "", f" steps above {self.classes[0]}"


class HazardScale(AmountScale):
    """Cox's model. Differences are in the logarithm of the rate, and are always told as factors."""

    original = None

    @property
    def measure(self) -> str:
        return "odds" if self._described.matched else "rate"

    def subject(self) -> str:
        event = self.fit.design.evaluated[self._described.survival[0]]
        if clause := comparison_in_words(event):
            return f"the {self.measure} of the event that {clause}"
        return (
            f"the {self.measure} of the event recorded in {joined(event.expression.columns()) or 'the data'}"
        )

    def gloss(self) -> str:
        if self._described.matched:
            return ", against the others of the same matched set"
        return ", among those who have not had it yet. A higher rate means that it tends to come sooner"

    def predict(self, fit: Fit, new: Rows) -> Matrix:
        return predictions(fit, new, linear=True).to_numpy().reshape(-1, 1)

    def level(self, mean: float) -> str:
        return f"{rounded(100 * mean)} events in 100"

    def amount(self, size: float) -> str:
        return f"a factor of {rounded(_factor(size))}"

    def change(self, difference: Vector) -> str:
        return f"{'higher' if difference[0] > 0 else 'lower'} by {self.amount(abs(difference[0]))}"

    def error_axis(self, errors: Matrix) -> tuple[Matrix, str]:
        return _factor(errors), "factor by which a guess is typically off"

    def guess_error(self, fit: Fit, user: int) -> float:
        return UserAccount(fit, user).error

    def guess_words(self) -> tuple[str, str]:
        return "", f" times the {self.measure} of a typical case"

    def guessed(self, start: Vector, totals: Vector) -> Vector:
        return _factor(totals)

    def accuracy(self) -> str:
        assert self.fit.survival is not None
        share = percent(self.fit.survival.concordance)
        when = "" if self.fit.design.response.matched else " first"
        return f"it tells which of two cases has the event{when} in {share} of pairs. A coin would in 50%."


def _factor(logarithm: Any) -> Any:
    return np.exp(np.minimum(logarithm, 700))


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
