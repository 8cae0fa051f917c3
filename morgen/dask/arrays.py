"""The arguments of a fit as Dask arrays, and what can be learnt of them without their values."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import dask
import dask.array as da
import numpy as np

from morgen.runtime.aliases import Array, Values
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.inputs.data import Data
from morgen.runtime.inputs.labels import distinct_labels, encode_labels
from morgen.runtime.spec import Spec


def unique_name(purpose: str) -> str:
    return f"morgen_{purpose}-{uuid.uuid4().hex}"


def is_lazy(value: Any) -> bool:
    return isinstance(value, da.Array)


def unwrapped(given: Any) -> Any:
    """A Dask array of known shape for what is lazy or stored in chunks. The rest is left alone."""
    if hasattr(given, "isel"):  # xarray, where `chunk` makes lazy what is still in a file
        given = (given if given.chunks or given.dtype == object else given.chunk("auto")).data
    elif hasattr(given, "to_dask_array"):
        given = given.to_dask_array()
    elif hasattr(given, "chunks") and not hasattr(given, "dask"):  # Zarr or HDF5
        given = da.from_array(given, chunks=given.chunks or "auto")
    return given.copy().compute_chunk_sizes() if is_lazy(given) and np.isnan(given.size) else given


def as_array(name: str, given: Any, labels: bool = False) -> Any:
    given = unwrapped(given)
    if is_lazy(given) or given is None:
        return given
    if labels:
        return np.asanyarray(given, dtype=object if isinstance(given, list | tuple) else None)
    return numeric(name, given)


def named_arrays(spec: Spec, given: Sequence[Any]) -> Values:
    if spec.implicit:
        raise ValueError("morgen.dask needs an output on the left side of each equation.")
    names = [*spec.inputs, *spec.outputs]
    if len(given) != len(names):
        raise TypeError(f"Expected the arrays {', '.join(names)}, but got {len(given)}.")
    return dict(zip(names, given, strict=True))


def data_arrays(spec: Spec, given: Sequence[Any]) -> Values:
    pairs = named_arrays(spec, given).items()
    return {name: as_array(name, array, name in spec.labels) for name, array in pairs}


def by_output(change: Callable[[Any], Any], given: Any) -> Any:
    """Weights or sigma, with `change` applied to each array."""
    if isinstance(given, Mapping):
        return {name: by_output(change, value) for name, value in given.items()}
    return None if given is None else change(given)


def stand_in(array: Any, fill: float = 1.0) -> Any:
    """For a lazy array, one of the same shape that takes no memory, for the checks of shapes."""
    if not is_lazy(array):
        return array
    dtype = float if array.dtype.kind in "fiubO" else array.dtype
    return np.broadcast_to(np.full((), fill).astype(dtype), array.shape)


def outline(
    spec: Spec, arrays: Values, shaped: Values, constants: Any, levels: Any, batched: bool = False
) -> Data:
    """The checked shapes, sizes and levels of the data, with stand-ins for the values."""
    given = [
        np.broadcast_to(0.0, array.shape) if name in spec.labels else stand_in(array)
        for name, array in arrays.items()
    ]
    found = find_levels(spec, arrays, levels or {})
    uncoded = spec._replace(read_labels=lambda *_: ({}, found))
    data = Data(uncoded, given, shaped, constants, levels, batched)
    data.spec = spec
    return data


def find_levels(spec: Spec, arrays: Values, stated: Any) -> Values:
    """The levels over all chunks. That takes a pass over the labels."""
    pending = {
        name: list(map(dask.delayed(labels_in), arrays[name].to_delayed().flat))
        if is_lazy(arrays[name])
        else [labels_in(arrays[name])]
        for name in spec.labels
        if name not in stated
    }
    found = {name: list(chain(*parts)) for name, parts in dask.compute(pending)[0].items()}
    return encode_labels(spec, dict.fromkeys(spec.labels, []) | found, stated)[1]


def labels_in(block: Array) -> list[Any]:
    return distinct_labels(block)[0]


def leading_chunks(array: Any, lead: int) -> tuple[tuple[int, ...], ...]:
    """How to cut the first `lead` axes, if the others must be whole."""
    if is_lazy(array) and all(count == 1 for count in array.numblocks[lead:]):
        chunks = array.chunks
    else:
        wanted = ("auto",) * lead + (-1,) * (array.ndim - lead)
        chunks = da.core.normalize_chunks(wanted, array.shape, dtype=np.dtype(float))
    return tuple(tuple(filter(None, lengths)) for lengths in chunks[:lead])


def in_chunks(array: Any, leading: Sequence[tuple[int, ...]]) -> Any:
    """`array` cut along its first axes, and whole along the others."""
    chunks = (*leading, *((length,) for length in array.shape[len(leading) :]))
    if is_lazy(array):
        return array.rechunk(chunks)
    # Views, since `from_array` would copy all of a memory-mapped file.
    name, places = unique_name("array"), np.ndindex(*map(len, chunks))
    parts = zip(places, da.core.slices_from_chunks(chunks), strict=True)
    return da.Array({(name, *at): array[part] for at, part in parts}, name, chunks, array.dtype)


def largest(arrays: Sequence[Any]) -> Any:
    """The array whose chunks the others follow, so that the least data move."""
    return max(arrays, key=lambda array: (is_lazy(array), array.nbytes))
