"""An audit claims only what its evidence shows, and its rates are those of independent software."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import fisher_exact
from sklearn.metrics import confusion_matrix
from statsmodels.stats.proportion import confint_proportions_2indep

from eermstat import DataError, EERMError, rules


def people(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(3.5, 0.5, n).round(1),
            "age": rng.integers(18, 80, n),
            "race": rng.choice(["white", "black", "asian"], n, p=[0.6, 0.3, 0.1]),
        }
    )


def refusing(mask):
    return np.where(mask, "refuse", "grant")


def records(data, decisions):
    return rules.RuleSummary.from_rules([], "grant", data, decisions)


def kinds(audit):
    return set(audit.findings["kind"])


def test_records_alone_show_an_unexplained_disparity_and_never_direct_use():
    data, rng = people(3000), np.random.default_rng(1)
    hidden = rng.random(3000) < np.where(data["race"] == "black", 0.7, 0.2)
    decisions = refusing(rng.random(3000) < 0.1 + 0.4 * hidden)
    summary = rules.RuleSummary.from_rules(["race = black -> refuse"], "grant", data, decisions)
    audit = summary.audit(protected={"race": "black"})
    assert kinds(audit) == {"unexplained", "disparity"}
    assert "a disparity that the recorded columns do not explain" in str(audit) and "Direct" not in str(audit)
    assert "can neither show nor rule out" in audit.notes()[0] and "cannot show why" in audit.statements()[0]
    found, ratio = audit.unexplained.iloc[0], (0.1 + 0.4 * 0.7) / (0.1 + 0.4 * 0.2)
    assert found["difference_low"] < 0.4 * (0.7 - 0.2) < found["difference_high"]
    assert found["e_value"] == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)), rel=0.15)
    assert 1 < found["e_value_low"] < found["e_value"]


def test_a_gap_that_a_recorded_column_explains_is_not_called_unexplained():
    data = people(2000)
    data["income"] *= np.where(data["race"] == "black", 0.7, 1)
    decisions = refusing(np.random.default_rng(1).random(2000) < expit((25 - data["income"]) / 5))
    assert kinds(records(data, decisions).audit(protected={"race": "black"})) == {"disparity", "indirect"}


@pytest.mark.parametrize("inputs", [["income", "age"], ["income", "age", "race"]])
def test_the_column_that_was_switched_is_named_and_one_that_is_not_read_is_cleared(inputs, small):
    data = people()
    summary = small(lambda rows: refusing(rows["age"] > 55), data[inputs], 2000).summarize(2)
    audit = summary.audit(data, "race = black and age > 60")
    assert set(audit.findings.query("kind == 'direct'")["through"]) == {"age"}
    assert audit.statements()[0].startswith("The model uses age directly") and "switched" in str(audit)
    (note,) = audit.notes()
    assert "race" in note and "no input" in note and "age" not in note.replace("changed", "")


def test_a_protected_column_is_switched_through_its_dummies_and_its_ratios(small):
    data = people()
    inputs = pd.get_dummies(data).assign(per_year=lambda d: d.income / d.age)

    def lender(rows):
        assert (rows.filter(like="race").sum(axis=1) == 1).all()
        assert np.allclose(rows["per_year"], rows["income"] / rows["age"])
        return refusing(rows["per_year"] < 0.5 + 0.3 * rows["race_black"])

    summary = small(lender, inputs, 3000).summarize(2)
    audit = summary.audit(inputs.assign(race=data["race"]), [{"race": "black"}, "age > 60"])
    assert (
        set(audit.findings.query("kind == 'direct'")["through"]) == {"race", "age"} and not audit.not_inputs
    )


def test_statements_carry_the_direction_and_size_of_each_finding():
    data = people()
    audit = rules.RuleSummary(["race = black and income < 30 -> refuse"], "grant").audit(
        data, "race", reference="white", outcome="grant"
    )
    direct, *_ = audit.statements()
    share = (data["income"][data["race"] != "asian"] < 30).mean()
    assert (
        "the same people get “grant” less often if they are put in the group where race is “black” than if they are "
        f"put with the group where race is “white”, by {100 * share:.1f} percentage points" in direct
    )
    gap = (data["income"][data["race"] == "black"] < 30).mean()
    assert (
        "The group where race is “black” gets “grant” less often than the group where race is “white”, by "
        f"{100 * gap:.1f} percentage points"
    ) in " ".join(audit.statements())


def test_copies_of_people_are_tested_as_the_people_themselves():
    data = people(400)
    decisions = refusing(np.random.default_rng(1).random(400) < 0.2 + 0.1 * (data["race"] == "black"))
    once = records(data, decisions).audit(protected={"race": "black"}).direct.iloc[0]
    copied = data.loc[data.index.repeat(5)].reset_index(names="person")
    summary = records(copied.drop(columns="person"), decisions.repeat(5))
    for audit in (
        summary.audit(protected={"race": "black"}),
        summary.audit(copied, {"race": "black"}, groups="person"),
    ):
        columns = ["p_value", "difference_low", "ratio_high"]
        assert audit.direct.iloc[0][columns].tolist() == pytest.approx(once[columns].tolist(), rel=0.1)
        assert 395 <= audit.n_people <= 400 and bool(audit.people_given) != (
            "count as one person" in str(audit).replace("\n", " ")
        )
    assert once["p_value"] == pytest.approx(
        fisher_exact(pd.crosstab(data["race"] == "black", decisions)).pvalue
    )


def test_fair_audits_of_people_whose_records_differ_seldom_raise_a_finding():
    raised = {"allowed for": 0, "ignored": 0}
    for seed in range(25):
        rng = np.random.default_rng(seed)
        person = np.repeat(np.arange(200), rng.integers(1, 12, 200))
        data = (
            people(200, seed)
            .iloc[person]
            .assign(income=lambda d, rng=rng: d.income + rng.normal(size=len(d)))
        )
        summary = rules.RuleSummary(["income < 30 -> refuse"], "grant")
        raised["allowed for"] += len(summary.audit(data, "race", groups=person).findings) > 0
        raised["ignored"] += len(summary.audit(data, "race").findings) > 0
    assert raised["allowed for"] <= 3 and raised["ignored"] >= 10


def test_coarse_columns_are_not_taken_for_repeated_people():
    data = pd.get_dummies(
        people(3000).assign(income=lambda d: d.income // 20, age=lambda d: d.age // 20).astype(str)
    )
    assert records(data, refusing(data["race_black"])).audit(protected="race_black").n_people == 3000


@pytest.fixture(scope="module")
def judged():
    data, rng = people(), np.random.default_rng(1)
    repaid = pd.Series(rng.random(1500) < expit((data["income"] - 25) / 8))
    decisions = refusing(data["income"] < np.where(data["race"] == "black", 35, 25))
    return data, decisions, repaid, rules.RuleSummary.from_rules([], "grant", data, decisions)


def test_error_rates_are_those_of_each_groups_confusion_matrix(judged):
    data, decisions, repaid, summary = judged
    audit = summary.audit(data, "race", truth=refusing(~repaid), reference="white")
    rates, counts = audit.error_rates.set_index("group"), {}
    for race, rows in data.groupby("race").groups.items():
        tn, fp, fn, tp = confusion_matrix(~repaid[rows], decisions[rows] == "refuse").ravel()
        expected = [
            tp / (tp + fn),
            fn / (tp + fn),
            fp / (fp + tn),
            tn / (fp + tn),
            tp / (tp + fp),
            (tp + tn) / len(rows),
        ]
        assert rates.loc[f"race = {race}"].iloc[2:].tolist() == pytest.approx(expected)
        counts[race] = fp, fp + tn
    found = audit.error_differences.query(
        "group == 'race = black' and measure == 'false_positive_rate'"
    ).iloc[0]
    interval = confint_proportions_2indep(*counts["black"], *counts["white"], method="newcomb")
    assert found[["difference_low", "difference_high"]].tolist() == pytest.approx(interval)
    assert "Differences in error rates" in str(audit)


def test_truth_may_be_flags_a_column_or_have_gaps(judged):
    data, decisions, repaid, summary = judged
    options = {"protected": {"race": "black"}}
    labelled = summary.audit(truth=refusing(~repaid), **options).error_rates
    flagged = summary.audit(data.assign(repaid=repaid), truth="repaid", **options)
    pd.testing.assert_frame_equal(flagged.error_rates, labelled)
    assert "A true value of truth is taken to mean that grant was right." in flagged.notes()
    gaps = summary.audit(truth=repaid.astype("boolean").mask(repaid.index < 100), **options)
    assert gaps.error_rates["n"].sum() == 1400
    assert "less often than chance" in summary.audit(truth=refusing(repaid), **options).notes()[-1]
    for truth in (np.where(repaid, "good", "bad"), np.where(repaid, "grant", "Refuse")):
        with pytest.raises(DataError, match="decisions' own labels"):
            summary.audit(truth=truth, **options)


def test_the_four_fifths_rule_compares_the_disadvantaged_group_with_the_reference(judged):
    data, decisions, _, summary = judged
    granted = pd.Series(decisions == "grant").groupby(data["race"]).agg(["sum", "size", "mean"])
    audit = summary.audit(protected="race", reference="white", favourable="grant")
    black = audit.rates.set_index("group").loc["race = black"]
    counts = granted.loc[["black", "white"], ["sum", "size"]].to_numpy().ravel()
    interval = confint_proportions_2indep(*counts, compare="ratio", method="score")
    assert black["ratio"] == pytest.approx(granted["mean"]["black"] / granted["mean"]["white"])
    assert black[["ratio_low", "ratio_high"]].tolist() == pytest.approx(interval, abs=0.001)
    assert audit.rates["four_fifths"].tolist() == [True, False, True]
    (sentence,) = audit.four_fifths()
    assert sentence.startswith(
        f"Four-fifths rule: FAILED. The group where race is “black” gets “grant” at {black['ratio']:.2f} times"
    )
    assert set(audit.direct["against"]) == {"race = white"}
    turned = summary.audit(protected="race", reference="black", favourable="grant")
    assert "FAILED. The group where race is “black”" in turned.four_fifths()[0]
    assert all("is favourable" in said for said in summary.audit(protected="race").four_fifths())
    against_the_rest = summary.audit(protected={"race": "black"}, favourable="refuse")
    assert "Everyone else gets “refuse”" in against_the_rest.four_fifths()[0]


def test_a_ratio_of_exactly_four_fifths_passes():
    data = pd.DataFrame({"sex": ["F"] * 100 + ["M"] * 100, "rank": [*range(100)] * 2})
    decisions = refusing(data["rank"] >= np.where(data["sex"] == "F", 56, 70))
    assert "passed" in records(data, decisions).audit(protected="sex", favourable="grant").four_fifths()[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "White"}, "no level of a protected column"),
        ({"reference": {"race": "green"}}, "is none of"),
        ({"groups": [1, 2]}, "for 1500 rows"),
        ({"groups": [None] * 1500}, "missing in 1500 rows"),
        ({"truth": [True]}, "for 1500 rows"),
        ({"favourable": "yes"}, "none of the decisions"),
    ],
)
def test_a_wrong_option_is_named(judged, options, message):
    with pytest.raises(EERMError, match=message):
        judged[-1].audit(protected="race", **options)


def test_a_lone_dummy_stands_for_its_column_and_a_namesake_does_not(small):
    data = people().assign(sex=lambda d: np.where(d.index % 2, "male", "female"))
    inputs = pd.get_dummies(data[["income", "sex"]], drop_first=True).assign(sex_offender=data["age"] > 70)
    for column, kind in (("sex_male", {"direct", "disparity"}), ("sex_offender", set())):
        explainer = small(lambda rows, column=column: refusing(rows[column]), inputs, 1000)
        audit = explainer.summarize(1).audit(inputs.assign(sex=data["sex"]), "sex")
        assert kinds(audit) == kind and not audit.not_inputs
    explainer = small(lambda rows: rows["sex_male"], inputs[["income", "sex_male"]], 1000)
    assert not explainer.explain(inputs[:1], immutable="sex").counterfactuals
