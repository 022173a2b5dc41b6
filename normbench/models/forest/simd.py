"""Vectors of numbers as a numba type, for kernels that process many taxa at once.

Operators work lane by lane, and a scalar is broadcast to every lane. LLVM lowers them to the
CPU's SIMD instructions. These functions run only inside kernels, and their `lanes` must be a
compile-time constant.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from normbench.compiled import compile_kernel

MAX_LANES = 32
REGISTER_BYTES = 32

intrinsic: Any = extending.intrinsic(prefer_literal=True)
# These allocate nothing, so numba need not count references to arrays.
internal_kernel = compile_kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
inline_kernel = compile_kernel(
    _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class Vector(types.Type):
    def __init__(self, scalar: Any, lanes: int) -> None:
        self.scalar, self.lanes = scalar, lanes
        super().__init__(name=f"Vector({scalar}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        scalar = manager.lookup(vector.scalar).get_value_type()
        super().__init__(manager, vector, ir.VectorType(scalar, vector.lanes))


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _broadcast_scalar(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: Vector
) -> Any:
    if isinstance(value_type, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector_type.scalar)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    indices = ir.VectorType(ir.IntType(32), vector_type.lanes)(None)
    return builder.shuffle_vector(first, empty, indices)


def _make_constant(array: Any, lanes: int) -> Any:
    return types.literal(lanes)(array), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def get_register_lanes(_: Any, array: Any) -> Any:
    """The number of `array`'s elements in one register, as a compile-time constant."""
    return _make_constant(array, 8 * REGISTER_BYTES // array.dtype.bitwidth)


@intrinsic
def get_block_lanes(_: Any, array: Any) -> Any:
    """The lanes for adjacent taxa. Long tables have wider keys, and would outgrow the cache."""
    bit_count = array.dtype.bitwidth
    return _make_constant(array, MAX_LANES if bit_count == 16 else 8 * REGISTER_BYTES // bit_count)


@intrinsic
def load_vector(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Load `lanes` elements from the flat index `offset`. Bounds are not checked."""
    result = Vector(array.dtype, lanes.literal_value)

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, array, *arguments[:2])
        pointer = builder.bitcast(pointer, context.get_value_type(result).as_pointer())
        return builder.load(pointer, align=1)

    return result(array, types.intp, lanes), generate_code


@intrinsic
def gather_vector(_: Any, array: Any, base: Any, offsets: Any) -> Any:
    """Load the elements at the flat indices `base` + `offsets`. Bounds are not checked."""
    result = Vector(array.dtype, offsets.lanes)

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, array, *arguments[:2])
        vector = ir.Constant(context.get_value_type(result), ir.Undefined)
        for lane in map(ir.IntType(32), range(result.lanes)):
            element = builder.gep(pointer, [builder.extract_element(arguments[2], lane)])
            vector = builder.insert_element(vector, builder.load(element), lane)
        return vector

    return result(array, types.intp, offsets), generate_code


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, array, *arguments[:2])
        pointer = builder.bitcast(pointer, arguments[2].type.as_pointer())
        builder.store(arguments[2], pointer, align=1)

    if array.dtype == vector.scalar:
        return types.void(array, types.intp, vector), generate_code


@intrinsic
def make_zeros(_: Any, array: Any, lanes: Any) -> Any:
    """A vector of `array`'s dtype."""
    result = Vector(array.dtype, lanes.literal_value)
    return result(array, lanes), lambda context, *_: context.get_value_type(result)(None)


@intrinsic
def to_floats(_: Any, vector: Any) -> Any:
    """Convert a vector of signed integers to single precision."""
    result = Vector(types.float32, vector.lanes)

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(result))

    return result(vector), generate_code


@intrinsic
def convert_vector(_: Any, vector: Any, array: Any) -> Any:
    """Convert a vector of non-negative integers to `array`'s dtype, which is no narrower."""
    result = Vector(array.dtype, vector.lanes)

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.zext(arguments[0], context.get_value_type(result))

    return result(vector, array), generate_code


@intrinsic
def select_lanes(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        otherwise = _broadcast_scalar(context, builder, arguments[2], if_false, if_true)
        return builder.select(arguments[0], arguments[1], otherwise)

    return if_true(mask, if_true, if_false), generate_code


@intrinsic
def count_true_lanes(_: Any, mask: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.lanes))
        return builder.zext(builder.ctpop(bits), context.get_value_type(types.intp))

    return types.intp(mask), generate_code


@inline_kernel
def has_true_lane(mask: Any) -> bool:
    return count_true_lanes(mask) != 0


def _define_operator(operation: Callable[..., Any], instruction: Any) -> None:
    """`instruction` takes the builder and two vectors; for a comparison it is the symbol."""

    @intrinsic
    def apply_operator(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            operands = arguments[0], _broadcast_scalar(context, builder, arguments[1], right, left)
            if callable(instruction):
                return instruction(builder, *operands)
            if isinstance(left.scalar, types.Float):
                return builder.fcmp_ordered(instruction, *operands)
            compare = builder.icmp_signed if left.scalar.signed else builder.icmp_unsigned
            return compare(instruction, *operands)

        result = left if callable(instruction) else Vector(types.boolean, left.lanes)
        return result(left, right), generate_code

    @overload(operation, jit_options={"forceinline": True})
    def _overload_lanewise(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (
            (lambda left, right: apply_operator(left, right)) if isinstance(left, Vector) else None
        )


# Arithmetic is for floats; bits are for integers and masks.
_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.lshift, ir.IRBuilder.shl)
_define_operator(operator.gt, ">")
_define_operator(operator.eq, "==")
