"""Degrees of freedom for t, where the errors rest on fewer independent parts than the rows or clusters suggest."""

import numpy as np

from eermstat.core.data.columns import Matrix, Vector

# A family's robust errors do not assume its dispersion, so in small samples they take t. From this many degrees of
# freedom t's 95% point is below 2, and they take the normal.
FEW = 60
# Satterthwaite's figure for uneven clusters is their effective number. But the jackknife also overstates the variance
# that a large cluster brings, and in simulation that makes up for about this factor.
PER_EFFECTIVE_CLUSTER = 3
# Bartlett's estimate is noisy, and too small by what the fit has taken up. With this many degrees of freedom for each
# stretch of lags + 1 rows, t's 95% point is about that of its fixed-b distribution, 1.96 + 3 * (lags + 1) / rows.
PER_STRETCH = 0.8
# Under a bound on the entropy the weights' errors rest on the variance of r^2 in the rated rows. For a normal r,
# Satterthwaite gives that one degree of freedom in 7 rows; the other rows' share of the errors makes it about 1 in 5.
RATED_PER_DEGREE = 5
# The square of one row's move has a variance of twice its mean's square. The jackknife overstates a row that decides a
# figure alone, so the degrees of freedom do not fall below a floor.
PER_LEADING_ROW = 2
FEWEST = 4
# This much of 1 / df is let pass, so that most figures keep the textbook's degrees of freedom.
LITTLE_DOUBT = 0.005


def towards_normal(df: float) -> float:
    """Few degrees of freedom as they are, and more ever larger, so that one more row never makes a test jump."""
    return round(df / (1 - (df / FEW) ** 4)) if df < FEW else float("inf")


def with_clusters(count: int, effective: float) -> int:
    """One less than the clusters, unless a few of them hold most of the weight."""
    return round(min(count - 1, PER_EFFECTIVE_CLUSTER * effective))


def with_lags(rows: int, lags: int) -> int:
    return max(1, round(PER_STRETCH * rows / (lags + 1)))


def with_ratings(rated: int) -> float:
    return towards_normal(max(2, rated / RATED_PER_DEGREE))


def with_leading_rows(df: float, moves: Matrix, errors: Vector) -> Vector:
    """Satterthwaite's figure for each of some estimates, given their ``moves`` without each row of high leverage.

    The rows are on the last axis. All the others together have ``df``.
    """
    if not moves.size:
        return np.full(errors.shape, df)
    shares = np.square(moves / np.where(errors > 0, errors, np.inf)[..., None])
    doubt = np.maximum(np.square(shares).sum(axis=-1) / PER_LEADING_ROW - LITTLE_DOUBT, 0)
    return np.maximum(df / (1 + df * doubt), min(df, FEWEST))
