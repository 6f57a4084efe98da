"""Cards of points: what the search finds, and that every form of a card is the same function."""

import itertools
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from eermstat import EERMError, rules
from eermstat.rules import RuleSummary
from eermstat.rules.blackbox.labelling import Reading, recorded
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.search.additive_model import AdditiveModel, CardTarget
from eermstat.rules.search.card_criterion import card_criterion
from eermstat.rules.search.card_grower import CardGrower
from eermstat.rules.search.prices import PriceList
from eermstat.rules.summary.bands import card_items

PLANTED = {
    "age <= 26": 3,
    "age <= 42": 2,
    "income <= 31500": 2,
    "job = none and owner = False": 4,
    "score > 0.35": 1,
    "noise > 0.87": 5,
}
GIVEN = RuleSummary([f"{text} -> {p} points" for text, p in PLANTED.items()], "grant", cutoffs={6: "refuse"})


def total(rows):
    return sum(points * rules.parse(text).covers(rows).to_numpy() for text, points in PLANTED.items())


def points_of(card):
    return {rule.premise: rule.outcome.amount for rule in card.rules}


def text_of(summary):
    return " ".join(str(summary).split())


@pytest.fixture(scope="module")
def card(people, small):
    return small(lambda rows: total(rows) * 0.1, people(1500), threshold=0.55).summarize(combine="points")


@pytest.fixture(scope="module")
def noisy(people):
    data = people(3000)
    decisions = np.where(total(data) + np.random.default_rng(0).logistic(size=3000) > 5.5, "refuse", "grant")
    return rules.summarize(
        data, decisions, combine="points", labels={"age": "Age"}, outcomes={"refuse": "no"}
    )


def test_a_planted_card_comes_back_from_its_score(card, people):
    assert points_of(card) == PLANTED and (card.default, card.cutoffs) == (False, {6: True})
    assert card.points(people(seed=1)).tolist() == total(people(seed=1)).tolist()
    assert card.held_out_fidelity == 1 and min(card.recurrence) == 1


def test_a_planted_card_comes_back_from_ranks_and_from_numbers(people, small):
    data = people(1500)
    ranked = small(lambda rows: np.digitize(total(rows), [3, 6, 9]), data, task="ordinal").summarize(
        combine="points"
    )
    assert points_of(ranked) == PLANTED and (ranked.default, ranked.cutoffs) == (0, {3: 1, 6: 2, 9: 3})
    priced = rules.summarize(data, 10 + 2.5 * total(data), task="regression", combine="points")
    assert points_of(priced) == PLANTED and (priced.default, priced.per_point) == (10, 2.5)
    assert priced.totals["mean"].tolist() == (10 + 2.5 * priced.totals["total"]).tolist()


def test_rules_are_joined_where_the_black_box_joins_them_and_only_there(people, planted, small):
    def smooth(rows):
        return (
            rows["score"] - rows["age"] / 20 + rows["income"] / 20_000 + 0.1 * rows["score"] * rows["owner"]
        )

    data = people(1500)
    sharp = small(planted, data).summarize(combine="points")
    new = people(seed=1)
    assert sharp.fidelity(new, planted(new)) > 0.99 and any(len(rule.conditions) == 2 for rule in sharp.rules)
    additive = small(smooth, data, threshold=0).summarize(combine="points")
    assert len(additive) > 5 and all(len(rule.conditions) == 1 for rule in additive.rules)


def test_noisy_records_give_nearly_the_planted_totals_and_noise_gives_no_card(noisy, people):
    new = people(seed=1)
    assert np.corrcoef(noisy.points(new), total(new))[0, 1] > 0.96 and len(noisy) <= 7
    flips = np.random.default_rng(1).random(800) < 0.3
    empty = rules.summarize(people(), flips, combine="points")
    assert empty.rules == [] and not rules.from_json(empty.to_json()).predict(new).any()
    assert rules.summarize(people(), ["a"] * 800, combine="points").predict(new).eq("a").all()


def test_the_score_is_asked_for_and_shows_an_effect_that_turns_no_decision(people, monkeypatch):
    monkeypatch.setattr("eermstat.rules.blackbox.labelling.COPIES", 3000)

    class Model:
        classes_ = ("grant", "refuse")

        def predict_proba(self, rows):
            chance = 1 / (1 + np.exp(0.5 - 3 * rows["owner"] + (rows["age"] > 50) * 2))
            return np.column_stack([1 - chance, chance])

        def predict(self, rows):
            return np.where(self.predict_proba(rows)[:, 1] > 0.5, "refuse", "grant")

    data = people()[["age", "owner"]]
    scored, plain = (
        rules.Explainer(box, data).summarize(combine="points") for box in (Model(), Model().predict)
    )
    assert set(points_of(scored.at(2))) == {"owner = True", "age <= 50"}
    assert len(plain.frontier) == 2 and scored.rules[0].premise == plain.rules[0].premise == "owner = True"


@pytest.mark.parametrize("options", [{"max_conditions": 3}, {"max_rules": 2}])
def test_a_card_keeps_to_its_size(options, people):
    found = rules.summarize(people(), total(people()) >= 6, combine="points", **options)
    assert 2 <= len(found) <= options.get("max_rules", 3)
    assert sum(rule.size for rule in found.rules) <= options.get("max_conditions", 12)


def test_the_cut_off_has_the_fewest_errors_and_class_weights_move_it(noisy, people):
    rows, refused = noisy.data[~noisy.held_out], noisy.decisions[~noisy.held_out] == "refuse"
    errors = {cut: ((noisy.points(rows) >= cut) != refused).sum() for cut in range(-20, 60)}
    assert errors[next(iter(noisy.cutoffs))] == min(errors.values())
    heavy = rules.summarize(noisy.data, noisy.decisions, combine="points", class_weight={"refuse": 8})
    assert heavy.class_fidelity["fidelity"][1] > noisy.class_fidelity["fidelity"][1] + 0.1


def test_the_model_behind_a_card_is_scikit_learns_logistic_regression():
    rng = np.random.default_rng(0)
    covers = rng.random((4, 500)) < 0.4
    y = rng.logistic(size=500) < [1, -2, 0.5, 1] @ covers
    model = AdditiveModel.of(CardTarget.of_ranks(y * 1, np.ones(500)), covers).without_rule(2).fitted()
    theirs = LogisticRegression(C=1e9, tol=1e-9).fit(covers[[0, 1, 3]].T, y)
    assert model.coefficients == pytest.approx(theirs.coef_[0], abs=0.03)


def test_the_table_of_totals_and_the_measures_count_the_rows(noisy):
    totals, refused = noisy.points(noisy.data), noisy.decisions == "refuse"
    assert noisy.totals["share refuse"].tolist() == pytest.approx(refused.groupby(totals).mean().tolist())
    assert noisy.totals["n"].tolist() == totals.value_counts().sort_index().tolist()
    for rule, row in zip(noisy.rules, noisy.table().itertuples()):
        assert row.favours == ("refuse" if row.outcome > 0 else "grant")
        assert row.confidence == (noisy.decisions == row.favours)[rule.covers(noisy.data)].mean()
    printed = re.findall(r"(?m)^(-?\d+)(?: to (-?\d+))? +(no|grant) +(\d+) +[\d.]+ +([\d.]+)$", str(noisy))
    assert sum(int(line[3]) for line in printed) == 3000
    for low, high, gives, n, share in printed:
        own = totals.between(int(low), int(high or low))
        assert (int(n), float(share)) == (own.sum(), pytest.approx(refused[own].mean(), abs=6e-4))
        assert set(noisy.predict(noisy.data[own])) == {"refuse" if gives == "no" else "grant"}
    assert "Age" in str(noisy) and "Age" not in str(noisy.rules)


def in_band(band, value):
    """A printed band, read as a person would."""
    if band == "missing" or np.isnan(value):
        return band == "missing" and np.isnan(value)
    readings = {
        r"under (\d)": "value < {0}",
        r"(\d) or less": "value <= {0}",
        r"over (\d)": "value > {0}",
        r"(\d) or more": "value >= {0}",
        r"(\d)": "value == {0}",
        r"(\d) to (\d)": "{0} <= value <= {1}",
        r"(\d) to under (\d)": "{0} <= value < {1}",
        r"over (\d) to (\d)": "{0} < value <= {1}",
        r"over (\d) to under (\d)": "{0} < value < {1}",
    }
    (test,) = [
        form.format(*m.groups()) for pattern, form in readings.items() if (m := re.fullmatch(pattern, band))
    ]
    return eval(test, {"value": value})


@pytest.mark.parametrize("seed", range(20))
def test_exactly_one_band_applies_and_it_has_the_points_of_its_rules(seed):
    rng = np.random.default_rng(seed)
    bounds = [
        f"(x {rng.choice(['<', '<=', '>', '>='])} {rng.integers(1, 5)}{' or missing' * (i == 0)})"
        for i in range(4)
    ]
    levels = [f"g {rng.choice(['in', 'not in'])} {{{', '.join(rng.choice([*'abc'], 2))}}}" for _ in range(2)]
    others = [
        f"x > {rng.integers(3)} and x <= {rng.integers(3, 5)}",
        f"x is {rng.choice(['', 'not'])} missing",
    ]
    card = RuleSummary(
        [f"{text} -> {rng.integers(-4, 9)} points" for text in bounds + levels + others], 0, cutoffs={1: 1}
    )
    bands = {column: answers for column, _, answers in card_items(card.combination)}
    rows = pd.DataFrame(itertools.product([*np.arange(11) / 2, np.nan], "abcd"), columns=["x", "g"])
    for (x, g), expected in zip(rows.itertuples(index=False), card.points(rows)):
        (number,) = [points for band, points in bands["x"] if in_band(band, x)]
        assert (
            number + next(p for band, p in bands["g"] if f"“{g}”" in band or band == "any other") == expected
        )


def test_a_card_prints_its_bands_and_its_cut_off():
    card = RuleSummary(["age < 25 -> 2 points", "age < 40 -> 2 points"], "grant", cutoffs={3: "refuse"})
    assert "age under 25 4 25 to under 40 2 40 or more 0" in text_of(card)
    assert "A total of 3 or more gives refuse. A lower total gives grant." in text_of(card)
    assert "A missing value scores nothing unless it has a band." in text_of(card)
    assert card.points(pd.DataFrame({"age": [np.nan]})).item() == 0


def test_a_card_survives_its_text_json_and_pickle(noisy, people):
    new = people(seed=2)
    again = RuleSummary([str(rule) for rule in noisy.rules], noisy.default, cutoffs=noisy.cutoffs)
    assert again.predict(new).equals(noisy.predict(new))
    for loaded in (rules.from_json(noisy.to_json()), pickle.loads(pickle.dumps(noisy))):
        assert loaded.points(new).equals(noisy.points(new)) and str(loaded) == str(noisy)
        assert str(loaded.at(2)) == str(noisy.at(2)) and loaded.at(2).cutoffs != noisy.cutoffs
    assert noisy.frontier["fidelity"].tolist() == [
        noisy.at(n).held_out_fidelity for n in noisy.frontier["rules"]
    ]


def test_the_sample_of_version_3_opens_whole():
    text = (Path(__file__).parent / "stored" / "summary_v3.json").read_text(encoding="utf-8")
    loaded = rules.from_json(text)
    assert loaded.predict({"age": [20, 20, 50], "debt": [9, 1, 9]}).tolist() == [True, False, False]
    assert json.loads(loaded.to_json()).items() >= json.loads(text).items() and "refused" in str(loaded)


def test_questions_and_audits_take_a_card(people):
    data = people(600)
    row = {"age": 20, "income": 9e4, "job": "none", "owner": False, "score": 0, "noise": 0}
    why = GIVEN.why(row)
    assert why["outcome"].sum() == why["total"].iloc[0] == 9 and set(why["prediction"]) == {"refuse"}
    about = GIVEN.about("age > 30 and owner = True", data)
    assert set(about.index) == {0, 2, 3, 5, 6} and about.loc[6, "lift"] > 1
    effects = GIVEN.effects(data, progress=False)
    assert effects["intervention"][6] > effects["intervention"][5] > 0
    assert "direct" in set(GIVEN.audit(data, "owner", progress=False).findings["kind"])
    assert GIVEN.drivers("refuse", data, top=1)["lift"].item() > 2


def test_a_list_says_so_only_where_a_card_is_clearly_better(summary, small):
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (2000, 11))).add_prefix("x")
    found = small(lambda rows: rows.sum(axis=1) > 5, data).summarize(4)
    assert found.card_fidelity > found.held_out_fidelity + 0.05
    assert f"fidelity {found.card_fidelity:.3f}. Try combine=" in text_of(rules.from_json(found.to_json()))
    weighted = small(lambda rows: rows.sum(axis=1) > 6, data).summarize(4, class_weight="balanced")
    assert "class_weight='balanced'." in text_of(weighted)
    assert "card" not in str(found.at(2)) and "card" not in str(summary)
    sharp = (data["x0"] ^ data["x1"]) & data["x2"] ^ (np.random.default_rng(1).random(2000) < 0.05)
    assert "card" not in str(rules.summarize(data, sharp))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rules.parse("x < 1 -> 1.5 points"), "a whole number of points"),
        (lambda: RuleSummary(["x < 1 -> 1 point"], "a"), "need either cutoffs"),
        (lambda: RuleSummary(["x < 1 -> b"], "a", cutoffs={1: "b"}), "need either cutoffs"),
        (
            lambda: RuleSummary(["x < 1 -> 1 point", "x > 2 -> b"], "a", cutoffs={1: "b"}),
            "every rule gives points",
        ),
        (lambda: RuleSummary(["x < 1 -> 1 point"], "a", cutoffs={0.5: "b"}), "a cut-off"),
        (lambda: RuleSummary(["x < 1 -> b"], "a").points({"x": [1]}), "only a card"),
        (lambda: rules.summarize({"x": range(90)}, [*"abc"] * 30, combine="points"), "pass order="),
        (
            lambda: rules.summarize({"x": range(90)}, [0, 1] * 45, combine="points", refine=False),
            "local rules",
        ),
    ],
)
def test_what_is_no_card_is_refused(make, message):
    with pytest.raises(EERMError, match=message):
        make()


def test_a_long_tail_of_sure_scores_does_not_take_the_rules_from_a_rare_outcome(small):
    rng = np.random.default_rng(0)

    def rows(n):
        tails = {name: rng.lognormal(0, 2.5, n) for name in ("length", "lines")}
        return pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), **tails})

    def score(new):
        return 2 * new["a"] + new["b"] - 0.3 * new["length"] - 0.2 * new["lines"]

    card = small(score, rows(2000), threshold=2.5).summarize(combine="points", max_conditions=6)
    new = rows(5000)
    flagged = score(new) > 2.5
    assert 1 - card.fidelity(new, flagged) < 0.6 * flagged.mean()


@pytest.mark.parametrize("knock_out", [-999, -1e12])
def test_an_extreme_score_that_changes_no_decision_leaves_the_card_exact(small, knock_out):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((1000, 3)) < 0.5, columns=[*"abc"])
    data["reports"] = rng.choice(8, 1000, p=[0.8, 0.1, 0.04, 0.025, 0.015, 0.01, 0.005, 0.005])

    def score(rows):
        plain = 1 - 1.5 * rows["reports"] + rows[[*"abc"]].sum(axis=1)
        return plain.where(rows["reports"] < 4, knock_out)

    card = small(score, data, threshold=0.9).summarize(combine="points", max_conditions=7)
    assert card.fidelity(data, score(data) > 0.9) == 1


@pytest.mark.parametrize("rule", ["plan = True", "plan = False"])
def test_an_exception_that_cancels_its_rule_becomes_one_rule(rule):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"plan": rng.random(2000) < 0.3, "calls": rng.integers(10, size=2000)})
    decisions = (data["plan"] & (data["calls"] > 6)) ^ (rng.random(2000) < 0.02)
    pool = recorded(TableSpace(data), decisions, Reading(holdout=0), rng).pool
    prices = PriceList(pool)
    grower = CardGrower.of(card_criterion(pool, len(pool), 4, 0, None), prices, prices.cheapest, 4)
    draft = grower.empty
    for text in (rule, "plan = True and calls <= 6"):
        draft = grower._with(draft, rules.parse(f"{text} -> 1").conditions)
    (premise,) = grower._finished(draft).premises
    assert rules.Rule(premise).premise == "calls > 6 and plan = True"


def test_further_copies_make_seeds_agree_on_near_ties(monkeypatch):
    tables = [pd.DataFrame(x < 0.5).add_prefix("x") for x in np.random.default_rng(0).random((8, 200, 20))]
    weights = 0.98 ** np.arange(20)
    monkeypatch.setattr("eermstat.rules.summary.resampling._halves", lambda *_: [[]])
    monkeypatch.setattr("eermstat.rules.blackbox.labelling.COPIES", 500)

    def columns(data, seed):
        explainer = rules.Explainer(lambda rows: rows @ weights, data, random_state=seed)
        card = explainer.summarize(combine="points", max_conditions=6)
        return {rule.conditions[0].column for rule in card.rules}

    def disagreement(times):
        monkeypatch.setattr("eermstat.rules.blackbox.labelling.MORE_COPIES", times)
        return sum(len(columns(data, 0) ^ columns(data, 1)) for data in tables)

    assert disagreement(30) < 0.8 * disagreement(0)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"refuse": 2}], ids=str)
def test_a_card_is_not_upset_by_a_class_that_only_the_further_copies_have(people, monkeypatch, class_weight):
    monkeypatch.setattr("eermstat.rules.blackbox.labelling.COPIES", 3000)
    data = people(1500)
    asked = []

    def box(rows):
        decisions = np.where(rows["age"] <= 42, "refuse", "grant").astype(object)
        decisions[:3] = "ask" if asked else decisions[:3]
        return decisions

    explainer = rules.Explainer(box, data)
    asked.append(explainer.queries)
    card = explainer.summarize(combine="points", class_weight=class_weight)
    assert explainer.queries > asked[0] and card.held_out_fidelity == 1 and len(card) == 1
