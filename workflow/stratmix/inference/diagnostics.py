"""Convergence diagnostics of chains, whichever sampler made them."""

from typing import Any

import numpy as np

from stratmix.inference.intervals import summarise_interval
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Values

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT_FRACTION = 0.001


def summarise_parameters(model: MixtureModel, posterior: Values) -> list[dict[str, Any]]:
    """Return the rows of parameters.csv, from (chains, draws, *shape) arrays.

    The share of a lone class is constant, and has no diagnostics. So is a derived value that only constants determine.
    """
    from arviz_stats.base import array_stats

    rows = []
    for parameter in model.reported_parameters:
        draws = posterior[parameter.name]
        can_be_constant = not parameter.prior or (len(model.classes) == 1 and bool((draws == 1).all()))
        elements = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
        for label, chains in zip(parameter.labels, elements, strict=True):
            interval = summarise_interval(chains)
            row: dict[str, Any] = {"parameter": label, "mean": float(chains.mean()), "sd": float(chains.std(ddof=1))}
            row |= {key: interval[key] for key in ("hdi_low", "hdi_high")}
            row |= dict.fromkeys(("ess_bulk", "ess_tail", "r_hat"))
            if not (can_be_constant and np.allclose(chains, row["mean"], rtol=1e-12, atol=0)):
                with np.errstate(all="ignore"):
                    row["ess_bulk"] = float(array_stats.ess(chains, method="bulk"))
                    row["ess_tail"] = float(array_stats.ess(chains, method="tail", prob=(0.05, 0.95)))
                    row["r_hat"] = float(array_stats.rhat(chains))
            rows.append(row)
    return rows


def list_convergence_problems(
    summary: list[dict[str, Any]], sample_stats: dict[str, np.ndarray], threshold_factor: float = 1
) -> list[str]:
    """Return each failed check, in words. A short fit needs `threshold_factor` times fewer effective draws."""
    rows = [row for row in summary if row["r_hat"] is not None]
    problems, max_r_hat, min_ess = [], 1 + (MAX_R_HAT - 1) * threshold_factor, MIN_ESS / threshold_factor
    if not rows:
        return []
    worst = max(rows, key=lambda row: np.nan_to_num(row["r_hat"], nan=np.inf))
    if not worst["r_hat"] <= max_r_hat:
        problems.append(f"R-hat of {worst['parameter']} is {worst['r_hat']:.3f}, above {max_r_hat:g}")
    for kind in ("bulk", "tail"):
        worst = min(rows, key=lambda row: np.nan_to_num(row[f"ess_{kind}"]))
        if not worst[f"ess_{kind}"] >= min_ess:
            problems.append(f"{kind} ESS of {worst['parameter']} is {worst[f'ess_{kind}']:.0f}, below {min_ess:g}")
    diverging = sample_stats.get("diverging", np.zeros(1))
    if diverging.mean() > MAX_DIVERGENT_FRACTION:
        problems.append(f"{diverging.sum():.0f} of {diverging.size} transitions diverged")
    return problems
