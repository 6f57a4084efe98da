"""Bounds on a rule about a group, from rules about other columns and aggregate knowledge of the group."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.rules.causal.arguments import columns_of, listed, names
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.clause import Clause
from eermstat.rules.language.parser import as_clause
from eermstat.rules.language.typos import check_levels


class Census(NamedTuple):
    """For each rule A (a row) and group D (a column): P(D | A) and P(A | D); and the people in each A."""

    groups: list[Any]
    share: Floats
    reach: Floats
    sizes: Floats


def _shares(name: str, given: Any, shape: str, *shapes: tuple[int, ...]) -> Floats:
    values = np.asarray(given)
    if (
        values.dtype.kind not in "iuf"
        or values.shape not in shapes
        or not ((values >= 0) & (values <= 1)).all()
    ):
        raise EERMError(f"{name} must be {shape}, from 0 to 1, but got {given!r}.")
    return values.astype(float)


def _rules(rule: Any, confidence: Any) -> tuple[list[Clause], Floats]:
    """The rules, and the least and the greatest confidence of each."""
    if isinstance(rule, pd.Series | pd.DataFrame):
        table = Cells(rule)
        outcomes = table.column("outcome")
        rules = [Clause(as_clause(text).conditions, o) for text, o in zip(table.column("rule"), outcomes)]
        own = list(table.numbers("confidence")) if confidence is None else []
    else:
        rules = [as_clause(one) for one in listed(rule)]
        own = [one.weight for one in rules]
    if len({one.outcome for one in rules}) != 1 or rules[0].outcome is None:
        raise EERMError("infer needs one rule or more, all with the same outcome.")
    if confidence is None and None in own:
        raise EERMError("infer needs the rule's confidence: pass confidence=, or a row of summary.table().")
    n = len(rules)
    wanted = "a number or a pair (low, high); for several rules, one of either for each"
    shapes = [(), (1,), (2,), (1, 2)] if n == 1 else [(), (n,), (n, 2)]
    given = _shares("confidence", own if confidence is None else confidence, wanted, *shapes)
    ends = np.sort(given.reshape(n if given.ndim else 1, -1), axis=1)
    return rules, np.broadcast_to(ends, (n, 2))


def _counts(table: pd.DataFrame, read: list[str]) -> Floats:
    """The people in each place and group. Tables that only look like that would give wrong bounds."""
    groups = table.columns.tolist()
    people = Cells(table)
    try:
        counts = np.array([people.numbers(name) for name in names(groups)]).reshape(-1, len(table)).T
    except DataError as error:
        raise DataError(
            f"background needs a column of counts for each group, and no others but {read}: {error} For a "
            "table with a row for each place and group, pass table.groupby([place, group])[count].sum()."
        ) from None
    if len(groups) < 2 or not np.isfinite(counts).all() or (counts < 0).any():
        raise DataError("background needs counts for two groups or more, none of them negative or missing.")
    sizes = counts.sum(axis=1)
    if (counts % 1).any() and len(table) > 1 and any(np.allclose(sizes, whole, 0.02) for whole in (1, 100)):
        raise DataError("the rows of background look like shares; multiply each by its number of people.")
    if len(groups) > 2 and (total := (2 * counts == sizes[:, None]).all(axis=0)).any():
        raise DataError(f"column {groups[total.argmax()]!r} is the sum of the other groups; leave it out.")
    return counts


def _counted(rules: list[Clause], table: Any) -> Census:
    read = columns_of(rules)
    if isinstance(table, pd.Series):
        table = table.unstack([name for name in table.index.names if str(name) not in read], fill_value=0)
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"background must be a table of counts or a mapping, but got {type(table).__name__}.")
    located = np.array([str(name) in read for name in table.columns], dtype=bool)
    groups = table.columns[~located].tolist()
    places = table.index.to_frame(index=False)
    for name, column in table.iloc[:, located].items():
        places[name] = column.array
    covers = np.array([rule.holds(Cells(places)) for rule in rules])
    counts = _counts(table.iloc[:, ~located], read)
    if (
        None in table.index.names
        and places[[name for name in places if str(name) in read]].duplicated().any()
    ):
        raise DataError(
            f"background repeats values of {read}; give one row for each, with a column for each group."
        )
    if (covers.sum(axis=0) > 1).any():
        raise DataError("the rules overlap on the background's rows; each row may meet one of them at most.")
    inside = covers @ counts
    if not inside.sum(axis=1).all():
        raise DataError(f"no one in background meets '{rules[int(inside.sum(axis=1).argmin())].premise}'.")
    check_levels([c for rule in rules for c in rule.conditions], Cells(places), strict=True)
    everyone = counts.sum(axis=0)
    sizes = inside.sum(axis=1)
    return Census(groups, inside / sizes[:, None], inside / np.where(everyone > 0, everyone, np.nan), sizes)


def _stated(rules: list[Clause], background: Mapping[Any, Any]) -> Census:
    if len(rules) > 1 or not background:
        raise EERMError(
            "a mapping gives one group or more for one rule; for several, pass a table of counts."
        )
    pairs = [
        _shares(f"background[{g!r}]", pair, "a pair (share, reach)", (2,)) for g, pair in background.items()
    ]
    share, reach = np.array(pairs).T
    if ((share == 0) != (reach == 0)).any():
        raise EERMError("a group's share of the rule is 0 exactly when the rule's reach into the group is 0.")
    return Census(list(background), share[None], reach[None], np.ones(1))


def infer(rule: Any, background: Any, confidence: Any = None) -> pd.DataFrame:
    """Bound how often each group gets a rule's outcome, though no decision records anyone's group.

    For a rule A -> C of confidence ``c``, and a group D with ``share`` = P(D | A) and ``reach`` = P(A | D)::

        reach / share * (share + c - 1)  <=  P(C | D)  <=  1 - reach / share * (share - c)

    The bounds assume only that the rule and the background describe the same people, and each can be met.

    Parameters
    ----------
    rule : Rule, str, a list of them, or rows of `RuleSummary.table`
        Several rules must have one outcome and must not overlap. Each narrows the bounds.
    background : DataFrame, Series or mapping
        Counts of people: the rule's columns in the index or as columns, and a column for each group, as from
        ``pd.crosstab``. Or a Series of counts indexed by both. Or ``{group: (share, reach)}``.
    confidence : float, (low, high), or one of either for each rule
        By default the table's ``confidence``, or the rule's weight. A pair allows for sampling error.

    Returns
    -------
    DataFrame
        For each group: ``share``, ``reach``, and the bounds ``low`` and ``high``.

    Examples
    --------
    >>> census = pd.DataFrame({"zip": ["north", "south"], "minority": [800, 200], "others": [200, 1800]})
    >>> infer("zip = north -> refuse", census, confidence=0.95)
              share  reach    low  high
    minority    0.8    0.8  0.750   1.0
    others      0.2    0.1  0.075   1.0
    """
    rules, ends = _rules(rule, confidence)
    groups, share, reach, sizes = (_stated if isinstance(background, Mapping) else _counted)(
        rules, background
    )
    scale = reach / np.where(share > 0, share, 1)
    low = (scale * np.maximum(share + ends[:, :1] - 1, 0)).sum(axis=0)
    high = 1 - (scale * np.maximum(share - ends[:, 1:], 0)).sum(axis=0)
    columns = {"share": sizes @ share / sizes.sum(), "reach": reach.sum(axis=0), "low": low, "high": high}
    return pd.DataFrame(columns, index=pd.Index(groups, tupleize_cols=False))
