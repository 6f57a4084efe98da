"""What a fit does for one user, judged on new rows: the figures behind every sentence about their signal."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from eermstat.linear.fit.record import Fit

# A signal counts as more than noise below this p-value. At 5%, one noise signal in twenty would be praised.
NOISE_LEVEL = 0.01
# Following has helped if the surprise falls by the first share, and has gained nothing below the second.
WORTHWHILE = 0.05
NEGLIGIBLE = 0.001


class Verdict(Enum):
    NOISE = auto()  # the signal says no more of the predictions than random numbers would
    NO_GAIN = auto()
    BARELY = auto()
    HELPS = auto()
    EXACT = auto()  # the predictions are a function of the signal
    UNJUDGED = auto()  # nothing was traded, or there is no plain ERM to compare with


@dataclass(frozen=True)
class UserAccount:
    """The figures of the user at position ``at``. A *surprise* is their typical error over the predictions' spread."""

    fit: Fit
    at: int

    @property
    def name(self) -> str:
        return self.fit.user_names[self.at]

    @property
    def error(self) -> float:
        """The typical error of their guess at the linear predictor, on new rows."""
        return float(np.exp(self.fit.new_rows[self.at].estimate))

    @property
    def training_error(self) -> float:
        return float(np.sqrt(self.fit.point.cond_var[self.at]))

    @property
    def erm(self) -> "UserAccount | None":
        """Their account of plain ERM, if that is another fit and a fair yardstick.

        Where it predicts a level exactly, its entropy leaves that level out, and may be lower for that reason alone.
        """
        fit = self.fit
        if fit.erm is None or fit.is_plain_erm:
            return None
        on_other_rows = fit.erm.infinite_weights and fit.point.set_aside is None
        if on_other_rows and fit.knee[self.at] <= fit.point.cond_var[self.at]:
            return None
        return UserAccount(fit.erm, self.at)

    @cached_property
    def following(self) -> float:
        """`Fit.following` on new rows: the fall in their entropy, less the part that flatter predictions buy.

        New rows cannot show more than the rows that were fitted, so any excess is noise and is cut off.
        """
        fit = self.fit
        training = float(fit.following[self.at])
        if fit.erm is None or fit.is_plain_erm or np.isinf(fit.flattening[self.at]):
            return training
        with np.errstate(invalid="ignore"):
            fall = np.subtract(fit.erm.new_rows[self.at].estimate, fit.new_rows[self.at].estimate)
        return training if np.isnan(fall) else float(np.minimum(fall - fit.flattening[self.at], training))

    @property
    def less_surprise(self) -> float:
        """The share by which the surprise on new rows is below plain ERM's."""
        return float(-np.expm1(-self.following))

    @property
    def flatter(self) -> float:
        """The share by which the predictions' spread is below plain ERM's."""
        return float(-np.expm1(-self.fit.flattening[self.at]))

    @property
    def noise_p(self) -> float:
        """The chance that random numbers would account for as much of plain ERM's predictions as the signal does."""
        return float(self.fit.noise_p[self.at])

    @cached_property
    def verdict(self) -> Verdict:
        if self.noise_p > NOISE_LEVEL and not self._is_clearly_followed:
            return Verdict.NOISE
        if self.fit.is_plain_erm or np.isnan(self.following):
            return Verdict.UNJUDGED
        if self.following == np.inf:
            return Verdict.EXACT
        if self.less_surprise >= WORTHWHILE:
            return Verdict.HELPS
        return Verdict.BARELY if self.less_surprise >= NEGLIGIBLE else Verdict.NO_GAIN

    @property
    def _is_clearly_followed(self) -> bool:
        """A signal that plain ERM ignores can still be followed. The two intervals on new rows must then lie apart."""
        fit = self.fit
        if fit.erm is None or self.less_surprise < WORTHWHILE:
            return False
        return bool(fit.new_rows[self.at].high + fit.flattening[self.at] < fit.erm.new_rows[self.at].low)


def accounts(fit: Fit) -> list[UserAccount]:
    return [UserAccount(fit, at) for at in range(len(fit.user_names))]
