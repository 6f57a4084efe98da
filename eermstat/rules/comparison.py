"""Where two black boxes differ, and which way, as a summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eermstat.inputs.arguments import Seed
from eermstat.inputs.levels import plain_level
from eermstat.rules.blackbox.black_box import BlackBox, OutcomeScale
from eermstat.rules.blackbox.labelling import Labelling, Material, Reading, run_seed
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.language.cells import Floats, Ints, to_numbers
from eermstat.rules.language.tasks import CLASSIFICATION, ClassWeight, choose_task
from eermstat.rules.rule_summary import RuleSummary
from eermstat.rules.spaces.image_reader import Embed
from eermstat.rules.spaces.kinds import people_in, query_space, space_of
from eermstat.rules.summary.changes import SAME
from eermstat.rules.summary.composition import compose
from eermstat.rules.summary.options import SummaryOptions

ALREADY = 0.03  # what it costs a rule for "a to b" to cover a row that had b before; any other error costs 1
PROBED = 1_000  # rows from which the kind of decision is told


@dataclass(frozen=True)
class ChangeScale(OutcomeScale):
    """Outcomes that are changes. A value is the number of one of the ``pairs`` of an old and a new decision.

    A new policy often says "refuse all of these", some of whom were refused anyway. Its rule should not have to
    carve those out, so covering them costs little.
    """

    pairs: list[tuple[str, str]]

    def labels(self, values: Floats) -> Ints:
        return np.array([self.outcomes.index(_name(*pair)) for pair in self.pairs])[values.astype(np.intp)]

    def costs(self) -> Floats:
        arrivals = {_name(old, new): new for old, new in self.pairs if old != new}
        return np.array(
            [
                [
                    0 if outcome == _name(old, new) else ALREADY if old == new == arrivals.get(outcome) else 1
                    for old, new in self.pairs
                ]
                for outcome in self.outcomes
            ],
            dtype=float,
        )


def _name(old: str, new: str) -> str:
    return SAME if old == new else f"{old} to {new}"


class Difference:
    """Two black boxes as one, which says how the decision changes: by name, or for numbers by how much."""

    def __init__(self, old: BlackBox, new: BlackBox, numeric: bool) -> None:
        self.old, self.new, self.numeric = old, new, numeric
        self.pairs: dict[tuple[str, str], int] = {}

    def numbered(self, inputs: Any) -> Ints:
        """Each input's place among the `pairs` of decisions that have been met."""
        (old, were), (new, are) = self.old(inputs).factorize(), self.new(inputs).factorize()
        codes, met = pd.factorize(old * len(are) + new)
        places = []
        for was, now in ((plain_level(were[i // len(are)]), plain_level(are[i % len(are)])) for i in met):
            pair = str(now if was == now else was), str(now)  # True and 1 are one decision
            places.append(self.pairs.setdefault(pair, len(self.pairs)))
        return np.array(places)[codes]

    def named(self, numbers: Any) -> pd.Series:
        return pd.Series(np.array([_name(*pair) for pair in self.pairs], dtype=object)[np.asarray(numbers)])

    def __call__(self, inputs: Any) -> Any:
        if self.numeric:
            return to_numbers(self.new(inputs)) - to_numbers(self.old(inputs))
        return self.named(self.numbered(inputs)).to_numpy()


def _of_changes(material: Material, difference: Difference) -> Material:
    """The material of numbered pairs, with changes for its outcomes."""
    large = material.large()
    pairs = list(difference.pairs)
    scale = ChangeScale(CLASSIFICATION, [SAME, *sorted({_name(*pair) for pair in pairs} - {SAME})], pairs)

    def relabelled(pool: Pool) -> Pool:
        numbers = np.array(pool.scale.outcomes, dtype=float)[pool.labels]
        return Pool(pool.space, pool.rows, numbers, scale, pool.n_real, linear=False)

    records = replace(material.records, decisions=difference.named(material.records.decisions))
    return replace(material, records=records, pool=relabelled(material.pool), large=lambda: relabelled(large))


def _counts(changes: pd.Series, numeric: bool) -> dict[str, int]:
    """The rows with each kind of change. A number goes up or down."""
    if numeric:
        changes = pd.Series(np.select([changes > 0, changes < 0], ["up", "down"], SAME))
    return {str(kind): int(count) for kind, count in changes.value_counts().items()}


def compare(
    old: Any,
    new: Any,
    data: Any,
    max_rules: int | None = None,
    *,
    kind: str | None = None,
    embed: Embed | None = None,
    channels: Sequence[str] | None = None,
    threshold: float | tuple[float | None, float | None] | None = None,
    task: str | None = None,
    class_weight: ClassWeight = None,
    max_conditions: int = 8,
    groups: Any = None,
    holdout: float = 0.2,
    random_state: Seed = 0,
    progress: bool = True,
) -> RuleSummary:
    """Summarise where two black boxes decide differently, and which way.

    A rule's outcome is a change, such as "grant to refuse", and the default is "same". Its confidence is the share
    of its rows that change so; the others may have had the new decision already. For numbers, rules add up to the
    new value less the old. The summary's ``changes`` counts the rows with each kind of change.

    Parameters
    ----------
    old, new : callables or models
        Each as for `Explainer`.
    data : DataFrame, or a sequence of texts or objects
    threshold : float, or a pair of them for ``old`` and ``new``, optional
    kind, embed, channels, max_rules, task, class_weight, max_conditions, groups, holdout, random_state, progress
        As for `Explainer` and `Explainer.summarize`.

    Examples
    --------
    >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
    >>> compare(lambda rows: rows["age"] < 25, lambda rows: rows["age"] < 30, people).rules
    [<Rule age >= 25 and age < 30 -> "False to True">]
    """
    space = query_space(space_of(data, kind, groups, embed=embed, channels=channels))
    seed = run_seed(random_state)
    cuts: Any = (
        threshold if isinstance(threshold, tuple | list) and len(threshold) == 2 else (threshold, threshold)
    )
    boxes = [BlackBox(model, data, cut, space.reader) for model, cut in zip((old, new), cuts)]
    numeric = any(choose_task(box.ask(space, space.rows[:PROBED]), task).numeric for box in boxes)
    difference = Difference(boxes[0], boxes[1], numeric)
    asked = BlackBox(difference if numeric else difference.numbered)
    reading = Reading(
        "regression" if numeric else "classification", holdout=holdout, groups=people_in(space, groups)
    )
    material = Labelling(asked, space, reading, None, seed, progress).material()
    material = material if numeric else _of_changes(material, difference)
    options = SummaryOptions.of(material.pool, max_rules, max_conditions, class_weight=class_weight)
    # Changes are rare, and a rule may cover rows that had the new decision already. Counted evenly, it could
    # lose to "same" and still say just where the change is.
    judged = None if numeric else class_weight or "balanced"
    summary = compose(material, replace(options, judged_by=judged), seed, progress)
    summary = replace(summary, changes=_counts(material.records.decisions, numeric))
    return RuleSummary(**vars(replace(summary, queries=boxes[1].queries, black_box=BlackBox(difference))))
