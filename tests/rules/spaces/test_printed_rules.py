"""Whatever the names in the data, every printed rule parses back, holds where it is said to, and survives JSON.

What a condition means is worked out here by plain loops over the user's own objects.
"""

import operator
from decimal import Decimal
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from eermstat import rules

ODD_WORDS = """and or not then if has lacks any none of at least times within with starts does points always max length
patch rises by for some events text series image inf nan missing true 7 007 1e5 2nd don't l’été e-mail _
straße वापसी 退款"""
WORDS = ODD_WORDS.split()
SIGNS = list('"\\{},`>$😂')
NAMES = [
    *WORDS,
    *SIGNS,
    "",
    " ",
    "True",
    "a b",
    "a -> b",
    'it\'s "so"',
    "a\nb",
    "1.50",
    "-3",
    "2024-01-31",
    "<b>",
]
COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
N = 160
SEEDS = range(1)  # more make a longer search for faults


def has_term(text, term):
    return f" {term} " in f" {text.lower()} "


def least_gap(history, first, second, in_steps):
    pairs = combinations(enumerate(history), 2)
    gaps = [j - i if in_steps else u - t for (i, (t, a)), (j, (u, b)) in pairs if (a, b) == (first, second)]
    return min(
        (gap.total_seconds() if isinstance(gap, pd.Timedelta) else gap for gap in gaps), default=np.inf
    )


def measured(condition, item):
    match condition:
        case rules.TextLength():
            return len(item)
        case rules.EventCount(label=label):
            return sum(own == label for _, own in item)
        case rules.OrderWithin(first=first, second=second, unit=unit):
            return least_gap(item, first, second, unit == "steps")
    values = [Decimal(str(value)) for value in item[condition.column].to_numpy()]
    if isinstance(condition, rules.SeriesLevel):
        levels = {"max": max(values), "min": min(values), "first": values[0], "last": values[-1]}
        return levels.get(condition.statistic, sum(values) / len(values))
    rises = [b - a for (i, a), (j, b) in combinations(enumerate(values), 2) if j - i <= condition.within]
    return max(0, *(rise if condition.direction == "rise" else -rise for rise in rises))


def holds(condition, item):
    match condition:
        case rules.Has(column="text"):
            met = has_term(item, condition.concept)
        case rules.HasAny():
            met = any(has_term(item, term) for term in condition.concepts)
        case rules.Has():
            met = any(label == condition.concept for _, label in item)
        case rules.Order():
            met = least_gap(item, condition.first, condition.second, True) < np.inf
        case rules.EventPlace():
            met = item[-(condition.place == "end")][1] == condition.label
        case _:
            return COMPARE[condition.op](
                Decimal(str(measured(condition, item))), Decimal(str(condition.value))
            )
    return met != condition.negated


def some(rng, names, n):
    return [names[place] for place in rng.permutation(len(names))[:n]]


def texts(rng):
    terms = some(rng, WORDS, 9) + some(rng, SIGNS, 2)
    objects = [
        " ".join(terms[i] for i in rng.integers(len(terms), size=rng.integers(2, 8))) for _ in range(2 * N)
    ]
    tested = [*terms[:3], terms[-1], " ".join(terms[3:5])]
    return objects, [lambda text, term=term: has_term(text, term) for term in tested] + [
        lambda text: len(text) > 25
    ]


def events(rng):
    labels = a, b, c, d, _ = some(rng, NAMES, 5)
    start, tick = (pd.Timestamp("2024-03-01"), pd.Timedelta(minutes=45)) if rng.random() < 0.5 else (0, 0.25)
    objects = [
        [
            (start + int(step) * tick, labels[rng.integers(5)])
            for step in rng.integers(4, size=rng.integers(3, 9)).cumsum()
        ]
        for _ in range(2 * N)
    ]
    return objects, [
        lambda history: least_gap(history, a, b, True) <= 2,
        lambda history: (
            least_gap(history, c, d, False) <= least_gap([(start, a), (start + 3 * tick, b)], a, b, False)
        ),
        lambda history: sum(label == d for _, label in history) > 1,
        lambda history: history[-1][1] == c,
    ]


def series(rng):
    """Readings in tenths, whose differences are not exact in binary."""
    channels = a, b = some(rng, NAMES, 2)
    values = (rng.integers(-3, 4, (2 * N, 6, 2)).cumsum(axis=1) / 10).astype(
        rng.choice(["float32", "float64"])
    )
    return [pd.DataFrame(window, columns=channels) for window in values], [
        lambda window: np.diff(window[a].to_numpy()).min() < -0.25,
        lambda window: window[b].to_numpy().max() > 0.35,
        lambda window: window[a].to_numpy().mean() > 0.11,
    ]


def images(rng):
    objects = rng.random((2 * N, 10, 10)) / 2
    for level in (1, -0.5):
        for place in rng.permutation(2 * N)[: N // 2 + 20]:
            y, x = rng.integers(8, size=2)
            objects[place, y : y + 3, x : x + 3] = level
    return objects, [lambda picture: (picture == 1).sum() > 3, lambda picture: (picture == -0.5).sum() > 3]


class Trial:
    """A model that adds up a few tests of objects with odd names, and has odd names for its two outcomes."""

    def __init__(self, draw, seed):
        rng = np.random.default_rng(seed)
        objects, self.tests = draw(rng)
        self.objects = objects[:N]
        self.new = objects[N : N + 40]
        self.options = {"kind": "images"} if draw is images else {}
        self.outcomes = some(rng, NAMES, 2)
        self.explainer = rules.Explainer(self.decide, self.objects, max_queries=700, **self.options)
        self.summary = self.explainer.summarize()
        self.explainer.max_queries = None

    def decide(self, batch, first=0):
        needed = 1 + (len(self.tests) > 2)
        return [
            self.outcomes[sum(map(bool, (test(item) for test in self.tests[first:]))) >= needed]
            for item in batch
        ]

    def covered(self, text, objects, summary):
        """Where a printed rule holds. Only a summary knows what a patch is."""
        rule = rules.parse(text)
        assert str(rule) == text
        found = rule.covers(summary.read(objects)).tolist()
        if not self.options:
            assert found == [
                all(holds(condition, item) for condition in rule.conditions) for item in objects
            ], text
        return np.array(found)

    def check(self, summary):
        loaded = rules.from_json(summary.to_json())
        assert loaded.to_json() == summary.to_json() and str(loaded) == str(summary)
        assert summary.rules and loaded.rules == summary.rules
        covers = np.array([self.covered(str(rule), self.new, loaded) for rule in summary.rules]).T
        for rule in summary.rules:
            assert all(str(condition) in str(summary) for condition in rule.conditions)
        if summary.cutoffs is None:
            outcomes = [*(rule.outcome for rule in summary.rules), summary.default]
            expected = [outcomes[[*row, True].index(True)] for row in covers]
        else:
            ((cutoff, outcome),) = summary.cutoffs.items()
            totals = covers @ [rule.outcome.amount for rule in summary.rules]
            expected = [outcome if total >= cutoff else summary.default for total in totals]
        assert summary.predict(self.new).tolist() == loaded.predict(self.new).tolist() == expected


@pytest.fixture(
    scope="module",
    params=[(draw, seed) for draw in (texts, events, series, images) for seed in SEEDS],
    ids=lambda p: f"{p[0].__name__}-{p[1]}",
)
def trial(request):
    return Trial(*request.param)


def test_a_list(trial):
    trial.check(trial.summary)


def test_a_card(trial):
    trial.check(trial.explainer.summarize(combine="points"))


def test_a_comparison(trial, monkeypatch):
    monkeypatch.setattr("eermstat.rules.spaces.objects.ObjectSpace.budget", 600)
    trial.check(
        rules.compare(lambda batch: trial.decide(batch, 1), trial.decide, trial.objects, **trial.options)
    )


def test_local_rules_and_advice(trial):
    for item, local in zip(trial.new, trial.explainer.explain_all(trial.new[:3], max_queries=200)):
        assert rules.parse(str(local.rule)) == local.rule and [local.decision] == trial.decide([item])
        assert trial.covered(str(local.rule), [item], trial.summary).all()
        for advice in local.counterfactuals:
            assert trial.covered(str(advice.rule), [advice.example], trial.summary).all()
            assert trial.decide([advice.example]) == [advice.rule.outcome] != [local.decision]


def conditions_naming(a, b):
    for negated in (False, True):
        yield rules.Has("text", a, negated)
        yield rules.HasAny("text", (a, b), negated)
        yield rules.Has("events", a, negated)
        yield rules.Has("object", a, negated)
        yield rules.Order("events", a, b, negated)
        yield rules.EventPlace("events", "start", a, negated)
        yield rules.EventCount("events", a, "<=" if negated else ">", 2)
        yield rules.SeriesLevel(a, "max", "<" if negated else ">", -0.5)
        yield rules.SeriesSwing(a, "fall", 2, "<" if negated else ">=", 1e-7)
        yield rules.TextLength(a, "<=" if negated else ">", 20)
        for value, unit in ((3, "steps"), (0.25, "time units"), (5400, "seconds"), (0, "seconds")):
            yield rules.OrderWithin("events", a, b, ">" if negated else "<=", value, unit)


def test_every_name_parses_back_in_every_kind_of_condition():
    rng = np.random.default_rng(0)
    for a, b, outcome in zip(NAMES, some(rng, NAMES, len(NAMES)), some(rng, NAMES, len(NAMES))):
        conditions = list(conditions_naming(a, b))
        for first, second in zip(conditions, some(rng, conditions, len(conditions))):
            for rule in (
                rules.Rule([first]),
                rules.Rule([first], rules.Points(-2)),
                rules.Rule([second, first], outcome),
            ):
                assert rules.parse(str(rule)) == rule
