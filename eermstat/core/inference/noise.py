"""How the noise in a response varies from row to row, for intervals that hold a new response.

The size of plain ERM's residuals is regressed, with a log link, on bends in the features and in the prediction. Terms
enter one at a time, and only while the residuals clearly call for them, so even noise keeps an even width. The
residuals, each divided by its own size, then give the quantiles, so the noise need not be normal or symmetric.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import stdtrit

from eermstat.core.data.columns import Columns, Matrix, Vector, concatenate
from eermstat.core.data.sample import Batch
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leave_out.augmented import FULL_LEVERAGE
from eermstat.core.objective.plain_rows import on_plain_rows

MOST_ROWS = 20_000  # of more, evenly spaced rows give the model
MOST_INPUTS = 12
MOST_TERMS = 16
ROWS_PER_TERM = 20  # fewer rows say too little of a spread, in a level or for a term
ENTRY = 8.0  # the score statistic, chi-square on 1, at which a term enters: p = 0.005
EDGES = (0.005, 0.995)  # beyond these quantiles of an input, the spread stays as it is
KNOTS = (0.1, 0.25, 0.5, 0.75, 0.9)  # the quantiles at which it may bend
SHAPES = ((0, 1), (1, 0), (1, 1), (-1, 1))  # the slopes away from a knot, below it and above it
STAIRS = np.linspace(0.1, 0.9, 17)  # a steep rise between two of these quantiles stands for a jump
SCORING_STEPS = 8  # of Fisher's method
MOST_RESIDUAL = 3.0  # a working residual is cut off here, so that one outlier cannot set the spread
KEPT_QUANTILES = 301


@dataclass(frozen=True)
class Bends:
    """Broken lines in some inputs. Each row of ``shapes`` has an input's place, its edges, a knot and two slopes."""

    inputs: Matrix  # coefficients on Z
    shapes: Matrix

    def __call__(self, z: Columns) -> Matrix:
        """The constant, and then each line."""
        place, low, high, knot, below, above = self.shapes.T[:, :, None]
        gaps = np.clip(z.dot(self.inputs)[place[:, 0].astype(int)], low, high) - knot
        return np.vstack([z.dense[0], np.where(gaps < 0, -below, above) * gaps])


@dataclass(frozen=True)
class NoiseModel:
    """The logarithm of the noise's deviation is ``coefs`` on the `Bends`. Over it, the noise has these quantiles."""

    inputs: Matrix
    shapes: Matrix
    coefs: Vector
    probabilities: Vector
    quantiles: Vector

    def variance(self, batch: Batch) -> Vector:
        """For a case of mean weight."""
        return np.exp(2 * self.coefs @ Bends(self.inputs, self.shapes)(batch.z))

    def ends(self, alpha: float, df: float) -> Vector:
        """The central 1 - alpha of the noise, in deviations. Beyond the residuals, its tails are those of t."""
        wanted, known = (stdtrit(df, each) for each in ([alpha / 2, 1 - alpha / 2], self.probabilities))
        return np.interp(wanted, known, self.quantiles) * wanted / np.clip(wanted, known[0], known[-1])


def noise_model(erm: LocalFit) -> NoiseModel | None:
    """None where the fit is perfect."""
    z, residuals = _residuals(erm)
    if not residuals.any():
        return None
    sizes = np.abs(residuals)
    bends = _candidates(erm, z, sizes)
    terms = bends(z)
    chosen, coefs = _select(terms, sizes)
    # A row pulls its own fitted size towards itself, so it is scaled by the size that the other rows give it.
    fitted = np.exp(coefs @ terms[chosen])
    leverage = np.square(np.linalg.qr(terms[chosen].T)[0]).sum(axis=1)
    scaled = residuals / fitted * np.exp(leverage * _working_residuals(sizes, fitted))
    unit = np.sqrt(np.mean(scaled**2))
    count = len(scaled)
    coefs[0] += np.log(unit)
    ranks = np.unique(np.round((count - 1) * np.sin(np.linspace(0, np.pi / 2, KEPT_QUANTILES)) ** 2)).astype(
        int
    )
    shapes = bends.shapes[np.array(chosen[1:], dtype=int) - 1]
    return NoiseModel(bends.inputs, shapes, coefs, (ranks + 1) / (count + 1), np.sort(scaled)[ranks] / unit)


def _residuals(erm: LocalFit) -> tuple[Columns, Vector]:
    """Some plain rows, and their residuals with the variance of a new case of mean weight."""
    sample = erm.objective.sample
    projection = sample.projection
    rows = erm.rows
    leverage = erm.mean_leverage
    every = -(-sample.count // MOST_ROWS)
    mean_weight = sample.weight / sample.cases

    def read(batch: Batch) -> list[tuple[Columns, Vector, Vector]]:
        plain = batch.rows(np.arange(-batch.start % every, len(batch), every))
        some = projection.residualise(plain)
        copies = np.ones(len(some)) if some.frequencies is None else some.frequencies
        rest = 1 - leverage(some)
        scale = some.each_weight / mean_weight / np.maximum(rest, FULL_LEVERAGE)
        return [(plain.z, rows(some).score * np.sqrt(scale), copies * (rest > FULL_LEVERAGE))]

    z, residuals, copies = zip(*sample.plain.sum(read))
    ends = np.cumsum(np.concatenate(copies))
    cases = np.searchsorted(ends, np.linspace(1, ends[-1], int(min(ends[-1], MOST_ROWS))).round())
    return concatenate(z).rows(cases), np.concatenate(residuals)[cases]


def _candidates(erm: LocalFit, z: Columns, sizes: Vector) -> Bends:
    """Bends in the prediction, and in the features and levels that go most with the residuals' sizes."""
    geometry = erm.objective.geometry
    layout = geometry.layout
    v = erm.solution.v[:, None]
    predictor = np.nan_to_num(on_plain_rows(erm.objective, v, geometry.predictor @ v)[0])
    # The reference level of a fixed effect has no column, but it may be the noisy one.
    coded = [(at, part) for at, part in z.placed() if at.start in layout.fixed]
    references = np.zeros((z.width, len(coded)))
    references[0] = 1.0
    for number, (at, _) in enumerate(coded):
        references[at, number] = -1.0
    excess = sizes - sizes.mean()
    evidence = np.append(_evidence(z, excess), _evidence(Columns(z.dot(references)), excess))
    places = np.append(np.setdiff1d(layout.features, [0]), np.arange(len(layout.centre), len(evidence)))
    likely = places[np.argsort(-evidence[places], kind="stable")[:MOST_INPUTS]]
    columns = np.arange(z.width)[:, None] == likely[likely < z.width]
    inputs = np.column_stack([predictor, columns, references[:, likely[likely >= z.width] - z.width]])
    shapes = []
    for place, values in enumerate(z.dot(inputs)):
        low, high = np.quantile(values, EDGES, method="nearest")
        knots = np.unique(np.quantile(values, KNOTS, method="nearest"))
        shapes += [(place, low, high, knot, *slopes) for knot in knots for slopes in SHAPES]
        stairs = np.unique(np.quantile(values, STAIRS, method="nearest"))
        shapes += [(place, start, end, start, 0, 1) for start, end in pairwise(stairs)]
    return Bends(inputs, np.array(shapes))


def _evidence(z: Columns, excess: Vector) -> Vector:
    """For each column, the score for a trend of ``excess`` in it, or in its distance from its mean."""

    def score(columns: Matrix) -> Vector:
        return (columns @ excess) ** 2 / np.maximum(columns.var(axis=1) * len(excess), np.finfo(float).tiny)

    centred = z.dense - z.dense.mean(axis=1, keepdims=True)
    levels = []
    for part in z.indicators:
        squares = part.sums(part.values) - part.sums(None) ** 2 / len(excess)
        levels.append(part.sums(excess) ** 2 / np.maximum(squares, FULL_LEVERAGE))
    return np.concatenate([np.maximum(score(centred), score(np.abs(centred))), *levels])


def _select(terms: Matrix, sizes: Vector) -> tuple[list[int], Vector]:
    """Forward selection by score tests: the rows of ``terms`` that are chosen, and their coefficients."""
    chosen = [0]
    coefs = np.log([sizes.mean()])
    own = terms - terms.mean(axis=1, keepdims=True)  # each term, less its regression on the chosen ones
    floor = FULL_LEVERAGE * np.square(terms).sum(axis=1)
    common = (terms != np.median(terms, axis=1, keepdims=True)).sum(axis=1) >= ROWS_PER_TERM / 2
    while len(chosen) <= min(MOST_TERMS, len(sizes) / ROWS_PER_TERM):
        residuals = _working_residuals(sizes, np.exp(coefs @ terms[chosen]))
        lengths = np.einsum("ij,ij->i", own, own)
        scores = (own @ residuals) ** 2 / np.where(common & (lengths > floor), lengths, np.inf)
        best = int(np.argmax(scores.astype(np.float32)))  # terms that are the same but for rounding tie
        if not scores[best] > ENTRY * residuals.var():
            break
        chosen.append(best)
        own -= np.outer(own @ own[best] / lengths[best], own[best])
        coefs = _fit(terms[chosen], sizes, np.append(coefs, 0.0))
    return chosen, coefs


def _fit(terms: Matrix, sizes: Vector, coefs: Vector) -> Vector:
    """A gamma regression, whose working weights are constant."""
    scale = np.linalg.norm(terms, axis=1)
    inverse = np.linalg.pinv(terms.T / scale) / scale[:, None]
    for _ in range(SCORING_STEPS):
        coefs = coefs + inverse @ _working_residuals(sizes, np.exp(coefs @ terms))
    return coefs


def _working_residuals(sizes: Vector, fitted: Vector) -> Vector:
    return np.minimum(sizes / fitted - 1, MOST_RESIDUAL)
