"""The family of choices with participant-level parameters: its simulator, and its predictions of each trial."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from stratmix.config.families.parameters import CHOSEN, PREVIOUS, RANDOM, is_symbol, list_names, list_texts
from stratmix.errors import StratmixError
from stratmix.model.families.choice.design import ChoiceDesign
from stratmix.model.families.choice.integrals import estimate_error_rates
from stratmix.model.families.parametric.choice_likelihood import ChoiceLikelihood
from stratmix.model.families.parametric.population import FITTED_UNIT_VALUES
from stratmix.model.families.parametric.trials import ClassFormulas, OptionFormulas, TrialRun, iterate_trials
from stratmix.model.membership.base import sample_categorical
from stratmix.model.parameters import Values


class ParametricChoiceFamily(ChoiceLikelihood):
    """Simulates all replicates together, because a state makes each trial depend on the one before."""

    simulation_settings = ("error_rate",)

    @cached_property
    def feedback_columns(self) -> list[str]:
        """The columns that the states' updates read, apart from the response."""
        updates = list_texts(*(state.update for each in self.spec.classes.values() for state in each.state.values()))
        variables = set(self.spec.data_layout.variables) - set(self.response_columns)
        return [name for name in list_names(updates) if name in variables and name != CHOSEN]

    @property
    def simulation_obstacle(self) -> str | None:
        if self.spec.payoffs is not None or not (columns := self.feedback_columns):
            return None
        return (
            f"learning cannot be simulated, because the data do not say what {', '.join(map(repr, columns))} would "
            "have been after another choice. Give `payoffs`: for each column that depends on the choice, its value "
            "for each option. If none does, write `payoffs: {}`."
        )

    @property
    def has_fitted_replicates(self) -> bool:
        # An error rate has no population, so a new participant would not resemble the observed ones.
        return bool(self.simulation_obstacle) or any(each.predict for each in self.spec.classes.values())

    @cached_property
    def _payoff_formulas(self) -> list[OptionFormulas]:
        payoffs = self.spec.payoffs or {}
        names = [name for name in list_names(list_texts(*payoffs.values())) if is_symbol(name, [RANDOM, PREVIOUS])]
        symbols = self.list_symbols(names, ())
        return [self._compile_options(f"payoffs.{name}", each, symbols) for name, each in payoffs.items()]

    def _sample_payoffs(
        self, rows: np.ndarray, choices: np.ndarray, previous: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return (payoffs, units, draws) values of the (units, draws) `choices`, given those of the last trial."""
        symbols = {
            f"{PREVIOUS}.{name}": each[None] for name, each in zip(self.spec.payoffs or (), previous, strict=True)
        }
        payoffs, shape = np.empty(previous.shape), (len(self.options), *choices.shape)
        for index, formulas in enumerate(self._payoff_formulas):
            run = TrialRun(ClassFormulas(formulas), self.dataset, {RANDOM: rng.random(choices.shape)}, is_strict=True)
            by_option = np.broadcast_to(run.evaluate(formulas, rows, symbols), shape)
            payoffs[index] = np.take_along_axis(by_option, choices[None], axis=0)[0]
        return payoffs

    def _estimate_fixed_error_rates(self, class_index: int) -> np.ndarray:
        """Return the (units, error levels) posterior means in a class that predicts without parameters."""
        return estimate_error_rates(self.fixed.class_counts[class_index].counts, *self.fixed.design.error_range)

    def _choose_error_rates(
        self, values: Values, classes: np.ndarray, linked: dict[int, np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """Return (units, draws) rates, for `classes` of that shape."""
        rates = rng.uniform(*self.fixed.design.error_range, classes.shape)
        if FITTED_UNIT_VALUES not in values:
            return rates * 0 + values.get("error_rate", rates)
        for k in self.fixed.design.predicting_classes:
            rates = np.where(classes == k, self._estimate_fixed_error_rates(k).mean(axis=1, keepdims=True), rates)
        for k, own in linked.items():
            rates = np.where(classes == k, self.estimate_error_rates(k, np.arange(self.unit_count), own), rates)
        return rates

    @np.errstate(all="ignore")
    def _simulate_batch(self, values: Values, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return (observations, columns of `responses`, draws), for (units, draws) `classes`."""
        is_fitted, option_count, trial_count = (
            FITTED_UNIT_VALUES in values,
            len(self.options),
            self.fixed.design.trial_count,
        )
        if self.simulation_obstacle and not is_fitted:
            raise StratmixError(self.simulation_obstacle)
        by_column = self.population.sample_units(values, rng, classes.shape[1:])
        linked = {k: self.population.select_class(k, by_column) for k in self.formulas if (classes == k).any()}
        error_rate, runs = self._choose_error_rates(values, classes, linked, rng), {}
        runs = {k: self.create_run(k, own) for k, own in linked.items()}
        responses = np.repeat(self.responses[..., None].astype(float), classes.shape[1], axis=2)
        for draw in np.flatnonzero(~np.isin(classes, list(runs)).all(axis=0)):
            own = {"error_rate": error_rate[:, draw, None]}
            responses[:, :option_count, draw] = self.fixed.simulate_responses(own, classes[:, draw], rng, None)

        payoffs, has_counts = np.zeros((len(self._payoff_formulas), *classes.shape)), (trial_count != 1).any()
        for rows, is_present in iterate_trials(self.dataset, np.arange(self.unit_count)):
            # The other classes' responses are certain by now.
            probability = responses[rows, :option_count].swapaxes(0, 1) / trial_count[rows, None]
            for k, run in runs.items():
                own_probability = self.compute_probabilities(k, run, rows, run.predict(rows), error_rate)
                probability = np.where(classes == k, np.nan_to_num(own_probability, nan=1 / option_count), probability)
            choices = sample_categorical(probability.reshape(option_count, -1).T, rng).reshape(classes.shape)
            counts = choices[:, None] == np.arange(option_count)[:, None]
            if has_counts:
                counts = rng.multinomial(trial_count[rows, None], probability.transpose(1, 2, 0)).swapaxes(1, 2)
                counts = np.where(np.isin(classes, list(runs))[:, None], counts, responses[rows, :option_count])
            responses[rows[is_present], :option_count] = counts[is_present]
            if not is_fitted:
                payoffs = self._sample_payoffs(rows, choices, payoffs, rng)
                responses[rows[is_present], option_count:] = payoffs.swapaxes(0, 1)[is_present]
            for run in runs.values():
                if is_fitted:
                    self._update_from_data(run, rows)
                else:
                    self._update_states(run, rows, choices, payoffs)
        return responses

    def simulate_replicates(
        self, values: Values, classes: np.ndarray, rng: np.random.Generator, step: np.ndarray | float | None
    ) -> Iterator[np.ndarray]:
        return iter(np.moveaxis(self._simulate_batch(values, classes.T, rng), 2, 0))

    @np.errstate(all="ignore")
    def predict_trials(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> dict[str, np.ndarray]:
        design, unit = self.fixed.design, self.dataset.observation_unit
        if class_index in self.formulas:
            by_name = {
                name: np.full((len(self.options), len(unit)), np.nan) for name in self.formulas[class_index].update
            }
            probability = np.full((len(self.options), len(unit)), np.nan)
            run, error_rate = (
                self.create_run(class_index, linked),
                self.estimate_error_rates(class_index, units, linked),
            )
            for rows, is_present, prediction in self.replay_trials(run, units):
                current = self.compute_probabilities(class_index, run, rows, prediction, error_rate)
                for target, array in zip(
                    [probability, *by_name.values()], [current, *run.states.values()], strict=True
                ):
                    target[:, rows[is_present]] = np.broadcast_to(array, current.shape).mean(axis=2)[:, is_present]
        elif class_index in self.spec.switches or class_index in design.saturated_cells:
            return {}
        else:
            rate, by_name = np.zeros(len(unit)), {}
            if class_index in design.predicting_classes:
                rate = self._estimate_fixed_error_rates(class_index)[unit, design.error_levels[class_index]]
            probability = design.compute_probabilities(design.predictions[class_index], rate).T
        arrays = [*by_name.items(), ("p", probability)]
        return {
            f"{name}_{option}": row for name, each in arrays for option, row in zip(self.options, each, strict=True)
        }

    def validate_data(self) -> None:
        spec, _ = self.spec, (self.responses, self.fixed.design.error_levels, self._payoff_formulas)
        if self.dataset is self.reference:
            classes = {name: each for name, each in spec.classes.items() if name not in spec.parametric_classes}
            ChoiceDesign(spec.model_copy(update={"classes": classes}), self.dataset, self.dataset).validate_classes()
        super().validate_data()
