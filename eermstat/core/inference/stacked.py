"""The stacked system: each row's share of the Hessian of L + lam * V.

At a fixed lam the fit is least squares in the weights v and each user's own weights alpha, on a stack of several
*strands* for each row: x, whose residual is e and whose weight is the row's curvature; and for each user x~, whose
residual is -r and whose weight is lam. So leaving a row or a cluster out has a closed form, which is exact for squared
loss and is one Newton step for any other. This file describes the system, and `leave_out` and `jackknife` solve it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Matrix, Vector
from eermstat.core.data.projection import Projection
from eermstat.core.data.sample import Batch
from eermstat.core.data.views import ORDINARY
from eermstat.core.geometry.maps import with_constant
from eermstat.core.geometry.matrices import padded
from eermstat.core.inference.bread import Bread
from eermstat.core.inference.equations import LocalFit, by_output
from eermstat.core.inference.stack import Equation, Evaluate, Loading

STIFFEST = 1e5  # where lam * S is this many times the risk's curvature, leverages change no more, and only lose digits
# Rows on a kink have only rough scores, which need not sum to 0 where a leverage is 1. So leverages stop short of it.
KINKED_LEVERAGE = 0.95
MOST_CANCELLATION = 1e7  # sums on Z would lose more digits than this, so rows go to v one by one


class Strand(NamedTuple):
    """A row of the stack: the sum of some pieces, each with its sign."""

    signs: Mapping[int, float]
    weight: Callable[[Evaluate], Any]
    projected: Callable[[Batch, Evaluate], Any]  # the leverage that the sample's projection adds

    def of(self, pieces: Sequence[Any]) -> Any:
        """The strand's value, from those of all pieces."""
        return signed_sum([(sign, pieces[at]) for at, sign in self.signs.items()])


def signed_sum(terms: Sequence[tuple[float, Any]]) -> Any:
    first, total = terms[0]
    for sign, values in terms[1:]:
        total = total + values if sign == first else total - values
    return total if first > 0 else -total


@dataclass(frozen=True)
class StackedRows:
    """What a pass over the rows needs. ``maps`` lead from each piece's columns to the coordinates (v, alpha)."""

    pieces: Callable[[Evaluate], Sequence[Columns]]
    maps: Sequence[Matrix]
    strands: Sequence[Strand]
    roots: (
        Callable[[Any], Iterable[Matrix]] | None
    )  # the risk's strands, in v, where a row has several predictors


@dataclass(frozen=True)
class StackedSystem:
    """The system of a fit, with lam kept within limits, which are relative to the risk's curvature."""

    fit: LocalFit
    least: float = 0.0
    most: float = STIFFEST

    @cached_property
    def lam(self) -> Vector:
        """The weight of each user's strand."""
        unit = self.fit.optimiser.objective.units.curvature
        finite, opacity = np.isfinite(self.fit.solution.lam), self.fit.optimiser.geometry.opacity
        return finite * np.clip(
            self.fit.lam, self.least * unit, self.most * unit / opacity[opacity > 0].min(initial=1)
        )

    @cached_property
    def residuals(self) -> Callable[[Evaluate], list[Vector]]:
        """Each strand's residual times its weight, where a row has one predictor."""
        rows, surprises, priced = self.fit.rows, self.fit.surprises, self.priced
        lam = np.maximum(self.fit.lam, self.lam)
        return lambda evaluate: [evaluate(rows).score, *(-lam[at] * evaluate(surprises)[at] for at in priced)]

    @cached_property
    def priced(self) -> list[int]:
        return np.flatnonzero(self.lam).tolist()

    @cached_property
    def even_curvature(self) -> float | None:
        """The rows' mean curvature, which stands for each row's where the loss is straight in places; else None.

        Without one row, or cluster, a level could have a slope and no curvature left, and a Newton step no end.
        """
        objective, model = self.fit.optimiser.objective, self.fit.model
        if model is None or objective.exact is not None or not objective.loss.shifts:
            return None
        return float(np.trace(model.curvature) / objective.geometry.gram.sum())

    @cached_property
    def inverse(self) -> Matrix:
        """The inverse of the Hessian's sum over the rows, in the coordinates (v, alpha)."""
        fit = self.fit
        assert fit.model is not None and isinstance(fit.face, Bread)
        lam = np.where(np.isinf(fit.solution.lam), np.inf, self.lam)
        objective, even = fit.optimiser.objective, self.even_curvature
        curvature = fit.model.curvature if even is None else np.diag(even * objective.geometry.gram)
        size, own = objective.geometry.size, np.repeat(1 / self.lam[self.priced], self._sizes)
        inverse = padded(fit.face.inverse(curvature, lam), size + len(own), size + len(own))
        np.fill_diagonal(inverse[size:, size:], own)
        return inverse * ((1.0 if objective.loss.smooth else KINKED_LEVERAGE) / objective.sample.weight)

    @cached_property
    def guesses(self) -> Equation:
        """The estimating equation of every alpha: the mean of lam * u * r is zero."""
        lam, surprises, priced = self.fit.lam, self.fit.surprises, self.priced
        size = self.fit.optimiser.geometry.size
        loadings = [each._replace(matrix=each.matrix[:, size:]) for own in self._alphas for each in own]

        def multipliers(evaluate: Evaluate) -> list[Vector]:
            return [row for at in priced for row in np.atleast_2d(lam[at] * evaluate(surprises)[at])]

        return Equation("guesses", sum(self._sizes), {}, loadings, multipliers)

    @cached_property
    def rows(self) -> StackedRows:
        """The risk's strand comes first, and then each user's, one for each of a row's predictors."""
        fit, objective = self.fit, self.fit.optimiser.objective
        geometry, rows, width = objective.geometry, fit.rows, len(self.inverse)
        bend = (
            _constant(self.even_curvature)
            if self.even_curvature
            else lambda evaluate: evaluate(rows).curvature
        )
        features = by_output(geometry.layout.features, geometry.predictor)
        loadings = [each._replace(matrix=_widened(each.matrix, width)) for each in features]
        projection = objective.sample.projection
        strands = (
            [Strand({0: 1.0}, bend, partial(_risk_leverage, projection, rows))] if objective.ordinary else []
        )
        for at, alphas in zip(self.priced, self._alphas):
            user, weight = geometry.signals[at], _constant(self.lam[at])
            for output, (columns, alpha, view) in enumerate(alphas):
                guess = _output(user.guess, output)[columns]
                signs = {output: 1.0, len(loadings): -1.0}
                if not view.is_ordinary:  # their x~ is made from their own view of x
                    guess, signs = guess - _output(geometry.predictor, output)[columns], {len(loadings): -1.0}
                strands.append(Strand(signs, weight, partial(_user_leverage, projection, at)))
                loadings.append(Loading(columns, alpha + _widened(guess, width), view))
        return self._of(loadings, strands)

    def _of(self, loadings: list[Loading], strands: list[Strand]) -> StackedRows:
        objective = self.fit.optimiser.objective
        stiffness = max(1.0, self.lam.max() / objective.units.curvature)
        v, every = self.fit.solution.v, np.eye(objective.geometry.size)
        roots = None if objective.ordinary else objective.curvature_roots(v, every)
        places, maps = [(each.view, each.columns) for each in loadings], [each.matrix for each in loadings]

        def pieces(evaluate: Evaluate) -> list[Columns]:
            return [evaluate(view).take(columns) for view, columns in places]

        def by_row(evaluate: Evaluate) -> list[Columns]:
            each = [z.dot(matrix) for z, matrix in zip(pieces(evaluate), maps)]
            return [Columns(strand.of(each)) for strand in strands]

        if objective.geometry.amplification**2 * stiffness < MOST_CANCELLATION or not strands:
            return StackedRows(pieces, maps, strands, roots)
        whole = [strand._replace(signs={at: 1.0}) for at, strand in enumerate(strands)]
        return StackedRows(by_row, [np.eye(len(self.inverse))] * len(whole), whole, roots)

    @cached_property
    def _sizes(self) -> list[int]:
        geometry = self.fit.optimiser.geometry
        outputs = 1 if geometry.predictor.ndim == 2 else geometry.predictor.shape[1]
        return [outputs * geometry.signals[at].span.coefs.shape[1] for at in self.priced]

    @cached_property
    def _alphas(self) -> list[list[Loading]]:
        """For each user and predictor, an orthonormal basis of the signal, placed among the coordinates."""
        geometry, found = self.fit.optimiser.geometry, []
        start, width = geometry.size, geometry.size + sum(self._sizes)
        for at, size in zip(self.priced, self._sizes):
            user = geometry.signals[at]
            seen = np.zeros(0, dtype=int) if user.view == ORDINARY else geometry.layout.features
            columns = with_constant(np.union1d(seen, user.span.columns))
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


def _risk_leverage(projection: Projection, rows: Any, batch: Batch, evaluate: Evaluate) -> Any:
    return projection.leverage(batch, evaluate(rows).curvature)


def _user_leverage(projection: Projection, user: int, batch: Batch, evaluate: Evaluate) -> Any:
    return projection.user_leverage(user, batch)


def _constant(value: float) -> Callable[[Evaluate], float]:
    return lambda evaluate: value
