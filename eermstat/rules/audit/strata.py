"""Strata of rows that are alike in the legitimate columns, so that an audit compares like with like."""

import numpy as np

from eermstat.rules.audit.comparison import crossed
from eermstat.rules.causal.confounders import Confounders
from eermstat.rules.language.cells import Cells, Ints, Mask

EXACT = 10  # the columns' own values serve as strata if this many people share each, on average
STRATUM = 40  # otherwise, people with about the same predicted risk
MEMBERSHIP_BINS = 5


class Stratifier:
    """With no legitimate columns, all rows are one stratum."""

    def __init__(self, cells: Cells, legitimate: list[str], people: Ints, rng: np.random.Generator) -> None:
        self.exact = np.zeros(len(cells), dtype=np.intp)
        self.n_people = people.max() + 1
        for name in legitimate:
            self.exact = crossed(self.exact, cells.codes(name)[0] + 1)
        too_fine = self.exact.max() > self.n_people / EXACT
        self.model = Confounders(cells, legitimate, people, rng) if too_fine else None
        self._bins: dict[tuple[bytes, int], Ints] = {}

    def _binned(self, marked: Mask, bins: int) -> Ints:
        if self.model is not None and (key := (marked.tobytes(), bins)) not in self._bins:
            score = self.model.predict(marked.astype(float), np.ones(len(marked), dtype=bool))
            self._bins[key] = np.searchsorted(np.quantile(score, np.arange(1, bins) / bins), score)
        return self._bins[marked.tobytes(), bins]

    def strata(self, members: Mask, agrees: Mask) -> Ints:
        """The columns' own values if these repeat; or else what they foretell of outcome and membership."""
        if self.model is None:
            return self.exact
        by_risk = self._binned(agrees, max(self.n_people // STRATUM, 2))
        return crossed(by_risk, self._binned(members, MEMBERSHIP_BINS))
