"""What a summary says of the rows that users rated, and of the terms that they are shown."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from eermstat.linear.fit.record import Fit

MOST_KNOWN_ROWS = 5  # a known term of more columns is counted in the header, and left out of the table


def facts(fit: Fit) -> Iterator[tuple[str, Any]]:
    design = fit.design
    if any(rated < fit.setup.nobs for rated in fit.n_rated):
        counts = [f"{rated:,} by {user}" for rated, user in zip(fit.n_rated, fit.user_names)]
        yield "Rows rated", ", ".join(counts) if len(counts) > 1 else fit.n_rated[0]
    if design.known:
        long = "".join(f"; {term} has {len(at):,} more weights in params" for term, at in _long(fit).items())
        yield "Known", design.known.text + long
    if design.absorbed:
        yield "Absorbed", ", ".join(f"{term.name} ({term.size:,} levels)" for term in design.absorbed)
    if (signs := fit.point.infinite_levels) is not None and (count := np.count_nonzero(signs)):
        yield "Predicted exactly", f"{count:,} of those levels, whose responses leave their effects infinite"
    if design.exposure is not None:
        yield "Exposure", str(design.exposure)


def unlisted(fit: Fit) -> list[str]:
    """The weights that the table leaves out."""
    return [fit.names[at] for positions in _long(fit).values() for at in positions]


def _long(fit: Fit) -> dict[str, list[int]]:
    known, terms = fit.design.known.terms if fit.design.known else (), fit.terms
    return {term: at for term, at in terms.items() if term in known and len(at) > MOST_KNOWN_ROWS}
