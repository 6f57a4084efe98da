"""What a release stored opens whole in this one, and gives the figures that it gave.

Each folder here is named for a release. It holds objects that the release stored, and in figures.json what the
release itself read from them. To add a folder, run this file with that release installed.
"""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eermstat as es
from eermstat.report import Table

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "rows.csv", parse_dates=["day"])
NEW = DATA.head(8)
NUMBERS, MIXED = ["a", "b", "c"], ["a", "b", "g", "flag"]
HISTORIES = [["login", "logout"], ["login", "pay", "pay", "logout"], ["logout", "login"]]
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*\.?\d*(?:e[-+]\d+)?")


def linear_results():
    import cvxpy as cp
    import statsmodels.api as sm
    from scipy.special import expit  # noqa: F401 (a formula below calls it)

    plain = es.eerm("y ~ a + b + g | u", DATA)
    program = plain.program(eta=-1)
    panel, slim = pd.concat([DATA, DATA.assign(y=DATA.y + DATA.c, b=DATA.c, u=DATA.pos)]), plain.fit(lam=2)
    slim.remove_data()
    functions = (
        "log(pos) ~ poly(a, 2) + ns(b, 3) + scale(c) + cut(u, 3) + relevel(factor(site %% 3), '1')"
        " + ifelse(flag, a, 0) + as.numeric(day) + I(g %in% c('p', 'q') & a > 0) | bs(u, df=4)"
    )
    foreign = "y ~ np.tanh(a) + expit(b) + c.abs() + I(pos - pos.mean()) + C(g, Sum) * u | center(u)"
    probit = sm.families.Binomial(sm.families.links.Probit())
    return {
        "default": plain.fit(),
        "erm": plain.fit(lam=0, cov_type="nonrobust"),
        "far-end": plain.fit(lam=np.inf),
        "eta": plain.fit(eta=-1, cov_type="HC3"),
        "explainability": plain.fit(explainability=0.5, solver="exact"),
        "no-rows": slim,
        "calibrated": plain.fit(calibrate=True),
        "shown": plain.fit(show=1),
        "consulting": es.eerm("y ~ a + b | gap", DATA).consult().fit(),
        "imputed": es.eerm("y ~ a + gap | u", DATA, missing="impute").fit(),
        "patterns": es.eerm('y ~ a + grepl("\\\\<thanks", text) + format(day, "%m") | u', DATA).fit(lam=1),
        "absorbed": es.eerm("y ~ b | u", panel, known="factor(a)").fit(),
        "partly-rated": es.eerm("y ~ a + b | gap", DATA, known="g").fit(),
        "rare-level": es.eerm("I(flag & g != 'q') ~ a + g | u", DATA, family="binomial").fit(lam=0),
        "lasso": plain.fit(lam=1, l1=0.3),
        "ridge": plain.fit(risk_budget=0.1, l2=0.1),
        "constrained": plain.fit(lam=1, bounds={"a": (None, 0.2)}, constraints=lambda w: [w["b"] <= 5]),
        "own-penalty": plain.fit(lam=1, penalty=lambda w: 0.1 * cp.norm(w[["a", "b"]])),
        "own-program": program.solve(cp.Problem(cp.Minimize(program.risk), program.constraints)),
        "two-users": es.eerm("y ~ a + b + c | u | g", DATA).fit(explainability=[0.6, 0.4]),
        "clustered": es.eerm(
            "y ~ a + gap | u", DATA.set_index(["g", "day"]), weights="pos", groups="site"
        ).fit(),
        "aliased": es.eerm("y ~ a + I(2 * a) + offset(b) | 1", DATA.set_index("day")).fit(lam=1),
        "dot": es.eerm("y ~ 0 + . | u", DATA[["y", "u", *MIXED]]).fit(lam=1),
        "functions": es.eerm(functions, DATA).fit(lam=1),
        "foreign": es.eerm(foreign, DATA).fit(lam=1),
        "logistic": es.eerm("label ~ a + b + g | u", DATA, family="binomial").fit(),
        "separated": es.eerm("I(a > 0) ~ a + b | u", DATA, family="binomial").fit(lam=1),
        "probit-cells": es.eerm("cbind(count, site + 1) ~ a + b | u", DATA, family=probit).fit(lam=1),
        "poisson": es.eerm("count ~ a + b + offset(log(pos)) | u", DATA, family="poisson").fit(eta=-2),
        "gamma": es.eerm("pos ~ a + b | u", DATA, family="gamma").fit(lam=1),
        "huber": es.eerm("y ~ a + b | u", DATA, loss="huber").fit(lam=1),
        "quantile": es.eerm("y ~ a + b | u", DATA, loss="quantile", quantile=0.8).fit(lam=1, n_boot=20),
        "hinge": es.eerm("label ~ a + b | u", DATA, loss="hinge").fit(lam=1, n_boot=20),
    }


def trees():
    return {
        "entropy": es.tree("label ~ a + b + g | u", DATA).fit(1.5, prune=False),
        "depth": es.tree("kind ~ log(pos) + a + flag | g + u", DATA, bins={"u": [0]}).fit(2, "depth"),
        "weighted": es.tree("I(y > 0) ~ a + gap | 1", DATA, weights="pos").fit("e_star"),
    }


def estimators():
    from sklearn.linear_model import Ridge
    from sklearn.naive_bayes import GaussianNB

    kinds, X, signal = es.estimators, DATA[NUMBERS], DATA[["u", "g"]]
    return {
        "regressor": kinds.EERMRegressor().fit(X, DATA["y"], signal=signal),
        "classifier": kinds.EERMClassifier().fit(X, DATA["label"], signal=signal),
        "tree": kinds.EERMTreeClassifier(bins=2).fit(X, DATA["kind"], signal=signal),
        "tree-mixed": kinds.EERMTreeClassifier(prune=False).fit(DATA[MIXED], DATA["label"], signal=DATA["u"]),
        "tree-columns": kinds.EERMTreeClassifier(signal_columns=["flag"]).fit(DATA[MIXED], DATA["label"]),
        "any-regressor": kinds.ExplainableRegressor(Ridge()).fit(X, DATA["y"], signal=signal),
        "any-bayes": kinds.ExplainableClassifier(GaussianNB()).fit(X, DATA["label"], signal=DATA["gap"]),
        "any-classifier": kinds.ExplainableClassifier(Ridge(), eta=-2).fit(X, DATA["kind"], signal=signal),
    }


def rule_summaries():
    rules, X = es.rules, DATA[[*MIXED, "gap"]]
    ranks = pd.cut(DATA["a"], [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"])
    voting = [
        "a > 0 and g in {p, q} -> up (weight 0.8)",
        "a + 2 * b < 0.5 -> down (weight 0.9)",
        "(gap < 0 or missing) and flag = True -> flat (weight 0.85)",
    ]
    return {
        "classes": rules.summarize(X, np.where((DATA["a"] > 0) & (DATA["g"] != "p"), "yes", "no")),
        "ranks": rules.summarize(X, ranks),
        "card": rules.summarize(X, DATA["a"] + DATA["b"] > 0, combine="points", labels={"a": "first"}),
        "events": rules.RuleSummary(["events has login then logout within 2 -> 1"], 0),
        "amounts": rules.summarize(X, 3.5 * (DATA["a"] > 0) + DATA["flag"]),
        "vote": rules.RuleSummary(voting, "flat"),
        "texts": rules.RuleSummary(["text has refund and text lacks thanks -> 1"], 0),
        "tree": trees()["entropy"].rules(),
    }


def others():
    return {
        "keywords": es.keyword_signal(DATA["text"], DATA["flag"], 1),
        "measure": es.measure(DATA.y, DATA.u),
    }


def read_linear(res):
    names = (
        "params bse pvalues signal_params nobs lam eta risk cond_var entropy explainability signal_r2 e_star"
    )
    found = {name: getattr(res, name) for name in names.split()}
    found |= {"conf_int": res.conf_int(), "predict": res.predict(NEW), "cov_type": res.cov_type}
    found["evaluate"] = res.evaluate(DATA)["risk"]
    if "hinge" not in str(res.summary()).lower():
        found["intervals"] = res.get_prediction(NEW).summary_frame()
    try:
        found |= {"resid": res.resid.head(8), "index": res.resid.index[:2].map(str)}
    except es.EERMError:
        found["resid"] = "removed"
    return found


def read_tree(res):
    return {
        "predict": res.predict(NEW),
        "shares": res.predict_proba(NEW),
        "evaluate": res.evaluate(DATA),
        "conditions": res.leaves["conditions"],
        "path": res.path().table,
        "rules": res.rules().predict(DATA.dropna().head(8)),
    }


def read_estimator(model):
    X, more = NEW[list(model.feature_names_in_)], {}
    found = {"entropy": model.entropy_}
    if hasattr(model, "leaves"):
        found["conditions"] = model.leaves()["conditions"]
        if model.signal_columns is None:
            more["signal"] = NEW["u"] if "g" in X else NEW[["u", "g"]]
    if hasattr(model, "predict_proba"):
        found["shares"] = model.predict_proba(X, **more)
    if hasattr(model, "results_"):
        found["bse"] = model.results_.bse
    if hasattr(model, "history_"):
        found["history"] = model.history_
    return found | {"predict": model.predict(X, **more), "lam": model.get_params().get("lam")}


def read_rules(summary):
    textual = "text has" in str(summary.rules[0])
    of_events = "events has" in str(summary.rules[0])
    found = {
        "rules": list(map(str, summary.rules)),
        "predict": summary.predict(DATA["text"].tolist() if textual else HISTORIES if of_events else DATA),
        "fidelity": summary.held_out_fidelity,
        "measures": summary.table().filter(["coverage", "confidence", "lift", "p_adjusted"]),
    }
    if summary.dendrogram is not None:
        found["cut"] = list(map(str, summary.dendrogram.cut(summary.dendrogram.n_local)))
    return found


def read_other(thing):
    return {"found": thing(DATA["text"]) if callable(thing) else [thing.entropy, *thing.conf_int]}


KINDS = {
    "linear": (linear_results, read_linear),
    "tree": (trees, read_tree),
    "estimator": (estimators, read_estimator),
    "rules": (rule_summaries, read_rules),
    "other": (others, read_other),
}


def opened(file):
    return es.rules.from_json(file.read_text()) if file.suffix == ".json" else pickle.loads(file.read_bytes())


def figures(name, thing):
    """What can be read from a stored object, as flat lists."""
    found = KINDS[name.split("-")[0]][1](thing)
    cells = {key: np.ravel(np.asarray(value, object)) for key, value in found.items()}
    return {
        key: [c.item() if isinstance(c, np.generic) else c for c in value] for key, value in cells.items()
    }


def printed(thing, sentences):
    """The numbers of a summary. Its sentences may be reworded, so only its facts and tables must last."""
    sections = thing.summary().sections if hasattr(thing, "summary") else []
    if sentences and hasattr(
        thing, "pvalues"
    ):  # an EERM weight's own test is no longer printed, but must last
        sections = [*sections, Table("", thing.tidy(), formats={"statistic": ".2f", "p_value": "p"})]
    texts = [section.text for section in sections if sentences and hasattr(section, "text")]
    for section in sections:
        for column in section.columns() if hasattr(section, "columns") else []:
            texts += column.cells
    return sorted(set(NUMBER.findall(" ".join(texts))))


def close_to(value):
    return pytest.approx(value, rel=1e-7, abs=1e-10, nan_ok=True) if isinstance(value, float) else value


SAMPLES = [file for file in sorted(HERE.glob("*/*-*.*")) if file.suffix in (".pickle", ".json")]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_a_stored_object_gives_the_figures_that_it_gave_and_can_be_stored_again(file):
    if "foreign" in file.name:
        pytest.importorskip(
            "scipy", "1.14", reason="it holds a function of a later scipy, under its private name"
        )
    before = json.loads(file.with_name("figures.json").read_text())[file.name]
    shown = set(before.pop("printed"))
    first = opened(file)
    for thing in (first, pickle.loads(pickle.dumps(first))):
        now = figures(file.name, thing)
        for key, values in before.items():
            assert now[key] == list(map(close_to, values)), key
        assert shown - set(printed(thing, sentences=True)) == set()


if __name__ == "__main__":
    folder = HERE / es.__version__
    folder.mkdir()
    for kind, (make, _) in KINDS.items():
        for name, thing in make().items():
            (folder / f"{kind}-{name}.pickle").write_bytes(pickle.dumps(thing, protocol=4))
            if kind == "rules":
                thing.to_json(folder / f"{kind}-{name}.json")
    lines = []
    for file in sorted(folder.iterdir()):
        found = figures(file.name, thing := opened(file)) | {"printed": printed(thing, sentences=False)}
        lines.append(f"{json.dumps(file.name)}: {json.dumps(found)}")
    (folder / "figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
