"""What a reader does on a summary's page: score a case on a card, and filter or sort a list."""

import numpy as np
import pandas as pd

from eermstat import rules

LIST = ['age < 25 -> "approve to deny"', "debt > 0.3 -> keep", 'debt > 3 and age > 0 -> "deny to approve"']


def shown(page):
    return page.locator(".stop:visible tbody tr:visible td:first-child").all_inner_texts()


def test_a_reader_scores_a_case_as_the_card_does(visit, check_layout, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"age": rng.integers(18, 70, 400), "job": rng.choice(["<b>", "none"], 400), "debt": 0}
    )
    texts = ["age < 25 -> 2 points", "age < 40 -> 2 points", 'job = "<b>" and debt < 1 -> -1 point']
    decisions = np.where(data["age"] + rng.normal(0, 5, 400) < 27, "refuse", "grant")
    card = rules.RuleSummary.from_rules(texts, "grant", data, decisions, cutoffs={3: "refuse"})
    page = visit(card.report(tmp_path / "card.html"))
    page.get_by_label("under 25").check()
    assert page.inner_text("output").startswith("With 1 of 2 unanswered, which add nothing: 4 points")
    page.get_by_label("yes").check()
    own = decisions[card.points(data) == 3]
    assert page.inner_text("output") == (
        f"3 points, for which the card gives “refuse”. Of the {len(own)} cases with this total, the record gives "
        f"that to {(own == 'refuse').mean():.0%}."
    )
    page.get_by_label("25 to under 40").check()
    assert page.inner_text("output").startswith("1 point, for which the card gives “grant”")
    check_layout(page)
    page.get_by_text("Clear").click()
    page.get_by_text("Choose the answers for a case.").wait_for()


def test_a_filter_matches_the_text_and_says_which_hidden_rules_come_first(visit, tmp_path):
    page = visit(rules.RuleSummary(LIST, "same").report(tmp_path / "list.html"))
    assert "from the top" not in page.inner_text("main") and "lowest number decides" in page.inner_text(
        "main"
    )
    for typed, numbers, status in (
        ("approve to deny", ["1"], "“approve to deny”."),
        ("0.3", ["2"], "Rule 1 is hidden, and comes first"),
        ("deny to appr", ["3"], "Rules 1, 2 are hidden, and come first"),
    ):
        page.fill("[type=search]", typed)
        assert shown(page) == numbers and status in page.inner_text(".status")
        assert ("hidden" in page.inner_text(".status")) == (numbers != ["1"])


def test_the_findings_say_which_list_they_mean_and_codes_ask_for_names(text_of):
    data = pd.DataFrame({"age": np.arange(400) % 50, "debt": np.arange(400) % 7})
    decisions = ((data["age"] < 10) | (data["age"] > 30) & (data["debt"] > 5)) * 1
    bare = text_of(rules.summarize(data, decisions))
    assert "about the summary with 2 rules, wherever the slider below stands" in bare and "outcomes=" in bare
    named = text_of(
        rules.summarize(data, decisions, labels={"debt": "money owed"}, outcomes={0: "yes", 1: "no"})
    )
    assert "money owed is over 5 “no”" in named and "debt" not in named and "outcomes=" not in named
