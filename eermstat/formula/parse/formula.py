"""A formula read against a table's header: its sides, with ``.`` expanded, before any row is touched."""

from collections.abc import Iterable
from dataclasses import dataclass

from eermstat.formula.parse.syntax import SyntaxNode, parse
from eermstat.formula.parse.terms import Side, calls_in, split
from eermstat.inputs.frames import Header


@dataclass(frozen=True)
class Formula:
    """A formula's parts. ``columns`` are all that it may read, and ``left_out`` those that ``.`` passed over."""

    response: SyntaxNode
    features: Side
    signals: list[Side]
    columns: list[str]
    left_out: list[str]


def read_formula(text: str, header: Header, reserved: Iterable[str]) -> Formula:
    """Read ``text``. The ``reserved`` columns, of weights and groups, are no part of ``.``."""
    tree = parse(text)
    response, features, signal_nodes = split(tree)
    if not signal_nodes:
        raise tree._replace(start=tree.end).error(
            "the formula has no user signal. Add a bar and what the user knows of each case, as in "
            "y ~ x1 + x2 | u; write | 1 for a user who knows nothing"
        )
    if response.is_chain("|"):
        raise response.error("the bar and the signal come after the features, as in y ~ x1 + x2 | u")

    # A dot stands for the columns that have no other role. Among the features, being in a signal is a role.
    outcome = _named([response], header)
    aside = dict.fromkeys(reserved) | _named(calls_in(features, "offset", "strata"), header)
    free = [name for name in header.labels if name not in outcome and name not in aside]
    signals = [Side(node, free) for node in signal_nodes]
    known = _named((v for signal in signals if not signal.has_dot for v in signal.used_variables()), header)
    side = Side(features, [name for name in free if name not in known])

    if response.is_call("Surv"):
        side.intercept = True  # as in R, the baseline hazard takes its place, whatever is written
    elif strata := calls_in(features, "strata"):
        raise strata[0].error("strata belong to Cox's model, whose response is Surv(time, event)")
    for signal in signals:
        if signal.offsets:
            raise signal.offsets[0].error("an offset belongs with the features, left of the bar")
    for part in (side, *signals):
        if not part.terms and not part.intercept:
            raise part.node.error("this side has no terms and no intercept; write 1 for the intercept alone")
    if (response.key(),) in side.terms:
        raise side.variables[response.key()].error("the response cannot be one of its own features")

    used = _named(side.used_variables(), header)
    in_signals = _named((variable for signal in signals for variable in signal.used_variables()), header)
    columns = outcome | aside | used | in_signals
    passed_over = (known | aside).keys() - used.keys() - outcome.keys() if side.has_dot else set()
    return Formula(response, side, signals, list(columns), [n for n in header.labels if n in passed_over])


def _named(nodes: Iterable[SyntaxNode], header: Header) -> dict[str, None]:
    """The columns that the nodes name, in order."""
    return {name: None for node in nodes for name in node.names() if name in header.labels}
