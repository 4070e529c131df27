"""A response scale without `bounds`: its central range, and the distribution of responses that follow no strategy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stratmix.data.dataset import Dataset
from stratmix.model.families.censoring import Censoring, infer_censoring

TRIMMED_FRACTION = 0.025
"""Of the responses, at each end of the central range."""
TAIL_MASS = 0.1
"""Of each tail, relative to the uniform part."""
TAIL_INDEX = 3
"""The smallest integer with a finite variance, which the statistics of predictive checks need."""


def find_central_range(responses: np.ndarray, participant: np.ndarray) -> tuple[float, float]:
    """Return the range of the central 95% of `responses`, narrowed until no single participant sets an end.

    If that is one value, the range is extended to the central range of the other responses.
    """
    low, high = _trim_range(responses, participant)
    if low == high and (is_other := responses != low).any():
        other_low, other_high = _trim_range(responses[is_other], participant[is_other])
        return min(low, other_low), max(high, other_high)
    return low, high


def _trim_range(responses: np.ndarray, participant: np.ndarray) -> tuple[float, float]:
    def find_upper_end(values: np.ndarray) -> float:
        others_maximum = values[participant != participant[values.argmax()]].max(initial=-np.inf)
        quantile = np.quantile(values, 1 - TRIMMED_FRACTION, method="lower")
        return float(min(quantile, max(others_maximum, np.median(values))))

    low, high = sorted((0 - find_upper_end(-responses), find_upper_end(responses)))
    return low, high


def get_responses(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return each observation's response and participant index."""
    return dataset.observations["response"].to_numpy(), dataset.unit_participant[dataset.observation_unit]


def drop_outliers(responses: np.ndarray, participant: np.ndarray) -> np.ndarray:
    """Return the `responses` that are no further from their central range than it is wide."""
    low, high = find_central_range(responses, participant)
    return responses[(responses >= 2 * low - high) & (responses <= 2 * high - low)]


@dataclass(frozen=True)
class TailedUniform:
    """Uniform from `low` to `high`, with a continuous Pareto tail on each side, and truncated below `minimum`."""

    low: float
    high: float
    minimum: float = -np.inf

    def _standardise(self, values: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return each value's position, which is 0 at `low` and 1 at `high`, and the base of its tail's power."""
        position = (np.asarray(values) - self.low) / (self.high - self.low)
        return position, 1 + np.abs(position - position.clip(0, 1)) / (TAIL_INDEX * TAIL_MASS)

    def _compute_upper_mass(self, values: np.ndarray | float) -> np.ndarray:
        """Return the mass above each value before truncation, in units of the uniform part's."""
        position, base = self._standardise(values)
        tail = TAIL_MASS * base**-TAIL_INDEX
        return np.where(position > 1, tail, 1 - position.clip(0, 1) + 2 * TAIL_MASS - tail)

    def compute_density(self, values: np.ndarray) -> np.ndarray:
        """Return the density at `values` of at least `minimum`."""
        total = (self.high - self.low) * self._compute_upper_mass(self.minimum)
        return self._standardise(values)[1] ** -(TAIL_INDEX + 1) / total

    def compute_tail_probabilities(self, low: float, high: float) -> tuple[float, float]:
        """Return the probabilities below `low` and above `high`."""
        above = self._compute_upper_mass(np.array([low, high])) / self._compute_upper_mass(self.minimum)
        return float(1 - above[0]), float(above[1])

    def sample_values(self, size: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Return draws, by inverting the mass above a value."""
        upper = (1 - rng.random(size)) * self._compute_upper_mass(self.minimum)
        tail = np.minimum(upper, 1 + 2 * TAIL_MASS - upper).clip(max=TAIL_MASS)
        distance = TAIL_INDEX * TAIL_MASS * ((tail / TAIL_MASS) ** (-1 / TAIL_INDEX) - 1)
        position = (1 + TAIL_MASS - upper).clip(0, 1) + np.where(upper < TAIL_MASS, distance, -distance)
        return self.low + (self.high - self.low) * position


@dataclass(frozen=True)
class UnboundedScale:
    """What the fitted responses say about their scale. No part depends on how far out an extreme response lies."""

    low: float
    high: float
    """With `low`, the central range."""
    censoring: Censoring
    minimum: float = -np.inf
    """The smallest response that the model allows."""

    @classmethod
    def from_dataset(cls, dataset: Dataset, step: float, allows_censoring: bool, minimum: float = -np.inf) -> Self:
        responses, participant = get_responses(dataset)
        low, high = find_central_range(responses, participant)
        censoring = infer_censoring(responses, participant, step, high - low) if allows_censoring else Censoring(step)
        return cls(low, high, censoring, minimum)

    @property
    def contaminant(self) -> TailedUniform:
        """The distribution of a contaminant's responses before rounding and censoring."""
        return TailedUniform(self.low - self.censoring.step / 2, self.high + self.censoring.step / 2, self.minimum)

    def compute_contaminant_density(self, responses: np.ndarray) -> np.ndarray:
        """Return each response's density under the contaminant class. A censored probability is spread over a step."""
        censoring, distribution = self.censoring, self.contaminant
        below, above = np.divide(distribution.compute_tail_probabilities(*censoring.thresholds), censoring.step)
        density = np.choose(
            censoring.find_sides(responses) + 1, [below, distribution.compute_density(responses), above]
        )
        return density * np.exp(censoring.compute_log_weights(responses))

    def describe_range(self) -> str:
        """Return the words that follow "uniform" in the methods text."""
        return f"from {self.low:g} to {self.high:g}, the central range of the responses, with Pareto tails beyond"

    def describe_design(self, responses: np.ndarray) -> list[str]:
        """Return what `stratmix check` prints about the scale."""
        censoring = self.censoring
        lines = [
            f"Without `bounds`, the central range of the responses, {self.low:g} to {self.high:g}, sets the scale."
        ]
        for side, limit in ((-1, censoring.floor), (1, censoring.ceiling)):
            if np.isfinite(limit):
                count = np.count_nonzero(censoring.find_sides(responses) == side)
                lines.append(f"{count:,} responses pile up at {limit:g}, and are censored there.")
        if count := np.count_nonzero(censoring.find_exceedances(responses)):
            lines.append(f"Responses beyond a pile-up, which are not censored: {count:,}. Check them for errors.")
        return lines
