# %% [markdown]
# # The EERM paper's weather study
#
# Section 4.1 of the EERM paper predicts a day's maximum temperature from its minimum. It simulates four
# users, each of whom knows the maximum up to Gaussian noise with a standard deviation ξ of 0, 5, 7.5 or 10
# degrees. This vignette redraws its Figures 5 to 10.
#
# ## The data
#
# The Finnish Meteorological Institute publishes the observations, under CC BY 4.0, at
# <https://en.ilmatieteenlaitos.fi/download-observations>. Take the daily values of the station Espoo
# Nuuksio for 2020 and 2021, save them in date order as `weather/nuuksio_2020_2021.csv` with columns `tmin`
# and `tmax`, and set `EERMSTAT_DATA` to the folder that holds `weather`.
#
# Without that folder the vignette uses sea temperatures that ship with statsmodels, and shrinks the noise to
# suit their smaller spread.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import eermstat as es
from eermstat.report import plots

if folder := os.environ.get("EERMSTAT_DATA"):
    data, unit = pd.read_csv(Path(folder) / "weather" / "nuuksio_2020_2021.csv"), 1.0
    print(f"Using the paper's data: {len(data)} days at Nuuksio.")
else:
    from statsmodels.datasets import elnino

    quarters = elnino.load().data.drop(columns="YEAR").to_numpy().reshape(-1, 3)
    data, unit = pd.DataFrame({"tmin": quarters.min(axis=1), "tmax": quarters.max(axis=1)}), 0.2
    print(f"Using statsmodels' El Niño data, not the paper's: {len(data)} quarters.")

noise = np.random.default_rng(0).standard_normal(len(data))
users = {f"ξ = {xi * unit:g}": data.assign(u=data["tmax"] + xi * unit * noise) for xi in (0, 5, 7.5, 10)}
models = {name: es.eerm("tmax ~ tmin | u", frame) for name, frame in users.items()}

# %% [markdown]
# ## One fit
#
# The paper's Algorithm 2 is the dual form: the least risk with an entropy of at most η. For the second user:

# %%
second = list(users)[1]
eta = 0.5 + np.log(unit)
res = models[second].fit(eta=eta)
print(res.glance()[["lam", "risk", "entropy", "following", "flattening", "kkt_ok"]].round(3))

# %% [markdown]
# Nothing is gained by following the signal. With one feature nothing can be: the only way to be
# easier to guess is a flatter slope. The paper's equations (28) and (29) then give the weights in closed form,
# and the solver agrees.

# %%
x, y, u = (users[second][column] for column in ("tmin", "tmax", "u"))
sd_x_given_u = x.std(ddof=0) * np.sqrt(1 - x.corr(u) ** 2)
slope = min(x.cov(y) / x.var(), np.exp(eta) / sd_x_given_u)
print(pd.DataFrame({"paper": [y.mean() - slope * x.mean(), slope], "eermstat": res.params}).round(9))

# %% [markdown]
# ## Figures 5 and 6: risk and weights against the bound

# %%
etas = pd.Series(np.linspace(-3, 2.5, 221) + np.log(unit), name="eta")
paths = {name: model.path(eta=etas) for name, model in models.items()}
risk = pd.DataFrame({name: path.table["risk"] for name, path in paths.items()})
plots.lines(etas, risk, ylabel="empirical risk").set_title("Figure 5")

fig, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
fig.suptitle("Figure 6")
for ax, term in zip(axes, ["tmin", "Intercept"]):
    weights = pd.DataFrame({name: path.params[term] for name, path in paths.items()})
    plots.lines(etas, weights, ylabel=f"weight of {term}", ax=ax)

# %% [markdown]
# All that the paper says of these figures holds. A tighter bound flattens the slope and raises the risk
# towards the variance of the maximum. Past a knee, the bound no longer binds and the fit is least squares.
# The worse the signal, the later the knee, and the more risk at any bound before it.

# %%
fits = {name: model.fit(eta=eta) for name, model in models.items()}
rows = [(fit.entropy_bounds.knee, fit.params["tmin"], fit.risk) for fit in fits.values()]
print(pd.DataFrame(rows, list(fits), ["knee", "slope at eta", "risk at eta"]).round(3))
print(f"Least squares has risk {risk.min().min():.2f}; the variance of tmax is {y.var(ddof=0):.2f}.")

# %% [markdown]
# ## Figures 7 to 10: E*
#
# E\* is the harmonic mean of one minus the normalised risk and one minus the normalised entropy. The paper
# does not say how it normalises. eermstat runs the risk from 0 to 1 between the ends of the path, and
# divides the conditional variance by ERM's. With one feature, that gives every user the same curve, with a
# peak of 0.75 at half the least-squares slope:

# %%
best = {name: model.fit(lam="e_star") for name, model in models.items()}
rows = [(fit.e_star, fit.params["tmin"], fit.entropy) for fit in best.values()]
print(pd.DataFrame(rows, list(best), ["E*", "slope", "entropy"]).round(3))

# %% [markdown]
# In the paper the curves depend on ξ. They do here too once the users share one scale, on which the
# conditional variance is divided by the largest of the four.

# %%
tables = {name: model.path(n=200).table for name, model in models.items()}
both = pd.concat(tables, names=["user", "point"])
both["L"] = (both["risk"] - both["risk"].min()) / np.ptp(both["risk"])
both["H"] = both["cond_var"] / both["cond_var"].max()
both["E*"] = es.e_star(both["L"], both["H"])
labels = {"H": "normalised conditional variance", "L": "normalised risk"}

fig, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, column, title in zip(axes, "HL", ["Figure 7", "Figure 8"]):
    curves = both.reset_index().pivot_table("E*", column, "user", sort=False).sort_index()
    curves = curves.interpolate("index", limit_area="inside")
    plots.lines(curves.index.rename(labels[column]), curves, ylabel="E*", ax=ax).set_title(title)
print(
    both.loc[both.groupby("user", sort=False)["E*"].idxmax(), ["entropy", "risk", "E*"]].droplevel(1).round(3)
)

# %% [markdown]
# E\* peaks at a compromise, and a better signal has a higher peak. On this scale the best user loses little
# by staying with least squares. Figure 9 shows the three quantities together. Figure 10 lays the users'
# paths over E\* for every pair of normalised values: only the corner where both are 0 scores 1, and no path
# reaches it.

# %%
fig = plt.figure(figsize=(10, 4.4), layout="constrained")
space, plane = fig.add_subplot(1, 2, 1, projection="3d"), fig.add_subplot(1, 2, 2)
H, L = np.meshgrid(*[np.linspace(0, 0.999, 100)] * 2)
plane.clabel(plane.contour(H, L, es.e_star(L, H), np.arange(0.1, 1, 0.1), colors="0.5", linewidths=0.7))
for i, name in enumerate(users):
    path = both.loc[name]
    space.plot(path["H"], path["L"], path["E*"], **plots.stroke(i))
    plane.plot(path["H"], path["L"], label=name, **plots.stroke(i))
space.set(xlabel=labels["H"], ylabel=labels["L"], zlabel="E*", title="Figure 9")
space.view_init(elev=22, azim=40)
space.set_box_aspect(None, zoom=0.88)
plane.set(xlabel=labels["H"], ylabel=labels["L"], title="Figure 10")
plane.legend()

# %% [markdown]
# ## Does the curve hold on other days?
#
# The paper's risks are those of the training rows, on which the Gaussian curve of equation (30) is exact. A
# harder test is to fit the first half of the rows, which at Nuuksio is 2020, and score the second.

# %%
early, late = users[second][: len(data) // 2 + 1], users[second][len(data) // 2 + 1 :]
fit = es.eerm("tmax ~ tmin | u", early).fit(eta=eta)
fit.plot("risk_curve", new=late)
print(pd.DataFrame({"first half": fit.evaluate(early), "second half": fit.evaluate(late)}).round(2))

# %% [markdown]
# At Nuuksio the second year has both the higher risk and the higher entropy. The bound is a promise about
# rows like the training rows, and temperatures ranged far more widely in 2021.
#
# ## Where this differs from the paper
#
# - The paper reports this study in figures alone, so the comparison is with its equations and with what its
#   text says of the curves.
# - The noise is our own draw, and the four users share it. Curves for ξ > 0 move a little with the seed.
# - The normalisation in E\* is our choice, so the heights and peaks in Figures 7 to 10 need not be the
#   paper's. `res.e_star` cannot rank signals; `e_star_common` in `es.compare` can.
# - Standard errors and held-out risk are not in the paper. The errors treat days as independent, which they
#   are not: for inference, pass `cov_type="HAC"`.
