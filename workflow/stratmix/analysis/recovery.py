"""Model and parameter recovery: studies with the real design are simulated from known values, and fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stratmix.analysis.calibration import copy_participants, label_elements
from stratmix.config.studies import MAX_DEFAULT_RECOVERY_PARTICIPANTS
from stratmix.errors import StratmixError
from stratmix.formatting import format_count
from stratmix.inference.fit import MIN_SCORED_DRAWS, run_short_fit
from stratmix.inference.result import Fit
from stratmix.inference.stan import StanProgram
from stratmix.model.families.parametric.population import UNIT_VALUES, Population
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Values

PARTICIPANT, POPULATION = "participant", "population"
VALUE_SCHEMA = {
    "replicate": pl.Int64,
    "level": pl.String,
    "parameter": pl.String,
    **dict.fromkeys(("true", "estimate", "hdi_low", "hdi_high"), pl.Float64),
    "is_posterior_draw": pl.Boolean,
}
MIN_CORRELATION_CASES = 3
"""The correlation of two cases is always 1 or -1."""


@dataclass(frozen=True)
class RecoveryResult:
    """The outcome of a recovery study."""

    tables: dict[str, pl.DataFrame]
    """`confusion`, `recovery` and `recovered_values`."""
    caption: str
    """How the replicates were simulated, and how many did not converge."""
    summary: str
    """One line for the terminal."""


def build_recovery_design(model: MixtureModel, rng: np.random.Generator) -> MixtureModel:
    """Return the model of copies of random real participants. None repeats until its arm's others are all used."""
    arm, indices = model.dataset.participants["arm"].to_numpy(), []
    for index in range(len(model.dataset.arms)):
        members = rng.permutation(np.flatnonzero(arm == index))
        size = model.spec.recovery.participants or min(len(members), MAX_DEFAULT_RECOVERY_PARTICIPANTS)
        indices.append(np.resize(members, size))
    return model.with_dataset(copy_participants(model.dataset, np.concatenate(indices)))


def run_recovery_replicate(
    program: StanProgram, model: MixtureModel, fit: Fit | None, rng: np.random.Generator
) -> dict[str, Any] | None:
    """Simulate a study and fit it.

    Args:
        program: The family's compiled program.
        model: The model of the real data.
        fit: Its fit, for `recovery.truth: fit`; None draws every parameter from the prior.
        rng: The random number generator.

    Returns:
        None if the replicate did not converge. Otherwise each unit's index into `all_classes`, in `true_classes` and
        `recovered_classes`; and `values`, a list of rows with the keys of `VALUE_SCHEMA` other than `replicate`.
    """
    design = build_recovery_design(model, rng)
    posterior_draw = _sample_posterior_draw(model, fit, rng) if fit else {}
    truth = design.sample_prior(rng) | posterior_draw
    classes = design.sample_classes(truth, rng)
    if family := design.parametric_family:
        truth[UNIT_VALUES] = family.population.sample_units(truth, rng, ())
    if model.family.has_responses:
        responses = design.family.simulate_responses(truth, classes, rng, model.family.resolution)
    else:
        assert fit and fit.scores
        responses = model.family.responses[sample_class_members(fit.scores.class_probability, classes, rng)]
    study = design.with_dataset(design.family.build_dataset(responses))
    refit = run_short_fit(program, study, rng, MIN_SCORED_DRAWS)
    if not refit.scores:
        return None
    true_values = label_elements(study, truth)
    posterior_labels = {label for each in study.parameters if each.name in posterior_draw for label in each.labels}
    values = [
        {"level": POPULATION, "true": true_values[row["parameter"]].item(), "estimate": row["mean"]}
        | {key: row[key] for key in ("parameter", "hdi_low", "hdi_high")}
        | {"is_posterior_draw": row["parameter"] in posterior_labels}
        for row in refit.parameter_summary
        if row["r_hat"] is not None  # A constant, such as the share of a single class, has none.
    ]
    if family:
        values += _list_unit_values(family.population, truth[UNIT_VALUES], classes, refit.scores.unit_summary)
    recovered_classes = refit.scores.class_probability.argmax(axis=1)
    return {"true_classes": classes.tolist(), "recovered_classes": recovered_classes.tolist(), "values": values}


def _list_unit_values(
    population: Population, linked: np.ndarray, classes: np.ndarray, summary: np.ndarray
) -> list[dict[str, Any]]:
    """Return each unit's true parameters beside their posterior medians, given its true class.

    Args:
        population: The simulated study's.
        linked: (units, columns) true values on the link scale.
        classes: Each unit's true class.
        summary: `Scores.unit_summary`.
    """
    rows = []
    for column, (class_index, index) in enumerate(population.columns):
        parameter, is_member = population.unit_parameters[index], classes == class_index
        true = parameter.invert_link(linked[is_member, column])
        rows += [
            {"level": PARTICIPANT, "parameter": parameter.label, "is_posterior_draw": False}
            | dict(zip(("true", "estimate", "hdi_low", "hdi_high"), row, strict=True))
            for row in np.column_stack([true, summary[is_member, column, :3]]).tolist()
        ]
    return rows


def sample_class_members(class_probability: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a row of the (units, classes) `class_probability` for each of `classes`, weighted by that column."""
    rows = np.empty(len(classes), int)
    # The floor keeps the weights defined for a class whose probabilities all underflow.
    for class_index, weight in enumerate(np.maximum(class_probability.T, np.finfo(float).tiny)):
        is_member = classes == class_index
        rows[is_member] = rng.choice(len(weight), is_member.sum(), p=weight / weight.sum())
    return rows


def summarise_recovery(model: MixtureModel, replicates: list[dict[str, Any] | None]) -> RecoveryResult:
    """Pool the converged results of `run_recovery_replicate`."""
    converged = {number: replicate for number, replicate in enumerate(replicates, 1) if replicate}
    if not converged:
        raise StratmixError("No recovery replicate converged. Narrow the priors, or raise `recovery.participants`.")
    true, recovered = (
        np.concatenate([replicate[key] for replicate in converged.values()])
        for key in ("true_classes", "recovered_classes")
    )
    rows = [row | {"replicate": number} for number, replicate in converged.items() for row in replicate["values"]]
    values = pl.DataFrame(rows, VALUE_SCHEMA).sort(pl.col("level") != PARTICIPANT, maintain_order=True)
    tables = {
        "confusion": _tabulate_confusion(model.all_classes, true, recovered),
        "recovery": _tabulate_recovery(values),
        "recovered_values": values.drop("is_posterior_draw"),
    }
    failures = f"{len(replicates) - len(converged)} of {format_count(len(replicates), 'replicate')} did not converge"
    coverage = np.average(tables["recovery"]["coverage"], weights=tables["recovery"]["cases"])
    summary = (
        f"{np.mean(true == recovered):.1%} of {len(true):,} simulated classes were recovered, and {coverage:.1%} of "
        f"the 95% HDIs contain the true value. {failures}."
    )
    return RecoveryResult(tables, f"{_describe_truth(model)} {failures}; only converged ones are counted.", summary)


def _sample_posterior_draw(model: MixtureModel, fit: Fit, rng: np.random.Generator) -> Values:
    """Return the parameters that `recovery.truth: fit` takes from `fit`, at one random draw."""
    if fit.problems:
        raise StratmixError(
            f"`recovery.truth: fit` needs a converged fit, but {fit.problems[0]}. FAILED.txt says what to change."
        )
    draw = fit.select_draws(int(rng.integers(fit.draw_count)))
    if not model.family.has_responses:  # The real rows represent only the classes that have a fitted share.
        return draw
    membership_names = {parameter.name for parameter in model.membership.parameters}
    return {name: value for name, value in draw.items() if name not in membership_names}


def _describe_truth(model: MixtureModel) -> str:
    if not model.family.has_responses:
        return (
            "The true shares are posterior draws. A simulated member of a class is a real row of log evidence, drawn "
            "with probability proportional to that row's posterior probability of the class."
        )
    if model.spec.recovery.truth == "prior":
        return "All true values are drawn from the priors."
    return "The true shares are drawn from their prior, and the other population parameters from the posterior."


def _tabulate_confusion(names: list[str], true: np.ndarray, recovered: np.ndarray) -> pl.DataFrame:
    """Return a row for each pair of classes, sorted by the true class. A proportion of no cases is null."""
    table = pl.DataFrame(
        {
            "true_class": np.repeat(names, len(names)),
            "recovered_class": np.tile(names, len(names)),
            "count": np.bincount(true * len(names) + recovered, minlength=len(names) ** 2),
        }
    )
    count = pl.col("count")
    return table.with_columns(
        proportion_of_true=count / count.sum().over("true_class"),
        proportion_of_recovered=count / count.sum().over("recovered_class"),
    ).fill_nan(None)


def _tabulate_recovery(values: pl.DataFrame) -> pl.DataFrame:
    true, error = pl.col("true"), pl.col("estimate") - pl.col("true")
    # Posterior draws span about one standard error, so their correlation is low however precise the estimates are.
    has_range = ~pl.col("is_posterior_draw").any() & (pl.len() >= MIN_CORRELATION_CASES) & (true.n_unique() > 1)
    # Replicates differ in their populations, which would correlate even participants' values that no trial measures.
    pair = pl.col("true", "estimate")
    replicate_mean = pl.when(level=PARTICIPANT).then(pair.mean().over("level", "parameter", "replicate")).otherwise(0)
    values = values.with_columns((pair - replicate_mean).name.prefix("centered_"))
    return values.group_by("level", "parameter", maintain_order=True).agg(
        cases=pl.len(),
        bias=error.mean(),
        rmse=error.pow(2).mean().sqrt(),
        coverage=true.is_between("hdi_low", "hdi_high").mean(),
        correlation=pl.when(has_range).then(pl.corr("centered_true", "centered_estimate").fill_nan(None)),
    )
