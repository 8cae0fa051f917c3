"""One record for each elementwise function. To add a function, add its record here."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

import sympy as sp

from morgen import symbolic


class Trait(Flag):
    NONE = 0
    UNBOUNDED = auto()  # can be infinite or NaN at a finite argument
    STEEP = auto()  # the derivative can be infinite where the value is finite
    KINKED = auto()  # the value or the derivative jumps
    PERIODIC = auto()
    CONDITION = auto()  # true or false
    INTERNAL = auto()  # made by the passes; formulas cannot call it


@dataclass(frozen=True)
class Function:
    """How to differentiate and spell a function of the arguments u, v and w.

    `code` may call `np`, `special` (SciPy's) and the functions of `runtime.elementwise`.
    `partials` are formulas, given only where SymPy's own are missing or unstable.
    """

    name: str
    symbolic: Callable[..., Any]
    code: str
    traits: Trait = Trait.NONE
    partials: tuple[str, ...] = ()

    @property
    def arity(self) -> int:
        return sum(f"{{{argument}}}" in self.code for argument in "uvw")


UNBOUNDED, STEEP, KINKED = Trait.UNBOUNDED, Trait.STEEP, Trait.KINKED
PERIODIC, CONDITION, INTERNAL = Trait.PERIODIC, Trait.CONDITION, Trait.INTERNAL

_RECORDS = [
    Function(
        "power",
        sp.Pow,
        "np.power({u}, {v})",
        UNBOUNDED | STEEP,
        ("chain(v, u^(v - 1))", "chain(u^v, log(u))"),
    ),
    Function("exp", sp.exp, "np.exp({u})", UNBOUNDED),
    Function("log", sp.log, "np.log({u})", UNBOUNDED),
    Function("exp2", lambda u: 2**u, "np.exp2({u})", UNBOUNDED),
    Function("expm1", lambda u: sp.exp(u) - 1, "np.expm1({u})", UNBOUNDED),
    Function("log1p", lambda u: sp.log(1 + u), "np.log1p({u})", UNBOUNDED),
    Function("log2", lambda u: sp.log(u, 2), "np.log2({u})", UNBOUNDED),
    Function("log10", lambda u: sp.log(u, 10), "np.log10({u})", UNBOUNDED),
    Function("cbrt", lambda u: sp.real_root(u, 3), "np.cbrt({u})", STEEP, ("1/(3*cbrt(u)^2)",)),
    Function("sin", sp.sin, "np.sin({u})", PERIODIC),
    Function("cos", sp.cos, "np.cos({u})", PERIODIC),
    Function("tan", sp.tan, "np.tan({u})", PERIODIC),
    Function("asin", sp.asin, "np.arcsin({u})", UNBOUNDED | STEEP),
    Function("acos", sp.acos, "np.arccos({u})", UNBOUNDED | STEEP),
    Function("atan", sp.atan, "np.arctan({u})"),
    Function(
        "atan2",
        sp.atan2,
        "np.arctan2({u}, {v})",
        STEEP,
        ("chain(v, 1/(u^2 + v^2))", "-chain(u, 1/(u^2 + v^2))"),
    ),
    Function("sinh", sp.sinh, "np.sinh({u})", UNBOUNDED),
    Function("cosh", sp.cosh, "np.cosh({u})", UNBOUNDED),
    Function("tanh", sp.tanh, "np.tanh({u})"),
    Function("asinh", sp.asinh, "np.arcsinh({u})"),
    Function("acosh", sp.acosh, "np.arccosh({u})", UNBOUNDED | STEEP),
    Function("atanh", sp.atanh, "np.arctanh({u})", UNBOUNDED),
    # Kinks, steps and branches
    Function("abs", sp.Abs, "np.abs({u})", KINKED),
    Function("max", sp.Max, "np.maximum({u}, {v})", KINKED),
    Function("min", sp.Min, "np.minimum({u}, {v})", KINKED),
    Function("sign", sp.sign, "np.sign({u})", KINKED, ("0",)),
    Function("floor", sp.floor, "np.floor({u})", KINKED, ("0",)),
    Function("ceiling", sp.ceiling, "np.ceil({u})", KINKED, ("0",)),
    Function("mod", sp.Mod, "np.mod({u}, {v})", KINKED, ("1", "-floor(u/v)")),
    Function("heaviside", sp.Heaviside, "np.heaviside({u}, {v})", KINKED, ("0", "0")),
    Function("where", symbolic.where, "np.where({u}, {v}, {w})", KINKED),
    Function("less", sp.Lt, "{u} < {v}", CONDITION),
    Function("less_equal", sp.Le, "{u} <= {v}", CONDITION),
    Function("greater", sp.Gt, "{u} > {v}", CONDITION),
    Function("greater_equal", sp.Ge, "{u} >= {v}", CONDITION),
    Function("equal", sp.Eq, "{u} == {v}", CONDITION),
    Function("not_equal", sp.Ne, "{u} != {v}", CONDITION),
    Function("and", sp.And, "np.logical_and({u}, {v})", CONDITION),
    Function("or", sp.Or, "np.logical_or({u}, {v})", CONDITION),
    Function("not", sp.Not, "np.logical_not({u})", CONDITION),
    # Kept whole, because their spelled-out forms overflow or cancel
    Function("sigmoid", symbolic.sigmoid, "sigmoid({u})"),
    Function("softplus", symbolic.softplus, "softplus({u})"),
    Function(
        "logaddexp",
        lambda u, v: sp.log(sp.exp(u) + sp.exp(v)),
        "np.logaddexp({u}, {v})",
        partials=("sigmoid(u - v)", "sigmoid(v - u)"),
    ),
    Function("logcosh", lambda u: sp.log(sp.cosh(u)), "logcosh({u})", partials=("tanh(u)",)),
    Function("sinc", sp.sinc, "sinc({u})", partials=("sinc_slope(u)",)),
    Function(
        "sinc_slope",
        lambda u: symbolic.where(sp.Eq(u, 0), 0, (sp.cos(u) - sp.sinc(u)) / u),
        "sinc_slope({u})",
        INTERNAL,
        ("where(u == 0, -1/3, -sinc(u) - 2*sinc_slope(u)/u)",),
    ),
    Function(
        "exprel",
        lambda u: symbolic.where(sp.Eq(u, 0), 1, (sp.exp(u) - 1) / u),
        "exprel({u})",
        UNBOUNDED,
        ("exprel_slope(u)",),
    ),
    Function(
        "exprel_slope",
        lambda u: symbolic.where(sp.Eq(u, 0), sp.S.Half, ((u - 1) * sp.exp(u) + 1) / u**2),
        "exprel_slope({u})",
        UNBOUNDED | INTERNAL,
        ("where(u == 0, 1/3, (exp(u) - 2*exprel_slope(u))/u)",),
    ),
    Function(
        "xlogy",
        lambda u, v: u * sp.log(v),
        "xlogy({u}, {v})",
        UNBOUNDED | STEEP,
        ("log(v)", "chain(u, 1/v)"),
    ),
    Function("chain", sp.Mul, "chain({u}, {v})", INTERNAL),  # a product in which zero wins
    # The shift that keeps exponentials in range. It cancels, so it needs no derivative.
    Function("peak", sp.Max, "np.maximum({u}, {v})", INTERNAL, ("0", "0")),
    Function("erf", sp.erf, "erf({u})"),
    Function("erfc", sp.erfc, "erfc({u})"),
    Function(
        "exp_erfc",
        lambda u, v: sp.exp(u) * sp.erfc(v),
        "exp_erfc({u}, {v})",
        UNBOUNDED | INTERNAL,
        ("exp_erfc(u, v)", "-2/sqrt(pi)*exp(u - v^2)"),
    ),
    Function(
        "erfcx",
        lambda u: sp.exp(u**2) * sp.erfc(u),
        "erfcx({u})",
        UNBOUNDED,
        ("2*u*erfcx(u) - 2/sqrt(pi)",),
    ),
    # From SciPy
    Function("gamma", sp.gamma, "special.gamma({u})", UNBOUNDED),
    Function("loggamma", sp.loggamma, "special.gammaln({u})", UNBOUNDED),
    Function("polygamma", sp.polygamma, "special.polygamma({u}, {v})", UNBOUNDED),
    Function("beta", sp.beta, "special.beta({u}, {v})", UNBOUNDED),
    Function("erfi", sp.erfi, "special.erfi({u})", UNBOUNDED),
    Function("erfinv", sp.erfinv, "special.erfinv({u})", UNBOUNDED),
    Function("erfcinv", sp.erfcinv, "special.erfcinv({u})", UNBOUNDED),
    Function("besselj", sp.besselj, "special.jv({u}, {v})", UNBOUNDED),
    Function("bessely", sp.bessely, "special.yv({u}, {v})", UNBOUNDED),
    Function("besseli", sp.besseli, "special.iv({u}, {v})", UNBOUNDED),
    Function("besselk", sp.besselk, "special.kv({u}, {v})", UNBOUNDED),
    Function("airyai", sp.airyai, "special.airy({u})[0]"),
    Function("airyaiprime", sp.airyaiprime, "special.airy({u})[1]"),
    Function("airybi", sp.airybi, "special.airy({u})[2]", UNBOUNDED),
    Function("airybiprime", sp.airybiprime, "special.airy({u})[3]", UNBOUNDED),
    Function("Ei", sp.Ei, "special.expi({u})", UNBOUNDED),
    Function("Si", sp.Si, "special.sici({u})[0]"),
    Function("Ci", sp.Ci, "special.sici({u})[1]", UNBOUNDED),
    Function("fresnels", sp.fresnels, "special.fresnel({u})[0]"),
    Function("fresnelc", sp.fresnelc, "special.fresnel({u})[1]"),
    Function("elliptic_k", sp.elliptic_k, "special.ellipk({u})", UNBOUNDED),
    Function("elliptic_e", sp.elliptic_e, "special.ellipe({u})", UNBOUNDED | STEEP),
    Function(
        "LambertW",
        sp.LambertW,
        "real_only(special.lambertw({u}))",
        UNBOUNDED | STEEP,
        ("exp(-LambertW(u))/(1 + LambertW(u))",),
    ),
    Function("gammainc", lambda u, v: sp.lowergamma(u, v) / sp.gamma(u),
             "special.gammainc({u}, {v})", UNBOUNDED | STEEP),
    Function("gammaincc", lambda u, v: sp.uppergamma(u, v) / sp.gamma(u),
             "special.gammaincc({u}, {v})", UNBOUNDED | STEEP),
]  # fmt: skip

FUNCTIONS = {record.name: record for record in _RECORDS}

# Functions that are formulas in the ones above, by name and number of arguments.
SHORTHANDS = {
    ("sqrt", 1): "u^0.5",
    ("log", 2): "log(u)/log(v)",
    ("hypot", 2): "sqrt(u^2 + v^2)",
    ("relu", 1): "max(u, 0)",
    ("clip", 3): "min(max(u, v), w)",
    ("heaviside", 1): "heaviside(u, 0.5)",
    ("frac", 1): "u - floor(u)",
    ("logit", 1): "log(u) - log1p(-u)",
    ("cot", 1): "1/tan(u)",
    ("sec", 1): "1/cos(u)",
    ("csc", 1): "1/sin(u)",
    ("coth", 1): "1/tanh(u)",
    ("sech", 1): "1/cosh(u)",
    ("csch", 1): "1/sinh(u)",
    ("acot", 1): "atan(1/u)",
    ("asec", 1): "acos(1/u)",
    ("acsc", 1): "asin(1/u)",
    ("acoth", 1): "atanh(1/u)",
    ("asech", 1): "acosh(1/u)",
    ("acsch", 1): "asinh(1/u)",
    ("factorial", 1): "gamma(u + 1)",
    ("binomial", 2): "1/((u + 1)*beta(v + 1, u - v + 1))",
    ("digamma", 1): "polygamma(0, u)",
    ("trigamma", 1): "polygamma(1, u)",
    ("lowergamma", 2): "gamma(u)*gammainc(u, v)",
    ("uppergamma", 2): "gamma(u)*gammaincc(u, v)",
    ("KroneckerDelta", 2): "where(u == v, 1, 0)",
    ("re", 1): "u",
    ("im", 1): "0*u",
    ("conjugate", 1): "u",
}

# Other spellings, from SymPy and NumPy.
ALIASES = {
    "Abs": "abs", "Max": "max", "Min": "min", "Mod": "mod", "Heaviside": "heaviside", "Sum": "sum",
    "maximum": "max", "minimum": "min", "ceil": "ceiling", "ln": "log", "pow": "power",
    "expit": "sigmoid", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2",
    "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
}  # fmt: skip
