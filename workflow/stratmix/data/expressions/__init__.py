"""Expressions of named inputs, such as columns.

Configs travel in archives, so an expression must not be able to run code or read files. It is parsed into a fixed set
of operators, which NumPy evaluates.
"""

from stratmix.config.expressions import Expression, parse_expression
from stratmix.data.expressions.evaluation import UndefinedValueError, evaluate_expression
from stratmix.data.expressions.values import Value

__all__ = ["Expression", "UndefinedValueError", "Value", "evaluate_expression", "parse_expression"]
