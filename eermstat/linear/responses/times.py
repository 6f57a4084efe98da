"""Times to an event, under Cox's model. A prediction is the hazard, relative to that of the mean training row."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.objective.cox import FollowUp
from eermstat.core.objective.losses import TINY
from eermstat.core.objective.risks import RowLoss
from eermstat.errors import DataError, EERMError
from eermstat.formula import Rows
from eermstat.inputs.memory import check_memory
from eermstat.linear.responses import bins
from eermstat.linear.responses.outcome import Outcome, Statistics, cases_of, signed_root
from eermstat.linear.responses.positive import PositiveOutcome
from eermstat.linear.responses.survival import SurvivalFigures
from eermstat.report.prose import rounded

COX_COPIES = 5  # of the rows' features, which a Cox fit with its errors holds at once


class SurvivalOutcome(PositiveOutcome):
    residual_scale = "linear"
    log_likelihood = Outcome.log_likelihood

    def check_model(self, rows: Rows, sample: Sample) -> None:
        design = self.design
        if rows.lazy:
            raise DataError(
                "Cox's model compares each event with all rows still at risk, so it needs them in memory and not in a "
                "Dask frame. Call .compute() on the columns that the formula uses."
            )
        if len(design.features.names) == 1:
            raise EERMError("Cox's model has no intercept, so it needs at least one feature.")
        floats = COX_COPIES * rows.count * min(len(design.columns_of(design.features)), rows.count)
        check_memory(floats, "Cox's model of these rows", "Drop terms, or fit a sample of the rows")
        if not sample.sum(lambda batch: np.count_nonzero(batch.response[:, 1])):
            raise DataError(
                f"{design.response.name} has no event in the {rows.count:,} rows that are used: every time is "
                "censored, so there is nothing to fit. An event is TRUE, or 1 beside 0, or 2 beside 1."
            )
        self._require_intercept("the baseline hazard takes the intercept's place")

    def check_form(self, name: str) -> None:
        if name == "risk_budget":
            raise EERMError(
                "most of Cox's risk comes from the size of the risk sets, so a small risk_budget can cost most of what "
                "the features gain. Give the share of that gain to keep instead, such as keep=0.95."
            )

    def drawn_guess(self, guesses: Matrix, place: int) -> Vector:
        return guesses[0]

    def observed(self, batch: Batch) -> Matrix:
        """The event."""
        return batch.response[None, :, 1]

    def residuals(self, name: str, rows: RowLoss, batch: Batch, mean_weight: float) -> Matrix:
        """The martingale residual, or R's deviance residual, or the first over the root of the expected events."""
        _, martingale, expected = rows(batch)
        if name == "resid":
            return martingale[None]
        expected = np.maximum(expected, TINY)
        if name == "resid_deviance":
            squares = -2 * (martingale + batch.response[:, 1] * np.log(expected))
        else:
            squares = martingale**2 / expected
        return signed_root(martingale, mean_weight * batch.weigh(squares))

    def survival_figures(self, objective: Any, v: Vector) -> SurvivalFigures:
        return SurvivalFigures.of(objective, v)

    @property
    def measures(self) -> list[str]:
        return ["concordance"]

    def errors(self, batch: Batch, eta: Matrix) -> dict[str, Vector]:
        return {}

    @property
    def statistics(self) -> Statistics:
        return {"risk": partial(_partial_deviance, self.design.response.matched), "concordance": _concordance}

    def ranked(self, batch: Batch, eta: Matrix) -> Matrix:
        return np.vstack([batch.response.T, eta, np.ones(len(batch)) * batch.units()])

    def observations(self, batch: Batch, eta: Matrix, place: int, mean_weight: float) -> bins.Observations:
        """The linear predictor, and the whole response. Calibration needs a time before it can use them."""
        return bins.Observations(eta[0], batch.response.T, batch.weigh(np.ones(len(batch))), cases_of(batch))

    @property
    def title(self) -> str:
        return "conditional logit" if self.design.response.matched else "Cox's model"

    def facts(self) -> Iterator[tuple[str, Any]]:
        yield "Ties", "exact" if self.design.response.matched else "Efron"
        for number in self.design.response.survival[1:]:
            yield "Strata", len(self.design.evaluated[number].levels or ())

    def mean_in_words(self, value: float) -> str:
        return f"{rounded(value)} events per row"

    def mean_name(self, place: int) -> str:
        return "relative odds" if self.design.response.matched else "relative hazard"


def _follow_up(table: Matrix) -> FollowUp:
    """Each fold's rows have risk sets of their own."""
    weights, copies, fold, time, event, stratum, start, eta, _ = table
    strata = stratum * (fold.max() + 1) + fold
    return FollowUp(
        time, event > 0, strata, weights, copies, 0 * eta, np.arange(len(eta)), eta[:, None], start
    )


def _partial_deviance(exact: bool, table: Matrix) -> float:
    return float(_follow_up(table).deviances(exact)[0] / (table[0] @ table[-1]))


def _concordance(table: Matrix) -> float:
    rows = _follow_up(table)
    return rows.concordance(rows.x[:, 0]) if rows.event.any() else np.nan
