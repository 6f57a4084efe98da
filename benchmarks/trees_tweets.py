"""The EERM paper's hate-speech study (section 4.2): test accuracy at each bound, as a mean over five splits.

The vocabulary and the five keywords come from the training 90% alone. "time" is that of the fit over that of
one scikit-learn tree with as many leaves. The last row takes "user", "rt" and the like for words.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import eermstat as es
from benchmarks.rules_protocol import DATA
from benchmarks.timing import seconds
from eermstat.estimators import EERMTreeClassifier
from eermstat.trees import words

BOUNDS = [(bound, bits) for bound in ("entropy", "depth") for bits in (0, 0.5, 1, 2)]


def with_words(train: pd.Series, test: pd.Series, y: pd.Series) -> tuple:
    tfidf = TfidfVectorizer(tokenizer=words, token_pattern=None, lowercase=False, stop_words="english")
    signal = es.keyword_signal(train, y)
    return tfidf.fit_transform(train), tfidf.transform(test), signal(train), signal(test)


def with_markup(train: pd.Series, test: pd.Series, y: pd.Series) -> tuple:
    counter = CountVectorizer(stop_words="english")
    counts = counter.fit_transform(train), counter.transform(test)
    keywords = np.argsort(-counts[0][y.to_numpy()].sum(axis=0).A1)[:5]
    tfidf = TfidfTransformer().fit(counts[0])
    return *map(tfidf.transform, counts), *(part[:, keywords].getnnz(axis=1) > 0 for part in counts)


def split(tweets: pd.DataFrame, seed: int) -> Iterator[dict[str, object]]:
    train, test, y, y_test = train_test_split(
        tweets["tweet"], tweets["class"] != 2, test_size=0.1, random_state=seed
    )
    for tokens, read, bounds in (
        ("words", with_words, BOUNDS),
        ("markup too", with_markup, [("entropy", 2)]),
    ):
        X, X_test, u, u_test = read(train, test, y)
        for bound, bits in bounds:
            tree = EERMTreeClassifier(bits, bound=bound, progress=False)
            own = seconds(lambda tree=tree, X=X, u=u: tree.fit(X, y, signal=u), budget=0.2)
            plain = DecisionTreeClassifier(max_leaf_nodes=tree.n_leaves_, random_state=0)
            peer = seconds(lambda plain=plain, X=X: plain.fit(X, y), budget=0.2)
            tested = tree.evaluate(X_test, y_test, signal=u_test)
            yield {
                "tokens": tokens,
                "bound": bound,
                "bits": bits,
                "leaves": tree.n_leaves_,
                "entropy": tree.entropy_,
                "test entropy": tested["entropy"],
                "accuracy": tested["accuracy"],
                "plain tree": plain.score(X_test, y_test),
                "time": own / peer,
            }


def run(quick: bool = False) -> pd.DataFrame:
    tweets = pd.read_csv(DATA / "text" / "tweets.csv.gz")
    rows = pd.DataFrame(row for seed in range(1 if quick else 5) for row in split(tweets, seed))
    groups = rows.groupby(["tokens", "bound", "bits"], sort=False)
    return groups.mean().assign(**{"sd of accuracy": groups["accuracy"].std()}).reset_index()


if __name__ == "__main__":
    print(run().round(4).to_string(index=False))
