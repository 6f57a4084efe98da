"""A summary as versioned plain state: its JSON, which is also what a pickle holds."""

import json
import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.levels import plain_scalar
from eermstat.inputs.state import StateFormat
from eermstat.rules.blackbox.concept_space import Concepts, concept_frame
from eermstat.rules.language.cells import TEXT
from eermstat.rules.language.conditions import Has
from eermstat.rules.language.tokens import RuleError
from eermstat.rules.rule import Rule, parse
from eermstat.rules.summary.dendrogram import Dendrogram
from eermstat.rules.summary.rule_set import RuleSet

FORMAT = "eermstat.rules"
VERSIONS = StateFormat("rule summary")
MAX_CHARACTERS = 10_000_000
MAX_RULES = 20_000
MAX_PARTS = 100_000
COUNTS = ("n_local", "queries", "n_rows", "n_held_out")
TABLES = ("measures", "class_fidelity", "frontier")
SCALAR = (str, bool, int, float)


def _cell(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else plain_scalar(value)


def _columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    return {name: [_cell(value) for value in table[name].tolist()] for name in table}


def write(summary: RuleSet) -> str:
    state = {
        "format": FORMAT,
        "version": VERSIONS.version,
        "task": summary.task,
        "levels": summary.levels,
        "default": summary.default,
        "rules": [str(rule) for rule in summary.rules],
        "held_out_fidelity": _cell(summary.held_out_fidelity),
        **{name: getattr(summary, name) for name in COUNTS},
        **{name: _columns(getattr(summary, name)) for name in TABLES},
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


def _rules(state: Any) -> list[Rule]:
    texts = _list(state, "rules", str)
    if sum(map("".join(texts).count, ("and", "&", ",", "+", "-"))) > MAX_PARTS:
        raise RuleError(f"its rules have more than {MAX_PARTS} conditions, levels and terms.")
    return [parse(text) for text in texts]


def _table(state: Any, name: str, rows: int | None = None) -> pd.DataFrame:
    stored = _field(state, name, dict)
    if len(stored) > 50:
        raise RuleError(f"the table {name!r} has {len(stored)} columns, and the limit is 50.")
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


def _restore(state: Any, concepts: Concepts | None) -> RuleSet:
    if _field(state, "format", str) != FORMAT:
        raise RuleError(f"its format is not {FORMAT!r}.")
    state = VERSIONS.read(state)
    default, task = _field(state, "default", *SCALAR), _field(state, "task", str)
    rules, levels = _rules(state), _list(state, "levels", *SCALAR)
    fidelity = _field(state, "held_out_fidelity", float, int, type(None))
    tree = _field(state, "dendrogram", dict, type(None))
    textual = any(isinstance(c, Has) and c.column == TEXT for rule in rules for c in rule.conditions)
    return RuleSet(
        rules,
        default,
        task,
        levels,
        held_out_fidelity=np.nan if fidelity is None else float(fidelity),
        measures=_table(state, "measures", len(rules)).rename(lambda position: position + 1),
        class_fidelity=_table(state, "class_fidelity"),
        frontier=_table(state, "frontier"),
        dendrogram=None if tree is None else _dendrogram(tree),
        reader=partial(concept_frame, concepts) if concepts or textual else None,
        **{name: _field(state, name, int) for name in COUNTS},
    )


def read(text: str | bytes, concepts: Concepts | None) -> RuleSet:
    if not isinstance(text, str | bytes):
        raise RuleError(f"from_json takes the JSON text itself, but got {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise RuleError(f"the JSON has {len(text)} characters, and the limit is {MAX_CHARACTERS}.")
    try:
        return _restore(json.loads(text), concepts)
    except RecursionError:
        raise RuleError("this is no rule summary: the JSON is nested too deeply.") from None
    except (EERMError, ValueError, OverflowError) as error:
        raise RuleError(f"this is no rule summary: {error}") from None
