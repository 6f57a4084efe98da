"""The fields of a stored summary, each checked for its type and its size as it is read."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.rules.language.tokens import RuleError
from eermstat.rules.rule import Rule, parse

MAX_RULES = 20_000
MAX_PARTS = 100_000
MAX_ALTERNATIVES = 200
MAX_COLUMNS = 110
NUMBER = (float, int, type(None))  # null stands for NaN
SCALAR = (str, bool, int, float)


def _is(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) in kinds and (type(value) is not int or abs(value) < 2**64)


def read_field(state: Any, name: str, *kinds: type) -> Any:
    if not isinstance(state, dict) or name not in state or not _is(state[name], kinds):
        raise RuleError(f"the field {name!r} is absent, or is no {' or '.join(k.__name__ for k in kinds)}.")
    return state[name]


def read_list(state: Any, name: str, *kinds: type) -> list[Any]:
    values = read_field(state, name, list)
    if len(values) > MAX_RULES or not all(_is(value, kinds) for value in values):
        raise RuleError(f"the field {name!r} must list at most {MAX_RULES} plain values of the right type.")
    return values


def check_parts(texts: list[str]) -> None:
    if sum(map("".join(texts).count, ("and", "&", ",", "+", "-"))) > MAX_PARTS:
        raise RuleError(f"its rules have more than {MAX_PARTS} conditions, levels and terms.")


def read_rules(state: Any) -> list[Rule]:
    check_parts(texts := read_list(state, "rules", str))
    return [parse(text) for text in texts]


def read_table(state: Any, name: str, rows: int | None = None) -> pd.DataFrame:
    stored = read_field(state, name, dict)
    if len(stored) > MAX_COLUMNS:
        raise RuleError(f"the table {name!r} has {len(stored)} columns, and the limit is {MAX_COLUMNS}.")
    numeric = (bool, int, float, type(None))
    columns = {key: read_list(stored, key, *(SCALAR if key == "outcome" else numeric)) for key in stored}
    lengths = {len(column) for column in columns.values()}
    if len(lengths | (set() if rows is None else {rows})) > 1:
        raise RuleError(f"the columns of the table {name!r} have the wrong lengths.")
    return pd.DataFrame({k: [np.nan if v is None else v for v in column] for k, column in columns.items()})


def read_numbers(state: Any, name: str, *lengths: int) -> tuple[Any, ...]:
    values = read_list(state, name, *NUMBER)
    if len(values) not in lengths:
        raise RuleError(f"the field {name!r} has the wrong length.")
    return tuple(np.array(values, float).tolist())


def read_number(state: Any, name: str) -> float:
    return float(np.array(read_field(state, name, *NUMBER), float))
