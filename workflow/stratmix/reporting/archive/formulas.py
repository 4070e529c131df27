"""Replace the private parts of a formula, which has parameters or states, by columns of their values."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from stratmix.config.expressions import Node, parse_expression
from stratmix.data.dataset import VARIABLE_PREFIX
from stratmix.data.labels import normalize_label
from stratmix.model.families.parametric.choice import ParametricChoiceFamily
from stratmix.model.families.parametric.formulas import Formula
from stratmix.model.families.parametric.operations import TEXT_CODE_OFFSET, encode_label
from stratmix.model.mixture import MixtureModel
from stratmix.reporting.archive.redaction import DIRECTORY_PATTERN

TOKEN_START, TOKEN_END = r"(?:(?<![\w.])|(?!\w))", r"(?:(?<!\w)|(?![\w.]|\s*\())"
"""Around an operand's text, so that it matches neither a part of a word nor a function's name."""


@dataclass(frozen=True)
class Subtree:
    node: Node
    operands: list[Subtree]
    has_symbol: bool
    """Whether it reads a parameter, a state or a consequence of the choice. If not, the data determine its value."""
    is_private: bool

    def list_leaves(self) -> list[Subtree]:
        """Return the largest subtrees without a symbol."""
        return [leaf for each in self.operands for leaf in each.list_leaves()] if self.has_symbol else [self]


@dataclass
class FormulaEncoder:
    """Rewrites one model's formulas, and collects the columns that they then need."""

    model: MixtureModel
    private_columns: set[str]
    private_labels: set[str]
    """Both are normalised. A formula may not quote one of these labels, unless it is an option."""
    name_column: Callable[[str], str]
    """Returns the name of the column that replaces an expression."""
    label_codes: dict[float, str]
    """`encode_label` of a text -> its code. The models of an analysis share it."""
    columns: dict[str, pl.Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A formula reads T and F as truth values, so they keep their spelling, as the options do.
        self._kept_labels = {encode_label(label): label for label in "TF"}
        self._consequences: list[str] = []
        if isinstance(family := self.model.family, ParametricChoiceFamily):
            self._kept_labels |= {encode_label(label): label for label in (*family.options, *family.spec.no_prediction)}
            self._consequences = [*family.response_columns, *(family.spec.payoffs or ())]

    def encode_formula(self, text: str) -> str:
        """Return a formula with the same values as `text`, which neither reads nor quotes anything private."""
        tree = self._build_tree(text)
        if tree.node.operator == "input":  # A column of the same values would hide nothing.
            return text
        if tree.is_private:
            # Texts are compared by their codes, so if one gets a code, all need one.
            encodes_texts = any(leaf.is_private and self._is_text(leaf.node.source) for leaf in tree.list_leaves())
            text = self._rewrite_subtree(tree, encodes_texts)
        # What still resembles a path is a division, as in `a /b/c`, which the redaction must not replace.
        return DIRECTORY_PATTERN.sub(lambda match: match[0].replace("/", " / "), text)

    def _build_tree(self, text: str) -> Subtree:
        stack: list[Subtree] = []
        for node in parse_expression(text).nodes:
            start, has_symbol, is_private = len(stack) - node.operand_count, False, False
            if node.operator == "input":
                is_column = VARIABLE_PREFIX + str(node.constant) in self.model.dataset.observations.columns
                has_symbol = not is_column or node.constant in self._consequences
                is_private = not has_symbol and normalize_label(str(node.constant)) in self.private_columns
            elif isinstance(label := node.constant, str):
                is_private = (
                    normalize_label(label) in self.private_labels and encode_label(label) not in self._kept_labels
                )
            if isinstance(node.constant, str) and DIRECTORY_PATTERN.search(node.constant) and not has_symbol:
                is_private = True
            operands = stack[start:]
            has_symbol |= any(each.has_symbol for each in operands)
            stack[start:] = [Subtree(node, operands, has_symbol, is_private or any(x.is_private for x in operands))]
        return stack[0]

    def _rewrite_subtree(self, tree: Subtree, encodes_texts: bool) -> str:
        source = tree.node.source
        if not tree.has_symbol:
            return self._add_column(source) if tree.is_private or (encodes_texts and self._is_text(source)) else source
        replacements = self._number_cases(tree) if tree.node.operator == "switch" else {}
        parts, position = [], 0
        for index, operand in enumerate(tree.operands):
            pattern = re.compile(f"{TOKEN_START}{re.escape(operand.node.source)}{TOKEN_END}")
            if match := pattern.search(source, position):  # An absent ELSE is an operand without a text.
                text = replacements.get(index) or self._rewrite_subtree(operand, encodes_texts)
                parts += [source[position : match.start()], text]
                position = match.end()
        return "".join([*parts, source[position:]])

    def _number_cases(self, tree: Subtree) -> dict[int, str]:
        """Return operand index -> text, so that `CASE id WHEN 123 THEN k` compares the index of the matching WHEN."""
        subject, cases = tree.operands[0], tree.operands[1:-1:2]
        if any(each.has_symbol for each in (subject, *cases)) or not any(each.is_private for each in (subject, *cases)):
            return {}
        branches = " ".join(f"WHEN {each.node.source} THEN {number}" for number, each in enumerate(cases, 1))
        column = self._add_column(f"CASE {subject.node.source} {branches} ELSE 0 END")
        return {0: column} | {2 * number - 1: f"({number})" for number in range(1, len(cases) + 1)}

    def _compile_leaf(self, text: str) -> Formula:
        assert self.model.parametric_family
        return self.model.parametric_family.compile_text("classes", text, {}, allows_text=True)

    def _is_text(self, text: str) -> bool:
        return bool(self._compile_leaf(text).labels)

    def _add_column(self, text: str) -> str:
        """Store the values of the expression `text`, and return their column's name in quotes."""
        dataset, name = self.model.dataset, self.name_column(text)
        rows = np.arange(len(dataset.observations))
        values = np.broadcast_to(self._compile_leaf(text).evaluate(rows, np.array), rows.shape)
        column = pl.Series(VARIABLE_PREFIX + name, values, nan_to_null=True)
        if self._is_text(text):
            labels = {code: self._assign_label(code) for code in column.drop_nulls().unique(maintain_order=True)}
            column = column.replace_strict(labels, return_dtype=pl.String)
        self.columns[name] = column
        return f'"{name}"'

    def _assign_label(self, code: float) -> str:
        if code in self._kept_labels:
            return self._kept_labels[code]
        if code < TEXT_CODE_OFFSET:  # A formula takes this text for a number.
            return repr(code)
        return self.label_codes.setdefault(code, f"value-{len(self.label_codes) + 1}")
