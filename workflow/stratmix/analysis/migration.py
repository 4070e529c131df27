"""Read earlier formats, so that they keep their meaning.

Format 1 stored Stan's column names, and always had the model of `robust: false`. Format 2 has the layout of format 3,
but took the extreme responses as the default bounds, and coded every factor of a formula by contrasts.
"""

from typing import Any

import numpy as np
import polars as pl

from stratmix.config.families.judgment import JudgmentSpec
from stratmix.config.families.trajectory import TrajectorySpec
from stratmix.config.loader import parse_spec
from stratmix.config.variants import merge_settings
from stratmix.data.dataset import Dataset
from stratmix.formatting import format_count
from stratmix.inference.result import Fit
from stratmix.model.mixture import MixtureModel

STAN_VARIABLES = {"across_participants": "spread", "across_studies": "spread", "class_noise": "noise"}
"""Parameters that shared one Stan vector, in which they followed the order of parameters.csv."""
SHARED_VECTOR_OFFSETS = {"across_studies": "across_participants", "class_noise": "noise"}
"""Parameter -> the parameter that preceded it in their vector."""


def migrate_config(raw: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the config of an archive in format `version`, with the same meaning in the current format."""
    if version == 1:
        # The archived data are already cleaned, and format 1 accepted some that now look implausible.
        changes = {"robust": False, "data": {"check_plausibility": False}}
        return merge_settings(raw, {"analyses": dict.fromkeys(raw["analyses"], changes)})
    if version == 2:
        return raw | {"analyses": {name: migrate_format2_settings(each) for name, each in raw["analyses"].items()}}
    return raw


def migrate_format2_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a format-2 analysis or variant, with the keys that select that format's model."""
    migrated = dict(settings)
    if settings.get("kind") in ("trajectory", "judgment"):
        # Unlike `bounds`, this accepts new responses beyond the extremes, and suits variants with other data.
        migrated["extremes_as_bounds"] = True
    if settings.get("membership"):
        migrated["membership"] = settings["membership"] | {"contrasts_only": True}
    if settings.get("variants"):
        migrated["variants"] = {name: migrate_format2_settings(each) for name, each in settings["variants"].items()}
    return migrated


def describe_format2_extrapolation(model: MixtureModel, new: Dataset) -> str | None:
    """Return a warning if a model with `extremes_as_bounds` is applied to `new` responses beyond those extremes."""
    spec = model.spec
    if not isinstance(spec, TrajectorySpec | JudgmentSpec) or spec.bounds or not spec.extremes_as_bounds:
        return None
    if isinstance(spec, TrajectorySpec) and not (spec.has_contaminant or spec.resolve_robust_part(spec.censoring)):
        return None
    low, high = model.family.responses.min(), model.family.responses.max()
    if not (count := (~new.observations["response"].is_between(low, high)).sum()):
        return None
    return (
        f"This fit takes the fitted extremes, {low:g} and {high:g}, as the scale's bounds, as stratmix 0.2 did. "
        f"The new data have {format_count(int(count), 'response')} beyond them, whose participants' class "
        "probabilities are unreliable. Run the analysis again, without `extremes_as_bounds`."
    )


def migrate_format1_model(content: dict[str, Any]) -> MixtureModel:
    """Return the model in the JSON `content` of a format-1 cleaned.json."""
    stored = content["dataset"]
    studies = list(dict.fromkeys(stored["study"]))
    participants = {"id": stored["participants"], "arm": stored["condition"]}
    participants |= {"study": [studies.index(name) for name in stored["study"]], "recorded_as": stored["recorded"]}
    responses = np.array(stored["answers"], float)
    unit, time_index = np.nonzero(~np.isnan(responses))
    observations = pl.DataFrame({"unit": unit}).with_columns(
        row=pl.col("unit") + 1,
        item=pl.lit(""),
        time=np.array(stored["times"], float)[time_index],
        count=pl.lit(1, pl.Int64),
        response=responses[unit, time_index],
    )
    dataset = Dataset(
        pl.DataFrame({name: column for name, column in participants.items() if column}),
        pl.DataFrame({"participant": np.arange(len(responses)), "level": np.zeros(len(responses), int)}),
        observations,
        stored["conditions"],
        studies=studies,
        excluded=[tuple(row) for row in stored["excluded"]],
        **{name: stored[name] for name in ("times", "rows_read", "notes", "simulated")},
    )
    return MixtureModel(parse_spec(content["spec"] | {"robust": False}), dataset)


def migrate_format1_fit(metadata: dict[str, Any], arrays: dict[str, np.ndarray], model: MixtureModel) -> Fit:
    """Return the fit in a format-1 fit.npz. It has no `scores`, because format 1 stored no pointwise likelihood.

    Args:
        metadata: The JSON member `facts`.
        arrays: The other members. `draws` is (columns, chains, draws).
        model: The result of `migrate_format1_model`.
    """
    columns = dict(zip(metadata["columns"], arrays["draws"], strict=True))
    sizes = {parameter.name: parameter.size for parameter in model.parameters}
    share_shape = (len(model.dataset.conditions), len(model.classes))
    posterior = {"share": _stack_matrix(columns, "share", share_shape)}
    for parameter in model.parameters:
        if parameter.name == "share_raw":
            posterior[parameter.name] = _stack_matrix(columns, "free", share_shape)
        elif parameter.prior and parameter.name != "share":
            variable = STAN_VARIABLES.get(parameter.name, parameter.name)
            elements = [draws for column, draws in columns.items() if column.partition(".")[0] == variable]
            start = sizes.get(SHARED_VECTOR_OFFSETS.get(parameter.name, ""), 0)
            flat = np.stack(elements[start : start + parameter.size], axis=-1)
            posterior[parameter.name] = flat.reshape(*flat.shape[:2], *parameter.shape)
    return Fit(
        model.add_derived_values(posterior),
        metadata["parameters"],
        metadata["problems"],
        metadata["sampling"] | {"method": "nuts", "used_fallback": False},
        class_counts=_stack_matrix(columns, "counts", share_shape).astype(int),
        scored_draws=arrays["kept"],
    )


def _stack_matrix(columns: dict[str, np.ndarray], variable: str, shape: tuple[int, int]) -> np.ndarray:
    flat = np.stack([columns[f"{variable}.{row + 1}.{column + 1}"] for row, column in np.ndindex(shape)], axis=-1)
    return flat.reshape(*flat.shape[:2], *shape)
