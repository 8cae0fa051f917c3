"""Work on one number or truth for each fit: in a batch, and for a fit alone.

`marquardt` is written in these terms, so that a small fit runs it on plain numbers.
"""

from typing import Any

import numpy as np

from morgen.runtime.spec import Array


def for_each(x: Array, number: float) -> Any:
    return np.full(len(x), number)


def for_each_alone(x: Any, number: float) -> Any:
    return np.float64(number)


def column(numbers: Any) -> Any:
    """So that each fit's number meets each entry of its vector."""
    return np.reshape(numbers, (-1, 1))


def column_alone(number: float) -> float:
    return number


def some(truths: Any) -> Any:
    return np.count_nonzero(truths)


def some_alone(truth: bool) -> bool:
    return truth


def no(truths: Any) -> Any:
    """Unlike the opposite comparison, this holds for NaN."""
    return ~truths


def no_alone(truth: bool) -> Any:
    return np.False_ if truth else np.True_


def choose(truths: Any, yes: Any, otherwise: Any) -> Any:
    return np.where(truths if np.ndim(yes) < 2 else truths[:, None], yes, otherwise)


def choose_alone(truth: bool, yes: Any, otherwise: Any) -> Any:
    return yes if truth else otherwise


def at_most(numbers: Any, limit: Any) -> Any:
    """The limit, also in the place of NaN."""
    return np.fmin(numbers, limit)


def at_most_alone(number: float, limit: float) -> float:
    return number if number < limit else limit


def at_least(numbers: Any, limit: Any) -> Any:
    return np.fmax(numbers, limit)


def at_least_alone(number: float, limit: float) -> float:
    return number if number > limit else limit
