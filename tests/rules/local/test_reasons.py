import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from eermstat import EERMError, rules

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "income": RNG.lognormal(0, 0.6, 2000).round(2),
        "debt": RNG.gamma(2, 1, 2000).round(2),
        "age": RNG.integers(18, 80, 2000),
        "job": RNG.choice(["clerk", "nurse", "none"], 2000),
    }
)
DATA["unread"] = (DATA["income"] + RNG.normal(0, 0.2, 2000)).round(2)


def terms(rows):
    return pd.DataFrame(
        {
            "income": 2 * np.log(rows["income"]),
            "debt": -0.7 * rows["debt"],
            "age": 1.5 - ((rows["age"] - 50) / 22) ** 2,
            "job": -1.5 * (rows["job"] == "none"),
        }
    )


def total(rows):
    return terms(rows).sum(axis=1)


REFUSED = DATA[total(DATA) < 0][:60]
SHORTFALL = terms(DATA[total(DATA) >= 0]).mean() - terms(REFUSED)


@pytest.mark.parametrize(
    ("score", "threshold", "unit"),
    [
        (total, 0, "score"),
        (lambda rows: expit(total(rows)), 0.5, "log-odds"),
        (lambda rows: expit(-total(rows)), 0.5, "log-odds"),
    ],
)
def test_contributions_to_an_additive_score_are_the_true_shortfalls(score, threshold, unit, small):
    table = small(score, DATA, 5000, threshold=threshold).reasons(REFUSED, top=3)
    assert table.columns.tolist() == ["row", "rank", "column", "value", "contribution"]
    assert table.attrs["unit"] == unit and "unread" not in set(table["column"]) and table["rank"].max() == 3
    truth = np.array([SHORTFALL.loc[row, column] for row, column in zip(table["row"], table["column"])])
    assert truth.min() > 0 and table["contribution"].to_numpy() == pytest.approx(truth, abs=0.06)
    first = table[table["rank"] == 1].set_index("row")["column"]
    assert (first == SHORTFALL.idxmax(axis=1)).mean() >= 0.95
    assert all(DATA.loc[line.row, line.column] == line.value for line in table.itertuples())


def test_a_row_gets_the_same_reasons_in_any_company_and_none_if_it_has_arrived(small):
    explainer = small(total, DATA, 5000, threshold=0)
    together = explainer.reasons(DATA[:8], toward=True)
    assert set(together["row"]) == set(DATA[:8].index[total(DATA[:8]) < 0])
    local = explainer.explain(REFUSED[1:2])
    pd.testing.assert_frame_equal(
        local.reasons, together[together["row"] == local.label].reset_index(drop=True)
    )
    assert pickle.loads(pickle.dumps(local)).reasons.equals(local.reasons)


def test_with_decisions_alone_each_of_two_knockouts_is_a_reason(small):
    explainer = small(lambda rows: (rows["debt"] > 4) | (rows["job"] == "none"), DATA, 5000)
    table = explainer.reasons(DATA.iloc[0].to_dict() | {"debt": 6.0, "job": "none"})
    assert set(table["column"]) == {"debt", "job"} and table["contribution"].sum() == pytest.approx(1)


def test_a_one_hot_group_is_one_reason_and_a_ratio_is_one_unless_it_was_declared(small):
    data = pd.get_dummies(DATA).assign(ratio=lambda d: d.debt / d.income)
    row = data.query("job_none and ratio > 6 and debt > 4 and income < 0.8")[:1]

    def score(rows):
        assert (rows.filter(like="job").sum(axis=1) == 1).all()
        return 2 - rows["ratio"] - rows["job_none"]

    table = small(score, data, 5000, threshold=0).reasons(row)
    assert table[["column", "value"]].to_numpy().tolist() == [["ratio", row["ratio"].item()], ["job", "none"]]
    declared = small(score, data, 5000, threshold=0, derived={"ratio": lambda d: d.debt / d.income})
    assert set(declared.reasons(row)["column"]) == {"debt", "income", "job"}


def test_a_numeric_decision_needs_a_direction(small):
    explainer = small(total, DATA, 5000)
    with pytest.raises(EERMError, match="need toward"):
        explainer.reasons(REFUSED)
    worst = SHORTFALL["debt"].idxmax()
    assert explainer.reasons(REFUSED.loc[[worst]], toward="high")["column"][0] == "debt"


def test_rows_in_company_share_their_queries_and_keep_their_reasons():
    asked = []
    explainer = rules.Explainer(
        lambda rows: asked.append(rows) or total(rows), DATA, threshold=0, progress=False
    )
    alone = pd.concat([explainer.reasons(REFUSED[at : at + 1]) for at in range(4)], ignore_index=True)
    pd.testing.assert_frame_equal(explainer.reasons(REFUSED[:4]), alone, check_dtype=False)
    assert len(asked[-1]) > 100 and not asked[-1].duplicated().any()


def test_reasons_keep_within_the_cap_on_queries():
    explainer = rules.Explainer(total, DATA, threshold=0, max_queries=3000, progress=False)
    assert len(explainer.reasons(REFUSED[:2])) and explainer.queries <= 3000
    with pytest.raises(EERMError, match="left"):
        explainer.reasons(REFUSED)
