# %% [markdown]
# # Getting started
#
# A nurse sizes up a diabetes patient by body mass index. A regression on ten measurements predicts the course
# of the disease better than she can, but its predictions often surprise her. Here we fit a model that she can
# anticipate, and see what that costs.
#
# This vignette always uses the diabetes data that ships with scikit-learn: 442 patients, and a `target` that
# measures the disease a year later. The study is not in the EERM paper; [the weather study](weather.md) is.

# %%
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import eermstat as es

data = load_diabetes(as_frame=True, scaled=False).frame
train = data.sample(frac=0.75, random_state=0)
test = data.drop(train.index)
print(train.head(3))

# %% [markdown]
# ## A first fit
#
# Write the formula as for R's `lm`, then a bar, then what the user knows: her *signal*. The dot stands for
# every column that is not named elsewhere, so `+ bmi` makes the signal a feature too.
#
# With no arguments, `fit` makes the predictions follow her signal, as far as that is worth its price. It adds
# at most 5% to the *risk* of least squares, which here is the mean squared error, and keeps at least 95% of
# what least squares gains over a constant. The summary calls least squares *plain ERM*.

# %%
model = es.eerm("target ~ . + bmi | bmi", train)
res = model.fit()
print(res.summary())

# %% [markdown]
# Start with the sentences at the bottom, which say what was traded. The nurse's best guess at a prediction used
# to be off by about 30, and is now off by 19. Nearly all of that comes from following her signal, and not from
# flatter predictions, which would be easier for anyone to guess: the calibration slope is 1.
#
# Then compare `coef` with `ERM coef`: the weight on `bmi` has grown and all the others have shrunk.
# [Reading a summary](../summary.md) explains the other figures.
#
# The same in pictures. On the right, the fit's predictions lie in a tighter band around the signal than
# ERM's.

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
res.plot("weights", ax=left)
res.plot("predictions", ax=right)

# %% [markdown]
# ## Asking for more
#
# *Entropy* is the logarithm of the typical error in anticipating a prediction, so one nat less divides that
# error by 2.7. `explainability=1` asks for one nat less than ERM's. This is one of the paper's programs, which
# may flatten the predictions too. All of their fits lie on one path.

# %%
firm = model.fit(explainability=1)
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
firm.plot("trade_off", ax=left)
firm.plot("path", ax=right)

# %% [markdown]
# The curve is flat where it leaves plain ERM, so the first gains are nearly free. Rows that the fits have
# not seen tell whether the trade holds up.

# %%
fits = es.compare({"ERM": model.fit(lam=0), "default": res, "one nat": firm}, test)
print(fits.table[["risk", "held_out_risk", "entropy", "held_out_entropy"]].round(2))

# %% [markdown]
# The gain in entropy carries over. The cost is less sure: the budget binds the training risk, and
# on these 110 patients the default fit costs 7%, not 5%. [Cross-validation](choosing.md) gives a steadier
# figure.
#
# ## Using the fit
#
# Results have statsmodels' names and methods. `mean_ci` is an interval for the model's prediction, and
# `obs_ci` one for the patient's own outcome. That one is built on plain ERM, so it is not centred on `mean`.

# %%
print(res.get_prediction(test.head(3)).summary_frame().round(1))
print(res.t_test("s1 + s2 = 0"))

# %% [markdown]
# Check residuals as for any regression, with one difference: an EERM fit leaves some of the features' effect
# unfitted on purpose, so the residuals may trend with the fitted values.

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
res.plot("residuals", ax=left)
res.plot("qq", ax=right)

# %% [markdown]
# ## Handing it on
#
# `res.summary().as_latex()` and `.as_markdown()` give the tables for a paper. `report` writes one HTML page
# that tells the nurse in plain words what the model predicts, and lets her move along the trade-off herself.

# %%
with tempfile.TemporaryDirectory() as folder:
    print(res.report(Path(folder) / "fit.html").name)

# %% [markdown]
# Next: [choosing a signal and a bound](choosing.md).
