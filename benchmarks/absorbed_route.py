"""``python -m benchmarks.absorbed_route``: how far the errors of absorbed factors are from those of their dummies."""

from unittest.mock import patch

import numpy as np
import pandas as pd

import eermstat as es
from eermstat.core.data import levels
from eermstat.formula.design import absorbing

ONE, TWO = "factor(person)", "factor(person) + factor(period)"
DESIGNS = {
    "one factor, fixed lam": ({"known": ONE}, {"lam": 1}),
    "one factor, default form": ({"known": ONE}, {}),
    "one factor, across clusters": ({"known": ONE, "groups": "team"}, {"lam": 1}),
    "one factor, negative binomial": ({"known": ONE, "family": "negbin"}, {"lam": 1}),
    "one factor, HAC": ({"known": ONE}, {"lam": 1, "cov_type": "HAC"}),
    "two factors": ({"known": TWO}, {"lam": 1}),
    "two factors, clustered by one": ({"known": TWO, "groups": "person"}, {"lam": 1}),
    "two factors, clustered two ways": ({"known": TWO, "groups": ["person", "period"]}, {"lam": 1}),
    "two factors, as if both were very large": ({"known": TWO}, {"lam": 1}),
}


def panel(rows=1_200):
    """An unbalanced panel of 60 people in 15 periods, with noise that grows with a feature."""
    rng = np.random.default_rng(0)
    person, period, team = (rng.integers(count, size=rows) for count in (60, 15, 40))
    effect = rng.normal(size=60)[person] / 2 + rng.normal(size=15)[period] / 4
    a, b = rng.normal(size=(2, rows)) + effect
    mean = 0.5 * a - 0.3 * b + effect
    columns = {
        "person": person,
        "period": period,
        "team": team,
        "a": a,
        "b": b,
        "u": a + rng.normal(size=rows),
    }
    counts = rng.poisson(np.exp(1 + mean) * rng.gamma(3, 1 / 3, rows))
    return pd.DataFrame(columns | {"y": mean + rng.normal(size=rows) * (1 + (a > 0)), "n": counts})


def errors(data, options, form):
    res = es.eerm(f"{'n' if 'family' in options else 'y'} ~ a + b | u", data, **options).fit(**form)
    return res.bse.to_numpy(), res.get_prediction().se_mean.to_numpy()


def run():
    data = panel()
    rows = []
    for name, design in DESIGNS.items():
        with patch.object(
            levels, "MOST_FOR_LEVERAGE", 0 if "very large" in name else levels.MOST_FOR_LEVERAGE
        ):
            ours = errors(data, *design)
        with patch.object(absorbing, "LARGE_KNOWN", np.inf):
            theirs = errors(data, *design)
        weights, predictions = (np.abs(each / other - 1) for each, other in zip(ours, theirs))
        gaps = {
            "weights": weights.max(),
            "median prediction": np.median(predictions),
            "worst": predictions.max(),
        }
        rows.append({"design": name} | gaps)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    print(run().to_string(index=False, float_format="{:.1e}".format))
