"""SIMD vectors for numba kernels whose accumulators must stay in the processor's registers.

LLVM's automatic vectorizer handles one loop at a time, and keeps partial results in memory. With
these intrinsics a kernel works on LANE_COUNT values at once, and LLVM splits each vector into the
registers that the processor has. Every lane gets the same operations, so a cell's result does not
depend on its position in a tile.

`load` and `store` take a flat index into a C-contiguous array of any shape, and check no bounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .jit import compile_inline

LANE_COUNT = 16
# The rows that `multiply_panel` computes at once. Each row needs two AVX2 registers as
# accumulators, so 6 rows use 12 of the 16.
PANEL_ROWS = 6


class VectorType(types.Type):
    """The numba type of LANE_COUNT values of float32, int32 or boolean."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype} x {LANE_COUNT})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, LANE_COUNT))


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Return the LLVM pointer to the vector that starts at the flat `index` of `array`."""
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = context.get_value_type(VectorType(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector_type.as_pointer())


def _call_llvm_function(name: str) -> Callable[..., Any]:
    """Return a code generator that calls the LLVM intrinsic `name` on vectors of float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(arguments[0].type, [value.type for value in arguments])
        full_name = f"llvm.{name}.v{LANE_COUNT}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
        return builder.call(function, arguments)

    return generate


def _emit_instruction(name: str, *options: str) -> Callable[..., Any]:
    """Return a code generator that calls the method `name` of llvmlite's `IRBuilder`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, name)(*options, *arguments)

    return generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return the LANE_COUNT values of `array` from `index`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, *arguments), align=4)

    return VectorType(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to `array` from `index`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, VectorType(array.dtype)), generate


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Return a vector with the number `value` in every lane, as float32 or int32."""
    dtype = types.float32 if isinstance(value, types.Float) else types.int32

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        undefined = context.get_value_type(signature.return_type)(ir.Undefined)
        first_lane = builder.insert_element(undefined, arguments[0], ir.IntType(32)(0))
        # A shuffle mask of all zeros copies lane 0 to every lane.
        lane_indices = ir.VectorType(ir.IntType(32), LANE_COUNT)(None)
        return builder.shuffle_vector(first_lane, undefined, lane_indices)

    return VectorType(dtype)(dtype), generate


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _emit_instruction("fadd")


@intrinsic
def subtract(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _emit_instruction("fsub")


@intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _emit_instruction("fmul")


@intrinsic
def divide(_: Any, left: Any, right: Any) -> Any:
    return left(left, left), _emit_instruction("fdiv")


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend`, as one instruction where the processor has it."""
    return left(left, left, left), _call_llvm_function("fmuladd")


@intrinsic
def compute_square_root(_: Any, vector: Any) -> Any:
    return vector(vector), _call_llvm_function("sqrt")


@intrinsic
def compute_absolute_value(_: Any, vector: Any) -> Any:
    return vector(vector), _call_llvm_function("fabs")


@intrinsic
def is_greater(_: Any, left: Any, right: Any) -> Any:
    """Compare two vectors of float32. A lane with NaN gives false."""
    return VectorType(types.boolean)(left, left), _emit_instruction("fcmp_ordered", ">")


@intrinsic
def is_equal(_: Any, left: Any, right: Any) -> Any:
    """Compare two vectors of int32."""
    return VectorType(types.boolean)(left, left), _emit_instruction("icmp_signed", "==")


@intrinsic
def select(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is true, and `if_false` in the others."""
    return if_true(mask, if_true, if_true), _emit_instruction("select")


@intrinsic
def increment_where(_: Any, mask: Any, vector: Any) -> Any:
    """Return the int32 `vector` plus 1 in the lanes where `mask` is true."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(arguments[1], builder.sext(arguments[0], arguments[1].type))

    return vector(mask, vector), generate


@compile_inline
def multiply_panel(weights: Any, inputs: Any, input_start: int, out: Any, out_start: int) -> None:
    """Multiply `weights` by LANE_COUNT columns of `inputs` (input, column), into columns of `out`.

    `weights` is the result of `pack_weights`, and `out` needs a row for each of its padded rows.
    The columns start at `input_start` and at `out_start`.
    """
    input_stride = inputs.shape[1]
    for panel in range(len(weights)):
        sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = broadcast(0.0)
        for index in range(weights.shape[1]):
            values = load(inputs, index * input_stride + input_start)
            sum_0 = multiply_add(broadcast(weights[panel, index, 0]), values, sum_0)
            sum_1 = multiply_add(broadcast(weights[panel, index, 1]), values, sum_1)
            sum_2 = multiply_add(broadcast(weights[panel, index, 2]), values, sum_2)
            sum_3 = multiply_add(broadcast(weights[panel, index, 3]), values, sum_3)
            sum_4 = multiply_add(broadcast(weights[panel, index, 4]), values, sum_4)
            sum_5 = multiply_add(broadcast(weights[panel, index, 5]), values, sum_5)
        store_panel(out, panel, out_start, (sum_0, sum_1, sum_2, sum_3, sum_4, sum_5))


@compile_inline
def store_panel(out: np.ndarray, panel: int, first_column: int, vectors: tuple) -> None:
    """Write PANEL_ROWS `vectors` to consecutive rows of `out`, from row `panel * PANEL_ROWS`."""
    for row in range(PANEL_ROWS):
        store(out, (panel * PANEL_ROWS + row) * out.shape[1] + first_column, vectors[row])


def pack_weights(weights: np.ndarray) -> np.ndarray:
    """Return `weights` (output, input) as float32 (panel, input, PANEL_ROWS), padded with zeros."""
    padded = np.zeros((pad_row_count(len(weights)), weights.shape[1]), np.float32)
    padded[: len(weights)] = weights
    return np.ascontiguousarray(padded.reshape(-1, PANEL_ROWS, weights.shape[1]).swapaxes(1, 2))


def pad_row_count(row_count: int) -> int:
    """Round `row_count` up to a multiple of PANEL_ROWS."""
    return row_count + -row_count % PANEL_ROWS


def allocate_aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Return zeros of a 4-byte `dtype` that start on a cache line, so that no vector spans two."""
    size = math.prod(shape)
    buffer = np.zeros(size + LANE_COUNT, dtype)
    start = -buffer.ctypes.data % (4 * LANE_COUNT) // 4
    return buffer[start : start + size].reshape(shape)
