"""The length of each axis, learnt from one array after another."""

from collections.abc import Iterable

from morgen.runtime.aliases import Axes, Shapes
from morgen.runtime.spec import ROWS, Spec


class Lengths:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.sizes = spec, dict(spec.exact_sizes)
        self.sources = dict.fromkeys(spec.exact_sizes, "a list in the model")

    def add(self, name: str, shape: tuple[int, ...], axes: tuple[str, ...]) -> None:
        if len(shape) != len(axes):
            raise self.mismatch(name, shape, axes)
        for axis, size in zip(axes, shape, strict=True):
            self.sources.setdefault(axis, name)
            if self.sizes.setdefault(axis, size) != size:
                raise self.mismatch(name, shape, axes)

    def mismatch(self, name: str, shape: tuple[int, ...], axes: tuple[str, ...]) -> ValueError:
        earlier = [axis for axis in axes if self.sources.get(axis, name) != name]
        symbols = {axis: "P" if axis == ROWS else axis.upper() for axis in axes}
        wanted = [str(self.sizes[axis]) if axis in earlier else symbols[axis] for axis in axes]
        expected = f"have shape ({', '.join(wanted)}{',' * (len(axes) == 1)})"
        text = f"{name} should {expected if axes else 'be one number'}, but has shape {shape}."
        for axis in dict.fromkeys(earlier):
            text += f" {symbols[axis]} = {self.sizes[axis]} comes from {self.sources[axis]}."
        turned = zip(axes, shape[::-1], strict=False)
        fits_turned = all(self.sizes[axis] == size for axis, size in turned if axis in earlier)
        text += (
            f" Did you mean its transpose, {name}.T?" * (len(shape) == len(axes) == 2) * fits_turned
        )
        text += f" For one point, pass [{name}]." * (axes == (ROWS,) and not shape)
        return ValueError(text + " Rows are points." * (ROWS in axes))

    def complete(self) -> dict[str, int]:
        """Every length that is known, with the defaults for those that no array gave."""
        for axis, size in self.sizes.items():
            least = self.spec.least_sizes.get(axis, 0 if axis == ROWS else 1)
            if size < least and (self.sizes.get(ROWS) or axis not in self.spec.labels.values()):
                found = f"{self.sources[axis]} has {size} entries along {axis}"
                raise ValueError(f"{found}, but the model needs at least {least}.")
        return self.spec.sizes | self.sizes


def shape_of(axes: Iterable[str], sizes: dict[str, int]) -> tuple[int, ...]:
    try:
        return tuple([sizes[axis] for axis in axes])
    except KeyError as axis:
        remedy = f"Declare sizes={{{axis}: ...}}, or give a start for a parameter that has it."
        raise ValueError(f"Nothing gives the length of the axis {axis}. {remedy}") from None


def shapes_of(axes: Axes, sizes: dict[str, int]) -> Shapes:
    return {name: shape_of(along, sizes) if along else () for name, along in axes.items()}
