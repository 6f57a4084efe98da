"""From ``cov_type=`` and its companions to the covariance of the weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Sample
from eermstat.core.inference.bootstrap import replicates
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.replication import Replication
from eermstat.core.inference.row_sums import ErrorKind
from eermstat.core.inference.sandwich import Sandwich
from eermstat.core.objective.losses import Loss
from eermstat.core.solve.forms import Form, Keep, Lam, RiskBudget
from eermstat.errors import DataError, EERMError
from eermstat.inputs import arguments
from eermstat.progress import track

COV_TYPES = ("HC3", "CR3", "HAC", "HC1", "nonrobust", "cluster", "kernel", "bootstrap")
LAGS_PER_ROOT_ROW = 1.3  # far more lags than give the best estimate, since too few make intervals too short


@dataclass(frozen=True)
class Covariance:
    cov_type: str
    n_groups: int | None  # None unless the errors are clustered
    n_boot: int = 200
    seed: int = 0
    n_jobs: int | None = None
    progress: bool = True
    ways: tuple[int, ...] = ()  # with two-way clusters, how many each way has
    maxlags: int | None = None

    @classmethod
    def of(
        cls,
        loss: Loss,
        sample: Sample,
        cov_type: str | None = None,
        maxlags: int | None = None,
        n_boot: int = 200,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> "Covariance":
        n_groups = sample.n_groups
        if cov_type is None:
            cov_type = loss.cov_types[0]
            cov_type = "CR3" if cov_type == "HC3" and n_groups is not None else cov_type
        cov_type = arguments.choice("cov_type", cov_type, COV_TYPES)
        if cov_type == "kernel" and cov_type not in loss.cov_types:
            raise EERMError(f"cov_type='kernel' is for absolute and quantile loss, and not for {loss.name}.")
        if cov_type not in loss.cov_types:
            raise EERMError(
                f"cov_type={cov_type!r} needs a smooth loss, and {loss.name} loss has a corner. "
                "Leave cov_type out: the default keeps any groups together."
            )
        if cov_type in ("CR3", "cluster") and n_groups is None:
            raise EERMError(f"cov_type={cov_type!r} needs clusters: pass groups='column' to es.eerm.")
        n_groups = n_groups if cov_type in ("CR3", "cluster", "kernel", "bootstrap") else None
        ways = tuple(int(labels.max()) + 1 for labels in sample.ways) if n_groups else ()
        if 1 in (n_groups, *ways):
            raise DataError("all rows are in one group, and clustered errors need at least two.")
        return cls(
            cov_type,
            n_groups,
            arguments.whole_number("n_boot", n_boot, 2),
            arguments.seed(random_state),
            n_jobs,
            progress,
            ways,
            _lags(cov_type, maxlags, sample),
        )

    def sandwich(self, fit: LocalFit, form: Form, errors: bool, beside: Sandwich | None = None) -> Sandwich:
        """It shares what a sandwich ``beside`` it finds out about the rows, if they are the same."""
        kind = self.cov_type if errors and self.cov_type != "bootstrap" else None
        clustered = self.n_groups is not None
        jackknife = kind in ("HC3", "CR3") or (kind == "kernel" and clustered)
        replication = Replication(fit.objective.sample, fit.objective.geometry)
        if beside is not None and beside.fit.objective is fit.objective:
            replication = beside.replication
        return Sandwich(fit, form, kind, ErrorKind(clustered, jackknife, self.maxlags), replication)

    def cov(self, sandwich: Sandwich) -> Matrix:
        """The covariance of the canonical coordinates."""
        if sandwich.kind is not None:
            return sandwich.cov
        optimiser, form = sandwich.fit.optimiser, sandwich.form
        if form.guarded and not sandwich.lam_is_estimated:
            form = Lam(sandwich.fit.solution.lam)
        elif sandwich.at_far_end:  # the budget that just reaches it, so that half the draws stop short
            least = optimiser.least_cost
            spent = sandwich.fit.solution.cost - least
            form = RiskBudget(spent / abs(least)) if least else Keep(1 - spent / optimiser.null_risk)
        draws = replicates(optimiser, form, self.n_groups is not None, self.n_boot, self.seed, self.n_jobs)
        params = np.array(list(track(draws, "bootstrap", self.progress, self.n_boot)))
        return np.atleast_2d(np.cov(optimiser.geometry.coordinates(params))) * sandwich.errors.factor(
            sandwich.fit, min(self.ways, default=self.n_groups)
        )


def _lags(cov_type: str, maxlags: int | None, sample: Sample) -> int | None:
    if cov_type != "HAC":
        if maxlags is not None:
            raise EERMError(f"maxlags goes with cov_type='HAC', and not with {cov_type!r}.")
        return None
    if sample.copies:
        raise EERMError("cov_type='HAC' needs one row for each time, so it cannot have freq_weights.")
    if maxlags is None:
        return min(int(LAGS_PER_ROOT_ROW * np.sqrt(sample.count)), sample.count - 1)
    return arguments.whole_number("maxlags", maxlags, 0, sample.count - 1)
