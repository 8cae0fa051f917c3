"""Groups as blocks: the same results as with dense columns, in linear time and memory."""

import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import morgen
from morgen.results.writing import to_json
from morgen.runtime.linearize import subproblem
from tests.support import loaded, python

DECAYS = "y ~ a[g]*exp(-k[g]*t) + c; half_life[j] = log(2)/k[j]"


def decays(groups, ragged=True):
    rng = np.random.default_rng(0)
    g = rng.permutation(np.arange(groups).repeat(rng.integers(8, 20, groups) if ragged else 10))
    t, a, k = rng.uniform(0, 4, len(g)), rng.uniform(20, 40, groups), rng.uniform(0.5, 1, groups)
    return t, g, a[g] * np.exp(-k[g] * t) + 5 + 0.3 * rng.normal(size=len(g))


def fitted(monkeypatch, by_group, module, *data, **options):
    monkeypatch.setattr(subproblem, "FEW_COLUMNS", -1 if by_group else 10**9)
    monkeypatch.setattr(subproblem, "LAYOUTS", {})
    fit = module.fit(*data, **options)
    assert bool(fit._estimate.problems()[0][0].layout.form.labels) == by_group
    return fit


def assert_blocks_agree(monkeypatch, module, *data, rtol=1e-6, **options):
    blocks, dense = (fitted(monkeypatch, each, module, *data, **options) for each in (True, False))
    assert blocks.converged and dense.converged
    assert_allclose([blocks.cost, blocks.dof], [dense.cost, dense.dof], 1e-8)
    inputs = [array[:5] for array in data[: len(module.SPEC.inputs)]]
    for measure in (
        lambda fit: module.pack(fit.params),
        lambda fit: module.pack(fit.stderr),
        lambda fit: fit.covariance,
        lambda fit: [*fit.derived_stderr.values()],
        lambda fit: np.concatenate([np.ravel(each) for each in fit.confint().values()]),
        lambda fit: fit.interval(*inputs, kind="prediction"),
    ):
        expected = np.asarray(measure(dense))
        assert_allclose(measure(blocks), expected, rtol, 1e-9 * np.nanmax(abs(expected), initial=0))


@pytest.mark.parametrize(
    "cost", ["least_squares", "huber", "cauchy", "poisson", "least_absolute_deviations"]
)
@pytest.mark.parametrize(
    "options",
    [{}, {"bounds": {"k": (0.6, 0.9)}}, {"fixed": {"a[3]": 30, "c": 5}}, {"weights": 2.0}],
    ids=["plain", "bounds", "fixed", "weights"],
)
def test_blocks_agree_with_dense_columns(monkeypatch, cost, options):
    module, start = loaded(DECAYS, "t g", cost=cost), {"k": 0.7}
    assert_blocks_agree(monkeypatch, module, *decays(12), start=start, rtol=1e-5, **options)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("y ~ a[g]*exp(-k*t) + c", {}),
        ("y ~ a[g] + b[g]*t", {}),
        ("y ~ a[g] + b[g]*t + c*t^2", {"penalty": "sum(b[j]^2, j)/100"}),
        ("y ~ sum(w[g, b]*t^b, b) + c*exp(-k*t)", {"sizes": {"b": 2}}),
    ],
)
def test_other_shapes_of_model(monkeypatch, model, options):
    assert_blocks_agree(monkeypatch, loaded(model, "t g", **options), *decays(12))


def test_several_outputs_with_holes(monkeypatch):
    t, g, y = decays(12)
    y = np.c_[y, 2 * y + np.random.default_rng(1).normal(size=len(y))]
    y[::7, 0] = np.nan
    module = loaded("y[n] ~ a[g, n]*exp(-k[g]*t) + c[n]", "t g")
    assert_blocks_agree(monkeypatch, module, t, g, y, start={"k": 0.7}, missing="omit")


def test_a_group_with_too_few_rows_leaves_the_others_their_errors(monkeypatch):
    t, g, y = decays(12)
    g[0] = 12
    module = loaded("y ~ a[g] + b[g]*t + c*t^2", "t g")
    errors = [fitted(monkeypatch, each, module, t, g, y).stderr["b"] for each in (True, False)]
    assert np.isnan(errors[0]).tolist() == [False] * 12 + [True]
    assert_allclose(*errors, 1e-6)


@pytest.mark.parametrize("inputs", ["t g h", "t h g"])
def test_of_two_crossed_labels_the_larger_is_eliminated(inputs):
    t, g, y = decays(3000)
    h = np.arange(len(t)) % 3
    columns = {"t": t, "g": g, "h": h, "y": y + h}
    module = loaded("y ~ a[g]*exp(-k[g]*t) + c[h]", inputs)
    fit = module.fit(*map(columns.get, [*inputs.split(), "y"]), start={"k": 0.7})
    assert fit.converged and fit._estimate.problems()[0][0].layout.shared == 3
    assert (abs(fit.params["c"] - [5, 6, 7]) < 5 * fit.stderr["c"]).all()


@pytest.mark.parametrize("cost", ["least_squares", "huber", "poisson"])
def test_no_group_is_sacrificed_to_a_step_that_helps_the_others(cost):
    rng, groups = np.random.default_rng(0), 10_000
    g = rng.permutation(np.arange(groups).repeat(rng.integers(6, 15, groups)))
    t, k = rng.uniform(0, 4, len(g)), rng.uniform(0.5, 1, groups)
    y = 30 * np.exp(-k[g] * t) + 5 + 0.3 * rng.normal(size=len(g))
    module = loaded(DECAYS, "t g", cost=cost)
    fit, best = (module.fit(t, g, y, start=each) for each in ({"k": 1}, {"a": 30, "k": k, "c": 5}))
    assert fit.converged and fit.cost == pytest.approx(best.cost, rel=1e-10)


def test_a_ratio_to_a_control_group_keeps_the_summary_linear():
    module = loaded(f"{DECAYS}; ratio[j] = a[j]/a[0]", "t g")
    small, large = (module.fit(*decays(count), start={"k": 0.7}) for count in (20, 20_000))
    assert small.derived_stderr["ratio"][1] > 0 and np.isfinite(large.stderr["k"]).all()
    assert large.derived["ratio"][0] == 1 and "more of ratio" in large.summary()


def test_json_keeps_the_blocks_of_a_covariance_that_is_too_large(monkeypatch):
    fit = morgen.fit(DECAYS, dict(zip("tgy", decays(30), strict=True)), start={"k": 0.7})
    whole = fit.covariance
    monkeypatch.setattr("morgen.results.uncertainty.LARGEST_COVARIANCE", 10)
    record = json.loads(to_json(fit))
    assert record["covariance"] is None
    (block,) = ({k: np.array(v) for k, v in b.items()} for b in record["covariance_blocks"])
    own, shared, cross = block["own_positions"], block["shared_positions"], block["cross"]
    assert_allclose(block["within"][4], whole[np.ix_(own[4], own[4])])
    assert_allclose(cross[4], whole[np.ix_(own[4], shared)])
    first, second = block["response"][[4, 9]]
    between = cross[4] @ second.T + first @ cross[9].T - first @ block["shared"] @ second.T
    assert_allclose(between, whole[np.ix_(own[4], own[9])])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_a_hundred_thousand_groups_fit_in_500_megabytes():
    script = """if True:
        import pathlib, numpy as np, morgen
        rng, g = np.random.default_rng(0), np.arange(100_000).repeat(10)
        t, k = np.tile(np.linspace(0, 4, 10), 100_000), rng.uniform(0.5, 1, 100_000)
        y = 30 * np.exp(-k[g] * t) + 5 + 0.3 * rng.normal(size=len(g))
        module = morgen.Problem("y ~ a[g]*exp(-k[g]*t) + c", inputs="t g").load()
        fit = module.fit(t, g, y, start={"k": 1.0})
        assert fit.converged and fit.method == "variable_projection"
        assert 0.9 < np.std((fit.params["k"] - k) / fit.stderr["k"]) < 1.1
        assert len(fit.summary().splitlines()) < 70
        try:
            fit.covariance
        except ValueError as error:
            print(error)
        print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    """
    refusal, peak = python(script).splitlines()
    assert "The limit is 5,000" in refusal and int(peak) < 500_000_000 / 1024
