"""`WIDTH` numbers that compiled code treats as one, in the processor's vector registers.

Left to itself, the compiler keeps such running sums in memory. Lanes take + − * / with each other
and with numbers. They are read from matrices in C order, whose rows must be long enough.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from varqtl.jit import instruction

WIDTH = 32
TRANSPOSED = 8  # the rows that `transpose` takes at once
_CACHE_LINE = 64
_INT32, _INTP = ir.IntType(32), ir.IntType(np.iinfo(np.intp).bits)


def padded(n: int) -> int:
    """Round a length up to whole lanes."""
    return -(-n // WIDTH) * WIDTH


def matrix(rows: int, columns: int, dtype: type = np.float32) -> Any:
    """Return a matrix that begins at a cache line, so that no load straddles two. It is unset."""
    size = rows * columns * np.dtype(dtype).itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    return room[start : start + size].view(dtype).reshape(rows, columns)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _pick(builder: Any, first: Any, second: Any, places: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(places)), list(places))
    return builder.shuffle_vector(first, second, mask)


def _spread(context: Any, builder: Any, value: Any, given: Any, lanes: _Lanes) -> Any:
    """Return a number, or lanes of at least that precision, as `lanes`."""
    vector = context.get_value_type(lanes)
    if isinstance(given, _Lanes):
        return builder.fptrunc(value, vector)
    number = context.cast(builder, value, given, lanes.dtype)
    one = builder.insert_element(vector(None), number, _INT32(0))
    return _pick(builder, one, one, [0] * WIDTH)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    assert (kind.ndim, kind.layout) == (2, "C")
    array = context.make_array(kind)(context, builder, array)
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    return builder.gep(array.data, [offset])


def _read(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


@instruction
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return the lanes that begin at `array[row, column]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return _read(builder, _address(context, builder, array, *values), vector)

    return _Lanes(array.dtype)(array, types.intp, types.intp), generate


@instruction
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """Write lanes, or one number to all of them, from `array[row, column]` on."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        own = _spread(context, builder, values[3], value, _Lanes(array.dtype))
        _write(builder, _address(context, builder, array, *values[:3]), own)

    return types.none(array, types.intp, types.intp, value), generate


@instruction
def zeros(_: Any, like: Any) -> Any:
    """Return lanes of 0 in the precision of an array."""
    lanes = _Lanes(like.dtype)
    return lanes(like), lambda context, *_: context.get_value_type(lanes)(None)


@instruction
def total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        left, n = values[0], WIDTH
        while n := n // 2:
            halves = (_pick(builder, left, left, range(start, start + n)) for start in (0, n))
            left = builder.fadd(*halves)
        return builder.extract_element(left, _INT32(0))

    return lanes.dtype(lanes), generate


@instruction
def transpose(_: Any, source: Any, first: Any, target: Any) -> Any:
    """Copy `TRANSPOSED` rows of lanes, from the row `first` on, to those columns of `target`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        (given, start, out), index = values, _INTP
        vector, half = context.get_value_type(_Lanes(source.dtype)), TRANSPOSED // 2
        at = _address(context, builder, source, given, start, index(0))
        rows = [
            _read(builder, builder.gep(at, [index(i * WIDTH)]), vector) for i in range(2 * half)
        ]
        zips = np.arange(2 * WIDTH).reshape(2, WIDTH).T.reshape(2, WIDTH).tolist()
        for _ in range(half.bit_length()):
            rows = [_pick(builder, rows[i], rows[i + half], z) for i in range(half) for z in zips]
        for lane in range(WIDTH):
            row, place = divmod(lane * TRANSPOSED, WIDTH)
            piece = _pick(builder, rows[row], rows[row], range(place, place + TRANSPOSED))
            _write(builder, _address(context, builder, target, out, index(lane), start), piece)

    return types.none(source, types.intp, target), generate


def _define(function: Any, instruction: Any, result: Any = None) -> None:
    """Let a function take two lanes, or lanes and a number."""

    def result_type(first: Any, second: Any) -> Any:
        lanes = [each for each in (first, second) if isinstance(each, _Lanes)]
        return (result or lanes[0]) if lanes else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = next(each for each in signature.args if isinstance(each, _Lanes))
        pairs = zip(values, signature.args, strict=True)
        return instruction(builder, *(_spread(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda _: result_type)
    for pair in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *pair)(generate)


def _arithmetic(name: str) -> Any:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


for _name in ("add", "sub", "mul", "truediv"):
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), _arithmetic("f" + _name[-3:]))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
# The answer of `a > b` has a bit for each lane.
_define(
    operator.gt,
    lambda builder, a, b: builder.zext(
        builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH)), _INTP
    ),
    types.intp,
)
