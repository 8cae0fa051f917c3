"""Match xarray arguments by the names and coordinates of their dimensions."""

from collections.abc import Sequence
from typing import Any, NamedTuple


def is_labelled(value: Any) -> bool:
    return hasattr(type(value), "isel") and hasattr(value, "coords")


class Reference(NamedTuple):
    """The argument that names the batch axes. The others follow it, and so do the results."""

    array: Any
    batch: tuple[Any, ...]  # its first dimensions
    own: tuple[Any, ...]  # the rest, such as the rows

    @classmethod
    def among(cls, arrays: Sequence[tuple[Any, int]]) -> "Reference | None":
        """The first with the most batch axes. Each array comes with its rank in one fit."""
        found = [
            cls(array, array.dims[:lead], array.dims[lead:])
            for array, rank in arrays
            if is_labelled(array) and (lead := array.ndim - rank) > 0
        ]
        return max(found, key=lambda each: len(each.batch), default=None)

    def aligned(self, array: Any, rank: int, is_noise: bool = False) -> Any:
        """`array` with the batch axes in this order, and length 1 along the axes that it lacks."""
        if not is_labelled(array) or not array.ndim:
            return array
        array = self._reordered(array)
        own = tuple(dim for dim in array.dims if dim not in self.batch)
        is_shared = len(own) == array.ndim
        if rank == len(self.own) and {*own} <= {*self.own}:
            own, is_shared = self.own, is_shared and not is_noise
        elif not own:
            own = tuple(f"morgen_axis_{at}" for at in range(rank))
        if len(own) > rank or (len(own) < rank and not is_shared):
            raise ValueError(
                f"The batch axes do not agree: an argument has the dimensions {array.dims}, "
                f"and the batch has {self.batch}. Name them alike."
            )
        dims = own if is_shared else self.batch + own
        return array.expand_dims([dim for dim in dims if dim not in array.dims]).transpose(*dims)

    def _reordered(self, array: Any) -> Any:
        for dim in array.dims:
            own, wanted = array.indexes.get(dim), self.array.indexes.get(dim)
            if own is None or wanted is None or own.equals(wanted):
                continue
            if not own.is_unique or not wanted.isin(own).all():
                raise ValueError(f"The coordinates along {dim!r} differ between the arguments.")
            array = array.isel({dim: own.get_indexer(wanted)})
        return array

    def for_results(self, data: Sequence[Any], shape: tuple[int, ...]) -> "Reference | None":
        """Itself, if it is one of the `data` and spans a batch of this `shape`."""
        if any(self.array is array for array in data):
            return self if self.array.shape[: len(self.batch)] == shape else None
        if len(self.batch) < len(shape):
            raise ValueError(
                f"An option has the dimensions {self.batch}, but the batch axes of the data have "
                "no names to match them with. Pass the data as xarray arrays too."
            )
        return None

    def labelled(self, values: Any, axes: Sequence[str], name: str) -> Any:
        """A result, whose further `axes` follow those of the batch."""
        coords = {k: v for k, v in self.array.coords.items() if not {*v.dims} & {*self.own}}
        dims = list(self.batch)
        for axis in axes:
            dims.append(f"{axis}_{len(dims)}" if axis in dims else axis)
        return type(self.array)(values, coords=coords, dims=dims, name=name)
