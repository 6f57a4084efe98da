import numpy as np
import pytest

from eermstat import EERMError, rules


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


def test_the_summary_and_its_page_count_the_changes_and_point_out_a_weak_rule(people, tmp_path):
    def old(rows):
        return np.where(rows["noise"] * 1e4 % 1 > 0.3, "refuse", "grant")  # which no rule can follow

    def new(rows):
        return np.where(rows["age"] < 30, "refuse", old(rows))

    data = people(1000)
    changed = old(data) != new(data)
    found = rules.from_json(rules.compare(old, new, data, 1).to_json())
    assert found.changes == {"same": (~changed).sum(), "grant to refuse": changed.sum()}
    page = found.report(tmp_path / "page.html").read_text(encoding="utf-8")
    share = changed[found.rules[0].covers(data)].mean()
    for text in (" ".join(str(found).split()), page):
        assert "Where two models differ" in text and "arrives at" not in text
        assert f"{changed.sum()} go from grant to refuse" in text
        assert f"only {share:.0%} of them go from grant to refuse" in text


def test_numbers_are_said_to_go_up_or_down_and_equal_models_to_agree(people):
    data = people()
    found = rules.compare(lambda r: r["income"] / 7, lambda r: r["income"] / 7 - 20 * r["owner"], data)
    assert f"{data['owner'].sum():,} go down." in " ".join(str(found).split())
    same = rules.compare(lambda r: r["age"] < 30, lambda r: r["age"] < 30, data)
    assert "They agree on every one." in " ".join(str(same).split())


def test_a_retrained_model_gets_a_card_of_its_scores_and_a_count_of_changes_near_the_cut_off(
    people, tmp_path
):
    def old(rows):
        return 1 / (1 + np.exp(-2 * rows["score"] - rows["noise"]))

    def new(rows):
        return 1 / (
            1 + np.exp(-2 * rows["score"] - rows["noise"] - 0.2 * rows["owner"] + 0.1 * (rows["age"] > 50))
        )

    data = people(2000)
    found = rules.compare(old, new, data, threshold=0.5, outcomes={True: "flagged", False: "passed"})
    changed = (old(data) >= 0.5) != (new(data) >= 0.5)
    near = (2 * data["score"] + data["noise"]).abs().rank() <= 200
    assert found.near_cutoff == {"rows": 200, "changes": changed[near].sum()} and found.queries < 20_000
    shift = 0.2 * data["owner"] - 0.1 * (data["age"] > 50)
    for summary in (found, rules.from_json(found.to_json())):
        assert summary.score_card.predict(data).to_numpy() == pytest.approx(shift, abs=1e-3)
        assert f"Of those changes, {changed[near].sum() / changed.sum():.0%} are among the 10%" in " ".join(
            str(summary).split()
        )
    page = found.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "log-odds of flagged less the old" in page and "go from passed to flagged" in page
    assert rules.compare(lambda r: old(r) > 0.5, lambda r: new(r) > 0.5, data).score_card is None


def test_models_that_name_their_decisions_differently_are_refused(people, planted):
    with pytest.raises(EERMError, match="no decision could count as the same"):
        rules.compare(planted, lambda rows: planted(rows) == "grant", people())
    opposite = rules.compare(lambda rows: ["a"] * len(rows), lambda rows: ["b"] * len(rows), people(100))
    assert opposite.changes == {"a to b": 100}


@pytest.mark.parametrize(
    "again", [lambda x: x * 0.1 * 3, lambda x: (x * 0.3).astype("float32"), lambda x: (x + 5) * 0.3 - 1.5]
)
def test_rounding_is_no_change_but_a_small_real_one_is(people, again):
    data = people(500)

    def old(rows):
        return rows["score"] * 0.3

    assert (again(data["score"]).astype(float) != old(data)).any()
    found = rules.compare(old, lambda rows: again(rows["score"]), data)
    assert found.changes == {"same": 500} and not found.rules
    moved = rules.compare(old, lambda rows: old(rows) + 1e-9 * rows["owner"], data)
    assert moved.changes["up"] == data["owner"].sum()
