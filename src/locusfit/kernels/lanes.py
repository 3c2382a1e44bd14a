"""Portable vector types for Numba. LLVM lowers them to AVX-512, AVX2 or NEON registers.

Arrays passed here are C-contiguous, and their rows are one vector wide: `LANES` float32, or as
many bytes of another type.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64  # permutations that travel together; wider rows leave the first-level cache too soon
SLOTS = 2 * LANES  # earlier vectors that one variant is compared with at once, as int16
WORD = 64

_SHORT = ir.IntType(16)
_BYTES = ir.VectorType(ir.IntType(8), WORD)


class _Vector(types.Type):
    def __init__(self, dtype: Any, element: ir.Type) -> None:
        self.dtype, self.layout = dtype, ir.VectorType(element, 32 * LANES // dtype.bitwidth)
        super().__init__(f"lanes of {dtype}")


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.layout))
_floats, _shorts = _Vector(types.float32, ir.FloatType()), _Vector(types.int16, _SHORT)
_VECTORS = {x.dtype: x for x in (_floats, _shorts, _Vector(types.float64, ir.DoubleType()))}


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


def _load(builder: Any, data: Any, row: Any, layout: ir.VectorType) -> Any:
    return builder.load(_address(builder, data, row, layout), align=1, typ=layout)


def _splat(builder: Any, value: Any, layout: ir.VectorType) -> Any:
    first = builder.insert_element(layout(None), value, ir.IntType(32)(0))
    everywhere = ir.VectorType(ir.IntType(32), layout.count)(None)
    return builder.shuffle_vector(first, layout(None), everywhere)


def _call(builder: Any, name: str, *arguments: Any, returns: Any = None, **options: Any) -> Any:
    """One of LLVM's own functions, for the vector type of its first argument."""
    layout = arguments[0].type
    kind = ir.FunctionType(returns or layout, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{layout.count}{layout.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, arguments, **options)


def _high_half(builder: Any, widen: Any, vector: Any, factor: Any) -> Any:
    wide = ir.VectorType(ir.IntType(32), vector.type.count)
    factors = _splat(builder, factor, vector.type)
    product = builder.mul(widen(vector, wide), widen(factors, wide))
    return builder.trunc(builder.lshr(product, wide([16] * wide.count)), vector.type)


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return _lowered(_floats(types.float32), lambda b, value: _splat(b, value, _floats.layout))


@intrinsic
def filled_like(_: Any, array: Any, value: Any) -> Any:
    kind = _VECTORS[array.dtype]
    return _lowered(kind(array, kind.dtype), lambda b, _, value: _splat(b, value, kind.layout))


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    kind = _VECTORS[array.dtype]
    return _lowered(kind(array, types.int64), lambda b, data, row: _load(b, data, row, kind.layout))


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def emit(builder: Any, data: Any, row: Any, value: Any) -> None:
        builder.store(value, _address(builder, data, row, value.type), align=1)

    return _lowered(types.void(array, types.int64, vector), emit)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    whole = a == _shorts
    return _lowered(a(a, a), lambda builder, x, y: (builder.add if whole else builder.fadd)(x, y))


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _lowered(_floats(_floats, _floats), lambda builder, a, b: builder.fmul(a, b))


@intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    return _lowered(_floats(_floats, _floats), lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def add_scaled(_: Any, total: Any, weight: Any, vector: Any) -> Any:
    """In int16 the weight is whole, and the sum is modulo 2¹⁶."""
    whole = total == _shorts

    def emit(builder: Any, total: Any, weight: Any, vector: Any) -> Any:
        weights = _splat(builder, weight, vector.type)
        if whole:
            return builder.add(total, builder.mul(weights, vector))
        return _call(builder, "fmuladd", weights, vector, total)

    return _lowered(total(total, total.dtype, total), emit)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Floats may hold no NaN, and int16 count as unsigned."""
    # A compare and select would become a masked store, which is very slow on AMD processors.
    name, flags = ("umax", ()) if a == _shorts else ("maxnum", ("nnan", "nsz"))
    return _lowered(a(a, a), lambda builder, x, y: _call(builder, name, x, y, fastmath=flags))


@intrinsic
def fraction_of(_: Any, vector: Any, share: Any) -> Any:
    """Int16 times `share` / 2¹⁶, rounded to the nearest."""

    def emit(builder: Any, vector: Any, share: Any) -> Any:
        low = builder.mul(vector, _splat(builder, share, vector.type))
        carry = builder.lshr(low, low.type([15] * low.type.count))
        return builder.add(_high_half(builder, builder.sext, vector, share), carry)

    return _lowered(_shorts(_shorts, types.int16), emit)


@intrinsic
def scaled_size(_: Any, vector: Any, whole: Any, share: Any) -> Any:
    """Absolute values of int16, times `whole` and then `share` / 2¹⁶, all unsigned."""

    def emit(builder: Any, vector: Any, whole: Any, share: Any) -> Any:
        size = _call(builder, "abs", vector, ir.IntType(1)(0))
        size = builder.mul(size, _splat(builder, whole, vector.type))
        return _high_half(builder, builder.zext, size, share)

    return _lowered(_shorts(_shorts, types.uint16, types.uint16), emit)


@intrinsic
def count_unequal(_: Any, counts: Any, lows: Any, highs: Any, low: Any, high: Any) -> Any:
    """Add the number of two-bit codes that differ. A code's bits lie in two words."""

    def emit(builder: Any, counts: Any, lows: Any, highs: Any, low: Any, high: Any) -> Any:
        first = builder.xor(lows, _splat(builder, low, lows.type))
        second = builder.xor(highs, _splat(builder, high, highs.type))
        return builder.add(counts, _call(builder, "ctpop", builder.or_(first, second)))

    return _lowered(_shorts(_shorts, _shorts, _shorts, types.int16, types.int16), emit)


@intrinsic
def least(_: Any, counts: Any) -> Any:
    """The smallest unsigned count times `SLOTS`, plus the first lane that has it."""

    def emit(builder: Any, counts: Any) -> Any:
        smallest, long = (
            _call(builder, "vector.reduce.umin", counts, returns=_SHORT),
            ir.IntType(64),
        )
        there = builder.icmp_unsigned("==", counts, _splat(builder, smallest, counts.type))
        lane = builder.cttz(builder.bitcast(there, ir.IntType(SLOTS)), ir.IntType(1)(1))
        return builder.add(
            builder.mul(builder.zext(smallest, long), long(SLOTS)), builder.trunc(lane, long)
        )

    return _lowered(types.int64(_shorts), emit)


@intrinsic
def bits_above(_: Any, array: Any, first: Any, bound: Any) -> Any:
    """Which of the `WORD` int8 from entry `first` exceed the bound, as bits."""

    def emit(builder: Any, data: Any, first: Any, bound: Any) -> Any:
        entries = _load(builder, builder.gep(data, [first]), first.type(0), _BYTES)
        bounds = _splat(builder, bound, _BYTES)
        return builder.bitcast(builder.icmp_signed(">", entries, bounds), ir.IntType(WORD))

    return _lowered(types.int64(array, types.int64, types.int8), emit)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return _lowered(types.int64(types.int64), lambda builder, bits: builder.ctpop(bits))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return _lowered(types.int64(types.int64), lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))
