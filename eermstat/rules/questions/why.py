"""Which of a summary's rules bear on a row, and the part that each plays in its prediction."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.arguments import whole_number
from eermstat.rules.blackbox.black_box import BlackBoxError
from eermstat.rules.causal.arguments import names
from eermstat.rules.language.cells import Cells
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.spelling import spell_cell, spell_name
from eermstat.rules.questions.evidence import inputs_of
from eermstat.rules.summary.fidelity import listing
from eermstat.rules.summary.rule_set import RuleSet

NEAREST = 3  # rules that a row misses, shown where it meets none


def numbered(summary: RuleSet) -> pd.DataFrame:
    """The rules by their numbers, and the default as number 0."""
    table = listing([*summary.rules, Clause((), summary.combination.start)]).drop(columns="size")
    table = table.set_axis([*range(1, len(summary) + 1), 0])
    table.loc[0, "rule"] = summary.combination.fallback
    if "weight" in table:
        table.loc[0, "weight"] = np.nan
    return table


def _roles(
    summary: RuleSet, unmet: dict[int, list[Condition]], prediction: Any, nearest: int | None
) -> dict[int, str]:
    """For one row, by the rules' numbers: first those that make the prediction, and last the nearest misses."""
    outcomes = {number: rule.outcome for number, rule in enumerate(summary.rules, 1)}
    met = [number for number in outcomes if not unmet[number]]
    if summary.combination.is_ordered:
        roles = dict.fromkeys(met, "not reached") | dict.fromkeys(met[:1], "decides")
        # A rule further down could not prevail.
        rivals = list(outcomes)[: met[0] - 1] if met else list(outcomes)
    else:
        roles = {n: "adds" if isinstance(outcomes[n], Effect) else "decides" for n in met}
        losers = [n for n in met if roles[n] == "decides" and outcomes[n] != prediction]
        roles = {n: role for n, role in roles.items() if n not in losers} | dict.fromkeys(losers, "outvoted")
        rivals = list(outcomes)
    if "decides" not in roles.values():
        roles = {0: "base" if summary.combination.fallback == "always" else "decides", **roles}
    missed = sorted(
        (n for n in rivals if unmet[n] and outcomes[n] != prediction), key=lambda n: len(unmet[n])
    )
    return roles | dict.fromkeys(missed[: (0 if met else NEAREST) if nearest is None else nearest], "not met")


def _lines(summary: RuleSet, cells: Cells, nearest: int | None) -> Iterator[tuple[Any, ...]]:
    rules = dict(enumerate(summary.rules, 1))
    holds = {c: c.holds(cells) for rule in summary.rules for c in rule.conditions}
    read = {n: names(name for c in r.conditions if c.tabular for name in c.columns) for n, r in rules.items()}
    values = {name: cells.column(name).array for shown in read.values() for name in shown}
    for row, prediction in enumerate(summary.predict(cells)):
        unmet = {n: [c for c in rule.conditions if not holds[c][row]] for n, rule in rules.items()}
        for number, role in _roles(summary, unmet, prediction, nearest).items():
            own = (f"{spell_name(name)} = {spell_cell(values[name][row])}" for name in read.get(number, ()))
            yield row, number, role, ", ".join(own), " and ".join(map(str, unmet.get(number, ()))), prediction


def _decisions(summary: RuleSet, rows: Any, cells: Cells) -> np.ndarray | None:
    """The black box's own decisions, if it can be asked. They are blank where it cannot take the rows."""
    if summary.black_box is None or summary.data is None:
        return None
    if summary.reader is not None:
        if isinstance(rows, Cells) or summary.reader.is_read(rows):
            return None
        return summary.black_box(summary.reader.listed(rows)[0]).to_numpy()
    if not set(names(summary.data)) <= set(names(cells.frame)):
        return None
    with suppress(DataError, BlackBoxError):
        return summary.black_box(inputs_of(summary, cells).frame).to_numpy()
    return np.full(len(cells), None)


def why(summary: RuleSet, rows: Any, nearest: int | None) -> pd.DataFrame:
    rows = rows if summary.reader is None or isinstance(rows, Cells) else summary.reader.several(rows)
    cells = summary.read(rows)
    nearest = None if nearest is None else whole_number("nearest", nearest, 0)
    if not len(cells):
        raise DataError("why needs at least one row.")
    lines = pd.DataFrame(
        _lines(summary, cells, nearest), columns=["row", "number", "role", "values", "unmet", "prediction"]
    )
    places = lines.pop("row").to_numpy()
    numbers = lines.pop("number").to_numpy()
    measures = summary.measures.filter(["coverage", "confidence", "mean"]).reindex(numbers)
    parts = [
        numbered(summary).loc[numbers],
        lines.drop(columns="prediction"),
        measures,
        lines[["prediction"]],
    ]
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if summary.combine == "points":
        table.insert(len(table.columns) - 1, "total", summary.points(cells).to_numpy()[places])
    if (decisions := _decisions(summary, rows, cells)) is not None:
        table["black_box"] = decisions[places]
    if len(cells) == 1:
        return table.set_axis(numbers)
    return table.set_axis(
        pd.MultiIndex.from_arrays([cells.frame.index[places], numbers], names=["row", "number"])
    )
