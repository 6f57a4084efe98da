"""What each row contributes to the estimate: psi = x * e - lam * x~ * r, and a few scalars beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.forms import Equation
from eermstat.core.losses import Expansion, Loss
from eermstat.core.sample import Batch, Sums
from eermstat.core.scatter import Scatter
from eermstat.errors import DataError


@dataclass(frozen=True)
class Scores:
    """A function of a batch, for `Sample.sum`. It holds arrays alone, so that it can travel to other processes.

    Its columns are those of psi (the features' and each signal's, if ``parts`` lists them), then the scalars:
    the row's weight, r^2 - V for each user, the guard's score, and one for each equation.
    """

    loss: Loss
    origin: float
    linear: dict[str, Matrix]  # coefficients on Z of each linear function of a row that is needed
    parts: tuple[Index, ...]
    features: Index
    lam: Vector
    cond_var: Vector
    gain: float  # how far the risk lies above plain ERM's
    equation: Equation | None
    equation_mean: Any
    hat: Matrix | None  # for HC3: coefficients on Z of a vector whose squared length gives the leverage
    scatter: Scatter

    def __call__(self, batch: Batch) -> Sums:
        """The batch's shares of the scatter, of the risk's gradient, and of plain ERM's dispersion."""
        ends = np.cumsum([each.shape[1] for each in self.linear.values()])
        found = dict(
            zip(self.linear, np.split(batch.z.dot(np.hstack(list(self.linear.values()))), ends[:-1]))
        )
        y, eta = self.loss.arguments(batch, found["fit"][0], self.origin)
        value, score, curvature = (
            self.loss.expand(y, eta) if self.loss.smooth else (self.loss.value(y, eta), 0, 0)
        )

        weight = batch.weigh(np.ones(len(batch)))
        stretch = weight if self.hat is None else weight / self._unexplained(batch, curvature)
        surprise = np.square(found["surprise"])
        scalars = [weight if self.hat is None else stretch, *((surprise - self.cond_var[:, None]) * weight)]
        guard, noise = self._guard(batch, found, Expansion(value, score, curvature))
        scalars.append(stretch * guard)
        if self.equation is not None:
            scalars.extend(stretch * self._equation(self.equation, batch, found, value, surprise))

        x = batch.z.take(self.features)
        pulls = self.lam[:, None] * found["surprise"]
        factors = [score - pulls.sum(axis=0), *pulls]
        columns = [x, *(batch.z.take(index) for index in self.parts[1:])]
        psi = [(part, stretch * by) for part, by in zip(columns[: len(self.parts)], factors)]
        scores = stack([*psi, (Columns(np.array(scalars)), None)])
        return Sums((self.scatter.of(scores, batch.groups), x.sums(weight * score), noise))

    def _guard(self, batch: Batch, found: dict[str, Matrix], fit: Expansion) -> tuple[Any, Vector]:
        """Each row's share of the noise in the gain from lifting the bound; and two sums whose ratio is L0.

        Under a smooth loss that ratio is plain ERM's dispersion, which for squared loss is the same thing.
        """
        if "towards_erm" in found:
            shift = found["towards_erm"][0]
            score = fit.score - fit.curvature * shift
            return shift * score, np.array(
                [batch.weigh(score) @ score, batch.weigh(fit.curvature + 0 * score).sum()]
            )
        if "erm" in found:
            erm = self._loss_at(batch, found["erm"])
            return (fit.value - erm - self.gain) / 2, np.array(
                [batch.weigh(erm).sum(), batch.weigh(1 + 0 * erm).sum()]
            )
        return 0.0, np.zeros(2)

    def _loss_at(self, batch: Batch, predictor: Matrix) -> Vector:
        return self.loss.value(*self.loss.arguments(batch, predictor[0], self.origin))

    def _equation(
        self, equation: Equation, batch: Batch, found: dict[str, Matrix], value: Vector, surprise: Matrix
    ) -> Matrix:
        """What the row adds to each equation directly, and through the fits at the ends of the path."""
        total = equation.cond_var @ surprise - self.equation_mean[:, None]
        if "erm" in found:
            erm = self.loss.expand(*self.loss.arguments(batch, found["erm"][0], self.origin))
            total += equation.risk * value + equation.erm_risk * erm.value
            if "erm_surprise" in found:
                moved = np.square(found["erm_surprise"]) + 2 * erm.score * found["erm_pull"]
                total += equation.erm_cond_var @ moved
        if "limit" in found:
            total += equation.limit_risk * self._loss_at(batch, found["limit"])
        return total

    def _unexplained(self, batch: Batch, curvature: Any) -> Vector:
        assert self.hat is not None
        rest = 1 - leverage(batch, self.hat, curvature)
        if rest.min() < 1e-10:
            raise DataError(
                "cov_type='HC3' is undefined: a row has leverage 1, as the only row of a level has. "
                "Merge such levels, or use cov_type='HC1'."
            )
        return rest


def leverage(batch: Batch, hat: Matrix, curvature: Any) -> Vector:
    """How far each row's prediction follows its own response. These sum to the effective degrees of freedom."""
    return batch.weigh(curvature * batch.z.lengths(hat))
