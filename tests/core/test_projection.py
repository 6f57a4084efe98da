"""`Projection`, and the regression on levels behind it, against least squares on dummy columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eermstat.core.data import levels
from eermstat.core.data.absorption import AbsorptionPlan, absorb
from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Columns, Indicator, stack
from eermstat.core.data.levels import LevelRegression, LevelWeights, level_sums, row_effects
from eermstat.core.data.sample import InMemory, Sample
from eermstat.core.geometry.span import span

ROWS = 240
RNG = np.random.default_rng(0)
PERSON = np.arange(ROWS) % 30
WEIGHTS = RNG.uniform(0.5, 2, ROWS)
WEIGHTS /= WEIGHTS.mean()
DENSE = np.vstack([np.ones(ROWS), RNG.normal(size=(3, ROWS)) + np.sin(PERSON)])
DESIGNS = {
    "one": [PERSON],
    "crossed": [PERSON, RNG.integers(8, size=ROWS)],
    "nested": [PERSON, PERSON // 3],
    "disconnected": [PERSON, RNG.integers(4, size=ROWS) + 4 * (PERSON % 3)],
    "an empty level": [PERSON, 2 * RNG.integers(4, size=ROWS)],
    "three": [PERSON, PERSON // 3, RNG.integers(8, size=ROWS)],
}


def factors_of(name):
    return [Indicator(codes, None, codes.max() + 1) for codes in DESIGNS[name]]


def dummies_of(factors):
    return Columns(np.zeros((0, ROWS)), tuple(factors)).expanded().T


def hat_of(dummies):
    scaled = dummies * np.sqrt(WEIGHTS)[:, None]
    return scaled @ np.linalg.pinv(scaled) * np.sqrt(WEIGHTS) / np.sqrt(WEIGHTS)[:, None]


def absorbed(factors, known):
    """In two batches. The factors after the ``known`` ones are the one user's."""
    batch = Batch(
        Columns(DENSE, tuple(factors[:known])), DENSE[3], None, WEIGHTS, None, 0, levels=tuple(factors)
    )
    halves = [batch.rows(np.arange(100)), batch.rows(np.arange(100, ROWS))]
    own = tuple(range(known, len(factors)))
    sizes = tuple(each.width for each in factors)
    plan = AbsorptionPlan(sizes, known, (own,), np.zeros(4), 3, None, takes_response=True, lazy=False)
    return batch, absorb(Sample(InMemory(halves), ROWS, ROWS), plan)


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("most_inverted", [300, 0])
def test_the_regression_on_levels_is_least_squares(name, most_inverted, monkeypatch):
    monkeypatch.setattr(levels, "MOST_INVERTED", most_inverted)
    factors = factors_of(name)
    dummies = dummies_of(factors)
    regression = LevelRegression(LevelWeights.of(factors, WEIGHTS))
    effects = regression.solve(level_sums(factors, DENSE * WEIGHTS), DENSE**2 @ WEIGHTS)
    assert_allclose(row_effects(factors, effects), DENSE @ hat_of(dummies).T, atol=1e-9)
    assert_allclose(regression.leverage(factors, WEIGHTS), np.diag(hat_of(dummies)))
    assert regression.rank() == np.linalg.matrix_rank(dummies)
    assert regression.rank(range(len(factors))[:2]) == np.linalg.matrix_rank(dummies_of(factors[:2]))


def test_a_nested_factor_adds_no_leverage_where_the_hat_matrix_is_not_worked_out(monkeypatch):
    monkeypatch.setattr(levels, "MOST_FOR_LEVERAGE", 0)
    factors = factors_of("nested")
    found = LevelRegression(LevelWeights.of(factors, WEIGHTS)).leverage(factors, WEIGHTS)
    assert_allclose(found, np.diag(hat_of(dummies_of(factors))))


@pytest.mark.parametrize("name", DESIGNS)
def test_residuals_and_effects_rebuild_each_other(name):
    factors = factors_of(name)
    batch, sample = absorbed(factors, len(factors))
    projection = sample.projection
    hat = hat_of(dummies_of(factors))
    seen = projection.residualise(batch)
    assert_allclose(seen.z.dense[1:], DENSE[1:] - DENSE[1:] @ hat.T, atol=1e-10)
    assert_allclose(seen.response, seen.z.dense[3])
    assert_allclose(projection.leverage(seen, 1.0), np.diag(hat))

    coefs = np.array([[0.0], [2.0], [-1.0], [0.0]])
    plain = projection.effects(coefs, projection.effects_of(np.array([0, 0, 0, 1.0])))
    assert_allclose(batch.z.dot(plain), seen.z.dot(coefs) + hat @ DENSE[3], atol=1e-10)
    assert np.array_equal(np.flatnonzero(np.isnan(plain)), projection.unseen())
    assert len(projection.unseen()) == (3 if name == "an empty level" else 0)
    assert_allclose(projection.plain_means(None), batch.z.sums(WEIGHTS) / ROWS)


def test_a_users_own_factor_comes_out_of_their_columns_alone():
    factors = factors_of("crossed")
    batch, sample = absorbed(factors, 1)
    projection = sample.projection
    seen = projection.residualise(batch)
    known, both = hat_of(dummies_of(factors[:1])), hat_of(dummies_of(factors))
    assert_allclose(seen.z.dense[1], DENSE[1] - known @ DENSE[1])
    assert_allclose(seen.columns_of(0).dense[1], DENSE[1] - both @ DENSE[1], atol=1e-10)
    assert_allclose(projection.user_leverage(0, seen), np.diag(both) - WEIGHTS / ROWS)
    coefs = np.array([0, 1.0, 0, 0])
    assert_allclose(
        batch.columns_of(0).dot(projection.surprises(0, coefs)), DENSE[1] - both @ DENSE[1], atol=1e-10
    )
    assert projection.user_ranks(0) == (36, 29)


def test_a_share_of_the_rows_is_absorbed_afresh():
    _, sample = absorbed(factors_of("one"), 1)
    fold = sample.emphasised(lambda batch: batch.levels[0].codes >= 10)
    assert (fold.count, fold.projection.rank) == (160, 20)
    assert list(fold.projection.unseen()) == list(range(4, 14))
    assert_allclose(
        fold.sum(lambda batch: level_sums(batch.levels, batch.weigh(batch.z.dense[1]))), 0, atol=1e-10
    )


def test_the_dense_projection_takes_nothing_out():
    batch, _ = absorbed(factors_of("one"), 1)
    projection = Sample(InMemory([batch]), ROWS, ROWS).projection
    assert projection.residualise(batch) is batch and projection.effects(DENSE) is DENSE
    assert (projection.rank, projection.leverage(batch, 1.0), projection.factors()) == (0, 0, {})


def test_products_with_indicators_are_those_with_their_dummies():
    parts = Indicator(PERSON % 7, None, 6), Indicator(PERSON // 3, DENSE[2], 10)
    z = Columns(DENSE[:2], parts)
    x = z.expanded().T
    coefs = RNG.normal(size=(z.width, z.width))
    assert_allclose(z.gram(WEIGHTS), x.T * WEIGHTS @ x)
    assert_allclose(z.sums(WEIGHTS), WEIGHTS @ x)
    assert_allclose(z.lengths(coefs), np.square(x @ coefs).sum(axis=1))
    assert_allclose(*z.paired_with([coefs], [z]), np.einsum("ij,jk,ik->i", x, coefs, x))
    assert_allclose(z.quadratic(np.tril(coefs)), np.einsum("ij,jk,ik->i", x, np.tril(coefs), x))
    assert_allclose(stack([(z, np.full(1, 2.0))]).rows(np.arange(5, 9)).expanded(), 2 * x[5:9].T)


def test_a_column_that_earlier_ones_reproduce_is_aliased():
    x = np.vstack([DENSE[:3], DENSE[1] - 2 * DENSE[2], DENSE[3]]).T / np.sqrt(ROWS)
    found = span(np.linalg.qr(x, mode="r"), np.arange(5), np.zeros(5))
    assert list(found.kept) == [0, 1, 2, 4]
    assert_allclose(found.null_vectors(np.array([3]))[:, 0], [0, -1, 2, 1, 0], atol=1e-12)
