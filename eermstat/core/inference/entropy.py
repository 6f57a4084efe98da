"""Measures of how well a prediction can be anticipated. Equation numbers are those of the EERM paper."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from eermstat.errors import EERMError

ROUNDING = 1e-9  # by which a normalised measure may stray outside 0 to 1


def entropy(cond_var: Any) -> Any:
    """H = ln(V) / 2, in nats, (15)."""
    with np.errstate(divide="ignore"):
        return 0.5 * np.log(cond_var)


def explainability(cond_var: Any, erm_cond_var: Any) -> Any:
    """Plain ERM's entropy less this one, (10)."""
    with np.errstate(invalid="ignore"):
        return np.where(cond_var == erm_cond_var, 0.0, entropy(erm_cond_var) - entropy(cond_var))


def e_star(risk_normalised: Any, entropy_normalised: Any) -> Any:
    """The paper's E*, (32): the harmonic mean of accuracy and explainability.

    Parameters
    ----------
    risk_normalised, entropy_normalised : float or array
        Each on a scale from 0 (best) to 1 (worst).

    Examples
    --------
    >>> import eermstat as es
    >>> float(es.e_star(0.25, 0.25))
    0.75
    """
    given = {"risk_normalised": risk_normalised, "entropy_normalised": entropy_normalised}
    for name, values in given.items():
        if np.any(np.abs(np.subtract(values, 0.5)) > 0.5 + ROUNDING):
            raise EERMError(
                f"{name} must lie between 0 and 1; found {np.min(values):g} to {np.max(values):g}."
            )
    accuracy, clarity = (np.clip(np.subtract(1, values), 0, 1) for values in given.values())
    return 2 * accuracy * clarity / np.maximum(accuracy + clarity, np.finfo(float).tiny)


def path_e_star(risk: Any, cond_var: Any, erm_risk: Any, erm_cond_var: Any, limit_risk: Any) -> Any:
    """E* with each measure normalised by the ends of the path; NaN where the two ends are one."""
    apart = np.where((limit_risk > erm_risk) & (erm_cond_var > 0), 1.0, np.nan)
    normalised = ((risk - erm_risk) / (apart * (limit_risk - erm_risk)), cond_var / (apart * erm_cond_var))
    return e_star(*np.clip(normalised, 0, 1))


def corrected_entropy(cond_var: float, rows: int, signal_rank: int) -> float:
    """H without the flattery that comes of fitting the signal's weights to the same rows."""
    return float(entropy(cond_var * rows / (rows - signal_rank)))


def entropy_interval(
    cond_var: float, fourth_moment: float, rows: int, signal_rank: int, alpha: float = 0.05
) -> tuple[float, float]:
    """An interval for this predictor's entropy on the population; ``fourth_moment`` is the mean of r**4."""
    if cond_var == 0:
        return -np.inf, -np.inf
    centre = corrected_entropy(cond_var, rows, signal_rank)
    spread = np.sqrt(max(fourth_moment / cond_var / cond_var - 1, 0) / (rows - signal_rank)) / 2
    half = float(NormalDist().inv_cdf(1 - alpha / 2) * spread)
    return centre - half, centre + half


@dataclass(frozen=True)
class EntropyBounds:
    """Bounds on the entropy, in nats. With several users, each field holds one entry for each.

    Attributes
    ----------
    bound
        The ``eta`` that was asked for; for the other forms, the entropy itself.
    knee
        Plain ERM's entropy: no larger bound binds.
    differential
        ln(2 pi e V) / 2, which bounds the true conditional differential entropy under any distribution.
    corrected
        The entropy of this predictor, with its signal weights, on new rows: from leaving each row out.
    conf_int
        A 95% interval for that.
    """

    bound: Any
    knee: Any
    differential: Any
    corrected: Any
    conf_int: Any
