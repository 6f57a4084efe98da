"""What a fit gave up and what it gained."""

import math
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core import entropy
from eermstat.core.entropy import EntropyBounds
from eermstat.core.kkt import KKT, Constraint
from eermstat.linear.curve import GaussianRiskCurve, restore_curve
from eermstat.linear.estimates import Estimates
from eermstat.linear.fit import is_plain_erm


class TradeOff(Estimates):
    """A figure that concerns a user is a number; with several users it is a Series, labelled by signal."""

    @property
    def _users(self) -> list[str]:
        return [signal.text for signal in self._fit.design.signals]

    @property
    def _is_plain_erm(self) -> bool:
        return is_plain_erm(self._fit.setup["form"], self._fit.point["lam"])

    def _each(self, values: Any) -> Any:
        values = list(values)
        if len(values) > 1:
            return pd.Series(values, self._users)
        return values[0] if isinstance(values[0], tuple) else float(values[0])

    @property
    def lam(self) -> Any:
        """The multiplier of the conditional variance."""
        return self._each(self._fit.point["lam"])

    @property
    def risk(self) -> float:
        """The mean loss on the training rows, without any penalty. For a family it is the mean unit deviance."""
        return float(self._fit.point["risk"])

    @property
    def penalty(self) -> float:
        """The value of any ``l1``, ``l2`` and ``penalty``."""
        return float(self._fit.point["penalty"])

    @property
    def cond_var(self) -> Any:
        """The variance of the linear predictor given the signal, net of any offset."""
        return self._each(self._fit.point["cond_var"])

    @property
    def typical_error(self) -> Any:
        """The square root of `cond_var`: by how much the user's best guess misses a prediction."""
        return self._each(np.sqrt(self._fit.point["cond_var"]))

    @property
    def entropy(self) -> Any:
        """Half the logarithm of `cond_var`, in nats."""
        return self._each(entropy.entropy(self._fit.point["cond_var"]))

    @property
    def eta(self) -> Any:
        """The bound that was asked for; for the other forms, the entropy itself."""
        setup = self._fit.setup
        return self._each(setup["value"]) if setup["form"] == "eta" else self.entropy

    @property
    def explainability(self) -> Any:
        """Plain ERM's entropy less this fit's."""
        point = self._fit.point
        found = entropy.explainability(point["cond_var"], self._fit.knee)
        return self._each(np.zeros(len(found)) if self._is_plain_erm else found)

    @property
    def e_star(self) -> float:
        """The harmonic mean of accuracy and explainability, each normalised by the ends of the path."""
        fit = self._fit
        cost, cond_var = self.risk + self.penalty, fit.point["cond_var"].sum()
        return float(entropy.path_e_star(cost, cond_var, fit.ends[0], fit.knee.sum(), fit.ends[1]))

    @property
    def signal_params(self) -> pd.Series:
        """The weights with which the user best anticipates a prediction from their signal."""
        pairs = zip(self._fit.users, self._fit.design.signals)
        found = [pd.Series(user["params"], signal.names, copy=True) for user, signal in pairs]
        return found[0] if len(found) == 1 else pd.concat(found, keys=self._users)

    @property
    def signal_r2(self) -> Any:
        """The share of the predictions' variance that the signal accounts for."""
        return self._each(user["r2"] for user in self._fit.users)

    @property
    def df_effective(self) -> float:
        """The trace of the hat matrix; NaN where the fit is no smooth function of the response."""
        return self._fit.df_effective

    @property
    def entropy_bounds(self) -> EntropyBounds:
        """The bound, plain ERM's entropy, a bound under any distribution, and an interval for the population."""
        fit = self._fit
        return EntropyBounds(
            bound=self.eta,
            knee=self._each(entropy.entropy(fit.knee)),
            differential=self._each(entropy.entropy(2 * math.pi * math.e * fit.point["cond_var"])),
            corrected=self._each(user["corrected"] for user in fit.users),
            conf_int=self._each(tuple(user["conf_int"]) for user in fit.users),
        )

    @property
    def kkt(self) -> KKT:
        """The certificate of optimality."""
        fields = self._fit.kkt
        return KKT(**fields | {"constraints": tuple(Constraint(*row) for row in fields["constraints"])})

    @property
    def risk_curve(self) -> GaussianRiskCurve | None:
        """The Gaussian curve of squared loss at this sample's moments; None for a family, or for hinge loss."""
        return self._fit.curve and restore_curve(self._fit.curve)

    @property
    def rsquared(self) -> float:
        """One less the risk over that of the best constant. For a family, the share of deviance explained."""
        return 1 - self.risk / self._fit.null_risk if self._fit.null_risk else np.nan
