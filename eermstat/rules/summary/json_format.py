"""A summary as versioned plain state: its JSON, which is also what a pickle holds."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import plain_scalar
from eermstat.inputs.state import State, StateFormat
from eermstat.rules.language.cells import TEXT
from eermstat.rules.language.conditions import Has
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.language.tokens import RuleError
from eermstat.rules.rule import Rule, parse
from eermstat.rules.spaces.concepts import Concepts
from eermstat.rules.spaces.image_reader import Embed
from eermstat.rules.spaces.stored import restored_reader
from eermstat.rules.summary.dendrogram import Dendrogram
from eermstat.rules.summary.fidelity import CLASS_COLUMNS
from eermstat.rules.summary.rule_set import RuleSet

FORMAT = "eermstat.rules"
MAX_CHARACTERS = 10_000_000
MAX_RULES = 20_000
MAX_PARTS = 100_000
MAX_ALTERNATIVES = 200
COUNTS = ("n_local", "queries", "n_rows", "n_held_out")
MAX_COLUMNS = 50
NUMBER = (float, int, type(None))  # null stands for NaN
SCALAR = (str, bool, int, float)


def _cell(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else plain_scalar(value)


def _columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    return {name: [_cell(value) for value in table[name].tolist()] for name in table}


def _own(summary: RuleSet) -> State:
    """The fields in which the summaries of one frontier differ."""
    return {
        "default": summary.default,
        "rules": [str(rule) for rule in summary.rules],
        "limits": summary.limits and [float(end) for end in summary.limits],
        "recurrence": list(summary.recurrence),
        "held_out_fidelity": _cell(summary.held_out_fidelity),
        "improvement_interval": [_cell(end) for end in summary.improvement_interval],
        "measures": _columns(summary.measures),
        "class_fidelity": _columns(summary.class_fidelity),
    }


def write(summary: RuleSet) -> str:
    weights = summary.class_weight
    owners = filter(None, [summary.dendrogram])
    rules = [rule for owner in (summary, *summary.alternatives, *owners) for rule in owner.rules]
    state = {
        "format": FORMAT,
        "version": VERSIONS.version,
        "task": summary.task,
        "levels": summary.levels,
        "combine": summary.combine,
        **_own(summary),
        "baseline": _cell(summary.baseline),
        "class_weight": [weights.get(level, 1.0) for level in summary.levels]
        if isinstance(weights, Mapping)
        else weights,
        "refined": summary.refined,
        "marks_split_words": summary.marks_split_words,
        "model_name": summary.model_name,
        "changes": summary.changes,
        "columns": list(summary.columns),
        "reader": summary.reader and summary.reader.state(c for rule in rules for c in rule.conditions),
        **{name: getattr(summary, name) for name in COUNTS},
        "frontier": _columns(summary.frontier),
        "alternatives": [_own(summary.at(len(alternative))) for alternative in summary.alternatives],
        "dendrogram": (tree := summary.dendrogram)
        and {
            "rules": [str(rule) for rule in tree.rules],
            "merges": _columns(pd.DataFrame(tree.merges, columns=["left", "right", "distance"])),
            "measures": _columns(tree.measures),
            "cuts": _columns(tree.cuts),
        },
    }
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in state.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _is(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) in kinds and (type(value) is not int or abs(value) < 2**64)


def _field(state: Any, name: str, *kinds: type) -> Any:
    if not isinstance(state, dict) or name not in state or not _is(state[name], kinds):
        raise RuleError(f"the field {name!r} is absent, or is no {' or '.join(k.__name__ for k in kinds)}.")
    return state[name]


def _list(state: Any, name: str, *kinds: type) -> list[Any]:
    values = _field(state, name, list)
    if len(values) > MAX_RULES or not all(_is(value, kinds) for value in values):
        raise RuleError(f"the field {name!r} must list at most {MAX_RULES} plain values of the right type.")
    return values


def _check_parts(texts: list[str]) -> None:
    if sum(map("".join(texts).count, ("and", "&", ",", "+", "-"))) > MAX_PARTS:
        raise RuleError(f"its rules have more than {MAX_PARTS} conditions, levels and terms.")


def _rules(state: Any) -> list[Rule]:
    _check_parts(texts := _list(state, "rules", str))
    return [parse(text) for text in texts]


def _table(state: Any, name: str, rows: int | None = None) -> pd.DataFrame:
    stored = _field(state, name, dict)
    if len(stored) > MAX_COLUMNS:
        raise RuleError(f"the table {name!r} has {len(stored)} columns, and the limit is {MAX_COLUMNS}.")
    numeric = (bool, int, float, type(None))
    columns = {key: _list(stored, key, *(SCALAR if key == "outcome" else numeric)) for key in stored}
    lengths = {len(column) for column in columns.values()}
    if len(lengths | (set() if rows is None else {rows})) > 1:
        raise RuleError(f"the columns of the table {name!r} have the wrong lengths.")
    return pd.DataFrame({k: [np.nan if v is None else v for v in column] for k, column in columns.items()})


def _dendrogram(state: Any) -> Dendrogram:
    rules = _rules(state)
    merges = _table(state, "merges").reindex(columns=["left", "right", "distance"]).to_numpy(dtype=float)
    made = np.arange(len(rules) - len(merges), len(rules))[:, None]
    children = merges[:, :2]
    if not ((children >= 0) & (children < made)).all() or len(np.unique(children // 1)) < children.size:
        raise RuleError("the dendrogram's merges do not form trees.")
    return Dendrogram(rules, merges, _table(state, "measures", len(rules)), _table(state, "cuts"))


def _numbers(state: Any, name: str, *lengths: int) -> tuple[Any, ...]:
    values = _list(state, name, *NUMBER)
    if len(values) not in lengths:
        raise RuleError(f"the field {name!r} has the wrong length.")
    return tuple(np.array(values, float).tolist())


def _number(state: Any, name: str) -> float:
    return float(np.array(_field(state, name, *NUMBER), float))


def _classes(state: Any) -> pd.DataFrame:
    table = _table(state, "class_fidelity")
    if len(table.columns) and list(table) != CLASS_COLUMNS:
        raise RuleError(f"the table 'class_fidelity' must have the columns {CLASS_COLUMNS}.")
    return table


def _changes(state: State) -> dict[str, int] | None:
    """Only a comparison of two models has them."""
    if state.get("changes") is None:
        return None
    changes = {kind: _field(state["changes"], kind, int) for kind in _field(state, "changes", dict)}
    if min(changes.values(), default=0) < 1:
        raise RuleError("the field 'changes' must hold positive counts.")
    return changes


def _restore_own(state: Any, whole: State) -> RuleSet:
    rules, limits = _rules(state), _field(state, "limits", list, type(None))
    return RuleSet(
        rules,
        _field(state, "default", *SCALAR),
        _field(whole, "task", str),
        _list(whole, "levels", *SCALAR),
        combine=_field(whole, "combine", str),
        limits=None if limits is None else _numbers(state, "limits", 2),
        recurrence=list(_numbers(state, "recurrence", 0, len(rules))),
        held_out_fidelity=_number(state, "held_out_fidelity"),
        improvement_interval=_numbers(state, "improvement_interval", 2),
        measures=_table(state, "measures", len(rules)).rename(lambda position: position + 1),
        class_fidelity=_classes(state),
    )


def _from_version_1(state: State) -> State:
    """Rules voted or added up, and a combining mark ended a word.

    A constant's fidelity follows from the held-out rows of each class.
    """
    rules = _rules(state)
    adds = any(isinstance(rule.outcome, Effect) for rule in rules)
    textual = any(isinstance(condition, Has) for rule in rules for condition in rule.conditions)
    counts, baseline = _table(state, "class_fidelity").get("n"), None
    if _field(state, "n_held_out", int) and state.get("task") == "regression":
        baseline = 0.0
    elif counts is not None and counts.sum() > 0:
        apart = np.abs(np.arange(len(counts)) - np.arange(len(counts))[:, None])
        best = (apart @ counts).min() if state.get("task") == "ordinal" else counts.max()
        baseline = float(best / counts.sum())
    unknown = {"limits": None, "class_weight": None, "model_name": None, "improvement_interval": [None, None]}
    empty: State = {"recurrence": [], "columns": [], "alternatives": []}
    return (
        state
        | unknown
        | empty
        | {
            "combine": "sum" if adds else "vote",
            "baseline": baseline,
            "refined": True,
            "marks_split_words": textual,
        }
    )


def _from_version_2(state: State) -> State:
    """No reader was stored. Rules were about texts if they tested the words of the column "text"."""
    owners = [state, *_list(state, "alternatives", dict)[:MAX_ALTERNATIVES]]
    _check_parts([text for owner in owners for text in _list(owner, "rules", str)])
    conditions = (c for owner in owners for rule in _rules(owner) for c in rule.conditions)
    textual = any(isinstance(c, Has) and c.column == TEXT for c in conditions)
    return state | {"reader": {"kind": "text"} if textual else None}


VERSIONS = StateFormat("rule summary", (_from_version_1, _from_version_2))


def _restore(state: Any, concepts: Concepts | None, embed: Embed | None) -> RuleSet:
    if _field(state, "format", str) != FORMAT:
        raise RuleError(f"its format is not {FORMAT!r}.")
    state = VERSIONS.read(state)
    summary, others = _restore_own(state, state), _list(state, "alternatives", dict)
    if len(others) > MAX_ALTERNATIVES:
        raise RuleError(f"it has {len(others)} alternatives, and the limit is {MAX_ALTERNATIVES}.")
    _check_parts([text for other in others for text in _list(other, "rules", str)])
    alternatives = [_restore_own(other, state) for other in others]
    frontier = _table(state, "frontier")
    if alternatives and list(frontier.get("rules", ())) != [len(other) for other in alternatives]:
        raise RuleError("its alternatives are not those of its frontier.")
    weights, tree = (
        _field(state, "class_weight", str, list, type(None)),
        _field(state, "dendrogram", dict, type(None)),
    )
    if isinstance(weights, list):
        weights = dict(zip(summary.levels, _numbers(state, "class_weight", len(summary.levels))))
    return replace(
        summary,
        baseline=_number(state, "baseline"),
        class_weight=weights,
        refined=_field(state, "refined", bool),
        marks_split_words=_field(state, "marks_split_words", bool),
        model_name=_field(state, "model_name", str, type(None)),
        changes=_changes(state),
        columns=_list(state, "columns", str),
        frontier=frontier,
        alternatives=alternatives,
        dendrogram=None if tree is None else _dendrogram(tree),
        reader=restored_reader(_field(state, "reader", dict, type(None)), concepts, embed),
        **{name: _field(state, name, int) for name in COUNTS},
    )


def read(text: str | bytes, concepts: Concepts | None, embed: Embed | None) -> RuleSet:
    if not isinstance(text, str | bytes):
        raise RuleError(f"from_json takes the JSON text itself, but got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise RuleError(f"the JSON has {len(text)} characters, and the limit is {MAX_CHARACTERS}.")
    try:
        return _restore(json.loads(text), concepts, embed)
    except RecursionError:
        raise RuleError("this is no rule summary: the JSON is nested too deeply.") from None
    except (EERMError, ValueError, OverflowError) as error:
        raise RuleError(f"this is no rule summary: {error}") from None
