"""The difference between two fits in a held-out measure, with its interval by the jackknife.

Both are measured on the same rows, and a case or a cluster is left out of both at once. So a row that is hard for
both fits adds nothing to the error. For a mean over rows this is the paired t-test.

A root mean square can rest on a few large rows, as it does under a log link, and t then covers far too seldom. So its
statistic is freed of skewness by Hall's (1992) cubic, and has only the degrees of freedom that its variance is worth.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from eermstat.core.data.columns import Index, Vector
from eermstat.linear.analysis.held_out import HeldOut
from eermstat.linear.analysis.scores import is_root, ratio
from eermstat.linear.fit.coefficients import critical

# A measure that is no mean is computed anew for each part that is left out, so cases go in this many.
PARTS = 40


class JackknifeError(NamedTuple):
    """A standard error, with its degrees of freedom and the skewness of the estimate."""

    size: float = np.nan
    df: float = 1.0
    skew: float = 0.0

    @classmethod
    def of(cls, left_out: Vector, counts: Vector, shaped: bool) -> "JackknifeError":
        """From the estimates without each member. Unless it is ``shaped`` they are taken to be normal."""
        total = counts.sum()
        with np.errstate(invalid="ignore"):
            gaps = counts @ left_out / total - left_out
            length = float(np.sqrt(counts @ gaps**2))
        size = length * np.sqrt((total - 1) / total)
        if not (shaped and length > 0):
            return cls(size, total - 1)
        skew, kurtosis = (float(counts @ (gaps / length) ** power) for power in (3, 4))
        return cls(size, 2 / max(kurtosis - 1 / total, 2 / (total - 1)), skew)

    def straightened(self, t: float) -> float:
        return t + self.skew * t**2 / 3 + self.skew**2 * t**3 / 27 + self.skew / 6

    def statistic(self, straightened: float) -> float:
        """The inverse of `straightened`."""
        shifted = straightened - self.skew / 6
        root = np.cbrt(1 + self.skew * shifted)
        return float(3 * shifted / (root**2 + root + 1))


class PairedDifference(NamedTuple):
    baseline: float
    value: float
    error: JackknifeError
    cases: int

    def figures(self, alpha: float = 0.05) -> dict[str, float]:
        """In broom's columns, beside the two values."""
        estimate = self.value - self.baseline
        error = self.error
        t = error.straightened(estimate / error.size) if error.size else np.nan
        limit = critical(error.df, alpha)
        return {
            "estimate": estimate,
            "std_error": error.size,
            "statistic": t,
            "p_value": 2 * stdtr(error.df, -abs(t)),
            "conf_low": estimate - error.size * error.statistic(limit),
            "conf_high": estimate - error.size * error.statistic(-limit),
            "baseline": self.baseline,
            "value": self.value,
            "nobs": self.cases,
        }


def paired(name: str, first: HeldOut, second: HeldOut, ways: Sequence[Index], seed: int) -> PairedDifference:
    """On the rows that both use. Of two ``ways`` of clustering, the one that gives the larger error counts."""
    both = first.counts_in(name) & second.counts_in(name)
    fits = [each if both.all() else each.rows(both) for each in (first, second)]
    cases = fits[0].cases
    errors = []
    clusters = [np.unique(way[both], return_inverse=True) for way in ways]
    for units, sizes in [(codes, np.ones(len(labels))) for labels, codes in clusters] or [
        (np.arange(len(cases)), cases)
    ]:
        if sizes.sum() < 2:
            errors.append(JackknifeError())
        elif name in first.shares:
            errors.append(JackknifeError.of(_without_each(name, fits, units, sizes), sizes, is_root(name)))
        else:
            left_out = _without_parts(name, fits, units, sizes, seed)
            errors.append(JackknifeError.of(left_out, np.ones(len(left_out)), shaped=False))
    return PairedDifference(fits[0].value(name), fits[1].value(name), max(errors), int(cases.sum()))


def _without_each(name: str, fits: Sequence[HeldOut], units: Index, sizes: Vector) -> Vector:
    """The difference without one of the ``sizes`` equal members of each unit."""
    found = []
    with np.errstate(invalid="ignore"):
        for fit in fits:
            sums = np.array([np.bincount(units, each) for each in fit.shares[name]])
            found.append(ratio(name, sums.sum(axis=1, keepdims=True) - sums / sizes))
        return found[1] - found[0]


def _without_parts(name: str, fits: Sequence[HeldOut], units: Index, sizes: Vector, seed: int) -> Vector:
    """The difference without each of a few parts, among which the members are dealt at random."""
    rng = np.random.default_rng(seed)
    left = sizes.astype(np.int64)
    parts = int(min(PARTS, sizes.sum()))
    dealt = rng.permutation(len(sizes)) % parts
    found = []
    for part in range(parts):
        out = dealt == part if sizes.max() == 1 else rng.binomial(left, 1 / (parts - part))
        left = left - out
        kept = (1 - out / sizes)[units]
        found.append(fits[1].value(name, kept) - fits[0].value(name, kept))
    return np.array(found)
