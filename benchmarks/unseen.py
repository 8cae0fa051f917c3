"""Models that are in no reference list, with data in random units, to try the global search."""

import numpy as np

import morgen

# The formula, the range of t, and the true parameters. A suffix gives a parameter the unit of t
# or y, or after a slash its inverse.
MODELS = {
    "hill": ("lo + (hi - lo)/(1 + (ec50/t)^h)", (1e-3, 1e2, "log"), "lo=1y hi=9y ec50=0.4t h=1.7"),
    "log dose": ("lo + hi/(1 + 10^((m - t)*h))", (-9, -3), "lo=1y hi=9y m=-6.2t h=1.3/t"),
    "gompertz": ("a*exp(-b*exp(-k*t))", (0, 30), "a=5y b=6 k=0.25/t"),
    "stretched": ("a*exp(-(t/tau)^b) + c", (0, 40), "a=3y tau=7t b=0.6 c=0.5y"),
    "lorentzians": (
        "a/(1 + ((t - m)/w)^2) + b/(1 + ((t - n)/v)^2) + c",
        (1000, 1100),
        "a=4y m=1030t w=2t b=2y n=1071t v=5t c=1y",
    ),
    "four peaks": (
        "c + sum(A[b]*exp(-((t - m[b])/s[b])^2/2), b)",
        (400, 700),
        "c=1y A=5,2,3,1y m=450,520,545,640t s=8,10,6,15t",
    ),
    "narrow peak": ("c + d*t + a*exp(-(t - m)^2/(2*s^2))", (0, 100), "c=2y d=0 a=3y m=71t s=0.5t"),
    "damped": ("a*exp(-t/tau)*cos(2*pi*f*t + p) + c", (0, 10), "a=2y tau=6t f=7.3/t p=1 c=3y"),
    "two tones": ("a*sin(w*t + p) + b*sin(v*t + r)", (0, 20), "a=2y w=9/t p=1 b=1y v=9.9/t r=2"),
    "period": ("c + a*sin(2*pi*(t - t0)/T)", (1990, 2020), "c=9y a=2y t0=1991t T=3.7t"),
    "chirp": ("a*sin(w*t + k*t^2)", (0, 10), "a=2y w=3/t k=0.2/t/t"),
    "three decays": ("sum(A[b]*exp(-t/tau[b]), b)", (0.01, 300, "log"), "A=3,2,1y tau=0.2,4,70t"),
    "arrhenius": ("A*exp(-E/t)", (280, 400), "A=1e7y E=5000t"),
    "power law": ("a*(t - t0)^b", (3, 50), "a=2y t0=2.2t b=-0.7"),
    "hinge": ("c + a*max(0, t - k)", (0, 10), "c=1y a=2y k=6.3t"),
    "step": ("c + a*erf((t - m)/s)", (-50, 250), "c=1y a=2y m=170t s=4t"),
    "logistic": ("K/(1 + exp(-r*(t - m)))", (1950, 2020), "K=8y r=0.2/t m=1998t"),
    "inhibition": ("V*t/(K + t + t^2/J)", (0.1, 200, "log"), "V=8y K=3t J=40t"),
    "bateman": ("D*(exp(-ke*t) - exp(-ka*t))", (0, 24), "D=8y ke=0.12/t ka=1.6/t"),
    "planck": ("a*t^3/(exp(t/T) - 1)", (0.1, 30), "a=1y T=2.7t"),
    "slit": ("a*sinc(k*(t - m))^2 + c", (-10, 10), "a=5y k=1.9/t m=1.2t c=0.2y"),
    "resonance": ("a/sqrt((w^2 - t^2)^2 + (g*t)^2)", (1, 100), "a=900y w=43t g=2t"),
    "log rate": ("a*exp(-exp(k)*t) + c", (0, 4000), "a=3y k=-6.5 c=1y"),
    "no linear": ("1/(p + q*t^h)", (0.1, 10), "p=0.5/y q=0.2/y h=2.2"),
    "skewed": (
        "a*exp(k*(m - t) + (k*s)^2/2)*erfc((m + k*s^2 - t)/(sqrt(2)*s))",
        (0, 60),
        "a=3y k=0.2/t m=20t s=1.5t",
    ),
}


def declared(name):
    formula, _, truth = MODELS[name]
    lengths = {text.count(",") + 1 for text in truth.split()}
    sizes = {"b": max(lengths)} if max(lengths) > 1 else None
    return morgen.Problem(f"y ~ {formula}", inputs="t", sizes=sizes)


def sample(name, module, seed, points=300):
    """Data with 1% noise in units drawn from 1e-6 to 1e6, and the parameters that made them."""
    rng = np.random.default_rng(seed)
    units = dict(zip("ty", 10 ** rng.uniform(-6, 6, 2), strict=True))
    _, (low, high, *spacing), truth = MODELS[name]
    t = (np.geomspace if spacing else np.linspace)(low, high, points) * units["t"]
    params = {}
    for text in truth.split():
        parameter, _, value = text.partition("=")
        number = value.rstrip("/ty")
        factor = np.prod([units[unit] for unit in value[len(number) :].replace("/", "")])
        values = np.array(number.split(","), float).squeeze()
        params[parameter] = values * factor ** (-1 if "/" in value else 1)
    if name == "log rate":
        params["k"] = params["k"] - np.log(units["t"])
    if name == "no linear":
        params["q"] = params["q"] / units["t"] ** params["h"]
    y = module.model(params, t)
    return t, y + 0.01 * np.ptp(y) * rng.normal(size=points), params
