"""Every attribute and group has a verdict, every finding an interval, and every audit its limits."""

import html
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from eermstat import rules
from eermstat.rules.audit.comparison import TwoSamples, paired_interval, ratio_interval
from eermstat.rules.audit.shares import split_gap

SUMMARY = rules.RuleSummary(["income < 40 -> refuse"], "grant")


def applicants(n=2380, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "race": rng.choice([*"abcd"], n),
            "sex": rng.choice(["F", "M"], n),
            "hand": rng.choice(["left", "right"], n),
        }
    )
    return data.assign(
        income=rng.integers(20, 100, n) - 25 * (data["race"] != "a") - 22 * (data["sex"] == "F")
    )


def printed(audit, tmp_path):
    """The printout and the page, each as running text."""
    page = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]+>", " ", audit.report(tmp_path / "a.html").read_text())
    return [" ".join(text.split()) for text in (str(audit), html.unescape(page))]


def test_each_attribute_and_group_has_its_verdict_and_each_failure_is_named(tmp_path):
    data = applicants()
    audit = SUMMARY.audit(data, ["race", "sex", "hand"], favourable="grant")
    verdicts = audit.verdicts.set_index("group")
    assert (
        len(verdicts) == 8
        and (verdicts.loc[["hand = left", "hand = right"], "verdict"] == "no finding").all()
    )
    failing = []
    for name in ("race", "sex", "hand"):
        rates = (data["income"] >= 40).groupby(data[name]).mean()
        failing += [(name, level) for level in rates.index[rates < 0.8 * rates.max()]]
    assert len(failing) == 4
    assert set(verdicts.index[~verdicts["four_fifths"]]) == {f"{name} = {level}" for name, level in failing}
    for text in printed(audit, tmp_path):
        assert all(f"FAILED. The group where {name} is “{level}”" in text for name, level in failing)
        assert "hand: no difference was beyond chance. None of its 2 groups fails" in text
        assert "race: found a proxy and a disparity. 3 of its 4 groups fail" in text
        assert "Not tested: any attribute but race, sex and hand" in text and "truth=" in text


def test_rows_without_the_attribute_are_counted_as_left_out(tmp_path):
    data = applicants()
    audit = SUMMARY.audit(data.assign(sex=data["sex"].mask(data.index < 794)), "sex")
    for text in printed(audit, tmp_path):
        assert "compares 1,586 cases, and leaves out 794 whose sex is missing" in text
        assert "2,380" not in text and "2380" not in text
    (said,) = SUMMARY.audit(data, {"race": "b"}, reference="a").conclusions()
    assert f"leaves out {data['race'].isin(['c', 'd']).sum():,} in none of these groups" in said


def test_overlapping_proxies_and_their_offset_add_up_to_the_gap(tmp_path):
    rng = np.random.default_rng(0)
    group = rng.random(6000) < 0.4
    data = pd.DataFrame({name: rng.random(6000) < 0.1 + 0.3 * group for name in "abc"})
    data = data.assign(sponsor=rng.random(6000) < 0.05 + 0.45 * group, group=group)
    summary = rules.RuleSummary([f"{name} = True and sponsor = False -> refuse" for name in "abc"], "grant")
    audit = summary.audit(data, "group")
    gap = (summary.predict(data) == "refuse").groupby(group).mean().diff().iloc[1]
    shares = audit.shares.groupby("part")["difference"].sum()
    assert shares.sum() == pytest.approx(gap) and shares["proxy"] > 1.5 * gap
    assert audit.shares.query("part == 'offset'")["through"].tolist() == ["sponsor = True"]
    assert audit.findings.query("kind == 'indirect'")["difference"].sum() == pytest.approx(shares["proxy"])
    for text in printed(audit, tmp_path):
        whole, parts = re.search(r"Of the gap of ([\d.]+) (.*?other differences \w+ \d+\.\d)", text).groups()
        terms = [
            float(size) * (1 if verb == "add" else -1)
            for verb, size in re.findall(r"(add|offset) (\d+\.\d)", parts)
        ]
        assert len(terms) == 5 and sum(terms) == pytest.approx(float(whole))


def test_the_intervals_of_findings_cover_the_truth():
    rng = np.random.default_rng(0)
    people = np.arange(400)
    covered = []
    for _ in range(300):
        strata = rng.integers(8, size=400)
        group = rng.random(400) < 0.1 + 0.04 * strata
        proxy = rng.random(400) < 0.2 + 0.5 * group
        comparison = TwoSamples(
            group, rng.random(400) < 0.05 * strata + 0.4 * proxy + 0.1 * group, strata, people
        )
        share, rest = split_gap(comparison, [proxy])
        changes = rng.choice([-1, 0, 1], 60, p=[0.02, 0.88, 0.1])
        intervals = [share[1:], rest[1:], comparison.adjusted()[1:], paired_interval(changes, people[:60])]
        covered.append([low <= truth <= high for (low, high), truth in zip(intervals, [0.2, 0.1, 0.3, 0.08])])
    assert np.mean(covered, axis=0) == pytest.approx(0.955, abs=0.035)


def test_each_finding_is_stated_with_its_interval():
    summary = rules.RuleSummary(["income < 40 -> refuse", "sex = F and income < 50 -> refuse"], "grant")
    audit = summary.audit(applicants(), "sex", outcome="grant")
    assert set(audit.findings["kind"]) == {"direct", "indirect", "disparity"}
    for line, said in zip(audit.findings.itertuples(), audit.statements()):
        assert (
            line.difference_low <= line.difference + 0.01 and line.difference - 0.01 <= line.difference_high
        )
        assert f"(95% interval {100 * line.difference_low:.1f} to {100 * line.difference_high:.1f})" in said


@pytest.mark.parametrize(("n", "other_n"), [(5, 5), (5, 50), (6, 9), (10, 7), (20, 20), (50, 5), (50, 50)])
def test_the_ratios_interval_has_an_exact_coverage_of_92_percent(n, other_n):
    hits, other_hits = np.indices([n + 1, other_n + 1]).reshape(2, -1)
    low, high = np.array([ratio_interval(a, n, b, other_n) for a, b in zip(hits, other_hits)]).T
    rates = np.arange(0.1, 0.96, 0.05)
    chances = product(
        [(rate, binom.pmf(hits, n, rate)) for rate in rates],
        [(rate, binom.pmf(other_hits, other_n, rate)) for rate in rates],
    )
    coverage = [(p * q) @ ((low <= a / b) & (a / b <= high)) for (a, p), (b, q) in chances]
    assert min(coverage) >= 0.92 and np.mean(coverage) < 0.985


def test_the_decision_of_a_group_of_one_is_not_printed(tmp_path):
    data = applicants(400)
    data.loc[0, ["race", "income"]] = "lone", 0
    audit = SUMMARY.audit(data, "race", favourable="grant", truth=SUMMARY.predict(data))
    assert audit.verdicts.set_index("group").loc["race = lone", "verdict"] == "too few"
    for text in printed(audit, tmp_path):
        assert text.count("lone") == text.count("too few") and "No rates are shown for 1 group" in text
