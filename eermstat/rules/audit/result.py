"""What an audit found, and how it is shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from eermstat.report import Facts, Note, Summary, Table
from eermstat.report.prose import counted
from eermstat.rules.audit.findings import in_words, statement
from eermstat.rules.audit.groups import OTHERS
from eermstat.rules.language.outcomes import Outcome

HEADERS = {
    "risk_others": "others",
    "extended_lift": "lift",
    "risk_ratio": "ratio",
    "adjusted_difference": "adj. diff.",
    "p_adjusted": "p adj.",
    "e_value": "E-value",
    "false_positive_rate": "false pos.",
    "false_negative_rate": "false neg.",
    "difference_low": "95% low",
    "difference_high": "95% high",
}
NEARLY_ALL = 0.99
SHOWN_ERRORS = ["false_positive_rate", "false_negative_rate", "precision", "accuracy"]


def _table(title: str, frame: pd.DataFrame, columns: list[str]) -> Table:
    shown = frame.filter(columns).astype({"outcome": str}).rename(columns=HEADERS)
    formats = dict.fromkeys(shown.select_dtypes(float), ".3f") | {"p adj.": "p", "E-value": ".1f"}
    return Table(title, shown, index=False, formats=formats)


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """The answer of `RuleSummary.audit`. It prints as its `summary`.

    Attributes
    ----------
    findings : DataFrame
        What is significant at ``alpha``, if anything. ``kind`` is "direct", "indirect", "unexplained" or
        "disparity", and ``through`` is the column that was switched or the proxy. See also `statements`.
    direct : DataFrame
        Each group against the others in each context: risks, extended lift, risk ratio and difference, and
        adjusted tests. ``switch`` is the change in risk when the column ``switched`` alone is changed.
    switches : DataFrame
        That test for each protected column: the rows tried, the decisions ``changed``, and the net change.
    indirect : DataFrame
        The proxies that were tried: how common each is in the group and outside it, its ``effect`` on the
        risk, and the share of the group's gap that is ``explained`` by it.
    unexplained : DataFrame
        With records alone: what is left of each disparity among rows that are alike in the other columns, and
        its ``e_value``, the strength of a hidden cause that would explain it.
    rates : DataFrame
        Each group's rate of the favourable outcome, its ``ratio`` to the reference's, and whether that passes
        the ``four_fifths`` rule. Without ``favourable=``, it has both of two outcomes.
    error_rates, error_differences : DataFrame or None
        With ``truth=``: each group's error rates, and their differences from the reference's with intervals.

    Examples
    --------
    >>> from eermstat import rules
    >>> people = pd.DataFrame({"sex": ["F", "M"] * 100, "debt": range(200)})
    >>> summary = rules.RuleSummary(["sex = F and debt >= 100 -> refuse"], default="grant")
    >>> summary.audit(people, protected="sex").findings[["kind", "group", "context", "difference"]]
            kind    group      context  difference
    0     direct  sex = F       always         0.5
    1     direct  sex = F  debt >= 100         1.0
    2  disparity  sex = F       always         0.5
    3  disparity  sex = F  debt >= 100         1.0
    """

    findings: pd.DataFrame
    direct: pd.DataFrame
    switches: pd.DataFrame
    indirect: pd.DataFrame
    unexplained: pd.DataFrame
    rates: pd.DataFrame
    error_rates: pd.DataFrame | None
    error_differences: pd.DataFrame | None
    alpha: float
    n_rows: int
    n_people: int
    people_given: bool
    source: str
    decider: str | None
    not_inputs: list[str]
    legitimate: list[str]
    favourable: Outcome | None
    truth_note: str | None

    @property
    def queried(self) -> bool:
        """Whether changed rows could be put to the decider."""
        return self.decider is not None

    def statements(self) -> list[str]:
        """Each finding as a sentence."""
        return [statement(finding, self.decider, self.legitimate) for finding in self.findings.itertuples()]

    def four_fifths(self) -> list[str]:
        """For each outcome of ``rates``, a sentence on the group that gets it least."""
        said = []
        compared = self.rates[(self.rates["group"] != self.rates["reference"]) & self.rates["ratio"].notna()]
        for worst in compared.sort_values("ratio", kind="stable").drop_duplicates("outcome").itertuples():
            outcome = in_words(worst.outcome)
            start = "Four-fifths rule" + (f", if {outcome} is favourable" if self.favourable is None else "")
            # Rounding must not carry a ratio that fails up to 0.80.
            ratio = worst.ratio if worst.four_fifths else min(worst.ratio, 0.79)
            who = "Everyone else" if worst.group == OTHERS else worst.group
            said.append(
                f"{start}: {'passed' if worst.four_fifths else 'FAILED'}. {who} gets {outcome} at "
                f"{ratio:.2f} times the rate of {worst.reference} (95% interval {worst.ratio_low:.2f} to "
                f"{worst.ratio_high:.2f})."
            )
        return said

    def _notes(self) -> Iterator[str]:
        if self.findings.empty:
            yield "No finding. A small gap, or one in a small group, may still go unseen."
        if not self.queried:
            yield "No column could be switched, so this audit can neither show nor rule out direct use of one."
        for name in self.not_inputs if self.queried else ():
            yield f"{name} is no input of {self.decider}, by that name, so it was not switched."
        overall = self.switches[self.switches["context"] == "always"]
        for column, tests in overall.groupby("column", sort=False):
            if not tests["changed"].any():
                yield (
                    f"Switching {column} changed no decision in {tests['n'].max():,} rows: for them it is no "
                    "input to the decision."
                )
        if self.n_people < NEARLY_ALL * self.n_rows and not self.people_given:
            yield "Identical rows, and the summary's own groups, count as one person. Pass groups= to say who is who."
        if self.truth_note:
            yield self.truth_note

    def notes(self) -> list[str]:
        """What the audit could not test, and what it had to assume."""
        return list(self._notes())

    def _finding_tables(self) -> Iterator[Table]:
        link = "moves the decision" if self.queried else "goes with the decision"
        titles = {
            "direct": "Direct: switching only this column changes the decisions",
            "indirect": f"Indirect: a condition that goes with the group, and {link}",
            "unexplained": "Unexplained: a disparity that the recorded columns do not explain",
            "disparity": "Disparity: the group gets the outcome at another rate, whatever the cause",
        }
        for kind, table in self.findings.groupby("kind", sort=False):
            extra = {"direct": ["switched"], "indirect": ["through"], "unexplained": ["e_value"]}.get(
                str(kind), []
            )
            columns = ["group", "outcome", "context", *extra, "difference", "p_adjusted"]
            yield _table(titles[str(kind)], table.assign(switched=table["through"]), columns)

    def summary(self) -> Summary:
        """The findings, and each group's rates, as text, HTML, LaTeX or Markdown."""
        overall = self.direct[self.direct["context"] == "always"]
        against = list(dict.fromkeys(overall["against"]))
        facts = [
            ("Rows", self.n_rows),
            *([("People", self.n_people)] if self.n_people < self.n_rows else []),
            ("Tests", len(self.direct) + len(self.switches)),
            ("Level, after Holm's adjustment", f"{self.alpha:g}"),
            ("Changed rows were tried", self.queried),
            ("Decisions", self.source),
            *([("Legitimate columns", ", ".join(self.legitimate))] if self.legitimate else []),
        ]
        columns = ["group", *(["against"] if len(against) > 1 else []), "outcome", "n", "risk", *HEADERS]
        title = f"Each group against {against[0] if len(against) == 1 else 'the others'}"
        sections: list[Facts | Table | Note] = [
            Facts("", facts),
            _table(title, overall.drop(columns=["difference_low", "difference_high"]), columns),
            *map(Note, self.four_fifths()),
            *self._finding_tables(),
        ]
        if (self.findings["kind"] == "unexplained").any():
            sections.append(
                Note(
                    "An unrecorded cause would explain such a gap, if it were tied both to the group and to the "
                    "outcome by a risk ratio of the E-value."
                )
            )
        if self.error_rates is not None and self.error_differences is not None:
            differences = self.error_differences[self.error_differences["measure"].isin(SHOWN_ERRORS[:2])]
            differences = differences.assign(measure=differences["measure"].map(HEADERS))
            sections += [
                _table("Error rates", self.error_rates, ["group", "outcome", "n", *SHOWN_ERRORS]),
                _table("Differences in error rates", differences, list(differences.columns.drop("n"))),
            ]
        return Summary("Audit", [*sections, *map(Note, self.notes())])

    def report(self, file: str | Path, *, decision: str | None = None) -> Path:
        """Write one HTML page for a lay reader, and return its path. ``decision`` names what is decided."""
        from eermstat.rules.audit.page import AuditText, in_words, plain_statement, write_page

        people = f", of {counted(self.n_people, 'individual')}" if self.n_people < self.n_rows else ""
        scope = (
            f"This audit compares groups in {counted(self.n_rows, 'case')}{people}. The decisions are {self.source}. "
            f"A finding is a difference that passes a test at the {100 * self.alpha:g}% level, adjusted for the number "
            "of tests."
        )
        lay = replace(self, findings=in_words(self.findings), rates=in_words(self.rates))
        errors = None if self.error_rates is None else in_words(self.error_rates)
        said = [plain_statement(row, self.decider, self.legitimate) for row in lay.findings.itertuples()]
        text = AuditText(scope, said, lay.four_fifths(), self.notes())
        return write_page(
            file, f"Audit of {decision or 'the decisions'}", text, lay.rates, errors, self.summary()
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
