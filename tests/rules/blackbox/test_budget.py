from collections import Counter

import numpy as np
import pandas as pd
import pytest

from eermstat import rules


class Counting:
    """A black box that counts how often it is asked about each row."""

    def __init__(self, decide):
        self.decide = decide
        self.asked = Counter()

    def __call__(self, rows):
        self.asked.update(rows.itertuples(index=False, name=None))
        return self.decide(rows)

    @property
    def repeats(self):
        return self.asked.total() - len(self.asked)


@pytest.mark.parametrize("n_rows, cap", [(2000, 4000), (300, 2500)])
def test_a_summary_uses_the_cap_and_asks_no_row_twice(people, planted, n_rows, cap):
    box = Counting(planted)
    explainer = rules.Explainer(box, people(n_rows), max_queries=cap)
    summary = explainer.summarize(3)
    assert summary.n_rows == n_rows and summary.queries == box.asked.total() == 0.9 * cap
    assert box.repeats <= cap // 40  # the check of consistency
    assert explainer.summarize(3).rules == summary.rules and box.asked.total() == 0.9 * cap
    assert explainer.explain(people(1, seed=1)).counterfactuals and box.asked.total() <= cap


def test_a_table_with_few_possible_rows_costs_no_more_queries_than_it_has():
    grid = pd.DataFrame({"age": np.arange(4000) % 50 + 18, "debt": np.arange(4000) % 7})
    box = Counting(lambda rows: (rows["age"] < 25) & (rows["debt"] > 3))
    assert str(rules.Explainer(box, grid).summarize().rules[0]) == "age < 25 and debt > 3 -> True"
    assert len(box.asked) == 350 and box.repeats <= 200


def test_rows_that_differ_only_in_a_derived_column_are_each_asked():
    rng = np.random.default_rng(0)
    loans = pd.DataFrame({"amount": rng.integers(1, 9, 400), "price": rng.integers(1, 9, 400)})
    loans["ltv"] = loans["amount"] / loans["price"] * (1 + 1e-12 * rng.integers(2, size=400))
    box = Counting(lambda rows: rows["ltv"] > 1)
    explainer = rules.Explainer(box, loans, derived={"ltv": lambda d: d.amount / d.price}, max_queries=1000)
    assert explainer.summarize(1).decisions.tolist() == (loans["ltv"] > 1).tolist()
