"""What a picture holds. A file is saved to keep pyplot out of it."""

import copy
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure

import morgen
import morgen.dask
from morgen.plots.poles import poles

D = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
LINEAR = "y[c] ~ w[c] + sum(x[n]*W[n, c], n)"


@pytest.fixture
def draw(monkeypatch):
    """The axes of a picture, which is not rendered since that takes most of the time."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    return lambda *given, **options: morgen.plot(*given, path="a.svg", **options).axes


@pytest.fixture(scope="module")
def line():
    return morgen.fit("y ~ a + b*x", D)


def linear(inputs, outputs):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(12, inputs)), random.normal(size=(12, outputs))
    return morgen.fit(LINEAR, {"x": x, "y": y}), x, y


def noisy(values, size):
    return values + np.random.default_rng(0).normal(0, size, np.shape(values))


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().texts]


def bars_of(axes):
    return np.array(axes.collections[0].get_segments())[:, :, 1]


def test_a_curve_has_data_band_and_residuals(line, draw):
    top, below = draw(line)
    points, curve = top.lines
    assert points.get_xydata().T.tolist() == list(D.values())
    np.testing.assert_allclose(curve.get_ydata(), 0.7 + 2.2 * curve.get_xdata())
    x, y = top.collections[0].get_paths()[0].vertices.T
    np.testing.assert_allclose([y[x == 3].min(), y[x == 3].max()], np.ravel(line.interval([3])))
    np.testing.assert_allclose(below.lines[0].get_ydata() * 0.9**0.5, [0.3, 0.1, -1.1, 0.7])
    assert below.get_ylabel() == "residual / σ"


def test_the_history_is_drawn_on_request(line, draw):
    np.testing.assert_array_equal(draw(line, history=True)[2].lines[0].get_ydata(), line.history)


def test_groups_sigma_and_rows_left_out(tmp_path):
    frame = {
        "$x^$": [0, 1, 2, 1, 2, 3, np.nan, 7], "g": ["_p"] * 3 + ["$q^$"] * 5,
        "y": [1, 3, 5, 0, -1, -2.5, 9, 9], "w": [1] * 7 + [0],
    }  # fmt: skip
    options = {"columns": {"x": "$x^$"}, "weights": "w", "sigma": 0.5, "missing": "omit"}
    fit = morgen.fit("y ~ a + b[g]*x", frame, **options)
    top, below = morgen.plot(fit, path=tmp_path / "a.svg").axes  # as mathematics, it would fail
    assert legend_of(top) == ["$q^$", "_p", "95% confidence"] and below.get_xlabel() == "$x^$"
    np.testing.assert_allclose(bars_of(top), [[-0.5, 0.5], [-1.5, -0.5], [-3, -2]])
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
    np.testing.assert_allclose(maps["residual / σ"], fit.standardized_residuals[order].T)


def test_a_model_without_inputs(draw):
    below = draw(morgen.fit("y ~ m", {"y": [1, 2, 6]}))[1]
    np.testing.assert_allclose(below.lines[0].get_ydata() * 7**0.5, [-2, -1, 3])
    top, below = draw(morgen.fit("y ~ m[g]", {"y": [1, 2, 6, 8], "g": [*"ppqq"]}))
    assert [text.get_text() for text in below.get_xticklabels()] == ["p", "q"]
    np.testing.assert_allclose(top.lines[1].get_ydata().astype(float), [1.5, 7])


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
        assert top.lines[2].get_ydata()[0] == pytest.approx(fit.params["a"][0])


def test_a_fit_on_dask(line, draw):
    below = draw(morgen.dask.fit(line.problem.load(), *map(da.asarray, D.values())))[1]
    np.testing.assert_allclose(below.lines[0].get_ydata(), line.standardized_residuals)


def test_a_descent_is_drawn_too(line, draw):
    descent = line.problem.load().gradient_descent(
        {"a": 0, "b": 0}, *D.values(), alpha=0.1, steps=7
    )
    assert len(draw(descent, *D.values())[-1].lines[0].get_ydata()) == 8


def test_other_data_have_bars_only_if_their_sigma_is_known(draw):
    fit = morgen.fit("y ~ a + b*x", D | {"e": [1, 1, 2, 2]}, sigma="e")
    top, below = draw(fit, {"x": [5, 6], "y": [1, 2], "e": [3, 4]})
    np.testing.assert_allclose(bars_of(top), [[-2, 4], [-2, 6]])
    assert draw(fit, *D.values())[1].get_ylabel() == "residual / σ"
    below = draw(fit, [5, 6], [1, 2])[1]
    assert below.get_ylabel() == "residual"
    np.testing.assert_allclose(below.lines[0].get_ydata(), [1, 2] - fit.predict([5, 6]))


def test_a_fit_without_rows_needs_a_table(line, draw):
    saved = copy.copy(line)
    saved.data = line.data.pick(np.arange(0))
    with pytest.raises(ValueError, match="pass a frame"):
        draw(saved)
    assert draw(saved, D)[0].lines[0].get_ydata().tolist() == D["y"]


@pytest.mark.parametrize(
    ("x", "scale"),
    [
        (np.geomspace(1e-9, 1e-5, 9), "log"),
        (np.r_[0, 2.0 ** np.arange(8)], "symlog"),
        (np.r_[0, 1e-6, np.arange(1, 9)], "linear"),
        (np.r_[-1, np.geomspace(1, 1e4, 9)], "linear"),
        (np.arange(1000), "linear"),
    ],
)
def test_the_axis_is_logarithmic_where_the_data_are(x, scale, draw):
    top, below = draw(morgen.fit("y ~ a + b*x", {"x": x, "y": noisy(0 * x, 1)}))
    assert top.get_xscale() == below.get_xscale() == scale
    assert top.get_xlim()[0] < x.min() == top.lines[1].get_xdata().min()


def test_dates_stay_dates(draw):
    days = pd.date_range("2024-03-01", periods=4)
    top = draw(morgen.fit("y ~ a + b*x", D | {"x": days}))[0]
    np.testing.assert_allclose(top.lines[0].get_xdata(), top.convert_xunits(days.to_numpy()))


@pytest.mark.parametrize("options", [{"cost": "poisson"}, {"noise": "s*hat(y)"}])
def test_bars_and_residuals_follow_the_noise(options, draw):
    x = np.arange(12.0)
    y = np.rint(5000 * np.exp(noisy(-x / 2, 0.1)))
    fit = morgen.fit("y ~ exp(a - k*x)", {"x": x, "y": y}, start={"a": 8, "k": 0.5}, **options)
    top, below = draw(fit)
    noise = fit.residuals / fit.standardized_residuals
    np.testing.assert_allclose(bars_of(top).T, [y - noise, y + noise])
    np.testing.assert_allclose(below.lines[0].get_ydata(), fit.standardized_residuals)
    assert top.get_yscale() == "log"


def test_outcomes_of_0_or_1_are_pooled(draw):
    table = {"x": np.repeat([0, 1, 2], 4), "y": [0, 0, 0, 1, 0, 1, 1, 1, 0, 1, 1, 1]}
    fit = morgen.fit("y ~ sigmoid(a + b*x)", table, cost="binomial")
    top, below = draw(fit)
    shares, p = np.array([0.25, 0.75, 0.75]), fit.predict([0, 1, 2])
    np.testing.assert_allclose(top.lines[0].get_ydata(), shares)
    np.testing.assert_allclose(below.lines[0].get_ydata(), (shares - p) / (p * (1 - p) / 4) ** 0.5)


def test_a_left_side_is_what_is_drawn(draw):
    table = {"x": D["x"], "Mass (g)": D["y"], "n": [1, 2, 1, 2]}
    fit = morgen.fit("log(mass/n) ~ a + b*x", table, inputs="x n")
    left = np.log(np.divide(D["y"], table["n"]))
    top = draw(fit)[0]
    assert top.get_ylabel() == "log(Mass (g)/n)"
    np.testing.assert_allclose(top.lines[0].get_xydata().T, [D["x"], left])
    problem, data = morgen.Problem("log(y) ~ a + b*x", inputs="x"), D.values()
    top = draw(problem.load(include="solver").fit(*data), *data)[0]
    np.testing.assert_allclose(top.lines[0].get_ydata(), np.log(D["y"]))
    short = problem.load(include="descent")
    with pytest.raises(ValueError, match="cannot evaluate its left sides"):
        draw(short.gradient_descent({"a": 0, "b": 0}, *data, alpha=0.1, steps=1), *data)


def test_an_implicit_equation_is_a_contour(draw):
    angles = np.arange(9.0)
    u, v = noisy(2 * np.array([np.cos(angles), np.sin(angles)]), 0.05)
    fit = morgen.Problem("0 ~ hypot(u, v) - R", inputs="u v").load().fit(u, v)
    for given in ([], [u, v]):
        circle = draw(fit, *given)[0].collections[0].get_paths()[0].vertices
        np.testing.assert_allclose(np.hypot(*circle.T), fit.params["R"], rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "start"),
    [
        ("y ~ c + sum(h[b]*exp(-(x - m[b])^2), b)", {"m": [3, 6]}),
        ("y ~ c + g*exp(-(x - m)^2) + h*exp(-(x - n)^2)", {"m": 3, "n": 6}),
    ],
)
def test_a_sum_of_peaks_shows_each_on_the_baseline(model, start, draw):
    def peaks(x):
        return np.array([4 * np.exp(-((x - 3) ** 2)), -2 * np.exp(-((x - 6) ** 2))])

    x = np.linspace(0, 9, 40)
    top = draw(morgen.fit(model, {"x": x, "y": 1 + peaks(x).sum(axis=0)}, start=start))[0]
    found = [each.get_ydata() for each in top.lines[2:]]
    np.testing.assert_allclose(found, 1 + peaks(top.lines[1].get_xdata()), atol=1e-6)


def test_the_two_ends_of_a_sigmoid_are_no_components(draw):
    x = np.arange(9.0)
    table = {"x": x, "y": noisy(2 + 5 / (1 + x), 0.1)}
    top = draw(morgen.fit("y ~ low + (high - low)/(1 + x/K)", table, start={"K": 1}))[0]
    assert legend_of(top) == ["data", "fit", "95% confidence"]


def test_a_global_fit_shows_its_amplitudes_by_wavelength(draw):
    t, nm = np.linspace(0, 8, 30), np.arange(600, 680, 10)
    amplitudes = np.array([np.sin(nm / 30), np.cos(nm / 30)])
    table = {"t": t} | dict(zip(nm, amplitudes.T @ np.exp([-2 * t, -t / 2]), strict=True))
    table = {name if name == "t" else f"{name} nm": each for name, each in table.items()}
    model = "y[c] ~ sum(A[b, c]*exp(-k[b]*t), b)"
    fit = morgen.fit(model, table, columns={"y": "* nm"}, start={"k": [2.1, 0.4]})
    (axes,) = (each for each in draw(fit) if each.get_ylabel() == "amplitude")
    assert legend_of(axes) == ["A[0]: k[0] = 2", "A[1]: k[1] = 0.5"] and axes.get_xlabel() == "nm"
    np.testing.assert_allclose(axes.lines[1].get_xydata().T, [nm, amplitudes[1]], atol=1e-6)


def test_many_groups_get_a_panel_each_on_one_scale(draw):
    x, g = np.tile(np.arange(4), 6), np.repeat(np.arange(6), 4)
    fit = morgen.fit("y ~ a[g] + b*x", {"x": x, "g": g, "y": noisy(x + g, 0.1)})
    tops = draw(fit)[::2]
    assert [each.get_title() for each in tops] == [f"g = {at}" for at in range(6)]
    assert len({each.get_ylim() for each in tops}) == 1
    assert len(draw(fit, overlay=True)) == 2


class ByPlate(dict):
    by = "plate"

    def __getitem__(self, label):
        if (fit := super().__getitem__(label)) is None:
            raise ValueError("This fit has no result.")
        return fit


def test_a_mapping_gets_a_panel_for_each_fit(line, tmp_path):
    failed = copy.copy(line)
    failed.converged = False
    fits = ByPlate(dict.fromkeys(range(11), line) | {"$^$": failed, "empty": None})
    *tops, residuals = morgen.plot(fits, path=tmp_path / "a.svg").axes
    titles = [each.get_title() for each in tops[-3:]]
    assert titles == ["plate = 10", "$^$\nnot converged", "empty\nnot converged"]
    assert sum(each.get_marker() == "o" for each in residuals.lines) == 12


def test_a_fit_whose_cost_is_not_finite_has_an_empty_panel(line, draw):
    lost = copy.copy(line)
    lost.cost, lost.params = np.nan, {"a": np.nan, "b": np.nan}
    assert draw({"p": line, "q": lost})[2].texts[0].get_text() == "no result"


def test_fits_by_a_column_share_out_another_table(line, draw):
    table = {"plate": [*"qpq"], "x": [1, 2, 3], "y": [4, 5, 6]}
    tops = draw(ByPlate(p=line, q=line), table)[::2]
    assert [each.lines[0].get_ydata().tolist() for each in tops] == [[5], [4, 6]]


def test_the_users_own_axes(line):
    figure = Figure()
    one, top, below, *others = figure.subplots(5)
    assert morgen.plot({"p": line, "q": line}, ax=one) is figure
    assert legend_of(one) == ["p", "q", "95% confidence"]
    morgen.plot(line, ax=(top, below))
    np.testing.assert_allclose(below.lines[0].get_ydata(), line.standardized_residuals)
    morgen.plot(linear(2, 2)[0], ax=others)
    assert others[1].get_ylabel() == "observed y[1]"
    assert len(figure.axes) == 5 and not pyplot.get_fignums()
    with pytest.raises(ValueError, match="1 panel.*3 axes"):
        morgen.plot(line, ax=figure.axes[:3])


def test_maps_of_a_batch(draw):
    module = morgen.Problem("y ~ a*x; twice = 2*a", inputs="x").load()
    x, slopes = np.arange(1.0, 5), np.array([[1, 2, 3], [4, np.nan, 6]])
    cube = slopes[..., None] * x
    with pytest.warns(morgen.ConvergenceWarning):
        fits = module.fit_many(x, cube)
    labelled = xr.DataArray(cube, {"well": ["A", "B"], "hour": [1, 2, 4]}, ["well", "hour", "x"])
    for result in (fits, morgen.dask.fit_many(module, x, labelled).compute()):
        a, twice = draw(result)
        assert twice.get_title() == "twice (grey: 1 not converged)"
        np.testing.assert_allclose(a.collections[0].get_array().filled(np.nan), slopes)
    assert a.get_xlabel() == "hour" and a.get_yticklabels()[1].get_text() == "B"
    (profile,) = draw(module.fit_many(x, cube[0]), names=["twice"])
    np.testing.assert_allclose(profile.lines[0].get_ydata(), [2, 4, 6])
    (tiles,) = draw(module.fit_many(x, np.arange(8).reshape(2, 2, 2, 1) * x), names=["a"])
    np.testing.assert_allclose(tiles.images[0].get_array().ravel(), np.arange(8), atol=1e-12)
    with pytest.raises(ValueError, match="no 'twic'"):
        draw(fits, names=["twic"])


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_formats(line, suffix, magic, tmp_path):
    morgen.plot(line, path=tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(magic)
    assert not pyplot.get_fignums()


def test_without_a_path_pyplot_can_show_it(line):
    pyplot.switch_backend("agg")
    assert morgen.plot(line) is pyplot.gcf()
    pyplot.close()


@pytest.fixture(scope="module")
def plate():
    """Five compounds, one that does nothing, and a control that has no dose."""
    dose = np.tile([0, *np.geomspace(1e-3, 10, 7)], 7) * np.repeat([1] * 6 + [0], 8)
    y = noisy(100 / (1 + dose / np.repeat([0.1] * 5 + [np.inf] * 2, 8)), 2)
    table = pd.DataFrame({"Well": np.repeat([*"ABCDEFG"], 8), "Dose (µM)": dose, "y": y})
    with warnings.catch_warnings(action="ignore"):
        return table, morgen.fit("y ~ top/(1 + dose*k)", table, by="well")


def test_the_fit_of_a_label_takes_its_own_rows(plate, draw, tmp_path):
    (table, fits), path = plate, tmp_path / "plate.csv"
    table.to_csv(path, index=False)
    morgen.save(fits["B"], tmp_path / "b.json")
    loaded = morgen.load(tmp_path / "b.json")
    for fit in fits["B"], loaded, {"second": loaded, "first": fits["A"]}:
        for given in table, path:
            np.testing.assert_allclose(draw(fit, given)[0].lines[0].get_ydata(), table.y[8:16])
    assert len(draw(loaded, table.drop(columns="Well"))[0].lines[0].get_ydata()) == len(table)
    with pytest.raises(ValueError, match="no rows with Well = B"):
        draw(loaded, table[:8])
    with pytest.raises(ValueError, match="need the column 'Well'"):
        draw(fits, table.drop(columns="Well"))


def test_a_file_is_read_as_it_was_for_the_fits(draw, tmp_path):
    (path := tmp_path / "wide.csv").write_text("g,1,1,1,2,2,2\nx,0,1,2,0,1,2\ny,1,2,4,5,7,8\n")
    morgen.save(morgen.fit("y ~ a + b*x", path, by="g", transpose=True), tmp_path / "a.json")
    top, _ = draw(morgen.load(tmp_path / "a.json")[2], str(path))
    assert top.lines[0].get_ydata().tolist() == [5, 7, 8]


def test_a_flat_curve_says_so_and_a_control_keeps_the_axis(plate, draw):
    fits, words = plate[1], "no better than a constant"
    tops = draw({label: fits[label] for label in "AFG"})[::2]
    for label, top in zip("AF", tops, strict=False):
        texts = top.get_title(), fits[label].summary(), fits[label].table()["note"][0]
        assert [words in text for text in texts] == [label == "F"] * 3
    assert all(-1e-3 < top.get_xlim()[0] < 0 and top.get_xlim()[1] > 10 for top in tops)


def test_a_long_legend_lies_beside_the_data(plate, draw):
    top, _ = draw(plate[1], overlay=True)
    top.figure.draw_without_rendering()
    assert top.figure.legends[0].get_window_extent().x0 > top.get_window_extent().x1


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        (np.tan, [np.pi / 2, 3 * np.pi / 2]),
        (lambda x: -1 / (x - 1.234) ** 2, [1.234]),
        (lambda x: 1 / (1e-7 + (x - 1.234) ** 2), []),
        (lambda x: x % 1.1 + np.sin(40 * x), []),
    ],
)
def test_poles_are_told_from_peaks_and_jumps(curve, expected):
    x = np.linspace(0, 5, 200)
    assert poles(curve, x, curve(x)).tolist() == np.searchsorted(x, expected).tolist()


def test_a_curve_is_not_joined_across_a_pole(draw):
    x = np.arange(6.0)
    fit = morgen.fit("y ~ a/(x - 2.4321)", {"x": x, "y": noisy(1 / (x - 2.4321), 0.01)})
    x, y = draw(fit)[0].lines[1].get_data()
    assert x[np.isnan(y)] == pytest.approx([2.4321], abs=0.01) and not (y[1:] * y[:-1] < 0).any()
