"""Any declaration gives a module or a `DeclarationError`, and soon."""

import contextlib
import cProfile
import json
import os
import sys
import types

import click
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import morgen
from morgen import DeclarationError, Problem
from morgen.cli import Commands
from tests.support import EXAMPLES, python

EXAMPLE_COUNT = int(os.environ.get("MORGEN_EXAMPLES", 0))
fuzz = settings(
    max_examples=EXAMPLE_COUNT or 80, derandomize=not EXAMPLE_COUNT, database=None, deadline=None
)
a, x, y = sp.symbols("a x y")
b, n = morgen.axes("b n")
W = sp.IndexedBase("W")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ a*exq(x)", {}, "Did you mean 'exp'?\n    y ~ a*exq(x)\n          ^"),
        ("y ~ a*(x + 1", {}, "Expected an operator or ')', but found the end"),
        ("y ~ 2x + a", {}, "such as '*'"),
        ("y ~ a*x²", {}, "Write a power as x^2"),
        ("y ~ a*x $", {}, "Unexpected character '$'"),
        ("y ~ sin(a, x)", {}, "sin takes 1 argument"),
        ("y = a*x", {}, "no output"),
        ("y ~ 2*x", {}, "no parameter"),
        ("y ~ a*t", {}, "'x' is listed in `inputs`, but no formula uses it"),
        ("y ~ a*x", {"inputs": None}, "Say which names are data"),
        ("y ~ a*x + y", {}, "cannot appear in the model"),
        ("y ~ a*x\ny ~ a", {}, "defined twice"),
        ("f = h\nh = f*a\ny ~ f*x", {}, "cannot depend on itself"),
        ("y ~ W[b]*x", {}, "The index 'b' is free"),
        ("y ~ sum(W[b]*W, b)*x", {}, "same number of subscripts"),
        ("y[b] ~ sum(W[b], b)*x", {}, "already in use"),
        ("y[b] ~ W[b + 1]*x", {}, "must be an index"),
        ("f[b] = [x, 1]\ny ~ a*f[2]", {}, "past the end"),
        ("y ~ where(x, a, 0)", {}, "needs a condition"),
        ("y ~ a*x + 0^-1*2", {}, "finite real number"),
        ("y ~ a*x*(1e-200^-1)^2", {}, "finite real number"),
        ("y ~ a*x/(1 - 1)", {}, "Division by zero"),
        ("y ~ a*x", {"cost": "hubr"}, "Did you mean 'huber'"),
        ("y ~ a*x", {"cost": "(a - y)^2"}, "must use a prediction"),
        ("y ~ a*x", {"penalty": "lam*a^2"}, "'lam' appears only in the cost or penalty"),
        ("y ~ a*x", {"penalty": "x*a"}, "cannot use data"),
        ("y ~ a*x", {"cost": "quantile", "constants": {"q": 1}}, "between 0 and 1"),
        ("y ~ a*x*q", {"constants": {"q": [1, 2]}}, "its value has shape (2,)"),
        ("y ~ a*x", {"sizes": {"b": 2}}, "not an index"),
        ("y ~ rate*x", {"start": {"rte": 1}}, "'rte', which is not a parameter. Did you mean 'rat"),
        ("y ~ a*x", {"bounds": {"x": (0, 1)}}, "`bounds` names 'x'"),
        ("y ~ a*x", {"fixed": {"k[3]": 1}}, "`fixed` names 'k'"),
        ("y ~ a*x", {"fixed": {"a[0]": 1}}, "a is one number"),
        ("y ~ a*x", {"bounds": {"a": (2, 1)}}, "lower <= upper"),
        ({y: sp.zeta(a * x)}, {}, "does not know the function 'zeta'"),
        ({y: sp.I * a * x}, {}, "I is not a real number"),
        ({y: 10**400 * a * x}, {}, "finite"),
        ({y: sp.oo * a * x}, {}, "finite"),
        ({y: x * sp.Sum(W[b], (b, 1, 3))}, {}, "a sum covers a whole axis"),
        ({y: sp.Piecewise((a, x > 0))}, {}, "last branch"),
        ({y: sp.Sum(W[b] * sp.Sum(sp.Piecewise((x, n > b), (0, True)), n), b)}, {}, "morgen.where"),
    ],
)
def test_the_error_names_the_culprit(model, options, message):
    with pytest.raises(DeclarationError) as error:
        Problem(model, **{"inputs": "x"} | options)
    assert message in str(error.value)


@pytest.mark.parametrize("key", ["cost", "penalty", "model.y"])
def test_text_in_a_file_is_never_run(tmp_path, capsys, key):
    model = "" if key == "model.y" else "model = 'y ~ a*x'"
    (tmp_path / "p.toml").write_text(f"{model}\ninputs = 'x'\n{key} = {{x = 'print(1)'}}")
    with pytest.raises(DeclarationError, match="got a dict"):
        Problem.from_toml(tmp_path / "p.toml")
    assert not capsys.readouterr().out


def test_keys_may_address_elements():
    keys = {"start": {"k[3]": 1}, "bounds": {"W[0, 1]": (0, 1)}, "fixed": {"Vm[treated]": 2}}
    problem = Problem("y[b] ~ Vm[s]*k[b]*sum(W[n, b], n)", inputs="s", **keys)
    assert problem.declaration.fixed == {"Vm[treated]": 2}
    problem = Problem({y: x * sp.Sum(W[b], b)}, inputs=[x], start={W[b]: 1}, fixed={W[0]: 2})
    assert (problem.declaration.start, problem.declaration.fixed) == ({"W": 1}, {"W[0]": 2})


def declare(read):
    with contextlib.suppress(DeclarationError):
        source = read().source()
        assert compile(source, "module", "exec")


PIECES = "x y a b n c s f 0 1 2.5 1e308 1e-320 pi -1 W[b,c] x[n] a[0] f[b] hat(y) hat(y[c]) [x,a]"
SIGNS = "+ - * / ^ > == & | , ~ = ; ( ) [ ] # \\ ' \0 τ"
CALLS = "sum logsumexp where exp log max sqrt not besselj heaviside hat xlogy sinh polygamma"
formulas = st.recursive(
    st.sampled_from(PIECES.split()),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(SIGNS.split()[:7]), inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from(CALLS.split()),
            st.lists(inner, min_size=1, max_size=3).map(", ".join),
        )
    ),
    max_leaves=6,
)
junk = st.lists(st.sampled_from([*f"{PIECES} {SIGNS} {CALLS}".split(), "\n"]), max_size=4)
values = st.recursive(
    st.integers() | st.floats() | st.booleans() | formulas | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(PIECES.split()), inner)
    ),
    max_leaves=4,
)


@fuzz
@given(
    st.sampled_from(["y ~ a*x + {}", "y[c] ~ sum(x[n]*({}), n, b)", "f[b] = {}\ny ~ a*x*f[0]"]),
    formulas,
    st.sampled_from(["least_squares", "poisson"]) | formulas,
    st.sampled_from(["x", "x", "x s", "x b"]),
)
def test_fuzzed_formulas(frame, formula, cost, inputs):
    declare(lambda: Problem(frame.format(formula), inputs=inputs, cost=cost))


@fuzz
@given(
    st.sampled_from(EXAMPLES), st.integers(0, 200), st.integers(0, 5), junk, st.binary(max_size=2)
)
def test_damaged_files(tmp_path_factory, example, back, cut, words, noise):
    text, path = example.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.toml"
    at = max(len(text) - back, 0)
    path.write_bytes(text[:at] + ("".join(words).encode() or noise) + text[at + cut :])
    declare(lambda: Problem.from_toml(path))


@fuzz
@given(st.sampled_from(sorted(Problem("y ~ a*x", inputs="x").arguments)), values)
def test_values_of_any_type_that_toml_has(key, value):
    arguments = {"model": "y[c] ~ a*x + sum(W[b, c], b)", "inputs": "x"}
    declare(lambda: Problem(**arguments | {key: value}))


def terms(count):
    return "y ~ " + " + ".join(f"a{i}*x^{i}" for i in range(count))


def layers(count):
    layer = "h{1}[i{1}] = tanh(b{1}[i{1}] + sum(h{0}[i{0}]*W{1}[i{0}, i{1}], i{0}))\n"
    hidden = "".join(layer.format(at, at + 1) for at in range(count))
    return f"h0[i0] = x[i0]\n{hidden}y ~ sum(h{count}[n]*w[n], n)"


def chained(link):
    def model(count):
        links = "".join(f"f{i + 1} = {link.replace('f', f'f{i}')}\n" for i in range(count))
        return f"f0 = a*x\n{links}y ~ f{count}"

    return model


@pytest.mark.parametrize(
    ("model", "size"),
    [(terms, 500), (layers, 20), (chained("sin(f)"), 120), (chained("(f + x*f)/2"), 60)],
)
def test_work_grows_about_linearly(model, size):
    def calls(count):
        with cProfile.Profile() as profile:
            Problem(model(count), inputs="x").source()
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)
    assert calls(size) < 5 * calls(size // 4)


def test_long_sums_and_chains_give_the_right_gradient():
    module = Problem(terms(500), inputs="x").load(include="descent")
    assert set(module.gradient({f"a{i}": 1 for i in range(500)}, [1], [499]).values()) == {2}
    module = Problem(chained("x*f")(sys.getrecursionlimit()), inputs="x").load(include="descent")
    assert module.gradient({"a": 2}, [1], [0]) == {"a": 4}


TOO_MUCH = {
    "finite real number": ["y ~ a*x*9^9^9^9", "y ~ a*x*1e999"],
    "characters": ["y ~ a*x" + " + 1" * 100_000],
    "deep": [
        "y ~ " + "(" * 50_000,
        "y ~ " + "-" * 50_000 + "a*x",
        "y ~ a" + "^x" * 50_000,
        "y ~ " + "where(x > 1 | x < 1 - 2/" * 58 + "a" + ", a, 0)" * 58,
    ],
    "operations": ["y ~ a" + "+x" * 25_000],
    "factors": ["y ~ a" + "*x" * 100],
    "outputs": ["".join(f"y{i} ~ a*x\n" for i in range(1000))],
    "subscripts": ["y ~ x*a[0, 0, 0, 0, 0, 0, 0, 0, 0]"],
    "elements": ["y ~ x*a[2000000000]", "y ~ x*sum(a[b, n]*a[99999, 99999], b, n)"],
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")
def test_too_much_is_refused_under_a_cap_on_memory_and_time():
    script = """if True:
        import json, resource, sys
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        import morgen
        for words, models in json.load(sys.stdin).items():
            for model in models:
                try:
                    morgen.Problem(model, inputs="x").source()
                except morgen.DeclarationError as error:
                    print(words in str(error))
    """
    output = python(script, input=json.dumps(TOO_MUCH), env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert output.split() == ["True"] * sum(map(len, TOO_MUCH.values()))


def test_deep_or_endless_objects_are_refused(tmp_path):
    deep, endless = a * x, []
    for _ in range(200):
        deep = morgen.sigmoid(deep)
    endless.append(endless)
    for body in (deep, endless):
        with pytest.raises(DeclarationError, match="deep"):
            Problem({y: body}, inputs="x")
    for depth in (300, 5000):
        (tmp_path / "deep.toml").write_text(f"inputs = 'x'\nmodel.y = {'[' * depth}{']' * depth}")
        with pytest.raises(DeclarationError):
            Problem.from_toml(tmp_path / "deep.toml")


@pytest.mark.parametrize("model", ["y ~ x * sum(a, n)", "f[n] = 2 * a\ny ~ f[0] * x"])
def test_a_fit_names_an_axis_whose_length_nothing_gives(model):
    with pytest.raises(ValueError, match="length of the axis 'n'"):
        _ = morgen.Problem(model, inputs="x").load().fit([1, 2, 3], [2, 4, 7]).stderr


def test_gradient_descent_refuses_a_position_that_is_also_a_label():
    module = Problem("y ~ a[g]*x + a[1]", inputs="x g").load()
    with pytest.raises(ValueError, match="also the label of another group"):
        module.gradient_descent({"a": [1, 1]}, [1, 2], [1, 2], [3, 4], alpha=0.1, steps=1)


def test_a_pattern_reaches_the_command_as_typed_on_windows(monkeypatch, tmp_path):
    (tmp_path / "sigma_old.csv").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("click.core.os", types.SimpleNamespace(name="nt", environ={}))
    monkeypatch.setattr("sys.argv", ["morgen", "echo", "sigma_*"])
    echo = click.Command("echo", params=[click.Argument(["text"])], callback=lambda text: text)
    assert Commands(commands=[echo]).main(standalone_mode=False) == "sigma_*"
