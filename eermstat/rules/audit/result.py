"""What an audit found, and how it is shown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from eermstat.report import Facts, Note, Summary, Table
from eermstat.report.prose import counted, joined
from eermstat.rules.audit.findings import KEYS
from eermstat.rules.audit.groups import FEWEST_SHOWN
from eermstat.rules.audit.sentences import AuditNarrator
from eermstat.rules.language.outcomes import Band, Outcome
from eermstat.rules.language.wording import Wording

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
E_VALUE = (
    "An unrecorded cause would explain such a gap, if it were tied both to the group and to the outcome by a risk "
    "ratio of the E-value."
)
NEARLY_ALL = 0.99
SHOWN_ERRORS = ["false_positive_rate", "false_negative_rate", "precision", "accuracy"]


def _large_enough(table: pd.DataFrame) -> pd.DataFrame:
    """The lines about groups whose rates give away no one person's decision."""
    return table[table.filter(["n", "n_others"]).min(axis=1) >= FEWEST_SHOWN]


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """The answer of `RuleSummary.audit`. It prints as its `summary`.

    Attributes
    ----------
    findings : DataFrame
        What is significant at ``alpha``, if anything. ``kind`` is "direct", "indirect", "unexplained" or
        "disparity", and ``through`` is the column that was switched or the proxy. Each ``difference`` has its
        95% interval. See also `statements`.
    verdicts : DataFrame
        A line for every group of every attribute: the kinds of finding about it, and whether it passes the
        ``four_fifths`` rule. ``left_out`` counts the rows in none of the attribute's groups, and ``missing``
        those of them that lack its value. See also `conclusions`.
    direct : DataFrame
        Each group against the others in each context: risks, extended lift, risk ratio and difference, and
        adjusted tests. ``switch`` is the change in risk when the column ``switched`` alone is changed.
    switches : DataFrame
        That test for each protected column: the rows tried, the decisions ``changed``, and the net change.
    indirect : DataFrame
        The proxies that were tried: how common each is in the group and outside it, its ``effect`` on the
        risk, and for those that pass their tests the share of the group's gap that is ``explained``.
    shares : DataFrame
        Each gap that has a proxy, in parts that add up to it: the proxies, what offsets them, and the rest.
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
    verdicts: pd.DataFrame
    direct: pd.DataFrame
    switches: pd.DataFrame
    indirect: pd.DataFrame
    shares: pd.DataFrame
    unexplained: pd.DataFrame
    rates: pd.DataFrame
    error_rates: pd.DataFrame | None
    error_differences: pd.DataFrame | None
    alpha: float
    n_rows: int
    n_compared: int
    n_people: int
    people_given: bool
    source: str
    decider: str | None
    not_inputs: list[str]
    legitimate: list[str]
    favourable: Outcome | None
    truth_note: str | None
    n_without_truth: int
    wording: Wording

    @property
    def queried(self) -> bool:
        """Whether changed rows could be put to the decider."""
        return self.decider is not None

    @property
    def _narrator(self) -> AuditNarrator:
        return AuditNarrator(self.wording, self.decider, self.legitimate)

    def conclusions(self) -> list[str]:
        """The verdict on each protected attribute, with the rows that it compares and leaves out."""
        return [self._narrator.verdict(lines) for _, lines in self.verdicts.groupby("attribute", sort=False)]

    def statements(self) -> list[str]:
        """Each finding as a sentence."""
        return [self._narrator.finding(line) for line in self.findings.itertuples()]

    def _split_gaps(self) -> list[str]:
        return [self._narrator.shares(lines) for _, lines in self.shares.groupby(KEYS, sort=False)]

    def four_fifths(self) -> list[str]:
        """A sentence on each group that fails the rule. For an attribute with none, one on its lowest group."""
        rates = _large_enough(self.rates)
        compared = rates[(rates["group"] != rates["reference"]) & rates["ratio"].notna()]
        compared = compared.sort_values("ratio", kind="stable")
        named = compared[~compared["four_fifths"] | ~compared.duplicated(["attribute", "outcome"])]
        return [self._narrator.four_fifths(line, self.favourable) for line in named.itertuples()]

    def not_tested(self) -> list[str]:
        """The questions that this audit did not ask. There are always some."""
        attributes = self.verdicts.drop_duplicates("attribute")
        tested = joined(list(map(self._narrator.attribute, attributes["attribute"], attributes["columns"])))
        combinations = ", and no combination of these" if len(attributes) > 1 else ""
        said = [
            f"Not tested: any attribute but {tested}{combinations}. Nor whether a gap is lawful or justified, nor "
            "cases unlike these. Proxies were sought only where there is a disparity."
        ]
        if self.error_rates is None:
            said.append(
                "Not tested: whether mistakes fall on one group. That needs the right decisions, as truth=."
            )
        elif self.n_without_truth:
            said.append(f"Error rates leave out {counted(self.n_without_truth, 'case')} with no known truth.")
        if small := int((self.verdicts["n"] < FEWEST_SHOWN).sum()):
            said.append(
                f"No rates are shown for {counted(small, 'group')} of fewer than {FEWEST_SHOWN} cases."
            )
        return said

    def _notes(self) -> Iterator[str]:
        if self.findings.empty:
            yield "No finding. A small gap, or one in a small group, may still go unseen."
        if not self.queried:
            yield "No column could be switched, so this audit can neither show nor rule out direct use of one."
        for name in self.not_inputs if self.queried else ():
            yield f"{self.wording.column(name)} is no input of {self.decider}, by that name, so it was not switched."
        overall = self.switches[self.switches["context"] == "always"]
        for column, tests in overall.groupby("column", sort=False):
            if not tests["changed"].any():
                yield (
                    f"Switching {self._narrator.switched(str(column))} changed no decision in "
                    f"{tests['n'].max():,} rows: for them it is no input to the decision."
                )
        if self.n_people < NEARLY_ALL * self.n_rows and not self.people_given:
            yield "Identical rows, and the summary's own groups, count as one person. Pass groups= to say who is who."
        if self.truth_note:
            yield self.truth_note

    def notes(self) -> list[str]:
        """The tests that could not be made, and what the audit had to assume. See also `not_tested`."""
        return list(self._notes())

    def _table(self, title: str, frame: pd.DataFrame, columns: list[str]) -> Table:
        """Some of a table's columns, with the reader's names."""
        shown = frame.filter(columns)
        names: dict[Any, Callable[[Any], str]] = dict.fromkeys(
            ["group", "against", "reference", "context", "through"], self._narrator.rule_text
        )
        names["switched"] = self._narrator.switched
        names["outcome"] = lambda outcome: str(self.wording.outcome(outcome))
        shown = shown.assign(
            **{column: shown[column].map(names[column]) for column in shown if column in names}
        )
        shown = shown.rename(columns=HEADERS)
        formats = dict.fromkeys(shown.select_dtypes(float), ".3f") | {"p adj.": "p", "E-value": ".1f"}
        return Table(title, shown, index=False, formats=formats)

    def _finding_tables(self) -> Iterator[Table]:
        link = "moves the decision" if self.queried else "goes with the decision"
        titles = {
            "direct": "Direct: switching only this column changes the decisions",
            "indirect": f"Indirect: a condition that goes with the group, and {link}",
            "unexplained": "Unexplained: a disparity that the recorded columns do not explain",
            "disparity": "Disparity: the group gets the outcome at another rate, whatever the cause",
        }
        details = {"direct": ["switched"], "indirect": ["through"], "unexplained": ["e_value"]}
        for kind, table in self.findings.groupby("kind", sort=False):
            context = ["context"] if (table["context"] != "always").any() else []
            columns = ["group", "outcome", *context, *details.get(str(kind), [])]
            columns += ["difference", "difference_low", "difference_high", "p_adjusted"]
            yield self._table(titles[str(kind)], table.assign(switched=table["through"]), columns)

    def summary(self) -> Summary:
        """The verdicts, the findings and each group's rates, as text, HTML, LaTeX or Markdown."""
        overall = _large_enough(self.direct[self.direct["context"] == "always"])
        against = list(map(self._narrator.rule_text, overall["against"].unique()))
        facts = [
            ("Rows", self.n_compared),
            *([("Rows left out", self.n_rows - self.n_compared)] if self.n_compared < self.n_rows else []),
            *([("People", self.n_people)] if self.n_people < self.n_rows else []),
            ("Tests", len(self.direct) + len(self.switches)),
            ("Level, after Holm's adjustment", f"{self.alpha:g}"),
            ("Changed rows were tried", self.queried),
            ("Decisions", self.source),
            *([("Legitimate columns", self._narrator.columns(self.legitimate))] if self.legitimate else []),
        ]
        columns = ["group", *(["against"] if len(against) > 1 else []), "outcome", "n", "risk", *HEADERS]
        title = f"Each group against {against[0] if len(against) == 1 else 'the others'}"
        sections: list[Facts | Table | Note] = [
            Facts("", facts),
            *map(Note, self.conclusions()),
            self._table("Verdict for each group", self.verdicts, ["group", "n", "verdict"]),
            self._table(title, overall.drop(columns=["difference_low", "difference_high"]), columns),
            *map(Note, self.four_fifths()),
            *self._finding_tables(),
            *map(Note, self._split_gaps()),
        ]
        if (self.findings["kind"] == "unexplained").any():
            sections.append(Note(E_VALUE))
        if self.error_rates is not None and self.error_differences is not None:
            differences = _large_enough(self.error_differences)
            differences = differences[differences["measure"].isin(SHOWN_ERRORS[:2])]
            differences = differences.assign(measure=differences["measure"].map(HEADERS))
            rates = _large_enough(self.error_rates)
            sections += [
                self._table("Error rates", rates, ["group", "outcome", "n", *SHOWN_ERRORS]),
                self._table("Differences in error rates", differences, list(differences.columns.drop("n"))),
            ]
        return Summary("Audit", [*sections, *map(Note, self.notes() + self.not_tested())])

    def _scope(self) -> list[str]:
        rest = self.n_rows - self.n_compared
        said = f"This audit compares groups in {counted(self.n_compared, 'case')}"
        said += f", and leaves out {rest:,} that are in none of its groups." if rest else "."
        if self.n_people < self.n_rows:
            said += f" The records are of {counted(self.n_people, 'individual')}."
        said += (
            f" The decisions are {self.source}. A finding is a difference that passes a test at the "
            f"{100 * self.alpha:g}% level, adjusted for the number of tests."
        )
        outcomes = [
            outcome for outcome in self.rates["outcome"].unique().tolist() if not isinstance(outcome, Band)
        ]
        request = self.wording.request(outcomes)
        return [said, request] if request else [said]

    def report(self, file: str | Path, *, decision: str | None = None) -> Path:
        """Write one HTML page for a lay reader, and return its path. ``decision`` names what is decided."""
        from eermstat.rules.audit.page import AuditTables, AuditText, write_page

        text = AuditText(
            scope=self._scope(),
            verdicts=self.conclusions(),
            findings=self.statements(),
            shares=self._split_gaps(),
            four_fifths=self.four_fifths(),
            limits=self.not_tested() + self.notes(),
        )
        errors = None if self.error_rates is None else _large_enough(self.error_rates)
        tables = AuditTables(self.verdicts, _large_enough(self.rates), errors)
        title = f"Audit of {decision or 'the decisions'}"
        return write_page(file, title, text, tables, self._narrator, self.summary())

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
