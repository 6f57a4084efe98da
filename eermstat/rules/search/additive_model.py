"""The model behind a card: each rule has a coefficient, and their sum follows the black box.

For two classes it is a logistic regression, for ranks one logistic regression for each cut between ranks, with
common coefficients, and for numbers least squares. Rows that meet the same rules are fitted as one pattern.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eermstat.rules.language.cells import Floats, Ints, Mask

RIDGE = 1e-8  # keeps the coefficients finite where rules part the classes exactly
NEWTON_STEPS = 40
TOLERANCE = 1e-4  # of the loss: a step that promises less is the last


def weighted_counts(groups: Ints, weights: Floats) -> Floats:
    return np.bincount(groups, weights).astype(float, copy=False)


@dataclass(frozen=True)
class CardTarget:
    """What the sum follows: each row's value, with weights that add up to 1.

    If it is ``logistic``, a value is the number of cuts that the row lies above, or for one cut a probability.
    ``means`` has the share of rows above each cut. ``least`` is the loss of a perfect fit.
    """

    values: Floats
    weights: Floats
    means: Floats
    logistic: bool
    least: float = 0.0

    @classmethod
    def of_numbers(cls, values: Floats) -> Self:
        standard = (values - values.mean()) / (values.std() or 1.0)
        return cls(standard, np.full(len(values), 1 / len(values)), np.zeros(1), False, -standard.var() / 2)

    @classmethod
    def of_ranks(cls, ranks: Ints, weights: Floats) -> Self:
        """Only the cuts between ranks that occur are fitted."""
        weights = weights / weights.sum()
        places = np.cumsum(np.bincount(ranks) > 0)[ranks] - 1
        above = 1 - np.bincount(places, weights).cumsum()[:-1]
        return cls(places.astype(float), weights, above, True)

    @classmethod
    def of_probabilities(cls, probabilities: Floats, weights: Floats) -> Self:
        from scipy.special import entr

        weights = weights / weights.sum()
        least = float(weights @ (entr(probabilities) + entr(1 - probabilities)))
        return cls(probabilities, weights, np.array([weights @ probabilities]), True, least)

    def expand(self, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """The cumulant function, the mean and the variance at each linear predictor."""
        if not self.logistic:
            return predictor**2 / 2, predictor, np.ones_like(predictor)
        small = np.exp(-np.abs(predictor))
        larger = 1 / (1 + small)
        mean = np.where(predictor > 0, larger, 1 - larger)
        return np.maximum(predictor, 0) + np.log1p(small), mean, small * larger**2


@dataclass(frozen=True)
class AdditiveModel:
    """A fit of some rules to a target. ``loss`` is half the mean deviance.

    ``patterns`` gives each row's pattern. For each pattern, ``design`` says which rules it meets, ``weights`` has
    its rows' total weight, and ``sums`` their weighted values.
    """

    target: CardTarget
    patterns: Ints
    design: Floats
    weights: Floats
    sums: Floats
    intercepts: Floats
    coefficients: Floats
    loss: float = np.inf

    @classmethod
    def of(cls, target: CardTarget, covers: Iterable[Mask] = ()) -> Self:
        """The fitted model of the rules that cover these rows."""
        means = target.means.clip(1e-9, 1 - 1e-9)
        model = cls(
            target,
            patterns=np.zeros(len(target.values), np.intp),
            design=np.empty((1, 0)),
            weights=np.ones(1),
            sums=np.array([target.weights @ target.values]),
            intercepts=np.log(means / (1 - means)) * target.logistic,
            coefficients=np.empty(0),
        )
        for covered in covers:
            model = model.with_rule(covered)
        return model.fitted()

    def with_rule(self, covered: Mask) -> Self:
        """The model with one more rule, not yet fitted."""
        split = 2 * self.patterns + covered
        weights = weighted_counts(split, self.target.weights)
        sums = weighted_counts(split, self.target.weights * self.target.values)
        kept = np.flatnonzero(weights)
        return replace(
            self,
            patterns=(np.cumsum(weights > 0) - 1)[split],
            design=np.column_stack([self.design[kept // 2], kept % 2]),
            weights=weights[kept],
            sums=sums[kept],
            coefficients=np.append(self.coefficients, 0.0),
        )

    def without_rule(self, place: int) -> Self:
        """The model with one rule less, not yet fitted. The intercepts take over its mean effect."""
        design = np.delete(self.design, place, axis=1)
        _, first, merged = np.unique(design @ 2.0 ** np.arange(design.shape[1]), True, True)
        return replace(
            self,
            patterns=merged[self.patterns],
            design=design[first],
            weights=weighted_counts(merged, self.weights),
            sums=weighted_counts(merged, self.sums),
            intercepts=self.intercepts + self.coefficients[place] * (self.weights @ self.design[:, place]),
            coefficients=np.delete(self.coefficients, place),
        )

    def _expansion(self, parameters: Floats) -> tuple[float, Floats, Floats]:
        """The loss at these intercepts and coefficients, with its gradient and Hessian."""
        intercepts, coefficients = np.split(parameters, [len(self.intercepts)])
        totals = self.design @ coefficients
        cumulant, mean, variance = self.target.expand(totals + intercepts[:, None])
        loss = (cumulant @ self.weights).sum() - self.sums @ totals - self.target.means @ intercepts
        residuals = self.weights * mean.sum(axis=0) - self.sums
        gradient = np.append(mean @ self.weights - self.target.means, residuals @ self.design)
        curvature = variance * self.weights
        cuts = len(intercepts)
        hessian = RIDGE * np.eye(len(parameters))
        hessian[:cuts, :cuts] += np.diag(curvature.sum(axis=1))
        hessian[:cuts, cuts:] = curvature @ self.design
        hessian[cuts:, :cuts] = hessian[:cuts, cuts:].T
        hessian[cuts:, cuts:] += (self.design.T * curvature.sum(axis=0)) @ self.design
        penalty = RIDGE * parameters @ parameters / 2
        return loss + penalty - self.target.least, gradient + RIDGE * parameters, hessian

    def fitted(self) -> Self:
        """The model at its least loss, by Newton's method with step halving."""
        parameters = np.append(self.intercepts, self.coefficients)
        loss, gradient, hessian = self._expansion(parameters)
        for _ in range(NEWTON_STEPS):
            step = np.linalg.solve(hessian, gradient)
            if (promise := step @ gradient / 2) <= TOLERANCE * abs(loss) + (
                1e-6 if self.target.logistic else 1e-14
            ):
                loss -= float(promise)
                break
            step /= max(np.abs(step).max() / 5, 1)
            while (trial := self._expansion(parameters - step))[0] > loss and np.abs(step).max() > 1e-9:
                step /= 2
            parameters = parameters - step
            loss, gradient, hessian = trial
        intercepts, coefficients = np.split(parameters, [len(self.intercepts)])
        return replace(self, intercepts=intercepts, coefficients=coefficients, loss=max(loss, 0.0))

    def covariance(self) -> Floats:
        """The inverse curvature of the loss in the coefficients, with the intercepts refitted."""
        hessian = self._expansion(np.append(self.intercepts, self.coefficients))[2]
        cuts = len(self.intercepts)
        return np.linalg.inv(hessian)[cuts:, cuts:].astype(float)

    def wald(self) -> Floats:
        """About how much the loss would rise without each rule."""
        return self.coefficients**2 / np.diag(self.covariance()) / 2

    def working(self, rows: slice) -> tuple[Floats, Floats]:
        """The weighted residuals and curvatures of some rows."""
        _, mean, variance = self.target.expand(self.design @ self.coefficients + self.intercepts[:, None])
        patterns = self.patterns[rows]
        weights = self.target.weights[rows] / self.target.weights[rows].sum()
        residuals = self.target.values[rows] - mean.sum(axis=0)[patterns]
        return weights * residuals, weights * variance.sum(axis=0)[patterns]

    def worth(self, place: int) -> Floats:
        """For each row, how much lower the loss is if this rule covers it than if it does not."""
        coefficient = self.coefficients[place]
        without = (
            self.design @ self.coefficients - coefficient * self.design[:, place] + self.intercepts[:, None]
        )
        rise = (self.target.expand(without + coefficient)[0] - self.target.expand(without)[0]).sum(axis=0)
        return self.target.weights * (coefficient * self.target.values - rise[self.patterns])
