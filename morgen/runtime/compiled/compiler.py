"""Compile a kernel's loops with Numba, when it is first called."""

import dis
import functools
import hashlib
import importlib
import inspect
import pickle
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from morgen.runtime.aliases import Array
from morgen.runtime.compiled.intrinsics import EMITTERS
from morgen.runtime.compiled.scalars import (
    scalar_chain,
    scalar_exp,
    scalar_expm1,
    scalar_heaviside,
    scalar_log,
    scalar_log1p,
    scalar_logaddexp,
    scalar_power,
    scalar_tanh,
    scalar_where,
)
from morgen.runtime.evaluation.repeats import NUMPY_ONE

UNCOMPILED: dict[int, Any] = {}  # functions by what stands in for their address


def import_numba() -> Any:
    try:
        return importlib.import_module("numba")
    except ImportError as error:
        raise ImportError(
            f"This module was generated for Numba, which cannot be imported ({error}). "
            "Install it with `pip install numba`, or generate for the target 'numpy'."
        ) from error


def for_numba(function: Any, numpy: Any) -> Any:
    """A copy that calls only compiled functions, with `numpy` in the place of `np`."""
    code, scope = function.__code__, function.__globals__
    used = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    names = {name: scope[name] for name in used & scope.keys()} | {"np": numpy}
    for name, value in [*names.items()]:
        if isinstance(value, types.FunctionType):
            names[name] = jitted_helper(value, numpy)
        elif is_record(value) and (methods := compiled_methods(value, numpy)):
            names |= {f"{name}.{key}": method for key, method in methods.items()}
    # Numba's cache knows code by its name, and imports its module. This file may be imported
    # under any name or none, so the function takes a name from its content instead.
    copy = types.FunctionType(code, names | {"__name__": "builtins"}, None, function.__defaults__)
    called = [getattr(names[name], "__qualname__", "") for name in sorted(names)]
    content = repr((code.co_code, code.co_consts, code.co_names, called)).encode()
    copy.__qualname__ += f"_{hashlib.sha256(content).hexdigest()[:12]}"
    return copy


def is_record(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, tuple)


@functools.cache
def compiled_methods(record: Any, numpy: Any) -> dict[str, Any]:
    """Let compiled code call the methods of a NamedTuple, by Numba's `overload_method`."""
    numba, defined = import_numba(), vars(record).items()
    own = {name: f for name, f in defined if isinstance(f, types.FunctionType) and name[0] != "_"}
    record.compiled = {name: for_numba(method, numpy) for name, method in own.items()}
    for name in own:

        def choose(self: Any, *arguments: Any, name: str = name) -> Any:
            return getattr(self.instance_class, "compiled", {}).get(name)

        vars(choose)["__signature__"] = inspect.signature(record.compiled[name])
        options = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}
        numba.extending.overload_method(numba.types.NamedTuple, name, jit_options=options)(choose)
    return dict(record.compiled)


@functools.cache
def jitted_helper(function: Any, numpy: Any) -> Any:
    for emitter in EMITTERS:
        if emitter.__name__ == f"emit_{function.__name__}":
            return import_numba().extending.intrinsic(emitter)
    if function.__name__ == "chain":
        function = scalar_chain
    # No flag here lets the compiler assume that a value is finite.
    freedoms = {"contract", "reassoc"} if function.__name__ == "accumulate" else {"contract"}
    # All but functions of arrays are inlined, so that loops vectorise.
    on_arrays = Array in function.__annotations__.values()
    options = {"error_model": "numpy", "fastmath": freedoms, "forceinline": not on_arrays}
    return import_numba().njit(**options, no_cpython_wrapper=True)(for_numba(function, numpy))


@functools.cache
def scalar_numpy() -> Any:
    """NumPy, with functions that suit a loop over numbers."""
    module = types.ModuleType("numpy")
    vars(module).update(vars(np))
    for function in (
        scalar_exp, scalar_tanh, scalar_log, scalar_log1p, scalar_logaddexp, scalar_where,
        scalar_heaviside, scalar_power, scalar_expm1,
    ):  # fmt: skip
        setattr(module, function.__name__.removeprefix("scalar_"), jitted_helper(function, np))
    return module


def uncompiled(function: Any) -> Any:
    """For NUMBA_DISABLE_JIT: the loops as Python, with NumPy's numbers so that nothing raises."""

    def run(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*(NUMPY_ONE * a if type(a) is float else a for a in arguments))

    vars(run)["address"] = id(run)
    UNCOMPILED[id(run)] = run
    return run


def cached_if_possible(compiler: Any, function: Any) -> Any:
    if (numba := import_numba()).config.DISABLE_JIT:
        return uncompiled(function)
    function = for_numba(function, scalar_numpy())
    try:
        try:
            return compiler(error_model="numpy", cache=True)(function)
        except (EOFError, ValueError, pickle.UnpicklingError):  # a file of the cache is damaged
            numba.njit(cache=True)(function).recompile()  # with nothing to compile, it empties that
            return compiler(error_model="numpy", cache=True)(function)
    except (RuntimeError, OSError):  # there is no folder that it may write to, or no room in it
        return compiler(error_model="numpy")(function)


@functools.cache
def compile_loops(function: Callable[..., Any], kinds: str) -> Any:
    """`kinds` has a word for each argument: f or i (or if contiguous, c or n), then its rank."""
    numba = import_numba()
    signature = []
    for word in kinds.split():
        number, rank = numba.intp if word[0] in "in" else numba.float64, int(word[1:])
        # Every array converts to a read-only one with any strides, so one compilation serves all.
        form = ("C", True) if word[0] in "cn" else ("A", False)
        array = numba.types.Array(number, rank, form[0], readonly=True, aligned=form[1])
        signature.append(array if rank else number)
    compiler = functools.partial(numba.njit, [tuple(signature)], nogil=True)
    return cached_if_possible(compiler, function)


def of_kind(value: Any, kind: str) -> Any:
    return np.array(value, float if kind[0] == "f" else np.intp, ndmin=int(kind[1:]))[()]


def call_compiled(function: Any, kinds: str, *arguments: Any) -> list[Any]:
    """The results of a kernel that is written as loops."""
    try:
        results = compile_loops(function, kinds)(*arguments)
    except TypeError:  # NumPy takes more than Numba does, such as a 0-d array for a number
        results = compile_loops(function, kinds)(*map(of_kind, arguments, kinds.split()))
    return [NUMPY_ONE * each if type(each) is float else each for each in results]
