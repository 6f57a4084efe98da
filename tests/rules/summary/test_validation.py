"""What a validator checks: the baseline, the hold-out, stability, rare outcomes and the range of a score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

from eermstat import EERMError, rules
from eermstat.rules import RuleSummary


def smooth(rows):
    return 1 / (1 + np.exp(-1.5 * rows["score"] - (rows["age"] - 50) / 20 - rows["owner"]))


def measured(texts, data, decisions, **options):
    return RuleSummary.from_rules(texts, False, data, decisions, held_out=np.ones(len(data), bool), **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("copies", [10, 80])
def test_coin_flips_of_repeated_people_get_no_significant_rule(seed, copies, people):
    data = people(100, seed).iloc[np.repeat(range(100), copies)]
    flips = np.repeat(np.random.default_rng(seed).random(100) < 0.5, copies)
    found = rules.summarize(data, flips)
    assert found.n_held_out == 20 * copies and not set(data.index[found.held_out]) & set(
        data.index[~found.held_out]
    )
    assert len(found) <= 1 and not (found.table()["p_adjusted"] < 0.05).any()
    assert ("No rules were found that beat a constant" in str(found)) == (not found.rules)


def test_a_black_box_that_memorised_repeated_people_gets_no_significant_rule(people, small):
    data = people(100)[["age", "score", "noise"]].iloc[np.repeat(range(100), 10)]
    flips = np.repeat(np.random.default_rng(0).random(100) < 0.5, 10)
    found = small(KNeighborsClassifier(1).fit(data, flips), data).summarize(4)
    assert not (found.table()["p_adjusted"] < 0.05).any() and found.improvement_interval[0] < 0


def test_groups_and_their_copies_stay_on_one_side(people, planted, small):
    data = pd.concat([people(600), people(600)[:20]], ignore_index=True)
    person = np.append(np.arange(600) // 6, 100 + np.arange(20))
    for found in (
        rules.summarize(data, planted(data), groups=person),
        small(planted, data, groups=person).summarize(),
    ):
        assert not set(person[found.held_out]) & set(person[~found.held_out])
        assert np.array_equal(found.held_out[:20], found.held_out[600:]) and 110 <= found.n_held_out <= 124


def test_a_few_large_groups_still_give_rules_unless_none_can_be_held_out(people, planted):
    data = people(1000)
    found = rules.summarize(data, planted(data), groups=np.arange(1000) % 5)
    assert found.n_held_out == 200 and found.held_out_fidelity > 0.95
    with pytest.raises(EERMError, match="none can be held out"):
        rules.summarize(data, planted(data), groups=np.arange(1000) % 3)


def test_many_weighted_ranks_are_recovered(people):
    data = people(1500)[["age", "noise"]]
    found = rules.summarize(data, data["age"] ** 2 // 1000, task="ordinal", class_weight="balanced")
    assert found.held_out_fidelity < 0.05


def test_rows_of_a_coarse_table_are_not_taken_for_copies():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (1000, 2)), columns=["a", "b"])
    found = rules.summarize(data, data["a"] & data["b"])
    assert (found.n_held_out, found.held_out_fidelity, len(found)) == (200, 1, 1)


def test_the_same_rows_are_held_out_in_any_order_and_with_any_seed(people, planted):
    data = people(300)
    shuffled = data.sample(frac=1, random_state=0)
    first, second = (
        rules.summarize(data, planted(data)),
        rules.summarize(shuffled, planted(shuffled), random_state=1),
    )
    assert set(data.index[first.held_out]) == set(shuffled.index[second.held_out])


def test_nearly_the_same_rows_are_held_out_of_nearly_the_same_data(people):
    data = people(1000)
    whole, most = (rules.summarize(rows, [0] * len(rows)) for rows in (data, data[100:]))
    first, second = (set(one.data.index[one.held_out]) for one in (whole, most))
    assert len(first & second) > 0.9 * len(second)


def test_the_baseline_is_the_best_constant_on_the_held_out_rows(summary, people, planted):
    share = (planted(people())[summary.held_out] == "grant").mean()
    assert summary.baseline == pytest.approx(share) and summary.improvement == pytest.approx(1 - share)
    low, high = summary.improvement_interval
    assert 0 < low < 1 - share < high
    text = " ".join(str(summary).split())
    assert (
        f"constant): {share:.3f}" in text
        and f"by {1 - share:.3f} (95% interval {low:.3f} to {high:.3f})." in text
    )


def test_an_ordinal_baseline_is_the_median_and_a_numeric_one_is_zero():
    data, everything = pd.DataFrame({"x": range(10)}), np.ones(10, bool)
    grades = [0, 0, 0, 0, 1, 1, 2, 2, 2, 2]
    ranks = RuleSummary.from_rules(["x > 4 -> 2"], 0, data, grades, task="ordinal", held_out=everything)
    assert (ranks.held_out_fidelity, ranks.baseline, ranks.improvement) == pytest.approx((0.2, 0.8, 0.6))
    assert RuleSummary.from_rules(["x > 4 -> add 5"], 2, data, data["x"], held_out=everything).baseline == 0


@pytest.mark.parametrize("repeats", [1, 8])
def test_the_interval_of_the_improvement_covers_it(repeats):
    rng, hits = np.random.default_rng(0), []
    for _ in range(120):
        x, person = rng.random(60), np.repeat(range(60), repeats)
        decisions = (x < 0.3) ^ (rng.random(60) < 0.1)
        found = measured(
            ["x < 0.3 -> True"], pd.DataFrame({"x": x[person]}), decisions[person], groups=person
        )
        hits.append(found.improvement_interval[0] <= 0.34 - 0.1 <= found.improvement_interval[1])
    assert 0.9 <= np.mean(hits) < 1


@pytest.mark.parametrize(
    ("rule", "flagged", "sentence"),
    [
        ("x < 3", 2, "the rules beat the best constant by 0.010 (95% interval -0.0"),
        ("x < 3", 2, "which may be chance."),
        ("x < 9", 2, "do not beat the best constant: they gain -0.050"),
        ("x < 9", 0, "all have one decision"),
    ],
)
def test_the_verdict_says_no_more_than_the_rows_show(rule, flagged, sentence):
    data = pd.DataFrame({"x": range(100)})
    assert sentence in " ".join(str(measured([f"{rule} -> True"], data, data["x"] < flagged)).split())


def test_rules_that_lose_to_the_constant_on_held_out_rows_are_dropped(people, planted):
    data, decisions = people(), planted(people())
    held_out = rules.summarize(data, decisions).held_out
    found = rules.summarize(data, np.where(held_out & (data["noise"] < 0.9), "grant", decisions))
    assert (found.rules, found.default, found.held_out_fidelity) == ([], "grant", found.baseline)
    assert len(found.at(3)) == 3 and found.at(3).improvement < 0


def test_two_seeds_tell_one_story_and_recurrence_tells_which_rules_are_firm(people):
    first, second = (
        rules.Explainer(smooth, people(), threshold=0.8, random_state=seed).summarize(4) for seed in (1, 2)
    )
    shared = [rule in second.rules for rule in first.rules]
    new = people(5000, seed=1)
    assert np.mean(shared) >= 0.5 and (first.predict(new) != second.predict(new)).mean() < 0.02
    few = people(150)
    noisy = rules.summarize(few, smooth(few) > np.random.default_rng(0).random(150), holdout=0)
    assert noisy.table()["recurrence"].max() < first.table()["recurrence"].max() == 1


def test_a_summary_claims_only_the_stages_that_ran(explainer):
    usual, paper = explainer.summarize(), explainer.summarize(refine=False, n_local=40)
    assert usual.n_local == 0 and "local" not in str(usual).lower() and "merged" not in str(usual)
    assert set(usual.rules) <= set(usual.dendrogram.rules) and len(usual.dendrogram.cut(1)) == 1
    assert f"merged from {paper.n_local}" in str(paper) and "ecurrence" not in str(paper)
    tree = paper.dendrogram
    cut = {
        (rule.conditions, rule.outcome)
        for rule in tree.cut(tree.n_local - tree.cuts.query("chosen")["steps"].item())
    }
    assert paper.combine == "vote" and {(rule.conditions, rule.outcome) for rule in paper.rules} <= cut


@pytest.mark.parametrize("combine", ["first", "vote"])
def test_class_weights_find_a_rare_outcome(combine, people, small):
    new = people(20_000, seed=1)
    cut = smooth(new).quantile(0.98)
    explainer, flagged = small(smooth, people(2000), 30_000, threshold=cut), smooth(new) >= cut
    plain, even = (explainer.summarize(2, combine=combine, class_weight=w) for w in (None, "balanced"))
    assert even.predict(new)[flagged].mean() > max(0.9, plain.predict(new)[flagged].mean() + 0.1)
    assert even.fidelity(new, flagged) == pytest.approx(balanced_accuracy_score(flagged, even.predict(new)))
    assert even.baseline == pytest.approx(0.5) and "balanced fidelity" in str(even)
    heavy = explainer.summarize(2, combine=combine, class_weight={True: 50})
    assert heavy.predict(new)[flagged].mean() > 0.9
    assert rules.from_json(heavy.to_json()).fidelity(new, flagged) == heavy.fidelity(new, flagged)


def test_the_summary_of_a_score_stays_in_its_range(people, small):
    def chance(rows):
        return 0.01 + 0.98 * ((rows["age"] > 50) * 1 + rows["owner"] + (rows["score"] > 0) > 1)

    found = small(chance, people(), 4000, task="regression").summarize(3, max_conditions=1)
    scores, predicted = chance(people()), found.predict(people(5000, seed=1))
    unlimited = RuleSummary(found.rules, found.default).predict(people(5000, seed=1))
    assert (
        not unlimited.between(scores.min(), scores.max()).all()
        and predicted.between(scores.min(), scores.max()).all()
    )
    assert "one above 0.99 as 0.99" in " ".join(str(found).split())
    assert rules.from_json(found.to_json()).predict(people(5000, seed=1)).equals(predicted)


def test_each_row_of_the_frontier_is_a_summary_also_after_loading(summary, people, planted):
    data, loaded = people()[summary.held_out], rules.from_json(summary.to_json())
    for row in summary.frontier.itertuples():
        other = summary.at(row.rules)
        assert (len(other), other.held_out_fidelity) == (row.rules, row.fidelity)
        assert row.fidelity == (other.predict(data) == planted(data)).mean()
        assert str(loaded.at(row.rules)) == str(other)
    with pytest.raises(EERMError, match="must be one of"):
        summary.at(99)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"combine": "sum"}, "'first', 'vote'"),
        ({"class_weight": "even"}, "'balanced'"),
        ({"class_weight": {"refused": 2}}, "none of the black box's"),
        ({"class_weight": {"refuse": 0}}, "above 0"),
        ({"n_local": 0}, "n_local"),
    ],
)
def test_bad_options_name_their_cause(options, message, explainer):
    with pytest.raises(EERMError, match=message):
        explainer.summarize(**options)
