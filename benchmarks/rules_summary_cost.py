"""The time, memory and fidelity of a default summary of 2,000 rows by 10 columns.

The black boxes are cheap functions, so the time is the summary's own. Run the file from the folder of another
release, with that folder on the path, to measure that one.
"""

import time
import tracemalloc

import numpy as np
import pandas as pd
import scipy.stats  # noqa: F401  (imported here, so that loading it is not measured)

from eermstat import rules

SEEDS = (0, 1)
SLOPES = np.linspace(1, 0.1, 10)


def smooth(rows: pd.DataFrame) -> np.ndarray:
    return rows.to_numpy() @ SLOPES + rows["x0"] * rows["x1"] > 1


def steps(rows: pd.DataFrame) -> np.ndarray:
    return (rows.to_numpy() > np.linspace(-0.83, 1.07, 10)) @ SLOPES**2 > 2.9


def corners(rows: pd.DataFrame) -> np.ndarray:
    return (rows["x0"] * rows["x1"] > 0.8) | (rows["x2"] + rows["x3"].abs() > 2.5)


def people(n: int, seed: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 10))).add_prefix("x")


def cost(black_box: object) -> dict[str, float]:
    def summary(seed: int) -> rules.RuleSummary:
        return rules.Explainer(black_box, people(2000, seed), random_state=seed, progress=False).summarize()

    start = time.process_time()
    found = [summary(seed) for seed in SEEDS]
    seconds = (time.process_time() - start) / len(SEEDS)
    tracemalloc.start()
    summary(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    new = people(50_000, 99)
    return {
        "seconds": seconds,
        "MB": peak / 1e6,
        "rules": np.mean([len(one) for one in found]),
        "fidelity": np.mean([one.fidelity(new, black_box(new)) for one in found]),
    }


if __name__ == "__main__":
    table = pd.DataFrame({box.__name__: cost(box) for box in (smooth, steps, corners)}).T
    table.loc["mean"] = table.mean()
    print(table.round(4).to_string())
