"""Explainable empirical risk minimisation, in R's formulas, and rules that explain any black box."""

from importlib import import_module
from typing import Any

from eermstat.errors import DataError, EERMError, FormulaError, InfeasibleError, SolverError

__version__ = "0.3.0"

# Names load on first use, so that importing the package costs next to nothing.
_HOMES = {
    "eerm": "eermstat.linear.model",
    "compare": "eermstat.linear.comparison",
    "summary_col": "eermstat.linear.columns",
    "GaussianRiskCurve": "eermstat.linear.curve",
    "e_star": "eermstat.core.inference.entropy",
    "tree": "eermstat.trees",
    "keyword_signal": "eermstat.trees",
    "measure": "eermstat.estimators",
}
_PACKAGES = ("estimators", "rules")

__all__ = ["DataError", "EERMError", "FormulaError", "InfeasibleError", "SolverError", *_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"eermstat.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'eermstat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
