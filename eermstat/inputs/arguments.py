"""Checks of the arguments of public calls.

Each takes the argument's name and its value. It returns the value in a plain type, or raises an `EERMError`
that says what is allowed and what was given.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from eermstat.errors import EERMError

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None


def numbers(name: str, value: Any, low: float = -np.inf) -> np.ndarray:
    """One number or a sequence of them, none of which is NaN or below ``low``."""
    try:
        array = np.asarray(value)
        valid = array.dtype.kind in "iufO" and array.ndim <= 1 and array.size > 0
        valid = valid and bool(((array := array.astype(float)) >= low).all())
    except (TypeError, ValueError):
        valid = False
    if not valid:
        least = "" if np.isinf(low) else f" of at least {low:g}"
        raise EERMError(f"{name} must be a number{least}; got {value!r}.")
    return array


def number(name: str, value: Any, low: float = -np.inf, finite: bool = True) -> float:
    """One number of at least ``low``."""
    array = numbers(name, value, low)
    if array.ndim or (finite and np.isinf(array)):
        raise EERMError(f"{name} must be one {'finite number' if finite else 'number'}; got {value!r}.")
    return float(array)


def share(name: str, value: Any) -> float:
    """A number strictly between 0 and 1, such as the level ``alpha`` of a test."""
    if not 0 < number(name, value) < 1:
        raise EERMError(f"{name} must lie between 0 and 1; got {value!r}.")
    return float(value)


def is_whole(value: Any) -> bool:
    """Whether a value is an integer of Python's or numpy's. True and False are not."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def whole_number(name: str, value: Any, least: int, most: float = np.inf) -> int:
    """An integer from ``least`` to ``most``."""
    if not is_whole(value) or not least <= int(value) <= most:
        wanted = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
        raise EERMError(f"{name} must be a whole number {wanted}; got {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """True or False, and nothing that merely counts as one, such as the text "False"."""
    if not isinstance(value, bool | np.bool_):
        raise EERMError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def choice(name: str, value: Any, allowed: Iterable[str]) -> str:
    """The allowed spelling of ``value``, whatever its case."""
    spellings = {each.lower(): each for each in allowed}
    if not isinstance(value, str) or value.lower() not in spellings:
        raise EERMError(f"{name} must be one of {', '.join(map(repr, spellings.values()))}; got {value!r}.")
    return spellings[value.lower()]


def seed(random_state: Seed) -> int:
    """The whole number that a ``random_state`` stands for.

    None is 0, so that a call gives the same result twice and never draws from numpy's global state. A
    generator is drawn from once.

    Examples
    --------
    >>> seed(None), seed(7)
    (0, 7)
    """
    if random_state is None:
        return 0
    try:
        is_legacy = isinstance(random_state, np.random.RandomState)
        source: Any = random_state if is_legacy else np.random.default_rng(random_state)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise EERMError(
            "random_state must be None, a whole number of at least 0, or a numpy Generator or RandomState; "
            f"got {random_state!r}."
        ) from None
    return int(random_state) if isinstance(random_state, Integral) else int.from_bytes(source.bytes(8))


def small_seed(random_state: Seed) -> int:
    """`seed`, in the 32 bits that scikit-learn takes."""
    return seed(random_state) % 2**32


def generator(random_state: Seed) -> np.random.Generator:
    """A new generator, started from `seed`."""
    return np.random.default_rng(seed(random_state))
