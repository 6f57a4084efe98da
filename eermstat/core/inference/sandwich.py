"""The covariance of the weights, as estimates of the population EERM solution, from one pass over the rows.

This file chooses the estimating equations of a fit, sums their meat, and puts the bread around it. The same pass
checks the risk's gradient on the rows, for the certificate.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.geometry.matrices import made_positive
from eermstat.core.inference import assumed_noise, equations, far_end, turning
from eermstat.core.inference.binding import BindingTest
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.dispersion import with_theta
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leading_rows import HIGH_LEVERAGE, leading_moves
from eermstat.core.inference.leave_out.rows import Kept
from eermstat.core.inference.meat import clusterings
from eermstat.core.inference.replication import RARE_LEVERAGE, Replication
from eermstat.core.inference.row_sums import ErrorKind, RowPass, RowSums, risk_gradient
from eermstat.core.inference.stack import Stack, evaluator
from eermstat.core.objective.goals import Budget
from eermstat.core.solve.certificate import KKT
from eermstat.core.solve.forms import Allowance, Form, LamCondition
from eermstat.errors import DataError

CLASSICAL = ("HC1", "cluster", "nonrobust")
POOLED = ("HC3", "CR3", "kernel")  # the default kinds, which allow for noise that a few residuals do not show
NEGATIVE = 1e-12  # a variance below zero by this share of the largest is not rounding
# Up to this condition number of the design, the rows give the gradient to well within the certificate's tolerance.
GRADIENT_AMPLIFICATION = 1e5


@dataclass(frozen=True)
class Sandwich:
    """The standard errors of one fit.

    Attributes
    ----------
    kind : str or None
        The ``cov_type``; or None, where only the certificate and the test of a binding bound are wanted.
    spare : float or None
        If ``fit`` stands in for a fit at the far end of the path: the risk that the budget leaves unspent there.
    """

    fit: LocalFit
    form: Form
    kind: str | None
    errors: ErrorKind
    replication: Replication
    spare: float | None = None

    @cached_property
    def obstacle(self) -> str | None:
        """Why there can be no standard errors, if there cannot."""
        fit = self.fit
        if isinstance(fit.bread, str):
            return fit.bread
        needs_residuals = self.kind not in ("HC3", "nonrobust") or not assumed_noise.knows_its_noise(fit)
        if fit.estimated + needs_residuals > fit.objective.sample.cases:
            return "there are no more rows than coefficients"
        if self._condition and "erm_cond_var" in self._condition.slopes and isinstance(fit.erm.bread, str):
            return f"the bound is set from plain ERM, where {fit.erm.bread}"
        if self.at_far_end and isinstance(self._last_binding.bread, str):
            return f"a slightly smaller budget would bind, and there {self._last_binding.bread}"
        return None

    @cached_property
    def kkt(self) -> KKT:
        """The certificate. For squared loss it adds how far the moments' gradient is from the rows'."""
        objective = self.fit.optimiser.objective
        solution = self.fit.solution
        kkt = self.fit.solution.kkt
        if objective.exact is None:
            return kkt
        if self.kind:  # the pass for the errors finds it too
            gradient = self._sums.gradient
        else:
            gradient_of = risk_gradient(self.fit)
            gradient = objective.sample.sum(lambda batch: gradient_of(batch, evaluator(batch)))
        error = np.linalg.norm(gradient - objective.exact.gradient(solution.v)) / objective.units.gradient
        # The measurement is only as good as the design's condition, and the size of the weights, allow.
        size = max(1.0, float(np.linalg.norm(solution.v)) / objective.units.predictor)
        condition = max(1.0, objective.geometry.amplification / GRADIENT_AMPLIFICATION)
        return kkt.widened(stationarity=error / size / condition)

    @property
    def left_out(self) -> dict[int, Kept]:
        """That of `RowSums`, if the pass has been made. It is not worth making for this alone."""
        return self._sums.left_out if "_sums" in vars(self) else {}

    @property
    def effective_groups(self) -> float:
        return self._sums.effective_groups if self.errors.clustered and self.errors.jackknife else np.inf

    @property
    def leading_moves(self) -> Matrix:
        """For the jackknife over rows, where tests take t. The search is spared where no leverage is high."""
        fit = self.fit
        applies = self.kind == "HC3" and assumed_noise.estimates_its_noise(fit) and not self.obstacle
        if applies and self._sums.most_leverage > HIGH_LEVERAGE:
            return leading_moves(fit)
        return np.zeros((fit.objective.geometry.size, 0))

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
        if self._budget and self.at_far_end:
            last = self._last_binding
            return replace(self, fit=last, spare=self._budget.cap - last.solution.cost).cov
        return self._with_unseen_noise(self._from_residuals())

    def _with_unseen_noise(self, cov: Matrix) -> Matrix:
        """Allow for the noise that the fit takes up in directions which a few rows or clusters decide."""
        fit = self.fit
        few = self.of_one_cluster
        ways = clusterings(fit.objective.sample)[:2] if self.kind in POOLED and self.errors.clustered else []
        if self.kind in POOLED:
            few = np.hstack([few, self._of_few_rows, *map(self.replication.leading_clusters, ways)])
            # Rows that plain ERM predicts exactly have residuals that are all alike, and small.
            if fit.lam.any() and (exact := fit.optimiser.infinite_in_erm).size:
                cov = assumed_noise.with_noise(cov, fit, exact, assumed_noise.pooled_noise(fit), added=True)
        if few.size:
            cov = assumed_noise.with_noise(cov, fit, few, assumed_noise.pooled_noise(fit))
        for way in ways:
            few, used = self.replication.few_clusters(way)
            if few.size:
                cov = assumed_noise.with_noise(cov, fit, few, assumed_noise.cluster_noise(fit, way, used))
        return cov

    @cached_property
    def of_one_cluster(self) -> Matrix:
        """The directions of v that one cluster decides. Nothing shows how they vary from cluster to cluster."""
        geometry = self.fit.objective.geometry
        if not self.errors.clustered or self.obstacle:
            return np.zeros((geometry.size, 0))
        return self.replication.one_cluster()

    @property
    def _of_few_rows(self) -> Matrix:
        """The search is spared where the leverages, which no penalty has lowered, rule such rows out."""
        if self._sums.most_leverage < RARE_LEVERAGE and not self.fit.optimiser.setting.terms:
            return np.zeros((self.fit.objective.geometry.size, 0))
        return self.replication.few_rows()

    def _from_residuals(self) -> Matrix:
        fit = self.fit
        stack = self._stack if self.lam_is_estimated else self._stack.without("lam")
        assert fit.model is not None and isinstance(fit.bread, Bread)
        meat = self._sums.meat.copy()
        curvature = fit.model.curvature
        inverse = fit.inverse
        if self.kind == "nonrobust":
            change, curvature = assumed_noise.classical(fit)
            meat[stack.places["weights"], stack.places["weights"]] += change
            inverse = fit.bread.inverse(curvature, fit.solution.lam)
        noise = self._noise_near_far_end(meat, inverse)
        cov = (
            far_end.redrawn(fit, curvature, noise, self.spare or 0.0)
            if noise
            else stack.covariance(meat, inverse)
        )
        if fit.ratio_terms and self._budget and self.kind not in CLASSICAL:
            own = stack.places["weights"]
            cov = cov + turning.beyond_linear(fit, self._budget, meat[own, own])
        if self.kind == "nonrobust" and np.diag(cov).min() < -NEGATIVE * np.diag(cov).max():
            raise DataError("the noise is so far from constant that cov_type='nonrobust' fails; use 'HC1'.")
        coefs = fit.optimiser.geometry.coefs[fit.optimiser.setting.is_listed]
        if fit.optimiser.objective.sample.ways and np.einsum("ij,ij->i", coefs @ cov, coefs).min() < 0:
            return made_positive(cov)  # a sum of three meats, one of them negative, need not be a covariance
        return cov

    @cached_property
    def at_far_end(self) -> bool:
        """Whether a budget was large enough to reach lam = inf. It is false if the user asked for that lam."""
        return bool(np.isinf(self.fit.solution.lam).all() and self._budget)

    @cached_property
    def _last_binding(self) -> LocalFit:
        return far_end.last_binding(self.fit.optimiser)

    @cached_property
    def _budget(self) -> Budget | None:
        """The form's goal, if that is a budget."""
        goal = self.form.goal(self.fit.optimiser) if isinstance(self.form, Allowance) else None
        return goal if isinstance(goal, Budget) else None

    def _noise_near_far_end(self, meat: Matrix, inverse: Matrix) -> far_end.Noise | None:
        """What `far_end.redrawn` needs; None where the delta method will do.

        The classical kinds of error use the delta method everywhere but at the far end itself, where it gives 0.
        """
        classical = self.kind in CLASSICAL and self.spare is None
        if classical or self.fit.ratio_terms or self._condition is None or not self._budget:
            return None
        (to_lam,) = self._stack.influence("lam", inverse)
        own = self._stack.places["weights"]
        meat = made_positive(meat) if self.fit.optimiser.objective.sample.ways else meat
        noise = far_end.Noise(meat[own, own], meat[own] @ to_lam, float(to_lam @ meat @ to_lam))
        return noise if far_end.is_near(self.fit, noise) else None

    @cached_property
    def _condition(self) -> LamCondition | None:
        solution = self.fit.solution
        inside = solution.lam.any() and np.isfinite(solution.kkt.multiplier).all()
        return self.form.condition(self.fit.optimiser, solution) if inside else None

    @cached_property
    def _test(self) -> BindingTest | None:
        return (
            BindingTest.of(self.fit) if self._condition and self.form.guarded and not self.obstacle else None
        )

    @cached_property
    def _stack(self) -> Stack:
        """The weights come first, and lam last."""
        fit = self.fit
        condition = self._condition
        statistics = [self._test.noise] if self._test else []
        if not self.kind or self.obstacle:
            return Stack([equations.cond_var(fit), *statistics])
        if condition is not None:
            needed = (name for name in condition.slopes if name != "lam")
            statistics += [*(equations.STATISTICS[name](fit) for name in needed), equations.lam(condition)]
        statistics = [equations.net_of_known(fit, each) for each in statistics]
        return Stack(
            with_theta(fit, [*equations.of_weights(fit, condition), *statistics], self.kind == "nonrobust")
        )

    def _variance(self, name: str) -> Vector:
        return np.diag(self._sums.meat)[self._stack.places[name]]

    @cached_property
    def _sums(self) -> RowSums:
        kind = self.errors if self.kind and not self.obstacle else ErrorKind(self.errors.clustered)
        rows = RowPass(self.fit, self._stack, kind)
        return rows.sums(self._test.dispersion) if self._test else rows.sums()
