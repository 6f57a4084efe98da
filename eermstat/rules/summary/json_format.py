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
from eermstat.inputs.state import State
from eermstat.rules.language.tokens import RuleError
from eermstat.rules.language.wording import Wording
from eermstat.rules.spaces.concepts import Concepts
from eermstat.rules.spaces.image_reader import Embed
from eermstat.rules.spaces.stored import restored_reader
from eermstat.rules.summary.dendrogram import Dendrogram
from eermstat.rules.summary.fidelity import CLASS_COLUMNS
from eermstat.rules.summary.json_fields import (
    MAX_ALTERNATIVES,
    SCALAR,
    check_parts,
    read_field,
    read_list,
    read_number,
    read_numbers,
    read_rules,
    read_table,
)
from eermstat.rules.summary.migrations import VERSIONS, as_stored, kept_meaning
from eermstat.rules.summary.rule_set import RuleSet

FORMAT = "eermstat.rules"
MAX_CHARACTERS = 10_000_000
COUNTS = ("n_local", "queries", "n_rows", "n_held_out")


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
        "cutoffs": None if summary.cutoffs is None else [list(pair) for pair in summary.cutoffs.items()],
        "per_point": None if summary.per_point is None else float(summary.per_point),
        "recurrence": list(summary.recurrence),
        "held_out_fidelity": _cell(summary.held_out_fidelity),
        "improvement_interval": [_cell(end) for end in summary.improvement_interval],
        "measures": _columns(summary.measures),
        "class_fidelity": _columns(summary.class_fidelity),
        "totals": _columns(summary.totals),
        "card_fidelity": _cell(summary.card_fidelity),
    }


def _state(summary: RuleSet) -> State:
    weights = summary.class_weight
    rules = [rule for owner in (summary, *summary.alternatives) for rule in owner.rules]
    rules += summary.dendrogram.rules if summary.dendrogram else []
    return {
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
        **kept_meaning(rules),
        "model_name": summary.model_name,
        "labels": dict(summary.wording.labels),
        "outcomes": [list(pair) for pair in summary.wording.outcomes.items()],
        "changes": summary.changes,
        "near_cutoff": summary.near_cutoff,
        "score_card": None if summary.score_card is None else _state(summary.score_card),
        "score_unit": summary.score_unit,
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


def write(summary: RuleSet) -> str:
    state = _state(summary)
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in state.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _dendrogram(state: Any) -> Dendrogram:
    rules = read_rules(state)
    merges = read_table(state, "merges").reindex(columns=["left", "right", "distance"]).to_numpy(dtype=float)
    made = np.arange(len(rules) - len(merges), len(rules))[:, None]
    children = merges[:, :2]
    if not ((children >= 0) & (children < made)).all() or len(np.unique(children // 1)) < children.size:
        raise RuleError("the dendrogram's merges do not form trees.")
    return Dendrogram(rules, merges, read_table(state, "measures", len(rules)), read_table(state, "cuts"))


def _classes(state: Any) -> pd.DataFrame:
    table = read_table(state, "class_fidelity")
    if len(table.columns) and list(table) != CLASS_COLUMNS:
        raise RuleError(f"the table 'class_fidelity' must have the columns {CLASS_COLUMNS}.")
    return table


def _counts(state: State, name: str, least: int) -> dict[str, int] | None:
    """Only a comparison of two models has these."""
    if state.get(name) is None:
        return None
    counts = {kind: read_field(state[name], kind, int) for kind in read_field(state, name, dict)}
    if min(counts.values(), default=-1) < least:
        raise RuleError(f"the field {name!r} must hold counts of at least {least}.")
    return counts


def _pairs(state: Any, name: str) -> dict[Any, Any]:
    """A mapping whose keys need not be text."""
    pairs = [read_list({name: pair}, name, *SCALAR) for pair in read_list(state, name, list)]
    if any(len(pair) != 2 for pair in pairs):
        raise RuleError(f"the field {name!r} must list pairs.")
    return dict(pairs)


def _restore_own(state: Any, whole: State) -> RuleSet:
    rules = as_stored(read_rules(state), whole)
    limits = read_field(state, "limits", list, type(None))
    cutoffs = read_field(state, "cutoffs", list, type(None))
    totals = read_table(state, "totals")
    if len(totals.columns) and list(totals)[:2] != ["total", "n"]:
        raise RuleError("the table 'totals' must start with the columns 'total' and 'n'.")
    return RuleSet(
        rules,
        read_field(state, "default", *SCALAR),
        read_field(whole, "task", str),
        read_list(whole, "levels", *SCALAR),
        combine=read_field(whole, "combine", str),
        limits=None if limits is None else read_numbers(state, "limits", 2),
        cutoffs=None if cutoffs is None else _pairs(state, "cutoffs"),
        per_point=read_field(state, "per_point", float, int, type(None)),
        totals=totals,
        card_fidelity=read_number(state, "card_fidelity"),
        recurrence=list(read_numbers(state, "recurrence", 0, len(rules))),
        held_out_fidelity=read_number(state, "held_out_fidelity"),
        improvement_interval=read_numbers(state, "improvement_interval", 2),
        measures=read_table(state, "measures", len(rules)).rename(lambda position: position + 1),
        class_fidelity=_classes(state),
    )


def _restore(state: Any, concepts: Concepts | None, embed: Embed | None) -> RuleSet:
    if read_field(state, "format", str) != FORMAT:
        raise RuleError(f"its format is not {FORMAT!r}.")
    state = VERSIONS.read(state)
    summary = _restore_own(state, state)
    others = read_list(state, "alternatives", dict)
    if len(others) > MAX_ALTERNATIVES:
        raise RuleError(f"it has {len(others)} alternatives, and the limit is {MAX_ALTERNATIVES}.")
    check_parts([text for other in others for text in read_list(other, "rules", str)])
    alternatives = [_restore_own(other, state) for other in others]
    frontier = read_table(state, "frontier")
    if alternatives and list(frontier.get("rules", ())) != [len(other) for other in alternatives]:
        raise RuleError("its alternatives are not those of its frontier.")
    weights = read_field(state, "class_weight", str, list, type(None))
    tree = read_field(state, "dendrogram", dict, type(None))
    card = read_field(state, "score_card", dict, type(None))
    if card is not None and card.get("score_card") is not None:
        raise RuleError("its card of scores has one of its own.")
    if isinstance(weights, list):
        weights = dict(zip(summary.levels, read_numbers(state, "class_weight", len(summary.levels))))
    return replace(
        summary,
        baseline=read_number(state, "baseline"),
        class_weight=weights,
        refined=read_field(state, "refined", bool),
        wording=Wording.of(read_field(state, "labels", dict), _pairs(state, "outcomes"), [], summary.levels),
        model_name=read_field(state, "model_name", str, type(None)),
        changes=_counts(state, "changes", 1),
        near_cutoff=_counts(state, "near_cutoff", 0),
        score_card=None if card is None else _restore(card, concepts, embed),
        score_unit=read_field(state, "score_unit", str, type(None)),
        columns=read_list(state, "columns", str),
        frontier=frontier,
        alternatives=alternatives,
        dendrogram=None if tree is None else _dendrogram(tree),
        reader=restored_reader(read_field(state, "reader", dict, type(None)), concepts, embed),
        **{name: read_field(state, name, int) for name in COUNTS},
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
