"""The progress bar that all long work shares."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def track(items: Iterable[T], label: str, show: bool, total: int | None = None) -> Iterable[T]:
    """Yield ``items``, with a bar on standard error once the work has taken two seconds."""
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, disable=not show, delay=2, leave=False)
