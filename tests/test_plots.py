"""What a picture holds. A file is saved to keep pyplot out of it."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import morgen

D = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
LINEAR = "y[c] ~ w[c] + sum(x[n]*W[n, c], n)"


@pytest.fixture
def draw(tmp_path):
    return lambda *given, **options: morgen.plot(*given, path=tmp_path / "a.svg", **options).axes


@pytest.fixture(scope="module")
def line():
    return morgen.fit("y ~ a + b*x", D)


def linear(inputs, outputs):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(12, inputs)), random.normal(size=(12, outputs))
    return morgen.fit(LINEAR, {"x": x, "y": y}), x, y


def test_a_curve_has_data_band_residuals_and_history(line, draw):
    top, below, history = draw(line)
    points, curve = top.lines
    assert points.get_xydata().T.tolist() == list(D.values())
    np.testing.assert_allclose(curve.get_ydata(), 0.7 + 2.2 * curve.get_xdata())
    x, y = top.collections[0].get_paths()[0].vertices.T
    np.testing.assert_allclose([y[x == 3].min(), y[x == 3].max()], np.ravel(line.interval([3])))
    np.testing.assert_allclose(below.lines[0].get_ydata(), [0.3, 0.1, -1.1, 0.7])
    np.testing.assert_array_equal(history.lines[0].get_ydata(), line.history)


def test_groups_sigma_and_rows_left_out(draw):
    frame = {
        "$x^$": [0, 1, 2, 1, 2, 3, np.nan, 7], "g": ["_p"] * 3 + ["$q^$"] * 5,
        "y": [1, 3, 5, 0, -1, -2.5, 9, 9], "w": [1] * 7 + [0],
    }  # fmt: skip
    options = {"columns": {"x": "$x^$"}, "weights": "w", "sigma": 0.5, "missing": "omit"}
    fit = morgen.fit("y ~ a + b[g]*x", frame, **options)
    top, below, _ = draw(fit)
    labels = [text.get_text() for text in top.get_legend().texts]
    assert labels == [r"g = \$q^\$", "g = _p", "95% confidence"]
    assert top.lines[0].get_xdata().tolist() == [1, 2, 3]
    residuals = ([0, -1, -2.5] - fit.predict(["$q^$"] * 3, [1, 2, 3])) / 0.5
    np.testing.assert_allclose(below.lines[0].get_ydata(), residuals)


def test_two_inputs_give_surfaces(draw):
    axes = draw(linear(2, 2)[0])
    assert [each.get_title() for each in axes if each.name == "3d"] == ["y[0]", "y[1]"]


def test_more_inputs_give_predicted_against_observed(draw):
    fit, x, y = linear(3, 4)
    points = draw(fit)[6].lines[0]
    np.testing.assert_allclose(points.get_xydata().T, [fit.predict(x)[:, 3], y[:, 3]])


def test_many_outputs_give_heat_maps(draw):
    fit, x, y = linear(1, 9)
    maps = {
        each.get_title(): each.collections[0].get_array() for each in draw(fit) if each.get_title()
    }
    order = x[:, 0].argsort()
    np.testing.assert_allclose(maps["data"], y[order].T)
    np.testing.assert_allclose(maps["residual"], (y - fit.predict(x))[order].T)


def test_a_model_without_inputs(draw):
    below = draw(morgen.fit("y ~ m", {"y": [1, 2, 6]}))[1]
    np.testing.assert_allclose(below.lines[0].get_xydata().T, [[3, 3, 3], [-2, -1, 3]])


def test_other_data(line, draw):
    for given in ([[5, 6], [1, 2]], [pd.DataFrame({"y": [1, 2], "x": [5, 6]})]):
        assert draw(line, *given)[0].lines[0].get_xydata().tolist() == [[5, 1], [6, 2]]
    with pytest.raises(ValueError, match="pass a frame or the arrays x, y"):
        draw(line, "a.png")


def test_the_fit_of_a_short_file_is_drawn_from_arrays_or_a_frame(draw):
    data = {"x": [0, 1, 2, 3], "g": [*"ppqq"], "y": [1, 3, 4, 8]}
    module = morgen.Problem("y ~ a[g] + b*x", inputs="x g").load(include="solver")
    fit = module.fit(*data.values())
    for given in (data.values(), [pd.DataFrame(data)]):
        top = draw(fit, *given)[0]
        assert top.lines[0].get_ydata().tolist() == [1, 3]
        assert top.lines[1].get_ydata()[0] == pytest.approx(fit.params["a"][0])


def test_a_descent_is_drawn_too(line, draw):
    descent = line.problem.load().gradient_descent(
        {"a": 0, "b": 0}, *D.values(), alpha=0.1, steps=7
    )
    assert len(draw(descent, *D.values())[-1].lines[0].get_ydata()) == 8


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_formats(line, suffix, magic, tmp_path):
    morgen.plot(line, path=tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(magic)
    assert not pyplot.get_fignums()


def test_without_a_path_pyplot_can_show_it(line):
    pyplot.switch_backend("agg")
    assert morgen.plot(line) is pyplot.gcf()
    pyplot.close()
