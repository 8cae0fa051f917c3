"""The public class, which runs the stages in order: read, declare, derive, emit."""

import inspect
import os
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from morgen.check import Check, check, compiled_for_samples
from morgen.emit.files import shared_package, write_files
from morgen.emit.loader import load_source
from morgen.emit.module import RUNTIMES, module_source
from morgen.emit.stored import stored_values
from morgen.errors import DeclarationError, suggestion
from morgen.frontend.declare import declare
from morgen.frontend.options import data_names
from morgen.frontend.statements import read_statements
from morgen.passes.objective import Objective
from morgen.printers.c_names import CIdentifiers
from morgen.sampling import require_probabilities

if TYPE_CHECKING:  # the formulas need SymPy, whose import is slow
    from morgen.formulas.derivation import Derivation


class Problem:
    """A regression problem, declared for one data point in SymPy or as text.

    >>> decay = Problem("y ~ a * exp(-k * t) + c", inputs="t").load()
    >>> decay.fit(t, y).params  # doctest: +SKIP

    model: one entry for each output. In text, `~` models an output and `=` defines a feature.
    features: named intermediate values.
    inputs: the names that are data. Every other free name is a parameter.
    cost: the cost of one point: a catalogue name, or an expression that uses `hat(output)`.
    noise: the standard deviation of Gaussian noise, whose own names are fitted too.
    penalty: an expression in the parameters.
    constants: known values, with their defaults.
    sizes: default lengths of the axes that neither the data nor a start fix.
    start, bounds, fixed: defaults for `fit`.
    """

    def __init__(
        self,
        model: Any,
        *,
        features: Any = None,
        inputs: Any = None,
        cost: Any = "least_squares",
        noise: Any = None,
        penalty: Any = None,
        constants: Mapping[Any, Any] | None = None,
        sizes: Mapping[Any, int] | None = None,
        start: Mapping[Any, Any] | None = None,
        bounds: Mapping[Any, Any] | None = None,
        fixed: Mapping[Any, Any] | None = None,
    ) -> None:
        # As given, so that `Problem(**problem.arguments)` declares the same problem.
        self.arguments = {name: value for name, value in locals().items() if name != "self"}
        self.declaration = declare(
            read_statements(model, features, cost, penalty, noise, data_names(inputs, constants)),
            inputs=inputs,
            constants=constants,
            sizes=sizes,
            start=start,
            bounds=bounds,
            fixed=fixed,
        )
        self.objective = Objective(self.declaration)
        if self.declaration.cost_name == "multinomial":
            require_probabilities(self.declaration, self.load(include="predict"))

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> Self:
        """The problem whose keyword arguments a TOML file holds."""
        return cls(**read_toml(path))

    def source(
        self,
        *,
        target: str = "numpy",
        include: str | None = None,
        runtime: str = "inline",
        name: str | None = None,
        dtype: str = "float64",
        params: Mapping[str, Any] | None = None,
        levels: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> str:
        """The text of a module, or of a C header.

        target: "numpy", "numba" for the same functions on compiled loops, or "c".
        include: "fit" for everything, "solver" for a compact `fit`, "descent" for the functions
            up to `gradient_descent`, or "predict" for the model alone. By default, the most
            that the target has for this problem.
        runtime: "inline" for one file that stands alone, or "shared" for a full module that
            imports its general code from the package that `write` puts beside it.
        name, dtype: for C, the prefix of its names, and "float64" or "float32".
        params, levels, constants: a fit's values, to predict with and to start from.
        """
        if runtime not in RUNTIMES:
            raise ValueError(f"runtime must be one of {', '.join(RUNTIMES)}, not {runtime!r}.")
        if target == "c":
            if runtime == "shared":
                raise ValueError("A C header stands alone. Only a full Python module is shared.")
            from morgen.emit.c.header import make_header  # so that other targets start sooner

            values = params, levels, constants
            return make_header(self.objective, name, include, dtype, *values).source()
        if runtime == "shared" and include not in (None, "fit"):
            raise ValueError(
                f"A file with include={include!r} stands alone. Only include='fit' is shared."
            )
        return self._source(runtime, target, include, params, levels, constants, name, dtype)

    def _source(
        self,
        runtime: str,
        target: str = "numpy",
        include: str | None = None,
        params: Any = None,
        levels: Any = None,
        constants: Any = None,
        name: str | None = None,
        dtype: str = "float64",
    ) -> str:
        if name is not None or dtype != "float64":
            raise ValueError("name and dtype are for target='c'. A Python module uses float64.")
        include = "fit" if include is None else include
        stored = stored_values(self.objective, params, levels, constants)
        return module_source(self.objective, target, include, runtime, stored)

    def files(self, path: str | os.PathLike[str], **options: Any) -> dict[Path, str]:
        """The text of each file that `write` would save. The module comes last."""
        if options.get("target") == "c" and options.get("name") is None:
            options["name"] = CIdentifiers().stem(Path(path).stem)
        source, is_shared = self.source(**options), options.get("runtime") == "shared"
        return (shared_package(Path(path).parent) if is_shared else {}) | {Path(path): source}

    def write(self, path: str | os.PathLike[str], *, force: bool = False, **options: Any) -> Path:
        """Save `source(**options)`. Only with `force` does it replace a file not from morgen."""
        write_files(self.files(path, **options), force)
        return Path(path)

    def load(self, **options: Any) -> Any:
        """Import the module of `source(**options)`, which then runs on morgen's own runtime."""
        if options.get("target") == "c":
            raise ValueError(
                "Python cannot import a C header. Save it with write('model.h', target='c'), "
                "or load target='numba' for compiled code in Python."
            )
        if options.pop("runtime", "inline") not in RUNTIMES:
            raise ValueError(f"runtime must be one of {', '.join(RUNTIMES)}.")
        return load_source(self._source("installed", **options)) if options else self._module

    def check(self, *, target: str = "numpy", seed: int = 0) -> Check:
        """Compare the generated derivatives with finite differences. See `.passed`."""
        module = compiled_for_samples(self.objective) if target == "c" else self.load(target=target)
        return check(self.declaration, module, seed)

    def derivation(self, notation: str = "matrix") -> "Derivation":
        """The formulas, in "matrix" or "index" notation, and the structure found."""
        from morgen.formulas.derivation import Derivation

        return Derivation(self.objective.unbranched, notation)

    @cached_property
    def gradient(self) -> dict[str, Any]:
        """The derivative of the cost by each parameter, as a SymPy expression."""
        from morgen.formulas.gradient import symbolic_gradient

        return symbolic_gradient(self.objective.unbranched)

    @cached_property
    def prediction(self) -> dict[str, Any]:
        """One entry of each output's prediction, as a SymPy expression."""
        from morgen.formulas.gradient import symbolic_prediction

        return symbolic_prediction(self.declaration)

    def _repr_markdown_(self) -> str:
        return self.derivation().notebook("Model", "Cost")

    @cached_property
    def _module(self) -> Any:
        return load_source(self._source("installed"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _declared, (self.arguments,)

    def __repr__(self) -> str:
        return f"<morgen.Problem {'; '.join(self.declaration.lines)}>"


def _declared(arguments: dict[str, Any]) -> Problem:
    return Problem(**arguments)


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keyword arguments of `Problem` that a file holds."""
    try:
        arguments = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise DeclarationError(f"{path} is not TOML in UTF-8: {error}") from None
    known = inspect.signature(Problem).parameters
    for name in arguments:
        if name not in known:
            raise DeclarationError(
                f"{path} has the unknown key {name!r}.{suggestion(name, known)} "
                f"The keys are {', '.join(known)}."
            )
    if "model" not in arguments:
        raise DeclarationError(f'{path} has no model. Add a line such as: model = "y ~ a*x"')
    return arguments
