"""The path by which pickles of release 0.1.0 find the function that restores a tree."""

from eermstat.trees.results import restore

__all__ = ["restore"]
