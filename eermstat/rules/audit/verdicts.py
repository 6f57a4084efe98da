"""A verdict for every group of every protected attribute, whether or not anything was found."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eermstat.rules.audit.findings import KINDS
from eermstat.rules.audit.groups import FEWEST_SHOWN, Attribute, Cohort

COLUMNS = ["attribute", "columns", "group", "n", "verdict", "four_fifths", "left_out", "missing"]


def _verdict(side: Cohort, attribute: Attribute, findings: pd.DataFrame) -> str:
    """The kinds of finding about a side. Where there are only two, a finding is about both."""
    if attribute.reference is not None and side.name == attribute.reference.name:
        return "reference"
    pair = len(attribute.sides) == 2
    concerned = [one.name for one in attribute.sides] if pair else [side.name]
    kinds = set(findings["kind"][findings["group"].isin(concerned)])
    if not kinds:
        return "no finding" if side.rows.sum() >= FEWEST_SHOWN else "too few"
    return ", ".join(kind for kind in KINDS if kind in kinds)


def verdicts(attributes: Sequence[Attribute], findings: pd.DataFrame, rates: pd.DataFrame) -> pd.DataFrame:
    """The table of `Audit.verdicts`."""
    passes = rates.groupby(["attribute", "group"])["four_fifths"].all()
    lines = []
    for attribute in attributes:
        left_out = ~attribute.compared
        gaps = np.any([attribute.cells.missing(name) for name in attribute.columns], axis=0)
        lines += [
            (
                attribute.name,
                tuple(attribute.columns),
                side.name,
                int(side.rows.sum()),
                _verdict(side, attribute, findings),
                passes[attribute.name, side.name],
                int(left_out.sum()),
                int((left_out & gaps).sum()),
            )
            for side in attribute.sides
        ]
    return pd.DataFrame(lines, columns=COLUMNS)
