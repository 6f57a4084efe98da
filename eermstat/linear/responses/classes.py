"""A response of several classes, with an order or without. A prediction is a probability for each."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.objective.classes import ClassLoss
from eermstat.core.objective.losses import TINY
from eermstat.core.objective.risks import RowLoss
from eermstat.errors import DataError, EERMError
from eermstat.formula import Rows
from eermstat.inputs.levels import listing
from eermstat.linear.responses.binary import ProbabilityOutcome
from eermstat.linear.responses.outcome import signed_root
from eermstat.linear.responses.remarks import small_groups

CELLS_AT_ONCE = 2**21  # of the derivatives of some rows' probabilities
MOST_CLASS_COLUMNS = 5_000  # classes times features, which is the side of the Hessian before it is reduced
MOST_RANKS_SHOWN = 8


class ClassOutcome(ProbabilityOutcome):
    """What unordered classes and ranks share."""

    loss: ClassLoss
    most_classes: ClassVar[int]  # a Newton step sums over the rows for each pair of classes, or of neighbours

    def _check_shape(self) -> None:
        """Any levels will do."""

    def check_model(self, rows: Rows, sample: Sample) -> None:
        name = self.design.response.name
        count = len(self.classes)
        columns = len(self.design.columns_of(self.design.features))
        if count < 2:
            raise DataError(
                f"the response {name} is {self.classes[0]!r} in every row, so there is nothing to predict."
            )
        if count > self.most_classes:
            raise DataError(
                f"the response {name} has {count:,} classes, and the limit for family={self.loss.name!r} is "
                f"{self.most_classes}. Merge the rare ones, or cut a measurement into a few intervals."
            )
        if count * columns > MOST_CLASS_COLUMNS:
            raise DataError(
                f"{count:,} classes times {columns:,} columns of features is past the limit of "
                f"{MOST_CLASS_COLUMNS:,}. Merge classes, or drop terms."
            )

    @property
    def classes(self) -> list[Any]:
        return list(self.loss.classes)

    def mean(self, eta: Matrix) -> Matrix:
        return self.loss.mean(eta)

    def mean_slopes(self, eta: Matrix) -> Matrix:
        return self.loss.slopes(eta)

    def interval(self, eta: Matrix, z: Columns, spread: Matrix | None, critical: float) -> list[Matrix]:
        """By the delta method on each class's log-odds."""
        chances = self.mean(eta)
        errors = np.full(eta.shape, np.nan)
        if spread is not None:
            count = eta.shape[1]
            for rows in np.array_split(np.arange(count), -(-count * spread[0].size // CELLS_AT_ONCE)):
                slopes = self.mean_slopes(eta[:, rows]).transpose(2, 0, 1)
                errors[:, rows] = np.linalg.norm(slopes @ z.rows(rows).dot(spread).T, axis=2).T
        with np.errstate(invalid="ignore", divide="ignore"):
            low, high = self.band(chances, critical * errors)
        certain = (chances * (1 - chances) == 0) & ~np.isnan(errors)
        return [chances, errors, np.where(certain, chances, low), np.where(certain, chances, high)]

    @property
    def task(self) -> str:
        return "classification"

    def decisions(self, predicted: Matrix) -> Vector:
        return np.array(self.classes)[predicted.argmax(axis=0)]

    def column_labels(self, name: str) -> list[Any] | None:
        return None if name in ("resid_deviance", "leverage") else self.classes

    def observed(self, batch: Batch) -> Matrix:
        return 1.0 * (batch.response == np.arange(len(self.classes))[:, None])

    def residuals(self, name: str, rows: RowLoss, batch: Batch, mean_weight: float) -> Matrix:
        y, eta = rows.arguments(batch)
        weights = mean_weight * batch.weigh(np.ones(len(batch)))
        if name == "resid_deviance":
            value, score, _ = self.loss.expand(y, eta)
            return signed_root(self._direction(score), weights * value)
        chances = self.mean(eta)
        resid = self.observed(batch) - chances
        return resid if name == "resid" else resid * np.sqrt(weights / np.maximum(chances, TINY))

    def _direction(self, score: Matrix) -> Vector:
        """The sign of a deviance residual. Classes with no order give it none."""
        return np.ones(score.shape[1])

    @property
    def measures(self) -> list[str]:
        return ["log_loss", "brier", "auc"]

    def errors(self, batch: Batch, eta: Matrix) -> dict[str, Vector]:
        return {
            "log_loss": self.loss.value(batch.response.astype(np.intp), eta) / 2,
            "brier": np.square(self.observed(batch) - self.mean(eta)).sum(axis=0),
        }

    def ranked(self, batch: Batch, eta: Matrix) -> Matrix:
        return np.vstack([self.observed(batch), self.mean(eta)])

    def guessed_columns(self, guess: Any) -> dict[int, Any]:
        classes = self.classes
        if not (isinstance(guess, Mapping) and guess and all(label in classes for label in guess)):
            raise EERMError(
                f"this model predicts a chance for each class ({listing(classes)}), so guess must give a column "
                f"for each class that was guessed, as in {{{classes[-1]!r}: 'my_guess'}}; got {guess!r}."
            )
        return {classes.index(label): column for label, column in guess.items()}

    def remarks(self, rows: Rows) -> Iterator[str]:
        return small_groups(self.design, rows, conditional=False)

    def mean_name(self, place: int) -> str:
        return f"chance of {self.design.response.label} = {self.classes[place]}"


class MultinomialOutcome(ClassOutcome):
    """``eta`` has the centred logits. Users see each class's log-odds against the first."""

    most_classes = 100

    def check_model(self, rows: Rows, sample: Sample) -> None:
        super().check_model(rows, sample)
        if self.design.offset is not None:
            raise EERMError(
                "family='multinomial' takes no offset or exposure: added to every class alike, it would change nothing."
            )

    def weight_directions(self, directions: Matrix) -> Matrix:
        return np.kron(np.eye(len(self.classes) - 1), directions)

    def signal_names(self, names: list[str]) -> list[str]:
        return self.loss.weight_names(names)

    def signal_weights(self, weights: Matrix, coefs: Matrix) -> Vector:
        return (weights[:, 1:] - weights[:, :1]).T.ravel()

    @property
    def linear_classes(self) -> list[Any]:
        return self.classes[1:]

    @property
    def linear_map(self) -> Matrix:
        unit = np.eye(len(self.classes))
        return unit[1:] - unit[0]

    def linear(self, eta: Matrix, coefs: Matrix) -> Matrix:
        return eta - eta[0]

    def drawn_guess(self, guesses: Matrix, place: int) -> Vector:
        return guesses[place]

    def drawn_residual(self, kind: str) -> tuple[str, str]:
        return "resid_pearson", "Pearson residual"

    def facts(self) -> Iterator[tuple[str, Any]]:
        yield "Response", f"{len(self.classes)} classes; weights are log-odds against {self.classes[0]}"

    def linear_name(self, place: int) -> str:
        return f"log-odds of {self.classes[place]} against {self.classes[0]}"


class OrdinalOutcome(ClassOutcome):
    """``eta`` has the linear predictor, and then the thresholds, which take the intercept's place."""

    most_classes = 250
    residual_scale = "linear"

    def check_model(self, rows: Rows, sample: Sample) -> None:
        super().check_model(rows, sample)
        self._check_order(rows)
        self._require_intercept("the thresholds take the intercept's place")

    def _check_order(self, rows: Rows) -> None:
        """Sorting would put "high" before "low" and "medium", and so fit another model without a word."""
        response = self.design.response
        levels = self.classes
        if (
            len(levels) == 2
            or not any(isinstance(level, str) for level in levels)
            and levels == sorted(levels)
        ):
            return
        ((number, _),) = self.design.recipes[response.column]
        declared = all(getattr(rows.data[name].dtype, "ordered", False) for name in response.variables)
        if not _is_in_order(self.design.evaluated[number].expression, declared):
            raise DataError(
                f"family='ordinal' needs the order of {response.name}, whose levels {listing(levels)} have none. List "
                f"them from lowest to highest, as in factor({response.text}, levels = c(...)), or pass an ordered "
                "categorical. For classes with no order, use family='multinomial'."
            )

    @property
    def terms(self) -> dict[str, list[int]]:
        """The thresholds differ, so there is no hypothesis that all of them are zero."""
        return {term: at for term, at in super().terms.items() if term != "Intercept"}

    def weight_directions(self, directions: Matrix) -> Matrix:
        """The thresholds move against the intercept."""
        return super().weight_directions(np.vstack([-directions[:1], directions[1:]]))

    def signal_weights(self, weights: Matrix, coefs: Matrix) -> Vector:
        return np.append(weights[0, 0] - self.level(coefs), weights[1:, 0])

    @property
    def linear_map(self) -> Matrix:
        return np.eye(1, len(self.classes))

    @property
    def level_weights(self) -> Vector:
        return np.eye(1, self.design.width)[0] - self.design.centre

    def drawn_guess(self, guesses: Matrix, place: int) -> Vector:
        return guesses[0]

    def column_labels(self, name: str) -> list[Any] | None:
        return None if name == "linear" else super().column_labels(name)

    def _direction(self, score: Matrix) -> Vector:
        return score[0]

    def cdf_step(self, y: Matrix, mean: Matrix, place: int) -> tuple[Vector, Vector]:
        at_most = (mean.cumsum(axis=0) * y).sum(axis=0)
        return at_most - (mean * y).sum(axis=0), at_most

    def facts(self) -> Iterator[tuple[str, Any]]:
        ranks = list(map(str, self.classes))
        shown = ranks if len(ranks) <= MOST_RANKS_SHOWN else [*ranks[:2], "...", *ranks[-2:]]
        yield "Response", " < ".join(shown)


def _is_in_order(expression: Any, declared: bool) -> bool:
    """Whether it lists its levels, or cuts a number, or passes on those of a column whose order is ``declared``."""
    if expression.kind == "column":
        return declared
    if expression.head == "intervals" or expression.head == "factor" and expression.keywords["levels"].head:
        return True
    return expression.head in ("classes", "factor", "I") and _is_in_order(expression.arguments[0], declared)
