"""The name by which pickles of release 0.1.0 find a keyword signal. That release ended a word at a combining mark."""

from functools import partial

from eermstat.trees import text_signal

KeywordSignal = partial(text_signal.KeywordSignal, marks_end_words=True)
