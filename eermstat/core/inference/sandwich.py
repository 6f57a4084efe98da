"""The covariance of the weights, as estimates of the population EERM solution, from one pass over the rows.

This file chooses the estimating equations of a fit, sums their meat, and puts the bread around it. The same pass
checks the risk's gradient on the rows, for the certificate.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.geometry.maps import feature_map
from eermstat.core.geometry.matrices import made_positive
from eermstat.core.inference import calibrated, equations, far_end
from eermstat.core.inference.binding import BindingTest
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.dispersion import with_theta
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.row_sums import ErrorKind, RowPass, RowSums
from eermstat.core.inference.stack import Stack
from eermstat.core.objective.goals import Budget
from eermstat.core.objective.losses import TINY
from eermstat.core.solve.certificate import KKT
from eermstat.core.solve.forms import Allowance, Form, LamCondition
from eermstat.errors import DataError

CLASSICAL = ("HC1", "cluster", "nonrobust")
QUICK_ROWS = 50_000  # up to here, plain ERM costs a few hundredths of a second
NEGATIVE = 1e-12  # a variance below zero by this share of the largest is not rounding
GRADIENT_AMPLIFICATION = (
    1e5  # up to this amplification, the rows give the gradient to well within the tolerance
)


@dataclass(frozen=True)
class Sandwich:
    """``kind`` is the ``cov_type``; or None, for the row sums that need no covariance."""

    fit: LocalFit
    form: Form
    kind: str | None
    errors: ErrorKind
    spare: float | None = (
        None  # where the fit stands in for the far end: the risk that its budget leaves unspent
    )

    @cached_property
    def obstacle(self) -> str | None:
        """Why there can be no standard errors, if there cannot."""
        fit = self.fit
        if isinstance(fit.bread, str):
            return fit.bread
        if fit.estimated >= fit.optimiser.objective.sample.cases:
            return "there are no more rows than coefficients"
        if self._condition and "erm_cond_var" in self._condition.slopes and isinstance(fit.erm.bread, str):
            return f"the bound is set from plain ERM, where {fit.erm.bread}"
        if self.at_far_end and isinstance(self._last_binding.bread, str):
            return f"a slightly smaller budget would bind, and there {self._last_binding.bread}"
        return None

    @cached_property
    def kkt(self) -> KKT:
        """The certificate. For squared loss it adds how far the moments' gradient is from the rows'."""
        objective, solution, kkt = (
            self.fit.optimiser.objective,
            self.fit.solution,
            self.fit.shown.solution.kkt,
        )
        if objective.exact is None:
            return kkt
        error = (
            np.linalg.norm(self._sums.gradient - objective.exact.gradient(solution.v))
            / objective.units.gradient
        )
        # The measurement is only as good as the design's condition, and the size of the weights, allow.
        size = max(1.0, float(np.linalg.norm(solution.v)) / objective.units.predictor)
        condition = max(1.0, objective.geometry.amplification / GRADIENT_AMPLIFICATION)
        return kkt.widened(stationarity=error / size / condition)

    @property
    def effective_groups(self) -> float:
        return self._sums.effective_groups if self.errors.clustered and self.errors.jackknife else np.inf

    @cached_property
    def lam_is_estimated(self) -> bool:
        """Whether the errors allow for the data's choice of lam."""
        if self._test is None:
            return self._condition is not None or self.at_far_end
        count = self.fit.optimiser.objective.sample.cases
        return self._test.passes(count, self._sums.totals, self._variance("gain")[0])

    @cached_property
    def cov(self) -> Matrix:
        """The covariance of v."""
        if self.at_far_end:
            last = self._last_binding
            return replace(self, fit=last, spare=self._cap - last.solution.cost).cov
        fit, stack = self.fit, self._stack if self.lam_is_estimated else self._stack.without("lam")
        assert fit.model is not None and isinstance(fit.bread, Bread)
        meat, curvature = self._sums.meat.copy(), fit.model.curvature
        if self.kind == "nonrobust":
            assumed = _constant_noise if fit.optimiser.objective.ordinary else _modelled_noise
            change, curvature = assumed(fit, fit.estimated)
            meat[stack.places["weights"], stack.places["weights"]] += change
        shown = fit.rescaled and {"weights": fit.rescaled.slope, "scale": fit.rescaled.directions}
        inverse = fit.bread.inverse(curvature, fit.solution.lam)
        noise = self._noise_near_far_end(meat, inverse)
        cov = (
            far_end.redrawn(fit, curvature, noise, self.spare or 0.0)
            if noise
            else stack.covariance(meat, inverse, shown)
        )
        if self.kind == "nonrobust" and np.diag(cov).min() < -NEGATIVE * np.diag(cov).max():
            raise DataError("the noise is so far from constant that cov_type='nonrobust' fails; use 'HC1'.")
        coefs = fit.optimiser.geometry.coefs
        if fit.optimiser.objective.sample.ways and np.einsum("ij,ij->i", coefs @ cov, coefs).min() < 0:
            return made_positive(cov)  # a sum of three meats, one of them negative, need not be a covariance
        return cov

    @cached_property
    def at_far_end(self) -> bool:
        """Whether a budget, and not the user's own word, has put the fit there."""
        return bool(np.isinf(self.fit.solution.lam).all() and np.isfinite(self._cap))

    @cached_property
    def _last_binding(self) -> LocalFit:
        return far_end.last_binding(self.fit.shown.optimiser)

    @cached_property
    def _cap(self) -> float:
        """The budget's; inf for any other form."""
        goal = self.form.goal(self.fit.shown.optimiser) if isinstance(self.form, Allowance) else None
        return goal.cap if isinstance(goal, Budget) else np.inf

    def _noise_near_far_end(self, meat: Matrix, inverse: Matrix) -> far_end.Noise | None:
        """None where the delta method will do. The classical kinds keep to it wherever it gives an error at all."""
        classical = self.kind in CLASSICAL and self.spare is None
        if classical or self.fit.calibrated or self._condition is None or not np.isfinite(self._cap):
            return None
        (to_lam,), own = self._stack.influence("lam", inverse), self._stack.places["weights"]
        meat = made_positive(meat) if self.fit.optimiser.objective.sample.ways else meat
        noise = far_end.Noise(meat[own, own], meat[own] @ to_lam, float(to_lam @ meat @ to_lam))
        return noise if far_end.is_near(self.fit, noise) else None

    @cached_property
    def _condition(self) -> LamCondition | None:
        shown = self.fit.shown
        inside = shown.solution.lam.any() and np.isfinite(shown.solution.lam).all()
        return self.form.condition(shown.optimiser, shown.solution) if inside else None

    @cached_property
    def _test(self) -> BindingTest | None:
        return (
            BindingTest.of(self.fit) if self._condition and self.form.guarded and not self.obstacle else None
        )

    @cached_property
    def _stack(self) -> Stack:
        """The weights come first, and lam last."""
        fit, condition = self.fit, self._condition
        statistics = [self._test.noise] if self._test else []
        if not self.kind or self.obstacle:
            return Stack([equations.cond_var(fit), *statistics])
        if fit.rescaled is not None and (model := fit.shown.model) is not None:
            statistics.append(calibrated.scale(fit.optimiser.objective, fit.solution, fit.rescaled, model))
        if condition is not None:
            needed = (name for name in condition.slopes if name != "lam")
            statistics += [*(equations.STATISTICS[name](fit) for name in needed), equations.lam(condition)]
        return Stack(with_theta(fit, [equations.weights(fit, condition), *statistics]))

    @property
    def _erm_is_separated(self) -> bool:
        """As far as is known: a large fit that needs no plain ERM is spared one."""
        optimiser = self.fit.optimiser
        if optimiser.setting.loss.shifts or not (
            self.form.needs_erm or optimiser.objective.sample.count <= QUICK_ROWS
        ):
            return False
        return bool(self.fit.lam.any()) and optimiser.erm is not None and optimiser.erm.separating is not None

    def _variance(self, name: str) -> Vector:
        return np.diag(self._sums.meat)[self._stack.places[name]]

    @cached_property
    def _sums(self) -> RowSums:
        kind = self.errors if self.kind and not self.obstacle else ErrorKind(self.errors.clustered)
        rows = RowPass(self.fit, self._stack, kind, kind.jackknife and self._erm_is_separated)
        return rows.sums(self._test.dispersion) if self._test else rows.sums()


def _constant_noise(fit: LocalFit, k: int) -> tuple[Matrix, Matrix]:
    """What to add to the meat when the noise is as the model assumes, and the curvature to use with it.

    With plain ERM's score e, the sum of e^2 xx' gives way to dispersion times information, as in R's ``vcov``.
    """
    assert fit.model is not None
    setting, sample = fit.optimiser.setting, fit.optimiser.objective.sample
    index, row_map = feature_map(fit.optimiser.geometry)
    loss, erm, own = setting.loss, fit.erm.rows, fit.rows

    def read(batch: Batch) -> Sums:
        x, (y, eta) = row_map.rows(batch.z.take(index)), erm.arguments(batch)
        score, information = loss.expand(y, eta).score, loss.information(eta)
        grams = [x.gram(batch.weigh(batch.each_weight * score**2)), x.gram(batch.weigh(information))]
        if not loss.shifts:  # a family takes the expected curvature, as R does
            grams.append(x.gram(batch.weigh(loss.information(own.arguments(batch)[1]))))
        return Sums((batch.weigh(score**2 / np.maximum(information, TINY)).sum(), *grams))

    pearson, *grams = sample.sum(read)
    observed, expected, *at_fit = (row_map.gram(gram) / sample.weight for gram in grams)
    dispersion = 1 / setting.mean_weight if loss.unit_dispersion else pearson / (sample.cases - k)
    change = (dispersion * expected - observed * sample.cases / (sample.cases - k)) / sample.weight
    model = replace(fit.model, curvature=at_fit[0]) if at_fit else fit.model
    return change, fit.optimiser.pinned(model, fit.solution).curvature


def _modelled_noise(fit: LocalFit, k: int) -> tuple[Matrix, Matrix]:
    """`_constant_noise` for classes and survival times, where R takes the observed information."""
    assert fit.model is not None
    objective, sample = fit.optimiser.objective, fit.optimiser.objective.sample
    scores = objective.scores_along(fit.erm.solution.v, np.eye(objective.geometry.size))
    observed = sample.sum(
        lambda batch: Columns(scores(batch)).gram(batch.weigh(batch.each_weight * np.ones(len(batch))))
    )
    expected = objective.model_at(fit.erm.solution.v).curvature / fit.optimiser.setting.mean_weight
    change = expected - observed / sample.weight * sample.cases / (sample.cases - k)
    return change / sample.weight, fit.model.curvature
