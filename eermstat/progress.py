"""The progress bar that all long work shares."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeVar

T = TypeVar("T")


def track(items: Iterable[T], label: str, show: bool, total: int | None = None) -> Iterable[T]:
    """Yield ``items``, with a bar on standard error once the work has taken two seconds."""
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, disable=not show, delay=2, leave=False)


@contextmanager
def waiting(label: str, show: bool) -> Iterator[None]:
    """The same for work whose length is not known: a bar that shows the time taken so far."""
    if not show:
        yield
        return
    from tqdm import tqdm

    done = Event()

    def tick() -> None:
        with tqdm(desc=label, bar_format="{desc}: {elapsed}", delay=2, leave=False) as bar:
            while not done.wait(0.5):
                bar.update()

    thread = Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
