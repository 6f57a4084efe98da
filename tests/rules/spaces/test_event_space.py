import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest

from eermstat import DataError, rules

RNG = np.random.default_rng(1)
HISTORIES = [
    RNG.choice(["in", "pay", "fail", "move", "out"], RNG.integers(3, 12)).tolist() for _ in range(300)
]
START = dt.datetime(2024, 3, 1)
DATED = [
    [
        (START + dt.timedelta(hours=int(hours)), label)
        for hours, label in zip(RNG.integers(1, 40, 12).cumsum(), h)
    ]
    for h in HISTORIES
]
LOG = pd.DataFrame(
    [(f"c{number}", *event) for number, history in enumerate(DATED) for event in history],
    columns=["customer", "at", "what"],
)


def soon(history):
    pairs = ((a, b) for i, a in enumerate(history) for b in history[i + 1 :])
    return any((a[1], b[1]) == ("fail", "move") and b[0] - a[0] <= dt.timedelta(days=2) for a, b in pairs)


def soon_in_log(log):
    assert log.dtypes[["at", "what"]].equals(LOG.dtypes[["at", "what"]])
    histories = {}
    for customer, *event in log.itertuples(index=False):
        histories.setdefault(customer, []).append(event)
    return [soon(sorted(history)) for history in histories.values()]


def test_counts_absence_and_the_end_come_back():
    def model(batch):
        return [(h.count("fail") >= 3 and "pay" not in h) or h[-1] == "out" for h in batch]

    found = rules.Explainer(model, HISTORIES, max_queries=3000).summarize()
    assert {frozenset(map(str, rule.conditions)) for rule in found.rules} == {
        frozenset({"events has fail at least 3 times", "events lacks pay"}),
        frozenset({"events ends with out"}),
    }


def test_a_span_of_time_comes_back_from_a_shuffled_long_table():
    shuffled = LOG.sample(frac=1, random_state=0)
    explainer = rules.Explainer(soon_in_log, shuffled, kind="events", groups="customer", max_queries=2000)
    summary = rules.from_json(explainer.summarize().to_json())
    assert list(map(str, summary.rules)) == ["events has fail then move within 2 days -> True"]
    assert summary.predict(shuffled).to_dict() == {f"c{i}": soon(history) for i, history in enumerate(DATED)}
    assert summary.predict(DATED).tolist() == list(map(soon, DATED))
    assert explainer.explain(LOG[LOG["customer"] == "c0"]).decision == soon(DATED[0])


@pytest.mark.parametrize("clock", [int, lambda t: t / 2, lambda t: START.date() + dt.timedelta(days=t)])
def test_copies_keep_the_type_and_order_of_times_and_the_lengths_of_the_data(clock):
    data = [[(clock(3 * step), label) for step, label in enumerate(history)] for history in HISTORIES[:50]]

    def model(batch):
        for times in ([time for time, _ in history] for history in batch):
            assert (
                0 < len(times) <= 11 and times == sorted(times) and set(map(type, times)) == {type(clock(0))}
            )
        return [history[0][1] == "in" for history in batch]

    explainer = rules.Explainer(model, data, max_queries=600)
    assert explainer.explain(max(data, key=len)).counterfactuals


def test_histories_of_one_length_keep_it():
    data = RNG.integers(0, 4, (100, 6))
    explainer = rules.Explainer(
        lambda batch: (batch == 3).sum(axis=1) > 2, data, kind="events", max_queries=1500
    )
    local = explainer.explain([3, 3, 0, 1, 3, 2], counterfactuals=1)
    assert re.fullmatch('replace "3" at step [125] by "[012]"', local.counterfactuals[0].advice)


def test_a_comparison_refuses_a_model_that_does_not_repeat_itself():
    with pytest.raises(rules.BlackBoxError, match="asked again"):
        rules.compare(
            lambda batch: [0] * len(batch), lambda batch: RNG.integers(2, size=len(batch)), HISTORIES
        )


def followed(history, advice):
    """The history after a reader has done what the advice says."""
    steps = dict(enumerate(history, 1))
    for number, one in enumerate(advice.split(", ")):
        verb, label = re.match(r'(\w+) "(\w+)"', one).groups()
        if verb in ("drop", "move"):
            assert steps.pop(int(re.search(r"(?:at|from) step (\d+)", one)[1])) == label
        if verb in ("add", "move"):
            side, step = re.search(r"(after|before) step (\d+)", one).groups()
            steps[int(step) + (0.5 if side == "after" else -0.5) + number / 1000] = label
    return [steps[step] for step in sorted(steps)]


def test_advice_drops_adds_or_moves_an_event_as_its_words_say():
    def model(batch):
        return [any(x == "fail" and "move" in h[i + 1 : i + 3] for i, x in enumerate(h)) for h in batch]

    explainer = rules.Explainer(model, HISTORIES, max_queries=1000)
    explainer.max_queries = None
    history = ["in", "fail", "pay", "move", "out"]
    assert {one.advice for one in explainer.explain(history, counterfactuals=2).counterfactuals} == {
        'drop "fail" at step 2',
        'drop "move" at step 4',
    }
    verbs = set()
    for one in [history, ["in", "out"], *HISTORIES[:4]]:
        for options in ({}, {"increasing": ["fail", "move"]}, {"immutable": "move"}):
            for advice in explainer.explain(one, max_queries=300, **options).counterfactuals:
                assert followed(one, advice.advice) == advice.example and model([advice.example]) != model(
                    [one]
                )
                assert "immutable" not in options or '"move"' not in advice.advice
                verbs.add(advice.advice.split()[0])
    assert verbs >= {"drop", "add"}


@pytest.mark.parametrize(
    "data, options, message",
    [
        ([], {"kind": "events"}, "0 items"),
        ([[], []], {}, "all 2 histories are empty"),
        ([["a"], "b"], {}, "position 1 is 'b'"),
        ([["a", None], ["b"]], {}, "but one is None"),
        ([[(1, "a")], ["b"]], {}, "all labels, or all"),
        ([[0.5, 1.5], [2.5, 1.0]], {}, 'kind="series"'),
        ([[(1, "a")], [(2, "a"), (1, "b")]], {}, "position 1 is not in order of time"),
        ([[("2024-01-01", "a")], [("2024-01-02", "a")]], {}, "pd.to_datetime"),
        ([[(np.nan, "a")], [(1, "a")]], {}, "the time is missing in 1 event;"),
        ([[1, "1"], [2]], {}, "the labels 1 and '1' would read alike"),
        (
            LOG.set_axis(["customer", "x", "x"], axis=1),
            {"kind": "events", "groups": "customer"},
            "several columns",
        ),
        ([["a"] * 10_001, ["a"]], {}, "the limit is 10,000"),
        (LOG, {"kind": "events"}, "groups="),
        (LOG.assign(amount=1), {"kind": "events", "groups": "customer"}, "Leave out any others"),
        (LOG.astype({"at": str}), {"kind": "events", "groups": "customer"}, "pd.to_datetime"),
    ],
)
def test_bad_histories_are_refused_before_any_query(data, options, message):
    with pytest.raises(DataError, match=re.escape(message)):
        rules.Explainer(pytest.fail, data, **options)
