"""Expressions of parameters and states, compiled for evaluation at millions of nodes.

A symbol is a name whose value is given at each evaluation: a parameter, a state or a consequence of the choice.
A subexpression without one is evaluated once, by `data.expressions`, with its rules for text, ties and missing values.
The rest is left to `operations`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from stratmix.config.expressions import Expression, Node, parse_expression
from stratmix.data.expressions import Value
from stratmix.data.expressions.evaluation import evaluate_subexpressions
from stratmix.data.expressions.values import DEFINED, FIRST_FAULT
from stratmix.errors import StratmixError
from stratmix.model.families.parametric.operations import (
    OPERATIONS,
    Operation,
    compare_chain,
    convert_to_boolean,
    encode_label,
)

NUMBER = Value.from_numbers(np.ones(()))
"""Gives a symbol the type of a number."""


@dataclass(frozen=True)
class Call:
    """An operation on the results of the preceding steps."""

    operation: Operation
    operand_count: int


type Step = str | np.ndarray | Call
"""A symbol's name; a constant or a value for each observation; or an operation."""


@dataclass(frozen=True)
class Formula:
    """A compiled expression. Build it with `compile_formula`."""

    expression: Expression
    steps: list[Step]
    """In postfix order."""
    labels: list[str]
    """The texts that it may give. Empty if it gives numbers or Booleans."""

    def evaluate(self, rows: np.ndarray, get_symbol: Callable[[str], np.ndarray]) -> np.ndarray:
        """Return the value at the observations `rows`, which broadcast against the arrays of `get_symbol`."""
        stack: list[np.ndarray] = []
        for step in self.steps:
            if isinstance(step, Call):
                stack[-step.operand_count :] = [step.operation(*stack[-step.operand_count :])]
            elif isinstance(step, str):
                stack.append(get_symbol(step))
            else:
                stack.append(step[rows] if step.ndim else step)
        return stack[0]


@dataclass(frozen=True)
class _Subtree:
    node: Node
    value: Value
    """If the subtree has a symbol, only the type and the labels are meaningful."""
    steps: list[Step]
    """Empty if it has no symbol."""
    is_column: bool = False

    def list_steps(self) -> list[Step]:
        if self.steps:
            return self.steps
        if self.value.type == "text":
            numbers = np.array(list(map(encode_label, self.value.labels)))[self.value.codes]
        else:
            numbers = self.value.numbers.snap_to_decimals()
        # An infinite value stays, since the result may be finite, as in exp(-pow(-ln(0), gamma)).
        return [np.where(self.value.status == DEFINED, numbers, np.nan)]

    def list_boolean_steps(self) -> list[Step]:
        if self.value.type == "boolean":
            return self.list_steps()
        return [*self.list_steps(), Call(convert_to_boolean, 1)]

    def list_not_null_steps(self) -> list[Step]:
        """Return the steps of IS NOT NULL, which is undefined for an undefined value."""
        if not self.steps:
            return [np.where(self.value.status >= FIRST_FAULT, np.nan, self.value.status == DEFINED)]
        if not self.is_column:  # Its NaN could be an undefined value as well as a missing one.
            raise StratmixError(
                f"coalesce and IS test columns only, but found {self.node.source!r:.120}. "
                "Test the column itself, as in if(reward IS NULL, q, ...)."
            )
        return [*self.steps, Call(lambda column: 1.0 - np.isnan(column), 1)]


def compile_formula(text: str, columns: Mapping[str, Value], symbols: Mapping[str, Value]) -> Formula:
    """Return the formula `text`, or raise a StratmixError if an operator does not suit its operands.

    Args:
        text: An expression whose names are keys of `symbols`, or else of `columns`.
        columns: Name -> its value at each observation. One that is a symbol too may be missing.
        symbols: Name -> any value of its type.
    """
    expression, stack = parse_expression(text), list[_Subtree]()
    values = evaluate_subexpressions(expression, {**columns, **symbols})
    with np.errstate(all="ignore"):
        for node, value in zip(expression.nodes, values, strict=True):
            start = len(stack) - node.operand_count
            if node.operator == "input" and node.constant in symbols:
                subtree = _Subtree(node, value, [str(node.constant)], is_column=node.constant in columns)
            elif any(operand.steps for operand in stack[start:]):
                subtree = _Subtree(node, value, _compile_operation(node, stack[start:]))
            else:
                subtree = _Subtree(node, value, [])
            stack[start:] = [subtree]
    return Formula(expression, stack[0].list_steps(), stack[0].value.labels)


def _compile_operation(node: Node, operands: list[_Subtree]) -> list[Step]:
    if node.operator == "coalesce":
        tests = [step for each in operands[:-1] for step in (*each.list_not_null_steps(), *each.list_steps())]
        return [*tests, *operands[-1].list_steps(), Call(OPERATIONS["case"], 2 * len(operands) - 1)]
    if node.operator == "is":
        (operand,), negation = operands, Call(OPERATIONS["not"], 1)
        if node.constant is None:
            return [*operand.list_not_null_steps(), negation]
        truth = operand.list_boolean_steps() if node.constant else [*operand.list_boolean_steps(), negation]
        return [*operand.list_not_null_steps(), *truth, Call(OPERATIONS["and"], 2)]

    _validate_text_operands(node, operands)
    steps, boolean_indices = [], _find_boolean_operands(node, operands)
    for index, operand in enumerate(operands):
        steps += operand.list_boolean_steps() if index in boolean_indices else operand.list_steps()
    operation = partial(compare_chain, node.relations) if node.operator == "compare" else OPERATIONS[node.operator]
    return [*steps, Call(operation, len(operands))]


def _find_compared_operands(node: Node) -> list[int]:
    if node.operator == "switch":
        return [0, *range(1, node.operand_count - 1, 2)]
    return list(range(node.operand_count)) if node.operator in ("compare", "between", "in") else []


def _find_boolean_operands(node: Node, operands: list[_Subtree]) -> list[int]:
    """Return the indices of the operands that are used as true or false."""
    if node.operator in ("and", "or", "not"):
        return list(range(len(operands)))
    if node.operator == "case":
        return list(range(0, len(operands) - 1, 2))
    compared = _find_compared_operands(node)
    has_truth_constant = any(isinstance(operands[index].node.constant, bool) for index in compared)
    types = {operands[index].value.type for index in compared}
    return compared if has_truth_constant or {"boolean", "text"} <= types else []


def _validate_text_operands(node: Node, operands: list[_Subtree]) -> None:
    """Refuse what `encode_label` cannot represent: the order of texts, their concatenation, and their case."""
    is_ordering = node.operator == "between" or not {"=", "!="}.issuperset(node.relations)
    if (is_ordering or node.operator == "+") and any(each.value.type == "text" for each in operands):
        raise StratmixError(
            f"{node.source!r:.120} joins or orders text that depends on a parameter or a choice. Use =, != or IN."
        )
    compared = [operands[index] for index in _find_compared_operands(node)]
    constants = [label for each in compared if each.node.operator == "constant" for label in each.value.labels]
    for labels in [constants, *(each.value.labels for each in compared)]:
        spellings: dict[float, str] = {}
        for label in labels:
            if (other := spellings.setdefault(encode_label(label), label)) != label:
                raise StratmixError(
                    f"{node.source!r:.120} cannot tell {other!r:.40} from {label!r:.40}. If they mean the same, use "
                    "one spelling. If not, compare the column with each of them in if(...)."
                )
