"""Standard errors that allow for the estimate of the negative binomial's theta.

Theta weighs the rows, and it sets the scale of the risk, and so how much a given lam shrinks. It therefore gets an
equation, and every equation that holds the risk gets its derivative in theta.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sample, Sums
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.stack import Equation, Evaluate, mean_of
from eermstat.core.objective.risks import RowLoss
from eermstat.core.solve.dispersion import family_with_theta, theta_source, theta_sums

NAME = "log_theta"


def with_theta(fit: LocalFit, equations: Sequence[Equation], classical: bool) -> list[Equation]:
    """The equations, of which the first is that of the weights, with theta's if the family has one.

    ``classical`` errors take the model to be right. Plain ERM's weights then do not move with theta, as in R.
    """
    optimiser = fit.optimiser
    family = family_with_theta(optimiser)
    sample = optimiser.objective.sample
    penalised = bool(optimiser.setting.terms)
    if family is None:
        return list(equations)
    source = theta_source(optimiser)
    erm = source.require_erm()
    erm_rows = source.objective.rows_at(erm.v)

    def drifts(rows: RowLoss, sample: Sample = sample) -> tuple[Matrix, Vector]:
        """The derivatives in ln(theta) of the risk, and of the mean of z * e."""

        def read(batch: Batch) -> Sums:
            value, score = map(batch.weigh, family.drift(*rows.arguments(batch)))
            return Sums((value.sum(), batch.z.sums(score)))

        value, scores = sample.sum(read)
        return np.full((1, 1), value / sample.weight), scores / sample.weight

    erm_drift = drifts(erm_rows)[1]
    own_drift = drifts(fit.rows)[1] - (erm_drift if classical and not penalised else 0.0)
    slopes = {equations[0].name: optimiser.geometry.predictor.T @ own_drift[:, None]}
    for each in equations[1:]:
        if each.loss is not None:
            slopes[each.name] = drifts(each.loss)[0]
        elif each.scored is not None:
            # It holds the scores of plain ERM, or of the fit, along those directions.
            rows = fit.erm.rows if each.name == "erm_cond_var" else fit.rows
            slopes[each.name] = (drifts(rows)[1] @ optimiser.geometry.predictor @ each.scored)[:, None]
    weights, *others = (
        replace(each, jacobian={**each.jacobian, NAME: -slopes[each.name]}) if each.name in slopes else each
        for each in equations
    )

    # Theta is estimated together with plain ERM's weights, so its score and information are net of theirs.
    # So are any effects that were projected out.
    at_erm = source.objective.linearised(erm.v).sample
    across = source.geometry.predictor.T @ drifts(erm_rows, at_erm)[1] * (not classical)

    def drift(batch: Batch) -> Vector:
        return family.drift(*erm_rows.arguments(batch))[1] * (not classical)

    effects_move = at_erm.fitted_by_effects(drift)
    erm_move = np.linalg.lstsq(source.model_of(erm).curvature, across)[0]
    through_weights = source.objective.scores_along(erm.v, erm_move[:, None])
    information = theta_sums(sample, erm_rows, family.theta)[1] - across @ erm_move
    if at_erm.projection.rank:
        information -= (
            sample.sum(lambda batch: batch.weigh(drift(batch)) @ effects_move(batch)) / sample.weight
        )

    def score(evaluate: Evaluate) -> Matrix:
        through_effects = evaluate(erm_rows).score * evaluate(effects_move)
        return (
            family.theta_score(*evaluate(erm_rows.arguments))[0]
            + evaluate(through_weights)[0]
            + through_effects
        )

    theta = replace(mean_of(NAME, score, 0.0), jacobian={NAME: np.full((1, 1), information)})
    return [weights, theta, *others]
