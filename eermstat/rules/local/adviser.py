"""What an explainer keeps for explaining single rows, and the order in which it works on them.

Each row is decided, and then gets its reasons. Those guide the search for its advice, together with a *survey* of
the black box that is made once: which way each column helps, and how rough the score is.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.progress import track
from eermstat.report.prose import counted
from eermstat.rules.blackbox.black_box import BlackBox, BlackBoxError
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.blackbox.records import Records
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.wording import Wording
from eermstat.rules.local import margins
from eermstat.rules.local.allowance import QueryAllowance
from eermstat.rules.local.batch import ExplainOptions, Gauge, RowExplainer, RowPlan
from eermstat.rules.local.directions import Directions, queries_for_each_row
from eermstat.rules.local.edit_moves import EditMoves
from eermstat.rules.local.explanation import Explanation
from eermstat.rules.local.limits import TableLimits
from eermstat.rules.local.margins import Roughness, measure_roughness
from eermstat.rules.local.moves import Freedom, Moves
from eermstat.rules.local.neighbourhood import Standard
from eermstat.rules.local.reasons import SHARED_QUERIES, Reasons, RowReasons
from eermstat.rules.local.round_values import RoundValues, discreet, with_round_values
from eermstat.rules.local.scores import checked_leads, leads, with_scored_classes
from eermstat.rules.local.table_moves import Guidance, TableMoves
from eermstat.rules.local.target import Target
from eermstat.rules.spaces.objects import ObjectSpace

BATCH_CELLS = 1_000
REASON_QUERIES = 5_000  # for one row
TOP_REASONS = 4
SURVEY_ROWS = 200
FEWEST_SURVEY_ROWS = 10
SURVEY_QUERIES = 30_000  # a wide table is surveyed on fewer rows
LEAST_QUERIES = 200  # for one row; with fewer it gets the nearest advice that is found, and no more


class ModelSurvey(NamedTuple):
    directions: Directions
    roughness: Roughness


@dataclass(frozen=True)
class Request:
    """The checked arguments of `Explainer.explain_all`. ``anchor`` is a target precision and a confidence.

    The search for one row's advice may take ``search_queries``, and with its reasons ``row_queries``.
    """

    freedom: Freedom
    toward: Any
    margin: float | None
    counterfactuals: int
    anchor: tuple[float, float] | None
    search_queries: int
    row_queries: int
    n_jobs: int | None


def _conditions_of(explanation: Explanation) -> list[Condition]:
    rules = [explanation.rule, *(advice.rule for advice in explanation.counterfactuals)]
    return [condition for rule in rules for condition in rule.conditions]


class Adviser:
    """Gives explanations, reasons and directions. What they share is worked out when it is first needed."""

    def __init__(
        self, black_box: BlackBox, pool: Pool, records: Records, wording: Wording, seed: int, progress: bool
    ) -> None:
        self.black_box = black_box
        self.pool = pool
        self.records = records
        self.wording = wording
        self.seed = seed
        self.progress = progress
        self.scale = with_scored_classes(black_box, pool.scale)
        self.tabular = isinstance(pool.space, PossibleSpace)
        self._survey: ModelSurvey | None = None

    def _table_space(self, question: str) -> PossibleSpace:
        if not isinstance(self.pool.space, PossibleSpace):
            raise DataError(
                f"{question} compares the columns of a table; for texts or objects, see explain's weights."
            )
        return self.pool.space

    @cached_property
    def _rounded(self) -> tuple[PossibleSpace, list[RoundValues]]:
        return with_round_values(self._table_space("directions"))

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self.black_box, self.pool, self._table_space("reasons"), self.scale, self.seed)

    @cached_property
    def _usable(self) -> Mask:
        """The pool's conditions that a rule for one row may have."""
        conditions = self.pool.vocabulary.conditions
        if not self.tabular:
            return np.ones(len(conditions), dtype=bool)
        space, targets = self._rounded
        return discreet(conditions, space.free.features, targets)

    def _surveyed(self, allowance: QueryAllowance, required: bool = False) -> ModelSurvey | None:
        """The survey, unless a third of the queries that are left would not pay for it."""
        if self._survey is None:
            limits = TableLimits(*self._rounded, Freedom())
            cost = margins.QUERIES + queries_for_each_row(limits)
            if required:
                allowance.require(3 * cost * FEWEST_SURVEY_ROWS, "directions")
            wanted = min(SURVEY_ROWS, max(SURVEY_QUERIES // cost, FEWEST_SURVEY_ROWS))
            if (n := allowance.share(wanted, 3 * cost)) >= FEWEST_SURVEY_ROWS:
                self._survey = ModelSurvey(
                    Directions(self.black_box, self.scale, limits, n, self.seed),
                    measure_roughness(self.black_box, self.pool, limits, n, self.seed),
                )
        return self._survey

    def _scored_outcomes(self, toward: Any) -> list[int]:
        """The numbers of the outcomes whose directions are shown."""
        if self.scale.task.numeric:
            if toward is not None:
                raise EERMError(
                    "directions of a numeric decision say what raises it, so they take no toward."
                )
            return [0]
        if toward is None and self.black_box.threshold is not None:
            toward = self.black_box.decide(np.array([np.inf])).iloc[0]
        if toward is not None:
            return [self.scale.number(toward)]
        return [1] if len(self.scale.outcomes) == 2 else list(range(len(self.scale.outcomes)))

    def directions(self, toward: Any, allowance: QueryAllowance) -> pd.DataFrame:
        numbers = self._scored_outcomes(toward)
        survey = self._surveyed(allowance, required=True)
        assert survey is not None
        return survey.directions.table(numbers, self.wording)

    def _decided(self, space: Space, rows: Ints, toward: Any) -> tuple[Floats, Target]:
        """The rows' own decisions as numbers, and where they want to go."""
        if not len(rows):
            return np.empty(0), Target.of(toward, self.scale, self.pool)
        decisions = self.black_box.ask(space, rows)
        scale = self.scale if self.scale.task.numeric else self.scale.including(decisions)
        return scale.values(decisions), Target.of(toward, scale, self.pool)

    def _found_reasons(
        self, space: Any, rows: Ints, owns: Floats, wanted: Mask, target: Target, top: int, budget: int
    ) -> dict[int, RowReasons]:
        """The reasons of the ``wanted`` rows, by their places."""
        places = np.flatnonzero(wanted)
        found = self._reasons.find(space, rows[places], owns[places], target, top, budget)
        by_place = dict(track(found, "reasons", self.progress, len(places)))
        return {place: by_place[at] for at, place in enumerate(places.tolist())}

    def reasons(self, rows: Any, top: int, toward: Any, allowance: QueryAllowance) -> pd.DataFrame:
        space, codes, index = self._table_space("reasons").including(rows)
        if self.scale.task.numeric and toward is None:
            raise EERMError(
                'reasons for a numeric decision need toward="high", "low" or a range (low, high).'
            )
        least = SHARED_QUERIES + len(codes) * (self._reasons.least_queries + 1)
        allowance.require(least, f"the reasons of {counted(len(codes), 'row')}")
        owns, target = self._decided(space, codes, toward)
        _ = self._reasons.in_log_odds  # asked first, since it is no one row's cost
        wanting = np.array([not target.holds(own) for own in owns], dtype=bool)
        budget = max(allowance.share(REASON_QUERIES, len(codes)), self._reasons.least_queries)
        found = self._found_reasons(space, codes, owns, wanting, target, top, budget)
        return self._reasons.table(list(index[list(found)]), list(found.values()))

    def _standards(
        self, request: Request, survey: ModelSurvey | None, target: Target, own: float
    ) -> list[Standard]:
        """What advice must meet: the first standard, or failing that the next."""
        roughness = None if survey is None else survey.roughness
        if request.margin is not None:
            return [Standard(request.margin, region=bool(roughness and roughness.rough))]
        if roughness is None:
            return [Standard(0.0, robust=not self.tabular)]
        margin = roughness.margin(target.clearance(own, roughness.values, roughness.leads))
        return [
            Standard(margin, roughness.rough, ceiling=roughness.ceiling),
            Standard(margin / 2, roughness.rough, robust=False, ceiling=roughness.ceiling),
            Standard(0.0, relaxed=True, robust=False),
        ]

    def _gauge(self, margin: float | None, survey: ModelSurvey | None) -> Gauge | None:
        """What gives decisions with their leads; None where the decisions alone will do."""
        if self.scale.task.numeric or margin == 0:
            return None
        if margin is not None:
            return checked_leads
        if survey is None or not survey.roughness.scored:
            return None
        return partial(leads, in_log_odds=survey.roughness.in_log_odds)

    def _guidance(
        self, survey: ModelSurvey, reasons: RowReasons | None, target: Target, own: float
    ) -> Guidance:
        none = np.zeros(len(survey.directions.features))
        usual = survey.directions.usual_ways(target, own) if target.has_direction else none
        if reasons is None or not reasons.lines:
            return Guidance(none == 0, none, usual)
        return Guidance(reasons.involved, reasons.ways, usual)

    def _moves(self, space: Space, freedom: Freedom) -> Callable[[Ints, Guidance | None], Moves]:
        """What gives the moves from any row of the space."""
        if isinstance(space, PossibleSpace):
            return partial(TableMoves, TableLimits(space, self._rounded[1], freedom))
        assert isinstance(space, ObjectSpace)
        return lambda row, _: EditMoves(space, freedom, row)

    def _search(
        self, space: Space, plans: list[RowPlan], index: pd.Index, options: ExplainOptions, n_jobs: int | None
    ) -> list[Explanation]:
        from joblib import Parallel, delayed, effective_n_jobs

        step = max(BATCH_CELLS // max(space.rows.shape[1], 16), 1)
        starts = range(0, len(plans), step)
        batch = partial(RowExplainer, self.black_box, self.pool, self.records, space, options)
        before = self.black_box.queries - sum(plan.spent for plan in plans)
        jobs = (delayed(batch().explain)(plans[i : i + step], index[i : i + step]) for i in starts)
        done = Parallel(n_jobs, return_as="generator")(jobs)
        explained = [one for some in track(done, "explaining", self.progress, len(starts)) for one in some]
        if effective_n_jobs(n_jobs) > 1:  # workers count on their own copies of the black box
            self.black_box.queries = before + sum(one.queries for one in explained)
        return explained

    def explain(self, rows: Any, request: Request, allowance: QueryAllowance) -> list[Explanation]:
        space, codes, index = (self._rounded[0] if self.tabular else self.pool.space).including(rows)
        moves = self._moves(space, request.freedom)
        allowance.require(len(codes), counted(len(codes), "row"))
        owns, target = self._decided(space, codes, request.toward)
        has_reasons = np.array(
            [self.tabular and target.has_direction and self._reasons.has_peers(target, own) for own in owns],
            bool,
        )

        def budget() -> int:
            """For each row, whose decision has been asked already."""
            return allowance.share(request.row_queries - 1, len(codes))

        thorough = self.tabular and len(codes) > 0 and budget() >= LEAST_QUERIES
        survey = self._surveyed(allowance) if thorough and request.margin != 0 else None
        reasons: dict[int, RowReasons] = {}
        for_reasons = 0
        if thorough and has_reasons.any() and allowance.share(SHARED_QUERIES, 2) == SHARED_QUERIES:
            # Reasons mix rows freely. A black box that refuses such rows still gives advice, and .reasons raises.
            with suppress(BlackBoxError):
                _ = self._reasons.in_log_odds
                if (room := min(REASON_QUERIES, budget() * 5 // 8)) >= self._reasons.least_queries:
                    before = allowance.spent
                    reasons = self._found_reasons(space, codes, owns, has_reasons, target, TOP_REASONS, room)
                    for_reasons = allowance.spent - before

        # What is shared out must not depend on what the other rows' reasons took.
        each = allowance.share(request.row_queries - 1, len(codes), refunded=for_reasons)
        plans = []
        for i, (row, own) in enumerate(zip(codes, owns)):
            guidance = None if survey is None else self._guidance(survey, reasons.get(i), target, own)
            spent = reasons[i].queries if i in reasons else 0
            standards = self._standards(request, survey, target, own)
            room = min(each - spent, request.search_queries)
            plans.append(RowPlan(moves(row, guidance), own, standards, room, spent + 1))

        gauge = self._gauge(request.margin, survey)
        options = ExplainOptions(
            target, gauge, request.counterfactuals, request.anchor, self._usable, self.wording, self.seed
        )
        explained = self._search(space, plans, index, options, request.n_jobs)
        tables = {i: self._reasons.table([index[i]], [found]) for i, found in reasons.items()}
        return [
            replace(
                one,
                has_reasons=bool(has_reasons[i]),
                found_reasons=tables.get(i),
                illustrations=space.illustrations(codes[i], _conditions_of(one)),
            )
            for i, one in enumerate(explained)
        ]
