"""What always holds in the data is learned, shown, and kept to in every query."""

import traceback

import numpy as np
import pandas as pd
import pytest

from eermstat import DataError, EERMError, rules


def loans(n=600, seed=0):
    rng = np.random.default_rng(seed)
    price = rng.integers(500, 4000, n)
    return pd.DataFrame(
        {
            "amount": (price * rng.uniform(0.2, 1, n)).astype(int),
            "price": price,
            "income": rng.lognormal(5, 0.4, n).round(1),
            "age": rng.integers(18, 80, n),
        }
    )


def learned(data, kind, **options):
    explainer = rules.Explainer(lambda rows: np.zeros(len(rows), int), data, max_queries=200, **options)
    return explainer.relations.query("kind == @kind")["relation"].tolist()


def asked(small, decide, data, rows=5, **options):
    """Everything that is put to a black box for its pool and some explanations; and those.

    Reasons keep only to what is declared, so their queries are left out unless something is.
    """
    seen = []

    def black_box(frame):
        callers = {caller.f_globals["__name__"] for caller, _ in traceback.walk_stack(None)}
        if "feasible" in options or "eermstat.rules.local.reasons" not in callers:
            seen.append(frame.copy())
        return decide(frame)

    explainer = small(black_box, data, 3000, **options)
    found = explainer.explain_all(data[np.asarray(decide(data))][:rows])
    explainer.explain(data[:1], method="anchor", max_queries=600)
    return pd.concat(seen, ignore_index=True), found


@pytest.mark.parametrize(
    ("make", "formula"),
    [
        (lambda d: d.amount / d.price, "amount / price"),
        (lambda d: (d.amount / d.price).round(2), "amount / price"),
        (lambda d: (d.amount / d.price).astype("float32"), "amount / price"),
        (lambda d: (100 * d.amount / d.income).round(1), "100 * amount / income"),
        (lambda d: d.price // d.age, "price / age"),
        (lambda d: d.price - d.amount, "price - amount"),
        (lambda d: d.amount + d.income, "amount + income"),
        (lambda d: d.age * d.price, "price * age"),
        (lambda d: d.age**2, "age * age"),
        (lambda d: (0.17 * d.income).round(2), "0.17 * income"),
        (lambda d: np.log(d.income), "log(income)"),
    ],
)
def test_a_formula_is_found_and_recomputed_to_its_rounding(make, formula, small):
    data = loans().assign(made=make)
    assert learned(data, "derived") == [f"made = {formula}"]
    middle = data["made"].median()
    queries, found = asked(small, lambda rows: rows["made"] > middle, data, rows=2)
    ties = ~np.isclose(queries["made"], make(queries), rtol=1e-6)
    assert ties.mean() < 0.01 and np.allclose(queries["made"], make(queries), atol=0.011)
    assert (
        queries.dtypes.equals(data.dtypes)
        and queries["made"].between(*data["made"].agg(["min", "max"])).all()
    )
    assert all("made" in c.follows and "made" not in c.changes for one in found for c in one.counterfactuals)
    assert all(one.counterfactuals for one in found)


def test_the_derived_column_is_found_wherever_it_stands_and_through_gaps():
    data = loans().astype(float)
    data.loc[::7, "price"] = np.nan
    data.loc[::11, "amount"] = 0
    data.insert(0, "ltv", data["amount"] / data["price"])
    data.insert(0, "area", data["age"] * data["price"])
    assert sorted(learned(data, "derived")) == ["area = price * age", "ltv = amount / price"]


def test_formulas_build_on_each_other(small):
    def made(rows):
        return rows.assign(total=lambda d: d.amount + d.income, share=lambda d: d.income / d.total)

    queries, _ = asked(small, lambda rows: rows["share"] > 0.1, made(loans()))
    pd.testing.assert_frame_equal(queries, made(queries))


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_learned_from_independent_columns_even_if_rows_repeat(seed):
    rng = np.random.default_rng(seed)
    n = [30, 100, 300, 1000, 3000][seed]
    data = pd.DataFrame(
        {
            **{f"count_{i}": rng.poisson(0.1 + i, n) for i in range(4)},
            **{f"has_{i}": rng.random(n) < 0.03 + 0.1 * i for i in range(3)},
            **{f"x{i}": rng.lognormal(0, 1, n).round(i) for i in range(4)},
            "level": rng.choice([*"abcdefgh"], n),
        }
    )
    for rows in (data, pd.concat([data] * 5)):
        assert rules.Explainer(lambda r: r["x1"] > 1, rows, max_queries=100).relations.empty


def customers(n=900, seed=0):
    rng = np.random.default_rng(seed)
    internet = rng.choice(["dsl", "fibre", "none"], n)
    age = rng.integers(18, 90, n)
    return pd.DataFrame(
        {
            "contract": rng.choice(["monthly", "yearly", "two years"], n),
            "internet": internet,
            "backup": np.where(internet == "none", "no internet service", rng.choice(["yes", "no"], n)),
            "age": age,
            "job": np.where(
                (age >= 63) & (rng.random(n) < 0.8), "retired", rng.choice(["clerk", "nurse"], n)
            ),
        }
    )


@pytest.mark.parametrize(
    ("dtype", "drop_first"), [(bool, False), (int, True), (float, False), ("boolean", True)]
)
def test_a_one_hot_group_stays_whole_and_reads_as_one_column(dtype, drop_first, small):
    data = pd.get_dummies(customers()[["age", "contract", "job"]], dtype=dtype, drop_first=drop_first)
    data = data.sample(frac=1, axis=1, random_state=0)
    queries, (found, *_) = asked(small, lambda rows: (rows["contract_yearly"] == 0).astype(bool), data)
    for group in ("contract", "job"):
        hot = queries.filter(like=group).sum(axis=1)
        assert hot.max() == 1 and hot.min() == (0 if drop_first else 1)
    (advice,) = found.counterfactuals
    assert list(advice.changes) == ["contract"] and advice.advice.endswith(" to yearly")
    assert advice.rule.covers(advice.example).all() and not found.rule.covers(advice.example).any()


def test_a_group_is_named_as_a_whole_or_by_any_of_its_columns(small):
    data = pd.get_dummies(customers()[["age", "contract"]])
    explainer = small(lambda rows: rows["contract_monthly"] & (rows["age"] < 50), data, 2000)
    row = data.query("contract_monthly and age == 30")[:1]
    assert "contract from monthly to " in str(explainer.explain(row, immutable="age"))
    for name in ("contract", "contract_yearly"):
        assert [c.changes for c in explainer.explain(row, immutable=name, margin=0).counterfactuals] == [
            {"age": (30, 50)}
        ]
    (found,) = explainer.explain(row, immutable="age", ranges={"contract": ["two years"]}).counterfactuals
    assert found.changes == {"contract": ("monthly", "two years")}


def test_groups_are_found_in_an_array_without_names():
    data = pd.get_dummies(customers()[["age", "contract", "job"]]).to_numpy(dtype=float)
    assert [text.split()[0] for text in learned(data, "one-hot")] == ["1/2/3", "4/5/6"]


@pytest.mark.parametrize("dummies", [False, True])
def test_levels_and_ranges_that_never_meet_are_kept_apart(dummies, small):
    data = pd.get_dummies(customers()) if dummies else customers()

    def plain(rows):
        return pd.from_dummies(rows.drop(columns="age"), sep="_").assign(age=rows["age"]) if dummies else rows

    queries, found = asked(
        small, lambda r: (plain(r)["internet"] != "none") & (plain(r)["job"] != "retired"), data
    )
    queries = plain(queries)
    assert ((queries["internet"] == "none") == (queries["backup"] == "no internet service")).all()
    assert queries["age"][queries["job"] == "retired"].min() == 63
    assert all(
        {"internet", "backup"} in [set(c.changes) for c in one.counterfactuals] or one.row["age"].item() >= 63
        for one in found
    )


def test_a_number_that_never_exceeds_another_stays_so(small):
    queries, _ = asked(small, lambda rows: rows["price"] > 1500, loans())
    assert (
        learned(loans(), "inequality") == ["amount <= price"]
        and (queries["amount"] <= queries["price"]).all()
    )
    free, _ = asked(small, lambda rows: rows["price"] > 1500, loans(), learn_relations=False)
    assert (free["amount"] > free["price"]).any()


def test_a_row_that_breaks_what_was_learned_is_asked_about_as_it_is(small):
    data = pd.get_dummies(loans().assign(ltv=lambda d: d.amount / d.price, job=[*"ab"] * 300))
    explainer = small(lambda rows: (rows["ltv"] > 0.9) & (rows["age"] < 40), data, 3000)
    row = data[:1].assign(amount=900, price=600, ltv=0.95, age=30, job_a=True, job_b=True)
    local = explainer.explain(row, immutable=["amount", "price"], margin=0)
    pd.testing.assert_frame_equal(local.row, row)
    pd.testing.assert_frame_equal(local.counterfactuals[0].example, row.assign(age=40))


def test_what_the_user_declares_is_kept_to_and_shown(small):
    derived = {
        "burden": lambda d: d.amount / (d.income * (80 - d.age)),
        "band": lambda d: pd.cut(d.age, [0, 30, 60, 99], labels=["young", "middle", "old"]),
    }
    data = loans().query("income < 5 * age + 100").assign(**derived)
    options = {"derived": derived, "feasible": lambda d: d.income < 5 * d.age + 100}
    queries, found = asked(small, lambda r: (r["burden"] > 0.2) & (r["band"] != "young"), data, **options)
    pd.testing.assert_frame_equal(queries, queries.assign(**derived))
    assert options["feasible"](queries).all() and all(one.counterfactuals for one in found)
    assert "burden = a function of amount, income, age" in learned(data, "derived", **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"derived": {"ltw": lambda d: d.amount / d.price}}, DataError, "no column 'ltw'"),
        ({"derived": {"ltv": lambda d: d.price / d.amount}}, DataError, "differs from the column"),
        ({"derived": {"ltv": lambda d: d.amont}}, EERMError, "raised AttributeError"),
        ({"derived": {"ltv": lambda d: d.ltv}}, EERMError, "from itself"),
        ({"derived": {"ltv": "amount / price"}}, EERMError, "map columns to functions"),
        ({"feasible": lambda d: d.age - 14}, EERMError, "True or False"),
        ({"feasible": lambda d: True}, EERMError, "one value for each"),
    ],
)
def test_a_wrong_declaration_is_named(options, error, message):
    with pytest.raises(error, match=message):
        learned(loans().assign(ltv=lambda d: d.amount / d.price), "derived", **options)
