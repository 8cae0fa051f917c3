"""What Numba's Python cannot say, in LLVM's instructions.

Each of these takes the types of its arguments, and returns a signature and what emits the code.
Under Numba, `emit_name` takes the place of the plain function `name`.
"""

import importlib
from typing import Any

from morgen.runtime.compiled.tiles import PATCH_POINTS, PATCH_ROWS


def llvm() -> Any:
    return importlib.import_module("llvmlite.ir")


def emit_horner(typing: Any, coefficients: Any, u: Any) -> Any:
    """Unrolled, since a loop would keep its caller scalar, and in two chains that run at once."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def polynomial(terms: list[Any], variable: Any) -> Any:
            value = terms[0]
            for term in terms[1:]:
                product = builder.fmul(value, variable, flags=["contract"])
                value = builder.fadd(product, term, flags=["contract"])
            return value

        terms = [builder.extract_value(args[0], at) for at in range(len(coefficients))]
        square, first = builder.fmul(args[1], args[1]), len(terms) % 2
        odd, even = polynomial(terms[first::2], square), polynomial(terms[1 - first :: 2], square)
        return polynomial([odd, even], args[1])

    return coefficients.dtype(coefficients, coefficients.dtype), emit


def emit_fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, args: builder.fma(*args)


def emit_call_address(typing: Any, address: Any, arrays: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], at) for at in range(len(arrays))]
        form = llvm().FunctionType(args[0].type, [each.type for each in values])
        return builder.call(builder.inttoptr(args[0], form.as_pointer()), values)

    return address(address, arrays), emit


def emit_uncounted(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), emit


def emit_prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        hint, pointer = llvm().IntType(32), llvm().IntType(8).as_pointer()
        form = llvm().FunctionType(llvm().VoidType(), [pointer, hint, hint, hint])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], form)
        for_reading, second_level, as_data = hint(0), hint(2), hint(1)
        builder.call(
            function, [builder.inttoptr(args[0], pointer), for_reading, second_level, as_data]
        )
        return args[0]

    return address(address), emit


def emit_copy_patch(typing: Any, rows: Any, source: Any, row: Any, to: Any, start: Any) -> Any:
    """A vector is loaded for each point and stored for each row. LLVM finds the shuffles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, number = args[2].type, llvm().DoubleType()

        def pointer(which: int, place: tuple[int, int], length: int) -> Any:
            array = context.make_array(signature.args[which])(context, builder, args[which])
            address = builder.ptrtoint(array.data, whole)
            for axis, first in enumerate((args[2], args[3 + which])):
                index = builder.add(first, whole(place[axis]))
                stride = builder.extract_value(array.strides, axis)
                address = builder.add(address, builder.mul(index, stride))
            return builder.inttoptr(address, llvm().VectorType(number, length).as_pointer())

        points = [
            builder.load(pointer(1, (0, p), PATCH_ROWS), align=1) for p in range(PATCH_POINTS)
        ]
        for i in range(PATCH_ROWS):
            vector = llvm().VectorType(number, PATCH_POINTS)(None)
            for p, point in enumerate(points):
                entry = builder.extract_element(point, whole(i))
                vector = builder.insert_element(vector, entry, whole(p))
            builder.store(vector, pointer(0, (i, 0), PATCH_POINTS), align=8)
        return args[2]

    return row(rows, source, row, to, start), emit


EMITTERS = (
    emit_horner,
    emit_fused,
    emit_call_address,
    emit_uncounted,
    emit_prefetch,
    emit_copy_patch,
)
