"""Measures of a rule A -> B on real rows."""

import numpy as np
from numpy.typing import ArrayLike

from eermstat.rules.language.cells import Floats, Mask

Z95 = 1.959963984540054


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else np.nan


def wilson(hits: ArrayLike, n: ArrayLike, z: float = Z95) -> tuple[Floats, Floats]:
    """Wilson's interval for a proportion; (0, 1) where ``n`` is 0."""
    hits = np.asarray(hits, dtype=float)
    n = np.asarray(n, dtype=float)
    centre = hits + z * z / 2
    half = z * np.sqrt(hits * (n - hits) / np.maximum(n, 1e-300) + z * z / 4)
    return np.maximum((centre - half) / (n + z * z), 0), np.minimum((centre + half) / (n + z * z), 1)


def entropy(*counts: float) -> float:
    """Entropy, in nats, of the distribution with these counts."""
    shares = np.array([count for count in counts if count > 0]) / max(sum(counts), 1e-300)
    return float(-shares @ np.log(shares))


def association(covered: Mask, agrees: Mask) -> dict[str, float]:
    """Every measure of A -> B but its test, where ``covered`` marks A and ``agrees`` marks B."""
    n = len(covered)
    a = int(covered.sum())
    b = int(agrees.sum())
    both = int((covered & agrees).sum())
    low, high = wilson(both, a)
    h_a = entropy(a, n - a)
    h_b = entropy(b, n - b)
    shared = h_a + h_b - entropy(both, a - both, b - both, n - a - b + both)
    return {
        "n": a,
        "coverage": _ratio(a, n),
        "support": _ratio(both, n),
        "confidence": _ratio(both, a),
        "confidence_low": float(low),
        "confidence_high": float(high),
        "lift": _ratio(both * n, a * b),
        "mutual_information": _ratio(max(shared, 0.0), min(h_a, h_b)),
    }


def fisher(covered: Mask, agrees: Mask) -> float:
    """Two-sided p-value of Fisher's exact test that A and B are independent."""
    from scipy.stats import fisher_exact

    return float(fisher_exact(np.bincount(2 * covered + agrees, minlength=4).reshape(2, 2)).pvalue)


def contrast(covered: Mask, values: Floats) -> dict[str, float]:
    """Measures of a rule with a numeric outcome: the decisions inside it, against those outside."""
    inside = values[covered]
    outside = values[~covered]
    mean = _ratio(inside.sum(), len(inside))
    return {
        "n": len(inside),
        "coverage": _ratio(len(inside), len(values)),
        "mean": mean,
        "sd": float(inside.std(ddof=1)) if len(inside) > 1 else np.nan,
        "difference": mean - _ratio(outside.sum(), len(outside)),
    }


def welch(covered: Mask, values: Floats) -> float:
    """Two-sided p-value of Welch's test that the mean is the same inside and outside the rule."""
    from scipy.stats import ttest_ind_from_stats

    groups = values[covered], values[~covered]
    if min(map(len, groups)) < 2 or np.ptp(values) == 0:
        return np.nan
    moments = [moment for group in groups for moment in (group.mean(), group.std(ddof=1), len(group))]
    return float(ttest_ind_from_stats(*moments, equal_var=False).pvalue)
