"""The processor time of marginal effects and influence after a logistic fit, as a ratio to statsmodels'.

``python -m benchmarks.after_fit_speed``.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm

import eermstat as es

SIZES = ((1_000, 5), (100_000, 20))
TASKS = {
    "marginal effects": lambda res: res.get_margeff().margeff_se,
    "Cook's distance": lambda res: res.get_influence().cooks_distance,
}


def seconds(task):
    times = []
    for _ in range(2):
        start = time.process_time()
        task()
        times.append(time.process_time() - start)
    return min(times)


def run():
    rng, found = np.random.default_rng(0), {}
    for rows, columns in SIZES:
        x = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
        data = x.assign(
            y=1 * (x.mean(axis=1) + rng.logistic(size=rows) > 0), u=x["x0"] + rng.normal(size=rows)
        )
        ours = es.eerm(f"y ~ {' + '.join(x)} | u", data, family="binomial").fit()
        theirs = sm.GLM(data["y"], sm.add_constant(x), sm.families.Binomial()).fit()
        for name, task in TASKS.items():
            found[name, f"{rows:,} x {columns}"] = [seconds(partial(task, res)) for res in (ours, theirs)]
    return pd.DataFrame(found, ["eermstat", "statsmodels"]).T.eval("times_as_fast = statsmodels / eermstat")


if __name__ == "__main__":
    print(run().round(4))
