"""Format numbers and names for tables, figures, messages and the report."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
SIMULATED_LABEL = "Simulated data"
NOT_COMPUTED = "not computed"
LOG10_MODERATE = math.log10(3)
EVIDENCE_GRADES = ((100, "extreme"), (30, "very strong"), (10, "strong"), (3, "moderate"), (1, "anecdotal"))
"""Jeffreys's thresholds, with the names that Lee and Wagenmakers (2013) give them."""


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `value` with `digits` significant digits, but never fewer than its integer part has."""
    if value is None:
        return ""
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    return f"{value:z,.{min(max(decimals, 0), 8)}f}"


def format_range(low: float | None, high: float | None) -> str:
    """Return an interval whose ends have equal decimals: for three digits of the larger end, and two of its width."""
    if low is None or high is None:
        return ""
    texts = format_number(max(abs(low), abs(high))), format_number(high - low, 2)
    decimals = max(len(text.partition(".")[2]) for text in texts)
    return f"[{low:z,.{decimals}f}, {high:z,.{decimals}f}]"


def format_fixed(value: float | None, decimals: int = 3) -> str:
    """Return `value` with `decimals` decimals, or an empty string for None."""
    return "" if value is None else f"{value:z.{decimals}f}"


def split_scientific(log10: float, digits: int, round_down: bool = False) -> tuple[float, int]:
    """Return the mantissa, with `digits` digits, and the exponent of a number that may overflow a float."""
    exponent = math.floor(log10)
    scaled = 10 ** (log10 - exponent + digits - 1)
    mantissa = (math.floor(scaled) if round_down else round(scaled)) / 10 ** (digits - 1)
    return (mantissa, exponent) if mantissa < 10 else (1, exponent + 1)


def format_bayes_factor(log10: float | None, bound: bool | str | None = False) -> str:
    """Return a Bayes factor in the direction that it supports. A lower `bound` is rounded down, so that it holds."""
    if log10 is None:
        return NOT_COMPUTED
    name, magnitude = ("BF₁₀", log10) if log10 >= 0 or bound else ("BF₀₁", -log10)
    mantissa, exponent = split_scientific(magnitude, 3, round_down=bool(bound))
    if -2 <= exponent < 5:
        value = format_number(mantissa * 10**exponent)
    else:
        value = f"{mantissa:.2f} × 10{str(exponent).translate(SUPERSCRIPT)}"
    return f"{name} {'>' if bound else '='} {value}"


def format_hdi(row: Mapping[str, Any], decimals: int = 3) -> str:
    """Return the interval from the `hdi_low` to the `hdi_high` of `row`, or an empty string if it has none."""
    if row["hdi_low"] is None:
        return ""
    return f"[{format_fixed(row['hdi_low'], decimals)}, {format_fixed(row['hdi_high'], decimals)}]"


def grade_evidence(log10: float) -> str:
    """Return the name in `EVIDENCE_GRADES` of a log10 Bayes factor in either direction."""
    return next(name for threshold, name in EVIDENCE_GRADES if abs(log10) >= math.log10(threshold))


def judge_evidence(row: Mapping[str, Any]) -> int:
    """Return 1 if a row's Bayes factor is at least 3, -1 if it is at most 1/3, and 0 if it is neither or unknown."""
    log10 = row["log10_bf10"] or 0
    if log10 >= LOG10_MODERATE:
        return 1
    return -1 if log10 <= -LOG10_MODERATE and not row.get("bound") else 0


def is_evidence_unknown(row: Mapping[str, Any]) -> bool:
    """Return whether a row's Bayes factor is missing, or is a lower bound too small to show anything."""
    return row["log10_bf10"] is None or (bool(row.get("bound")) and not judge_evidence(row))


def format_test_name(row: Mapping[str, Any]) -> str:
    """Return a short name for a row of bayes_factors.csv, or for one that has a regression `term`."""
    if row.get("term"):
        return row["term"]
    if row["alternative"] == "omnibus":
        return "All shares, across all conditions"
    conditions = f"{row['condition']} vs {row['versus']}" if row["versus"] else row["condition"]
    side = {"greater": " (> 0)", "less": " (< 0)"}.get(row["alternative"], "")
    return f"{row['contrast']}: {conditions}{side}" if conditions else f"{row['contrast']}{side}"


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular `noun` or its regular plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[str]) -> str:
    """Return one or more `items` as "a", "a and b" or "a, b, and c"."""
    *first, last = items
    if len(first) > 1:
        return f"{', '.join(first)}, and {last}"
    return " and ".join([*first, last])
