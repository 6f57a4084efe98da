"""The distinct variables of a formula, numbered, and the part that each plays.

A variable that is written in several places, such as a feature that is also in the signal, gets one number. It is
then learned once, evaluated once, and makes one set of columns.
"""

import math
import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eermstat.errors import DataError, EERMError
from eermstat.formula.evaluate.binding import Binder
from eermstat.formula.evaluate.expressions import Expression
from eermstat.formula.evaluate.matching import match
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.limits import check_width
from eermstat.formula.parse.formula import Formula
from eermstat.formula.parse.syntax import SyntaxNode
from eermstat.formula.parse.terms import Side
from eermstat.inputs.frames import Header, is_dask
from eermstat.inputs.memory import check_memory
from eermstat.inputs.refusals import Refusals


@dataclass(frozen=True)
class Roles:
    """The columns that are named by an argument of the model, and not in its formula."""

    weights: Hashable | None = None
    groups: Any = None  # one name, or two for two-way clusters
    freq_weights: Hashable | None = None
    exposure: Hashable | None = None

    def checked_names(self, header: Header) -> list[str]:
        """The names of these columns, each of which the data must have."""
        given = [(role, name) for role, name in vars(self).items() if name is not None and role != "groups"]
        given += [("groups", name) for name in self.clusters]
        for role, name in given:
            if not isinstance(name, str | int | np.integer):
                raise EERMError(f"{role} must be the name of a column, not a {type(name).__name__}")
            if str(name) not in header.labels:
                raise DataError(f"{role}: {header.lacks(str(name))}")
        return [str(name) for _, name in given]

    @property
    def clusters(self) -> tuple[Hashable, ...]:
        """The columns of cluster labels."""
        if not isinstance(self.groups, list | tuple):
            return () if self.groups is None else (self.groups,)
        if not 1 <= len(self.groups) <= 2:
            raise EERMError(
                f"groups must be the name of a column, or two names for two ways; got {len(self.groups):,} values"
            )
        return tuple(self.groups)


class Catalogue:
    """Binds each variable of a formula.

    Attributes
    ----------
    variables : list of Variable
    response, offset, exposure : int
        Places in ``variables``. The last two are None if there is none. The offset includes the exposure's log.
    weights : tuple of int
        The variables whose product is a row's weight: the user's column, and a binomial's trials.
    frequency : int or None
        Of these, the one that says how many cases a row stands for.
    refusals : Refusals
        The variables whose transforms could not learn. They have a number, and must not be evaluated.
    trials : bool
        Whether the response was written ``cbind(successes, failures)``.
    survival : tuple of int
        For a response ``Surv(time, event)``, the event's variable, and then the stratum's if there are strata.
    entry : int or None
        For a response ``Surv(start, stop, event)``, the start's variable.
    """

    def __init__(self, formula: Formula, binder: Binder, roles: Roles, classes: bool = False) -> None:
        _check_size(formula, binder)
        self.formula, self.roles, self._binder = formula, roles, binder
        self.variables: list[Variable] = []
        self.weights: tuple[int, ...] = ()
        self.refusals = Refusals()
        self._numbers: dict[Any, int] = {}
        self.gappy: set[int] = set()  # the variables of signals that have gaps in the used rows
        self._copies: dict[tuple[Side, int], int] = {}  # a side's own copies of such variables
        self._flags: dict[int, int] = {}  # for an imputed variable, the one that marks its gaps
        self._terms: dict[Side, list[tuple[int, ...]]] = {}  # made anew after a change to either of those
        self.trials = formula.response.is_call("cbind")
        self.survival: tuple[int, ...] = ()
        features = formula.features
        self.entry: int | None = None
        self._strata = [node.key() for node in features.used_variables() if node.is_call("strata")]
        self.response = self._response(formula.response, classes)
        for side in formula.sides:
            self._add_side(side)
        self.frequency = None
        if roles.freq_weights is not None:
            self.frequency = self._add(str(roles.freq_weights), Expression("column", str(roles.freq_weights)))
            self.weights += (self.frequency,)
        self.offset = self._offset(formula.features.offsets)
        self.exposure: int | None = None
        if roles.exposure is not None:
            self._add_exposure(str(roles.exposure))
        if roles.weights is not None:
            self.weights += (self._add(str(roles.weights), Expression("column", str(roles.weights))),)

    def terms(self, side: Side) -> list[tuple[int, ...]]:
        """Each term of a side, after the known ones, as the numbers of its variables. The intercept has none."""
        if side not in self._terms:
            self._terms[side] = self._numbered_terms(side)
        return self._terms[side]

    def _numbered_terms(self, side: Side) -> list[tuple[int, ...]]:
        strata = {(key,) for key in self._strata} if side is self.formula.features else set()
        known = self.formula.known
        distinct: dict[frozenset[Any], tuple[Any, ...]] = {}
        for term in (*(known.terms if known else ()), *side.terms):
            distinct.setdefault(frozenset(term), term)
        terms = [
            tuple(self._numbers[key] for key in term) for term in distinct.values() if term not in strata
        ]
        if self._copies:
            terms = [tuple(self._copies.get((side, number), number) for number in term) for term in terms]
        flags = (self._flags[number] for term in terms for number in term if number in self._flags)
        terms = list(dict.fromkeys([*terms, *((flag,) for flag in flags)]))
        return [(), *terms] if (self.formula.features if side is known else side).intercept else terms

    def features(self) -> set[int]:
        """The variables of the features and of the known terms."""
        return set().union(*self.terms(self.formula.features)) - {self.response}

    def add_flag(self, number: int, name: str, expression: Expression) -> None:
        """Have a variable that marks the gaps of the variable ``number`` join each side that has that one."""
        names = [variable.name for variable in self.variables]
        self._flags[number] = names.index(name) if name in names else self._add(name, expression)
        self._terms.clear()

    def only_known(self) -> list[tuple[int, ...]]:
        """The known terms that are not also written among the features."""
        written = set(map(frozenset, self.formula.features.terms))
        terms = self.formula.known.terms if self.formula.known else []
        return [tuple(self._numbers[key] for key in term) for term in terms if frozenset(term) not in written]

    def ratings(self) -> tuple[tuple[int, ...], ...]:
        """For each user, the variables of their signal that the risk does not need."""
        needed = {self.response, self.offset, self.entry, *self.survival, *self.features()}
        return tuple(tuple(set().union(*self.terms(side)) - needed) for side in self.formula.signals)

    def note_gaps(self, gaps: Collection[int]) -> list[int]:
        """Note the signals' variables that are among ``gaps``, and return those of which a copy was added.

        Each user's gaps are filled in apart from the others', so users who share such a variable get one each.
        """
        copied = []
        for side, own in zip(self.formula.signals, self.ratings()):
            for number in sorted(set(own).intersection(gaps)):
                if number in self.gappy:
                    self._copies[side, number] = self._add(*self.variables[number][:2])
                    self._terms.clear()
                    copied.append(number)
                self.gappy.add(self._copies.get((side, number), number))
        return copied

    def _add_exposure(self, name: str) -> None:
        column = Expression("column", name)
        self.exposure, label, log = (
            self._add(name, column),
            f"log({name})",
            Expression("call", "log", [column]),
        )
        if self.offset is not None:
            other = self.variables[self.offset]
            if name in other.expression.columns():
                raise EERMError(
                    f"exposure={name!r} adds log({name}) to the offset; take it out of the formula"
                )
            label, log = f"{other.name} + {label}", Expression("chain", ("+",), [other.expression, log])
        self.offset = self._add(label, log)

    def _add(self, name: str, expression: Expression) -> int:
        self.variables.append(Variable(name, expression))
        return len(self.variables) - 1

    def _number(self, node: SyntaxNode) -> int:
        if (key := node.key()) not in self._numbers:
            expression = Expression("constant", None)  # stands for a variable that is refused
            with self.refusals.about(_spelling(node)):
                expression = self._binder.variable(node)
            self._numbers[key] = self._add(_spelling(node), expression)
        return self._numbers[key]

    def _response(self, node: SyntaxNode, classes: bool) -> int:
        if self.trials:
            return self._counts(node)
        if node.is_call("Surv"):
            return self._times(node)
        if classes:
            return self._add(_spelling(node), Expression("call", "classes", [self._binder.variable(node)]))
        return self._number(node)

    def _times(self, node: SyntaxNode) -> int:
        """The time is the response. The event, the stratum and the time of entry go beside it."""
        start, time, event = _survival_parts(node)
        ending = self._binder.variable(time) if event is None else self._time(time)
        if event is None:
            happened = Expression("call", "observed", [ending])
        else:
            learned = event._replace(kind="call", value="as.event", parts=(event,), keywords=(None,))
            happened = self._binder.variable(learned)
        self.survival = (self._add(_spelling(event or time), happened),)
        if strata := [self.formula.features.variables[key] for key in self._strata]:
            parts = tuple(part for each in strata for part in each.parts)
            self.survival += (self._number(strata[0]._replace(parts=parts, keywords=(None,) * len(parts))),)
        if start is not None:
            self.entry = self._add(_spelling(start), Expression("call", "entry", [self._time(start), ending]))
        arguments = [ending, happened] if ending.is_constant else [ending]
        return self._add(_spelling(node), Expression("call", "duration", arguments))

    def _time(self, node: SyntaxNode) -> Expression:
        """It may be one number for all rows."""
        return Expression("constant", node.value) if node.kind == "literal" else self._binder.variable(node)

    def _counts(self, node: SyntaxNode) -> int:
        """Successes and failures become a share of successes, weighted by the number of trials."""
        if len(node.parts) != 2:
            raise node.error("a binomial response is written cbind(successes, failures)")
        counts = list(map(self._binder.variable, node.parts))
        share = self._add(_spelling(node), Expression("call", "success share", counts))
        self.weights += (self._add(_spelling(node), Expression("call", "trial count", counts)),)
        return share

    def _add_side(self, side: Side) -> None:
        for node in side.used_variables():
            self._number(node)
        for key, node in side.variables.items():
            if key not in self._numbers and node.kind == "name":
                self._binder.variable(node)  # a misspelt name after a minus would leave the real column in

    def _offset(self, nodes: list[SyntaxNode]) -> int | None:
        if not nodes:
            return None
        if len(nodes) == 1 and nodes[0].parts[0].key() in self._numbers:
            return self._number(nodes[0].parts[0])
        parts = [self._binder.variable(node.parts[0]) for node in nodes]
        total = Expression("chain", ("+",) * (len(parts) - 1), parts)
        return self._add(" + ".join(map(_spelling, nodes)), total)


def _survival_parts(node: SyntaxNode) -> tuple[SyntaxNode | None, SyntaxNode, SyntaxNode | None]:
    """The start, the time and the event, from R's arguments."""
    found, _ = match(node, lambda time, time2=None, event=None, type=None: None)
    *parts, kind = (None if each.kind == "literal" and each.value is None else each for each in found)
    given = [each for each in parts if each is not None]
    if kind is not None and kind.value != ("counting" if len(given) == 3 else "right"):
        raise kind.error(
            'a survival response is Surv(time, event), whose type is "right", or Surv(start, stop, event), whose type '
            'is "counting". Times that are censored on the left or in an interval are not supported'
        )
    if len(given) == 3:
        return given[0], given[1], given[2]
    return None, found[0], given[1] if given[1:] else None


def _check_size(formula: Formula, binder: Binder) -> None:
    """Refuse a formula that makes too many columns, or too many numbers to hold, before anything is learned."""
    computed: dict[Any, int] = {}
    for side in formula.sides:
        widths = {key: binder.least_width(node) for key, node in side.variables.items() if node.parts}
        check_width(sum(math.prod(widths.get(key, 1) for key in term) for term in side.terms), "these terms")
        computed |= {key: widths[key] for term in side.terms for key in term if key in widths}
    if computed and not is_dask(data := binder.header.frame):
        what = f"the {sum(computed.values()):,} columns that the formula computes for {len(data):,} rows"
        advice = "Use fewer or smaller bases, or pass a Dask frame, which is computed a partition at a time"
        check_memory(sum(computed.values()) * len(data), what, advice)


def _spelling(node: SyntaxNode) -> str:
    """A variable's name: as the user wrote it, on one line, and with no backticks round a lone column."""
    if node.kind == "name" and not node.text.startswith("Q("):
        return node.value
    return re.sub(r"\s*\n\s*", " ", node.text)
