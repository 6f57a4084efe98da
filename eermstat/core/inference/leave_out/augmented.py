"""The augmented system: each row's share of the Hessian of L + lam * V.

At a fixed lam the fit is least squares on an augmented table, as ridge regression is. The unknowns are the weights v
and each user's own weights alpha. Every row of the data gives several augmented rows:

- one for the risk, with the columns x, the residual e, and the loss's curvature as its weight;
- one for each user, with the columns x~, the residual -r, and the weight lam;
- if the fit follows without flattening, another for each user, with x°, -p and the weight -lam * kappa. Both of a
  user's rows then have their columns projected by P: see `inference.following`.

So leaving out a row or a cluster has a closed form. It is exact for squared loss, and one Newton step for any other.
This file describes the system, and `rows` and `clusters` solve it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.projection import Projection
from eermstat.core.data.sample import Batch
from eermstat.core.data.user_columns import ORDINARY, UserColumns
from eermstat.core.geometry.maps import with_constant
from eermstat.core.geometry.matrices import padded
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.stack import Equation, Evaluate, Loading, by_output

FULL_LEVERAGE = 1e-8  # a leverage this near 1 is 1
# Once lam * S is this many times the risk's curvature, a greater lam changes no leverage, and only loses digits.
STIFFEST = 1e5
# Rows on a kink have only rough scores, which need not sum to 0 where a leverage is 1. So leverages stop short of it.
KINKED_LEVERAGE = 0.95
# Where sums over the columns of Z would cancel by more than this, each row is first taken to the coordinates.
MOST_CANCELLATION = 1e7


class AugmentedRow(NamedTuple):
    """One of the augmented rows that each row of the data gives. Its columns are a signed sum of some pieces."""

    signs: Mapping[int, float]  # for each piece that it holds
    weight: Callable[[Evaluate], Any]
    projected: Callable[[Batch, Evaluate], Any]  # the leverage that the sample's projection adds
    factors: Sequence[int] = ()  # those that the projection took out of its columns
    view: UserColumns = ORDINARY

    def of(self, pieces: Sequence[Any]) -> Any:
        """The row's value, from the values of all pieces."""
        return signed_sum([(sign, pieces[at]) for at, sign in self.signs.items()])


def signed_sum(terms: Sequence[tuple[float, Any]]) -> Any:
    """The sum of sign * values, for signs of 1 and -1, with no multiplication."""
    first, total = terms[0]
    for sign, values in terms[1:]:
        total = total + values if sign == first else total - values
    return total if first > 0 else -total


@dataclass(frozen=True)
class AugmentedTable:
    """What a pass over the data needs to make the augmented rows.

    Attributes
    ----------
    pieces
        For a batch, the sets of columns that the rows are made of: the features, and each user's signal.
    maps
        From each piece's columns to the coordinates (v, alpha).
    rows
        The risk's row comes first, if the loss has one predictor. Then each user has one for each predictor,
        and last come those for T.
    roots
        If the loss has several predictors, or couples the rows: the risk's augmented rows, in v.
    """

    pieces: Callable[[Evaluate], Sequence[Columns]]
    maps: Sequence[Matrix]
    rows: Sequence[AugmentedRow]
    roots: Callable[[Any], Iterable[Matrix]] | None


@dataclass(frozen=True)
class AugmentedSystem:
    """The system of a fit. Each lam is raised to ``least`` times the risk's curvature, if it is less."""

    fit: LocalFit
    least: float = 0.0

    @property
    def has_risk_row(self) -> bool:
        """Whether a row's score and curvature are numbers, so that the risk needs just one augmented row."""
        return self.fit.optimiser.objective.ordinary

    def describes(self, clusters: bool) -> bool:
        """Whether one Newton step says what leaving out a row, or a cluster, would do."""
        fit = self.fit
        if isinstance(fit.face, str) or fit.model is None or fit.optimiser.geometry.images is not None:
            return False
        if fit.ratio_terms is not None and fit.ratio_terms.chases_noise(fit.objective):
            return False
        # Without a whole cluster, a fit under a kinked loss passes too many kinks.
        return bool(np.isfinite(fit.solution.lam).all()) and (fit.objective.loss.smooth or not clusters)

    @cached_property
    def lam(self) -> Vector:
        """The weight of each user's rows. It is 0 at the far end, where `inverse` holds the weights instead."""
        unit = self.fit.objective.units.curvature
        opacity = self.fit.optimiser.geometry.opacity
        most = np.inf if self.fit.ratio_terms else STIFFEST * unit / opacity[opacity > 0].min(initial=1)
        return np.isfinite(self.fit.solution.lam) * np.minimum(
            np.maximum(self.fit.lam, self.least * unit), most
        )

    @cached_property
    def priced(self) -> list[int]:
        """The users who have augmented rows."""
        return np.flatnonzero(self.lam).tolist()

    def forces(self, lam: Vector) -> Callable[[Evaluate], list[Vector]]:
        """For a batch: each augmented row's residual times its weight, if the users' weights are ``lam``."""
        losses = [self.fit.rows] if self.has_risk_row else []
        surprises = self.fit.surprises
        priced = self.priced
        terms = self.fit.ratio_terms
        rewards = [(at, terms.rewards[at], terms.net_predictions) for at in priced] if terms else []

        def read(evaluate: Evaluate) -> list[Vector]:
            of_users = [row for at in priced for row in np.atleast_2d(-lam[at] * evaluate(surprises)[at])]
            of_variance = [row for at, by, p in rewards for row in np.atleast_2d(by * evaluate(p)[at])]
            return [evaluate(rows).score for rows in losses] + of_users + of_variance

        return read

    @cached_property
    def even_curvature(self) -> float | None:
        """The rows' mean curvature, which stands for each row's where the loss is straight in places; else None.

        Without one row, or cluster, a level could have a slope and no curvature left, and a Newton step no end.
        """
        objective = self.fit.objective
        if self.fit.model is None or objective.exact is not None or not objective.loss.shifts:
            return None
        return float(np.trace(self.fit.model.curvature) / objective.geometry.gram.sum())

    @cached_property
    def inverse(self) -> Matrix:
        """The inverse of the Hessian's sum over the rows, in the coordinates (v, alpha)."""
        fit = self.fit
        assert fit.model is not None and isinstance(fit.face, Bread)
        objective = fit.objective
        curvature = fit.model.curvature
        if self.even_curvature is not None:
            curvature = np.diag(self.even_curvature * objective.geometry.gram)
        lam = np.where(np.isinf(fit.solution.lam), np.inf, self.lam)
        size = objective.geometry.size
        of_alphas = np.repeat(1 / self.lam[self.priced], self._sizes)
        width = size + len(of_alphas)
        inverse = padded(fit.face.inverse(curvature, lam), width, width)
        np.fill_diagonal(inverse[size:, size:], of_alphas)
        return inverse * ((1.0 if objective.loss.smooth else KINKED_LEVERAGE) / objective.sample.weight)

    @cached_property
    def inverse_beside_effects(self) -> Matrix:
        """`inverse`, without the constant of each signal whose effects are refitted, since those include it."""
        projection = self.fit.objective.sample.projection
        inverse = self.inverse.copy()
        for at, alphas in zip(self.priced, self._alphas):
            for alpha in alphas if projection.factors(at) else ():
                constant = np.flatnonzero(alpha.matrix[0])[0]
                inverse[constant, constant] = 0.0
        return inverse

    @cached_property
    def guesses(self) -> Equation:
        """The estimating equation of every alpha: the mean of lam * u * r is zero."""
        lam = self.fit.lam
        surprises = self.fit.surprises
        priced = self.priced
        size = self.fit.optimiser.geometry.size
        loadings = [each._replace(matrix=each.matrix[:, size:]) for own in self._alphas for each in own]

        def multipliers(evaluate: Evaluate) -> list[Vector]:
            return [row for at in priced for row in np.atleast_2d(lam[at] * evaluate(surprises)[at])]

        return Equation("guesses", sum(self._sizes), {}, loadings, multipliers)

    @cached_property
    def table(self) -> AugmentedTable:
        objective = self.fit.objective
        geometry = objective.geometry
        losses = self.fit.rows
        width = len(self.inverse)
        projection = objective.sample.projection
        features = by_output(geometry.layout.features, geometry.predictor)
        loadings = [each._replace(matrix=_widened(each.matrix, width)) for each in features]
        rows = []
        if self.has_risk_row:
            even = self.even_curvature
            projected = partial(_risk_leverage, projection, losses)
            rows.append(
                AugmentedRow(
                    {0: 1.0},
                    lambda evaluate: even or evaluate(losses).curvature,
                    projected,
                    tuple(projection.factors()),
                )
            )
        terms = self.fit.ratio_terms
        shared = [{output: 1.0} for output in range(len(features))]  # the signs that make x, or x P
        for output, signs in enumerate(shared if terms else ()):
            assert terms is not None
            signs[len(loadings)] = -1.0
            place = np.array([output])
            loadings.append(Loading(place, _widened(terms.normal[None], width), terms.predictions))

        def add(
            output: int, taken: Loading, alpha: Any, weight: float, projected: Callable[..., Any]
        ) -> None:
            """The augmented row whose columns are x less those ``taken``, and less ``alpha``'s."""
            columns, coefs, view = taken
            signs = shared[output]
            if view != ORDINARY:  # it is made from their own view of x
                coefs = coefs - _output(geometry.predictor, output)[columns]
                signs = {}
            rows.append(AugmentedRow(signs | {len(loadings): -1.0}, _constant(weight), projected))
            loadings.append(
                Loading(columns, alpha + _widened(terms.projected(coefs) if terms else coefs, width), view)
            )

        for at, alphas in zip(self.priced, self._alphas):
            for output, (columns, alpha, view) in enumerate(alphas):
                guess = Loading(columns, _output(geometry.signals[at].guess, output)[columns], view)
                add(output, guess, alpha, self.lam[at], partial(_user_leverage, projection, at))
                rows[-1] = rows[-1]._replace(
                    factors=tuple(projection.factors(at)), view=geometry.signals[at].view
                )
        for at in self.priced if terms else ():
            assert terms is not None
            view = terms.views[at]
            null = geometry.predictor - terms.net_features[at]
            columns = with_constant(terms.used(null) if view.is_ordinary else geometry.layout.features)
            for output in range(len(features)):
                taken = Loading(columns, _output(null, output)[columns], view)
                add(output, taken, 0.0, -terms.rewards[at], terms.null_leverage(at, objective))
        return self._table_of(loadings, rows)

    def _table_of(self, loadings: list[Loading], rows: list[AugmentedRow]) -> AugmentedTable:
        objective = self.fit.objective
        roots = None
        if not self.has_risk_row:
            roots = objective.curvature_roots(self.fit.solution.v, np.eye(objective.geometry.size))
        places = [(each.view, each.columns) for each in loadings]
        maps = [each.matrix for each in loadings]

        def pieces(evaluate: Evaluate) -> list[Columns]:
            return [evaluate(view).take(columns) for view, columns in places]

        def whole_rows(evaluate: Evaluate) -> list[Columns]:
            each = [z.dot(matrix) for z, matrix in zip(pieces(evaluate), maps)]
            return [Columns(row.of(each)) for row in rows]

        stiffness = max(1.0, self.lam.max() / objective.units.curvature)
        if objective.geometry.amplification**2 * stiffness < MOST_CANCELLATION or not rows:
            return AugmentedTable(pieces, maps, rows, roots)
        whole = [row._replace(signs={at: 1.0}) for at, row in enumerate(rows)]
        return AugmentedTable(whole_rows, [np.eye(len(self.inverse))] * len(whole), whole, roots)

    @cached_property
    def _sizes(self) -> list[int]:
        """Of each priced user's alpha."""
        geometry = self.fit.optimiser.geometry
        outputs = 1 if geometry.predictor.ndim == 2 else geometry.predictor.shape[1]
        return [outputs * geometry.signals[at].span.coefs.shape[1] for at in self.priced]

    @cached_property
    def _alphas(self) -> list[list[Loading]]:
        """For each user and predictor, an orthonormal basis of the signal, placed among the coordinates."""
        geometry = self.fit.optimiser.geometry
        width = geometry.size + sum(self._sizes)
        start = geometry.size
        found = []
        for at, size in zip(self.priced, self._sizes):
            user = geometry.signals[at]
            seen = np.zeros(0, dtype=int) if user.view == ORDINARY else geometry.layout.features
            columns = with_constant(np.concatenate([seen, user.span.columns]))
            basis = user.span.in_design(user.span.coefs, len(geometry.layout.centre))[columns]
            places = range(start, start + size, basis.shape[1] or 1) or [start]
            found.append([Loading(columns, _widened(basis, width, each), user.view) for each in places])
            start += size
        return found


def _widened(matrix: Matrix, width: int, start: int = 0) -> Matrix:
    wide = np.zeros((len(matrix), width))
    wide[:, start : start + matrix.shape[1]] = matrix
    return wide


def _output(coefs: Matrix, output: int) -> Matrix:
    return coefs if coefs.ndim == 2 else coefs[:, output]


def _risk_leverage(projection: Projection, losses: Any, batch: Batch, evaluate: Evaluate) -> Any:
    return projection.leverage(batch, evaluate(losses).curvature)


def _user_leverage(projection: Projection, user: int, batch: Batch, evaluate: Evaluate) -> Any:
    return projection.user_leverage(user, batch)


def _constant(value: float) -> Callable[[Evaluate], float]:
    return lambda evaluate: value
