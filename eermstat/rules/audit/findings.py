"""What an audit found, and how it is shown."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from eermstat.report import Facts, Note, Summary, Table

COLUMNS = ["kind", "group", "outcome", "context", "through", "difference", "p_adjusted"]
WIDER = 1.5  # a context is worth a line of its own where the gap is this many times the overall one
KINDS = {
    "direct": "the decisions depend on the protected column itself",
    "indirect": "they depend on a condition that stands in for the group",
    "disparity": "the group gets the outcome at another rate, whatever the cause",
}


def findings(
    direct: pd.DataFrame, indirect: pd.DataFrame, named: Collection[str], alpha: float
) -> pd.DataFrame:
    """For each kind, group and outcome: the overall finding, and the clearest context where it is wider."""
    measure = "adjusted_difference" if "adjusted_difference" in direct else "risk_difference"
    kinds = direct["group"].isin(named).map({True: "direct", False: "disparity"})
    parts = [direct.assign(kind=kinds, through="", difference=direct[measure])]
    if "switch" in direct:
        switches = {"difference": direct["switch"], "p_adjusted": direct["switch_p_adjusted"]}
        parts.append(direct.assign(kind="direct", through="", **switches))
    if len(indirect):
        share = indirect["effect"] * (indirect["in_group"] - indirect["in_others"])
        parts.append(indirect.assign(kind="indirect", through=indirect["proxy"], difference=share))
    table = pd.concat([part[COLUMNS] for part in parts], ignore_index=True)
    table = table[table["p_adjusted"] <= alpha]
    keys, overall = ["kind", "group", "outcome", "through"], table["context"] == "always"
    table = table.assign(
        size=table["difference"].abs(), overall=overall, rank=table["kind"].map(list(KINDS).index)
    )
    usual = (table["size"] * overall).groupby([table[key] for key in keys], sort=False).transform("max")
    table = table[overall | (table["size"] >= WIDER * usual)]
    clearest = table.sort_values(["p_adjusted", "size"], ascending=[True, False]).drop_duplicates(
        [*keys, "overall"]
    )
    ordered = clearest.sort_values(["rank", "overall", "difference"], ascending=[True, False, False])
    return ordered[COLUMNS].reset_index(drop=True)


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """The answer of `RuleSummary.audit`. It prints as its `summary`.

    Attributes
    ----------
    findings : DataFrame
        What is significant at ``alpha``, if anything. ``kind`` is "direct", "indirect" or "disparity".
    direct : DataFrame
        Each group against the others in each context: risks, extended lift, risk ratio and difference, and
        adjusted tests. ``switch`` is the change in risk when the protected column alone is changed.
    indirect : DataFrame
        The proxies that were tried: how common each is in the group and outside it, its ``effect`` on the
        risk, and the share of the group's gap that is ``explained`` by it.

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
    indirect: pd.DataFrame
    alpha: float
    n_rows: int
    source: str
    queried: bool
    legitimate: list[str]

    def summary(self) -> Summary:
        """The findings, and each group's overall risk, as text, HTML, LaTeX or Markdown."""
        facts = [
            ("Rows", self.n_rows),
            ("Tests", int(self.direct.filter(like="p_adjusted").count().sum())),
            ("Level, after Holm's adjustment", f"{self.alpha:g}"),
            ("Changed rows were tried", self.queried),
            ("Decisions", self.source),
            *([("Legitimate columns", ", ".join(self.legitimate))] if self.legitimate else []),
        ]
        shown = {
            "risk_others": "others",
            "extended_lift": "lift",
            "risk_ratio": "ratio",
            "adjusted_difference": "adj. diff.",
            "p_adjusted": "p adj.",
        }
        overall = self.direct[self.direct["context"] == "always"]
        overall = overall.filter(["group", "outcome", "n", "risk", *shown]).rename(columns=shown)
        formats = dict.fromkeys(["risk", "others", "lift", "ratio", "difference", "adj. diff."], ".3f") | {
            "p adj.": "p"
        }
        sections: list[Facts | Table | Note] = [
            Facts("", facts),
            Table(
                "Each group against the others",
                overall.astype({"outcome": str}),
                index=False,
                formats=formats,
            ),
        ]
        for kind, table in (
            self.findings.astype({"outcome": str}).rename(columns=shown).groupby("kind", sort=False)
        ):
            columns = ["kind"] if kind == "indirect" else ["kind", "through"]
            title = f"{str(kind).capitalize()}: {KINDS[str(kind)]}"
            sections.append(Table(title, table.drop(columns=columns), index=False, formats=formats))
        if self.findings.empty:
            sections.append(Note("No finding. A small gap, or one in a small group, may still go unseen."))
        return Summary("Audit", sections)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
