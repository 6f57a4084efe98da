"""The path by which a rule that release 0.1.0 pickled is restored."""

from eermstat.rules.rule import parse

__all__ = ["parse"]
