"""``python -m benchmarks.survival [samples]``: coverage of survival bands and of the conditional logit's intervals."""

import sys

import numpy as np
import pandas as pd

import eermstat as es

TIMES = [0.3, 1.0]
NEW = pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, -1.0]})


def cohort(rng, rows):
    """Half the rows enter late, and about a third are censored."""
    a, b = rng.normal(size=(2, rows))
    start = rng.uniform(0, 0.5, rows) * (rng.random(rows) < 0.5)
    failure = rng.exponential(np.exp(-0.6 * a + 0.4 * b))
    censoring = rng.exponential(2, rows)
    stop = start + np.minimum(failure, censoring)
    columns = {"a": a, "b": b, "u": a + rng.normal(size=rows), "start": start, "stop": stop}
    return pd.DataFrame(columns | {"event": failure < censoring})


def bands(samples, rows, lam):
    """Against the curves of the same program on 100,000 rows. The hazards are proportional."""
    rng = np.random.default_rng(rows)
    formula = "Surv(start, stop, event) ~ a + b | u"
    truth = es.eerm(formula, cohort(rng, 100_000)).fit(lam=lam).survival(NEW, TIMES).to_numpy().ravel()
    covered, rejected = [], []
    for _ in range(samples):
        res = es.eerm(formula, cohort(rng, rows)).fit(lam=lam)
        table = res.survival_bands(NEW, TIMES)
        covered.append((table["conf_low"] <= truth) & (truth <= table["conf_high"]))
        rejected.append(res.proportional_hazards_test()["p_value"]["GLOBAL"] < 0.05)
    rates = np.mean(covered, axis=0)
    design = f"bands, {rows} rows, lam={lam}"
    return {"design": design, "least": rates.min(), "most": rates.max(), "rejected": np.mean(rejected)}


def matched(samples, sets, size):
    """Sets with intercepts of their own, in which the weights are 0.7 and 0."""
    rng = np.random.default_rng(size)
    labels = np.arange(sets * size) // size
    covered = []
    for _ in range(samples):
        level = rng.normal(size=sets)[labels]
        a, b = rng.normal(size=(2, len(labels))) + level
        data = pd.DataFrame(
            {"a": a, "b": b, "set": labels, "case": rng.logistic(size=len(a)) < 0.7 * a - level}
        )
        low, high = (
            es.eerm("Surv(1, case) ~ a + b + strata(set) | a", data).fit(lam=0).conf_int().to_numpy().T
        )
        covered.append((low <= [0.7, 0]) & (high >= [0.7, 0]))
    rates = np.mean(covered, axis=0)
    return {"design": f"conditional logit, {sets} sets of {size}", "least": rates.min(), "most": rates.max()}


def run(samples=400):
    rows = [bands(samples, 200, 0), bands(samples, 200, 1), matched(samples, 200, 2), matched(samples, 30, 8)]
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(run(*map(int, sys.argv[1:])).to_string(index=False, float_format="{:.3f}".format))
