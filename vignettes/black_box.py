# %% [markdown]
# # Opening a black box
#
# Section 3.3 of *Open the Black Box* (Pedreschi and others) explains a random forest that imitates the
# COMPAS risk score. This vignette does the same, and goes on to the questions of the paper's
# Section 4: why, for whom, what if, and whether fairly.
#
# ## The data and the black box
#
# ProPublica publishes the records as `compas-scores-two-years.csv` at
# <https://github.com/propublica/compas-analysis>. Keep the columns that are named below, add
# `length_of_stay` (whole days from jail entry to exit), drop incomplete rows, save them as
# `decisions/compas.csv`, and set `EERMSTAT_DATA` to the folder that holds `decisions`.
#
# Without that folder the vignette uses an election survey that ships with statsmodels. The text describes
# the results for compas.

# %%
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from eermstat import rules

if folder := os.environ.get("EERMSTAT_DATA"):
    records = pd.read_csv(Path(folder) / "decisions" / "compas.csv")
    data = records[
        ["age", "sex", "race", "priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"]
        + ["c_charge_degree", "days_b_screening_arrest", "length_of_stay"]
        + ["is_recid", "is_violent_recid", "two_year_recid"]
    ]
    outcome, labels = "High", np.where(records["score_text"] == "High", "High", "Low-Medium")
    protected, level, accepted = "race", "African-American", ["age", "priors_count"]
    population, queries = "age < 25 and sex = Female", None
    print(f"Using the paper's data: {len(data)} defendants.")
else:
    from statsmodels.datasets import anes96

    records = anes96.load().data
    data = records[["age", "income", "selfLR", "TVnews"]].assign(degree=records["educ"] > 5)
    outcome, labels = "Dole", np.where(records["vote"] == 1, "Dole", "Clinton")
    protected, level, accepted = "degree", True, ["selfLR"]
    population, queries = "age < 30", 12_000
    print(f"Using statsmodels' 1996 election survey, not the paper's data: {len(data)} voters.")

train, test, known, _ = train_test_split(data, labels, test_size=0.3, random_state=0)


def forest(features):
    encoder = make_column_transformer(
        (OneHotEncoder(), list(features.select_dtypes(exclude="number"))), remainder="passthrough"
    )
    return make_pipeline(encoder, RandomForestClassifier(100, random_state=0)).fit(features, known)


def show(table, *columns):
    print(table[list(columns)].to_string(float_format="{:.3f}".format))


black_box = forest(train)
decisions = black_box.predict(test)
print(f"The forest says {outcome} for {np.mean(decisions == outcome):.1%} of the test rows.")

# %% [markdown]
# ## One decision
#
# A local explanation gives the reasons, a rule that covers the row, and changes that the forest really decides
# differently. These undo prior offences, so they explain the decision, and are no advice: for that, every column
# about the past would be `immutable`.

# %%
explainer = rules.Explainer(black_box, train, max_queries=queries, progress=False)
row = test[decisions == outcome].iloc[0]
print(explainer.explain(row, immutable=[protected], increasing=["age"]))

# %% [markdown]
# ## The paper's summary
#
# The paper finds a local rule for every row, merges the closest rules pair by pair, and cuts the resulting
# dendrogram where BIC is lowest. It reports about 600 distinct local rules and a cut of about 50.

# %%
paper = explainer.summarize(refine=False, n_local=None if folder else 100)
print(f"{paper.n_local} distinct local rules, merged into {len(paper)}.")
print(f"Fidelity on the test rows: {paper.fidelity(test, decisions):.3f}")
paper.plot_dendrogram()

# %% [markdown]
# About as many local rules come out here. BIC charges for every condition, and so prefers a higher cut than the
# paper's. The cut with about 50 rules follows the forest less well.

# %%
fifty = paper.at(min(paper.frontier["rules"], key=lambda n: abs(n - 50)))
print(f"{len(fifty)} rules: fidelity {fifty.fidelity(test, decisions):.3f} on the test rows.")

# %% [markdown]
# ## A list to apply by hand
#
# Dozens of rules that vote are more than a person can apply. The default summary is an ordered list, which is
# searched for directly. The forest has memorised its training rows, so it is harder to follow on those that
# were held out from the search than on the test rows.

# %%
summary = explainer.summarize(max_rules=8)
print(*summary.rules, f"otherwise {summary.default}", sep="\n")
print(f"Held-out fidelity: {summary.held_out_fidelity:.3f}, against {summary.baseline:.3f} for a constant")
print(f"Fidelity on the test rows: {summary.fidelity(test, decisions):.3f}")
summary.plot_frontier()

# %% [markdown]
# Would another run tell the same story?

# %%
again = rules.Explainer(black_box, train, max_queries=queries, random_state=1, progress=False).summarize(8)
print(
    f"{sum(rule in again.rules for rule in summary.rules)} of {len(summary)} rules come back word for word."
)
print(
    f"The two lists disagree on {np.mean(again.predict(test) != summary.predict(test)):.1%} of the test rows."
)

# %% [markdown]
# ## Why, and for whom
#
# `why` gives the rules that bear on one row. The summary is only an imitation, so the forest's own decision
# stands beside its prediction. `about` gives the rules that can apply to a population, with what remains to
# be met, and their measures within it. Rule 0 is the default.

# %%
show(summary.why(row), "role", "prediction", "black_box", "values")

# %%
show(summary.about(population), "outcome", "n", "confidence", "provided")

# %% [markdown]
# ## What if
#
# Take the widest rule for the outcome, and on the test rows drop each condition in turn; then move its
# first threshold.

# %%
rule = max((r for r in summary.rules if r.outcome == outcome), key=lambda r: r.covers(train).sum())
show(rule.what_if(test, decisions, drop=rule.conditions), "change", "condition", "n", "confidence")

threshold = next(c for c in rule.conditions if isinstance(c, rules.Threshold))
rule.what_if(test, decisions, move=threshold).plot()

# %% [markdown]
# ## Association and cause
#
# `drivers` lists the combinations that go most with the outcome, whether or not they are in the summary.

# %%
show(summary.drivers(outcome, top=6), "rule", "n", "confidence", "explained")

# %% [markdown]
# Going with an outcome is not causing it. Three measures of the rule "the protected group gets the outcome"
# tell the two apart: the raw difference; the difference once both sides are reweighted to be alike in every
# other column, which needs only records; and the difference when the forest is asked about the same people
# with that one column changed.

# %%
group = rules.Rule([rules.Levels(protected, (level,))], outcome)
found = group.effect(test, decisions)
low, high = found.conf_int()
print(f"Raw {found.raw:.3f}; reweighted {found.effect:.3f} (95% interval {low:.3f} to {high:.3f})")
show(group.intervene(black_box, test), "met", "not_met", "effect", "effect_low", "effect_high")

# %% [markdown]
# ## An audit

# %%
audit = summary.audit(test, protected={protected: level}, progress=False)
show(audit.findings[audit.findings["context"] == "always"], "kind", "through", "difference")

# %% [markdown]
# The forest uses race directly, which accounts for about half of the gap. So take the column away, and
# audit a forest that has never seen it.

# %%
blind_train = train.drop(columns=protected)
blind = rules.Explainer(forest(blind_train), blind_train, max_queries=queries, progress=False).summarize(8)
audit = blind.audit(test, protected={protected: level}, progress=False)
show(audit.findings, "kind", "context", "through", "difference")

# %% [markdown]
# The direct finding is gone, but two thirds of the gap is still there. Four proxies carry about equal shares of it:
# reoffending, prior offences, juvenile misdemeanours and age. Whether those are acceptable reasons is not a
# statistical question. If prior offences and age are, say so: only people who are alike in them are then compared,
# and no significant gap remains.

# %%
audit = blind.audit(test, protected={protected: level}, legitimate=accepted, progress=False)
show(audit.direct.head(1), "risk_difference", "adjusted_difference", "p_adjusted")

# %% [markdown]
# ## With aggregates alone
#
# An outside auditor may have the rules, and a table of how many people of each group meet them, but no record
# that links a decision to a group. That still bounds each group's rate. Narrow rules say little about the
# people outside them, so here the test rows are split three ways along one column, and every part is used.

# %%
column, decided = accepted[-1], blind.black_box(test.drop(columns=protected))
low, high = test[column].quantile([0.5, 0.85])
parts = [f"{column} <= {low}", f"{low} < {column} <= {high}", f"{column} > {high}"]
table = rules.RuleSummary([f"{part} -> {outcome}" for part in parts], "other").table(test, decided)

members = (test[protected] == level).map({True: str(level), False: "others"})
bounds = rules.infer(table, pd.crosstab(test[column], members))
bounds["truth"] = (decided == outcome).groupby(members.to_numpy()).mean()
show(bounds, "low", "truth", "high")

# %% [markdown]
# The bounds hold, and are wide, since the number of priors says little about race. They are narrow where a
# column nearly picks out a group, as a postcode can.
#
# ## Where this differs from the paper
#
# - Local rules are checked on one shared pool of copies, and not each on its own neighbourhood.
# - The ordered list is ours.
# - The paper describes more than 10,000 people. This file has the 6,907 complete rows of the two-year study.
# - The paper proposes the questions, the audit and the causal measures, and gives no figures for them.
# - All of this is about a forest that imitates COMPAS, and not about COMPAS. The forest even reads whether
#   a person later reoffended, which the real score could not know.
