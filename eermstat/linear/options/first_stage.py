"""The first stage of ``model.consult()``: e, plain ERM's linear predictor, in the rows that have a judgement."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Sample
from eermstat.core.inference.equations import LocalFit
from eermstat.core.objective.plain_rows import on_plain_rows
from eermstat.core.path.folds import Fold, fold_scorer
from eermstat.core.path.new_rows import dealt
from eermstat.core.solve.optimiser import Optimiser
from eermstat.formula import Design
from eermstat.progress import track


@dataclass(frozen=True)
class FirstStage:
    """Its ``plain`` rows, the mask and the weights of the rated ones, and how e is split into parts."""

    plain: Sample
    rated: Vector
    weights: Vector
    means: Vector  # of the rated rows' columns
    linear_map: Matrix
    known_columns: Index

    @classmethod
    def of(cls, design: Design, optimiser: Optimiser, linear_map: Matrix) -> "FirstStage":
        def read(batch: Batch) -> list[tuple[Vector, Vector, Vector]]:
            rated = batch.is_rated(0)
            weights = batch.weigh(rated * batch.units() * 1.0)
            return [(rated, weights[rated], batch.z.sums(weights))]

        plain = optimiser.objective.sample.plain
        masks, own, sums = zip(*plain.sum(read))
        weights = np.concatenate(own)
        means = np.sum(sums, axis=0) / weights.sum()
        known = np.array([*optimiser.setting.layout.known, *range(design.width, len(means))], dtype=int)
        return cls(plain, np.concatenate(masks), weights, means, linear_map, known)

    def parts(self, coefs: Matrix) -> Matrix:
        """Coefficients for what any known terms add to e, with a mean of 0 in the rated rows; and for the rest."""
        whole = coefs.reshape(len(coefs), -1) @ self.linear_map.T
        if not len(self.known_columns):
            return whole
        known = np.zeros(whole.shape)
        known[self.known_columns] = whole[self.known_columns]
        known[0] = -self.means @ known
        return np.hstack([known, whole - known])

    def rows(self, coefs: Matrix) -> Matrix:
        """``z @ coefs`` for each rated row z."""
        return np.vstack(self.plain.sum(lambda batch: [batch.z.dot(coefs).T[batch.is_rated(0)]]))


def plain_erm(optimiser: Optimiser) -> Matrix:
    """Its coefficients on plain rows, by output, without the arbitrary part of any infinite weights."""
    erm = optimiser.require_erm()
    v = optimiser.settled(erm)
    predictor = optimiser.predictor(erm) - optimiser.geometry.predictor @ (erm.v - v)
    coefs = on_plain_rows(optimiser.objective, v[:, None], predictor[..., None])[0]
    return np.nan_to_num(coefs).reshape(len(coefs), -1)


def residual_risk(optimiser: Optimiser) -> float:
    """Plain ERM's total loss under the weights as given, over its residual degrees of freedom."""
    fit = LocalFit.of(optimiser, optimiser.require_erm())
    sample = optimiser.objective.sample
    total = fit.solution.risk * optimiser.setting.mean_weight * sample.count
    return total / max(sample.cases - np.nan_to_num(fit.df_effective), 1)


def cross_fitted(
    optimiser: Optimiser, stage: FirstStage, whole: Matrix, progress: bool
) -> tuple[Matrix, Matrix]:
    """The parts of e in each rated row, from plain ERM on the folds that the row is not in.

    They come with their covariance from sample to sample, as a mean over those rows. It is the jackknife's, from how
    far each fold moves them from the ``whole`` sample's.
    """
    sample = optimiser.objective.sample
    folds = dealt(LocalFit.of(optimiser, optimiser.require_erm()), sample.n_groups is not None)
    found = np.zeros(whole.shape)
    covariances = []
    for shares in track([each for each in folds if each[stage.rated].any()], "cross-fitting", progress):
        train = sample.emphasised(partial(Batch.own, values=1 - shares))
        rows = Fold(train, sample.plain.emphasised(partial(Batch.own, values=shares)))
        trained = optimiser.on(train)
        erm = trained.require_erm()
        fits = (each[..., None] for each in (erm.v, trained.settled(erm), trained.predictor(erm)))
        coefs = np.nan_to_num(fold_scorer(optimiser, trained, rows, *fits).settled[..., 0])
        values = stage.rows(stage.parts(coefs))
        found += shares[stage.rated, None] * values
        covariances.append((values - whole).T * stage.weights @ (values - whole) / stage.weights.sum())
    return found, (len(folds) - 1) * np.mean(covariances, axis=0)
