"""Step through the trials of many units at once, for many values of their parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from stratmix.config.families.parameters import CHOSEN
from stratmix.data.dataset import VARIABLE_PREFIX, Dataset
from stratmix.data.labels import match_labels
from stratmix.errors import StratmixError, format_suggestion
from stratmix.model.families.parametric.formulas import Formula
from stratmix.model.families.parametric.operations import describe_code

type Symbols = dict[str, np.ndarray]
"""Name -> an array with three dimensions, which broadcasts to (options, units, draws)."""


@dataclass(frozen=True)
class OptionFormulas:
    """One formula for all options, or one for each."""

    key: str
    """Its key in the config."""
    formulas: list[Formula]


@dataclass(frozen=True)
class ClassFormulas:
    """What a class predicts, and how its states change."""

    prediction: OptionFormulas
    initial: dict[str, OptionFormulas] = field(default_factory=dict)
    update: dict[str, OptionFormulas] = field(default_factory=dict)


def find_option(label: str, options: Sequence[str], key: str) -> int:
    """Return the index of the option that the config's `key` names."""
    if not (match := match_labels([label], options)):
        raise StratmixError(f"{key}: '{label}' is not an option. {format_suggestion(label, options)}")
    return options.index(match[label])


def iterate_trials(dataset: Dataset, units: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the observation of each of `units` at each position, and whether it has one. If not, it gets its last."""
    start, stop = (np.searchsorted(dataset.observation_unit, units, side) for side in ("left", "right"))
    for position in range((stop - start).max()):
        yield np.minimum(start + position, stop - 1), start + position < stop


@dataclass
class TrialRun:
    """Evaluates one class's formulas, trial by trial. `rows` are the indices of each unit's current observation."""

    formulas: ClassFormulas
    dataset: Dataset
    parameters: dict[str, np.ndarray]
    """Name -> (units, draws) values."""
    options: Sequence[str] = ()
    must_be_finite: np.ndarray | None = None
    """(units, draws): where a result that is not finite raises a StratmixError. By default, nowhere."""
    states: Symbols = field(default_factory=dict)
    _option_indices: dict[str, int] = field(default_factory=dict)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the class's utilities or prediction, which broadcast to (options, units, draws)."""
        if self.formulas.initial and (is_start := self.dataset.is_block_start[rows, None]).any():
            self._set_states(self.formulas.initial, rows, {}, is_start)
        return self.evaluate(self.formulas.prediction, rows, self.states)

    def update(self, rows: np.ndarray, consequences: Symbols) -> None:
        """Update the states, given `chosen` and the columns that depend on the choice."""
        # No trial uses the update after a block's last one. Without it, a unit that has no more trials repeats its
        # last one exactly. The index wraps around to the first observation, which starts a block.
        has_next = ~self.dataset.is_block_start.take(rows + 1, mode="wrap")
        self._set_states(self.formulas.update, rows, self.states | consequences, has_next[:, None])

    def _set_states(
        self, formulas: dict[str, OptionFormulas], rows: np.ndarray, symbols: Symbols, is_changed: np.ndarray
    ) -> None:
        """Replace the states of the units with `is_changed`, of shape (units, 1)."""
        states = {name: self.evaluate(each, rows, symbols, is_changed) for name, each in formulas.items()}
        if not is_changed.all():
            states = {name: np.where(is_changed, each, self.states[name]) for name, each in states.items()}
        self.states = states

    def evaluate(
        self, formulas: OptionFormulas, rows: np.ndarray, symbols: Symbols, is_used: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return an array like those of `symbols`, which add to the parameters. It may be NaN unless `is_used`."""
        is_shared = len(formulas.formulas) == 1
        results = []
        for option, formula in enumerate(formulas.formulas):
            get_symbol = partial(self._get_symbol, symbols, None if is_shared else option)
            results.append(np.array(formula.evaluate(rows[:, None], get_symbol), copy=None, ndmin=3))
        result = results[0] if is_shared else np.concatenate(np.broadcast_arrays(*results))
        if self.must_be_finite is not None:
            is_invalid = ~np.isfinite(result) & self.must_be_finite & is_used
            if is_invalid.any():
                raise self._build_error(formulas, rows, symbols, result, is_invalid)
        return result

    def _get_symbol(self, symbols: Symbols, option: int | None, name: str) -> np.ndarray:
        """Return the value of `name` for one option or, if `option` is None, for all."""
        if name in self.parameters:
            return self.parameters[name]
        if name not in symbols:  # It is NAME.OPTION or NAME.chosen.
            stem, _, suffix = name.partition(".")
            if suffix == CHOSEN:
                return (symbols[stem] * symbols[CHOSEN]).sum(axis=0)
            if suffix not in self._option_indices:
                self._option_indices[suffix] = find_option(suffix, self.options, f"'{name}'")
            name, option = stem, self._option_indices[suffix]
        if option is None:
            return symbols[name]
        return symbols[name][option if len(symbols[name]) > 1 else 0]

    def _build_error(
        self, formulas: OptionFormulas, rows: np.ndarray, symbols: Symbols, result: np.ndarray, is_invalid: np.ndarray
    ) -> StratmixError:
        option, unit, draw = np.argwhere(is_invalid)[0]
        expression = formulas.formulas[option if len(formulas.formulas) > 1 else 0].expression
        observation = self.dataset.observations.row(rows[unit], named=True)
        inputs = {}
        for name in expression.names:
            if VARIABLE_PREFIX + name in observation and name not in symbols:
                inputs[name] = observation[VARIABLE_PREFIX + name]
            else:
                inputs[name] = np.broadcast_to(self._get_symbol(symbols, option, name), is_invalid.shape)[0, unit, draw]
        missing = [name for name, value in inputs.items() if value is None or value != value]
        descriptions = [
            f"{name} is missing" if name in missing else f"{name} = {self._describe_value(value)}"
            for name, value in inputs.items()
        ]
        if missing:
            advice = f"Fill it in, or handle the case with if({missing[0]} IS NULL, ...)."
        else:
            advice = (
                "Correct the row, handle the case with if(...), or keep a parameter in range with `link: log` or "
                "`link: logit` and a smaller `sd`."
            )
        found = np.broadcast_to(result, is_invalid.shape)[option, unit, draw]
        return StratmixError(
            f"Row {observation['row']} of the data: {formulas.key} is not finite, but {found}: "
            f"{expression.text!r:.200}, where {', '.join(descriptions) or 'nothing varies'}. {advice}"
        )

    def _describe_value(self, value: str | float) -> str:
        return f"{value!r:.40}" if isinstance(value, str) else describe_code(value, self.options)
