"""The loop printer. Its output is Python, so most models are run here without compiling them."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from morgen import Problem
from morgen.emit import kernels, linker
from morgen.emit.full import FullModule
from morgen.emit.literals import literal
from morgen.emit.targets import key, print_kernel
from morgen.graph import algebra
from morgen.graph.nodes import POINT, walk
from morgen.passes.schedule import Result, schedule
from morgen.printers.kernel import Kernel
from morgen.runtime.spec import Key
from tests.conftest import ROOT
from tests.support import assert_alike

MODELS = {path.stem: Problem.from_toml(path) for path in sorted(ROOT.glob("examples/*.toml"))} | {
    "groups": Problem("y[c] ~ V[g, c] * x / (K[h] + x) + a[g]", inputs="x g h"),
    "label as a number": Problem("f[j] = a[j] * x^j\ny ~ f[g]", inputs="x g"),
    "softmax": Problem(
        "z[c] = sum(x[n] * W[n, c], n)\ny[c] ~ z[c] - log(sum(exp(z[d]), d))", inputs="x"
    ),
    "quadratic form": Problem("y ~ sum(x[n] * A[n, m] * x[m], n, m) + A[0, 1]", inputs="x"),
    "two axes": Problem("y[c, d] ~ sum(x[c, n] * W[n, d], n) + sin(x[c, 0]) * b", inputs="x"),
    "decays": Problem("y[c] ~ sum(exp(-k[b] * t) * A[b, c], b)", inputs="t"),
    "roots": Problem("y ~ sum(sqrt(w[b] + x) * a[b], b) + where(x > c, x^c, 0)", inputs="x"),
    "lists": Problem("f[b] = [1, x^a, cos(a * x)]\ny ~ sum(f[b] * f[b] * w[b], b)", inputs="x"),
    "reciprocals": Problem("q = 1/x\ny[c] ~ a[c]/x + q/b + sin(q) / (x + b)^2", inputs="x"),
    "no input": Problem("y[c] ~ m[c]", inputs=[], cost="sqrt(sum((hat(y[c]) - y[c])^2, c))"),
    "poisson": Problem("y ~ exp(a * x)", inputs="x", cost="poisson", penalty="abs(a)"),
    "clashing names": Problem(
        "y[p] ~ range[p] * count + start * TILE + width / min + fit", inputs="count width"
    ),
}


def built(kernel, problem, target):
    source, wiring = print_kernel(kernel, problem.objective, target)
    source += f"\nkernel = {literal(wiring)}"
    definitions, names = linker.reached(linker.needed_names(source))
    scope = {}
    exec(
        "\n".join([linker.outside_imports(names), linker.copied(definitions, False), source]), scope
    )
    scope.update(TILE=9, compile_loops=lambda function, kinds: function)
    return scope["kernel"]


def key_of(node):
    return eval(literal(key(node)), {"Key": Key})


def arguments(kernel, problem):
    """Values for every symbol and length. In a batch, every other one is shared by the fits."""
    rng = np.random.default_rng(0)
    sizes = {"#points": 21, "#fits": 2} | problem.declaration.exact_sizes
    nodes = walk(result.node for result in kernel.schedule.results)
    layouts = [node.indices for node in nodes] + [each.layout for each in kernel.schedule.results]
    for index in (index for layout in layouts for index in layout):
        sizes.setdefault(index.axis, len(sizes) % 4 + 3)
    values = {Key("length", axis): size for axis, size in sizes.items()}
    for at, node in enumerate(node for node in nodes if node.op == "symbol"):
        shape = [sizes[index.axis] for index in kernel.layout(node.indices)]
        if kernel.batched and at % 2:
            shape[0] = 1
        is_label = node.role == "labels"
        values[key_of(node)] = (
            rng.integers(0, 3, shape) if is_label else rng.uniform(0.2, 1, shape)[()]
        )
    return values


def as_plain(array, layout, fit):
    """One fit's part of a batched array, with its points first."""
    array = array[fit % len(array)]
    return np.moveaxis(array, -1, 0) if POINT in layout else array


def assert_targets_agree(kernel, problem):
    values = arguments(kernel, problem)
    found = built(kernel, problem, "numba")(values)
    reference = built(dataclasses.replace(kernel, batched=False), problem, "numpy")
    if not kernel.batched:
        for result, expected in zip(found, reference(values), strict=True):
            assert_alike(result, expected, 1e-12)
        return
    results = kernel.schedule.results
    symbols = [node for node in walk(each.node for each in results) if node.op == "symbol"]
    for fit in range(2):
        own = {key_of(node): as_plain(values[key_of(node)], node.indices, fit) for node in symbols}
        for array, expected, result in zip(found, reference(values | own), results, strict=True):
            array = np.broadcast_to(as_plain(array, result.layout, fit), np.shape(expected))
            np.testing.assert_allclose(array, expected, 1e-12, 1e-13)


@pytest.mark.parametrize("batched", [False, True], ids=["plain", "batched"])
@pytest.mark.parametrize("name", MODELS)
def test_loops_compute_what_arrays_do(name, batched):
    problem = MODELS[name]
    chosen = FullModule(problem.objective, "numpy", {}, None).kernels
    # The Hessian sums by group in the middle of its work, which only plain kernels can.
    chosen = [each for each in chosen if not (batched and each.name == "hessian")]
    for kernel in (each for each in chosen if not each.small):
        assert_targets_agree(dataclasses.replace(kernel, batched=batched), problem)


@pytest.mark.parametrize("batched", [False, True], ids=["plain", "batched"])
def test_points_may_depend_on_a_sum_over_points(batched):
    problem = MODELS["sines"]
    (y,), hat = problem.objective.outputs, problem.objective.predictions["y"]
    centred = algebra.subtract(hat, algebra.total(hat, [POINT]))
    spread = algebra.total(algebra.power(centred, 2), [POINT])
    results = [Result("centred", centred, y.indices), Result("spread", spread, y.indices[1:])]
    assert_targets_agree(Kernel("twice", "Two sweeps.", schedule(results, {}), batched), problem)


def test_a_batched_kernel_may_have_nothing_to_compute():
    constant = schedule([Result("one", algebra.ONE, (POINT,))], {})
    kernel = built(Kernel("one", "One.", constant, batched=True), MODELS["linear"], "numba")
    np.testing.assert_array_equal(kernel({}), [[[1.0]]], strict=True)


def test_a_curve_and_its_gradient_are_one_loop():
    problem = MODELS["decay_peak"]
    chosen = {kernel.name: kernel for kernel in kernels.cost_kernels(problem.objective)}
    source, _ = print_kernel(chosen["cost_and_gradient"], problem.objective, "numba")
    assert source.count("for p in") == 1
    assert source.count("np.exp(") == 2


def test_generated_files_pass_the_linter(tmp_path):
    for at, problem in enumerate(MODELS.values()):
        problem.write(tmp_path / f"model_{at}.py", target="numba")
    command = [sys.executable, "-m", "ruff", "check", "--config", ROOT / "pyproject.toml", tmp_path]
    linted = subprocess.run(command, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout
