"""t and Wald tests, by statsmodels' own machinery."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import WaldTestResults

from eermstat.core.data.columns import Matrix, Vector
from eermstat.errors import EERMError
from eermstat.linear.fit.coefficients import tidy
from eermstat.linear.fit.record import ONE_CLUSTER, PULLED, Fit
from eermstat.linear.fit.undecided import NOT_ESTIMABLE

CONTRADICTION = 1e-6  # in standard errors: dependent restrictions whose gaps differ by more cannot all hold
SINGULAR = 1e-12  # a combination of restrictions with a smaller share of their variance has none
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Untestable(EERMError):
    """The errors cannot support these restrictions."""


class TermTests(WaldTestResults):
    """statsmodels' table of tests, with further columns. It prints as ``shown``."""

    shown: pd.DataFrame

    @property
    def col_names(self) -> list[str]:
        own = super().col_names
        return [*own, *self.table.columns[len(own) :]]

    def __str__(self) -> str:
        return self.shown.to_string(na_rep="")

    def __repr__(self) -> str:
        return str(self)


class Hypotheses:
    def __init__(self, fit: Fit) -> None:
        if fit.obstacle:
            raise EERMError(f"this fit has no standard errors, and so no tests: {fit.obstacle}.")
        params = fit.point.params
        df = fit.df_tests
        self.names = list(fit.names)
        self.aliased = np.isnan(params)
        self.cov = np.nan_to_num(fit.cov)
        self.weights = fit.weights()
        self.left_out = self.aliased & ~self.weights.undecided_values  # with the whole of their terms
        self.untested = np.isin(self.names, fit.untested)
        self.infinite = np.isin(self.names, fit.infinite_weights)
        model = SimpleNamespace(data=SimpleNamespace(cov_names=self.names))
        self.results = LikelihoodModelResults(
            model, np.nan_to_num(params), self.cov, use_t=bool(np.isfinite(df))
        )
        self.fit = fit
        self.results.df_resid = df if np.isfinite(df) else fit.setup.df_resid

    def _tester(self, matrix: Matrix, jointly: bool) -> LikelihoodModelResults:
        """With the degrees of freedom of each restriction; or ``jointly``, with their harmonic mean."""
        moves = matrix @ self.fit.leading.weights
        if not moves.size:
            return self.results
        df = self.fit.df_of(moves, self._errors(matrix))
        tester = copy(self.results)
        tester.df_resid = 1 / np.mean(1 / df) if jointly or len(df) == 1 else df
        return tester

    def _errors(self, matrix: Matrix) -> Vector:
        return np.sqrt(np.abs(np.einsum("ij,ij->i", matrix @ self.cov, matrix)))

    def t_test(self, hypothesis: Any, **options: Any) -> Any:
        matrix, values = self._read(hypothesis)
        test = self._tester(matrix, jointly=False).t_test((matrix, values), **options)
        if np.any(fixed := np.asarray(test.sd) == 0):
            test.tvalue = test.statistic = np.where(fixed, np.nan, test.statistic)
            test.pvalue = np.where(fixed, np.nan, test.pvalue)
        return test

    def wald_test(self, hypothesis: Any, **options: Any) -> Any:
        matrix, values = self._read(hypothesis)
        if options.get("invcov") is not None or options.get("cov_p") is not None:
            return self.results.wald_test((matrix, values), **{"scalar": True, **options})
        # statsmodels judges the rank of the restrictions' covariance, which must not depend on their units.
        errors = self._errors(matrix)
        if not np.all(errors > 0):
            raise EERMError("the hypothesis concerns a weight that the bound or a constraint fixes exactly.")
        scaled = matrix * np.sqrt(np.diag(self.cov)) / errors[:, None]
        gaps = (matrix @ self.results.params - values) / errors
        if not np.allclose(scaled @ np.linalg.lstsq(scaled, gaps)[0], gaps, atol=CONTRADICTION):
            raise EERMError("the parts of the hypothesis contradict each other.")
        self._check_support(scaled, (matrix @ self.cov @ matrix.T) / errors / errors[:, None])
        return self._tester(matrix, jointly=True).wald_test(
            (matrix / errors[:, None], values / errors), **{"scalar": True, **options}
        )

    def wald_test_terms(self, terms: Mapping[str, Sequence[int]], skip_single: bool) -> Any:
        """A term that cannot be tested has NaN, and a column "reason" then says why."""
        terms = {
            term: positions for term, positions in terms.items() if len(positions) > 1 or not skip_single
        }
        table = self._term_tests(terms)
        erm = self.fit.erm
        use_t = self.results.use_t
        reasons = table.pop("reason")
        if not use_t:
            del table["df_denom"]
        plain = table.drop(columns="df_denom", errors="ignore") * np.nan
        if erm is not None and not erm.obstacle:
            plain = Hypotheses(erm)._term_tests(terms).drop(columns="df_denom")
        # A term has an estimate if it has one weight.
        alone = [self.names[at[0]] if len(at) == 1 else None for at in terms.values()]
        weights = tidy(self.fit).reindex(alone).set_axis(table.index)
        table["erm_estimate"] = weights["erm_estimate"]
        table["erm_p_value"] = table["erm_pvalue"] = plain["pvalue"]
        if (reasons != "").any():
            table["reason"] = reasons
        found = TermTests(None, "F" if use_t else "chi2", None, table=table)
        if self.fit.is_plain_erm:
            found.shown = found.summary_frame().drop(columns=["erm_estimate", "erm_p_value", "erm_pvalue"])
        else:
            tests = plain.rename(columns={"statistic": f"erm_{found.distribution}", "pvalue": "erm_p_value"})
            tests = tests.loc[:, (tests != "").any()]
            found.shown = weights[["estimate", "conf_low", "conf_high", "erm_estimate"]].join(tests)
        return found

    def _term_tests(self, terms: Mapping[str, Sequence[int]]) -> pd.DataFrame:
        whole = self.fit.weights(reduced=False)  # so that no term's test depends on the terms' order
        rows: dict[str, tuple[Any, ...]] = {}
        for term, positions in terms.items():
            if not self.fit.has_test(term):
                rows[term] = (np.nan, np.nan, len(positions), self.results.df_resid, PULLED)
                continue
            free = [at for at in positions if self.cov[at, at] > 0 or self.untested[at]]
            restrictions = np.eye(len(self.names))[free]
            aliased = [at for at in positions if self.aliased[at]]
            undecided = whole.undecided_values[positions].any()
            if undecided:  # only the part that the data decide is tested
                restrictions = whole.estimable_within(free + aliased)
            test = None
            reason = NOT_ESTIMABLE if (undecided or aliased) and not len(restrictions) else ""
            try:
                test = self.wald_test(restrictions) if len(restrictions) else None
            except Untestable as error:
                reason = str(error)
            found = (test.statistic, float(test.pvalue)) if test else (np.nan, np.nan)
            rows[term] = (*found, len(restrictions), test.df_denom if test else self.results.df_resid, reason)
        return pd.DataFrame.from_dict(
            rows, "index", columns=["statistic", "pvalue", "df_constraint", "df_denom", "reason"]
        )

    def _check_support(self, restrictions: Matrix, correlations: Matrix) -> None:
        """Refuse more restrictions than the covariance has dimensions for, which would give an F near 1e15."""
        count = int(np.linalg.matrix_rank(restrictions))
        setup = self.fit.setup
        clusters = min(setup.ways, default=setup.n_groups)
        if clusters is not None and count >= clusters:
            raise Untestable(
                f"a joint test of {count} restrictions needs more than {count} clusters, and there are {clusters}."
            )
        if (rank := np.sum(np.linalg.eigvalsh(correlations) > SINGULAR * len(correlations))) < count:
            raise Untestable(
                f"the errors of these {count} restrictions span only {rank} dimensions, as when a constraint ties "
                "the weights, or few rows, clusters or draws decide them. Test fewer at once."
            )

    def _read(self, hypothesis: Any) -> tuple[Matrix, Vector]:
        # In text a number is a number, so a coefficient that is named like one is written in backticks.
        in_text = all(
            isinstance(each, str) for each in (hypothesis if isinstance(hypothesis, list) else [hypothesis])
        )
        names = [f"`{name}`" if in_text and NUMBER.fullmatch(name) else name for name in self.names]
        try:
            constraint = DesignInfo(names).linear_constraint(hypothesis)
        except (PatsyError, ValueError) as error:
            raise EERMError(
                f"cannot read the hypothesis, whose names must be those of params: {error}"
            ) from None
        for at in np.flatnonzero(constraint.coefs.any(axis=0) & self.untested):
            raise Untestable(f"{ONE_CLUSTER}: {self.names[at]}.")
        for at in np.flatnonzero(constraint.coefs.any(axis=0) & self.infinite):
            raise EERMError(f"the weight of {self.names[at]} stands for infinity, so it has no test.")
        for at in np.flatnonzero(self.left_out & constraint.coefs.any(axis=0)):
            raise EERMError(f"{self.names[at]} is aliased with other columns, so it has no estimate to test.")
        if self.weights.is_undecided(constraint.coefs).any():
            raise Untestable(f"the hypothesis is not estimable: {NOT_ESTIMABLE}.")
        return constraint.coefs, constraint.constants[:, 0]
