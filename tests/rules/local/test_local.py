import numpy as np
import pandas as pd
import pytest

from eermstat import DataError, EERMError, rules
from eermstat.rules import BlackBoxError


def facts(local):
    return (
        repr(local),
        [(c.rule, c.example.to_dict()) for c in local.counterfactuals],
        local.weights.to_dict(),
    )


def test_a_rule_covers_its_row_says_something_and_is_measured_on_the_real_rows(explainer, people, planted):
    rows, data, fresh = people(30, seed=1), people(), people(4000, seed=2)
    precision = []
    for i, local in enumerate(explainer.explain_all(rows)):
        assert local.rule.conditions and local.rule.covers(rows)[i]
        assert local.rule.outcome == local.decision == planted(rows)[i]
        covered = local.rule.covers(data)
        assert local.coverage == covered.mean()
        assert local.confidence == (planted(data)[covered] == local.decision).mean()
        precision.append((planted(fresh)[local.rule.covers(fresh)] == local.decision).mean())
    assert np.mean(precision) > 0.97


def test_counterfactuals_flip_and_keep_within_what_is_allowed(explainer, people, planted):
    rows = people(30, seed=3).set_axis([7] * 30)
    found = explainer.explain_all(rows, immutable="job", increasing=["age"], decreasing=["income"])
    assert sum(bool(local.counterfactuals) for local in found) >= 24
    for i, local in enumerate(found):
        row = rows.iloc[[i]]
        for other in local.counterfactuals:
            example = other.example
            assert example.dtypes.equals(rows.dtypes) and example.index.equals(row.index)
            assert planted(example)[0] == other.decision == other.rule.outcome != local.decision
            assert (
                set(other.changes)
                == set(rows.columns[(example != row).iloc[0]])
                <= {"age", "owner", "score", "income"}
            )
            assert (
                example["age"].item() >= row["age"].item()
                and example["income"].item() <= row["income"].item()
            )
            assert other.rule.covers(example).all()
            failed = sum(not rules.Rule([c]).covers(row).item() for c in other.rule.conditions)
            assert failed == len(other.changes)


def test_a_counterfactual_goes_just_past_the_boundary_or_is_said_not_to_exist(explainer):
    row = {"age": 20, "income": 90000.0, "job": "nurse", "owner": False, "score": 0.0, "noise": 0.5}
    assert [c.changes for c in explainer.explain(row, immutable=["income"], margin=0).counterfactuals] == [
        {"age": (20, 30)}
    ]
    stuck = explainer.explain(row, immutable=["income", "age"])
    assert stuck.counterfactuals == [] and "No counterfactual was found" in repr(stuck)


def test_seed_company_and_workers_do_not_change_an_explanation(people, planted, small, monkeypatch):
    monkeypatch.setattr("eermstat.rules.local.adviser.BATCH_CELLS", 32)
    rows, state = people(5, seed=4), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second, third = (small(lambda rows: planted(rows), people(), 2000) for _ in range(3))
    alone = [facts(first.explain(row)) for _, row in rows.iterrows()]
    with pytest.importorskip("joblib").parallel_config(backend="threading"):
        assert alone == [facts(local) for local in second.explain_all(rows, n_jobs=2)]
    third.explain_all(rows)
    assert second.queries == third.queries <= first.queries  # rows in company share some queries
    assert third.summarize(n_local=10).to_json() == second.summarize(n_local=10).to_json()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_queries_keep_dtypes_levels_and_ranges_and_the_data_is_untouched(small):
    rng = np.random.default_rng(0)
    gaps = rng.random(200) < 0.2
    data = pd.DataFrame(
        {
            "count": pd.Series(rng.integers(0, 50, 200), dtype="Int64").mask(gaps),
            "tiny": rng.random(200).astype("float32"),
            "grade": pd.Categorical(rng.choice(["lo", "hi"], 200), ["lo", "unused", "hi"], ordered=True),
            "boxed": pd.Series(rng.integers(0, 9, 200), dtype=object),
            "flag": pd.Series(rng.random(200) < 0.5, dtype="boolean").mask(gaps[::-1]),
            "text": pd.Series(rng.choice(["a", "b", None], 200), dtype="string"),
            "constant": 1.0,
            "empty": np.nan,
            7: 2**60 + 1 + 1024 * rng.integers(0, 3, 200),
        }
    ).set_axis(rng.integers(0, 9, 200))
    before, seen = data.copy(), []

    def black_box(rows):
        seen.append(rows.copy())
        decision = (rows["count"].fillna(0) < 20) & (rows["grade"] == "hi")
        rows["tiny"] = 0
        return decision

    explainer = small(black_box, data, 3000)
    explainer.explain_all(data[:3], increasing="grade")
    explainer.explain(data.iloc[int(gaps.argmax())])
    (rule,) = explainer.summarize(n_local=10).rules
    assert set(map(str, rule.conditions)) == {"(count < 20 or missing)", "grade = hi"}
    for rows in seen:
        assert rows.dtypes.equals(data.dtypes)
        assert all(set(rows[name].dropna()) <= set(data[name].dropna()) for name in data.columns[2:])
        for name in ("count", "tiny"):
            assert rows[name].dropna().between(data[name].min(), data[name].max()).all()
    pd.testing.assert_frame_equal(data, before)


def test_a_row_may_have_new_values_but_not_another_type(explainer, people):
    row = people().iloc[0].to_dict() | {"job": "astronaut", "age": 104, "income": np.nan}
    assert explainer.explain(row).rule.covers(row).all()
    with pytest.raises(DataError, match="'age' has dtype int64"):
        explainer.explain(row | {"age": "31"})


def test_queries_are_counted_and_capped(people, planted):
    asked = []
    explainer = rules.Explainer(
        lambda rows: asked.append(len(rows)) or planted(rows), people(), max_queries=1000
    )
    pool = explainer.queries
    assert 500 <= pool == sum(asked) <= 625
    assert explainer.explain(people(1), max_queries=40).queries == sum(asked) - pool <= 40
    explainer.explain_all(people(10), method="anchor")
    assert explainer.queries == sum(asked) <= 1000
    with pytest.raises(BlackBoxError, match="max_queries=1000"):
        explainer.explain_all(people(500))


@pytest.mark.parametrize(
    ("black_box", "message"),
    [
        (lambda rows: rows["nothing"], "raised KeyError"),
        (lambda rows: [1, 0], "2 decisions for 100 rows"),
        (lambda rows: 1, "one decision for each row"),
        (lambda rows: np.full((len(rows), 2), 0.5), "probabilities"),
        (lambda rows: [[0.5, 0.5]] * len(rows), "probabilities"),
        (lambda rows: rows["noise"], "probabilities"),
        (lambda rows: rows["job"].where(rows["owner"]), "missing"),
        ([1, 0], "must be a function"),
    ],
)
def test_a_faulty_black_box_gets_a_clear_error(black_box, message, people):
    with pytest.raises(EERMError, match=message):
        rules.Explainer(black_box, people(100))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"immutable": ["agee"]}, "no column 'agee'"),
        ({"increasing": ["job"]}, "no order"),
        ({"method": "shap"}, "method must be"),
        ({"toward": "maybe"}, "none of the black box's"),
        ({"precision": 95}, "between 0 and 1"),
    ],
)
def test_a_wrong_option_is_named(options, message, explainer, people):
    with pytest.raises(EERMError, match=message):
        explainer.explain(people(1), **options)


def test_a_constant_black_box_has_an_empty_rule(people, small):
    explainer = small(lambda rows: ["yes"] * len(rows), people(50), 400)
    assert str(explainer.explain(people(1)).rule) == "always -> yes"
    assert (explainer.summarize().rules, explainer.summarize().default) == ([], "yes")


def test_counterfactuals_reach_the_class_that_is_asked_for(small):
    data = np.random.default_rng(0).random((300, 2))
    explainer = small(lambda x: np.digitize(x[:, 0], [0.3, 0.7]), data, 2000)
    (found,) = explainer.explain(np.array([0.1, 0.5]), toward=2, margin=0).counterfactuals
    assert found.decision == 2 and 0.7 <= found.example.iloc[0, 0] < 0.72


def test_weights_are_the_slopes_of_a_linear_black_box(people, small):
    data = people()
    explainer = small(lambda r: 2 * r["age"] - 30 * r["score"] + 5 * r["owner"], data, 3000)
    local = explainer.explain(data[data["owner"]].iloc[0])
    expected = [2 * data["age"].std(ddof=0), 0, 0, 5, -30 * data["score"].std(ddof=0), 0]
    assert local.weights.tolist() == pytest.approx(expected, abs=0.01)
    assert local.decision in local.rule.outcome
    assert all(c.decision in c.rule.outcome != local.rule.outcome for c in local.counterfactuals)


def test_anchors_keep_their_word_or_say_that_they_cannot(small):
    rng = np.random.default_rng(0)
    data, fresh = (pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")) for n in (2000, 100_000))

    def curved(rows):
        return rows["a"] + rows["b"] ** 2 + 0.5 * np.sin(99 * rows["c"]) > 1

    found = small(curved, data).explain_all(data[:40], method="anchor", precision=0.9, counterfactuals=0)
    true = [(curved(fresh)[x.rule.covers(fresh)] == x.decision).mean() for x in found if x.anchor.met]
    assert len(true) >= 30 and np.mean(np.array(true) >= 0.9) >= 0.95
    coin = small(lambda rows: np.sin(1e5 * rows.sum(axis=1)) > 0, data).explain(data[:1], method="anchor")
    assert not coin.anchor.met and "NOT" in repr(coin)
