"""Time the model, cost, gradient and Jacobian against JAX and autograd.

python -m benchmarks.gradients
"""

import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import autograd
import autograd.numpy
import jax
import numpy as np

from benchmarks.timing import best_times
from morgen import Problem

EXAMPLES = Path(__file__).parent.parent / "examples"
TARGETS = ("numpy", "numba")
FUNCTIONS = ("cost_and_gradient", "cost", "model", "jacobian")
POINTS = (200, 100_000, 1_000_000)
JACOBIAN_ENTRIES = 30_000_000  # larger Jacobians are left out


class Case(NamedTuple):
    name: str
    problem: Problem
    sizes: dict[str, int]
    model: Callable[..., Any]  # of an array library, the parameters and the input
    headline: bool = True  # the others serve as a check on the tuning


def linear(xp: Any, p: Any, x: Any) -> Any:
    return p["w"] + x @ p["W"]


def sines(xp: Any, p: Any, x: Any) -> Any:
    return p["w"] + xp.sin(p["v"] + x @ p["V"]) @ p["W"]


def network(xp: Any, p: Any, x: Any) -> Any:
    return p["w"] + xp.tanh(p["v"] + xp.tanh(p["u"] + x @ p["U"]) @ p["V"]) @ p["W"]


def curve(xp: Any, p: Any, t: Any) -> Any:
    peak = xp.exp(-(((t - p["mu"]) / p["s"]) ** 2) / 2)
    return p["a"] * xp.exp(-p["k"] * t) + p["h"] * peak + p["c"]


def radial(xp: Any, p: Any, x: Any) -> Any:
    return xp.exp(-xp.sum((x[:, :, None] - p["m"]) ** 2, axis=1) / p["s"] ** 2) @ p["w"]


def hill(xp: Any, p: Any, x: Any) -> Any:
    return p["lo"] + (p["hi"] - p["lo"]) / (1 + (p["k"] / x) ** p["h"])


def cases() -> list[Case]:
    def example(name: str) -> Problem:
        return Problem.from_toml(EXAMPLES / f"{name}.toml")

    bumps = "y ~ sum(w[b] * exp(-sum((x[n] - m[n, b])^2, n) / s[b]^2), b)"
    response = "y ~ lo + (hi - lo) / (1 + (k / x)^h)"
    return [
        Case("linear", example("linear"), {"n": 8, "c": 4}, linear),
        Case("sines", example("sines"), {"n": 2, "b": 4, "c": 2}, sines),
        Case("network", example("network"), {"n": 4, "a": 8, "b": 6, "c": 2}, network),
        Case("curve", example("decay_peak"), {}, curve),
        Case("radial basis", Problem(bumps, inputs="x"), {"n": 3, "b": 10}, radial, False),
        Case("Hill", Problem(response, inputs="x"), {}, hill, False),
    ]


def arguments(case: Case, points: int) -> tuple[dict[str, Any], Any, Any]:
    rng, sizes = np.random.default_rng(0), case.sizes | {"#points": points}

    def draw(symbol: Any) -> Any:
        shape = [sizes[index.axis] for index in symbol.indices]
        return rng.uniform(0.1, 1, shape or None)

    declaration = case.problem.declaration
    x, y = map(draw, (declaration.inputs | declaration.outputs).values())
    return {name: draw(symbol) for name, symbol in declaration.parameters.items()}, x, y


def peer_calls(case: Case, function: str, given: tuple[Any, ...]) -> dict[str, Callable[[], Any]]:
    """Each peer at its best: compiled, and with its data already in place."""

    def cost(xp: Any, params: Any, x: Any, y: Any) -> Any:
        return xp.sum((case.model(xp, params, x) - y) ** 2) / len(x)

    model = partial(case.model, jax.numpy)
    traced = {
        "cost_and_gradient": jax.value_and_grad(partial(cost, jax.numpy)),
        "cost": partial(cost, jax.numpy),
        "model": model,
        # Point by point, a reverse sweep for each output: far faster than `jacfwd` on all rows.
        "jacobian": jax.vmap(jax.jacrev(lambda p, x: model(p, x[None])[0]), (None, 0)),
    }
    compiled, placed = jax.jit(traced[function]), jax.device_put(given)
    # One result is ready when all are, and waiting for it alone costs JAX the least.
    first = {
        "cost_and_gradient": lambda result: result[0],
        "jacobian": lambda result: next(iter(result.values())),
    }.get(function, lambda result: result)

    def with_jax() -> Any:
        result = compiled(*placed)
        first(result).block_until_ready()
        return result

    calls: dict[str, Callable[[], Any]] = {"JAX": with_jax}
    if function == "cost_and_gradient":
        calls["autograd"] = partial(autograd.value_and_grad(partial(cost, autograd.numpy)), *given)
    return calls


def require_agreement(ours: Any, theirs: Any, function: str, params: dict[str, Any]) -> None:
    if function == "jacobian":
        theirs = np.hstack([np.reshape(theirs[name], (len(ours), -1)) for name in params])
    for found, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


def timings(case: Case, function: str, points: int) -> Iterator[tuple[str, dict[str, float]]]:
    """For each memory order, the seconds that every contestant takes."""
    params, x, y = arguments(case, points)
    if function == "jacobian" and y.size * sum(map(np.size, params.values())) > JACOBIAN_ENTRIES:
        return
    data = (x, y) if function.startswith("cost") else (x,)
    peers = peer_calls(case, function, (params, *data))
    answers = [call() for call in peers.values()]
    ours = {}
    for order, target in itertools.product("CF"[: x.ndim], TARGETS):
        laid_out = [np.asarray(array, order=order) for array in data]
        call = partial(getattr(case.problem.load(target=target), function), params, *laid_out)
        for answer in answers:
            require_agreement(call(), answer, function, params)
        ours.setdefault(order, {})[target] = call
    every = [*peers.values(), *(call for calls in ours.values() for call in calls.values())]
    seconds = dict(zip(every, best_times(every, 0.3), strict=True))
    for order, calls in ours.items():
        yield order, {name: seconds[call] for name, call in (peers | calls).items()}


def print_table(function: str) -> None:
    """How many times faster than each peer morgen is."""
    pairs = [(target, "JAX") for target in TARGETS]
    pairs += [("numpy", "autograd")] * (function == "cost_and_gradient")
    titles = ["model", "P", "order", "JAX (µs)", *(f"{ours} vs {peer}" for ours, peer in pairs)]
    print(f"\n### `{function}`\n\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    headline = defaultdict(list)
    for case, points in itertools.product(cases(), POINTS):
        for order, seconds in timings(case, function, points):
            ratios = {(ours, peer): seconds[peer] / seconds[ours] for ours, peer in pairs}
            cells = [case.name, f"{points:,}", order, f"{seconds['JAX'] * 1e6:,.0f}"]
            print(f"| {' | '.join(cells + [f'{each:.1f}×' for each in ratios.values()])} |")
            for pair in pairs if case.headline else ():
                # A flat input has one order, and counts as much as an input that has two.
                headline[pair] += [ratios[pair]] * (1 if case.sizes else 2)
    means = [f"{statistics.geometric_mean(headline[pair]):.1f}×" for pair in pairs]
    print(f"| geometric mean of the first four models | | | | {' | '.join(means)} |", flush=True)


def main(chosen: Iterable[str] = FUNCTIONS) -> None:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # halves the time of a small call
    for function in chosen:
        print_table(function)


if __name__ == "__main__":
    main(sys.argv[1:] or FUNCTIONS)
