"""One record for each elementwise function. To add a function, add its record here."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from importlib import import_module
from typing import Any, cast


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

    `in_sympy` is text, so that a process that derives nothing new need not import SymPy.
    `code` may call `np`, `special` (SciPy's) and the functions of `runtime/kernels/elementwise.py`.
    `partials` are formulas, given only where SymPy's own are missing or unstable. An empty one
    says that the argument cannot be fitted.
    `c` may call <math.h>, and with `$` the functions of `templates/helpers.h.j2`. It is empty if C
    lacks the function.
    """

    name: str
    in_sympy: str
    code: str
    traits: Trait = Trait.NONE
    partials: tuple[str, ...] = ()
    c: str = ""

    @cached_property
    def symbolic(self) -> Callable[..., Any]:
        scope = vars(import_module("sympy")) | vars(import_module("morgen.symbolic"))
        return cast(Callable[..., Any], eval(self.in_sympy, scope))

    @property
    def arity(self) -> int:
        return sum(f"{{{argument}}}" in self.code for argument in "uvw")


UNBOUNDED, STEEP, KINKED = Trait.UNBOUNDED, Trait.STEEP, Trait.KINKED
PERIODIC, CONDITION, INTERNAL = Trait.PERIODIC, Trait.CONDITION, Trait.INTERNAL

_RECORDS = [
    Function(
        "power",
        "Pow",
        "np.power({u}, {v})",
        UNBOUNDED | STEEP,
        ("chain(v, u^(v - 1))", "chain(u^v, log(u))"),
        c="pow({u}, {v})",
    ),
    Function("exp", "exp", "np.exp({u})", UNBOUNDED, c="exp({u})"),
    Function("log", "log", "np.log({u})", UNBOUNDED, c="log({u})"),
    Function("exp2", "lambda u: 2**u", "np.exp2({u})", UNBOUNDED, c="exp2({u})"),
    Function("expm1", "lambda u: exp(u) - 1", "np.expm1({u})", UNBOUNDED, c="expm1({u})"),
    Function("log1p", "lambda u: log(1 + u)", "np.log1p({u})", UNBOUNDED, c="log1p({u})"),
    Function("log2", "lambda u: log(u, 2)", "np.log2({u})", UNBOUNDED, c="log2({u})"),
    Function("log10", "lambda u: log(u, 10)", "np.log10({u})", UNBOUNDED, c="log10({u})"),
    Function("cbrt", "lambda u: real_root(u, 3)", "np.cbrt({u})", STEEP, ("1/(3*cbrt(u)^2)",),
             c="cbrt({u})"),
    Function("sin", "sin", "np.sin({u})", PERIODIC, c="sin({u})"),
    Function("cos", "cos", "np.cos({u})", PERIODIC, c="cos({u})"),
    Function("tan", "tan", "np.tan({u})", PERIODIC, c="tan({u})"),
    Function("asin", "asin", "np.arcsin({u})", UNBOUNDED | STEEP, c="asin({u})"),
    Function("acos", "acos", "np.arccos({u})", UNBOUNDED | STEEP, c="acos({u})"),
    Function("atan", "atan", "np.arctan({u})", c="atan({u})"),
    Function(
        "atan2",
        "atan2",
        "np.arctan2({u}, {v})",
        STEEP,
        ("chain(v, 1/(u^2 + v^2))", "-chain(u, 1/(u^2 + v^2))"),
        c="atan2({u}, {v})",
    ),
    Function("sinh", "sinh", "np.sinh({u})", UNBOUNDED, c="sinh({u})"),
    Function("cosh", "cosh", "np.cosh({u})", UNBOUNDED, c="cosh({u})"),
    Function("tanh", "tanh", "np.tanh({u})", c="tanh({u})"),
    Function("asinh", "asinh", "np.arcsinh({u})", c="asinh({u})"),
    Function("acosh", "acosh", "np.arccosh({u})", UNBOUNDED | STEEP, c="acosh({u})"),
    Function("atanh", "atanh", "np.arctanh({u})", UNBOUNDED, c="atanh({u})"),
    # Kinks, steps and branches
    Function("abs", "Abs", "np.abs({u})", KINKED, c="fabs({u})"),
    Function("max", "Max", "np.maximum({u}, {v})", KINKED, c="$max({u}, {v})"),
    Function("min", "Min", "np.minimum({u}, {v})", KINKED, c="$min({u}, {v})"),
    Function("sign", "sign", "np.sign({u})", KINKED, ("0",), c="$sign({u})"),
    Function("floor", "floor", "np.floor({u})", KINKED, ("0",), c="floor({u})"),
    Function("ceiling", "ceiling", "np.ceil({u})", KINKED, ("0",), c="ceil({u})"),
    Function("mod", "Mod", "np.mod({u}, {v})", KINKED, ("1", "-floor(u/v)"), c="$mod({u}, {v})"),
    Function("heaviside", "Heaviside", "np.heaviside({u}, {v})", KINKED, ("0", "0"),
             c="$heaviside({u}, {v})"),
    Function("where", "where", "np.where({u}, {v}, {w})", KINKED, c="{u} ? {v} : {w}"),
    Function("less", "Lt", "{u} < {v}", CONDITION, c="{u} < {v}"),
    Function("less_equal", "Le", "{u} <= {v}", CONDITION, c="{u} <= {v}"),
    Function("greater", "Gt", "{u} > {v}", CONDITION, c="{u} > {v}"),
    Function("greater_equal", "Ge", "{u} >= {v}", CONDITION, c="{u} >= {v}"),
    Function("equal", "Eq", "{u} == {v}", CONDITION, c="{u} == {v}"),
    Function("not_equal", "Ne", "{u} != {v}", CONDITION, c="{u} != {v}"),
    # Marks the branch in which a series stands for what was written.
    Function("is_small", "lambda u, v: Abs(u) < v", "np.less(np.abs({u}), {v})",
             CONDITION | INTERNAL, c="fabs({u}) < {v}"),
    Function("and", "And", "np.logical_and({u}, {v})", CONDITION, c="{u} && {v}"),
    Function("or", "Or", "np.logical_or({u}, {v})", CONDITION, c="{u} || {v}"),
    Function("not", "Not", "np.logical_not({u})", CONDITION, c="!{u}"),
    # Kept whole, because their spelled-out forms overflow or cancel
    Function("sigmoid", "sigmoid", "sigmoid({u})", c="$sigmoid({u})"),
    Function("softplus", "softplus", "softplus({u})", c="$softplus({u})"),
    Function(
        "logaddexp",
        "lambda u, v: log(exp(u) + exp(v))",
        "np.logaddexp({u}, {v})",
        partials=("sigmoid(u - v)", "sigmoid(v - u)"),
        c="$logaddexp({u}, {v})",
    ),
    Function("logcosh", "lambda u: log(cosh(u))", "logcosh({u})", partials=("tanh(u)",),
             c="$logcosh({u})"),
    Function("sinc", "sinc", "sinc({u})", partials=("sinc_slope(u)",), c="$sinc({u})"),
    Function(
        "sinc_slope",
        "lambda u: where(Eq(u, 0), 0, (cos(u) - sinc(u)) / u)",
        "sinc_slope({u})",
        INTERNAL,
        ("where(u == 0, -1/3, -sinc(u) - 2*sinc_slope(u)/u)",),
        c="$sinc_slope({u})",
    ),
    Function(
        "exprel",
        "lambda u: where(Eq(u, 0), 1, (exp(u) - 1) / u)",
        "exprel({u})",
        UNBOUNDED,
        ("exprel_slope(u)",),
        c="$exprel({u})",
    ),
    Function(
        "exprel_slope",
        "lambda u: where(Eq(u, 0), S.Half, ((u - 1) * exp(u) + 1) / u**2)",
        "exprel_slope({u})",
        UNBOUNDED | INTERNAL,
        ("where(u == 0, 1/3, (exp(u) - 2*exprel_slope(u))/u)",),
        c="$exprel_slope({u})",
    ),
    Function(
        "xlogy",
        "lambda u, v: u * log(v)",
        "xlogy({u}, {v})",
        UNBOUNDED | STEEP,
        ("log(v)", "chain(u, 1/v)"),
        c="$xlogy({u}, {v})",
    ),
    # A product in which zero wins.
    Function("chain", "Mul", "chain({u}, {v})", INTERNAL, c="$chain({u}, {v})"),
    # The shift that keeps exponentials in range. It cancels, so it needs no derivative.
    Function("peak", "Max", "np.maximum({u}, {v})", INTERNAL, ("0", "0"), c="$max({u}, {v})"),
    Function("erf", "erf", "erf({u})", c="erf({u})"),
    Function("erfc", "erfc", "erfc({u})", c="erfc({u})"),
    Function(
        "exp_erfc",
        "lambda u, v: exp(u) * erfc(v)",
        "exp_erfc({u}, {v})",
        UNBOUNDED | INTERNAL,
        ("exp_erfc(u, v)", "-2/sqrt(pi)*exp(u - v^2)"),
        c="$exp_erfc({u}, {v})",
    ),
    Function(
        "erfcx",
        "lambda u: exp(u**2) * erfc(u)",
        "erfcx({u})",
        UNBOUNDED,
        ("2*u*erfcx(u) - 2/sqrt(pi)",),
        c="$erfcx({u})",
    ),
    # Polynomials of degree u. SymPy's own derivatives of these are 0 / 0 at 1 and -1.
    Function("legendre", "legendre", "gegenbauer({u}, 0.5, {v})",
             partials=("", "gegenbauer(u - 1, 1.5, v)"), c="$three_term({u}, 0.5, {v}, 0)"),
    Function("chebyshevt", "chebyshevt", "chebyshevt({u}, {v})",
             partials=("", "u*gegenbauer(u - 1, 1, v)"), c="$three_term({u}, 0, {v}, 1)"),
    Function("gegenbauer", "gegenbauer", "gegenbauer({u}, {v}, {w})",
             partials=("", "", "2*v*gegenbauer(u - 1, v + 1, w)"),
             c="$three_term({u}, {v}, {w}, 0)"),
    # From SciPy
    Function("gamma", "gamma", "special.gamma({u})", UNBOUNDED, c="tgamma({u})"),
    Function("loggamma", "loggamma", "special.gammaln({u})", UNBOUNDED, c="lgamma({u})"),
    Function("polygamma", "polygamma", "special.polygamma({u}, {v})", UNBOUNDED),
    Function("beta", "beta", "special.beta({u}, {v})", UNBOUNDED),
    Function("logbeta", "lambda u, v: log(beta(u, v))", "special.betaln({u}, {v})",
             UNBOUNDED | INTERNAL),
    Function("erfi", "erfi", "special.erfi({u})", UNBOUNDED),
    Function("erfinv", "erfinv", "special.erfinv({u})", UNBOUNDED),
    Function("erfcinv", "erfcinv", "special.erfcinv({u})", UNBOUNDED),
    Function("besselj", "besselj", "special.jv({u}, {v})", UNBOUNDED),
    Function("bessely", "bessely", "special.yv({u}, {v})", UNBOUNDED),
    Function("besseli", "besseli", "special.iv({u}, {v})", UNBOUNDED),
    Function("besselk", "besselk", "special.kv({u}, {v})", UNBOUNDED),
    Function("airyai", "airyai", "special.airy({u})[0]"),
    Function("airyaiprime", "airyaiprime", "special.airy({u})[1]"),
    Function("airybi", "airybi", "special.airy({u})[2]", UNBOUNDED),
    Function("airybiprime", "airybiprime", "special.airy({u})[3]", UNBOUNDED),
    Function("Ei", "Ei", "special.expi({u})", UNBOUNDED),
    Function("Si", "Si", "special.sici({u})[0]"),
    Function("Ci", "Ci", "special.sici({u})[1]", UNBOUNDED),
    Function("fresnels", "fresnels", "special.fresnel({u})[0]"),
    Function("fresnelc", "fresnelc", "special.fresnel({u})[1]"),
    Function("elliptic_k", "elliptic_k", "special.ellipk({u})", UNBOUNDED),
    Function("elliptic_e", "elliptic_e", "special.ellipe({u})", UNBOUNDED | STEEP),
    Function(
        "LambertW",
        "LambertW",
        "real_only(special.lambertw({u}))",
        UNBOUNDED | STEEP,
        ("exp(-LambertW(u))/(1 + LambertW(u))",),
    ),
    Function("gammainc", "lambda u, v: lowergamma(u, v) / gamma(u)",
             "special.gammainc({u}, {v})", UNBOUNDED | STEEP),
    Function("gammaincc", "lambda u, v: uppergamma(u, v) / gamma(u)",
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
    ("chebyshevu", 2): "gegenbauer(u, 1, v)",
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
