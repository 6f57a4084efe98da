"""The summary that users hold: a few rules, a default, and the evidence for them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.language.cells import Cells, Level, Mask, plain
from eermstat.rules.language.combination import apply
from eermstat.rules.language.decisions import TASKS, as_decisions, ordered_levels
from eermstat.rules.language.outcomes import Band, Effect
from eermstat.rules.language.parser import as_rule
from eermstat.rules.language.typos import check_levels, check_outcome
from eermstat.rules.questions.methods import SummaryQuestions
from eermstat.rules.rule import Rule
from eermstat.rules.summary import display
from eermstat.rules.summary import fidelity as scoring

if TYPE_CHECKING:
    from eermstat.report import Summary
    from eermstat.rules.summary.dendrogram import Dendrogram


class RuleSummary(SummaryQuestions):
    """Rules that together stand in for a black box.

    `summarize` and `Explainer.summarize` make one; so does a list of rules, taken exactly as given.

    Parameters
    ----------
    rules : iterable of Rule or str
    default : label or float
        The outcome where no rule applies. Effects are added to it.
    task : {"classification", "ordinal", "regression"}, optional
        By default regression if a rule adds an amount, and otherwise classification.
    levels : sequence, optional
        The classes; for an ordinal task, from lowest to highest.

    Attributes
    ----------
    held_out_fidelity : float
        `fidelity` on rows that took no part in choosing the rules; NaN if there were none.
    class_fidelity : DataFrame
        On those rows, for each class: the share of its decisions that is matched, and the precision.
    frontier : DataFrame
        The best summary found at each number of rules.
    dendrogram : Dendrogram
        How the local rules merge.
    n_local, queries, n_rows, n_held_out : int
        Distinct local rules, rows put to the black box, real rows, and those of them held out.
    data, decisions, held_out, black_box
        What the summary was made from. They are never stored, so a loaded summary has None.

    Examples
    --------
    >>> summary = RuleSummary(["age < 25 and priors > 2 -> High"], default="Low")
    >>> summary.predict(pd.DataFrame({"age": [20, 50], "priors": [3, 3]})).tolist()
    ['High', 'Low']
    """

    def __init__(
        self,
        rules: Iterable[Rule | str],
        default: Level,
        task: str | None = None,
        levels: Sequence[Level] = (),
    ) -> None:
        self.rules = [as_rule(rule) for rule in rules]
        self.default = plain(default)
        adds = any(isinstance(rule.outcome, Effect) for rule in self.rules)
        self.task = task or ("regression" if adds else "classification")
        outcomes: list[Any] = [*map(plain, levels), self.default, *(rule.outcome for rule in self.rules)]
        if self.task not in TASKS:
            raise EERMError(f"task must be one of {TASKS}, but got {task!r}.")
        unfit = str if self.task == "regression" else Effect
        for outcome in outcomes:
            if outcome is None or isinstance(outcome, unfit | Band):
                raise EERMError(f"{outcome!r} cannot be an outcome of a {self.task} summary.")
        self.levels: list[Level] = [] if self.task == "regression" else list(dict.fromkeys(outcomes))
        self.held_out_fidelity = np.nan
        self.n_local = self.queries = self.n_rows = self.n_held_out = 0
        self.measures = pd.DataFrame()
        self.class_fidelity = pd.DataFrame()
        self.frontier = pd.DataFrame()
        self.dendrogram: Dendrogram | None = None
        self.data: pd.DataFrame | None = None
        self.decisions: pd.Series | None = None
        self.held_out: Mask | None = None
        self.black_box: Callable[[Any], Any] | None = None
        self.reader: Callable[[Any], Any] | None = None

    @classmethod
    def from_rules(
        cls,
        rules: Iterable[Rule | str],
        default: Level,
        data: Any,
        decisions: Any,
        *,
        task: str | None = None,
        levels: Sequence[Level] | None = None,
        held_out: Mask | None = None,
    ) -> "RuleSummary":
        """Exactly these rules, measured on ``data`` against ``decisions``.

        ``held_out`` marks the rows that took no part in choosing the rules. Fidelity and p-values come
        from those alone, so without it there are none.
        """
        cells = Cells.of(data)
        decided = as_decisions(decisions, cells.frame.index)
        bare = cls(rules, default, task)
        for rule in bare.rules:
            check_levels(rule.conditions, cells)
        for outcome in bare.levels if levels is None else ():
            check_outcome(outcome, decided)
        summary = cls(bare.rules, default, task, ordered_levels(decided, bare.task, levels))
        tested = np.zeros(len(cells), dtype=bool) if held_out is None else np.asarray(held_out, dtype=bool)
        predicted = summary.predict(cells)[tested]
        summary.data, summary.decisions = cells.frame, decided.set_axis(cells.frame.index)
        summary.held_out, summary.n_rows, summary.n_held_out = tested, len(cells), int(tested.sum())
        summary.measures = scoring.measure(summary.rules, cells, decided, tested, summary.task)
        summary.held_out_fidelity = scoring.fidelity(predicted, decided[tested], summary.task, summary.levels)
        summary.class_fidelity = scoring.by_class(predicted, decided[tested], summary.levels)
        return summary

    def read(self, new: Any) -> Cells:
        """``new`` as the rules see it: texts and raw objects become a frame of their concepts."""
        return Cells.of(new if self.reader is None or isinstance(new, Cells) else self.reader(new))

    def predict(self, new: Any) -> pd.Series:
        """The outcome that the rules give each row."""
        cells = self.read(new)
        return pd.Series(apply(self.rules, self.default, cells), index=cells.frame.index, name="prediction")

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

    def to_json(self, path: str | Path | None = None) -> str:
        """The summary as versioned JSON, also written to ``path`` if given. It holds no rows of data."""
        from eermstat.rules.storage import to_json

        text = to_json(self)
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    def summary(self) -> "Summary":
        """The printed form, which also has ``as_text``, ``as_html``, ``as_latex`` and ``as_markdown``."""
        return display.describe(self)

    def as_text(self) -> str:
        """The summary as plain text."""
        return self.summary().as_text()

    def as_html(self) -> str:
        """The summary as an HTML fragment."""
        return self.summary().as_html()

    def as_latex(self, standalone: bool = False) -> str:
        """The summary as LaTeX, or with ``standalone`` as a whole document."""
        return self.summary().as_latex(standalone=standalone)

    def as_markdown(self) -> str:
        """The summary as Markdown."""
        return self.summary().as_markdown()

    __str__ = as_text
    _repr_html_ = as_html

    def plot_frontier(self, ax: Any = None) -> Any:
        """Draw held-out fidelity against the number of rules."""
        return display.plot_frontier(self, ax)

    def plot_dendrogram(self, ax: Any = None) -> Any:
        """Draw how the local rules merge, and the cut that BIC chose."""
        if self.dendrogram is None:
            raise EERMError("this summary was given its rules and merged none, so it has no dendrogram.")
        return self.dendrogram.plot(ax)

    def report(self, file: str | Path) -> Path:
        """Write one self-contained HTML page, on which a reader sorts the rules and moves the cut."""
        return display.write_page(self, file)

    def __reduce__(self) -> tuple[Any, ...]:
        from eermstat.rules import from_json

        return from_json, (self.to_json(),)

    def __len__(self) -> int:
        return len(self.rules)

    def __repr__(self) -> str:
        held_out = f", held-out {scoring.FIDELITY_NAMES[self.task]} {self.held_out_fidelity:.3f}"
        return f"<RuleSummary: {len(self)} rules, default {self.default!r}{held_out * bool(self.n_held_out)}>"
