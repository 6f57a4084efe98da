"""The effects of factors' levels, read from a fit's coefficients on plain rows."""

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.solve.estimate import NO_PART, Estimate
from eermstat.formula import Design, FactorTerm
from eermstat.linear.responses.outcome import Outcome

EMPTY = 1e-12  # a level with a smaller share of the weight has no rows


def fixed_effects(outcome: Outcome, estimate: Estimate, origin: float, means: Vector) -> dict[str, pd.Series]:
    """A Series for each term; a frame, where the linear predictor has several classes.

    Each term has the effect 0 at its first level whose effect is finite. But the first term carries the intercept,
    unless the model has a baseline of its own. ``means`` are those of the design's columns.
    """
    design = outcome.design
    coefs = estimate.values @ outcome.linear_map.T
    directions = np.einsum("cod,ko->ckd", estimate.infinite, outcome.linear_map)
    carries = 0 not in design.features.columns
    constant = origin + _constant(design, coefs)
    drift = _constant(design, directions)
    found = {}
    for at, term in reversed(list(enumerate(design.fixed_effects))):
        present = _has_rows(design, term, coefs, means)
        effects = _by_level(design, term, coefs)[present]
        moves = _by_level(design, term, directions)[present]
        if at == 0 and carries:
            effects = _with_infinities(effects + constant, moves + drift)
        else:
            # The reference level may move too.
            shared = 0.0 if term.dummies is None else np.median(moves, axis=0)
            effects = _with_infinities(effects, moves - shared)
            first = np.nan_to_num(pd.DataFrame(effects).where(np.isfinite).bfill().to_numpy()[0])
            effects = effects - first
            constant = constant + first
            drift = drift + shared
        table = pd.DataFrame(effects, _index(design, term)[present], outcome.linear_classes)
        found[term.name] = table if outcome.linear_classes else table[0].rename(term.name)
    return dict(reversed(found.items()))


def signal_weights(outcome: Outcome, user: int, weights: Vector, guess: Matrix) -> pd.Series:
    """A user's ``weights`` by name, with those of a factor that has no columns. ``guess`` has their coefficients."""
    design = outcome.design
    names = design.signals[user].names
    table = weights.reshape(-1, len(names)).T  # a column for each class, if there are several
    for term in design.absorbed:
        if user in (term.users or ()):
            effects = guess.reshape(len(guess), -1)[design.level_columns(term)] @ outcome.linear_map.T
            names = [names[0], *(f"{term.name}[T.{level}]" for level in _index(design, term)[1:]), *names[1:]]
            table = np.vstack([table[0] + effects[0], effects[1:] - effects[0], table[1:]])
    found = pd.Series(table.T.ravel(), outcome.signal_names(names), copy=True)
    if design.fixed_effects:  # a guess holds them, and so has no intercept of its own
        return found.drop(outcome.signal_names(["Intercept"]))
    return found


def error_roots(design: Design, spread: Matrix | None, gradients: Matrix) -> Matrix:
    """For figures with these gradients in the coefficients, vectors whose products are their covariances."""
    if spread is None:
        return np.full((*gradients.shape[:2], 1), np.nan)
    spread = np.nan_to_num(spread).reshape(*gradients.shape[2:], -1)
    terms = design.absorbed_known
    shared = spread.shape[-1] - len(terms)
    roots = [np.tensordot(gradients, spread[..., :shared], 2)]
    # Each of the spread's last columns has the errors of one factor's own effects, and those are independent.
    for at, term in enumerate(terms):
        levels = design.level_columns(term)
        slopes = gradients[:, :, levels, 0]
        errors = spread[levels, 0, shared + at]
        if at:  # the first factor has the constant, so a later one's errors have a mean of zero
            precision = np.divide(1, errors**2, out=np.zeros(term.size), where=errors > 0)
            slopes = slopes - slopes.sum(axis=-1, keepdims=True) * precision / precision.sum()
        roots.append(slopes * errors)
    return np.concatenate(roots, axis=-1)


def _constant(design: Design, coefs: Matrix) -> Matrix:
    """The prediction of a row whose columns are all 0, as the user holds them."""
    return coefs[0] - np.tensordot(design.centre, coefs[: design.width], 1)


def _by_level(design: Design, term: FactorTerm, coefs: Matrix) -> Matrix:
    columns = design.level_columns(term)
    found = coefs[columns]
    found[columns < 0] = 0.0
    return found


def _has_rows(design: Design, term: FactorTerm, coefs: Matrix, means: Vector) -> Vector:
    if term.dummies is None:
        return ~np.isnan(_by_level(design, term, coefs)[:, 0])
    shares = _by_level(design, term, means[: design.width] + design.centre)
    shares[term.dummies < 0] = 1 - shares.sum()
    return shares > EMPTY


def _with_infinities(effects: Matrix, moves: Matrix) -> Matrix:
    """Infinity in place of the large numbers that stand for it: the effects that have ``moves``."""
    infinite = np.linalg.norm(moves, axis=-1) > NO_PART * np.abs(moves).max(initial=1.0)
    if not infinite.any():
        return effects
    usual = effects[~infinite].mean() if not infinite.all() else 0.0
    return np.where(infinite, np.copysign(np.inf, effects - usual), effects)


def _index(design: Design, term: FactorTerm) -> pd.Index:
    levels = [pd.Index(design.evaluated[number].levels) for number in term.factors]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
