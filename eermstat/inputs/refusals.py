"""How data is refused: each message names the column or the term, the rows, and the remedy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError

_MOST_SHOWN = 12


@contextmanager
def blame(term: str) -> Iterator[None]:
    """Name the term in any error about its data or its arguments."""
    try:
        yield
    except EERMError as error:
        raise DataError(f"cannot use {term!r}: {error}") from error.__cause__
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise DataError(f"cannot use {term!r}: its arguments do not fit ({error})") from error


def refuse_rows(
    rows: np.ndarray, index: pd.Index, problem: str, advice: str = "", place: str = "index"
) -> None:
    """Raise if any of the mask ``rows`` is set, with their count and their first few labels in ``index``."""
    if count := np.count_nonzero(rows):
        first = ", ".join(map(str, index[np.flatnonzero(rows)[:5]])) + (", ..." if count > 5 else "")
        where = f"in {count:,} row{'s' if count > 1 else ''} (at {place} {first})"
        raise DataError(f"{problem} {where}. {advice}".strip())


class Refusals(dict[str, DataError]):
    """The first error about each column, kept so that the user can mend them all in one round."""

    @contextmanager
    def about(self, name: str) -> Iterator[None]:
        """Keep any `DataError` that the block raises, and go on."""
        try:
            yield
        except DataError as error:
            self.setdefault(name, error)

    @classmethod
    def joined(cls, parts: Sequence["Refusals"]) -> "Refusals":
        """Those of several partitions, with the first partition's error about each column."""
        return cls(
            {name: next(part[name] for part in parts if name in part) for some in parts for name in some}
        )

    def raise_any(self) -> None:
        errors = list(self.values())
        if len(errors) == 1:
            raise errors[0]
        if errors:
            lines = ["- " + str(error).replace("\n", "\n  ") for error in errors[:_MOST_SHOWN]]
            if rest := list(self)[_MOST_SHOWN:]:
                lines.append(f"- Also: {', '.join(map(repr, rest))}.")
            raise DataError(
                "\n".join([f"{len(errors)} columns or terms cannot be used as they are:", *lines])
            )
