import numpy as np
import pandas as pd
import pytest

from eermstat import rules
from eermstat.errors import EERMError

RULES = [
    "age < 30 and debt > 5 -> refuse (weight 0.9)",
    "age > 70 -> refuse (weight 0.6)",
    "sex = F and debt > 8 -> review (weight 0.8)",
]
PLANTED = ["age < 30 and debt > 5", "age > 70"]
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"age": RNG.integers(18, 80, 3000), "debt": RNG.integers(0, 11, 3000), "sex": RNG.choice([*"FM"], 3000)}
).assign(noise=RNG.normal(size=3000))
DECISIONS = rules.RuleSummary(RULES, "grant").predict(DATA).where(RNG.random(3000) > 0.05, "refuse")
SUMMARY = rules.RuleSummary.from_rules(RULES, "grant", DATA, DECISIONS)


def test_why_names_the_rules_that_decide_and_those_that_lose():
    table = SUMMARY.why({"age": 75, "debt": 9, "sex": "F"})
    assert table["role"].to_dict() == {3: "decides", 2: "outvoted"}
    assert table.loc[3, ["values", "prediction"]].tolist() == ["sex = F, debt = 9", "review"]
    assert table.loc[3, "confidence"] == SUMMARY.table().loc[3, "confidence"]


def test_why_gives_the_nearest_misses_where_no_rule_applies():
    table = SUMMARY.why(pd.Series({"age": np.nan, "debt": 7, "sex": "M"}))
    assert table["unmet"].to_dict() == {0: "", 1: "age < 30", 2: "age > 70", 3: "sex = F and debt > 8"}
    assert table.loc[0, "role"] == "decides" and table.loc[2, "values"] == "age = missing"


def test_why_adds_up_to_the_prediction_and_shows_the_black_box():
    def black_box(rows):
        assert rows.dtypes.equals(DATA.dtypes)
        return 10.0 + 3 * (rows["age"] < 30) + 0.5 * rows["debt"]

    explainer = rules.Explainer(black_box, DATA[:500], max_queries=4000, progress=False)
    summary = explainer.summarize(3, n_local=10)
    table = summary.why(DATA.iloc[1].astype(object))
    assert table["outcome"][table["role"] != "not met"].sum() == pytest.approx(summary.predict(DATA)[1])
    assert set(table["black_box"]) == {black_box(DATA)[1]}


def test_about_keeps_the_rules_that_can_apply_and_measures_them_in_the_population():
    table = SUMMARY.about("age < 25 and sex = F")
    assert table["provided"].to_dict() == {0: "no rule applies", 1: "debt > 5", 3: "debt > 8"}
    rows = DATA.query("age < 25 and sex == 'F'")
    covered = DECISIONS[rows.index[rows["debt"] > 8]]
    expected = [len(covered), len(covered) / len(rows), (covered == "review").mean()]
    assert table.loc[3, ["n", "coverage", "confidence"]].tolist() == pytest.approx(expected)
    assert table.loc[0, "n"] == (rows["debt"] <= 5).sum()
    pd.testing.assert_frame_equal(SUMMARY.about("age < 25 and sex = F", rows[::-1]), table)


def test_about_reasons_without_data():
    loaded = rules.from_json(SUMMARY.to_json())
    assert loaded.about("age >= 75")["applies_to"].to_dict() == {2: "all", 3: "some"}
    assert loaded.about("40 < age < 50 and sex = M")["applies_to"].to_dict() == {0: "all"}
    assert loaded.about("age < 25 -> review").index.tolist() == [3]
    assert loaded.about("sex = M -> review").empty


def test_what_if_measures_each_variant():
    rule = SUMMARY.rules[0]
    table = rule.what_if(DATA, DECISIONS, move={"age": [25, 40]}, drop="debt>5", add=["sex = M", "debt > 7"])
    queries = [
        "age < 30 and debt > 5",
        "age < 30",
        "age < 30 and debt > 5 and sex == 'M'",
        "age < 30 and debt > 7",
    ]
    queries += ["age < 25 and debt > 5", "age < 40 and debt > 5"]
    assert table["change"].tolist() == ["none", "drop", "add", "add", "move", "move"]
    assert table["confidence"].tolist() == pytest.approx(
        [(DECISIONS[DATA.eval(q)] == "refuse").mean() for q in queries]
    )
    assert [label.get_text() for label in table.plot().get_yticklabels()][1::3] == [
        "drop debt > 5",
        "age < 25",
    ]


def test_what_if_shows_confidence_falling_past_the_true_threshold():
    table = SUMMARY.rules[0].what_if(DATA, DECISIONS)
    assert set(table["condition"]) == {"", "age < 30", "debt > 5"}
    ages, confidence = table.plot("age").lines[0].get_data()
    assert (np.asarray(confidence) == 1).tolist() == (np.asarray(ages) <= 30).tolist()


def test_shuffled_rows_are_answered_but_values_in_another_order_are_refused():
    rows, rule = DATA[:400].sample(frac=1, random_state=0), SUMMARY.rules[1]
    aligned, stale = DECISIONS[rows.index], DECISIONS[:400]
    assert rule.what_if(rows, aligned, drop="age", confounders=[])["confidence"][0] > 0.8
    assert SUMMARY.effects(rows, aligned, confounders=[])["effect"][2] > 0.5
    for question in (rule.what_if, rule.effect, SUMMARY.effects):
        with pytest.raises(EERMError, match="another order"):
            question(rows, stale)
    with pytest.raises(EERMError, match="protected has the rows' index in another order"):
        SUMMARY.audit(rows, DATA["sex"][:400])


def test_what_if_can_be_causal():
    table = SUMMARY.rules[1].what_if(DATA[:600], DECISIONS[:600], move={"age": [500]}, confounders=["sex"])
    assert table["effect"][0] > 0.5 and np.isnan(table["effect"][1])


def test_drivers_finds_planted_combinations_that_the_summary_lacks():
    bare = rules.RuleSummary.from_rules(
        [], "grant", DATA, DECISIONS.mask(DATA.eval(" or ".join(PLANTED)), "refuse")
    )
    table = bare.drivers("refuse")
    covers = [rules.parse(text).covers(DATA) for text in table["rule"]]
    for planted in PLANTED:
        truth = DATA.eval(planted)
        assert max((truth & found).sum() / (truth | found).sum() for found in covers[:3]) > 0.95
    assert table["explained"].is_monotonic_decreasing and table["p_adjusted"][1] < 1e-10
    assert not table["rule"].str.contains("noise").any()


def test_nothing_drives_random_decisions():
    assert SUMMARY.drivers("refuse", DATA, np.random.default_rng(1).permutation(DECISIONS)).empty


def test_drivers_of_a_numeric_decision():
    summary = rules.RuleSummary.from_rules([], 0.0, DATA, DATA["debt"] + DATA["noise"] / 9, task="regression")
    assert summary.drivers("high", top=1)["rule"][1].startswith("debt >")


def test_questions_about_texts():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["refund", "late", "kind", "box", "thanks", "red"], 3)) for _ in range(400)]
    summary = rules.Explainer(lambda some: ["refund" in t for t in some], texts, max_queries=3000).summarize(
        2
    )
    assert summary.why("a refund please").loc[1, ["role", "black_box"]].tolist() == ["decides", True]
    assert summary.drivers(True, top=1)["rule"].tolist() == ["text has refund"]
    assert summary.about("text has refund")["applies_to"].tolist() == ["all"]
    dialect = np.array(["refund" in text for text in texts]) ^ (rng.random(400) < 0.2)
    assert "text has refund" in summary.audit(texts, protected=dialect).findings["through"].tolist()


@pytest.mark.parametrize(
    "question, message",
    [
        (lambda: SUMMARY.why(DATA[:0]), "one row"),
        (lambda: SUMMARY.about("age < 20 and age > 30"), "no row can meet"),
        (lambda: SUMMARY.about("agee < 20"), "nearest are"),
        (lambda: SUMMARY.drivers("deny"), "none of the decisions"),
        (lambda: rules.RuleSummary(RULES, "grant").drivers(), "holds no rows"),
        (lambda: SUMMARY.rules[0].what_if(DATA, DECISIONS, move="sex"), "no column or condition"),
        (lambda: SUMMARY.rules[2].what_if(DATA, DECISIONS, move="sex"), "must name one threshold"),
        (lambda: SUMMARY.rules[0].what_if(DATA, DECISIONS, move={"age": ["old"]}), "must be numbers"),
    ],
)
def test_bad_questions_name_their_cause(question, message):
    with pytest.raises(EERMError, match=message):
        question()


LIST = rules.RuleSummary.from_rules(
    ["age > 70 -> grant", "debt > 8 -> refuse", "sex = F and debt > 5 -> review", "age > 75 -> refuse"],
    "grant",
    DATA,
    DECISIONS,
)


def test_in_an_ordered_list_the_first_rule_decides_and_later_ones_are_not_reached():
    table = LIST.why({"age": 30, "debt": 9, "sex": "F"}, nearest=3)
    assert table["role"].to_dict() == {2: "decides", 3: "not reached", 1: "not met"}


def test_about_an_ordered_list_leaves_out_rules_that_are_never_reached():
    table = LIST.about("sex = F and debt > 6")
    assert table["provided"].to_dict() == {
        1: "age > 70",
        2: "debt > 8 and no rule above applies",
        3: "no rule above applies",
    }
    rows = DATA.query("sex == 'F' and debt > 6")
    assert table["n"].sum() == len(rows) and table["n"][3] == len(rows.query("age <= 70 and debt <= 8"))


@pytest.mark.parametrize("summary", [SUMMARY, LIST])
def test_why_gives_one_table_for_a_batch(summary):
    table = summary.why(DATA[10:40])
    for label in range(10, 40):
        pd.testing.assert_frame_equal(table.loc[label], summary.why(DATA.loc[[label]]), check_names=False)


def test_thresholds_and_groups_may_be_dates():
    data = DATA.assign(day=pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(3000) % 365, "D"))
    rule, late = rules.parse("day >= 2021-07-01 -> True"), data["day"] >= "2021-07-01"
    assert rule.what_if(data, late, move={"day": ["2021-10-01"]})["rule"][1] == "day >= 2021-10-01"
    assert rule.what_if(data, late, move="day")["rule"].str.fullmatch(r"day >= 2021-\d\d-\d\d").all()
    assert rules.RuleSummary([rule], False).audit(data, "day").direct["group"].nunique() == 4
