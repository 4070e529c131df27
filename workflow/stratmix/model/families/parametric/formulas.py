"""Expressions of parameters and states, compiled for evaluation at millions of nodes.

A subexpression of columns alone is evaluated once, by `data.expressions`, with its rules for text, ties and missing
values. The rest is plain floating-point arithmetic, in which NaN stands for a missing or undefined value.
"""

import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from stratmix.config.expressions import Expression, Node, parse_expression
from stratmix.data.dataset import VARIABLE_PREFIX, Dataset
from stratmix.data.expressions import Value
from stratmix.data.expressions.evaluation import evaluate_leniently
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


def describe_code(code: float) -> str:
    """Return a result of `encode_label` for an error message."""
    return "a text" if code >= TEXT_CODE_OFFSET else f"{code:g}"


def _select_branch(*operands: np.ndarray) -> np.ndarray:
    """The operands are each condition and its branch, and then the default."""
    result = operands[-1]
    for condition, branch in zip(operands[-3::-2], operands[-2::-2], strict=True):
        result = np.where(condition == 1, branch, result)
        if (is_undefined := (condition != 1) & (condition != 0)).any():
            result = np.where(is_undefined, np.nan, result)
    return result


def _join_and(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((first == 0) | (second == 0), 0.0, np.where((first == 1) & (second == 1), 1.0, np.nan))


def _join_or(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 1 - _join_and(1 - first, 1 - second)


# Unlike NumPy's comparisons, these keep a NaN.
RELATIONS: dict[str, Operation] = {
    "=": lambda x, y: 1 - np.abs(np.sign(x - y)),
    "!=": lambda x, y: np.abs(np.sign(x - y)),
    "<": lambda x, y: np.heaviside(y - x, 0),
    "<=": lambda x, y: np.heaviside(y - x, 1),
    ">": lambda x, y: np.heaviside(x - y, 0),
    ">=": lambda x, y: np.heaviside(x - y, 1),
}
OPERATIONS: dict[str, Operation] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod, "negate": np.negative},
    **{name: getattr(np, name) for name in ("abs", "sign", "floor", "ceil", "sqrt", "exp", "sin", "cos")},
    **{"pow": np.power, "ln": np.log, "log2": np.log2, "log10": np.log10, "and": _join_and, "or": _join_or},
    "round": lambda x, digits=0: np.rint(x * 10.0**digits) / 10.0**digits,
    "least": lambda *operands: reduce(np.minimum, operands),
    "greatest": lambda *operands: reduce(np.maximum, operands),
    "coalesce": lambda *operands: reduce(lambda x, y: np.where(np.isnan(x), y, x), operands),
    "not": lambda x: _join_and(1 - x, np.ones(())),
    "between": lambda x, low, high: _join_and(RELATIONS[">="](x, low), RELATIONS["<="](x, high)),
    "in": lambda x, *items: reduce(_join_or, (RELATIONS["="](x, item) for item in items)),
    "case": _select_branch,
    "switch": lambda x, *rest: _select_branch(
        *(
            each
            for item, branch in zip(rest[:-1:2], rest[1::2], strict=True)
            for each in (RELATIONS["="](x, item), branch)
        ),
        rest[-1],
    ),
}


def _get_operation(node: Node) -> Operation:
    if node.operator == "compare":
        relations = [RELATIONS[name] for name in node.relations]
        return lambda *x: reduce(_join_and, (each(x[i], x[i + 1]) for i, each in enumerate(relations)))
    if node.operator == "is":
        return lambda x: 1.0 * (np.isnan(x) if node.constant is None else x == node.constant)
    return OPERATIONS[node.operator]


@dataclass(frozen=True)
class Formula:
    """A compiled expression. Build it with `compile_formula`."""

    expression: Expression
    steps: list[str | np.ndarray | tuple[Operation, int]]
    """In postfix order: a symbol's name; a constant or a value for each observation; or an operation and its arity."""

    def evaluate(self, rows: np.ndarray, get_symbol: Callable[[str], np.ndarray]) -> np.ndarray:
        """Return the value at the observations `rows`, which broadcast against the arrays of `get_symbol`."""
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, tuple):
                stack[-step[1] :] = [step[0](*stack[-step[1] :])]
            else:
                stack.append(get_symbol(step) if isinstance(step, str) else step[rows] if step.ndim else step)
        return stack[0]


def compile_formula(text: str, dataset: Dataset, symbols: Collection[str]) -> Formula:
    """Return the formula `text`, whose names are `symbols` or else variables of the `dataset`'s observations."""
    expression, steps = parse_expression(text), []
    columns = {name: read_variable(dataset, name) for name in expression.names if name not in symbols}
    # For each node: where its subtree starts, and whether that holds a symbol.
    subtrees: list[tuple[int, bool]] = []
    for index, node in enumerate(expression.nodes):
        start, has_symbol = index, node.operator == "input" and node.constant in symbols
        for _ in range(node.operand_count):
            start, has_symbol = subtrees[start - 1][0], has_symbol or subtrees[start - 1][1]
        subtrees.append((start, has_symbol))
    index = len(subtrees) - 1
    while index >= 0:
        node, (start, has_symbol) = expression.nodes[index], subtrees[index]
        step: str | np.ndarray | tuple[Operation, int]
        if has_symbol:
            step = str(node.constant) if node.operator == "input" else (_get_operation(node), node.operand_count)
        else:
            subexpression = replace(expression, nodes=expression.nodes[start : index + 1])
            step = _encode_value(evaluate_leniently(subexpression, columns))
        steps.append(step)
        index = index - 1 if has_symbol else start - 1
    return Formula(expression, steps[::-1])


def infer_type(text: str, dataset: Dataset, symbols: dict[str, Value]) -> str:
    """Return the type of the formula `text`, or raise a StratmixError if an operator does not suit its operands."""
    expression = parse_expression(text)
    columns = {name: read_variable(dataset, name) for name in expression.names if name not in symbols}
    return evaluate_leniently(expression, columns | symbols).type


def read_variable(dataset: Dataset, name: str) -> Value:
    return Value.from_series(dataset.observations[VARIABLE_PREFIX + name])


def _encode_value(value: Value) -> np.ndarray:
    if value.type == "text":
        numbers = np.array(list(map(encode_label, value.labels)))[value.codes]
    else:
        numbers = value.numbers.snap_to_decimals()
    # An infinite value can still give a finite result, as in exp(-pow(-ln(0), gamma)).
    return np.where((value.status == 0) | np.isinf(numbers), numbers, np.nan)
