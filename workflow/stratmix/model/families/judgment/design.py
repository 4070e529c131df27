"""What each rule predicts in each trial, and the checks of those predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stratmix.config.families.judgment import JudgmentSpec
from stratmix.config.priors import NormalPrior
from stratmix.data.dataset import Dataset
from stratmix.errors import StratmixError
from stratmix.model.families.judgment.scale import JudgmentScale
from stratmix.model.families.trials import require_distinct_classes
from stratmix.model.parameters import Values

UNSCALED = {"intercept": 0.0, "coefficient": 1.0}
"""Each scaling parameter's value in a class that gives it no prior."""
UNITS_FACTOR = 20
"""Percentages and proportions differ by 100. Rules for the same quantity differ by much less than this."""


@dataclass(frozen=True)
class JudgmentDesign:
    """The rules' predictions. `dataset` is that of the `ResponseFamily`."""

    spec: JudgmentSpec
    dataset: Dataset
    scale: JudgmentScale

    @cached_property
    def rules(self) -> dict[int, str]:
        """The index and name of each class that does not switch."""
        return {k: name for k, (name, definition) in enumerate(self.spec.classes.items()) if definition.predict}

    @cached_property
    def priors(self) -> dict[str, dict[int, NormalPrior]]:
        """`intercept` or `coefficient` -> class index -> its prior, for the classes that have one."""
        definitions = list(enumerate(self.spec.classes.values()))
        return {name: {k: prior for k, each in definitions if (prior := getattr(each, name))} for name in UNSCALED}

    @cached_property
    def linked_predictions(self) -> dict[int, np.ndarray]:
        """Class index -> each observation's prediction on the link scale, before any scaling."""
        predictions = {}
        for class_index, name in self.rules.items():
            values = self.dataset.get_numeric_predictor(str(self.spec.classes[name].predict))
            require_link_domain(self.dataset, self.scale, values, f"the prediction of classes.{name}")
            predictions[class_index] = self.scale.apply_link(values)
        return predictions

    def compute_means(self, values: Values) -> dict[int, np.ndarray]:
        """Return class index -> each observation's mean on the link scale, at one draw of the parameters."""
        intercept, coefficient = (
            dict.fromkeys(self.rules, fixed) | dict(zip(self.priors[name], values.get(name, ()), strict=True))
            for name, fixed in UNSCALED.items()
        )
        return {k: intercept[k] + coefficient[k] * prediction for k, prediction in self.linked_predictions.items()}

    def predict_at_prior(self, z_score: float = 0) -> dict[str, np.ndarray]:
        """Return each rule's response-scale predictions, with its parameters `z_score` SDs above their prior means."""
        values = {
            name: np.array([prior.mean + z_score * prior.sd for prior in priors.values()])
            for name, priors in self.priors.items()
        }
        return {self.rules[k]: self.scale.invert_link(mean) for k, mean in self.compute_means(values).items()}

    def validate_classes(self) -> None:
        """Raise a StratmixError for two rules with the same predictions and the same priors."""
        # Rounding absorbs the floating-point error of equivalent expressions; adding 0 turns -0 into 0.
        rounded = {k: (values / self.scale.rounding_sd).round(4) + 0 for k, values in self.linked_predictions.items()}
        require_distinct_classes(
            {
                name: (rounded[k].tobytes(), *(priors.get(k) for priors in self.priors.values()))
                for k, name in self.rules.items()
            }
        )


def check_prediction_units(predict_at_prior: Callable[[float], dict[str, np.ndarray]], responses: np.ndarray) -> None:
    """Raise a StratmixError for a rule whose predictions are far smaller or larger than the `responses`."""
    response_size = np.quantile(np.abs(responses), 0.95)
    by_z_score = [predict_at_prior(z_score) for z_score in (0, -2, 2)]
    for name, predictions in by_z_score[0].items():
        sizes = [np.abs(each[name]) for each in by_z_score]
        # A constant, such as always responding 0, is a strategy in any units.
        is_too_small = np.ptp(predictions) > 0 and UNITS_FACTOR * np.max(sizes) < response_size
        is_too_large = np.quantile(sizes, 0.5, axis=1).min() > UNITS_FACTOR * np.abs(responses).max()
        if is_too_small or is_too_large:
            raise StratmixError(
                f"classes.{name} predicts {predictions.min():.3g} to {predictions.max():.3g}, but the responses "
                f"are {responses.min():.3g} to {responses.max():.3g}, which suggests different units. Rescale "
                "`predict`, for example by 100 for percentages, or set `check_units: false`."
            )


def require_link_domain(dataset: Dataset, scale: JudgmentScale, values: np.ndarray, subject: str) -> None:
    """Raise a StratmixError for the first of the observations' `values` that the link function cannot take."""
    (start, end), tolerance = scale.domain, 1e-6 * scale.resolution
    if len(invalid := np.flatnonzero((values < start - tolerance) | (values > end + tolerance))):
        allowed = f"from {start:g} to {end:g}" if np.isfinite(end) else "of 0 or more"
        raise StratmixError(
            f"Row {dataset.observations['row'][int(invalid[0])]} of the data: {subject} is {values[invalid[0]]:g}, "
            f"but `link: {scale.link}` needs values {allowed}. Correct it, or use `link: identity`."
        )
