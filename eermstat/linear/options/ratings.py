"""From a design whose signals have gaps to the completed sample that `eermstat.core` works on."""

import numpy as np

from eermstat.core.data.columns import Index
from eermstat.core.data.sample import Sample
from eermstat.core.geometry.completion import CompletionPlan, RatedSignal, SeveralRatings, complete
from eermstat.core.geometry.rating_model import RatingColumns
from eermstat.formula import Design, Part, Rows
from eermstat.inputs.frames import in_memory
from eermstat.linear.options.rating_table import RatingTable


def completed_sample(sample: Sample, design: Design, rows: Rows, table: RatingTable | None) -> Sample:
    """The ``sample`` itself if every user gave every row one rating."""
    gappy = frozenset(number for number in rows.gaps if design.evaluated[number].fill is None)
    signals = []
    for user, part in enumerate(design.signals if gappy or table else ()):
        several = _several(design, rows, part, table) if table else None
        columns = _columns(design, part, gappy, several.columns if several else part.columns[:0])
        if len(columns.rating):
            signals.append(RatedSignal(part.text, user, columns, tuple(design.levels_seen_by(user)), several))
    wide = len(design.columns_of(design.features)) > rows.count
    return complete(sample, CompletionPlan(signals, design.centre, design.dense, wide))


def _several(design: Design, rows: Rows, signal: Part, table: RatingTable) -> SeveralRatings | None:
    names = list(map(str, table.scores))
    own = [at for at, name in enumerate(names) if name in signal.terms]
    if not own:
        return None
    columns = signal.columns[[signal.terms[names[at]][0] for at in own]]
    means, covariances = table.moments(in_memory(rows.frame([table.on]))[table.on])
    return SeveralRatings(columns, means[:, own] - design.centre[columns], covariances[:, own][:, :, own])


def _columns(design: Design, signal: Part, gappy: frozenset[int], pooled: Index) -> RatingColumns:
    """What the user sees in every row has a flat prior, unless it is a feature. So showing one changes no rating."""
    own = design.columns_of(signal)
    rating = [at for at in own if at < design.dense and any(n in gappy for n, _ in design.recipes[at])]
    rating = sorted({*rating, *pooled})
    known = design.columns_of(design.known) if design.known else own[:0]
    features = np.setdiff1d(design.columns_of(design.features), [0, *known])
    free = np.union1d([0, *known], np.setdiff1d(own, [*rating, *features]))
    parts = [design.columns_of(part) for part in (design.features, *design.signals)]
    outcomes = np.setdiff1d(np.arange(1, design.dense), np.concatenate([known, *parts]))
    if design.exposure is not None:
        outcomes = outcomes[outcomes != design.offset]
    return RatingColumns(*(np.asarray(each, dtype=int) for each in (rating, free, features, outcomes)))
