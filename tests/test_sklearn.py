from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import morgen
from morgen.sklearn import Regressor

EXAMPLES = Path(__file__).parent.parent / "examples"
LINEAR = morgen.Problem.from_toml(EXAMPLES / "linear.toml")
RIDGE = morgen.Problem(
    "y ~ w + sum(x[n]*W[n], n)", inputs="x", penalty="lam*sum(W[n]^2, n)", constants={"lam": 0.001}
)


@parametrize_with_checks([Regressor(LINEAR), Regressor(RIDGE)])
def test_estimator_checks(estimator, check):
    check(estimator)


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
