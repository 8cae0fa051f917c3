from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import morgen
from morgen.sklearn import Classifier, Regressor
from tests.stand_ins import Astropy, Pint

EXAMPLES = Path(__file__).parent.parent / "examples"
LINEAR = morgen.Problem.from_toml(EXAMPLES / "linear.toml")
RIDGE = morgen.Problem(
    "y ~ w + sum(x[n]*W[n], n)", inputs="x", penalty="lam*sum(W[n]^2, n)", constants={"lam": 0.001}
)
SIGMOID = "y ~ sigmoid(b + sum(W[n]*x[n], n))"
SOFTMAX = "z[c] = b[c] + sum(x[n]*W[n, c], n); y[c] ~ exp(z[c])/sum(exp(z[k]), k)"
BINARY = morgen.Problem(SIGMOID, inputs="x", cost="binomial")
MULTICLASS = morgen.Problem(SOFTMAX, inputs="x", cost="multinomial")


def penalised(problem, penalty):
    return morgen.Problem(**problem.arguments | {"penalty": penalty, "constants": {"lam": 0.01}})


BINARY_RIDGE = penalised(BINARY, "lam*sum(W[n]^2, n)")
MULTICLASS_RIDGE = penalised(MULTICLASS, "lam*sum(W[n, c]^2, n, c)")


def labelled(*classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    scores = X @ random.normal(size=(2, len(classes))) + random.gumbel(size=(60, len(classes)))
    return X, np.array(classes)[scores.argmax(axis=1)], random.integers(0, 5, 60)


@parametrize_with_checks([Regressor(LINEAR), Regressor(RIDGE)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::morgen.ConvergenceWarning")  # many checks are separable
@parametrize_with_checks([Classifier(BINARY_RIDGE), Classifier(MULTICLASS)])
def test_classifier_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("problem", "classes"),
    [(BINARY, "yx"), (BINARY_RIDGE, "yx"), (MULTICLASS, "qrp"), (MULTICLASS_RIDGE, "qrp")],
)
def test_a_classifier_agrees_with_logistic_regression(problem, classes):
    X, y, weights = labelled(*classes)
    strength = 1 / (2 * 0.01 * weights.sum()) if problem.arguments["penalty"] else 1e12
    theirs = LogisticRegression(C=strength, tol=1e-10).fit(X, y, weights)
    ours = Classifier(problem).fit(X, y, weights)
    assert ours.fit_.converged and ours.classes_.tolist() == sorted(classes)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_weights_count_as_repeated_rows_in_the_errors_too():
    X, y, weights = labelled("no", "yes")
    weighted = Classifier(BINARY).fit(X, y, weights).fit_
    repeated = Classifier(BINARY).fit(X.repeat(weights, axis=0), y.repeat(weights)).fit_
    np.testing.assert_allclose(weighted.stderr["W"], repeated.stderr["W"], rtol=1e-6)


@pytest.mark.parametrize(("problem", "y"), [(BINARY, "aaabbb"), (MULTICLASS, "aabbcc")])
def test_separable_classes_do_not_converge_but_are_told_apart(problem, y):
    X = np.arange(6.0)[:, None]
    with pytest.warns(morgen.ConvergenceWarning, match="without limit"):
        fitted = Classifier(problem).fit(X, [*y])
    assert not fitted.fit_.converged
    assert fitted.predict([[-1e6], *X, [1e6]]).tolist() == [y[0], *y, y[-1]]


def test_classes_find_the_outputs_of_their_names():
    model = "s = 1 + exp(u) + exp(v); red ~ 1/s; green ~ exp(u)/s; blue ~ exp(v)/s"
    y = ["red"] + ["green"] * 2 + ["blue"] * 5
    fitted = Classifier(morgen.Problem(model, inputs=[], cost="multinomial")).fit([[1]] * 8, y)
    assert fitted.params_ == pytest.approx({"u": np.log(2), "v": np.log(5)})
    np.testing.assert_allclose(fitted.predict_proba([[1], [1]]), [[5 / 8, 2 / 8, 1 / 8]] * 2)


def test_a_classifier_refuses_what_it_cannot_fit():
    X, y, _ = labelled(*"pqr")
    with pytest.raises(ValueError, match="needs cost='binomial'"):
        Classifier(RIDGE).fit(X, y)
    with pytest.raises(ValueError, match="3 classes, which need cost='multinomial'"):
        Classifier(BINARY).fit(X, y)
    with pytest.raises(ValueError, match="masked"):
        Classifier(MULTICLASS).fit(X, np.ma.masked_equal(y, "p"))


def test_the_score_is_that_of_the_left_side():
    x = np.linspace(1, 3, 12)
    X, y = x[:, None], x * np.exp(2 - x + 0.1 * np.sin(9 * x))
    fitted = Regressor(morgen.Problem("log(y/x) ~ a + b*x", inputs="x")).fit(X, y)
    line = np.polyval(np.polyfit(x, np.log(y / x), 1), x)
    np.testing.assert_allclose(fitted.predict(X), line)
    assert fitted.score(X, y) == pytest.approx(r2_score(np.log(y / x), line))
    with pytest.raises(ValueError, match="not finite in row 0"):
        fitted.score(X, -y)


def test_an_implicit_equation_is_refused():
    circle = Regressor(morgen.Problem("0 ~ hypot(u, v) - R", inputs="u v"))
    with pytest.raises(ValueError, match="`0 ~ ...` has no data for its output 'residual'"):
        circle.fit(np.eye(2), [0, 0])


def test_a_pipeline_agrees_with_ridge():
    random = np.random.default_rng(0)
    X, y, weights = random.normal(size=(20, 3)), random.normal(size=20), random.uniform(0, 5, 20)
    ours = make_pipeline(StandardScaler(), Regressor(RIDGE, constants={"lam": 0.3}))
    theirs = make_pipeline(StandardScaler(), Ridge(alpha=0.3 * weights.sum()))
    ours.fit(X, y, regressor__sample_weight=weights)
    theirs.fit(X, y, ridge__sample_weight=weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-8)


@pytest.mark.parametrize(
    ("grid", "best"),
    [
        (
            {"sizes__b": [1, 3], "constants__lam": [1e-9, 9]},
            {"sizes__b": 3, "constants__lam": 1e-9},
        ),
        ({"sizes": [{"b": 1}, {"b": 3}]}, {"sizes": {"b": 3}}),
    ],
)
def test_a_grid_search_varies_constants_and_sizes(grid, best):
    problem = morgen.Problem(
        "y ~ sum(W[b]*t^b, b)", inputs="t", sizes={"b": 2},
        penalty="lam*sum(W[b]^2, b)", constants={"lam": 1e-6},
    )  # fmt: skip
    t = np.linspace(-1, 1, 30)
    search = GridSearchCV(Regressor(problem), grid, cv=KFold(2, shuffle=True, random_state=0))
    search.fit(t[:, None], 1 + t - 2 * t**2)
    assert search.best_params_ == best
    np.testing.assert_allclose(search.best_estimator_.params_["W"], [1, 1, -2], atol=1e-3)


def test_columns_go_by_name_or_else_in_order():
    estimator = Regressor(morgen.Problem("y ~ a + b[g]*x", inputs="x g"))
    frame = pd.DataFrame({"g": list("ppqq"), "unused": 0, "x": [0, 1, 1, 2]})
    y = [1, 3, 0, -1]
    for X in (frame, [[0, "p"], [1, "p"], [1, "q"], [2, "q"]]):
        fitted = clone(estimator).fit(X, y)
        np.testing.assert_allclose(fitted.params_["b"], [2, -1])
        np.testing.assert_allclose(fitted.predict(X), y, atol=1e-9)
    with pytest.raises(ValueError, match="X has 3 feature.*among x, g"):
        estimator.fit(np.ones((4, 3)), y)


def test_several_outputs_share_y():
    problem = morgen.Problem("u ~ a*t; v[c] ~ sum(x[n]*W[n, c], n)", inputs="t x")
    X = np.random.default_rng(0).normal(size=(8, 3))
    y = np.column_stack([2 * X[:, 0], X[:, 1:] @ [[1, 2], [3, 4]]])
    fitted = Regressor(problem).fit(X, y)
    np.testing.assert_allclose(fitted.params_["W"], [[1, 2], [3, 4]])
    np.testing.assert_allclose(fitted.predict(X), y)


def test_a_frame_of_outputs_goes_by_name():
    x = np.arange(1.0, 9)
    frame = pd.DataFrame({"x": x, "w": -x, "u": 2 * x, "v": 7 * x})
    estimator = Regressor(morgen.Problem("u ~ a*x; v ~ b*x; w ~ c*x", inputs="x"))
    fitted = estimator.fit(frame[["x"]], frame[["w", "u", "v"]])
    assert fitted.params_ == pytest.approx({"a": 2, "b": 7, "c": -1})
    np.testing.assert_allclose(fitted.predict(frame[["x"]]), frame[["w", "u", "v"]])
    assert fitted.score(frame[["x"]], frame[["v", "w", "u"]]) == pytest.approx(1)
    with pytest.raises(ValueError, match="columns besides the outputs"):
        estimator.fit(frame[["x"]], frame)


def test_masks_units_and_times_are_not_stripped():
    estimator, x = Regressor(morgen.Problem("y ~ a*x", inputs="x")), np.arange(1.0, 5)
    X, days = x[:, None], x.astype(int).astype("M8[D]")
    unused = pd.DataFrame({"x": x, "z": x})
    assert estimator.fit(unused, 2 * x).params_["a"] == pytest.approx(2)
    for arguments, words in [
        ((X, np.ma.masked_equal(x, 2)), "NaN"),
        ((list(np.ma.masked_equal(X, 2)), x), "NaN"),
        ((Astropy(X), x), "has units"),
        ((X, x, Pint(x)), "has units"),
        ((days[:, None], x), "datetime64"),
        ((pd.DataFrame({"x": days}), x), "datetime64"),
    ]:
        with pytest.raises(ValueError, match=words):
            estimator.fit(*arguments)
    grouped = Regressor(morgen.Problem("y ~ a[day]*x", inputs="x day"))
    fitted = grouped.fit(pd.DataFrame({"x": x, "day": days}), x**2)
    np.testing.assert_allclose(fitted.params_["a"], x)


@pytest.mark.parametrize(
    "titles", ["V U", "scale__v pass__u", "a__b__V(ml) U", "v other", "v__2 u", "2 U"]
)
def test_names_match_as_in_a_table_and_after_a_prefix(titles):
    X = pd.DataFrame([[1, 0], [0, 1], [1, 2]], columns=titles.split())
    plane = Regressor(morgen.Problem("y ~ a*u + b*v", inputs="u v"))
    assert plane.fit(X, [2, 3, 8]).params_ == pytest.approx({"a": 3, "b": 2})
    with pytest.raises(ValueError, match="'u' could be several columns of X"):
        plane.fit(X.set_axis(["one__u", "two__u"], axis=1), [2, 3, 8])


def test_numbered_columns_go_to_their_own_input():
    X = pd.DataFrame(np.eye(3), columns=["v1", "s__U2", "s__U1"])
    problem = morgen.Problem("y ~ sum(a[n]*u[n], n) + sum(b[m]*v[m], m)", inputs="u v")
    found = Regressor(problem).fit(X.loc[[0, 1, 2] * 2], [1, 2, 3] * 2).params_
    assert [*found["a"], *found["b"]] == pytest.approx([3, 2, 1])
