"""Names for types."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Values = dict[Any, Any]  # arrays and numbers, by name
Shapes = dict[str, tuple[int, ...]]
Axes = dict[str, tuple[str, ...]]  # by name, the axes apart from the rows
