"""What a function such as ``scale`` or ``bs`` keeps of the training data.

Each has two halves. ``learn_scale`` passes over the training values, and returns a `Transform`. That names the
other half, ``rescale``, which works row by row on any data.
"""

from typing import Any, NamedTuple


class Transform(NamedTuple):
    """A function's name in `vocabulary.LEARNED`, and its keyword arguments, which are plain data."""

    function: str
    settings: dict[str, Any]
