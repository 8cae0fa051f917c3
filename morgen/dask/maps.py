"""Many independent fits, mapped lazily over the chunks of their batch axes."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from morgen.dask.arrays import (
    as_array,
    by_output,
    data_arrays,
    in_chunks,
    is_lazy,
    largest,
    leading_chunks,
    named_arrays,
    outline,
    stand_in,
    unique_name,
    unwrapped,
)
from morgen.dask.heap import reuse_freed_blocks
from morgen.dask.labelled import Reference
from morgen.dask.shipping import source_text
from morgen.emit.loader import load_source
from morgen.runtime.aliases import Values
from morgen.runtime.batch.batch import Batch, batched_per_entry
from morgen.runtime.fitting.regression import Options
from morgen.runtime.fitting.strategy import read_strategy
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.spec import Spec

SCALAR_FIELDS = {"cost": float, "dof": float, "converged": bool, "message": object}
_DATA_OPTIONS = "weights", "sigma", "missing", "constants", "levels"
_STRATEGY = "method", "restarts", "seed", "max_iterations", "tolerance", "errors"


class Maps(NamedTuple):
    """The fields of `fit_many`'s result, as lazy arrays with the batch axes in front."""

    params: Values
    stderr: Values
    derived: Values
    derived_stderr: Values
    cost: Any
    dof: Any
    converged: Any
    message: Any
    levels: Values

    def compute(self, **options: Any) -> "Maps":
        """All fields in memory. Computing them one by one would run the fits each time."""
        return Maps(*dask.compute(*self, **options))

    def persist(self, **options: Any) -> "Maps":
        return Maps(*dask.persist(*self, **options))


class Slot(NamedTuple):
    """Stands in a call for an array, of which each task receives a block."""

    at: int


def changed(spec: Spec, call: Values, change: Callable[[Any, int, float], Any]) -> Values:
    """The call with `change(array, rank, harmless value)` in the place of each array."""
    ranks = {name: 1 + len(axes) for name, axes in (spec.inputs | spec.outputs).items()}
    ranks |= {name: len(axes) for name, axes in spec.parameters.items()}

    def within(argument: str, value: Any, rank: int) -> Any:
        if isinstance(value, Mapping):
            return {key: within(argument, each, ranks.get(key, 0)) for key, each in value.items()}
        if (
            argument == "bounds"
            and isinstance(value, tuple | list | np.ndarray)
            and len(value) == 2
        ):
            return change(value[0], rank, -np.inf), change(value[1], rank, np.inf)
        return change(value, rank, 1.0)

    widest = max(ranks[y] for y in spec.outputs)
    return {argument: within(argument, value, widest) for argument, value in call.items()}


def limit_array(given: Any, rank: int, _: float) -> Any:
    """A start, bound or fixed value. It stays lazy only if it has batch axes."""
    given = numeric("A start, bound or fixed value", given) if type(given) is list else given
    given = unwrapped(given)
    return given.compute() if is_lazy(given) and given.ndim <= rank else given


def checked_batch(module: Any, call: Values, settings: Values) -> Batch:
    """Raise now for all that is wrong with the call, short of its lazy values."""
    spec = module.SPEC
    shapes = changed(spec, call, lambda array, _, fill: stand_in(array, fill))
    options = Options(spec, module.STRUCTURE, shapes["start"], shapes["bounds"], shapes["fixed"])
    known = options.shaped, settings["constants"], settings["levels"]
    data = outline(spec, call["arrays"], *known, batched=True)
    if call["weights"] is not None or call["sigma"] is not None:
        data.attach_weights(shapes["weights"], shapes["sigma"], batched_per_entry)
    batch = Batch(module.STRUCTURE, data, options, settings["missing"])
    with np.errstate(all="ignore"):
        chosen = read_strategy(batch.blank, *map(settings.get, _STRATEGY[:3]))
    settings.update(seed=chosen.seed, levels=data.levels)  # the same for every chunk
    return batch


def fit_block(call: Values, settings: Values, module: Any, *blocks: Any) -> Values:
    reuse_freed_blocks()
    call = changed(module.SPEC, call, lambda v, *_: blocks[v.at] if isinstance(v, Slot) else v)
    limits, given = (call["start"], call["bounds"], call["fixed"]), [*call["arrays"].values()]
    options = {name: (call | settings)[name] for name in _DATA_OPTIONS}
    batch = module.batch_of(module.SPEC, module.STRUCTURE, given, limits, **options)
    fits = module.fit_batch(batch, callback=None, **{name: settings[name] for name in _STRATEGY})
    return {field: getattr(fits, field) for field in Maps._fields}


def field_of(block: Values, field: str, key: str | None, kind: type) -> Any:
    return np.asarray(block[field] if key is None else block[field][key], kind)


def solved_blocks(module: Any, call: Values, settings: Values, shape: tuple[int, ...]) -> Any:
    """A Dask array over the batch, each of whose blocks is a dict of the fields of its fits."""
    found: list[tuple[Any, int]] = []

    def slot(array: Any, rank: int, _: float) -> Any:
        lead = max(getattr(array, "ndim", 0) - rank, 0)
        if not lead and not is_lazy(array):
            return array
        found.append((array, lead))
        return Slot(len(found) - 1)

    call = changed(module.SPEC, call, slot)
    spanning = [array for array, lead in found if array.shape[:lead] == shape]
    chunks = leading_chunks(largest(spanning or [np.broadcast_to(0.0, shape)]), len(shape))
    axes, others, operands = list(range(len(shape))), itertools.count(len(shape)), []
    for array, lead in found:
        along = axes[len(axes) - lead :]
        cuts = [chunks[axis] if array.shape[i] > 1 else (1,) for i, axis in enumerate(along)]
        operands += [in_chunks(array, cuts), (*along, *(next(others) for _ in array.shape[lead:]))]
    return da.blockwise(
        *(functools.partial(fit_block, call, settings), tuple(axes)),
        *(dask.delayed(load_source)(source_text(module)), None, *operands),
        name=unique_name("fits"),
        concatenate=True,
        meta=np.empty((0,) * len(shape), object),
    )


def by_name(spec: Spec, call: Values) -> tuple[Values, Reference | None]:
    """The call with its xarray arguments in one order, and the argument that sets that order."""

    def reference_in(some: Values) -> Reference | None:
        found: list[tuple[Any, int]] = []
        changed(spec, some, lambda array, rank, _: found.append((array, rank)))
        return Reference.among(found[::-1])  # an output before an input

    reference = reference_in({"arrays": call["arrays"]}) or reference_in(call)
    if reference is None:
        return call, None
    noise = {name: call[name] for name in ("weights", "sigma")}
    others = {name: value for name, value in call.items() if name not in noise}
    call = changed(spec, others, lambda array, rank, _: reference.aligned(array, rank))
    call |= changed(spec, noise, lambda array, rank, _: reference.aligned(array, rank, True))
    return call, reference


def fit_many(
    module: Any,
    /,
    *arrays: Any,
    start: Any = None,
    bounds: Any = None,
    fixed: Any = None,
    method: str = "auto",
    restarts: int | None = None,
    seed: Any = 0,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    errors: str = "model",
    weights: Any = None,
    sigma: Any = None,
    missing: str = "raise",
    constants: Any = None,
    levels: Any = None,
) -> Maps:
    """`module.fit_many(*arrays, ...)` on each chunk of the batch. Nothing is fitted until computed.

    xarray arguments are matched by name. If the data are xarray arrays, so are the results.
    """
    source_text(module)
    spec = module.SPEC
    limits = {"start": start, "bounds": bounds, "fixed": fixed}
    named = {"arrays": named_arrays(spec, arrays), "weights": weights, "sigma": sigma}
    named, reference = by_name(spec, limits | named)
    call = changed(spec, {name: named[name] for name in limits}, limit_array)
    call["arrays"] = data_arrays(spec, [*named["arrays"].values()])
    for name in ("weights", "sigma"):
        call[name] = by_output(functools.partial(as_array, name), named[name])
    settings = {"method": method, "restarts": restarts, "seed": seed, "missing": missing}
    settings |= {"max_iterations": max_iterations, "tolerance": tolerance, "errors": errors}
    settings |= {"constants": constants, "levels": levels}
    batch = checked_batch(module, call, settings)
    blocks = solved_blocks(module, call, settings, batch.shape)
    labeller = reference and reference.for_results(arrays, batch.shape)

    def lazy(field: str, key: str | None, axes: tuple[str, ...], kind: type = float) -> Any:
        array = blocks.map_blocks(
            functools.partial(field_of, field=field, key=key, kind=kind),
            name=unique_name(field),
            chunks=(*blocks.chunks, *((batch.data.sizes[axis],) for axis in axes)),
            new_axis=list(range(blocks.ndim, blocks.ndim + len(axes))),
            meta=np.empty((0,) * (blocks.ndim + len(axes)), kind),
        )
        return labeller.labelled(array, axes, key or field) if labeller else array

    derived = {
        name: spec.features[name] for name in getattr(batch.structure.derived, "columns", ())
    }
    kinds = zip(Maps._fields, (spec.parameters, spec.parameters, derived, derived), strict=False)
    fields = {field: {k: lazy(field, k, a) for k, a in axes.items()} for field, axes in kinds}
    fields |= {field: lazy(field, None, (), kind) for field, kind in SCALAR_FIELDS.items()}
    return Maps(**fields, levels=batch.data.levels)
