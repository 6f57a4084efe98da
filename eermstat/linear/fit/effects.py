"""The effects of absorbed factors' levels, read from the tail of a fit's coefficients on plain rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eermstat.core.data.absorption import AbsorbedSample
from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch
from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.profiled import INFINITE
from eermstat.formula import AbsorbedTerm, Design


def fixed_effects(design: Design, predictor: Vector, signs: Vector | None) -> dict[str, pd.Series]:
    """The first factor carries the intercept, and each other has the effect 0 at its first level."""
    found, level = {}, -design.centre @ predictor[: design.width]
    if signs is not None:
        predictor = predictor + np.append(np.zeros(design.width), np.array([0, np.inf, -np.inf])[signs])
    for at, (term, effects) in reversed(list(enumerate(_by_term(design, predictor)))):
        effects = pd.Series(effects, _index(design, term))
        first = next(iter(effects[np.isfinite(effects)]), 0.0)
        found[term.name] = (effects - first if at else effects + level).dropna().rename(term.name)
        level += first
    return dict(reversed(found.items()))


def with_levels(design: Design, user: int, weights: pd.Series, guess: Vector) -> pd.Series:
    """A user's ``weights``, with those that their absorbed factors would have as columns."""
    parts = [weights.copy()]
    for term, effects in _by_term(design, guess):
        if user in (term.users or ()):
            names = [f"{term.name}[T.{level}]" for level in _index(design, term)[1:]]
            parts.append(pd.Series(effects[1:] - effects[0], names))
            parts[0]["Intercept"] += effects[0]
    return pd.concat(parts).drop(["Intercept"] if design.fixed else [])


def plain_spread(fit: LocalFit, spread: Matrix, modelled: bool) -> Matrix:
    """``spread`` for plain rows, with a further column for the error in each known factor's effects.

    An effect's variance is the noise over its level's information: the pooled noise, unless it is ``modelled`` by a
    family that fixes it.
    """
    sample, rows = fit.optimiser.objective.sample, fit.shown.rows
    if not isinstance(sample, AbsorbedSample) or not sample.projection.rank:
        return spread

    def read(batch: Batch) -> Vector:
        _, score, curvature = rows(batch)
        return np.array(
            [batch.weigh(each).sum() for each in (batch.each_weight * score**2, curvature + 0 * score)]
        )

    (squares, information), regression = sample.sum(read), sample.projection.regression
    noise = squares / information * sample.cases / (sample.cases - fit.estimated)
    if modelled and rows.loss.unit_dispersion:
        noise = 1 / fit.optimiser.setting.mean_weight
    totals = np.where(regression.totals > np.exp(-INFINITE / 2), regression.totals, np.nan)
    own = np.zeros((len(spread) + len(totals), len(regression.places)))
    for factor, at in enumerate(regression.places):
        repeated = bool(factor) / regression.weight  # the constant, which the first factor has already
        own[len(spread) :][at, factor] = np.sqrt(noise * np.maximum(1 / totals[at] - repeated, 0))
    return np.hstack([sample.projection.moves(spread), own])


def _by_term(design: Design, coefs: Vector) -> Iterator[tuple[AbsorbedTerm, Vector]]:
    start = design.width
    for term in design.absorbed:
        if start < len(coefs):
            yield term, coefs[start : (start := start + term.size)]


def _index(design: Design, term: AbsorbedTerm) -> pd.Index:
    levels = [pd.Index(design.evaluated[number].levels) for number in term.factors]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
