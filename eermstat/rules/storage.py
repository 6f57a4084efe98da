"""The path by which a summary that release 0.1.0 pickled is restored."""

from eermstat.rules.rule_summary import from_json

__all__ = ["from_json"]
