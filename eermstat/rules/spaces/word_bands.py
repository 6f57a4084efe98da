"""Lines of words for a model that adds up more of them than a card can hold, as a transformer does.

Groups that are grown one by one waste such a card: the first takes the commonest words whatever their effects, and
the later ones fit chance. Here a ridge regression gives every term its effect at once. The terms are then dealt into
lines by their effects, and exchanged while the lines explain more.

If terms occur independently, with effects w and in shares f of the real texts, the line "has any of these" explains
(sum of w f)^2 (1 - c) / c of the score's variance, where c = 1 - product of (1 - f) is the share that it covers.
"""

from collections.abc import Mapping

import numpy as np

from eermstat.rules.language.cells import Floats, Ints
from eermstat.rules.spaces.word_groups import MOST_WORDS, Postings, incidence, lengths_of

LINES = 12  # those of a card, by default
SPARE = LINES  # the number of the line that holds the terms left over
TIERS = 2  # sets of lines: a longer card takes the second, which is made of what the first left over
RIDGE = 30.0  # the effect of a word that is in this many texts is halved
CANDIDATES = 500  # the terms that explain most, among which exchanges are tried
PASSES = 4
MOST_SHARE = 0.99


def _effects(postings: Postings, score: Floats) -> Floats:
    """What each term adds to the ``score``. A phrase is shrunk more, since its words can take its place."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    texts_of = incidence(postings, len(score))
    means = texts_of.mean(axis=1)
    scales = 1 / lengths_of(postings)
    centred = LinearOperator(
        texts_of.T.shape,
        matvec=lambda w: (scales * w) @ texts_of - (scales * w) @ means,
        rmatvec=lambda r: scales * (texts_of @ r - means * r.sum()),
    )
    return scales * lsqr(centred, score, damp=RIDGE**0.5, atol=1e-4, btol=1e-4)[0]


def _dealt(effects: Floats, lengths: Floats) -> Ints:
    """The line of each term. The first terms, as many as there is room for, go in the order of their effects."""
    lines = np.full(len(effects), SPARE)
    chosen = np.flatnonzero(lengths.cumsum() <= LINES * MOST_WORDS)
    line = 0
    room = MOST_WORDS
    for term in chosen[np.argsort(effects[chosen])]:
        if lengths[term] > room:
            line = min(line + 1, SPARE)
            room = MOST_WORDS
        lines[term] = line
        room -= lengths[term]
    return lines


def _explained(sums: Floats) -> Floats:
    """What lines explain, given their terms' sums of w f, of -log(1 - f), and of words."""
    return np.where(sums[2] <= MOST_WORDS, sums[0] ** 2 / np.maximum(np.expm1(sums[1]), 1e-9), -np.inf)


def _exchanged(lines: Ints, effects: Floats, shares: Floats, lengths: Floats) -> Ints:
    """The lines once each term has had its turns to change places with another, or to take a free place."""
    n_terms = len(lines)
    blanks = np.arange(LINES + 1)  # one in each line: to change places with it is to move there
    parts = np.pad([effects * shares, -np.log1p(-shares), lengths], ((0, 0), (0, len(blanks))))
    lines = np.append(lines, blanks)
    for term in np.tile(np.arange(n_terms), PASSES):
        sums = np.array([np.bincount(lines, part) for part in parts])
        change = parts - parts[:, [term]]
        gains = np.zeros(len(lines))
        for line, added in ((lines[[term]], change), (lines, -change)):
            before = sums[:, line] * (line != SPARE)
            gains += _explained(before + added * (line != SPARE)) - _explained(before)
        gains[lines == lines[term]] = 0
        other = gains.argmax()
        if gains[other] > 1e-12:
            lines[[term, other]] = lines[[other, term]]
            lines[n_terms:] = blanks
    return lines[:n_terms]


def word_bands(postings: Postings, score: Floats, real_shares: Mapping[str, float]) -> list[tuple[str, ...]]:
    """Groups of the terms in ``postings``, of which the first `LINES` together follow a centred ``score``.

    ``real_shares`` has how common terms are in real texts, which copies do not show. No other term is listed.
    """
    terms = np.array(list(postings), dtype=object)
    effects = _effects(postings, score)
    shares = np.array([min(real_shares.get(term, 0), MOST_SHARE) for term in terms])
    lengths = lengths_of(terms)
    worth = effects**2 * shares * (1 - shares) / lengths
    left = np.argsort(-worth, kind="stable")[: min(CANDIDATES, np.count_nonzero(worth))]
    bands = []
    for _ in range(TIERS):
        lines = _exchanged(_dealt(effects[left], lengths[left]), effects[left], shares[left], lengths[left])
        bands += [tuple(terms[left[lines == line]]) for line in range(LINES) if line in lines]
        left = left[lines == SPARE]
    return bands
