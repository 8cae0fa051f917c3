"""A problem as a scikit-learn estimator."""

import functools
import math
import pickle
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from morgen.extras import require
from morgen.problem import Problem
from morgen.runtime.aliases import Array
from morgen.runtime.spec import Spec
from morgen.sources import BY_NAME, model_arguments

require("sklearn", "morgen.sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_ENTRIES = tuple(f"{argument}__" for argument in BY_NAME)


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a `Problem`, or the TOML file of one, to the columns of X.

    A frame's columns go to the inputs of their names. Otherwise the inputs take the columns in
    order: one each, and an input with an index all that remain. The outputs share y likewise.

    constants, sizes, start, bounds, fixed: replace the problem's own, a name at a time. A grid
        search reaches one name as `constants__lam` or `sizes__b`.
    method, restarts, random_state: for the module's `fit`.

    After fitting, `fit_` is the module's `Fit`, and `params_` its parameters.
    """

    def __init__(
        self,
        problem: Any,
        *,
        constants: Mapping[str, Any] | None = None,
        sizes: Mapping[str, int] | None = None,
        start: Mapping[str, Any] | None = None,
        bounds: Mapping[str, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        method: str | None = None,
        restarts: int | None = None,
        random_state: Any = 0,
        target: str = "numpy",
    ) -> None:
        self.problem = problem
        self.constants = constants
        self.sizes = sizes
        self.start = start
        self.bounds = bounds
        self.fixed = fixed
        self.method = method
        self.restarts = restarts
        self.random_state = random_state
        self.target = target

    def set_params(self, **params: Any) -> Self:
        entries = {key: params.pop(key) for key in list(params) if key.startswith(_ENTRIES)}
        super().set_params(**params)
        for key, value in entries.items():
            argument, name = key.split("__", 1)
            setattr(self, argument, {**(getattr(self, argument) or {}), name: value})
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        module = self._module()
        spec = module.SPEC
        X, y = validate_data(
            self, _keeping_labels(X, spec), y, multi_output=_has_many(spec), y_numeric=True,
            dtype=None if spec.labels else np.float64,
        )  # fmt: skip
        self._flat = y.ndim == 1
        outputs = _shared_out("y", y.reshape(len(y), -1), spec.outputs, spec, None)
        options = {"method": self.method, "restarts": self.restarts}
        self.fit_ = module.fit(
            *self._inputs(X, spec),
            *outputs,
            weights=None if sample_weight is None else _normalised(sample_weight, len(y)),
            seed=_seed(self.random_state),
            **{name: value for name, value in options.items() if value is not None},
        )
        self.params_ = self.fit_.params
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        spec = self.fit_.spec
        X = validate_data(
            self, _keeping_labels(X, spec), reset=False, dtype=None if spec.labels else np.float64
        )
        predicted = self.fit_.predict(*self._inputs(X, spec))
        outputs = predicted if isinstance(predicted, tuple) else [predicted]
        columns = np.hstack([output.reshape(len(X), -1) for output in outputs])
        return columns[:, 0] if self._flat else columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        spec = self.fit_.spec if hasattr(self, "fit_") else self._module().SPEC
        tags.target_tags.multi_output = _has_many(spec)
        return tags

    def _module(self) -> Any:
        options = {name: getattr(self, name) for name in BY_NAME}
        return _generated(pickle.dumps(model_arguments(self.problem, options)), self.target)

    def _inputs(self, X: Array, spec: Spec) -> list[Array]:
        return _shared_out("X", X, spec.inputs, spec, getattr(self, "feature_names_in_", None))


@functools.lru_cache(maxsize=64)
def _generated(arguments: bytes, target: str) -> Any:
    """A search clones the problem for each fold, and the clones can share one module."""
    return Problem(**pickle.loads(arguments)).load(target=target)


def _has_many(spec: Spec) -> bool:
    return len(spec.outputs) > 1 or any(spec.outputs.values())


def _keeping_labels(X: Any, spec: Spec) -> Any:
    """NumPy would turn the numbers of a list into text, to match its labels."""
    return np.array(X, dtype=object) if spec.labels and isinstance(X, list) else X


def _shared_out(
    title: str, table: Array, axes: Mapping[str, tuple[str, ...]], spec: Spec, header: Any
) -> list[Array]:
    """The columns of `table` that belong to each of the names in `axes`."""
    header = [] if header is None else list(header)
    by_name = {name: [header.index(name)] for name in axes if name in header and not axes[name]}
    others = [name for name in axes if name not in by_name]
    free = [at for at in range(table.shape[1]) if [at] not in by_name.values()]
    known = spec.sizes | spec.exact_sizes
    indexed = [name for name in others if axes[name]]
    # One name with one index takes whatever is left. Several need their sizes declared.
    rest = len(free) - len(others) + 1
    takes_rest = len(indexed) == 1 and len(axes[indexed[0]]) == 1
    shapes = {
        name: tuple(rest if takes_rest else known.get(axis, 0) for axis in axes[name])
        for name in others
    }
    widths = [math.prod(shape) for shape in shapes.values()]
    if others and (sum(widths) != len(free) or min(widths) < 1):
        raise ValueError(
            f"{title} has {table.shape[1]} feature(s), which cannot be shared among "
            f"{', '.join(axes)}. A plain name takes one column, and a name with an index the rest. "
            "If several have indices, declare their `sizes`."
        )
    arrays = {name: table[:, at] for name, (at,) in by_name.items()}
    for (name, shape), end, width in zip(shapes.items(), np.cumsum(widths), widths, strict=True):
        whole = width == table.shape[1]
        arrays[name] = (table if whole else table[:, free[end - width : end]]).reshape(-1, *shape)
    return [
        arrays[name] if name in spec.labels else np.asarray(arrays[name], float) for name in axes
    ]


def _normalised(sample_weight: Any, rows: int) -> Array:
    """In scikit-learn a weight of 2 is a row given twice, also against a penalty."""
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Array = check_array(
        given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight should have shape ({rows},), but has {weights.shape}.")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must not be negative, and not all weights can be zero.")
    return np.asarray(weights * (np.count_nonzero(weights) / weights.sum()))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
