"""The largest input that a formula accepts. Anything past these is refused before the work starts."""

from eermstat.errors import DataError

MAX_CHARACTERS = 500_000
MAX_NESTING = 30
MAX_TERMS = 10_000
MAX_ORDER = 100  # variables in one term
MAX_COLUMNS = 10_000
MAX_STRATA = 100_000
MAX_CONTRAST_LEVELS = 500  # contrasts other than treatment ones are dense, levels by levels
MAX_FACTORS_IN_TERM = 8  # choosing the contrasts of an interaction visits each subset of its factors
MAX_BASIS = 200  # columns of one polynomial or spline
MAX_DEGREE = 30
MAX_DISTINCT = 20_000_000  # values from which cr and cc choose their knots


def check_width(width: int, cause: str) -> None:
    """Refuse a design of too many columns."""
    if width > MAX_COLUMNS:
        raise DataError(
            f"with {cause} the design has at least {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Drop terms, or merge rare levels"
        )
