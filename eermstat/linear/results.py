"""What ``model.fit()`` returns. It labels the figures of a `Fit`, under statsmodels' names where they exist."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.core.inference.entropy import EntropyBounds
from eermstat.core.solve.certificate import KKT
from eermstat.errors import EERMError
from eermstat.inputs import arguments
from eermstat.linear.analysis.evaluation import evaluation
from eermstat.linear.analysis.influence import Influence
from eermstat.linear.analysis.levels import contrasts
from eermstat.linear.analysis.margins import MarginalEffects, marginal_effects
from eermstat.linear.analysis.reasons import reasons
from eermstat.linear.analysis.terms import term_predictions
from eermstat.linear.curve import GaussianRiskCurve
from eermstat.linear.fit import coefficients, likelihood
from eermstat.linear.fit.prediction import Prediction, by_user, intervals_of, predictions
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.shifts import shift_table


class StoredModel(NamedTuple):
    """What is left of a model in results that have no rows."""

    formula: str
    endog_names: str
    exog_names: list[str]


class Results:
    """A certified fit.

    Its errors are those of the estimate of the population EERM solution, and not of the least-squares one. A figure
    that concerns a user is a number; with several users it is a Series, labelled by signal.

    A pickle holds every figure, and a few numbers for each row, but not the data. `remove_data` drops those too.

    Examples
    --------
    >>> import eermstat as es
    >>> from sklearn.datasets import load_diabetes
    >>> data = load_diabetes(as_frame=True, scaled=False).frame
    >>> res = es.eerm("target ~ bmi + bp | bmi", data[:400]).fit(eta=2)
    >>> round(res.entropy, 6), res.predict(data[400:]).shape
    (2.0, (42,))
    """

    def __init__(self, record: Fit, model: Any = None) -> None:
        self.record = record
        self._model = model

    def __repr__(self) -> str:
        entropies = ", ".join(f"{each:.4g}" for each in np.atleast_1d(self.entropy))
        return (
            f"<EERM results: {self.model.formula}, risk {self.risk:.4g}, entropy {entropies}; see .summary()>"
        )

    def remove_data(self) -> None:
        """Forget the rows, and every figure for a single row. Predictions and the summary still work."""
        self.record = self.record.detached(by_row=False)
        self._model = None

    @property
    def model(self) -> Any:
        """The model; after unpickling, only its formula and names."""
        design = self.record.design
        return self._model or StoredModel(design.text, design.response.name, design.features.names)

    def _each(self, values: Iterable[Any]) -> Any:
        """A value for each user, labelled; or the one user's value."""
        values = list(values)
        if len(values) > 1:
            return pd.Series(values, self.record.user_names)
        return values[0] if isinstance(values[0], tuple) else float(values[0])

    def _by_weight(self, values: Any) -> Any:
        """A value for each weight, labelled as `params` is."""
        return self.record.named(values)

    # The weights, and inference on them

    @property
    def params(self) -> pd.Series:
        """The weights. An aliased column has NaN."""
        return self._by_weight(self.record.point.params)

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """The effects of the factors in ``known``, by term and level. They are not in `params`, nor is an intercept.

        The largest factor carries the intercept, and any other has the effect 0 at its first level. So do all in an
        ordinal or Cox model. An effect is infinite in a level whose responses are all 0, or all of one class.
        """
        return self.record.fixed_effects

    @property
    def nobs(self) -> int:
        """The number of rows used; with ``freq_weights``, the number that they stand for."""
        return self.record.setup.nobs

    @property
    def n_rated(self) -> Any:
        """How many of those rows have the signal."""
        counts = self.record.n_rated
        return pd.Series(counts, self.record.user_names) if len(counts) > 1 else counts[0]

    @property
    def shown(self) -> list[Any]:
        """The inputs that the users are shown; for a number ``show``, in the order in which they were chosen."""
        return list(self.record.design.shown)

    @property
    def df_resid(self) -> int:
        """Rows less estimated weights."""
        return self.record.setup.df_resid

    @property
    def cov_type(self) -> str:
        return self.record.setup.cov_type

    @property
    def use_t(self) -> bool:
        """Whether tests use t. Families with a known dispersion use the normal, unless rows are few."""
        return bool(np.isfinite(self.record.df_tests))

    @property
    def no_errors_reason(self) -> str | None:
        """Why the standard errors are NaN, if they are."""
        return self.record.obstacle

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the weights."""
        cov = pd.DataFrame(self.record.cov, self.record.names, self.record.names, copy=True)
        arbitrary = self.record.arbitrary
        return cov.mask(arbitrary[:, None] | arbitrary) if arbitrary.any() else cov

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._by_weight(coefficients.standard_errors(self.record))

    @property
    def tvalues(self) -> pd.Series:
        """Weights over their errors; NaN for a weight that the program fixes exactly."""
        return self._by_weight(coefficients.tests(self.record)["statistic"].to_numpy())

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values."""
        return self._by_weight(coefficients.tests(self.record)["p_value"].to_numpy())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals, with the ends in columns 0 and 1."""
        return coefficients.conf_int(self.record, alpha)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each weight, in broom's columns. ``erm_estimate`` and ``erm_p_value`` are plain ERM's.

        It is ``erm_p_value`` that says whether an input matters; ``p_value`` tests the EERM weight.

        ``exponentiate`` turns the estimates and their intervals into odds ratios, rate ratios or hazard ratios.
        """
        table = coefficients.tidy(self.record, alpha)
        return coefficients.exponentiated(table) if arguments.flag("exponentiate", exponentiate) else table

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Mapping[Any, Any] | None = None,
        dummy: bool = False,
        count: bool = False,
        *,
        variables: Any = None,
        data: Any = None,
        progress: bool = True,
    ) -> MarginalEffects:
        """The effect of each column of the data on the prediction, through all the terms that it enters.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"}
            The weighted mean of the rows' effects; the effect in one typical row; or every row's own.
        method : {"dydx", "eyex", "dyex", "eydx"}
            The derivative. An "e" takes the logarithm of the prediction, y, or of the input, x.
        atexog : dict, optional
            Inputs to hold at given values, by name: ``{"age": 50, "arm": "placebo"}``.
        dummy : bool
            For a factor, or a column of 0 and 1, give the whole change from the reference level and not a slope.
        count : bool
            For a column of counts, give half the change from one less to one more.
        variables : name or list of names, optional
            Only these inputs.
        data : DataFrame, optional
            The rows to average over, in place of the training rows. Stored results need it.

        Examples
        --------
        >>> import eermstat as es
        >>> from sklearn.datasets import load_diabetes
        >>> data = load_diabetes(as_frame=True, scaled=False).frame
        >>> res = es.eerm("I(target > 140) ~ bmi * bp + log(age) | bmi", data, family="binomial").fit()
        >>> res.get_margeff().names
        ['bmi', 'bp', 'age']
        """
        return marginal_effects(self.record, at, method, atexog, dummy, count, variables, data, progress)

    def contrasts(
        self,
        factor: Any,
        which: str = "linear",
        *,
        alpha: float = 0.05,
        exponentiate: bool = False,
        data: Any = None,
    ) -> pd.DataFrame:
        """The difference between each pair of a factor's levels, in broom's columns, with Holm's ``p_adjusted``.

        Plain ERM's figures are in ``erm_estimate``, ``erm_p_value`` and ``erm_p_adjusted``. They say whether levels
        differ, so it is they that are printed.

        It is on the link's scale, where ``exponentiate`` makes it a ratio; or on the response's, with ``which="mean"``.
        Where it differs from row to row, it is the mean over the training rows, or over those of ``data``.
        """
        return contrasts(self.record, factor, which, alpha, exponentiate, data)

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
        """A joint test for each term of the formula. It prints plain ERM's, which is ``erm_p_value`` in ``.table``."""
        return self._hypotheses().wald_test_terms(self.record.terms, skip_single)

    def _hypotheses(self) -> Any:
        from eermstat.linear.fit.hypotheses import Hypotheses

        return Hypotheses(self.record)

    # What was given up, and what was gained

    @property
    def lam(self) -> Any:
        """The multiplier of the conditional variance."""
        return self._each(self.record.point.lam)

    @property
    def risk(self) -> float:
        """The mean loss on the training rows, without any penalty. For a family it is the mean unit deviance."""
        return float(self.record.point.risk)

    @property
    def penalty(self) -> float:
        """The value of any ``l1``, ``l2`` and ``penalty``."""
        return float(self.record.point.penalty)

    @property
    def cond_var(self) -> Any:
        """The variance of the linear predictor given the signal, net of any offset."""
        return self._each(self.record.point.cond_var)

    @property
    def typical_error(self) -> Any:
        """The square root of `cond_var`: by how much the user's best guess misses a prediction."""
        return self._each(np.sqrt(self.record.point.cond_var))

    @property
    def entropy(self) -> Any:
        """Half the logarithm of `cond_var`, in nats."""
        return self._each(self.record.entropy)

    @property
    def eta(self) -> Any:
        """The bound that was asked for; for the other forms, the entropy itself."""
        return self._each(self.record.eta)

    @property
    def explainability(self) -> Any:
        """Plain ERM's entropy less this fit's."""
        return self._each(self.record.explainability)

    @property
    def following(self) -> Any:
        """The part of `explainability` that comes from following the signal more closely than plain ERM does."""
        return self._each(self.record.following)

    @property
    def flattening(self) -> Any:
        """The part of `explainability` that comes from flatter predictions, which any signal buys, even noise."""
        return self._each(self.record.flattening)

    @property
    def kept(self) -> float:
        """The share of plain ERM's gain over the null model that the fit keeps, counting any penalty."""
        return self.record.kept

    def shifts(self) -> pd.DataFrame:
        """Who pays for the trade: a row for each level, or each fifth, of each input, over the training rows.

        It has the group's ``nobs``, its ``observed`` mean, the mean predictions of plain ``erm`` and of this fit
        (``fitted``), and the ``shift`` between those two. With several classes there is a row for each. Cox's model
        has the events per row, and a quantile has no ``observed`` mean.

        Examples
        --------
        >>> import eermstat as es
        >>> from sklearn.datasets import load_diabetes
        >>> data = load_diabetes(as_frame=True, scaled=False).frame
        >>> res = es.eerm("target ~ bmi + bp + s5 | bmi", data).fit(lam=2)
        >>> res.shifts()["shift"].idxmin()
        ('s5', 'over 5.07')
        """
        return shift_table(self.record)

    @property
    def calibration_slope(self) -> float:
        """The slope in a fit of the response on the linear predictor: above 1 where predictions are too flat."""
        return self.record.calibration_slope

    @property
    def e_star(self) -> float:
        """The harmonic mean of accuracy and explainability, each normalised by the ends of the path."""
        return self.record.e_star

    @property
    def signal_params(self) -> pd.Series:
        """The weights with which the user best anticipates a prediction from their signal."""
        found = self.record.signal_params
        return pd.concat(found) if len(found) > 1 else next(iter(found.values()))

    @property
    def signal_r2(self) -> Any:
        """The share of the predictions' variance that the signal accounts for."""
        return self._each(user.r2 for user in self.record.users)

    @property
    def judgement_share(self) -> float:
        """After `Model.consult`, the share of the predictions' variance that the judgement adds to the model's."""
        return self.record.judgement_share

    @property
    def df_effective(self) -> float:
        """The trace of the hat matrix; NaN where the fit is no smooth function of the response."""
        return self.record.df_effective

    @property
    def entropy_bounds(self) -> EntropyBounds:
        """The bound, plain ERM's entropy, a bound under any distribution, and an interval for the population."""
        return EntropyBounds(*map(self._each, vars(self.record.entropy_bounds).values()))

    @property
    def kkt(self) -> KKT:
        """The certificate of optimality."""
        return self.record.kkt

    @property
    def risk_curve(self) -> GaussianRiskCurve | None:
        """The Gaussian curve of squared loss at this sample's moments; None for a family, or for hinge loss."""
        return self.record.risk_curve

    @property
    def rsquared(self) -> float:
        """One less the risk over that of the best constant. For a family, the share of deviance explained."""
        return self.record.rsquared

    @property
    def llf(self) -> float:
        """The log-likelihood at these weights; for Cox's model, the partial one. NaN for a loss that has none."""
        return likelihood.llf(self.record)

    @property
    def deviance(self) -> float:
        """The sum of the rows' weighted deviances; under squared loss, of their squared residuals."""
        return likelihood.deviance(self.record)

    @property
    def aic(self) -> float:
        """Akaike's criterion, in which every estimated weight counts, however far lam shrinks it."""
        return likelihood.criteria(self.record, self.llf)["aic"]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the same count of parameters as `aic`."""
        return likelihood.criteria(self.record, self.llf)["bic"]

    # Single rows, and predictions

    @property
    def fittedvalues(self) -> Any:
        """The predictions for the rows used, on the response's scale."""
        return self.record.column("fitted")

    @property
    def resid(self) -> Any:
        """The response less `fittedvalues`."""
        return self.record.column("resid")

    resid_response = resid

    @property
    def resid_deviance(self) -> Any:
        """The signed square root of each row's weighted loss."""
        return self.record.column("resid_deviance")

    @property
    def resid_pearson(self) -> Any:
        """`resid` over the square root of the family's variance function, weighted."""
        return self.record.column("resid_pearson")

    @property
    def leverage(self) -> Any:
        """The diagonal of the hat matrix, which sums to `df_effective`."""
        return self.record.column("leverage")

    def get_influence(self) -> Influence:
        """What leaving out each training row would do: Cook's distance, and the change in each weight."""
        return Influence(self.record)

    def predict(self, new: Any = None, which: str = "mean") -> Any:
        """Predictions on the index of ``new``, for which the signal is not needed.

        A row has NaN if a feature is missing, or if the data cannot give its prediction: as for a site under an arm
        that it was never in.

        ``which`` is "mean" for the response's scale, or "linear" for the link's. "terms" splits the latter into a
        column for each term, centred as in R, and columns for any "offset" and the "constant".
        """
        which = arguments.choice("which", which, ("mean", "linear", "terms"))
        if which == "terms":
            return term_predictions(self.record, new)
        return predictions(self.record, new, which == "linear")

    def reasons(self, rows: Any = None, top: int | None = 3) -> pd.DataFrame:
        """Why each prediction differs from the user's best guess at it: the ``top`` inputs of each of the ``rows``.

        The table has the ``row``'s label, the reason's ``rank``, its ``column`` and ``value``, and its ``contribution``
        on the link's scale. With ``top=None`` those add up to the linear predictor less the guess. Several users add a
        column ``user``, and unordered classes a column ``class``. A row with no signal has no guess, and no reasons.

        Examples
        --------
        >>> import eermstat as es
        >>> from sklearn.datasets import load_diabetes
        >>> data = load_diabetes(as_frame=True, scaled=False).frame
        >>> res = es.eerm("target ~ bmi + bp + s5 | bmi", data).fit(lam=1)
        >>> res.reasons(data.head(2), top=1)["column"].tolist()
        ['s5', 's5']
        """
        return reasons(self.record, rows, top)

    def get_prediction(self, new: Any = None, weight: float | None = None) -> Prediction:
        """Predictions with their intervals. ``weight`` is that of a new response; by default, the mean weight."""
        intervals = intervals_of(self.record, weight)
        rows = self.record.training().rows if new is None else self.record.design.rows(new)
        return Prediction(rows, new is not None, intervals)

    def evaluate(self, new: Any, guess: Any = None) -> pd.Series:
        """How the fit does on other rows.

        On the ``nobs`` rows that have a response: the ``risk``, and measures that fits with other losses share. They
        are ``rmse`` and ``mae``; for classes ``log_loss``, ``brier`` and ``auc``; for survival, ``concordance``.
        On the ``n_rated`` that have the signal: ``cond_var`` and ``entropy``, with the training `signal_params`, and
        ``anticipation_error``, the root mean square by which that best guess misses on the response's scale.
        Where ``new`` has no response, or no signal, what needs it is NaN. A fit with an infinite weight also gives
        ``n_contradicted``, the rows whose response it holds to be impossible, and the ``risk_of_rest``.

        Parameters
        ----------
        guess : column name, optional
            A real person's guesses at `predict`, with gaps where they made none. It adds ``guess_error``, the root mean
            square by which they missed, and ``n_guessed``. With several classes it is a dict of columns by class.
        """
        return evaluation(self.record, new, guess)

    # Tables, plots and pages

    def glance(self) -> pd.DataFrame:
        """The fit's figures in one row."""
        names = (
            "lam",
            "eta",
            "cond_var",
            "typical_error",
            "entropy",
            "explainability",
            "following",
            "flattening",
            "signal_r2",
        )
        row = {
            "nobs": self.nobs,
            **by_user(self.record.user_names, n_rated=self.record.n_rated),
            "risk": self.risk,
            "rsquared": self.rsquared,
            "kept": self.kept,
            "calibration_slope": self.calibration_slope,
        }
        row |= by_user(self.record.user_names, **{name: np.atleast_1d(getattr(self, name)) for name in names})
        row |= {"e_star": self.e_star, "df_effective": self.df_effective, "df_resid": self.df_resid}
        row |= likelihood.figures(self.record)
        return pd.DataFrame(
            [row | {"cov_type": self.cov_type, "solver": self.kkt.solver, "kkt_ok": self.kkt.ok}]
        )

    def summary(self, alpha: float = 0.05, *, only: Any = None, drop: Any = None) -> Any:
        """The fit on one screen. It prints as text, and has ``as_html``, ``as_latex`` and ``as_markdown``.

        ``only`` and ``drop`` choose the weights that are listed. Each is a piece of a name, a regular expression, or a
        list of those.
        """
        from eermstat.linear.present.summary import summarise

        return summarise(self.record, alpha, only, drop)

    def plot(self, kind: str = "weights", *, ax: Any = None, **options: Any) -> Any:
        """Draw the fit, and return the axes.

        Parameters
        ----------
        kind : str
            "weights", with intervals, beside plain ERM's. "trade_off", "path" or "e_star", along the path with
            this fit marked. "risk_curve", the Gaussian curve; with ``new=``, beside the risk on those rows.
            "predictions", against the signal (``user=`` picks one of several). "effect", the mean prediction along
            one input (``term=``, and ``which=``, ``alpha=`` and ``data=``), beside plain ERM's; these two leave out
            any offset. "calibration", observed against predicted in ``bins=``, on the training rows or on ``new=``;
            for Cox's model, by a ``time=``. "residuals", "qq", "scale", "leverage" or "influence", the diagnostics.
            Weights are drawn for one standard deviation of their column, unless ``standardise=False``. Of several
            classes, ``level=`` picks the one whose probability is drawn.
            "survival" draws a Cox model's curves, for the rows of ``new=`` or for three typical ones.
        """
        from eermstat.linear.present.figures import FIGURES

        return FIGURES[arguments.choice("kind", kind, FIGURES)](self.record, ax=ax, **options)

    def report(self, file: Any) -> Any:
        """Write one self-contained HTML page for a reader who does not code, and return its path."""
        from eermstat.linear.present.page import write_page

        free_risk = np.nan
        if self.record.setup.terms and self._model is not None:
            with suppress(EERMError):
                # With more columns than rows, or separated classes, there is no such fit.
                free_risk = self._model.fit(lam=0, progress=False).risk
        return write_page(self.record, file, free_risk)

    def rules(self, data: Any = None, max_rules: int | None = None, **options: Any) -> Any:
        """A few rules, in the data's own columns, that describe the predictions.

        ``data`` defaults to the training rows. A model of two classes is described by the class that it predicts,
        and any other by rules whose effects add up. ``options`` go to `eermstat.rules.Explainer`.
        """
        from eermstat.linear.present.rules import summarise_in_rules

        return summarise_in_rules(self.record, data, max_rules, **options)
