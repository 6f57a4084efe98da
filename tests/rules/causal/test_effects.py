from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from eermstat import rules
from eermstat.errors import EERMError

RULE = rules.parse("rents = True -> True")


def confounded(n=1500, seed=0):
    """The young rent, and the young are refused; renting itself changes nothing."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.normal(40, 10, n), "town": rng.choice([*"abc"], n)})
    data["rents"] = rng.random(n) < expit((40 - data["age"]) / 7)
    return data, rng.random(n) < expit((38 - data["age"]) / 4)


@pytest.fixture(scope="module")
def found():
    return RULE.effect(*confounded())


def test_a_confounded_association_is_large_and_its_reweighted_interval_covers_zero():
    """A 95% interval misses three times or more in ten about once in a hundred tries."""
    effects = [RULE.effect(*confounded(seed=seed)) for seed in range(10)]
    assert all(effect.raw > 0.25 and effect.high - effect.low < 0.15 for effect in effects)
    assert sum(effect.low < 0 < effect.high and effect.p_value > 0.05 for effect in effects) >= 8


def test_the_diagnostics_show_what_reweighting_did(found):
    data, _ = confounded()
    assert np.abs(found.propensity - expit((40 - data["age"]) / 7)).mean() < 0.05
    assert found.balance.loc["age", "before"] > 1 and found.balance["after"].max() < 0.15
    assert found.overlap["n"].tolist() == [data["rents"].sum(), (~data["rents"]).sum()]
    assert (found.overlap["effective"] < found.overlap["kept"]).all() and 0.9 < found.kept < 1
    assert "Reweighted effect" in repr(found) and len(found.plot().lines) == 2


@pytest.mark.parametrize("target, truth", [("all", 2.0), ("covered", 22 / 7), ("overlap", 4 * 99 / 150)])
def test_each_target_averages_a_planted_effect_over_its_own_population(target, truth):
    """The effect is 4 in town a, where 11 in 20 rent, and 0 in town b, where 3 in 20 do."""
    town = np.repeat(["a", "b"], 1000)
    rents = np.arange(2000) % 20 < np.where(town == "a", 11, 3)
    decisions = (town == "a") * (10 + 4 * rents) + np.random.default_rng(0).normal(0, 0.1, 2000)
    effect = rules.parse("rents = True -> add 1").effect(
        {"town": town, "rents": rents}, decisions, target=target
    )
    assert effect.effect == pytest.approx(truth, abs=0.04)


def test_confounders_that_matter_only_together_are_adjusted_for():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1500, 3)), columns=[*"uvw"])
    data["rents"], decisions = rng.random((2, 1500)) < expit(1.5 * (data["u"] * data["v"]).to_numpy())
    effect = RULE.effect(data, decisions)
    assert effect.raw > 0.15 and effect.low < 0 < effect.high


def test_untidy_confounders_give_the_same_effect(found):
    data, decisions = confounded()
    untidy = data.astype({"town": "category", "rents": "boolean"}).assign(
        age=data["age"] * 1e9 + 1e12, same=1, gone=np.nan
    )
    assert RULE.effect(untidy.set_axis([7] * len(data)), decisions).effect == pytest.approx(
        found.effect, abs=1e-3
    )


def test_an_effect_without_overlap_is_refused():
    data, decisions = confounded(400)
    with pytest.raises(rules.NoOverlapError, match="all but decide"):
        RULE.effect(data.assign(owns=~data["rents"]), decisions)
    with pytest.raises(EERMError, match="part of the rule"):
        RULE.effect(data, decisions, ["rents"])


def test_intervention_tells_a_cause_from_its_company():
    data, _ = confounded()
    before, asked = data.copy(), []

    def black_box(rows):
        asked.append(rows)
        return (rows["age"] < 35) & (rows["town"] != "a")

    table = rules.parse("20 < age < 35 and rents = True -> True").intervene(black_box, data)
    age, rents = table.loc["age > 20 and age < 35"], table.loc["rents = True"]
    truth = (data["town"] != "a").mean() * (
        1 - (data["age"] <= 20).sum() / (~data["age"].between(20, 35)).sum()
    )
    assert age["effect_low"] < truth < age["effect_high"] < truth + 0.08
    assert rents[["effect", "effect_low", "effect_high", "changed"]].tolist() == [0, 0, 0, 0]
    assert all(rows.dtypes.equals(data.dtypes) and rows["age"].isin(data["age"]).all() for rows in asked)
    pd.testing.assert_frame_equal(data, before)


def test_a_black_box_of_arrays_is_asked_with_arrays():
    data = np.random.default_rng(0).random((300, 2))
    assert rules.parse("`1` > 0.5 -> True").intervene(lambda x: x[:, 1] > 0.5, data)["effect"].item() == 1
    summary = rules.Explainer(lambda x: x[:, 1] > 0.5, data, max_queries=2000).summarize(1, n_local=5)
    assert summary.effects(confounders=[])["intervention"].item() > 0.95


def test_a_summary_sets_the_three_measures_side_by_side():
    data, _ = confounded(800)
    summary = rules.RuleSummary.from_rules([RULE, "age > 500 -> True"], False, data, data["age"] < 35)
    summary = replace(summary, black_box=lambda rows: rows["age"] < 35)
    spurious, empty = (row for _, row in summary.effects().iterrows())
    assert spurious["raw"] > 0.3 and abs(spurious["effect"]) < 0.03 and spurious["intervention"] == 0
    assert empty.drop(["rule", "outcome"]).isna().all()


def test_an_effect_names_the_rows_that_it_averages_over_and_bounds_the_rest():
    """Nobody over 60 rents, and renting would add 0.2 for the young and 0.6 for them."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.integers(18, 98, 2000)})
    data["rents"] = (data["age"] <= 60) & (rng.random(2000) < 0.5)
    effect = RULE.effect(data, rng.random(2000) < 0.3 + 0.2 * data["rents"])
    old, kept = (data["age"] > 60).mean(), (effect.weights > 0).sum()
    assert effect.averaged_over == f"{kept:,} of 2,000 rows" and kept / 2000 == pytest.approx(
        1 - old, abs=0.02
    )
    assert (
        "meet age > 60" in effect.left_out
        and effect.averaged_over in str(effect)
        and "all rows" not in str(effect)
    )
    expected = [(1 - old) * 0.2 - old * 0.3, (1 - old) * 0.2 + old * 0.7]
    assert effect.bounds == pytest.approx(expected, abs=0.05)
    treated = RULE.effect(data, rng.random(2000) < 0.3, target="covered")
    assert treated.averaged_over.startswith("all ") and treated.bounds == pytest.approx([treated.effect] * 2)


def test_copies_of_people_do_not_narrow_an_effect():
    data, decisions = confounded(400)
    person = np.arange(400).repeat(5)
    again = RULE.effect(data.iloc[person], decisions.to_numpy()[person], groups=person)
    assert again.se == pytest.approx(RULE.effect(data, decisions).se, rel=0.4)


def test_an_intervention_keeps_groups_and_ratios_whole():
    data = pd.get_dummies(confounded(400)[0]).assign(
        debt=np.arange(400) % 90 + 10.0, ratio=lambda d: d.debt / d.age
    )

    def black_box(rows):
        assert (rows.filter(like="town").sum(axis=1) == 1).all() and np.allclose(
            rows.ratio, rows.debt / rows.age
        )
        return rows["ratio"] > 1

    table = rules.parse("ratio > 1 and age < 45 and town_a = True -> True").intervene(black_box, data)
    assert table["effect"]["town_a = True"] == 0 and table["met"].min() == 1
