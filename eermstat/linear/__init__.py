"""Linear and generalised linear EERM: the objects that users hold, over `eermstat.core`."""

from eermstat.linear.comparison import Comparison, compare
from eermstat.linear.curve import GaussianRiskCurve
from eermstat.linear.model import Model, eerm
from eermstat.linear.path import Path
from eermstat.linear.prediction import Prediction
from eermstat.linear.results import Results
from eermstat.linear.validation import CrossValidation
from eermstat.linear.variant import Program

__all__ = [
    "Comparison",
    "CrossValidation",
    "GaussianRiskCurve",
    "Model",
    "Path",
    "Prediction",
    "Program",
    "Results",
    "compare",
    "eerm",
]
