"""The checked-in files in generated/ are what the examples give today."""

import difflib
import runpy
import warnings

import numpy as np
import pytest

from morgen import Problem
from tests.regenerate import FOLDER, expected_files
from tests.support import EXAMPLES


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_generated_files_are_fresh(example):
    for path, text in expected_files(example).items():
        stored = path.read_text(encoding="utf-8") if path.exists() else ""
        diff = [*difflib.unified_diff(stored.splitlines(True), text.splitlines(True), path.name)]
        if diff:
            shown = "".join(diff[:80])
            pytest.fail(f"{shown}\n{path.name} is stale. Run: python -m tests.regenerate", False)


def test_every_generated_file_has_an_example():
    assert {path.stem for path in FOLDER.glob("*.*")} <= {path.stem for path in EXAMPLES}


def example_data(problem):
    """Noisy data from parameters near the declared start, and their cost."""
    rng, module = np.random.default_rng(0), problem.load()
    is_curve = "t" in problem.declaration.inputs
    x = np.linspace(0, 15, 300) if is_curve else rng.uniform(-1, 1, (300, 2))
    outputs = [np.zeros((300, *[2] * len(axes))) for axes in module.SPEC.outputs.values()]
    drawn = module.initial_params(x, *outputs)
    truth = {k: v * (1 + 0.2 * rng.normal(size=np.shape(v))) for k, v in drawn.items()}
    hats = hats if isinstance(hats := module.model(truth, x), tuple) else [hats]
    data = x, *(hat + 0.003 * rng.normal(size=hat.shape) for hat in hats)
    return data, module.cost(truth, *data)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_fits_from_its_start_and_by_the_search(example):
    problem = Problem.from_toml(example)
    data, cost = example_data(problem)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a network without a penalty has no finite optimum
        compact = runpy.run_path(str(FOLDER / f"{example.stem}.py"))["fit"](*data)
        searched = Problem(**problem.arguments | {"start": None}).load().fit(*data)
    assert max(compact.cost, searched.cost) <= cost
    assert bool(searched.restarts[1]) == bool(problem.declaration.start)
