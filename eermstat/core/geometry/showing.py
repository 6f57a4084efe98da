"""Which inputs to show a user: one at a time, the one that lowers a fit's conditional variance the most.

An input that is shown joins every signal, with all the columns that can then be worked out. The choice needs only the
moments.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.geometry.canonical import Geometry, Layout, UserGeometry
from eermstat.core.geometry.span import IN_SPAN

NO_GAIN = 1e-12  # a smaller share of the conditional variance is rounding


class InputTerm(NamedTuple):
    """Some ``columns`` of Z, which a user can work out once they are shown all these ``inputs``."""

    inputs: tuple[Hashable, ...]
    columns: Index


class ShownInputs(NamedTuple):
    """Inputs in the order of their choice, and each user's V of the same fit once they are shown them."""

    inputs: tuple[Hashable, ...]
    cond_var: Vector


@dataclass(frozen=True)
class Showing:
    """The ``terms`` that inputs can reveal to users with these ``signals``.

    If the rows are to choose the inputs, ``count`` says how many, so that a fold chooses its own.
    """

    terms: Sequence[InputTerm]
    signals: tuple[Index, ...]
    count: int | None = None

    def layout(self, layout: Layout, inputs: Iterable[Hashable]) -> Layout:
        columns = [term.columns for term in revealed(self.terms, inputs)]
        joined = (np.concatenate([signal, *columns]).tolist() for signal in self.signals)
        return replace(layout, signals=tuple(np.array(list(dict.fromkeys(each))) for each in joined))


def revealed(terms: Sequence[InputTerm], inputs: Iterable[Hashable]) -> list[InputTerm]:
    """The terms that a user who is shown these inputs can work out."""
    shown = set(inputs)
    return [term for term in terms if term.inputs and shown.issuperset(term.inputs)]


def best_to_show(geometry: Geometry, v: Vector, terms: Sequence[InputTerm], count: int) -> ShownInputs:
    """At most ``count`` inputs for the fit ``v``; fewer if no more would help."""
    users = [_Unexplained(user, v * (geometry.opacity > 0)) for user in geometry.signals]
    least = NO_GAIN * sum(user.cond_var for user in users)
    shown: list[Hashable] = []
    while candidates := _candidates(terms, shown, count - len(shown)):
        gains = np.sum([user.gains(list(candidates.values())) for user in users], axis=0)
        best = int(np.argmax(gains / [len(inputs) for inputs in candidates]))
        if gains[best] <= least:
            break
        shown += list(candidates)[best]
        for user in users:
            user.show(np.concatenate([term.columns for term in revealed(terms, shown)]))
    cond_var = np.array([user.cond_var for user in users])
    return ShownInputs(tuple(shown), np.where(cond_var > least, cond_var, 0.0))


def _candidates(
    terms: Sequence[InputTerm], shown: Sequence[Hashable], room: int
) -> dict[tuple[Hashable, ...], list[int]]:
    """The inputs that some term still lacks, usually one, and the columns that they would reveal."""
    lacking: dict[tuple[Hashable, ...], list[int]] = defaultdict(list)
    for term in terms:
        lacking[tuple(name for name in term.inputs if name not in shown)] += term.columns.tolist()
    found = {inputs: columns for inputs, columns in lacking.items() if 0 < len(inputs) <= room}
    for inputs in [inputs for inputs in found if len(inputs) > 1]:
        found[inputs] = found[inputs] + [column for name in inputs for column in found.get((name,), [])]
    return found


class _Unexplained:
    """What one user's signal leaves of the predictions, and of every column of Z scaled to unit length."""

    def __init__(self, user: UserGeometry, v: Vector) -> None:
        lengths = np.linalg.norm(user.factor, axis=0)
        self._columns = user.factor / np.where(lengths > 0, lengths, 1.0)
        self._surprise = (user.basis @ v).reshape(len(user.factor), -1)
        self._remove(user.span.basis)

    @property
    def cond_var(self) -> float:
        return float(np.square(self._surprise).sum())

    def gains(self, candidates: Sequence[list[int]]) -> Vector:
        """By how much each set of columns would lower V."""
        squares = np.square(self._columns).sum(axis=0)
        alone = np.square(self._surprise.T @ self._columns).sum(axis=0)
        alone /= np.where(squares > IN_SPAN**2, squares, np.inf)
        return np.array(
            [
                alone[columns[0]]
                if len(columns) == 1
                else np.square(self._surprise.T @ self._basis(columns)).sum()
                for columns in candidates
            ]
        )

    def show(self, columns: Index) -> None:
        self._remove(self._basis(columns))

    def _basis(self, columns: Index | list[int]) -> Matrix:
        left, singular, _ = np.linalg.svd(self._columns[:, columns], full_matrices=False)
        return left[:, singular > IN_SPAN]

    def _remove(self, basis: Matrix) -> None:
        self._columns = self._columns - basis @ (basis.T @ self._columns)
        self._surprise = self._surprise - basis @ (basis.T @ self._surprise)
