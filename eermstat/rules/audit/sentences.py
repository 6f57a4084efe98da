"""An audit in words. The printout and the page share these sentences. None claims more than its test shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.report.prose import counted, joined
from eermstat.rules.audit.groups import FEWEST_SHOWN, OTHERS
from eermstat.rules.audit.rates import FOUR_FIFTHS
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.outcomes import Outcome
from eermstat.rules.language.parser import as_clause
from eermstat.rules.language.prose import outcome_in_words, premise_in_words
from eermstat.rules.language.wording import Wording

FINDINGS = {
    "direct": "direct use",
    "indirect": "a proxy",
    "unexplained": "an unexplained gap",
    "disparity": "a disparity",
}


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _points(line: Any) -> str:
    """The size of a line's difference, with its interval on the same side."""
    sign = -100 if line.difference < 0 else 100
    low, high = sorted([sign * line.difference_low, sign * line.difference_high])
    size = f"{sign * line.difference:.1f} percentage points (95% interval {low:.1f} to {high:.1f})"
    return size.replace("-0.0", "0.0").replace("-", "−")


def _hidden_cause(e_value: float) -> str:
    if not np.isfinite(e_value):
        return "only an unrecorded cause that all but decides the outcome could explain it"
    return (
        "an unrecorded cause could explain it, if it were tied both to the group and to the outcome by a risk "
        f"ratio of {e_value:.1f}"
    )


def _clause(text: str) -> Clause:
    return as_clause(f"{text} -> 0")


@dataclass(frozen=True)
class AuditNarrator:
    """Puts lines of an audit's tables into words. ``decider`` is what was asked about changed rows, if anything."""

    wording: Wording
    decider: str | None
    legitimate: Sequence[str]

    def rule_text(self, text: str) -> str:
        """A group, a context or a proxy as the tables hold it, with the reader's names for its columns."""
        return text if text == OTHERS else self.wording.rule(_clause(text)).premise

    def condition(self, text: str) -> str:
        if text == OTHERS:
            return text
        return " ".join(premise_in_words(_clause(text).conditions, self.wording.labels))

    def group(self, text: str) -> str:
        return "everyone else" if text == OTHERS else f"the group where {self.condition(text)}"

    def outcome(self, outcome: Outcome) -> str:
        return outcome_in_words(self.wording.outcome(outcome))

    def columns(self, names: Sequence[str]) -> str:
        return joined([self.wording.column(name) for name in names])

    def switched(self, text: str) -> str:
        """The columns of a switch, which the tables list with commas."""
        return self.columns([text] if text in self.wording.labels else text.split(", "))

    def _scope(self, context: str) -> str:
        return "" if context == "always" else f" This is among cases where {self.condition(context)}."

    def finding(self, line: Any) -> str:
        """A line of `Audit.findings`."""
        return self._claim(line) + self._scope(line.context)

    def _claim(self, line: Any) -> str:
        group = self.group(line.group)
        others = self.group(line.against)
        outcome = self.outcome(line.outcome)
        more = "more" if line.difference > 0 else "less"
        if line.kind == "direct":
            return (
                f"{_capitalised(str(self.decider))} uses {self.switched(line.through)} directly. With nothing else "
                f"changed, the same people get {outcome} {more} often if they are put in {group} than if they are "
                f"put with {others}, by {_points(line)}."
            )
        if line.kind == "indirect":
            link = (
                f"changes what {self.decider} decides"
                if self.decider
                else f"goes with {outcome} in the records"
            )
            return (
                f"Compared with {others}, {group} has a larger share of cases where "
                f"{self.condition(line.through)}. That {link}. Through it, the group gets {outcome} {more} often "
                f"by {_points(line)}."
            )
        gap = f"{_capitalised(group)} gets {outcome} {more} often than {others}, by {_points(line)}"
        if line.kind == "unexplained":
            return (
                f"{gap}, among people who are alike in the recorded columns. Records cannot show why: "
                f"{_hidden_cause(line.e_value)}."
            )
        alike = f", among people who are alike in {self.columns(self.legitimate)}" if self.legitimate else ""
        return f"{gap}{alike}."

    def shares(self, lines: pd.DataFrame) -> str:
        """The lines of `Audit.shares` for one gap. The rest is rounded so that the printed parts add up."""
        first = lines.iloc[0]
        points = 100 * lines["difference"].to_numpy()
        points *= np.sign(points.sum())
        gap = round(points.sum(), 1)
        parts = points[:-1].round(1)
        rest = round(gap - parts.sum(), 1)
        names = [f"cases where {self.condition(text)}" for text in lines["through"][:-1]]
        terms = [
            f"{name} {'add' if part >= 0 else 'offset'} {abs(part):.1f}"
            for name, part in zip([*names, "all other differences"], [*parts, rest])
        ]
        return (
            f"Of the gap of {gap:.1f} percentage points in {self.outcome(first['outcome'])} for "
            f"{self.group(first['group'])}: {'; '.join(terms)}.{self._scope(first['context'])}"
        )

    def four_fifths(self, line: Any, favourable: Outcome | None) -> str:
        """A line of `Audit.rates`."""
        outcome = self.outcome(line.outcome)
        supposing = f", if {outcome} is favourable" if favourable is None else ""
        ratio = line.ratio if line.four_fifths else min(line.ratio, 0.79)  # never rounded up to a pass
        doubt = (
            ", so chance could put it on either side"
            if line.ratio_low < FOUR_FIFTHS < line.ratio_high
            else ""
        )
        return (
            f"Four-fifths rule{supposing}: {'passed' if line.four_fifths else 'FAILED'}. "
            f"{_capitalised(self.group(line.group))} gets {outcome} at {ratio:.2f} times the rate of "
            f"{self.group(line.reference)} (95% interval {line.ratio_low:.2f} to {line.ratio_high:.2f}{doubt})."
        )

    def attribute(self, name: str, columns: Sequence[str]) -> str:
        """A protected column, or the condition that was given in its place."""
        return self.wording.column(name) if [name] == list(columns) else self.rule_text(name)

    def verdict(self, lines: pd.DataFrame) -> str:
        """The lines of `Audit.verdicts` for one attribute."""
        first = lines.iloc[0]
        kinds = {kind for verdict in lines["verdict"] for kind in verdict.split(", ")}
        found = [words for kind, words in FINDINGS.items() if kind in kinds]
        failing = int((~lines["four_fifths"] & (lines["n"] >= FEWEST_SHOWN)).sum())
        said = (
            f"{self.attribute(first['attribute'], first['columns'])}: "
            f"{f'found {joined(found)}' if found else 'no difference was beyond chance'}. "
            f"{failing or 'None'} of its {len(lines)} groups {'fails' if failing < 2 else 'fail'} the four-fifths "
            f"rule. This compares {counted(lines['n'].sum(), 'case')}"
        )
        causes = {
            f"whose {self.columns(first['columns'])} is missing": first["missing"],
            "in none of these groups": first["left_out"] - first["missing"],
        }
        left_out = [f"{count:,} {cause}" for cause, count in causes.items() if count]
        return said + (f", and leaves out {joined(left_out)}." if left_out else ".")
