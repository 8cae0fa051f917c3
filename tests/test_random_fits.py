"""Properties that every fit must have, on models put together at random.

MORGEN_RANDOM_FITS sets how many are tried.
"""

import os
import warnings

import numpy as np
import pytest
import scipy.optimize

import morgen

# Terms in t from 0 to 1, with the range of each parameter and its power of t's unit.
TERMS = [
    ("exp(-k#*t)", {"k#": (2, 12, -1)}),
    ("exp(-((t - m#)/s#)^2)", {"m#": (0.2, 0.8, 1), "s#": (0.04, 0.15, 1)}),
    ("1/(1 + ((t - m#)/s#)^2)", {"m#": (0.2, 0.8, 1), "s#": (0.03, 0.1, 1)}),
    ("sin(w#*t)", {"w#": (15, 60, -1)}),
    ("t/(K# + t)", {"K#": (0.03, 0.3, 1)}),
    ("tanh((t - m#)/s#)", {"m#": (0.3, 0.7, 1), "s#": (0.03, 0.1, 1)}),
]


class Case:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        channels = rng.choice([0, 3])
        each = "[c]" if channels else ""
        terms, self.truth, self.powers = [f"a0{each}"], {}, {}
        for number, at in enumerate(rng.choice(len(TERMS), rng.integers(1, 3), replace=False), 1):
            formula, ranges = TERMS[at]
            terms.append(f"a{number}{each}*{formula}".replace("#", str(number)))
            for name, (low, high, power) in ranges.items():
                name = name.replace("#", str(number))
                self.truth[name], self.powers[name] = rng.uniform(low, high), power
        for number in range(len(terms)):
            self.truth[f"a{number}"] = rng.uniform(1, 3, channels or None) * rng.choice([-1, 1])
        self.module = morgen.Problem(f"y{each} ~ {' + '.join(terms)}", inputs="t").load()
        self.t = rng.random(rng.integers(80, 300))
        clean = self.module.model(self.truth, self.t)
        self.y = clean + 10 ** rng.uniform(-4, -1.5) * rng.normal(size=clean.shape)
        near = {name: value * rng.uniform(0.97, 1.03) for name, value in self.truth.items()}
        self.start = near if seed % 2 else None
        self.fit = self.module.fit(self.t, self.y, start=self.start)

    def assert_same(self, params):
        """To a millionth of a standard error."""
        for name, value in self.fit.params.items():
            assert (np.abs(params[name] - value) <= 1e-6 * self.fit.stderr[name]).all(), name


@pytest.fixture(scope="module", params=range(int(os.environ.get("MORGEN_RANDOM_FITS", 12))))
def case(request):
    return Case(request.param)


def test_the_order_of_the_rows_does_not_matter(case):
    order = case.rng.permutation(len(case.t))
    case.assert_same(case.module.fit(case.t[order], case.y[order], start=case.start).params)


def test_nor_does_batching(case):
    batch = np.stack([2 * case.y, case.y, case.y + 1])
    fits = case.module.fit_many(case.t, batch, start=case.start)
    case.assert_same({name: values[1] for name, values in fits.params.items()})


def test_a_weight_of_two_is_a_repeated_row(case):
    weights = case.rng.integers(1, 3, len(case.t))
    rows = np.arange(len(case.t)).repeat(weights)
    weighted = case.module.fit(case.t, case.y, weights=weights, start=case.start)
    repeated = case.module.fit(case.t[rows], case.y[rows], start=case.start)
    case.assert_same(
        {
            name: value + weighted.params[name] - repeated.params[name]
            for name, value in case.fit.params.items()
        }
    )


def test_units_do_not_matter(case):
    t_unit, y_unit = 10.0 ** case.rng.choice([-12, -5, 7, 12], 2)
    units = {
        name: t_unit ** case.powers[name] if name in case.powers else y_unit for name in case.truth
    }
    start = case.start and {name: value * units[name] for name, value in case.start.items()}
    fit = case.module.fit(case.t * t_unit, case.y * y_unit, start=start)
    case.assert_same({name: value / units[name] for name, value in fit.params.items()})


@pytest.mark.parametrize("wildness", [0, 1, 3])
def test_scipy_cannot_improve_what_is_called_converged(case, wildness):
    module, t, y = case.module, case.t, case.y
    start = {
        name: value * np.exp(wildness * case.rng.normal()) for name, value in case.truth.items()
    }
    bounds = dict.fromkeys(case.powers, (0, np.inf)) if wildness == 1 else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = module.fit(t, y, start=start, bounds=bounds, restarts=0)
        assert fit.converged or wildness
        assert fit.cost == pytest.approx(module.cost(fit.params, t, y), rel=1e-7)
        if fit.converged:
            assert cost_after_scipy(module, fit.params, t, y, bounds) >= fit.cost * (1 - 1e-7)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [63, 193, 255, 267, 315])
def test_a_fit_on_its_way_to_infinity_has_not_converged(seed):
    """From some of these starts, a width or a location grows without end."""
    case = Case(seed)
    for wildness in (1, 1, 2, 2, 3, 3):
        start = {name: v * np.exp(wildness * case.rng.normal()) for name, v in case.truth.items()}
        fit = case.module.fit(case.t, case.y, start=start, restarts=0)
        if fit.converged:
            polished = cost_after_scipy(case.module, fit.params, case.t, case.y, {})
            assert polished >= fit.cost * (1 - 1e-8)


def cost_after_scipy(module, params, t, y, positive):
    is_positive = module.pack({name: 0 * v + (name in positive) for name, v in params.items()})
    polished = scipy.optimize.least_squares(
        lambda x: (module.model(module.unpack(x, params), t) - y).ravel(),
        module.pack(params),
        lambda x: module.jacobian(module.unpack(x, params), t),
        bounds=(np.where(is_positive, 0, -np.inf), np.inf),
        x_scale="jac",
        ftol=1e-15,
        xtol=1e-15,
        gtol=None,
        max_nfev=200,
    )
    return 2 * polished.cost / len(t)
