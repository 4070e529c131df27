"""Error rates that participants share: those of a condition or of a class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stratmix.model.families.choice.design import ChoiceDesign
from stratmix.model.parameters import Parameter, Uniform, ValueIndex, Values


@dataclass(frozen=True)
class SharedErrorRates:
    """The parameters `error_rate` and `ordered_error_rate`, which Stan flattens and concatenates in that order.

    A class's ordered rates are the order statistics of uniform values. On the scale of 0 to 1, the k-th is the next
    one times `error_quantile[k] ** (1 / k)`, where the quantiles are independent and uniform.
    """

    design: ChoiceDesign

    @property
    def is_by_condition(self) -> bool:
        return self.design.spec.error.by == "condition"

    @cached_property
    def single_rate_classes(self) -> list[int]:
        return [index for index in self.design.predicting_classes if index not in self.design.ordered_values]

    @cached_property
    def ordered_levels(self) -> list[tuple[int, int]]:
        """The class index and the error level of each ordered rate."""
        return [(k, level) for k, values in self.design.ordered_values.items() for level in range(len(values))]

    @cached_property
    def parameters(self) -> list[Parameter]:
        design, names = self.design, self.design.predicting_classes
        conditions = {"condition": design.dataset.conditions} if self.is_by_condition else {}
        single_dims = {"predicting_class": [names[class_index] for class_index in self.single_rate_classes]}
        labels = [f"{names[k]} at {design.ordered_values[k][level]!s}" for k, level in self.ordered_levels]
        ordered_dims = conditions | {"error_level": labels}
        return [
            Parameter(
                "error_rate",
                Uniform(*design.error_range),
                conditions if conditions and self.single_rate_classes else single_dims,
            ),
            Parameter("error_quantile", Uniform(0, 1), ordered_dims, is_reported=False, simulation_default=0.5),
            Parameter("ordered_error_rate", None, ordered_dims),
        ]

    @cached_property
    def order_exponent(self) -> np.ndarray:
        """(ordered levels, ordered levels): the exponent of each quantile (column) in each rate (row)."""
        class_index, level = np.array(self.ordered_levels, int).reshape(-1, 2).T
        return np.triu(class_index[:, None] == class_index) / (level + 1)

    def derive_values(self, values: Values) -> Values:
        if not self.ordered_levels:
            return {}
        low, high = self.design.error_range
        position = np.exp(np.log(values["error_quantile"]) @ self.order_exponent.T)
        return {"ordered_error_rate": low + (high - low) * position}

    def locate_rates(self, error_rates: list[tuple[int, int]]) -> np.ndarray:
        """Return (units, len(error_rates)) indices into the concatenated rates, for class indices and levels."""
        condition = self.design.dataset.unit_condition * self.is_by_condition
        indices = np.empty((len(condition), len(error_rates)), int)
        for column, rate in enumerate(error_rates):
            if rate in self.ordered_levels:
                offset = self.parameters[0].size + self.ordered_levels.index(rate)
                indices[:, column] = offset + condition * len(self.ordered_levels)
            else:
                indices[:, column] = condition if self.is_by_condition else self.single_rate_classes.index(rate[0])
        return indices

    def get_unit_rates(self, values: Values, class_index: int) -> np.ndarray:
        """Return a predicting class's (units, error levels) rates, at one draw of the parameters."""
        rates = np.concatenate([np.ravel(values.get(name, [])) for name in ("error_rate", "ordered_error_rate")])
        levels = range(self.design.get_level_count(class_index))
        return rates[self.locate_rates([(class_index, level) for level in levels])]

    def build_stan_data(self, index: ValueIndex) -> dict[str, Any]:
        single_index, quantile_index = (np.ravel(index.get(name, [])) for name in ("error_rate", "error_quantile"))
        return {
            "n_single_rates": len(single_index),
            "single_rate_index": single_index,
            "n_ordered_rates": len(quantile_index),
            "quantile_index": quantile_index,
            "n_error_levels": len(self.ordered_levels),
            "order_exponent": self.order_exponent,
            "error_range": np.array(self.design.error_range, float),
        }
