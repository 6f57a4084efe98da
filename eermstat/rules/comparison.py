"""Where two black boxes differ, and which way, as a summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.inputs.arguments import Seed
from eermstat.inputs.levels import plain_level
from eermstat.rules.blackbox.black_box import BlackBox, OutcomeScale
from eermstat.rules.blackbox.labelling import Labelling, Material, Reading, run_seed
from eermstat.rules.blackbox.margins import are_probabilities, log_odds, margins
from eermstat.rules.blackbox.pool import Pool
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Floats, Ints, Mask, to_numbers
from eermstat.rules.language.tasks import CLASSIFICATION, ClassWeight, choose_task
from eermstat.rules.language.wording import Wording
from eermstat.rules.rule_summary import RuleSummary, as_summary
from eermstat.rules.spaces.image_reader import Embed
from eermstat.rules.spaces.kinds import people_in, query_space, space_of
from eermstat.rules.summary.changes import SAME
from eermstat.rules.summary.composition import compose
from eermstat.rules.summary.options import SummaryOptions
from eermstat.rules.summary.rule_set import RuleSet

ALREADY = 0.03  # what it costs a rule for "a to b" to cover a row that had b before; any other error costs 1
PROBED = 1_000  # rows from which the kind of decision is told
NEAR = 0.1  # the share of the rows that count as near the cut-off
SCORED_COPIES = 8_000  # for the card of the scores' difference: a score tells more than a decision does
# Numbers are the same if they differ by less than this share of their size, in single or in double precision.
SINGLE_ROUNDING = 1e-6
DOUBLE_ROUNDING = 1e-12
SUREST = 1e-6  # how near to 0 or 1 a copy's probability can count


@dataclass(frozen=True)
class ChangeScale(OutcomeScale):
    """Outcomes that are changes. A value is the number of one of the ``pairs`` of an old and a new decision.

    A new policy often says "refuse all of these", some of whom were refused anyway. Its rule should not have to
    carve those out, so covering them costs little.
    """

    pairs: list[tuple[str, str]]

    @property
    def has_order(self) -> bool:
        return False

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
    """Two black boxes as one, which says how the decision changes: by name, or for numbers by how much.

    ``typical`` is the size of a usual number; or None, if the decisions are classes.
    """

    def __init__(self, old: BlackBox, new: BlackBox, typical: float | None) -> None:
        self.old = old
        self.new = new
        self.typical = typical
        self.pairs: dict[tuple[str, str], int] = {}

    def numbered(self, inputs: Any) -> Ints:
        """Each input's place among the `pairs` of decisions that have been met."""
        old, were = self.old(inputs).factorize()
        new, are = self.new(inputs).factorize()
        codes, met = pd.factorize(old * len(are) + new)
        places = []
        for was, now in ((plain_level(were[i // len(are)]), plain_level(are[i % len(are)])) for i in met):
            pair = str(now if was == now else was), str(now)  # True and 1 are one decision
            places.append(self.pairs.setdefault(pair, len(self.pairs)))
        return np.array(places)[codes]

    def named(self, numbers: Any) -> pd.Series:
        return pd.Series(np.array([_name(*pair) for pair in self.pairs], dtype=object)[np.asarray(numbers)])

    def __call__(self, inputs: Any) -> Any:
        if self.typical is None:
            return self.named(self.numbered(inputs)).to_numpy()
        answers = self.old(inputs), self.new(inputs)
        is_single = any(str(each.dtype).lower() == "float32" for each in answers)
        old, new = map(to_numbers, answers)
        rounding = (SINGLE_ROUNDING if is_single else DOUBLE_ROUNDING) * np.maximum(np.abs(old), self.typical)
        return np.where(np.abs(new - old) > rounding, new - old, 0.0)


def _check_names(old: pd.Series, new: pd.Series) -> None:
    """Refuse models that name their decisions differently, since every case would count as changed."""
    were, are = ([plain_level(each) for each in answers.unique()] for answers in (old, new))
    if set(were).isdisjoint(are) and len(were) + len(are) > 2:
        raise DataError(
            f"the old model decides {were[:4]} and the new one {are[:4]}, so no decision could count as the same. "
            "Wrap one in a function that gives the other's names."
        )


def _of_changes(material: Material, difference: Difference) -> Material:
    """The material of numbered pairs, with changes for its outcomes."""
    pairs = list(difference.pairs)
    scale = ChangeScale(CLASSIFICATION, [SAME, *sorted({_name(*pair) for pair in pairs} - {SAME})], pairs)
    pool = material.pool
    numbers = np.array(pool.scale.outcomes, dtype=float)[pool.labels]
    records = replace(material.records, decisions=difference.named(material.records.decisions))
    return replace(
        material, records=records, pool=Pool(pool.space, pool.rows, numbers, scale, pool.n_real, False)
    )


def _counts(changes: pd.Series, numeric: bool) -> dict[str, int]:
    """The rows with each kind of change. A number goes up or down."""
    if numeric:
        changes = pd.Series(np.select([changes > 0, changes < 0], ["up", "down"], SAME))
    return {str(kind): int(count) for kind, count in changes.value_counts().items()}


def _near_cutoff(scores: Floats, second: Mask, changed: Mask) -> dict[str, int] | None:
    """How many rows have an old score near the cut-off, and how many of those change."""
    if (distances := margins(scores, second)) is None:
        return None
    near = np.abs(distances) <= np.quantile(np.abs(distances), NEAR)
    return {"rows": int(near.sum()), "changes": int(changed[near].sum())}


def _score_card(
    boxes: Sequence[BlackBox],
    real: Sequence[Floats],
    space: Space,
    reading: Reading,
    seed: int,
    progress: bool,
) -> tuple[RuleSet, str]:
    """A card of the new score less the old, and its unit. ``real`` has each model's scores for the real rows.

    Probabilities are compared as log-odds, in which most models add up their effects, unless some are 0 or 1.
    """
    both = np.concatenate(real)
    odds = bool(((both > 0) & (both < 1)).all())

    def difference(inputs: Any) -> Floats:
        old, new = (log_odds(box.scores(inputs), SUREST) if odds else box.scores(inputs) for box in boxes)
        return new - old

    cap = None if space.budget else 2 * (len(space.rows) + SCORED_COPIES)
    material = Labelling(
        BlackBox(difference), space, replace(reading, task="regression"), cap, seed, progress
    ).material()
    card = compose(material, SummaryOptions(combine="points"), seed, progress)
    return card, "log-odds" if odds else "probability" if are_probabilities(both) else "score"


def _about_scores(
    boxes: Sequence[BlackBox], labelling: Labelling, changed: Mask, space: Space, wording: Wording, seed: int
) -> dict[str, Any]:
    """The fields of a comparison that need both models' scores, for the same outcome."""
    if not changed.any() or not all(box.has_score for box in boxes):
        return {}
    rows = space.rows[labelling.asked]
    old, new = (box.ask(space, rows, scores=True).to_numpy() for box in boxes)
    before = boxes[0].ask(space, rows)
    fields: dict[str, Any] = {
        "near_cutoff": _near_cutoff(old, (before == before.iloc[0]).to_numpy(), changed)
    }
    lowest, also_lowest = (box.decide(np.array([-np.inf])).iloc[0] for box in boxes)
    if lowest == also_lowest and are_probabilities(old) == are_probabilities(new) and (old != new).any():
        card, unit = _score_card(boxes, (old, new), space, labelling.reading, seed, labelling.progress)
        highest = wording.outcome(plain_level(boxes[0].decide(np.array([np.inf])).iloc[0]))
        fields |= {
            "score_card": replace(card, wording=Wording(wording.labels)),
            "score_unit": f"{unit} of {highest}",
        }
    return fields


def _wording(
    labels: Any, outcomes: Any, space: Space, pairs: Sequence[tuple[str, str]]
) -> tuple[Wording, Wording]:
    """The user's names for decisions, and the names that they make for changes."""
    given = Wording.of(labels, outcomes, space.columns, outcomes if isinstance(outcomes, Mapping) else [])
    names = {str(outcome): name for outcome, name in given.outcomes.items()}
    Wording.of(None, names, [], dict.fromkeys(decision for pair in pairs for decision in pair))
    changes: dict[Any, str] = {
        _name(old, new): _name(names.get(old, old), names.get(new, new)) for old, new in pairs
    }
    return given, Wording(given.labels, changes if names else {})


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
    max_conditions: int | None = None,
    labels: Mapping[str, str] | None = None,
    outcomes: Mapping[Any, str] | None = None,
    groups: Any = None,
    holdout: float = 0.2,
    random_state: Seed = 0,
    progress: bool = True,
) -> RuleSummary:
    """Summarise where two black boxes decide differently, and which way.

    A rule's outcome is a change, such as "grant to refuse", and the default is "same". Its confidence is the share
    of its rows that change so; the others may have had the new decision already. For numbers, rules add up to the
    new value less the old, and rounding is no change. The summary's ``changes`` counts the rows of each kind.

    A retrained model's changes are scattered along the cut-off, where no rule can follow them. So if both models have
    scores, ``near_cutoff`` counts the tenth of the "rows" whose old score is nearest to it, and the "changes" among
    them; and ``score_card`` is a card of the new score less the old, in ``score_unit``.

    Parameters
    ----------
    old, new : callables or models
        Each as for `Explainer`.
    data : DataFrame, or a sequence of texts or objects
    threshold : float, or a pair of them for ``old`` and ``new``, optional
    kind, embed, channels, max_rules, task, class_weight, max_conditions, labels, outcomes
        As for `Explainer` and `Explainer.summarize`.
    groups, holdout, random_state, progress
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
    probes = [box.ask(space, space.rows[:PROBED]) for box in boxes]
    numeric = any(choose_task(answers, task).numeric for answers in probes)
    if not numeric:
        _check_names(*probes)
    typical = float(np.median(np.abs(to_numbers(probes[0])))) if numeric else None
    difference = Difference(boxes[0], boxes[1], typical)
    asked = BlackBox(difference if numeric else difference.numbered)
    asked.parts = boxes
    reading = Reading(
        "regression" if numeric else "classification", holdout=holdout, groups=people_in(space, groups)
    )
    labelling = Labelling(asked, space, reading, None, seed, progress)
    material = labelling.material() if numeric else _of_changes(labelling.material(), difference)
    given, wording = _wording(labels, outcomes, space, list(difference.pairs))
    # Changes are rare, and a rule may cover rows that had the new decision already. Counted evenly, it could
    # lose to "same" and still say just where the change is.
    judged = None if numeric else class_weight or "balanced"
    options = SummaryOptions(
        max_rules, max_conditions=max_conditions, class_weight=class_weight, judged_by=judged
    )
    summary = compose(replace(material, large=lambda: material.pool), options, seed, progress)
    changes = material.records.decisions
    scores = (
        {} if numeric else _about_scores(boxes, labelling, (changes != SAME).to_numpy(), space, given, seed)
    )
    return as_summary(
        summary,
        changes=_counts(changes, numeric),
        wording=wording,
        queries=boxes[1].queries,
        black_box=BlackBox(difference),
        **scores,
    )
