"""Rules that stand in for a black box, with all that is known of them, as one frozen record.

The search, the printed forms, storage and the questions all work on it. `RuleSummary` adds their methods.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level, plain_scalar
from eermstat.rules.blackbox.records import Records
from eermstat.rules.language.cells import Cells, Mask
from eermstat.rules.language.combination import Combination, Sum, Vote
from eermstat.rules.language.decisions import TASKS, as_decisions
from eermstat.rules.language.outcomes import Band, Effect
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.summary import fidelity as scoring
from eermstat.rules.summary.dendrogram import Dendrogram


@dataclass(frozen=True, repr=False, eq=False)
class RuleSet:
    """The fields of `RuleSummary`, which describes them, and the methods that need nothing more."""

    rules: Sequence[Rule]
    default: Level
    task: str = ""
    levels: Sequence[Level] = ()
    _: KW_ONLY
    held_out_fidelity: float = np.nan
    measures: pd.DataFrame = field(default_factory=pd.DataFrame)
    class_fidelity: pd.DataFrame = field(default_factory=pd.DataFrame)
    frontier: pd.DataFrame = field(default_factory=pd.DataFrame)
    dendrogram: Dendrogram | None = None
    n_local: int = 0
    queries: int = 0
    n_rows: int = 0
    n_held_out: int = 0
    data: pd.DataFrame | None = None
    decisions: pd.Series | None = None
    held_out: Mask | None = None
    black_box: Callable[[Any], Any] | None = None
    reader: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        rules, default = [as_rule(rule) for rule in self.rules], plain_scalar(self.default)
        adds = any(isinstance(rule.outcome, Effect) for rule in rules)
        task = self.task or ("regression" if adds else "classification")
        if task not in TASKS:
            raise EERMError(f"task must be one of {TASKS}, but got {task!r}.")
        outcomes = [*map(plain_scalar, self.levels), default, *(rule.outcome for rule in rules)]
        unfit = str if task == "regression" else Effect
        for outcome in outcomes:
            if outcome is None or isinstance(outcome, unfit | Band):
                raise EERMError(f"{outcome!r} cannot be an outcome of a {task} summary.")
        levels = [] if task == "regression" else list(dict.fromkeys(outcomes))
        vars(self).update(rules=rules, default=default, task=task, levels=levels)

    @property
    def combination(self) -> Combination:
        """How the rules come to one prediction."""
        return Sum() if any(isinstance(rule.outcome, Effect) for rule in self.rules) else Vote()

    def measured(self, records: Records) -> Self:
        """The same rules with their measures on ``records``, and their fidelity on those held out."""
        cells, decisions, held_out = records.cells, records.decisions, records.held_out
        predicted, decided = self.predict(cells)[held_out], decisions[held_out]
        return replace(
            self,
            held_out_fidelity=scoring.fidelity(predicted, decided, self.task, self.levels),
            measures=scoring.measure(self.rules, cells, decisions, held_out, self.task),
            class_fidelity=scoring.by_class(predicted, decided, self.levels),
            n_rows=len(cells),
            n_held_out=len(decided),
            data=cells.frame,
            decisions=decisions.set_axis(cells.frame.index),
            held_out=held_out,
        )

    def read(self, new: Any) -> Cells:
        """``new`` as the rules see it: texts and raw objects become a frame of their concepts."""
        return Cells.of(new if self.reader is None or isinstance(new, Cells) else self.reader(new))

    def predict(self, new: Any) -> pd.Series:
        """The outcome that the rules give each row."""
        cells = self.read(new)
        return pd.Series(
            self.combination.predict(self.rules, self.default, cells),
            index=cells.frame.index,
            name="prediction",
        )

    def fidelity(self, new: Any, decisions: Any) -> float:
        """The share of ``decisions`` matched; R-squared for regression; the mean rank error if ordinal."""
        predicted = self.predict(new)
        return scoring.fidelity(predicted, as_decisions(decisions, predicted.index), self.task, self.levels)

    def fidelity_by_class(self, new: Any, decisions: Any) -> pd.DataFrame:
        """For each class: its rows, the share of them that the rules match, and the rules' precision."""
        predicted = self.predict(new)
        return scoring.by_class(predicted, as_decisions(decisions, predicted.index), self.levels)

    def table(self, new: Any = None, decisions: Any = None) -> pd.DataFrame:
        """The rules and their measures: on the summary's own rows, or on ``new`` rows and their decisions.

        On its own rows, the p-values and ``held_out_confidence`` use only those that were held out.
        ``p_adjusted`` has Holm's adjustment across the rules.
        """
        measures = self.measures
        if new is not None:
            cells = self.read(new)
            everything = np.ones(len(cells), dtype=bool)
            decided = as_decisions(decisions, cells.frame.index)
            measures = scoring.measure(self.rules, cells, decided, everything, self.task)
        return scoring.listing(self.rules).join(measures)

    def __len__(self) -> int:
        return len(self.rules)
