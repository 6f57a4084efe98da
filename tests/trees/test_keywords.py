import pickle

import numpy as np
import pandas as pd
import pytest

import eermstat as es
from eermstat.trees import KeywordSignal

TEXTS = [
    "RT @shop: the FREE prize &amp; the cash",
    "RT @shop free cash http://shop.example 100",
    "lunch lunch lunch",
]


def test_keywords_are_the_commonest_words_of_the_positive_class():
    assert es.keyword_signal(TEXTS, [1, 1, 0]).keywords == ("cash", "free", "prize")
    assert es.keyword_signal(TEXTS, ["spam", "spam", "ham"], positive="ham").keywords == ("lunch",)
    assert es.keyword_signal(TEXTS, [True, True, False], 2, stop_words=["Cash"]).keywords == ("free", "the")


def test_the_signal_matches_whole_words_and_keeps_the_index():
    texts = pd.Series(["Hyvää PÄIVÄÄ!", "päivääkään", None, "@päivää"], index=[4, 4, 2, 1])
    signal = pickle.loads(pickle.dumps(KeywordSignal(["päivää"])))(texts)
    assert signal.tolist() == [1, 0, 0, 0] and signal.index.equals(texts.index)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: es.keyword_signal(TEXTS, ["a", "a", "b"]), "positive="),
        (lambda: es.keyword_signal(TEXTS, [1, 0]), "3 texts but 2"),
        (lambda: es.keyword_signal(TEXTS, [1, 1, 0], top=0), "top"),
        (lambda: es.keyword_signal(["the", "and"], [1, 0]), "stop words"),
        (lambda: KeywordSignal(["two words"]), "one word"),
        (lambda: KeywordSignal(["free"])("one text"), "list or Series"),
        (lambda: KeywordSignal(["free"])([3]), "strings"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(es.EERMError, match=words):
        call()


def test_the_hate_speech_study_reaches_its_accuracy_at_two_bits(shared):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import train_test_split

    from eermstat.estimators import EERMTreeClassifier
    from eermstat.trees import words

    tweets, scores = pd.read_csv(shared / "data/text/tweets.csv.gz"), []
    for seed in range(5):
        train, test, y, y_test = train_test_split(
            tweets.tweet, tweets["class"] != 2, test_size=0.1, random_state=seed
        )
        signal = es.keyword_signal(train, y)
        tfidf = TfidfVectorizer(tokenizer=words, token_pattern=None, lowercase=False, stop_words="english")
        tree = EERMTreeClassifier(bits=2).fit(tfidf.fit_transform(train), y, signal=signal(train))
        scores.append(tree.score(tfidf.transform(test), y_test, signal=signal(test)))
    assert np.mean(scores) >= 0.945


def test_a_signal_stored_by_the_first_release_still_ends_words_at_combining_marks():
    old = pickle.loads(b"ceermstat.trees.keywords\nKeywordSignal\n((V\\u092a\\u0938\nttR.")  # पस
    texts = ["वापसी चाहिए", "नमस्ते"]
    assert old(texts).tolist() == pickle.loads(pickle.dumps(old))(texts).tolist() == [1, 0]
    assert KeywordSignal(old.keywords)(texts).tolist() == [0, 0] and KeywordSignal(["वापसी"])(
        texts
    ).tolist() == [1, 0]
