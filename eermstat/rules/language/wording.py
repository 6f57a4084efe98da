"""The reader's names for columns and outcomes: the user's ``labels=`` and ``outcomes=``.

They change what is printed, and nothing else. Rules, tables and options keep the data's own names.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from eermstat.errors import EERMError
from eermstat.inputs.levels import Level, listing, plain_scalar
from eermstat.rules.language.clause import Clause

AnyClause = TypeVar("AnyClause", bound=Clause)


def _names(option: str, given: Any, example: str) -> dict[Any, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given.values()):
        raise EERMError(f"{option} must be a mapping whose values are names, as {example}; got {given!r}.")
    return {plain_scalar(key): name for key, name in given.items()}


def _check_distinct(option: str, names: list[Any]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise EERMError(f"{option} would show two things as {name!r}; give each a name of its own.")


@dataclass(frozen=True)
class Wording:
    """``labels`` names columns, and ``outcomes`` names decisions. Whatever has no name is shown as it is."""

    labels: Mapping[str, str] = field(default_factory=dict)
    outcomes: Mapping[Level, str] = field(default_factory=dict)

    @classmethod
    def of(cls, labels: Any, outcomes: Any, columns: Iterable[Any], classes: Iterable[Any]) -> "Wording":
        """The user's arguments, checked against the data's ``columns`` and the black box's ``classes``.

        A label may be for a column that the data lacks, such as a protected one that only an audit sees.
        """
        named = _names("labels", labels, '{"lvrat": "loan to value"}')
        wording = cls(
            {str(column): label for column, label in named.items()},
            _names("outcomes", outcomes, '{1: "refused", 0: "approved"}'),
        )
        classes = list(classes)
        if wording.outcomes and not any(outcome in classes for outcome in wording.outcomes):
            decisions = listing(classes) if classes else "numbers"
            raise EERMError(
                f"outcomes names {listing(list(wording.outcomes))}, but the decisions are {decisions}."
            )
        _check_distinct("labels", [wording.column(str(column)) for column in columns])
        _check_distinct("outcomes", [wording.outcome(outcome) for outcome in classes])
        return wording

    def column(self, name: str) -> str:
        return self.labels.get(name, name)

    def outcome(self, outcome: Any) -> Any:
        """The name of a class. An amount, a band or a class with no name comes back as it is."""
        return self.outcomes.get(outcome, outcome)

    def rule(self, rule: AnyClause) -> AnyClause:
        """A copy of the rule to be printed. It reads columns that no frame has, so it cannot be applied."""
        conditions = tuple(condition.renamed(self.labels) for condition in rule.conditions)
        return replace(rule, conditions=conditions, outcome=self.outcome(rule.outcome))

    def request(self, classes: Iterable[Any]) -> str | None:
        """A sentence for a page whose outcomes are bare codes, such as 0 and 1; None if all have names."""
        codes = [outcome for outcome in classes if not isinstance(self.outcome(outcome), str)]
        if not codes:
            return None
        return (
            f"The outcomes are shown as the model gives them: {', '.join(map(str, codes))}. "
            "Whoever made this page can name them with outcomes=."
        )
