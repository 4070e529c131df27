"""Tables of the populations of the participant-level parameters, and of what changes them."""

from typing import Any

import polars as pl

from stratmix.analysis.bayes_factors.parameter_tests import CENTER
from stratmix.analysis.plot_data.parameters import get_population, list_sparse_parameters, summarise_medians
from stratmix.analysis.result import AnalysisResult
from stratmix.formatting import format_bayes_factor, format_fixed, format_list, format_number, format_range
from stratmix.inference.intervals import summarise_interval
from stratmix.model.families.parametric.population import UnitParameter
from stratmix.reporting.parameter_tests import label_rows
from stratmix.reporting.tables.bayes_factors import ERROR_NOTE
from stratmix.reporting.tables.table import Table

MEDIANS_HEADING = "Median in each condition"
LEVELS_NOTE = (
    "The model takes a participant's parameters at different levels to be independent. The effects and Bayes factors "
    "of parameter_effects.csv are corrected for their dependence; the estimates of parameters.csv are not."
)


def build_effects_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    """A parameter's medians, and a term's Bayes factor, are shown only in its first row."""
    conditions, shown = result.model.dataset.conditions, []
    previous: dict[str, Any] = {"index": None}
    for row in label_rows(frame, result):
        is_new_parameter = row["index"] != previous["index"]
        is_new_test = is_new_parameter or row["term"] != previous["term"]
        medians = zip(conditions, summarise_medians(result, row["index"]), strict=True) if is_new_parameter else ()
        shown.append(
            {
                "Parameter": _format_parameter(row["unit_parameter"]),
                "Effect": row["column"] or row["term"],
                "Mean": format_number(row["mean"]),
                "95% HDI": format_range(row["hdi_low"], row["hdi_high"]),
                "Bayes factor": format_bayes_factor(row["log10_bf10"]) if is_new_test else "",
                "Error": format_fixed(row["log10_error"]) if is_new_test else "",
                MEDIANS_HEADING: "; ".join(f"{name}: {format_number(each['median'])}" for name, each in medians),
            }
        )
        previous = row
    notes = [
        "Means and HDIs are on the link scale, which follows the parameter's name unless it is the identity. The "
        "medians are on the parameter's own scale. BF₁₀ favours an effect and BF₀₁ favours none.",
        ERROR_NOTE,
    ]
    if result.model.spec.membership:
        notes.append("A covariate's effect is that of one SD.")
    if not all(row["Bayes factor"] for row in shown):
        notes.append("A term with several orthonormal contrasts has one Bayes factor, in its first row.")
    if CENTER in frame["term"]:
        notes.append(f"The test of “{CENTER}” asks whether the population's median equals the prior's.")
    return Table(
        "Effects on the parameters, on the link scale", shown, " ".join([*notes, *_list_common_notes(result)]), frame
    )


def build_sensitivity_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Parameter": _format_parameter(row["unit_parameter"]),
            "Term": row["term"],
            "Prior SD": f"{row['prior_sd']:.3g}",
            "Bayes factor": format_bayes_factor(row["log10_bf10"]),
        }
        for row in label_rows(frame, result)
    ]
    note = (
        "The prior SD is that of the tested coefficients, on the link scale. The reported Bayes factor has half the "
        f"parameter's sd for an effect, and all of it for “{CENTER}”. By reweighting the draws: an SD is omitted where "
        "too few are effective."
    )
    return Table("Bayes factors under other priors on the effects", shown, note, frame)


def build_population_table(result: AnalysisResult) -> Table | None:
    """Return the medians and spreads of parameters.csv by parameter, or None if there are none. It has no file."""
    if not (population := get_population(result.model)):
        return None
    shown = []
    for index, parameter in enumerate(population.unit_parameters):
        spread = summarise_interval(result.fit.get_draws("spread")[:, index])["median"]
        shown += [
            {
                "Parameter": _format_parameter(parameter),
                "Condition": condition,
                "Median": format_number(row["median"]),
                "95% HDI": format_range(row["hdi_low"], row["hdi_high"]),
                "Spread": format_number(spread, 2),
            }
            for condition, row in zip(result.model.dataset.conditions, summarise_medians(result, index), strict=True)
        ]
    note = "The median is on the parameter's own scale. The spread is the SD between participants, on the link scale."
    table = Table("Population of each parameter", shown, " ".join([note, *_list_common_notes(result)]), pl.DataFrame())
    return table.mark_simulated(result.model.dataset.simulated)


def _format_parameter(parameter: UnitParameter) -> str:
    return parameter.label if parameter.prior.link == "identity" else f"{parameter.label} ({parameter.prior.link})"


def _list_common_notes(result: AnalysisResult) -> list[str]:
    population, notes = get_population(result.model), []
    assert population
    if len(result.model.classes) > 1 and not all(each.owner for each in population.unit_parameters):
        notes.append("A parameter without a class before its name is shared by the classes.")
    if sparse := [each.label for each in list_sparse_parameters(result)]:
        notes.append(f"Almost no participant is in a class that has {format_list(sparse)}.")
    return [*notes, LEVELS_NOTE] if result.model.dataset.levels else notes
