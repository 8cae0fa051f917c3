"""One group of a label, by its quoted name or by its position."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import morgen
from morgen import DeclarationError, Problem

T, S = np.tile(np.linspace(0, 10, 8), 3), np.repeat([1, 2, 3], 8)
Y = np.exp(-0.1 * S * T)
BY_POSITION = Problem("life = 1/k[1]; y ~ exp(-k[S]*t)", inputs="S t", start={"k": 0.2})
RELATIVE = Problem("""y ~ a[g]*t + a['A-']*t^2 + a["it's"]""", inputs="g t")


@pytest.mark.parametrize("labels", [S, S.astype(float), S.astype(str)])
def test_a_quoted_label_means_its_group(labels):
    fit = morgen.fit("life = 1/k['1']; y ~ exp(-k[S]*t)", {"S": labels, "t": T, "y": Y})
    assert fit.derived["life"] == pytest.approx(10)


@pytest.mark.parametrize(
    ("include", "target"), [("fit", "numpy"), ("solver", "numpy"), ("fit", "numba")]
)
def test_it_follows_the_order_of_the_levels(include, target):
    module, g = RELATIVE.load(include=include, target=target), np.repeat(["A+", "A-", "it's"], 8)
    y = S * T + 2 * T**2 + 3
    assert_allclose(module.fit(g, T, y).params["a"], [1, 2, 3])
    fit = module.fit(g, T, y, levels={"g": ["A-", "it's", "A+"]})
    assert_allclose(fit.params["a"], [2, 3, 1])
    assert_allclose(fit.predict(["A+"], [2]), [13])
    with pytest.raises(ValueError, match="uses the group 'A-', but the levels are"):
        module.fit(S, T, y)


def test_it_is_stored_checked_and_printed():
    stored = {"params": {"a": [2, 3, 1]}, "levels": {"g": ["A-", "it's", "A+"]}}
    assert RELATIVE.load(include="predict", **stored).predict("A+", 2) == 13
    assert RELATIVE.check().passed
    assert "is the position of 'A-' among the levels of g" in RELATIVE.derivation().text()
    assert Problem(RELATIVE.declaration.lines[0], inputs="g t").source() == RELATIVE.source()


@pytest.mark.parametrize(
    ("model", "complaint"),
    [("a*t + 'x'", "can only be a subscript"), ("a['x']*t", "no column of labels")],
)
def test_a_misplaced_label_is_refused(model, complaint):
    with pytest.raises(DeclarationError, match=complaint):
        Problem(f"y ~ {model}", inputs="t")


def test_a_position_that_is_another_groups_label_is_refused():
    full = BY_POSITION.load()
    for fit in (full.fit, full.fit_many, BY_POSITION.load(include="solver").fit):
        with pytest.raises(ValueError, match=r"Write k\['1'\] for that group, or k\['2'\] for"):
            fit(S, T, Y)


@pytest.mark.parametrize("labels", [S - 1, S + 10])
def test_any_other_number_is_a_position(labels):
    assert BY_POSITION.load().fit(labels, T, Y).derived["life"] == pytest.approx(5)


@pytest.mark.parametrize("include", ["predict", "fit"])
def test_stored_values_keep_their_positions(include):
    problem = Problem("y ~ k[S] - k[1]", inputs="S")
    module = problem.load(include=include, params={"k": [1, 20, 300]}, levels={"S": [1, 2, 3]})
    assert module.predict(3) == 280
