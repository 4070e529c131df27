"""Config sections that describe class membership: contrasts, the order constraint and the regression formula."""

import re
from itertools import combinations
from typing import Literal

from pydantic import PositiveFloat, field_validator

from stratmix.config.base import Section

MAX_FORMULA_TERMS = 31
# A name is either quoted with backticks, or starts with a letter and has only letters, digits, `_` and `.`.
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_FORMULA = re.compile(rf"\s*(?:{_NAME})\s*(?:[+*:]\s*(?:{_NAME})\s*)*")

type Term = tuple[str, ...]


class Contrast(Section):
    """A share, or a difference of two, to test."""

    share: str
    """A class or group."""
    minus: str | None = None
    """Another class or group, with no class in common."""
    alternative: Literal["two-sided", "greater", "less"] = "two-sided"
    """One-sided tests ask whether the contrast, or condition minus versus, is above or below 0."""
    condition: str | None = None
    """Test only within this condition or, with `versus`, only between the two."""
    versus: str | None = None
    """The condition to subtract."""

    @property
    def name(self) -> str:
        return f"{self.share} - {self.minus}" if self.minus else self.share


class Baseline(Section):
    """An order-constrained prior: every other condition has a larger share than this one."""

    condition: str
    """The baseline condition."""
    share: str
    """The class whose share is smallest in the baseline."""


class Regression(Section):
    """A multinomial logistic regression of class membership."""

    formula: str
    """Column names joined by `+`, `*` and `:`. Quote a name that has other characters with backticks."""
    scale: PositiveFloat = 1
    """The prior SD of each pairwise log odds."""
    contrasts_only: bool = False
    """Let no term include its absent lower-order terms. Only for reproducing results of version 0.2."""

    @field_validator("formula")
    @classmethod
    def _validate_formula(cls, formula: str) -> str:
        parse_formula(formula)
        return formula

    @property
    def terms(self) -> list[Term]:
        return parse_formula(self.formula)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for term in self.terms for column in term))


def parse_formula(formula: str) -> list[Term]:
    """Return the formula's terms, main effects first. `a * b` expands to `a`, `b` and `a:b`."""
    if not _FORMULA.fullmatch(formula):
        raise ValueError(
            f"the formula {formula!r:.80} may hold only column names joined by +, * and :. "
            "Quote a name that has spaces or other characters with backticks, and compute transformations in the file"
        )
    products: list[list[list[str]]] = [[[]]]
    for token in re.findall(rf"{_NAME}|[+*]", formula):
        if token == "+":
            products.append([[]])
        elif token == "*":
            products[-1].append([])
        else:
            products[-1][-1].append(token.strip("`"))
    if sum(2 ** len(factors) - 1 for factors in products) > MAX_FORMULA_TERMS:
        raise ValueError(f"the formula has more than {MAX_FORMULA_TERMS} terms. Remove some interactions")
    terms: dict[frozenset[str], Term] = {}
    for factors in products:
        for order in range(1, len(factors) + 1):
            for chosen in combinations(factors, order):
                term = tuple(dict.fromkeys(column for factor in chosen for column in factor))
                terms.setdefault(frozenset(term), term)
    return sorted(terms.values(), key=len)
