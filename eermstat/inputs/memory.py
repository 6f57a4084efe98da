"""The limit on memory: work that would pass it is refused before it starts, rather than killed half-way."""

import os
import sys
from functools import cache
from pathlib import Path

from eermstat.errors import DataError

MAX_BYTES = 8e9  # for the arrays of one step, beside the user's own data
_SHARE_OF_CAP = 0.6  # the rest is for the interpreter, its libraries and the data


@cache
def container_caps(root: Path = Path("/")) -> list[int]:
    """The limits in bytes of the Linux control groups that hold this process, in either version of them."""
    memberships = root / "proc/self/cgroup"
    files = []
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        path = Path(group.lstrip("/"))
        files += [root / "sys/fs/cgroup" / controllers / folder / name for folder in (path, *path.parents)]
    limits = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(limit) for limit in limits if limit != "max"]


def memory_limit() -> float:
    """`MAX_BYTES`, or less if the process runs under the cap of a container or of ``ulimit``."""
    if sys.platform == "win32":
        return MAX_BYTES
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    caps += container_caps()
    return min([MAX_BYTES, *(_SHARE_OF_CAP * cap for cap in caps if cap != resource.RLIM_INFINITY)])


def check_memory(floats: float, what: str, advice: str) -> None:
    """Refuse work that would hold this many double-precision numbers at once."""
    if 8 * floats > (limit := memory_limit()):
        raise DataError(
            f"{what} would need about {8 * floats / 1e9:,.1f} GB of memory, and the limit is {limit / 1e9:.1f} GB. "
            f"{advice}."
        )
