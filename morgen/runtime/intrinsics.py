"""Three things that Numba's Python cannot say, in LLVM's instructions.

Each takes the types of its arguments, and returns a signature and what emits the code.
"""

import importlib
from typing import Any


def intrinsic(function: Any) -> Any:
    """A mark for `jitted_helper`."""
    function.is_intrinsic = True
    return function


@intrinsic
def unrolled_horner(typing: Any, coefficients: Any, u: Any) -> Any:
    """`horner`. As a loop, a long one would keep its caller scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.extract_value(args[0], 0)
        for at in range(1, len(coefficients)):
            product = builder.fmul(value, args[1], flags=["contract"])
            value = builder.fadd(product, builder.extract_value(args[0], at), flags=["contract"])
        return value

    return coefficients.dtype(coefficients, coefficients.dtype), emit


@intrinsic
def call_address(typing: Any, address: Any, arrays: Any) -> Any:
    """Call the compiled kernel at `address` with a tuple of arrays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], at) for at in range(len(arrays))]
        llvm = importlib.import_module("llvmlite.ir")
        form = llvm.FunctionType(args[0].type, [each.type for each in values])
        return builder.call(builder.inttoptr(args[0], form.as_pointer()), values)

    return address(address, arrays), emit


@intrinsic
def uncounted(typing: Any, array: Any) -> Any:
    """A view that does not keep `array` alive. Counting references would outlast a small fit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), emit
