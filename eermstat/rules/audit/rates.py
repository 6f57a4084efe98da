"""Each group's rates: of the favourable outcome, for the four-fifths rule, and of errors, where the truth is known."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.frames import to_pandas
from eermstat.inputs.levels import Level, listing, plain_scalar
from eermstat.rules.audit.comparison import Risks, TwoSamples
from eermstat.rules.audit.groups import Attribute, Cohort
from eermstat.rules.language.cells import Cells, Ints, Mask
from eermstat.rules.language.decisions import agree, as_decisions
from eermstat.rules.language.outcomes import Outcome
from eermstat.rules.language.spelling import spell_level
from eermstat.rules.language.wording import Wording

FOUR_FIFTHS = 0.8
SMALL_GROUP = 0.02  # a group with a smaller share of the rows sets no rate for the others to meet


def _against(side: Cohort, other: Cohort, among: Mask, agrees: Mask, people: Ints) -> Risks:
    rows = among & (side.rows | other.rows)
    return TwoSamples(side.rows, agrees, np.zeros_like(people), people)[rows].risks()


def selection_rates(
    attributes: Sequence[Attribute], outcomes: Sequence[Outcome], decisions: pd.Series, people: Ints
) -> pd.DataFrame:
    """Each group's rate of each outcome, over that of the reference, or else of the group that gets it most.

    A reference that itself gets the outcome least is the disadvantaged group, and is held to the highest too.
    """
    lines = []
    everyone = np.ones(len(people), dtype=bool)
    for outcome in outcomes:
        agrees = agree(decisions, outcome)
        for name, sides, reference, *_ in attributes:
            rates = {side.name: agrees[side.rows].mean() for side in sides}
            highest = max(sides, key=lambda side: (side.rows.mean() >= SMALL_GROUP, rates[side.name]))  # noqa: B023
            for side in sides:
                lowest_reference = side is reference and rates[side.name] == min(rates.values())
                other = highest if reference is None or lowest_reference else reference
                risks = _against(side, other, everyone, agrees, people)
                ratio = (
                    (1.0, np.nan, np.nan)
                    if other is side
                    else (risks.risk_ratio, risks.ratio_low, risks.ratio_high)
                )
                lines.append((side.name, outcome, risks.n, risks.risk, other.name, *ratio, name))
    columns = ["group", "outcome", "n", "rate", "reference", "ratio", "ratio_low", "ratio_high", "attribute"]
    table = pd.DataFrame(lines, columns=columns)
    table.insert(len(columns) - 1, "four_fifths", ~(table["ratio"].round(12) < FOUR_FIFTHS))
    return table


class Truth(NamedTuple):
    """The right decision for the rows where it is ``known``, and a ``note`` if it had to be interpreted."""

    values: pd.Series
    known: Mask
    note: str | None

    @classmethod
    def of(
        cls,
        given: Any,
        cells: Cells,
        decisions: pd.Series,
        favourable: Outcome | None,
        numeric: bool,
        wording: Wording,
    ) -> "Truth":
        """From a column's name or a value for each row, in the decisions' labels or as True and False."""
        given = cells.column(given) if isinstance(given, str) else to_pandas(given)
        if np.ndim(given) != 1:
            raise DataError(f"truth must hold one value for each row, but has shape {np.shape(given)}.")
        given = (
            given if isinstance(given, pd.Series) else pd.Series(given, dtype=object).infer_objects().array
        )
        known = as_decisions(pd.notna(given), cells.frame.index, "truth").to_numpy(dtype=bool)
        values = as_decisions(given[known], int(known.sum()), "truth")
        decided = decisions[known].reset_index(drop=True)
        labels = [plain_scalar(value) for value in values.unique()]
        classes = [plain_scalar(value) for value in decisions.unique()]
        if not labels:
            raise DataError("truth is missing in every row.")
        met = [agree(decisions, label).any() for label in labels]
        # A class may be true of some rows and never decided, but not while one that is decided is never true.
        if numeric or all(met) or sum(met) >= len(classes):
            return cls(values, known, None if numeric else _doubt(values, decided, labels))
        if not set(labels) <= {0, 1} or len(classes) != 2:
            raise DataError(
                f"truth holds {listing(labels)}, and the decisions {listing(classes)}. Give the decision that would "
                "have been right for each row, in the decisions' own labels."
            )
        # True stands for the favourable decision, or else for the one that goes with it.
        flags = values.to_numpy(dtype=bool)
        classes.sort(key=lambda c: (c == favourable, agree(decided, c) @ (flags - flags.mean())))
        note = f"A true value of truth is taken to mean that {spell_level(wording.outcome(classes[1]))} was right."
        return cls(pd.Series(np.array(classes, dtype=object)[flags * 1]), known, note)

    def agrees(self, outcome: Outcome) -> Mask:
        right = np.zeros(len(self.known), dtype=bool)
        right[self.known] = agree(self.values, outcome)
        return right


def _doubt(truth: pd.Series, decisions: pd.Series, labels: list[Level]) -> str | None:
    """A note where the truth goes against the decisions, as when True is "repaid" in one and "refuse" in the other."""
    pairs = [(agree(truth, label), agree(decisions, label)) for label in labels]
    if sum((right & said).mean() - right.mean() * said.mean() for right, said in pairs) >= -1e-12:
        return None
    return (
        "The decisions match truth less often than chance would. Check that its labels mean what theirs do."
    )


def _measures(said: Mask, right: Mask, known: Mask) -> Iterator[tuple[str, Mask, Mask]]:
    """Each rate's name, the rows that it is taken among, and the rows that it counts."""
    yield "true_positive_rate", known & right, said
    yield "false_negative_rate", known & right, ~said
    yield "false_positive_rate", known & ~right, said
    yield "true_negative_rate", known & ~right, ~said
    yield "precision", known & said, right
    yield "accuracy", known, said == right


def error_tables(
    attributes: Sequence[Attribute],
    outcomes: Sequence[Outcome],
    decisions: pd.Series,
    truth: Truth,
    people: Ints,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each group's error rates, and their differences from the reference's, or else from the largest group's."""
    rates = []
    differences = []
    for outcome in outcomes:
        measures = list(_measures(agree(decisions, outcome), truth.agrees(outcome), truth.known))
        for _, sides, reference, *_ in attributes:
            other = reference or max(sides, key=lambda side: side.rows.sum())
            for side in sides:
                found = {
                    name: _against(side, other, among, counted, people) for name, among, counted in measures
                }
                rates.append(
                    (side.name, outcome, found["accuracy"].n, *(risks.risk for risks in found.values()))
                )
                differences += [
                    (
                        side.name,
                        outcome,
                        other.name,
                        name,
                        r.n,
                        r.risk_difference,
                        r.difference_low,
                        r.difference_high,
                    )
                    for name, r in found.items()
                    if side is not other
                ]
    columns = [
        "group",
        "outcome",
        "reference",
        "measure",
        "n",
        "difference",
        "difference_low",
        "difference_high",
    ]
    return (
        pd.DataFrame(rates, columns=["group", "outcome", "n", *(name for name, _, _ in measures)]),
        pd.DataFrame(differences, columns=columns),
    )
