"""The covariance of the weights as estimates of the population EERM solution, from one pass over the rows.

S is estimated too, so psi has a term for it. Where the data choose lam, the form's equation borders J.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from eermstat.core.bread import Bread, bread_of, local_model
from eermstat.core.columns import Matrix, Vector
from eermstat.core.forms import Equation, Form
from eermstat.core.kkt import KKT
from eermstat.core.lens import ILL_CONDITIONED, Lens, feature_lens, with_constant
from eermstat.core.matrices import root_of, times
from eermstat.core.problem import Problem
from eermstat.core.quadratic import Quadratic
from eermstat.core.sample import Batch, Sums
from eermstat.core.scatter import Scatter
from eermstat.core.scores import Scores
from eermstat.core.solution import Solution
from eermstat.errors import DataError


@dataclass(frozen=True)
class Sandwich:
    """``kind`` is "HC1", "HC3", "nonrobust", "cluster", or None for the row sums that need no covariance."""

    problem: Problem
    form: Form
    solution: Solution
    kind: str | None
    clustered: bool

    @cached_property
    def model(self) -> Quadratic | None:
        return local_model(self.problem, self.solution)

    @cached_property
    def bread(self) -> Bread | str:
        return bread_of(self.problem, self.solution)

    @cached_property
    def obstacle(self) -> str | None:
        """Why there can be no standard errors, if there cannot."""
        if isinstance(self.bread, str):
            return self.bread
        if self.bread.size >= self.problem.sample.count:
            return "there are no more rows than coefficients"
        moves_with_erm = self._equation is not None and np.any(self._equation.erm_cond_var)
        if moves_with_erm and isinstance(reason := bread_of(self.problem, self.problem.require_erm()), str):
            return f"the bound is set from plain ERM, where {reason}"
        return None

    @cached_property
    def kkt(self) -> KKT:
        """The certificate. For squared loss it adds how far the reduced program's gradient is from the rows'."""
        problem, solution = self.problem, self.solution
        if problem.setting.loss.method != "moments" or self.model is None:
            return solution.kkt
        _, lens = feature_lens(problem.geometry)
        measured = -2 * self._sums[1] @ lens.matrix / problem.sample.weight
        error = np.linalg.norm(measured - self.model.gradient(solution.v)) / problem.units.gradient
        # The measurement is only as good as the design's condition, and the size of the weights, allow.
        size = max(1.0, float(np.linalg.norm(solution.v)) / problem.units.predictor)
        return solution.kkt.widened(
            stationarity=error / size / max(1.0, 1e-5 * problem.geometry.amplification)
        )

    @property
    def fourth_moments(self) -> Vector:
        """The mean of r^4 for each user; under weights or clusters, what gives V the same variance."""
        users = len(self.solution.lam)
        spread = np.diag(self._meat)[self._size + 1 : self._size + 1 + users]
        return spread * self.problem.sample.count + self.solution.cond_var**2

    @cached_property
    def lam_is_estimated(self) -> bool:
        """Whether the errors allow for the data's choice of lam.

        A guarded form needs a bound that clearly binds: the gain in risk from lifting it, m * (L - L0) / L0,
        must pass the 99% point of chi-square on the number of slopes. Uneven noise or clusters inflate that
        statistic, so its robust counterpart must pass the 95% point too.
        """
        if self._equation is None or not self.form.guarded:
            return self._equation is not None
        at = self._size + 1 + len(self.solution.lam)
        slopes = max(self.problem.geometry.size - self.problem.geometry.features.has_intercept, 1)
        squares, bend = self._sums[2]
        clear = self.problem.sample.count * self._gain * bend >= chdtri(slopes, 0.01) * squares
        return bool(clear and self._gain**2 > chdtri(slopes, 0.05) * self._meat[at, at] * self.small_sample)

    @cached_property
    def cov(self) -> Matrix:
        """The covariance of v."""
        problem, solution, size = self.problem, self.solution, self._size
        assert self.model is not None and isinstance(self.bread, Bread)
        meat, curvature = self._meat * self.small_sample, self.model.curvature
        if self.kind == "nonrobust":
            change, curvature = _constant_noise(problem, solution, curvature, self.bread.size)
            meat[:size, :size] += change
        inverse = self.bread.inverse(curvature, solution.lam)
        pulls = problem.geometry.pulls(solution.v)
        # A row's influence on v is loadings @ its scores, less drift @ its influence on lam.
        loadings = np.pad(inverse, [(0, 0), (0, len(meat) - size)])
        if problem.setting.terms:  # psi has a mean, which the penalty and the equalities balance
            loadings[:, size] = inverse @ (self.model.gradient(solution.v) / 2 + pulls @ self._lam)
        drift, on_lam = np.zeros((size, 0)), np.zeros((0, len(meat)))
        if (equation := self._equation) is not None and self.lam_is_estimated:
            # On the path the risk changes by -lam times the change in V.
            gradient = 2 * (equation.cond_var - equation.risk * solution.lam) @ pulls.T
            drift, on_lam = inverse @ (pulls @ equation.moves), gradient @ loadings
            on_lam[:, -len(on_lam) :] = np.eye(len(on_lam))
            # Users with equivalent signals share their lam in any proportion, and the weights do not care.
            border = gradient @ drift - equation.lam
            scale = 1 / np.sqrt(np.abs(np.diag(border)))[:, None]
            on_lam = scale * np.linalg.lstsq(scale * border * scale.T, scale * on_lam, rcond=1e-10)[0]
        half = (times(loadings, meat) - drift @ (on_lam @ meat)).T
        cov = times(loadings, half) - drift @ (on_lam @ half)
        if self.kind == "nonrobust" and np.diag(cov).min() < -1e-12 * np.diag(cov).max():
            raise DataError("the noise is so far from constant that cov_type='nonrobust' fails; use 'HC1'.")
        return (cov + cov.T) / 2

    @cached_property
    def hat(self) -> Matrix | None:
        """Coefficients on Z for `leverage`."""
        if self.model is None or isinstance(self.bread, str):
            return None
        inverse = self.bread.inverse(self.model.curvature, self.solution.lam)
        return self.problem.geometry.predictor @ root_of(inverse / self.problem.sample.weight)

    @cached_property
    def _equation(self) -> Equation | None:
        lam = self.solution.lam
        return (
            self.form.equation(self.problem, self.solution) if lam.any() and np.isfinite(lam).all() else None
        )

    @property
    def _lam(self) -> Vector:
        """At lam = inf, the term for S lies where J^-1 is zero."""
        return np.nan_to_num(self.solution.lam, posinf=0.0)

    @property
    def _size(self) -> int:
        return self.problem.geometry.size if self.kind and not self.obstacle else 0

    @property
    def small_sample(self) -> float:
        """statsmodels' factor for the rows, or the clusters, that the estimate has used up."""
        sample, k = self.problem.sample, 0 if isinstance(self.bread, str) else self.bread.size
        if self.clustered and sample.n_groups:
            return sample.n_groups / (sample.n_groups - 1) * (sample.count - 1) / (sample.count - k)
        return 1.0 if self.kind == "HC3" else sample.count / (sample.count - k)

    @cached_property
    def _towards_erm(self) -> Vector | None:
        """Plain ERM less the fit, on the local model of the risk: exact for squared loss."""
        if self.model is None or isinstance(self.bread, str) or self.problem.setting.loss.method == "rows":
            return None
        return self.bread.inverse(self.model.curvature, np.zeros(1)) @ self._force

    @property
    def _force(self) -> Vector:
        return self.problem.geometry.pulls(self.solution.v) @ self._lam

    @cached_property
    def _gain(self) -> float:
        if self._towards_erm is not None:
            return float(self._towards_erm @ self._force)
        return self.solution.risk - self.problem.erm.risk if self.problem.erm else np.inf

    @cached_property
    def _meat(self) -> Matrix:
        return self._scores.scatter.total(self._sums[0]) / self.problem.sample.weight**2

    @cached_property
    def _sums(self) -> Sums:
        return self.problem.sample.sum(self._scores)

    @cached_property
    def _scores(self) -> Scores:
        problem, solution, geometry = self.problem, self.solution, self.problem.geometry
        equation = self._equation if self._size else None
        linear = {"fit": geometry.predictor @ solution.v[:, None], "surprise": geometry.surprises(solution.v)}
        mean, gain = 0.0, 0.0
        if self._equation is not None and self.form.guarded and not self.obstacle:
            if self._towards_erm is not None:
                linear["towards_erm"] = geometry.predictor @ self._towards_erm[:, None]
            elif problem.erm is not None:
                linear["erm"], gain = geometry.predictor @ problem.erm.v[:, None], self._gain
        if equation is not None:
            mean = equation.cond_var @ solution.cond_var + self._add_ends(equation, linear)

        maps = [geometry.predictor, *(user.guess for user in geometry.signals if self._lam.any())]
        parts = [with_constant(each) for each in (geometry.layout.features, *geometry.layout.signals)]
        parts = parts[: len(maps) if self._size else 0]
        scalars = 2 + len(solution.lam) + (0 if equation is None else equation.moves.shape[1])
        lens = Lens(_stacked(maps, parts, geometry.layout.dense, self._size, scalars), self._cancels())
        return Scores(
            problem.setting.loss,
            geometry.origin,
            linear,
            tuple(parts),
            with_constant(geometry.layout.features),
            self._lam,
            solution.cond_var,
            gain,
            equation,
            mean,
            self.hat if self.kind == "HC3" and self._size else None,
            Scatter(lens, problem.sample.n_groups if self.clustered else None),
        )

    def _add_ends(self, equation: Equation, linear: dict[str, Matrix]) -> Vector | float:
        """List what the equation needs of the two ends of the path, and return the mean of those terms."""
        if not (equation.erm_risk or np.any(equation.erm_cond_var)):
            return 0.0
        problem, geometry, erm = self.problem, self.problem.geometry, self.problem.require_erm()
        linear["erm"] = geometry.predictor @ erm.v[:, None]
        mean = equation.risk * self.solution.risk + equation.erm_risk * erm.risk
        if np.any(equation.erm_cond_var):
            model = local_model(problem, erm)
            assert model is not None and isinstance(self.bread, Bread)
            pull = self.bread.inverse(model.curvature, erm.lam) @ geometry.pulls(erm.v)
            linear["erm_surprise"], linear["erm_pull"] = geometry.surprises(erm.v), geometry.predictor @ pull
            mean += equation.erm_cond_var @ (erm.cond_var - model.gradient(erm.v) @ pull)
        if equation.limit_risk and problem.limit is not None:
            linear["limit"] = geometry.predictor @ problem.limit.v[:, None]
            mean += equation.limit_risk * problem.limit.risk
        return mean

    def _cancels(self) -> bool:
        """Whether psi is a small difference of large terms, as when a feature is nearly the signal."""
        solution, units = self.solution, self.problem.units
        pull = np.sqrt(self._lam**2 @ solution.cond_var / (units.curvature * solution.risk or np.inf))
        return bool(self.problem.geometry.amplification * max(pull, 1.0) > ILL_CONDITIONED)


def _stacked(maps: list[Matrix], parts: list[Vector], dense: int, size: int, scalars: int) -> Matrix:
    """The map from the columns of `Scores`, in the order in which `stack` puts them, to psi and the scalars."""
    heads = [each[index[index < dense]] for each, index in zip(maps, parts)]
    tails = [each[index[index >= dense]] for each, index in zip(maps, parts)]
    at = sum(map(len, heads))
    matrix = np.zeros((at + scalars + sum(map(len, tails)), size + scalars))
    if size:
        matrix[:, :size] = np.vstack([*heads, np.zeros((scalars, size)), *tails])
    matrix[at : at + scalars, size:] = np.eye(scalars)
    return matrix


def _constant_noise(problem: Problem, solution: Solution, curvature: Matrix, k: int) -> tuple[Matrix, Matrix]:
    """What to add to the meat when the noise is as the model assumes, and the curvature to use with it.

    With plain ERM's score e, the sum of e^2 xx' gives way to dispersion times information, as in R's ``vcov``.
    """
    geometry, loss, sample = problem.geometry, problem.setting.loss, problem.sample
    index, lens = feature_lens(geometry)
    coefs = geometry.predictor @ np.column_stack([problem.require_erm().v, solution.v])
    origin, information = geometry.origin, getattr(loss, "information", None)

    def read(batch: Batch) -> Sums:
        erm, fit = (loss.arguments(batch, predictor, origin) for predictor in batch.z.dot(coefs))
        x, score = lens.view(batch.z.take(index)), loss.expand(*erm).score
        variance = information(erm[1]) if information else np.ones(len(batch))
        grams = [x.gram(batch.weigh(score) ** 2), x.gram(batch.weigh(variance))]
        grams += [x.gram(batch.weigh(information(fit[1])))] if information else []
        return Sums((batch.weigh(score**2 / np.maximum(variance, 1e-300)).sum(), *grams))

    pearson, *grams = sample.sum(read)
    observed, expected, *at_fit = (lens.gram(gram) / sample.weight for gram in grams)
    dispersion = pearson / (sample.count - k)
    if getattr(loss, "unit_dispersion", False):
        dispersion = 1 / problem.setting.mean_weight
    change = (dispersion * expected - observed * sample.count / (sample.count - k)) / sample.weight
    return change, at_fit[0] if at_fit else curvature
