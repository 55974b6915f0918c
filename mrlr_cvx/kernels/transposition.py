"""Transposing part of a matrix, four rows and columns at a time."""

from typing import Any

from llvmlite import ir
from numba import types

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.compilation import inline
from mrlr_cvx.kernels.vectors import address, instruction, shuffled


@instruction
def _transpose_square(_: Any, source: Any, corner: Any, target: Any, its_corner: Any) -> Any:
    """Each corner is the (row, column) of a square of 4 × 4 entries."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        four = ir.VectorType(context.get_value_type(source.dtype), 4)

        def rows(kind: Any, array: Any, corner: Any) -> list[Any]:
            top, left = (builder.extract_value(corner, axis) for axis in range(2))
            tops = (builder.add(top, top.type(row)) for row in range(4))
            starts = (address(context, builder, kind, array, row, left) for row in tops)
            return [builder.bitcast(start, four.as_pointer()) for start in starts]

        a, b, c, d = (builder.load(row, align=4) for row in rows(source, *args[:2]))
        for _ in range(2):  # Dealing two rows out in turn, twice, transposes the square.
            a, b, c, d = (
                shuffled(builder, *pair, order)
                for pair in ((a, c), (b, d))
                for order in ([0, 4, 1, 5], [2, 6, 3, 7])
            )
        for value, row in zip((a, b, c, d), rows(target, *args[2:]), strict=True):
            builder.store(value, row, align=4)

    pair = types.UniTuple(types.intp, 2)
    return types.none(source, pair, target, pair), emit


@inline
def transpose(source: Floats, left: int, height: int, width: int, target: Floats, to: int) -> None:
    """target[:width, to : to + height] = source[:height, left : left + width]ᵀ"""
    for i in range(0, height, 4):
        for j in range(0, width, 4):
            _transpose_square(source, (i, left + j), target, (j, to + i))
