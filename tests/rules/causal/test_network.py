import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from eermstat import EERMError, rules


def planted(seed=0, n=5000):
    """Sex leads to a degree, that to a job, and that to the decision. The degree also leads to a hobby."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M"], n)
    degree = rng.random(n) < np.where(sex == "M", 0.6, 0.3)
    job = np.where(rng.random(n) < 0.2 + 0.5 * degree, "manager", rng.choice(["clerk", "manual"], n))
    data = pd.DataFrame(
        {"sex": sex, "degree": degree, "job": job, "golf": rng.random(n) < 0.1 + 0.6 * degree}
    )
    return data, np.where(rng.random(n) < 0.3 + 0.4 * (job == "manager"), "grant", "refuse")


ORDER = [["sex"], ["degree"], ["job", "golf"]]


def links(network):
    return set(zip(network.edges["cause_column"], network.edges["effect_column"]))


@pytest.fixture(scope="module")
def network():
    return rules.causes(*planted(), order=ORDER)


def test_a_planted_chain_comes_back_without_its_shortcuts_or_its_confounded_edge():
    chain = {("sex", "degree"), ("degree", "job"), ("degree", "golf"), ("job", "decision")}
    assert sum(links(rules.causes(*planted(seed), order=ORDER)) == chain for seed in range(20)) >= 18


@pytest.mark.parametrize("confounder", ["a number", "three levels", "two columns together"])
def test_an_edge_that_a_confounder_explains_is_dropped(confounder):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"u": rng.normal(size=5000), "v": rng.integers(3, size=5000), "w": rng.random(5000) < 0.5}
    )
    drive = {
        "a number": 2 * data["u"],
        "three levels": 2 * data["v"] - 2,
        "two columns together": 3 * ((data["v"] == 2) & data["w"]) - 1,
    }
    data["x"], decisions = rng.random((2, 5000)) < expit(drive[confounder].to_numpy())
    assert ("x", "decision") in links(rules.causes(data, decisions, order=["x"]))
    assert ("x", "decision") not in links(rules.causes(data, decisions, order=[["u", "v", "w"], "x"]))


def test_a_weight_is_the_rise_in_probability(network):
    data, _ = planted()
    edge = network.edges.query("cause == 'sex = M'").iloc[0]
    assert edge["effect"] == "degree = True"
    assert edge["weight"] == pytest.approx(data.groupby("sex")["degree"].mean().diff().iloc[1])
    assert (network.edges["weight"] > 0).all()


def test_scores_are_the_shares_of_simulated_walks():
    """Men gain by their degrees, and are also refused outright, so their walks end both ways."""
    data, decisions = planted()
    decisions[(data["sex"] == "M") & (data.index % 2 == 0)] = "refuse"
    network = rules.causes(data, decisions, ORDER)
    rng, steps, ends = np.random.default_rng(0), dict(list(network.edges.groupby("cause"))), []
    for _ in range(1000):
        node = "sex = M"
        while node in steps:
            node = rng.choice(steps[node]["effect"], p=steps[node]["weight"] / steps[node]["weight"].sum())
        ends.append(node)
    counts = np.array([ends.count(f"decision = {outcome}") for outcome in network.scores])
    shares = counts / counts.sum()
    assert network.scores.loc["sex = M"].tolist() == pytest.approx(shares, abs=0.05) and shares.min() > 0.2
    assert not network.scores.loc["golf = True"].any()


def test_decisions_that_the_columns_fix_exactly_and_untidy_data_are_traced():
    data, _ = planted(n=2000)
    data = data.assign(age=np.arange(2000) % 60 + 18.0, same=1).astype(
        {"job": "category", "degree": "boolean"}
    )
    decisions = ((data["age"] > 40) & (data["job"] == "manager")).to_numpy()
    data.loc[::50, ["age", "golf"]] = np.nan, False
    found = links(rules.causes(data.set_axis([0] * 2000), decisions, [["sex", "age", "same"], *ORDER[1:]]))
    assert {cause for cause, effect in found if effect == "decision"} == {"age", "job"}


def test_repeating_people_adds_no_edges():
    data, decisions = planted(n=300)
    data["noise"] = np.random.default_rng(1).random(300)
    once, person = rules.causes(data, decisions, [*ORDER, "noise"]), np.arange(300).repeat(10)
    for groups in (None, person):
        again = rules.causes(data.iloc[person], decisions[person], [*ORDER, "noise"], groups=groups)
        assert links(again) == links(once)


def test_the_network_prints_and_plots(network):
    assert "job = manager" in str(network) and "<table" in network._repr_html_()
    labels = {text.get_text() for text in network.plot("grant").texts} - {""}
    assert labels == {"sex = M", "degree = True", "job = manager", "decision = grant"}
    empty = rules.causes({"x": [1, 2, 1, 2]}, [0, 0, 1, 1], ["x"])
    assert empty.edges.empty and "Edges" in str(empty) and empty.plot().get_title("right") == "no edges"


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([], "order must list"),
        ([["sex"], ["sex"]], "twice"),
        (["sx"], "no column 'sx'"),
        ({"sex"}, "order must list"),
    ],
)
def test_a_wrong_order_is_named(order, message):
    with pytest.raises(EERMError, match=message):
        rules.causes(*planted(n=50), order=order)
