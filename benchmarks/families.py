"""Families of models to try the search on: random true values, units, sizes and orders of rows.

A family makes data in natural units. It names the parameters that scale with the input or the
output, so that `draw` can change both units.
"""

import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import morgen

DRAWS = 20
SEEDS = range(1000, 1000 + DRAWS)  # not those that the search was tuned on


class Family(NamedTuple):
    formula: str
    make: Callable[..., Any]  # from a generator to the inputs and the true parameters
    units: str  # as in "a=y k=/x": the others have none
    noise: float = 0.03  # as a share of the range of the prediction
    inputs: str = "x"


def grid(rng, fewest, most, end=100.0):
    return np.linspace(0, end, int(np.exp(rng.uniform(np.log(fewest), np.log(most)))))


def decades(rng, low, high, size=None):
    return 10 ** rng.uniform(low, high, size)


def between(low, high, rows, spacing=np.linspace, **ranges):
    """A maker for a plain curve: an input from `low` to `high`, and a range for each parameter."""

    def make(rng):
        truth = {name: rng.uniform(*limits) for name, limits in ranges.items()}
        return [spacing(low, high, rng.integers(*rows))], truth

    return make


def wave(rng, x, w):
    return [x], {"c": rng.normal(), "a": rng.uniform(1, 2), "w": w, "p": rng.uniform(-3, 3)}


def fast_sine(rng):
    x = grid(rng, 60, 3000)
    return wave(rng, x, rng.uniform(0.3, 0.95) * np.pi / x[1])


def irregular_sine(rng):
    x = rng.uniform(0, 100, rng.integers(60, 400))
    return wave(rng, x, rng.uniform(0.2, 4) * np.pi * len(x) / 100)


def long_recording(rng):
    x = grid(rng, 50_000, 200_000)
    return wave(rng, x, rng.uniform(0.05, 0.9) * np.pi / x[1])


def cycle_on_a_trend(rng):
    (x,), truth = wave(rng, grid(rng, 400, 2000), rng.uniform(1, 8))
    return [x], truth | {"b": rng.uniform(0.2, 0.5), "d": rng.uniform(-0.004, 0.004)}


def fringes(rng):
    side = rng.integers(24, 80)
    x, z = np.mgrid[:side, :side].reshape(2, -1) * 1.0
    truth = wave(rng, x, rng.uniform(0.2, 2.2))[1]
    return [x, z], truth | {"v": rng.uniform(0.2, 2.2) * rng.choice([-1, 1])}


def chirp(rng):
    (x,), truth = wave(rng, grid(rng, 600, 3000), rng.uniform(0.3, 2))
    return [x], truth | {"k": rng.uniform(0.002, 0.02)}


def of_a_sine(rng):
    return wave(rng, grid(rng, 500, 3000), rng.uniform(0.3, 3))


def two_tones(rng):
    (x,), truth = wave(rng, grid(rng, 300, 2000), rng.uniform(0.5, 7))
    return [x], truth | {"b": rng.uniform(0.2, 1), "v": rng.uniform(0.5, 7), "q": rng.normal()}


def ringdown(rng):
    (x,), truth = wave(rng, grid(rng, 400, 3000), rng.uniform(0.5, 10))
    return [x], truth | {"tau": rng.uniform(8, 80)}


def narrow_line(rng):
    x = grid(rng, 5000, 50_000)
    truth = {"m": rng.uniform(5, 95), "s": x[1] * rng.uniform(1.5, 6)}
    return [x], truth | {"c": rng.normal(), "h": rng.choice([-3, 5])}


def peaks(rng, count, gap):
    """Neighbours lie about `gap` widths apart."""
    places = (np.arange(count) + rng.uniform(0.3, 0.7, count)) * 80 / count + 10
    truth = {"m": places, "s": 80 / count / gap * rng.uniform(0.7, 1.2, count)}
    return [grid(rng, 700, 1500)], truth | {"h": rng.uniform(1, 3, count), "c": 0.5}


def step(rng):
    return [grid(rng, 40, 20_000)], {"c": 1, "a": rng.choice([-1, 1]), "m": rng.uniform(10, 90)}


def hinge(rng):
    truth = {"c": 1, "a": rng.uniform(0.5, 1), "b": rng.uniform(-2, -0.5), "m": rng.uniform(15, 85)}
    return [grid(rng, 20, 2000)], truth


def peak_in_each_group(rng):
    count = int(decades(rng, 1.5, 3.3))
    x, g = np.tile(np.linspace(0, 100, 40), count), np.arange(count).repeat(40)
    truth = {"m": rng.uniform(10, 90, count), "s": rng.uniform(3, 6, count)}
    return [x, g], truth | {"h": rng.uniform(1, 2, count), "c": 1}


def far_decays(rng):
    truth = {"a": rng.uniform(1, 3, 4), "k": 10 ** (2 * np.arange(-3, 1) + rng.uniform(0, 1, 4))}
    return [np.geomspace(1e-3, 1e7, rng.integers(100, 400))], truth


def dose_response(rng):
    truth = {"c": 1, "a": 8, "e": decades(rng, -2, 1), "n": rng.uniform(0.7, 3)}
    return [np.geomspace(1e-4, 1e3, rng.integers(12, 60))], truth


def saturation(rng):
    return [grid(rng, 8, 200)], {"a": 2, "e": decades(rng, 0.5, 1.6)}


def decay(rng):
    return [grid(rng, 15, 5000)], {"c": rng.normal(), "a": 2, "k": decades(rng, -1.7, -0.8)}


def logistic(rng):
    truth = {"a": 5, "k": rng.uniform(0.1, 0.8), "m": rng.uniform(1920, 1980)}
    return [1900 + grid(rng, 40, 500)], truth


WAVE, PEAK = "c=y a=y w=/x", "c=y h=y m=x s=x"
SINE, PEAKS = "c + a*sin(w*x + p)", "c + sum(h[b]*exp(-((x - m[b])/s[b])^2/2), b)"
TUNED = {
    "a fast sine": Family(SINE, fast_sine, WAVE, 0.1),
    "irregular times": Family(SINE, irregular_sine, WAVE, 0.05),
    "a long recording": Family(SINE, long_recording, WAVE, 0.2),
    "a cycle on a trend": Family(
        f"{SINE} + b*x + d*x^2", cycle_on_a_trend, f"{WAVE} b=y/x d=y/x/x", 0.01
    ),
    "fringes": Family("c + a*sin(w*x + v*z + p)", fringes, WAVE, 0.05, "x z"),
    "a chirp": Family("c + a*sin(w*x + k*x^2 + p)", chirp, f"{WAVE} k=/x/x", 0.05),
    "a squared cosine": Family("c + a*cos(w*x + p)^2", of_a_sine, WAVE),
    "a rectified sine": Family("c + a*abs(sin(w*x + p))", of_a_sine, WAVE),
    "the exponential of a sine": Family("c + a*exp(2*sin(w*x + p))", of_a_sine, WAVE),
    "two tones": Family(f"{SINE} + b*sin(v*x + q)", two_tones, f"{WAVE} b=y v=/x"),
    "a ringdown": Family("c + a*exp(-x/tau)*cos(w*x + p)", ringdown, f"{WAVE} tau=x"),
    "a narrow line": Family("c + h*exp(-((x - m)/s)^2/2)", narrow_line, PEAK, 0.02),
    "12 peaks": Family(PEAKS, lambda rng: peaks(rng, 12, 7), PEAK, 0.01),
    "30 peaks": Family(PEAKS, lambda rng: peaks(rng, 30, 7), PEAK, 0.01),
    "8 peaks that overlap": Family(PEAKS, lambda rng: peaks(rng, 8, 2.5), PEAK, 0.005),
    "a step": Family("c + a*heaviside(x - m)", step, "c=y a=y m=x", 0.15),
    "a hinge": Family("c + a*x + b*max(x - m, 0)", hinge, "c=y a=y/x b=y/x m=x"),
    "a peak in each group": Family(
        "c + h[g]*exp(-((x - m[g])/s[g])^2/2)", peak_in_each_group, PEAK, 0.025, "x g"
    ),
    "rates over 7 decades": Family("sum(a[b]*exp(-k[b]*x), b)", far_decays, "a=y k=/x", 0.003),
    "a dose and its response": Family("c + a/(1 + (x/e)^n)", dose_response, "c=y a=y e=x"),
    "saturation": Family("a*x/(e + x)", saturation, "a=y e=x"),
    "a decay": Family("c + a*exp(-k*x)", decay, "c=y a=y k=/x"),
    "growth by the year": Family("a/(1 + exp(-k*(x - m)))", logistic, "a=y k=/x m=x"),
    "a sawtooth": Family(
        "c + a*mod(x - m, T)",
        between(0, 100, (300, 2000), c=(0, 1), a=(1, 2), m=(0, 4), T=(4, 30)), "c=y a=y/x m=x T=x",
    ),
    "a square wave": Family("c + a*sign(sin(w*x + p))", of_a_sine, WAVE),
    "a triangle wave": Family(
        "c + a*abs(frac(x/T + p) - 0.5)",
        between(0, 100, (300, 2000), c=(0, 1), a=(1, 2), p=(0, 1), T=(4, 30)), "c=y a=y T=x",
    ),
    "a jump that decays": Family(
        "c + a*heaviside(x - m)*exp(-(x - m)/tau)",
        between(0, 100, (100, 3000), c=(0, 1), a=(1, 2), m=(10, 60), tau=(8, 30)),
        "c=y a=y m=x tau=x",
    ),
    "frequency modulation": Family(
        "a*sin(w*x + b*sin(v*x))",
        between(0, 100, (700, 2000), a=(1, 2), w=(3, 6), b=(1, 4), v=(0.15, 0.5)),
        "a=y w=/x v=/x", 0.05,
    ),
    "a double slit": Family(
        "c + a*(sin(b*(x - m))/(b*(x - m)))^2*cos(d*(x - m))^2",
        between(-50, 50, (400, 900), c=(0, 1), a=(1, 2), b=(0.1, 0.2), d=(0.6, 1.2), m=(-1, 1)),
        "c=y a=y b=/x d=/x m=x", 0.02,
    ),
}  # fmt: skip


def decay_in_each_group(rng):
    g = np.arange(count := rng.integers(5, 400)).repeat(15)
    truth = {"a": rng.uniform(1, 3, count), "k": decades(rng, -1.7, -0.9, count), "c": 0.5}
    return [np.tile(np.linspace(0, 100, 15), count), g], truth


# These ten were written after the search, which has not been tuned on them.
HELD_OUT = {
    "a Lorentzian on a slope": Family(
        "c + d*x + h/(1 + ((x - m)/s)^2)",
        between(0, 100, (200, 5000), c=(0, 1), d=(-0.02, 0.02), h=(1, 3), m=(10, 90), s=(0.5, 5)),
        f"{PEAK} d=y/x",
    ),
    "Gompertz growth": Family(
        "a*exp(-u*exp(-k*x))", between(0, 100, (15, 300), a=(1, 2), u=(2, 30), k=(0.06, 0.2)),
        "a=y k=/x",
    ),
    "a stretched exponential": Family(
        "c + a*exp(-(x/tau)^n)",
        between(0.01, 1000, (30, 400), np.geomspace, c=(0, 1), a=(1, 2), tau=(1, 30), n=(0.4, 1.5)),
        "c=y a=y tau=x",
    ),
    "a resonance": Family(
        "a/sqrt((1 - (x/m)^2)^2 + (x/(m*q))^2)",
        between(1, 100, (300, 3000), a=(1, 2), m=(15, 85), q=(3, 40)), "a=y m=x", 0.01,
    ),
    "a slit": Family(
        "c + h*(sin(w*(x - m))/(w*(x - m)))^2",
        between(0, 100, (200, 2000), c=(0, 1), h=(1, 2), w=(0.2, 1.5), m=(25, 75)),
        "c=y h=y w=/x m=x", 0.01,
    ),
    "a wave packet": Family(
        "a*exp(-((x - m)/s)^2)*cos(w*x + p)",
        between(0, 100, (500, 3000), a=(1, 2), m=(25, 75), s=(4, 15), w=(1, 8), p=(-3, 3)),
        "a=y m=x s=x w=/x",
    ),
    "a modulated carrier": Family(
        "(a + d*sin(v*x + q))*sin(w*x + p)",
        between(0, 100, (800, 3000), a=(1, 2), d=(0.3, 0.8), v=(0.15, 0.8), q=(-3, 3), w=(3, 12),
                p=(-3, 3)),
        "a=y d=y v=/x w=/x",
    ),
    "a rise and a fall": Family(
        "c + a*(tanh((x - m)/s) - tanh((x - n)/u))",
        between(0, 100, (100, 2000), c=(0, 1), a=(1, 2), m=(10, 40), s=(1, 5), n=(55, 90),
                u=(1, 5)),
        "c=y a=y m=x s=x n=x u=x",
    ),
    "substrate inhibition": Family(
        "a*x/(e + x + x^2/u)",
        between(0.01, 1000, (15, 100), np.geomspace, a=(1, 2), e=(0.2, 3), u=(10, 100)),
        "a=y e=x u=x",
    ),
    "a decay in each group": Family(
        "c + a[g]*exp(-k[g]*x)", decay_in_each_group, "c=y a=y k=/x", 0.01, "x g"
    ),
}  # fmt: skip
SHAPED = {"c": (0, 1), "a": (1, 2), "m": (0, 4), "T": (5, 30)}
ROWS = 300, 2500
# These were written after the search for jumps, sidebands and aliases, and showed faults in it.
MORE_WAVES = {
    "a train of pulses": Family(
        "c + a*where(mod(x - m, T) < d, 1, 0)", between(0, 100, ROWS, **SHAPED, d=(1, 4)),
        "c=y a=y m=x T=x d=x",
    ),
    "a duty cycle": Family(
        "c + a*heaviside(d - frac(f*x + p))",
        between(0, 100, ROWS, c=(0, 1), a=(1, 2), d=(0.1, 0.9), f=(0.04, 0.3), p=(0, 1)),
        "c=y a=y f=/x", 0.08,
    ),
    "repeated doses": Family(
        "c + a*exp(-mod(x - m, T)/tau)", between(0, 100, ROWS, **SHAPED, tau=(2, 8)),
        "c=y a=y m=x T=x tau=x",
    ),
    "a sawtooth on a trend, by the year": Family(
        "c + b*x + a*frac((x - m)/T)",
        between(1950, 2050, ROWS, **SHAPED, b=(-0.05, 0.05)), "c=y a=y b=y/x m=x T=x",
    ),
    "a wrapped phase": Family(
        "mod(w*x + p, 2*pi)", between(0, 100, ROWS, w=(0.2, 3), p=(0, 6)), "w=/x", 0.02
    ),
    "a staircase": Family(
        "c + a*floor((x - m)/T)", between(0, 100, ROWS, **SHAPED), "c=y a=y m=x T=x", 0.01
    ),
    "parabolic arches": Family(
        "c + a*(mod(x - m, T)/T - 0.5)^2", between(0, 100, ROWS, **SHAPED), "c=y a=y m=x T=x"
    ),
    "a square wave at irregular times": Family(
        "c + a*sign(cos(2*pi*(x - m)/T))",
        lambda rng: between(0, 100, ROWS, rng.uniform, **SHAPED)(rng), "c=y a=y m=x T=x", 0.1,
    ),
    "a sine above a threshold": Family(
        "c + a*where(sin(w*x + p) > d, 1, 0)",
        between(0, 100, ROWS, c=(0, 1), a=(1, 2), w=(0.3, 2), p=(-3, 3), d=(-0.7, 0.7)), WAVE,
    ),
    "two lines and a jump": Family(
        "where(x < m, c + a*x, d + b*x)",
        between(0, 100, (40, 20_000), c=(0, 1), a=(0, 0.02), d=(4, 5), b=(-0.01, 0), m=(15, 85)),
        "c=y d=y a=y/x b=y/x m=x", 0.05,
    ),
    "vibrato, with phases": Family(
        "c + a*cos(2*pi*f*x + p + b*sin(2*pi*v*x + q))",
        between(0, 100, (900, 2500), c=(0, 1), a=(1, 2), f=(0.6, 1.2), p=(-3, 3), b=(0.5, 5),
                v=(0.03, 0.08), q=(-3, 3)),
        "c=y a=y f=/x v=/x", 0.05,
    ),
    "a modulated period": Family(
        "a*sin(2*pi*(x - m - b*cos(2*pi*x/u))/T)",
        between(0, 100, (900, 2500), a=(1, 2), m=(0, 1), b=(0.2, 0.7), u=(12, 30), T=(1, 2)),
        "a=y m=x b=x u=x T=x", 0.05,
    ),
    "fringes under a Gaussian": Family(
        "c + a*exp(-((x - m)/s)^2)*cos(pi*(x - m)/T)^2",
        between(-50, 50, (200, 900), c=(0, 1), a=(1, 2), m=(-0.02, 0.02), s=(10, 25), T=(2, 8)),
        "c=y a=y m=x s=x T=x",
    ),
    "a triangle by its arcsine": Family(
        "c + a*asin(sin(2*pi*(x - m)/T))", between(0, 100, (60, 600), **SHAPED), "c=y a=y m=x T=x"
    ),
    "6 Lorentzian dips that overlap": Family(
        "c - sum(h[b]/(1 + ((x - m[b])/s[b])^2), b)", lambda rng: peaks(rng, 6, 2.5), PEAK, 0.005
    ),
}  # fmt: skip
# Data that bend the wrong way for the model, so that its best fit lies at infinity.
RUNAWAY = {
    "saturation without a plateau": ("a*x/(e + x)", lambda x: x + 0.3 * x**2),
    "a dose without a plateau": ("c + a/(1 + (x/e)^n)", lambda x: 1 + x**1.5 + 0.5 * x**4),
    "a rise that never slows": ("a*(1 - exp(-x/tau))", lambda x: x + 0.3 * x**2),
}


@cache
def _module(formula, inputs, components):
    sizes = {"b": components} if components else None
    return morgen.Problem(f"y ~ {formula}", inputs=inputs, sizes=sizes).load()


def draw(family, seed):
    """The module, its data, and the parameters that made them."""
    rng = np.random.default_rng(seed)
    (x, *others), truth = family.make(rng)
    unit = dict(zip("xy", decades(rng, -5, 5, 2), strict=True))
    for name, _, written in (each.partition("=") for each in family.units.split()):
        above, *below = written.split("/")
        truth[name] = truth[name] * unit.get(above, 1) / np.prod([unit[each] for each in below])
    order = rng.permutation(len(x)) if rng.random() < 0.5 else np.arange(len(x))
    inputs = [each[order] for each in (x * unit["x"], *others)]
    components = "[b]" in family.formula and max(map(np.size, truth.values()))
    module = _module(family.formula, family.inputs, components)
    y = module.model(truth, *inputs)
    return module, [*inputs, y + family.noise * np.ptp(y) * rng.normal(size=y.shape)], truth


def is_found(family, seed):
    """Whether a fit with no start is as good as the truth; and whether it says so."""
    module, data, truth = draw(family, seed)
    fit = module.fit(*data)
    return bool(fit.cost <= module.cost(truth, *data)), fit.converged


def claims_a_runaway(formula, curve, seed):
    """Whether a fit says that it has converged, although a positive scale has no best value."""
    rng = np.random.default_rng(seed)
    x, units = np.linspace(0.05, 1, rng.integers(12, 200)), decades(rng, -5, 5, 2)
    module, y = _module(formula, "x", False), curve(x) + rng.normal(0, 0.002, len(x))
    bounds = {"tau" if "tau" in formula else "e": (0, None)}
    return module.fit(x * units[0], y * units[1], bounds=bounds).converged


def main():
    warnings.simplefilter("ignore")
    for title, families in ("tuned", TUNED), ("held out", HELD_OUT), ("more waves", MORE_WAVES):
        print(f"\n| {title} | found, of {DRAWS} | converged | seconds a fit |\n|---|---|---|---|")
        for name, family in families.items():
            began = time.perf_counter()
            found, converged = np.sum([is_found(family, seed) for seed in SEEDS], axis=0)
            seconds = (time.perf_counter() - began) / DRAWS
            print(f"| {name} | {found} | {converged} | {seconds:.2f} |", flush=True)
    print(f"\n| runaway | falsely converged, of {DRAWS} |\n|---|---|")
    for name, case in RUNAWAY.items():
        print(f"| {name} | {sum(claims_a_runaway(*case, seed) for seed in SEEDS)} |", flush=True)


if __name__ == "__main__":
    main()
