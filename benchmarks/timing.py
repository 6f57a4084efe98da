"""How every speed table measures and reports a piece of work."""

import gc
import os
import time
import tracemalloc
from collections.abc import Callable, Mapping

from threadpoolctl import threadpool_limits

Work = Callable[[], object]


def clock() -> float:
    """The processor's time in this process and those that it has waited for, which other work does not add to."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def seconds(work: Work, budget: float = 1.5) -> float:
    """The best time on one thread: at least two runs unless the first is long, and up to 30 in ``budget``."""
    times: list[float] = []
    gc.collect()
    with threadpool_limits(1):
        while len(times) < 30 and sum(times) < (budget if len(times) > 1 else 4 * budget):
            start = clock()
            work()
            times.append(clock() - start)
    return min(times)


def peak_megabytes(work: Work) -> float:
    """The most that Python and numpy hold at once during ``work``, beyond what they held before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def race(label: str, ours: Work, peers: Mapping[str, Work]) -> dict[str, object]:
    """One row of a speed table: our time and memory, and the fastest of ``peers``."""
    own = seconds(ours)
    times = {name: seconds(work) for name, work in peers.items()}
    fastest = min(times, key=times.get)
    return {
        "work": label,
        "seconds": own,
        "peak MB": peak_megabytes(ours),
        "fastest peer": fastest,
        "peer seconds": times[fastest],
        "times as fast": times[fastest] / own,
    }
