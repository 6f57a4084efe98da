"""Every figure of one fit, as plain values. Each is worked out when it is first asked for."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from eermstat.core import entropy
from eermstat.core.bread import Bread, effective_df
from eermstat.core.columns import Matrix, Vector
from eermstat.core.forms import Form, Lam
from eermstat.core.matrices import root_of
from eermstat.core.problem import Problem
from eermstat.core.sandwich import Sandwich
from eermstat.core.solution import Solution
from eermstat.core.trace import assess
from eermstat.formula import Design, Rows
from eermstat.linear import losses, residuals
from eermstat.linear.curve import curve_state
from eermstat.linear.inference import Errors

if TYPE_CHECKING:
    from eermstat.linear.model import Model

OWN_PROGRAM = "own program"


def is_plain_erm(form: str, lam: Vector) -> bool:
    """A program of one's own can leave its bound slack, and still differ from plain ERM."""
    return form != OWN_PROGRAM and not lam.any()


class Request(NamedTuple):
    """A form, beside the argument that asked for it and that argument's value."""

    form: Form
    name: str
    value: Any


@dataclass(frozen=True, eq=False)
class Fit:
    """`eermstat.linear.stored` lists the attributes that a pickle keeps. Vectors by user are never unwrapped."""

    model: "Model"
    problem: Problem
    request: Request
    solution: Solution
    errors: Errors

    def certified(self) -> "Fit":
        """Raise now whatever the certificate or the standard errors would raise later."""
        self._sandwich.kkt.demand()
        if self.errors.cov_type != "bootstrap":
            self._cov  # noqa: B018
        return self

    @property
    def design(self) -> Design:
        return self.model.design

    @property
    def rows(self) -> Rows:
        return self.model.rows

    @cached_property
    def _sandwich(self) -> Sandwich:
        sandwich = self.errors.sandwich(self.problem, self.request.form, self.solution)
        return replace(sandwich, kind=None) if self.request.name == OWN_PROGRAM else sandwich

    @cached_property
    def setup(self) -> dict[str, Any]:
        """What was asked for, and of which rows."""
        geometry, layout, bread = self.problem.geometry, self.problem.geometry.layout, self._sandwich.bread
        size = bread.size if isinstance(bread, Bread) else geometry.size
        response = geometry.factor @ layout.plain(layout.response)
        return {
            "form": self.request.name,
            "value": self.request.value,
            "loss": losses.plain(self.problem.setting.loss),
            "terms": [str(term) for term in self.problem.setting.terms],
            "cov_type": self.errors.cov_type,
            "n_groups": self.errors.n_groups,
            "n_boot": self.errors.n_boot,
            "nobs": self.rows.count,
            "dropped": self.rows.dropped,
            "mean_weight": self.rows.mean_weight,
            "df_resid": self.rows.count - size,
            "response_moments": (float(geometry.factor[:, 0] @ response), float(np.linalg.norm(response))),
        }

    @cached_property
    def point(self) -> dict[str, Any]:
        """The solution, and the coefficients on the design's columns that predict with it."""
        geometry, solution = self.problem.geometry, self.solution
        predictor = geometry.predictor @ solution.v
        return {
            "params": np.where(geometry.aliased, np.nan, self.problem.params(solution)),
            "lam": solution.lam,
            "risk": solution.risk,
            "penalty": solution.penalty,
            "cond_var": solution.cond_var,
            "origin": geometry.origin,
            "predictor": predictor,
            "guesses": np.column_stack([user.guess @ solution.v for user in geometry.signals]),
            "unit": self.problem.units.predictor,
            "sd": geometry.features.sd(geometry.factor[:, 0]),
        }

    @cached_property
    def kkt(self) -> dict[str, Any]:
        kkt = self._sandwich.kkt
        return asdict(kkt) | {"constraints": [tuple(row) for row in kkt.constraints]}

    @cached_property
    def obstacle(self) -> str | None:
        """Why there are no standard errors, if there are none."""
        if self.request.name == OWN_PROGRAM:
            return "the estimating equations of a program of one's own are not known"
        return self._sandwich.obstacle

    @cached_property
    def _cov(self) -> Matrix:
        size = self.problem.geometry.size
        return np.full((size, size), np.nan) if self.obstacle else self.errors.cov(self._sandwich)

    @cached_property
    def cov(self) -> Matrix:
        return self._coefs @ self._cov @ self._coefs.T

    @cached_property
    def variances(self) -> Vector:
        return np.einsum("ij,ij->i", self._coefs @ self._cov, self._coefs)

    @cached_property
    def _coefs(self) -> Matrix:
        geometry, bread = self.problem.geometry, self._sandwich.bread
        coefs = np.where(geometry.aliased[:, None], np.nan, geometry.coefs)
        # A weight that an equality fixes has no error.
        if isinstance(bread, Bread) and bread.free is not None:
            moves = np.linalg.norm(coefs @ bread.free, axis=1) > 1e-10 * np.linalg.norm(coefs, axis=1)
            coefs = coefs * moves[:, None]
        return coefs

    @cached_property
    def spread(self) -> Matrix | None:
        """Coefficients on the design's columns of a vector whose length is a prediction's standard error."""
        return None if self.obstacle else self.problem.geometry.predictor @ root_of(self._cov)

    @cached_property
    def lam_is_estimated(self) -> bool:
        return not self.obstacle and self._sandwich.lam_is_estimated

    @cached_property
    def df_effective(self) -> float:
        if self.request.name == OWN_PROGRAM:
            return np.nan
        return effective_df(self._sandwich.bread, self._sandwich.model, self.solution.lam)

    @cached_property
    def users(self) -> list[dict[str, Any]]:
        geometry, v, count = self.problem.geometry, self.solution.v, self.rows.count
        constant, prediction = geometry.factor[:, 0], geometry.basis @ v
        total = prediction + geometry.factor @ geometry.layout.plain(geometry.layout.offset)
        found = []
        for user, cond_var, fourth in zip(
            geometry.signals, self.solution.cond_var, self._sandwich.fourth_moments
        ):
            span = user.span
            params = np.full(len(span.columns), np.nan)
            weights = span.in_user_units(user.coefs @ v[:, None])[:, 0] + geometry.origin * (
                span.columns == 0
            )
            params[span.kept] = weights[span.kept]
            centred = span.holds(constant)
            found.append(
                {
                    "params": params,
                    "has_constant": centred,
                    "r2": float(geometry.signal_r2(user, v[:, None], cond_var)[0]),
                    "total_cond_var": float(np.square(total - span.basis @ (span.basis.T @ total)).sum()),
                    "corrected": entropy.corrected_entropy(cond_var, count, user.rank),
                    "conf_int": entropy.entropy_interval(cond_var, fourth, count, user.rank),
                }
            )
        return found

    @cached_property
    def knee(self) -> Vector:
        """Plain ERM's conditional variance."""
        erm = self.problem.erm
        return self.problem.setting.everyone(np.nan) if erm is None else erm.cond_var

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The risk, with its penalty, at the two ends of the path."""
        erm, limit = self.problem.erm, self.problem.limit
        return np.nan if erm is None else erm.cost, np.nan if limit is None else limit.cost

    @cached_property
    def erm(self) -> "Fit | None":
        """Plain ERM, with the same kind of errors."""
        if is_plain_erm(self.request.name, self.solution.lam):
            return self
        if (solution := self.problem.erm) is None:
            return None
        return Fit(
            self.model, self.problem, Request(Lam(solution.lam), "lam", solution.lam), solution, self.errors
        )

    @cached_property
    def null_risk(self) -> float:
        """The risk of the best constant; or of zero, where the features cannot give a constant."""
        problem, geometry = self.problem, self.problem.geometry
        if not geometry.features.holds(geometry.factor[:, 0]):
            zero = np.zeros((geometry.factor.shape[1], 1))
            return float(assess(problem.sample, problem.setting.loss, 0.0, zero, zero)[0])
        intercept = np.zeros(1, dtype=int)
        layout = replace(geometry.layout, features=intercept, signals=(intercept,))
        setting = replace(problem.setting, layout=layout, names=["Intercept"], users=["1"], terms=())
        return Problem.of(setting, problem.sample, problem.moments).require_erm().risk

    @cached_property
    def curve(self) -> dict[str, Any] | None:
        setting = self.problem.setting
        return curve_state(self.problem.geometry, setting.names) if setting.loss.shifts else None

    def column(self, name: str) -> Any:
        """One of `residuals.COLUMNS`, for the used rows."""
        hat = self._sandwich.hat if name == "leverage" and self.request.name != OWN_PROGRAM else None
        setup = (
            self.problem.setting.loss,
            self.point["origin"],
            self.point["predictor"],
            self.rows.mean_weight,
        )
        return self.rows.collect(partial(residuals.of_block, name, *setup, hat), [name])[name]
