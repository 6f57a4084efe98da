"""The rows and decisions that a question is answered from, and the outcome that it is about.

A summary may hold its rows, its black box, both or neither. `gather` settles once what there is to go on.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.levels import plain_scalar
from eermstat.report.prose import counted
from eermstat.rules.blackbox.black_box import BlackBoxError
from eermstat.rules.blackbox.people import people_of
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.causal.arguments import Ask, columns_of, names, numeric_outcome, select
from eermstat.rules.language.cells import Cells, Floats, Ints, Mask
from eermstat.rules.language.conditions import Condition
from eermstat.rules.language.decisions import agree, as_decisions
from eermstat.rules.language.outcomes import Band, Outcome
from eermstat.rules.summary.rule_set import RuleSet

OWN_PREDICTIONS = "the rules' own predictions"
FEWEST_TRIED = 100  # rows in an experiment: with fewer, to find nothing would say too little


@dataclass(frozen=True)
class Evidence:
    """``inputs`` is the columns that the decider reads, and ``ask`` puts changed rows of them to it.

    ``fresh`` marks the rows that took no part in choosing the summary's rules. ``spare`` is the queries that the
    question may still make, if they are capped.
    """

    cells: Cells
    inputs: Cells
    decisions: pd.Series
    source: str
    fresh: Mask
    ask: Ask | None
    own_people: Ints | None
    spare: int | None = None

    def rows_to_try(self, wanted: int, experiments: int, share: float = 1.0) -> int:
        """The rows for each of some experiments, which ask about a row twice, within a ``share`` of the queries."""
        if self.spare is None or self.ask is None or not experiments:
            return wanted
        allowed = int(share * self.spare) // (2 * experiments)
        if allowed < FEWEST_TRIED:
            raise BlackBoxError(
                f"max_queries leaves {max(allowed, 0)} rows for each of {counted(experiments, 'experiment')} on the "
                f"black box, and one needs {FEWEST_TRIED}. Raise max_queries."
            )
        return min(wanted, allowed)

    def people(self, groups: Any = None) -> Ints:
        """Each row's person: by ``groups``, or else by the summary's own or by identical rows, whichever joins more."""
        found = [people_of(groups, self.cells)]
        if groups is None and self.own_people is not None:
            found.append(pd.factorize(self.own_people)[0])
        return min(found, key=np.max)

    @property
    def decider(self) -> str | None:
        """What ``ask`` puts rows to, in words."""
        if self.ask is None:
            return None
        return "the summary" if self.source == OWN_PREDICTIONS else "the model"


def inputs_of(summary: RuleSet, cells: Cells) -> Cells:
    """The black box's columns in the dtypes that it was explained with; failing that, the rules' columns."""
    if summary.data is None:
        return select(cells, columns_of(summary.rules))
    inputs = select(cells, names(summary.data))
    if summary.black_box is None or summary.reader or inputs.frame.dtypes.equals(summary.data.dtypes):
        return inputs
    space, codes, _ = TableSpace(summary.data).including(inputs.frame)
    return Cells(space.frame(codes))


def gather(summary: RuleSet, data: Any, decisions: Any, cap: int | None = None) -> Evidence:
    """Decisions are those given, or else the summary's own, the black box's, or the rules' predictions."""
    spare = None if summary.black_box is None else cap
    if data is None and summary.data is None:
        raise EERMError("this summary holds no rows, as a loaded one never does; pass data and decisions.")
    cells = Cells(summary.data) if data is None else summary.read(data)
    if not len(cells):
        raise DataError("the data has no rows.")
    inputs = inputs_of(summary, cells)
    fresh = np.ones(len(cells), dtype=bool)
    ask = None if summary.reader else summary.black_box
    own: Ints | None = np.arange(len(cells))
    if data is not None:
        own = None if summary.data is None else _own_rows(inputs.frame, summary.data)
    if own is not None and summary.held_out is not None:
        fresh = summary.held_out[own]
    if decisions is not None:
        decisions = as_decisions(decisions, cells.frame.index)
        source = "as given"
    elif own is not None and summary.decisions is not None:
        decisions = summary.decisions.iloc[own]
        source = "those that were summarised"
    elif summary.black_box is not None:
        if spare is not None and (spare := spare - len(cells)) < 0:
            raise BlackBoxError(
                f"the black box would be asked about {len(cells):,} rows, and max_queries is {cap:,}. "
                "Pass their decisions, or raise max_queries."
            )
        asked = summary.reader.listed(data)[0] if summary.reader else inputs.frame
        decisions = summary.black_box(asked)
        source = "the model's"
    else:
        decisions = summary.predict(cells)
        source = OWN_PREDICTIONS
        ask = None if summary.reader else summary.predict
    people = None if own is None or summary.people is None else summary.people[own]
    return Evidence(cells, inputs, as_decisions(decisions, len(cells)), source, fresh, ask, people, spare)


def _own_rows(frame: pd.DataFrame, own: pd.DataFrame) -> Ints | None:
    """Where the rows lie among the summary's own, by index or by position, if that is what they are."""
    guesses = [own.index.get_indexer(frame.index)] if own.index.is_unique else []
    for rows in [*guesses, *([np.arange(len(own))] if len(frame) == len(own) else [])]:
        theirs = own.iloc[rows]
        if rows.min() >= 0 and all(_alike(frame.iloc[:, j], theirs.iloc[:, j]) for j in range(own.shape[1])):
            return rows
    return None


def _alike(column: pd.Series, other: pd.Series) -> bool:
    """Whether two columns hold the same values, whatever their dtypes."""
    codes, values = column.factorize()
    other_codes, other_values = other.factorize()
    return np.array_equal(codes, other_codes) and values.tolist() == other_values.tolist()


def outcomes(summary: RuleSet, decisions: pd.Series, asked: Any) -> list[Outcome]:
    """The outcome ``asked`` for; or else each class but the summary's default, or both end quarters."""
    if not summary.levels or isinstance(asked, tuple | Band):
        return [numeric_outcome(one, decisions) for one in (["high", "low"] if asked is None else [asked])]
    seen = [plain_scalar(level) for level in decisions.unique()]
    known = pd.Series(list(dict.fromkeys([*summary.levels, *seen])), dtype=object)
    if asked is None:
        return known[~agree(known, summary.default)].tolist() or [summary.default]
    if not agree(known, asked).any():
        raise EERMError(f"the outcome {asked!r} is none of the decisions {known.tolist()[:10]}.")
    return [known[agree(known, asked)].iloc[0]]


def candidates(cells: Cells, target: Floats, reader: Reader | None) -> list[Condition]:
    """Conditions that may tell ``target`` apart: those of a table, or those of the ``reader`` of objects."""
    centred = target - target.mean()
    return (reader or TableSpace(cells.frame)).conditions(cells, centred[None] / (centred.std() or 1))
