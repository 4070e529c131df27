"""Checks of one-shot responses: predictive statistics, stray proportions and other units."""

import numpy as np
from scipy.special import ndtr

from stratmix.data.dataset import Dataset
from stratmix.formatting import format_count
from stratmix.model.families.base import Discrepancies, ResponseChecks, TestStatistic
from stratmix.model.families.estimate.family import EstimateFamily
from stratmix.model.families.unit_checks import check_unit_groups
from stratmix.model.families.views import UnitValues
from stratmix.model.parameters import Values

MIN_PRIOR_PROBABILITY = 1 / 2000


class EstimateChecks(ResponseChecks[EstimateFamily]):
    """Statistics of the distribution of the responses."""

    def summarise_units(self, responses: np.ndarray) -> UnitValues:
        family = self.family
        bin_count = 50 if family.spikes else 20  # Narrow bins show mostly chance, but a spike needs them.
        return UnitValues(responses, family.spec.figures.answer_label, family.step, family.spec.bounds, bin_count)

    def compute_discrepancies(self, values: Values, responses: np.ndarray) -> Discrepancies:
        family = self.family
        location, noise = (array[:, family.dataset.unit_condition] for array in family.compute_moments(values))
        distance = (np.abs(responses - location) / np.sqrt(noise**2 + family.step**2 / 12)).min(axis=0)
        low, high = family.spec.bounds
        statistics = {
            "Share on the commonest response": TestStatistic(responses, _compute_modal_share),
            "Mean response": TestStatistic(responses),
            "SD of responses": TestStatistic(responses, np.std),
            "Share of responses at the scale's ends": TestStatistic(1.0 * ((responses <= low) | (responses >= high))),
        }
        return Discrepancies(statistics, distance)

    def check_units(self) -> None:
        family = self.family
        ranges = [
            (shape.between or (shape.mean, shape.mean), noise.between)
            for shape in family.normals.values()
            if (noise := shape.noise or family.spec.noise)
        ]
        check_estimate_units(family.dataset, family.spec.bounds, np.array(ranges, float), list(family.spikes.values()))

    def detect_prior_data_conflicts(self, values: Values) -> list[str]:
        return describe_proportions(self.family.responses, self.family.spec.bounds)


def _compute_modal_share(responses: np.ndarray) -> float:
    return np.unique(responses, return_counts=True)[1].max() / len(responses)


def describe_proportions(responses: np.ndarray, bounds: tuple[float, float]) -> list[str]:
    """Return a warning about any responses strictly between 0 and 1, if the scale is of percentages."""
    proportions = responses[(responses > 0) & (responses < 1)]
    if bounds != (0, 100) or not len(proportions):
        return []
    examples = ", ".join(f"{value:g}" for value in proportions[:10])
    return [
        f"{format_count(len(proportions), 'response')} between 0 and 1 may be proportions, on a scale to "
        f"{bounds[1]:g}: {examples}. They are analysed as they stand."
    ]


def check_estimate_units(
    dataset: Dataset, bounds: tuple[float, float], prior_ranges: np.ndarray, spikes: list[float]
) -> None:
    """Refuse responses, or those of one condition or study, that all lie improbably low on the scale.

    Args:
        dataset: The responses.
        bounds: The ends of the scale.
        prior_ranges: (normal classes, 2, 2): each class's range of means, and its range of SDs.
        spikes: The spikes' values. Responses there are in the right units.
    """
    (low, high), grid = bounds, (np.arange(500) + 0.5) / 500

    def find_problem(location: str, is_member: np.ndarray) -> str | None:
        responses = dataset.observations["response"].to_numpy()[is_member]
        highest = responses.max()
        # A whole condition may well use a low strategy, so a part of the sample must be ten times lower.
        if highest - low > (high - low) / (100 if location else 10) or (location and highest in spikes):
            return None
        probability = 0.0
        for means, sds in prior_ranges:
            mean, sd = np.interp(grid, [0, 1], means)[:, None], np.interp(grid, [0, 1], sds)
            below, inside, total = (ndtr((end - mean) / sd) for end in (low, highest, high))
            probability = max(probability, np.mean(((inside - below) / (total - below)) ** len(responses)))
        if probability >= MIN_PRIOR_PROBABILITY:
            return None
        return (
            f"The responses{location} seem to be in other units than the classes assume: all {len(responses)} lie "
            f"between {responses.min():g} and {highest:g}, on a scale from {low:g} to {high:g}."
        )

    check_unit_groups(dataset, find_problem)
