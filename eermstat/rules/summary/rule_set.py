"""Rules that stand in for a black box, with all that is known of them, as one frozen record.

The search, the printed forms, storage and the questions all work on it. `RuleSummary` adds their methods.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import choice, number, numbers, whole_number
from eermstat.inputs.frames import by_partition, is_dask
from eermstat.inputs.levels import Level, plain_scalar
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.blackbox.records import Records, linked_rows
from eermstat.rules.language.card import Card, ClassCard, NumberCard
from eermstat.rules.language.cells import Cells, Ints, Mask, is_sparse, read_table
from eermstat.rules.language.combination import Combination, FirstMatch, Sum, Vote
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.outcomes import Band, Effect, Points
from eermstat.rules.language.tasks import (
    CLASSIFICATION,
    REGRESSION,
    ClassWeight,
    DecisionTask,
    Losses,
    task_named,
)
from eermstat.rules.language.wording import Wording
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.summary.dendrogram import Dendrogram
from eermstat.rules.summary.fidelity import Agreement, by_class, by_total, listing, measure

MAX_TOTAL = 10**9
# The fields in which the summaries of one frontier differ.
OWN_FIELDS = (
    *("rules", "default", "limits", "cutoffs", "per_point", "recurrence", "measures", "class_fidelity"),
    *("totals", "card_fidelity", "held_out_fidelity", "improvement_interval"),
)


@dataclass(frozen=True, repr=False, eq=False)
class RuleSet:
    """The fields of `RuleSummary`, which describes them, and the methods that need nothing more."""

    rules: Sequence[Rule]
    default: Level
    task: DecisionTask = ""  # type: ignore[assignment]  # a name, or nothing, becomes a task
    levels: Sequence[Level] = ()
    _: KW_ONLY
    combine: str = ""
    limits: tuple[float, float] | None = None
    cutoffs: Mapping[int, Level] | None = None
    per_point: float | None = None
    wording: Wording = field(default_factory=Wording)
    # How the rules were found.
    class_weight: ClassWeight = None
    recurrence: Sequence[float] = ()
    frontier: pd.DataFrame = field(default_factory=pd.DataFrame)
    alternatives: Sequence["RuleSet"] = ()  # one for each row of the frontier
    dendrogram: Dendrogram | None = None
    refined: bool = True
    n_local: int = 0
    queries: int = 0
    model_name: str | None = None
    # What was measured.
    held_out_fidelity: float = np.nan
    baseline: float = np.nan
    improvement_interval: tuple[float, float] = (np.nan, np.nan)
    measures: pd.DataFrame = field(default_factory=pd.DataFrame)
    class_fidelity: pd.DataFrame = field(default_factory=pd.DataFrame)
    totals: pd.DataFrame = field(default_factory=pd.DataFrame)
    card_fidelity: float = np.nan
    n_rows: int = 0
    n_held_out: int = 0
    columns: Sequence[str] = ()
    # If two models are compared.
    changes: dict[str, int] | None = None
    near_cutoff: dict[str, int] | None = None
    score_card: "RuleSet | None" = None
    score_unit: str | None = None
    # What is never stored.
    data: pd.DataFrame | None = None
    decisions: pd.Series | None = None
    held_out: Mask | None = None
    people: Ints | None = None
    black_box: Callable[[Any], Any] | None = None
    max_queries: int | None = None  # the explainer's cap, to which each question keeps
    reader: Reader | None = None  # but for its plain state

    def __post_init__(self) -> None:
        rules = [as_rule(rule) for rule in self.rules]
        default = plain_scalar(self.default)
        adds = self.per_point is not None or any(type(rule.outcome) is Effect for rule in rules)
        task = task_named(self.task or (REGRESSION if adds else CLASSIFICATION))
        ways = _ways(rules, task)
        combine = choice("combine, for these rules,", self.combine or ways[0], ways)
        cutoffs = self._checked_cutoffs(combine, task)
        decided = [rule.outcome for rule in rules if not isinstance(rule.outcome, Points)]
        outcomes = [*map(plain_scalar, self.levels), default, *decided, *(cutoffs or {}).values()]
        for outcome in outcomes:
            if outcome is None or isinstance(outcome, Band | Points) or not task.allows(outcome):
                raise EERMError(f"{outcome!r} cannot be an outcome of a {task} summary.")
        if self.limits is not None and not (
            task.numeric and combine in task.combinations and _is_range(self.limits)
        ):
            raise EERMError(f"limits is a range (low, high), for rules that add up; got {self.limits!r}.")
        levels = [] if task.numeric else list(dict.fromkeys(outcomes))
        vars(self).update(
            rules=rules, default=default, task=task, levels=levels, combine=combine, cutoffs=cutoffs
        )

    def _checked_cutoffs(self, combine: str, task: DecisionTask) -> dict[int, Level] | None:
        """A card for classes has cut-offs, one for numbers has `per_point`, and nothing else has either."""
        given = [name for name in ("cutoffs", "per_point") if getattr(self, name) is not None]
        wanted = [] if combine != "points" else ["per_point"] if task.numeric else ["cutoffs"]
        if given != wanted or not isinstance(self.cutoffs, Mapping | None):
            raise EERMError(
                'rules that give points, and no others, need either cutoffs for classes, as {5: "refuse"} for a '
                "total of 5 or more, or per_point for numbers."
            )
        if self.per_point is not None:
            number("per_point", self.per_point)
        if self.cutoffs is None:
            return None
        totals = {
            whole_number("a cut-off", t, -MAX_TOTAL, MAX_TOTAL): plain_scalar(o)
            for t, o in self.cutoffs.items()
        }
        return dict(sorted(totals.items()))

    @property
    def combination(self) -> Combination:
        """How the rules come to one prediction."""
        if self.cutoffs is not None:
            return ClassCard(self.rules, self.default, self.cutoffs)
        if self.per_point is not None:
            return NumberCard(self.rules, self.default, self.per_point, self.limits)
        if self.combine == "sum":
            return Sum(self.rules, self.default, self.limits)
        return (FirstMatch if self.combine == "first" else Vote)(self.rules, self.default)

    @property
    def fidelity_name(self) -> str:
        """What `fidelity` measures, in a word or two."""
        weighting = (
            "balanced " if self.class_weight == "balanced" else "weighted " if self.class_weight else ""
        )
        return weighting + self.task.fidelity_name

    @property
    def improvement(self) -> float:
        """How much better than the best constant the rules do on the held-out rows."""
        gain = self.held_out_fidelity - self.baseline
        return gain if self.task.fidelity_is_share else -gain

    def at(self, n_rules: int) -> Self:
        """The summary with fewer or more rules: that of another row of the `frontier`."""
        sizes = [len(alternative) for alternative in self.alternatives]
        if n_rules == len(self):
            return self
        if n_rules not in sizes:
            raise EERMError(f"n_rules must be one of {sizes or [len(self)]}; got {n_rules!r}.")
        own = {name: getattr(self.alternatives[sizes.index(n_rules)], name) for name in OWN_FIELDS}
        moved = replace(self, frontier=self.frontier.assign(chosen=self.frontier["rules"] == n_rules), **own)
        return moved if (records := records_of(self)) is None else measured(moved, records)

    def read(self, new: Any) -> Cells:
        """``new`` as the rules see it: texts and objects become concepts, and an array gets names."""
        if self.reader is not None and not isinstance(new, Cells):
            return Cells(self.reader(new))
        if (isinstance(new, np.ndarray) or is_sparse(new)) and new.shape[1:] == (len(self.columns),):
            return Cells(read_table(new).infer_objects().set_axis(self.columns, axis=1))
        return Cells.of(new)

    def _recorded(self, new: Any, decisions: Any) -> Records:
        """New rows, all of which count as held out."""
        cells = self.read(new)
        decided = as_decisions(decisions, cells.frame.index)
        return Records(cells, decided, np.ones(len(cells), dtype=bool), np.arange(len(cells)))

    def predict(self, new: Any) -> Any:
        """The outcome that the rules give each row."""
        if is_dask(new):
            return by_partition(self.predict, new)
        cells = self.read(new)
        return pd.Series(self.combination.predict(cells), index=cells.frame.index, name="prediction")

    def points(self, new: Any) -> Any:
        """Each row's total on a card.

        Examples
        --------
        >>> from eermstat.rules import RuleSummary
        >>> card = RuleSummary(["age < 25 -> 2 points", "debt > 5 -> 3 points"], "grant", cutoffs={4: "refuse"})
        >>> card.points({"age": [20, 20, 50], "debt": [9, 1, 1]}).tolist()
        [5, 2, 0]
        """
        if (card := _card(self)) is None:
            raise EERMError('only a card has points; summarize with combine="points".')
        if is_dask(new):
            return by_partition(self.points, new)
        cells = self.read(new)
        return pd.Series(card.totals(cells), index=cells.frame.index, name="points")

    def fidelity(self, new: Any, decisions: Any) -> float:
        """The share of ``decisions`` matched; R-squared for regression; the mean rank error if ordinal.

        A summary that was made with ``class_weight`` is measured with it too.
        """
        return agreement(self, self._recorded(new, decisions)).fidelity

    def fidelity_by_class(self, new: Any, decisions: Any) -> pd.DataFrame:
        """For each class: its rows, the share of them that the rules match, and the rules' precision."""
        predicted = self.predict(self.read(new))
        return by_class(predicted, as_decisions(decisions, predicted.index), self.levels)

    def table(self, new: Any = None, decisions: Any = None) -> pd.DataFrame:
        """The rules and their measures: on the summary's own rows, or on ``new`` rows and their decisions.

        In an ordered list, a rule's measures count only the rows that no rule above it has taken. On the summary's
        own rows, the p-values and ``held_out_confidence`` use only those that were held out. ``p_adjusted`` has
        Holm's adjustment across the rules. On a card, a rule is measured against the class that it ``favours``.
        """
        table = listing(self.rules)
        measures = self.measures
        if self.cutoffs is not None:
            table["favours"] = [claim.outcome for claim in self.combination.claims()]
        if new is not None:
            records = self._recorded(new, decisions)
            records = replace(records, people=linked_rows(records.cells))
            measures = _measures(self, records)
        if self.recurrence or (self.alternatives and self.refined and not self.rules):
            table["recurrence"] = np.array(self.recurrence, float)
        return table.join(measures)

    def __len__(self) -> int:
        return len(self.rules)


AnyRuleSet = TypeVar("AnyRuleSet", bound=RuleSet)


def _card(summary: RuleSet) -> Card | None:
    return combination if isinstance(combination := summary.combination, Card) else None


def records_of(summary: RuleSet) -> Records | None:
    """The rows that it was measured on, unless it was loaded or never measured."""
    if (
        summary.data is None
        or summary.decisions is None
        or summary.held_out is None
        or summary.people is None
    ):
        return None
    return Records(
        Cells(summary.data), summary.decisions.reset_index(drop=True), summary.held_out, summary.people
    )


def _measures(summary: RuleSet, records: Records) -> pd.DataFrame:
    combination = summary.combination
    return measure(combination.claims(), combination.reach(records.cells), records, summary.task)


def agreement(summary: RuleSet, records: Records) -> Agreement:
    losses = Losses(*np.empty((3, 0)))
    if len(records.cells):
        predicted = summary.predict(records.cells)
        losses = summary.task.losses(predicted, records.decisions, summary.levels, summary.class_weight)
    return Agreement(summary.task, losses, records.people)


def measured(summary: AnyRuleSet, records: Records) -> AnyRuleSet:
    """The same rules with their measures on ``records``, and their fidelity on those held out."""
    frame = records.cells.frame
    held_out = records.only(records.held_out)
    card = _card(summary)
    agreed = agreement(summary, held_out)
    return replace(
        summary,
        held_out_fidelity=agreed.fidelity,
        baseline=agreed.baseline,
        improvement_interval=agreed.interval(),
        measures=_measures(summary, records),
        totals=by_total(card.totals(records.cells), records.decisions, summary.levels)
        if card
        else summary.totals,
        class_fidelity=by_class(summary.predict(held_out.cells), held_out.decisions, summary.levels),
        n_rows=len(frame),
        n_held_out=len(held_out.cells),
        columns=[str(name) for name in frame.columns],
        data=frame,
        decisions=records.decisions.set_axis(frame.index),
        held_out=records.held_out,
        people=records.people,
    )


def _ways(rules: Sequence[Rule], task: DecisionTask) -> list[str]:
    """The ways in which these rules can combine, the usual one first."""
    scored = [isinstance(rule.outcome, Points) and rule.weight is None for rule in rules]
    if any(isinstance(rule.outcome, Points) for rule in rules):
        if not all(scored):
            raise EERMError("on a card, every rule gives points, and none has a weight.")
        return ["points"]
    if any(isinstance(rule.outcome, Effect) for rule in rules):
        return ["sum"]
    if any(rule.weight is not None for rule in rules):
        return ["vote"]
    return ["first", "vote", *(["sum"] if task.numeric else []), *([] if rules else ["points"])]


def _is_range(limits: Any) -> bool:
    ends = numbers("limits", limits)
    return ends.shape == (2,) and bool(ends[0] <= ends[1])
