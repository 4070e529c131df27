"""The family of choices with participant-level parameters: its simulator, and its predictions of each trial."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from stratmix.config.families.parameters import PREVIOUS, RANDOM
from stratmix.errors import StratmixError
from stratmix.model.families.choice.design import ChoiceDesign
from stratmix.model.families.choice.integrals import estimate_error_rates
from stratmix.model.families.parametric.choice_likelihood import ChoiceLikelihood
from stratmix.model.families.parametric.formulas import NUMBER
from stratmix.model.families.parametric.population import FITTED_UNIT_VALUES
from stratmix.model.families.parametric.trials import ClassFormulas, OptionFormulas, TrialRun, iterate_trials
from stratmix.model.membership.base import sample_categorical
from stratmix.model.parameters import Values


class ParametricChoiceFamily(ChoiceLikelihood):
    """Simulates all replicates together, because a state makes each trial depend on the one before."""

    simulation_settings = ("error_rate",)

    @property
    def simulation_obstacle(self) -> str | None:
        return self.spec.simulation_obstacle

    @property
    def has_fitted_replicates(self) -> bool:
        # An error rate has no population, so a new participant would not resemble the observed ones.
        return bool(self.simulation_obstacle) or any(each.predict for each in self.spec.classes.values())

    @cached_property
    def _payoff_formulas(self) -> dict[str, OptionFormulas]:
        payoffs = self.spec.payoffs or {}
        symbols = {RANDOM: NUMBER} | {f"{PREVIOUS}.{name}": NUMBER for name in payoffs} | self._response_symbols
        return {name: self._compile_options(f"payoffs.{name}", each, symbols) for name, each in payoffs.items()}

    def _evaluate_payoff(self, name: str, rows: np.ndarray, previous: np.ndarray, random: np.ndarray) -> np.ndarray:
        """Return what each option pays, as (options, rows, draws).

        Args:
            name: A key of `payoffs`.
            rows: Indices of observations.
            previous: (payoffs, rows, draws) values of the trial before.
            random: (rows, draws) uniform numbers.
        """
        formulas = self._payoff_formulas[name]
        symbols = {f"{PREVIOUS}.{key}": each[None] for key, each in zip(self._payoff_formulas, previous, strict=True)}
        symbols |= dict.fromkeys(self.response_columns, self._option_codes[:, None, None])
        run = TrialRun(
            ClassFormulas(formulas), self.dataset, {RANDOM: random}, self.options, np.ones(random.shape, bool)
        )
        return np.broadcast_to(run.evaluate(formulas, rows, symbols), (len(self.options), *random.shape))

    def _sample_payoffs(
        self, rows: np.ndarray, choices: np.ndarray, previous: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return (payoffs, units, draws) values of the (units, draws) `choices`, given those of the last trial."""
        previous = np.where(self.dataset.is_block_start[rows, None], 0, previous)
        payoffs = np.empty(previous.shape)
        for index, name in enumerate(self._payoff_formulas):
            by_option = self._evaluate_payoff(name, rows, previous, rng.random(choices.shape))
            payoffs[index] = np.take_along_axis(by_option, choices[None], axis=0)[0]
        return payoffs

    def _estimate_fixed_error_rates(self, class_index: int) -> np.ndarray:
        """Return the (units, error levels) posterior means in a class that predicts without parameters."""
        return estimate_error_rates(self.fixed.class_counts[class_index].counts, *self.fixed.design.error_range)

    def _choose_error_rates(
        self, values: Values, classes: np.ndarray, linked: dict[int, np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """Return (units, draws) rates, for `classes` of that shape."""
        if "error_rate" in values:
            return np.broadcast_to(values["error_rate"], classes.shape)
        rates = rng.uniform(*self.fixed.design.error_range, classes.shape)
        if FITTED_UNIT_VALUES in values:
            for k in self.fixed.design.predicting_classes:
                rates = np.where(classes == k, self._estimate_fixed_error_rates(k).mean(axis=1, keepdims=True), rates)
            for k, own in linked.items():
                rates = np.where(classes == k, self.estimate_error_rates(k, np.arange(self.unit_count), own), rates)
        return rates

    def _simulate_fixed_classes(
        self, classes: np.ndarray, error_rate: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return (observations, options, draws) counts, which are arbitrary for members of parametric classes."""
        counts = np.zeros((*self.fixed.responses.shape, classes.shape[1]))
        for draw in np.flatnonzero(~np.isin(classes, list(self.formulas)).all(axis=0)):
            values = {"error_rate": error_rate[:, draw, None]}
            counts[..., draw] = self.fixed.simulate_responses(values, classes[:, draw], rng, None)
        return counts

    def _sample_counts(self, probability: np.ndarray, trial_count: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return (units, options, draws) counts from (options, units, draws) probabilities and (units,) trials."""
        option_count, *shape = probability.shape
        if (trial_count == 1).all():  # The usual case, in which a multinomial is slow.
            choices = sample_categorical(probability.reshape(option_count, -1).T, rng).reshape(shape)
            return choices[:, None] == np.arange(option_count)[:, None]
        return rng.multinomial(trial_count[:, None], probability.transpose(1, 2, 0)).swapaxes(1, 2)

    @np.errstate(all="ignore")
    def _simulate_batch(self, values: Values, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return (observations, columns of `responses`, draws), for (units, draws) `classes`."""
        is_fitted, option_count = FITTED_UNIT_VALUES in values, len(self.options)
        if self.simulation_obstacle and not is_fitted:
            raise StratmixError(self.simulation_obstacle)
        by_column = self.population.sample_units(values, rng, classes.shape[1:])
        linked = {k: self.population.select_class(k, by_column) for k in self.formulas if (classes == k).any()}
        runs = {k: self.create_simulation_run(k, own, classes == k, values) for k, own in linked.items()}
        error_rate, is_parametric = self._choose_error_rates(values, classes, linked, rng), np.isin(classes, list(runs))
        responses = np.repeat(self.responses[..., None].astype(float), classes.shape[1], axis=2)
        responses[:, :option_count] = self._simulate_fixed_classes(classes, error_rate, rng)

        payoffs = np.zeros((len(self._payoff_formulas), *classes.shape))
        for rows, is_present in iterate_trials(self.dataset, np.arange(self.unit_count)):
            probability = np.full((option_count, *classes.shape), 1 / option_count)
            for k, run in runs.items():
                own = self.compute_probabilities(k, run, rows, run.predict(rows), error_rate)
                np.copyto(probability, own, where=(classes == k) & ~np.isnan(own))
            counts = self._sample_counts(probability, self.fixed.design.trial_count[rows], rng)
            counts = np.where(is_parametric[:, None], counts, responses[rows, :option_count])
            responses[rows[is_present], :option_count] = counts[is_present]
            if is_fitted:
                for run in runs.values():
                    self._update_from_data(run, rows)
            else:
                choices = counts.argmax(axis=1)
                payoffs = self._sample_payoffs(rows, choices, payoffs, rng)
                responses[rows[is_present], option_count:] = payoffs.swapaxes(0, 1)[is_present]
                for run in runs.values():
                    self._update_states(run, rows, choices, payoffs)
        return responses

    def simulate_replicates(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> Iterator[np.ndarray]:
        return iter(np.moveaxis(self._simulate_batch(values, classes.T, rng), 2, 0))

    def predict_trials(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> dict[str, np.ndarray]:
        if class_index in self.formulas:
            by_name = self._predict_parametric_trials(class_index, units, linked)
        elif class_index in self.spec.switches or class_index in self.fixed.design.saturated_cells:
            by_name = {}
        else:
            by_name = {"p": self._predict_fixed_trials(class_index, units)}
        return {
            f"{name}_{option}": row
            for name, by_option in by_name.items()
            for option, row in zip(self.options, by_option, strict=True)
        }

    @np.errstate(all="ignore")
    def _predict_parametric_trials(
        self, class_index: int, units: np.ndarray, linked: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return each state's name, and `p` for the probabilities -> (options, observations) means over the draws."""
        run, error_rate = self.create_run(class_index, linked), self.estimate_error_rates(class_index, units, linked)
        shape = len(self.options), len(self.responses)
        means = {name: np.full(shape, np.nan) for name in [*run.formulas.update, "p"]}
        for rows, is_present, prediction in self.replay_trials(run, units):
            probability = self.compute_probabilities(class_index, run, rows, prediction, error_rate)
            for name, array in (run.states | {"p": probability}).items():
                means[name][:, rows[is_present]] = np.broadcast_to(array, probability.shape).mean(axis=2)[:, is_present]
        return means

    def _predict_fixed_trials(self, class_index: int, units: np.ndarray) -> np.ndarray:
        """Return (options, observations) probabilities."""
        design, unit = self.fixed.design, self.dataset.observation_unit
        error_rate = np.zeros(len(unit))
        if class_index in design.predicting_classes:
            error_rate = self._estimate_fixed_error_rates(class_index)[unit, design.error_levels[class_index]]
        probability = design.compute_probabilities(design.predictions[class_index], error_rate).T
        return np.where(np.isin(unit, units), probability, np.nan)

    def validate_data(self) -> None:
        _ = self.responses, self.fixed.design.error_levels, self._option_codes  # Each raises for an invalid value.
        if self.dataset is self.reference:
            spec = self.spec
            classes = {name: each for name, each in spec.classes.items() if name not in spec.parametric_classes}
            ChoiceDesign(spec.model_copy(update={"classes": classes}), self.dataset, self.dataset).validate_classes()
            self._validate_payoffs()
        super().validate_data()

    @np.errstate(all="ignore")
    def _validate_payoffs(self) -> None:
        """Raise now for a payoff that is not finite, since the first simulation comes after the fit."""
        rows = np.arange(len(self.responses))
        previous = np.nan_to_num(np.roll(self.responses[:, len(self.options) :], 1, axis=0)).T
        previous = np.where(self.dataset.is_block_start, 0, previous)[..., None]
        for name in self._payoff_formulas:
            self._evaluate_payoff(name, rows, previous, np.full((len(rows), 1), 0.5))
