"""The paper's user signal for text: whether it holds one of a few keywords."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.arguments import whole_number
from eermstat.inputs.words import MARK, content_words


@dataclass(frozen=True)
class KeywordSignal:
    """A function from texts to a signal: 1 where a text holds any of the ``keywords``, and otherwise 0.

    `keyword_signal` learns the keywords from labelled texts; a user's own can be given here.

    Examples
    --------
    >>> KeywordSignal(["free", "prize"])(["Win a PRIZE!", "Freedom of speech"]).tolist()
    [1, 0]
    """

    keywords: tuple[str, ...]
    marks_end_words: bool = field(default=False, repr=False, compare=False)  # in signals that 0.1.0 stored

    def __post_init__(self) -> None:
        keywords = tuple(_texts(self.keywords, "keywords"))
        for keyword in keywords:
            if content_words(keyword) != [keyword.casefold()]:
                raise EERMError(f"a keyword must be one word of two letters or more, not {keyword!r}.")
        object.__setattr__(self, "keywords", tuple(keyword.casefold() for keyword in keywords))

    def __call__(self, texts: Iterable[str]) -> pd.Series:
        keywords = set(self.keywords)
        read = [re.sub(MARK, "|", text) if self.marks_end_words else text for text in _texts(texts, "texts")]
        found = [not keywords.isdisjoint(content_words(text)) for text in read]
        return pd.Series(found, texts.index if isinstance(texts, pd.Series) else None, int, "keyword")

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickles name this class, so it must keep its name and its module.
        return KeywordSignal, (self.keywords, self.marks_end_words)


def keyword_signal(
    texts: Iterable[str],
    labels: Any,
    top: int = 5,
    *,
    positive: Any = True,
    stop_words: Iterable[str] | None = None,
) -> KeywordSignal:
    """Learn the paper's signal: whether a text holds one of the commonest words of the positive class.

    Give it training texts alone. The result then makes the signal of any texts, without their labels.

    Parameters
    ----------
    texts : iterable of str
        A missing text has no words.
    labels : array-like
    top : int
        The number of keywords. Ties go to the word that comes first in the alphabet.
    positive : label
        The class whose words are counted; by default 1 or True.
    stop_words : iterable of str, optional
        Words that cannot be keywords. By default, scikit-learn's English list.

    Examples
    --------
    >>> import eermstat as es
    >>> signal = es.keyword_signal(["A free prize", "Free tickets", "See you at noon"], [1, 1, 0], top=1)
    >>> signal
    KeywordSignal(keywords=('free',))
    >>> signal(["It is free", "It is not"]).tolist()
    [1, 0]
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    top = whole_number("top", top, 1)
    texts, labels = _texts(texts, "texts"), pd.Series(np.ravel(np.asarray(labels, object)))
    if len(labels) != len(texts):
        raise DataError(f"there are {len(texts):,} texts but {len(labels):,} labels.")
    chosen = np.flatnonzero(labels.isin([positive]))
    if not len(chosen):
        found = labels.unique()[:5].tolist()
        raise DataError(f"no label is {positive!r}; labels include {found}. Name the class with positive=.")
    stops = (
        ENGLISH_STOP_WORDS if stop_words is None else set(map(str.casefold, _texts(stop_words, "stop_words")))
    )
    counts = Counter(word for row in chosen for word in content_words(texts[row]) if word not in stops)
    if not counts:
        raise DataError(f"the texts labelled {positive!r} hold no words but stop words.")
    return KeywordSignal(tuple(sorted(counts, key=lambda word: (-counts[word], word))[:top]))


def _texts(given: Any, name: str) -> list[str]:
    if isinstance(given, str | pd.DataFrame) or not isinstance(given, Iterable):
        raise DataError(f"{name} must be a list or Series of strings, not a {type(given).__name__}.")
    texts = list(given)
    for text in texts:
        if not isinstance(text, str) and pd.isna(text) is not True:
            raise DataError(f"{name} must hold strings, but one is {text!r:.60}.")
    return [text if isinstance(text, str) else "" for text in texts]
