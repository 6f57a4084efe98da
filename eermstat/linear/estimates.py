"""The weights of a fit and the inference on them, under statsmodels' names."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from eermstat.core.losses import Loss
from eermstat.errors import EERMError
from eermstat.linear import losses
from eermstat.linear.prediction import critical


class Estimates:
    """The errors are those of the estimate of the population EERM solution, and not of the least-squares one."""

    def __init__(self, fit: Any) -> None:
        self._fit = fit

    def _named(self, values: Any) -> pd.Series:
        return pd.Series(values, self._fit.design.features.names, copy=True)

    @property
    def _loss(self) -> Loss:
        return losses.build(self._fit.setup["loss"])

    @property
    def params(self) -> pd.Series:
        """The weights. An aliased column has NaN."""
        return self._named(self._fit.point["params"])

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._fit.setup["nobs"]

    @property
    def df_resid(self) -> int:
        """Rows less estimated weights."""
        return self._fit.setup["df_resid"]

    @property
    def cov_type(self) -> str:
        return self._fit.setup["cov_type"]

    @property
    def use_t(self) -> bool:
        """Whether tests use t. Families with a known dispersion use the normal."""
        return not getattr(self._loss, "unit_dispersion", False)

    @property
    def _df(self) -> float:
        groups = self._fit.setup["n_groups"]
        return (self.df_resid if groups is None else groups - 1) if self.use_t else np.inf

    @property
    def no_errors_reason(self) -> str | None:
        """Why the standard errors are NaN, if they are."""
        return self._fit.obstacle

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the weights."""
        names = self._fit.design.features.names
        return pd.DataFrame(self._fit.cov, names, names, copy=True)

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._named(np.sqrt(np.maximum(self._fit.variances, 0)))

    @property
    def tvalues(self) -> pd.Series:
        """Weights over their errors; NaN for a weight that the program fixes exactly."""
        errors = self.bse
        return self.params / errors.where(errors > 0)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values."""
        return self._named(2 * stdtr(min(self._df, 1e18), -np.abs(self.tvalues.to_numpy())))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals, with the ends in columns 0 and 1."""
        half = critical(self._df, alpha) * self.bse
        return pd.DataFrame({0: self.params - half, 1: self.params + half})

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each weight, in broom's columns."""
        low, high = self.conf_int(alpha).T.to_numpy()
        columns = {"estimate": self.params, "std_error": self.bse, "statistic": self.tvalues}
        table = pd.DataFrame(columns | {"p_value": self.pvalues, "conf_low": low, "conf_high": high})
        return table.rename_axis("term")

    def t_test(self, r_matrix: Any, **options: Any) -> Any:
        """Test linear hypotheses one by one, as in statsmodels: ``res.t_test("x1 = x2")``."""
        return self._hypotheses().t_test(r_matrix, **options)

    def wald_test(self, r_matrix: Any, **options: Any) -> Any:
        """Test linear hypotheses jointly, as in statsmodels: ``res.wald_test("x1 = 0, x2 = 0")``."""
        return self._hypotheses().wald_test(r_matrix, **options)

    def f_test(self, r_matrix: Any) -> Any:
        """`wald_test` under statsmodels' other name: F, or chi-square where tests use the normal."""
        return self.wald_test(r_matrix, use_f=self.use_t)

    def wald_test_terms(self, skip_single: bool = False, scalar: bool = True) -> Any:
        """A joint test for each term of the formula."""
        return self._hypotheses().wald_test_terms(self._fit.design.features.terms, skip_single)

    def _hypotheses(self) -> Any:
        from eermstat.linear.hypotheses import Hypotheses

        if self.no_errors_reason:
            raise EERMError(f"this fit has no standard errors, and so no tests: {self.no_errors_reason}.")
        return Hypotheses(self.params, self._fit.cov, self._df)
