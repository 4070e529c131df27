"""The nodes at which every unit's likelihood is evaluated, once, for stan/parametric.stan to reweight."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from stratmix.inference.node_proposal import (
    BLOCK_SIZE,
    NodeProposal,
    WeightedNodes,
    adapt_proposal,
    count_adaptation_blocks,
    draw_nodes,
)
from stratmix.model.families.parametric.family import ParametricFamily
from stratmix.model.parameters import Values

SAMPLING_SMOOTHING, SEARCH_SMOOTHING = 0.25, 0.6
"""A soft floor of each spread, as a fraction of `Nodes.unit_sd`. A population that is narrower than the gaps between
the nodes gives the density spikes, which stall NUTS and give a search false modes. The likelihood hardly tells spreads
that small apart."""
NODE_STEP = 1e-4
"""What log weights and standardised parameters are rounded to for Stan. The likelihood saw the exact parameters."""
MAX_NODE_VALUE = 2e9
"""Stan's integers have 32 bits."""


@dataclass(frozen=True)
class Nodes:
    """By the index of each parametric class. `seed` and the proposals determine the nodes."""

    family: ParametricFamily
    proposals: dict[int, NodeProposal]
    seed: int

    @classmethod
    def adapt(
        cls, family: ParametricFamily, values: Values, rng: np.random.Generator, previous: Self | None = None
    ) -> Self:
        """Return nodes that suit the populations of `values`, which have one leading dimension of draws."""
        population, proposals = family.population, {}
        mean = sd = np.empty((family.unit_count, 0))
        if population.unit_parameters:
            locations = population.compute_locations(values)
            mean, sd = locations.mean(axis=0), np.sqrt(locations.var(axis=0) + (values["spread"] ** 2).mean(axis=0))
        for k, own in population.class_parameters.items():
            counts = np.full(len(mean), count_adaptation_blocks(len(own)))
            start = NodeProposal(mean[:, own], sd[:, own, None] * np.eye(len(own)), mean[:, own], sd[:, own], counts)
            if previous:
                start = replace(previous.proposals[k], population_mean=mean[:, own], population_sd=sd[:, own])
            proposals[k] = adapt_proposal(family, k, start, rng)
        return cls(family, proposals, int(rng.integers(2**62)))

    @classmethod
    def from_arrays(cls, family: ParametricFamily, arrays: dict[str, np.ndarray]) -> Self:
        """Return the nodes that `to_arrays` stored among `arrays`."""
        proposals = {
            k: NodeProposal(*(arrays[f"nodes.{k}.{each.name}"] for each in fields(NodeProposal)))
            for k in family.population.class_parameters
        }
        return cls(family, proposals, int(arrays["nodes.seed"]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            f"nodes.{k}.{name}": array for k, each in self.proposals.items() for name, array in vars(each).items()
        }
        return arrays | {"nodes.seed": np.array(self.seed)}

    @cached_property
    def by_class(self) -> dict[int, WeightedNodes]:
        rng, units = np.random.default_rng(self.seed), np.arange(self.family.unit_count)
        return {k: draw_nodes(self.family, k, units, proposal, rng) for k, proposal in self.proposals.items()}

    @cached_property
    def replicate(self) -> Self:
        """Independent nodes from the same proposals."""
        return replace(self, seed=self.seed + 1)

    @property
    def unit_sd(self) -> np.ndarray:
        """Each unit parameter's posterior SD, averaged over the units as their information about a variance is."""
        population = self.family.population
        sd = np.full(len(population.unit_parameters), np.inf)
        for k, proposal in self.proposals.items():
            information = np.mean(np.linalg.norm(proposal.root, axis=2) ** -4, axis=0)
            np.minimum.at(sd, population.class_parameters[k], information**-0.25)
        return sd

    @property
    def block_counts(self) -> np.ndarray:
        """The number of blocks of each of the family's components; 0 in a class without formulas."""
        counts = np.zeros(len(self.family.components.unit), int).reshape(-1, self.family.unit_count)
        counts[list(self.proposals)] = [proposal.block_count for proposal in self.proposals.values()]
        return counts.ravel()

    def with_block_counts(self, counts: np.ndarray) -> Self:
        """Return new nodes with these `block_counts`."""
        by_class = counts.reshape(-1, self.family.unit_count)
        proposals = {k: replace(each, block_count=by_class[k]) for k, each in self.proposals.items()}
        return replace(self, proposals=proposals, seed=self.seed + 2)

    def select_units(self, family: ParametricFamily, units: np.ndarray) -> Self:
        """Return the nodes of a `family` that has only the increasing `units`."""
        return type(self)(family, {k: each.select_units(units) for k, each in self.proposals.items()}, self.seed)

    @cached_property
    def _encoded(self) -> tuple[list[str], np.ndarray]:
        """Each component's `node_value` as JSON, and what its log weights lack."""
        population, unit_count = self.family.population, self.family.unit_count
        texts, log_offset = [""] * len(self.block_counts), np.zeros(len(self.block_counts))
        for k, nodes in self.by_class.items():
            own, components = population.class_parameters[k], slice(k * unit_count, (k + 1) * unit_count)
            starts = np.searchsorted(nodes.unit, np.arange(unit_count))
            largest = np.maximum.reduceat(nodes.log_weight.max(axis=1), starts)
            standardised = (nodes.points - population.prior_mean[own]) / population.prior_sd[own]
            numbers = np.dstack([nodes.log_weight - largest[nodes.unit, None], standardised]) / NODE_STEP
            integers = numbers.clip(-MAX_NODE_VALUE, MAX_NODE_VALUE).round().astype(np.int32).reshape(len(numbers), -1)
            lines = pl.DataFrame(integers, orient="row").write_csv(include_header=False).split()
            texts[components] = [",".join(lines[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True)]
            log_offset[components] = largest - np.log(population.prior_sd[own]).sum()
        return texts, log_offset

    def build_stan_data(self, selected: np.ndarray) -> tuple[dict[str, Any], str]:
        """Return the data for the `selected` components, and apart from those the JSON of `node_value`."""
        (texts, log_offset), components = self._encoded, self.family.components
        count, by_class = BLOCK_SIZE * self.block_counts[selected], self.family.population.class_parameters
        widths = np.array([len(by_class.get(k, ())) + 1 for k in range(len(self.family.classes) + 1)])
        data = {
            "node_count": count,
            "n_node_values": count @ widths[components.class_index[selected]],
            "node_step": NODE_STEP,
            "log_offset": (components.log_offset + log_offset)[selected],
        }
        return data, f"[{','.join(filter(None, (texts[index] for index in selected)))}]"
