"""Sets of rows as packed bits, so that counting is ``&`` and a population count."""

import numpy as np
from numpy.typing import NDArray

from eermstat.rules.language.cells import Ints, Mask

Bits = NDArray[np.uint64]


def pack(mask: Mask) -> Bits:
    """Pack the last axis into 64-bit words, padded with zeros."""
    packed = np.zeros((*mask.shape[:-1], -(-mask.shape[-1] // 64) * 8), dtype=np.uint8)
    packed[..., : -(-mask.shape[-1] // 8)] = np.packbits(mask, axis=-1)
    return packed.view(np.uint64)


def unpack(bits: Bits, n: int) -> Mask:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=n).view(bool)


def pick(bits: Bits, rows: Ints) -> Mask:
    """Whether each set holds each of ``rows``."""
    return bits.view(np.uint8).take(rows >> 3, axis=-1) & (128 >> (rows & 7)).astype(np.uint8) > 0


def count(bits: Bits) -> Ints:
    """The number of rows in each set."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int32)
