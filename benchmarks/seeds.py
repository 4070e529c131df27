"""How far ten seeds disagree, for every model of the examples on real data."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.common import Context, Row
from stratmix import locations
from stratmix.analysis.bayes_factors.tables import tabulate_bayes_factors
from stratmix.analysis.comparison import compute_loo
from stratmix.config.analysis import AnalysisSpec
from stratmix.config.loader import load_config, parse_spec
from stratmix.data.cleaning import load_dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanProgram
from stratmix.model.mixture import MixtureModel

SEED_COUNT = 10
DATA_PREFIX = "shared/data/"
MULTIMODAL_JUDGMENTS = {
    "kind": "judgment",
    "data": {"path": f"{DATA_PREFIX}judgments/danz2022.csv", "participant": "subjectid", "condition": "treatment"}
    | {"response": "belief1", "drop": {"pur": [50]}},
    "bounds": [0, 100],
    "link": "logit",
    "classes": {"exact": {"predict": "pur"}, "shrunk": {"predict": "pur", "coefficient": {"mean": 0.5, "sd": 0.2}}},
    "contrasts": [{"share": "exact"}],
}
"""Danz, Vesterlund and Wilson (2022). Most starts lead to a mode that is 140 nats below the best."""
MIN_LOG10_ERROR = 0.001
"""A Bayes factor of certain classes has no Monte Carlo error to divide by."""


@dataclass(frozen=True)
class Estimates:
    """Each array is (2, quantities): the values and their stated standard errors."""

    shares: np.ndarray
    log10_bf: np.ndarray
    elpd: float


def _estimate_with_seed(spec: AnalysisSpec, seed: int) -> Estimates | None:
    """Return None if the fit does not converge, or a Bayes factor is missing or only a bound."""
    assert spec.data
    model, rng = MixtureModel(spec, load_dataset(spec.data, spec.data_layout)), np.random.default_rng(seed)
    program = StanProgram(compile_program(model.spec.stan_program))
    if (fit := fit_model(program, model, rng)).problems:
        return None
    rows = (row for row in fit.parameter_summary if row["parameter"].startswith("share[") and row["ess_bulk"])
    shares = np.reshape([(row["mean"], row["sd"] / np.sqrt(row["ess_bulk"])) for row in rows], (-1, 2)).T
    tables = tabulate_bayes_factors(program, model, fit, rng)[0]
    frame = tables.get("effects", tables["bayes_factors"])
    if frame["log10_bf10"].has_nulls() or any(tables["bayes_factors"]["bound"]):
        return None
    tests = frame["log10_bf10", "log10_error"].to_numpy().T
    return Estimates(shares, np.array([tests[0], np.maximum(tests[1], MIN_LOG10_ERROR)]), compute_loo(model, fit).elpd)


def _describe_spread(estimates: list[np.ndarray]) -> str:
    """Return the largest SD over the seeds, and the root mean square of each quantity's SD over its stated error."""
    values, errors = np.swapaxes(estimates, 0, 1)
    if not values.size:
        return ""
    sd = values.std(axis=0, ddof=1)
    return f"{sd.max():.3f}; {np.sqrt(np.mean(sd**2 / np.mean(errors**2, axis=0))):.1f}"


def measure_seed_agreement(context: Context) -> Iterator[Row]:
    specs = {"Danz et al.": parse_spec(MULTIMODAL_JUDGMENTS)}
    for path in sorted((locations.ROOT / "examples").glob("*.yaml")):
        for name, models in load_config(path).models.items():
            specs |= {f"{name}, {variant}".removesuffix(", main"): spec for variant, spec in models.items()}
    for name, spec in specs.items():
        if not (spec.data and spec.data.path and DATA_PREFIX in spec.data.path):
            continue
        path = context.shared / "data" / spec.data.path.rpartition(DATA_PREFIX)[2]
        spec = spec.model_copy(update={"data": spec.data.model_copy(update={"path": str(path)})})
        with ProcessPoolExecutor() as pool:
            runs = list(
                filter(None, pool.map(partial(_estimate_with_seed, spec), context.seed + np.arange(SEED_COUNT)))
            )
        yield {
            "model": name,
            "complete results": str(len(runs)),
            "mean shares": _describe_spread([run.shares for run in runs]),
            "log₁₀ BF": _describe_spread([run.log10_bf for run in runs]),
            "range of ELPD": f"{np.ptp([run.elpd for run in runs]):.1f}",
        }
