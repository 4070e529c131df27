"""The response family of `kind: choice`."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from stratmix.config.families.choice import ChoiceSpec
from stratmix.data.dataset import Dataset
from stratmix.model.families.base import ChangePoints, Components, ResponseFamily
from stratmix.model.families.choice.counts import ClassCounts, count_trials
from stratmix.model.families.choice.design import ChoiceDesign
from stratmix.model.families.choice.error_rates import SharedErrorRates
from stratmix.model.families.choice.integrals import integrate_error_rates
from stratmix.model.families.trials import (
    SwitchSimulator,
    build_csr_data,
)
from stratmix.model.membership.base import sample_categorical
from stratmix.model.parameters import Parameter, ValueIndex, Values


class ChoiceFamily(ResponseFamily[ChoiceSpec]):
    """Choices that follow a prediction, except for errors. `responses` are (observations, options) counts.

    With an error rate for each participant, the likelihood has no population parameter. It is computed once, into
    `log_offset`. Otherwise Stan multiplies the counts of followed and unfollowed trials by the log rates.
    """

    simulation_settings = ("error_rate",)

    def __init__(self, spec: ChoiceSpec, dataset: Dataset, reference: Dataset | None = None) -> None:
        super().__init__(spec, dataset, reference)
        self.switch_simulator = SwitchSimulator(spec, dataset)
        self.design = ChoiceDesign(spec, dataset, self.reference)
        self.shared_rates = SharedErrorRates(self.design)
        self.is_by_participant = spec.error.by == "participant"

    @property
    def parameters(self) -> list[Parameter]:
        return [] if self.is_by_participant else self.shared_rates.parameters

    def derive_values(self, values: Values) -> Values:
        return {} if self.is_by_participant else self.shared_rates.derive_values(values)

    @cached_property
    def responses(self) -> np.ndarray:
        return self.design.encode_responses()

    def build_dataset(self, responses: np.ndarray) -> Dataset:
        row, option = responses.nonzero()
        observations = self.dataset.observations[row].with_columns(
            response=pl.Series(self.design.options).gather(option), count=responses[row, option]
        )
        return self.dataset.__replace__(observations=observations)

    @cached_property
    def class_counts(self) -> list[ClassCounts]:
        """Each class's counts of the trials that follow its predictions, and of those that do not."""
        class_count = len(self.classes) + self.spec.has_contaminant
        return [count_trials(self.design, self.responses, class_index) for class_index in range(class_count)]

    @cached_property
    def _split_components(self) -> Components:
        """One component for each unit, class and switch point."""
        log_offsets = []
        for class_index, trials in enumerate(self.class_counts):
            log_offsets.append(trials.log_constant.copy())
            if self.is_by_participant:
                # A participant keeps one error rate across a switch.
                counts = (
                    trials.counts.sum(axis=1, keepdims=True) if class_index in self.spec.switches else trials.counts
                )
                log_offsets[-1] += integrate_error_rates(counts, *self.design.error_range)
        return Components(
            unit=np.concatenate([trials.splits.unit for trials in self.class_counts]),
            class_index=np.repeat(np.arange(len(log_offsets)), list(map(len, log_offsets))),
            log_offset=np.concatenate(log_offsets),
            change_time=np.concatenate([trials.splits.time for trials in self.class_counts]),
        )

    @cached_property
    def components(self) -> Components:
        split = self._split_components
        if not self.is_by_participant:
            return split
        starts = np.flatnonzero(np.diff(split.class_index * self.unit_count + split.unit, prepend=-1))
        return Components(
            split.unit[starts], split.class_index[starts], np.logaddexp.reduceat(split.log_offset, starts)
        )

    def estimate_change_points(self, component_probability: np.ndarray) -> ChangePoints | None:
        split = self._split_components
        if split.change_time is None or not (has_switch := ~np.isnan(split.change_time)).any():
            return None
        if self.is_by_participant:
            log_total = self.components.log_offset[split.class_index * self.unit_count + split.unit]
            component_probability = np.exp(split.log_offset - log_total)
        columns = (split.unit, split.class_index, split.change_time, component_probability)
        return ChangePoints(*(column[has_switch] for column in columns))

    def build_stan_data(self, selected: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        from scipy import sparse

        data = self.shared_rates.build_stan_data(index)
        rate_count = data["n_single_rates"] + data["n_ordered_rates"]
        if not rate_count:
            return data | build_csr_data(sparse.csr_array((len(selected), 0)))
        blocks = []
        for trials in self.class_counts:
            component, rate, outcome = trials.counts.nonzero()
            rate_index = self.shared_rates.locate_rates(trials.error_rates)[trials.splits.unit[component], rate]
            entries = (trials.counts[component, rate, outcome], (component, outcome * rate_count + rate_index))
            blocks.append(sparse.csr_array(entries, shape=(len(trials.counts), 2 * rate_count)))
        return data | build_csr_data(sparse.vstack(blocks)[selected])

    def simulate_responses(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> np.ndarray:
        design, unit = self.design, self.dataset.observation_unit
        active = self.switch_simulator.sample_active_classes(classes, rng)
        error_rate = np.zeros(len(unit))
        for class_index, rates in self._sample_error_rates(values, rng).items():
            rows = np.flatnonzero(active == class_index)
            error_rate[rows] = rates[unit[rows], design.error_levels[class_index, rows]]
        probability = design.compute_probabilities(design.predictions[active, np.arange(len(unit))], error_rate)
        for class_index, (first, cell) in design.saturated_cells.items():
            rows = np.flatnonzero(active == class_index)
            probability[rows] = rng.dirichlet(np.ones(len(design.options)), len(first))[cell[rows]]
        if (design.trial_count == 1).all():  # The usual case, in which a multinomial is slow.
            return (sample_categorical(probability, rng) == np.arange(len(design.options))[:, None]).T.astype(int)
        return rng.multinomial(design.trial_count, probability)

    def _sample_error_rates(self, values: Values, rng: np.random.Generator) -> dict[int, np.ndarray]:
        """Return each predicting class's (units, error levels) rates."""
        design = self.design
        if not self.is_by_participant:
            return {k: self.shared_rates.get_unit_rates(values, k) for k in design.predicting_classes}
        single = rng.uniform(*design.error_range, (self.unit_count, 1))
        if "error_rate" in values:
            single[:] = values["error_rate"]
        return dict.fromkeys(design.predicting_classes, single) | {
            class_index: np.sort(rng.uniform(*design.error_range, (self.unit_count, len(levels))))
            for class_index, levels in design.ordered_values.items()
        }

    def validate_data(self) -> None:
        _ = self.responses, self.design.error_levels  # Encoding raises for a value that is not defined.
        if self.dataset is self.reference:
            self.design.validate_classes()
