"""The summary that users hold. Its methods only hand over to the stages that print, store and question it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import Seed
from eermstat.inputs.levels import Level
from eermstat.report import Summary
from eermstat.rules.audit.audit import AuditOptions, audit
from eermstat.rules.audit.result import Audit
from eermstat.rules.blackbox.records import Records, linked_rows
from eermstat.rules.language.cells import Cells, Mask
from eermstat.rules.language.decisions import as_decisions
from eermstat.rules.language.typos import check_levels, check_outcome
from eermstat.rules.questions.about import about
from eermstat.rules.questions.drivers import drivers
from eermstat.rules.questions.effects import effects
from eermstat.rules.questions.why import why
from eermstat.rules.rule import Names, Rule, as_rule
from eermstat.rules.spaces.concepts import Concepts
from eermstat.rules.spaces.image_reader import Embed
from eermstat.rules.summary import display, json_format
from eermstat.rules.summary.estimator import FittedRules
from eermstat.rules.summary.folding import fold
from eermstat.rules.summary.rule_set import RuleSet, measured


class RuleSummary(FittedRules):
    """Rules that together stand in for a black box.

    `summarize` and `Explainer.summarize` make one; so does a list of rules, taken exactly as given.
    In its questions, ``data`` defaults to the summary's own rows. Decisions that are not given are the
    summary's own, or else the black box's, or else the rules' predictions.

    Parameters
    ----------
    rules : iterable of Rule or str
    default : label or float
        The outcome where no rule applies. Effects are added to it.
    task : {"classification", "ordinal", "regression"}, optional
        By default regression if a rule adds an amount, and otherwise classification.
    levels : sequence, optional
        The classes; for an ordinal task, from lowest to highest.
    combine : {"first", "vote", "sum", "points"}, optional
        By default the first rule that applies decides; but rules with weights vote, and amounts or points add up.
    limits : (float, float), optional
        The range within which a sum is kept.
    cutoffs : mapping, optional
        For a card of classes: each total from which an outcome holds, as ``{5: "refuse"}``. Below is the default.
    per_point : float, optional
        For a card of numbers: what each point adds to the default.

    Attributes
    ----------
    held_out_fidelity, baseline : float
        `fidelity` on rows that took no part in the search, and that of the best constant. NaN if there were none.
    improvement, improvement_interval : float, (float, float)
        How much better than the constant the rules do there, and its 95% interval.
    class_fidelity : DataFrame
        On those rows, for each class: the share of its decisions that is matched, and the precision.
    totals : DataFrame
        For a card: the rows with each total, and the share of their decisions in each class, or else their mean.
    card_fidelity : float
        For a list: the held-out fidelity of a card with no more conditions, if that is clearly better; else NaN.
    frontier : DataFrame
        The summary found at each number of rules; `at` gives any of them.
    dendrogram : Dendrogram
        How the rules of the resamples merge, or the local rules if there are any.
    n_local, queries, n_rows, n_held_out : int
        Distinct local rules, rows put to the black box, real rows, and those of them held out.
    changes : dict or None
        From `compare`: the number of rows with each kind of change, and of those that stay the "same".
    near_cutoff, score_card, score_unit
        From `compare`, if both models have scores: see there.
    data, decisions, held_out, people, black_box
        What the summary was made from. They are never stored, so a loaded summary has None.

    Examples
    --------
    >>> summary = RuleSummary(["age < 25 and priors > 2 -> High"], default="Low")
    >>> summary.predict(pd.DataFrame({"age": [20, 50], "priors": [3, 3]})).tolist()
    ['High', 'Low']
    """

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
        groups: Any = None,
        combine: str | None = None,
        cutoffs: Mapping[int, Level] | None = None,
        per_point: float | None = None,
    ) -> Self:
        """Exactly these rules, measured on ``data`` against ``decisions``.

        ``held_out`` marks the rows that took no part in choosing the rules. Fidelity and p-values come
        from those alone, so without it there are none.
        """
        cells = Cells.of(data)
        decided = as_decisions(decisions, cells.frame.index)
        bare = cls(
            [as_rule(rule) for rule in rules],
            default,
            task or "",  # type: ignore[arg-type]
            combine=combine or "",
            cutoffs=cutoffs,
            per_point=per_point,
        )
        for rule in bare.rules:
            check_levels(rule.conditions, cells)
        for outcome in bare.levels if levels is None else ():
            check_outcome(outcome, decided)
        tested = np.zeros(len(cells), dtype=bool) if held_out is None else np.asarray(held_out, dtype=bool)
        ordered = replace(bare, levels=bare.task.levels(decided, levels))
        return measured(ordered, Records(cells, decided, tested, linked_rows(cells, groups)))

    def to_json(self, path: str | Path | None = None) -> str:
        """The summary as versioned JSON, also written to ``path`` if given. It holds no rows of data."""
        text = json_format.write(self)
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return text

    def to_sql(self, dialect: str | None = None) -> str:
        """One SQL expression that gives what `predict` does, for a table with the same columns.

        Parameters
        ----------
        dialect : {"postgres", "sqlite", "duckdb", "mysql", "bigquery", "spark", "tsql"}, optional
            Without one, anything that these databases would read in different ways is an error.

        Examples
        --------
        >>> print(RuleSummary(["(age < 25 or missing) and job != none -> refuse"], default="grant").to_sql())
        CASE
          WHEN (age < 25 OR age IS NULL) AND job <> 'none'
            THEN 'refuse'
          ELSE 'grant'
        END
        """
        from eermstat.rules.summary.sql import writer_for

        return self.combination.sql(writer_for(dialect))

    def summary(self) -> Summary:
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
        """Draw how the rules of the resamples, or the local rules, merge."""
        if self.dendrogram is None or not self.dendrogram.rules:
            raise EERMError("this summary merged no rules, so it has no dendrogram.")
        return replace(self.dendrogram, rules=list(map(self.wording.rule, self.dendrogram.rules))).plot(ax)

    def plot_patch(self, number: int | None = None, ax: Any = None) -> Any:
        """Draw a patch of a summary of images, by default its first: outlined in pictures, and painted out."""
        return display.plot_patch(self, number, ax)

    def report(self, file: str | Path, *, decision: str | None = None, model: str | None = None) -> Path:
        """Write one self-contained HTML page for a reader who does not code, and return its path.

        ``decision`` and ``model`` name what is decided and what decides it, such as "the loan decision".
        """
        from eermstat.rules.summary.page import write_page

        return write_page(self, file, decision, model)

    def why(self, row: Any, nearest: int | None = None) -> pd.DataFrame:
        """The rules that apply to a row, and the part that each plays. Rule 0 is the default.

        For a frame or a list of texts, the index has each row's label and then the rule's number.

        ``nearest`` adds that many rules for other outcomes, which the row comes closest to meeting; by
        default three, if no rule applies. The black box's own decision is shown where it can be asked.

        Examples
        --------
        >>> summary = RuleSummary(["age < 25 and debt > 5 -> refuse"], default="grant")
        >>> summary.why({"age": 20, "debt": 3})[["outcome", "role", "unmet"]]
          outcome     role     unmet
        0   grant  decides...
        1  refuse  not met  debt > 5
        """
        return why(self, row, nearest)

    def about(self, population: Rule | str, data: Any = None, decisions: Any = None) -> pd.DataFrame:
        """The rules that can apply to a population, and their measures within it. Rule 0 is the default.

        ``applies_to`` is "all" or "some" of the population, and ``provided`` is what remains to be met.
        End the text with ``-> outcome`` for that outcome's rules alone.

        Examples
        --------
        >>> summary = RuleSummary(["age < 30 and debt > 5 -> refuse", "age > 70 -> refuse"], default="grant")
        >>> summary.about("age < 25 and sex = Female")[["outcome", "applies_to", "provided"]]
          outcome applies_to         provided
        1  refuse       some         debt > 5
        0   grant       some  no rule applies
        """
        return about(self, population, data, decisions)

    def drivers(
        self,
        outcome: Any = None,
        data: Any = None,
        decisions: Any = None,
        *,
        top: int = 10,
        max_conditions: int = 3,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """The ``top`` combinations of conditions most tied to an outcome, whether or not they are rules.

        They are found on 70% of the rows, tested on the rest, and ranked by the share of the outcome's
        entropy that is ``explained``. A numeric outcome is "high", "low" (the end quarters) or a range
        ``(low, high)``. By default: every outcome but the summary's default.

        Examples
        --------
        >>> people = pd.DataFrame({"age": np.arange(700) % 50 + 18, "debt": np.arange(700) % 7})
        >>> summary = RuleSummary(["age < 25 and debt > 3 -> refuse"], default="grant")
        >>> summary.drivers("refuse", people, top=1)["confidence"].tolist()
        [1.0]
        """
        return drivers(self, outcome, data, decisions, top, max_conditions, random_state)

    def effects(
        self,
        data: Any = None,
        decisions: Any = None,
        confounders: Names | None = None,
        *,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> pd.DataFrame:
        """For each rule: the raw difference, its `Rule.effect`, and if possible its `Rule.intervene`.

        ``kept`` is the share of rows with a counterpart; at 0 there is no reweighted effect to give. The
        intervals make no allowance for the search, so for a close call pass rows that it did not see.

        Examples
        --------
        >>> people = pd.DataFrame({"age": np.arange(700) % 50 + 18, "debt": np.arange(700) % 7})
        >>> RuleSummary(["age < 25 -> refuse"], default="grant").effects(people)[["raw", "intervention"]]
           raw  intervention
        1  1.0           1.0
        """
        return effects(self, data, decisions, confounders, random_state, progress)

    def audit(
        self,
        data: Any = None,
        protected: Any = None,
        *,
        decisions: Any = None,
        outcome: Any = None,
        reference: Any = None,
        favourable: Any = None,
        truth: Any = None,
        groups: Any = None,
        legitimate: Names = (),
        contexts: Iterable[Rule | str] | str = (),
        alpha: float = 0.05,
        max_queries: int | None = None,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> Audit:
        """Look for discrimination: by a protected column itself, or through columns that stand in for it.

        Each group is compared with the others, overall and within the summary's rules.

        Parameters
        ----------
        data : DataFrame, optional
            The black box's columns, and the protected ones, which need not be among them.
        protected : column, condition, a list of them, mapping or Series
            ``"race"`` for each level; ``"age > 60"`` or ``{"race": "Asian"}`` for one group; or
            a Series of values, matched to the rows by position.
        decisions : array-like, optional
        outcome : optional
            As for `drivers`.
        reference : level, condition or mapping of columns to levels, optional
            The group that each other one is compared with. By default, each is compared with the rest.
        favourable : optional
            The outcome that people want, for the four-fifths rule.
        truth : column name or array-like, optional
            The decision that would have been right, for error rates. It may have gaps.
        groups : column name or array-like, optional
            Whose record each row is, where people appear more than once.
        legitimate : column names
            Accepted reasons for a gap. Only rows alike in them are compared, and they are no proxies.
        contexts : conditions as text
            Further populations within which to compare.
        alpha : float
            The chance of any finding at all, where decisions have nothing to do with the groups.
        max_queries : int, optional
            A cap on the rows that this audit puts to the black box; by default the explainer's. Its tests then try
            fewer rows.

        Examples
        --------
        >>> people = pd.DataFrame({"zip": ["north", "south"] * 200})
        >>> people["minority"] = (people["zip"] == "north") ^ (np.arange(400) % 5 == 0)
        >>> audit = RuleSummary(["zip = north -> refuse"], default="grant").audit(people, "minority")
        >>> audit.findings[["kind", "group", "through"]].iloc[0].tolist()
        ['indirect', 'minority = True', 'zip = north']
        """
        return audit(
            self,
            data,
            AuditOptions(
                protected,
                decisions,
                outcome,
                reference,
                favourable,
                truth,
                groups,
                legitimate,
                contexts,
                alpha,
                max_queries,
                random_state,
                progress,
            ),
        )

    def generalize(self) -> "RuleSummary":
        """The summary with rules folded into parameterised ones wherever that lowers BIC on its own rows.

        Examples
        --------
        >>> grid = pd.DataFrame([(x, y) for x in range(40) for y in range(40)], columns=["x", "y"])
        >>> low = (grid["x"] + grid["y"] <= 40) & (grid.max(axis=1) <= 30)
        >>> steps = ["x <= 10 and y <= 30 -> True", "x <= 30 and y <= 10 -> True"]
        >>> RuleSummary.from_rules(steps, False, grid, low).generalize().rules
        [<Rule (for some a: x <= a and y <= 40 - a and 10 <= a <= 30) -> True>]
        """
        return self if (folded := fold(self)) is self else as_summary(folded)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_json, (self.to_json(),)

    def __repr__(self) -> str:
        held_out = f", held-out {self.fidelity_name} {self.held_out_fidelity:.3f}"
        return f"<RuleSummary: {len(self)} rules, default {self.default!r}{held_out * bool(self.n_held_out)}>"


def as_summary(found: RuleSet, **fields: Any) -> RuleSummary:
    """A rule set with the methods that users call, and with some ``fields`` changed."""
    summary = RuleSummary(**vars(found) | fields)
    return (
        summary if summary.score_card is None else replace(summary, score_card=as_summary(summary.score_card))
    )


def from_json(
    text: str | bytes, concepts: Concepts | None = None, *, embed: Embed | None = None
) -> RuleSummary:
    """Restore a summary from `RuleSummary.to_json`. Nothing in the text is evaluated.

    A summary over raw objects needs its ``concepts`` or ``embed`` function again, since no code is stored.

    Examples
    --------
    >>> from_json(RuleSummary(["age < 25 -> High"], default="Low").to_json()).rules
    [<Rule age < 25 -> High>]
    """
    return as_summary(json_format.read(text, concepts, embed))
