"""Standard errors that allow for the estimate of the negative binomial's theta.

Plain ERM's weights do not move with theta, to first order. But theta sets the scale of the risk, and so how much a
given lam shrinks. It therefore gets an equation, and every equation that holds the risk gets its derivative in theta.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eermstat.core.data.columns import Matrix
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.stack import Equation, Evaluate, mean_of
from eermstat.core.objective.counts import NegativeBinomial
from eermstat.core.objective.risks import RowLoss
from eermstat.core.solve.dispersion import theta_source, theta_sums

NAME = "log_theta"


def with_theta(fit: LocalFit, equations: Sequence[Equation]) -> list[Equation]:
    """The equations, of which the first is that of the weights, with theta's where it matters."""
    optimiser = fit.optimiser
    family, sample, shrunk = optimiser.setting.loss, optimiser.objective.sample, bool(optimiser.setting.terms)
    if not isinstance(family, NegativeBinomial) or np.isinf(family.theta) or not (fit.lam.any() or shrunk):
        return list(equations)
    source = theta_source(optimiser)
    erm = source.objective.rows_at(source.require_erm().v)

    def drifts(rows: RowLoss) -> tuple[Matrix, Matrix]:
        """Of the risk, and of the mean of z * e."""

        def read(batch: Batch) -> Sums:
            value, score = map(batch.weigh, family.drift(*rows.arguments(batch)))
            return Sums((value.sum(), batch.z.sums(score)))

        value, scores = sample.sum(read)
        return np.full((1, 1), value / sample.weight), scores[:, None] / sample.weight

    def score(evaluate: Evaluate) -> Matrix:
        return family.theta_score(*evaluate(erm.arguments))[0]

    # An unpenalised fit's own drift is noise around zero. Without it, the errors at lam = 0 are R's.
    moved = drifts(fit.rows)[1] - (0.0 if shrunk else drifts(erm)[1])
    weights, *others = equations
    slopes = {weights.name: optimiser.geometry.predictor.T @ moved}
    slopes |= {each.name: drifts(each.loss)[0] for each in others if each.loss is not None}
    weights, *others = (
        replace(each, jacobian={**each.jacobian, NAME: -slopes[each.name]}) if each.name in slopes else each
        for each in equations
    )
    information = theta_sums(sample, erm, family.theta)[1]
    return [
        weights,
        replace(mean_of(NAME, score, 0.0), jacobian={NAME: np.full((1, 1), information)}),
        *others,
    ]
