"""What a rule can conclude, beside a plain label: an amount to add, or a range of values."""

from dataclasses import dataclass

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.language.spelling import spell_level, spell_number

MAX_POINTS = 1_000


@dataclass(frozen=True)
class Effect:
    """An amount that a regression rule adds to the prediction.

    Examples
    --------
    >>> print(Effect(-2.5))
    add -2.5
    """

    amount: float

    def __float__(self) -> float:
        return float(self.amount)

    def __str__(self) -> str:
        return f"add {spell_number(self.amount)}"


@dataclass(frozen=True)
class Points(Effect):
    """The whole number that a rule of a card adds to the total.

    Examples
    --------
    >>> print(Points(3))
    3 points
    """

    amount: int

    def __post_init__(self) -> None:
        if not abs(self.amount) <= MAX_POINTS or self.amount % 1:
            raise EERMError(
                f"points are whole numbers of at most {MAX_POINTS:,} in size; got {self.amount!r}."
            )
        object.__setattr__(self, "amount", int(self.amount))

    def __str__(self) -> str:
        return f"{self.amount} {'point' if abs(self.amount) == 1 else 'points'}"


@dataclass(frozen=True)
class Band:
    """A numeric outcome from ``low`` up to, but not including, ``high``.

    Examples
    --------
    >>> print(Band(10, 20))
    [10, 20)
    """

    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value < self.high

    def __str__(self) -> str:
        return f"[{spell_number(self.low)}, {spell_number(self.high)})"


Outcome = Level | Effect | Band


def spell_outcome(outcome: Outcome) -> str:
    return str(outcome) if isinstance(outcome, Effect | Band) else spell_level(outcome)
