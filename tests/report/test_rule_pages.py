"""The pages of a rule summary, of one decision and of an audit."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from eermstat import rules
from eermstat.report.prose import percent
from eermstat.rules.language.prose import premise_in_words

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "age": rng.integers(18, 75, 600),
        "savings": rng.integers(0, 400, 600),
        "job": rng.choice(["management", "<b>clerk", "none"], 600),
    }
)
RISK = (
    12.0 * (DATA.age < 30) + 9.0 * (DATA.job == "management") - 2.5 * (DATA.savings > 200) + rng.random(600)
)


def credit_model(rows):
    risky = (rows.age < 30) & (rows.savings < 300) | (rows.job == "management") & (rows.savings < 100)
    return np.where(risky, "refuse", "grant")


@cache
def explainer():
    return rules.Explainer(credit_model, DATA, max_queries=20_000, progress=False)


@cache
def summary(kind):
    if kind == "class":
        return explainer().summarize()
    return rules.summarize(DATA, RISK.rename("risk score"), max_rules=4, progress=False)


def column(page, number, within=".stop:visible"):
    cells = page.locator(f"{within} tbody tr:visible td:nth-child({number})").all_text_contents()
    return [" ".join(cell.split()) for cell in cells]


def in_words(listed):
    return [" ".join(premise_in_words(rule.conditions)) for rule in listed]


@pytest.mark.parametrize("kind", ["class", "score"])
def test_a_summarys_page_is_whole_and_each_stop_is_the_packages_own(kind, visit, check_layout, tmp_path):
    own = summary(kind)
    page = visit(own.report(tmp_path / "rules.html"))
    check_layout(page)
    frontier, cuts = "section:nth-of-type(2)", "section:nth-of-type(3)"
    assert column(page, 2, frontier) == in_words(own.rules)
    for position, size in enumerate(own.frontier["rules"]):
        page.fill(f"{frontier} [type=range]", str(position))
        there = own.at(size)
        assert column(page, 1, frontier) == [str(number + 1) for number in range(size)]
        assert column(page, 2, frontier) == in_words(there.rules)
        assert not size or column(page, 4, frontier) == list(map(percent, there.table()["coverage"]))
        figures = page.locator(f"{frontier} dd:visible").all_text_contents()
        assert figures == [percent(there.held_out_fidelity, 1), percent(there.baseline, 1)]
    places, last = [], int(page.get_attribute(f"{cuts} [type=range]", "max"))
    for position in sorted({0, last // 2, last - 1, last}):
        page.fill(f"{cuts} [type=range]", str(position))
        shown = column(page, 2, cuts)
        assert shown == in_words(own.dendrogram.cut(len(shown)))
        places.append(page.locator(".line:visible").bounding_box()["x"])
    assert places == sorted(places) and places[0] < places[-1]


def test_amounts_sort_as_numbers_and_age_does_not_find_management(visit, tmp_path):
    given = ["job = management -> add 9", "age < 30 -> add 12", "savings > 200 -> add -2.5"]
    page = visit(rules.RuleSummary(given, 0).report(tmp_path / "rules.html"))
    page.click("th button:text-is('Then')")
    assert column(page, 3) == ["add 12", "add 9", "subtract 2.5"]
    page.fill("[type=search]", "age")
    assert column(page, 2) == ["age is under 30"]


def test_the_title_names_the_decision_and_the_model(text_of):
    def title(kind, **names):
        return text_of(summary(kind), "<h1>(.*?)</h1>", **names)[0]

    assert title("class") == "How the model credit_model arrives at “grant” or “refuse”"
    assert title("class", model="Scorecard 3", decision="a loan decision").startswith(
        "How Scorecard 3 arrives at a loan"
    )
    assert title("score") == "Rules for risk score"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("age <= 25", "age is at most 25"),
        ("(age > 0.5 or missing)", "age is over 0.5, or is missing"),
        ("job != none", "job is not “none”"),
        ('job in {a, b, "{}"}', "job is “a”, “b” or “{}”"),
        ("job not in {a, b, c}", "job is none of “a”, “b”, “c”"),
        ("income is not missing", "income is known"),
        ("a - 2 * b >= 3", "a − 2 × b is at least 3"),
        ("opened < 2021-03-01", "opened is before 2021-03-01"),
        ("text lacks refund", "the text does not contain “refund”"),
    ],
)
def test_each_kind_of_condition_has_its_words(text, words):
    assert rules.parse(f"{text} -> x").conditions[0].in_words() == words


def measured(given, decisions=None, held=200, default="grant", **options):
    decisions = credit_model(DATA) if decisions is None else decisions
    return rules.RuleSummary.from_rules(
        given, default, DATA, decisions, held_out=DATA.index < held, **options
    )


YOUNG = ["age < 30 and savings < 300 -> refuse"]
RANKS = pd.cut(DATA.age, [0, 30, 50, 99], labels=["young", "mid", "old"])
CASES = {
    "good": (
        lambda: summary("class"),
        ["sums up the model", "with the model in 100", "every rule came"],
        ["find ", "no better"],
    ),
    "misses a class": (
        lambda: measured(YOUNG),
        ["the record gives “refuse”, the rules find"],
        ["model", "came back"],
    ),
    "useless": (lambda: measured(["age > 60 -> refuse"]), ["do no better than giving"], ["may be chance"]),
    "a small lead": (
        lambda: measured(["age < 19 and savings < 300 -> refuse"], held=100),
        ["may be chance"],
        ["no better"],
    ),
    "untested": (lambda: measured(YOUNG, held=0), ["no fair test"], ["%"]),
    "one outcome": (
        lambda: measured(YOUNG, np.where((DATA.index >= 200) & (DATA.age < 30), "refuse", "grant")),
        ["all had one outcome"],
        ["no better"],
    ),
    "as given": (lambda: rules.RuleSummary(YOUNG, "grant"), ["1 rule, as given"], ["%", "sums up"]),
    "no rules": (lambda: summary("class").at(0), ["The outcome is always “grant”"], ["sums up"]),
    "unsteady": (
        lambda: replace(measured(YOUNG), recurrence=[0.2]),
        ["0 of the 1 rule", "Another run"],
        ["every rule"],
    ),
    "balanced": (
        lambda: replace(measured(YOUNG), class_weight="balanced"),
        ["every outcome counting equally"],
        [],
    ),
    "ranks": (
        lambda: measured(["age <= 30 -> young"], RANKS, default="old", task="ordinal"),
        ["steps from"],
        ["agree"],
    ),
    "a score": (lambda: summary("score"), ["of the variation"], ["agree", "none of the"]),
    "a bad score": (
        lambda: measured(["age < 30 -> add -9"], RISK, default=0),
        ["account for none", "no better"],
        ["−"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_summarys_findings_say_what_holds_and_nothing_that_does_not(case, text_of):
    make, true, untrue = CASES[case]
    (findings,) = text_of(make(), '<ul class="findings">(.*?)</ul>')
    assert [words for words in true if words not in findings] == [], findings
    assert [words for words in [*untrue, "nan", "n/a"] if words in findings] == [], findings


def test_the_figures_of_the_findings_are_counts_on_the_rows_kept_aside(text_of):
    decided, young = credit_model(DATA)[:200] == "refuse", ((DATA.age < 30) & (DATA.savings < 300))[:200]
    text = text_of(measured(YOUNG))
    assert (
        f"in {np.mean(decided == young):.1%}. Giving every case the same outcome would reach {1 - decided.mean():.1%}"
        in text
    )
    assert (
        f"Of the {decided.sum()} cases to which the record gives “refuse”, the rules find {young[decided].mean():.0%}"
        in text
    )


APPLICANT = {"age": 24, "savings": 260, "job": "<b>clerk"}


def test_the_page_of_a_decision_has_its_reasons_and_advice_that_works_as_printed(
    visit, check_layout, tmp_path
):
    local = explainer().explain(APPLICANT)
    page = visit(local.report(tmp_path / "letter.html", decision="Your loan application"))
    check_layout(page)
    assert page.title() == "Your loan application: “refuse”"
    assert column(page, 1, "section:nth-of-type(2)") == local.reasons["column"].tolist()
    advice = column(page, 2, "section:nth-of-type(3)")
    changes = [
        re.fullmatch(r"change (\w+) from (\d+) to (\d+) or more", option).groups() for option in advice
    ]
    assert sorted((name, int(old)) for name, old, _ in changes) == [("age", 24), ("savings", 260)]
    changed = pd.DataFrame([APPLICANT | {name: int(new)} for name, _, new in changes])
    assert credit_model(changed).tolist() == ["grant", "grant"]
    text = page.inner_text("main")
    assert "“<b>clerk”" in text and f"It fits {local.rule.covers(DATA).sum()} of the 600 cases" in text
    assert not {"counterfactual", "coverage", "queries", "->"} & set(text.lower().split())


def test_a_decisions_page_promises_no_advice_and_no_reasons_that_it_lacks(text_of):
    stuck = text_of(explainer().explain(APPLICANT, immutable=["age", "savings"]))
    assert "There may still be one" in stuck and "What would change it" not in stuck
    arrived = text_of(explainer().explain(APPLICANT, toward="refuse"))
    assert (
        "nothing needs to change" in arrived and "No change" not in arrived and "counted most" not in arrived
    )
    amount = rules.Explainer(lambda rows: rows.savings / 7, DATA, max_queries=5000, progress=False).explain(
        APPLICANT
    )
    assert "The decision: 37.1429" in text_of(amount) and "a value at least" in text_of(amount)
    mail = ["refund please", "hello there", "thanks for the refund", "order today"] * 10
    reader = rules.Explainer(
        lambda texts: ["refund" in text for text in texts], mail, max_queries=2000, progress=False
    )
    words = text_of(reader.explain("A refund, please"))
    assert 'remove "refund"' in words and "reasons" not in words and "“A refund, please”" in words


def test_an_audits_page_has_its_findings_and_each_groups_rates(visit, check_layout, tmp_path):
    right = np.where(DATA.savings < 100, "refuse", "grant")
    audit = summary("class").audit(DATA, protected="job", truth=right, favourable="grant")
    page = visit(audit.report(tmp_path / "audit.html", decision="loans"))
    check_layout(page)
    assert page.title() == "Audit of loans"
    said = page.locator(".findings li").all_text_contents()
    assert len(said) == len(audit.findings) and not re.search("[<>=]=? ", " ".join(said))
    for sentence, difference in zip(said, audit.findings["difference"]):
        assert f"{100 * abs(difference):.1f} percentage points" in sentence
    assert "the group where job is “management”" in " ".join(said)
    decided = pd.DataFrame({"job": DATA.job, "granted": credit_model(DATA) == "grant"})
    rates = decided.groupby("job")["granted"].mean()
    assert sorted(column(page, 4, "section:nth-of-type(2)")) == sorted(map(percent, rates))
    wrongly_refused = 1 - decided[right == "grant"].groupby("job")["granted"].mean()
    assert sorted(column(page, 4, "section:nth-of-type(3)")) == sorted(map(percent, wrongly_refused))


def test_an_audit_of_records_with_no_finding_claims_neither_fairness_nor_errors(text_of):
    data = DATA.assign(side=np.resize(["left", "right"], len(DATA)))
    text = text_of(rules.summarize(data, credit_model(data), progress=False).audit(data, protected="side"))
    assert "No difference was beyond chance" in text and "may still go unseen" in text
    assert "neither show nor rule out" in text and "wrong outcome" not in text


def test_an_audits_page_tells_of_a_proxy_in_plain_words(text_of):
    data = DATA.assign(side=np.where(DATA.age + np.resize([0, 15, 30], len(DATA)) < 45, "left", "right"))
    audit = summary("class").audit(data, protected="side")
    proxy = audit.findings.query("kind == 'indirect'").iloc[0]
    text = text_of(audit)
    assert "has a larger share of cases where age is" in text and "circumstance" not in text
    assert f"more often by {100 * abs(proxy['difference']):.1f} percentage points" in text
