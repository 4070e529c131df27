"""The response family of `kind: judgment`."""

from functools import cached_property
from typing import Any

import numpy as np

from stratmix.config.families.judgment import JudgmentSpec
from stratmix.errors import StratmixError
from stratmix.model.families.base import LOG_ZERO, Components, ResponseFamily, UnitLocations
from stratmix.model.families.judgment.design import JudgmentDesign, require_link_domain
from stratmix.model.families.judgment.lines import fit_unit_lines
from stratmix.model.families.judgment.residuals import Residuals, ResidualTable, build_residual_table
from stratmix.model.families.judgment.scale import JudgmentScale, UnboundedJudgmentScale
from stratmix.model.families.noise import choose_node_count, sample_noise
from stratmix.model.families.resolution import round_to_step
from stratmix.model.families.trials import (
    Splits,
    SwitchSimulator,
    build_csr_data,
    list_splits,
)
from stratmix.model.families.unbounded import UnboundedScale, drop_outliers, get_responses
from stratmix.model.parameters import (
    ZERO_INDEX,
    Exponential,
    HalfNormal,
    Normal,
    Parameter,
    Uniform,
    ValueIndex,
    Values,
)


class JudgmentFamily(ResponseFamily[JudgmentSpec]):
    """Numbers that are normal around a rule's prediction, with a noise SD for each unit, except for lapses."""

    @cached_property
    def design(self) -> JudgmentDesign:
        spec, observed = self.spec, self.reference.observations["response"].to_numpy()
        low, high = spec.bounds or (float(observed.min()), float(observed.max()))
        assert self.resolution
        if high - low <= self.resolution:
            raise StratmixError(
                f"The response scale runs from {low:g} to {high:g} in steps of {self.resolution:g}, which is too few "
                "values for judgments. Give `bounds` and `resolution`, or use `kind: choice`."
            )
        if unbounded := self.unbounded_scale:
            is_censored = bool(np.isfinite(unbounded.censoring.thresholds).any())
            scale: JudgmentScale = UnboundedJudgmentScale(
                spec.link, unbounded.low, unbounded.high, self.resolution, is_censored, unbounded
            )
        else:
            scale = JudgmentScale(spec.link, low, high, self.resolution, spec.resolve_robust_part(spec.censoring))
        return JudgmentDesign(spec, self.dataset, scale)

    @cached_property
    def unbounded_scale(self) -> UnboundedScale | None:
        """None if the scale has ends."""
        spec = self.spec
        if spec.bounds or spec.extremes_as_bounds:
            return None
        assert self.resolution
        allows_censoring, minimum = spec.resolve_robust_part(spec.censoring), 0 if spec.link == "log" else -np.inf
        return UnboundedScale.from_dataset(self.reference, self.resolution, allows_censoring, minimum)

    def _select_resolution_sample(self) -> np.ndarray:
        responses, participant = get_responses(self.reference)
        return responses if self.spec.bounds or self.spec.extremes_as_bounds else drop_outliers(responses, participant)

    @cached_property
    def switch_simulator(self) -> SwitchSimulator:
        return SwitchSimulator(self.spec, self.dataset)

    @property
    def noise_scale(self) -> float:
        return self.spec.scale or float(np.ptp(self.design.scale.limits)) / 5

    @cached_property
    def parameters(self) -> list[Parameter]:
        scaling = [
            Parameter(
                name,
                Normal([prior.mean for prior in priors.values()], [prior.sd for prior in priors.values()]),
                {f"{name}_class": [self.classes[class_index] for class_index in priors]},
            )
            for name, priors in self.design.priors.items()
        ]
        noise = [
            Parameter("noise_mean", HalfNormal(self.noise_scale)),
            Parameter("noise_sd", Exponential(self.noise_scale)),
        ]
        return [*scaling, *noise, Parameter("lapse_rate", Uniform(*self.spec.lapse.between), simulation_default=0)]

    def choose_node_count(self, values: Values | None) -> int:
        max_trial_count = int(np.bincount(self.dataset.observation_unit).max())
        return choose_node_count(values, self.design.scale.rounding_sd, max_trial_count)

    def estimate_unit_locations(self) -> list[UnitLocations]:
        design, scale, locations = self.design, self.design.scale, []
        intercepts, coefficients = (list(design.priors[name]) for name in ("intercept", "coefficient"))
        for k in (k for k in intercepts if k in coefficients):
            intercept, slope, residual = fit_unit_lines(
                self.dataset.observation_unit,
                design.linked_predictions[k],
                scale.apply_link(self.responses),
                scale.rounding_sd,
            )
            values = {("intercept", intercepts.index(k)): intercept, ("coefficient", coefficients.index(k)): slope}
            locations.append(UnitLocations(k, values, residual))
        return locations

    @cached_property
    def _class_splits(self) -> list[Splits]:
        class_count = len(self.classes) + self.spec.has_contaminant
        return [list_splits(self.dataset, class_index in self.spec.switches) for class_index in range(class_count)]

    @cached_property
    def components(self) -> Components:
        scale, unit = self.design.scale, self.dataset.observation_unit
        log_jacobian = np.bincount(unit, scale.compute_log_jacobian(self.responses))
        log_offsets = [splits.log_prior + log_jacobian[splits.unit] for splits in self._class_splits]
        if self.spec.has_contaminant:
            with np.errstate(divide="ignore"):
                log_density = np.log(scale.compute_contaminant_density(self.responses))
            log_offsets[-1] = np.maximum(np.bincount(unit, log_density), LOG_ZERO)
        return Components(
            unit=np.concatenate([splits.unit for splits in self._class_splits]),
            class_index=np.repeat(np.arange(len(log_offsets)), list(map(len, log_offsets))),
            log_offset=np.concatenate(log_offsets),
            change_time=np.concatenate([splits.time for splits in self._class_splits]),
        )

    @cached_property
    def _residual_table(self) -> ResidualTable:
        design, scale = self.design, self.design.scale
        side, lapse_density = scale.find_censored(self.responses), scale.compute_lapse_density(self.responses)
        linked = np.choose(side + 1, [scale.thresholds[0], scale.apply_link(self.responses), scale.thresholds[1]])
        by_class = {}
        for class_index, prediction in design.linked_predictions.items():
            has_coefficient = class_index in design.priors["coefficient"]
            is_scaled = has_coefficient or class_index in design.priors["intercept"]
            offset = linked if has_coefficient else linked - prediction
            by_class[class_index] = Residuals(
                offset=offset if is_scaled else np.where(side, offset, np.abs(offset)),
                prediction=prediction if has_coefficient else np.zeros(len(side)),
                scaled_class=np.full(len(side), class_index if is_scaled else -1, np.int8),
                side=side,
                lapse_density=lapse_density,
            )
        return build_residual_table(by_class, scale.rounding_sd)

    def build_stan_data(self, selected: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        from scipy import sparse

        table, blocks, is_increment = self._residual_table, [], np.zeros(len(selected), int)
        class_index = self.components.class_index
        for k, splits in enumerate(self._class_splits[: len(self.classes)]):
            is_in_class = class_index[selected] == k
            chosen = splits.select(selected[is_in_class] - np.searchsorted(class_index, k))
            block, is_increment[is_in_class] = table.count_residuals(chosen, *self.spec.switches.get(k, (k, k)))
            blocks.append(block)
        weights = sparse.vstack(blocks, format="csr")
        weights.resize(len(selected), weights.shape[1])  # Contaminants come last, and have no entries.
        used = np.unique(weights.indices)
        used = used[np.argsort(table.residuals.side[used] != 0, kind="stable")]
        residuals = table.residuals.select(used)
        scaling_index = {}
        for name, priors in self.design.priors.items():
            by_class = np.full(len(self.classes) + 1, ZERO_INDEX)
            by_class[list(priors)] = index.get(name, [])
            scaling_index[f"{name}_index"] = by_class[residuals.scaled_class]
        return {
            **build_csr_data(weights[:, used]),
            **scaling_index,
            **{f"{name}_index": int(index[name]) for name in ("noise_mean", "noise_sd", "lapse_rate")},
            "is_increment": is_increment,
            "n_residuals": len(used),
            "n_censored": np.count_nonzero(residuals.side),
            "residual_offset": residuals.offset,
            "prediction": residuals.prediction,
            "censored_side": residuals.side[residuals.side != 0],
            "lapse_density": residuals.lapse_density,
            "rounding_sd": self.design.scale.rounding_sd,
        }

    def simulate_responses(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> np.ndarray:
        scale, unit = self.design.scale, self.dataset.observation_unit
        active = self.switch_simulator.sample_active_classes(classes, rng)
        mean = np.zeros(len(unit))
        for class_index, class_mean in self.design.compute_means(values).items():
            np.copyto(mean, class_mean, where=active == class_index)
        noise = sample_noise(float(values["noise_mean"]), float(values["noise_sd"]), self.unit_count, rng)
        if step is None:
            noise = np.hypot(noise, scale.rounding_sd)
        latent = mean + noise[unit] * rng.standard_normal(len(unit))
        return self.record_responses(latent, values["lapse_rate"], active == len(self.classes), rng, step)

    def record_responses(
        self,
        latent: np.ndarray,
        lapse_rate: np.ndarray,
        is_contaminant: np.ndarray,
        rng: np.random.Generator,
        step: np.ndarray | float | None,
    ) -> np.ndarray:
        """Return the responses for each observation's link-scale `latent` one, after lapses, rounding and censoring."""
        scale, unit = self.design.scale, self.dataset.observation_unit
        responses, is_lapse = scale.invert_link(latent), rng.random(len(unit)) < lapse_rate
        responses[is_lapse] = scale.sample_lapses(int(is_lapse.sum()), rng)
        responses[is_contaminant] = scale.sample_contaminants(int(is_contaminant.sum()), rng)
        if step is not None:
            responses = round_to_step(responses, np.broadcast_to(step, self.unit_count)[unit])
        if self.unbounded_scale:
            return self.unbounded_scale.censoring.censor_responses(responses, rng)
        if step is None:
            return np.choose(scale.find_censored(responses) + 1, [scale.low, responses, scale.high])
        return responses.clip(scale.low, scale.high) if scale.censoring or self.spec.bounds else responses

    def validate_data(self) -> None:
        require_link_domain(self.dataset, self.design.scale, self.responses, "the response")
        _ = self.design.linked_predictions  # Raises for a prediction outside the link's domain.
        if self.dataset is self.reference:
            self.design.validate_classes()
