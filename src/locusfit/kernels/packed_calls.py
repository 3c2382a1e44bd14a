"""Hard calls at two bits each, coded as in a PLINK .bed file."""

import numpy as np

from locusfit.arrays import Array, Ints
from locusfit.kernels.compiled import kernel

_LOW_BITS = np.uint32(0x01010101)
_ROWS_AT_ONCE = 32


def pack_calls(calls: Array) -> Array:
    """Variants by samples of 0, 1, 2 or -1, as rows of bytes."""
    packed = np.zeros((len(calls), -(-calls.shape[1] // 4)), np.uint8)
    _pack(np.require(calls, np.int8, ["C", "W"]), packed)
    return packed


def unpack_calls(packed: Array, samples: Ints) -> Array:
    """The int8 calls of the chosen samples, which must lie within a row."""
    calls = np.empty((len(packed), len(samples)), np.int8)
    _unpack(np.require(packed, np.uint8, ["C", "W"]), samples.astype(np.uint32), calls)
    return calls


@kernel
def _pack(calls: Array, packed: Array) -> None:
    codes = np.zeros(packed.shape[1] * 4, np.uint8)
    words = codes.view(np.uint32)
    for variant in range(len(calls)):
        for sample in range(calls.shape[1]):
            call = calls[variant, sample]
            codes[sample] = 3 * (call == 0) + 2 * (call == 1) + (call < 0)
        for byte in range(len(words)):
            word = words[byte]
            packed[variant, byte] = (word | word >> 6 | word >> 12 | word >> 18) & 255


@kernel
def _unpack(packed: Array, samples: Array, calls: Array) -> None:
    width, flat = packed.shape[1], packed.reshape(-1)
    words = np.empty(_ROWS_AT_ONCE * width, np.uint32)
    rows = words.view(np.int8).reshape(_ROWS_AT_ONCE, 4 * width)
    in_order = True
    for column in range(len(samples)):
        in_order &= samples[column] == column
    for first in range(0, len(packed), _ROWS_AT_ONCE):
        some = flat[first * width : (first + _ROWS_AT_ONCE) * width]
        for k in range(len(some)):  # the codes 0 to 3 are the calls 2, missing, 1 and 0
            spread = np.uint32(some[k] | some[k] << 6 | some[k] << 12 | some[k] << 18)
            low, high = spread & _LOW_BITS, spread >> 1 & _LOW_BITS
            words[k] = (2 * _LOW_BITS - low - high) | 255 * (low & ~high)
        for row in range(len(some) // width):
            if in_order:  # a copy runs on vectors, which a gather cannot
                for column in range(len(samples)):
                    calls[first + row, column] = rows[row, column]
            else:
                for column in range(len(samples)):
                    calls[first + row, column] = rows[row, samples[column]]
