"""Splines: R's ``bs`` and ``ns``, and patsy's ``cr``, ``cc`` and ``te``.

Knots are learned from the training values. ``bs`` and ``ns`` are both B @ mixture, where B holds all B-splines on
the knots, so one function evaluates them. The others are evaluated by patsy, at the learned knots.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import patsy

from eermstat.errors import DataError
from eermstat.formula.library.transform import Transform
from eermstat.formula.limits import MAX_BASIS, MAX_DEGREE, MAX_DISTINCT
from eermstat.formula.table.partitions import Partition
from eermstat.formula.table.training import TrainingValues
from eermstat.formula.table.undefined import Evaluated
from eermstat.inputs.arguments import whole_number
from eermstat.inputs.values import gaps, numeric

_CHUNK = 8_192  # rows at a time, so that transposing scipy's result stays in the cache


def learn_bs(
    x: TrainingValues,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Transform:
    """B-splines. Beyond the boundary the outer polynomials continue."""
    degree, intercept = whole_number("the degree", degree, 0, MAX_DEGREE), intercept or include_intercept
    ends = _boundary(x, *([lower_bound, upper_bound] if Boundary_knots is None else Boundary_knots))
    grid = _knots(x, df, knots, degree + intercept, ends, degree)
    mixture = np.eye(len(grid) - degree - 1)[:, 0 if intercept else 1 :]
    return Transform("spline", {"knots": grid, "degree": degree, "mixture": mixture, "linear_tails": False})


def learn_ns(
    x: TrainingValues,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> Transform:
    """Natural cubic splines: mixtures of B-splines with no curvature at the boundary, linear beyond it."""
    from scipy.interpolate import BSpline

    ends = _boundary(x, *([None, None] if Boundary_knots is None else Boundary_knots))
    grid = _knots(x, df, knots, 1 + intercept, ends, 3)
    kept = np.eye(len(grid) - 4)[:, 0 if intercept else 1 :]
    curvature = BSpline(grid, kept, 3)(ends, nu=2)
    free = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    return Transform("spline", {"knots": grid, "degree": 3, "mixture": kept @ free, "linear_tails": True})


def _boundary(x: TrainingValues, low: float | None, high: float | None) -> list[float]:
    ends = [numeric(x.range)[side] if end is None else end for side, end in enumerate((low, high))]
    if not -np.inf < ends[0] < ends[1] < np.inf:
        raise DataError(f"a spline needs a range, but its boundary knots are {ends[0]} and {ends[1]}")
    return list(map(float, ends))


def _knots(
    x: TrainingValues, df: int | None, knots: Any, fewest: int, ends: list[float], degree: int
) -> np.ndarray:
    """All knots. With no inner ones the basis has ``fewest`` columns, and each adds one."""
    inner = np.sort(numeric([] if knots is None else knots), axis=None)
    if knots is None and df is not None:
        shares = np.linspace(0, 1, whole_number("df", df, max(fewest, 1), MAX_BASIS) - fewest + 2)[1:-1]
        inner = _off_the_boundary(x.quantiles(shares, *ends), ends) if len(shares) else inner
    whole_number("the number of columns", len(inner) + fewest, 1, MAX_BASIS)
    if not np.all((ends[0] < inner) & (inner < ends[1])):
        raise DataError(
            f"its knots {inner.tolist()} must lie strictly between the boundary knots {ends}; "
            "choose other knots, or a lower df"
        )
    return np.concatenate([[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)])


def _off_the_boundary(inner: np.ndarray, ends: list[float]) -> np.ndarray:
    """As in R, quantiles that fall on a boundary move an eighth of the way to the next knot."""
    for end in ends:
        others = inner[inner != end]
        if len(others):
            inner = np.where(inner == end, end + (others[np.argmin(np.abs(others - end))] - end) / 8, inner)
    return inner


def spline(x: Any, knots: np.ndarray, degree: int, mixture: np.ndarray, linear_tails: bool) -> np.ndarray:
    from scipy.interpolate import BSpline

    # Arrays that have crossed a network may be unaligned, which scipy refuses; copies are not.
    basis = BSpline(knots.copy(), mixture.copy(), degree)
    x = numeric(x).ravel()
    result = np.empty((mixture.shape[1], len(x)))
    for start in range(0, len(x), _CHUNK):
        result[:, start : start + _CHUNK] = basis(x[start : start + _CHUNK].copy()).T
    if linear_tails:
        for end, beyond in ((knots[0], x < knots[0]), (knots[-1], x > knots[-1])):
            result[:, beyond] = basis([end]).T + basis([end], nu=1).T * (x[beyond] - end)
    return result


def learn_cubic(
    cyclic: bool,
    x: TrainingValues,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
) -> Transform:
    """mgcv's cubic regression splines, whose default knots are quantiles of the distinct values."""
    ends = _boundary(x, lower_bound, upper_bound)
    if knots is None:
        lost = cyclic + (0 if constraints is None else len(np.atleast_2d(constraints)))
        count = whole_number("df", df, max(2 - lost, 1), MAX_BASIS) + lost
        distinct = x.distinct(MAX_DISTINCT)
        if len(distinct) >= MAX_DISTINCT:
            raise DataError(f"over {MAX_DISTINCT:,} distinct values, this spline needs its knots= given")
        inside = distinct[(ends[0] <= distinct) & (distinct <= ends[1])]
        knots = np.quantile(inside, np.linspace(0, 1, count)[1:-1])
    whole_number("the number of knots", np.size(knots), 0, MAX_BASIS)
    settings: dict[str, Any] = {"cyclic": cyclic, "knots": np.ravel(knots)}
    settings |= {"lower_bound": ends[0], "upper_bound": ends[1]}
    if isinstance(constraints, str) and constraints == "center":
        constraints = x.total(partial(cubic, **settings)) / x.count
    return Transform("cubic", settings | {"constraints": constraints})


def cubic(x: Any, cyclic: bool, **settings: Any) -> np.ndarray:
    x = numeric(x).ravel()
    return _where_finite(partial(patsy.cc if cyclic else patsy.cr, **settings), [x], settings["lower_bound"])


def learn_tensor(x: TrainingValues, *more: TrainingValues, constraints: Any = None) -> Transform:
    """patsy's ``te``: all products of the columns of several bases."""
    widths = [values.gather(lambda basis: len(np.atleast_2d(basis)))[0] for values in (x, *more)]
    whole_number("the number of columns", math.prod(widths), 1, MAX_BASIS)
    if isinstance(constraints, str) and constraints == "center":

        def products(partition: Partition) -> Evaluated:
            return Evaluated(tensor(*(margin.evaluate(partition).value for margin in (x, *more))))

        constraints = TrainingValues(x.name, products, x.partitions, x.frequency).column_means()
    return Transform("tensor", {"constraints": constraints})


def tensor(*bases: Any, constraints: Any = None) -> np.ndarray:
    return _where_finite(partial(patsy.te, constraints=constraints), list(map(numeric, bases)), 0.0)


def _where_finite(function: Callable[..., Any], arguments: list[np.ndarray], filler: float) -> np.ndarray:
    """One of patsy's bases, with NaN in the rows that it cannot take."""
    cleaned = [np.where(np.isfinite(x), x, np.nan) for x in arguments]
    result = function(*(np.nan_to_num(x, nan=filler).T for x in cleaned)).T.copy()
    result[:, np.logical_or.reduce([gaps(x) for x in cleaned])] = np.nan
    return result
