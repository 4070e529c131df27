"""The family of judgments from rules with participant-level parameters."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from stratmix.config.families.judgment import JudgmentSpec
from stratmix.config.families.parameters import LAPSE_RATE, NOISE, ParameterPrior, list_names
from stratmix.errors import StratmixError
from stratmix.model.families.base import Components
from stratmix.model.families.judgment.design import require_link_domain
from stratmix.model.families.judgment.family import JudgmentFamily
from stratmix.model.families.judgment.scale import JudgmentScale
from stratmix.model.families.parametric.family import DEFAULT_LAPSE_PRIOR, ParametricFamily
from stratmix.model.families.parametric.trials import ClassFormulas, OptionFormulas, TrialRun
from stratmix.model.parameters import Values
from stratmix.model.transforms import compute_normal_log_density


class ParametricJudgmentFamily(ParametricFamily[JudgmentSpec]):
    """Numbers that are normal around a prediction. The noise SD and the lapse rate are unit parameters too."""

    @cached_property
    def fixed(self) -> JudgmentFamily:
        """The family without parameters, for its response scale and its contaminants."""
        return JudgmentFamily(self.spec, self.dataset, self.reference)

    @property
    def scale(self) -> JudgmentScale:
        return self.fixed.design.scale

    @cached_property
    def resolution(self) -> float | None:
        return self.fixed.resolution

    @property
    def components(self) -> Components:
        return self.fixed.components

    @cached_property
    def built_in_parameters(self) -> dict[str, dict[str, ParameterPrior]]:
        noise = {NOISE: ParameterPrior(median=self.fixed.noise_scale / 2, sd=1.5, link="log")}
        lapses = {LAPSE_RATE: DEFAULT_LAPSE_PRIOR}
        return {name: noise | lapses if self.spec.has_lapses(name) else noise for name in self.classes}

    @cached_property
    def formulas(self) -> dict[int, ClassFormulas]:
        formulas = {}
        for class_index, (name, definition) in enumerate(self.spec.classes.items()):
            key, text = f"classes.{name}.predict", str(definition.predict)
            if found := [each for each in list_names([text]) if each in self.response_columns]:
                raise StratmixError(f"{key}: '{found[0]}' is the response, so a prediction cannot use it.")
            formula = self.compile_text(key, text, self.list_symbols(name))
            formulas[class_index] = ClassFormulas(OptionFormulas(key, [formula]))
        return formulas

    @cached_property
    def _observed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each observation's link-scale response or censoring point, its censored side, and its lapse density."""
        scale, side = self.scale, self.scale.find_censored(self.responses)
        linked = np.choose(side + 1, [scale.thresholds[0], scale.apply_link(self.responses), scale.thresholds[1]])
        return linked, side, scale.compute_lapse_density(self.responses)

    @np.errstate(all="ignore")
    def compute_log_likelihood(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> np.ndarray:
        (response, side, lapse_density), run = self._observed, self.create_run(class_index, linked)
        sd, lapse_rate = np.hypot(run.parameters[NOISE], self.scale.rounding_sd), run.parameters.get(LAPSE_RATE)
        total, log_sd = np.zeros(sd.shape), np.log(sd)
        for rows, is_present, prediction in self.replay_trials(run, units):
            z_score = (response[rows, None] - self.scale.apply_link(prediction[0])) / sd
            log_density = compute_normal_log_density(z_score) - log_sd
            if (is_censored := side[rows] != 0).any():
                log_density[is_censored] = log_ndtr(-side[rows][is_censored, None] * z_score[is_censored])
            if lapse_rate is not None:
                log_density = np.log((1 - lapse_rate) * np.exp(log_density) + lapse_rate * lapse_density[rows, None])
            total += np.where(is_present[:, None], log_density, 0)
        return total

    @np.errstate(all="ignore")
    def _collect_predictions(self, run: TrialRun, units: np.ndarray) -> np.ndarray:
        predictions = np.full((len(self.responses), run.parameters[NOISE].shape[1]), np.nan)
        for rows, _, prediction in self.replay_trials(run, units):
            predictions[rows] = prediction[0]
        return predictions

    def compute_predictions(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> np.ndarray:
        """Return (observations, draws) predictions on the response scale; NaN for other units' observations."""
        return self._collect_predictions(self.create_run(class_index, linked), units)

    def predict_at_prior(self, z_score: float = 0) -> dict[str, np.ndarray]:
        """Return each rule's predictions, with its parameters `z_score` prior SDs above their medians."""
        linked = np.tile(self.population.prior_mean + z_score * self.population.prior_sd, (self.unit_count, 1, 1))
        return {
            self.classes[k]: self.compute_predictions(k, np.arange(self.unit_count), linked[..., own])[:, 0]
            for k, own in self.population.class_parameters.items()
        }

    def predict_trials(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> dict[str, np.ndarray]:
        if class_index not in self.formulas:
            return {}
        return {"prediction": self.compute_predictions(class_index, units, linked).mean(axis=1)}

    def simulate_replicates(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> Iterator[np.ndarray]:
        unit, by_column = self.dataset.observation_unit, self.population.sample_units(values, rng, classes.shape[:1])
        mean, noise, lapse_rate = np.zeros((3, len(unit), len(classes)))
        for class_index in self.formulas:
            linked = self.population.select_class(class_index, by_column)
            run = self.create_simulation_run(class_index, linked, (classes == class_index).T, values)
            predictions = self._collect_predictions(run, np.arange(self.unit_count))
            is_member, is_defined = classes.T[unit] == class_index, np.isfinite(predictions)
            own_lapse_rate = run.parameters[LAPSE_RATE][unit] if LAPSE_RATE in run.parameters else 0
            np.copyto(mean, self.scale.apply_link(predictions), where=is_member & is_defined)
            np.copyto(noise, run.parameters[NOISE][unit], where=is_member)
            np.copyto(lapse_rate, np.where(is_defined, own_lapse_rate, 1), where=is_member)
        if step is None:
            noise = np.hypot(noise, self.scale.rounding_sd)
        for latent, rate, own_classes in zip(rng.normal(mean, noise).T, lapse_rate.T, classes, strict=True):
            yield self.fixed.record_responses(latent, rate, own_classes[unit] == len(self.classes), rng, step)

    def validate_data(self) -> None:
        require_link_domain(self.dataset, self.scale, self.responses, "the response")
        super().validate_data()
        for name, predictions in self.predict_at_prior().items():
            require_link_domain(self.dataset, self.scale, predictions, f"the prediction of classes.{name}")
