"""``es.eerm``, and the model that it returns: each call that a user can make of it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.sample import Sample
from eermstat.core.geometry.construction import canonical
from eermstat.core.objective.penalties import WeightTerm
from eermstat.core.path.stops import Stops
from eermstat.core.solve.following.ratio import signal_ceilings
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.solvers import EXACT, solver_name
from eermstat.errors import DataError, EERMError
from eermstat.formula import Design, caller_scope, checking_once, update
from eermstat.inputs.arguments import seed
from eermstat.linear.bound import BoundFormula
from eermstat.linear.comparison import Comparison
from eermstat.linear.fit.live import LiveFit
from eermstat.linear.options import losses
from eermstat.linear.options.consultation import Consultation
from eermstat.linear.options.covariance import Covariance
from eermstat.linear.options.forms import ChosenForm, form_of
from eermstat.linear.options.rating_table import RatingSource
from eermstat.linear.options.stops import stops_of
from eermstat.linear.outcomes import results_of
from eermstat.linear.path import Path, path_of
from eermstat.linear.program import Program
from eermstat.linear.responses.kinds import outcome_of
from eermstat.linear.results import Results
from eermstat.linear.strategies import strategies
from eermstat.linear.validation import CrossValidation, cross_validate
from eermstat.progress import waiting

QUICK_CELLS = 200_000  # a smaller fit ends long before a progress bar would show, and is spared its thread


def eerm(
    formula: str,
    data: Any,
    *,
    family: Any = None,
    loss: str | None = None,
    weights: Hashable | None = None,
    freq_weights: Hashable | None = None,
    groups: Hashable | Sequence[Hashable] | None = None,
    known: Any = None,
    exposure: Hashable | None = None,
    missing: str | None = None,
    ratings: Any = None,
    on: Hashable | None = None,
    rater: Hashable | None = None,
    quantile: float | None = None,
    delta: float | None = None,
) -> "Model":
    """A linear model whose predictions a user can anticipate from their own signal.

    Parameters
    ----------
    formula : str
        ``y ~ features | signal``, in R's notation. A further bar adds a further user.
    data : DataFrame
        From pandas, Polars, Arrow or Dask. It is never changed.
    family : str or statsmodels family, optional
        "gaussian" (the default), "binomial", "poisson", "quasipoisson", "negbin", "gamma" (with the log link),
        "multinomial" or "ordinal". The response ``Surv(time, event)`` gives Cox's model.
    loss : str, optional
        "squared" (the default), "huber", "absolute", "quantile" or "hinge".
    weights : column name, optional
        The rows' weights, which have no unit.
    freq_weights : column name, optional
        Whole numbers: each row stands for that many.
    groups : column name, or a list of two, optional
        The rows' clusters; two names give two-way clusters.
    known : str, optional
        Terms that users are shown, as in ``"arm + factor(id)"``. They join the features, every signal and the null
        model, and are neither shrunk nor penalised.
    exposure : column name, optional
        Its log joins the offset, and the risk and the conditional variance become means over its units.
    missing : {"impute", "drop", "raise"}, optional
        By default a row whose only gaps are in signals is kept, as one that those users did not rate, and any other
        row with a gap is dropped. "impute" also keeps a row with gaps in features: a number becomes the training
        median and a flag, and a category a level of its own. "drop" drops every row with a gap; "raise" refuses them.
    ratings : DataFrame, optional
        A table with a row for each rating, from which the signal is read. The user is a rater drawn from it.
    on, rater : column name, optional
        The column that names the case in both tables; and that of the raters, if each has a scale of their own.
    quantile : float, default 0.5
        For quantile loss.
    delta : float, optional
        Where Huber loss turns linear, in the response's units. The default is 1.345 robust standard deviations
        of the least-squares residuals.

    Examples
    --------
    >>> import eermstat as es
    >>> from sklearn.datasets import load_diabetes
    >>> data = load_diabetes(as_frame=True, scaled=False).frame
    >>> res = es.eerm("target ~ bmi + bp + s5 | bmi", data).fit(explainability=1)
    >>> round(res.entropy_bounds.knee - res.entropy, 6), res.kkt.ok
    (1.0, True)
    """
    options = {"scope": caller_scope(depth=1), "weights": weights, "groups": groups, "missing": missing}
    options |= {"freq_weights": freq_weights, "known": known, "exposure": exposure}
    return Model(
        formula,
        data,
        losses.describe(family, loss, quantile, delta),
        options,
        RatingSource.of(ratings, on, rater),
    )


class Model(BoundFormula):
    """What `eerm` returns. The rows are reduced once, on first use, and every fit, path and fold shares that."""

    # An estimator's user seldom reads standard errors, so there they wait until they are asked for.
    errors_wait = False

    def __repr__(self) -> str:
        return f"<EERM model: {self.formula}, {self.nobs:,} rows>"

    def fit(
        self,
        *,
        lam: Any = None,
        eta: Any = None,
        explainability: Any = None,
        risk_budget: float | None = None,
        keep: float | None = None,
        signal_r2: float | None = None,
        calibrate: bool | None = None,
        show: Any = None,
        solver: str | None = None,
        cov_type: str | None = None,
        maxlags: int | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        constraints: Callable[..., Any] | None = None,
        penalty: Callable[..., Any] | None = None,
        n_boot: int = 200,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> Results:
        """Fit one point of the path. Give at most one of the first six.

        With none, the fit follows the signal without flattening its predictions. It spends 1% of plain ERM's
        accuracy only for 1% less surprise, and 5% at most. Accuracy is its risk, or its gain if that is less.

        Parameters
        ----------
        lam : float, one for each user, or "e_star"
            Minimise risk + lam * conditional variance; or take the point with the best E*.
        eta : float, or one for each user
            The least risk with an entropy of at most this many nats.
        explainability : float, or one for each user
            The least risk with an entropy at least this many nats below plain ERM's.
        risk_budget : float
            The least entropy with a risk of at most (1 + risk_budget) times plain ERM's.
        keep : float
            The most `Results.following` that keeps this share of plain ERM's gain over the null model.
        signal_r2 : float
            The least risk at which the signal accounts for this share of the predictions' variance, up to
            `signal_ceiling`. With several users it is their mean share.
        calibrate : bool, optional
            Whether the fit must gain by following the signal, and not by flattening: its program then has the share of
            the predictions' variance that is left unexplained in the place of the conditional variance. It is true
            for no form and ``keep``, and false for ``lam`` and ``risk_budget``, unless you say otherwise. Where the
            classes are completely separated, only flattening gives a fit.
        show : int, or list of column names, optional
            Inputs that the users are shown, which join every signal. For a number, they are those that lower plain
            ERM's conditional variance the most. `Results.shown` lists them.
        solver : str, optional
            Any installed cvxpy solver, which must then agree with the certified fit; or "exact" to do without cvxpy.
            By default the quickest method runs, and ``kkt.solver`` names it.
        cov_type : {"HC3", "CR3", "HAC", "HC1", "cluster", "nonrobust", "kernel", "bootstrap"}
            The default is "HC3", the jackknife; with ``groups`` it is "CR3", the cluster jackknife. Absolute and
            quantile loss have "kernel", and hinge loss "bootstrap". "HAC" is Newey and West's, for rows in time order.
        maxlags : int, optional
            For "HAC": how many rows apart errors may be related. The default is 1.3 * sqrt(rows).
        l1, l2 : float
            Add ``l1 * sum(abs(w))`` and ``l2 * sum(w**2)`` over the slopes, in their own units.
        bounds : dict
            ``{"x1": (0, None)}``, by coefficient name.
        constraints, penalty : function of ``w``
            ``w["x1"]``, ``w[["a", "b"]]`` and ``w.slopes`` are cvxpy expressions. Return a list of constraints,
            or a convex expression.
        n_boot, random_state, n_jobs
            For the bootstrap, which runs when standard errors are first asked for.
        progress : bool
            Whether work that takes more than two seconds shows a bar.

        Raises
        ------
        InfeasibleError
            If the bound and the constraints cannot all be met.
        SolverError
            If the answer cannot be certified.
        """
        chosen = self._form(
            calibrate,
            lam=lam,
            eta=eta,
            explainability=explainability,
            risk_budget=risk_budget,
            keep=keep,
            signal_r2=signal_r2,
        )
        covariance = Covariance.of(
            self.loss, self._sample, cov_type, maxlags, n_boot, random_state, n_jobs, progress
        )
        name = solver_name(solver)
        with waiting("fit", progress and self._may_be_slow), checking_once():
            optimiser = self._optimiser(
                name,
                chosen.calibrate,
                show,
                l1=l1,
                l2=l2,
                bounds=bounds,
                constraints=constraints,
                penalty=penalty,
            )
            if calibrate and not optimiser.calibrated:
                raise DataError(
                    "perfect separation: plain ERM predicts every response without error, so no finite scale "
                    "calibrates a fit. Leave out calibrate, or add l1 or l2."
                )
            goal = chosen.form.goal(optimiser)
            solution = optimiser.solve(goal, optimiser.erm if chosen.form.needs_erm else None, name)
            has_own_terms = constraints is not None or penalty is not None
            if name == EXACT and (has_own_terms or not np.isnan(solution.kkt.polish)):
                raise EERMError(
                    "solver='exact' does without cvxpy, which this fit needs, as do a penalty or constraints of your "
                    "own, and bounds on the entropy for several users. Leave solver out."
                )
            fit = LiveFit(self.design, self.rows, optimiser, chosen, solution, covariance)
            return results_of(fit.certified(errors=not self.errors_wait), self)

    def path(
        self, lam: Any = None, *, eta: Any = None, n: int | None = None, progress: bool = True, **terms: Any
    ) -> Path:
        """Every fit from plain ERM to the most explainable one.

        Parameters
        ----------
        lam, eta : sequence of float, optional
            The points to visit; or values of ``keep``, ``signal_r2``, ``explainability`` or ``risk_budget``.
            The default is ``n`` values of lam from 0 to inf: 100 for plain squared loss,
            and otherwise 30.
        **terms
            ``l1``, ``l2``, ``bounds``, ``constraints``, ``penalty``, ``calibrate``, ``show`` and ``solver``: see `fit`.
            ``l1`` or ``l2`` may also be a list, or "auto" for a range from no slopes to nearly no penalty: 100 sizes
            at one lam, and otherwise 30. Every size is then fitted at every lam, and the default ``n`` is 10.
        """
        return path_of(self.design, *self._stops(lam, n, eta=eta, **terms), progress)

    def cv(
        self,
        folds: Any = None,
        *,
        random_state: Any = None,
        lam: Any = None,
        eta: Any = None,
        n: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
        **terms: Any,
    ) -> CrossValidation:
        """Held-out risk and entropy along the path.

        Parameters
        ----------
        folds : int, scikit-learn splitter, or iterable of (train, test) positions among the used rows
            A number of folds keeps the model's ``groups`` together. The default is 10, if there are that many.
        lam, eta, n, **terms
            As for `path`. Each fold meets a bound ``eta`` on its own rows; the table's ``lam`` meets it on all.
            For a number ``show``, each fold chooses its own inputs.
        """
        return cross_validate(*self._stops(lam, n, eta=eta, **terms), folds, random_state, n_jobs, progress)

    def program(
        self,
        *,
        lam: Any = None,
        eta: Any = None,
        explainability: Any = None,
        risk_budget: Any = None,
        keep: Any = None,
        signal_r2: Any = None,
        calibrate: bool | None = None,
        **terms: Any,
    ) -> Program:
        """The cvxpy objects of a fit, for variants of one's own. The arguments are those of `fit`."""
        self._check_program_size()
        chosen = self._form(
            calibrate,
            lam=lam,
            eta=eta,
            explainability=explainability,
            risk_budget=risk_budget,
            keep=keep,
            signal_r2=signal_r2,
        )
        return Program(self, self._optimiser(calibrate=chosen.calibrate, **terms).bare(), chosen)

    @property
    def signal_ceiling(self) -> Any:
        """The highest ``signal_r2`` that any weights can have; with several users, a Series.

        It is the squared canonical correlation of the features and the signal, net of any known terms.

        Examples
        --------
        >>> import eermstat as es
        >>> from sklearn.datasets import load_diabetes
        >>> data = load_diabetes(as_frame=True, scaled=False).frame
        >>> round(es.eerm("target ~ bp + s5 + age | bmi", data).signal_ceiling, 3)
        0.256
        """
        every = range(len(self._layout.features)) if self._is_wide else ()
        geometry = canonical(self._moments, self._layout, self._shifts, every)
        if not self._shifts:  # rows that plain ERM predicts exactly do not count
            with suppress(DataError):
                finite = self._plain.on_finite_rows
                geometry = geometry if finite is self._plain else finite.geometry
        ceilings = signal_ceilings(geometry)
        return ceilings.item() if len(ceilings) == 1 else pd.Series(ceilings, self._users)

    def consult(self, *, l1: float = 0.0, l2: float = 0.0, progress: bool = True) -> "Model":
        """A model that takes the person's judgement as an input, and does without it where it is missing.

        Its features are plain ERM's linear predictor, ``model``, and what that does not predict of the signal. It is
        fitted to the rated rows, and pulled towards ``model`` alone while they are few. A row with no judgement gets
        plain ERM's prediction. `Results.judgement_share` says how much the judgement counts.

        Parameters
        ----------
        l1, l2 : float
            Penalties for that plain ERM, as in `fit`.

        Examples
        --------
        >>> import eermstat as es
        >>> from sklearn.datasets import load_diabetes
        >>> data = load_diabetes(as_frame=True, scaled=False).frame
        >>> res = es.eerm("target ~ bp + s3 + age | bmi", data).consult().fit()
        >>> list(res.params.index), res.predict(data.drop(columns="bmi")).notna().all().item()
        (['Intercept', 'model', 'bmi'], True)
        """
        return ConsultingModel(self, Consultation.of(self.design, self._optimiser(l1=l1, l2=l2), progress))

    def strategies(
        self, folds: Any = None, *, random_state: Any = None, progress: bool = True, **terms: Any
    ) -> Comparison:
        """Plain ERM, following, showing one to three inputs, and consulting, cross-validated side by side.

        The table starts with what each strategy has ``shown``, its held-out ``surprise`` over plain ERM's, and the
        share of plain ERM's held-out gain that it keeps, ``held_out_kept``. ``flags`` names any that has no meaning.

        Parameters
        ----------
        folds, random_state
            As for `cv`.
        **terms
            ``l1`` and ``l2``, for every strategy.

        Examples
        --------
        >>> import eermstat as es
        >>> from sklearn.datasets import load_diabetes
        >>> data = load_diabetes(as_frame=True, scaled=False).frame
        >>> table = es.eerm("target ~ bp + s3 + s5 + age + sex | bmi", data).strategies(5).table
        >>> table.loc["show 1", "shown"], table["held_out_kept"].idxmax()
        ('s5', 'consult')
        """
        return strategies(self, folds, seed(random_state), progress, terms)

    def update(self, formula: str, data: Any = None) -> "Model":
        """The model with a changed formula, as in R: ``". ~ . + x3 | v"``. Without a bar the signals stay."""
        options = self._options | {"scope": caller_scope(depth=1).over(self._options["scope"])}
        table = self._table
        if data is None:
            data = self.rows.data if table is None else self.rows.data.drop(columns=list(table.drawn))
        return Model(update(self.design, formula), data, self._loss, options, table.source if table else None)

    @property
    def _may_be_slow(self) -> bool:
        return self.rows.lazy or self.rows.count * self.design.width > QUICK_CELLS

    def _form(self, calibrate: bool | None, **given: Any) -> ChosenForm:
        chosen = form_of(self._users, calibrate, **given)
        outcome_of(self.loss, self.design).check_form(chosen.name)
        return chosen

    def _stops(self, lam: Any, n: int | None, **options: Any) -> tuple[Optimiser, Stops]:
        if options.get("risk_budget") is not None:
            outcome_of(self.loss, self.design).check_form("risk_budget")
        return stops_of(self._optimiser, self._users, lam, n, options)


class ConsultingModel(Model):
    """What `Model.consult` returns: the second stage, as a model of the rated rows."""

    def __init__(self, first: Model, consultation: Consultation) -> None:
        self.consultation = consultation
        options = first._options | consultation.options
        # A row that the first stage dropped may hold a level that it never learned.
        used = first.rows.frame(first.rows.data.columns.unique()) if first.rows.dropped else first.rows.data
        super().__init__(
            consultation.formula,
            used,
            losses.plain(first.loss) if first._huber else first._loss,
            options,
        )

    def consult(self, **options: Any) -> Model:
        raise EERMError("this model consults the judgement already.")

    def strategies(self, *arguments: Any, **options: Any) -> Comparison:
        raise EERMError(
            "strategies compares consulting with the others, so call it on the model before consult()."
        )

    def update(self, formula: str, data: Any = None) -> Model:
        raise EERMError("update the model first, and then consult: model.update(...).consult().")

    def _noted(self, design: Design) -> Design:
        return self.consultation.noted(design)

    @cached_property
    def _sample(self) -> Sample:
        return self.consultation.cross_fitted(self._plain_sample, self.design)

    def _optimiser(
        self, solver: str | None = EXACT, calibrate: bool | None = None, show: Any = None, **given: Any
    ) -> Optimiser:
        if show is not None:
            raise EERMError(
                "show does not go with consult(), whose only other input is the model's prediction."
            )
        if given.get("l1") or given.get("l2"):
            raise EERMError(
                "l1 and l2 act on the features' weights, so give them to consult(l1=..., l2=...)."
            )
        return super()._optimiser(solver, calibrate, **given)

    def _with_terms(self, terms: tuple[WeightTerm, ...], solver: str) -> Optimiser:
        return self.consultation.pulled(super()._with_terms((), EXACT), self.design, terms, solver)
