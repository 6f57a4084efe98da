"""What an explainer says about one decision, and about a batch of them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.reader import Illustration
from eermstat.rules.language.spelling import spell_cell
from eermstat.rules.language.wording import Wording
from eermstat.rules.local.phrases import FEWEST_ROWS, printed_name, shortened
from eermstat.rules.rule import Rule

LEAST_CONFIDENCE = 2 / 3  # on the real rows, of a rule that is shown


@dataclass(frozen=True, repr=False, eq=False)
class Counterfactual:
    """A change that alters the decision.

    Attributes
    ----------
    changes : dict
        For each column or concept to change, its old and its new value. A one-hot group is one column.
    ranges : dict
        For each number among them, ``(low, high)``: the range that works, with None where it has no end.
    follows : dict
        The same for derived columns, such as a ratio, which change with those.
    advice : str
        The changes in words.
    example : DataFrame
        The changed row, which the black box was asked about. For text or objects, the changed object.
    decision : label or float
        What the black box answered.
    robust : bool
        False if no advice with the default margin was found, so that this has less.
    rule : Rule
        A rule for that outcome. It covers ``example``, and the row fails one condition for each change.
    """

    rule: Rule
    changes: dict[str, tuple[Any, Any]]
    follows: dict[str, tuple[Any, Any]]
    advice: str
    example: Any
    decision: Level
    ranges: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    robust: bool = True
    wording: Wording = Wording()

    def __str__(self) -> str:
        follows = [
            f"{printed_name(name, self.wording)} becomes {spell_cell(shortened(new, old))}"
            for name, (old, new) in self.follows.items()
        ]
        aside = f" ({', '.join(follows)})" if follows else ""
        outcome = spell_cell(self.wording.outcome(self.decision))
        return f"{self.advice}{aside} gives {outcome}{'' if self.robust else ', narrowly'}"

    def __repr__(self) -> str:
        return f"<Counterfactual {self}>"


@dataclass(frozen=True)
class Anchor:
    """The test of an anchor on fresh perturbed rows that it covers.

    It is ``met`` if ``bound``, a lower limit of the precision at ``confidence``, reaches ``target``.
    """

    met: bool
    target: float
    confidence: float
    precision: float
    bound: float
    samples: int

    def __str__(self) -> str:
        found = f"{self.precision:.3f} on {self.samples} fresh samples, and at least {self.bound:.3f}"
        verdict = "meets" if self.met else "could NOT be shown to meet"
        return f"It {verdict} precision {self.target} at confidence {self.confidence}: {found}."


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Why the black box decided one row as it did, and what would change that.

    Attributes
    ----------
    row, label
        The row as a one-row DataFrame (or the text or object), and its label in the index.
    decision : label or float
        What the black box answered.
    rule : Rule
        It covers the row and none of its counterfactuals, and gives the black box's outcome; for regression,
        the band that holds it. It is printed only if it is `supported`.
    n_rows, n_covered, n_right : int
        The explainer's real rows, those that the rule covers, and those of them that have its outcome.
    counterfactuals : list of Counterfactual
        From the smallest change. Empty if none was found, or if the row has ``arrived`` at the outcome that
        ``toward`` names.
    weights : Series
        A linear fit near the row to the value, or to whether the decision stays. A number's weight is for
        one standard deviation; that of a level or a concept is for the row's own, against any other.
    anchor : Anchor or None
        With ``method="anchor"``, whether the rule met its target.
    queries : int
        Rows put to the black box for this explanation, beside the explainer's shared pool.
    """

    row: Any
    label: Hashable
    decision: Level
    rule: Rule
    n_rows: int
    n_covered: int
    n_right: int
    counterfactuals: list[Counterfactual]
    arrived: bool
    weights: pd.Series
    anchor: Anchor | None
    queries: int
    _: KW_ONLY
    tabular: bool = True
    wording: Wording = Wording()
    has_reasons: bool = True  # a text has none, nor has a number with no ``toward``
    found_reasons: pd.DataFrame | None = None
    illustrations: Sequence[Illustration] = ()
    find_reasons: Callable[[], pd.DataFrame] | None = None

    @property
    def supported(self) -> bool:
        """Whether the rule has people behind it: it covers ten real rows or more, and is right for two in three."""
        return self.n_covered >= FEWEST_ROWS and self.confidence >= LEAST_CONFIDENCE

    @property
    def coverage(self) -> float:
        """The share of the real rows that the rule covers."""
        return self.n_covered / self.n_rows

    @property
    def confidence(self) -> float:
        """The share of those that have its outcome."""
        return self.n_right / self.n_covered if self.n_covered else float("nan")

    @cached_property
    def reasons(self) -> pd.DataFrame:
        """The row's lines of `Explainer.reasons`. If a cap left no queries for them, they are asked for now."""
        if self.found_reasons is not None:
            return self.found_reasons
        if self.find_reasons is None:
            raise EERMError(
                "this explanation was stored without its reasons, and has no black box to ask. Explain the row "
                "again, with a higher max_queries if there was one."
            )
        return self.find_reasons()

    def report(self, file: str | Path, *, decision: str | None = None) -> Path:
        """Write one HTML page for the person concerned, with the outcome, the reasons and the advice.

        ``decision`` names what was decided, such as "Your loan application". Returns the page's path.
        """
        from eermstat.rules.local.page import Letter, write_page

        reasons = self.reasons if self.has_reasons else None
        return write_page(Letter(*(getattr(self, name) for name in Letter._fields)), reasons, file, decision)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"find_reasons": None, "illustrations": ()}

    def _because(self) -> list[str]:
        """The rule with its counts. One that is not `supported` is shown only as an anchor, or for an object."""
        rule = self.wording.rule(self.rule)
        if self.supported:
            return [
                str(rule),
                f"It covers {self.n_covered:,} of {self.n_rows:,} rows ({100 * self.coverage:.3g}%), and is right "
                f"for {self.n_right:,} of them.",
            ]
        doubt = f"covers {FEWEST_ROWS} rows or more and is right for most of them"
        if self.anchor or not self.tabular:
            return [str(rule), f"No rule was found that {doubt}, so this one rests on changed copies."]
        return [f"No short rule was found that {doubt}."]

    def __repr__(self) -> str:
        because, *more = self._because() + ([str(self.anchor)] if self.anchor else [])
        lines = [f"Decision: {spell_cell(self.wording.outcome(self.decision))}"]
        if self.found_reasons is not None and len(self.found_reasons):
            reasons = zip(self.found_reasons["column"], self.found_reasons["value"])
            listed = [
                f"{printed_name(name, self.wording)} ({spell_cell(shortened(value))})"
                for name, value in reasons
            ]
            lines.append(f"Reasons:  {', '.join(listed)}")
        lines += [f"Because:  {because}", *(f"          {line}" for line in more)]
        verb = "Changing " if self.tabular else "Edit:    "
        lines += [f"{verb} {counterfactual}" for counterfactual in self.counterfactuals]
        if self.arrived:
            lines.append("The row already has the outcome that was asked for.")
        elif not self.counterfactuals:
            lines.append("No counterfactual was found among the changes allowed.")
        return "\n".join([*lines, f"Queries:  {self.queries}"])


class Explanations(list[Explanation]):
    """The answer of `Explainer.explain_all`: a list with an `Explanation` for each row."""

    def table(self) -> pd.DataFrame:
        """A line for each piece of advice, ranked within its row. A row with none has one line, left blank.

        So are the rule and its counts, where it is not `Explanation.supported`.
        """
        lines = []
        for one in self:
            because = (one.rule.premise, one.n_covered, one.confidence) if one.supported else (None,) * 3
            said = one.label, one.decision, *because
            advice: list[Any] = [
                (rank, c.advice, c.decision) for rank, c in enumerate(one.counterfactuals, 1)
            ]
            lines += [(*said, *option) for option in advice or [(None, None, None)]]
        columns = ["row", "decision", "rule", "n", "confidence", "rank", "advice", "gives"]
        return pd.DataFrame(lines, columns=columns).astype(
            {"n": "Int64", "confidence": float, "rank": "Int64"}
        )

    def _repr_html_(self) -> str:
        table = self.table()
        wording = self[0].wording if self else Wording()
        premises = {one.rule.premise: wording.rule(one.rule).premise for one in self}
        outcomes = {name: table[name].map(wording.outcome) for name in ("decision", "gives")}
        return table.assign(rule=table["rule"].map(premises), **outcomes).to_html(max_rows=60)
