"""The summary of an analysis, and its results paragraph."""

import math

import polars as pl

from stratmix.analysis.exceedance import Exceedance
from stratmix.analysis.plot_data.parameters import has_only_parameters
from stratmix.analysis.result import AnalysisResult, Finding
from stratmix.config.analysis import CONTAMINANT
from stratmix.formatting import (
    format_count,
    format_hdi,
    format_list,
    format_number,
    is_evidence_unknown,
    judge_evidence,
)
from stratmix.model.membership.regression import RegressionMembership
from stratmix.reporting.inputs import AnalysisOutputs
from stratmix.reporting.prose.parameters import contrast_strategy_and_use, describe_parameters
from stratmix.reporting.prose.verdicts import Row, count_verdicts, describe_effects, describe_test

MAX_SUMMARY_TESTS = 2
MAX_PAPER_TESTS = 10
MAX_LISTED_CONDITIONS = 4
"""Beyond this many conditions, the text gives only each condition's most frequent class."""
MAX_LISTED_ROWS = 6
SIMULATED_SENTENCE = "These results are from simulated data."


def list_findings(analysis: AnalysisOutputs) -> list[Finding]:
    """Return the findings of the featured model and of the comparison, with the leading ones first."""
    sources = (analysis.featured and analysis.featured.result, analysis.comparison, analysis)
    findings = dict.fromkeys(finding for source in sources if source for finding in source.findings)
    return sorted(findings, key=lambda finding: not finding.is_leading)


def summarise_findings(analysis: AnalysisOutputs) -> list[str]:
    """Return a few sentences on the analysis: any leading finding, the tests, and the most frequent classes."""
    if not (analysis.featured and (result := analysis.featured.result)):
        return [f"{analysis.describe_missing_results()}, so there are no results."]
    sentences = _describe_preconditions(analysis)
    if has_only_parameters(result.model):
        return sentences + describe_parameters(result)
    sentences += contrast_strategy_and_use(result, "is")
    if "effects" in result.tables:
        sentences += describe_effects(_list_effects(result), has_parameters=result.model.spec.has_parameters)
    else:
        sentences += _summarise_tests(result)
    sentences += describe_parameters(result)
    if len(result.model.dataset.conditions) == 1:
        shares = _format_shares(*_sort_shares(result).values())
        sentences.append(f"The shares, with 95% intervals, are {shares}.")
    else:
        sentences += _describe_most_frequent(result, "is")
    return sentences + _describe_outcomes(result, "is")


def describe_results(analysis: AnalysisOutputs) -> str:
    """Return the results paragraph of the featured model, with every finding that limits its claims."""
    assert analysis.featured
    assert analysis.featured.result
    result = analysis.featured.result
    sentences = [SIMULATED_SENTENCE] if result.model.dataset.simulated else []
    sentences += _describe_preconditions(analysis)
    if has_only_parameters(result.model):
        sentences += [*describe_parameters(result, for_paper=True), *_describe_contaminants(result)]
    else:
        sentences += [*contrast_strategy_and_use(result, "was"), *_describe_shares(result)]
        sentences += describe_parameters(result, for_paper=True)
        sentences += [*_describe_transitions(result), *_describe_outcomes(result, "was"), _describe_certainty(result)]
    if limits := [each.text for each in list_findings(analysis) if each.limits_claims and not each.is_leading]:
        sentences += ["These conclusions are limited as follows.", *limits]
    return " ".join(sentences)


def _describe_shares(result: AnalysisResult) -> list[str]:
    """Return the results paragraph's sentences on the shares and their tests."""
    dataset, sentences = result.model.dataset, []
    if "effects" in result.tables:
        sentences += describe_effects(_list_effects(result), True, result.model.spec.has_parameters)
        sentences += _describe_log_odds(result)
    if len(dataset.conditions) <= MAX_LISTED_CONDITIONS:
        sentences.append("The posterior median shares, with 95% highest density intervals (HDIs), were as follows.")
        sentences += _list_shares(result)
    else:
        sentences += _describe_most_frequent(result, "was")
    sentences += _describe_contaminants(result)
    tests = result.tables["bayes_factors"].to_dicts()
    selected = _select_tests(tests, MAX_PAPER_TESTS)
    sentences += [describe_test(row, result.model.spec, len(dataset.conditions) > 1, True) for row in selected]
    if len(selected) < len(tests):
        sentences.append(f"The table of Bayes factors has all {len(tests)} tests.")
    return sentences


def _describe_preconditions(analysis: AnalysisOutputs) -> list[str]:
    """Return what a reader must know before any result."""
    sentences = [finding.text for finding in list_findings(analysis) if finding.is_leading]
    if analysis.featured and analysis.featured is not analysis.main:
        sentences.append(
            f"The main model {analysis.main.failure}. These results are of the variant “{analysis.featured.name}”."
        )
    return sentences


def _list_effects(result: AnalysisResult) -> list[Row]:
    regression = result.model.membership
    assert isinstance(regression, RegressionMembership)
    labels = {":".join(term): f"the {' × '.join(term)} interaction" for term in regression.settings.terms if term[1:]}
    labels |= {term: f"{term} (with its lower-order effects)" for term in regression.nested_terms}
    return result.tables["effects"].with_columns(label=pl.col("term").replace(labels)).to_dicts()


def _select_tests(tests: list[Row], max_count: int) -> list[Row]:
    """Return any omnibus test, then the `max_count` most informative others, in their order."""
    contrasts = [row for row in tests if row["alternative"] != "omnibus"]

    def rank_test(row: Row) -> tuple[bool, bool, int, float]:
        return not row["versus"], is_evidence_unknown(row), -judge_evidence(row), -abs(row["log10_bf10"] or 0)

    ranked = sorted(contrasts, key=rank_test)
    return [row for row in tests if row not in contrasts] + [row for row in contrasts if row in ranked[:max_count]]


def _summarise_tests(result: AnalysisResult) -> list[str]:
    tests = result.tables["bayes_factors"].to_dicts()
    contrasts = [row for row in tests if row["alternative"] != "omnibus"]
    selected = _select_tests(tests, MAX_SUMMARY_TESTS if len(contrasts) <= MAX_SUMMARY_TESTS else 1)
    sentences = [describe_test(row, result.model.spec, len(result.model.dataset.conditions) > 1) for row in selected]
    if len(selected) < len(tests):
        sentences.append(f"Of the {len(contrasts)} contrasts tested, the evidence is {count_verdicts(contrasts)}.")
    return sentences


def _sort_shares(result: AnalysisResult) -> dict[str, list[Row]]:
    """Return condition -> the rows of shares.csv that hold every class once, by decreasing median."""
    frame = result.tables["shares"].filter(pl.col("class").is_in(result.model.spec.panels))
    rows = frame.sort("median", descending=True, maintain_order=True).to_dicts()
    return {name: [row for row in rows if row["condition"] == name] for name in result.model.dataset.conditions}


def _format_shares(rows: list[Row]) -> str:
    return format_list(
        f"{row['median']:.0%} “{row['class']}” ({row['hdi_low']:.0%} to {row['hdi_high']:.0%})" for row in rows
    )


def _list_shares(result: AnalysisResult) -> list[str]:
    shares = _sort_shares(result)
    return [
        f"{f'In “{name}”' if len(shares) > 1 else 'Overall'}: {_format_shares(rows)}." for name, rows in shares.items()
    ]


def _describe_most_frequent(result: AnalysisResult, verb: str) -> list[str]:
    """Return a sentence on the conditions with a clearly most frequent class or group, and one on the others."""
    by_class: dict[str, list[Row]] = {}
    unclear: list[Row] = []
    exceedance, probabilities = Exceedance(result.model, result.fit), []
    for index, rows in enumerate(_sort_shares(result).values()):
        if largest := exceedance.find_largest(index, result.model.spec.panels):
            name, probability = largest
            by_class.setdefault(name, []).extend(row for row in rows if row["class"] == name)
            probabilities.append(probability)
        else:
            unclear.append(rows[0])
    parts = []
    for name, rows in by_class.items():
        if len(rows) > MAX_LISTED_CONDITIONS:
            medians = [row["median"] for row in rows]
            where = f"{len(rows)} conditions ({min(medians):.0%} to {max(medians):.0%})"
        else:
            where = format_list(f"“{row['condition']}” ({row['median']:.0%})" for row in rows)
        parts.append(f"“{name}” in {where}")
    sentences = []
    if parts:
        lowest = min(math.floor(100 * min(probabilities)), 99)
        support = f"with a protected exceedance probability of at least .{lowest}"
        sentences.append(f"The largest share {verb} that of {'; and of '.join(parts)}, {support}.")
    if unclear:
        names = format_list(f"“{row['condition']}”" for row in unclear)
        where = names if len(unclear) <= MAX_LISTED_CONDITIONS else f"{len(unclear)} conditions"
        sentences.append(f"No class {verb} clearly the most frequent in {where}.")
    return sentences


def _describe_contaminants(result: AnalysisResult) -> list[str]:
    if not result.model.spec.has_contaminant:
        return []
    rates = result.tables["shares"].filter(pl.col("class") == CONTAMINANT)["median"].to_list()
    extent = " to ".join(dict.fromkeys(f"{rate:.0%}" for rate in (min(rates), max(rates))))
    scope = " each condition’s" if len(rates) > 1 else " the"
    subject = "estimates" if has_only_parameters(result.model) else "shares"
    return [
        f"The {subject} exclude contaminants, who followed no strategy: an estimated {extent} of{scope} participants."
    ]


def _describe_log_odds(result: AnalysisResult) -> list[str]:
    """Return a sentence on the clearest pair of classes, for each design column whose HDI excludes 0."""
    if "log_odds" not in result.tables:
        return []
    frame = result.tables["log_odds"].filter(pl.col("hdi_low") * pl.col("hdi_high") > 0)
    clearest = frame.sort(pl.col("mean").abs() / pl.col("sd"), descending=True).unique(
        "column", keep="first", maintain_order=True
    )
    return [
        f"The coefficient of {row['column']} on the log odds of “{row['class']}” against “{row['versus']}” was "
        f"{row['mean']:z.2f}, 95% HDI {format_hdi(row, 2)}."
        for row in clearest.head(MAX_LISTED_ROWS).to_dicts()
    ]


def _describe_transitions(result: AnalysisResult) -> list[str]:
    if "transitions" not in result.tables:
        return []
    stays = result.tables["transitions"].filter(pl.col("from_class") == pl.col("to_class"))
    sentences = []
    for frame in stays.partition_by("condition", "from_level")[:MAX_LISTED_ROWS]:
        rows = frame.to_dicts()
        location = f" in “{rows[0]['condition']}”" if len(result.model.dataset.arms) > 1 else ""
        parts = (
            f"{row['mean']:.0%} for “{row['to_class']}” ({row['hdi_low']:.0%} to {row['hdi_high']:.0%})" for row in rows
        )
        sentences.append(
            f"From “{rows[0]['from_level']}” to “{rows[0]['to_level']}”{location}, the probability of staying in a "
            f"class was {format_list(parts)}."
        )
    return sentences


def _describe_outcomes(result: AnalysisResult, verb: str) -> list[str]:
    if "outcomes" not in result.tables:
        return []
    sentences = []
    for frame in (
        result.tables["outcomes"]
        .filter(pl.col("class") != CONTAMINANT)
        .drop_nulls("mean")
        .partition_by("outcome")[:MAX_LISTED_ROWS]
    ):
        parts = (
            f"{format_number(row['mean'])} for “{row['class']}” "
            f"({format_number(row['hdi_low'])} to {format_number(row['hdi_high'])})"
            for row in frame.to_dicts()
        )
        sentences.append(f"The mean of “{frame['outcome'][0]}”, with its 95% interval, {verb} {format_list(parts)}.")
    return sentences


def _describe_certainty(result: AnalysisResult) -> str:
    dataset, quality = result.model.dataset, dict(result.tables["quality"].select("measure", "value").rows())
    certain_count = round(quality["Share with certainty above 0.9"] * len(dataset.units))
    entropy = f"{quality['Relative entropy']:.2f}".removeprefix("0")
    units = format_count(len(dataset.participants), "participant")
    if dataset.levels:
        units = f"{len(dataset.units):,} classifications of {units}"
    return f"Of {units}, {certain_count:,} had a probability above .90 for one class (relative entropy = {entropy})."
