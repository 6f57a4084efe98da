"""Penalties and constraints, on the user's own coefficients. To add one, define a `WeightTerm`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, ClassVar

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.errors import EERMError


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

    def __getitem__(self, key: str | Sequence[str]) -> Any:
        if np.ndim(key) == 0:
            return self.all[position(self.names, str(key))]
        return self.all[np.array([position(self.names, name) for name in key], dtype=int)]

    @property
    def slopes(self) -> Any:
        return self.all[np.flatnonzero(self.is_slope)] if self.is_slope.any() else 0 * self.all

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

        return self.l1 * cp.norm1(w.slopes)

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

        return self.l2 * cp.sum_squares(w.slopes)

    def __str__(self) -> str:
        return f"l2 = {self.l2:g}"


@dataclass(frozen=True)
class Bounds(WeightTerm):
    penalises = False
    limits: Mapping[str, tuple[float, float]]

    def constraints(self, w: Weights) -> dict[str, Any]:
        found = {}
        for name, (low, high) in self.limits.items():
            weight = w[name]
            if low == high:
                found[f"{name} == {low:g}"] = weight == low
                continue
            if np.isfinite(low):
                found[f"{name} >= {low:g}"] = weight >= low
            if np.isfinite(high):
                found[f"{name} <= {high:g}"] = weight <= high
        return found

    def corners(self, names: Sequence[str], is_slope: Vector) -> list[tuple[int, float]]:
        return [(position(names, name), end) for name, ends in self.limits.items() for end in ends]

    def __str__(self) -> str:
        return "bounds"
