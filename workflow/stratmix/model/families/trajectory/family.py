"""The trajectory family: its parameters, Stan data and simulator."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from stratmix.config.families.trajectory import TrajectorySpec
from stratmix.errors import StratmixError
from stratmix.model.families.base import Components, ResponseFamily
from stratmix.model.families.censoring import Censoring
from stratmix.model.families.noise import choose_node_count, sample_noise
from stratmix.model.families.resolution import round_to_step
from stratmix.model.families.trajectory import settings, validation
from stratmix.model.families.trajectory.blocks import BlockLayout
from stratmix.model.families.trajectory.paths import Paths, build_paths, centre_rows
from stratmix.model.families.unbounded import UnboundedScale, drop_outliers, get_responses
from stratmix.model.parameters import ZERO_INDEX, Parameter, ValueIndex, Values


class TrajectoryFamily(ResponseFamily[TrajectorySpec]):
    """A class is a line, a curve, or a change from one of those to another at an unknown time."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        return settings.list_parameters(self.spec, self.dataset)

    @cached_property
    def paths(self) -> Paths:
        return build_paths(self.spec, self.dataset, self.reference)

    @cached_property
    def unbounded_scale(self) -> UnboundedScale | None:
        """None if the scale has ends, or if no part of the model depends on the scale."""
        spec = self.spec
        allows_censoring = spec.resolve_robust_part(spec.censoring)
        if spec.bounds or spec.extremes_as_bounds or not (allows_censoring or spec.has_contaminant):
            return None
        return UnboundedScale.from_dataset(self.reference, self.step, allows_censoring)

    def _select_resolution_sample(self) -> np.ndarray:
        responses, participant = get_responses(self.reference)
        if self.spec.bounds or self.spec.extremes_as_bounds or not self.spec.robust:
            return responses
        return drop_outliers(responses, participant)

    @cached_property
    def scale_ends(self) -> tuple[float, float]:
        """`bounds`, or else the smallest and largest fitted response. Unused with an `unbounded_scale`."""
        responses = self.reference.observations["response"].to_numpy()
        return self.spec.bounds or (responses.min(), responses.max())

    @cached_property
    def step(self) -> float:
        assert self.resolution
        return self.resolution

    @cached_property
    def censoring(self) -> Censoring:
        if self.unbounded_scale:
            return self.unbounded_scale.censoring
        is_censored = self.spec.resolve_robust_part(self.spec.censoring) and np.ptp(self.scale_ends) > self.step
        return Censoring(self.step, *self.scale_ends) if is_censored else Censoring(self.step)

    @cached_property
    def time_step(self) -> float:
        """The median time between one response and the next."""
        lags = self.reference.observations.select(pl.col("time").diff().over("unit", "item").median())
        return lags.item() or 1.0

    @cached_property
    def _unit_cells(self) -> dict[str, np.ndarray]:
        """The name of each random effect between units -> each unit's study or condition."""
        cells, names = {}, {parameter.name for parameter in self.parameters if parameter.size}
        if "shift" in names:
            cells["shift"] = self.dataset.participants["study"].to_numpy()[self.dataset.unit_participant]
        if "condition_shift" in names:
            cells["condition_shift"] = self.dataset.unit_condition
        return cells

    def _expand_classes(self, name: str, array: Any, fill: float) -> np.ndarray:
        """Return a parameter's `array` with a row for every class, and a last row for `NO_CLASS`."""
        parameter = next(parameter for parameter in self.parameters if parameter.name == name)
        expanded = np.full((len(self.classes) + 1, *parameter.shape[1:]), fill)
        if parameter.size and array is not None:
            expanded[[self.classes.index(label) for label in next(iter(parameter.dims.values()))]] = array
        return expanded

    def compute_coefficients(self, values: Values) -> np.ndarray:
        """Return (units, classes + 1) coefficients, including the shifts of each unit's study and condition."""
        coefficients = np.tile(np.append(values["coefficient"], 0), (self.unit_count, 1))
        for name, cell in self._unit_cells.items():
            coefficients += self._expand_classes(name, values.get(name), 0.0).T[cell]
        return coefficients

    @cached_property
    def _layout(self) -> BlockLayout:
        side = self.paths.pad(self.censoring.find_sides(self.responses))
        return BlockLayout(self.paths, np.column_stack([np.zeros(len(side)), *self._unit_cells.values()]), side)

    @cached_property
    def components(self) -> Components:
        paths, (unit, path) = self.paths, self._layout.components
        pattern = paths.pattern[unit]
        log_weight = np.bincount(self.dataset.observation_unit, self.censoring.compute_log_weights(self.responses))
        columns = [
            unit,
            paths.class_index[path],
            np.log(paths.probability[pattern, path]) + log_weight[unit],
            paths.change_time[pattern, path],
        ]
        if self.spec.has_contaminant:
            log_density = self._compute_contaminant_log_density()
            extra = np.broadcast_arrays(np.arange(self.unit_count), len(self.classes), log_density, np.nan)
            columns = [np.concatenate(pair) for pair in zip(columns, extra, strict=True)]
        return Components(*columns)

    def choose_node_count(self, values: Values | None) -> int:
        return choose_node_count(values, self.step / np.sqrt(12), self.paths.is_observed.shape[1])

    def _compute_contaminant_log_density(self) -> np.ndarray:
        """Return the log density of each unit's responses."""
        if scale := self.unbounded_scale:
            return np.bincount(self.dataset.observation_unit, np.log(scale.compute_contaminant_density(self.responses)))
        return -self.paths.is_observed.sum(axis=1) * np.log(np.ptp(self.scale_ends) + self.step)

    def _sample_contaminants(self, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        if self.unbounded_scale:
            return self.unbounded_scale.contaminant.sample_values(size, rng)
        low, high = self.scale_ends
        if low == high:
            raise StratmixError("Simulated contaminants are uniform on the response scale. Give `bounds`.")
        return rng.uniform(low - self.step / 2, high + self.step / 2, size)

    def build_stan_data(self, selected: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        low, high = self.censoring.thresholds
        response = self.paths.pad(np.choose(self.censoring.find_sides(self.responses) + 1, [low, self.responses, high]))
        selected = selected[selected < len(self._layout.components[0])]
        data, unit, path = self._layout.build_stan_data(selected, response, self.time_step)
        classes = self.paths.coefficient_class[path]

        def expand_index(name: str) -> np.ndarray:
            return self._expand_classes(name, index.get(name), ZERO_INDEX)

        for key, name in (("study_shift_index", "shift"), ("condition_shift_index", "condition_shift")):
            cell = self._unit_cells.get(name)
            data[key] = (
                np.full_like(classes, ZERO_INDEX) if cell is None else expand_index(name)[classes, cell[unit, None]]
            )
        scalars = ("intercept_mean", "intercept_sd", "noise_mean", "noise_sd", "autocorrelation")
        return data | {
            **{f"{name}_index": index.get(name, ZERO_INDEX) for name in scalars},
            "coefficient_index": expand_index("coefficient")[classes],
            "random_effect_sd_index": expand_index("across_participants")[classes[:, :2]],
            "resolution": self.step,
        }

    def simulate_uncensored(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, is_rounded: bool
    ) -> np.ndarray:
        """Return (units, length) responses of units in configured `classes`, before censoring and rounding."""
        paths, units = self.paths, np.arange(self.unit_count)
        probability = paths.probability[paths.pattern] * (paths.class_index == classes[:, None])
        path = (probability.cumsum(axis=1) > rng.random((self.unit_count, 1)) * (1 - 1e-9)).argmax(axis=1)
        owners = paths.coefficient_class[path]
        coefficients = self.compute_coefficients(values)[units[:, None], owners]
        effect_sd = self._expand_classes("across_participants", values.get("across_participants"), 0.0)
        coefficients[:, :2] += rng.normal(0, effect_sd[owners[:, :2]])
        intercept = rng.normal(values["intercept_mean"], values["intercept_sd"], self.unit_count)
        noise = sample_noise(float(values["noise_mean"]), float(values["noise_sd"]), self.unit_count, rng)
        if not is_rounded:
            noise = np.sqrt(noise**2 + self.step**2 / 12)
        residual = rng.standard_normal(paths.is_observed.shape)
        if autocorrelation := float(values.get("autocorrelation", 0)):
            lag = np.abs(np.diff(paths.time)) / self.time_step
            correlation = (autocorrelation**lag * (np.diff(paths.item) == 0))[paths.pattern]
            for t, phi in enumerate(correlation.T, start=1):
                residual[:, t] = phi * residual[:, t - 1] + np.sqrt(1 - phi**2) * residual[:, t]
        return intercept[:, None] + paths.evaluate(path, coefficients) + noise[:, None] * residual

    def simulate_responses(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> np.ndarray:
        is_contaminant = classes == len(self.classes)
        responses = self.simulate_uncensored(values, np.where(is_contaminant, 0, classes), rng, step is not None)
        if is_contaminant.any():
            responses[is_contaminant] = self._sample_contaminants((is_contaminant.sum(), responses.shape[1]), rng)
        if step is not None:
            responses = round_to_step(responses, np.reshape(step, (-1, 1)))
        return self.censoring.censor_responses(responses[self.paths.is_observed], rng)

    def compute_residuals(self, coefficients: np.ndarray, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each unit's intercept, and its (units, length) residuals, under the path that fits it best."""
        paths, padded = self.paths, self.paths.pad(responses)
        best, smallest = np.zeros(self.unit_count, int), np.full(self.unit_count, np.inf)
        counts = paths.is_observed.sum(axis=1)
        for path, owners in enumerate(paths.coefficient_class):
            residual = padded - paths.evaluate(path, coefficients[:, owners])
            squares = np.vecdot(residual, residual) - np.einsum("ut->u", residual) ** 2 / counts
            is_better = (squares < smallest) & (paths.probability[paths.pattern, path] > 0)
            best[is_better], smallest[is_better] = path, squares[is_better]
        fitted = paths.evaluate(best, np.take_along_axis(coefficients, paths.coefficient_class[best], 1))
        return centre_rows(padded - fitted, paths.is_observed)

    def build_one_class_spec(self) -> TrajectorySpec | None:
        return settings.build_one_class_spec(self.spec) if len(self.classes) > 1 else None

    def validate_data(self) -> None:
        validation.validate_times(self)
