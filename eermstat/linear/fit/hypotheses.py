"""t and Wald tests, by statsmodels' own machinery."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import WaldTestResults

from eermstat.core.data.columns import Matrix, Vector
from eermstat.errors import EERMError
from eermstat.linear.fit.record import Fit

CONTRADICTION = 1e-6  # in standard errors: dependent restrictions whose gaps differ by more cannot all hold


class Hypotheses:
    def __init__(self, fit: Fit) -> None:
        if fit.obstacle:
            raise EERMError(f"this fit has no standard errors, and so no tests: {fit.obstacle}.")
        params, df = fit.point.params, fit.df_tests
        self.names, self.aliased, self.cov = list(fit.names), np.isnan(params), np.nan_to_num(fit.cov)
        self.endless = np.isin(self.names, fit.separated.weights if fit.separated else [])
        model = SimpleNamespace(data=SimpleNamespace(cov_names=self.names))
        self.results = LikelihoodModelResults(
            model, np.nan_to_num(params), self.cov, use_t=bool(np.isfinite(df))
        )
        self.results.df_resid = df

    def t_test(self, hypothesis: Any, **options: Any) -> Any:
        test = self.results.t_test(self._read(hypothesis), **options)
        if np.any(fixed := np.asarray(test.sd) == 0):
            test.tvalue = test.statistic = np.where(fixed, np.nan, test.statistic)
            test.pvalue = np.where(fixed, np.nan, test.pvalue)
        return test

    def wald_test(self, hypothesis: Any, **options: Any) -> Any:
        matrix, values = self._read(hypothesis)
        # statsmodels judges the rank of the restrictions' covariance, which must not depend on their units.
        errors = np.sqrt(np.einsum("ij,ij->i", matrix @ self.cov, matrix))
        if not np.all(errors > 0):
            raise EERMError("the hypothesis concerns a weight that the bound or a constraint fixes exactly.")
        scaled = matrix * np.sqrt(np.diag(self.cov)) / errors[:, None]
        gaps = (matrix @ self.results.params - values) / errors
        if not np.allclose(scaled @ np.linalg.lstsq(scaled, gaps)[0], gaps, atol=CONTRADICTION):
            raise EERMError("the parts of the hypothesis contradict each other.")
        return self.results.wald_test(
            (matrix / errors[:, None], values / errors), **{"scalar": True, **options}
        )

    def wald_test_terms(self, terms: Mapping[str, Sequence[int]], skip_single: bool) -> Any:
        use_t, rows = self.results.use_t, {}
        for term, positions in terms.items():
            free = [at for at in positions if self.cov[at, at] > 0]
            if skip_single and len(positions) == 1:
                continue
            test = self.wald_test(np.eye(len(self.names))[free]) if free else None
            found = (test.statistic, float(test.pvalue)) if test else (np.nan, np.nan)
            rows[term] = (*found, len(free), self.results.df_resid)
        columns = ["statistic", "pvalue", "df_constraint", "df_denom"]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)[columns[: 3 + use_t]]
        return WaldTestResults(None, "F" if use_t else "chi2", None, table=table)

    def _read(self, hypothesis: Any) -> tuple[Matrix, Vector]:
        try:
            constraint = DesignInfo(self.names).linear_constraint(hypothesis)
        except (PatsyError, ValueError) as error:
            raise EERMError(
                f"cannot read the hypothesis, whose names must be those of params: {error}"
            ) from None
        for at in np.flatnonzero(constraint.coefs.any(axis=0) & self.endless):
            raise EERMError(f"the weight of {self.names[at]} stands for infinity, so it has no test.")
        for at in np.flatnonzero(self.aliased & constraint.coefs.any(axis=0)):
            raise EERMError(f"{self.names[at]} is aliased with other columns, so it has no estimate to test.")
        return constraint.coefs, constraint.constants[:, 0]
