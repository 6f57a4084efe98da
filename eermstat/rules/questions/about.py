"""Which of a summary's rules can apply to a population, and how they do within it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.rules.causal.arguments import names
from eermstat.rules.language.cells import Cells
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.typos import check_labels, check_outcome
from eermstat.rules.logic.implication import entails, satisfiable
from eermstat.rules.questions.evidence import gather
from eermstat.rules.questions.why import numbered
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.summary.fidelity import describe_all
from eermstat.rules.summary.rule_set import RuleSet


def _check_population(asked: Rule, summary: RuleSet, cells: Cells) -> None:
    """A level must be among the rows or the summary's own. Without those, only a near miss is a typo."""
    for condition in asked.conditions:
        for name, levels in condition.named_levels.items():
            column = cells.column(name)
            own = summary.data is not None and name in names(summary.data)
            if own:
                theirs = Cells(summary.data)
                levels = tuple(level for level in levels if not theirs.among(name, [level]).any())
            strict = own and not pd.api.types.is_numeric_dtype(column)
            check_labels(levels, column, f"the levels of {name!r}", strict)


def _applicability(summary: RuleSet, given: tuple[Condition, ...]) -> Iterator[tuple[int, str, str]]:
    """Each rule that can have a say for rows that meet ``given``: whether for all or some, and provided what."""
    rivals: list[Rule] = []  # the rules so far that can apply, and that then shut out the default
    for number, rule in enumerate(summary.rules, 1):
        both = [*given, *rule.conditions]
        above = (
            [r for r in rivals if satisfiable([*both, *r.conditions])]
            if summary.combination.is_ordered
            else []
        )
        if satisfiable(both) and not any(entails(both, r.conditions) for r in above):
            rest = [str(c) for c in rule.conditions if not entails(given, [c])]
            rest += ["no rule above applies"] if above else []
            yield number, "some" if rest else "all", " and ".join(rest)
            rivals += [] if isinstance(rule.outcome, Effect) else [rule]
    if not any(entails(given, rule.conditions) for rule in rivals):
        yield (0, "some", "no rule applies") if rivals else (0, "all", "")


def about(summary: RuleSet, population: Rule | str, data: Any, decisions: Any) -> pd.DataFrame:
    asked = as_rule(population)
    if not satisfiable(asked.conditions):
        raise EERMError(f"no row can meet '{asked.premise}'.")
    if summary.levels:
        check_outcome(asked.outcome, pd.Series(summary.levels, dtype=object), strict=summary.n_rows > 0)
    rules = [Rule((), summary.default), *summary.combination.claims()]
    found = [
        line
        for line in _applicability(summary, asked.conditions)
        if asked.outcome in (None, rules[line[0]].outcome)
    ]
    numbers = [number for number, _, _ in found]
    table = (
        numbered(summary)
        .loc[numbers]
        .assign(applies_to=[f[1] for f in found], provided=[f[2] for f in found])
    )
    if data is None and summary.data is None:
        return table
    evidence = gather(summary, data, decisions)
    _check_population(asked, summary, evidence.cells)
    members = asked.holds(evidence.cells)
    reach = summary.combination.reach(evidence.cells)
    taken = [rows for rule, rows in zip(summary.rules, reach) if not isinstance(rule.outcome, Effect)]
    reach.insert(0, ~np.any([~members, *taken], axis=0))
    decided = evidence.decisions[members]
    covers = (reach[number][members] for number in numbers)
    measures = describe_all([rules[number] for number in numbers], covers, decided, summary.task)
    table = table.join(measures.set_axis(numbers))
    return table.sort_values("n", ascending=False, kind="stable") if numbers else table
