"""Small seeded data and parameters for a declaration, to try its module on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from morgen.declaration import Declaration
from morgen.errors import DeclarationError
from morgen.graph.nodes import POINT, Node, walk

# Between them, these intervals reach into the domain of every function.
_INTERVALS = ((0.1, 0.9), (-1.5, 1.5), (1.1, 2.5), (-0.9, -0.1), (0.01, 0.1), (3.0, 9.0))
_LONGER = (8, 64)  # lengths to try after the smallest. Only a declared size goes beyond the first


class Sample(NamedTuple):
    params: dict[str, Any]
    inputs: list[Any]
    outputs: list[Any]
    levels: dict[str, list[Any]]
    weights: Any  # by row
    sigma: dict[str, Any]  # by entry

    @property
    def data(self) -> list[Any]:
        return self.inputs + self.outputs


def samples(
    declaration: Declaration, seed: int, count: int, sizes: dict[str, int] | None = None
) -> Iterator[Sample]:
    """Samples from ever more varied places, since the model's domain is not known."""
    rng = np.random.default_rng(seed)
    sizes = sizes or small_sizes(declaration)
    levels = {name: _levels(declaration, a, sizes[a]) for name, a in declaration.label_axes.items()}
    nodes = walk([*declaration.predictions.values(), declaration.cost, declaration.penalty])
    nodes += walk(declaration.lefts.values())
    literals = [node.value for node in nodes if node.op == "number"]
    literals += [float(np.mean(v)) for v in declaration.constant_values.values() if np.size(v)]
    starts = {name: value for name, value in declaration.start.items() if np.any(value)}
    # A model that mentions 2000 may be defined only near there, or only beyond.
    landmarks = {abs(x) for x in (*literals, *(float(np.mean(v)) for v in starts.values()))}
    intervals = [*_INTERVALS]
    for x in sorted(x for x in landmarks if x and not 0.1 <= x <= 3):
        intervals += [(x, 1.1 * x), (0.5 * x, x), (1 / x, 2 / x)]

    for attempt in range(count):

        def draw(symbol: Node, attempt: int = attempt) -> Any:
            shape = [sizes[index.axis] for index in symbol.indices]
            if symbol.role == "labels":
                own = levels[symbol.name]
                return np.array(own)[rng.permutation(shape[0]) % len(own)]
            if symbol.name in starts and attempt % 2:
                jitter = rng.uniform(0.98, 1.02, shape)
                return np.asarray(np.resize(starts[symbol.name], shape) * jitter)
            return rng.uniform(*intervals[attempt if attempt < 3 else choose()], shape)

        def choose() -> int:
            return int(rng.integers(len(intervals) if rng.random() < 0.6 else 3))

        outputs = {name: draw(symbol) for name, symbol in declaration.outputs.items()}
        yield Sample(
            params={name: draw(symbol) for name, symbol in declaration.parameters.items()},
            inputs=[draw(symbol) for symbol in declaration.inputs.values()],
            outputs=[y for name, y in outputs.items() if name not in declaration.implicit],
            levels=levels,
            weights=rng.uniform(0.5, 2, sizes[POINT.axis]),
            sigma={name: rng.uniform(0.5, 2, y.shape) for name, y in outputs.items()},
        )


def require_probabilities(declaration: Declaration, module: Any) -> None:
    """The predictions of a row must add up to 1, whatever the parameters are."""
    for sample in samples(declaration, 0, 3):
        levels = {"levels": sample.levels} if sample.levels else {}
        hats = module.model(sample.params, *sample.inputs, **levels)
        hats = hats if isinstance(hats, tuple) else [hats]
        totals = sum(each.reshape(len(each), -1).sum(axis=1) for each in hats)
        if np.any(abs(totals - 1) > 1e-6):
            raise DeclarationError(
                "The multinomial cost needs probabilities that add up to 1, as in "
                "y[c] ~ exp(z[c]) / sum(exp(z[k]), k)."
            )


def _quoted(declaration: Declaration, axis: str) -> list[str]:
    uses = declaration.quoted.values()
    return [label for column, label in uses if declaration.label_axes[column] == axis]


def _levels(declaration: Declaration, axis: str, size: int) -> list[Any]:
    quoted = _quoted(declaration, axis)
    others = [f"group {at}" for at in range(size - len(quoted))]
    return others + quoted if quoted else [*range(size)]


def small_sizes(declaration: Declaration) -> dict[str, int]:
    """A length for each axis of an array. They differ, so that a wrong transpose shows."""
    arrays = declaration.parameters | declaration.constants
    arrays |= declaration.inputs | declaration.outputs
    sizes = dict(declaration.exact_sizes)
    for name, value in declaration.constant_values.items():
        axes = (index.axis for index in arrays[name].indices)
        sizes |= zip(axes, np.shape(value), strict=True)
    axes_of_arrays = [index.axis for symbol in arrays.values() for index in symbol.indices]
    for axis in (*axes_of_arrays, *declaration.label_axes.values()):
        if axis not in sizes and axis != POINT.axis:
            unused = next((size for size in (2, 3, 4, 5) if size not in sizes.values()), 3)
            sizes[axis] = max(
                unused, declaration.least_sizes.get(axis, 0), len(_quoted(declaration, axis))
            )
    return sizes | {POINT.axis: 7}


def growing_sizes(declaration: Declaration) -> Iterator[dict[str, int]]:
    """The small sizes, and then longer ones, since terms may vanish for the first indices."""
    yield (sizes := small_sizes(declaration))
    settled = {POINT.axis, *declaration.exact_sizes, *declaration.label_axes.values()}
    settled |= {index.axis for each in declaration.constants.values() for index in each.indices}
    for length in _LONGER:
        longer = {
            axis: max(size, min(length, declaration.sizes.get(axis, _LONGER[0])))
            for axis, size in sizes.items()
            if axis not in settled
        }
        if sizes | longer != sizes:
            yield (sizes := sizes | longer)
