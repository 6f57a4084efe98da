"""The bootstrap, with random weights.

Each draw gives every row, or every cluster, a standard exponential weight (Rubin's Bayesian bootstrap). Unlike
resampling, that never loses a rare level or separates the classes, so every draw has a fit.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.data.sample import Batch
from eermstat.core.solve.dispersion import with_dispersion
from eermstat.core.solve.forms import Form
from eermstat.core.solve.optimiser import Optimiser


def replicates(
    optimiser: Optimiser, form: Form, clustered: bool, draws: int, seed: int, n_jobs: int | None
) -> Iterator[Vector]:
    """The weights, in the user's units, on each draw. They do not depend on ``n_jobs``."""
    from joblib import Parallel, delayed

    bare = optimiser.bare()
    seeds = np.random.SeedSequence(seed).spawn(draws)
    return Parallel(n_jobs, return_as="generator")(
        delayed(_draw)(bare, form, clustered, each) for each in seeds
    )


def _draw(optimiser: Optimiser, form: Form, clustered: bool, seed: np.random.SeedSequence) -> Vector:
    sample = optimiser.objective.sample
    rng = np.random.default_rng(seed)
    if clustered and sample.ways:  # a group's weight is the product of its two clusters'
        weights = np.prod([rng.exponential(size=each.max() + 1)[each] for each in sample.ways], axis=0)
    elif sample.copies and not clustered:  # a row's is the mean of its cases'
        counts = np.concatenate(sample.sum(lambda batch: [np.asarray(batch.frequencies)]))
        weights = rng.gamma(counts) / counts
    else:
        weights = rng.exponential(size=sample.n_groups if clustered else sample.count)
    drawn = with_dispersion(optimiser.on(sample.emphasised(partial(share_of, weights, clustered))))
    return drawn.geometry.params(drawn.solve(form.goal(drawn)).v)


def share_of(values: Vector, clustered: bool, batch: Batch) -> Vector:
    """A batch's share of ``values``, which has one entry for each cluster, or else for each row."""
    return values[batch.groups] if clustered else batch.own(values)
