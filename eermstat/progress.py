"""The progress bars that all long work shares.

A bar appears on standard error once its work has taken two seconds. ``progress=False``, or ``TQDM_DISABLE=1`` in
the environment, turns it off.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from threading import Event, Thread
from typing import Any, TypeVar

T = TypeVar("T")

_DELAY, _TICK = 2.0, 0.5  # seconds before a bar appears, and between redrawings
_PASSES: ContextVar[Any] = ContextVar("the bar of the work in hand", default=None)


def _is_on(show: bool) -> bool:
    return show and os.environ.get("TQDM_DISABLE", "").lower() in ("", "0", "false")


def track(items: Iterable[T], label: str, show: bool, total: int | None = None) -> Iterable[T]:
    """Yield ``items`` under a bar. If they have no length, give their number, or the most there can be."""
    if not _is_on(show):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, disable=False, delay=_DELAY, leave=False)


@contextmanager
def waiting(label: str, show: bool) -> Iterator[None]:
    """A bar for work that takes an unknown number of passes over the rows. It shows the pass in hand."""
    if not _is_on(show):
        yield
        return
    from tqdm import tqdm

    layout = "{desc}{postfix}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}]"
    bar = tqdm(desc=label, total=1, bar_format=layout, disable=False, delay=_DELAY, miniters=0, leave=False)
    done, token = Event(), _PASSES.set((bar, count(1)))

    def redraw() -> None:  # in a thread, since a solver may not return for a long time
        while not done.wait(_TICK):
            bar.update(0)

    thread = Thread(target=redraw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        bar.close()
        _PASSES.reset(token)


def start_pass(total: int, unit: str) -> Callable[[int], None] | None:
    """Begin a pass on the bar of `waiting`, if one is open. Call the result with the amount done so far."""
    if _PASSES.get() is None:
        return None
    bar, passes = _PASSES.get()
    bar.n, bar.total = 0, max(total, 1)
    bar.set_postfix_str(f"pass {next(passes)} over the {unit}", refresh=False)

    def reach(amount: int) -> None:
        bar.n = amount

    return reach
