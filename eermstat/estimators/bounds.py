"""Finds the lam at which a wrapped learner just meets a bound on its held-out entropy, or on its held-out risk.

Each try costs several refits of the learner, and its figures are noisy. So both searches take secant steps on a scale
where the figure is nearly linear, and stop inside a band just within the bound. A noisy learner may never land there,
so the band widens with each try.
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from eermstat.errors import InfeasibleError
from eermstat.estimators.alternation import FixedPoint

Solve = Callable[[float, np.ndarray], FixedPoint]  # from a lam, and guesses to start from

MAX_LAM = 1e8
_BAND = 0.02  # nats by which the entropy may end below its bound
_LONGEST_STRIDE = 4  # in the logarithm of lam
_SPENT = 0.95  # of the slack in risk: a fit that uses this much is the answer
_LEAST_SPENT = 0.01  # of that slack: less is noise, and says nothing of the slope
_BUDGET_LAMS = (1e-3, 1e5)  # beyond these, a fit cannot be told from plain ERM, or from the path's far end
MOST_TRIES = 10


def meet_entropy(solve: Solve, eta: float, erm: FixedPoint) -> FixedPoint:
    """The solution whose held-out entropy is just below ``eta``, by a secant search in ln(1 + lam)."""
    if erm.measurement.corrected <= eta:
        return erm

    def point(solution: FixedPoint) -> tuple[float, float]:
        return np.log1p(solution.lam), max(solution.measurement.corrected - eta, -10) + _BAND / 2

    loose, tight, slope = erm, None, 1.0
    while tight is None:
        if loose.lam >= MAX_LAM:
            raise InfeasibleError(
                f"no lam up to {MAX_LAM:g} brings the held-out entropy down to eta={eta:.4g}; there "
                f"it is {loose.measurement.corrected:.4g}. Raise eta, or use a smoother learner."
            )
        low, excess = point(loose)
        stride = min(excess / slope, _LONGEST_STRIDE)
        tried = solve(min(float(np.expm1(low + stride)), MAX_LAM), loose.expected)
        slope = np.clip((excess - point(tried)[1]) / stride, slope / 3, 1).clip(1e-3)
        loose, tight = (loose, tried) if tried.measurement.corrected <= eta else (tried, None)
    for tries in count():
        (low, excess), (high, slack) = point(loose), point(tight)
        if eta - tight.measurement.corrected <= _BAND * (1 + tries / 2) or high - low < _BAND / 4:
            break
        aim = low + (high - low) * np.clip(excess / (excess - slack), 0.1, 0.95)
        tried = solve(float(np.expm1(aim)), loose.expected)
        loose, tight = (loose, tried) if tried.measurement.corrected <= eta else (tried, tight)
    return tight


def meet_risk(solve: Solve, slack: float, erm: FixedPoint) -> FixedPoint:
    """The solution of least entropy whose held-out risk is at most ``slack`` above plain ERM's.

    The risk starts to rise as V lam², where V is plain ERM's conditional variance, and then levels off. That gives the
    first try, and the logarithms of both as the scale of the search.
    """
    if erm.measurement.cond_var == 0:
        return erm
    slack = max(slack, np.finfo(float).eps * erm.measurement.cond_var)

    def shortfall(solution: FixedPoint) -> float:
        spent = max((solution.risk - erm.risk) / slack, _LEAST_SPENT)
        return float(np.log((1 + _SPENT) / 2 / spent))

    within, beyond = erm, None
    shrinkage = np.sqrt(slack / erm.measurement.cond_var)
    lam = shrinkage / max(1 - shrinkage, 1 - _SPENT)
    for tries in range(MOST_TRIES):
        tried = solve(float(np.clip(lam, *_BUDGET_LAMS)), within.expected)
        within, beyond = (tried, beyond) if tried.risk <= erm.risk + slack else (within, tried)
        at_an_end = within.lam >= _BUDGET_LAMS[1] or (beyond is not None and beyond.lam <= _BUDGET_LAMS[0])
        band = (1 - _SPENT) * (1 + tries / 2)
        if at_an_end or within.risk >= erm.risk + (1 - band) * slack:
            break
        if beyond is None:
            stride = shortfall(within) * (1 + within.lam) / 2
            lam = within.lam * np.exp(min(stride, _LONGEST_STRIDE))
        elif within is erm:
            lam = beyond.lam * np.exp(shortfall(beyond))
        else:
            share = shortfall(within) / (shortfall(within) - shortfall(beyond))
            lam = within.lam * (beyond.lam / within.lam) ** np.clip(share, 0.1, 0.9)
    return within
