"""Evaluate a syntax tree on arrays that broadcast, visiting each node once.

Every branch is evaluated for every element. An undefined element carries its cause as its status, and is an error only
if it reaches the result.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np

from stratmix.config.expressions import Expression, Node
from stratmix.data.expressions.arithmetic import OPERATIONS, Numbers, compare_numbers
from stratmix.data.expressions.values import DEFINED, FIRST_FAULT, MISSING, Value
from stratmix.data.labels import clean_label, normalize_label
from stratmix.errors import StratmixError

_RELATIONS = {
    "=": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_TRUTH_VALUES = {"true": 1.0, "t": 1.0, "1": 1.0, "false": 0.0, "f": 0.0, "0": 0.0}
_ADVICE = "Correct the row, or handle the case with CASE WHEN."


class UndefinedValueError(StratmixError):
    """An element of the result is undefined. `index` is the first one's, in the result's broadcast shape."""

    def __init__(self, cause: str, index: tuple[int, ...]) -> None:
        super().__init__(cause)
        self.index = index


def evaluate_expression(expression: Expression, inputs: Mapping[str, Value], propagates_missing: bool = False) -> Value:
    """Return the expression's value, each element of which is finite or missing.

    Args:
        expression: What to evaluate.
        inputs: The value of each of `expression.names`. Their shapes must broadcast.
        propagates_missing: Whether a missing input that the expression does not test for makes the element missing,
            instead of undefined.

    Raises:
        UndefinedValueError: An element is undefined or infinite.
        StratmixError: An operator does not apply to its operands' types.
    """
    evaluator = _Evaluator(expression, inputs)
    with np.errstate(all="ignore"):
        result = evaluator.evaluate_nodes()
    status = result.status
    if propagates_missing:
        status = np.where(np.isin(status, evaluator.missing_input_faults), MISSING, status)
    if np.any(is_undefined := status >= FIRST_FAULT):
        index = tuple(np.argwhere(is_undefined)[0].tolist())
        raise UndefinedValueError(evaluator.causes[np.asarray(status)[index] - FIRST_FAULT], index)
    return replace(result, status=status)


def evaluate_subexpressions(expression: Expression, inputs: Mapping[str, Value]) -> Iterator[Value]:
    """Yield the value of each of `expression.nodes`. An undefined or infinite element is no error.

    NumPy's warnings about those are the caller's to suppress.
    """
    return _Evaluator(expression, inputs).iterate_values()


def _merge_statuses(values: Iterable[Value]) -> np.ndarray:
    return reduce(np.maximum, (np.asarray(each.status) for each in values))


def _build_boolean(is_true: np.ndarray, status: np.ndarray | np.int16) -> Value:
    return Value("boolean", Numbers(np.asarray(is_true, float)), status)


def _build_constant(constant: float | bool | str | None) -> Value:
    if constant is None:
        return Value("null", Numbers(np.array(np.nan)), MISSING)
    if isinstance(constant, str):
        return Value("text", Numbers(np.array(0)), labels=[clean_label(constant)])
    return Value("boolean" if isinstance(constant, bool) else "number", Numbers.from_decimals(float(constant)))


def _list_label_pairs(left: Value, right: Value) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Return pairs of two texts' labels, and each element's index into them."""
    if 1 in (len(left.labels), len(right.labels)):  # As for a constant. It saves sorting the elements.
        return list(product(left.labels, right.labels)), left.codes + right.codes
    distinct, index = np.unique(left.codes * len(right.labels) + right.codes, return_inverse=True)
    codes = (divmod(each, len(right.labels)) for each in distinct.tolist())
    return [(left.labels[first], right.labels[second]) for first, second in codes], index


class _Evaluator:
    def __init__(self, expression: Expression, inputs: Mapping[str, Value]) -> None:
        self.expression, self.inputs = expression, inputs
        self.causes: list[str] = []
        """The message of each status from `FIRST_FAULT` on."""
        self.missing_input_faults: list[int] = []
        self.compared_labels = _list_compared_labels(expression)

    def iterate_values(self) -> Iterator[Value]:
        stack: list[Value] = []
        for node in self.expression.nodes:
            start = len(stack) - node.operand_count
            stack[start:] = [replace(self._apply_node(node, stack[start:]), source=node.source)]
            yield stack[-1]

    def evaluate_nodes(self) -> Value:
        return self._require_finite(deque(self.iterate_values(), maxlen=1).pop())

    def _add_fault(self, value: Value, is_faulty: np.ndarray, cause: str) -> Value:
        """Return `value` with its defined elements undefined where `is_faulty`."""
        if not np.any(is_faulty):
            return value
        self.causes.append(cause)
        fault = FIRST_FAULT + np.int16(len(self.causes) - 1)
        return replace(value, status=np.where(is_faulty & (value.status == DEFINED), fault, value.status))

    def _require_finite(self, value: Value) -> Value:
        cause = f"{value.source!r:.120} gives inf, as after a division by zero or the logarithm of 0. {_ADVICE}"
        return self._add_fault(value, np.isinf(value.numbers.value), cause)

    def _apply_node(self, node: Node, operands: list[Value]) -> Value:
        match node.operator, operands:
            case "constant", _:
                return _build_constant(node.constant)
            case "input", _:
                return self._read_input(str(node.constant))
            case "compare", _:
                links = map(self._compare_values, operands[:-1], node.relations, operands[1:], strict=True)
                return self._join_conditions("and", links)
            case "between", [subject, low, high]:
                limits = (self._compare_values(subject, ">=", low), self._compare_values(subject, "<=", high))
                return self._join_conditions("and", limits)
            case "in", [subject, *items]:
                return self._join_conditions("or", (self._compare_values(subject, "=", item) for item in items))
            case "and" | "or", _:
                return self._join_conditions(node.operator, map(self._convert_to_boolean, operands))
            case "not", [operand]:
                return _build_boolean((boolean := self._convert_to_boolean(operand)).numbers.value == 0, boolean.status)
            case "is", [operand]:
                return self._test_identity(operand, node.constant)
            case "case", _:
                return self._select_branch(
                    map(self._convert_to_boolean, operands[:-1:2]), [*operands[1::2], operands[-1]]
                )
            case "switch", [subject, *rest]:
                conditions = (self._compare_values(subject, "=", item) for item in rest[:-1:2])
                return self._select_branch(conditions, [*rest[1::2], rest[-1]])
            case "coalesce", _:
                conditions = (_build_boolean(each.status != MISSING, DEFINED) for each in operands[:-1])
                return self._select_branch(conditions, operands)
            case "+", [Value(type="text") as left, Value(type="text") as right]:
                pairs, index = _list_label_pairs(left, right)
                return Value("text", Numbers(index), _merge_statuses(operands), list(map("".join, pairs)))
        return self._apply_arithmetic(node, operands)

    def _read_input(self, name: str) -> Value:
        value = self.inputs[name]
        is_missing = np.equal(value.status, MISSING)
        if name in self.expression.nullable_names or not is_missing.any():
            return value
        self.missing_input_faults.append(int(FIRST_FAULT) + len(self.causes))
        cause = (
            f"column '{name}' has no value, and {self.expression.text!r:.120} needs one. "
            f"Fill it in, filter out the row, or give a default with coalesce({name}, 0)."
        )
        return self._add_fault(replace(value, status=DEFINED), is_missing, cause)

    def _apply_arithmetic(self, node: Node, operands: list[Value]) -> Value:
        if texts := [f"{each.source!r:.60}" for each in operands if each.type == "text"]:
            raise StratmixError(f"{node.source!r:.120} needs numbers, but these hold text: {', '.join(texts)}.")
        status, arguments = _merge_statuses(operands), [each.numbers for each in operands]
        if node.operator in ("least", "greatest"):  # As in SQL, they skip a missing value.
            arguments = [replace(x.numbers, value=np.where(x.status, np.nan, x.numbers.value)) for x in operands]
            status = np.where(status == MISSING, reduce(np.minimum, (each.status for each in operands)), status)
        result = Value("number", OPERATIONS[node.operator](*arguments), status)
        cause = (
            f"{node.source!r:.120} is undefined, as are 0 / 0, the sign of inf, and a root, fractional power or "
            f"logarithm of a negative number. {_ADVICE}"
        )
        return self._add_fault(result, np.isnan(result.numbers.value), cause)

    def _convert_to_boolean(self, value: Value) -> Value:
        if value.type == "boolean":
            return value
        if value.type == "text":
            truth = np.array([_TRUTH_VALUES.get(normalize_label(label), np.nan) for label in value.labels])[value.codes]
        else:
            truth = value.numbers.snap_to_integers()
        cause = f"{value.source!r:.120} is used as true or false, but is none of TRUE, FALSE, 1 and 0. {_ADVICE}"
        return self._add_fault(_build_boolean(truth == 1, value.status), (truth != 0) & (truth != 1), cause)

    def _test_identity(self, value: Value, constant: object) -> Value:
        """Return `value IS constant`, which is never missing."""
        if constant is None:
            is_true = np.equal(value.status, MISSING)
        else:
            value = self._convert_to_boolean(value)
            is_true = (value.status == DEFINED) & (value.numbers.value == constant)
        return _build_boolean(is_true, np.where(value.status == MISSING, DEFINED, value.status))

    def _join_conditions(self, operator: str, conditions: Iterable[Value]) -> Value:
        """Three-valued logic: one false operand decides an AND, and one true operand an OR, whatever the others are."""
        deciding_value, is_decided, status = operator == "or", np.array(False), np.array(DEFINED)
        for each in conditions:
            is_decided = is_decided | ((each.status == DEFINED) & (each.numbers.value == deciding_value))
            status = np.maximum(status, each.status)
        if status.any():
            status = np.where(is_decided, DEFINED, status)
        return _build_boolean(is_decided == deciding_value, status)

    def _compare_values(self, left: Value, relation: str, right: Value) -> Value:
        types, subject = {left.type, right.type}, f"{left.source!r:.60} with {right.source!r:.60}"
        if "null" in types:
            raise StratmixError(f"Cannot compare {subject}. Write IS NULL or IS NOT NULL.")
        has_truth_constant = bool({left.source.lower(), right.source.lower()} & {"true", "false"})
        if has_truth_constant or types == {"boolean", "text"}:
            left, right = self._convert_to_boolean(left), self._convert_to_boolean(right)
        elif types == {"text"}:
            return self._compare_texts(left, relation, right)
        elif "text" in types:
            raise StratmixError(f"Cannot compare {subject}, because only one is text. Check the columns and quotes.")
        is_undefined = np.isinf(left.numbers.value) & (left.numbers.value == right.numbers.value)
        left = self._add_fault(left, is_undefined, f"Cannot compare {subject}, because both are infinite. {_ADVICE}")
        is_true = _RELATIONS[relation](compare_numbers(left.numbers, right.numbers), 0)
        return _build_boolean(is_true, _merge_statuses((left, right)))

    def _compare_texts(self, left: Value, relation: str, right: Value) -> Value:
        """Ignore case and spacing, as for every label, unless the expression tells the two spellings apart."""
        pairs, index = _list_label_pairs(left, right)
        declared = self.compared_labels[left.source] | self.compared_labels[right.source]
        left_labels, right_labels = set(left.labels), set(right.labels)
        signs, is_ambiguous = np.zeros(len(pairs)), np.zeros(len(pairs), bool)
        for pair_index, (first, second) in enumerate(pairs):
            if first == second:
                continue
            keys = normalize_label(first), normalize_label(second)
            if keys[0] != keys[1]:
                signs[pair_index] = -1 if keys[0] < keys[1] else 1
            elif {first, second} <= declared:
                signs[pair_index] = -1 if first < second else 1
            else:
                is_ambiguous[pair_index] = second in left_labels or first in right_labels
        result = _build_boolean(_RELATIONS[relation](signs, 0)[index], _merge_statuses((left, right)))
        cause = (
            f"{left.source!r:.60} and {right.source!r:.60} differ only in case or spacing, and the data have both "
            "spellings. If they mean the same, use one spelling. If not, compare the column with each of them."
        )
        return self._add_fault(result, is_ambiguous[index], cause)

    def _select_branch(self, conditions: Iterable[Value], branches: Sequence[Value]) -> Value:
        """Return the branch of the first true condition, or the last branch. A missing condition is not true."""
        types = {each.type for each in branches} - {"null"}
        labels: list[str] = []
        if "text" in types:
            texts, branches = [self._require_finite(each).to_text() for each in branches], []
            for text in texts:
                branches.append(replace(text, numbers=Numbers(text.codes + len(labels))))
                labels += text.labels
        value, error, status = branches[-1].numbers.value, branches[-1].numbers.error, branches[-1].status
        for condition, branch in reversed(list(zip(conditions, branches, strict=False))):
            is_taken = (condition.status == DEFINED) & (condition.numbers.value == 1)
            value = np.where(is_taken, branch.numbers.value, value)
            error = np.where(is_taken, branch.numbers.error, error)
            status = np.where(
                condition.status >= FIRST_FAULT, condition.status, np.where(is_taken, branch.status, status)
            )
        if "text" in types:
            return Value("text", Numbers(value), status, labels)
        return Value("boolean" if types == {"boolean"} else "number", Numbers(value, error), status)


def _list_compared_labels(expression: Expression) -> dict[str, set[str]]:
    """Return the source of each comparison's operand -> the text constants that it is compared with anywhere."""
    labels: dict[str, set[str]] = defaultdict(set)
    stack: list[Node] = []
    for node in expression.nodes:
        start = len(stack) - node.operand_count
        operands, stack[start:] = stack[start:], [node]
        if node.operator in ("compare", "in", "switch"):
            compared = [operands[0], *operands[1:-1:2]] if node.operator == "switch" else operands
            texts = {
                each.constant for each in compared if each.operator == "constant" and isinstance(each.constant, str)
            }
            for operand in (each for each in compared if each.operator != "constant"):
                labels[operand.source] |= set(map(clean_label, texts))
    return labels
