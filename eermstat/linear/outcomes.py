"""The results of models of classes, ranks, overdispersed counts and survival times: what they have beyond `Results`."""

from typing import Any, cast

import numpy as np
import pandas as pd

from eermstat.inputs import frames
from eermstat.linear.analysis import hazards
from eermstat.linear.fit.record import Fit
from eermstat.linear.responses.classes import MultinomialOutcome, OrdinalOutcome
from eermstat.linear.responses.positive import NegativeBinomialOutcome
from eermstat.linear.responses.survival import SurvivalFigures, strata_of
from eermstat.linear.responses.times import SurvivalOutcome
from eermstat.linear.results import Results


class ClassResults(Results):
    """`predict`, `fittedvalues` and `resid` have a column for each class.

    ``predict(which="linear")`` gives each class's log-odds against the first or, for ranks, the one linear predictor.
    The columns of ``get_prediction().summary_frame()`` are (figure, class).
    """

    @property
    def classes(self) -> list[Any]:
        return self.record.outcome.classes or []

    @property
    def _features(self) -> list[str]:
        design = self.record.design
        return design.features.names


class MultinomialResults(ClassResults):
    """`params`, `bse`, `tvalues` and `pvalues` have a column for each class but the first, as in statsmodels.

    Elsewhere a weight is named as in R, by its class and its term: ``res.t_test("bus:income = car:income")``.
    """

    def _by_weight(self, values: Any) -> pd.DataFrame:
        names = self._features
        return pd.DataFrame(np.reshape(values, (-1, len(names))).T, names, self.classes[1:], copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals by class and term, with the ends in columns 0 and 1."""
        index = pd.MultiIndex.from_product([self.classes[1:], self._features])
        return super().conf_int(alpha).set_axis(index)


class OrdinalResults(ClassResults):
    """logit P(y <= k) = thresholds[k] - x'params, as in R's ``polr``. `tidy` and `cov_params` have both."""

    @property
    def thresholds(self) -> pd.Series:
        """The cuts between neighbouring classes."""
        return self.record.named(self.record.point.params).iloc[self._slopes :]

    @property
    def _slopes(self) -> int:
        return len(self._features) - 1

    def _by_weight(self, values: Any) -> pd.Series:
        return self.record.named(values).iloc[: self._slopes]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals for the slopes, with the ends in columns 0 and 1."""
        return super().conf_int(alpha).iloc[: self._slopes]


class NegativeBinomialResults(Results):
    """The variance of a count is mu + mu^2 / theta, with the theta that the unpenalised fit gives."""

    @property
    def theta(self) -> float:
        """As in R's ``glm.nb``; statsmodels' alpha is 1 / theta. It is inf if counts vary no more than Poisson's."""
        return cast(NegativeBinomialOutcome, self.record.outcome).theta


class CoxResults(Results):
    """`predict` gives the hazard relative to that of the mean training row, and `resid` the martingale residuals.

    If all times are equal the model is the conditional logit. `predict` then gives relative odds.
    """

    @property
    def _survival(self) -> SurvivalFigures:
        assert self.record.survival is not None
        return self.record.survival

    @property
    def n_events(self) -> int:
        return self._survival.events

    @property
    def concordance(self) -> float:
        """Harrell's, on the training rows and within strata. `evaluate` gives it on others."""
        return self._survival.concordance

    @property
    def baseline_hazard(self) -> pd.Series:
        """The cumulative hazard of the mean training row, by event time; with strata, by stratum and event time."""
        figures = hazards.curves_of(self.record)
        design = self.record.design
        index = pd.Index(figures.times, name="time")
        for number in design.response.survival[1:]:
            strata = pd.Index(design.evaluated[number].levels, name="stratum")[figures.strata.astype(int)]
            index = pd.MultiIndex.from_arrays([strata, index])
        return pd.Series(np.exp(figures.log_hazard), index, name="cumulative hazard")

    def survival(self, new: Any, times: Any = None) -> pd.DataFrame:
        """Survival curves: for each row of ``new``, the chance of lasting past each of ``times``.

        ``times`` defaults to every time at which the training rows have an event. Past the longest follow-up of a
        row's stratum the data say nothing, and the chance is NaN.

        Examples
        --------
        >>> import eermstat as es, pandas as pd
        >>> data = pd.DataFrame({"t": [1, 2, 3, 4, 5, 6], "e": [1, 1, 0, 1, 1, 0], "x": [3, 1, 2, 2, 0, 1]})
        >>> res = es.eerm("Surv(t, e) ~ x | 1", data).fit(lam=0)
        >>> res.survival(data.head(2), times=[2, 5]).shape
        (2, 2)
        """
        new = frames.in_memory(new)
        figures = hazards.curves_of(self.record)
        return figures.curves(self.predict(new, "linear"), strata_of(self.record.design, new), times)

    def survival_bands(self, new: Any, times: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """`survival` with its pointwise intervals, by row and time. It needs the training rows.

        As in R's ``survfit``, they allow for the errors of the baseline hazard and of the weights, and are symmetric in
        the cumulative hazard.

        Examples
        --------
        >>> import eermstat as es, pandas as pd
        >>> data = pd.DataFrame({"t": [1, 2, 3, 4, 5, 6], "e": [1, 1, 0, 1, 1, 0], "x": [3, 1, 2, 2, 0, 1]})
        >>> res = es.eerm("Surv(t, e) ~ x | 1", data).fit(lam=0)
        >>> list(res.survival_bands(data.head(2), times=[2, 5]))
        ['survival', 'std_error', 'conf_low', 'conf_high']
        """
        return hazards.bands(self.record, new, times, alpha)

    def proportional_hazards_test(self) -> pd.DataFrame:
        """For each term, and for all together, the score test of whether its effect changes with time.

        It is R's ``cox.zph``, with time on Kaplan and Meier's scale. The question is about the data, so it is asked at
        plain ERM's weights. It needs the training rows, and takes no account of ``groups``.

        Examples
        --------
        >>> import eermstat as es, pandas as pd
        >>> data = pd.DataFrame({"t": [1, 2, 3, 4, 5, 6], "e": [1, 1, 0, 1, 1, 0], "x": [3, 1, 2, 2, 0, 1]})
        >>> list(es.eerm("Surv(t, e) ~ x | 1", data).fit(lam=0).proportional_hazards_test().index)
        ['x', 'GLOBAL']
        """
        return hazards.proportional_hazards_test(self.record)


KINDS: dict[type, type[Results]] = {
    MultinomialOutcome: MultinomialResults,
    OrdinalOutcome: OrdinalResults,
    NegativeBinomialOutcome: NegativeBinomialResults,
    SurvivalOutcome: CoxResults,
}


def results_of(fit: Fit, model: Any = None) -> Results:
    """The results of the kind that suits a fit's response."""
    return KINDS.get(type(fit.outcome), Results)(fit, model)
