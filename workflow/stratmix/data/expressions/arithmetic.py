"""Double-precision arithmetic with a running bound on its rounding error.

Numbers that differ by no more than their errors count as equal, so that 0.1 + 0.2 - 0.3 is 0. A fixed tolerance would
either miss the tie in 1000000.1 - 1000000 - 0.1, or find one in 1e-20 > 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

RELATIVE_ERROR = 2.0**-52
"""Of one operation: twice the unit roundoff, because the library's functions are not correctly rounded."""
MAX_EXACT_INTEGER = 2.0**53
MAX_EXACT_POWER_OF_TEN = 22


@dataclass(frozen=True)
class Numbers:
    """Values, and first-order bounds on their absolute errors. The two arrays broadcast against each other."""

    value: np.ndarray
    error: np.ndarray | float = 0.0

    @classmethod
    def from_decimals(cls, values: np.ndarray | float) -> Self:
        """Return numbers that were read from decimal text, of which only integers are exact."""
        value = np.add(values, 0.0)  # Turns -0 into 0, whose reciprocal is positive.
        is_exact = ((value == np.rint(value)) & (np.abs(value) <= MAX_EXACT_INTEGER)) | np.isinf(value)
        return cls(value, np.where(is_exact, 0.0, RELATIVE_ERROR * np.abs(value)))

    def snap_to(self, candidate: np.ndarray) -> np.ndarray:
        """Return `candidate` where it is within the error, and the value elsewhere."""
        return np.where(np.abs(candidate - self.value) <= self.error, candidate, self.value)

    def snap_to_integers(self) -> np.ndarray:
        return self.snap_to(np.rint(self.value))

    def snap_to_decimals(self) -> np.ndarray:
        """Return the values, with a short decimal such as 0.3 in place of each one that is within its error of it."""
        with np.errstate(all="ignore"):
            scale = 10 ** np.clip(np.floor(-np.log10(self.error)) - 2, 0, MAX_EXACT_POWER_OF_TEN)
            return self.snap_to(np.rint(self.value * scale) / scale) + 0.0

    def merge_ties(self) -> np.ndarray:
        """Return `snap_to_decimals` of a vector, with one value for all the numbers that count as equal."""
        distinct, index = np.unique(self.snap_to_decimals(), return_inverse=True)
        error = np.zeros(len(distinct))
        np.fmax.at(error, index, self.error)
        is_first = np.append(True, ~(np.diff(distinct) <= error[:-1] + error[1:]))[: len(distinct)]
        return distinct[is_first][is_first.cumsum() - 1][index]


def compare_numbers(x: Numbers, y: Numbers) -> np.ndarray:
    """Return the sign of x - y: 0 for a tie, and NaN if the difference is undefined."""
    difference = x.value - y.value
    return np.where(np.abs(difference) <= x.error + y.error, 0.0, np.sign(difference))


def _build_result(value: np.ndarray, propagated_error: np.ndarray | float) -> Numbers:
    """Add the operation's own error. A result within its error of 0 becomes an exact 0."""
    magnitude = np.abs(value)
    error = propagated_error + RELATIVE_ERROR * magnitude
    error = np.where(np.isfinite(error), error, 0.0)  # As for 1 / inf, or the slope of sqrt at an exact 0.
    is_zero = magnitude <= error
    if not is_zero.any():
        return Numbers(value, error)
    return Numbers(np.where(is_zero, 0.0, value), np.where(is_zero, 0.0, error))


def _divide(x: Numbers, y: Numbers) -> Numbers:
    quotient = x.value / y.value
    return _build_result(quotient, (x.error + np.abs(quotient) * y.error) / np.abs(y.value))


def _compute_remainder(x: Numbers, y: Numbers) -> Numbers:
    remainder, error = np.fmod(x.value, y.value), x.error + np.abs(x.value / y.value) * y.error
    return _build_result(np.where(np.abs(y.value) - np.abs(remainder) <= error, 0.0, remainder), error)


def _compute_power(x: Numbers, y: Numbers) -> Numbers:
    power, base = x.value ** y.snap_to_integers(), np.abs(x.value)
    return _build_result(power, np.abs(power) * (np.abs(y.value) * x.error / base + np.abs(np.log(base)) * y.error))


def _round_half_to_even(x: Numbers, digits: Numbers | None = None) -> Numbers:
    exponent = digits.snap_to_integers() if digits else np.zeros(())
    scale = np.where(exponent == np.rint(exponent), 10.0**exponent, np.nan)
    scaled = _build_result(x.value * scale, (x.error + RELATIVE_ERROR * np.abs(x.value)) * scale)
    return Numbers.from_decimals(np.rint(scaled.snap_to(np.rint(2 * scaled.value) / 2)) / scale)


def _select_extreme(function: np.ufunc, operands: tuple[Numbers, ...]) -> Numbers:
    value = reduce(function, (each.value for each in operands))
    errors = (np.where(np.abs(each.value - value) <= each.error, each.error, 0.0) for each in operands)
    return Numbers(value, reduce(np.maximum, errors))


def _build_smooth_function(
    function: np.ufunc, get_slope: Callable[[np.ndarray, np.ndarray], np.ndarray | float]
) -> Callable[[Numbers], Numbers]:
    """`get_slope` bounds the absolute derivative, given the argument and the result."""

    def apply_function(x: Numbers) -> Numbers:
        result = function(x.value)
        return _build_result(result, get_slope(x.value, result) * x.error)

    return apply_function


OPERATIONS: dict[str, Callable[..., Numbers]] = {
    "+": lambda x, y: _build_result(x.value + y.value, x.error + y.error),
    "-": lambda x, y: _build_result(x.value - y.value, x.error + y.error),
    "*": lambda x, y: _build_result(x.value * y.value, np.abs(x.value) * y.error + np.abs(y.value) * x.error),
    "/": _divide,
    "%": _compute_remainder,
    "negate": lambda x: Numbers(0.0 - x.value, x.error),
    "abs": lambda x: Numbers(np.abs(x.value), x.error),
    "sign": lambda x: Numbers(compare_numbers(x, Numbers(np.zeros(())))),
    "floor": lambda x: Numbers.from_decimals(np.floor(x.snap_to_integers())),
    "ceil": lambda x: Numbers.from_decimals(np.ceil(x.snap_to_integers())),
    "round": _round_half_to_even,
    "pow": _compute_power,
    "least": lambda *operands: _select_extreme(np.fmin, operands),
    "greatest": lambda *operands: _select_extreme(np.fmax, operands),
    "sqrt": _build_smooth_function(np.sqrt, lambda _, result: 0.5 / result),
    "exp": _build_smooth_function(np.exp, lambda _, result: result),
    "ln": _build_smooth_function(np.log, lambda x, _: 1 / x),
    "log2": _build_smooth_function(np.log2, lambda x, _: 1 / (x * np.log(2))),
    "log10": _build_smooth_function(np.log10, lambda x, _: 1 / (x * np.log(10))),
    "sin": _build_smooth_function(np.sin, lambda *_: 1),
    "cos": _build_smooth_function(np.cos, lambda *_: 1),
}
"""Each gives NaN where it is undefined. `least` and `greatest` skip NaN, which is how a missing value is stored."""
