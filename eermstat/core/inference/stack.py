"""A stack of named estimating equations, and the covariance of what they estimate.

Each equation defines some parameters by asking that a mean over the rows be zero. To first order their errors d obey

    sum over names of  jacobian[name] @ d[name]  =  mean of psi,

so with J all the Jacobians and M the covariance of the mean psi, the covariance of d is J^-1 M J^-T. To allow for
one more estimated quantity, add its `Equation`, and its name to the Jacobians of those that depend on it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Columns, Index, Matrix, Vector, stack
from eermstat.core.data.sample import Batch
from eermstat.core.data.user_columns import ORDINARY
from eermstat.core.geometry.maps import with_constant
from eermstat.core.geometry.matrices import padded, times
from eermstat.core.objective.risks import Coupling

REDUNDANT = 1e-10  # equations that differ by less are the same one, as for two users with equivalent signals
CONSTANT = np.zeros(1, dtype=int)  # the column of ones in Z

# Applies a function to the batch in hand, and remembers the result, since equations share much of their work.
Evaluate = Callable[[Callable[[Batch], Any]], Any]


def evaluator(batch: Batch) -> Evaluate:
    found: dict[Any, Any] = {}

    def evaluate(function: Callable[[Batch], Any]) -> Any:
        if function not in found:
            found[function] = function(batch)
        return found[function]

    return evaluate


class Loading(NamedTuple):
    """One term of psi: a row's ``z[columns] @ matrix``, in that ``view``, times a multiplier that is the row's own."""

    columns: Index
    matrix: Matrix
    view: Callable[[Batch], Columns] = ORDINARY

    def term(self, evaluate: Evaluate, multiplier: Vector, scale: Any) -> tuple[Columns, Vector | None]:
        """The columns that ``matrix`` applies to, and a factor for each row. A ``scale`` of None stands for ones."""
        return evaluate(self.view).take(self.columns), multiplier if scale is None else scale * multiplier

    def dense_count(self, dense: int) -> int:
        """How many of those columns are dense, if the first ``dense`` of Z are."""
        return int(self.columns.searchsorted(dense))


class CoupledLoading(NamedTuple):
    """The term ``(x * multiplier + coupling) @ matrix``. As two terms, it would make the meat twice as wide."""

    coupling: Coupling
    matrix: Matrix

    def term(self, evaluate: Evaluate, multiplier: Vector, scale: Any) -> tuple[Columns, Vector | None]:
        columns = evaluate(self.coupling.features) * multiplier
        columns += evaluate(self.coupling.added)
        return Columns(columns), scale

    def dense_count(self, dense: int) -> int:
        return len(self.matrix)


@dataclass(frozen=True)
class Equation:
    """psi is the sum of the ``loadings``, each times its entry of ``multipliers``.

    In this form a factor's dummy columns are never made. ``multipliers`` goes to other processes, so it should hold
    only arrays. A parameter that ``jacobian`` names, and that no equation of the stack defines, counts as known.
    """

    name: str
    size: int
    jacobian: Mapping[str, Matrix]
    loadings: Sequence[Loading | CoupledLoading] = ()
    multipliers: Callable[[Evaluate], Any] = lambda evaluate: ()  # a vector for each loading
    loss: Any = None  # for a risk, the `RowLoss` of which it is the mean
    # Part of a statistic's psi may be D'x * e, where x * e is the weights' own. This is D, with a column for each
    # parameter. The jackknife must enlarge both alike, since they largely cancel where the statistic decides lam.
    scored: Matrix | None = None
    # A root of the covariance of the mean psi that no row shows. Its columns mean the same in all equations.
    unseen: Matrix | None = None


def by_output(columns: Index, coefs: Matrix, view: Callable[[Batch], Columns] = ORDINARY) -> list[Loading]:
    """A loading for each of a row's predictors. One that is the same in all rows needs only the constant."""
    index = with_constant(columns)
    outputs = [coefs] if coefs.ndim == 2 else coefs.swapaxes(0, 1)
    return [
        Loading(index, each[index], view) if each[1:].any() else Loading(CONSTANT, each[:1], view)
        for each in outputs
    ]


def mean_of(
    name: str,
    values: Callable[[Evaluate], Any],
    mean: Any,
    gradient: Matrix | None = None,
    scored: Matrix | None = None,
) -> Equation:
    """The equation of a statistic that is the ``mean`` of each row's ``values``, with that gradient in the weights."""
    centre = np.reshape(mean, (-1, 1))
    unit = np.eye(len(centre))
    jacobian = {name: unit} if gradient is None else {name: unit, "weights": -np.atleast_2d(gradient)}
    loadings = [Loading(CONSTANT, row[None]) for row in unit]

    def multipliers(evaluate: Evaluate) -> Matrix:
        return values(evaluate) - centre * evaluate(Batch.units)

    return Equation(name, len(unit), jacobian, loadings, multipliers, scored=scored)


@dataclass(frozen=True)
class Stack:
    equations: Sequence[Equation]

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each equation, and its parameters, lie in the meat and in J."""
        ends = accumulate(each.size for each in self.equations)
        return {each.name: slice(end - each.size, end) for each, end in zip(self.equations, ends)}

    @cached_property
    def size(self) -> int:
        return sum(each.size for each in self.equations)

    def without(self, name: str) -> "Stack":
        return Stack([each for each in self.equations if each.name != name])

    @cached_property
    def scored(self) -> Matrix:
        """Those of every equation after the first, side by side."""
        first, *rest = self.equations
        blocks = [np.zeros((first.size, each.size)) if each.scored is None else each.scored for each in rest]
        return np.concatenate([np.zeros((first.size, 0)), *blocks], axis=1)

    def unseen_meat(self) -> Matrix | float:
        roots = {each.name: each.unseen for each in self.equations if each.unseen is not None}
        if not roots:
            return 0.0
        root = np.zeros((self.size, next(iter(roots.values())).shape[1]))
        for name, own in roots.items():
            root[self.places[name]] = own
        return root @ root.T

    def multipliers(self, evaluate: Evaluate) -> list[Sequence[Vector]]:
        return [each.multipliers(evaluate) for each in self.equations]

    def terms(self, evaluate: Evaluate, multipliers: Sequence[Sequence[Vector]], scale: Any) -> Columns:
        """The terms of every psi side by side, with each row times ``scale``. `to_psi` adds them up."""
        is_one = isinstance(scale, float) and scale == 1
        pieces = [
            loading.term(evaluate, multiplier, None if is_one else scale)
            for each, own in zip(self.equations, multipliers)
            for loading, multiplier in zip(each.loadings, own)
        ]
        return stack(pieces)

    def to_psi(self, dense: int) -> Matrix:
        """The map from `terms` to all psi. As in `stack`, the first ``dense`` columns of Z come before indicators."""
        heads = []
        tails = []
        for each in self.equations:
            for loading in each.loadings:
                rows = np.zeros((len(loading.matrix), self.size))
                rows[:, self.places[each.name]] = loading.matrix
                count = loading.dense_count(dense)
                heads.append(rows[:count])
                tails.append(rows[count:])
        return np.concatenate([*heads, *tails])

    def covariance(self, meat: Matrix, inverse: Matrix) -> Matrix:
        """The covariance of the first equation's parameters, given the ``inverse`` of its own Jacobian.

        That block is large and often diagonal, and the rest are small. So it is eliminated first, and the errors are
        d = inverse @ psi - drift @ (errors of the rest), with no product of two dense, large matrices.
        """
        size = len(inverse)
        (drift, of_rest) = self._errors(inverse)
        own = padded(inverse, size, self.size)
        meat = meat[: self.size, : self.size]
        half = (times(own, meat) - drift @ (of_rest @ meat)).T
        cov = times(own, half) - drift @ (of_rest @ half)
        return (cov + cov.T) / 2

    def influence(self, name: str, inverse: Matrix) -> Matrix:
        """The map from the mean of every psi to the errors of one equation's parameters."""
        place = self.places[name]
        drift, of_rest = self._errors(inverse)
        if not place.start:
            return padded(inverse, len(inverse), self.size) - drift @ of_rest
        return of_rest[place.start - len(inverse) : place.stop - len(inverse)]

    def _errors(self, inverse: Matrix) -> tuple[Matrix, Matrix]:
        """``drift``, and the map from the mean of every psi to the errors of the rest."""
        size = len(inverse)
        rest = self.size - len(inverse)
        upper = self._jacobian(self.equations[:1])
        lower = self._jacobian(self.equations[1:])
        drift = inverse @ upper[:, size:]
        across = lower[:, :size]
        system = np.hstack([lower[:, size:] - across @ drift, -across @ inverse, np.eye(rest)])
        for place in list(self.places.values())[1:]:
            _eliminate(system, slice(place.start - size, place.stop - size))
        return drift, system[:, rest:]

    def _jacobian(self, equations: Sequence[Equation]) -> Matrix:
        """The rows of J for these equations."""
        rows = [np.zeros((each.size, self.size)) for each in equations]
        for each, row in zip(equations, rows):
            for name in each.jacobian.keys() & self.places.keys():
                row[:, self.places[name]] = each.jacobian[name]
        return np.concatenate([np.zeros((0, self.size)), *rows])


def _eliminate(system: Matrix, place: slice) -> None:
    """One step of Gauss-Jordan elimination, in place, on a block that may be singular and badly scaled."""
    pivot = system[place, place]
    if len(pivot) == 1:
        solved = system[place] / pivot
    else:
        scale = 1 / np.sqrt(np.abs(pivot.diagonal()))[:, None]
        solved = scale * np.linalg.lstsq(scale * pivot * scale.T, scale * system[place], REDUNDANT)[0]
    system -= system[:, place] @ solved
    system[place] = solved
