"""How often the 95% intervals hold the truth, for each cost and noise model.

Every case is drawn anew at two numbers of rows and in three units. The share counts the intervals
of all the model's parameters, and a fit that fails counts as a miss.
"""

import argparse
import warnings
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

import morgen

ROWS = 30, 300
UNITS = (1e-6, 1e3), (1.0, 1.0), (1e7, 1e-4)  # of the output and of the input
DECAY = "y ~ a*exp(-k*t) + c"


class Case(NamedTuple):
    model: str
    draw: Callable  # from (rng, fits, rows, unit of y, unit of t) to data, truth and options
    declared: dict = {}


def gaussian(rng, shape, curve):
    return 0.05 * rng.normal(size=shape)


def outliers(rng, shape, curve):
    return gaussian(rng, shape, curve) * np.where(rng.random(shape) < 0.1, 10, 1)


def proportional(rng, shape, curve):
    return gaussian(rng, shape, curve) * curve


def combined(rng, shape, curve):
    return gaussian(rng, shape, curve) * np.hypot(1, curve)


def below_quartile(rng, shape, curve):
    return gaussian(rng, shape, curve) - 0.05 * NormalDist().inv_cdf(0.75)


def serial(rng, shape, curve):
    noise = gaussian(rng, shape, curve)
    for row in range(1, shape[1]):
        noise[:, row] = 0.5 * noise[:, row - 1] + 0.75**0.5 * noise[:, row]
    return noise


def decay(noise, delta=None, **options):
    def draw(rng, fits, rows, unit, time):
        t = np.linspace(0, 5, rows)
        curve = 3 * np.exp(-t) + 0.5
        y = curve + noise(rng, (fits, rows), curve)
        given = {"constants": {"delta": delta * unit}} if delta else {}
        return (
            (t * time, y * unit),
            {"a": 3 * unit, "k": 1 / time, "c": 0.5 * unit},
            options | given,
        )

    return draw


def counts(spread=0.0, **options):
    def draw(rng, fits, rows, unit, time):
        t = np.linspace(0, 5, rows)
        rate = (60 * np.exp(-t) + 10) * np.ones((fits, 1))
        rate = rng.gamma(rate / spread, spread) if spread else rate
        return (t * time, rng.poisson(rate)), {"a": 60, "k": 1 / time, "c": 10}, options

    return draw


def trials(count):
    def draw(rng, fits, rows, unit, time):
        t = np.linspace(-2, 2, rows)
        y = rng.binomial(count, 1 / (1 + np.exp(-0.3 - 0.8 * t)), (fits, rows)) / count
        return (t * time, y), {"a": 0.3, "b": 0.8 / time}, {"weights": count}

    return draw


def classes(rng, fits, rows, unit, time):
    t, a, b = np.linspace(-2, 2, rows), np.array([0, 0.2, -0.1]), np.array([0, 0.5, -0.4])
    chosen = (a + b * t[:, None] + rng.gumbel(size=(fits, rows, 3))).argmax(axis=2)
    return (t * time, np.eye(3)[chosen]), {"a": a, "b": b / time}, {"fixed": {"a[0]": 0, "b[0]": 0}}


def channels(shared, levels):
    def draw(rng, fits, rows, unit, time):
        t, amplitudes = np.linspace(0, 5, rows), np.linspace(1, 2, 6)
        noise = shared**0.5 * rng.normal(size=(fits, rows, 1))
        noise = noise + (1 - shared) ** 0.5 * rng.normal(size=(fits, rows, 6))
        y = np.exp(-t)[:, None] * amplitudes + 0.05 * noise * np.geomspace(1 / levels, 1, 6)
        return (t * time, y * unit), {"a": amplitudes * unit, "k": 1 / time}, {}

    return draw


def subjects(rng, fits, rows, unit, time):
    """Twelve subjects with ten samples each, whatever `rows` is."""
    t, group = np.tile([0.25, 0.5, 1, 2, 3, 5, 7, 9, 12, 24], 12), np.arange(12).repeat(10)
    a, fast, slow = np.linspace(8, 14, 12), np.linspace(1, 2.5, 12), np.linspace(0.11, 0.07, 12)
    curve = a[group] * (np.exp(-slow[group] * t) - np.exp(-fast[group] * t))
    y = curve * (1 + 0.1 * rng.normal(size=(fits, 120)))
    return (t * time, group, y * unit), {"a": a * unit, "ka": fast / time, "ke": slow / time}, {}


CHANNELS = "y[c] ~ a[c]*exp(-k*t)"
SOFTMAX = "z[c] = a[c] + b[c]*t; y[c] ~ exp(z[c]) / sum(exp(z[j]), j)"
DOSED = "y ~ a[g]*(exp(-ke[g]*t) - exp(-ka[g]*t))"
CASES = {
    "least_squares": Case(DECAY, decay(gaussian)),
    "huber": Case(DECAY, decay(outliers), {"cost": "huber"}),
    "huber, tiny delta": Case(DECAY, decay(gaussian, delta=1e-4), {"cost": "huber"}),
    "soft_l1": Case(DECAY, decay(outliers), {"cost": "soft_l1"}),
    "cauchy": Case(DECAY, decay(outliers), {"cost": "cauchy"}),
    "least_absolute_deviations": Case(
        DECAY, decay(outliers), {"cost": "least_absolute_deviations"}
    ),
    "quantile 0.75": Case(
        DECAY, decay(below_quartile), {"cost": "quantile", "constants": {"q": 0.75}}
    ),
    "poisson": Case(DECAY, counts(), {"cost": "poisson"}),
    "binomial, 0 or 1": Case("y ~ sigmoid(a + b*t)", trials(1), {"cost": "binomial"}),
    "binomial, 10 trials": Case("y ~ sigmoid(a + b*t)", trials(10), {"cost": "binomial"}),
    "multinomial": Case(SOFTMAX, classes, {"cost": "multinomial"}),
    "noise s*hat(y)": Case(DECAY, decay(proportional), {"noise": "s*hat(y)"}),
    "noise s0 and s1": Case(DECAY, decay(combined), {"noise": "sqrt(s0^2 + (s1*hat(y))^2)"}),
    "noise s[c]": Case(CHANNELS, channels(0, 30), {"noise": "s[c]"}),
    "12 subjects": Case(DOSED, subjects, {"noise": "s*hat(y)", "inputs": "t g"}),
    "correlated outputs": Case(CHANNELS, channels(0.9, 1)),
    "robust: uneven": Case(DECAY, decay(proportional, errors="robust")),
    "robust: serial": Case(DECAY, decay(serial, errors="robust")),
    "robust: overdispersed": Case(DECAY, counts(4.0, errors="robust"), {"cost": "poisson"}),
}


def coverage(case, fits, rows, units, seed):
    module = morgen.Problem(case.model, **{"inputs": "t"} | case.declared).load()
    data, truth, options = case.draw(np.random.default_rng(seed), fits, rows, *units)
    with warnings.catch_warnings(action="ignore", category=morgen.ConvergenceWarning):
        found = module.fit_many(*data, start=truth, **options)
    limits, hits = found.confint(), []
    for name, value in truth.items():
        (lower, upper), is_free = limits[name], (found.stderr[name] != 0).any(axis=0)
        holds = ((lower <= value) & (value <= upper)).T & found.converged
        hits.append(holds[is_free].ravel())
    return np.concatenate(hits).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=1000, help="for each share")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("names", nargs="*", help="parts of the names of the cases to run")
    given = parser.parse_args()
    print("| case | " + " | ".join(f"{rows} rows" for rows in ROWS) + " |\n|---|---|---|")
    for name, case in CASES.items():
        if any(part in name for part in given.names or [""]):
            shares = [
                [
                    coverage(case, given.fits, rows, u, [given.seed, at])
                    for at, u in enumerate(UNITS)
                ]
                for rows in ROWS
            ]
            cells = (", ".join(f"{100 * share:.1f}" for share in each) for each in shares)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
