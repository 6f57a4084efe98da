"""How good rule summaries and local explanations are. Name tables on the command line to run only those."""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from benchmarks import rules_protocol as protocol
from benchmarks.rules_protocol import SETS, Case, case
from eermstat import rules

IMMUTABLE = {
    "compas": ["age", "sex", "race"],
    "german": ["age", "personal_status_sex", "foreign_worker"],
    "adult": ["age", "sex", "race", "native-country"],
}


def _explainer(case: Case, **options: object) -> rules.Explainer:
    return rules.Explainer(case.black_box, case.train, random_state=0, progress=False, **options)


def _scores(summary: rules.RuleSummary, case: Case, cart: pd.DataFrame) -> dict[str, float]:
    fidelity = summary.fidelity(case.test, case.decisions)
    minority = case.decisions == case.minority
    return {
        "fidelity": fidelity,
        "minority recall": (summary.predict(case.test)[minority] == case.minority).mean(),
        "rules": len(summary),
        "conditions a rule": np.mean([rule.size for rule in summary.rules]),
        "CART size": protocol.cart_size(cart, fidelity),
        "compression": protocol.cart_size(cart, fidelity) / len(summary),
    }


def _mean(rows: list[dict], by: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows).groupby(by, sort=False).mean().reset_index()


def summaries(splits: int) -> pd.DataFrame:
    """Random forests, summarised with at most 8 rules, and by default."""
    rows = []
    for name in SETS:
        for split in range(splits):
            one = case(name, split)
            explainer, cart = _explainer(one), protocol.cart_frontier(one)
            made = {"max_rules=8": explainer.summarize(8)}
            if name == "compas":
                made["default"] = explainer.summarize()
            rows += [{"data": name, "summary": how, **_scores(s, one, cart)} for how, s in made.items()]
    table = _mean(rows, ["data", "summary"])
    overall = np.exp(np.log(table["compression"][table["summary"] == "max_rules=8"]).mean())
    table.loc[len(table), ["data", "summary", "compression"]] = "geometric mean", "max_rules=8", overall
    return table


def other_boxes(splits: int) -> pd.DataFrame:
    """Black boxes that took no part in setting the search's constants: first split, at most 8 rules."""
    models = {
        "boosting": lambda: HistGradientBoostingClassifier(random_state=0),
        "network": lambda: make_pipeline(
            StandardScaler(), MLPClassifier(early_stopping=True, random_state=0)
        ),
    }
    rows = []
    for name in SETS:
        for kind, model in models.items():
            one = protocol.fitted(*protocol.load(name), model(), 0)
            scores = _scores(_explainer(one).summarize(8), one, protocol.cart_frontier(one))
            rows.append({"data": name, "black box": kind, **scores})
    return pd.DataFrame(rows)


def planted(splits: int) -> pd.DataFrame:
    """Black boxes that are three random rules. A rule is found if one covers just the same test rows."""
    rows, rng = [], np.random.default_rng(0)
    for name in SETS:
        train, test = train_test_split(protocol.load(name)[0], test_size=0.3, random_state=0)
        for _ in range(splits):
            truth = rules.RuleSummary([protocol.random_rule(train, rng) for _ in range(3)], False)
            summary = rules.Explainer(truth, train, progress=False).summarize()
            found = [
                any(own.covers(test).equals(r.covers(test)) for r in summary.rules) for own in truth.rules
            ]
            fidelity = summary.fidelity(test, truth.predict(test))
            rows.append({"data": name, "rules": len(summary), "found": sum(found), "fidelity": fidelity})
    return _mean(rows, ["data"]).assign(
        least=pd.DataFrame(rows).groupby("data", sort=False)["fidelity"].min().values
    )


def _local_scores(local: rules.Explanation, one: Case, row: int, immutable: list[str]) -> dict[str, float]:
    covered, own = local.rule.covers(one.test).to_numpy(copy=True), one.test.iloc[row]
    valid = covered[row] and local.rule.outcome == one.decisions[row]
    covered[row] = False
    changed = [(found.example.iloc[0] != own) for found in local.counterfactuals]
    return {
        "valid": valid,
        "precision": (one.decisions[covered] == one.decisions[row]).mean() if covered.any() else np.nan,
        "covers no other": not covered.any(),
        "conditions": local.rule.size,
        "coverage": covered.sum() / (len(covered) - 1),
        "has counterfactual": bool(changed),
        "changes": np.mean([change.sum() for change in changed]) if changed else np.nan,
        "immutable kept": not any(change[immutable].any() for change in changed),
        "queries": local.queries,
    }


def local(splits: int) -> pd.DataFrame:
    """Up to 100 test rows of each class and split. Precision and coverage are on the other test rows."""
    rows = []
    for name in SETS:
        for split in range(splits):
            one = case(name, split)
            explainer, minority = _explainer(one), one.decisions == one.minority
            for kind, among in (("minority", minority), ("majority", ~minority)):
                chosen = np.flatnonzero(among)[:100]
                found = explainer.explain_all(one.test.iloc[chosen], immutable=IMMUTABLE[name])
                examples = pd.concat([c.example for local in found for c in local.counterfactuals])
                flip = (one.black_box.predict(examples) != one.decisions[chosen[0]]).mean()
                rows += [
                    {
                        "data": name,
                        "rows": kind,
                        **_local_scores(local, one, row, IMMUTABLE[name]),
                        "flip": flip,
                    }
                    for row, local in zip(chosen, found)
                ]
    return _mean(rows, ["data", "rows"])


def regression(splits: int) -> pd.DataFrame:
    """Test R-squared against a boosted regressor: 8 rules, and CART surrogates with 16 leaves."""
    german, wine = protocol.load("german")[0], load_wine(as_frame=True).data
    adult = protocol.load("adult")[0]
    sets = {
        "diabetes": load_diabetes(return_X_y=True, as_frame=True, scaled=False),
        "german credit amount": (german.drop(columns="credit_amount"), german["credit_amount"]),
        "adult hours": (adult.drop(columns="hours-per-week"), adult["hours-per-week"]),
        "wine alcohol": (wine.drop(columns="alcohol"), wine["alcohol"]),
    }
    rows = []
    for name, (features, label) in sets.items():
        for split in range(min(splits, 2)):
            one = protocol.fitted(features, label, HistGradientBoostingRegressor(random_state=0), split)
            row = {"data": name, "8 rules": _explainer(one).summarize(8).fidelity(one.test, one.decisions)}
            for column, pool in (("CART", one.train), ("CART with copies", protocol.perturbed(one.train))):
                cart = make_pipeline(
                    protocol.one_hot(pool), DecisionTreeRegressor(max_leaf_nodes=16, random_state=0)
                )
                row[column] = r2_score(
                    one.decisions, cart.fit(pool, one.black_box.predict(pool)).predict(one.test)
                )
            rows.append(row)
    return _mean(rows, ["data"])


def tweets(splits: int) -> pd.DataFrame:
    """A tf-idf logistic model of whether a tweet is offensive or hateful. No word of it is printed."""
    frame = pd.read_csv(protocol.DATA / "text" / "tweets.csv.gz")
    train, test, label, _ = train_test_split(
        frame["tweet"], frame["class"] != 2, test_size=0.3, random_state=0
    )
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000)).fit(train, label)
    summary = rules.Explainer(model, train, random_state=0, progress=False).summarize(20)
    decisions = model.predict(test)
    by_class = summary.fidelity_by_class(test, decisions).set_index("outcome")["fidelity"]
    row = {"rules": len(summary), "conditions a rule": np.mean([rule.size for rule in summary.rules])}
    row |= {"fidelity": summary.fidelity(test, decisions), "a constant": decisions.mean()}
    return pd.DataFrame([row | {"offensive": by_class[True], "neither": by_class[False]}])


def anchors(splits: int) -> pd.DataFrame:
    """Anchors at precision 0.9 for a curved boundary, against their true precision on a million new rows."""
    rng = np.random.default_rng(0)
    data, fresh = (pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd")) for n in (3000, 1_000_000))

    def black_box(rows: pd.DataFrame) -> pd.Series:
        return rows["a"] + rows["b"] * rows["c"] + 0.5 * np.sin(40 * rows["d"]) > 0.5

    explainer, truth = rules.Explainer(black_box, data, progress=False), black_box(fresh)
    found = explainer.explain_all(data[: 60 * splits], method="anchor", precision=0.9, counterfactuals=0)
    true = np.array([(truth[x.rule.covers(fresh)] == x.decision).mean() for x in found if x.anchor.met])
    row = {"rows": len(found), "claimed": len(true), "truly at 0.9 or above": (true >= 0.9).mean()}
    return pd.DataFrame([row | {"mean true precision": true.mean()}])


TABLES = {
    table.__name__: table for table in (summaries, other_boxes, planted, local, regression, tweets, anchors)
}


def run(quick: bool = False) -> pd.DataFrame:
    return summaries(1 if quick else 5)


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if word != "--quick"] or TABLES:
        print(f"{name}: {TABLES[name].__doc__}")
        print(TABLES[name](1 if "--quick" in sys.argv else 5).round(3).to_string(index=False), flush=True)
