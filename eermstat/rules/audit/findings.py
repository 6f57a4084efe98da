"""From an audit's tests to its findings, and each finding as a sentence that claims no more than its test shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.rules.language.outcomes import Band, Outcome

KEYS = ["group", "outcome", "context", "against"]
COLUMNS = ["kind", "group", "outcome", "context", "through", "difference", "p_adjusted", "against", "e_value"]
KINDS = ["direct", "indirect", "unexplained", "disparity"]
WIDER = 1.5  # a context is worth a line of its own where the gap is this many times the overall one


def findings(
    direct: pd.DataFrame,
    switches: pd.DataFrame,
    indirect: pd.DataFrame,
    unexplained: pd.DataFrame,
    alpha: float,
) -> pd.DataFrame:
    """For each kind, group and outcome: the overall finding, and the clearest context where it is wider."""
    measure = "adjusted_difference" if "adjusted_difference" in direct else "risk_difference"
    carried = indirect["effect"] * (indirect["in_group"] - indirect["in_others"])
    parts = [
        direct.assign(kind="disparity", through="", difference=direct[measure]),
        switches.assign(kind="direct", through=switches["column"], difference=switches["switch"]),
        indirect.assign(kind="indirect", through=indirect["proxy"], difference=carried),
        unexplained.assign(kind="unexplained", through=""),
    ]
    table = pd.concat([part.reindex(columns=COLUMNS) for part in parts if len(part)], ignore_index=True)
    table = table[table["p_adjusted"] <= alpha]
    keys, overall = ["kind", "group", "outcome", "through"], table["context"] == "always"
    table = table.assign(size=table["difference"].abs(), overall=overall, rank=table["kind"].map(KINDS.index))
    usual = (table["size"] * overall).groupby([table[key] for key in keys], sort=False).transform("max")
    table = table[overall | (table["size"] >= WIDER * usual)]
    clearest = table.sort_values(["p_adjusted", "size"], ascending=[True, False]).drop_duplicates(
        [*keys, "overall"]
    )
    ordered = clearest.sort_values(["rank", "overall", "difference"], ascending=[True, False, False])
    return ordered[COLUMNS].reset_index(drop=True)


def in_words(outcome: Outcome) -> str:
    """An outcome as something that a person gets."""
    return f"a value in {outcome}" if isinstance(outcome, Band) else f'"{outcome}"'


def _hidden_cause(e_value: float) -> str:
    if not np.isfinite(e_value):
        return "only an unrecorded cause that all but decides the outcome could explain it"
    return (
        "an unrecorded cause could explain it, if it were tied both to the group and to the outcome by a risk "
        f"ratio of {e_value:.1f}"
    )


def statement(finding: Any, decider: str | None, legitimate: Sequence[str]) -> str:
    """A row of the findings in words. ``decider`` is what was asked about changed rows, if anything was."""
    where = "" if finding.context == "always" else f"Where {finding.context}: "
    points, outcome = f"{100 * abs(finding.difference):.1f} percentage points", in_words(finding.outcome)
    more = "more" if finding.difference > 0 else "less"
    if finding.kind == "direct":
        start = f"{where}with" if where else "With"
        return (
            f"{start} only {finding.through} switched, {decider} gives the same people {outcome} {points} "
            f"{more} often as {finding.group} than as {finding.against}. So it uses {finding.through} directly."
        )
    if finding.kind == "indirect":
        link = f"changes what {decider} decides" if decider else f"goes with {outcome} in the records"
        return (
            f"{where}{finding.through} is more common in {finding.group} than in {finding.against}, and {link}. "
            f"It accounts for {points} of the gap in getting {outcome}."
        )
    gap = f"{where}{finding.group} gets {outcome} {points} {more} often than {finding.against}"
    if finding.kind == "unexplained":
        return (
            f"{gap}, among people who are alike in the recorded columns. Records cannot show why: "
            f"{_hidden_cause(finding.e_value)}."
        )
    return f"{gap}{', among people who are alike in ' + ', '.join(legitimate) if legitimate else ''}."
