"""What a full module tells the runtime about its names, shapes and kernels."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from morgen.runtime.aliases import Axes, Values

ROWS = "#points"  # the name of their axis
INTERFACE = 2  # raise it when `morgen.dask` or `morgen.plot` can no longer use earlier modules


class Key(NamedTuple):
    """A value that has no declared name, such as the weights of an output."""

    role: Literal["weights", "sigma", "length", "count", "prepared"]
    name: str = ""


class Kernel:
    """A function from the mathematics of a module, and the keys of the values that it takes."""

    compiled = False

    def __init__(self, function: Any, *keys: Any, exposes: Any = (), by_row: Any = ()) -> None:
        self.function, self.keys = function, keys
        self.lengths = [key for key in keys if isinstance(key, Key) and key.role == "length"]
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
    kernels: dict[str, Any]
    temporaries: dict[tuple[str, ...], int]  # how many arrays of each shape a row needs
    features: Axes = {}  # those that vary by row have `ROWS` as their first axis
    constants: Axes = {}
    implicit: tuple[str, ...] = ()  # the outputs that have no data, for which zeros stand in
    labels: dict[str, str] = {}  # the axis along which each column of labels selects
    read_constants: Any = None  # from those of a call to all, if there are any
    read_labels: Any = None  # from columns of labels to their codes and levels, if there are any
    locate_labels: Any = None  # from the levels to the positions of the model's quoted labels
    sizes: dict[str, int] = {}  # unless an array says otherwise
    exact_sizes: dict[str, int] = {}
    least_sizes: dict[str, int] = {}
    by_row: Any = None  # checks the weights, if the cost is no sum over entries
    takes_sigma: bool = True
    compiled: bool = False  # whether the target is Numba
    costly: bool = False  # whether NumPy takes a function such as exp of each row
    interface: int = INTERFACE
