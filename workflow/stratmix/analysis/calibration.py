"""Simulation-based calibration: a value drawn from the prior has a uniform rank among correct posterior draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stratmix.data.dataset import Dataset
from stratmix.errors import StratmixError
from stratmix.inference.fit import run_short_fit
from stratmix.inference.scoring import compute_total_log_likelihood
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Values

RANKED_DRAWS = 99
BIN_COUNT = 10
SIGNIFICANCE_LEVEL = 0.01
"""The probability that a correct implementation fails, over all quantities."""
MIN_CONVERGED_FRACTION = 0.95
LOG_LIKELIHOOD = "log likelihood"


@dataclass(frozen=True)
class CalibrationResult:
    """The outcome of simulation-based calibration."""

    tables: dict[str, pl.DataFrame]
    """`calibration` and `reliability`."""
    passed: bool
    verdict: str


def build_calibration_design(model: MixtureModel) -> MixtureModel:
    """Return the model for a small study whose participants have the times, trials and covariates of real ones.

    It has two conditions; a regression keeps its own, which its factors define.
    """
    spec, dataset = model.spec, model.dataset
    size, arm = spec.calibration.participants, dataset.participants["arm"].to_numpy()
    if spec.membership:
        arms = dataset.arms
        indices = np.concatenate([_select_evenly(np.flatnonzero(arm == index), size) for index in range(len(arms))])
    else:
        first = spec.baseline.condition if spec.baseline else "A"
        arms, indices = [first, "A" if first == "B" else "B"], _select_evenly(np.arange(len(arm)), 2 * size)
    design = copy_participants(dataset, indices)
    participants = design.participants.with_columns(arm=np.repeat(np.arange(len(arms)), size))
    # The real data are the reference, so that nothing that defines the model depends on the simulated responses.
    return MixtureModel(spec, design.__replace__(participants=participants, arms=arms), dataset)


def run_replicate(program: StanProgram, model: MixtureModel, rng: np.random.Generator) -> dict[str, Any] | None:
    """Simulate a study from the priors and fit it. Return the ranks and classes, or None if it did not converge."""
    design = build_calibration_design(model)
    truth = design.sample_prior(rng)
    classes = design.sample_classes(truth, rng)
    study = design.with_dataset(
        design.family.build_dataset(design.family.simulate_responses(truth, classes, rng, None))
    )
    fit = run_short_fit(program, study, rng, RANKED_DRAWS + 1)
    if not fit.scores:
        return None
    draws = fit.select_draws(np.linspace(0, fit.draw_count - 1, RANKED_DRAWS).astype(int))
    values = {name: np.concatenate([np.asarray(truth[name])[None], each]) for name, each in draws.items()}
    quantities = label_elements(study, values)
    # The likelihood's rank detects a posterior that ignores the data, which no parameter's rank does.
    quantities[LOG_LIKELIHOOD] = compute_total_log_likelihood(program, study, values)
    return {
        "ranks": {label: _compute_rank(series, rng) for label, series in quantities.items() if np.ptp(series)},
        "probability": fit.scores.class_probability.tolist(),
        "classes": classes.tolist(),
        "used_fallback": bool(fit.sampling["used_fallback"]),
    }


def summarise_calibration(replicates: list[dict[str, Any] | None]) -> CalibrationResult:
    """Test each quantity's ranks for uniformity, over the results of `run_replicate`."""
    from scipy.stats import chisquare

    if not (converged := [replicate for replicate in replicates if replicate]):
        raise StratmixError("No calibration replicate converged. Narrow the priors.")
    ranks: dict[str, list[int]] = {}
    for replicate in converged:
        for label, rank in replicate["ranks"].items():
            ranks.setdefault(label, []).append(rank)
    if not ranks:
        raise StratmixError("This model has no parameter to calibrate. Give it at least two classes.")
    counts = np.array([np.histogram(each, BIN_COUNT, (0, RANKED_DRAWS + 1))[0] for each in ranks.values()])
    p_value, threshold = chisquare(counts, axis=1).pvalue, SIGNIFICANCE_LEVEL / len(ranks)
    table = pl.DataFrame(
        {"quantity": list(ranks), "p_value": p_value, "uniform": p_value > threshold}
        | {f"bin_{index + 1}": column for index, column in enumerate(counts.T)}
    )
    passed = bool(p_value.min() > threshold) and len(converged) >= MIN_CONVERGED_FRACTION * len(replicates)
    verdict = (
        f"Calibration {'passed' if passed else 'FAILED'}: {len(converged)} of {len(replicates)} replicates "
        f"converged ({MIN_CONVERGED_FRACTION:.0%} must), and the smallest p is {p_value.min():.2g} "
        f"(the limit is {threshold:.2g}). {sum(each['used_fallback'] for each in converged)} fell back on NUTS."
    )
    return CalibrationResult({"calibration": table, "reliability": _tabulate_reliability(converged)}, passed, verdict)


def label_elements(model: MixtureModel, values: Values) -> dict[str, np.ndarray]:
    """Return each label of the reported parameters -> its (draws,) values. `values` may also be a single draw."""
    return {
        label: series
        for parameter in model.reported_parameters
        for label, series in zip(parameter.labels, values[parameter.name].reshape(-1, parameter.size).T, strict=True)
    }


def _select_evenly(indices: np.ndarray, count: int) -> np.ndarray:
    """Return `count` evenly spaced elements of `indices`, with repeats if there are fewer."""
    return indices[np.arange(count) * len(indices) // count]


def copy_participants(dataset: Dataset, indices: np.ndarray) -> Dataset:
    """Return a simulated dataset of copies of the participants at `indices`, which may repeat."""
    copies = pl.DataFrame({"source": indices, "participant": np.arange(len(indices))})
    source_units = dataset.units.rename({"participant": "source"}).with_columns(source_unit=pl.int_range(pl.len()))
    units = copies.join(source_units, "source", maintain_order="left_right").with_columns(unit=pl.int_range(pl.len()))
    observations = units.select("unit", "source_unit").join(
        dataset.observations.rename({"unit": "source_unit"}), "source_unit", maintain_order="left_right"
    )
    return dataset.__replace__(
        participants=dataset.participants[indices].with_columns(id=pl.int_range(1, pl.len() + 1).cast(pl.String)),
        units=units.select("participant", "level"),
        observations=observations.drop("source_unit"),
        simulated=True,
    )


def _compute_rank(series: np.ndarray, rng: np.random.Generator) -> int:
    """Return the rank of the first element among the others, breaking ties at random."""
    return int((series[1:] < series[0]).sum() + rng.integers((series == series[0]).sum()))


def _tabulate_reliability(replicates: list[dict[str, Any]]) -> pl.DataFrame:
    """Return how often a class was the true one, for each range of its posterior probability."""
    probability = np.array([replicate["probability"] for replicate in replicates])
    is_true = np.array([replicate["classes"] for replicate in replicates])[..., None] == np.arange(probability.shape[2])
    bin_index, rows = np.minimum(probability * BIN_COUNT, BIN_COUNT - 1).astype(int), []
    for in_bin in (bin_index == index for index in np.unique(bin_index)):
        # Participants in one study share its parameters, so the standard error is clustered by study.
        residual = ((is_true - probability) * in_bin).sum(axis=(1, 2))
        error = np.sqrt((residual**2).sum()) / in_bin.sum()
        rows.append((probability[in_bin].mean(), is_true[in_bin].mean(), error, int(in_bin.sum())))
    return pl.DataFrame(rows, ["probability", "frequency", "error", "cases"], orient="row")
