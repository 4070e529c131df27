"""What the families with participant-level parameters share: stan/parametric.stan."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from stratmix.config.families.parameters import ParameterPrior
from stratmix.config.families.trials import TrialSpec
from stratmix.data.expressions import Value
from stratmix.errors import StratmixError, prefix_errors
from stratmix.model.families.base import ResponseFamily
from stratmix.model.families.parametric.formulas import Formula, compile_formula, infer_type
from stratmix.model.families.parametric.population import Population
from stratmix.model.families.parametric.trials import ClassFormulas, TrialRun, iterate_trials
from stratmix.model.membership.regression import RegressionMembership
from stratmix.model.parameters import Parameter, ValueIndex, Values

DEFAULT_LAPSE_PRIOR = ParameterPrior(median=0.02, sd=1, link="logit")
VALIDATED_DRAWS, VALIDATED_Z_SCORE = 8, 2.5
"""Each unit's formulas must be finite at this many values, within this many prior SDs."""


class ParametricFamily[Spec: TrialSpec](ResponseFamily[Spec]):
    """Each unit's likelihood at any values of its own parameters, which `inference.nodes` integrates out.

    There is one component for each class and unit, with the units varying fastest. Below, `linked` holds
    (len(units), draws, the class's parameters) link-scale values.
    """

    @property
    @abstractmethod
    def built_in_parameters(self) -> dict[str, dict[str, ParameterPrior]]:
        """Class -> the parameters that the likelihood itself uses, with their default priors."""

    @property
    @abstractmethod
    def formulas(self) -> dict[int, ClassFormulas]:
        """By the index of each parametric class."""

    @abstractmethod
    def compute_log_likelihood(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> np.ndarray:
        """Return (len(units), draws) log likelihoods, less the components' `log_offset`. They need not be finite."""

    @abstractmethod
    def predict_trials(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns of trial_values.csv, averaged over the draws. Other units' observations have NaN."""

    @cached_property
    def population(self) -> Population:
        return Population(self.spec, self.dataset, self.reference, self.built_in_parameters)

    @property
    def parameters(self) -> list[Parameter]:
        return self.population.parameters

    def derive_values(self, values: Values) -> Values:
        return self.population.derive_values(values)

    def build_stan_data(self, selected: np.ndarray, index: ValueIndex) -> dict[str, Any]:
        return self.population.build_stan_data(self.components.unit[selected], index)

    def simulate_responses(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> np.ndarray:
        batch = {name: np.asarray(each)[None] for name, each in values.items()}
        return next(self.simulate_replicates(batch, classes[None], rng, step))

    def create_run(self, class_index: int, linked: np.ndarray) -> TrialRun:
        return TrialRun(self.formulas[class_index], self.dataset, self.population.name_values(class_index, linked))

    def replay_trials(self, run: TrialRun, units: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield `iterate_trials`, each with the run's prediction given the observed trials before it."""
        for rows, is_present in iterate_trials(self.dataset, units):
            yield rows, is_present, run.predict(rows)

    def compile_text(self, key: str, text: str, symbols: dict[str, Value], allows_text: bool = False) -> Formula:
        """Return the formula of the config's `key`, with `symbols` of the types of these values."""
        with prefix_errors(key):
            if infer_type(text, self.dataset, symbols) == "text" and not allows_text:
                raise StratmixError(f"{text!r:.120} gives text, but numbers are needed. Check its columns and quotes.")
        return compile_formula(text, self.dataset, symbols)

    def list_symbols(self, names: Collection[str], columns: Collection[str]) -> dict[str, Value]:
        """Return a number for each of a formula's `names` that is not one of `columns`."""
        return {name: Value.from_numbers(np.ones(())) for name in names if name not in columns}

    def require_finite(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> None:
        """Raise a StratmixError that names the row, if a formula is not finite at `linked`."""
        run = self.create_run(class_index, linked)
        run.is_strict = True
        with np.errstate(all="ignore"):
            for _ in self.replay_trials(run, units):
                pass

    def validate_data(self) -> None:
        if self.spec.membership and not self.spec.class_regression:
            RegressionMembership(self.spec, self.dataset, self.reference).validate_data()
        population, rng = self.population, np.random.default_rng(0)
        for class_index, own in population.class_parameters.items():
            z_score = rng.uniform(-VALIDATED_Z_SCORE, VALIDATED_Z_SCORE, (self.unit_count, VALIDATED_DRAWS, len(own)))
            z_score[:, 0] = 0
            linked = population.prior_mean[own] + population.prior_sd[own] * z_score
            self.require_finite(class_index, np.arange(self.unit_count), linked)
