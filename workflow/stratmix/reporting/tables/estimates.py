"""Tables of shares, parameters and each unit's class."""

import polars as pl

from stratmix.analysis.plot_data.parameters import get_population, has_only_parameters
from stratmix.analysis.result import AnalysisResult
from stratmix.config.analysis import CONTAMINANT
from stratmix.formatting import format_count, format_fixed, format_hdi, format_number, format_range
from stratmix.reporting.tables.parameters import LEVELS_NOTE
from stratmix.reporting.tables.table import Table

MIN_SHOWN_CLASS_PROBABILITY = 0.1
"""Readers see a change point only where its class is more probable than this."""
MAX_CLASSES_FOR_PRECISE_PXP = 4
PARAMETER_NOTES = {
    "mean_response": "class_mean is the centre before truncation at the bounds; mean_response is the mean after it."
}


def build_shares_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    spec = result.model.spec
    shown = [
        {
            "Condition": row["condition"],
            "Class": row["class"],
            "Mean": format_fixed(row["mean"]),
            "Median": format_fixed(row["median"]),
            "95% HDI": format_hdi(row),
            "P(largest)": format_fixed(row["p_largest"]),
            "PXP": format_fixed(row["p_largest_protected"]),
        }
        for row in frame.to_dicts()
    ]
    notes = [f"{name} = {' + '.join(members)}." for name, members in spec.groups.items()]
    if spec.has_contaminant:
        notes.append(f"The {CONTAMINANT} rate is among all participants; the other shares are among the rest.")
    notes.append(
        "P(largest) is the probability that the class is the most frequent in the condition, if the shares differ. "
        "PXP, the protected exceedance probability, also allows that they are all equal."
    )
    if len(spec.classes) > MAX_CLASSES_FOR_PRECISE_PXP:
        notes.append("With this many classes, a PXP that is not near 0 or 1 may be only a rough estimate.")
    return Table("Share of each class", shown, " ".join(notes), frame)


def build_parameters_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    shown = [
        {
            "Parameter": row["parameter"],
            "Mean": format_number(row["mean"]),
            "SD": format_number(row["sd"], 2),
            "95% HDI": format_range(row["hdi_low"], row["hdi_high"]),
            "Bulk ESS": format_number(row["ess_bulk"], 1),
            "Tail ESS": format_number(row["ess_tail"], 1),
            "R-hat": format_fixed(row["r_hat"]),
        }
        for row in frame.to_dicts()
        if not (has_only_parameters(result.model) and row["parameter"].startswith("share["))
    ]
    sampling = result.fit.sampling
    if sampling["method"] == "nuts":
        note = (
            f"{sampling['chains']} chains of {sampling['draws']} draws by NUTS, after {sampling['warmup']} of warm-up; "
            f"{format_count(sampling['divergences'], 'divergence')}."
        )
    else:
        note = (
            f"{result.fit.draw_count:,} draws by importance sampling; Pareto k = {sampling['pareto_k']:z.2f}. R-hat "
            f"compares {sampling['chains']} batches from one proposal: it shows uneven weights, but not a missed mode."
        )
    notes = [note, *(text for name, text in PARAMETER_NOTES.items() if name in result.fit.posterior)]
    if get_population(result.model):
        notes.append("center, effect and spread are on the link scale, and median is on the parameter's own scale.")
        if result.model.dataset.levels:
            notes.append(LEVELS_NOTE)
    return Table("Parameters", shown, " ".join(notes), frame)


def build_classification_table(frame: pl.DataFrame, simulated: bool) -> Table:
    """Return the table of a frame with the columns of classification.csv."""
    columns = {heading: frame[heading.lower()].to_list() for heading in ("Participant", "Condition", "Class")}
    for name in frame.columns:
        if name.startswith("p_"):
            columns[f"P({name.removeprefix('p_')})"] = [f"{value:.3f}" for value in frame[name].to_list()]
    columns["Flag"] = frame["flag"].fill_null("").to_list()
    shown = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return Table("Each participant's class probabilities", shown, "", frame).mark_simulated(simulated)


def build_change_points_table(frame: pl.DataFrame, result: AnalysisResult) -> Table:
    probable = frame.filter(pl.col("p_class") > MIN_SHOWN_CLASS_PROBABILITY).select(pl.exclude("^p_at_.*$"))
    labels = [name for name in ("participant", "condition", "class") if name in frame.columns]
    shown = [
        {name.capitalize(): row[name] for name in labels}
        | {"P(class)": format_fixed(row["p_class"]), "Time": f"{row['time']:g}"}
        | {"P(time)": format_fixed(row["p_time"])}
        for row in probable.to_dicts()
    ]
    note = (
        "The most probable first time after the change, given the class, "
        f"where P(class) is above {MIN_SHOWN_CLASS_PROBABILITY}."
    )
    return Table("Change points", shown, note, frame)
