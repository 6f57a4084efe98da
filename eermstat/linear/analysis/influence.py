"""``get_influence``: how much each training row moves the fit."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import fdtrc

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.inference.leave_out.augmented import AugmentedSystem
from eermstat.core.inference.leave_out.rows import LeaveOut
from eermstat.errors import EERMError
from eermstat.inputs.memory import check_memory
from eermstat.linear.fit import likelihood
from eermstat.linear.fit.coefficients import standard_errors
from eermstat.linear.fit.record import OWN_PROGRAM, Fit


class Influence:
    """What leaving out each row would do, from `Results.get_influence`, under statsmodels' names.

    lam stays as it is. The figures are exact for squared loss, and one Newton step otherwise, as in R. A row with
    ``freq_weights`` loses one of its cases. For a Dask frame they are lazy.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._rows = fit.training().rows
        self._local = fit.training().local
        if fit.setup.form == OWN_PROGRAM or self._local.response is None:
            reason = fit.obstacle or "its weights are no smooth function of the rows"
            raise EERMError(f"this fit has no measures of influence: {reason}.")

    def __repr__(self) -> str:
        return f"<Influence of {self._rows.count:,} rows; see .summary_frame()>"

    @property
    def hat_matrix_diag(self) -> Any:
        """The leverages."""
        return self._fit.column("leverage")

    @cached_property
    def cooks_distance(self) -> tuple[Any, Any]:
        """Cook's distance on the effective degrees of freedom, and its upper tail in the F distribution."""
        table = self._collect(partial(_cook, *self._cook_scale), ["cooks_d", "p_value"])
        return table["cooks_d"], table["p_value"]

    @property
    def dfbeta(self) -> Any:
        """The weights less those of the fit without the row. A weight that is aliased or infinite has NaN."""
        return self._changes(np.ones(1))

    @property
    def dfbetas(self) -> Any:
        """`dfbeta`, in standard errors."""
        errors = standard_errors(self._fit)
        return self._changes(np.where(errors > 0, errors, np.nan))

    def summary_frame(self) -> Any:
        """`dfbetas` as ``dfb_`` and each name, with ``cooks_d`` and ``hat_diag``."""
        table = self.dfbetas.add_prefix("dfb_")
        return table.assign(cooks_d=self.cooks_distance[0], hat_diag=self.hat_matrix_diag)

    def _changes(self, units: Vector) -> Any:
        geometry = self._local.optimiser.geometry
        listed = self._local.optimiser.setting.is_listed
        unknown = (geometry.aliased | ~self._local.estimate.exists(geometry.coefs))[listed]
        if not self._rows.lazy:
            check_memory(self._rows.count * len(unknown), "dfbeta", "Look at cooks_distance first")
        coefs = geometry.coefs[listed] / np.where(unknown, np.nan, units)[:, None]
        return self._collect(partial(_dfbeta, coefs), self._fit.names)

    @property
    def _cook_scale(self) -> tuple[float, float, float]:
        fit = self._fit
        dispersion = fit.outcome.dispersion(likelihood.fitted_risk(fit, self._local, self._rows))
        return dispersion / fit.setup.mean_weight, fit.df_effective, fit.setup.nobs - fit.df_effective

    def _collect(self, figures: Callable[[Matrix, Vector], Matrix], names: list[str]) -> Any:
        residualise = self._local.objective.sample.projection.residualise
        influence = LeaveOut.of(AugmentedSystem(self._local)).influence()
        return self._rows.collect(partial(_of_block, influence, residualise, figures), names)


def _of_block(influence: Any, residualise: Any, figures: Any, block: Any) -> Matrix:
    return figures(*influence(residualise(Batch.of(block)))).T


def _cook(dispersion: float, df: float, spare: float, change: Matrix, rise: Vector) -> Matrix:
    with np.errstate(all="ignore"):
        distance = rise / (dispersion * df)
    return np.array([distance, fdtrc(df, spare, distance)])


def _dfbeta(coefs: Matrix, change: Matrix, rise: Vector) -> Matrix:
    return coefs @ change
