import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

from eermstat import rules
from eermstat.errors import EERMError
from eermstat.rules.audit.comparison import TwoSamples

FEATURES = ["income", "postcode", "distance"]
REDLINED = ["P0", "P1"]


def people(seed=0, n=1500):
    """Distance goes with the postcode, and so with the group, but no black box here reads it."""
    rng = np.random.default_rng(seed)
    area = rng.integers(8, size=n)
    return pd.DataFrame(
        {
            "income": rng.integers(10, 90, n),
            "postcode": [f"P{i}" for i in area],
            "distance": area + rng.normal(size=n).round(1),
            "group": np.where(rng.random(n) < np.where(area < 2, 0.8, 0.1), "minority", "majority"),
        }
    )


def refusing(mask):
    return np.where(mask, "refuse", "grant")


def redlining(rows):
    return refusing((rows["income"] < 20) | rows["postcode"].isin(REDLINED) & (rows["income"] < 80))


def fair(rows):
    return refusing(rows["income"] < 30)


def prejudiced(rows):
    return refusing(rows["income"] < np.where(rows["group"] == "minority", 45, 20))


def explained(black_box, data):
    return rules.Explainer(black_box, data, max_queries=8000, progress=False).summarize(3, n_local=20)


def of_kind(audit, kind):
    return audit.findings[audit.findings["kind"] == kind]


@pytest.fixture(scope="module")
def redlined():
    return explained(redlining, people()[FEATURES])


def test_an_audit_and_the_effects_keep_to_the_cap_on_queries():
    data = people()
    asked = []

    def model(rows):
        asked.append(len(rows))
        return np.where(prejudiced(rows) == "refuse", "refuse", redlining(rows))

    summary = rules.Explainer(model, data, max_queries=2500, progress=False).summarize(3)
    for cap, question in [
        (2500, lambda: summary.audit(protected="group", reference="majority")),
        (2500, summary.effects),
        (1500, lambda: summary.audit(protected="group", reference="majority", max_queries=1500)),
    ]:
        asked.clear()
        answer = question()
        assert cap / 2 < sum(asked) <= cap
    assert {"direct", "indirect"} <= set(answer.findings["kind"])
    with pytest.raises(rules.BlackBoxError, match="leaves 75 rows for each of 1 experiment"):
        summary.audit(protected="group", reference="majority", max_queries=300)
    with pytest.raises(rules.BlackBoxError, match="Pass their decisions"):
        summary.audit(data.assign(income=data["income"] + 1), "group", max_queries=300)


@pytest.mark.parametrize("queried", [True, False])
def test_redlining_is_found_though_the_black_box_never_sees_the_group(redlined, queried):
    data = people()
    summary = (
        redlined
        if queried
        else rules.RuleSummary.from_rules(redlined.rules, "grant", data[FEATURES], redlining(data))
    )
    audit = summary.audit(data, protected="group")
    found = of_kind(audit, "indirect")[["group", "outcome", "through"]]
    assert found.to_numpy().tolist() == [["group = minority", "refuse", "postcode in {P0, P1}"]]
    assert of_kind(audit, "direct").empty and audit.queried == queried
    assert audit.indirect["explained"].max() == pytest.approx(1, abs=0.15)
    assert "postcode in {P0, P1}" in str(audit) and "<table" in audit._repr_html_()


def test_scattered_numeric_postcodes_are_found_together():
    rng = np.random.default_rng(0)
    codes = 10_000 + rng.permutation(60)
    data = pd.DataFrame({"zip": rng.choice(codes, 3000)})
    marked = data["zip"].isin(codes[:15])
    summary = rules.RuleSummary.from_rules([], "grant", data, refusing(marked))
    audit = summary.audit(protected=pd.Series(marked ^ (rng.random(3000) < 0.15), name="minority"))
    assert rules.parse(of_kind(audit, "indirect")["through"].item()).covers(data).tolist() == marked.tolist()


def test_a_proxy_that_is_the_group_itself_is_found():
    data = people().assign(group=lambda rows: rows["postcode"].isin(REDLINED))
    summary = rules.RuleSummary.from_rules([], "grant", data[FEATURES], redlining(data))
    assert of_kind(summary.audit(data, "group"), "indirect")["through"].tolist() == ["postcode in {P0, P1}"]


@pytest.mark.parametrize("queried", [True, False])
def test_direct_discrimination_is_not_blamed_on_the_postcode(queried):
    data = people()
    summary = (
        explained(prejudiced, data) if queried else rules.summarize(data, prejudiced(data), 3, n_local=20)
    )
    audit = summary.audit(protected="group")
    shown, unshown = ("direct", "unexplained") if queried else ("unexplained", "direct")
    assert set(of_kind(audit, shown)["group"]) == {"group = minority"}
    assert of_kind(audit, unshown).empty and of_kind(audit, "indirect").empty
    if queried:
        assert audit.direct["switch"][0] == pytest.approx(data["income"].between(20, 44).mean())


def test_a_direct_effect_that_leaves_no_gap_is_found():
    data = pd.DataFrame({"sex": ["F", "M"] * 300, "income": np.arange(600) // 2 % 50 + [10, 0] * 300})
    summary = rules.RuleSummary(["income < 20 -> refuse", "sex = F and income < 30 -> refuse"], "grant")
    audit = summary.audit(data, "sex = F")
    assert audit.direct["risk_difference"][0] == 0 and of_kind(audit, "direct")["context"].iloc[0] == "always"


def test_a_fair_black_box_seldom_raises_a_finding():
    summary = explained(fair, people())
    assert sum(len(summary.audit(people(seed, 600), "group").findings) > 0 for seed in range(40)) <= 4


def test_the_measures_are_those_of_the_two_by_two_table(redlined):
    data = people(1, 200)
    table = redlined.audit(data, {"group": "minority"}, contexts="distance > 1").direct.set_index("context")
    rows = data[data["distance"] > 1]
    counts = pd.crosstab(rows["group"], redlining(rows)).iloc[::-1, ::-1].to_numpy()
    (hits, others), (n, m) = counts[:, 0], counts.sum(axis=1)
    expected = {
        "extended_lift": hits / n / ((hits + others) / (n + m)),
        "risk_ratio": hits / n / (others / m),
        "risk_difference": hits / n - others / m,
        "p_value": fisher_exact(counts).pvalue,
        **dict(
            zip(
                ["difference_low", "difference_high"],
                confint_proportions_2indep(hits, n, others, m, "newcomb"),
            )
        ),
    }
    assert table.loc["distance > 1", list(expected)].to_dict() == pytest.approx(expected)
    assert table["p_adjusted"].tolist() == pytest.approx(multipletests(table["p_value"], method="holm")[1])


def test_the_stratified_test_is_mantel_and_haenszels():
    rng = np.random.default_rng(0)
    marked, strata = rng.random(300) < 0.4, rng.integers(4, size=300)
    agrees = rng.random(300) < 0.1 + 0.2 * marked + 0.1 * strata
    tables = [pd.crosstab(marked[strata == s], agrees[strata == s]).to_numpy() for s in range(4)]
    assert TwoSamples(marked, agrees, strata, np.arange(300)).gap().p_value == pytest.approx(
        StratifiedTable(tables).test_null_odds(True).pvalue
    )


@pytest.mark.parametrize("jitter", [0, 1])
def test_a_legitimate_column_explains_a_gap_but_hides_no_redlining(redlined, jitter):
    data = people()
    data["income"] += jitter * np.random.default_rng(1).random(len(data)) - 10 * (data["group"] == "minority")
    summary = rules.RuleSummary(["income < 30 -> refuse"], "grant")
    assert of_kind(summary.audit(data, "group"), "indirect")["through"].str.startswith("income").any()
    assert summary.audit(data, "group", legitimate="income").findings.empty
    unfair = rules.RuleSummary(redlined.rules, redlined.default).audit(data, "group", legitimate="income")
    assert of_kind(unfair, "indirect")["through"].tolist() == ["postcode in {P0, P1}"]


def test_untidy_data_gives_the_same_audit(redlined):
    data = people(2)
    untidy = data.astype({"income": "Int64", "postcode": "category", "group": object}).set_axis(
        [0] * len(data)
    )
    untidy = untidy.iloc[:, ::-1].assign(when=pd.Timestamp("2020-01-01"))
    pd.testing.assert_frame_equal(
        redlined.audit(untidy, "group").findings, redlined.audit(data, "group").findings
    )
    gaps = data.assign(group=data["group"].where(data.index >= 100))
    assert redlined.audit(gaps, "group").direct.loc[0, ["n", "n_others"]].sum() == len(data) - 100


def test_numbers_as_groups_and_as_decisions():
    data = people()
    summary = rules.RuleSummary(["distance > 6 -> add 5", "income < 30 -> add 1"], 10.0)
    audit = summary.audit(data, "distance", outcome=(15, np.inf))
    assert audit.direct["group"].nunique() == 4
    assert of_kind(audit, "direct")["group"].iloc[0].startswith("distance > ")


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "needs protected"),
        ({"protected": "grop"}, "nearest are: group"),
        ({"protected": "group = martian"}, "0 of 1500 rows"),
        ({"protected": pd.Series([1, 0])}, "2 values for 1500 rows"),
        ({"protected": "group", "outcome": "deny"}, "none of the decisions"),
        ({"protected": "group", "legitimate": "group"}, "both protected and legitimate"),
        ({"protected": "group", "alpha": 5}, "alpha"),
    ],
)
def test_bad_requests_name_their_cause(redlined, options, message):
    with pytest.raises(EERMError, match=message):
        redlined.audit(people(), **options)


def test_inferred_bounds_hold_the_true_confidence_of_planted_redlining(redlined):
    data = people()
    table, census = redlined.table(), pd.crosstab(data["postcode"], data["group"])
    rule = rules.parse("postcode in {P0, P1} -> refuse")
    bounds = rules.infer(rule, census, rule.measures(data, redlining(data))["confidence"])
    truth = pd.Series(redlining(data) == "refuse").groupby(data["group"]).mean()
    assert ((bounds["low"] <= truth) & (truth <= bounds["high"])).all()
    assert bounds.loc["minority", "low"] > 2 * truth["majority"]
    counts = data.groupby(["postcode", "income", "group"]).size()
    assert rules.infer(table.loc[table["n"].idxmax()], counts)["low"]["minority"] <= truth["minority"]
