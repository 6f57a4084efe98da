"""R's ``poly``: polynomials that are orthonormal on the training values, or raw powers.

With z = x - mean(x) and p(0) constant, they follow the three-term recurrence

    norm(k + 1) p(k + 1) = (z - shift(k)) p(k) - norm(k) p(k - 1),

where shift(k) = sum(z p(k)^2), and each norm makes the squares of its polynomial sum to 1. Those few numbers are
all that is learned, and they give the same polynomials on new rows.
"""

import math
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, TypedDict

import numpy as np

from eermstat.errors import DataError
from eermstat.formula.library.transform import Transform
from eermstat.formula.limits import MAX_BASIS, MAX_DEGREE
from eermstat.formula.table.training import TrainingValues
from eermstat.inputs.arguments import whole_number
from eermstat.inputs.values import numeric

_CHUNK = 16_384  # rows at a time, so that the polynomials of all degrees stay in the cache


class Recurrence(TypedDict):
    centre: float
    shifts: list[float]
    norms: list[float]


def learn_poly(
    x: TrainingValues, *more: Any, degree: Any = 1, raw: bool = False, simple: bool = False
) -> Transform:
    if len(more) == 1 and not isinstance(more[0], TrainingValues):
        degree, more = more[0], ()
    if not all(isinstance(other, TrainingValues) for other in more):
        raise DataError("name the other arguments, as in poly(a, b, degree=2, raw=TRUE)")
    degree = whole_number("the degree", degree, 1, MAX_DEGREE)
    whole_number("the number of columns", math.comb(len(more) + 1 + degree, degree) - 1, 1, MAX_BASIS)
    recurrences = None if raw else [_recurrence(values, degree) for values in (x, *more)]
    return Transform("polynomial", {"degree": degree, "recurrences": recurrences})


def _recurrence(x: TrainingValues, degree: int) -> Recurrence:
    """Stieltjes' procedure: each pass finds the next polynomial's norm, and the step to the one after."""
    if (distinct := len(x.distinct(degree + 1))) <= degree:
        raise DataError(f"the degree must be less than the number of distinct values, {distinct}")
    recurrence: Recurrence = {"centre": x.mean, "shifts": [], "norms": []}
    for _ in range(degree + 1):
        square, moment = x.total(partial(_moments, recurrence))
        recurrence["shifts"].append(float(moment / square))
        recurrence["norms"].append(float(square**0.5))
    return recurrence


def _moments(recurrence: Recurrence, x: np.ndarray) -> np.ndarray:
    """q^2 and z q^2, for the next polynomial q before it is normalised."""
    z = x - recurrence["centre"]
    square = np.square(_recur(z, recurrence["shifts"], recurrence["norms"])[-1])
    return np.array([square, square * z])


def _recur(z: np.ndarray, shifts: list[float], norms: list[float]) -> list[np.ndarray]:
    """The polynomials that have a norm, normalised, and then the next one, not yet normalised."""
    found = [np.ones_like(z)]
    for k, (shift, norm) in enumerate(zip(shifts, norms)):
        found[k] *= 1 / norm
        found.append((z - shift) * found[k])
        if k:
            found[-1] -= norm * found[k - 1]
    return found


def polynomial(*values: Any, degree: int, recurrences: list[Recurrence] | None) -> np.ndarray:
    """The products of total degree 1 to ``degree``, with the first variable's power running fastest."""
    columns = [numeric(value).ravel() for value in values]
    choices = list(combinations_with_replacement(range(len(columns) + 1), degree))[:-1]
    powers = sorted(([c.count(j) for j in range(len(columns))] for c in choices), key=lambda p: p[::-1])
    result = np.empty((len(powers), len(columns[0])))
    for start in range(0, result.shape[1], _CHUNK):
        chunks = [x[start : start + _CHUNK] for x in columns]
        if recurrences is None:
            bases = [[x**k for k in range(degree + 1)] for x in chunks]
        else:
            bases = [_recur(x - r["centre"], r["shifts"], r["norms"]) for x, r in zip(chunks, recurrences)]
        for row, power in zip(result, powers):
            row[start : start + _CHUNK] = math.prod(basis[k] for basis, k in zip(bases, power) if k)
    return result
