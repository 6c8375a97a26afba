"""A blocked Bloom filter over an int64 array: each key sets three bits of one 64-bit block.

Stored filters depend on every constant in this module.
"""

import numpy as np
from numpy.typing import NDArray

from newslm.utils.arrays import Ints, Mask

Digests = NDArray[np.uint64]

UNUSED_BITS = 22
"""The low bits of a digest, which select neither the block nor its bits."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KEYS_PER_BLOCK = 4  # at most, which gives under 1% of false positives


def compute_digests(keys: Ints) -> Digests:
    """Return a well-mixed hash of each key, with the unused bits cleared."""
    digests = keys.view(np.uint64) * _MULTIPLIER
    digests ^= digests >> 29
    digests *= _MULTIPLIER
    return digests >> UNUSED_BITS << UNUSED_BITS


def create_filter(digests: Digests, base: Ints | None = None) -> Ints:
    """Return a filter that contains `digests` and everything in the filter `base`."""
    block_count = 1 << (len(digests) // _KEYS_PER_BLOCK).bit_length()
    if base is None:
        blocks = np.zeros(block_count, np.int64)
    else:  # block indices are taken modulo the size, so a tiled filter keeps its keys
        blocks = np.tile(base, max(1, 2 * block_count // len(base)))
    np.bitwise_or.at(blocks, *_locate_bits(digests, len(blocks)))
    return blocks


def query_filter(blocks: Ints, digests: Digests) -> Mask:
    """Return whether the filter contains each digest."""
    indices, bits = _locate_bits(digests, len(blocks))
    found: Mask = blocks.take(indices) & bits == bits
    return found


def _locate_bits(digests: Digests, block_count: int) -> tuple[Ints, Ints]:
    bits = 1 << (digests >> 58) | 1 << (digests >> 52 & 63) | 1 << (digests >> 46 & 63)
    return digests.view(np.int64) >> UNUSED_BITS & block_count - 1, bits.view(np.int64)
