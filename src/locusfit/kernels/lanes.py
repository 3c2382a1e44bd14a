"""Portable vector types for Numba. LLVM lowers them to AVX-512, AVX2 or NEON registers.

Arrays passed here are C-contiguous, and their rows are one vector wide.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64  # permutations that travel together; wider rows leave the first-level cache too soon
SLOTS = 128  # earlier vectors that one variant is compared with at once
WORD = 64

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
_COUNTS = ir.VectorType(ir.IntType(8), SLOTS)
_BYTES = ir.VectorType(ir.IntType(8), WORD)


class _Vector(types.Type):
    def __init__(self, name: str, layout: ir.VectorType) -> None:
        self.layout = layout
        super().__init__(name)


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.layout))
_floats, _counts = _Vector(f"floats{LANES}", _FLOATS), _Vector("counts", _COUNTS)
_shorts = _Vector("shorts", _SHORTS)


def _lowered(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    """Call `emit(builder, *arguments)`, with each array replaced by a pointer to its data."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit(builder, *values)

    return signature, generate


def _address(builder: Any, data: Any, row: Any, layout: ir.VectorType) -> Any:
    first = builder.gep(data, [builder.mul(row, row.type(layout.count))])
    return builder.bitcast(first, layout.as_pointer())


def _load(builder: Any, data: Any, row: Any, layout: ir.VectorType = _FLOATS) -> Any:
    return builder.load(_address(builder, data, row, layout), align=1, typ=layout)


def _splat(builder: Any, value: Any, layout: ir.VectorType = _FLOATS) -> Any:
    first = builder.insert_element(layout(None), value, ir.IntType(32)(0))
    everywhere = ir.VectorType(ir.IntType(32), layout.count)(None)
    return builder.shuffle_vector(first, layout(None), everywhere)


def _multiply_add(builder: Any, total: Any, weight: Any, vector: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(fused, [_splat(builder, weight), vector, total])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    # A compare and select would become a masked store, which is very slow on AMD processors.
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 2)
    larger = cgutils.get_or_insert_function(builder.module, kind, f"llvm.maxnum.v{LANES}f32")
    return builder.call(larger, [a, b], fastmath=("nnan", "nsz"))


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return _lowered(_floats(types.float32), _splat)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    return _lowered(_floats(array, types.int64), _load)


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def emit(builder: Any, data: Any, row: Any, value: Any) -> None:
        builder.store(value, _address(builder, data, row, value.type), align=1)

    return _lowered(types.void(array, types.int64, vector), emit)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _lowered(_floats(_floats, _floats), lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _lowered(_floats(_floats, _floats), lambda builder, a, b: builder.fmul(a, b))


@intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    return _lowered(_floats(_floats, _floats), lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def add_scaled(_: Any, total: Any, weight: Any, vector: Any) -> Any:
    return _lowered(_floats(_floats, types.float32, _floats), _multiply_add)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Neither may hold a NaN."""
    return _lowered(_floats(_floats, _floats), _larger)


@intrinsic
def no_shorts(_: Any) -> Any:
    return _lowered(_shorts(), lambda _: _SHORTS(None))


@intrinsic
def add_shorts(_: Any, total: Any, weight: Any, array: Any, row: Any) -> Any:
    """Add a whole multiple of a row of twice `LANES` int16, modulo 2¹⁶."""

    def emit(builder: Any, total: Any, weight: Any, data: Any, row: Any) -> Any:
        multiple = builder.mul(_splat(builder, weight, _SHORTS), _load(builder, data, row, _SHORTS))
        return builder.add(total, multiple)

    return _lowered(_shorts(_shorts, types.int16, array, types.int64), emit)


@intrinsic
def load_short_half(_: Any, array: Any, half: Any) -> Any:
    """`LANES` int16 as floats."""

    def emit(builder: Any, data: Any, half: Any) -> Any:
        return builder.sitofp(
            _load(builder, data, half, ir.VectorType(ir.IntType(16), LANES)), _FLOATS
        )

    return _lowered(_floats(array, types.int64), emit)


@intrinsic
def no_counts(_: Any) -> Any:
    return _lowered(_counts(), lambda _: _COUNTS(None))


@intrinsic
def count_overlap(_: Any, counts: Any, array: Any, row: Any, value: Any) -> Any:
    """Add 1 where the row is non-zero, and 1 more where it equals `value`."""

    def emit(builder: Any, counts: Any, data: Any, row: Any, value: Any) -> Any:
        entries = _load(builder, data, row, _COUNTS)
        for operator, other in (("!=", _COUNTS(None)), ("==", _splat(builder, value, _COUNTS))):
            holds = builder.icmp_signed(operator, entries, other)
            counts = builder.add(counts, builder.zext(holds, _COUNTS))
        return counts

    return _lowered(_counts(_counts, array, types.int64, types.int8), emit)


@intrinsic
def unequal_bits(_: Any, array: Any, word: Any, other_word: Any) -> Any:
    """One bit for each of `WORD` bytes that differs between two words of an int8 array."""

    def emit(builder: Any, data: Any, word: Any, other_word: Any) -> Any:
        a, b = (_load(builder, data, index, _BYTES) for index in (word, other_word))
        return builder.bitcast(builder.icmp_signed("!=", a, b), ir.IntType(WORD))

    return _lowered(types.int64(array, types.int64, types.int64), emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return _lowered(types.int64(types.int64), lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))
