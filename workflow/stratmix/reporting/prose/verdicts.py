"""Sentences that claim what a Bayes factor shows, and no more."""

from collections import Counter
from typing import Any

from stratmix.config.analysis import AnalysisSpec
from stratmix.formatting import (
    format_bayes_factor,
    format_hdi,
    format_list,
    grade_evidence,
    is_evidence_unknown,
    judge_evidence,
)

type Row = dict[str, Any]


def describe_test(row: Row, spec: AnalysisSpec, has_conditions: bool, for_paper: bool = False) -> str:
    """Return one sentence on a row of bayes_factors.csv.

    Args:
        row: The test.
        spec: The analysis, whose `contrasts` include the row's.
        has_conditions: Whether there are several conditions, so that the sentence must name one.
        for_paper: Use the past tense, and give the contrast's median and HDI.
    """
    log10, claim = row["log10_bf10"], _state_hypothesis(row, spec, has_conditions, is_alternative=True)
    verb = "was" if for_paper else "is"
    statistics = [] if log10 is None else [format_bayes_factor(log10, row["bound"])]
    if for_paper and row["median"] is not None:
        statistics += [f"Mdn = {row['median']:z.2f}", f"95% HDI {format_hdi(row, 2)}"]
    detail = f" ({', '.join(statistics)})" if statistics else ""
    if log10 is None:
        return f"The evidence that {claim} could not be computed{detail}."
    if not judge_evidence(row):
        if row["bound"]:
            return f"The evidence that {claim} could not be computed, and may be far above its lower bound{detail}."
        return f"It {verb} unclear whether {claim}{detail}."
    grade = f"at least {grade_evidence(log10)}" if row["bound"] else grade_evidence(log10)
    if log10 < 0 and row["alternative"] in ("greater", "less"):
        # An effect in the other direction also favours the null, so this is no evidence of equality.
        is_opposite = row["hdi_high"] < 0 if row["alternative"] == "greater" else row["hdi_low"] > 0
        aside = f"; the estimate {verb} in the opposite direction" if is_opposite else ""
        return f"There {verb} {grade} evidence against the hypothesis that {claim}{detail}{aside}."
    return f"There {verb} {grade} evidence that {_state_hypothesis(row, spec, has_conditions, log10 > 0)}{detail}."


def describe_verdict(row: Row, claim: str, verb: str) -> str:
    """Return a sentence, without its full stop, on the `claim` that a test favours, or else on its alternative."""
    if (log10 := row["log10_bf10"]) is None:
        return f"The evidence that {claim} could not be computed"
    if not judge_evidence(row):
        return f"It {verb} unclear whether {claim} ({format_bayes_factor(log10)})"
    return f"There {verb} {grade_evidence(log10)} evidence that {claim} ({format_bayes_factor(log10)})"


def count_verdicts(rows: list[Row]) -> str:
    """Return the number of `rows` with each verdict, as a phrase that follows "the evidence is"."""
    counts = Counter(None if is_evidence_unknown(row) else judge_evidence(row) for row in rows)
    labels = {
        1: "for a difference (BF₁₀ ≥ 3) in",
        -1: "against one (BF₀₁ ≥ 3) in" if counts[1] else "against a difference (BF₀₁ ≥ 3) in",
        0: "inconclusive in",
        None: "not computed in",
    }
    return format_list(f"{label} {counts[verdict]}" for verdict, label in labels.items() if counts[verdict])


def format_term(term: str) -> str:
    """Return the name of a formula's term in a sentence."""
    return f"the {term.replace(':', ' × ')} interaction" if ":" in term else term


def describe_effects(rows: list[Row], for_paper: bool = False, has_parameters: bool = False) -> list[str]:
    """Return a sentence each on the rows of effects.csv: for an effect, against one, inconclusive and unknown.

    If the model `has_parameters`, which the terms may also change, every sentence names class membership.
    """
    verb = "was" if for_paper else "is"
    scope = " on class membership" if has_parameters else ""
    starts = {
        1: f"There {verb} evidence that class membership depends on",
        -1: f"There {verb} evidence against an effect{scope} of",
        0: f"The evidence{scope} {verb} inconclusive for",
    }
    sentences, known = [], [row for row in rows if not is_evidence_unknown(row)]
    for verdict, start in starts.items():
        if terms := [_format_effect(row) for row in known if judge_evidence(row) == verdict]:
            sentences.append(f"{start} {format_list(terms)}.")
    if terms := [row["label"] for row in rows if is_evidence_unknown(row)]:
        sentences.append(f"The evidence{scope} could not be computed for {format_list(terms)}.")
    return sentences


def _format_effect(row: Row) -> str:
    return f"{row['label']} ({format_bayes_factor(row['log10_bf10'], row.get('bound'))})"


def _state_hypothesis(row: Row, spec: AnalysisSpec, has_conditions: bool, is_alternative: bool) -> str:
    """Return the alternative or the null. A two-sided alternative takes the direction that its HDI shows, if any."""
    if row["alternative"] == "omnibus":
        return "the shares differ among the conditions" if is_alternative else "all conditions have the same shares"
    contrast = next(each for each in spec.contrasts if each.name == row["contrast"])
    side = row["alternative"]
    if side == "two-sided" and row["hdi_low"] * row["hdi_high"] > 0:
        side = "greater" if row["median"] > 0 else "less"
    comparative = {"greater": "larger", "less": "smaller"}.get(side)
    subject = f"the share of “{contrast.share}”"
    if not row["versus"]:
        relation = f"{comparative} than" if comparative else "different from"
        location = f" in “{row['condition']}”" if has_conditions else ""
        return f"{subject} is {relation if is_alternative else 'the same as'} that of “{contrast.minus}”{location}"
    if contrast.minus:
        subject += f" minus that of “{contrast.minus}”"
    if not is_alternative:
        return f"{subject} is the same in “{row['condition']}” as in “{row['versus']}”"
    if comparative:
        return f"{subject} is {comparative} in “{row['condition']}” than in “{row['versus']}”"
    return f"{subject} differs between “{row['condition']}” and “{row['versus']}”"
