"""A model's log posterior density, as stan/shared/ evaluates it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np

from stratmix.inference.nodes import SAMPLING_SMOOTHING, Nodes
from stratmix.inference.stan import StanProgram, encode_json
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import ZERO_INDEX, Values
from stratmix.model.transforms import ParameterSpace

RANDOM_CHUNK_COUNT = 4
"""A batch with random outputs is split this many ways whatever the number of cores, so that those do not vary."""
MIN_CHUNKED_WORK = 100_000
"""Points times components. Below this, starting more processes costs more than it saves."""
BLOCK_COST = 2
"""The work of a block of nodes, in components."""
MIN_CERTAINTY = 0.95
"""The mean probability of a unit's likeliest class, where classes are well separated."""


class OutputLevel(IntEnum):
    """What stan/shared/model.stan writes after the log density."""

    NOTHING = 0
    CLASS_COUNTS = 1
    LOG_LIKELIHOOD = 2
    CLASS_PROBABILITY = 3
    COMPONENTS = 4


@dataclass(frozen=True)
class UnitOutputs:
    """Stan's outputs for each of several points."""

    class_probability: np.ndarray
    """(points, units, all classes)"""
    component_log_likelihood: np.ndarray
    """(points, selected components), if requested."""


@dataclass(frozen=True)
class PosteriorDensity:
    """The density over the points of `space`, up to a constant. Build it with `from_model`."""

    program: StanProgram
    model: MixtureModel
    """With one participant for each set of participants whose data are equal."""
    participant_row: np.ndarray
    """Each original participant's index in `model`."""
    space: ParameterSpace
    selected: np.ndarray
    """The increasing indices of the family's components that are evaluated. The others are pruned."""
    node_count: int
    """The size of the family's quadrature rule, if it has one. The density's integral depends on it."""
    dominant: np.ndarray | None = None
    """Fewer components, which suffice to shape a proposal. None means `selected`."""
    nodes: Nodes | None = None
    """Where the family has participant-level parameters. The density needs them: see `adapt_nodes`."""
    smoothing: float = SAMPLING_SMOOTHING

    @classmethod
    def from_model(cls, program: StanProgram, model: MixtureModel) -> Self:
        """Return the density with every component."""
        row = np.arange(len(model.dataset.participants))
        responses, design = model.family.get_unit_signatures(), model.membership.get_participant_signatures()
        if responses is not None and design is not None:
            _, first, row = np.unique(np.hstack([responses, design]), axis=0, return_index=True, return_inverse=True)
            row = first.argsort().argsort()[row]
            model = model.with_dataset(model.dataset.select_participants(np.sort(first)))
        every = np.arange(len(model.family.components.unit))
        return cls(program, model, row, model.space, every, model.family.choose_node_count(None))

    @property
    def dimension(self) -> int:
        return self.space.dimension

    @property
    def unit_row(self) -> np.ndarray:
        """Each original unit's index in `model`. Participants are merged only where each is one unit."""
        is_merged = len(self.participant_row) > len(self.model.dataset.participants)
        return self.participant_row if is_merged else np.arange(len(self.model.dataset.units))

    def select_components(self, selected: np.ndarray | None = None) -> Self:
        """Return the density with only these components, or with all of them."""
        every = np.arange(len(self.model.family.components.unit))
        return replace(self, selected=every if selected is None else selected)

    @cached_property
    def approximation(self) -> Self:
        """A cheaper density, with the `dominant` components."""
        return self if self.dominant is None else self.select_components(self.dominant)

    def with_centring(self, centring: np.ndarray) -> Self:
        return replace(self, space=self.space.with_centring(centring))

    def select_participants(self, rows: np.ndarray) -> Self:
        """Return the complete density of the participants at the increasing indices `rows` of `model`."""
        dataset = self.model.dataset
        density = self.from_model(self.program, self.model.with_dataset(dataset.select_participants(rows)))
        if self.nodes and (family := density.model.parametric_family):
            units = np.flatnonzero(np.isin(dataset.unit_participant, rows))
            return replace(density, nodes=self.nodes.select_units(family, units), smoothing=self.smoothing)
        return density

    def adapt_nodes(self, values: Values, rng: np.random.Generator) -> Self:
        """Return the density with any nodes adapted to `values`, which have one leading dimension."""
        family = self.model.parametric_family
        return replace(self, nodes=Nodes.adapt(family, values, rng, self.nodes)) if family else self

    def adapt_quadrature(self, values: Values) -> Self:
        """Return the density with enough quadrature nodes for `values`, which have one leading dimension."""
        return replace(self, node_count=self.model.family.choose_node_count(values))

    def adapt_quadrature_to_points(self, points: np.ndarray) -> Self:
        """Return the density with enough quadrature nodes for each of the (count, dimension) `points`."""
        adapted = (self.adapt_quadrature(self.space.constrain(point[None])) for point in points)
        return max(adapted, key=lambda each: each.node_count)

    @cached_property
    def _unit_slot(self) -> np.ndarray:
        dataset = self.model.dataset
        return dataset.units["level"].to_numpy() * len(dataset.participants) + dataset.unit_participant

    @cached_property
    def _fixed_data(self) -> str:
        model, dataset, index = self.model, self.model.dataset, self.space.index
        components, arm = model.family.components, dataset.participants["arm"].to_numpy()
        slot = self._unit_slot[components.unit[self.selected]]
        data = {
            "n_classes": len(model.classes),
            "n_participants": len(arm),
            "n_levels": dataset.level_count,
            "n_arms": len(dataset.arms),
            "arm": arm + 1,
            "row_weight": np.bincount(self.participant_row),
            "membership_row": arm + 1,
            **dict.fromkeys(("baseline", "smaller_class", "n_design_rows", "n_design_columns"), 0),
            "design": [],
            "beta_index": [],
            "n_components": len(self.selected),
            "component_class": components.class_index[self.selected] + 1,
            "log_offset": components.log_offset[self.selected],
            "slot_order": np.argsort(slot, kind="stable") + 1,
            "slot_start": np.append(0, np.bincount(slot, minlength=len(arm) * dataset.level_count).cumsum()) + 1,
            "contaminant_index": index.get("contaminant_rate", np.full(len(dataset.conditions), ZERO_INDEX)),
            "n_nodes": self.node_count,
        }
        data |= self.space.build_stan_data() | model.membership.build_stan_data(index)
        data |= model.family.build_stan_data(self.selected, index)
        if not self.nodes:
            return encode_json(data)
        node_data, node_json = self.nodes.build_stan_data(self.selected)
        node_data["bandwidth"] = self.smoothing * self.nodes.unit_sd
        return f'{encode_json(data | node_data)[:-1]},"node_value":{node_json}}}'

    def encode_data(
        self, output_level: OutputLevel = OutputLevel.NOTHING, origin: Any = (), preconditioner: Any = ()
    ) -> str:
        """Return the JSON data. With a preconditioner, Stan's parameter u stands for origin + preconditioner @ u."""
        settings = {"n_preconditioned": len(origin), "origin": origin, "preconditioner": preconditioner}
        return f"{encode_json(settings | {'output_level': output_level})[:-1]},{self._fixed_data[1:]}"

    def _split_points(self, points: np.ndarray, chunk_count: int, cost: int = 1) -> list[np.ndarray]:
        size = BLOCK_COST * self.nodes.block_counts[self.selected].sum() if self.nodes else len(self.selected)
        is_large = cost * len(points) * size >= MIN_CHUNKED_WORK
        return np.array_split(points, min(chunk_count, len(points)) if is_large else 1)

    def _generate_quantities(self, points: np.ndarray, output_level: OutputLevel, seed: int = 0) -> np.ndarray:
        program, data = self.program, self.encode_data(output_level)
        chunks = self._split_points(
            points, RANDOM_CHUNK_COUNT if output_level is OutputLevel.CLASS_COUNTS else program.threads
        )
        return np.concatenate(
            program.map_parallel(
                lambda chunk: program.generate_quantities(data, chunk[1], seed + chunk[0]), enumerate(chunks)
            )
        )

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at each of the (draws, dimension) `points`; -inf where it cannot be computed."""
        return _replace_non_finite(self._generate_quantities(points, OutputLevel.NOTHING)[:, 0])

    def compute_gradients(self, points: np.ndarray) -> np.ndarray:
        data, chunks = self.encode_data(), self._split_points(points, self.program.threads, cost=5)
        return np.concatenate(
            self.program.map_parallel(lambda part: self.program.compute_gradients(data, part), chunks)
        )

    def sample_class_counts(self, points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density, and (points, conditions, classes) counts; no conditions if there are levels."""
        rows = self._generate_quantities(points, OutputLevel.CLASS_COUNTS, int(rng.integers(2**30)))
        class_count = len(self.model.classes)
        counts = rows[:, 1:].reshape(len(rows), class_count, rows[0, 1:].size // class_count).swapaxes(1, 2)
        return _replace_non_finite(rows[:, 0]), counts.astype(np.int32)

    def compute_log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """Return (points, participants) log likelihoods."""
        return self._generate_quantities(points, OutputLevel.LOG_LIKELIHOOD)[:, 1:]

    def compute_unit_outputs(self, points: np.ndarray, include_components: bool = False) -> UnitOutputs:
        dataset, column_count = self.model.dataset, len(self.model.classes) + 1
        output_level = OutputLevel.COMPONENTS if include_components else OutputLevel.CLASS_PROBABILITY
        rows = self._generate_quantities(points, output_level)[:, 1:]
        probability, components = np.split(rows, [len(dataset.participants) * dataset.level_count * column_count], 1)
        probability = probability.reshape(len(rows), column_count, -1).swapaxes(1, 2)
        return UnitOutputs(probability[:, self._unit_slot, : len(self.model.all_classes)], components)


def has_overlapping_classes(model: MixtureModel, class_probability: np.ndarray) -> bool:
    """Return whether many of the (units, all classes) probabilities are uncertain, so that the classes could merge."""
    return bool(class_probability.max(axis=1).mean() < MIN_CERTAINTY and model.family.parameters)


def _replace_non_finite(log_density: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(log_density), log_density, -np.inf)
