"""The options, and what each class predicts in each trial."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from stratmix.config.families.choice import ChoiceSpec
from stratmix.data.dataset import Dataset
from stratmix.data.labels import list_distinct, match_labels
from stratmix.errors import StratmixError, format_suggestion
from stratmix.model.families.trials import index_distinct_rows, require_distinct_classes

NO_PREDICTION = -1
MAX_OPTIONS = 50
"""More distinct responses than this are probably numbers or free text. Each option takes a column of counts."""
MAX_ERROR_LEVELS = 20


@dataclass(frozen=True)
class ChoiceDesign:
    """Everything about the trials that does not depend on the responses. See `ResponseFamily` for the fields."""

    spec: ChoiceSpec
    dataset: Dataset
    reference: Dataset

    @cached_property
    def options(self) -> list[str]:
        options = self.spec.options or self.reference.observations["response"].unique().sort().to_list()
        if len(options) < 2:
            raise StratmixError(f"Every response is '{options[0]}'. List the possible responses in `options`.")
        if len(options) > MAX_OPTIONS:
            raise StratmixError(
                f"Found {len(options):,} different responses, but a choice has at most {MAX_OPTIONS} options. "
                "Check `data.response`; for numeric responses use `kind: judgment`."
            )
        return options

    @property
    def error_range(self) -> tuple[float, float]:
        return self.spec.error.between or (0, 1 - 1 / len(self.options))

    @cached_property
    def trial_count(self) -> np.ndarray:
        """The number of trials that each observation stands for."""
        return self.dataset.observations["count"].to_numpy()

    @cached_property
    def predicting_classes(self) -> dict[int, str]:
        """The index and name of each class that has `predict`."""
        return {k: name for k, (name, definition) in enumerate(self.spec.classes.items()) if definition.predict}

    @cached_property
    def predictions(self) -> np.ndarray:
        """(classes + 1, observations): the predicted option's index, or NO_PREDICTION. The last is the contaminant."""
        predictions = np.full((len(self.spec.classes) + 1, len(self.trial_count)), NO_PREDICTION, np.int8)
        for class_index, (name, definition) in enumerate(self.spec.classes.items()):
            if definition.predict:
                predictions[class_index] = self._encode_labels(
                    self.dataset.get_label_predictor(definition.predict),
                    dict.fromkeys(self.spec.no_prediction, NO_PREDICTION),
                    f"the prediction of classes.{name}",
                    "If it means that the strategy guesses, add it to `no_prediction`; if it is a possible response, "
                    "to `options`.",
                )
        return predictions

    def encode_responses(self) -> np.ndarray:
        """Return the (observations, options) counts of the dataset's responses."""
        labels = self.dataset.observations["response"]
        option = self._encode_labels(labels, {}, "the response", "Correct it, or add it to `data.missing`.")
        return (option[:, None] == np.arange(len(self.options))) * self.trial_count[:, None]

    def _encode_labels(self, labels: pl.Series, extra_codes: dict[str, int], subject: str, advice: str) -> np.ndarray:
        codes = {option: position for position, option in enumerate(self.options)} | extra_codes
        codes |= {label: codes[match] for label, match in match_labels(list_distinct(labels), list(codes)).items()}
        encoded = labels.replace_strict(codes, default=None, return_dtype=pl.Int8)
        if encoded.has_nulls():
            first = int(encoded.is_null().arg_true()[0])
            raise StratmixError(
                f"Row {self.dataset.observations['row'][first]} of the data: {subject} is {labels[first]!r:.60}, "
                f"which is not an option. {format_suggestion(labels[first], self.options)} {advice}"
            )
        return encoded.to_numpy()

    @cached_property
    def ordered_values(self) -> dict[int, np.ndarray]:
        """Class index -> the increasing values of its `error_increases_with`, in the trials that it predicts."""
        ordered_values = {}
        for class_index, (name, definition) in enumerate(self.spec.classes.items()):
            if definition.predict and (text := definition.error_increases_with):
                labels = self.reference.get_label_predictor(definition.predict)
                has_prediction = ~labels.is_in(list(match_labels(list_distinct(labels), self.spec.no_prediction)))
                is_used = (has_prediction & (self.reference.observations["count"] > 0)).to_numpy()
                values = np.unique(_round_values(self.reference.get_numeric_predictor(text)[is_used]))
                if not 1 <= len(values) <= MAX_ERROR_LEVELS:
                    raise StratmixError(
                        f"classes.{name}: `error_increases_with` has {len(values):,} distinct values in the trials "
                        f"that the class predicts, but needs 1 to {MAX_ERROR_LEVELS}, each with its own error rate. "
                        "Use fewer, for example with round(...)."
                    )
                ordered_values[class_index] = values
        return ordered_values

    def get_level_count(self, class_index: int) -> int:
        """Return the number of error rates of a class that does not switch."""
        if class_index in self.ordered_values:
            return len(self.ordered_values[class_index])
        return int(class_index in self.predicting_classes)

    @cached_property
    def error_levels(self) -> np.ndarray:
        """Like `predictions`: the index of the error rate that applies among the class's own; 0 if none does."""
        levels = np.zeros_like(self.predictions)
        for class_index, (name, definition) in enumerate(self.spec.classes.items()):
            if definition.error_increases_with:
                known = self.ordered_values[class_index]
                values = _round_values(self.dataset.get_numeric_predictor(definition.error_increases_with))
                is_used = (self.predictions[class_index] != NO_PREDICTION) & (self.trial_count > 0)
                if len(unknown := np.flatnonzero(is_used & ~np.isin(values, known))):
                    raise StratmixError(
                        f"Row {self.dataset.observations['row'][int(unknown[0])]} of the data: classes.{name}."
                        f"error_increases_with is {values[unknown[0]]:g}, which the fitted data do not have. "
                        "Remove such trials, or fit all participants together."
                    )
                levels[class_index] = np.searchsorted(known, values) * is_used
        return levels

    @cached_property
    def saturated_cells(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Class index -> `index_distinct_rows` of the unit and the class's `saturated_by`."""
        return {
            class_index: index_distinct_rows(self.dataset.observation_unit, self.dataset.get_label_predictor(text))
            for class_index, definition in enumerate(self.spec.classes.values())
            if (text := definition.saturated_by)
        }

    def compute_probabilities(self, prediction: np.ndarray, error_rate: np.ndarray) -> np.ndarray:
        """Return (observations, options) choice probabilities, from each observation's prediction and error rate."""
        option_count = len(self.options)
        other = np.where(prediction == NO_PREDICTION, 1 / option_count, error_rate / (option_count - 1))
        return np.where(prediction == np.arange(option_count)[:, None], 1 - error_rate, other).T

    def validate_classes(self) -> None:
        """Raise a StratmixError for two classes with the same predictions and the same error model."""
        signatures: dict[str, Hashable] = {}
        has_trials = self.trial_count > 0
        for class_index, name in enumerate(self.spec.classes):
            if class_index in self.saturated_cells:
                signatures[name] = self.saturated_cells[class_index][1].tobytes()
            elif class_index not in self.spec.switches:
                columns = (self.predictions, self.error_levels)
                signatures[name] = tuple(column[class_index, has_trials].tobytes() for column in columns)
        require_distinct_classes(signatures)


def _round_values(values: np.ndarray) -> np.ndarray:
    """Return `values` at single precision, so that an expression's rounding error makes no new error level."""
    return values.round(12).astype(np.float32)
