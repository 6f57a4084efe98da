"""Which standard errors a fit has, and how they are got."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.bootstrap import replicates
from eermstat.core.columns import Matrix
from eermstat.core.forms import Form, Lam
from eermstat.core.losses import Loss
from eermstat.core.problem import Problem
from eermstat.core.sandwich import Sandwich
from eermstat.core.solution import Solution
from eermstat.errors import DataError, EERMError
from eermstat.linear import arguments
from eermstat.progress import track

COV_TYPES = ("HC1", "HC3", "nonrobust", "cluster", "bootstrap")


@dataclass(frozen=True)
class Errors:
    cov_type: str
    n_groups: int | None  # None unless the errors are clustered
    n_boot: int = 200
    seed: int = 0
    n_jobs: int | None = None
    progress: bool = True

    @classmethod
    def of(
        cls,
        loss: Loss,
        n_groups: int | None,
        cov_type: str | None = None,
        n_boot: int = 200,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> "Errors":
        if cov_type is None:
            cov_type = "bootstrap" if not loss.smooth else "HC1" if n_groups is None else "cluster"
        cov_type = arguments.choice("cov_type", cov_type, COV_TYPES)
        if not loss.smooth and cov_type != "bootstrap":
            raise EERMError(
                f"cov_type={cov_type!r} needs a smooth loss, and {loss.name} loss has a corner. "
                "Use cov_type='bootstrap', which keeps any groups together."
            )
        if cov_type == "cluster" and n_groups is None:
            raise EERMError("cov_type='cluster' needs clusters: pass groups='column' to es.eerm.")
        n_groups = n_groups if cov_type in ("cluster", "bootstrap") else None
        if n_groups == 1:
            raise DataError("all rows are in one group, and clustered errors need at least two.")
        return cls(
            cov_type,
            n_groups,
            arguments.count("n_boot", n_boot, 2),
            arguments.seed(random_state),
            n_jobs,
            progress,
        )

    def sandwich(self, problem: Problem, form: Form, solution: Solution) -> Sandwich:
        kind = None if self.cov_type == "bootstrap" else self.cov_type
        return Sandwich(problem, form, solution, kind, self.n_groups is not None)

    def cov(self, sandwich: Sandwich) -> Matrix:
        """The covariance of the canonical coordinates."""
        if sandwich.kind is not None:
            return sandwich.cov
        problem, form = sandwich.problem, sandwich.form
        if form.guarded and not sandwich.lam_is_estimated:
            form = Lam(sandwich.solution.lam)
        draws = replicates(problem, form, self.n_groups is not None, self.n_boot, self.seed, self.n_jobs)
        params = np.array(list(track(draws, "bootstrap", self.progress, self.n_boot)))
        return np.atleast_2d(np.cov(problem.geometry.coordinates(params))) * sandwich.small_sample
