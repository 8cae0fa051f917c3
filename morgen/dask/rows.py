"""One fit whose rows lie in chunks: each pass of the solver is a reduction over them."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from morgen.dask import chunks
from morgen.dask.arrays import (
    as_array,
    by_output,
    data_arrays,
    in_chunks,
    is_lazy,
    largest,
    leading_chunks,
    outline,
    stand_in,
    unique_name,
)
from morgen.dask.shipping import Courier, source_text
from morgen.emit.loader import load_source
from morgen.runtime.aliases import Array, Values
from morgen.runtime.evaluation.blocks import fold_serially, rows_per_block, slices
from morgen.runtime.inputs.census import require_rows, scan
from morgen.runtime.inputs.data import Data
from morgen.runtime.spec import Key, Spec
from morgen.runtime.statistics.summary import MOST_CORRELATED

FAN_IN = 32  # results that one task merges


class Chunks(Data):
    """Rows that Dask holds, or reads for each pass. `data` has their shapes, and no values."""

    is_local = False

    def __init__(self, module: Any, data: Data, arrays: Values, weights: Any, sigma: Any) -> None:
        vars(self).update(vars(data))
        self.fields = [*vars(data), "weighted", "known_sigma", "holes", "scanned"]
        (lengths,) = leading_chunks(largest([*arrays.values()]), 1)
        self.edges = np.cumsum([0, *lengths])

        loaded = dask.delayed(load_source)(source_text(module))
        self.local = [loaded]  # what starts out in this process
        self.size = 0  # in bytes

        def cut(array: Any) -> Any:
            if not array.ndim:
                return [array] * len(lengths)
            pieces = in_chunks(array, [lengths]).to_delayed().ravel().tolist()
            self.size += array.nbytes
            self.local += [] if is_lazy(array) else pieces
            return pieces

        pieces = [by_output(cut, given) for given in (arrays, weights, sigma)]
        make, levels = dask.delayed(chunks.make_chunk), dask.delayed(data.levels, traverse=False)
        self.chunks = [
            make(loaded, first, levels, *(by_output(operator.itemgetter(at), p) for p in pieces))
            for at, first in enumerate(self.edges[:-1].tolist())
        ]
        self.keep([])

    def keep(self, values: Sequence[Any]) -> None:
        """Have the workers hold these values, and no others, so that no pass sends them again."""
        wanted = [self.local[0], *self.chunks]
        graph = dict(dask.delayed(wanted).dask)
        for held in dask.persist(*values, optimize_graph=False):
            graph.update(held.dask)
        self.graph = cull(graph, [value.key for value in wanted])[0]

    def header(self) -> Data:
        """All but the rows."""
        header = object.__new__(Data)
        vars(header).update({name: getattr(self, name) for name in self.fields}, arrays={})
        return header

    def reduce(self, action: Any, combine: Any, visits: dict[int, tuple[Any, ...]]) -> Any:
        """Combine `action(data, *arguments)` over the chunks in `visits`, in order."""
        courier, name, header = Courier(self.spec), unique_name("sums"), self.header()
        visit = functools.partial(chunks.visit, courier.pack((header, action)))
        level = [
            Task((name, at), visit, TaskRef(self.chunks[at].key), *arguments)
            for at, arguments in visits.items()
        ]
        tasks, module = list(level), TaskRef(self.local[0].key)
        while len(level) > FAN_IN:
            merge, name = functools.partial(chunks.merge, courier.pack(combine)), unique_name("sum")
            level = [
                Task((name, at), merge, module, *(task.ref() for task in level[group]))
                for at, group in enumerate(slices(len(level), FAN_IN))
            ]
            tasks += level
        get = dask.base.get_scheduler(cls=da.Array)
        results = get(self.graph | {task.key: task for task in tasks}, [task.key for task in level])
        return fold_serially(courier.unpack, combine, results)

    def fold(self, work: Any, combine: Any, step: int = 0, threaded: bool = False) -> Any:
        """The threads are Dask's."""
        step = step or rows_per_block(self.spec, self.sizes)
        action = functools.partial(chunks.fold_blocks, work, combine, step)
        return self.reduce(action, combine, dict.fromkeys(range(len(self.chunks)), ()))

    def pick(self, rows: Array) -> Data:
        """`rows` must ascend."""
        groups = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
        visits = {at: (group,) for at, group in enumerate(groups) if len(group)}
        parts, data = self.reduce(chunks.pick_rows, operator.add, visits), self.header().pick(rows)
        data.arrays = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return data


def has_room(size: int) -> bool:
    """Whether there is a cluster, and `size` bytes would fill no more than half of its memory."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if not hasattr(client, "scheduler_info"):
        return False
    workers = client.scheduler_info(n_workers=-1)["workers"].values()  # type: ignore[union-attr]
    return not workers or 2 * size <= sum(each["memory_limit"] or np.inf for each in workers)


def chunked_data(
    module: Any,
    persist: bool | None,
    spec: Spec,
    shaped: Values,
    given: Sequence[Any],
    *,
    weights: Any,
    sigma: Any,
    missing: str,
    constants: Any,
    levels: Any,
) -> Chunks:
    arrays = data_arrays(spec, given)
    weights = by_output(functools.partial(as_array, "weights"), weights)
    sigma = by_output(functools.partial(as_array, "sigma"), sigma)
    data = outline(spec, arrays, shaped, constants, levels)
    if weights is not None or sigma is not None:
        data.attach_weights(by_output(stand_in, weights), by_output(stand_in, sigma))
    require_rows(data)
    data.weighted |= bool(data.by_output)
    source = Chunks(module, data, arrays, weights, sigma)
    if persist is None:
        persist = has_room(source.size)
    source.keep(source.local[:1] + source.chunks if persist else source.local)
    scan(source, missing)
    require_rows(source)

    # What a prediction band looks up: the inputs, and a sigma that broadcasts to each output.
    source.arrays = {name: arrays[name] for name in spec.inputs}
    for y in data.known_sigma:
        known = sigma[y] if isinstance(sigma, dict) else sigma
        known = da.ma.filled(known.astype(float), np.nan) if is_lazy(known) else known
        added = (None,) * (1 + len(data.axes[y]) - known.ndim)
        source.arrays[Key("sigma", y)] = known[(..., *added)]
    return source


def fit(
    module: Any,
    /,
    *arrays: Any,
    start: Any = None,
    bounds: Any = None,
    fixed: Any = None,
    method: str = "auto",
    restarts: int | None = None,
    seed: Any = 0,
    callback: Any = None,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    errors: str = "model",
    weights: Any = None,
    sigma: Any = None,
    missing: str = "raise",
    constants: Any = None,
    levels: Any = None,
    persist: bool | None = None,
) -> Any:
    """`module.fit(*arrays, ...)`, where any array may be a Dask, Zarr or xarray array.

    With `persist`, the chunks stay in memory during the fit. Without, each pass reads them anew.
    By default they stay if they fill no more than half of a cluster's memory.
    """
    source_text(module)
    options = {"weights": weights, "sigma": sigma, "missing": missing}
    options |= {"constants": constants, "levels": levels}
    read, limits = functools.partial(chunked_data, module, persist), (start, bounds, fixed)
    regression = module.regression_of(module.SPEC, module.STRUCTURE, arrays, limits, options, read)
    choices = method, restarts, seed, callback, max_iterations, tolerance, errors
    result = module.fit_one(regression, *choices)
    if result._estimate.theta.size <= MOST_CORRELATED:
        result.summary()  # measured now, so that it outlives the cluster
    _ = result.r_squared
    result.data.keep([])
    return result
