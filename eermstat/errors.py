"""The errors that eermstat raises. A message names the cause, what was found, and what to do."""


class EERMError(ValueError):
    """Base of every error that eermstat raises for its input."""


class FormulaError(EERMError):
    """The formula cannot be read, or asks for something that has no meaning."""


class DataError(EERMError):
    """The data cannot support the model, or is ambiguous."""


class InfeasibleError(EERMError):
    """No weights satisfy the bound and the constraints together."""


class SolverError(EERMError):
    """The solver's answer could not be certified."""
