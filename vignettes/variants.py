# %% [markdown]
# # Experiments with the convex program
#
# The EERM paper solves one program for linear models: squared loss, with one bound on the entropy. Here we
# change each part in turn. Every variant is fitted the same way, and is certified by the KKT conditions of
# the program that was solved.
#
# The paper has none of these experiments. They always use data that ships with scikit-learn: diabetes, with
# features standardised so that a penalty treats them alike, and breast cancer.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes

import eermstat as es

data = load_diabetes(as_frame=True).frame
features = data.columns.drop("target")
data[features] /= data[features].std()
train = data.sample(frac=0.75, random_state=0)
test = data.drop(train.index)

formula = "target ~ . + bmi | bmi"
model = es.eerm(formula, train)
eta = np.log(15)  # the user is typically within 15 units of the prediction

# %% [markdown]
# ## Primal and dual
#
# The paper's *primal* adds `lam` times the conditional variance to the risk, and its *dual* bounds the entropy by
# `eta`. The multiplier of that bound is the primal's `lam`, so either form recovers the other, with any solver.

# %%
dual = model.fit(eta=eta)
print(f"multiplier {dual.kkt.multiplier:.6f}")
for name, fit in {
    "primal": model.fit(lam=dual.kkt.multiplier),
    "dual, by SCS": model.fit(eta=eta, solver="SCS"),
    "dual, exact": model.fit(eta=eta, solver="exact"),
}.items():
    print(f"{name}: same weights to 1e-8: {np.allclose(fit.params, dual.params, rtol=1e-8, atol=0)}")

# %% [markdown]
# ## Other losses
#
# Suppose that a misplaced decimal point has multiplied one training response in thirty by ten. We hold the
# bound fixed, change the loss, and score each fit on the clean test rows.

# %%
spoiled = train.copy()
spoiled.loc[spoiled.index[::30], "target"] *= 10
fits = {"squared, clean rows": dual}
fits |= {loss: es.eerm(formula, spoiled, loss=loss).fit(eta=eta) for loss in ("squared", "huber", "absolute")}
rows = [((test["target"] - fit.predict(test)).abs().mean(), fit.entropy, fit.kkt.ok) for fit in fits.values()]
print(pd.DataFrame(rows, list(fits), ["mean absolute error", "entropy", "certified"]).round(2))

# %% [markdown]
# The bound alone is no defence, since it leaves the intercept and the signal's own slope free. The robust
# losses come close to the clean fit.
#
# ## Penalties and constraints
#
# `l1`, `l2` and `bounds` are built in. `constraints` and `penalty` take functions of the weights, by name.

# %%
variants = {
    "plain": dual,
    "lasso": model.fit(eta=eta, l1=8),
    "positive": model.fit(eta=eta, bounds=dict.fromkeys(features, (0, None))),
    "tied": model.fit(eta=eta, constraints=lambda w: [w["bp"] == w["s5"], w["bmi"] <= 30]),
}
comparison = es.compare(variants, test)
print(comparison.params.round(2))
print(comparison.table[["lam", "risk", "held_out_risk", "entropy", "kkt_ok"]].round(3))

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
comparison.plot(ax=left)
variants["lasso"].plot("path", ax=right)

# %% [markdown]
# The lasso's zeros are exact. The certificate lists each constraint with its slack and its multiplier,
# which is the rate at which the risk changes as that constraint moves.

# %%
print(pd.DataFrame(variants["tied"].kkt.constraints).round(3))

# %% [markdown]
# Constraints can put the bound out of reach. The error then says how low the entropy can go.

# %%
try:
    model.fit(eta=eta, bounds={"bp": (25, None)})
except es.InfeasibleError as error:
    print(error)

# %% [markdown]
# ## Two users
#
# A nurse knows `bmi` and `bp`; a laboratory knows `s3` and `s5`. Each gets a bound and a multiplier. The
# higher multiplier shows whose bound costs more.

# %%
both = model.update(". ~ . | bmi + bp | s3 + s5").fit(eta=np.log([20, 15]))
print(pd.DataFrame({"entropy": both.entropy, "multiplier": both.lam}).round(3))
print(f"risk {both.risk:.0f}, against {model.fit(lam=0).risk:.0f} for least squares")

# %% [markdown]
# ## A binary response
#
# For a generalised linear model, risk is the mean deviance, and entropy is measured on the scale of the link.

# %%
cancer = load_breast_cancer(as_frame=True).frame.rename(columns=lambda name: name.replace("mean ", ""))
tumours = es.eerm("I(target == 0) ~ radius + texture + smoothness | radius", cancer, family="binomial")
print(tumours.fit(explainability=0.5).summary())

# %% [markdown]
# ## A program of your own
#
# `program` hands over the cvxpy objects. Say that we want to serve whichever of the two users is worse off,
# and will pay 10% in risk. No option does that, but it takes three lines, and the answer is certified like
# any other.

# %%
two = model.update(". ~ . | bmi + bp | s3 + s5")
program = two.program(lam=0)
budget = program.risk <= 1.1 * two.fit(lam=0).risk
fair = program.solve(cp.Problem(cp.Minimize(cp.maximum(*program.cond_var)), [budget]))

summed = two.fit(risk_budget=0.1)
print(pd.DataFrame({"least sum": summed.entropy, "least maximum": fair.entropy}).round(3))
print(f"risks {summed.risk:.1f} and {fair.risk:.1f}; certified: {fair.kkt.ok}")

# %% [markdown]
# The built-in budget minimises the sum of the users' conditional variances. Ours makes them equal, at the
# same risk.
