"""Where the kernel of a small fit leaves its results."""

import functools
import math

import numpy as np

from morgen.runtime.layout import Layout
from morgen.runtime.spec import Array


class Workspace:
    """One flat array holds the rows and the mix of a `Small`."""

    def __init__(self, layout: Layout, points: int) -> None:
        (output,), channels = layout.outputs, layout.channels
        self.layout, self.output, self.points = layout, output, points
        self.mix_start = (output.width + channels) * points
        self.size = self.mix_start + output.width * channels
        results = [(output.width * points, (*output.shape, points))]
        for span, shape, mixed in output.spans:
            results.append((span.start * points, (*shape, points)))
            if mixed:
                results.append((self.mix_start + span.start * channels, shape + output.shape))
        self.pieces = [(slice(at, at + math.prod(shape)), shape) for at, shape in results]
        self.order = np.concatenate([place.ravel() for place in layout.places.values()])
        self.limits = np.array([[np.ones(layout.shared), layout.linear[layout.owned :]]])
        self.has_linear = bool(layout.linear[layout.owned :].any())

    def residuals(self, memory: Array) -> Array:
        """They take the place of the prediction, which is the kernel's first result."""
        piece, shape = self.pieces[0]
        return memory[piece].reshape(shape)


@functools.lru_cache(maxsize=16)
def workspace_for(layout: Layout, points: int) -> Workspace:
    return Workspace(layout, points)
