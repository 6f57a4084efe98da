"""The search for one rule: a `Vocabulary` and a `Goal` go in, and a conjunction of conditions comes out.

`grow` builds a conjunction by beam search, and `improve` edits one. Local rules, anchors, drivers and the
rules of a summary all use them, and differ only in their goals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eermstat.rules.blackbox.bitsets import Bits, count, pack
from eermstat.rules.blackbox.candidates import Score
from eermstat.rules.blackbox.vocabulary import Conjunct, Vocabulary
from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.language.conditions import Condition

STEPS = 63  # a real-valued worth is counted in this many steps
SAMPLE = 2_000  # the rows on which a large vocabulary is thinned
SHORTLIST = 32  # the conditions that each ranking keeps from that sample
EASY_SIZE = 4  # a rule of more conditions is hard to read
GOLDEN = 0.6180339887  # its multiples, modulo 1, spread as evenly as any can
PATIENCE = 2  # conditions that the beam adds in vain, before it stops

# With each condition added: a rule's value, its number of rows, and their worth.
Extensions = tuple[Floats, Ints, Floats]
Premise = tuple[Condition, ...]


def best_places(merits: Floats, n: int) -> list[tuple[int, ...]]:
    """The indices of the ``n`` highest merits, from the highest, as far as they are finite."""
    finite = np.flatnonzero(np.isfinite(merits))
    if len(finite) > n:
        finite = finite[merits.flat[finite] >= np.partition(merits.flat[finite], -n)[-n]]
    best = finite[np.argsort(-merits.flat[finite], kind="stable")[:n]]
    return list(zip(*(axis.tolist() for axis in np.unravel_index(best, merits.shape))))


def price(size: Any) -> Any:
    """What a rule's conditions cost. A long rule is hard to read, so those past the fourth cost more."""
    return size + 2 * (size > EASY_SIZE) * (size - EASY_SIZE)


@dataclass(frozen=True)
class Goal:
    """A rule is worth ``score(n, total) - charge * price(size)``, from the ``rows`` that it covers.

    A row's worth is ``least + step * k``, where ``planes`` holds the binary digits of k.
    """

    rows: Bits
    planes: Sequence[Bits]
    score: Score
    charge: float
    max_size: int
    least: float = 0.0
    step: float = 1.0
    either_sign: bool = False
    patience: int = PATIENCE  # while no rule has any value yet

    @staticmethod
    def digits(worth: Floats) -> tuple[list[Bits], float, float]:
        """The planes, least value and step that express ``worth`` to within a sixty-third of its range."""
        least = worth.min()
        step = np.ptp(worth) / STEPS or 1.0
        # An even dither keeps the rounding errors of a rule's many rows from adding up.
        dither = np.arange(len(worth)) * GOLDEN % 1
        k = np.minimum((worth - least) / step + dither, STEPS).astype(np.uint8)
        return [pack(k & (1 << digit) > 0) for digit in range(STEPS.bit_length())], least, step

    def tally(self, covers: Bits) -> tuple[Ints, Floats]:
        """The rows in each cover, and their total worth. The covers lie within ``rows``."""
        n = count(covers)
        k = sum(count(covers & plane) * 2.0**digit for digit, plane in enumerate(self.planes))
        return n, self.least * n + self.step * k

    def within(self, words: Ints | slice) -> "Goal":
        return replace(self, rows=self.rows[words], planes=[plane[words] for plane in self.planes])

    def cover(self, terms: Sequence[Conjunct]) -> Bits:
        covered = self.rows
        for term in terms:
            covered = covered & term.bits
        return covered

    def value(self, terms: Sequence[Conjunct]) -> float:
        return float(self.score(*self.tally(self.cover(terms)))) - self.charge * price(size(terms))

    def extend(self, terms: Sequence[Conjunct], vocabulary: Vocabulary) -> Extensions:
        """What the search learns from adding each condition to ``terms``."""
        return _screened(terms, vocabulary, self)


def size(terms: Sequence[Conjunct]) -> int:
    return sum(term.condition.size for term in terms)


def extensions(terms: Sequence[Conjunct], vocabulary: Vocabulary, goal: Goal) -> Extensions:
    """The value, rows and total worth of ``terms`` with each condition of the vocabulary added."""
    covered = goal.cover(terms)
    occupied = np.flatnonzero(covered)
    if 2 * len(occupied) < len(covered):
        n, total = goal.within(occupied).tally(vocabulary.bits.take(occupied, axis=1) & covered[occupied])
    else:
        n, total = goal.tally(vocabulary.bits & covered)
    sizes = size(terms) + vocabulary.sizes
    useful = (sizes <= goal.max_size) & (n > 0) & (n < count(covered))
    return np.where(useful, goal.score(n, total) - goal.charge * price(sizes), -np.inf), n, total


def _screened(terms: Sequence[Conjunct], vocabulary: Vocabulary, goal: Goal) -> Extensions:
    """`extensions`, where a large vocabulary is first thinned on a sample of the rows."""
    covered = goal.cover(terms)
    width = len(vocabulary.sizes)
    rows = int(count(covered))
    if width * len(goal.planes) < 20 * SHORTLIST or rows < 2 * SAMPLE:
        return extensions(terms, vocabulary, goal)
    length = len(covered) * SAMPLE // rows
    words = slice((len(covered) - length) // 2, (len(covered) + length) // 2)
    part = goal.within(words)
    seen, overall = part.tally(covered[words])
    n, total = part.tally(vocabulary.bits[:, words] & covered[words])
    scale = rows / max(int(seen), 1)
    rough = goal.score(n * scale, total * scale) - goal.charge * price(size(terms) + vocabulary.sizes)
    allowed = (size(terms) + vocabulary.sizes <= goal.max_size) & (n < seen)
    rankings = (np.where(allowed, r, -np.inf) for r in (rough, _promise(n, total, seen, overall, goal)))
    chosen = np.union1d(*(np.argsort(-ranking, kind="stable")[:SHORTLIST] for ranking in rankings))
    values = np.full(width, -np.inf)
    n = np.zeros_like(n)
    total = np.zeros(width)
    values[chosen], n[chosen], total[chosen] = extensions(terms, vocabulary.only(chosen), goal)
    return values, n, total


def _promise(n: Ints, total: Floats, everyone: Ints, overall: Floats, goal: Goal) -> Floats:
    """How far each cover's worth stands out from that of ``everyone``, in standard errors."""
    excess = (total - n * overall / np.maximum(everyone, 1)) / np.sqrt(n + 1.0)
    return np.abs(excess) if goal.either_sign else excess


def grow(
    vocabulary: Vocabulary, goal: Goal, start: Sequence[Conjunct] = (), width: int = 2
) -> list[Conjunct]:
    """Beam search for the best rule that adds at least one condition to ``start``, if any can be added.

    Half the beam holds the best rules so far. The other half holds those whose rows stand out most, since
    the first conditions of a good rule are often worth nothing on their own.
    """
    everyone, overall = goal.tally(goal.cover(start))
    beam = [list(start)]
    best = list(start)
    best_value = -np.inf
    stale = 0
    while beam and stale < (PATIENCE if best_value > 0 else goal.patience) and len(vocabulary.sizes):
        tried = [goal.extend(terms, vocabulary) for terms in beam]
        values, n, total = (np.concatenate(part) for part in zip(*tried))
        promise = _promise(n, total, everyone, overall, goal) / np.tile(vocabulary.sizes, len(beam)) ** 0.1
        promise[~np.isfinite(values)] = -np.inf
        chosen: dict[tuple[int, float], list[Conjunct]] = {}
        for ranking, quota in ((values, (width + 1) // 2), (promise, width)):
            for (i,) in best_places(ranking, 4 * width):
                if len(chosen) < quota and (n[i], total[i]) not in chosen:
                    parent, addition = divmod(i, len(vocabulary.sizes))
                    chosen[n[i], total[i]] = [*beam[parent], vocabulary[addition]]
        beam = list(chosen.values())
        stale += 1
        if values.max() > best_value:
            best = beam[0]
            best_value = values.max()
            stale = 0
        beam = [terms for terms in beam if size(terms) < goal.max_size]
    return best


def improve(
    terms: Sequence[Conjunct],
    vocabulary: Vocabulary,
    goal: Goal,
    fixed: int = 0,
    tailor: Callable[[Sequence[Conjunct], Condition], list[Conjunct]] | None = None,
) -> list[Conjunct]:
    """Drop, swap or add one condition at a time while the rule gains. The first ``fixed`` stay.

    ``tailor`` offers replacements for a condition that are cut to fit the rest of the rule.
    """
    kept = list(terms[:fixed])
    free = list(terms[fixed:])
    value = goal.value(terms)
    untried = len(free) + 1
    queue: list[Conjunct | None] = [*free, None]  # the turn of None is to add a condition
    while untried > 0:
        term = queue.pop(0)
        untried -= 1
        rest = kept + [other for other in queue if other is not None]
        options: list[list[Conjunct]] = [[]] if rest and term else []
        if term and tailor:
            options += [
                [made] for made in tailor(rest, term.condition) if size([*rest, made]) <= goal.max_size
            ]
        if len(vocabulary.sizes) and size(rest) < goal.max_size:
            values = goal.extend(rest, vocabulary)[0]
            options += [[vocabulary[int(values.argmax())]]] * bool(np.isfinite(values.max()))
        reached = [goal.value(rest + option) for option in options]
        if options and max(reached) > value + 1e-6 * goal.charge:
            value = max(reached)
            best = options[reached.index(value)]
            queue += best if term else [*best, None]
            untried = len(queue) - len(best)
        else:
            queue.append(term)
    return kept + [term for term in queue if term is not None]
