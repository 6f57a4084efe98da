"""What the user asks of a summary. The defaults of `Explainer.summarize` and `summarize` stand here."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from eermstat.errors import EERMError
from eermstat.inputs.arguments import choice, number, whole_number
from eermstat.rules.blackbox.black_box import OutcomeScale
from eermstat.rules.blackbox.labelling import Material
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats
from eermstat.rules.language.tasks import ClassWeight
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.search.brief import Brief

MAX_RULES = 100
MAX_CONDITIONS = 50
MAX_LOCAL = 5_000  # distinct local rules
USUAL_RULES = 15  # for two classes; each further class brings two more
RULE_CONDITIONS = 8
CARD_CONDITIONS = 12
USUAL_LOCAL = 300


@dataclass(frozen=True)
class SummaryOptions:
    """The arguments of `Explainer.summarize`. `resolved` checks them, and fills in those that depend on the pool."""

    max_rules: Any = None
    _: KW_ONLY
    max_conditions: Any = None
    combine: Any = None
    class_weight: ClassWeight = None
    refine: bool = True
    n_local: Any = "auto"
    rules: Any = None
    judged_by: ClassWeight = None  # the weights of the reported fidelity, if they are not those of the search

    @property
    def is_card(self) -> bool:
        return self.combine == "points"

    def resolved(self, pool: Pool) -> Self:
        """The options as whole numbers, a name and a list of rules. ``n_local`` may then be 0."""
        if self.is_card:
            self._check_card(pool.scale)
        ways = pool.scale.task.combinations
        combine = self.combine or ("vote" if "vote" in ways and not self.refine else ways[0])
        max_rules = self.max_rules
        if max_rules is None:
            usual = USUAL_RULES + 2 * max(len(pool.common) - 2, 0) * bool(pool.scale.classes)
            max_rules = min(usual, MAX_RULES) if self.refine and not self.is_card else MAX_RULES
        max_conditions = self.max_conditions
        if max_conditions is None:
            max_conditions = CARD_CONDITIONS if self.is_card else RULE_CONDITIONS
        if self.n_local == "auto":
            n_local = 0 if self.refine else USUAL_LOCAL
        else:
            n_local = pool.n_real if self.n_local is None else whole_number("n_local", self.n_local, 1)
        return replace(
            self,
            max_rules=whole_number("max_rules", max_rules, 1, MAX_RULES),
            max_conditions=whole_number("max_conditions", max_conditions, 1, MAX_CONDITIONS),
            combine=choice(f"combine, for {pool.scale.task},", combine, ways),
            class_weight=_class_weight(self.class_weight, pool.scale),
            refine=bool(self.refine),
            n_local=n_local,
            rules=[] if self.rules is None else _given(self.rules),
        )

    def _check_card(self, scale: OutcomeScale) -> None:
        if not scale.has_order:
            raise EERMError(
                f"a card has one total, so it needs two classes, ranks or numbers; these decisions are "
                f"{len(scale.classes)} classes. If they have an order, pass order=[lowest, ..., highest]."
            )
        if not self.refine or self.n_local != "auto" or self.rules is not None:
            raise EERMError("a card is not made from local rules, so leave out refine, n_local and rules.")

    def weights(self, pool: Pool) -> Floats | None:
        return class_weights(self.class_weight, pool)

    def brief(self, material: Material) -> Brief:
        weights = partial(class_weights, self.class_weight)
        return Brief(
            material.pool, material.large, material.observations, self.max_rules, self.max_conditions, weights
        )


def class_weights(class_weight: ClassWeight, pool: Pool) -> Floats | None:
    """The weight of each of the pool's classes."""
    if isinstance(class_weight, Mapping):
        return np.array([class_weight.get(outcome, 1.0) for outcome in pool.scale.outcomes])
    if class_weight is None:
        return None
    # A class that only copies have is as heavy as the commonest, and so counts for little.
    counts = np.bincount(pool.labels[: pool.n_real], minlength=len(pool.scale.outcomes))
    return 1 / np.where(counts, counts, counts.max())


def _class_weight(given: Any, scale: OutcomeScale) -> ClassWeight:
    if given is None:
        return None
    if not scale.classes:
        raise EERMError("class_weight is for classes, and these decisions are numbers.")
    if not isinstance(given, Mapping):
        return choice("class_weight, unless it maps outcomes to weights,", given, ["balanced"])
    weights = {
        scale.outcomes[scale.number(outcome)]: number(f"class_weight[{outcome!r}]", weight, 0)
        for outcome, weight in given.items()
    }
    if not all(weights.values()):
        raise EERMError(f"every class_weight must be above 0; got {given!r}.")
    return weights


def _given(rules: Iterable[Rule | str] | str) -> list[Rule]:
    lines = [line for line in rules.splitlines() if line.strip()] if isinstance(rules, str) else list(rules)
    whole_number("the number of rules given", len(lines), 1, MAX_LOCAL)
    given = [as_rule(line) for line in lines]
    for rule in given:
        if rule.outcome is None:
            raise EERMError(f"the rule '{rule}' has no outcome; end it with '-> outcome'.")
    return given
