"""Groups of words with a like effect, such as {awful, dull, boring}.

One word is in too few texts to matter, so a short summary needs several to a line. Groups are grown one after
another, as in forward regression: a word joins if "the text has any of these" then explains more of what the
earlier groups left. That holds only for a word whose effect is at least about half the group's, and of its sign.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from eermstat.rules.language.cells import Floats, Mask

MOST_WORDS = 12  # in a group, where a phrase counts each of its own
GROUPS = 24
EVIDENCE = 10.0  # what a word must add to a group's chi-squared; it is the best of thousands

Postings = Mapping[str, Sequence[int]]  # the texts that have each term


def incidence(postings: Postings, n_texts: int) -> Any:
    """A sparse matrix with a row for each term, which is 1 for the texts that have it."""
    from scipy.sparse import csr_array

    ends = np.cumsum([0, *map(len, postings.values())])
    rows = np.fromiter(chain.from_iterable(postings.values()), np.intp)
    return csr_array((np.ones(len(rows)), rows, ends), shape=(len(postings), n_texts))


def lengths_of(terms: Iterable[str]) -> Floats:
    """The words that a reader must take in for each term."""
    return np.array([term.count(" ") + 1.0 for term in terms])


def _gains(sums: Floats, counts: Floats, n_texts: int) -> Floats:
    """The sum of squares that is explained by parting ``counts`` texts, with these centred ``sums``, from the rest."""
    return sums**2 / np.maximum(counts * (1 - counts / n_texts), 1)


def _grown(texts_of: Any, lengths: Floats, residual: Floats, free: Mask) -> tuple[list[int], Mask, float]:
    """The best group of the ``free`` terms, the texts that have any of them, and the sum of squares explained."""
    price = EVIDENCE * residual.var()

    def cover(group: list[int]) -> Mask:
        return np.bincount(texts_of[group].indices, minlength=len(residual)) > 0

    def gains_with(group: list[int]) -> Floats:
        """What the group explains with each term added, or 0 for a term that cannot join."""
        covered = cover(group)
        total = residual[covered].sum()
        added = texts_of @ (residual * ~covered)
        gains = _gains(total + added, covered.sum() + texts_of @ (~covered).astype(float), len(residual))
        return gains * (free & (lengths + lengths[group].sum() <= MOST_WORDS) & (added * total >= 0))

    def gain_of(group: list[int]) -> float:
        covered = cover(group)
        return float(_gains(residual[covered].sum(), covered.sum(), len(residual)))

    group: list[int] = []
    while (merits := (gains_with(group) - gain_of(group) - price) / lengths).max() > 0:
        group.append(int(merits.argmax()))
    # Growth favours single words, so "thank" may have taken the place of "thank you".
    for term in list(group):
        others = [other for other in group if other != term]
        merits = gains_with(others) - price * lengths
        if merits.max() > gain_of(group) - price * lengths[term] + price:
            group = [*others, int(merits.argmax())]
    return group, cover(group), gain_of(group)


def word_groups(postings: Postings, targets: Floats) -> dict[tuple[str, ...], float]:
    """Groups of terms, each with the share of a target's variance that it explains. No term is in two of them.

    Examples
    --------
    >>> texts = {"dull": range(0, 20), "awful": range(20, 40), "film": range(0, 100, 2)}
    >>> list(word_groups(texts, (np.arange(100) < 40)[None] - 0.4))
    [('dull', 'awful')]
    """
    terms = list(postings)
    if not terms:
        return {}
    texts_of = incidence(postings, targets.shape[1])
    lengths = lengths_of(terms)
    free = np.ones(len(terms), dtype=bool)
    design = np.ones((targets.shape[1], 1))
    residuals = targets
    groups: dict[tuple[str, ...], float] = {}
    while len(groups) < GROUPS and residuals.var() > 1e-9 * targets.var():
        grown = (_grown(texts_of, lengths, residual, free) for residual in residuals)
        group, covered, gain = max(grown, key=lambda found: found[2])
        if not group:
            break
        groups[tuple(terms[term] for term in group)] = gain / (targets**2).sum(axis=1).max()
        free[group] = False
        design = np.column_stack([design, covered])
        residuals = targets - (design @ np.linalg.lstsq(design, targets.T)[0]).T
    return groups
