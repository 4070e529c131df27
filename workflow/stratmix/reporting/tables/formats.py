"""Write rows of text as Markdown and LaTeX, in which users' text stays text."""

import re
import unicodedata

NUMBER = re.compile(r"[-+]?[\d,]*\.?\d+(e[-+]?\d+)?")
LINE_LENGTH = 80
"""Characters that fit on the narrowest usual page."""
MAX_LINE_LENGTH = 125
"""The total width up to which a column of `MIN_COLUMN_WIDTH` still holds a probability, with one-inch margins."""
CELL_PADDING = 3
MIN_COLUMN_WIDTH = 8
PREFERRED_COLUMN_WIDTH = 20
BREAK_MARKER = "\N{ZERO WIDTH SPACE}"
PREFERRED_BREAK_MARKER = "\N{INVISIBLE SEPARATOR}"
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}", "×": r"$\times$"}
    | {BREAK_MARKER: r"\penalty900{}"}  # The penalty makes TeX prefer every other break point.
    | {PREFERRED_BREAK_MARKER: r"\allowbreak{}"}
)
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_<>|&$~]|\](?=[(\[])")
_LATEX_BREAK_POINT = re.compile(r"(?<=\w)(\{\[\}|/)(?=\S{8})")
_INSIDE_WORD = re.compile(r"(?<=[^\s⁻⁰¹²³⁴-⁹₀₁-])(?=[^\W⁰¹²³⁴-⁹₀₁])")
_AFTER_NAME_SEPARATOR = re.compile(r"(?<=[^\W\d][._])(?=[^\W\d])")
_LATEX_QUOTED = re.compile(r'"([^"]*)"')
_LATEX_SCRIPTS = {"^": re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+"), "_": re.compile("[₀₁]+")}
_LATEX_MINUS = re.compile(r"(?<![\w{-])-(?=\d)")

type Lines = list[list[str]]
"""The header, followed by the rows."""


def format_markdown(title: str, lines: Lines, is_numeric: list[bool], note: str) -> str:
    """Return a pipe table. The columns with `is_numeric` are right-aligned."""
    escaped = {cell: escape_markdown(cell) for cell in set().union(*lines)}
    header, *body = (f"| {' | '.join(map(escaped.__getitem__, line))} |" for line in lines)
    rule = f"| {' | '.join('---:' if numeric else '---' for numeric in is_numeric)} |"
    parts = [f"**{escape_markdown(title)}**", "", header, rule, *body, "", escape_markdown(note)]
    return "\n".join(parts).strip() + "\n"


def format_latex(title: str, lines: Lines, is_numeric: list[bool], note: str) -> str:
    """Return a longtable that fits the page's width. The columns with `is_numeric` are right-aligned."""
    columns = list(zip(*lines, strict=True))
    widths = [max(map(len, column)) + CELL_PADDING for column in columns]
    limit = _choose_width_limit(widths)
    escaped = {cell: escape_latex(_mark_break_points(cell, limit)) for cell in set().union(*columns)}
    header, *body = (" & ".join(map(escaped.__getitem__, line)) + r" \\" for line in lines)
    return "\n".join(
        [
            r"% Needs \usepackage{array, booktabs, longtable}",
            r"{\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\begin{{longtable}}{{@{{}}{_format_column_types(widths, limit, is_numeric)}@{{}}}}",
            rf"\caption{{{escape_latex(title)}}} \\",
            *(r"\toprule", header, r"\midrule", r"\endhead", *body, r"\bottomrule", r"\end{longtable}"),
            rf"\noindent\raggedright {escape_latex(_mark_break_points(note, LINE_LENGTH))}\par}}",
            "",
        ]
    )


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that is markup."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text`, with superscripts, subscripts and minus signs in math mode."""
    text = " ".join(text.split()).translate(LATEX_ESCAPES)
    text = _LATEX_BREAK_POINT.sub(r"\1\\allowbreak{}", text)
    text = _LATEX_QUOTED.sub(r"``\1''", text)
    for operator, pattern in _LATEX_SCRIPTS.items():
        for digits in sorted(set(pattern.findall(text)), key=len, reverse=True):
            text = text.replace(digits, f"${operator}{{{unicodedata.normalize('NFKC', digits).replace('−', '-')}}}$")
    return _LATEX_MINUS.sub("$-$", text).replace("$$", "${}$")


def _choose_width_limit(widths: list[int]) -> int:
    """Return the largest number of characters in a column with which columns of `widths` fit on a line."""
    for limit in range(LINE_LENGTH, MIN_COLUMN_WIDTH, -1):
        line_length = LINE_LENGTH if limit > PREFERRED_COLUMN_WIDTH else MAX_LINE_LENGTH
        if sum(min(width, limit) for width in widths) <= line_length:
            return limit
    return MIN_COLUMN_WIDTH


def _mark_break_points(text: str, column_width: int) -> str:
    """Return `text` with `BREAK_MARKER` inside each word that may exceed `column_width`, unless it is a number."""
    max_length = (column_width - CELL_PADDING) * 2 // 3  # Capitals are wider than the average character.
    if len(text) <= max_length:
        return text
    return " ".join(
        _mark_word(word, max_length) if len(word) > max_length and not NUMBER.fullmatch(word.strip("[],")) else word
        for word in text.split()
    )


def _mark_word(word: str, max_length: int) -> str:
    """Allow a break after the `.` and `_` of a name such as `class.loss_aversion`, and inside parts that are long."""
    parts = _AFTER_NAME_SEPARATOR.split(word)
    return PREFERRED_BREAK_MARKER.join(
        _INSIDE_WORD.sub(BREAK_MARKER, part) if len(part) > max_length else part for part in parts
    )


def _format_column_types(widths: list[int], limit: int, is_numeric: list[bool]) -> str:
    """Return `l` and `r` columns or, for a table that may be too wide, paragraph columns that divide the line."""
    if sum(widths) <= LINE_LENGTH:
        return "".join("r" if numeric else "l" for numeric in is_numeric)
    total = sum(min(width, limit) for width in widths)
    return "".join(
        rf">{{\ragged{'left' if numeric else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr{min(width, limit) * 1000 // total / 1000}\linewidth-2\tabcolsep}}"
        for width, numeric in zip(widths, is_numeric, strict=True)
    )
