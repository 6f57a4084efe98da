"""The condition with parameters: comparisons that must hold together for some value of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eermstat.errors import EERMError
from eermstat.rules.language.cells import Cells, Floats, Mask
from eermstat.rules.language.conditions.base import Atom, Condition, Labels, SqlWriter
from eermstat.rules.language.conditions.inequalities import (
    COMPARE,
    MIRROR,
    Linear,
    Terms,
    inequality,
    renamed_terms,
)
from eermstat.rules.language.conditions.levels import Missing
from eermstat.rules.language.exact import Halfspace, cancelling, decimal
from eermstat.rules.language.spelling import spell_name, spell_number
from eermstat.rules.language.tokens import Tokens

MAX_PARAMETERS = 50
MAX_BOUNDS = 200
MAX_BITS = 1_000
LARGEST = Fraction(np.finfo(float).max)

Coefficients = dict[str | None, Fraction]  # None names the constant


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
            left = [(name, decimal(factor)) for name, factor in self.terms]
            right = [*constant, *moving]
        else:
            left = [(name, -slope) for name, slope in moving]
            right = [*constant]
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
    tabular = True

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

    def _required(self) -> list[Missing]:
        names = (name for bound in self.bounds if not bound.missing for name, _ in bound.terms)
        return [Missing(name, negated=True) for name in names]

    def _halfspaces(self) -> list[Halfspace]:
        """The `faces`, in terms of the columns."""
        found = []
        for face in self.faces:
            terms = [
                (name, weight * self.bounds[i].sign * decimal(factor))
                for i, weight in face.weights.items()
                for name, factor in self.bounds[i].terms
            ]
            found.append(Halfspace.of(terms, "<" if face.strict else "<=", face.bound, missing=True))
        return found

    def atoms(self) -> list[Atom]:
        return [*self._required(), *self._halfspaces()]

    def renamed(self, labels: Labels) -> Self:
        return replace(
            self, bounds=tuple(b._replace(terms=renamed_terms(b.terms, labels)) for b in self.bounds)
        )

    def sql(self, writer: SqlWriter) -> str:
        tests = [known.sql(writer) for known in self._required()]
        for half in self._halfspaces():
            terms = tuple((name, float(weight)) for name, weight in half.weights.items())
            tests.append(Linear(terms, "<" if half.strict else "<=", float(half.bound), True).sql(writer))
        return " AND ".join(tests) or "1 = 1"

    @classmethod
    def parse(cls, tokens: Tokens) -> list[Condition]:
        """As in ``for some a: x <= a and y <= 5 - a and 2 <= a <= 3``."""
        if not tokens.take_phrase("for", "some"):
            return []
        parameters: list[str] = []
        while not parameters or tokens.need(",", ":") == ",":
            parameters.append(tokens.name())
            if len(set(parameters)) < len(parameters) or len(parameters) > MAX_PARAMETERS:
                tokens.fail(f"at most {MAX_PARAMETERS} parameters, each with its own name")
        bounds: list[Bound] = []
        while not bounds or tokens.take("and", ","):
            bounds += _parse_comparison(tokens, parameters)
            if len(bounds) > MAX_BOUNDS:
                tokens.fail(f"at most {MAX_BOUNDS} comparisons that share parameters")
        if not any(bound.terms for bound in bounds):
            tokens.fail("a comparison of a column with the parameters")
        return [cls(tuple(parameters), tuple(bounds))]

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


def _writable(tokens: Tokens, value: Fraction) -> Fraction:
    """``value``, if it will print as text that can be read again."""
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > MAX_BITS or abs(value) > LARGEST:
        tokens.fail("numbers of at most 300 digits")
    return value


def _parse_sum(tokens: Tokens) -> Coefficients:
    total: Coefficients = {}
    while (sign := tokens.take("+", "-")) or not total:
        factor = Fraction(-1 if sign == "-" else 1)
        name = None
        if tokens.next.kind != "number":
            name = tokens.name()
        else:
            factor *= decimal(tokens.number())
            if tokens.take("/"):
                factor /= decimal(tokens.number() or tokens.fail("a divisor other than 0"))
            if tokens.take("*") or tokens.next.kind in ("word", "name"):
                name = tokens.name()
        total[name] = _writable(tokens, total.get(name, 0) + factor)
    return total


def _bound(tokens: Tokens, left: Coefficients, op: str, right: Coefficients, parameters: list[str]) -> Bound:
    """The comparison with its columns on the left, or failing those its parameters."""
    ranks = [max(0 if n is None else 1 if n in parameters else 2 for n in side) for side in (left, right)]
    if ranks[0] < ranks[1]:
        left, op, right = right, op.translate(MIRROR), left
    net = {name: _writable(tokens, left.get(name, 0) - right.get(name, Fraction(0))) for name in left | right}
    columns = [name for name in net if name is not None and name not in parameters]
    slopes = tuple(-net.get(name, Fraction(0)) for name in parameters)
    return Bound(tuple((name, float(net[name])) for name in columns), op, -net.get(None, Fraction(0)), slopes)


def _parse_comparison(tokens: Tokens, parameters: list[str]) -> list[Bound]:
    bracketed = tokens.take("(")
    left = _parse_sum(tokens)
    op = tokens.need(*COMPARE)
    middle = _parse_sum(tokens)
    bounds = [_bound(tokens, left, op, middle, parameters)]
    if op := tokens.take(*COMPARE):
        bounds.append(_bound(tokens, middle, op, _parse_sum(tokens), parameters))
    missing = tokens.or_missing()
    if bracketed:
        tokens.need(")")
    return [bound._replace(missing=missing and bool(bound.terms)) for bound in bounds]
