"""What the user asks of a summary, checked once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs.arguments import choice, number, whole_number
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.tasks import ClassWeight
from eermstat.rules.rule import Rule, as_rule

MAX_RULES = 100
MAX_CONDITIONS = 50
MAX_LOCAL = 5_000  # distinct local rules
USUAL_RULES = 15  # for two classes; each further class brings two more
USUAL_LOCAL = 300

Rules = Iterable[Rule | str] | str


@dataclass(frozen=True)
class SummaryOptions:
    """The arguments of `Explainer.summarize`, with their defaults filled in. ``n_local`` may be 0."""

    max_rules: int
    max_conditions: int
    combine: str
    class_weight: ClassWeight
    refine: bool
    n_local: int
    given: list[Rule]
    judged_by: ClassWeight = None  # the weights of the reported fidelity, if they are not those of the search

    @classmethod
    def of(
        cls,
        pool: Pool,
        max_rules: int | None = None,
        max_conditions: int = 8,
        combine: str | None = None,
        class_weight: ClassWeight = None,
        refine: bool = True,
        n_local: int | str | None = "auto",
        rules: Rules | None = None,
    ) -> Self:
        adds = pool.scale.task.numeric
        if max_rules is None:
            usual = USUAL_RULES + (0 if adds else 2 * max(len(pool.common) - 2, 0))
            max_rules = min(usual, MAX_RULES) if refine else MAX_RULES
        if combine is None:
            combine = "sum" if adds else "first" if refine else "vote"
        if n_local == "auto":
            n_local = 0 if refine else USUAL_LOCAL
        else:
            n_local = pool.n_real if n_local is None else whole_number("n_local", n_local, 1)
        return cls(
            whole_number("max_rules", max_rules, 1, MAX_RULES),
            whole_number("max_conditions", max_conditions, 1, MAX_CONDITIONS),
            choice(f"combine, for {pool.scale.task},", combine, pool.scale.task.combinations),
            _class_weight(class_weight, pool),
            bool(refine),
            n_local,
            [] if rules is None else _given(rules),
        )

    def weights(self, pool: Pool) -> Floats | None:
        """The weight of each of the pool's classes."""
        if isinstance(self.class_weight, Mapping):
            return np.array([self.class_weight.get(outcome, 1.0) for outcome in pool.scale.outcomes])
        if self.class_weight is None:
            return None
        # A class that only copies have is as heavy as the commonest, and so counts for little.
        counts = np.bincount(pool.labels[: pool.n_real], minlength=len(pool.scale.outcomes))
        return 1 / np.where(counts, counts, counts.max())


def _class_weight(given: Any, pool: Pool) -> ClassWeight:
    if given is None:
        return None
    if pool.scale.task.numeric:
        raise EERMError("class_weight is for classes, and these decisions are numbers.")
    if not isinstance(given, Mapping):
        return choice("class_weight, unless it maps outcomes to weights,", given, ["balanced"])
    weights = {
        pool.scale.outcomes[pool.scale.number(outcome)]: number(f"class_weight[{outcome!r}]", weight, 0)
        for outcome, weight in given.items()
    }
    if not all(weights.values()):
        raise EERMError(f"every class_weight must be above 0; got {given!r}.")
    return weights


def _given(rules: Rules) -> list[Rule]:
    lines = [line for line in rules.splitlines() if line.strip()] if isinstance(rules, str) else list(rules)
    whole_number("the number of rules given", len(lines), 1, MAX_LOCAL)
    given = [as_rule(line) for line in lines]
    for rule in given:
        if rule.outcome is None:
            raise EERMError(f"the rule '{rule}' has no outcome; end it with '-> outcome'.")
    return given
