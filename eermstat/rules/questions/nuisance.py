"""Cross-fitted predictions from confounders: of who meets a rule, and of the decision."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from eermstat.rules.cells import Cells, Floats, Ints, Mask
from eermstat.rules.table_space import Feature

FOLDS = 4
TRAINING_ROWS = 20_000
RARE = 5  # levels with fewer rows are pooled
MAX_LEVELS = 1_000
TREE_LEVELS = 250


def _numeric(values: Floats) -> tuple[Floats, Floats]:
    """The column for trees, and a piecewise-linear basis of it with a marker of its gaps."""
    finite = values[np.isfinite(values)]
    low, *knots, high = np.quantile(finite, [0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999], method="nearest")
    clipped = np.clip(values, low, high)
    spread = np.nanstd(clipped) or 1.0
    z = np.nan_to_num((clipped - np.nanmean(clipped)) / spread)
    bends = (np.unique([knot for knot in knots if low < knot < high]) - np.nanmean(clipped)) / spread
    # The bends are scaled down, so that the penalty keeps the fit straight unless the data objects.
    basis = np.column_stack([z, np.maximum(z[:, None] - bends, 0) / 3, np.isnan(values)])
    return np.where(np.isnan(values), np.nan, z), basis


class Confounders:
    """Columns prepared for two learners: an additive model, and boosted trees for what that misses."""

    def __init__(self, cells: Cells, names: Iterable[str], rng: np.random.Generator) -> None:
        from scipy import sparse

        n = len(cells)
        plain, blocks, self.nominal = [np.zeros(n)], [sparse.csr_array((n, 1))], [False]
        for name in names:
            feature, codes = Feature.learn(name, cells.column(name))
            self.nominal.append(not (feature.numeric and len(feature.ascending)))
            if self.nominal[-1]:
                counts = np.bincount(codes)
                place = np.argsort(np.argsort(-counts, kind="stable"))
                codes = np.where((counts >= RARE) & (place < MAX_LEVELS), place + 1, 0)[codes]
                plain.append(np.where(codes <= TREE_LEVELS, codes, 0))
                blocks.append(sparse.csr_array((np.ones(n), (np.arange(n), codes))))
            else:
                column, basis = _numeric(feature.numbers[codes])
                plain.append(column)
                blocks.append(sparse.csr_array(basis))
        self.plain, self.basis = np.column_stack(plain), sparse.hstack(blocks, format="csr")
        self.order = rng.permutation(n)

    def _fitted(self, y: Floats, binary: bool, train: Ints, test: Ints) -> list[Any]:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
        from sklearn.linear_model import LogisticRegression, Ridge

        if np.ptp(y[train]) == 0:
            return [y[train[0]]] * 2
        trees = (HistGradientBoostingClassifier if binary else HistGradientBoostingRegressor)(
            learning_rate=0.2,
            max_iter=int(np.clip(np.sqrt(len(train)) / 2, 15, 60)),
            max_leaf_nodes=8,
            l2_regularization=1.0,
            categorical_features=self.nominal,
            early_stopping=False,
        )
        additive = LogisticRegression(C=3.0, solver="newton-cholesky") if binary else Ridge(0.3)
        # A column with no value in these rows cannot be binned, and has nothing to teach.
        plain = self.plain[train]
        plain[:, np.isnan(plain).all(axis=0)] = 0
        fits = (
            (additive.fit(self.basis[train], y[train]), self.basis),
            (trees.fit(plain, y[train]), self.plain),
        )
        return [model.predict_proba(x[test])[:, 1] if binary else model.predict(x[test]) for model, x in fits]

    def predict(self, y: Floats, learn_from: Mask) -> Floats:
        """The mean of ``y`` in every row, from a fit that did not see that row.

        The two learners are mixed in the proportion that predicts the ``learn_from`` rows best.
        """
        binary = bool(np.isin(y, (0, 1)).all())
        order = self.order[np.argsort(~learn_from[self.order], kind="stable")]
        additive, trees = np.empty((2, len(y)))
        for fold in range(FOLDS):
            test, rest = order[fold::FOLDS], np.delete(order, slice(fold, None, FOLDS))
            additive[test], trees[test] = self._fitted(
                y, binary, rest[learn_from[rest]][:TRAINING_ROWS], test
            )
        step = (trees - additive)[learn_from]
        share = np.clip(step @ (y - additive)[learn_from] / (step @ step or 1), 0, 1)
        return additive + share * (trees - additive)
