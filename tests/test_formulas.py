"""What is printed must be true: read it back, and compare it with the generated module."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from hypothesis import HealthCheck, assume, given, settings
from markdown_it import MarkdownIt

import morgen
from morgen.formulas.gradient import symbolic_prediction
from morgen.functions import FUNCTIONS, Function, Trait
from morgen.sampling import samples
from tests.declarations import cases
from tests.formula_reader import Reader, from_latex, sections

EXAMPLES = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("examples/*.toml"))}
LINEAR = "y[c] ~ w[c] + sum(x[n]*W[n, c], n)"
SOFTMAX = "z[c] = sum(x[n]*W[n, c], n); y[c] ~ exp(z[c])/sum(exp(z[k]), k)"
AWKWARD = {
    "groups": ("y ~ Vm[g]*x/(K + x) + sum(B[g, n]*u[n], n)", {"inputs": "x g u"}),
    "list": ("f[b] = [x[0], sin(a*x[1]), 1]; y[c] ~ sum(f[b]*W[b, c], b)", {}),
    "elements": ("y ~ w[0] + w[1]*erf(k*x) + w[2]*x^2", {}),
    "where": ("y ~ where((x > c) & (x < 9), a*sqrt(x - c), b) + floor(3*x)*a", {}),
    "softmax": (SOFTMAX, {}),
    "cross_entropy": (SOFTMAX, {"cost": "-sum(y[c]*log(hat(y[c])), c)"}),
    "quadratic_form": ("y ~ sum(x[n]*A[n, m]*x[m], n, m) + sum(A[n, n], n)", {}),
    "symmetric": ("S[n, m] = A[n, m] + A[m, n]; y[n] ~ sum(S[n, m]*x[m], m)", {}),
    "rank_3": ("y[c] ~ sum(x[n]*T[n, m, c]*x[m], n, m)", {}),
    "radial": ("f[b] = exp(-sum((x[n] - M[n, b])^2, n)/s[b]^2); y ~ sum(f[b]*w[b], b)", {}),
    "broadcasts": ("y[c] ~ a[c]*exp(-k[c]*x)/(b[c] + x) - x/d[c] + e*c", {}),
    "bare_axes": ("y ~ sum(sin(a*j*x), j) + sum(b, k)", {"sizes": {"j": 3, "k": 4}}),
    "nested_calls": ("y ~ log(erfc(sum(x[n]*w[n], n) - b))", {}),
    "constant": ("y[c] ~ a + 0*x", {}),
    "tied": ("k2 = 2*k1; k3 = k1; f = exp(-k2*x); y1 ~ f; y2 ~ k3*f - (b - x)", {}),
    "hill": ("y ~ lo + (hi - lo)/(1 + (e/x)^h)", {"cost": "poisson"}),
    "stable_forms": (
        "y ~ sinc(a*x) + exp(b*x)*erfc(c*x) + (exp(d*x) - 1)/(d*x) + log(exp(a) + exp(x))",
        {},
    ),
    "kinks": ("y ~ max(a*x, b) + abs(abs(x - c) - a) + sigmoid(a*x)^3", {"cost": "quantile"}),
    "huber": (LINEAR, {"cost": "huber", "constants": {"delta": 0.4}}),
    "soft_l1": (LINEAR, {"cost": "soft_l1", "penalty": "0.1*sum(abs(W[n, c]), n, c)"}),
    "cauchy": (LINEAR, {"cost": "cauchy", "penalty": "sum(sqrt(sum(W[n, c]^2, c)), n)"}),
    "likelihood": (
        LINEAR,
        {"cost": "sum((hat(y[c]) - y[c])^2, c)/s^2 + 2*log(s)", "start": {"s": 1.0}},
    ),
    "coupled_cost": (LINEAR, {"cost": "sum(hat(y[c]) - y[c], c)^2", "penalty": "sum(w[c], c)"}),
    "taken_names": (
        "r_y[p] = tanh(sum(x[v]*V[v, p], v)); y ~ P*sum(r_y[p]*z[p], p) + g*R + X*u_1 + r",
        {},
    ),
}
SCORE = "b + sum(x[n]*w[n], n)"
HIDDEN = "(v[j] + sum(x[n]*V[n, j], n))"
# The models of a course, each with lines that its teacher would write.
COURSE = {
    "ridge": (f"y ~ {SCORE}", {"penalty": "lam*sum(w[n]^2, n)", "constants": {"lam": 0.1}},
              "∂g/∂w = (2/P) Xᵀ r + 2 lam w"),
    "logistic": (f"y ~ sigmoid({SCORE})", {"cost": "binomial"}, "z = b + X w", "δ = hat(y) − y",
                 "g = −(1/P) 1ᵀ (y ⊙ log(hat(y)) + (1 − y) ⊙ log(1 − hat(y)))"),
    "spelled_logistic": (f"z = {SCORE}; y ~ exp(z)/(1 + exp(z))",
                         {"cost": "-(y*log(hat(y)) + (1 - y)*log(1 - hat(y)))"},
                         "δ = hat(y) − y", "∂g/∂w = (1/P) Xᵀ δ"),
    "probit": (f"y ~ (1 + erf(({SCORE})/sqrt(2)))/2", {"cost": "binomial"},
               "hat(y) = (1 + erf(u_1/sqrt(2))) / 2"),
    "multinomial": (SOFTMAX, {"cost": "multinomial"}, "∂g/∂W = (1/P) Xᵀ (hat(Y) − Y)"),
    "spelled_softmax": ("e[c] = exp(w[c] + sum(x[n]*W[n, c], n)); y[c] ~ e[c]/sum(e[k], k)",
                        {"cost": "-sum(y[c]*log(hat(y[c])), c)"}, "Δ = diag(Y 1) hat(Y) − Y"),
    "counts": (f"y ~ exp({SCORE})", {"cost": "poisson"}, "δ = hat(y) − y"),
    "exposure": ("y ~ t*exp(a + b*x)", {"cost": "poisson", "inputs": "x t"},
                 "∂g/∂b = (1/P) (hat(y) − y)ᵀ x"),
    "tempered": ("z[c] = sum(x[n]*W[n, c], n); q[k] = exp(z[k]/2)/sum(exp(z[j]/2), j); y[c] ~ q[c]",
                 {"cost": "multinomial"}, "∂g/∂W = (1 / (2 P)) Xᵀ (Q − Y)"),
    "hinge": (f"y ~ {SCORE}", {"cost": "max(0, 1 - y*hat(y))"},
              "δ = heaviside(1 − y ⊙ hat(y)) ⊙ y"),
    "gaussian": ("y ~ a + b*x",
                 {"cost": "(y - hat(y))^2/(2*s^2) + log(s) + log(2*pi)/2", "start": {"s": 1}},
                 "g = (1/P) 1ᵀ (r² / (2 s²) + log(s) + log(2 π) / 2)",
                 "∂g/∂s = 1/s − (1 / (P s³)) ‖r‖²"),
    "noise": ("y ~ a*exp(-k*x)", {"noise": "s*hat(y)"}, "σ = s hat(y)", "δ_σ = 1/σ − r²/σ³"),
    "radial_basis": ("f[b] = exp(-sum((x[n] - M[n, b])^2, n)/(2*s[b]^2)); y ~ sum(f[b]*w[b], b)",
                     {}, "Z[p, b] = −U_1[p, b] / (2 s[b]²)", "Δ = (r wᵀ) ⊙ F"),
    "mixture": ("y ~ sum(a[k]*exp(-(x - mu[k])^2/(2*s[k]^2)), k)", {},
                "∂g/∂s = (2/P) (((r aᵀ) ⊙ U_1 ⊙ (x 1ᵀ − 1 muᵀ)²)ᵀ 1 / s³)"),
    "two_layers": (f"h[j] = 1/(1 + exp(-{HIDDEN})); y ~ sigmoid(c + sum(h[j]*w[j], j))",
                {"cost": "binomial"}, "δ_y = hat(y) − y", "Δ_h = (δ_y wᵀ) ⊙ (1 − H) ⊙ H"),
    "classifier": (f"h[j] = relu{HIDDEN}; z[c] = w[c] + sum(h[j]*W[j, c], j); "
                   "y[c] ~ exp(z[c] - logsumexp(z[k], k))", {"cost": "multinomial"},
                   "Δ_z = hat(Y) − Y", "Δ_h = (Δ_z Wᵀ) ⊙ heaviside(S)"),
    "autoencoder": ("h[k] = sum(x[n]*C[n, k], n); y[n] ~ sum(C[n, k]*h[k], k)", {},
                    "∂g/∂C = (2/P) (Rᵀ H + Xᵀ R C)"),
    "damped": ("k = z*w; y ~ a*exp(-k*x)*cos(w*x) + b/k", {},
               "hat(y) = a (exp(−k x) ⊙ cos(w x)) + b/k"),
    "log_scale": ("log(y) ~ a - b*x", {}, "f = a − b x", "r = f − log(y)"),
    "circle": ("0 ~ hypot(u - u0, v - v0) - R", {"inputs": "u v"}, "g = (1/P) ‖f‖²"),
    "by_group": ("ec50[c] = 10^lec[c]; y ~ top*x/(ec50[c] + x)", {"inputs": "x c"},
                 "hat(y)[p] = top x[p] / (ec50[c[p]] + x[p])"),
    "quoted": ("y ~ Vm[c]*x + Vm['a']^2/Vm['b']", {"inputs": "x c"},
               "hat(y)[p] = Vm[c[p]] x[p] + Vm['a']²/Vm['b']"),
}  # fmt: skip
CASES = [*EXAMPLES, *AWKWARD, *COURSE]


@cache
def declared(case):
    if case in EXAMPLES:
        return morgen.Problem.from_toml(EXAMPLES[case])
    model, options, *_ = (AWKWARD | COURSE)[case]
    return morgen.Problem(model.replace("; ", "\n"), **{"inputs": "x"} | options)


@cache
def computed(problem):
    """Arrays by name, and the cost and gradient that the generated module gives for them."""
    declaration = problem.declaration
    sample = next(samples(declaration, seed=1, count=1))
    if declaration.cost_name == "multinomial":
        sample.outputs[0] /= sample.outputs[0].sum(axis=1, keepdims=True)
    arrays = dict(zip(declaration.data, sample.data, strict=True))
    for column, levels in sample.levels.items():
        arrays[column] = np.array([levels.index(label) for label in arrays[column]])
    arrays |= {repr(name): sample.levels[c].index(name) for c, name in declaration.quoted.values()}
    options = {"levels": sample.levels} if sample.levels else {}
    module = problem.load(include="descent")
    cost, gradient = module.cost_and_gradient(sample.params, *sample.data, **options)
    constants = {name: np.array(value)[()] for name, value in declaration.constant_values.items()}
    return arrays | sample.params | constants, cost, gradient


def assert_true(problem, text, latex=None):
    known, cost, gradient = computed(problem)
    reader = Reader(text, known)
    equations = re.findall(r"^(.*) &= (.*?)(?: \\\\)?$", latex or "", re.MULTILINE)
    assert latex is None or equations
    values = reader.run([from_latex(" = ".join(sides), reader.shapes) for sides in equations])
    assert values[reader.cost] == pytest.approx(cost, rel=1e-10)
    for name, slope in gradient.items():
        np.testing.assert_allclose(values[f"∂{reader.cost}/∂{name}"], slope, 1e-9, 1e-13)
    return values


@pytest.mark.parametrize("notation", ["matrix", "index"])
@pytest.mark.parametrize("case", CASES)
def test_printed_formulas_give_the_generated_gradient(case, notation):
    derivation = declared(case).derivation(notation)
    assert_true(declared(case), derivation.text())
    assert_true(declared(case), derivation.text(), derivation.markdown())
    assert max(map(len, derivation.text().splitlines())) <= 100


@pytest.mark.parametrize("right, wrong", [("cos(Z)", "sin(Z)"), ("(2/P) Fᵀ", "(1/P) Fᵀ")])
def test_the_reader_notices_a_wrong_formula(right, wrong):
    problem = declared("sines")
    with pytest.raises(AssertionError, match="Not equal"):
        assert_true(problem, problem.derivation().text().replace(right, wrong))


@pytest.mark.parametrize("case", ["sines", "cross_entropy", "hill", "groups"])
def test_the_printed_model_is_the_generated_model(case):
    problem = declared(case)
    known = computed(problem)[0]
    values = assert_true(problem, problem.derivation("index").text())
    params = {name: known[name] for name in problem.declaration.parameters}
    inputs = [known[name] for name in problem.declaration.inputs]
    np.testing.assert_allclose(values["hat(y)"], problem.load().model(params, *inputs))


def test_the_sines_read_as_in_a_textbook():
    parts = sections(str(declared("sines").derivation()))
    assert parts["Model"] == ["Z = 1 vᵀ + X V", "F = sin(Z)", "hat(Y) = 1 wᵀ + F W"]
    assert parts["Cost"] == ["R = hat(Y) − Y", "g = (1/P) ‖R‖²"]
    assert parts["Gradient"] == [
        "Δ = (R Wᵀ) ⊙ cos(Z)",
        "∂g/∂v = (2/P) Δᵀ 1",
        "∂g/∂V = (2/P) Xᵀ Δ",
        "∂g/∂w = (2/P) Rᵀ 1",
        "∂g/∂W = (2/P) Fᵀ R",
    ]
    assert parts["Descent step"] == [f"{name} ← {name} − α ∂g/∂{name}" for name in "vVwW"]


@pytest.mark.parametrize("case", COURSE)
def test_a_course_reads_as_its_teacher_writes(case):
    text = declared(case).derivation().text()
    lines = [line for part in sections(text).values() for line in part]
    assert [line for line in COURSE[case][2:] if line not in lines] == []
    assert not re.search(r"\d{8}|[ (−][2-9] 1|\(−\w+\)|−\(−", text)


def test_an_equation_without_an_output_lists_no_data_for_it():
    assert "output" not in " ".join(sections(str(declared("circle").derivation()))["Names"])


@pytest.mark.parametrize("case", ["stable_forms", "hill", "cauchy", "softmax"])
def test_numerical_devices_read_as_ordinary_mathematics(case):
    internal = [name for name, record in FUNCTIONS.items() if Trait.INTERNAL in record.traits]
    text = declared(case).derivation().text()
    assert not [name for name in (*internal, "xlogy", "log1p", "logsumexp") if name in text]


def test_a_new_function_prints(monkeypatch):
    record = Function("soft_sign", "lambda u: u / (1 + abs(u))", "({u} / (1 + np.abs({u})))")
    monkeypatch.setitem(FUNCTIONS, record.name, record)
    problem = morgen.Problem("y ~ soft_sign(a*x)", inputs="x")
    assert "soft_sign(a x)" in problem.derivation().text()
    assert r"\mathrm{soft\_sign}" in problem.derivation().latex()
    assert_true(problem, problem.derivation().text())
    assert_symbolic_gradient(problem)


@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(cases())
def test_random_declarations_print_true_formulas(case):
    problem = morgen.Problem(**case.arguments)
    arrays, cost, gradient = computed(problem)
    assume(all(np.isfinite(each).all() for each in (cost, *gradient.values())))
    assume(not problem.declaration.label_axes)  # their levels, not `sizes`, set an axis's length
    assert_true(problem, problem.derivation("index").text())
    assert_symbolic_gradient(problem)
    if not any(1 in np.shape(array) for array in arrays.values()):  # the reader needs that
        assert_true(problem, problem.derivation().text())


def test_the_structure_is_stated():
    linear, sines = (sections(str(declared(case).derivation())) for case in ("linear", "sines"))
    assert "is convex" in " ".join(linear["Structure"])
    assert "linear in w, W, and nonlinear in v, V" in " ".join(sines["Structure"])


def test_an_unknown_notation_is_refused():
    with pytest.raises(ValueError, match="'matrix' or 'index', but got 'tensor'"):
        declared("linear").derivation("tensor")


# Names and pages

ODD_NAMES = "lambda λ τ_1 half_life __init__ a_b_c größe 温度 Ж é E I N pi_ ℓ µ0 A1 Α".split()  # noqa: SIM905


def oddly_named():
    terms = " + ".join(f"{name}*f^{at + 1}" for at, name in enumerate(ODD_NAMES))
    model = f"f = sin(sum(x_in[θ]*_w[θ], θ)*k[état_1])\ny_é ~ {terms}"
    return morgen.Problem(model, inputs="x_in état_1")


def test_names_stay_text():
    problem = oddly_named()
    derivation = problem.derivation()
    assert_true(problem, derivation.text())
    table = derivation.markdown().split("| --- |\n")[1].split("\n\n")[0]
    symbols = [row.split(" | ")[0] for row in table.splitlines()]
    assert len(set(symbols)) == len(symbols)
    assert r"\mathit{half\_life}" in table and r"\textit{温度}" in table
    page = MarkdownIt().enable("table").render(derivation.markdown())
    assert not re.search("<(em|strong|a)[ >]", page)
    assert page.count("<tr>") == len(symbols) + 1
    assert page.count('<code class="language-math">') == derivation.markdown().count("```math") > 3


def oddly_labelled():
    return morgen.Problem("y ~ a[g]*x + a['5% $_`é'] + a['wild type']", inputs="x g")


def test_labels_stay_text():
    derivation = oddly_labelled().derivation()
    assert "a['5% $_`é'] + a['wild type']" in derivation.text()
    assert not re.search("[$`%]", derivation.markdown().split("```")[1])


def test_notebooks_show_mathematics():
    problem = declared("sines")
    for shown in (problem._repr_markdown_(), problem.derivation()._repr_markdown_()):
        assert "$$\n\\begin{aligned}\nZ &= " in shown
        assert "`" not in shown


def wide_problems():
    names = [f"the_amplitude_of_component_{k}" for k in range(6)]
    terms = " + ".join(f"{name}*x^{k}" for k, name in enumerate(names))
    peaks = " + ".join(f"a{k}*exp(-((x - m{k})/s{k})^2)" for k in range(12))
    for model in (
        f"({terms})/(1 + {'*'.join(names)})",
        f"where(x > {names[0]}, sqrt({terms}), x^({terms}))",
        peaks,
    ):
        yield morgen.Problem(f"y ~ {model}", inputs="x", cost="huber")


def compiled(latex, folder):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pdflatex is not installed")
    (folder / "page.tex").write_text(latex, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    return (folder / "page.log").read_text(errors="replace")


@pytest.mark.parametrize("notation", ["matrix", "index"])
def test_latex_compiles_and_stays_on_the_page(notation, tmp_path):
    # One run for all, since starting TeX is most of the work. Only the first needs a preamble.
    problems = [oddly_named(), oddly_labelled(), *map(declared, CASES), *wide_problems()]
    documents = [problem.derivation(notation).latex() for problem in problems]
    bodies = [re.split(r"\\(?:begin|end)\{document\}", document)[1] for document in documents[1:]]
    whole = documents[0].replace(r"\end{document}", r"\newpage".join(["", *bodies]))
    log = compiled(whole + r"\end{document}", tmp_path)
    assert not re.findall("Overfull.*|Missing character.*", log)


# problem.gradient


def slope_letters(problem, name):
    """The free indices of a parameter's gradient, which are those of the index notation."""
    found = re.search(rf"/∂{name}\[(.*?)\]", problem.derivation("index").text())
    return found[1].split(", ") if found else []


def lambdified(expression, names):
    plain = {sp.Symbol(name): sp.Symbol(name.replace("'", "_")) for name in names}
    extras = {"where": lambda test, a, b: a if test else b, "sign": np.sign}
    # SymPy takes many seconds to print its own Heaviside as code.
    expression = expression.xreplace(plain).replace(sp.Heaviside, sp.Function("heaviside"))
    return sp.lambdify([plain[sp.Symbol(n)] for n in names], expression, [extras, "scipy", "numpy"])


def assert_symbolic_gradient(problem):
    known, _, gradient = computed(problem)
    sizes = Reader(problem.derivation("index").text(), known).sizes
    assert list(problem.gradient) == list(gradient)
    for name, expression in problem.gradient.items():
        letters = slope_letters(problem, name)
        function = lambdified(expression, [*known, *sizes, *letters])
        for place in np.ndindex(np.shape(gradient[name])):
            with np.errstate(invalid="ignore"):
                value = function(*known.values(), *sizes.values(), *place)
            assert value == pytest.approx(np.asarray(gradient[name])[place], rel=1e-9, abs=1e-13)


@pytest.mark.parametrize("case", [*EXAMPLES, *AWKWARD, "noise", "circle", "by_group", "quoted"])
def test_symbolic_gradient_is_the_generated_gradient(case):
    assert_symbolic_gradient(declared(case))


@pytest.mark.parametrize("case", ["sines", "list", "where", "multinomial", "circle", "quoted"])
def test_symbolic_prediction_is_the_generated_model(case):
    problem = declared(case)
    declaration, known = problem.declaration, computed(problem)[0]
    sizes = Reader(problem.derivation("index").text(), known).sizes
    sample = next(samples(declaration, seed=1, count=1))
    options = {"levels": sample.levels} if sample.levels else {}
    model = problem.load(include="predict").model(sample.params, *sample.inputs, **options)
    ((name, expression),) = symbolic_prediction(declaration).items()
    letters = [index.name for index in declaration.outputs[name].indices]
    assert {*morgen.axes(" ".join([*letters, "_"]))[:-1]} == expression.atoms(sp.Idx)
    function = lambdified(expression, [*known, *sizes, *letters])
    for place in np.ndindex(model.shape):
        with np.errstate(invalid="ignore"):
            assert function(*known.values(), *sizes.values(), *place) == pytest.approx(model[place])


def test_symbolic_formulas_keep_exact_constants():
    problem = morgen.Problem("y ~ a*x/sqrt(2*pi) + sin(pi/180*a)", inputs="x")
    a, x = sp.Symbol("a"), sp.IndexedBase("x")[morgen.axes("p")]
    expected = a * x / sp.sqrt(2 * sp.pi) + sp.sin(sp.pi * a / 180)
    assert symbolic_prediction(problem.declaration) == {"y": expected}


@pytest.mark.parametrize("case", ["sines", "groups", "where", "list", "quadratic_form"])
def test_symbolic_gradient_takes_substitutions(case):
    problem = declared(case)
    known, _, gradient = computed(problem)
    sizes = Reader(problem.derivation("index").text(), known).sizes
    lengths = {sp.Symbol(name, integer=True, positive=True): n for name, n in sizes.items()}
    entries = {
        sp.IndexedBase(name)[place] if place else sp.Symbol(name): np.asarray(array)[place].item()
        for name, array in known.items()
        for place in np.ndindex(np.shape(array))
    }
    name, expression = next(iter(problem.gradient.items()))
    letters = {morgen.axes(letter): 1 for letter in slope_letters(problem, name)}
    for expanded in (
        expression.subs(letters | lengths).doit(),
        expression.subs(letters).doit().subs(lengths).doit(),
    ):
        value = expanded.xreplace(entries).xreplace(entries)  # labels, then what they select
        assert float(value) == pytest.approx(np.asarray(gradient[name])[(1,) * len(letters)])


def test_symbolic_gradient_keeps_a_shift_in_its_exponent():
    slope = morgen.Problem("y ~ a*exp(-0.51234*(t - 2000))", inputs="t").gradient["a"]
    assert max(abs(number) for number in slope.atoms(sp.Float)) < 2000


def test_symbolic_gradient_speaks_in_the_symbols_of_a_sympy_declaration():
    n, c = morgen.axes("n c")
    x, y, W = sp.symbols("x y W", cls=sp.IndexedBase)
    lam = sp.Symbol("lam")
    problem = morgen.Problem(
        {y[c]: sp.Sum(x[n] * W[n, c], n)},
        inputs=[x],
        penalty=lam * sp.Sum(W[n, c] ** 2, n, c),
        constants={lam: 0.1},
    )
    P, N = sp.symbols("P N", integer=True, positive=True)
    g = sum((x[p, 0] * W[0, 1] + x[p, 1] * W[1, 1] - y[p, 1]) ** 2 for p in range(3)) / 3
    slope = problem.gradient["W"].subs({n: 0, c: 1, P: 3, N: 2}).doit()
    assert sp.expand(slope - (g + lam * W[0, 1] ** 2).diff(W[0, 1])) == 0


def layers(count, skip):
    lines = ["h0[i] = x[i]"]
    for k in range(count):
        carried = f"h{k}[i] + " if skip else ""
        lines.append(f"h{k + 1}[i] = {carried}tanh(sum(h{k}[j]*W{k}[j, i], j))")
    return morgen.Problem("\n".join([*lines, f"y ~ sum(h{count}[i], i)"]), inputs="x")


def test_deep_networks_stay_short():
    assert len(layers(6, skip=False).gradient) == 6
    problem = layers(40, skip=True)
    assert len(problem.derivation().text().splitlines()) < 40 * 12
    assert_true(problem, problem.derivation().text())
    with pytest.raises(ValueError, match=r"too large.*derivation\(\)"):
        _ = problem.gradient


def test_markdown_leaves_out_the_line_breaks_that_mathjax_lacks():
    model = "y ~ where((x > c) & (x < 9), a*sqrt(x - c), b)"
    derivation = morgen.Problem(model, inputs="x").derivation()
    assert r"\allowbreak" in derivation.latex()
    assert r"\allowbreak" not in derivation.markdown() + derivation.notebook()


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("y ~ sum(C[n]*gegenbauer(n - 1, 1, x/a), n)", {}, "gegenbauer(n − 2, 2,"),
        (
            "y ~ sum(A[n, m]*x[n]*x[m], n, m)",
            {"penalty": "sum(A[n, m]*A[m, n], n, m)/100"},
            "+ Aᵀ/50",
        ),
        ("y ~ a*exp(-500*E/(4157*x))", {}, "(4157 P)"),
    ],
)
def test_numbers_are_collected_and_come_first(model, options, expected):
    assert expected in morgen.Problem(model, inputs="x", **options).derivation().text()
