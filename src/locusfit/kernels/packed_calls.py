"""Hard calls at two bits each, coded as in a PLINK .bed file."""

import numpy as np

from locusfit.arrays import Array, Ints
from locusfit.kernels.compiled import kernel

_CALL_OF_CODE = np.array([2, -1, 1, 0], np.int8)
# The four calls of each possible byte, as one word, so that a byte unpacks in one store.
_CALLS_OF_BYTE = _CALL_OF_CODE[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3].view(np.uint32)[
    :, 0
]


def pack_calls(calls: Array) -> Array:
    """Variants by samples of 0, 1, 2 or -1, as rows of bytes."""
    packed = np.zeros((len(calls), -(-calls.shape[1] // 4)), np.uint8)
    _pack(np.require(calls, np.int8, ["C", "W"]), packed)
    return packed


def unpack_calls(packed: Array, samples: Ints) -> Array:
    """The int8 calls of the chosen samples, which must lie within a row."""
    calls = np.empty((len(packed), len(samples)), np.int8)
    _unpack(
        np.require(packed, np.uint8, ["C", "W"]), samples.astype(np.uint32), _CALLS_OF_BYTE, calls
    )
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
def _unpack(packed: Array, samples: Array, calls_of_byte: Array, calls: Array) -> None:
    words = np.empty(packed.shape[1], np.uint32)
    row = words.view(np.int8)
    in_order = True
    for column in range(len(samples)):
        in_order &= samples[column] == column
    for variant in range(len(packed)):
        for byte in range(len(words)):
            words[byte] = calls_of_byte[packed[variant, byte]]
        out = calls[variant]
        if in_order:  # a copy runs on vectors, which a gather cannot
            for column in range(len(samples)):
                out[column] = row[column]
        else:
            for column in range(len(samples)):
                out[column] = row[samples[column]]
