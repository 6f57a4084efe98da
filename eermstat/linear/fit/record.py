"""`Fit`: every figure of one fit, as plain values.

A pickle holds exactly these fields. Files of earlier releases get any new one from the migrations in `linear.stored`.
Vectors that have one entry for each user are never unwrapped here; `Results` labels them.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.inference import degrees, gains
from eermstat.core.inference.entropy import EntropyBounds, entropy, explainability, path_e_star
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.noise import NoiseModel
from eermstat.core.objective.losses import Loss
from eermstat.core.path.new_rows import NewRowEntropy
from eermstat.core.solve.certificate import KKT
from eermstat.core.solve.estimate import Estimate
from eermstat.core.solve.forms import Form
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.formula import Design, Rows
from eermstat.linear.curve import CurveState, GaussianRiskCurve
from eermstat.linear.fit import effects
from eermstat.linear.fit.undecided import Undecided
from eermstat.linear.responses.kinds import outcome_of
from eermstat.linear.responses.outcome import Outcome
from eermstat.linear.responses.survival import SurvivalFigures

OWN_PROGRAM = "own program"
PULLED = "a prior pulls this weight towards the model alone, so it has no test"
ONE_CLUSTER = (
    "a weight that one cluster alone decides cannot be told from that cluster's noise, and has no test"
)
# Figures for single rows.
COLUMNS = ("fitted", "linear", "resid", "resid_deviance", "resid_pearson", "leverage")

_NO_ROWS = "this needs the training rows, which stored results do not hold."
_REFIT = "Fit the model again."


@lru_cache(maxsize=16)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    """pandas takes as long to make an index of text as a small fit takes to solve its program."""
    return pd.Index(list(names))


def unknown_cov(size: int) -> Matrix:
    """The covariance of a fit that has no errors. It takes no memory, however many weights there are."""
    return np.broadcast_to(np.nan, (size, size))


@dataclass(frozen=True)
class Setup:
    """What was asked for, and of which rows."""

    form: str  # the argument that chose the point of the path
    value: Any  # that argument's value
    loss: Loss
    terms: list[str]  # each penalty and constraint, in words
    cov_type: str
    n_groups: int | None
    n_boot: int
    nobs: int
    dropped: dict[str, int]  # rows, by reason
    mean_weight: float
    df_resid: int
    response_moments: tuple[float, float]  # its mean and root mean square, by which fits know the same rows
    ways: tuple[int, ...]  # with two-way clusters, how many each way has
    maxlags: int | None
    n_rows: int  # the rows that stand for the nobs cases
    calibrated: bool
    lasso_slopes: int  # how many slopes ``l1`` could have set to zero


@dataclass(frozen=True)
class Point:
    """The solution. The linear predictor is ``origin + Z @ predictor``, and ``guesses`` has each user's likewise."""

    params: Vector
    lam: Vector
    risk: float
    penalty: float
    cond_var: Vector
    origin: float
    predictor: Vector
    guesses: Matrix
    unit: float  # a typical size of the linear predictor
    sd: Vector  # of each feature
    infinite: Matrix  # as in `Estimate`, by column of Z, output and direction
    outward: Matrix | None  # if the predictor is infinite anywhere: a step that takes it further that way
    set_aside: Matrix | None  # the `moves_of_rows` that have no say in the conditional variance, if any
    means: Vector | None = None  # of the columns of Z, if they are known

    @property
    def by_output(self) -> Matrix:
        """`predictor`, with a column for each output, even if there is only one."""
        return self.predictor.reshape(len(self.predictor), -1)


class FeatureGuesses(NamedTuple):
    """A user's guess at each feature: ``coefs`` has a column for each, on these ``columns`` of their plain rows."""

    columns: Vector
    coefs: Matrix


@dataclass(frozen=True)
class UserFigures:
    """How one user anticipates the fit."""

    params: Vector  # the weights of their best guess
    has_constant: bool
    r2: float
    total_cond_var: float  # with the offset
    variance: float  # of the predictions
    n_rated: int
    feature_guesses: FeatureGuesses | None


class Separated(NamedTuple):
    """Rows that are predicted exactly in the limit: how many, the levels that they fill, and the weights that grow."""

    rows: int
    levels: list[str]
    weights: list[str]


class Payer(NamedTuple):
    """The group that pays most for the trade: a row of `Results.shifts`, for the class at ``place``."""

    column: str
    level: str
    place: int
    nobs: float
    observed: float
    erm: float
    fitted: float


class ToShow(NamedTuple):
    """The ``inputs`` worth showing, and for each user the share of plain ERM's surprise that showing them leaves."""

    inputs: tuple[Hashable, ...]
    surprise: Vector


class LeadingRows(NamedTuple):
    """How the fit moves without each row of high leverage. The rows are on the last axis, and most fits have none.

    ``columns`` has the moves of the coefficients on Z, by output.
    """

    weights: Matrix
    columns: Matrix


class RowFigures(NamedTuple):
    """Each of `COLUMNS`, on the rows' index."""

    index: pd.Index
    columns: dict[str, Vector]


class Training(NamedTuple):
    """What only a fit that still has its rows can offer."""

    rows: Rows
    optimiser: Optimiser
    progress: bool
    local: LocalFit
    form: Form
    residuals: Callable[[str], Callable[[Batch], Matrix]]  # what reads a named column of residuals


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    design: Design
    setup: Setup
    point: Point
    users: Sequence[UserFigures]
    new_rows: Sequence[NewRowEntropy]
    kkt: KKT
    obstacle: str | None  # why there are no standard errors, if there are none
    cov: Matrix
    variances: Vector
    spread: Matrix | None  # coefficients on Z of a vector whose length is a prediction's standard error
    lam_is_estimated: bool
    df_effective: float
    knee: Vector  # plain ERM's conditional variance
    ceiling: Vector  # the highest signal_r2 that any weights can have; NaN if it is not known
    noise_p: Vector  # the chance that random numbers say as much of plain ERM's predictions as a signal does
    to_show: ToShow | None  # None if inputs are shown already, or if none would help
    ends: tuple[float, float]  # the risk, with its penalty, at the two ends of the path
    null_risk: float
    curve: CurveState | None
    erm: "Fit | None"  # plain ERM with the same kind of errors, where it exists
    by_row: RowFigures | None
    df_tests: float  # the degrees of freedom of t; inf where a known dispersion lets tests use the normal
    leading: LeadingRows
    noise: NoiseModel | None  # for plain ERM under squared loss, unless the noise is taken to be constant
    separated: Separated | None
    llf: float | None  # None if it is not known, and NaN for a loss that has none
    survival: SurvivalFigures | None
    calibration_slope: float
    payer: Payer | None
    judgement_share: float  # of the predictions' variance, in a fit that consults a judgement; else 0
    untested: tuple[str, ...]  # the weights that one cluster alone decides
    unreplicated: Matrix | None  # as in `Estimate`, by column of Z, output and direction
    undecided: Undecided | None  # None if every figure is estimable
    remarks: tuple[str, ...]  # sentences for the end of the summary

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_of(self.setup.loss, self.design)

    def df_of(self, moves: Matrix, errors: Vector) -> Vector:
        """`df_tests` for each of some figures, lowered by their ``moves`` without the `leading` rows."""
        return degrees.with_leading_rows(self.df_tests, moves, errors)

    @property
    def has_rows(self) -> bool:
        return False

    def training(self, remedy: str = _REFIT) -> Training:
        raise EERMError(f"{_NO_ROWS} {remedy}")

    def at(self, lam: float) -> "Fit":
        """The fit of the same program, on the same rows, at which every user has this lam."""
        raise EERMError(f"{_NO_ROWS} {_REFIT}")

    def column(self, name: str) -> Any:
        """One of `COLUMNS`, for the used rows."""
        if self.by_row is None:
            raise EERMError("these results hold nothing about single rows. Use predict(data) on the data.")
        if labels := self.outcome.column_labels(name):
            return pd.DataFrame(self.by_row.columns[name], self.by_row.index, labels, copy=True)
        return pd.Series(self.by_row.columns[name], self.by_row.index, name=name, copy=True)

    def detached(self, by_row: bool) -> "Fit":
        """Every figure worked out, with no hold on the data. Plain ERM shares the certificate, which is not shown."""

        def figures(fit: Fit) -> dict[str, Any]:
            names = (each.name for each in fields(Fit) if each.name not in ("kkt", "erm", "by_row"))
            return {name: getattr(fit, name) for name in names}

        erm = self.erm and Fit(**figures(self.erm), kkt=self.kkt, erm=None, by_row=None)
        whole = Fit(**figures(self), kkt=self.kkt, erm=erm, by_row=None)
        return replace(whole, by_row=self.by_row) if by_row else whole

    @property
    def estimate(self) -> Estimate:
        """The coefficients on Z, with a column for each output. It decides which figures exist."""
        estimate = Estimate.of(self.point.by_output, self.point.infinite, unreplicated=self.unreplicated)
        return estimate if self.undecided is None else self.undecided.on_rows(estimate)

    def weights(self, reduced: bool = True) -> Estimate:
        """The weights in `names`. It decides which hypotheses can be tested: see `Undecided.on_weights`."""
        params = self.point.params
        return Estimate.of(params) if self.undecided is None else self.undecided.on_weights(params, reduced)

    @property
    def arbitrary(self) -> Vector:
        """Which weights have values that would change with the names of levels."""
        if self.undecided is None:
            return np.zeros(len(self.names), dtype=bool)
        return self.weights().undecided_values & ~np.isnan(self.point.params)

    def has_test(self, feature: str) -> bool:
        """A fit that consults a judgement tests that alone. A prior pulls its other weights to the first stage's."""
        return not self.design.consulted or feature in self.design.consulted

    @property
    def tested(self) -> Vector:
        """Which weights are those of a feature that `has_test`."""
        features = self.design.features.names
        return np.array([self.has_test(name) for name in features])[self.setup.loss.sources(len(features))]

    @property
    def infinite_weights(self) -> list[str]:
        """The names of the weights that stand for infinity."""
        return self.separated.weights if self.separated else []

    @property
    def names(self) -> list[str]:
        return self.setup.loss.weight_names(self.design.features.names)

    @property
    def terms(self) -> dict[str, list[int]]:
        """For each term of the formula that has weights, their positions in `names`."""
        return self.outcome.terms

    def named(self, values: Any) -> pd.Series:
        """One value for each coefficient, under its name."""
        return pd.Series(values, _index_of(tuple(self.names)).view(), copy=True)

    @property
    def user_names(self) -> list[str]:
        return [signal.text for signal in self.design.signals]

    @property
    def n_rated(self) -> list[int]:
        return [user.n_rated for user in self.users]

    @property
    def is_plain_erm(self) -> bool:
        """A program of one's own can leave its bound slack, and still differ from plain ERM."""
        return self.setup.form != OWN_PROGRAM and not self.point.lam.any()

    @property
    def entropy(self) -> Vector:
        return entropy(self.point.cond_var)

    @property
    def eta(self) -> Vector:
        return self.setup.value if self.setup.form == "eta" else self.entropy

    @property
    def explainability(self) -> Vector:
        cond_var = self.point.cond_var
        return explainability(cond_var, cond_var if self.is_plain_erm else self.knee)

    @property
    def kept(self) -> float:
        return float(gains.kept(self.point.risk + self.point.penalty, self.ends[0], self.null_risk))

    @property
    def following(self) -> Vector:
        cond_var = self.point.cond_var
        variance, erm_variance = self._variances
        return gains.following(cond_var, variance, cond_var if self.is_plain_erm else self.knee, erm_variance)

    @property
    def flattening(self) -> Vector:
        return gains.flattening(*self._variances)

    @property
    def _variances(self) -> tuple[Vector, Vector]:
        """Of this fit's predictions, and of plain ERM's, for each user."""
        own = np.array([user.variance for user in self.users])
        erm = self if self.is_plain_erm else self.erm
        return own, own * np.nan if erm is None else np.array([user.variance for user in erm.users])

    @property
    def e_star(self) -> float:
        cost = self.point.risk + self.point.penalty
        cond_var = self.point.cond_var.sum()
        return float(path_e_star(cost, cond_var, self.ends[0], self.knee.sum(), self.ends[1]))

    @property
    def risk_curve(self) -> GaussianRiskCurve | None:
        return None if self.curve is None else GaussianRiskCurve.of(self.curve)

    @property
    def rsquared(self) -> float:
        return 1 - self.point.risk / self.null_risk if self.null_risk else np.nan

    @property
    def signal_params(self) -> dict[Hashable, pd.Series]:
        guesses = np.split(self.point.guesses, len(self.users), axis=-1)
        return {
            name: effects.signal_weights(self.outcome, at, self.users[at].params, guesses[at][..., 0])
            for at, name in enumerate(self.user_names)
        }

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        if not self.design.fixed_effects:
            return {}
        assert self.point.means is not None
        return effects.fixed_effects(self.outcome, self.estimate, self.point.origin, self.point.means)

    @property
    def entropy_bounds(self) -> EntropyBounds:
        return EntropyBounds(
            bound=self.eta,
            knee=entropy(self.knee),
            differential=entropy(2 * math.pi * math.e * self.point.cond_var),
            corrected=[each.estimate for each in self.new_rows],
            conf_int=[(each.low, each.high) for each in self.new_rows],
        )
