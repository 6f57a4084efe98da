"""A formula read against a table's header: its sides, with ``.`` expanded, before any row is touched."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from eermstat.errors import EERMError
from eermstat.formula.parse.syntax import SyntaxNode, parse
from eermstat.formula.parse.terms import Side, calls_in, split
from eermstat.inputs.frames import Header
from eermstat.inputs.names import quote


@dataclass(frozen=True)
class Formula:
    """A formula's parts. ``columns`` are all that it may read, and ``left_out`` those that ``.`` passed over."""

    response: SyntaxNode
    features: Side
    signals: list[Side]
    columns: list[str]
    left_out: list[str]
    known: Side | None = None  # terms that join the features and every signal

    @property
    def sides(self) -> list[Side]:
        return [self.features, *self.signals, *([self.known] if self.known else [])]


def read_formula(text: str, header: Header, reserved: Iterable[str], known: Any = None) -> Formula:
    """Read ``text``. The ``reserved`` columns, of weights and groups, are no part of ``.``, nor are the ``known``."""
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
    aside = dict.fromkeys(reserved) | _named(calls_in(features, "offset", "strata", "cluster"), header)
    shown = None if known is None else _known_side(known, header, response)
    aside |= _named(shown.used_variables() if shown else (), header)
    free = [name for name in header.labels if name not in outcome and name not in aside]
    signals = [Side(node, free) for node in signal_nodes]
    rated = _named((v for signal in signals if not signal.has_dot for v in signal.used_variables()), header)
    side = Side(features, [name for name in free if name not in rated])

    if response.is_call("Surv"):
        side.intercept = True  # as in R, the baseline hazard takes its place, whatever is written
    elif strata := calls_in(features, "strata"):
        raise strata[0].error("strata belong to Cox's model, whose response is Surv(time, event)")
    for signal in signals:
        if signal.offsets:
            raise signal.offsets[0].error("an offset belongs with the features, left of the bar")
    for other in (*signals, *([shown] if shown else [])):
        if other.clusters:
            raise other.clusters[0].error("a cluster belongs with the features, left of the bar")
    for part in (side, *signals):
        if not part.terms and not part.intercept:
            raise part.node.error("this side has no terms and no intercept; write 1 for the intercept alone")
    if (response.key(),) in side.terms:
        raise side.variables[response.key()].error("the response cannot be one of its own features")

    used = _named([*side.used_variables(), *(shown.used_variables() if shown else ())], header)
    in_signals = _named((variable for signal in signals for variable in signal.used_variables()), header)
    columns = outcome | aside | used | in_signals
    passed_over = (rated | aside).keys() - used.keys() - outcome.keys() if side.has_dot else set()
    return Formula(
        response, side, signals, list(columns), [n for n in header.labels if n in passed_over], shown
    )


def _known_side(known: Any, header: Header, response: SyntaxNode) -> Side | None:
    """Terms as text, or a list of terms and column names."""
    if isinstance(known, list | tuple):
        known = (
            " + ".join(quote(str(each)) if str(each) in header.labels else str(each) for each in known) or "1"
        )
    if not isinstance(known, str):
        raise EERMError(f'known must be terms, as in known="arm + factor(id)"; got a {type(known).__name__}')
    node = parse(quote(known) if known in header.labels else known.strip().removeprefix("~"))
    if node.is_chain("~") or node.is_chain("|") or node.dots():
        raise node.error("known is a sum of terms that are written out, as in arm + factor(id)")
    side = Side(node)
    if side.offsets:
        raise side.offsets[0].error("an offset belongs with the features, left of the bar")
    if (response.key(),) in side.terms:
        raise side.variables[response.key()].error("the response cannot be a known term")
    return side if side.terms else None


def _named(nodes: Iterable[SyntaxNode], header: Header) -> dict[str, None]:
    """The columns that the nodes name, in order."""
    return {name: None for node in nodes for name in node.names() if name in header.labels}
