"""What the families with participant-level parameters share: stan/parametric.stan."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from stratmix.config.families.parameters import ParameterPrior, list_names
from stratmix.config.families.trials import TrialSpec
from stratmix.data import limits
from stratmix.data.dataset import VARIABLE_PREFIX
from stratmix.data.expressions import Value
from stratmix.data.labels import normalize_label
from stratmix.errors import StratmixError, prefix_errors
from stratmix.model.families.base import ResponseFamily
from stratmix.model.families.parametric.formulas import NUMBER, Formula, compile_formula
from stratmix.model.families.parametric.population import IS_DECLARED, Population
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

    @cached_property
    def response_columns(self) -> list[str]:
        """The names under which the formulas read the response."""
        key = normalize_label(self.dataset.column_names.get("response", ""))
        return [name for name in self.spec.data_layout.variables if normalize_label(name) == key]

    def list_symbols(self, class_name: str) -> dict[str, Value]:
        """Return the parameters and states in a class's formulas, as `compile_formula` takes them."""
        columns = self.spec.list_columns(class_name)
        names = list_names(self.spec.classes[class_name].list_formulas())
        return {name: NUMBER for name in names if name not in columns}

    def compile_text(self, key: str, text: str, symbols: dict[str, Value], allows_text: bool = False) -> Formula:
        """Return the formula of the config's `key`, with `symbols` of the types of these values."""
        observations = self.dataset.observations
        columns = {
            name: Value.from_series(observations[VARIABLE_PREFIX + name])
            for name in list_names([text])
            if VARIABLE_PREFIX + name in observations.columns
        }
        with prefix_errors(key):
            formula = compile_formula(text, columns, symbols)
            if formula.labels and not allows_text:
                raise StratmixError(f"{text!r:.120} gives text, but numbers are needed. Check its columns and quotes.")
        return formula

    @np.errstate(all="ignore")
    def require_finite(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> None:
        """Raise a StratmixError that names the row, if a formula is not finite at `linked`."""
        run = self.create_run(class_index, linked)
        run.must_be_finite = np.ones(linked.shape[:2], bool)
        for _ in self.replay_trials(run, units):
            pass

    def create_simulation_run(
        self, class_index: int, linked: np.ndarray, is_member: np.ndarray, values: Values
    ) -> TrialRun:
        """Return a run of every unit, which requires finite formulas for the (units, draws) members of the class.

        Unless the config declares `values`, members far out in the priors' tails are exempt, because an ordinary
        formula can overflow there. The simulators make each of their undefined trials a lapse.
        """
        population, run = self.population, self.create_run(class_index, linked)
        own = population.class_parameters[class_index]
        z_score = (linked - population.prior_mean[own]) / population.prior_sd[own]
        is_plausible = (np.abs(z_score) <= VALIDATED_Z_SCORE).all(axis=-1)
        run.must_be_finite = is_member if IS_DECLARED in values else is_member & is_plausible
        return run

    def validate_data(self) -> None:
        if self.spec.membership and not self.spec.class_regression:
            RegressionMembership(self.spec, self.dataset, self.reference).validate_data()
        population, rng = self.population, np.random.default_rng(0)
        advice = "Analyse a part with data.select, or use fewer classes or parameters."
        limits.UNIT_PARAMETERS.enforce("The model", self.unit_count * len(population.columns), advice)
        for class_index, own in population.class_parameters.items():
            z_score = rng.uniform(-VALIDATED_Z_SCORE, VALIDATED_Z_SCORE, (self.unit_count, VALIDATED_DRAWS, len(own)))
            z_score[:, 0] = 0
            linked = population.prior_mean[own] + population.prior_sd[own] * z_score
            self.require_finite(class_index, np.arange(self.unit_count), linked)
