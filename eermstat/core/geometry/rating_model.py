"""The Bayesian regression of a rating on all that every row has, from the moments of all rows and of the rated ones.

The regressors are whitened over all rows. The constant and the known terms have a flat prior. The other coefficients
are N(0, noise * (DD' + tau * I)), where D spans the direction in which the features predict the response, and what they
leave of the response. A person's judgement is likeliest to lie there, and a few ratings can estimate little else. The
ratings decide tau, by their marginal likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, orth, solve_triangular
from scipy.special import softmax

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.moments import Moments
from eermstat.core.geometry.span import IN_SPAN, span

# The log of the ratio of what the regressors outside D explain to the noise, from nothing to an exact fit.
LOG_RATIOS = np.arange(-10.0, 28.0, 0.25)


class RatingColumns(NamedTuple):
    """The columns of Z that are a ``rating``, and those that it is regressed on. ``free`` starts with the constant."""

    rating: Index
    free: Index
    features: Index
    outcomes: Index


class Posterior(NamedTuple):
    """Of the coefficients B in ``ratings = regressors @ B + noise``. Their covariance is H times the noise's."""

    mean: Matrix
    root: Matrix  # root @ root.T is H
    prior_root: Matrix  # the same for the part of H that is due to the prior, and not to the ratings' noise
    noise: Matrix  # noise.T @ noise is the noise's covariance


@dataclass(frozen=True)
class RatingModel:
    """A fitted regression. Its matrices hold coefficients on Z, and its sums count a rated row of mean weight as 1.

    Attributes
    ----------
    residuals : ndarray
        They give a row's rating less its posterior mean.
    regressors : ndarray
        They give the whitened regressors, less their regression on the free columns in the rated rows.
    whitening : ndarray
        From any coefficients on Z to those on the regressors that give the same posterior mean.
    unrated_gram : ndarray
        What the unrated rows add to the regressors' sums of products.
    hat : ndarray
        They give a vector whose squared length is a rated row's leverage.
    n_rated, n_rows : float
        The rated rows, and all rows.
    mean_weight : float
        Of a rated row, in the sample's unit.
    n_noisy : float
        The completed rows' sum of squares lacks this many times the noise's covariance.
    """

    columns: Index
    posterior: Posterior
    residuals: Matrix
    regressors: Matrix
    whitening: Matrix
    unrated_gram: Matrix
    hat: Matrix
    n_rated: int
    n_rows: float
    mean_weight: float
    n_noisy: float

    @property
    def noise(self) -> Matrix:
        """Rows of Z whose sums of products are the noise's covariance."""
        rows = np.zeros((len(self.posterior.noise), len(self.residuals)))
        rows[:, self.columns] = self.posterior.noise
        return rows

    def carried(self, coefs: Matrix) -> Matrix:
        """Coefficients that give how far a rated row's residual moves the unrated rows' sum of u * (z @ coefs)."""
        root = self.posterior.root
        return self.regressors @ (root @ (root.T @ (self.unrated_gram @ (self.whitening @ coefs))))


def rating_model(
    every: Moments,
    rated: Moments,
    columns: RatingColumns,
    centre: Vector,
    sizes: Vector | None,
    levels: tuple[int, int],
) -> RatingModel | None:
    """The regression; None if the ratings are so few that they could be any function of the free columns.

    If large factors were taken out of the rows, ``levels`` counts their effects beyond the constant, in all rows and
    in the rated ones. ``centre`` and ``sizes`` are those of `span`.
    """
    width = len(centre)
    order = np.concatenate([columns.free, columns.features, columns.outcomes])
    whole = span(every.factor, order, centre, sizes=sizes)
    n_free, n_inputs = np.searchsorted(whole.kept, [len(columns.free), len(order) - len(columns.outcomes)])
    free, whitened = np.split(whole.in_design(whole.coefs, width), [n_free], axis=1)

    rows = rated.factor * np.sqrt(rated.count)
    left, singular, right = np.linalg.svd(rows @ free, full_matrices=False)
    seen = singular > IN_SPAN * singular[0]
    free_basis = free @ right[seen].T / singular[seen]

    def past_free(coefs: Matrix) -> Matrix:
        """Centred first, so that a level in which no row was rated gets the mean effect."""
        centred = coefs.copy()
        centred[0] -= rated.factor[:, 0] @ rated.factor @ coefs
        return centred - free_basis @ (left[:, seen].T @ (rows @ centred))

    whitened[columns.free] = 0.0
    regressors = past_free(whitened)
    ratings = np.zeros((width, len(columns.rating)))
    ratings[columns.rating, np.arange(len(columns.rating))] = 1.0
    ratings = past_free(ratings)

    df = rated.count - int(seen.sum()) - levels[1]
    signal = span(rated.factor, np.concatenate([columns.free, columns.rating]), centre, sizes=sizes)
    distinct = signal.basis[:, signal.kept >= len(columns.free)]
    if distinct.shape[1] >= df:
        return None

    basis = whole.basis[:, n_free:]
    predicted = basis[:, : n_inputs - n_free].T @ _standardised(every.factor, columns.outcomes)
    likely = block_diag(_directions(predicted), np.eye(len(whole.kept) - n_inputs))
    x = rows @ regressors
    posterior = _posterior(x, rows @ ratings, df, likely, _tau(x, distinct, df, likely))

    residuals = ratings - regressors @ posterior.mean
    whitening = basis.T @ every.factor
    whitening[:, columns.rating] = posterior.mean
    n_rows = rated.count * every.weight / rated.weight
    unrated_gram = n_rows * np.eye(x.shape[1]) - x.T @ x
    unseen_effects = n_free + levels[0] - (rated.count - df)
    doubt = float(np.sum(posterior.root * (unrated_gram @ posterior.root)))
    return RatingModel(
        columns=columns.rating,
        posterior=posterior,
        residuals=residuals,
        regressors=regressors,
        whitening=whitening,
        unrated_gram=unrated_gram,
        hat=np.hstack([free_basis, regressors @ posterior.root]),
        n_rated=rated.count,
        n_rows=n_rows,
        mean_weight=rated.weight / rated.count,
        n_noisy=max(n_rows - rated.count - unseen_effects + doubt, 0.0),
    )


def _standardised(factor: Matrix, columns: Index) -> Matrix:
    constant = factor[:, 0]
    centred = factor[:, columns] - np.outer(constant, constant @ factor[:, columns])
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 0, lengths, 1.0)


def _directions(vectors: Matrix) -> Matrix:
    """An orthonormal basis of some vectors that are no longer than 1, without what is mere rounding."""
    longest = np.abs(vectors).max(initial=0)
    return orth(vectors, IN_SPAN / longest) if longest > IN_SPAN else vectors[:, :0]


def _tau(x: Matrix, ratings: Matrix, df: int, likely: Matrix) -> float:
    """The posterior mean of log tau, where any share of the ratings' variance is as likely as any other a priori.

    The likelihood's own maximum is often 0, which would claim to know that no other input counts.
    """
    if not x.size or not ratings.size:
        return 0.0
    along = x @ likely
    lower = np.linalg.cholesky(np.eye(len(x)) + along @ along.T)
    left, singular, _ = np.linalg.svd(solve_triangular(lower, x, lower=True))
    turned = left.T @ solve_triangular(lower, ratings, lower=True)
    taus = np.exp(LOG_RATIOS) / x.shape[1]
    variances = 1 + np.outer(taus, np.pad(singular, (0, len(x) - len(singular))) ** 2)
    misfit = np.linalg.slogdet([turned.T / each @ turned for each in variances])[1]
    likelihood = -(ratings.shape[1] * np.log(variances).sum(axis=1) + df * misfit) / 2
    prior = LOG_RATIOS - 2 * np.logaddexp(0, LOG_RATIOS)
    return float(np.exp(softmax(likelihood + prior) @ np.log(taus)))


def _posterior(x: Matrix, ratings: Matrix, df: int, likely: Matrix, tau: float) -> Posterior:
    size = x.shape[1]
    prior_root = np.sqrt(tau) * np.eye(size) + (np.sqrt(1 + tau) - np.sqrt(tau)) * likely @ likely.T
    left, singular, right = np.linalg.svd(x @ prior_root)
    count = len(singular)
    axes = prior_root @ right.T
    precision = 1 + np.pad(singular, (0, size - count)) ** 2
    turned = left.T @ ratings
    mean = axes[:, :count] * (singular / precision[:count]) @ turned[:count]
    turned[:count] /= np.sqrt(precision[:count, None])
    noise = np.asarray(np.linalg.qr(turned / np.sqrt(df), mode="r"))
    return Posterior(mean, axes / np.sqrt(precision), axes / precision, noise)
