"""A `Fit` that still has its rows, and works out each figure when it is first asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.geometry.matrices import made_positive, root_of
from eermstat.core.inference import degrees
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.level_errors import plain_spread
from eermstat.core.inference.noise import NoiseModel
from eermstat.core.inference.sandwich import Sandwich
from eermstat.core.inference.signal_or_noise import noise_p_value
from eermstat.core.objective.penalties import Lasso
from eermstat.core.objective.plain_rows import infinite_on_plain_rows, on_plain_rows
from eermstat.core.objective.risks import RowLoss
from eermstat.core.path.new_rows import NewRowEntropy, new_row_entropies
from eermstat.core.solve.certificate import KKT, Solution
from eermstat.core.solve.estimate import Estimate
from eermstat.core.solve.following.ratio import signal_ceilings
from eermstat.core.solve.forms import Lam
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.slope import calibration_slope
from eermstat.formula import Design, Rows
from eermstat.linear.curve import CurveState
from eermstat.linear.fit.feature_guesses import addend_guesses, feature_guesses
from eermstat.linear.fit.likelihood import fitted_risk
from eermstat.linear.fit.prediction import collect_column, predictions
from eermstat.linear.fit.record import (
    COLUMNS,
    ONE_CLUSTER,
    OWN_PROGRAM,
    Fit,
    LeadingRows,
    Payer,
    Point,
    RowFigures,
    Separated,
    Setup,
    ToShow,
    Training,
    UserFigures,
    unknown_cov,
)
from eermstat.linear.fit.separated import as_measured, outward_step, separated_in, set_aside_moves
from eermstat.linear.fit.shifts import payer
from eermstat.linear.fit.undecided import Undecided
from eermstat.linear.options.covariance import Covariance
from eermstat.linear.options.forms import ChosenForm
from eermstat.linear.options.showing import design_showing, input_terms
from eermstat.linear.responses.survival import SurvivalFigures

MOST_NAMED = 5
MOST_TO_SHOW = 3
FIXED = 1e-10  # a weight that the free directions move by less than this share is fixed by an equality


class LiveFit(Fit):
    def __init__(
        self,
        design: Design,
        rows: Rows,
        optimiser: Optimiser,
        chosen: ChosenForm,
        solution: Solution,
        covariance: Covariance,
        beside: Sandwich | None = None,
    ) -> None:
        self._design = design_showing(design, optimiser.setting.shown)
        self._rows = rows
        self._chosen = chosen
        self._covariance = covariance
        self._of_path = optimiser
        self._is_own = chosen.name == OWN_PROGRAM
        if not self._is_own:
            optimiser, solution = as_measured(optimiser, solution)
        self._optimiser = optimiser
        self._geometry = optimiser.geometry
        self._sample = optimiser.objective.sample
        self._solution = solution
        self._local = LocalFit.of(optimiser, solution, expected=covariance.cov_type == "nonrobust")
        self._sandwich = covariance.sandwich(self._local, chosen.form, not self._is_own, beside)

    def certified(self, errors: bool = True) -> "LiveFit":
        """Raise now whatever the certificate would raise later, and with ``errors`` the standard errors too."""
        if not errors:
            replace(self._sandwich, kind=None).kkt.demand()
            return self
        self.kkt.demand()
        if self._covariance.cov_type != "bootstrap":
            self._canonical_cov  # noqa: B018
        return self

    @property
    def has_rows(self) -> bool:
        return True

    def training(self, remedy: str = "") -> Training:
        progress = self._covariance.progress
        return Training(self._rows, self._of_path, progress, self._local, self._chosen.form, self._residuals)

    def column(self, name: str) -> Any:
        if name in ("fitted", "linear"):
            return predictions(self, self._rows, name == "linear", name)
        if name == "leverage":
            return collect_column(self._rows, self._leverage(), name, None)
        return collect_column(self._rows, self._residuals(name), name, self.outcome.column_labels(name))

    def _residuals(self, name: str) -> Callable[[Batch], Matrix]:
        rows = self._local.rows
        if self._sample.projection.rank:
            rows = RowLoss(self.setup.loss, 0.0, self.point.predictor)
        return partial(self.outcome.residuals, name, rows, mean_weight=self._rows.mean_weight)

    def _leverage(self) -> Callable[[Batch], Matrix]:
        objective = self._local.objective
        response = None if self._is_own else self._local.response
        if response is None:
            return lambda batch: np.full((1, len(batch)), np.nan)
        leverage = objective.leverage(self._solution.v, root_of(response / objective.sample.weight))
        projection = objective.sample.projection
        return lambda batch: leverage(projection.residualise(batch))[None]

    @cached_property
    def by_row(self) -> RowFigures | None:
        if self._rows.lazy:
            return None
        columns = {name: self.column(name) for name in COLUMNS}
        return RowFigures(columns["fitted"].index, {name: each.to_numpy() for name, each in columns.items()})

    @cached_property
    def design(self) -> Design:
        return self._design

    @cached_property
    def setup(self) -> Setup:
        geometry = self._geometry
        rows = self._rows
        bread = self._local.bread
        setting = self._optimiser.setting
        lasso = any(isinstance(term, Lasso) for term in setting.terms)
        return Setup(
            form=self._chosen.name,
            value=self._chosen.value,
            loss=self._optimiser.setting.loss,
            calibrated=self._optimiser.is_calibrated(self._solution),
            terms=[str(term) for term in self._optimiser.setting.terms],
            lasso_slopes=int(np.sum(setting.is_slope & ~geometry.aliased)) if lasso else 0,
            cov_type=self._covariance.cov_type,
            n_groups=self._covariance.n_groups,
            ways=self._covariance.ways,
            maxlags=self._covariance.maxlags,
            n_boot=self._covariance.n_boot,
            nobs=rows.cases,
            n_rows=rows.count,
            dropped=rows.dropped,
            mean_weight=rows.mean_weight,
            df_resid=rows.cases
            - self._sample.projection.rank
            - (bread.size if isinstance(bread, Bread) else int(np.sum(~geometry.aliased))),
            response_moments=self._response_moments(),
        )

    def _response_moments(self) -> tuple[float, float]:
        projection = self._sample.projection
        factor = self._geometry.factor
        at = self._design.response.column
        centre = self._design.centre[at]
        mean = projection.plain_means(self._geometry.constant @ factor)[at]
        square = projection.plain_squares(np.einsum("ij,ij->j", factor, factor))[at]
        return float(centre + mean), float(np.sqrt(max(square + centre * (centre + 2 * mean), 0)))

    @cached_property
    def point(self) -> Point:
        geometry = self._geometry
        solution = self._solution
        objective = self._optimiser.objective
        predictor = self._optimiser.predictor(solution)
        predictor, guesses = on_plain_rows(objective, solution.v[:, None], predictor[..., None])
        listed = self._optimiser.setting.is_listed
        infinite = infinite_on_plain_rows(objective, solution.v, solution.separating)
        return Point(
            params=np.where(geometry.aliased, np.nan, self._optimiser.params(solution))[listed],
            lam=np.atleast_1d(solution.kkt.multiplier),
            risk=solution.risk,
            penalty=solution.penalty,
            cond_var=solution.cond_var,
            origin=geometry.origin,
            predictor=predictor[..., 0],
            guesses=np.concatenate(guesses, axis=-1),
            unit=self._optimiser.objective.units.predictor,
            sd=geometry.features.sd(geometry.constant)[listed],
            infinite=infinite.reshape(len(predictor), predictor[0].size, infinite.shape[-1]),
            outward=outward_step(self._optimiser, solution),
            set_aside=set_aside_moves(self._optimiser, solution),
            means=objective.sample.projection.plain_means(geometry.constant @ geometry.factor),
        )

    @cached_property
    def kkt(self) -> KKT:
        return self._sandwich.kkt

    @cached_property
    def obstacle(self) -> str | None:
        if self._is_own:
            return "the estimating equations of a program of one's own are not known"
        return self._sandwich.obstacle

    @cached_property
    def _canonical_cov(self) -> Matrix:
        size = self._geometry.size
        return np.full((size, size), np.nan) if self.obstacle else self._covariance.cov(self._sandwich)

    @cached_property
    def cov(self) -> Matrix:
        if self.obstacle:
            return unknown_cov(len(self.names))
        return self._coefs @ self._canonical_cov @ self._coefs.T

    @cached_property
    def variances(self) -> Vector:
        variances = np.einsum("ij,ij->i", self._coefs @ self._canonical_cov, self._coefs)
        return np.where(self.arbitrary, np.nan, variances)

    @cached_property
    def undecided(self) -> Undecided | None:
        return Undecided.of(self.outcome, self._optimiser.objective, self._optimiser.setting.is_listed)

    @cached_property
    def _coefs(self) -> Matrix:
        """The map from v to the weights, with no error for a weight that an equality fixes."""
        coefs = np.where(self._geometry.aliased[:, None], np.nan, self._geometry.coefs)
        bread = self._local.bread
        if isinstance(bread, Bread) and bread.free is not None:
            moves = np.linalg.norm(coefs @ bread.free, axis=1) > FIXED * np.linalg.norm(coefs, axis=1)
            coefs = coefs * moves[:, None]
        return self._canonical_estimate.jacobian(coefs[self._optimiser.setting.is_listed])

    @cached_property
    def _canonical_estimate(self) -> Estimate:
        return replace(self._local.estimate, unreplicated=self._sandwich.of_one_cluster)

    @cached_property
    def untested(self) -> tuple[str, ...]:
        coefs = self._geometry.coefs[self._optimiser.setting.is_listed]
        unreplicated = self._canonical_estimate.is_unreplicated(coefs)
        return tuple(name for name, each in zip(self.names, unreplicated) if each)

    @cached_property
    def unreplicated(self) -> Matrix | None:
        estimate = self._canonical_estimate
        nested = self._nested_levels()
        if not estimate.unreplicated.size and nested is None:
            return None
        predictor = self._geometry.predictor
        # Columns that only rounding brings in are left out.
        directions = predictor @ estimate.unreplicated * estimate.is_unreplicated(predictor)[..., None]
        found = np.zeros((*self.point.by_output.shape, directions.shape[-1]))
        found[: len(directions)] = directions.reshape(len(directions), *found.shape[1:])
        return found if nested is None else np.concatenate([found, nested[:, None, None]], axis=-1)

    def _nested_levels(self) -> Vector | None:
        """A direction along which every contrast moves that is of levels which have no columns, and lie in clusters."""
        sample = self._sample
        if not self._sandwich.errors.clustered or not sample.nesting.factors:
            return None
        direction = np.zeros(len(self.point.predictor))
        for at in sample.nesting.factors:
            levels = self._design.level_columns(self._design.fixed_effects[at])
            direction[levels] = np.random.default_rng(0).permutation(len(levels))
        return direction

    @cached_property
    def spread(self) -> Matrix | None:
        if self.obstacle:
            return None
        cov = self._canonical_cov
        root = root_of(made_positive(cov) if self._covariance.ways else cov)
        return plain_spread(self._local, root, self.setup.cov_type, self._sandwich.errors)

    @cached_property
    def df_tests(self) -> float:
        few = [count for count, lam in zip(self.n_rated, self.point.lam) if lam and count < self.setup.nobs]
        if few and self.setup.form in ("eta", "explainability") and self.lam_is_estimated:
            return min(self._df_of_rows, degrees.with_ratings(min(few)))
        return self._df_of_rows

    @cached_property
    def leading(self) -> LeadingRows:
        moves = self._sandwich.leading_moves
        if not moves.size:
            return LeadingRows(np.zeros((len(self.names), 0)), np.zeros((*self.point.by_output.shape, 0)))
        objective = self._local.objective
        columns = objective.sample.projection.moves(objective.geometry.predictor @ moves)
        return LeadingRows(np.nan_to_num(self._coefs @ moves), np.nan_to_num(columns)[:, None])

    @property
    def _df_of_rows(self) -> float:
        setup = self.setup
        if setup.maxlags is not None:
            return min(setup.df_resid, degrees.with_lags(setup.nobs, setup.maxlags))
        if setup.n_groups is None:
            df = setup.df_resid
        else:
            df = degrees.with_clusters(min(setup.ways or [setup.n_groups]), self._sandwich.effective_groups)
        if not setup.loss.unit_dispersion:
            return df
        # With no residuals at all, the errors are those of the family's own dispersion.
        if setup.cov_type not in ("HC3", "CR3") or not setup.df_resid:
            return np.inf
        return degrees.towards_normal(df)

    @cached_property
    def remarks(self) -> tuple[str, ...]:
        found = tuple(self.outcome.remarks(self._rows))
        if not self.untested:
            return found
        more = f" and {len(self.untested) - MOST_NAMED:,} more" if len(self.untested) > MOST_NAMED else ""
        return *found, f"{ONE_CLUSTER.capitalize()}: {', '.join(self.untested[:MOST_NAMED])}{more}."

    @cached_property
    def payer(self) -> Payer | None:
        return None if self.erm is None or self.is_plain_erm else payer(self)

    @cached_property
    def lam_is_estimated(self) -> bool:
        return not self.obstacle and self._sandwich.lam_is_estimated

    @cached_property
    def df_effective(self) -> float:
        return np.nan if self._is_own else self._local.df_effective

    @cached_property
    def users(self) -> list[UserFigures]:
        return [self._user(at) for at in range(len(self._geometry.signals))]

    def _user(self, at: int) -> UserFigures:
        geometry = self._geometry
        v = self._solution.v
        user = geometry.signals[at]
        projection = self._sample.projection
        span = user.span
        # Each of these has a column for each of a row's predictors.
        weights = span.in_user_units((user.coefs @ v).reshape(len(span.columns), -1))
        weights[span.columns == 0] += geometry.origin
        weights[~np.isin(np.arange(len(weights)), span.kept)] = np.nan
        weights = weights[~np.isin(span.columns, self._design.dummies)]
        with_offset = (user.basis @ v).reshape(len(user.basis), -1)
        with_offset[:, 0] += user.factor @ geometry.layout.plain(geometry.layout.offset)
        settled = self._optimiser.settled(self._solution)[:, None]
        r2 = float(geometry.signal_r2(user, settled, geometry.cond_var(settled)[at])[0])
        if self._design.consulted:
            guesses = addend_guesses(self._design, self._rows)
        else:
            guesses = feature_guesses(geometry, projection, self._design.features.columns, at)
        return UserFigures(
            params=self.outcome.signal_weights(weights, self.point.by_output),
            has_constant=span.holds(user.constant),
            r2=r2,
            n_rated=self._sample.n_rated(at),
            feature_guesses=guesses,
            variance=float(geometry.variance(user, settled)[0]),
            total_cond_var=float(np.square(with_offset - span.basis @ (span.basis.T @ with_offset)).sum()),
        )

    @cached_property
    def new_rows(self) -> list[NewRowEntropy]:
        sandwich = self._sandwich
        return new_row_entropies(self._local, sandwich.errors, not self._is_own, sandwich.left_out)

    @cached_property
    def noise(self) -> NoiseModel | None:
        if self.setup.cov_type == "nonrobust" or not self.is_plain_erm or self.obstacle:
            return None
        return self.outcome.noise_model(self._local)

    @cached_property
    def ceiling(self) -> Vector:
        return signal_ceilings(self._geometry)

    @cached_property
    def noise_p(self) -> Vector:
        if self.erm is not None and self.erm is not self:
            return self.erm.noise_p
        v = self._optimiser.settled(self._solution)
        test = partial(noise_p_value, self._geometry, self._sample, v, maxlags=self.setup.maxlags)
        return np.array([test(at) for at in range(len(self.user_names))])

    @cached_property
    def to_show(self) -> ToShow | None:
        optimiser = self._optimiser
        if optimiser.erm is None or self._design.shown or self._design.consulted or not self.knee.all():
            return None
        terms = input_terms(self._design)
        others = len({name for term in terms for name in term.inputs}) - 1  # to show them all is no news
        best = optimiser.best_to_show(terms, min(MOST_TO_SHOW, others))
        return ToShow(best.inputs, np.sqrt(best.cond_var / self.knee)) if best.inputs else None

    @cached_property
    def judgement_share(self) -> float:
        geometry = self._geometry
        features = self._design.features
        judged = features.columns[np.isin(features.names, self._design.consulted)]
        if not len(judged):
            return 0.0
        params = self._optimiser.params(self._solution)
        v = geometry.coordinates(np.array([params, params * ~np.isin(geometry.layout.features, judged)]))
        whole, rest = geometry.variance(geometry.signals[0], v)
        return float(np.clip(1 - rest / whole, 0, 1)) if whole else np.nan

    @cached_property
    def knee(self) -> Vector:
        return self._optimiser.knee

    @cached_property
    def separated(self) -> Separated | None:
        return separated_in(self._design, self._rows, self._optimiser, self._solution)

    @cached_property
    def ends(self) -> tuple[float, float]:
        limit = self._optimiser.limit
        return self._optimiser.least_cost, np.nan if limit is None else limit.cost

    @cached_property
    def erm(self) -> Fit | None:
        if self.is_plain_erm:
            return self
        return None if (solution := self._of_path.erm) is None else self._sibling(solution)

    def at(self, lam: float) -> Fit:
        solution = (
            self._of_path.require_erm()
            if lam == 0
            else self._of_path.at(lam, near=self._solution if self._of_path is self._optimiser else None)
        )
        return self._sibling(solution)

    def _sibling(self, solution: Solution) -> Fit:
        chosen = ChosenForm(Lam(solution.lam), "lam", solution.lam)
        return LiveFit(
            self._design, self._rows, self._of_path, chosen, solution, self._covariance, self._sandwich
        )

    @cached_property
    def calibration_slope(self) -> float:
        return calibration_slope(self._optimiser, self._solution)

    @cached_property
    def null_risk(self) -> float:
        return self._optimiser.null_risk

    @cached_property
    def llf(self) -> float:
        return self.outcome.log_likelihood(fitted_risk(self, self._local, self._rows))

    @cached_property
    def survival(self) -> SurvivalFigures | None:
        return self.outcome.survival_figures(self._optimiser.objective, self._solution.v)

    @cached_property
    def curve(self) -> CurveState | None:
        return self.outcome.risk_curve(self._optimiser)
