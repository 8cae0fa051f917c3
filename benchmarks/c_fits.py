"""Call the `fit` of a compiled header, for the benchmark and the tests."""

import ctypes
from typing import NamedTuple

import numpy as np

OK, BAD_INPUT, NOT_FINITE, STALLED, EXHAUSTED, UNDETERMINED = range(6)


class Outcome(NamedTuple):
    status: int
    params: dict
    stderr: dict
    cost: float
    iterations: int
    message: str


def fit(library, start, *data, weights=None, levels=None):
    vector, real = library.pack(start), library.real

    class Result(ctypes.Structure):
        _fields_ = [
            ("error", real * len(vector)),
            ("cost", real),
            ("iterations", ctypes.c_int),
            ("message", ctypes.c_char_p),
        ]

    result, unpack = Result(), library.interface.unpack
    weights = None if weights is None else np.array(weights, library.dtype)
    arguments = vector, len(data[0]), *library.arrays(data, levels), weights, ctypes.byref(result)
    status = library.call("fit", ctypes.c_int, *arguments)
    rest = result.cost, result.iterations, result.message.decode()
    return Outcome(status, unpack(vector), unpack(np.array(result.error)), *rest)
