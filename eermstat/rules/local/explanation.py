"""What an explainer says about one decision, and about a batch of them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level
from eermstat.rules.language.spelling import spell_cell, spell_name
from eermstat.rules.rule import Rule

DIGITS = 4  # of a number that is only reported; one that a person must reach is printed in full


def _brief(value: Any, other: Any = None) -> str:
    """A value in few digits, unless it would then look like the ``other``."""
    if not isinstance(value, float) or pd.isna(value):
        return spell_cell(value)
    if isinstance(other, float) and _brief(value) == _brief(other):
        return spell_cell(value)
    return spell_cell(float(f"{value:.{DIGITS}g}") if abs(value) < 10**DIGITS else round(value, 0))


@dataclass(frozen=True, repr=False, eq=False)
class Counterfactual:
    """A change that alters the decision.

    Attributes
    ----------
    changes : dict
        For each column or concept to change, its old and its new value. A one-hot group is one column.
    follows : dict
        The same for derived columns, such as a ratio, which change with those.
    advice : str
        The changes in words.
    example : DataFrame
        The changed row, which the black box was asked about. For text or objects, the changed object.
    decision : label or float
        What the black box answered.
    rule : Rule
        A rule for that outcome. It covers ``example``, and the row fails one condition for each change.
    """

    rule: Rule
    changes: dict[str, tuple[Any, Any]]
    follows: dict[str, tuple[Any, Any]]
    advice: str
    example: Any
    decision: Level

    def __str__(self) -> str:
        follows = [
            f"{spell_name(name)} becomes {_brief(new, old)}" for name, (old, new) in self.follows.items()
        ]
        aside = f" ({', '.join(follows)})" if follows else ""
        return f"{self.advice}{aside} gives {spell_cell(self.decision)}"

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
        the band that holds it.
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
    find_reasons: Callable[[], pd.DataFrame] | None = field(default=None, kw_only=True)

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
        """The row's lines of `Explainer.reasons`. The black box is asked for them on first use."""
        if self.find_reasons is None:
            raise EERMError(
                "a loaded explanation has no black box to ask; read .reasons before you store it."
            )
        return self.find_reasons()

    def report(self, file: str | Path, *, decision: str | None = None) -> Path:
        """Write one HTML page for the person concerned, with the outcome, the reasons and the advice.

        ``decision`` names what was decided, such as "Your loan application". Returns the page's path.
        """
        from eermstat.rules.local.page import Letter, write_page

        try:
            reasons = self.reasons
        except EERMError:  # a text has none, nor has a number with no ``toward``
            reasons = None
        return write_page(Letter(*(getattr(self, name) for name in Letter._fields)), reasons, file, decision)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"find_reasons": None}

    def __repr__(self) -> str:
        covers = f"It covers {self.n_covered:,} of {self.n_rows:,} rows"
        if self.n_covered:
            covers += f" ({100 * self.coverage:.3g}%), and is right for {self.n_right:,} of them"
        lines = [f"Decision: {spell_cell(self.decision)}", f"Because:  {self.rule}", f"          {covers}."]
        lines += [f"          {self.anchor}"] if self.anchor else []
        verb = "Changing " if isinstance(self.row, pd.DataFrame) else "Edit:    "
        lines += [f"{verb} {counterfactual}" for counterfactual in self.counterfactuals]
        if self.arrived:
            lines.append("The row already has the outcome that was asked for.")
        elif not self.counterfactuals:
            lines.append("No counterfactual was found among the changes allowed.")
        return "\n".join([*lines, f"Queries:  {self.queries}"])


class Explanations(list[Explanation]):
    """The answer of `Explainer.explain_all`: a list with an `Explanation` for each row."""

    def table(self) -> pd.DataFrame:
        """A line for each piece of advice, ranked within its row. A row with none has one line, left blank."""
        lines = []
        for one in self:
            said = one.label, one.decision, one.rule.premise, one.n_covered, one.confidence
            advice: list[Any] = [
                (rank, c.advice, c.decision) for rank, c in enumerate(one.counterfactuals, 1)
            ]
            lines += [(*said, *option) for option in advice or [(None, None, None)]]
        columns = ["row", "decision", "rule", "n", "confidence", "rank", "advice", "gives"]
        return pd.DataFrame(lines, columns=columns).astype({"rank": "Int64"})

    def _repr_html_(self) -> str:
        return self.table().to_html(max_rows=60)
