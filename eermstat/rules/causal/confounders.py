"""Predictions from confounders: of who meets a rule, and of the decision.

Columns go in, and the mean of a response given those columns comes out. The predictions are cross-fitted: no
row is predicted by a model that saw it, so overfitting cannot leak into an estimated effect.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from eermstat.rules.blackbox.table_space import Feature
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask

FOLDS = 4
TRAINING_ROWS = 20_000
RARE = 5  # levels with fewer rows are pooled
MAX_LEVELS = 1_000
FACTOR_LEVELS = 4  # the commonest levels of a column, which may enter a product
MAX_PRODUCTS = 10
PRODUCT_CHI2 = 5  # what a product must score beyond the largest chi-squared that chance gives among them all
KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # the quantiles at which a number's effect may bend
OUTLIERS = 0.001  # the share of values at each end that is clipped


def _numeric(values: Floats) -> tuple[Floats, Floats]:
    """The standardised column, and a piecewise-linear basis of it with a marker of its gaps."""
    finite = values[np.isfinite(values)]
    low, *knots, high = np.quantile(finite, [OUTLIERS, *KNOTS, 1 - OUTLIERS], method="nearest")
    clipped = np.clip(values, low, high)
    centre = np.nanmean(clipped)
    spread = np.nanstd(clipped) or 1.0
    z = (clipped - centre) / spread
    bends = (np.unique([knot for knot in knots if low < knot < high]) - centre) / spread
    # The bends are scaled down, so that the penalty keeps the fit straight unless the data objects.
    basis = np.column_stack([z, np.maximum(z[:, None] - bends, 0) / 3, np.isnan(z)])
    return z, np.nan_to_num(basis)


def _telling_pairs(factors: Floats, residual: Floats) -> tuple[Ints, Ints]:
    """The pairs of columns whose products go with ``residual`` by more than chance would allow any pair."""
    first, second = np.triu_indices(factors.shape[1], 1)
    weighted = factors * residual[:, None]
    spread = ((weighted**2).T @ factors**2)[first, second]
    chi2 = (weighted.T @ factors)[first, second] ** 2 / np.where(spread > 0, spread, np.inf)
    best = np.argsort(-chi2, kind="stable")[:MAX_PRODUCTS]
    best = best[chi2[best] > PRODUCT_CHI2 + 2 * np.log1p(len(chi2))]
    return first[best], second[best]


class Confounders:
    """Columns prepared for two learners: an additive model, and boosted trees for what that misses.

    Neither finds two columns that matter only together, so both are also given a few screened products.
    """

    def __init__(self, cells: Cells, names: Iterable[str], people: Ints, rng: np.random.Generator) -> None:
        from scipy import sparse

        n = len(cells)
        plain = [np.zeros(n)]
        blocks = [sparse.csr_array((n, 1))]
        factors = [np.zeros(n)]
        for name in names:
            feature, codes = Feature.learn(name, cells.column(name))
            if not (feature.numeric and len(feature.ascending)):
                counts = np.bincount(codes)
                place = np.argsort(np.argsort(-counts, kind="stable"))
                codes = np.where((counts >= RARE) & (place < MAX_LEVELS), place + 1, 0)[codes]
                plain.append(codes.astype(float))  # trees that may split the levels freely fit noise
                blocks.append(sparse.csr_array((np.ones(n), (np.arange(n), codes))))
                common = [codes == code for code in range(1, min(FACTOR_LEVELS + 1, len(counts)))]
                factors += [2 * (level - level.mean()) for level in common]
            else:
                column, basis = _numeric(feature.numbers[codes])
                plain.append(column)
                blocks.append(sparse.csr_array(basis))
                factors.append(basis[:, 0].copy())
        self.plain = np.column_stack(plain)
        self.basis = sparse.hstack(blocks, format="csr")
        self.factors = np.column_stack(factors)
        self.people = people
        self.order = rng.permutation(people.max() + 1)

    def _fitted(self, y: Floats, binary: bool, train: Ints, test: Ints) -> list[Any]:
        """The predictions for ``test`` of the additive model and of the trees, both fitted on ``train``."""
        from scipy import sparse
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
        from sklearn.linear_model import LogisticRegression, Ridge

        def mean(model: Any, x: Any) -> Floats:
            return model.predict_proba(x)[:, 1] if binary else model.predict(x)

        if np.ptp(y[train]) == 0:
            return [y[train[0]]] * 2
        additive = LogisticRegression(C=3.0, solver="newton-cholesky") if binary else Ridge(0.3)
        bases, tables = ([x[train], x[test]] for x in (self.basis, self.plain))
        additive.fit(bases[0], y[train])
        first, second = _telling_pairs(self.factors[train], y[train] - mean(additive, bases[0]))
        if len(first):
            for i, rows in enumerate((train, test)):
                products = self.factors[rows[:, None], first] * self.factors[rows[:, None], second]
                bases[i] = sparse.hstack([bases[i], sparse.csr_array(products)], format="csr")
                tables[i] = np.hstack([tables[i], products])
            additive.fit(bases[0], y[train])
        trees = (HistGradientBoostingClassifier if binary else HistGradientBoostingRegressor)(
            learning_rate=0.2,
            max_iter=int(np.clip(np.sqrt(len(train)) / 2, 15, 60)),
            max_leaf_nodes=8,
            l2_regularization=1.0,
            early_stopping=False,
        )
        tables[0][:, np.isnan(tables[0]).all(axis=0)] = 0  # a column with no value here cannot be binned
        return [mean(additive, bases[1]), mean(trees.fit(tables[0], y[train]), tables[1])]

    def predict(self, y: Floats, learn_from: Mask) -> Floats:
        """The mean of ``y`` in every row, from a fit that did not see that row's person.

        The two learners are mixed in the proportion that predicts the ``learn_from`` rows best.
        """
        binary = bool(np.isin(y, (0, 1)).all())
        # People who can be learned from come first, so that the folds share them evenly.
        unused = np.bincount(self.people, learn_from)[self.order] == 0
        turns = np.argsort(self.order[np.argsort(unused, kind="stable")])[self.people]
        order = np.argsort(turns, kind="stable")
        additive, trees = np.empty((2, len(y)))
        for fold in range(min(FOLDS, len(self.order))):
            held = turns[order] % FOLDS == fold
            test = order[held]
            train = order[~held & learn_from[order]][:TRAINING_ROWS]
            additive[test], trees[test] = self._fitted(y, binary, train, test)
        step = (trees - additive)[learn_from]
        share = np.clip(step @ (y - additive)[learn_from] / (step @ step or 1), 0, 1)
        return additive + share * (trees - additive)

    def propensity(self, inside: Mask) -> Floats:
        """Each row's chance of being ``inside``. It is calibrated, since the learners shrink towards the mean."""
        from sklearn.isotonic import IsotonicRegression

        score = self.predict(inside.astype(float), np.ones(len(inside), dtype=bool))
        return IsotonicRegression().fit_transform(score, inside)
