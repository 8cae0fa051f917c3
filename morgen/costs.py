"""The catalogue of costs. Each is the term of one output entry, in the declaration language."""

from typing import NamedTuple


class Cost(NamedTuple):
    term: str  # in the prediction `h`, the observation `y` and the residual `r` = h - y
    constants: dict[str, float]


CATALOGUE = {
    "least_squares": Cost("r^2", {}),
    "least_absolute_deviations": Cost("abs(r)", {}),
    "huber": Cost("where(abs(r) <= delta, r^2, 2*delta*abs(r) - delta^2)", {"delta": 1.0}),
    # This is 2 delta^2 (sqrt(1 + (r/delta)^2) - 1), without its cancellation at small r.
    "soft_l1": Cost("2*r^2/(1 + sqrt(1 + (r/delta)^2))", {"delta": 1.0}),
    "cauchy": Cost("delta^2*log(1 + (r/delta)^2)", {"delta": 1.0}),
    "quantile": Cost("max(-q*r, (1 - q)*r)", {"q": 0.5}),
    "poisson": Cost("h - y*log(h)", {}),
    "binomial": Cost("-y*log(h) - (1 - y)*log(1 - h)", {}),
    "multinomial": Cost("-y*log(h)", {}),
}

GAUSSIAN = "(r/s)^2/2 + log(s^2)/2"  # the term under `noise`, the standard deviation s

# The `delta`, in standard deviations, at which each cost is 95% efficient on Gaussian noise.
TUNING = {"huber": 1.345, "soft_l1": 1.287, "cauchy": 2.385}

# The open interval in which each of the catalogue's constants makes sense.
CONSTANT_RANGES = {"delta": (0.0, float("inf")), "q": (0.0, 1.0)}
