"""Classes, ranks, counts and survival times, from frame to errors: our fit at lam = 1 against each peer's plain one."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lifelines import CoxPHFitter
from statsmodels.miscmodels.ordinal_model import OrderedModel

import eermstat as es
from benchmarks.timing import race, seconds


def make(rows, columns=20, classes=4):
    """Correlated features, a signal u, and a response of each kind."""
    rng = np.random.default_rng(rows + columns)
    x = rng.normal(size=(columns, rows)) + 0.3 * rng.normal(size=rows)
    logits = rng.normal(size=(classes, columns)) @ x / np.sqrt(columns)
    score = logits[0]
    event, censoring = rng.exponential(np.exp(-score)), rng.exponential(2, rows)
    features = pd.DataFrame(x.T).add_prefix("x")
    return features, features.assign(
        u=score + rng.normal(size=rows),
        kind=np.argmax(logits + rng.gumbel(size=logits.shape), axis=0),
        rank=np.digitize(score + rng.logistic(size=rows), np.linspace(-1.5, 1.5, classes - 1)),
        count=rng.poisson(np.exp(score / 2) * rng.gamma(2, 0.5, rows)),
        time=np.minimum(event, censoring),
        day=np.ceil(100 * np.minimum(event, censoring)),
        event=event < censoring,
    )


def works(rows, classes=4):
    """For each model, our work and the peers'. The peers are spared the formula."""
    x, data = make(rows, classes=classes)

    def ours(response, family=None):
        formula = f"{response} ~ {' + '.join(x)} | u"
        return lambda: es.eerm(formula, data, family=family).fit(lam=1, progress=False).bse

    def cox(time):
        return lambda: CoxPHFitter().fit(data[[*x, time, "event"]], time, "event").standard_errors_

    def newton(model, response, constant=True, **options):
        def work():
            features = sm.add_constant(x) if constant else x
            return (
                model(data[response], features, **options)
                .fit(method="newton" if constant else "bfgs", disp=0)
                .bse
            )

        return work

    return {
        f"multinomial, {classes} classes": (
            ours("kind", "multinomial"),
            {"MNLogit": newton(sm.MNLogit, "kind")},
        ),
        f"ordinal, {classes} ranks": (
            ours("rank", "ordinal"),
            {"OrderedModel": newton(OrderedModel, "rank", False, distr="logit")},
        ),
        "negative binomial": (
            ours("count", "negbin"),
            {"NegativeBinomial": newton(sm.NegativeBinomial, "count")},
        ),
        "Cox": (ours("Surv(time, event)"), {"lifelines": cox("time")}),
        "Cox, tied times": (ours("Surv(day, event)"), {"lifelines": cox("day")}),
    }


def run(quick):
    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for size in (2_000,) if quick else (2_000, 100_000):
            rows += [race(f"{label}, {size:,} × 20", *work) for label, work in works(size).items()]
        if not quick:
            for row, (ours, _) in zip(rows[-5:], works(1_000_000).values()):
                row["times as long at 10 times the rows"] = seconds(ours) / row["seconds"]
            for classes in (3, 10):
                label, work = next(iter(works(100_000, classes).items()))
                rows.append(race(f"{label}, 100,000 × 20", *work))
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(run(quick=False).to_string(index=False, float_format="{:.3g}".format, na_rep=""))
