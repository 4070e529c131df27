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
    """Evaluates one class's formulas, trial by trial. Arrays broadcast to (options, units, draws)."""

    formulas: ClassFormulas
    dataset: Dataset
    parameters: dict[str, np.ndarray]
    """Name -> (units, draws) values."""
    options: Sequence[str] = ()
    is_strict: bool = False
    """Whether a result that is not finite raises a StratmixError."""
    states: dict[str, np.ndarray] = field(default_factory=dict)
    _option_indices: dict[str, int] = field(default_factory=dict)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the class's utilities or prediction at each unit's next observation, whose indices are `rows`."""
        if self.formulas.initial and (is_start := self.dataset.is_block_start[rows, None]).any():
            self.states = {
                name: np.where(is_start, self.evaluate(formulas, rows, {}), self.states.get(name, 0))
                for name, formulas in self.formulas.initial.items()
            }
        return self.evaluate(self.formulas.prediction, rows, self.states)

    def update(self, rows: np.ndarray, chosen: np.ndarray, consequences: dict[str, np.ndarray]) -> None:
        """Update the states, given indicators of the `chosen` options and the columns that depend on them."""
        symbols = self.states | consequences | {CHOSEN: chosen}
        self.states = {name: self.evaluate(formulas, rows, symbols) for name, formulas in self.formulas.update.items()}

    def evaluate(self, formulas: OptionFormulas, rows: np.ndarray, symbols: dict[str, np.ndarray]) -> np.ndarray:
        """Return a three-dimensional array. The three-dimensional `symbols` add to the parameters."""
        is_shared = len(formulas.formulas) == 1
        results = [
            formula.evaluate(rows[:, None], partial(self._get_symbol, symbols, None if is_shared else option))
            for option, formula in enumerate(formulas.formulas)
        ]
        results = [np.array(each, copy=None, ndmin=3) for each in results]
        result = results[0] if is_shared else np.concatenate(np.broadcast_arrays(*results))
        if self.is_strict and not np.isfinite(result).all():
            raise self._build_error(formulas, rows, symbols, result)
        return result

    def _get_symbol(self, symbols: dict[str, np.ndarray], option: int | None, name: str) -> np.ndarray:
        if name in self.parameters:
            return self.parameters[name]
        if name not in symbols:
            stem, _, suffix = name.partition(".")
            if suffix == CHOSEN:
                return (symbols[stem] * symbols[CHOSEN]).sum(axis=0)
            if suffix not in self._option_indices:
                self._option_indices[suffix] = find_option(suffix, self.options, f"'{name}'")
            name, option = stem, self._option_indices[suffix]
        return symbols[name] if option is None else symbols[name][option % len(symbols[name])]

    def _build_error(
        self, formulas: OptionFormulas, rows: np.ndarray, symbols: dict[str, np.ndarray], result: np.ndarray
    ) -> StratmixError:
        option, unit, draw = np.argwhere(~np.isfinite(result))[0]
        expression = formulas.formulas[option % len(formulas.formulas)].expression
        observation, inputs = self.dataset.observations.row(rows[unit], named=True), []
        for name in expression.names:
            if VARIABLE_PREFIX + name in observation and name not in symbols:
                value = observation[VARIABLE_PREFIX + name]
            else:
                array = np.array(self._get_symbol(symbols, option, name), ndmin=2)
                value = array[unit % len(array), draw % array.shape[1]]
            text = f"= {value!r:.40}" if isinstance(value, str) else f"= {value or 0:.4g}"
            inputs.append(f"{name} {'is missing' if value is None or value != value else text}")
        return StratmixError(
            f"Row {observation['row']} of the data: {formulas.key} is not finite, but {result[option, unit, draw]}: "
            f"{expression.text!r:.200}, where {', '.join(inputs) or 'nothing varies'}. Correct the row, handle the "
            "case with if(...), or keep a parameter in range with `link: log` or `link: logit` and a smaller `sd`."
        )
