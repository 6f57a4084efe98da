"""A formula bound to its data: from the rows, through their moments, to the optimisers that every fit shares."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from eermstat.core.data.moments import Moments, reduce_rows
from eermstat.core.data.sample import Sample
from eermstat.core.geometry.canonical import Layout
from eermstat.core.geometry.construction import canonical
from eermstat.core.geometry.span import ROUNDING
from eermstat.core.objective.losses import Loss, Squared
from eermstat.core.objective.penalties import WeightTerm
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.dispersion import with_dispersion
from eermstat.core.solve.following.optimiser import FollowingOptimiser
from eermstat.core.solve.optimiser import Optimiser
from eermstat.core.solve.solvers import EXACT, is_named, solver_name
from eermstat.errors import DataError
from eermstat.formula import Design, Scope, learn
from eermstat.inputs.arguments import flag
from eermstat.inputs.memory import check_memory
from eermstat.linear.fit.prediction import sample_of
from eermstat.linear.options import losses
from eermstat.linear.options.rating_table import RatingSource, RatingTable
from eermstat.linear.options.samples import (
    check_fixed_effects,
    coding_for,
    fitted_sample,
    for_many_passes,
    layout_of,
)
from eermstat.linear.options.showing import with_shown
from eermstat.linear.options.terms import terms_of
from eermstat.linear.responses.kinds import outcome_of

MOST_CELLS = 4_000_000  # of rows times coefficients, in a program that has a term for each row
SQUARE_MATRICES = 32  # of the design's width, which a fit with its errors holds at once


class BoundFormula:
    """What lies under `Model`. Each stage is made on first use, and refuses the data that it cannot take."""

    def __init__(
        self,
        formula: str,
        data: Any,
        loss: dict[str, Any],
        options: dict[str, Any],
        ratings: RatingSource | None = None,
    ) -> None:
        self._loss = loss
        self._options = options
        self._table = table = ratings and RatingTable.of(ratings, formula, data)
        if table is not None:
            data = table.joined(data)
            options = options | {"derived": table.variables, "reserved": table.reserved}
        design, self.rows = learn(formula, data, **options, **coding_for(loss))
        self.design = self._noted(design)
        self.formula: str = self.design.text
        self.nobs: int = self.rows.cases
        self.endog_names: str = self.design.response.name
        self.exog_names: list[str] = list(self.design.features.names)
        unfitted = losses.build(
            {"delta": 1.0, **loss} if self._huber else losses.completed(loss, self.design)
        )
        outcome = outcome_of(unfitted, self.design)
        outcome.check_response(self._plain_sample)
        outcome.check_model(self.rows, self._plain_sample)
        self._shifts = unfitted.shifts

    def __getstate__(self) -> dict[str, Any]:
        """Without the caller's names, which the design no longer needs, or any solver's objects."""
        rebuilt = ("_plain", "_sample", "_plain_sample")
        state = {name: value for name, value in vars(self).items() if name not in rebuilt}
        return state | {"_options": self._options | {"scope": Scope()}}

    @cached_property
    def loss(self) -> Loss:
        if self._huber and "delta" not in self._loss:
            geometry = canonical(self._moments, self._layout, shifts=True)
            return losses.build({"delta": losses.huber_delta(self._sample, geometry), **self._loss})
        return losses.build(losses.completed(self._loss, self.design))

    def _noted(self, design: Design) -> Design:
        return design if self._table is None else self._table.noted(design)

    @property
    def _is_wide(self) -> bool:
        return len(self._layout.features) > self._sample.count

    @property
    def _huber(self) -> bool:
        return self._loss["kind"] == "huber"

    @property
    def _users(self) -> list[str]:
        return [signal.text for signal in self.design.signals]

    @cached_property
    def _plain_sample(self) -> Sample:
        sample = sample_of(self.rows)
        return sample if self._loss["kind"] == "squared" else for_many_passes(sample, self.design)

    @cached_property
    def _sample(self) -> Sample:
        return fitted_sample(self._plain_sample, self.design, self.rows, self._shifts, self._table)

    @cached_property
    def _layout(self) -> Layout:
        return layout_of(self.design, self._sample)

    @cached_property
    def _moments(self) -> Moments:
        width = self.design.width
        floats = SQUARE_MATRICES * width * (self._sample.count if self._is_wide else width)
        check_memory(floats, f"a design of {width:,} columns", "Drop terms, or merge rare levels")
        moments, layout = reduce_rows(self._sample, self.design.dense, self._is_wide), self._layout
        if self.design.fixed_effects:
            subtracted = self.endog_names if self._shifts else None
            check_fixed_effects(layout, moments.factor, subtracted, self._is_wide)
        constant, response = moments.factor[:, 0], moments.factor[:, layout.response]
        size = np.linalg.norm(moments.factor @ layout.plain(layout.response))
        is_constant = np.linalg.norm(response - constant * (constant @ response)) <= ROUNDING * size
        if is_constant and not self.design.response.survival:  # whose column holds only the time
            raise DataError(
                f"the response {self.endog_names} is constant in the {self.nobs} rows that are used, so there is "
                "nothing to predict."
            )
        for at, (user, rows) in enumerate(zip(self._users, moments.seen_by(len(self._users)))):
            columns = layout.signals[at]
            levels = layout.effects_of(at).rank
            if self._saturated(rows, columns, levels):
                raise DataError(
                    f"the signal {user} has {len(columns) + levels} columns for {rows.count} rows, so it would "
                    "account for any prediction. Use a coarser signal."
                )
        return moments

    def _check_program_size(self) -> None:
        count = len(self._layout.features)
        if not isinstance(self.loss, Squared) and self.rows.count * count > MOST_CELLS:
            raise DataError(
                f"the program for {self.loss.name} has a term for each row, and {self.rows.count:,} rows times "
                f"{count:,} coefficients is past the limit of {MOST_CELLS:,}. Fit a sample of the rows."
            )

    def _saturated(self, moments: Moments, columns: Any, levels: int) -> bool:
        """Whether these columns, with that many further effects, can fit any values in the rows."""
        rest = moments.count - levels
        return len(columns) >= rest and len(self._layout.span(moments.factor, columns).kept) >= rest

    @cached_property
    def _plain(self) -> Optimiser:
        return self._with_terms((), EXACT)

    def _optimiser(
        self, solver: str | None = EXACT, calibrate: bool | None = None, show: Any = None, **given: Any
    ) -> Optimiser:
        if calibrate is not None and flag("calibrate", calibrate):
            return FollowingOptimiser.beside(self._optimiser(solver, show=show, **given))
        if show is not None:
            return with_shown(self._optimiser(solver, **given), self.design, show)
        setting = self._setting
        terms = terms_of(setting.listed_names, setting.is_slope[setting.is_listed], **given)
        name = solver_name(solver)
        if terms:
            return self._with_terms(terms, name)
        # Without cvxpy, what is known of the path can serve every fit.
        shared = not is_named(name) or (len(self._users) == 1 and self.loss.smooth)
        return self._plain if shared else replace(self._plain, solver=name)

    def _with_terms(self, terms: tuple[WeightTerm, ...], solver: str) -> Optimiser:
        saturated = self._saturated(self._moments, self._layout.features, self._sample.projection.rank)
        # A table of counts may have a weight for each of its cells, since the family gives the noise.
        is_table = (self.design.response.trials or self.loss.name == "poisson") and not self._is_wide
        too_many = (terms and self._is_wide) or (saturated and not is_table)
        if too_many and not any(term.penalises for term in terms):
            count = len(self._layout.features) + self._sample.projection.rank
            raise DataError(
                f"there are {self.nobs} rows for {count} coefficients, and a fit needs more rows than "
                "coefficients. Drop terms, or add a penalty with l1 or l2."
            )
        setting = replace(self._setting, terms=terms)
        return with_dispersion(Optimiser.of(setting, self._sample, self._moments, solver))

    @cached_property
    def _setting(self) -> Setting:
        named = dict(zip(self.design.features.columns.tolist(), self.exog_names))
        columns = self._layout.features.tolist()
        names = self.loss.weight_names([named.get(column, f"fixed effect {column}") for column in columns])
        return Setting(self._layout, self.loss, names, self._users, self.rows.mean_weight)
