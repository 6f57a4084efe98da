import numpy as np
import pytest

from eermstat import rules


@pytest.fixture(autouse=True)
def few_copies(monkeypatch):
    monkeypatch.setattr("eermstat.rules.blackbox.labelling.COPIES", 5000)


def test_a_planted_change_is_one_rule_though_some_of_its_rows_had_that_decision_already(people, planted):
    def new(rows):
        return np.where((rows["noise"] > 0.8) & (rows["job"] == "nurse"), "refuse", planted(rows))

    data = people(2000)
    changed, found = new(data) != planted(data), rules.compare(planted, new, data)
    assert 0.02 < changed.mean() < 0.04 and found.default == "same"
    assert [str(rule) for rule in found.rules] == ['job = nurse and noise > 0.8 -> "grant to refuse"']
    assert found.table()["confidence"].item() == changed[found.rules[0].covers(data)].mean() < 1


def test_changes_in_both_directions_are_told_apart(people):
    found = rules.compare(
        lambda r: r["age"].between(30, 49), lambda r: r["age"].between(35, 59) * 1, people()
    )
    ages = people(500, seed=1)
    expected = np.select(
        [ages["age"].between(30, 34), ages["age"].between(50, 59)], ["True to 0", "False to 1"], "same"
    )
    assert len(found) == 2 and found.predict(ages).tolist() == expected.tolist()


def test_one_score_at_two_thresholds_and_at_one(people):
    def score(rows):
        return rows["noise"]

    moved = rules.compare(score, score, people(), threshold=(0.5, 0.6))
    assert [str(rule) for rule in moved.rules] == ['noise > 0.5 and noise <= 0.6 -> "True to False"']
    same = rules.compare(score, score, people(), threshold=0.5)
    assert (same.rules, same.default) == ([], "same")


def test_numbers_are_compared_by_their_difference(people):
    found = rules.compare(lambda r: r["income"] / 7, lambda r: r["income"] / 7 - 20 * r["owner"], people())
    assert found.predict(people(seed=1)).tolist() == (-20.0 * people(seed=1)["owner"]).tolist()
