"""The limit on memory: work that would pass it is refused before it starts, rather than killed half-way."""

import sys

from eermstat.errors import DataError

MAX_BYTES = 8e9  # for the arrays of one step, beside the user's own data
_SHARE_OF_CAP = 0.6  # the rest is for the interpreter, its libraries and the data


def memory_limit() -> float:
    """`MAX_BYTES`, or less if the process runs under a cap such as ``ulimit -v``."""
    if sys.platform == "win32":
        return MAX_BYTES
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([MAX_BYTES, *(_SHARE_OF_CAP * cap for cap in caps if cap != resource.RLIM_INFINITY)])


def check_memory(floats: float, what: str, advice: str) -> None:
    """Refuse work that would hold this many double-precision numbers at once."""
    if 8 * floats > (limit := memory_limit()):
        raise DataError(
            f"{what} would need about {8 * floats / 1e9:,.1f} GB of memory, and the limit is {limit / 1e9:.1f} GB. "
            f"{advice}."
        )
