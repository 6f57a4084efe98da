"""The condition with parameters: comparisons that must hold together for some value of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eermstat.errors import EERMError
from eermstat.rules.language.cells import Cells, Floats, Mask
from eermstat.rules.language.conditions import COMPARE, Condition, Terms, inequality
from eermstat.rules.language.exact import Halfspace, cancelling, decimal
from eermstat.rules.language.spelling import spell_name, spell_number

MAX_PARAMETERS = 50
MAX_BOUNDS = 200
LARGEST = Fraction(np.finfo(float).max)


def _spell_fraction(value: Fraction) -> str:
    if value <= LARGEST and decimal(float(value)) == value:
        return spell_number(float(value))
    return f"{value.numerator}/{value.denominator}"


def _spell_sum(terms: Iterable[tuple[str | None, Fraction]]) -> str:
    """A term with no name is the constant."""
    text = ""
    for name, factor in terms:
        number = _spell_fraction(abs(factor))
        text += (" - " if text else "-") if factor < 0 else (" + " if text else "")
        text += number if name is None else ("" if number == "1" else f"{number} * ") + spell_name(name)
    return text or "0"


class Bound(NamedTuple):
    """``terms op value + slopes . parameters``. With no terms it limits the parameters alone."""

    terms: Terms
    op: str
    value: Fraction
    slopes: tuple[Fraction, ...]
    missing: bool = False

    @property
    def sign(self) -> int:
        return 1 if self.op[0] == "<" else -1

    def spell(self, parameters: tuple[str, ...]) -> str:
        moving = [(name, slope) for name, slope in zip(parameters, self.slopes) if slope]
        constant = [(None, self.value)] if self.value else []
        if self.terms:
            left, right = [(name, decimal(factor)) for name, factor in self.terms], [*constant, *moving]
        else:
            left, right = [(name, -slope) for name, slope in moving], [*constant]
        text = f"{_spell_sum(left)} {self.op} {_spell_sum(right)}"
        return f"({text} or missing)" if self.missing else text

    def excess(self, cells: Cells) -> Floats:
        """The left-hand side, turned to face an upper bound. A gap is an infinity that passes or fails."""
        total = self.sign * inequality(self.terms, self.op, 0).total(cells)
        return np.where(np.isnan(total), -np.inf if self.missing else np.inf, total)


def _within(face: Halfspace, sides: dict[int, Floats], rows: Mask) -> Mask:
    """Which of ``rows`` lie in the face. Floating point decides, except where it comes too close to tell."""
    met = rows.copy()
    if not face.weights:
        return met & (face.bound > 0 if face.strict else face.bound >= 0)
    values = np.array([sides[i] for i in face.weights])
    weights = np.array([float(weight) for weight in face.weights.values()])
    bound = float(min(max(face.bound, -LARGEST), LARGEST))
    asked = rows & np.isfinite(values).all(axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        slack = bound - weights @ values
        close = asked & ~(np.abs(slack) > 1e-12 * (weights @ np.abs(values) + abs(bound)) + 1e-300)
    met[asked] = slack[asked] > 0
    distinct, position = np.unique(values[:, close].T, axis=0, return_inverse=True)
    sums = [sum(w * decimal(v) for w, v in zip(face.weights.values(), row)) for row in distinct]
    compare = COMPARE["<" if face.strict else "<="]
    met[close] = np.array([compare(total, face.bound) for total in sums], dtype=bool)[position.ravel()]
    return met


@dataclass(frozen=True, repr=False)
class Family(Condition):
    """Comparisons whose thresholds move together. It holds if some value of the parameters meets them all.

    `generalize` and `parse` make one. Its size counts every mention of a column or a parameter.

    Examples
    --------
    >>> from eermstat import rules
    >>> rules.parse("for some a: x <= a and y <= 5 - a and 2 <= a <= 3").conditions
    (<Family (for some a: x <= a and y <= 5 - a and 2 <= a <= 3)>,)
    """

    parameters: tuple[str, ...]
    bounds: tuple[Bound, ...]

    def __post_init__(self) -> None:
        if len(self.parameters) > MAX_PARAMETERS or len(self.bounds) > MAX_BOUNDS:
            raise EERMError(
                f"the condition has {len(self.parameters)} parameters and {len(self.bounds)} comparisons, "
                f"and the limits are {MAX_PARAMETERS} and {MAX_BOUNDS}."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for bound in self.bounds for name, _ in bound.terms))

    @property
    def size(self) -> int:
        return sum(len(bound.terms) + sum(map(bool, bound.slopes)) for bound in self.bounds)

    @cached_property
    def faces(self) -> list[Halfspace]:
        """The condition without its parameters: limits on sums of `Bound.excess`, keyed by position."""
        faces = []
        for ray in cancelling([[bound.sign * slope for slope in bound.slopes] for bound in self.bounds]):
            used = {i: self.bounds[i] for i, times in enumerate(ray) if times}
            scale = max((ray[i] for i, bound in used.items() if bound.terms), default=1)
            weights = {i: Fraction(ray[i], scale) for i, bound in used.items() if bound.terms}
            limit = sum(Fraction(ray[i], scale) * bound.sign * bound.value for i, bound in used.items())
            faces.append(Halfspace(weights, Fraction(limit), any(len(b.op) == 1 for b in used.values())))
        return faces

    def holds(self, cells: Cells) -> Mask:
        sides = {i: bound.excess(cells) for i, bound in enumerate(self.bounds) if bound.terms}
        met = np.ones(len(cells), dtype=bool)
        for side in sides.values():
            met &= side < np.inf
        for face in self.faces:
            met = _within(face, sides, met)
        return met

    def __str__(self) -> str:
        parts: list[str] = []
        for before, bound in zip((None, *self.bounds), self.bounds):
            text = bound.spell(self.parameters)
            same = before and not before.terms and not bound.terms and before.slopes == bound.slopes
            if before and same and before.sign < 0 < bound.sign:
                low = _spell_sum([(None, before.value)])
                parts[-1] = f"{low} {before.op.replace('>', '<')} {text}"
            else:
                parts.append(text)
        return f"(for some {', '.join(map(spell_name, self.parameters))}: {' and '.join(parts)})"
