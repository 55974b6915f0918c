"""A 64-byte vector of floats for kernels, with +, -, *, / and a few functions.

numba does not vectorise short loops over classes, so the kernels say what they mean in vectors.
These are plain LLVM vectors, which LLVM maps to whatever registers the processor has.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mrlr_cvx.kernels.alignment import VECTOR_BYTES

Vector = Any  # How kernels annotate a value of VectorType.
DOUBLES = VECTOR_BYTES // 8

TILE = VECTOR_BYTES // 4  # Rows are padded to a multiple of this.
# The registers hold so many vectors, beside those that pass through.
_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
HELD = 16 if "+avx512f" in _FEATURES else 6

_INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(VectorType)(_VectorModel)


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` maps argument types to a signature and a function that emits LLVM."""
    compiled: Callable[..., Any] = intrinsic(definition)
    return compiled


def address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    # Most loops are over a few vectors. LLVM takes long to unroll them, and gains nothing by it.
    if not hasattr(builder.function, "holds_registers"):
        builder.function.attributes.add("optsize")
    view = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, view, index, wraparound=False)


def shuffled(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    """These lanes of the two vectors, laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(order))(order))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return shuffled(builder, first, empty, [0] * vector.lanes)


def _read(array: Any, vector: VectorType) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), vector.lanes)
        pointer = builder.bitcast(address(context, builder, array, *args), stored.as_pointer())
        value = builder.load(pointer, align=4)
        same = array.dtype == vector.dtype
        return value if same else builder.fpext(value, context.get_value_type(vector))

    return vector(array, types.intp, types.intp), emit


@instruction
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + lanes(matrix)]"""
    return _read(matrix, VectorType(matrix.dtype))


@instruction
def load_doubles(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + DOUBLES], as float64."""
    return _read(matrix, VectorType(types.float64))


@instruction
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector from matrix[row, column] on, rounding it if the matrix is float32."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        stored = ir.VectorType(context.get_value_type(matrix.dtype), vector.lanes)
        value = args[3] if matrix.dtype == vector.dtype else builder.fptrunc(args[3], stored)
        pointer = address(context, builder, matrix, *args[:3])
        builder.store(value, builder.bitcast(pointer, stored.as_pointer()), align=4)

    return types.none(matrix, types.intp, types.intp, vector), emit


@instruction
def at(_: Any, array: Any, index: Any) -> Any:
    """array[index] for an index tuple, without the test for negative indices."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        position = cgutils.unpack_tuple(builder, args[1])
        return builder.load(address(context, builder, array, args[0], *position))

    return array.dtype(array, types.UniTuple(types.intp, array.ndim)), emit


@instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching array[index] into the cache. An index past the end is harmless."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        position = cgutils.unpack_tuple(builder, args[1])
        pointer = address(context, builder, array, args[0], *position)
        read, level_two, data = _INT32(0), _INT32(2), _INT32(1)
        operands = [builder.bitcast(pointer, cgutils.voidptr_t), read, level_two, data]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), operands)

    return types.none(array, types.UniTuple(types.intp, array.ndim)), emit


@instruction
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's entries a vector holds."""
    count = VectorType(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@instruction
def zero(_: Any, array: Any) -> Any:
    """A vector of zeros in the array's precision."""
    vector = VectorType(array.dtype)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@instruction
def registers(_: Any, like: Any) -> Any:
    """Room for TILE values of the same type. Unrolled loops keep them in registers."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.holds_registers = True
        builder.function.attributes.discard("optsize")
        return cgutils.alloca_once(builder, context.get_value_type(like), size=TILE)

    return types.CPointer(like)(like), emit


def _call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _lanewise(function: Callable[..., Any], combine: Callable[[Any, Any, Any], Any]) -> None:
    """Give a function its meaning on two vectors, or on a vector and a scalar."""

    def result_type(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, VectorType)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, operands = signature.return_type, zip(args, signature.args, strict=True)
        return combine(builder, *(_broadcast(context, builder, *each, vector) for each in operands))

    type_callable(function)(lambda _: result_type)
    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *kinds)(emit)


def _define_operator(opcode: str, *operators: Any) -> None:
    for each in operators:
        # "contract" allows fused multiply-adds and nothing else: NaN and inf keep their meaning.
        _lanewise(each, lambda builder, a, b: getattr(builder, opcode)(a, b, flags=["contract"]))


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def maximum(left: Vector, right: Vector) -> Vector:
    raise TypeError("Only kernels can call maximum.")


def indicator(left: Vector, right: Vector) -> Vector:
    """1 where they are equal, and 0 elsewhere."""
    raise TypeError("Only kernels can call indicator.")


_lanewise(maximum, _larger)
_lanewise(indicator, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("==", a, b), a.type))


@instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, by folding the vector in half repeatedly."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = args[0]
        while value.type.count > 1:
            halves = np.arange(value.type.count).reshape(2, -1).tolist()
            value = builder.fadd(*(shuffled(builder, value, value, half) for half in halves))
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


def _bit_layout(context: Any, vector: VectorType) -> tuple[Any, Any, Any]:
    """The integer vector type of the same size, the mantissa's length m, and 2ᵐ + the bias.

    The last bits of n + 2ᵐ + bias are the exponent bits of 2ⁿ. Only AVX-512 can convert a vector of
    float64 to integers, but any processor can add.
    """
    info = np.finfo(vector.dtype.name)
    bits = ir.VectorType(ir.IntType(info.bits), vector.lanes)
    whole = context.get_value_type(vector)([2.0**info.nmant + info.maxexp - 1] * vector.lanes)
    return bits, bits([int(info.nmant)] * vector.lanes), whole


@instruction
def power_of_two(_: Any, vector: Any) -> Any:
    """2ⁿ for whole numbers n, written straight into the exponent bits."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits, mantissa, whole = _bit_layout(context, vector)
        biased = builder.bitcast(builder.fadd(args[0], whole), bits)
        return builder.bitcast(builder.shl(biased, mantissa), args[0].type)

    return vector(vector), emit


@instruction
def binary_exponent(_: Any, vector: Any) -> Any:
    """⌊log₂ x⌋ for positive, normal x."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits, mantissa, whole = _bit_layout(context, vector)
        biased = builder.lshr(builder.bitcast(args[0], bits), mantissa)
        high = builder.shl(builder.lshr(builder.bitcast(whole, bits), mantissa), mantissa)
        return builder.fsub(builder.bitcast(builder.or_(biased, high), args[0].type), whole)

    return vector(vector), emit


@instruction
def nearest_integer(_: Any, vector: Any) -> Any:
    name = f"llvm.rint.v{vector.lanes}f{vector.dtype.bitwidth}"
    return vector(vector), lambda _, builder, __, args: _call(builder, name, args[0].type, [*args])
