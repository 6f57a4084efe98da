"""``python -m benchmarks.few_rows``: when does an expert's signal lower the risk on new rows?

Twenty features explain half of a response. The expert knows the true mean, give or take a little; the novice gives or
takes a lot; the misguided user is as sure as the expert, but of the wrong weights. The last knows nothing, which shows
what shrinkage alone is worth. Cross-validation on the training rows chooses ``lam`` for the paper's primal.
"""

import numpy as np
import pandas as pd

import eermstat as es
from eermstat.progress import track

FEATURES = [f"x{j}" for j in range(20)]
TRUTH = np.full(20, 20**-0.5)
WRONG = TRUTH * np.resize([1, -1], 20)
USERS = {"expert": "expert", "novice": "novice", "misguided": "misguided", "no signal": "1"}
SIZES = (40, 80, 160, 640)
SAMPLES = 20


def draw(rng, rows):
    x = rng.standard_normal((rows, 20))
    y, expert, novice, misguided = rng.standard_normal((4, rows))
    return pd.DataFrame(x, columns=FEATURES).assign(
        y=x @ TRUTH + y,
        expert=x @ TRUTH + 0.2 * expert,
        novice=x @ TRUTH + 2 * novice,
        misguided=x @ WRONG + 0.2 * misguided,
    )


def risk_ratios(train, test):
    """Each user's held-out risk over that of least squares."""
    ratios = {}
    for user, signal in USERS.items():
        model = es.eerm(f"y ~ {' + '.join(FEATURES)} | {signal}", train)
        lam = model.cv(folds=5, random_state=0, n=30).lam_min
        erm, eerm = model.path(lam=[0, lam]).evaluate(test)["risk"]
        ratios[user] = eerm / erm
    return ratios


def main():
    rng = np.random.default_rng(0)
    test = draw(rng, 2000)
    sizes = track(np.repeat(SIZES, SAMPLES), "samples", True)
    runs = pd.DataFrame({"rows": rows, **risk_ratios(draw(rng, rows), test)} for rows in sizes).groupby(
        "rows"
    )
    print(runs.mean().map("{:.2f}".format) + runs.sem().map(" ± {:.3f}".format))


if __name__ == "__main__":
    main()
