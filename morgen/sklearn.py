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
from morgen.runtime.inputs.arrays import numeric
from morgen.runtime.spec import Spec
from morgen.sources import BY_NAME, model_arguments

require("sklearn", "morgen.sklearn")

from scipy.sparse import issparse  # noqa: E402
from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

_ENTRIES = tuple(f"{argument}__" for argument in BY_NAME)


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a `Problem`, or the TOML file of one, to the columns of X.

    A frame's columns go to the inputs of their names. Otherwise the inputs take the columns in
    order: one each, and an input with an index all that remain. The outputs share y likewise,
    and predictions have the columns of the y that was fitted.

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
        self._output_names = [*y.columns] if hasattr(y, "columns") else None
        X, y = validate_data(
            self, _unwrapped("X", X, spec.labels), _unwrapped("y", y), y_numeric=True,
            multi_output=_has_many(spec), dtype=None if spec.labels else np.float64,
        )  # fmt: skip
        self._flat, y = y.ndim == 1, y.reshape(len(y), -1)
        columns = _columns("y", y.shape[1], spec.outputs, spec, self._output_names)
        taken = np.concatenate([*columns.values()], axis=None)
        if len(taken) < y.shape[1]:
            raise ValueError(f"y has columns besides the outputs {', '.join(spec.outputs)}.")
        self._output_order, outputs = np.argsort(taken), _arrays(y, columns, spec)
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
            self, _unwrapped("X", X, spec.labels), reset=False,
            dtype=None if spec.labels else np.float64,
        )  # fmt: skip
        predicted = self.fit_.predict(*self._inputs(X, spec))
        outputs = predicted if isinstance(predicted, tuple) else [predicted]
        columns = np.hstack([output.reshape(len(X), -1) for output in outputs])
        return columns[:, 0] if self._flat else columns[:, self._output_order]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with the columns of a frame y taken by their names in the fit."""
        check_is_fitted(self)
        names, y = self._output_names, _unwrapped("y", y)
        if names and {*getattr(y, "columns", ())} == {*names} and [*y.columns] != names:
            y = y[names]
        return float(super().score(X, y, _unwrapped("sample_weight", sample_weight)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        spec = self.fit_.spec if hasattr(self, "fit_") else self._module().SPEC
        tags.target_tags.multi_output = _has_many(spec)
        return tags

    def _module(self) -> Any:
        options = {name: getattr(self, name) for name in BY_NAME}
        return _generated(pickle.dumps(model_arguments(self.problem, options)), self.target)

    def _inputs(self, X: Array, spec: Spec) -> list[Array]:
        header = getattr(self, "feature_names_in_", None)
        return _arrays(X, _columns("X", X.shape[1], spec.inputs, spec, header), spec)


@functools.lru_cache(maxsize=64)
def _generated(arguments: bytes, target: str) -> Any:
    """A search clones the problem for each fold, and the clones can share one module."""
    return Problem(**pickle.loads(arguments)).load(target=target)


def _has_many(spec: Spec) -> bool:
    return len(spec.outputs) > 1 or any(spec.outputs.values())


def _unwrapped(name: str, given: Any, labels: Any = ()) -> Any:
    """scikit-learn would drop masks and units, and make numbers of times. The rest is its job."""
    if hasattr(given, "columns"):
        for column in () if labels else given.columns:
            numeric(f"{name}[{column!r}]", given[column])
        return given.astype(object) if labels and hasattr(given, "iloc") else given
    if labels and isinstance(given, list):  # whose numbers NumPy would turn into text
        return np.array([[*row] if np.ma.isMA(row) else row for row in given], dtype=object)
    is_plain = type(given) is np.ndarray and given.dtype.kind not in "mM"
    is_left = is_plain or given is None or np.isscalar(given) or issparse(given)
    return given if is_left else numeric(name, given)


def _columns(
    title: str, count: int, axes: Mapping[str, tuple[str, ...]], spec: Spec, header: Any
) -> dict[str, Array]:
    """Which of `count` columns belong to each name in `axes`, in the shape of one of its rows."""
    header = [] if header is None else list(header)
    by_name = {name: [header.index(name)] for name in axes if name in header and not axes[name]}
    others = [name for name in axes if name not in by_name]
    free = [at for at in range(count) if [at] not in by_name.values()]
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
            f"{title} has {count} feature(s), which cannot be shared among "
            f"{', '.join(axes)}. A plain name takes one column, and a name with an index the rest. "
            "If several have indices, declare their `sizes`."
        )
    columns = {name: np.array(at) for name, (at,) in by_name.items()}
    for (name, shape), end, width in zip(shapes.items(), np.cumsum(widths), widths, strict=True):
        columns[name] = np.reshape(free[end - width : end], shape)
    return {name: columns[name] for name in axes}


def _arrays(table: Array, columns: Mapping[str, Array], spec: Spec) -> list[Array]:
    def array(name: str, at: Array) -> Array:
        part = table.reshape(-1, *at.shape) if at.size == table.shape[1] else table[:, at]
        if name in spec.labels:
            return part
        return numeric(name, part.astype(float) if part.dtype.kind == "U" else part)

    return [array(*each) for each in columns.items()]


def _normalised(sample_weight: Any, rows: int) -> Array:
    """In scikit-learn a weight of 2 is a row given twice, also against a penalty."""
    given = np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    given = _unwrapped("sample_weight", given)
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
