"""The result of fitting a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stratmix.model.parameters import Values


def select_evenly(count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices below `count`, including the first and the last."""
    return np.linspace(0, count - 1, min(count, max_count)).astype(int)


@dataclass(frozen=True)
class Scores:
    """What a set of draws says about each unit."""

    class_probability: np.ndarray
    """(units, all classes): the posterior probability, averaged over the draws."""
    log_likelihood: np.ndarray
    """(draws, participants), with the class and everything personal integrated out."""
    log_evidence: np.ndarray
    """(units, all classes): the log of the posterior mean likelihood under the class, apart from the shares."""
    component_probability: np.ndarray
    """Each of the family's components' probability given its class, for `estimate_change_points`."""
    log_evidence_error: np.ndarray = field(default_factory=lambda: np.empty(0))
    """(units, all classes): the Monte Carlo standard error of `log_evidence`. Empty in a fit of format 2."""
    unit_summary: np.ndarray = field(default_factory=lambda: np.empty(0))
    unit_draws: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The results of `unit_posteriors.summarise_units`. Empty without participant-level parameters."""


@dataclass(frozen=True)
class Fit:
    """Posterior draws and their diagnostics. With `problems`, nothing else may be reported."""

    posterior: Values
    """Public name -> (chains, draws, *shape), for every parameter of the model, including derived ones."""
    parameter_summary: list[dict[str, Any]]
    """The rows of parameters.csv, in the order of the reported parameters' labels."""
    problems: list[str]
    """Each failed convergence check, in words."""
    sampling: dict[str, Any]
    """How the draws were made. Always `method` (`importance` or `nuts`), `chains`, `draws`, `attempts`,
    `searches`, `modes` and `used_fallback`; for NUTS `warmup` and `divergences`; for importance sampling
    `proposals`, `efficiency` and `pareto_k`; a description of any `label_switching`; and with participant-level
    parameters, `nodes`, `integration_error` and `integration_shift`."""
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    """ArviZ's name -> (chains, draws)."""
    class_counts: np.ndarray = field(default_factory=lambda: np.empty(0))
    """(chains, draws, conditions, classes): sampled counts without contaminants. Empty with within levels."""
    scored_draws: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The evenly spaced draws of each chain that `scores` uses, one chain after another."""
    scores: Scores | None = None
    """None if there are `problems`."""
    tuning: dict[str, np.ndarray] = field(default_factory=dict)
    """The sampler's state, from which the extra fits of Bayes factors start."""

    def get_draws(self, name: str) -> np.ndarray:
        """Return a parameter as (chains * draws, *shape)."""
        draws = self.posterior[name]
        return draws.reshape(-1, *draws.shape[2:])

    def select_draws(self, indices: np.ndarray | slice | int) -> Values:
        """Return every parameter at `indices` into the concatenated chains."""
        return {name: self.get_draws(name)[indices] for name in self.posterior}

    @property
    def draw_count(self) -> int:
        return len(self.get_draws("share"))

    @property
    def scored_values(self) -> Values:
        """The draws behind `scores.log_likelihood`, with one leading dimension."""
        return {name: np.concatenate(draws[:, self.scored_draws]) for name, draws in self.posterior.items()}

    @property
    def posterior_means(self) -> Values:
        return {name: draws.mean(axis=(0, 1)) for name, draws in self.posterior.items()}
