"""Cards beside lists, and beside FasterRisk's. Name tables to run only those.

No constant of either search was set on these data. FasterRisk needs an older numpy, so ``fasterrisk`` runs it with the
Python that EERMSTAT_FASTERRISK names.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import rules_protocol as protocol
from benchmarks.rules_summaries import matched, r_set
from eermstat import rules
from eermstat.rules.search.card import card_rules
from eermstat.rules.search.card_criterion import card_criterion
from eermstat.rules.search.card_grower import CardGrower
from eermstat.rules.search.prices import PriceList

SEEDS = range(6)
MOST_ROWS = 8_000
MODELS = {
    "boosted": HistGradientBoostingClassifier(max_depth=4, learning_rate=0.06, random_state=0),
    "forest": RandomForestClassifier(50, random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "network": make_pipeline(StandardScaler(), MLPClassifier((32,), max_iter=100, random_state=0)),
}
PEER = """
import sys, time, numpy as np
from fasterrisk.fasterrisk import RiskScoreOptimizer
given = np.load(sys.argv[1])
start = time.process_time()
optimizer = RiskScoreOptimizer(X=given["X"], y=given["y"], k=12)
optimizer.optimize()
_, intercepts, points = optimizer.get_models()
np.savez(sys.argv[1], seconds=time.process_time() - start, points=points[0])
"""


def data_sets() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    for name, *columns in (
        ("modeldata::credit_data", "Status"),
        ("modeldata::mlc_churn", "churn", "state"),
        ("AER::HMDA", "deny"),
        ("ISLR::College", "Private"),
        ("openintro::email", "spam", "time"),
    ):
        yield name.split("::")[1], *r_set(name, *columns)
    for name in ("german", "compas", "adult"):
        features, label = protocol.load(name)
        rows = features.sample(min(MOST_ROWS, len(features)), random_state=0).index
        yield name, features.loc[rows], label[rows]


def fitted(features: pd.DataFrame, label: pd.Series, model: str, split: int = 0) -> protocol.Case:
    with warnings.catch_warnings(action="ignore"):  # a network that has not converged is a black box too
        return protocol.fitted(features, label, clone(MODELS[model]), split)


def _size(summary: rules.RuleSummary) -> int:
    return sum(rule.size for rule in summary.rules)


def cards() -> pd.DataFrame:
    """The default list, a card of 12 conditions, and one of as many as the list, on nine tenths of the rows. Five more
    cards of 12 each see another nine tenths. Resamples, which change no rule, are cut short to save time."""
    rows = {}
    sets = list(data_sets())
    for turn in range(len(MODELS)):
        for place, (name, features, label) in enumerate(sets):
            model = list(MODELS)[(place + turn) % len(MODELS)]
            case = fitted(features, label, model)
            first, *others = (
                rules.Explainer(
                    case.black_box,
                    case.train.sample(frac=0.9, random_state=seed),
                    random_state=seed,
                    progress=False,
                )
                for seed in SEEDS
            )
            with patch("eermstat.rules.summary.resampling._halves", lambda *_: [[]]):
                found = {"list": [first.summarize()]}
                size = np.clip(_size(found["list"][0]), 1, 50)
                found["card"] = [explainer.summarize(combine="points") for explainer in (first, *others)]
                found["long card"] = [first.summarize(combine="points", max_conditions=size)]
            row = {("constant", "fidelity"): pd.Series(case.decisions).value_counts(normalize=True).max()}
            for form, runs in found.items():
                row[form, "fidelity"] = np.mean([one.fidelity(case.test, case.decisions) for one in runs])
                row[form, "size"] = np.mean(list(map(_size, runs)))
            row["card", "matched"] = matched(found["card"], case.test)
            row["card", "strictly"] = matched(found["card"], case.test, strict=True)
            row["list", "remark"] = np.mean([not np.isnan(one.card_fidelity) for one in found["list"]])
            rows[name, model] = row
            print(name, model, np.round(list(row.values()), 4).tolist(), file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T.sort_index()
    means = pd.concat({"mean": table.groupby(level=1).mean()})
    return pd.concat([table, means, table.mean().to_frame(("mean", "all")).T])


def fasterrisk() -> pd.DataFrame:
    """Cards of 12 conditions for a boosted model, from the same conditions and the decisions on the same 10,000 rows.
    FasterRisk's points get their best cut-off, as ours do."""
    rows = {}
    for name, features, label in data_sets():
        if name not in ("credit_data", "HMDA", "compas"):
            continue
        case = fitted(features, label, "boosted")
        whole = rules.Explainer(case.black_box, case.train, progress=False)._pool
        pool = whole.take(np.arange(10_000))
        prices = PriceList(whole)
        conditions = [condition for condition in prices.cheapest if condition.size == 1]
        criterion = card_criterion(pool, len(pool), 12, 0, None)
        start = time.process_time()
        grower = CardGrower.of(criterion, prices, conditions, max_rules=12)
        ours = criterion.finish(card_rules(grower.grown(grower.empty), criterion, prices))
        seconds = time.process_time() - start

        with tempfile.TemporaryDirectory() as folder:
            X = np.column_stack([condition.holds(pool.cells) for condition in grower.conditions])
            np.savez(file := f"{folder}/rows.npz", X=X.astype(float), y=2.0 * pool.labels - 1)
            subprocess.run([os.environ["EERMSTAT_FASTERRISK"], "-c", PEER, file], check=True)
            peer = dict(np.load(file))
        scored = zip(grower.conditions, peer["points"])
        theirs = criterion.finish([rules.Rule([c], rules.Points(points)) for c, points in scored if points])
        test = rules.RuleSummary([], 0).read(case.test)
        rows[name] = {
            "conditions": X.shape[1],
            "fidelity": np.mean(ours.predict(test) == case.decisions),
            "FasterRisk": np.mean(theirs.predict(test) == case.decisions),
            "seconds": seconds,
            "its seconds": float(peer["seconds"]),
            "ratio": float(peer["seconds"]) / seconds,
        }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table


def planted() -> pd.DataFrame:
    """Ten random cards of six rules with 1 to 5 points, on credit_data: how often the rules come back with their
    thresholds, and also their points up to scale."""
    data = (
        r_set("modeldata::credit_data", "Status")[0].select_dtypes("number").drop(columns="Time")
    )  # it has few values
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(10):
        columns = rng.choice(data.columns, 6, replace=False)
        cuts = [data[name].quantile(rng.uniform(0.55, 0.85), interpolation="lower") for name in columns]
        conditions = [
            rules.Threshold(name, str(rng.choice(["<=", ">"])), cut) for name, cut in zip(columns, cuts)
        ]
        points = rng.integers(1, 6, 6)
        truth = rules.RuleSummary(
            [rules.Rule([c], rules.Points(p)) for c, p in zip(conditions, points)], 0, per_point=1
        )
        points //= np.gcd.reduce(points)
        cut = truth.points(data).median() + 0.5
        boxes = {
            "score": (truth.points, cut),
            "decisions": (lambda new, t=truth, c=cut: t.points(new) > c, None),
        }
        row = {}
        for given, (box, threshold) in boxes.items():
            explainer = rules.Explainer(box, data, threshold=threshold, progress=False)
            with patch("eermstat.rules.summary.resampling._halves", lambda *_: [[]]):
                card = explainer.summarize(combine="points")
            seen = data[~card.held_out]
            wanted = {rule.covers(seen).to_numpy().tobytes(): p for rule, p in zip(truth.rules, points)}
            found = {rule.covers(seen).to_numpy().tobytes(): rule.outcome.amount for rule in card.rules}
            row[given, "thresholds"] = set(found) == set(wanted)
            row[given, "points"] = found == wanted
            row[given, "fidelity"] = card.held_out_fidelity
        rows.append(row)
    return pd.DataFrame(rows).mean().to_frame("mean")


def retrained() -> pd.DataFrame:
    """rules.compare, where the new model is the old one's kind, trained on another split."""
    rows = {}
    for name, features, label in data_sets():
        for model in ("boosted", "logistic") if name in ("credit_data", "HMDA") else ():
            old, new = (fitted(features, label, model, split) for split in (0, 1))
            found = rules.compare(old.black_box, new.black_box, old.train, progress=False)
            changes = found.n_rows - found.changes["same"]
            rows[name, model] = {
                "changes": changes,
                "near the cut-off": found.near_cutoff["changes"] / changes,
                "rules": len(found),
                "R2 of the card": found.score_card.held_out_fidelity,
                "queries": found.queries,
            }
    return pd.DataFrame(rows).T


TABLES = {table.__name__: table for table in (cards, fasterrisk, planted, retrained)}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        print(
            f"{name}: {TABLES[name].__doc__}\n{TABLES[name]().astype(float).round(4).to_string()}", flush=True
        )
