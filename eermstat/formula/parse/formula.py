"""A formula read against a table's header: its sides, with ``.`` expanded, before any row is touched."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from eermstat.formula.parse.syntax import SyntaxNode, parse
from eermstat.formula.parse.terms import Side, offsets_in, split
from eermstat.inputs.frames import Header


@dataclass(frozen=True)
class Formula:
    """``columns`` are those that it may read, and ``left_out`` those that ``.`` passed over."""

    response: SyntaxNode
    features: Side
    signals: list[Side]
    columns: list[str]
    left_out: list[str]


def read_formula(text: str, header: Header, reserved: Iterable[Hashable]) -> Formula:
    """Read ``text``. The ``reserved`` columns, of weights and groups, are no part of ``.``."""
    tree = parse(text)
    response, features, signal_nodes = split(tree)
    if not signal_nodes:
        raise tree._replace(start=tree.end).error(
            "the formula has no user signal. Add a bar and what the user knows of each case, as in "
            "y ~ x1 + x2 | u; write | 1 for a user who knows nothing"
        )
    if response.kind == "chain" and response.value[0] == "|":
        raise response.error("the bar and the signal come after the features, as in y ~ x1 + x2 | u")

    outcome = _named([response], header)
    aside = dict.fromkeys(map(str, reserved)) | _named(offsets_in(features), header)
    free = [name for name in header.labels if name not in outcome and name not in aside]
    signals = [Side(node, free) for node in signal_nodes]
    known = _named((node for signal in signals if not signal.has_dot for node in _in_terms(signal)), header)
    side = Side(features, [name for name in free if name not in known])

    for signal in signals:
        if signal.offsets:
            raise signal.offsets[0].error("an offset belongs with the features, left of the bar")
    for part in (side, *signals):
        if not part.terms and not part.intercept:
            raise part.node.error("this side has no terms and no intercept; write 1 for the intercept alone")
    if (response.key(),) in side.terms:
        raise side.variables[response.key()].error("the response cannot be one of its own features")

    used = _named(_in_terms(side), header)
    columns = (
        outcome | aside | used | _named((node for signal in signals for node in _in_terms(signal)), header)
    )
    passed_over = (known | aside).keys() - used.keys() - outcome.keys() if side.has_dot else set()
    return Formula(response, side, signals, list(columns), [n for n in header.labels if n in passed_over])


def _in_terms(side: Side) -> list[SyntaxNode]:
    return [side.variables[key] for key in dict.fromkeys(key for term in side.terms for key in term)]


def _named(nodes: Iterable[SyntaxNode], header: Header) -> dict[str, None]:
    """The columns that the nodes name, in order."""
    return {name: None for node in nodes for name in node.names() if name in header.labels}
