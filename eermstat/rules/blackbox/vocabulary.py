"""The conditions that a search builds rules from, each with the set of rows that meet it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eermstat.rules.blackbox.bitsets import Bits
from eermstat.rules.language.cells import Ints
from eermstat.rules.language.conditions import Condition


class Conjunct(NamedTuple):
    """A condition, and the rows that meet it."""

    condition: Condition
    bits: Bits


@dataclass(frozen=True)
class Vocabulary:
    """Candidate conditions, their sizes, and a bitset for each."""

    conditions: Sequence[Condition]
    sizes: Ints
    bits: Bits

    def __getitem__(self, i: int) -> Conjunct:
        return Conjunct(self.conditions[i], self.bits[i])

    def only(self, chosen: Ints) -> "Vocabulary":
        return Vocabulary([self.conditions[i] for i in chosen], self.sizes[chosen], self.bits[chosen])
