"""Classification trees whose root tests the user's signal, and whose leaves that user can anticipate."""

from eermstat.trees.keywords import KeywordSignal, keyword_signal, words
from eermstat.trees.model import TreeModel, tree
from eermstat.trees.path import TreePath
from eermstat.trees.results import TreeResults

__all__ = ["KeywordSignal", "TreeModel", "TreePath", "TreeResults", "keyword_signal", "tree", "words"]
