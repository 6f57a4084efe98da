import json
import pickle
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import jaccard
from scipy.stats import fisher_exact
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from eermstat import DataError, EERMError, rules
from eermstat.rules import RuleSummary, parse
from eermstat.rules.blackbox.bitsets import pack
from eermstat.rules.blackbox.candidates import coarse_bounds
from eermstat.rules.blackbox.labelling import Reading, recorded
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.language.cells import Cells
from eermstat.rules.language.conditions import upper_bound
from eermstat.rules.search.list_criterion import ListCriterion
from eermstat.rules.search.list_goal import PricedVocabulary
from eermstat.rules.search.prices import PriceList
from eermstat.rules.search.rule_list import ListSearch

STORED = Path(__file__).parent / "stored"
PLANTED = {
    frozenset({"age < 30", "income > 40000"}),
    frozenset({"score > 0.4", "job in {driver, none}"}),
    frozenset({"owner = True", "age >= 65"}),
}


def premises(summary):
    return {frozenset(map(str, rule.conditions)) for rule in summary.rules}


def by_hand(texts, default, row):
    """The vote, as the printed summary describes it."""
    votes = {}
    for rule in map(parse, texts):
        votes.setdefault(rule.outcome, []).extend([rule.weight or 1] * int(rule.covers(row).item()))
    means = {outcome: np.mean(sorted(weights)[-3:]) for outcome, weights in votes.items() if weights}
    return max(means, key=means.get) if means else default


def test_three_planted_rules_come_back(summary, people, planted):
    assert premises(summary) == PLANTED and summary.default == "grant"
    assert (
        summary.fidelity(people(3000, seed=9), planted(people(3000, seed=9)))
        == summary.held_out_fidelity
        == 1
    )


def test_they_come_back_from_noisy_records_alone(people, planted):
    data = people(3000)
    noisy = (planted(data) == "refuse") ^ (np.random.default_rng(1).random(3000) < 0.05)
    found = rules.summarize(data, noisy, n_local=30)
    assert len(found) == 3 and found.fidelity(data, planted(data) == "refuse") > 0.99
    assert found.queries == 0 and found.held_out_fidelity == pytest.approx(0.95, abs=0.025)


def test_they_come_back_when_they_cover_most_rows(people, small):
    def black_box(r):
        return np.where((r["age"] < 50) & (r["noise"] < 0.9) | (r["score"] > 0) & ~r["owner"], "a", "b")

    found = small(black_box, people()).summarize(n_local=20)
    assert found.fidelity(people(seed=1), black_box(people(seed=1))) > 0.99 and len(found) == 2


def test_a_lists_vocabulary_counts_each_condition_and_its_complement(explainer):
    prices = PriceList(explainer._pool)
    pool = prices.sorted(explainer._pool)
    vocabulary = PricedVocabulary.of(pool, prices.cheapest, prices)
    rows = np.random.default_rng(0).random(len(pool)) < 0.3
    met = np.array([condition.holds(pool.cells) for condition in prices.cheapest])
    assert vocabulary.flipped.any() and np.array_equal(
        vocabulary.counts(pack(rows)), met[:, rows].sum(axis=1)
    )
    assert np.array_equal([vocabulary[i].bits for i in range(len(met))], pack(met))


def test_round_thresholds_are_well_apart_and_mostly_the_same_on_another_sample():
    rng = np.random.default_rng(0)
    shares = []
    for scale in np.geomspace(0.3, 3000, 20):
        found = []
        for values in rng.gamma(3, scale, (2, 2000)):
            cells = Cells(pd.DataFrame({"x": values}))
            cuts = {bound.value for bound in coarse_bounds(upper_bound("x", cells), cells, 4)}
            assert len(cuts) >= 8 and np.histogram(values, sorted(cuts))[0].min() >= 5
            found.append(cuts)
        shares.append(len(found[0] & found[1]) / len(found[0]))
    assert np.mean(shares) > 0.85


def test_of_rules_that_are_nearly_as_good_a_list_takes_the_one_most_like_the_others():
    # Four regions of 100 rows are flagged. "a" and "b" and "c" nearly coincide; "lone" is a row larger, and apart.
    row = np.arange(1280)
    starts = {"a": (0, 100), "b": (5, 105), "c": (10, 110), "lone": (500, 601)}
    data = pd.DataFrame({name: (row >= start) & (row < stop) for name, (start, stop) in starts.items()})
    pool = recorded(TableSpace(data), data.any(axis=1), Reading(holdout=0), np.random.default_rng(0)).pool
    prices = PriceList(pool)
    vocabulary = PricedVocabulary.of(pool, prices.cheapest, prices)
    search = ListSearch(ListCriterion(pool, len(pool), 1, 0), prices, vocabulary, 0.1, tailoring=False)
    assert search.longer([])[0].premise == "b = True"
    assert replace(search, exact=True).longer([])[0].premise == "lone = True"


def test_rules_from_elsewhere_are_merged_and_refined(explainer):
    given = "age < 22 and income > 60000 -> refuse\n\nage < 25 and income > 50000 and noise < 0.5 -> refuse"
    found = explainer.summarize(rules=given)
    assert found.n_local == 2 and str(found.dendrogram.cut(1)[0]) == "age < 25 and income > 50000 -> refuse"
    assert premises(found) == PLANTED


def test_held_out_rows_have_no_say_in_the_search(people, planted):
    data, decisions = people(), planted(people())
    first = rules.summarize(data, decisions, n_local=10)
    second = rules.summarize(data, np.where(first.held_out, "refuse", decisions), n_local=10)
    assert first.rules == second.at(len(first)).rules and second.at(len(first)).held_out_fidelity < 0.5


def test_decisions_that_are_noise_get_no_rules(people):
    found = rules.summarize(people(), np.random.default_rng(5).random(800) < 0.3, n_local=10)
    assert found.rules == [] and "Default" in str(found)


def test_the_table_measures_the_printed_rules_and_tests_them_on_held_out_rows(summary, people, planted):
    data, held = people(), summary.held_out
    left = np.ones(len(data), dtype=bool)
    for row in summary.table().itertuples():
        covered, agrees = left & parse(row.rule).covers(data).to_numpy(), planted(data) == row.outcome
        left &= ~covered
        assert (row.coverage, row.confidence) == (covered.mean(), agrees[covered].mean())
        assert row.p_value == pytest.approx(fisher_exact(pd.crosstab(covered[held], agrees[held])).pvalue)
    assert summary.class_fidelity["n"].sum() == held.sum() == 160


def test_printed_rules_give_exactly_predict(people, small):
    def black_box(r):
        return np.array(["a", "b", "c"])[np.digitize(r["score"] + r["age"] / 30 + r["owner"], [1.5, 2.5])]

    found, rows = small(black_box, people()).summarize(6, combine="vote"), people(100, seed=6)
    texts = [str(rule) for rule in found.rules]
    assert len(texts) <= 6 and all(rule.weight for rule in found.rules)
    assert found.predict(rows).tolist() == [by_hand(texts, found.default, row) for _, row in rows.iterrows()]
    assert all(f"weight {rule.weight})" in found.as_markdown() for rule in found.rules)


def test_the_best_three_rules_of_each_outcome_vote():
    weights = [("a", 0.9), ("a", 0.8), ("a", 0.7), ("a", 0.1), ("b", 0.79), ("c", 0.82)]
    texts = [f"x > {i} -> {outcome} (weight {weight})" for i, (outcome, weight) in enumerate(weights)]
    assert "".join(RuleSummary(texts, "z").predict(pd.DataFrame({"x": range(7)}))) == "zaaaaac"


def test_the_dendrogram_merges_the_closest_pair_of_an_outcome(summary, people):
    tree, data = summary.dendrogram, people()[~summary.held_out]
    covers = [rule.covers(data).to_numpy() for rule in tree.rules]
    for step, (left, right, height) in enumerate(tree.merges):
        standing = tree.members(step)
        pairs = [
            (i, j)
            for i in standing
            for j in standing
            if i < j and tree.rules[i].outcome == tree.rules[j].outcome
        ]
        assert height == pytest.approx(min(jaccard(covers[i], covers[j]) for i, j in pairs))
        assert covers[tree.n_local + step][covers[int(left)] | covers[int(right)]].all()
    assert len(tree.members(len(tree.merges))) == 2 and tree.cuts["chosen"].sum() == 1
    assert tree.cuts["fidelity"][tree.cuts["chosen"]].item() > 0.95
    assert summary.frontier.set_index("rules")["bic"].idxmin() == 3


def test_a_sum_comes_back_as_one_rule_and_only_where_it_pays(people, planted, small):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, 200, (1000, 5)), columns=["x0", "x1", "x2", "x3", "x4"])
    found = small(lambda r: r["x1"] + r["x2"] < 200, data, linear=True).summarize(n_local=20)
    assert [str(rule) for rule in found.rules] == ["x1 + x2 < 200 -> True"]
    assert premises(small(planted, people(), 20_000, linear=True).summarize(n_local=10)) == PLANTED


def test_planted_effects_add_up(people, small):
    def price(r):
        return 10 + 3.5 * (r["age"] < 30) - 2 * ((r["score"] > 0) & r["owner"])

    found = small(price, people()).summarize(n_local=20)
    assert (found.task, found.default) == ("regression", 10)
    assert sorted(float(rule.outcome) for rule in found.rules) == [-2, 3.5]
    assert found.predict(people(seed=1)).tolist() == price(people(seed=1)).tolist()


def test_eight_regression_rules_match_a_tree_of_sixteen_leaves(small):
    x, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    train, test = x[:300], x[300:]
    model = GradientBoostingRegressor(n_estimators=50, random_state=0).fit(train, y[:300])
    tree = DecisionTreeRegressor(max_leaf_nodes=16, random_state=0).fit(train, model.predict(train))
    found = small(model, train).summarize(8, n_local=20)
    assert found.fidelity(test, model.predict(test)) > tree.score(test, model.predict(test)) - 0.01


def test_ordinal_fidelity_is_the_mean_error_in_ranks(people, small):
    order = ["low", "mid", "high"]

    def grade(r):
        return pd.Categorical.from_codes((r["age"] > 40) * 1 + (r["age"] > 60), order, ordered=True)

    found, rows = small(grade, people(), 3000).summarize(n_local=20), pd.DataFrame({"age": [20, 50, 70]})
    assert (found.task, found.levels, found.held_out_fidelity) == ("ordinal", order, 0)
    assert found.fidelity(rows, ["high", "high", "high"]) == 1
    with pytest.raises(DataError, match="order="):
        rules.summarize(people(), np.asarray(grade(people())), task="ordinal")


@pytest.mark.parametrize(
    "restore", [lambda s: rules.from_json(s.to_json()), lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_stored_summary_predicts_and_prints_the_same_and_holds_no_rows(restore, summary, people):
    loaded = restore(summary)
    assert loaded.predict(people(seed=3)).equals(summary.predict(people(seed=3)))
    assert (str(loaded), loaded.to_json(), loaded.data) == (str(summary), summary.to_json(), None)


def test_files_of_version_1_still_open():
    rows = pd.DataFrame(
        {"age": [20, 50, 70], "owner": [True, False, True], "job": "nurse", "income": 5e4, "score": 0}
    )
    text, pickled = (STORED / "summary_v1.json").read_text(), (STORED / "summary_v1.pickle").read_bytes()
    for loaded in (rules.from_json(text), pickle.loads(pickled)):
        assert loaded.predict(rows).tolist() == ["refuse", "grant", "refuse"]
    with pytest.raises(rules.RuleError, match="version 4"):
        rules.from_json(text.replace('"version": 1', '"version": 4'))


def test_rules_of_version_1_still_vote_and_split_words_where_they_did():
    old = json.loads((STORED / "summary_v1.json").read_text()) | {"measures": {}, "default": "c"}
    voting = rules.from_json(json.dumps(old | {"rules": ["x > 5 -> a", "x > 0 -> b", "x > 1 -> a"]}))
    for summary in (voting, pickle.loads(pickle.dumps(voting))):
        assert summary.predict({"x": [1, 2]}).tolist() == ["b", "a"]
        assert summary.baseline == summary.class_fidelity["n"].max() / summary.n_held_out
    hindi = rules.from_json(json.dumps(old | {"rules": ["text has व and text has पस -> a"]}))
    for summary in (hindi, pickle.loads(pickle.dumps(hindi))):
        assert summary.predict(["वापसी", "आज"]).tolist() == ["a", "c"]


def test_the_sample_of_version_2_opens_whole():
    text = (STORED / "summary_v2.json").read_text()
    loaded = rules.from_json(text)
    rows = {"age": [20, 20, 50], "opened": pd.to_datetime(["2020-06-01", "2021-06-01", "2020-06-01"])}
    assert loaded.predict(rows).tolist() == ["refuse", "grant", "grant"]
    old, new = json.loads(text), json.loads(loaded.to_json())
    assert {key for key in old if new.get(key) != old[key]} == {
        "version",
        "marks_split_words",
        "alternatives",
    }
    assert all(now == now | then for then, now in zip(old["alternatives"], new["alternatives"], strict=True))
    assert loaded.table()["recurrence"].tolist() == [1] and loaded.at(0).held_out_fidelity == loaded.baseline


def test_plots_and_the_page_show_the_summary(summary, tmp_path):
    assert list(summary.plot_frontier().lines[0].get_ydata()) == summary.frontier["fidelity"].tolist()
    assert summary.plot_dendrogram().has_data()
    plt.close("all")
    page = summary.report(tmp_path / "rules.html").read_text()
    assert "job is “driver” or “none”" in page and "a shorter list" in page
    assert "&lt;script&gt;" in RuleSummary(["`<script>` < 1 -> a"], "b").as_html()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(day=pd.Timedelta("1h")), "'day' holds timedelta"),
        (lambda d: d.rename(columns={"job": "age"}), "several columns named 'age'"),
        (lambda d: d[:10], "20 decisions for 10 rows"),
        (lambda d: pd.DataFrame(np.zeros((20, 1001))), "1000 columns"),
    ],
)
def test_unusable_data_is_refused_by_name(change, message, people):
    with pytest.raises(EERMError, match=message):
        rules.summarize(change(people(20)), [0, 1] * 10)


def test_decisions_in_another_order_are_refused_and_not_misread(people):
    data = people(50)
    with pytest.raises(DataError, match="another order"):
        rules.summarize(data, data["owner"].sort_values())
    with pytest.raises(DataError, match="another order"):
        rules.Explainer(lambda rows: rows["owner"].sort_values(), data)
