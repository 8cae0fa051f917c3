"""The p-values of the tests between nested models."""

import math

CERTAIN = 2_000  # chi-squared, beyond four times its degrees, whose tail is below any float


def chi_squared_test(statistic: float, extra: float) -> float:
    """The chance of so large a `statistic`, from `extra` parameters that fit only noise."""
    import mpmath  # its import would slow every command

    if not statistic > 0:
        return 1.0 if statistic <= 0 else math.nan
    if statistic > CERTAIN + 4 * extra:
        return 0.0
    return float(mpmath.gammainc(extra / 2, statistic / 2, regularized=True))


def f_test(ratio: float, extra: float, dof: float) -> float:
    """Likewise, of so small a `ratio` of the squared residuals, with `dof` degrees left.

    That ratio has a beta distribution, whose integral is a continued fraction (DLMF 8.17.22).
    """
    if not 0 < ratio < 1 or not dof > 0:
        return math.nan if math.isnan(ratio) or not dof > 0 else float(ratio >= 1)
    a, b, x = dof / 2, extra / 2, ratio
    if is_turned := x > (a + 1) / (a + b + 2):  # where the fraction would converge slowly
        a, b, x = b, a, 1 - x
    fraction = 1.0
    for m in reversed(range(100 + int(math.sqrt(a + b)))):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    tail = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
    return float(1 - tail if is_turned else tail)
