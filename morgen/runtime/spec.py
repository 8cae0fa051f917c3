"""What a generated module tells the runtime about its problem."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
Values = dict[str, Any]  # arrays and numbers, by name
Axes = dict[str, tuple[str, ...]]  # by name, the axes apart from the rows

NUMPY_ONE = np.float64(1)  # a product with it is the fastest way from float to np.float64


class Kernel:
    """A function from the top of this file, and the names of the values that it takes."""

    compiled = False

    def __init__(
        self, function: Any, *keys: str, exposes: tuple[str, ...] = (), by_row: tuple[str, ...] = ()
    ) -> None:
        self.function = function
        self.keys = keys
        self.exposes = exposes  # if one of these is not finite, then neither is the first result
        self.by_row = by_row  # vectors that it accepts with a copy for each row, too

    def __call__(self, values: Values) -> Any:
        return self.function(*map(values.__getitem__, self.keys))

    def quietly(self, arguments: Iterable[Any]) -> Any:
        """The results for `arguments`, in the order of the keys, without NumPy's warnings."""
        with np.errstate(all="ignore"):
            return self.function(*arguments)


class Spec(NamedTuple):
    """The names, shapes and kernels of the problem."""

    parameters: Axes
    inputs: Axes
    outputs: Axes
    kernels: dict[str, Kernel]
    temporaries: dict[tuple[str, ...], int]  # how many arrays of each shape a row needs
    features: Axes = {}  # those that vary by row have "#points" as their first axis
    constants: Axes = {}
    constant_values: Values = {}
    constant_ranges: dict[str, tuple[float, float]] = {}
    labels: dict[str, str] = {}  # the axis along which each column of labels selects
    sizes: dict[str, int] = {}  # unless an array says otherwise
    exact_sizes: dict[str, int] = {}
    least_sizes: dict[str, int] = {}
    separable: bool = True  # whether the cost is a sum over the entries of the outputs
    takes_sigma: bool = True
    compiled: bool = False  # whether the target is Numba
    costly: bool = False  # whether NumPy takes a function such as exp of each row
    tuned: bool = True  # whether the file carries the code that only saves time
