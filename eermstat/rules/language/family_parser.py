"""The text of a condition with parameters: ``for some a: x <= a and y <= 5 - a and 2 <= a <= 3``."""

from fractions import Fraction

from eermstat.rules.language.conditions import COMPARE
from eermstat.rules.language.exact import decimal
from eermstat.rules.language.family import LARGEST, MAX_BOUNDS, MAX_PARAMETERS, Bound, Family
from eermstat.rules.language.tokens import Tokens

Coefficients = dict[str | None, Fraction]  # None names the constant
MAX_BITS = 1_000


def _writable(reader: Tokens, value: Fraction) -> Fraction:
    """``value``, if it will print as text that can be read again."""
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > MAX_BITS or abs(value) > LARGEST:
        reader.fail("numbers of at most 300 digits")
    return value


def _sum(reader: Tokens) -> Coefficients:
    total: Coefficients = {}
    while (sign := reader.take("+", "-")) or not total:
        factor, name = Fraction(-1 if sign == "-" else 1), None
        if reader.next.kind != "number":
            name = reader.name()
        else:
            factor *= decimal(reader.number())
            if reader.take("/"):
                factor /= decimal(reader.number() or reader.fail("a divisor other than 0"))
            if reader.take("*") or reader.next.kind in ("word", "name"):
                name = reader.name()
        total[name] = _writable(reader, total.get(name, 0) + factor)
    return total


def _bound(reader: Tokens, left: Coefficients, op: str, right: Coefficients, parameters: list[str]) -> Bound:
    """The comparison with its columns on the left, or failing those its parameters."""
    ranks = [max(0 if n is None else 1 if n in parameters else 2 for n in side) for side in (left, right)]
    if ranks[0] < ranks[1]:
        left, op, right = right, op.translate(str.maketrans("<>", "><")), left
    net = {name: _writable(reader, left.get(name, 0) - right.get(name, Fraction(0))) for name in left | right}
    columns = [name for name in net if name is not None and name not in parameters]
    slopes = tuple(-net.get(name, Fraction(0)) for name in parameters)
    return Bound(tuple((name, float(net[name])) for name in columns), op, -net.get(None, Fraction(0)), slopes)


def _comparison(reader: Tokens, parameters: list[str]) -> list[Bound]:
    bracketed = reader.take("(")
    left, op, middle = _sum(reader), reader.need(*COMPARE), _sum(reader)
    bounds = [_bound(reader, left, op, middle, parameters)]
    if op := reader.take(*COMPARE):
        bounds.append(_bound(reader, middle, op, _sum(reader), parameters))
    missing = reader.or_missing()
    if bracketed:
        reader.need(")")
    return [bound._replace(missing=missing and bool(bound.terms)) for bound in bounds]


def read_family(reader: Tokens) -> Family | None:
    """The condition that starts here, if it starts with ``for some``."""
    if [token.text for token in reader.tokens[reader.at : reader.at + 2]] != ["for", "some"]:
        return None
    reader.at += 2
    parameters: list[str] = []
    while not parameters or reader.need(",", ":") == ",":
        parameters.append(reader.name())
        if len(set(parameters)) < len(parameters) or len(parameters) > MAX_PARAMETERS:
            reader.fail(f"at most {MAX_PARAMETERS} parameters, each with its own name")
    bounds: list[Bound] = []
    while not bounds or reader.take("and", ","):
        bounds += _comparison(reader, parameters)
        if len(bounds) > MAX_BOUNDS:
            reader.fail(f"at most {MAX_BOUNDS} comparisons that share parameters")
    if not any(bound.terms for bound in bounds):
        reader.fail("a comparison of a column with the parameters")
    return Family(tuple(parameters), tuple(bounds))
