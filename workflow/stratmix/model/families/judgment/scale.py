"""The response scale of judgments: its link function, censoring, and the distributions of lapses and contaminants."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stratmix.model.families.unbounded import TailedUniform, UnboundedScale


@dataclass(frozen=True)
class JudgmentScale:
    """Maps responses to the link scale, on which noise is normal and lapses are uniform."""

    link: str
    low: float
    high: float
    resolution: float
    censoring: bool

    @property
    def domain(self) -> tuple[float, float]:
        """The ends of the open interval on which the link function is finite."""
        return {"identity": (-np.inf, np.inf), "log": (0, np.inf), "logit": (self.low, self.high)}[self.link]

    def _move_into_domain(self, values: np.ndarray) -> np.ndarray:
        """Replace an end of the domain by the middle of the values that round to it."""
        (start, end), offset = self.domain, self.resolution / 4
        return np.where(values <= start, start + offset, np.where(values >= end, end - offset, values))

    def apply_link(self, values: np.ndarray) -> np.ndarray:
        if self.link == "identity":
            return values
        inside = self._move_into_domain(values)
        return np.log(inside if self.link == "log" else (inside - self.low) / (self.high - inside))

    def invert_link(self, linked: np.ndarray) -> np.ndarray:
        if self.link == "identity":
            return linked
        return (
            np.exp(linked) if self.link == "log" else self.low + (self.high - self.low) * (1 + np.tanh(linked / 2)) / 2
        )

    def compute_link_slope(self, values: np.ndarray) -> np.ndarray:
        if self.link == "identity":
            return np.ones(np.shape(values))
        inside = self._move_into_domain(values)
        return 1 / inside if self.link == "log" else 1 / (inside - self.low) + 1 / (self.high - inside)

    @property
    def _margin(self) -> float:
        """Within this distance of a bound, a response is censored."""
        return self.resolution / 2 if self.censoring else 0

    @cached_property
    def limits(self) -> np.ndarray:
        """The range of responses that are not censored, on the link scale."""
        return self.apply_link(np.array([self.low + self._margin, self.high - self._margin]))

    @property
    def thresholds(self) -> np.ndarray:
        """The link-scale values beyond which a latent response is censored."""
        return self.limits

    @property
    def censoring_limits(self) -> tuple[float, float]:
        """The responses that are recorded for censored ones."""
        return self.low, self.high

    @cached_property
    def rounding_sd(self) -> float:
        """The SD of the rounding error on the link scale, at the middle of that scale."""
        return float(self.resolution * self.compute_link_slope(self.invert_link(self.limits.mean())) / np.sqrt(12))

    @property
    def _uniform_width(self) -> float:
        """The range of the values that round to a possible response."""
        return self.high - self.low + 2 * self._margin

    @property
    def bound_probability(self) -> float:
        """The probability that a lapse is censored at one bound."""
        return 2 * self._margin / self._uniform_width

    def find_censored(self, responses: np.ndarray) -> np.ndarray:
        """Return -1 for each response that is censored at the lower bound, 1 at the upper bound, and otherwise 0."""
        side = (responses > self.high - self._margin).astype(np.int8) - (responses < self.low + self._margin)
        return side * self.censoring

    def compute_log_jacobian(self, responses: np.ndarray) -> np.ndarray:
        """Return what turns link-scale log densities, and censored log probabilities, into response-scale densities."""
        return np.log(np.where(self.find_censored(responses), 1 / self.resolution, self.compute_link_slope(responses)))

    def compute_lapse_density(self, responses: np.ndarray) -> np.ndarray:
        """Return the link-scale density of each response under a lapse; for a censored one, its probability."""
        linked = self.apply_link(responses)
        density = (1 - 2 * self.bound_probability) / np.ptp(self.limits)
        is_inside = (linked >= self.limits[0]) & (linked <= self.limits[1])
        return np.where(self.find_censored(responses), self.bound_probability, density * is_inside)

    def compute_contaminant_density(self, responses: np.ndarray) -> np.ndarray:
        """Return the response-scale density of each response under the contaminant class."""
        return (((responses >= self.low) & (responses <= self.high)) | self.censoring) / self._uniform_width

    def sample_lapses(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return unrounded responses under a lapse."""
        probability = [self.bound_probability, 1 - 2 * self.bound_probability, self.bound_probability]
        uncensored = self.invert_link(rng.uniform(self.limits[0], self.limits[1], size))
        return np.choose(rng.choice(3, size, p=probability), [self.low, uncensored, self.high])

    def sample_contaminants(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return unrounded responses of the contaminant class."""
        return rng.uniform(self.low - self._margin, self.high + self._margin, size)


@dataclass(frozen=True)
class UnboundedJudgmentScale(JudgmentScale):
    """A scale without `bounds`. `low` and `high` are the central range, beyond which lapses have Pareto tails."""

    unbounded: UnboundedScale

    @cached_property
    def limits(self) -> np.ndarray:
        """The range in which lapses are uniform, on the link scale."""
        return self.apply_link(np.array([self.unbounded.contaminant.low, self.unbounded.contaminant.high]))

    @property
    def thresholds(self) -> np.ndarray:
        thresholds = np.array(self.unbounded.censoring.thresholds)
        return np.where(np.isfinite(thresholds), self.apply_link(thresholds), thresholds)

    @property
    def censoring_limits(self) -> tuple[float, float]:
        return self.unbounded.censoring.floor, self.unbounded.censoring.ceiling

    def find_censored(self, responses: np.ndarray) -> np.ndarray:
        return self.unbounded.censoring.find_sides(responses)

    def compute_log_jacobian(self, responses: np.ndarray) -> np.ndarray:
        return super().compute_log_jacobian(responses) + self.unbounded.censoring.compute_log_weights(responses)

    def compute_lapse_density(self, responses: np.ndarray) -> np.ndarray:
        lapse = TailedUniform(*self.limits)
        below, above = lapse.compute_tail_probabilities(*self.thresholds)
        density = lapse.compute_density(self.apply_link(responses))
        return np.choose(self.find_censored(responses) + 1, [below, density, above])

    def compute_contaminant_density(self, responses: np.ndarray) -> np.ndarray:
        return self.unbounded.compute_contaminant_density(responses)

    def sample_lapses(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.invert_link(TailedUniform(*self.limits).sample_values(size, rng))

    def sample_contaminants(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.unbounded.contaminant.sample_values(size, rng)
