"""Penalties and constraints, on the user's own coefficients. To add one, define a `WeightTerm`."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, ClassVar

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.errors import EERMError

BROKEN = 1e-6  # a constraint violated by less, relative to its right side, holds to a solver's accuracy
RELATIONS = {"==": operator.eq, ">=": operator.ge, "<=": operator.le}


def position(names: Sequence[str], name: str) -> int:
    """Where a coefficient stands among ``names``."""
    if name not in names:
        near = get_close_matches(str(name), names, n=5, cutoff=0.3) or names[:5]
        raise EERMError(f"there is no coefficient {name!r}. The nearest are {', '.join(map(repr, near))}.")
    return names.index(name)


@dataclass(frozen=True, repr=False)
class Weights:
    """The coefficients in the user's units, as cvxpy expressions.

    ``w["x1"]`` is one, ``w[["a", "b"]]`` several, ``w.slopes`` all but the intercept, and ``w.all`` every one,
    in the order of ``w.names``.
    """

    all: Any
    names: Sequence[str]
    is_slope: Vector
    of_every_class: Any = None  # in a multinomial model, the slopes with the reference class's own

    def __getitem__(self, key: str | Sequence[str]) -> Any:
        if np.ndim(key) == 0:
            return self.all[position(self.names, str(key))]
        return self.all[np.array([position(self.names, name) for name in key], dtype=int)]

    def among(self, names: Sequence[str]) -> "Weights":
        """Only the coefficients of these names."""
        kept = np.flatnonzero(np.isin(self.names, names))
        return self if len(kept) == len(self.names) else Weights(self.all[kept], names, self.is_slope[kept])

    @property
    def slopes(self) -> Any:
        return self.all[np.flatnonzero(self.is_slope)] if self.is_slope.any() else 0 * self.all

    @property
    def penalised(self) -> Any:
        """What ``l1`` and ``l2`` act on."""
        return self.slopes if self.of_every_class is None else self.of_every_class

    @property
    def value(self) -> Vector | None:
        """Every coefficient's value, once the problem is solved."""
        return self.all.value

    def __repr__(self) -> str:
        return f"<Weights: {len(self.names)} coefficients, as cvxpy expressions>"


class WeightTerm:
    """A penalty or a constraint on the weights. ``str(term)`` describes it in the summary."""

    penalises: ClassVar[bool] = True
    bounds_slopes: ClassVar[bool] = False  # whether it grows without end with every slope

    def penalty(self, w: Weights) -> Any:
        """A convex expression, which is added to the risk."""
        return 0.0

    def constraints(self, w: Weights) -> dict[str, Any]:
        """Convex constraints, by name."""
        return {}

    def corners(self, names: Sequence[str], is_slope: Vector) -> list[tuple[int, float]]:
        """Pairs of a coefficient's place and a value that it takes exactly, once it is within rounding of it."""
        return []


@dataclass(frozen=True)
class Lasso(WeightTerm):
    bounds_slopes = True
    l1: float

    def penalty(self, w: Weights) -> Any:
        import cvxpy as cp

        return self.l1 * cp.norm1(w.penalised)

    def corners(self, names: Sequence[str], is_slope: Vector) -> list[tuple[int, float]]:
        return [(at, 0.0) for at in np.flatnonzero(is_slope).tolist()]

    def __str__(self) -> str:
        return f"l1 = {self.l1:g}"


@dataclass(frozen=True)
class Ridge(WeightTerm):
    bounds_slopes = True
    l2: float

    def penalty(self, w: Weights) -> Any:
        import cvxpy as cp

        return self.l2 * cp.sum_squares(w.penalised)

    def __str__(self) -> str:
        return f"l2 = {self.l2:g}"


@dataclass(frozen=True, eq=False)
class Prior(WeightTerm):
    """A normal prior on every weight, which adds ``precision @ (w - centre)**2``."""

    bounds_slopes = True
    centre: Vector
    precision: Vector

    def penalty(self, w: Weights) -> Any:
        import cvxpy as cp

        return cp.sum_squares(cp.multiply(np.sqrt(self.precision), w.all - self.centre))

    def __str__(self) -> str:
        return "a pull towards the model alone"


@dataclass(frozen=True)
class Bounds(WeightTerm):
    penalises = False
    limits: Mapping[str, tuple[float, float]]

    def ends(self) -> Iterator[tuple[str, str, str, float]]:
        """Each constraint's coefficient, name, relation and value."""
        for name, (low, high) in self.limits.items():
            for side, end in [("==", low)] if low == high else [(">=", low), ("<=", high)]:
                if np.isfinite(end):
                    yield name, f"{name} {side} {end:g}", side, end

    def broken_by(self, names: Sequence[str], params: Vector) -> bool:
        return any(
            not low - BROKEN * (1 + abs(low))
            <= params[position(names, name)]
            <= high + BROKEN * (1 + abs(high))
            for name, (low, high) in self.limits.items()
        )

    def constraints(self, w: Weights) -> dict[str, Any]:
        return {label: RELATIONS[side](w[name], end) for name, label, side, end in self.ends()}

    def corners(self, names: Sequence[str], is_slope: Vector) -> list[tuple[int, float]]:
        return [(position(names, name), end) for name, ends in self.limits.items() for end in ends]

    def __str__(self) -> str:
        return "bounds"


@dataclass(frozen=True)
class ElasticNet:
    """The terms that treat each weight on its own, together. Engines know these without cvxpy."""

    l1: float
    l2: float
    bounds: Bounds
    prior: Prior | None = None

    @classmethod
    def of(cls, terms: Sequence[WeightTerm]) -> "ElasticNet | None":
        """None if there is a term of another kind."""
        found: dict[type, Any] = {type(term): term for term in terms}
        l1 = found.pop(Lasso, Lasso(0.0)).l1
        l2 = found.pop(Ridge, Ridge(0.0)).l2
        bounds = found.pop(Bounds, Bounds({}))
        prior = found.pop(Prior, None)
        return None if found else cls(l1, l2, bounds, prior)

    @property
    def limits(self) -> Mapping[str, tuple[float, float]]:
        return self.bounds.limits

    @property
    def terms(self) -> tuple[WeightTerm, ...]:
        sizes = [(Lasso(self.l1), self.l1), (Ridge(self.l2), self.l2), (self.bounds, self.limits)]
        return (*(term for term, size in sizes if size), *filter(None, [self.prior]))

    def touches(self, names: Sequence[str], is_slope: Vector) -> Vector:
        """Which weights are penalised or bounded."""
        touched = is_slope & bool(self.l1 or self.l2) | (self.prior is not None)
        touched[[position(names, name) for name in self.limits]] = True
        return touched
