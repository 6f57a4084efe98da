"""How often the 95% intervals of ``compare(...).differences()`` cover the population's difference between two fits.

``python -m benchmarks.paired_coverage [samples]``. Plain ERM and the default fit are trained on 500 rows. Their shares
in each measure are worked out once for a population of 400,000 rows, from which the held-out samples are drawn.
Cross-validated intervals are judged against the same difference, for fits to each sample.
"""

import sys

import numpy as np
import pandas as pd
from tqdm import tqdm

import eermstat as es
from benchmarks.outcomes_coverage import make
from eermstat.linear.analysis.held_out import on_data
from eermstat.linear.analysis.paired import paired

SIZES, POPULATION = (50, 200, 1_000), 400_000
MODELS = {
    "squared": ("score", None, ("risk", "anticipation_error")),
    "binomial": ("I(rank > 1)", "binomial", ("risk", "anticipation_error", "auc")),
    "poisson": ("count", "poisson", ("risk", "anticipation_error")),
    "Cox": ("Surv(time, event)", None, ("risk", "anticipation_error", "concordance")),
}


def rows(count, seed):
    data = make(count, seed)
    return data.assign(score=data["a"] - data["b"] / 2 + np.random.default_rng([seed, 1]).normal(size=count))


def covers(found, truth):
    figures = found.figures()
    return figures["conf_low"] <= truth <= figures["conf_high"]


def cross_validated(samples, size=200):
    population, hits = rows(20_000, 1), []
    for seed in tqdm(range(2, 2 + samples), delay=2):
        model = es.eerm("score ~ a + b + c + flag | u", rows(size, seed))
        fits = [model.fit(lam=0, solver="exact"), model.fit(solver="exact")]
        found, truth = (
            es.compare(fits, folds=5).differences().loc["(2)"],
            [fit.evaluate(population) for fit in fits],
        )
        hits.append((truth[1] - truth[0])[found.index].between(found["conf_low"], found["conf_high"]))
    return pd.DataFrame(hits).mean()[["risk", "anticipation_error"]].to_frame(f"5 folds of {size} rows")


def run(samples):
    train, population, rng, found = rows(500, 0), rows(POPULATION, 1), np.random.default_rng(2), {}
    for model, (response, family, measures) in tqdm(MODELS.items(), delay=2):
        fitted = es.eerm(f"{response} ~ a + b + c + flag | u", train, family=family)
        fits = [on_data(res.record, population, None, False) for res in (fitted.fit(lam=0), fitted.fit())]
        for name in measures:
            truth, draws = (
                fits[1].value(name) - fits[0].value(name),
                samples // (1 if name in fits[0].shares else 10),
            )
            for size in SIZES:
                drawn = (rng.integers(POPULATION, size=size) for _ in range(draws))
                hits = [
                    covers(paired(name, *(fit.rows(some) for fit in fits), [], 0), truth) for some in drawn
                ]
                found.setdefault((model, name), {})[size] = np.mean(hits)
    return pd.DataFrame(found).T


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 2_000
    for table in (run(count), cross_validated(count // 10)):
        print(table.to_string(float_format="{:.1%}".format))
