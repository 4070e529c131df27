"""Sentences on the participant-level parameters: whether a condition changes the strategy, or how it is used."""

from math import exp

from stratmix.analysis.bayes_factors.parameter_tests import CENTER
from stratmix.analysis.plot_data.parameters import (
    compute_term_medians,
    get_population,
    has_only_parameters,
    list_sparse_parameters,
    summarise_medians,
)
from stratmix.analysis.result import AnalysisResult
from stratmix.config.families.parameters import LAPSE_RATE
from stratmix.formatting import format_bayes_factor, format_count, format_list, format_number, judge_evidence
from stratmix.model.families.parametric.population import UnitParameter
from stratmix.reporting.parameter_tests import list_tests, rank_test
from stratmix.reporting.prose.verdicts import Row, count_verdicts, describe_verdict, format_term

MAX_SUMMARY_TESTS, MAX_PAPER_TESTS = 3, 10
MAX_LISTED_MEDIANS = 10
MAX_LISTED_LEVELS = 4
"""Beyond this many levels of a term, the text gives only the lowest and the highest median."""
EVIDENCE = {1: "evidence for", -1: "evidence against", 0: "inconclusive evidence about"}
EFFECT_SCALES = {"identity": "difference", "log": "ratio", "logit": "odds ratio"}


def contrast_strategy_and_use(result: AnalysisResult, verb: str) -> list[str]:
    """Return the verdicts on the shares and on the parameters side by side, for each term or for the condition."""
    tests = [row for row in list_tests(result) if row["term"] != CENTER and not row["is_sparse"]]
    # A lapse is no use of a strategy, and its rate is so weakly identified that its test would veto every null result.
    scope = ", apart from lapses" if any(row["parameter"] == LAPSE_RATE for row in tests) else ""
    tests = [row for row in tests if row["parameter"] != LAPSE_RATE]
    if not tests or has_only_parameters(result.model):
        return []
    groups: dict[tuple[int | None, int], dict[str, list[Row]]] = {}
    if "effects" in result.tables:
        for effect in result.tables["effects"].to_dicts():
            own = [row for row in tests if row["term"] == effect["term"]]
            groups.setdefault((judge_evidence(effect), _judge_tests(own)), {})[format_term(effect["term"])] = own
    else:
        groups[_judge_shares(result), _judge_tests(tests)] = {"the condition": tests}
    sentences = []
    for (on_shares, on_parameters), terms in groups.items():
        verdicts = [judge_evidence(row) for rows in terms.values() for row in rows]
        count = f"{verdicts.count(on_parameters)} of {format_count(len(verdicts), 'test')} of parameters{scope}"
        if on_shares is None:
            sentences.append(
                f"There {verb} {EVIDENCE[on_parameters]} an effect of the condition on how participants use their "
                f"strategy ({count}). Its effect on which strategy they use {verb} not tested."
            )
        else:
            sentences.append(
                f"There {verb} {EVIDENCE[on_shares]} an effect of {format_list(terms)} on which strategy participants "
                f"use, {'and' if on_shares == on_parameters else 'but'} {EVIDENCE[on_parameters]} an effect on how "
                f"they use it ({count})."
            )
    return sentences


def describe_parameters(result: AnalysisResult, for_paper: bool = False) -> list[str]:
    """Return the notable tests in full and a summary of the others or, without effects to test, the medians."""
    if not (population := get_population(result.model)):
        return []
    verb, max_count = ("was", MAX_PAPER_TESTS) if for_paper else ("is", MAX_SUMMARY_TESTS)
    sparse = list_sparse_parameters(result)
    tests = sorted((row for row in list_tests(result) if not row["is_sparse"]), key=rank_test)
    # The config asks for each test of a center, so its verdict is notable either way.
    notable = [row for row in tests if judge_evidence(row) > 0 or row["term"] == CENTER][:max_count]
    sentences = [] if population.design.term_columns else _describe_medians(result, sparse, for_paper)
    sentences += [_describe_test(result, row, for_paper) for row in notable]
    if others := [row for row in tests if row not in notable]:
        sentences += _summarise_tests(result, others, bool(notable), verb, max_count)
    if owners := list(dict.fromkeys(f"“{each.owner}”" for each in sparse if each.owner)):
        sentences.append(
            f"Almost no participant {verb} in {format_list(owners)}, whose parameters are therefore left to the tables."
        )
    return sentences


def _judge_tests(rows: list[Row]) -> int:
    """Return 1 if any test supports an effect, -1 if all oppose one, and otherwise 0."""
    return max(map(judge_evidence, rows))


def _judge_shares(result: AnalysisResult) -> int | None:
    """Return the verdict on a difference in shares between conditions, or None if there is no such test."""
    rows = result.tables["bayes_factors"].to_dicts()
    omnibus = [row for row in rows if row["alternative"] == "omnibus"]
    contrasts = [row for row in rows if row["versus"]]
    is_supported = any(judge_evidence(row) > 0 for row in contrasts)
    if omnibus:
        # A contrast that supports a difference outweighs an inconclusive omnibus test, and offsets an opposed one.
        return min(_judge_tests(omnibus) + is_supported, 1)
    if not contrasts:
        return None
    # An effect in the other direction also favours the null of a one-sided test.
    is_two_sided = all(row["alternative"] == "two-sided" for row in contrasts)
    return _judge_tests(contrasts) if is_two_sided else int(is_supported)


def _name_parameter(result: AnalysisResult, parameter: UnitParameter) -> str:
    if len(result.model.classes) == 1:
        return parameter.name
    return f"{parameter.name} in “{parameter.owner}”" if parameter.owner else f"the shared {parameter.name}"


def _describe_medians(result: AnalysisResult, sparse: list[UnitParameter], for_paper: bool) -> list[str]:
    population, parts = get_population(result.model), []
    assert population
    for index, parameter in enumerate(population.unit_parameters):
        if parameter not in sparse:
            median, low, high = map(summarise_medians(result, index)[0].get, ("median", "hdi_low", "hdi_high"))
            interval = f"{format_number(low)} to {format_number(high)}"
            parts.append(f"{format_number(median)} for {_name_parameter(result, parameter)} ({interval})")
    if len(parts) > MAX_LISTED_MEDIANS:
        parts[MAX_LISTED_MEDIANS:] = [f"those of {len(parts) - MAX_LISTED_MEDIANS} more parameters in the table"]
    verb = "were" if for_paper else "are"
    return [f"The population medians, with 95% intervals, {verb} {format_list(parts)}."] if parts else []


def _describe_test(result: AnalysisResult, row: Row, for_paper: bool) -> str:
    """Return the verdict on a center or on a supported effect, with its size on the parameter's own scale."""
    parameter, verb = row["unit_parameter"], "was" if for_paper else "is"
    name, population = _name_parameter(result, parameter), get_population(result.model)
    assert population
    linked = [row[key] for key in ("mean", "hdi_low", "hdi_high")]
    if row["term"] == CENTER:
        median, low, high = map(format_number, parameter.invert_link(linked))
        relation = "equals" if judge_evidence(row) < 0 else "differs from"
        verdict = describe_verdict(row, f"the median of {name} {relation} {parameter.prior.median:g}", verb)
        return f"{verdict}: the estimate {verb} {median}, 95% HDI [{low}, {high}]."
    verdict = describe_verdict(row, f"{name} depends on {format_term(row['term'])}", verb)
    medians = compute_term_medians(result, row["index"], row["term"])
    parts = {level: f"{format_number(median)} {level}" for level, median in medians.items()}
    if len(parts) > MAX_LISTED_LEVELS:
        lowest, *_, highest = sorted(medians, key=medians.__getitem__)
        return f"{verdict}: its median {verb} between {parts[lowest]} and {parts[highest]}."
    size = ""
    if for_paper and len(parts) == 2 and len(population.design.term_columns[row["term"]]) == 1:
        link = parameter.prior.link
        # A factor's two levels are 1 apart in the design, and the two values of a covariate are 2 SDs apart.
        unit = " for one SD" if row["column"] == row["term"] else ""
        mean, low, high = (format_number(each if link == "identity" else exp(each)) for each in linked)
        size = f" ({EFFECT_SCALES[link]}{unit} = {mean}, 95% HDI [{low}, {high}])"
    return f"{verdict}: its median {verb} {format_list(parts.values())}{size}."


def _summarise_tests(result: AnalysisResult, rows: list[Row], has_notable: bool, verb: str, limit: int) -> list[str]:
    """Return each test's Bayes factor by verdict or, for more than `limit` tests, only the number of each verdict."""
    if len(rows) > limit or any(row["term"] == CENTER or row["log10_bf10"] is None for row in rows):
        subject = f"{'other ' if has_notable else ''}{format_count(len(rows), 'test')} of parameters"
        return [f"Of the {subject}, the evidence {verb} {count_verdicts(rows)}."]
    groups: dict[tuple[int, str], list[str]] = {}
    for row in rows:
        text = f"{_name_parameter(result, row['unit_parameter'])} ({format_bayes_factor(row['log10_bf10'])})"
        groups.setdefault((judge_evidence(row), row["term"]), []).append(text)
    return [
        f"There {verb} {EVIDENCE[verdict]} an effect of {format_term(term)} on {format_list(parts)}."
        for (verdict, term), parts in groups.items()
    ]
