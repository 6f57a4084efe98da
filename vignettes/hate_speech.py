# %% [markdown]
# # Trees and the hate-speech study
#
# An [explainable tree](../trees.md) begins with its user's signal, and `bits` limits how many more even yes-or-no
# questions a case takes on average.
#
# ## A first tree
#
# The 1996 American National Election Study ships with statsmodels. A pollster knows each respondent's party,
# and wants a model of the vote that surprises her as little as it can.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.optimize
import scipy.stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from statsmodels.datasets import anes96

import eermstat as es
from eermstat.estimators import EERMTreeClassifier
from eermstat.report import plots
from eermstat.trees import words

voters = anes96.load_pandas().data
voters["party"] = pd.cut(voters["PID"], [-1, 1, 4, 6], labels=["Democrat", "independent", "Republican"])
voters["vote"] = voters["vote"].map({0: "Clinton", 1: "Dole"})
train, test = train_test_split(voters, test_size=0.3, random_state=0)

model = es.tree("vote ~ selfLR + ClinLR + DoleLR + age + educ + income | party", train)
res = model.fit(bits=0.5, min_samples_leaf=10)
print(res.summary(test))
res.plot()

# %% [markdown]
# The table of branches shows where the half bit went. The bound is on the average, so a branch that party
# alone settles leaves its share to one that it does not. The path shows what each further bit would buy.

# %%
res.path(test).plot()

# %% [markdown]
# ## The paper's study
#
# Section 4.2 of the EERM paper labels a tweet inappropriate if most of its raters called it hateful or
# offensive. The features are tf-idf weights. The signal is whether the tweet holds one of the five commonest
# words of the inappropriate tweets: what a moderator with a short list would notice.
#
# The tweets are those of Davidson, Warmsley, Macy and Weber (ICWSM 2017), labelled by their crowd workers and
# published at github.com/t-davidson/hate-speech-and-offensive-language. To use them, set `EERMSTAT_DATA` to a
# folder that has `text/tweets.csv.gz`, with the columns `class` and `tweet`. Otherwise the same code tells
# lines of SciPy's statistics documentation from lines on optimisation.

# %%
folder = os.environ.get("EERMSTAT_DATA")
if folder and (file := Path(folder, "text", "tweets.csv.gz")).exists():
    tweets = pd.read_csv(file)
    texts, labels, source = tweets["tweet"], tweets["class"] != 2, "the paper's tweets"
else:
    lines = {
        line.strip(): module is scipy.stats
        for module in (scipy.optimize, scipy.stats)
        for name in module.__all__
        for line in (getattr(module, name).__doc__ or "").splitlines()
        if len(line.split()) >= 9
    }
    texts, labels, source = pd.Series(lines.keys()), pd.Series(lines.values()), "SciPy's documentation"
print(f"Using {source}: {len(texts):,} texts, of which {labels.mean():.1%} are positive.")

# %% [markdown]
# The vocabulary and the keywords come from the training 90% alone. `words` leaves out links, handles and the
# retweet mark. The matrix of weights is sparse, so we use the estimator, which keeps it so.

# %%
known, unseen, y, y_test = train_test_split(texts, labels, test_size=0.1, random_state=0)
tfidf = TfidfVectorizer(tokenizer=words, token_pattern=None, lowercase=False, stop_words="english")
X, X_test = tfidf.fit_transform(known), tfidf.transform(unseen)
signal = es.keyword_signal(known, y, top=5)
u, u_test = signal(known), signal(unseen)
print(pd.crosstab(u, y.rename("positive")))

# %%
bounds = pd.Series([0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3], name="bits")
trees = {
    (bound, bits): EERMTreeClassifier(bits, bound=bound, progress=False).fit(X, y, signal=u)
    for bound in ("entropy", "depth")
    for bits in bounds
}
table = pd.DataFrame({key: tree.evaluate(X_test, y_test, signal=u_test) for key, tree in trees.items()}).T
table.insert(0, "leaves", [tree.n_leaves_ for tree in trees.values()])
print(table[["leaves", "entropy", "label_entropy", "accuracy"]].rename_axis(["bound", "bits"]).round(3))
plots.lines(bounds, table["accuracy"].unstack(0).add_suffix(" bound"), ylabel="test accuracy")

# %% [markdown]
# The entropies here are those of the test rows, so they can pass the bound a little.
#
# The depth rule is the paper's algorithm. It charges a whole bit for each test, but a test for one word is
# lopsided and costs a small part of a bit, so most of the allowance is never used. The entropy bound measures
# what each test costs. On the tweets it builds a long list of words for the branch with no keyword.
#
# Many of those words are slurs, so the picture names each by its rank in frequency.

# %%
rank = np.argsort(np.argsort(-X.getnnz(axis=0), kind="stable")) + 1
trees["entropy", 0.5].plot(feature_names=[f"word_{number}" for number in rank], max_depth=5)
plt.show()

# %% [markdown]
# ## Where this differs from the paper
#
# - The paper reports a test accuracy of 0.929 at 2 bits. Its depth rule, taken literally, does not come near
#   that here: two tests below the signal add little to the signal alone. The measured bound passes it.
#   [Evidence](../evidence.md#trees) has the means over five splits.
# - The paper does not say whether handles and the retweet mark count as words. It matters: where they do,
#   they become keywords, the signal says little, and accuracy at 2 bits is far lower.
# - Both bounds limit the entropy of the leaf. That is stricter than the paper's (13), which bounds the
#   prediction: a label with two values never has more than one bit.
