"""An expression's text to its syntax tree."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from stratmix.errors import StratmixError, format_suggestion

MAX_EXPRESSION_LENGTH = 2000
MAX_NESTING_DEPTH = 100
FUNCTIONS: dict[str, tuple[int, float]] = {
    **dict.fromkeys(
        ("abs", "sign", "sqrt", "exp", "ln", "log", "log2", "log10", "floor", "ceil", "sin", "cos"), (1, 1)
    ),
    **dict.fromkeys(("pow", "power"), (2, 2)),
    **dict.fromkeys(("least", "greatest", "coalesce"), (1, math.inf)),
    "round": (1, 2),
    "if": (3, 3),
}
"""Name -> the smallest and the largest number of arguments."""
KEYWORDS = {"case", "when", "then", "else", "end", "and", "or", "not", "in", "between", "is", "null", "true", "false"}
_ALIASES = {"log": "ln", "power": "pow", "if": "case", "==": "=", "<>": "!="}
_CONSTANTS = {"true": True, "false": False, "null": None}
_COMPARISON_PRECEDENCE, _SIGN_PRECEDENCE = 3, 6
_PRECEDENCE = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(("=", "!=", "<", "<=", ">", ">=", "in", "between", "is", "not"), _COMPARISON_PRECEDENCE),
    **dict.fromkeys("+-", 4),
    **dict.fromkeys("*/%", 5),
}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<string>'(?:[^'\\]|'')*')"""
    r"""|(?P<quoted>"[^"]+"|`[^`]+`)|(?P<function>[^\W\d][\w.]*+)(?=\s*\()|(?P<name>[^\W\d][\w.]*)"""
    r"|(?P<power>\^|\*\*)|(?P<operator><=|>=|<>|!=|==|[-+*/%<>=(),])|(?P<invalid>\S)"
)


@dataclass(frozen=True)
class Node:
    """One operation, whose operands are the `operand_count` subtrees before it in `Expression.nodes`."""

    operator: str
    operand_count: int
    source: str
    """The subtree's text."""
    constant: float | bool | str | None = None
    """The value of a `constant`, or the name of an `input`."""
    relations: tuple[str, ...] = ()
    """For a `compare`, the relation between each operand and the next."""


@dataclass(frozen=True)
class Expression:
    """A parsed expression."""

    text: str
    nodes: tuple[Node, ...]
    """The syntax tree in postfix order, so that a long sum needs no recursion."""
    names: list[str]
    """The inputs that it refers to, as it spells them."""
    nullable_names: frozenset[str]
    """The inputs that it tests with `coalesce` or `IS`. A missing value of any other is an error."""


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    start: int
    stop: int


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    """Parse `text`, or raise a StratmixError that says what is not allowed in it."""
    try:
        if len(text) > MAX_EXPRESSION_LENGTH:
            raise ValueError(f"it has {len(text):,} characters, and the limit is {MAX_EXPRESSION_LENGTH:,}.")
        return _Parser(text).parse_text()
    except ValueError as error:
        raise StratmixError(f"{text!r:.120} is neither a column nor a valid expression: {error}") from None


def _split_tokens(text: str) -> list[_Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, token = str(match.lastgroup), match[0]
        if kind == "power":
            raise ValueError(f"write pow(x, y) instead of '{token}'.")
        if kind == "invalid":
            raise ValueError(f"{token!r} is not allowed. Put a column's name in double quotes if it has such signs.")
        if kind == "operator" or token.lower() in KEYWORDS:
            kind, token = "symbol", _ALIASES.get(token, token.lower())
        tokens.append(_Token(kind, token, *match.span()))
    return [*tokens, _Token("stop", "", len(text), len(text))]


class _Parser:
    """Precedence climbing. Each `_parse_` method appends a subtree to `nodes`; `start` is its first token's index."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, _split_tokens(text)
        self.position = self.depth = 0
        self.nodes: list[Node] = []
        self.nullable_names: set[str] = set()

    def parse_text(self) -> Expression:
        self._parse_operations()
        if self.token.kind != "stop":
            raise self._build_error("an operator")
        names = dict.fromkeys(str(node.constant) for node in self.nodes if node.operator == "input")
        return Expression(self.text, tuple(self.nodes), list(names), frozenset(self.nullable_names))

    @property
    def token(self) -> _Token:
        return self.tokens[self.position]

    def _accept_symbol(self, *symbols: str) -> str:
        """Consume and return the next token if it is one of `symbols`; otherwise return an empty string."""
        if (text := self.token.text) not in symbols:
            return ""
        self.position += 1
        return text

    def _require_symbol(self, *symbols: str) -> str:
        if not (symbol := self._accept_symbol(*symbols)):
            raise self._build_error(" or ".join(f"'{each.upper()}'" for each in symbols))
        return symbol

    def _build_error(self, expected: str) -> ValueError:
        if self.token.kind not in ("symbol", "stop"):
            advice = "Put a name with spaces in double quotes."
            return ValueError(f"expected an operator before {self.token.text!r:.40}. {advice}")
        location = f"before {self.token.text!r}" if self.token.text else "at the end"
        return ValueError(f"expected {expected} {location}. Check its parentheses and operators.")

    def _append_node(
        self,
        operator: str,
        operand_count: int,
        start: int,
        constant: float | bool | str | None = None,
        relations: tuple[str, ...] = (),
    ) -> None:
        source = self.text[self.tokens[start].start : self.tokens[self.position - 1].stop]
        self.nodes.append(Node(operator, operand_count, source, constant, relations))

    def _mark_nullable(self, start: int, stop: int) -> None:
        """Mark the inputs among the tokens from `start` to before `stop`."""
        tokens = self.tokens[start:stop]
        self.nullable_names |= {_get_name(token) for token in tokens if token.kind in ("name", "quoted")}

    def _parse_operations(self, min_precedence: int = 1) -> None:
        if self.depth > MAX_NESTING_DEPTH:
            raise ValueError(f"it has more than {MAX_NESTING_DEPTH} levels of nesting. Use one CASE, or a column.")
        self.depth += 1
        start = self.position
        self._parse_operand()
        while (precedence := _PRECEDENCE.get(self.token.text, 0)) >= min_precedence:
            if precedence == _COMPARISON_PRECEDENCE:
                self._parse_comparison(start)
                if _PRECEDENCE.get(self.token.text, 0) >= _COMPARISON_PRECEDENCE:
                    raise ValueError(
                        f"{self.token.text!r} after the comparison {self.nodes[-1].source!r:.60} is ambiguous. "
                        "Join comparisons with AND or OR, or add parentheses."
                    )
            else:
                operator = self._accept_symbol(self.token.text)
                self._parse_operations(precedence + 1)
                self._append_node(operator, 2, start)
        self.depth -= 1

    def _parse_comparison(self, start: int) -> None:
        """Parse what follows a comparison's first operand."""
        operand_precedence = _COMPARISON_PRECEDENCE + 1
        is_negated = self._accept_symbol("not")
        symbol = self._require_symbol("in", "between") if is_negated else self._accept_symbol(self.token.text)
        if symbol == "is":
            self._mark_nullable(start, self.position)
            is_negated = self._accept_symbol("not")
            constant = _CONSTANTS[self._require_symbol(*_CONSTANTS)]
            self._append_node("is", 1, start, constant)
        elif symbol == "in":
            self._append_node("in", 1 + len(self._parse_list()), start)
        elif symbol == "between":
            self._parse_operations(operand_precedence)
            self._require_symbol("and")
            self._parse_operations(operand_precedence)
            self._append_node("between", 3, start)
        else:
            relations, chainable = [], {"<": ("<", "<="), ">": (">", ">=")}.get(symbol[0], ())
            while symbol:
                relations.append(symbol)
                self._parse_operations(operand_precedence)
                symbol = self._accept_symbol(*chainable)
            self._append_node("compare", len(relations) + 1, start, relations=tuple(relations))
        if is_negated:
            self._append_node("not", 1, start)

    def _parse_list(self) -> list[int]:
        """Parse a list in parentheses, and return the index of each item's first token."""
        self._require_symbol("(")
        starts: list[int] = []
        while not starts or (self._accept_symbol(",") and self.token.text != ")"):
            starts.append(self.position)
            self._parse_operations()
        self._require_symbol(")")
        return starts

    def _parse_operand(self) -> None:
        start, token = self.position, self.token
        if token.kind in ("symbol", "stop") and token.text not in ("(", "+", "-", "not", "case", *_CONSTANTS):
            raise self._build_error("a value")
        self.position += 1
        if token.kind == "number":
            self._append_node("constant", 0, start, float(token.text))
        elif token.kind == "string":
            self._append_node("constant", 0, start, token.text[1:-1].replace("''", "'"))
        elif token.kind in ("name", "quoted"):
            self._append_node("input", 0, start, _get_name(token))
        elif token.kind == "function":
            self._parse_call(token.text, start)
        elif token.text in _CONSTANTS:
            self._append_node("constant", 0, start, _CONSTANTS[token.text])
        elif token.text == "case":
            self._parse_case(start)
        elif token.text == "(":
            self._parse_operations()
            self._require_symbol(")")
        else:
            self._parse_operations(_COMPARISON_PRECEDENCE if token.text == "not" else _SIGN_PRECEDENCE)
            if token.text != "+":
                self._append_node("not" if token.text == "not" else "negate", 1, start)

    def _parse_call(self, spelling: str, start: int) -> None:
        if (name := spelling.lower()) not in FUNCTIONS:
            raise ValueError(f"unknown function {spelling!r:.40}. {format_suggestion(spelling, FUNCTIONS)}")
        min_count, max_count = FUNCTIONS[name]
        count = len(starts := self._parse_list())
        if not min_count <= count <= max_count:
            expected = min_count if min_count == max_count else f"{min_count} or {max_count}"
            raise ValueError(f"the number of arguments of {name} must be {expected}, but is {count}.")
        if name == "coalesce":
            self._mark_nullable(start, starts[-1])  # The last argument is the default, which is not tested.
        self._append_node(_ALIASES.get(name, name), count, start)

    def _parse_case(self, start: int) -> None:
        """The operands are any subject, each WHEN and its THEN, and the ELSE."""
        has_subject = self.token.text != "when"
        if has_subject:
            self._parse_operations()
        count, symbol = int(has_subject), self._require_symbol("when")
        while symbol == "when":
            self._parse_operations()
            self._require_symbol("then")
            self._parse_operations()
            count, symbol = count + 2, self._require_symbol("when", "else", "end")
        if symbol == "else":
            self._parse_operations()
            self._require_symbol("end")
        else:
            self._append_node("constant", 0, start)
        self._append_node("switch" if has_subject else "case", count + 1, start)


def _get_name(token: _Token) -> str:
    return token.text[1:-1] if token.kind == "quoted" else token.text
