"""One planted rule for each kind of object, put through everything that serves a table."""

import json
import pickle
from collections import Counter
from itertools import compress
from typing import NamedTuple

import numpy as np
import pytest

from eermstat import DataError, rules

RNG = np.random.default_rng(0)
N = 300
CAP = 1200


def stamped(n):
    pictures = RNG.random((n, 10, 10)) / 2
    for picture in compress(pictures, RNG.random(n) < 0.3):
        y, x = RNG.integers(8, size=2)
        picture[y : y + 3, x : x + 3] = [[1, 0, 1], [0, 1, 0], [1, 0, 1]]
    return pictures


class Case(NamedTuple):
    objects: object
    truth: object
    premise: str
    options: dict

    def decide(self, batch):
        return np.where([self.truth(one) for one in batch], "yes", "no")


CASES = {
    "events": Case(
        [RNG.choice(list("abcde"), RNG.integers(4, 12)).tolist() for _ in range(2 * N)],
        lambda h: any(x == "a" and "b" in h[i + 1 : i + 3] for i, x in enumerate(h)),
        "events has a then b within 2",
        {},
    ),
    "series": Case(
        RNG.integers(-2, 3, (2 * N, 10, 2)).cumsum(axis=1),
        lambda w: max((w[:-lag, 1] - w[lag:, 1]).max() for lag in (1, 2, 3)) >= 5,
        "pressure falls by 5 within 3",
        {"kind": "series", "channels": ["heat", "pressure"]},
    ),
    "images": Case(
        stamped(2 * N), lambda picture: (picture == 1).sum() >= 4, "image has patch 1", {"kind": "images"}
    ),
    "text": Case(
        [" ".join(RNG.choice(["not", "good", "film", "very", "a"], 7)) for _ in range(2 * N)],
        lambda text: "not good" in " ".join(text.split()),
        'text has "not good"',
        {},
    ),
}


class Run(NamedTuple):
    case: Case
    explainer: rules.Explainer
    summary: rules.RuleSummary
    asked: Counter


@pytest.fixture(scope="module", params=CASES)
def run(request):
    case = CASES[request.param]
    asked = Counter()

    def model(batch):
        assert type(batch) is type(case.objects)
        asked.update(np.asarray(one).tobytes() for one in batch)
        return case.decide(batch)

    explainer = rules.Explainer(model, case.objects[:N], max_queries=CAP, **case.options)
    summary = explainer.summarize()
    assert 0.88 * CAP <= summary.queries == asked.total() <= 0.9 * CAP
    explainer.max_queries = None
    return Run(case, explainer, summary, asked)


def test_the_planted_rule_comes_back_alone_and_parses(run):
    (rule,) = run.summary.rules
    assert str(rule) == f"{run.case.premise} -> yes" and rules.parse(str(rule)) == rule
    assert run.summary.held_out_fidelity == 1 > run.summary.baseline


def test_a_stored_summary_predicts_on_new_objects(run):
    new = run.case.objects[N:]
    text = run.summary.to_json()
    for loaded in (rules.from_json(text), pickle.loads(pickle.dumps(run.summary))):
        assert loaded.predict(new).tolist() == run.case.decide(new).tolist()
        assert loaded.to_json() == text and loaded.at(0).predict(new[:1]).tolist() == ["no"]
    with pytest.raises(rules.RuleError, match="kind of data"):
        rules.from_json(json.dumps(json.loads(text) | {"reader": {"kind": "sounds"}}))


@pytest.mark.parametrize("outcome", ["yes", "no"])
def test_a_local_rule_holds_and_its_advice_works(run, outcome, tmp_path):
    item = next(one for one in run.case.objects[N:] if run.case.decide([one])[0] == outcome)
    local = run.explainer.explain(item, max_queries=400)
    examples = [advice.example for advice in local.counterfactuals]
    assert local.decision == outcome and local.rule.covers(run.summary.read([item])).all()
    assert examples and outcome not in run.case.decide(examples)
    assert not local.rule.covers(run.summary.read(examples)).any()
    assert all(
        advice.rule.covers(run.summary.read([advice.example])).all() for advice in local.counterfactuals
    )
    page = local.report(tmp_path / "one.html").read_text()
    assert local.counterfactuals[0].advice.split()[0] in page.lower()
    assert ("<image" in page) == (run.case is CASES["images"])


def test_a_name_in_immutable_is_never_silently_ignored(run):
    item = next(filter(run.case.truth, run.case.objects[N:]))
    if run.case is CASES["text"]:
        advice = run.explainer.explain(item, immutable=["Not", "GOOD"], max_queries=100).counterfactuals
        assert all("not good" in one.example for one in advice)
    else:
        with pytest.raises(DataError, match="there is no .* 'presure'; there are"):
            run.explainer.explain(item, immutable="presure")


def test_no_object_is_asked_twice_but_for_the_check(run):
    run.explainer.explain_all(run.case.objects[:3], max_queries=100)
    run.summary.why(run.case.objects[:3])
    assert run.asked.total() - len(run.asked) <= CAP // 40
    assert run.explainer.queries == run.asked.total()


def test_questions_and_the_page_serve_it(run, tmp_path):
    item = next(filter(run.case.truth, run.case.objects[N:]))
    assert run.summary.why(item).loc[1, ["role", "black_box"]].tolist() == ["decides", "yes"]
    assert run.summary.about(run.case.premise)["applies_to"].tolist() == ["all"]
    assert run.summary.drivers("yes", top=1)["confidence"].tolist() == [1]
    page = run.summary.report(tmp_path / "rules.html").read_text()
    assert run.summary.rules[0].conditions[0].in_words() in page
    assert ("painted out" in page) == (run.case is CASES["images"])


def test_a_card_serves_it(run):
    card = rules.from_json(run.explainer.summarize(combine="points", max_conditions=3).to_json())
    new = run.case.objects[N:]
    assert card.predict(new).tolist() == run.case.decide(new).tolist() and card.points(new).nunique() == 2
    assert "band" not in str(card)


def test_records_alone_give_the_rule_too(run):
    objects = run.case.objects
    summary = rules.summarize(objects[:N], run.case.decide(objects[:N]), **run.case.options)
    assert summary.fidelity(objects[N:], run.case.decide(objects[N:])) == 1


def test_a_comparison_says_where_two_models_differ(run, monkeypatch):
    monkeypatch.setattr("eermstat.rules.spaces.objects.ObjectSpace.budget", 800)
    case = run.case
    change = rules.compare(lambda batch: ["no"] * len(batch), case.decide, case.objects[:N], **case.options)
    assert case.premise in str(change.rules[0]) and change.rules[0].outcome == "no to yes"
    assert change.held_out_fidelity == 1 and change.queries <= 800
