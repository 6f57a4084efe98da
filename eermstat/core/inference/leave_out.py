"""Each row's residuals under the fit to all the other rows, from the stacked system.

With H the row's small block of the hat matrix, and e its residuals on each strand, these are (I - H)^-1 e. Estimating
equations that are made of them give HC3, which is then the jackknife at any lam.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.geometry.maps import RowMap
from eermstat.core.geometry.matrices import times
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.stack import Evaluate, Stack, evaluator
from eermstat.core.inference.stacked import StackedRows, StackedSystem, signed_sum
from eermstat.core.solve.separation import separated_rows

FULL_LEVERAGE = 1e-8  # a leverage this near 1 is 1
# A residual below this share of a typical one, over the number of rows, may be 0: few samples have one by chance.
MAY_BE_ZERO = 0.01


@dataclass(frozen=True)
class HatBlocks:
    """Gives I - H for each row of a batch, as a small table of vectors."""

    rows: StackedRows
    forms: dict[tuple[int, int], Matrix]  # for each pair of pieces, the inverse Hessian on their columns

    @classmethod
    def of(cls, system: StackedSystem) -> "HatBlocks":
        maps = system.rows.maps
        halves = [times(system.inverse, each.T) for each in maps]
        pairs = combinations_with_replacement(range(len(maps)), 2)
        return cls(system.rows, {(a, b): maps[a] @ halves[b] for a, b in pairs})

    def __call__(self, batch: Batch, evaluate: Evaluate) -> list[list[Vector]]:
        pieces, strands = self.rows.pieces(evaluate), self.rows.strands
        products = {(a, b): pieces[a].paired(form, pieces[b]) for (a, b), form in self.forms.items()}
        block: list[list[Any]] = [[None] * len(strands) for _ in strands]
        weights = [-strand.weight(evaluate) * batch.each_weight for strand in strands]
        for s, t in combinations_with_replacement(range(len(strands)), 2):
            pairs = [(a, b, x * y) for a, x in strands[s].signs.items() for b, y in strands[t].signs.items()]
            product = signed_sum([(sign, products[min(a, b), max(a, b)]) for a, b, sign in pairs])
            block[s][t] = weights[s] * product
            block[t][s] = weights[t] * product if s != t else 1 + block[s][t]
        for s, strand in enumerate(strands):
            block[s][s] = block[s][s] - strand.projected(batch, evaluate)
        return block


def solve_rows(block: list[list[Vector]], sides: Sequence[Vector]) -> list[Vector]:
    """Solve every row's system at once, by elimination.

    A pivot is 0 where the row alone decides a weight. The other rows then say nothing of that unknown, so it stays as
    it is in ``sides``; and exactly 0 if that is mere rounding.
    """
    given, sides, inverses = sides, list(sides), []
    for at, row in enumerate(block):
        inverses.append(1 / np.where(row[at] > FULL_LEVERAGE, row[at], np.inf))
        for below in range(at + 1, len(block)):
            share = block[below][at] * inverses[at]
            sides[below] = sides[below] - share * sides[at]
            for right in range(at + 1, len(block)):
                block[below][right] = block[below][right] - share * row[right]
    for at in reversed(range(len(block))):
        known = (-block[at][right] * sides[right] for right in range(at + 1, len(block)))
        sides[at] = reduce(add, known, sides[at]) * inverses[at]
        if not inverses[at].all():
            sizes = np.abs(given[at])
            sides[at] += given[at] * ((inverses[at] == 0) & (sizes > FULL_LEVERAGE * sizes.max()))
    return sides


def left_out(system: StackedSystem) -> Callable[[Batch, Evaluate], Evaluate]:
    """For a batch: its ``evaluate`` with the scores and surprises of leaving each row out."""
    blocks, priced, residuals = HatBlocks.of(system), system.priced, system.residuals
    rows, surprises, lam = system.fit.rows, system.fit.surprises, np.maximum(system.fit.lam, system.lam)

    def adjust(batch: Batch, evaluate: Evaluate) -> Evaluate:
        own, r = evaluate(rows), evaluate(surprises).copy()
        score, *pulls = solve_rows(blocks(batch, evaluate), residuals(evaluate))
        for at, pull in zip(priced, pulls):
            np.multiply(pull, -1 / lam[at], out=r[at])
        changed: dict[Any, Any] = {rows: own._replace(score=score), surprises: r}
        return lambda function: changed[function] if function in changed else evaluate(function)

    return adjust


def left_out_multipliers(
    system: StackedSystem, stack: Stack
) -> Callable[[Batch, Evaluate], list[Sequence[Vector]]]:
    """For a batch: the multipliers of HC3. The first equation is that of the weights."""
    adjust, (weights, *statistics) = left_out(system), stack.equations
    used = np.flatnonzero(stack.scored.any(axis=0))
    growth_of = _growth(system.fit, stack.scored[:, used])
    places = [(at, row) for at, each in enumerate(statistics) for row in range(each.size)]

    def multipliers(batch: Batch, evaluate: Evaluate) -> list[Sequence[Vector]]:
        adjusted, found = adjust(batch, evaluate), [list(each.multipliers(evaluate)) for each in statistics]
        if len(used):
            for column, growth in zip(used, growth_of(batch, evaluate, adjusted)):
                at, row = places[column]
                found[at][row] = found[at][row] + growth
        return [weights.multipliers(adjusted), *found]

    return multipliers


def _growth(fit: LocalFit, directions: Matrix) -> Callable[[Batch, Evaluate, Evaluate], Matrix]:
    """How psi = x * e - lam * x~ * r grows along these directions, from the plain residuals to the adjusted ones.

    A rated row's r counts once here, and not also for the unrated rows, whose residuals it says nothing about.
    """
    rows, surprises, geometry = fit.rows, fit.surprises, fit.optimiser.geometry
    coefs = geometry.predictor @ directions
    priced = [
        (at, user.view, lam * user.view.share * (coefs - user.guess @ directions))
        for at, (lam, user) in enumerate(zip(fit.lam, geometry.signals))
        if lam
    ]

    def growth(batch: Batch, plain: Evaluate, adjusted: Evaluate) -> Matrix:
        total = batch.z.dot(coefs) * (adjusted(rows).score - plain(rows).score)
        for at, view, unexplained in priced:
            total -= view.dot(batch, unexplained) * (adjusted(surprises)[at] - plain(surprises)[at])
        return total

    return growth


def _net_score(fit: LocalFit) -> Callable[[Evaluate], Vector]:
    """e - lam * r, which is what multiplies x in psi. Like a residual of plain ERM, it has no part along x.

    A rated row's r counts once here, and not also for the unrated rows, whose residuals it says nothing about.
    """
    rows, surprises = fit.rows, fit.surprises
    priced = [(at, lam, view) for at, (lam, view) in enumerate(zip(fit.lam, fit.views)) if lam]

    def read(evaluate: Evaluate) -> Vector:
        pulls = (
            -lam * view.share * np.sqrt(evaluate(view.emphasis)) * evaluate(surprises)[at]
            for at, lam, view in priced
        )
        return reduce(add, pulls, evaluate(rows).score)

    return read


def may_be_alone(fit: LocalFit) -> Callable[[Batch, Evaluate], bool]:
    """Whether a batch may have a row of leverage 1. Its net score is then 0, which is cheap to look for."""
    objective, rows, net_score = fit.optimiser.objective, fit.rows, _net_score(fit)
    least = MAY_BE_ZERO * objective.units.predictor / objective.sample.count
    return lambda batch, evaluate: bool(
        np.any(np.abs(net_score(evaluate)) < least * evaluate(rows).curvature)
    )


def lone_rows(fit: LocalFit, separated: bool) -> Matrix:
    """What to add to the meat's block for the weights, for rows of leverage 1, such as the only row of a level.

    Such a row decides a weight alone, so no residual shows its noise. It gets the pooled noise of the other rows.
    So do the rows that plain ERM predicts exactly, if it is ``separated``: their residuals are all alike, and small.
    """
    system = StackedSystem(fit, most=0.0)
    blocks, sample, size = HatBlocks.of(system), fit.optimiser.objective.sample, fit.optimiser.geometry.size
    rows, plain = fit.rows, fit.erm.rows if fit.optimiser.erm else fit.rows
    pieces, erm = system.rows.pieces, fit.optimiser.erm
    exact = None
    if separated and erm is not None and erm.separating is not None:
        exact = separated_rows(fit.optimiser.objective, erm.v, erm.separating)

    def read(batch: Batch) -> Sums:
        evaluate = evaluator(batch)
        ((rest,),) = blocks(batch, evaluate)
        lone, noise = (
            np.flatnonzero((rest < FULL_LEVERAGE) | (exact is not None and exact(batch))),
            evaluate(plain),
        )
        information = batch.weigh(evaluate(rows).curvature * np.ones(len(batch)))
        return Sums(
            (
                [(pieces(evaluate)[0].rows(lone), information[lone])] if len(lone) else [],
                batch.weigh(batch.each_weight * noise.score**2).sum(),
                batch.weigh(noise.curvature * rest).sum(),
            )
        )

    found, squares, information = sample.sum(read)
    if not found:
        return np.zeros((size, size))
    gram = reduce(add, (x.gram(weights) for x, weights in found))
    return RowMap(system.rows.maps[0], False).gram(gram) * (squares / information / sample.weight**2)
