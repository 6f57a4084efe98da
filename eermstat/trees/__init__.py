"""Classification trees whose root tests the user's signal, and whose leaves that user can anticipate.

In the order of the work: ``rows`` reads a frame, ``branching`` makes the root, and ``growth`` makes the rest, as the
arrays of ``structure``. ``naming`` puts the user's names back, ``grown`` is the record of a fit, and ``path``,
``summary`` and ``results`` present it. ``model`` is the entry point.
"""

from eermstat.inputs.words import content_words as words
from eermstat.trees.model import TreeModel, tree
from eermstat.trees.path import TreePath
from eermstat.trees.results import TreeResults
from eermstat.trees.text_signal import KeywordSignal, keyword_signal

__all__ = ["KeywordSignal", "TreeModel", "TreePath", "TreeResults", "keyword_signal", "tree", "words"]
