"""From an audit's tests to its findings."""

import pandas as pd

KEYS = ["group", "outcome", "context", "against"]
COLUMNS = [
    *("kind", "group", "outcome", "context", "through", "difference", "difference_low", "difference_high"),
    *("p_adjusted", "against", "e_value"),
]
KINDS = ["direct", "indirect", "unexplained", "disparity"]
WIDER = 1.5  # a context is worth a line of its own where the gap is this many times the overall one


def _measured_by(table: pd.DataFrame, estimate: str, interval: str) -> pd.DataFrame:
    """The table with one of its estimates, and that estimate's interval, as its difference."""
    return table.assign(
        difference=table[estimate],
        difference_low=table[f"{interval}_low"],
        difference_high=table[f"{interval}_high"],
    )


def findings(
    direct: pd.DataFrame,
    switches: pd.DataFrame,
    indirect: pd.DataFrame,
    unexplained: pd.DataFrame,
    alpha: float,
) -> pd.DataFrame:
    """For each kind, group and outcome: the overall finding, and the clearest context where it is wider."""
    if "adjusted_difference" in direct:
        gaps = _measured_by(direct, "adjusted_difference", "adjusted")
    else:
        gaps = _measured_by(direct, "risk_difference", "difference")
    parts = [
        gaps.assign(kind="disparity", through=""),
        _measured_by(switches, "switch", "switch").assign(kind="direct", through=switches["column"]),
        indirect.assign(kind="indirect", through=indirect["proxy"]),
        unexplained.assign(kind="unexplained", through=""),
    ]
    table = pd.concat([part.reindex(columns=COLUMNS) for part in parts if len(part)], ignore_index=True)
    table = table[table["p_adjusted"] <= alpha]
    keys = ["kind", "group", "outcome", "through"]
    overall = table["context"] == "always"
    table = table.assign(size=table["difference"].abs(), overall=overall, rank=table["kind"].map(KINDS.index))
    usual = (table["size"] * overall).groupby([table[key] for key in keys], sort=False).transform("max")
    table = table[overall | (table["size"] >= WIDER * usual)]
    clearest = table.sort_values(["p_adjusted", "size"], ascending=[True, False])
    clearest = clearest.drop_duplicates([*keys, "overall"])
    ordered = clearest.sort_values(["rank", "overall", "difference"], ascending=[True, False, False])
    return ordered[COLUMNS].reset_index(drop=True)
