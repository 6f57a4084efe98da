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
from eermstat.core.inference.jackknife import ClusteredRows, without_each
from eermstat.core.inference.leave_out import left_out_multipliers, lone_rows, may_be_alone
from eermstat.core.inference.mean_leverage import Shares, enlarged, hidden_noise, may_hide_noise, shares_of
from eermstat.core.inference.meat import Clustering, ClusterMeat, LaggedMeat, RowMeat, clusterings
from eermstat.core.inference.stack import Evaluate, Stack, evaluator, mean_of
from eermstat.core.inference.stacked import StackedSystem


@dataclass(frozen=True)
class ErrorKind:
    """How psi varies: alone in each row, within clusters, or with the rows up to ``lags`` away.

    With ``jackknife`` each row, or cluster, is judged by the fit to the others. Without it, and without ``lags``,
    statsmodels' factor allows for the rows that the estimate has used up.
    """

    clustered: bool = False
    jackknife: bool = False
    lags: int | None = None
    of_weights: bool = True  # if not, of a plain mean, which uses up one row

    def factor(self, fit: LocalFit, clusters: int | None = None) -> float:
        """As in fixest, known effects that lie within clusters use up no rows."""
        sample, geometry = fit.optimiser.objective.sample, fit.optimiser.geometry
        rows, nesting = sample.cases, sample.nesting
        k, effects = (fit.estimated, sample.projection.rank) if self.of_weights else (1, 0)
        if rows <= k or (self.jackknife and not clusters):
            return 1.0
        if self.lags is not None:
            return rows / (rows - effects)
        if self.jackknife:  # projected effects are not refitted without a cluster
            return rows / (rows - max(effects - 1 - nesting.levels, 0))
        if effects and sample.ways:  # and each of two ways has the factor of the one with fewer clusters
            clusters = clusters and 1 + int(min(labels.max() for labels in sample.ways))
        if clusters and self.of_weights:
            k -= nesting.levels + np.isin(geometry.layout.features[~geometry.aliased], nesting.columns).sum()
        return clusters / (clusters - 1) * (rows - 1) / (rows - k) if clusters else rows / (rows - k)


class RowSums(NamedTuple):
    meat: Matrix  # the covariance of the mean of every psi
    gradient: Vector | None  # of a quadratic risk, for the certificate
    totals: Vector  # the weighted sums of the other values that were asked for
    effective_groups: (
        float  # for the cluster jackknife, how many equal clusters would weigh as evenly; else inf
    )


@dataclass(frozen=True)
class RowPass:
    """For the jackknife, the first equation of the ``stack`` must be that of the weights."""

    fit: LocalFit
    stack: Stack
    kind: ErrorKind
    separated: bool = False  # whether plain ERM is known to predict some rows exactly

    def sums(self, values: Callable[[Evaluate], Iterable[Any]] = lambda evaluate: ()) -> RowSums:
        objective, stack, rows = self.fit.optimiser.objective, self._summed, self.fit.rows
        sample, meat, adjust, clustered = objective.sample, self._meat, self._adjust, self.kind.clustered
        features, row_map = (None, None) if objective.exact is None else feature_map(objective.geometry)
        suspect = None
        if self.kind.jackknife:
            suspect = may_be_alone(self.fit) if objective.ordinary else may_hide_noise(self._shares)

        def read(batch: Batch) -> Sums:
            plain, weight = evaluator(batch), batch.weigh(np.ones(len(batch)))
            multipliers, scale = adjust(batch, plain)
            if batch.frequencies is not None and not clustered:  # the copies of a row are independent
                scale = scale / np.sqrt(batch.frequencies)
            return Sums(
                (
                    meat.of(stack.terms(plain, multipliers, scale * weight), batch),
                    0.0 if features is None else batch.z.take(features).sums(weight * plain(rows).score),
                    np.array([np.sum(weight * each) for each in values(plain)]),
                    bool(suspect and suspect(batch, plain)),
                )
            )

        shares, scores, totals, suspects = sample.sum(read)
        if clustered:
            total, effective = self._over_clusters(shares)
        else:
            total, effective = meat.total(shares) * self.kind.factor(self.fit), np.inf
        total = total / sample.weight**2
        if suspects or (self.kind.jackknife and self.separated):
            hidden = lone_rows(self.fit, self.separated) if objective.ordinary else hidden_noise(self.fit)
            total[self.stack.places["weights"], self.stack.places["weights"]] += hidden
        gradient = None if row_map is None else -2 * scores @ row_map.matrix / sample.weight
        return RowSums(total, gradient, totals, effective)

    @cached_property
    def _system(self) -> StackedSystem:
        return StackedSystem(self.fit)

    @cached_property
    def _summed(self) -> Stack:
        """The cluster jackknife also needs the users' own equations, and each cluster's weight."""
        if not (self.kind.jackknife and self.kind.clustered):
            return self.stack
        weight = mean_of("weight", lambda evaluate: np.ones(1) * evaluate(Batch.units), 0.0)
        return Stack([*self.stack.equations, self._system.guesses, weight])

    @cached_property
    def _meat(self) -> Any:
        objective = self.fit.optimiser.objective
        to_psi = RowMap(self._summed.to_psi(objective.geometry.layout.dense), self._cancels())
        if self.kind.clustered:
            return ClusterMeat(to_psi, objective.sample.n_groups or 0)
        return RowMeat(to_psi) if self.kind.lags is None else LaggedMeat(to_psi, self.kind.lags)

    @cached_property
    def _adjust(self) -> Callable[[Batch, Evaluate], tuple[list[Sequence[Vector]], Any]]:
        """For a batch: the multipliers that make psi, and a factor for each row."""
        stack = self._summed
        if self.kind.clustered or not self.kind.jackknife:
            return lambda batch, evaluate: (stack.multipliers(evaluate), 1.0)
        if self.fit.optimiser.objective.ordinary:
            multipliers = left_out_multipliers(self._system, stack)
            return lambda batch, evaluate: (multipliers(batch, evaluate), 1.0)
        factors = enlarged(self.fit, self._shares)

        def on_average(batch: Batch, evaluate: Evaluate) -> tuple[list[Sequence[Vector]], Any]:
            adjusted, scale = factors(batch, evaluate)
            return stack.multipliers(adjusted), scale

        return on_average

    @cached_property
    def _shares(self) -> Shares:
        return shares_of(self.fit)

    def _over_clusters(self, shares: Any) -> tuple[Matrix, float]:
        total, shares = np.zeros((self.stack.size, self.stack.size)), shares.complete()
        sample, unevenness = self.fit.optimiser.objective.sample, []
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
        system, sample, places = self._system, self.fit.optimiser.objective.sample, self._summed.places
        own, rows = places["weights"], ClusteredRows(system.rows, sample, some.labels, some.count)
        forces = without_each(np.vstack([psi[own], psi[places["guesses"]]]), system.inverse, rows)
        scored, rest = self.stack.scored.T, 1 - psi[places["weight"]] / sample.weight
        statistics = (psi[own.stop : self.stack.size] - scored @ psi[own]) / rest + scored @ forces[own]
        return np.vstack([forces[own], statistics])

    def _cancels(self) -> bool:
        """Whether psi is a small difference of large terms, as when a feature is nearly the signal."""
        solution, objective = self.fit.solution, self.fit.optimiser.objective
        pull = np.sqrt(
            self.fit.lam**2 @ solution.cond_var / (objective.units.curvature * solution.risk or np.inf)
        )
        return bool(objective.geometry.amplification * max(pull, 1.0) > ILL_CONDITIONED)
