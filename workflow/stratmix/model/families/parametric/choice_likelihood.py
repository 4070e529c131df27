"""The likelihood of choices from utilities or predictions that have parameters and states."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import softmax

from stratmix.config.families.choice import ChoiceClass, ChoiceSpec
from stratmix.config.families.parameters import CHOSEN, LAPSE_RATE, ParameterPrior, list_names, list_texts
from stratmix.data.dataset import VARIABLE_PREFIX, Dataset
from stratmix.data.expressions import Value
from stratmix.errors import StratmixError
from stratmix.model.families.base import ChangePoints, Components
from stratmix.model.families.choice.design import NO_PREDICTION
from stratmix.model.families.choice.family import ChoiceFamily
from stratmix.model.families.choice.integrals import estimate_error_rates, integrate_error_rates
from stratmix.model.families.parametric.family import DEFAULT_LAPSE_PRIOR, ParametricFamily
from stratmix.model.families.parametric.formulas import NUMBER
from stratmix.model.families.parametric.operations import describe_code, encode_label
from stratmix.model.families.parametric.trials import ClassFormulas, OptionFormulas, TrialRun, find_option


def compute_log_odds(utility: np.ndarray, choices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the (options - 1, units, draws) log odds of each other option against the chosen one.

    Args:
        utility: Broadcasts to `shape`.
        choices: (units,) option indices.
        shape: The numbers of options, units and draws.
    """
    utility, option_count = np.broadcast_to(utility, shape), shape[0]
    if option_count == 2:  # The usual case, which needs no indexing.
        return (utility[1:] - utility[0]) * (1.0 - 2 * choices[:, None])
    chosen_first = utility[(choices + np.arange(option_count)[:, None]) % option_count, np.arange(len(choices))]
    return chosen_first[1:] - chosen_first[0]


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
    def _option_codes(self) -> np.ndarray:
        codes = list(map(encode_label, self.options))
        if repeated := [label for label, code in zip(self.options, codes, strict=True) if codes.count(code) > 1]:
            raise StratmixError(
                f"A formula cannot tell the options {', '.join(map(repr, repeated))} apart. Rename one."
            )
        return np.array(codes)

    @cached_property
    def _response_symbols(self) -> dict[str, Value]:
        """The response is a number if every option is, and otherwise text."""
        options = pl.Series(self.options)
        is_numeric = not options.cast(pl.Float64, strict=False).has_nulls()
        return dict.fromkeys(self.response_columns, NUMBER if is_numeric else Value.from_series(options[:1]))

    def _compile_options(self, key: str, formula: str | dict[str, str], symbols: dict[str, Value]) -> OptionFormulas:
        if isinstance(formula, str):
            return OptionFormulas(key, [self.compile_text(key, formula, symbols)])
        texts = {find_option(label, self.options, key): text for label, text in formula.items()}
        if not len(texts) == len(formula) == len(self.options):
            raise StratmixError(
                f"{key}: give one expression for each of the options {', '.join(self.options)}. "
                f"Found {', '.join(formula) or 'none'}."
            )
        return OptionFormulas(key, [self.compile_text(key, text, symbols) for _, text in sorted(texts.items())])

    @cached_property
    def formulas(self) -> dict[int, ClassFormulas]:
        return {k: self._compile_class(self.classes[k]) for k in self.population.class_parameters}

    def _compile_class(self, name: str) -> ClassFormulas:
        definition, key = self.spec.classes[name], f"classes.{name}"
        consequences = dict.fromkeys(self.spec.payoffs or (), NUMBER) | self._response_symbols
        before_choice = [definition.predict, definition.utility, *(each.initial for each in definition.state.values())]
        if found := [each for each in list_names(list_texts(*before_choice)) if each in consequences]:
            raise StratmixError(f"{key}: '{found[0]}' is known only after the choice, so only an `update` may use it.")
        symbols = self.list_symbols(name) | consequences
        if definition.utility:
            prediction = self._compile_options(f"{key}.utility", definition.utility, symbols)
        else:
            formula = self.compile_text(f"{key}.predict", str(definition.predict), symbols, allows_text=True)
            prediction = OptionFormulas(f"{key}.predict", [formula])
        initial, update = {}, {}
        for state, each in definition.state.items():
            initial[state] = self._compile_options(f"{key}.state.{state}.initial", each.initial, symbols)
            update[state] = self._compile_options(f"{key}.state.{state}.update", each.update, symbols)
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
            pl.Series(VARIABLE_PREFIX + name, values[row], pl.Float64, nan_to_null=True)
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
        if not run.formulas.update:
            return
        consequences = {CHOSEN: (choices == np.arange(len(self.options))[:, None, None]).astype(float)}
        consequences |= dict(zip(self.spec.payoffs or (), payoffs[:, None], strict=True))
        consequences |= dict.fromkeys(self.response_columns, self._option_codes[choices][None])
        run.update(rows, consequences)

    def _update_from_data(self, run: TrialRun, rows: np.ndarray) -> None:
        payoffs = self.responses[rows, len(self.options) :].T
        self._update_states(run, rows, self.choices[rows, None], payoffs[..., None])

    def replay_trials(self, run: TrialRun, units: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for rows, is_present, prediction in super().replay_trials(run, units):
            yield rows, is_present, prediction
            self._update_from_data(run, rows)

    def _has_utility(self, class_index: int) -> bool:
        return bool(self.spec.classes[self.classes[class_index]].utility)

    @np.errstate(all="ignore")
    def compute_log_likelihood(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> np.ndarray:
        if self._has_utility(class_index):
            return self._compute_utility_log_likelihood(class_index, units, linked)
        counts, guessed = self._count_errors(class_index, units, linked)
        log_likelihood = integrate_error_rates(counts, *self.fixed.design.error_range)
        log_likelihood -= np.log(len(self.options) - 1) * counts[:, 0, 1] + np.log(len(self.options)) * guessed
        return log_likelihood.reshape(linked.shape[:2])

    def _compute_utility_log_likelihood(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> np.ndarray:
        run, option_count, shape = self.create_run(class_index, linked), len(self.options), linked.shape[:2]
        lapse_rate = run.parameters.get(LAPSE_RATE)
        # A logarithm for each trial would take a quarter of the time. So the reciprocals of the probabilities
        # are multiplied, for as long as their product is finite.
        total, product = np.zeros(shape), np.ones(shape)
        for rows, is_present, utility in self.replay_trials(run, units):
            log_odds = compute_log_odds(utility, self.choices[rows], (option_count, *shape))
            reciprocal = np.exp(log_odds).sum(axis=0, initial=1)
            if lapse_rate is not None:
                reciprocal = 1 / ((1 - lapse_rate) / reciprocal + lapse_rate / option_count)
            reciprocal[~is_present] = 1
            count = self.fixed.design.trial_count[rows, None]
            if (count == 1).all() and not np.isinf(extended := product * reciprocal).any():
                product = extended
                continue
            log_reciprocal, has_overflow = np.log(reciprocal), np.isinf(reciprocal)
            log_reciprocal[has_overflow] = np.logaddexp.reduce(log_odds[:, has_overflow])
            total, product = total - np.log(product) - count * log_reciprocal, np.ones(shape)
        return total - np.log(product)

    def _decode_prediction(self, run: TrialRun, rows: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Return the index of the option that a `predict` gives, or NO_PREDICTION, also where it is not finite."""
        codes = prediction[0]
        option = np.full(codes.shape, NO_PREDICTION)
        for index, code in enumerate(self._option_codes):
            option[codes == code] = index
        is_invalid = (option == NO_PREDICTION) & np.isfinite(codes)
        for label in self.spec.no_prediction:
            is_invalid &= codes != encode_label(label)
        if is_invalid.any():
            (unit, draw), formulas = np.argwhere(is_invalid)[0], run.formulas.prediction
            found = describe_code(codes[unit, draw], formulas.formulas[0].labels)
            raise StratmixError(
                f"Row {self.dataset.observations['row'][int(rows[unit])]} of the data: {formulas.key} gives {found}, "
                f"which is not one of {', '.join(self.options)}. If it means that the strategy guesses, add it to "
                "`no_prediction`. For a probability, use `utility`."
            )
        return option

    def _count_errors(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (units * draws, 1, 2) followed and unfollowed trials, and the trials without a prediction.

        The latter are NaN where a prediction is undefined.
        """
        run = self.create_run(class_index, linked)
        followed, predicted, total = np.zeros((3, *linked.shape[:2]), int)
        is_defined = np.ones(total.shape, bool)
        for rows, is_present, prediction in self.replay_trials(run, units):
            option = self._decode_prediction(run, rows, prediction)
            count = np.where(is_present, self.fixed.design.trial_count[rows], 0)[:, None]
            followed += count * (option == self.choices[rows, None])
            predicted += count * (option != NO_PREDICTION)
            total += count
            is_defined &= np.isfinite(prediction[0])
        counts = np.stack([followed, predicted - followed], axis=-1)
        return counts.reshape(-1, 1, 2), np.where(is_defined, total - predicted, np.nan).ravel()

    def require_finite(self, class_index: int, units: np.ndarray, linked: np.ndarray) -> None:
        super().require_finite(class_index, units, linked)
        self.estimate_error_rates(class_index, units, linked)  # Raises for a prediction that is not an option.

    @np.errstate(all="ignore")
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
