"""Linear and generalised linear EERM: the objects that users hold, over `eermstat.core`."""

from eermstat.linear import stored  # noqa: F401  (tells pickle how to store results)
from eermstat.linear.analysis.influence import Influence
from eermstat.linear.analysis.margins import MarginalEffects
from eermstat.linear.columns import summary_col
from eermstat.linear.comparison import Comparison, compare
from eermstat.linear.curve import GaussianRiskCurve
from eermstat.linear.fit.prediction import Prediction
from eermstat.linear.model import Model, eerm
from eermstat.linear.path import Path
from eermstat.linear.program import Program
from eermstat.linear.results import Results
from eermstat.linear.validation import CrossValidation

__all__ = [
    "Comparison",
    "CrossValidation",
    "GaussianRiskCurve",
    "Influence",
    "MarginalEffects",
    "Model",
    "Path",
    "Prediction",
    "Program",
    "Results",
    "compare",
    "eerm",
    "summary_col",
]
