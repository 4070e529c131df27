"""Censoring at declared bounds, or at values where the responses pile up."""

from dataclasses import dataclass

import numpy as np

MIN_PILE_UP_PARTICIPANTS = 5
MIN_PILE_UP_RATIO = 2
"""Of a pile-up's count to that of each neighbour. A tail that is not censored has a ratio below 1."""
NEIGHBOURHOOD = 0.1
"""As a fraction of the central range. Wider than a step, so that a preferred round number meets the previous one."""
MAX_EXCEEDANCE_FRACTION = 0.05
"""Of a pile-up's count. So many responses may lie beyond it, so that typing errors do not conceal it."""
EXCEEDANCE_PROBABILITY = 0.001
"""That a latent response beyond a pile-up is recorded as it is. Equal in all classes, so it cancels between them."""


@dataclass(frozen=True)
class Censoring:
    """A response within half a `step` of `floor` or `ceiling` is censored. An infinite limit censors nothing."""

    step: float
    floor: float = -np.inf
    ceiling: float = np.inf
    is_inferred: bool = False
    """Whether the limits are pile-ups. A response beyond one is then possible, and is not censored."""

    @property
    def thresholds(self) -> tuple[float, float]:
        """The values beyond which a latent response is rounded to a limit."""
        return self.floor + self.step / 2, self.ceiling - self.step / 2

    def find_exceedances(self, responses: np.ndarray) -> np.ndarray:
        """Return whether each response is beyond an inferred limit."""
        is_beyond = (responses < self.floor - self.step / 2) | (responses > self.ceiling + self.step / 2)
        return is_beyond & self.is_inferred

    def find_sides(self, responses: np.ndarray) -> np.ndarray:
        """Return -1 for each response that is censored at the floor, 1 at the ceiling, and otherwise 0."""
        low, high = self.thresholds
        return ((responses > high).astype(np.int8) - (responses < low)) * ~self.find_exceedances(responses)

    def compute_log_weights(self, responses: np.ndarray) -> np.ndarray:
        """Return each response's log probability of being censored, or of not being so, given its latent value."""
        is_censored = (self.find_sides(responses) != 0) & self.is_inferred
        weight = np.where(is_censored, 1 - EXCEEDANCE_PROBABILITY, 1)
        return np.log(np.where(self.find_exceedances(responses), EXCEEDANCE_PROBABILITY, weight))

    def censor_responses(self, responses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return what is recorded for latent `responses`."""
        recorded = responses.clip(self.floor, self.ceiling)
        if self.is_inferred:
            return np.where(rng.random(responses.shape) < EXCEEDANCE_PROBABILITY, responses, recorded)
        return recorded

    def describe_limits(self) -> str:
        """Return the sentence that says which responses are censored."""
        limits = " and ".join(f"{limit:g}" for limit in (self.floor, self.ceiling) if np.isfinite(limit))
        if not limits:
            return "No response was treated as censored."
        return f"Responses of {limits}{', where they piled up,' if self.is_inferred else ''} were treated as censored."


def infer_censoring(responses: np.ndarray, participant: np.ndarray, step: float, central_width: float) -> Censoring:
    """Return censoring at each end where `responses` pile up. `participant` has each response's participant index."""
    floor = -_find_upper_pile_up(-responses, participant, NEIGHBOURHOOD * central_width)
    ceiling = _find_upper_pile_up(responses, participant, NEIGHBOURHOOD * central_width)
    if ceiling - floor <= step:  # No response between the limits would identify the noise.
        return Censoring(step)
    return Censoring(step, floor + 0.0, ceiling, is_inferred=True)


def _find_upper_pile_up(responses: np.ndarray, participant: np.ndarray, neighbourhood: float) -> float:
    """Return the largest value at which `responses` pile up with almost none above it, or else infinity."""
    values, counts = np.unique(responses, return_counts=True)
    # All the responses of one participant may be in other units.
    others_maximum = responses[participant != participant[responses.argmax()]].max(initial=-np.inf)
    is_near_end = (len(responses) - counts.cumsum() <= MAX_EXCEEDANCE_FRACTION * counts) | (values >= others_maximum)
    for index in np.flatnonzero(is_near_end & (counts >= MIN_PILE_UP_PARTICIPANTS))[::-1]:
        start = min(np.searchsorted(values, values[index] - neighbourhood), index - 1)
        if (
            index > 0
            and counts[index] > MIN_PILE_UP_RATIO * counts[start:index].max()
            and len(np.unique(participant[responses == values[index]])) >= MIN_PILE_UP_PARTICIPANTS
        ):
            return float(values[index])
    return np.inf
