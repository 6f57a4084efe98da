"""How often a rule's 95% intervals hold the planted effect: ``python -m benchmarks.effects``."""

import numpy as np
import pandas as pd
from scipy.special import expit

from eermstat import rules
from eermstat.progress import track

ROWS = 2_000
RULE = rules.parse("flag = True -> True")


def corner(data: pd.DataFrame) -> pd.Series:
    return (data.z > -0.3) & (data.w < 0.5) & (data.u.abs() < 1)


# name: the log-odds of meeting the rule, the chance of the outcome without it, and what the rule adds
CASES = {
    "smooth confounder": (lambda d: 1.5 * d.z, lambda d: expit(2 * d.z), 0.0),
    "confounder that decides alone": (lambda d: 2 * d.z, lambda d: 1.0 * (d.z > 0.3), 0.0),
    "two confounders in a product": (lambda d: 1.5 * d.z * d.w, lambda d: expit(2 * d.z * d.w), 0.0),
    "a corner of three confounders": (lambda d: 2 * corner(d) - 1, lambda d: 0.2 + 0.6 * corner(d), 0.0),
    "30 districts": (lambda d: 3 * d.level - 1.5, lambda d: 0.1 + 0.8 * d.level, 0.0),
    "a rule that 5% meet": (lambda d: d.z - 3.4, lambda d: expit(2 * d.z), 0.0),
    "a true effect of 0.2": (lambda d: 1.5 * d.z, lambda d: 0.8 * expit(2 * d.z), 0.2),
}


def world(rng: np.random.Generator) -> pd.DataFrame:
    data = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=["z", "w", "u", "v"])
    district = rng.integers(30, size=ROWS)
    return data.assign(district=district.astype(str), level=district * 7 % 30 / 29)


def reweighted(case: tuple, rng: np.random.Generator) -> tuple[float, ...]:
    odds, chance, truth = case
    data = world(rng)
    data["flag"] = rng.random(ROWS) < expit(odds(data))
    found = RULE.effect(data.drop(columns="level"), rng.random(ROWS) < chance(data) + truth * data["flag"])
    return truth, found.raw, found.effect, found.low <= truth <= found.high


def intervened(_: None, rng: np.random.Generator) -> tuple[float, ...]:
    """For independent normals, P(z + w > 0) is 3/4 where z > 0 and 1/4 where it is not."""
    data = world(rng)
    found = rules.parse("z > 0 -> True").intervene(lambda d: d.z + d.w > 0, data, random_state=rng).iloc[0]
    return 0.5, np.nan, found["effect"], found["effect_low"] <= 0.5 <= found["effect_high"]


def run(quick: bool = False) -> pd.DataFrame:
    runs, rows = 5 if quick else 100, {}
    trials = {name: (reweighted, case) for name, case in CASES.items()} | {"intervention": (intervened, None)}
    for seed, (name, (trial, case)) in enumerate(trials.items()):
        rng = np.random.default_rng(seed)
        rows[name] = [runs, *np.mean([trial(case, rng) for _ in track(range(runs), name, True)], axis=0)]
    return pd.DataFrame.from_dict(rows, "index", columns=["runs", "truth", "raw", "effect", "covered"])


if __name__ == "__main__":
    print(run().round(3).to_string())
