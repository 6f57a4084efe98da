"""The pass over the rows that gives the meat of a stack of equations, for each kind of standard error."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sums
from eermstat.core.geometry.maps import ILL_CONDITIONED, RowMap, feature_map
from eermstat.core.inference.equations import LocalFit
from eermstat.core.inference.leave_out.augmented import AugmentedSystem
from eermstat.core.inference.leave_out.clusters import LeaveClusterOut
from eermstat.core.inference.leave_out.rows import Kept, LeaveOut, LeftOut
from eermstat.core.inference.meat import Clustering, ClusterMeat, LaggedMeat, RowMeat, clusterings
from eermstat.core.inference.stack import Evaluate, Stack, evaluator, mean_of


@dataclass(frozen=True)
class ErrorKind:
    """How psi varies: alone in each row, within clusters, or with the rows up to ``lags`` away.

    With ``jackknife`` each row, or cluster, is judged by the fit to the others. Without it, and without ``lags``,
    statsmodels' factor allows for the rows that the estimate has used up.
    """

    clustered: bool = False
    jackknife: bool = False
    lags: int | None = None
    of_weights: bool = True  # if not, the errors are those of a plain mean, which uses up one row

    def factor(self, fit: LocalFit, clusters: int | None = None) -> float:
        """The small-sample factor on the meat. As in fixest, known effects that lie within clusters use up no rows."""
        sample = fit.objective.sample
        geometry = fit.objective.geometry
        rows = sample.cases
        if self.jackknife:
            return 1.0
        nesting = sample.nesting
        k = fit.estimated if self.of_weights else 1
        setting = fit.optimiser.setting
        estimated = ~geometry.aliased
        effects = self.of_weights * (sample.projection.rank + np.sum(estimated & ~setting.is_listed))
        if rows <= k:
            return 1.0
        if self.lags is not None:
            return rows / (rows - effects)
        if not clusters:
            return rows / (rows - k)
        if effects and sample.ways:  # each of two ways has the factor of the one with fewer clusters
            clusters = 1 + int(min(labels.max() for labels in sample.ways))
        if self.of_weights:
            k -= nesting.levels + np.isin(geometry.layout.features[estimated], nesting.columns).sum()
        return clusters / (clusters - 1) * (rows - 1) / (rows - k)


class RowSums(NamedTuple):
    meat: Matrix  # the covariance of the mean of every psi
    gradient: Vector | float  # of a quadratic risk, for the certificate; 0 if it was not worked out
    totals: Vector  # the weighted sums of the other values that were asked for
    # For the cluster jackknife, how many equal clusters would weigh as evenly; else inf.
    effective_groups: float
    most_leverage: float  # of any case; inf if the pass did not work it out
    # By the start of each batch, if the rows are in memory and were left out in turn.
    left_out: dict[int, Kept]


def risk_gradient(fit: LocalFit) -> Callable[[Batch, Evaluate], Vector]:
    """For a batch: its share of the gradient of a quadratic risk."""
    features, row_map = feature_map(fit.objective.geometry)
    losses = fit.rows
    to_gradient = -2 * row_map.matrix / fit.objective.sample.weight
    return lambda batch, evaluate: (
        batch.z.take(features).sums(batch.weigh(evaluate(losses).score)) @ to_gradient
    )


@dataclass(frozen=True)
class RowPass:
    """For the jackknife, the first equation of the ``stack`` must be that of the weights."""

    fit: LocalFit
    stack: Stack
    kind: ErrorKind

    def sums(self, values: Callable[[Evaluate], Iterable[Any]] = lambda evaluate: ()) -> RowSums:
        objective = self.fit.objective
        sample = objective.sample
        stack = self._summed
        meat = self._meat
        multipliers_of = self._multipliers()
        clustered = self.kind.clustered
        in_memory = not sample.lazy
        gradient_of = (
            risk_gradient(self.fit) if objective.exact is not None and self.kind.of_weights else None
        )

        def read(batch: Batch) -> Sums:
            evaluate = evaluator(batch)
            multipliers, left = multipliers_of(batch, evaluate)
            scale = left.scale
            if batch.frequencies is not None and not clustered:  # the copies of a row are independent
                scale = scale / np.sqrt(batch.frequencies)
            share = meat.of(stack.terms(evaluate, multipliers, batch.weigh(scale)), batch)
            gradient = 0.0 if gradient_of is None else gradient_of(batch, evaluate)
            totals = np.array([batch.total(each) for each in values(evaluate)])
            kept = [(batch.start, left.kept)] if in_memory and left.kept else []
            return Sums((share, gradient, totals, [np.max(left.leverage, initial=0.0)], kept))

        shares, gradient, totals, leverages, kept = sample.sum(read)
        if clustered:
            total, effective = self._over_clusters(shares)
        else:
            total = meat.total(shares) * self.kind.factor(self.fit)
            effective = np.inf
        total = total / sample.weight**2 + self.stack.unseen_meat()
        return RowSums(total, gradient, totals, effective, max(leverages), dict(kept))

    @cached_property
    def _system(self) -> AugmentedSystem:
        return AugmentedSystem(self.fit)

    @cached_property
    def _summed(self) -> Stack:
        """The cluster jackknife also needs the users' own equations, and each cluster's weight."""
        if not (self.kind.jackknife and self.kind.clustered):
            return self.stack
        weight = mean_of("weight", lambda evaluate: np.ones(1) * evaluate(Batch.units), 0.0)
        return Stack([*self.stack.equations, self._system.guesses, weight])

    @cached_property
    def _meat(self) -> Any:
        objective = self.fit.objective
        to_psi = RowMap(self._summed.to_psi(objective.geometry.layout.dense), self._cancels())
        if self.kind.clustered:
            return ClusterMeat(to_psi, objective.sample.n_groups or 0)
        return RowMeat(to_psi) if self.kind.lags is None else LaggedMeat(to_psi, self.kind.lags)

    def _multipliers(self) -> Callable[[Batch, Evaluate], tuple[list[Sequence[Vector]], LeftOut]]:
        """For a batch: the multipliers that make psi, and the residuals that they are made from."""
        stack = self._summed
        if self.kind.clustered or not self.kind.jackknife:
            return lambda batch, evaluate: (stack.multipliers(evaluate), LeftOut(evaluate, 1.0))
        leave_out = LeaveOut.of(self._system)
        residuals = leave_out.residuals()
        multipliers = leave_out.multipliers(stack)

        def read(batch: Batch, evaluate: Evaluate) -> tuple[list[Sequence[Vector]], LeftOut]:
            left = residuals(batch, evaluate)
            return multipliers(batch, evaluate, left), left

        return read

    def _over_clusters(self, shares: Any) -> tuple[Matrix, float]:
        """The meat, and the effective number of clusters."""
        sample = self.fit.objective.sample
        shares = shares.complete()
        total = np.zeros((self.stack.size, self.stack.size))
        unevenness = []  # for each way to cluster, the sum of the squares of the clusters' shares of the weight
        for way in clusterings(sample):
            unevenness.append(0.0)
            for some in way.chunks(self._summed.size):
                psi = self._meat.psi(shares, some)
                if self.kind.jackknife:
                    unevenness[-1] += np.square(psi[self._summed.places["weight"]] / sample.weight).sum()
                    psi = self._jackknifed(psi, some)
                total += way.sign * self.kind.factor(self.fit, way.count) * (psi @ psi.T)
        return total, 1 / max(unevenness) if self.kind.jackknife else np.inf

    def _jackknifed(self, psi: Matrix, some: Clustering) -> Matrix:
        """Each cluster's psi, enlarged to what leaving the cluster out would change."""
        places = self._summed.places
        weights = places["weights"]
        leave_out = LeaveClusterOut(self._system, some.labels, some.count)
        enlarged = leave_out.enlarged(leave_out.refitted(np.vstack([psi[weights], psi[places["guesses"]]])))[
            weights
        ]
        # A statistic is a mean over the other clusters' share of the weight, but for its part that is the weights' psi.
        scored = self.stack.scored.T
        others = 1 - psi[places["weight"]] / self.fit.objective.sample.weight
        statistics = (
            psi[weights.stop : self.stack.size] - scored @ psi[weights]
        ) / others + scored @ enlarged
        return np.vstack([enlarged, statistics])

    def _cancels(self) -> bool:
        """Whether psi is a small difference of large terms, as when a feature is nearly the signal."""
        solution = self.fit.solution
        objective = self.fit.objective
        score_variance = objective.units.curvature * solution.risk
        ratio = np.sqrt(self.fit.lam**2 @ solution.cond_var / (score_variance or np.inf))
        return bool(objective.geometry.amplification * max(ratio, 1.0) > ILL_CONDITIONED)
