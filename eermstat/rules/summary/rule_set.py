"""Rules that stand in for a black box, with all that is known of them, as one frozen record.

The search, the printed forms, storage and the questions all work on it. `RuleSummary` adds their methods.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import choice, numbers
from eermstat.inputs.frames import by_partition, is_dask
from eermstat.inputs.levels import Level, plain_scalar
from eermstat.inputs.words import MARK
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.blackbox.records import Records, linked_rows
from eermstat.rules.language.cells import Cells, Ints, Mask, is_sparse, read_table
from eermstat.rules.language.combination import Combination, FirstMatch, Sum, Vote
from eermstat.rules.language.conditions import Has
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.outcomes import Band, Effect
from eermstat.rules.language.tasks import CLASSIFICATION, REGRESSION, ClassWeight, Losses, Task, task_named
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.summary.dendrogram import Dendrogram
from eermstat.rules.summary.fidelity import Agreement, by_class, listing, measure

# The fields in which the summaries of one frontier differ.
OWN_FIELDS = (
    *("rules", "default", "limits", "recurrence", "measures", "class_fidelity"),
    *("held_out_fidelity", "improvement_interval"),
)


@dataclass(frozen=True, repr=False, eq=False)
class RuleSet:
    """The fields of `RuleSummary`, which describes them, and the methods that need nothing more."""

    rules: Sequence[Rule]
    default: Level
    task: Task = ""  # type: ignore[assignment]  # a name, or nothing, becomes a task
    levels: Sequence[Level] = ()
    _: KW_ONLY
    combine: str = ""
    limits: tuple[float, float] | None = None
    marks_split_words: bool = False  # as release 0.1.0 read texts, for the summaries that it stored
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
    n_rows: int = 0
    n_held_out: int = 0
    columns: Sequence[str] = ()
    changes: dict[str, int] | None = None  # if two models are compared, the rows with each kind of change
    # What is never stored.
    data: pd.DataFrame | None = None
    decisions: pd.Series | None = None
    held_out: Mask | None = None
    people: Ints | None = None
    black_box: Callable[[Any], Any] | None = None
    reader: Reader | None = None  # but for its plain state

    def __post_init__(self) -> None:
        rules, default = [as_rule(rule) for rule in self.rules], plain_scalar(self.default)
        adds = any(isinstance(rule.outcome, Effect) for rule in rules)
        task = task_named(self.task or (REGRESSION if adds else CLASSIFICATION))
        outcomes = [*map(plain_scalar, self.levels), default, *(rule.outcome for rule in rules)]
        for outcome in outcomes:
            if outcome is None or isinstance(outcome, Band) or not task.allows(outcome):
                raise EERMError(f"{outcome!r} cannot be an outcome of a {task} summary.")
        weighted = any(rule.weight is not None for rule in rules)
        ways = ["sum"] if adds else ["vote"] if weighted else ["first", "vote", "sum"][: 2 + task.numeric]
        combine = choice("combine, for these rules,", self.combine or ways[0], ways)
        if self.limits is not None and (combine != "sum" or not _is_range(self.limits)):
            raise EERMError(f"limits is a range (low, high), for rules that add up; got {self.limits!r}.")
        levels = [] if task.numeric else list(dict.fromkeys(outcomes))
        vars(self).update(rules=rules, default=default, task=task, levels=levels, combine=combine)

    @property
    def combination(self) -> Combination:
        """How the rules come to one prediction."""
        if self.combine == "sum":
            return Sum(self.rules, self.default, self.limits)
        return (FirstMatch if self.combine == "first" else Vote)(self.rules, self.default)

    @property
    def fidelity_name(self) -> str:
        """What `fidelity` measures, in a word or two."""
        weighting = (
            ""
            if self.class_weight is None
            else "balanced "
            if self.class_weight == "balanced"
            else "weighted "
        )
        return weighting + self.task.fidelity_name

    @property
    def improvement(self) -> float:
        """How much better than the best constant the rules do on the held-out rows."""
        gain = self.held_out_fidelity - self.baseline
        return gain if self.task.fidelity_is_share else -gain

    @property
    def records(self) -> Records | None:
        """The rows that it was measured on, unless it was loaded or never measured."""
        if self.data is None or self.decisions is None or self.held_out is None or self.people is None:
            return None
        return Records(Cells(self.data), self.decisions.reset_index(drop=True), self.held_out, self.people)

    def agreement(self, records: Records) -> Agreement:
        losses = Losses(*np.empty((3, 0)))
        if len(records.cells):
            predicted = self.predict(records.cells)
            losses = self.task.losses(predicted, records.decisions, self.levels, self.class_weight)
        return Agreement(self.task, losses, records.people)

    def measured(self, records: Records) -> Self:
        """The same rules with their measures on ``records``, and their fidelity on those held out."""
        frame, held_out = records.cells.frame, records.only(records.held_out)
        measures = measure(self.rules, self.combination.reach(records.cells), records, self.task)
        agreement = self.agreement(held_out)
        return replace(
            self,
            held_out_fidelity=agreement.fidelity,
            baseline=agreement.baseline,
            improvement_interval=agreement.interval(),
            measures=measures,
            class_fidelity=by_class(self.predict(held_out.cells), held_out.decisions, self.levels),
            n_rows=len(frame),
            n_held_out=len(held_out.cells),
            columns=[str(name) for name in frame.columns],
            data=frame,
            decisions=records.decisions.set_axis(frame.index),
            held_out=records.held_out,
            people=records.people,
        )

    def at(self, n_rules: int) -> Self:
        """The summary with fewer or more rules: that of another row of the `frontier`."""
        sizes = [len(alternative) for alternative in self.alternatives]
        if n_rules == len(self):
            return self
        if n_rules not in sizes:
            raise EERMError(f"n_rules must be one of {sizes or [len(self)]}; got {n_rules!r}.")
        own = {name: getattr(self.alternatives[sizes.index(n_rules)], name) for name in OWN_FIELDS}
        moved = replace(self, frontier=self.frontier.assign(chosen=self.frontier["rules"] == n_rules), **own)
        return moved if (records := self.records) is None else moved.measured(records)

    def read(self, new: Any) -> Cells:
        """``new`` as the rules see it."""
        cells = self._read(new)
        if not self.marks_split_words:
            return cells
        frame = cells.frame.copy()
        for name in {c.column for rule in self.rules for c in rule.conditions if isinstance(c, Has)}:
            column = cells.column(name)
            frame[column.name] = [
                re.sub(MARK, " ", cell) if isinstance(cell, str) else cell for cell in column
            ]
        return Cells(frame)

    def _read(self, new: Any) -> Cells:
        """Texts and objects become concepts, and an array gets names."""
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

    def fidelity(self, new: Any, decisions: Any) -> float:
        """The share of ``decisions`` matched; R-squared for regression; the mean rank error if ordinal.

        A summary that was made with ``class_weight`` is measured with it too.
        """
        return self.agreement(self._recorded(new, decisions)).fidelity

    def fidelity_by_class(self, new: Any, decisions: Any) -> pd.DataFrame:
        """For each class: its rows, the share of them that the rules match, and the rules' precision."""
        predicted = self.predict(self.read(new))
        return by_class(predicted, as_decisions(decisions, predicted.index), self.levels)

    def table(self, new: Any = None, decisions: Any = None) -> pd.DataFrame:
        """The rules and their measures: on the summary's own rows, or on ``new`` rows and their decisions.

        In an ordered list, a rule's measures count only the rows that no rule above it has taken. On the summary's
        own rows, the p-values and ``held_out_confidence`` use only those that were held out. ``p_adjusted`` has
        Holm's adjustment across the rules.
        """
        table, measures = listing(self.rules), self.measures
        if new is not None:
            records = self._recorded(new, decisions)
            records = replace(records, people=linked_rows(records.cells))
            measures = measure(self.rules, self.combination.reach(records.cells), records, self.task)
        if self.recurrence or (self.alternatives and self.refined and not self.rules):
            table["recurrence"] = np.array(self.recurrence, float)
        return table.join(measures)

    def __len__(self) -> int:
        return len(self.rules)


def _is_range(limits: Any) -> bool:
    ends = numbers("limits", limits)
    return ends.shape == (2,) and bool(ends[0] <= ends[1])
