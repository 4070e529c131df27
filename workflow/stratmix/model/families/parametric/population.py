"""The populations of participant-level parameters: link(parameter) ~ Normal(center + x @ effect, spread)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from stratmix.config.families.parameters import ParameterPrior, list_names
from stratmix.config.families.trials import TrialSpec
from stratmix.data.dataset import Dataset
from stratmix.model.families.parametric.effects import EffectDesign, build_effect_design
from stratmix.model.parameters import LogNormal, Normal, Parameter, ValueIndex, Values

SPREAD_LOG_SD = 0.75
LINKS = {"identity": (np.positive, np.positive), "log": (np.log, np.exp), "logit": (logit, expit)}
"""Name -> the link function and its inverse."""
UNIT_VALUES = "unit_values"
FITTED_UNIT_VALUES = "fitted_unit_values"
"""Keys of `Values` that hold (..., units, columns) link-scale values, for a simulation to use in place of new ones.
The fitted ones are posterior draws, and make it predict each trial from the observed ones before it."""
IS_DECLARED = "is_declared"
"""A key of the `Values` that come from `simulate` or `planning`, and not from a prior or a posterior."""


@dataclass(frozen=True)
class UnitParameter:
    """A parameter of which each unit has its own value."""

    owner: str
    """The class that has this population; empty if the classes share it."""
    name: str
    prior: ParameterPrior

    @property
    def label(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name

    def apply_link(self, values: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return LINKS[self.prior.link][0](values)

    def invert_link(self, linked: Any) -> np.ndarray:
        with np.errstate(over="ignore"):
            return LINKS[self.prior.link][1](linked)


@dataclass(frozen=True)
class Population:
    """Every class's unit parameters, and the design that moves their centers."""

    spec: TrialSpec
    dataset: Dataset
    reference: Dataset
    built_in: dict[str, dict[str, ParameterPrior]]
    """Class -> the parameters of its likelihood, with their default priors."""

    @cached_property
    def _by_class(self) -> dict[int, list[UnitParameter]]:
        spec, by_class = self.spec, dict[int, list[UnitParameter]]()
        for name in spec.parametric_classes:
            definition, built_in = spec.classes[name], self.built_in.get(name, {})
            used = {*list_names(definition.list_formulas()), *built_in} - definition.parameters.keys()
            own = [UnitParameter(name, key, prior) for key, prior in definition.parameters.items()]
            shared = [
                UnitParameter("", key, prior) for key, prior in (built_in | spec.parameters).items() if key in used
            ]
            by_class[list(spec.classes).index(name)] = own + shared
        return by_class

    @cached_property
    def unit_parameters(self) -> list[UnitParameter]:
        """Each class's own, and then the shared ones."""
        distinct = dict.fromkeys(each for own in self._by_class.values() for each in own)
        return sorted(distinct, key=lambda each: not each.owner)

    @cached_property
    def class_parameters(self) -> dict[int, list[int]]:
        """The index of each parametric class -> its indices into `unit_parameters`."""
        return {k: list(map(self.unit_parameters.index, own)) for k, own in self._by_class.items()}

    @cached_property
    def columns(self) -> list[tuple[int, int]]:
        """The indices of each class and each of its parameters. A shared parameter has a posterior in each class."""
        return [(k, index) for k, own in self.class_parameters.items() for index in own]

    def select_class(self, class_index: int, by_column: np.ndarray) -> np.ndarray:
        """Return a class's (units, draws, parameters) from (draws, units, columns)."""
        return by_column.swapaxes(0, 1)[..., [k == class_index for k, _ in self.columns]]

    @cached_property
    def design(self) -> EffectDesign:
        return build_effect_design(self.spec, self.dataset, self.reference)

    @cached_property
    def prior_mean(self) -> np.ndarray:
        return np.array([each.apply_link(each.prior.median) for each in self.unit_parameters], float)

    @cached_property
    def prior_sd(self) -> np.ndarray:
        return np.array([each.prior.sd for each in self.unit_parameters], float)

    @cached_property
    def parameters(self) -> list[Parameter]:
        dims = {"unit_parameter": [each.label for each in self.unit_parameters]}
        return [
            Parameter("median", None, dims | {"condition": self.dataset.conditions}),
            Parameter("center", Normal(self.prior_mean, self.prior_sd), dims),
            Parameter("effect", Normal(0, self.prior_sd[:, None] / 2), dims | {"column": self.design.column_names}),
            Parameter("spread", LogNormal(np.log(self.prior_sd / 2), SPREAD_LOG_SD), dims),
        ]

    def compute_locations(self, values: Values, rows: np.ndarray | None = None) -> np.ndarray:
        """Return (..., rows, unit parameters) link-scale means at design `rows`, which are the units' by default."""
        rows = self.design.matrix if rows is None else rows
        locations = np.zeros((len(rows), 1)) + values["center"][..., None, :]
        return locations + rows @ values["effect"].mT if "effect" in values else locations

    def derive_values(self, values: Values) -> Values:
        """Return each condition's medians, on the parameters' own scales."""
        if not self.unit_parameters:
            return {}
        linked = np.moveaxis(self.compute_locations(values, self.design.condition_rows), -1, 0)
        medians = [each.invert_link(own) for each, own in zip(self.unit_parameters, linked, strict=True)]
        return {"median": np.stack(medians, axis=-2)}

    def sample_units(self, values: Values, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        """Return (*size, units, columns) link-scale values, where `size` leads the arrays of `values`."""
        if (given := values.get(UNIT_VALUES, values.get(FITTED_UNIT_VALUES))) is not None:
            return given
        if not self.unit_parameters:
            return np.empty((*size, len(self.dataset.units), 0))
        linked = rng.normal(self.compute_locations(values), values["spread"][..., None, :])
        return linked[..., [index for _, index in self.columns]]

    def name_values(self, class_index: int, linked: np.ndarray) -> dict[str, np.ndarray]:
        """Return a class's parameters by name and on their own scales, from (..., its parameters) link-scale values."""
        return {each.name: each.invert_link(linked[..., i]) for i, each in enumerate(self._by_class[class_index])}

    def build_stan_data(self, unit: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        """Return the data of stan/parametric.stan but for the nodes. `unit` has that of each selected component."""
        rows, row = np.unique(self.design.matrix, axis=0, return_inverse=True)
        by_class = [self.class_parameters.get(k, []) for k in range(len(self.spec.classes))]
        width = max(map(len, by_class))
        padded = [own + [0] * (width - len(own)) for own in by_class]
        return {
            "n_unit_parameters": len(self.unit_parameters),
            "n_effect_columns": rows.shape[1],
            "n_effect_rows": len(rows),
            "max_dimension": width,
            **{f"{name}_index": np.ravel(index.get(name, []), "F") for name in ("center", "spread", "effect")},
            "prior_mean": self.prior_mean,
            "prior_sd": self.prior_sd,
            "effect_design": rows.T,
            "class_dimension": list(map(len, by_class)),
            "class_parameter": [index + 1 for own in padded for index in own],
            "component_row": row[unit] + 1,
        }
