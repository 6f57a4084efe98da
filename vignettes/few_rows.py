# %% [markdown]
# # When does an expert's signal lower the risk?
#
# On its training rows, EERM never beats least squares. On new rows the paper's primal can, since it shrinks whatever
# the signal does not account for, and with few rows much of that is noise. This simulation is not in the paper.
#
# We draw 20 features and a response that is half explained by them. Each of four users scores the training
# cases. The expert knows the true mean, give or take a little; the novice gives or takes a lot; the misguided
# user is as sure as the expert, but of the wrong weights. The last knows nothing, which shows what shrinkage
# alone is worth. Cross-validation on the training rows chooses `lam`, and no user is asked about new rows.

# %%
import numpy as np
import pandas as pd

import eermstat as es
from eermstat.report import plots

rng = np.random.default_rng(0)
features = [f"x{j}" for j in range(20)]
truth = np.full(20, 20**-0.5)
wrong = truth * np.resize([1, -1], 20)
users = {"expert": "expert", "novice": "novice", "misguided": "misguided", "no signal": "1"}


def draw(rows):
    x = rng.standard_normal((rows, 20))
    y, expert, novice, misguided = rng.standard_normal((4, rows))
    return pd.DataFrame(x, columns=features).assign(
        y=x @ truth + y,
        expert=x @ truth + 0.2 * expert,
        novice=x @ truth + 2 * novice,
        misguided=x @ wrong + 0.2 * misguided,
    )


def risk_ratios(rows, test):
    """Each user's held-out risk over that of least squares, for one training sample."""
    train, ratios = draw(rows), {}
    for user, signal in users.items():
        model = es.eerm(f"y ~ {' + '.join(features)} | {signal}", train)
        lam = model.cv(folds=5, random_state=0, n=30).lam_min
        erm, eerm = model.path(lam=[0, lam]).evaluate(test)["risk"]
        ratios[user] = eerm / erm
    return ratios


test = draw(2000)
sizes = [40, 80, 160, 640]
runs = pd.DataFrame([{"rows": rows, **risk_ratios(rows, test)} for rows in sizes for _ in range(20)])
means, errors = runs.groupby("rows").mean(), runs.groupby("rows").sem()
print(means.map("{:.2f}".format) + errors.map(" ± {:.3f}".format))

ax = plots.lines(means.index.rename("training rows"), means, ylabel="held-out risk over ERM's")
ax.set_xscale("log")
ax.set_xticks(sizes, map(str, sizes))
ax.minorticks_off()

# %% [markdown]
# The table gives the mean of 20 samples, with its standard error. Three things show.
#
# - With few rows, the expert's signal cuts the risk far more than shrinkage alone does. It tells the fit
#   which direction to spare.
# - A noisy or a wrong signal is worth about as much as none. It does no harm on average, because
#   cross-validation then picks a small `lam`. A bound fixed in advance has no such protection.
# - The gain fades as rows are added. With plenty of data, explainability is something to pay for, and no
#   longer a source of accuracy.
