"""The response family of `kind: estimate`."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from stratmix.config.analysis import FigureSettings
from stratmix.config.families.estimate import EstimateClass, EstimateSpec
from stratmix.config.priors import NoisePrior
from stratmix.errors import StratmixError
from stratmix.model.families.base import LOG_ZERO, Components, ResponseFamily
from stratmix.model.families.estimate.heaps import HEAP_PRIOR_MEAN, find_heaps
from stratmix.model.families.resolution import round_to_step
from stratmix.model.parameters import ZERO_INDEX, Exponential, Parameter, RandomEffect, Uniform, ValueIndex, Values


class EstimateFamily(ResponseFamily[EstimateSpec]):
    """A class is a truncated normal or a spike."""

    has_local_modes = True

    @cached_property
    def step(self) -> float:
        assert self.resolution
        return self.resolution

    @cached_property
    def normals(self) -> dict[str, EstimateClass]:
        return {name: shape for name, shape in self.spec.classes.items() if shape.spike is None}

    @cached_property
    def spikes(self) -> dict[str, float]:
        return {name: shape.spike for name, shape in self.spec.classes.items() if shape.spike is not None}

    def _is_at(self, value: Any, responses: Any) -> np.ndarray:
        return np.abs(np.subtract(responses, value)) <= self.step * (0.5 + 1e-9)

    @cached_property
    def midpoint(self) -> float | None:
        """The response that contaminants give exactly, unless a spike is there."""
        midpoint = float(np.mean(self.spec.bounds))
        has_spike = self._is_at(midpoint, list(self.spikes.values())).any()
        return midpoint if self.spec.has_contaminant and not has_spike else None

    @cached_property
    def heaps(self) -> np.ndarray:
        """The heavily tied responses that neither a spike nor the contaminant class explains."""
        if not self.spec.resolve_robust_part(self.spec.heaping):
            return np.empty(0)
        explained = [*self.spikes.values(), *([] if self.midpoint is None else [self.midpoint])]
        responses = self.reference.observations["response"].to_numpy()
        return find_heaps(responses[~self._is_at(explained, responses[:, None]).any(axis=1)], self.step)

    @cached_property
    def shift_scales(self) -> dict[str, float]:
        """Each class whose mean differs between conditions -> the prior mean of that SD."""
        scales = {}
        for name, shape in self.normals.items():
            default = np.ptp(shape.between) / 10 if shape.between and self.spec.robust else 0
            scales[name] = default if shape.across_conditions is None else shape.across_conditions
        return {name: scale for name, scale in scales.items() if scale and len(self.dataset.conditions) > 1}

    @cached_property
    def parameters(self) -> list[Parameter]:
        means = {name: shape.between for name, shape in self.normals.items() if shape.between}
        own_noise = {name: shape.noise.between for name, shape in self.normals.items() if shape.noise}
        shifted = {"shift_class": list(self.shift_scales)}
        by_condition = shifted | {"condition": self.dataset.conditions}
        locations = [list(means).index(name) if name in means else -1 for name in self.shift_scales]
        shift_prior = RandomEffect("across_conditions", "class_mean", locations)
        heaps = {"heap": [f"{value:g}" for value in self.heaps]}
        parameters = [
            Parameter(
                "class_mean",
                Uniform(*np.reshape([*means.values()], (-1, 2)).T),
                {"normal_class": [*means]},
                is_location=True,
            ),
            Parameter(
                "class_noise", Uniform(*np.reshape([*own_noise.values()], (-1, 2)).T), {"noise_class": [*own_noise]}
            ),
            Parameter("across_conditions", Exponential([*self.shift_scales.values()]), shifted, simulation_default=0),
            Parameter("condition_shift", shift_prior, by_condition, is_reported=False, simulation_default=0),
            Parameter("mean", None, by_condition),
            Parameter("mean_response", None, {"response_class": list(self.normals)}),
            Parameter("heap_log_preference", Exponential(HEAP_PRIOR_MEAN), heaps, simulation_default=0),
        ]
        if self.spec.noise and len(own_noise) < len(self.normals):
            parameters.insert(1, Parameter("noise", Uniform(*self.spec.noise.between)))
        if self.midpoint is not None:
            parameters.append(Parameter("midpoint_share", Uniform(0, 1), simulation_default=0))
        return parameters

    def _select_class(self, arrays: Values, name: str, label: str, default: Any) -> Any:
        """Return the element or row of class `label` in the parameter `name`, or `default` if it has none."""
        parameter = next(parameter for parameter in self.parameters if parameter.name == name)
        labels = next(iter(parameter.dims.values()))
        if label not in labels or name not in arrays:
            return default
        return np.take(arrays[name], labels.index(label), axis=-len(parameter.dims))

    def compute_moments(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return the location and the noise before truncation, as (..., classes, conditions). A spike has no noise."""
        size = np.shape(values["noise"]) if "noise" in values else values["class_noise"].shape[:-1]
        location, noise = np.zeros((2, *size, len(self.classes), len(self.dataset.conditions)))
        for k, (name, shape) in enumerate(self.spec.classes.items()):
            centre = self._select_class(values, "class_mean", name, shape.mean or shape.spike or 0)
            location[..., k, :] = np.expand_dims(centre, -1) + self._select_class(values, "condition_shift", name, 0)
            if shape.spike is None:
                noise[..., k, :] = np.expand_dims(
                    self._select_class(values, "class_noise", name, values.get("noise")), -1
                )
        return location, noise

    def derive_values(self, values: Values) -> Values:
        location, noise = self.compute_moments(values)
        scale = np.sqrt(noise**2 + self.step**2 / 12)
        low, high = ((end - location) / scale for end in self.spec.bounds)
        mass = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
        shift = (np.exp(-0.5 * low**2) - np.exp(-0.5 * high**2)) / (np.sqrt(2 * np.pi) * np.maximum(mass, 1e-300))
        mean = (location + scale * shift).clip(*self.spec.bounds).mean(axis=-1)
        derived = {"mean_response": mean[..., [self.classes.index(name) for name in self.normals]]}
        if self.shift_scales:
            derived["mean"] = location[..., [self.classes.index(name) for name in self.shift_scales], :]
        return derived

    @cached_property
    def components(self) -> Components:
        """Sorted by class and condition, with the normal classes first."""
        order = [self.classes.index(name) for name in (*self.normals, *self.spikes)]
        if self.spec.has_contaminant:
            order.append(len(self.classes))
        unit = np.tile(np.argsort(self.dataset.unit_condition, kind="stable"), len(order))
        class_index, log_offset = np.repeat(order, self.unit_count), np.zeros(len(unit))
        for name, spike in self.spikes.items():
            own = class_index == self.classes.index(name)
            log_offset[own] = np.where(self._is_at(spike, self.responses[unit[own]]), -np.log(self.step), LOG_ZERO)
        return Components(unit, class_index, log_offset)

    def get_unit_signatures(self) -> np.ndarray:
        return self.responses[:, None]

    def build_stan_data(self, selected: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        unit, class_index = self.components.unit[selected], self.components.class_index[selected]
        condition, response = self.dataset.unit_condition[unit], self.responses[unit]
        normal_count = np.searchsorted(selected, len(self.normals) * self.unit_count)
        block = class_index * len(self.dataset.conditions) + (condition if self.shift_scales else 0)
        start = np.flatnonzero(np.diff(block[:normal_count], prepend=-1))
        names, no_shift = [self.classes[k] for k in class_index[start]], np.full(condition.max() + 1, ZERO_INDEX)
        shifts = (self._select_class(index, "condition_shift", name, no_shift) for name in names)
        heap_index = index.get("heap_log_preference", np.empty(0, int))
        contaminants = np.flatnonzero(class_index == len(self.classes))
        midpoint = np.inf if self.midpoint is None else self.midpoint
        on_heap = np.column_stack([self._is_at(self.heaps, response[:, None]), np.full(len(response), True)])
        return {
            "n_blocks": len(start),
            "block_start": np.append(start, normal_count) + 1,
            "fixed_mean": [self.normals[name].mean or 0 for name in names],
            "mean_index": [self._select_class(index, "class_mean", name, ZERO_INDEX) for name in names],
            "shift_index": [shift[g] for shift, g in zip(shifts, condition[start], strict=True)],
            "noise_index": [self._select_class(index, "class_noise", name, index.get("noise")) for name in names],
            "response": response,
            "response_heap_index": np.append(heap_index, ZERO_INDEX)[on_heap.argmax(axis=1)],
            "n_heaps": len(self.heaps),
            "heap_value": self.heaps,
            "heap_index": heap_index,
            "n_contaminants": len(contaminants),
            "contaminant_component": contaminants + 1,
            "midpoint_density": self._is_at(midpoint, response[contaminants]) / self.step,
            "midpoint_index": index.get("midpoint_share", ZERO_INDEX),
            "bounds": self.spec.bounds,
            "resolution": self.step,
        }

    def simulate_responses(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> np.ndarray:
        is_contaminant, bounds = classes == len(self.classes), self.spec.bounds
        own = np.where(is_contaminant, 0, classes), self.dataset.unit_condition
        location, noise = (array[own] for array in self.compute_moments(values))
        scale = np.sqrt(noise**2 + self.step**2 / 12) if step is None else noise + 1e-12 * self.step
        # Reflecting a location below the scale keeps both probabilities in the lower tail, where they are accurate.
        sign = np.where(location < np.mean(bounds), -1, 1)
        low, high = np.sort([ndtr(sign * (end - location) / scale) for end in bounds], axis=0)
        responses = location + sign * scale * ndtri(np.maximum(rng.uniform(low, high), 1e-300))
        exact = np.full(self.unit_count, np.nan)
        if len(self.heaps) and "heap_log_preference" in values:
            density = np.exp(-0.5 * ((self.heaps[:, None] - location) / scale) ** 2) / (scale * np.sqrt(2 * np.pi))
            mass = np.vstack([np.expm1(values["heap_log_preference"])[:, None] * density * self.step, high - low])
            chosen = (mass.cumsum(axis=0)[:-1] < rng.random(self.unit_count) * mass.sum(axis=0)).sum(axis=0)
            exact = np.append(self.heaps, np.nan)[chosen]
        exact = np.where(np.isin(self.classes, list(self.spikes))[own[0]], location, exact)
        responses[is_contaminant] = rng.uniform(*bounds, is_contaminant.sum())
        is_midpoint = rng.random(is_contaminant.sum()) < values.get("midpoint_share", 0)
        exact[is_contaminant] = np.where(is_midpoint, np.mean(bounds), np.nan)
        if step is None:
            exact += rng.uniform(-0.5, 0.5, self.unit_count) * self.step
        else:
            responses = round_to_step(responses, np.ravel(step))
        return np.where(np.isnan(exact), responses, exact).clip(*bounds)

    def build_one_class_spec(self) -> EstimateSpec | None:
        if len(self.classes) == 1:
            return None
        span = float(np.ptp(self.spec.bounds))
        shape = EstimateClass(
            between=self.spec.bounds, noise=NoisePrior(between=(0, span)), across_conditions=span / 10
        )
        changes = {"classes": {"all": shape}, "contaminant": self.spec.has_contaminant, "figures": FigureSettings()}
        if self.spikes:  # Heaps or the midpoint would stand in for the spike classes.
            changes |= {"heaping": False, "contaminant": False}
        return self.spec.model_copy(
            update=changes | {"groups": {}, "contrasts": [], "baseline": None, "membership": None}
        )

    def validate_data(self) -> None:
        values, counts = np.unique(self.reference.observations["response"].to_numpy(), return_counts=True)
        commonest = ", ".join(f"{values[i]:g} ({counts[i]})" for i in np.argsort(-counts, kind="stable")[:6])
        for name, spike in self.spikes.items():
            if not self._is_at(spike, values).any():
                raise StratmixError(
                    f"classes.{name}: nobody answered {spike:g}, to within half of the resolution "
                    f"{self.step:g}. The commonest responses, with their counts, are {commonest}."
                )
