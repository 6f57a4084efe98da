"""What an explainer says about one decision."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from eermstat.inputs.levels import Level, plain_scalar
from eermstat.rules.language.spelling import spell_level, spell_name
from eermstat.rules.rule import Rule


def _brief(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    return f"{value:.7g}" if isinstance(value, float) else spell_level(plain_scalar(value))


@dataclass(frozen=True, repr=False, eq=False)
class Counterfactual:
    """A change that alters the decision.

    Attributes
    ----------
    rule : Rule
        A rule for the other outcome. It covers ``example``, and the row fails one condition for each change.
    changes : dict
        For each changed column or concept, its old and its new value.
    example : DataFrame
        The changed row, which the black box was asked about. For text or objects, the changed object.
    decision : label or float
        What the black box answered.
    """

    rule: Rule
    changes: dict[str, tuple[Any, Any]]
    example: Any
    decision: Level

    def __str__(self) -> str:
        changes = (
            f"{spell_name(name)} from {_brief(old)} to {_brief(new)}"
            for name, (old, new) in self.changes.items()
        )
        return f"{', '.join(changes)} gives {_brief(self.decision)}"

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
    rule : Rule
        It covers the row and gives the black box's outcome; for regression, the band that holds it.
    decision : label or float
        What the black box answered.
    coverage, confidence : float
        The share of the real rows that the rule covers, and the share of those that have its outcome.
    counterfactuals : list of Counterfactual
        From the smallest change. Empty if none was found.
    weights : Series
        A linear fit near the row to the value, or to whether the decision stays. A number's weight is for
        one standard deviation; that of a level or a concept is for the row's own, against any other.
    anchor : Anchor or None
        With ``method="anchor"``, whether the rule met its target.
    queries : int
        Rows put to the black box for this explanation, beside the explainer's shared pool.
    """

    rule: Rule
    decision: Level
    coverage: float
    confidence: float
    counterfactuals: list[Counterfactual]
    weights: pd.Series
    anchor: Anchor | None
    queries: int

    def __repr__(self) -> str:
        right = f", and is right for {self.confidence:.1%} of those" if self.coverage else ""
        lines = [
            f"Decision: {_brief(self.decision)}",
            f"Because:  {self.rule}",
            f"          It covers {self.coverage:.1%} of the data{right}.",
        ]
        lines += [f"          {self.anchor}"] if self.anchor else []
        lines += [f"Changing  {counterfactual}" for counterfactual in self.counterfactuals]
        lines += [] if self.counterfactuals else ["No counterfactual was found among the changes allowed."]
        return "\n".join([*lines, f"Queries:  {self.queries}"])
