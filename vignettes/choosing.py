# %% [markdown]
# # Choosing a signal and a bound
#
# An EERM fit needs two choices: whose view the predictions should follow, and how closely. This vignette
# makes both on the diabetes data that ships with scikit-learn, and then asks by simulation when following
# an expert makes a model *more* accurate. Neither study is in the EERM paper.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import eermstat as es
from eermstat.report import plots

data = load_diabetes(as_frame=True, scaled=False).frame
model = es.eerm("target ~ . + bmi | bmi", data)

# %% [markdown]
# ## The signal
#
# The signal is what the user really knows, so it is first a fact about the user. Where there is a choice,
# such as which two readings to show beside a prediction, compare the candidates' default fits.
# `update` changes the signal and leaves the features alone. `| 1` is a user who knows nothing.

# %%
signals = ["1", "age + sex", "bmi", "bmi + bp", "bmi + s5"]
fits = {signal: model.update(f". ~ . | {signal}").fit() for signal in signals}
candidates = es.compare(fits)
print(candidates.table[["risk", "typical_error", "following", "flattening"]].round(2))
candidates.plot()

# %% [markdown]
# A frontier that lies lower and further left is a better signal. A user who knows nothing gets plain ERM, and
# age and sex are little better. Someone who sees `bmi` and `s5` is typically within 7 units of the prediction, at
# no more risk, and owes that to `following`.
#
# ## The bound
#
# Choose the form whose question you can answer. `keep` follows without flattening, as the default does. The
# others pick a point on the path of the paper's programs.
#
# | You can say | Write |
# | --- | --- |
# | "Keep 90% of what least squares explains." | `keep=0.9` |
# | "I can give up 5% in risk." | `risk_budget=0.05` |
# | "The user should typically be within 10 units of the prediction." | `eta=np.log(10)` |
# | "The user should be half as far off as with least squares." | `explainability=np.log(2)` |
# | "Give up no accuracy that the data can detect." | `lam=model.cv().lam_1se` |
# | "Balance the two." | `lam="e_star"` |

# %%
cv = model.cv(folds=10, random_state=0)
choices = {
    "keep=0.9": model.fit(keep=0.9),
    "risk_budget=0.05": model.fit(risk_budget=0.05),
    "eta=log(10)": model.fit(eta=np.log(10)),
    "explainability=log(2)": model.fit(explainability=np.log(2)),
    "lam_1se": model.fit(lam=cv.lam_1se),
    "e_star": model.fit(lam="e_star"),
}
print(es.compare(choices).table[["lam", "risk", "kept", "typical_error", "e_star"]].round(2))

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
cv.plot(ax=left)
choices["risk_budget=0.05"].plot("e_star", ax=right)

# %% [markdown]
# E\* is measured against the ends of the path, so it trades away some accuracy even when ERM is already
# easy to anticipate. That is why it is not the default.
#
# ## When does an expert's signal lower the risk?
#
# On its training rows, EERM never beats least squares. On new rows it can, since the penalty shrinks
# whatever the signal does not account for, and with few rows much of that is noise.
#
# We draw 20 features and a response that is half explained by them. Each of four users scores the training
# cases. The expert knows the true mean, give or take a little; the novice gives or takes a lot; the misguided
# user is as sure as the expert, but of the wrong weights. The last knows nothing, which shows what shrinkage
# alone is worth. Cross-validation on the training rows chooses `lam`, and no user is asked about new rows.

# %%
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
