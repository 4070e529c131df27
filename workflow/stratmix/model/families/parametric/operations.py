"""The operators of a formula, in plain floating-point arithmetic.

NaN stands for a missing or undefined value, and reaches the result unless the result is the same for any value in its
place, as it is in a branch that is not taken. A Boolean is 0, 1 or NaN, and a text is its `encode_label`.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from stratmix.data.labels import normalize_label

type Operation = Callable[..., np.ndarray]
TEXT_CODE_OFFSET = 2.0**40
"""Text is encoded as a number from here on, where no numeric option is."""


def encode_label(label: str) -> float:
    """Return the number that stands for a label in a formula: its own value, or else a checksum."""
    key = normalize_label(label)
    try:
        number = float({"true": "1", "false": "0"}.get(key, key))
    except ValueError:
        number = np.nan
    return number if np.isfinite(number) else TEXT_CODE_OFFSET + zlib.crc32(key.encode())


def describe_code(code: float, labels: Iterable[str]) -> str:
    """Return a number for an error message or, if it encodes one of `labels`, that text."""
    texts = {encode_label(label): f"{label!r:.40}" for label in labels} if code >= TEXT_CODE_OFFSET else {}
    return texts.get(code, f"{code:.4g}")


def convert_to_boolean(operand: np.ndarray) -> np.ndarray:
    """Return the truth value of numbers or text: NaN for all but 1, 0, TRUE, FALSE, T and F."""
    is_true, is_false = np.isin(operand, [1, encode_label("t")]), np.isin(operand, [0, encode_label("f")])
    return np.where(is_true | is_false, is_true, np.nan)


def compare_chain(relations: Sequence[str], *operands: np.ndarray) -> np.ndarray:
    """Return whether each of `relations` holds between an operand and the next."""
    links = zip(operands[:-1], relations, operands[1:], strict=True)
    return reduce(_join_and, (_RELATIONS[relation](left, right) for left, relation, right in links))


def _join_and(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((first == 0) | (second == 0), 0.0, first * second)


def _join_or(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((first == 1) | (second == 1), 1.0, first + second)


def _select_branch(*operands: np.ndarray) -> np.ndarray:
    """The operands are each condition and its branch, and then the default."""
    *pairs, result = operands
    for condition, branch in reversed(list(zip(pairs[::2], pairs[1::2], strict=True))):
        result = np.where(condition == 1, branch, result)
        if (is_undefined := np.isnan(condition)).any():
            result = np.where(is_undefined, np.nan, result)
    return result


def _select_matching_branch(subject: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    """The operands are each value of `subject` and its branch, and then the default."""
    with_conditions = list(operands)
    with_conditions[:-1:2] = [_RELATIONS["="](subject, item) for item in operands[:-1:2]]
    return _select_branch(*with_conditions)


def _compute_power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    power = np.power(base + 0.0, exponent)
    for operand in (base, exponent):  # NumPy gives 1 for pow(NaN, 0) and pow(1, NaN).
        if (is_undefined := np.isnan(operand)).any():
            power = np.where(is_undefined, np.nan, power)
    return power


def _round_to_digits(operand: np.ndarray, digits: np.ndarray | int = 0) -> np.ndarray:
    scale = np.where(digits == np.rint(digits), 10.0**digits, np.nan)
    return np.rint(operand * scale) / scale


# Unlike NumPy's comparisons, these keep a NaN.
_RELATIONS: dict[str, Operation] = {
    "=": lambda x, y: 1 - np.abs(np.sign(x - y)),
    "!=": lambda x, y: np.abs(np.sign(x - y)),
    "<": lambda x, y: np.heaviside(y - x, 0),
    "<=": lambda x, y: np.heaviside(y - x, 1),
    ">": lambda x, y: np.heaviside(x - y, 0),
    ">=": lambda x, y: np.heaviside(x - y, 1),
}
OPERATIONS: dict[str, Operation] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda x, y: x / (y + 0.0),  # Adding 0 turns -0 into 0, whose reciprocal is positive.
    "%": np.fmod,
    "negate": np.negative,
    "pow": _compute_power,
    "ln": np.log,
    **{name: getattr(np, name) for name in ("abs", "sign", "floor", "ceil", "sqrt", "exp", "log2", "log10")},
    "sin": np.sin,
    "cos": np.cos,
    "round": _round_to_digits,
    "least": lambda *operands: reduce(np.minimum, operands),
    "greatest": lambda *operands: reduce(np.maximum, operands),
    "and": _join_and,
    "or": _join_or,
    "not": lambda x: 1 - x,
    "between": lambda x, low, high: compare_chain(("<=", "<="), low, x, high),
    "in": lambda x, *items: reduce(_join_or, (_RELATIONS["="](x, item) for item in items)),
    "case": _select_branch,
    "switch": _select_matching_branch,
}
