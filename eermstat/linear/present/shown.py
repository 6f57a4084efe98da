"""What a summary says of the rows that users rated, and of the terms that they are shown."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eermstat.formula import find_input, stands_alone
from eermstat.linear.analysis.levels import pairwise
from eermstat.linear.fit.record import Fit
from eermstat.linear.fit.tables import printed
from eermstat.report import Table
from eermstat.report.prose import counted

MOST_KNOWN_ROWS = 5  # a known term of more columns is counted in the header, and left out of the table


def facts(fit: Fit) -> Iterator[tuple[str, Any]]:
    design = fit.design
    if any(rated < fit.setup.nobs for rated in fit.n_rated):
        counts = [f"{rated:,} by {user}" for rated, user in zip(fit.n_rated, fit.user_names)]
        yield "Rows rated", ", ".join(counts) if len(counts) > 1 else fit.n_rated[0]
    if design.rating_counts is not None:
        ratings, raters = design.rating_counts
        yield (
            "Ratings",
            f"{ratings:,} by {counted(raters, 'rater')}, each standardised" if raters else ratings,
        )
    if design.consulted:
        yield "Consults", design.signals[0].text
    if design.shown:
        yield "Shown", ", ".join(map(str, design.shown))
    if design.medians is not None:
        yield "Gaps", "imputed"
    if design.known:
        long = "".join(f"; {term} has {len(at):,} more weights in params" for term, at in _long(fit).items())
        yield "Known", design.known.text + long
    if effects := fit.fixed_effects:
        yield "Fixed effects", ", ".join(f"{name} ({len(each):,} levels)" for name, each in effects.items())
    if count := sum(np.isinf(pd.DataFrame(each)).any(axis=1).sum() for each in effects.values()):
        yield "Predicted exactly", f"{count:,} of those levels, whose responses leave their effects infinite"
    if design.exposure is not None:
        yield "Exposure", str(design.exposure)


def few_levels(fit: Fit, alpha: float) -> Iterator[Table]:
    """For each short factor with fixed effects, such as a treatment: its levels against the first."""
    for term in fit.design.fixed_effects:
        if len(term.factors) > 1 or not 1 < term.size <= MOST_KNOWN_ROWS + 1:
            continue
        factor = find_input(fit.design, [], term.name)
        if not stands_alone(fit.design, factor):
            continue
        pairs = (np.zeros(term.size - 1, dtype=int), np.arange(1, term.size))
        table = pairwise(fit, factor, "linear", pairs, alpha)
        erm = table if fit.is_plain_erm else fit.erm and pairwise(fit.erm, factor, "linear", pairs, alpha)
        if fit.outcome.linear_classes:
            table.index = [f"{label}: {pair}" for label, pair in table.index]
        yield printed(f"Fixed effects of {term.name}", "effect", table, erm, fit.df_tests, alpha)


def unlisted(fit: Fit) -> list[str]:
    """The weights that the table leaves out."""
    return [fit.names[at] for positions in _long(fit).values() for at in positions]


def _long(fit: Fit) -> dict[str, list[int]]:
    if not (known := fit.design.known):
        return {}
    return {term: at for term, at in fit.terms.items() if term in known.terms and len(at) > MOST_KNOWN_ROWS}
