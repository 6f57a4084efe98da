"""Degrees of freedom for t, where the errors rest on fewer independent parts than the rows or clusters suggest."""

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
