"""What summaries that earlier releases stored need, to open and to predict as they did."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eermstat.inputs.state import State, StateFormat
from eermstat.inputs.words import MARK
from eermstat.rules.language.cells import TEXT, Cells, Mask
from eermstat.rules.language.conditions import Has
from eermstat.rules.language.outcomes import Effect
from eermstat.rules.rule import Rule
from eermstat.rules.summary.json_fields import (
    MAX_ALTERNATIVES,
    check_parts,
    read_field,
    read_list,
    read_rules,
    read_table,
)

SPLIT = "marks_split_words"


@dataclass(frozen=True, repr=False)
class HasPiece(Has):
    """`Has` as release 0.1.0 read texts, where a combining mark ended a word."""

    def holds(self, cells: Cells) -> Mask:
        texts = [
            re.sub(MARK, " ", cell) if isinstance(cell, str) else cell for cell in cells.column(self.column)
        ]
        return super().holds(Cells(pd.Series(texts, dtype=object).to_frame(self.column)))


def as_stored(rules: list[Rule], state: State) -> list[Rule]:
    """The rules with the meaning that their text had when they were found."""
    if state.get(SPLIT) is not True:
        return rules
    return [
        replace(rule, conditions=tuple(HasPiece(**vars(c)) if type(c) is Has else c for c in rule.conditions))
        for rule in rules
    ]


def kept_meaning(rules: Iterable[Rule]) -> State:
    """The field with which rules from release 0.1.0 keep that meaning when they are stored again."""
    return {SPLIT: True} if any(type(c) is HasPiece for rule in rules for c in rule.conditions) else {}


def _from_version_1(state: State) -> State:
    """Rules voted or added up, and a combining mark ended a word.

    A constant's fidelity follows from the held-out rows of each class.
    """
    rules = read_rules(state)
    adds = any(isinstance(rule.outcome, Effect) for rule in rules)
    textual = any(isinstance(condition, Has) for rule in rules for condition in rule.conditions)
    counts = read_table(state, "class_fidelity").get("n")
    baseline = None
    if read_field(state, "n_held_out", int) and state.get("task") == "regression":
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
            SPLIT: textual,
        }
    )


def _from_version_2(state: State) -> State:
    """There were no cards and no names for the reader, and no reader was stored.

    Rules were about texts if they tested the words of the column "text".
    """
    owners = [state, *read_list(state, "alternatives", dict)[:MAX_ALTERNATIVES]]
    check_parts([text for owner in owners for text in read_list(owner, "rules", str)])
    conditions = (c for owner in owners for rule in read_rules(owner) for c in rule.conditions)
    textual = any(isinstance(c, Has) and c.column == TEXT for c in conditions)
    no_card: State = {"cutoffs": None, "per_point": None, "totals": {}, "card_fidelity": None}
    unnamed: State = {
        "labels": {},
        "outcomes": [],
        "near_cutoff": None,
        "score_card": None,
        "score_unit": None,
    }
    alternatives = [other | no_card for other in state["alternatives"]]
    reader = {"kind": "text"} if textual else None
    return state | no_card | unnamed | {"alternatives": alternatives, "reader": reader}


VERSIONS = StateFormat("rule summary", (_from_version_1, _from_version_2))
