"""The likelihood of choices from utilities or predictions that have parameters and states."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import softmax

from stratmix.config.families.choice import ChoiceClass, ChoiceSpec
from stratmix.config.families.parameters import LAPSE_RATE, ParameterPrior, list_names, list_texts
from stratmix.data.dataset import VARIABLE_PREFIX, Dataset
from stratmix.data.expressions import Value
from stratmix.data.labels import normalize_label
from stratmix.errors import StratmixError
from stratmix.model.families.base import ChangePoints, Components
from stratmix.model.families.choice.design import NO_PREDICTION
from stratmix.model.families.choice.family import ChoiceFamily
from stratmix.model.families.choice.integrals import estimate_error_rates, integrate_error_rates
from stratmix.model.families.parametric.family import DEFAULT_LAPSE_PRIOR, ParametricFamily
from stratmix.model.families.parametric.formulas import describe_code, encode_label
from stratmix.model.families.parametric.trials import (
    ClassFormulas,
    OptionFormulas,
    TrialRun,
    find_option,
)

MAX_LOG_ODDS = 700
"""Beyond this, exp overflows."""


class ChoiceLikelihood(ParametricFamily[ChoiceSpec]):
    """`responses` are (observations, options) counts, followed by a column for each of `payoffs`."""

    @cached_property
    def fixed(self) -> ChoiceFamily:
        """The family of the other classes, in which the parametric ones guess."""
        spec = self.spec
        classes = spec.classes | dict.fromkeys(spec.parametric_classes, ChoiceClass(guess=True))
        changes = {"classes": classes, "contaminant": spec.has_contaminant, "parameters": {}}
        return ChoiceFamily(spec.model_copy(update=changes), self.dataset, self.reference)

    @property
    def options(self) -> list[str]:
        return self.fixed.design.options

    @cached_property
    def built_in_parameters(self) -> dict[str, dict[str, ParameterPrior]]:
        spec = self.spec
        return {
            name: {LAPSE_RATE: DEFAULT_LAPSE_PRIOR}
            for name, definition in spec.classes.items()
            if definition.utility and spec.has_lapses(name)
        }

    @cached_property
    def response_columns(self) -> list[str]:
        """The names under which the formulas read the response."""
        key = normalize_label(self.dataset.column_names.get("response", ""))
        return [name for name in self.spec.data_layout.variables if normalize_label(name) == key]

    @cached_property
    def _option_codes(self) -> np.ndarray:
        codes = np.array([encode_label(label) for label in (*self.options, *self.spec.no_prediction)])
        if len(set(codes)) < len(codes):
            raise StratmixError("Two options differ only in spelling, which a formula cannot tell apart. Rename one.")
        return codes

    def _compile_options(
        self, key: str, formula: str | dict[str, str], symbols: dict[str, Value], allows_text: bool = False
    ) -> OptionFormulas:
        if isinstance(formula, str):
            return OptionFormulas(key, [self.compile_text(key, formula, symbols, allows_text)])
        texts = {find_option(label, self.options, key): text for label, text in formula.items()}
        if not len(texts) == len(formula) == len(self.options):
            raise StratmixError(f"{key}: give one expression for each of the options {', '.join(self.options)}.")
        return OptionFormulas(key, [self.compile_text(key, text, symbols) for _, text in sorted(texts.items())])

    @cached_property
    def formulas(self) -> dict[int, ClassFormulas]:
        return {k: self._compile_class(self.classes[k]) for k in self.population.class_parameters}

    def _compile_class(self, name: str) -> ClassFormulas:
        definition, key = self.spec.classes[name], f"classes.{name}"
        symbols = self.list_symbols(list_names(definition.list_formulas()), self.spec.list_columns(name))
        is_numeric = all(pl.Series(self.options).cast(pl.Float64, strict=False).is_not_null())
        response = Value.from_numbers(np.ones(())) if is_numeric else Value.from_series(pl.Series(self.options[:1]))
        consequences = self.list_symbols(self.spec.payoffs or (), ()) | dict.fromkeys(self.response_columns, response)
        before_choice = [definition.predict, definition.utility, *(each.initial for each in definition.state.values())]
        if found := [each for each in list_names(list_texts(*before_choice)) if each in consequences]:
            raise StratmixError(f"{key}: '{found[0]}' is known only after the choice, so only an `update` may use it.")
        if definition.utility:
            prediction = self._compile_options(f"{key}.utility", definition.utility, symbols)
        else:
            prediction = self._compile_options(f"{key}.predict", str(definition.predict), symbols, allows_text=True)
        initial, update = (
            {
                state: self._compile_options(f"{key}.state.{state}.{part}", getattr(each, part), symbols | consequences)
                for state, each in definition.state.items()
            }
            for part in ("initial", "update")
        )
        return ClassFormulas(prediction, initial, update)

    @cached_property
    def responses(self) -> np.ndarray:
        payoffs = [self.dataset.observations[VARIABLE_PREFIX + name] for name in self.spec.payoffs or ()]
        if found := [each.name.removeprefix(VARIABLE_PREFIX) for each in payoffs if each.dtype == pl.String]:
            raise StratmixError(f"payoffs: the column '{found[0]}' holds text, but needs numbers. Recode it.")
        return np.column_stack([self.fixed.responses, *(each.to_numpy() for each in payoffs)])

    @cached_property
    def choices(self) -> np.ndarray:
        """Each observation's option index."""
        return self.fixed.responses.argmax(axis=1)

    def build_dataset(self, responses: np.ndarray) -> Dataset:
        counts, payoffs = np.split(responses, [len(self.options)], axis=1)
        dataset, row = self.fixed.build_dataset(counts.astype(int)), counts.nonzero()[0]
        columns = [
            pl.Series(VARIABLE_PREFIX + name, values[row], pl.Float64)
            for name, values in zip(self.spec.payoffs or (), payoffs.T, strict=True)
        ]
        copies = [pl.col("response").alias(VARIABLE_PREFIX + name) for name in self.response_columns]
        return dataset.__replace__(observations=dataset.observations.with_columns(*columns, *copies))

    @cached_property
    def components(self) -> Components:
        fixed = self.fixed.components
        is_parametric = np.isin(fixed.class_index, list(self.population.class_parameters))
        return fixed.__replace__(log_offset=np.where(is_parametric, 0, fixed.log_offset))

    def estimate_change_points(self, component_probability: np.ndarray) -> ChangePoints | None:
        return self.fixed.estimate_change_points(component_probability)

    def create_run(self, class_index: int, linked: np.ndarray) -> TrialRun:
        return super().create_run(class_index, linked).__replace__(options=self.options)

    def _update_states(self, run: TrialRun, rows: np.ndarray, choices: np.ndarray, payoffs: np.ndarray) -> None:
        """`choices` are (units, draws or 1) option indices, and `payoffs` has a further first dimension."""
        if run.formulas.update:
            consequences = dict(zip(self.spec.payoffs or (), payoffs[:, None], strict=True))
            consequences |= {name: self._option_codes[choices][None] for name in self.response_columns}
            run.update(rows, 1.0 * (choices == np.arange(len(self.options))[:, None, None]), consequences)

    def _update_from_data(self, run: TrialRun, rows: np.ndarray) -> None:
        self._update_states(run, rows, self.choices[rows, None], self.responses[rows, len(self.options) :].T[..., None])

    def replay_trials(self, run: TrialRun, units: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for rows, is_present, prediction in super().replay_trials(run, units):
            yield rows, is_present, prediction
            self._update_from_data(run, rows)

    def _has_utility(self, class_index: int) -> bool:
        return bool(self.spec.classes[self.classes[class_index]].utility)

    def compute_log_likelihood(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> np.ndarray:
        option_count, shape = len(self.options), linked.shape[:2]
        if not self._has_utility(class_index):
            counts, guessed = self._count_errors(class_index, units, linked)
            log_likelihood = integrate_error_rates(counts, *self.fixed.design.error_range)
            log_likelihood -= np.log(option_count - 1) * counts[:, 0, 1] + np.log(option_count) * guessed
            return log_likelihood.reshape(shape)
        run, total, unit = self.create_run(class_index, linked), np.zeros(shape), np.arange(len(units))
        lapse_rate, rotation = run.parameters.get(LAPSE_RATE), np.arange(option_count)[:, None]
        for rows, is_present, utility in self.replay_trials(run, units):
            # The chosen option comes first.
            utility = np.broadcast_to(utility, (option_count, *shape))[
                (self.choices[rows] + rotation) % option_count, unit
            ]
            odds = 1 + np.exp(np.minimum(utility[1:] - utility[0], MAX_LOG_ODDS)).sum(axis=0)
            probability = 1 / odds if lapse_rate is None else (1 - lapse_rate) / odds + lapse_rate / option_count
            total += np.log(probability) * (self.fixed.design.trial_count[rows] * is_present)[:, None]
        return total

    def _decode_prediction(self, run: TrialRun, rows: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Return the index of the option that a `predict` gives, or NO_PREDICTION. NaN gives none."""
        is_match = prediction == self._option_codes[:, None, None]
        if len(invalid := np.argwhere(~is_match.any(axis=0) & np.isfinite(prediction[0]))):
            unit, draw = invalid[0]
            raise StratmixError(
                f"Row {self.dataset.observations['row'][int(rows[unit])]} of the data: {run.formulas.prediction.key} "
                f"gives {describe_code(prediction[0, unit, draw])}, which is not one of {', '.join(self.options)}. "
                "If it means that the strategy guesses, add it to `no_prediction`. For a probability, use `utility`."
            )
        is_option = is_match[: len(self.options)]
        return np.where(is_option.any(axis=0), is_option.argmax(axis=0), NO_PREDICTION)

    def _count_errors(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (units * draws, 1, 2) followed and unfollowed trials, and the trials without a prediction.

        The latter are NaN where a prediction is undefined.
        """
        run, shape = self.create_run(class_index, linked), linked.shape[:2]
        followed, predicted, total = np.zeros(shape, int), np.zeros(shape, int), np.zeros(shape)
        for rows, is_present, prediction in self.replay_trials(run, units):
            option = self._decode_prediction(run, rows, prediction)
            count = (self.fixed.design.trial_count[rows] * is_present)[:, None]
            followed += count * (option == self.choices[rows, None])
            predicted += count * (option != NO_PREDICTION)
            total += count + 0 * prediction[0]
        return np.stack([followed, predicted - followed], -1).reshape(-1, 1, 2), (total - predicted).ravel()

    def estimate_error_rates(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> np.ndarray:
        """Return (units, draws) posterior means, which are 0 in a class with utilities."""
        if self._has_utility(class_index):
            return np.zeros(linked.shape[:2])
        counts = self._count_errors(class_index, units, linked)[0]
        return estimate_error_rates(counts, *self.fixed.design.error_range).reshape(linked.shape[:2])

    def compute_probabilities(
        self, class_index: int, run: TrialRun, rows: np.ndarray, prediction: np.ndarray, error_rate: np.ndarray
    ) -> np.ndarray:
        """Return (options, units, draws) choice probabilities from a run's `prediction` and (units, draws) rates."""
        shape = len(self.options), *error_rate.shape
        if self._has_utility(class_index):
            lapse_rate = run.parameters.get(LAPSE_RATE, 0)
            return (1 - lapse_rate) * softmax(np.broadcast_to(prediction, shape), axis=0) + lapse_rate / shape[0]
        option = np.broadcast_to(self._decode_prediction(run, rows, prediction), shape[1:])
        return self.fixed.design.compute_probabilities(option.ravel(), error_rate.ravel()).T.reshape(shape)
