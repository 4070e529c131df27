"""Tables of an analysis's models side by side."""

from stratmix.analysis.result import ComparisonResult
from stratmix.formatting import format_fixed
from stratmix.reporting.tables.bayes_factors import format_test_row
from stratmix.reporting.tables.table import Table

LOO_NOTE = (
    "ELPD measures how well a model predicts a participant who is left out (PSIS-LOO); higher is better. The "
    "difference is from the best model, and is inconclusive within 2 SE or below 4. The last column counts the "
    "participants for whom the estimate is unreliable, because k is high or could not be estimated."
)
TERM_NOTE = "A term's Bayes factor compares each model with the same model less that term."


def build_comparison_tables(comparison: ComparisonResult, simulated: bool) -> dict[str, Table]:
    """Return the tables `comparison` and `contrasts`."""
    models, contrasts = comparison.tables["comparison"], comparison.tables["contrasts"]
    shown_models = [
        {
            "Model": row["model"],
            "Status": row["status"],
            "ELPD": format_fixed(row["elpd"], 1),
            "Difference": format_fixed(row["elpd_diff"], 1),
            "SE": format_fixed(row["se_diff"], 1),
            "High Pareto k": format_fixed(row["high_pareto_k"], 0),
        }
        for row in models.to_dicts()
    ]
    shown_contrasts = [{"Test": "", "Model": row["model"]} | format_test_row(row) for row in contrasts.to_dicts()]
    if contrasts["median"].is_null().all():
        shown_contrasts = [
            {key: row[key] for key in row if key not in ("Median", "95% HDI")} for row in shown_contrasts
        ]
    note = TERM_NOTE if any(row.get("term") for row in contrasts.to_dicts()) else ""
    return {
        "comparison": Table("Model comparison", shown_models, LOO_NOTE, models).mark_simulated(simulated),
        "contrasts": Table("Each test under every model", shown_contrasts, note, contrasts).mark_simulated(simulated),
    }
