"""A header's functions give the values of the Python module.

For a long run with fresh examples: MORGEN_EXAMPLES=2000 pytest tests/test_c_values.py
"""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import special

from morgen import Problem
from morgen.emit.c.header import Header, helpers
from morgen.emit.kernels import feature_layouts
from morgen.emit.stored import Stored
from morgen.functions import FUNCTIONS
from morgen.runtime.kernels import elementwise
from tests.c_support import STRICT, compiled, libraries, require_c, run
from tests.declarations import cases
from tests.test_random_declarations import Truth, examples


def features_of(library):
    def features(params, *inputs, levels=None):
        rows, layouts = len(inputs[0]), feature_layouts(library.interface.objective)
        shapes = {name: library.interface.shape(axes) for name, axes in layouts.items()}
        by_row = {name: [rows] * (len(layouts[name]) - len(s)) + s for name, s in shapes.items()}
        found = {name: np.full(shape, np.nan) for name, shape in by_row.items()}
        if found:
            arrays = library.arrays(inputs, levels)
            library.call("features", None, library.pack(params), rows, *arrays, *found.values())
        return found

    return features


def test_random_declarations_give_the_true_values_gradient_and_jacobian():
    truths, headers = [], []

    @examples(0.3)
    @given(cases())
    def collect(case):
        truth, problem = Truth(case), Problem(**case.arguments)
        stored = Stored({}, problem.declaration.constant_values, truth.levels)
        sizes = truth.arrays_and_sizes(problem.declaration)[1]
        header = Header(problem.objective, f"case{len(headers)}", stored, sizes, "float64")
        header.add_descent()
        header.add_jacobian()
        truths.append(truth)
        headers.append(header)

    collect()
    for truth, library in zip(truths, compiled(headers), strict=True):
        library.features = features_of(library)
        truth.verify(library)


EDGES = [0.0, 1e-300, 1e-9, 0.3, 0.97, 1.0, 2.5, 4.9, 5.1, 19.0, 26.0, 800.0, np.inf]
POINTS = [np.nan, *EDGES, *(-u for u in EDGES[1:])]


def test_each_spelling_in_c_means_what_it_does_in_numpy(tmp_path):
    records = [each for each in FUNCTIONS.values() if each.c]
    listed = ", ".join(map(repr, POINTS)).replace("inf", "INFINITY").replace("nan", "NAN")
    lines = ["#include <math.h>", "#include <stdio.h>", *helpers().values(), "int main(void) {"]
    lines += [f"const double points[] = {{{listed}}};"]
    lines += [f"for (int i = 0; i < {len(POINTS)}; i++) for (int j = 0; j < {len(POINTS)}; j++) {{"]
    lines += ["const double u = points[i], v = points[j], w = 7;"]
    lines += [f'printf("%.17g ", (double)({r.c.format(u="u", v="v", w="w")}));' for r in records]
    (tmp_path / "all.c").write_text("\n".join([*lines, "}}\n"]).replace("$", "f_"))
    run(require_c(), "-std=c99", *STRICT, "all.c", "-lm", folder=tmp_path)
    found = np.array(run("./a.out", folder=tmp_path).split(), float).reshape(-1, len(records))
    u, v = np.transpose([*itertools.product(POINTS, POINTS)])
    scope = vars(elementwise) | {"special": special, "u": u, "v": v, "w": 7.0}
    for record, values in zip(records, found.T, strict=True):
        with np.errstate(all="ignore"):
            expected = eval(record.code.format(u="u", v="v", w="w"), scope) + 0.0
        # Libraries differ at the poles of gamma, and NumPy's exp_erfc may overflow to NaN.
        kept = (
            np.isfinite(u) & ((u > 0) | (u != np.floor(u)))
            if "gamma" in record.name
            else slice(None)
        )
        kept = np.isfinite(expected) if record.name == "exp_erfc" else kept
        assert_allclose(values[kept], expected[kept], 3e-13, 1e-305, err_msg=record.name)


def test_every_helper_is_one_that_a_header_can_need():
    called = set(re.findall(r"\$(\w+)", " ".join(each.c for each in FUNCTIONS.values())))
    assert called | {"square", "whole_power"} == helpers().keys()


GROUPS = Problem(
    "ratio = V['b']/K; f[c] = [sum(gain[k]*x^k, k), x^2/(K + x)];"
    "y[c] ~ V[g]*f[c]*gain[c]; z ~ K*x^3 + (x > 1)",
    inputs="x g",
    constants={"gain": [1.0, 2.0]},
    cost="huber",
    penalty="0.1*abs(K)",
)
PARAMS = {"V": np.array([2.0, 3.0, 4.0]), "K": 0.5}
VALUES = {"params": PARAMS, "levels": {"g": ["c", "b", "a"]}, "constants": {"gain": [3.0, -1.0]}}
EXTREME = Problem(
    "y ~ log(1 + exp(a*x)) + exp(a*x)/(1 + exp(a*x)) + (1 - exp(-b*x))/(b*x)"
    " + where(x > 0, log(x), 0)",
    inputs="x",
)


@pytest.fixture(scope="module")
def built():
    cases = {"double": (GROUPS, VALUES), "float": (GROUPS, VALUES | {"dtype": "float32"})}
    return libraries(cases | {"extreme": (EXTREME, {"include": "solver"})})


@pytest.fixture(scope="module")
def module():
    return GROUPS.load(include="descent", **VALUES)


def data():
    rng = np.random.default_rng(0)
    return rng.uniform(0, 2, 7), np.array([*"abcabca"]), rng.normal(size=(7, 2)), rng.normal(size=7)


@pytest.mark.parametrize(("kind", "tolerance"), [("double", 1e-13), ("float", 1e-5)])
def test_stored_values_and_a_step_with_weights(built, module, kind, tolerance):
    library, (x, g, y, z), levels = built[kind], data(), VALUES["levels"]
    arrays = library.arrays([x, g, 0 * y, 0 * z], levels)
    library.call("predict", None, 7, *arrays)
    for found, expected in zip(arrays[2:], module.predict(x, g), strict=True):
        assert_allclose(found, expected, tolerance)

    weights, vector = np.array([1, 0, 2, 0.5, 1, 1, 3], library.dtype), library.pack(PARAMS)
    options = {"weights": weights.astype(float), "levels": levels}
    expected = module.pack(module.step(PARAMS, x, g, y, z, alpha=0.25, **options))
    cost = module.cost(PARAMS, x, g, y, z, **options)
    x[1] = y[1] = np.nan  # a row without weight is not read
    arguments = vector, 7, *library.arrays([x, g, y, z], levels), weights, library.real(0.25)
    assert_allclose(library.call("step", library.real, *arguments), cost, tolerance)
    assert_allclose(vector, expected, 10 * tolerance)


def test_features(built, module):
    x, g, _, _ = data()
    found = features_of(built["double"])(PARAMS, x, g, levels=VALUES["levels"])
    expected = module.features(PARAMS, x, g, levels=VALUES["levels"])
    assert found.keys() == expected.keys()
    for name in found:
        assert_allclose(found[name], expected[name], 1e-14)


@pytest.mark.parametrize("label", [-1, 3, 2**31 - 1])
def test_a_label_out_of_range_gives_nan(built, label):
    library, (x, _, y, z), g = built["double"], data(), [0, 1, label, 2, 0, 1, 2]
    assert np.isnan(library.model(PARAMS, x, g)[0]).all(axis=1).tolist() == [
        at == 2 for at in range(7)
    ]
    assert np.isnan(library.cost(PARAMS, x, g, y, z))
    assert np.isfinite(library.cost(PARAMS, x, g, y, z, weights=np.arange(7) != 2))


@pytest.mark.parametrize("weights", [[0] * 7, [1] * 6 + [-1], [np.nan] * 7, [1] * 6 + [np.inf]])
def test_invalid_weights_give_nan_and_no_step(built, weights):
    cost, gradient = built["double"].cost_and_gradient(
        PARAMS, *data(), weights=weights, levels=VALUES["levels"]
    )
    assert np.isnan(cost) and not built["double"].pack(gradient).any()


def test_stable_forms_and_branches(built):
    x, params = np.array([-1e4, -1, -1e-12, 0, 1e-12, 1, 1e4]), {"a": 2.0, "b": 1e-3}
    module = EXTREME.load(include="solver")
    for name in ("model", "jacobian"):
        found = getattr(built["extreme"], name)(params, x)
        assert np.isfinite(found).all()
        assert_allclose(found, getattr(module, name)(params, x), 1e-13)
