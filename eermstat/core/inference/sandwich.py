"""The covariance of the weights, as estimates of the population EERM solution, from one pass over the rows.

This file chooses the estimating equations of a fit, sums their meat, and puts the bread around it. The same pass
checks the risk's gradient on the rows, for the certificate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.geometry.matrices import root_of
from eermstat.core.geometry.projection import ILL_CONDITIONED, Projection, feature_projection
from eermstat.core.inference import equations
from eermstat.core.inference.binding import BindingTest
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.meat import Meat
from eermstat.core.inference.stack import Stack, evaluator
from eermstat.core.objective.losses import TINY
from eermstat.core.solve.certificate import KKT
from eermstat.core.solve.forms import Form, LamCondition
from eermstat.errors import DataError

FULL_LEVERAGE = 1e-10  # a leverage this near 1 is 1
NEGATIVE = 1e-12  # a variance below zero by this share of the largest is not rounding
GRADIENT_AMPLIFICATION = (
    1e5  # up to this amplification, the rows give the gradient to well within the tolerance
)


class RowSums(NamedTuple):
    meat: Matrix  # the covariance of the mean of every psi, before any small-sample factor
    gradient: Vector  # of the risk
    dispersion: Vector  # for the `BindingTest`


@dataclass(frozen=True)
class Sandwich:
    """``kind`` is "HC1", "HC3", "nonrobust" or "cluster"; or None, for the row sums that need no covariance."""

    fit: LocalFit
    form: Form
    kind: str | None
    clustered: bool

    @cached_property
    def obstacle(self) -> str | None:
        """Why there can be no standard errors, if there cannot."""
        fit = self.fit
        if isinstance(fit.bread, str):
            return fit.bread
        if fit.bread.size >= fit.optimiser.objective.sample.count:
            return "there are no more rows than coefficients"
        if self._condition and "erm_cond_var" in self._condition.slopes and isinstance(fit.erm.bread, str):
            return f"the bound is set from plain ERM, where {fit.erm.bread}"
        return None

    @cached_property
    def kkt(self) -> KKT:
        """The certificate. For squared loss it adds how far the moments' gradient is from the rows'."""
        objective, solution = self.fit.optimiser.objective, self.fit.solution
        if objective.exact is None:
            return solution.kkt
        error = (
            np.linalg.norm(self._sums.gradient - objective.exact.gradient(solution.v))
            / objective.units.gradient
        )
        # The measurement is only as good as the design's condition, and the size of the weights, allow.
        size = max(1.0, float(np.linalg.norm(solution.v)) / objective.units.predictor)
        condition = max(1.0, objective.geometry.amplification / GRADIENT_AMPLIFICATION)
        return solution.kkt.widened(stationarity=error / size / condition)

    @property
    def fourth_moments(self) -> Vector:
        """The mean of r^4 for each user; under weights or clusters, what gives V the same variance."""
        counts = [user.count for user in self.fit.optimiser.geometry.signals]
        return self._variance("cond_var") * counts + self.fit.solution.cond_var**2

    @cached_property
    def lam_is_estimated(self) -> bool:
        """Whether the errors allow for the data's choice of lam."""
        if self._test is None:
            return self._condition is not None
        count, variance = (
            self.fit.optimiser.objective.sample.count,
            self._variance("gain")[0] * self.small_sample,
        )
        return self._test.passes(count, self._sums.dispersion, variance)

    @cached_property
    def cov(self) -> Matrix:
        """The covariance of v."""
        fit, stack = self.fit, self._stack if self.lam_is_estimated else self._stack.without("lam")
        assert fit.model is not None and isinstance(fit.bread, Bread)
        meat, curvature = self._sums.meat * self.small_sample, fit.model.curvature
        if self.kind == "nonrobust":
            change, curvature = _constant_noise(fit, fit.bread.size)
            meat[stack.places["weights"], stack.places["weights"]] += change
        cov = stack.covariance(meat, fit.bread.inverse(curvature, fit.solution.lam))
        if self.kind == "nonrobust" and np.diag(cov).min() < -NEGATIVE * np.diag(cov).max():
            raise DataError("the noise is so far from constant that cov_type='nonrobust' fails; use 'HC1'.")
        return cov

    @cached_property
    def hat(self) -> Matrix | None:
        """Coefficients on Z for `leverage`."""
        fit, objective = self.fit, self.fit.optimiser.objective
        if fit.model is None or isinstance(fit.bread, str):
            return None
        inverse = fit.bread.inverse(fit.model.curvature, fit.solution.lam)
        return objective.geometry.predictor @ root_of(inverse / objective.sample.weight)

    @property
    def small_sample(self) -> float:
        """statsmodels' factor for the rows, or the clusters, that the estimate has used up."""
        sample, bread = self.fit.optimiser.objective.sample, self.fit.bread
        k = 0 if isinstance(bread, str) else bread.size
        if self.clustered and sample.n_groups:
            return sample.n_groups / (sample.n_groups - 1) * (sample.count - 1) / (sample.count - k)
        return 1.0 if self.kind == "HC3" else sample.count / (sample.count - k)

    @cached_property
    def _condition(self) -> LamCondition | None:
        lam = self.fit.solution.lam
        inside = lam.any() and np.isfinite(lam).all()
        return self.form.condition(self.fit.optimiser, self.fit.solution) if inside else None

    @cached_property
    def _test(self) -> BindingTest | None:
        return (
            BindingTest.of(self.fit) if self._condition and self.form.guarded and not self.obstacle else None
        )

    @cached_property
    def _stack(self) -> Stack:
        """The weights come first, and lam last."""
        fit, condition = self.fit, self._condition
        statistics = [equations.cond_var(fit), *([self._test.noise] if self._test else [])]
        if not self.kind or self.obstacle:
            return Stack(statistics)
        if condition is not None:
            needed = (name for name in condition.slopes if name not in ("cond_var", "lam"))
            statistics += [*(equations.STATISTICS[name](fit) for name in needed), equations.lam(condition)]
        return Stack([equations.weights(fit, condition), *statistics])

    def _variance(self, name: str) -> Vector:
        return np.diag(self._sums.meat)[self._stack.places[name]]

    @cached_property
    def _sums(self) -> RowSums:
        objective, stack, rows = self.fit.optimiser.objective, self._stack, self.fit.rows
        sample, (features, projection) = objective.sample, feature_projection(objective.geometry)
        to_psi = Projection(stack.to_psi(objective.geometry.layout.dense), self._cancels())
        meat = Meat(to_psi, sample.n_groups if self.clustered else None)
        hat = self.hat if self.kind == "HC3" and not self.obstacle else None
        dispersion = self._test.dispersion if self._test else lambda evaluate: ()

        def read(batch: Batch) -> Sums:
            evaluate, weight = evaluator(batch), batch.weigh(np.ones(len(batch)))
            scale = weight if hat is None else weight / _unexplained(batch, hat, evaluate(rows).curvature)
            return Sums(
                (
                    meat.of(stack.terms(batch, evaluate, scale), batch.groups),
                    batch.z.take(features).sums(weight * evaluate(rows).score),
                    np.array([np.sum(weight * each) for each in dispersion(evaluate)]),
                )
            )

        shares, scores, dispersions = sample.sum(read)
        gradient = -2 * scores @ projection.matrix / sample.weight
        return RowSums(meat.total(shares) / sample.weight**2, gradient, dispersions)

    def _cancels(self) -> bool:
        """Whether psi is a small difference of large terms, as when a feature is nearly the signal."""
        solution, objective = self.fit.solution, self.fit.optimiser.objective
        pull = np.sqrt(
            self.fit.lam**2 @ solution.cond_var / (objective.units.curvature * solution.risk or np.inf)
        )
        return bool(objective.geometry.amplification * max(pull, 1.0) > ILL_CONDITIONED)


def leverage(batch: Batch, hat: Matrix, curvature: Any) -> Vector:
    """How far each row's prediction follows its own response. These sum to the effective degrees of freedom."""
    return batch.weigh(curvature * batch.z.lengths(hat))


def _unexplained(batch: Batch, hat: Matrix, curvature: Any) -> Vector:
    rest = 1 - leverage(batch, hat, curvature)
    if rest.min() < FULL_LEVERAGE:
        raise DataError(
            "cov_type='HC3' is undefined: a row has leverage 1, as the only row of a level has. "
            "Merge such levels, or use cov_type='HC1'."
        )
    return rest


def _constant_noise(fit: LocalFit, k: int) -> tuple[Matrix, Matrix]:
    """What to add to the meat when the noise is as the model assumes, and the curvature to use with it.

    With plain ERM's score e, the sum of e^2 xx' gives way to dispersion times information, as in R's ``vcov``.
    """
    assert fit.model is not None
    setting, sample = fit.optimiser.setting, fit.optimiser.objective.sample
    index, projection = feature_projection(fit.optimiser.geometry)
    loss, erm, own = setting.loss, fit.erm.rows, fit.rows

    def read(batch: Batch) -> Sums:
        x, (y, eta) = projection.rows(batch.z.take(index)), erm.arguments(batch)
        score, information = loss.expand(y, eta).score, loss.information(eta)
        grams = [x.gram(batch.weigh(score) ** 2), x.gram(batch.weigh(information))]
        if not loss.shifts:  # a family takes the expected curvature, as R does
            grams.append(x.gram(batch.weigh(loss.information(own.arguments(batch)[1]))))
        return Sums((batch.weigh(score**2 / np.maximum(information, TINY)).sum(), *grams))

    pearson, *grams = sample.sum(read)
    observed, expected, *at_fit = (projection.gram(gram) / sample.weight for gram in grams)
    dispersion = 1 / setting.mean_weight if loss.unit_dispersion else pearson / (sample.count - k)
    change = (dispersion * expected - observed * sample.count / (sample.count - k)) / sample.weight
    return change, at_fit[0] if at_fit else fit.model.curvature
