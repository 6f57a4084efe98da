"""Which of a summary's rules bear on one row, or on a population."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import whole_number
from eermstat.rules.blackbox.black_box import BlackBoxError
from eermstat.rules.causal.arguments import columns_of, names
from eermstat.rules.language.cells import Cells
from eermstat.rules.language.conditions import Condition, Has, Levels
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.spelling import spell_level, spell_name
from eermstat.rules.language.typos import check_labels, check_outcome
from eermstat.rules.logic.implication import entails, satisfiable
from eermstat.rules.questions.evidence import gather, inputs_of
from eermstat.rules.rule import Rule, as_rule
from eermstat.rules.summary.fidelity import describe, listing
from eermstat.rules.summary.rule_set import RuleSet

NEAREST = 3


def _listing(summary: RuleSet) -> pd.DataFrame:
    """The rules by their numbers, and the default as number 0."""
    table = listing([*summary.rules, Rule((), summary.default)]).drop(columns="size")
    table = table.set_axis([*range(1, len(summary) + 1), 0])
    table.loc[0, "rule"] = (
        "always" if any(isinstance(r.outcome, Effect) for r in summary.rules) else "otherwise"
    )
    if "weight" in table:
        table.loc[0, "weight"] = np.nan
    return table


def _values(conditions: tuple[Condition, ...], row: Cells) -> str:
    read = columns_of([Rule(tuple(c for c in conditions if not isinstance(c, Has)))])
    spelt = ["missing" if row.missing(name)[0] else spell_level(row.codes(name)[1][0]) for name in read]
    return ", ".join(f"{spell_name(name)} = {value}" for name, value in zip(read, spelt))


def why(summary: RuleSet, row: Any, nearest: int | None) -> pd.DataFrame:
    cells = summary.read(row if summary.reader is None else [row])
    if len(cells) != 1:
        raise EERMError(f"why takes one row, but got {len(cells)}.")
    prediction = summary.predict(cells).iloc[0]
    unmet = {
        i: [c for c in rule.conditions if not c.holds(cells)[0]] for i, rule in enumerate(summary.rules, 1)
    }
    roles = {
        i: "adds"
        if isinstance(rule.outcome, Effect)
        else "decides"
        if rule.outcome == prediction
        else "outvoted"
        for i, rule in enumerate(summary.rules, 1)
        if not unmet[i]
    }
    wanted = NEAREST * (not roles) if nearest is None else whole_number("nearest", nearest, 0)
    roles = dict(sorted(roles.items(), key=lambda item: item[1] == "outvoted"))
    if "decides" not in roles.values():
        roles = {0: "base" if summary.task == "regression" else "decides", **roles}
    missed = [i for i, rule in enumerate(summary.rules, 1) if unmet[i] and rule.outcome != prediction]
    roles |= dict.fromkeys(sorted(missed, key=lambda i: len(unmet[i]))[:wanted], "not met")

    table = _listing(summary).loc[list(roles)].assign(role=list(roles.values()))
    table["values"] = [_values(summary.rules[i - 1].conditions, cells) if i else "" for i in roles]
    table["unmet"] = [" and ".join(map(str, unmet.get(i, ()))) for i in roles]
    table = table.join(summary.measures.filter(["coverage", "confidence", "mean"])).assign(
        prediction=prediction
    )
    if summary.black_box is not None and summary.data is not None:
        if summary.reader is not None:
            table["black_box"] = summary.black_box([row]).iloc[0]
        elif set(names(summary.data)) <= set(names(cells.frame)):
            table["black_box"] = None
            with suppress(DataError, BlackBoxError):  # the rules can answer for rows that it cannot take
                table["black_box"] = summary.black_box(inputs_of(summary, cells).frame).iloc[0]
    return table


def _check_population(asked: Rule, summary: RuleSet, cells: Cells) -> None:
    """A level must be among the rows or the summary's own. Without those, only a near miss is a slip."""
    for condition in asked.conditions:
        if isinstance(condition, Levels):
            name = condition.column
            column = cells.column(name)
            own = summary.data is not None and name in names(summary.data)
            levels = condition.levels
            if own:
                theirs = Cells(summary.data)
                levels = tuple(level for level in levels if not theirs.among(name, [level]).any())
            strict = own and not pd.api.types.is_numeric_dtype(column)
            check_labels(levels, column, f"the levels of {name!r}", strict)


def about(summary: RuleSet, population: Rule | str, data: Any, decisions: Any) -> pd.DataFrame:
    asked = as_rule(population)
    given = asked.conditions
    if not satisfiable(given):
        raise EERMError(f"no row can meet '{asked.premise}'.")
    if summary.levels:
        check_outcome(asked.outcome, pd.Series(summary.levels, dtype=object), strict=summary.n_rows > 0)
    rules = {
        i: rule
        for i, rule in enumerate(summary.rules, 1)
        if asked.outcome in (None, rule.outcome) and satisfiable([*given, *rule.conditions])
    }
    remaining = {i: [c for c in rule.conditions if not entails(given, [c])] for i, rule in rules.items()}
    rows: dict[int, dict[str, Any]] = {
        i: {"applies_to": "some" if rest else "all", "provided": " and ".join(map(str, rest))}
        for i, rest in remaining.items()
    }
    voters = [rule for rule in summary.rules if not isinstance(rule.outcome, Effect)]
    if asked.outcome in (None, summary.default) and not any(entails(given, r.conditions) for r in voters):
        contested = any(satisfiable([*given, *rule.conditions]) for rule in voters)
        rows[0] = {"applies_to": "some" if contested else "all", "provided": "no rule applies" * contested}
    if data is not None or summary.data is not None:
        evidence = gather(summary, data, decisions)
        _check_population(asked, summary, evidence.cells)
        members = asked.holds(evidence.cells)
        covers = {i: rule.holds(evidence.cells) for i, rule in rules.items()}
        covers[0] = np.all([members, *(~rule.holds(evidence.cells) for rule in voters)], axis=0)
        for i, found in rows.items():
            rule = rules.get(i, Rule((), summary.default))
            found |= describe(rule, covers[i][members], evidence.decisions[members], summary.task)
    answers = pd.DataFrame(list(rows.values()), index=list(rows))
    table = _listing(summary).loc[list(rows)].join(answers)
    return table.sort_values("n", ascending=False, kind="stable") if "n" in table else table
