"""The config of `kind: choice`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from stratmix.config.base import Section
from stratmix.config.data import DataLayout, Name, Values
from stratmix.config.families.parameters import (
    CHOSEN,
    LAPSE_RATE,
    PREVIOUS,
    RANDOM,
    OptionFormula,
    State,
    Symbol,
    is_symbol,
    list_names,
    list_texts,
)
from stratmix.config.families.trials import ProbabilityRange, TrialClass, TrialSpec

CLASS_FORMS = ({"predict"}, {"predict", "error_increases_with"}, {"guess"}, {"saturated_by"}, {"before", "after"})
PARAMETRIC_FORMS = ({"predict"}, {"utility"})


class ErrorPrior(Section):
    """The probability of not following a prediction, which is split evenly over the other options."""

    between: ProbabilityRange | None = None
    """The limits of its uniform prior; by default 0 and chance."""
    by: Literal["participant", "condition", "class"] = "participant"
    """Each of these has its own error rate."""


class ChoiceClass(TrialClass):
    """A strategy with a prediction or utilities, guessing, unconstrained choice probabilities, or a switch."""

    utility: OptionFormula | None = None
    """An expression for each option, or one for all. The choice probabilities are their softmax."""
    state: dict[Symbol, State] = {}
    """Name -> a quantity that the formulas may use, and that changes after each trial."""
    error_increases_with: Name | None = None
    """A column or expression. Each distinct value has its own error rate, in increasing order."""
    guess: bool = False
    """All options are equally likely."""
    saturated_by: Name | None = None
    """A column. Each participant has free choice probabilities for each of its values."""

    @property
    def can_be_switch_segment(self) -> bool:
        return self.given_keys in ({"predict"}, {"guess"})

    @property
    def state_names(self) -> list[str]:
        return list(self.state)

    @property
    def option_symbols(self) -> list[str]:
        return [*self.state, CHOSEN] if self.state else []

    def list_formulas(self) -> list[str]:
        texts = list_texts(self.predict, self.utility)
        for state in self.state.values():
            texts += list_texts(state.initial, state.update)
        return texts

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        if self.given_keys not in CLASS_FORMS and self.given_keys - {"parameters", "state"} not in PARAMETRIC_FORMS:
            raise ValueError(
                "give `predict`, with or without `error_increases_with`; or `utility` or `predict`, with any "
                "`parameters` and `state`; or `guess: true`; or `saturated_by`; or `before` and `after`. "
                f"Found {', '.join(sorted(self.given_keys)) or 'nothing'}"
            )
        if self.utility or self.state:
            self._validate_states()
        return self

    def _validate_states(self) -> None:
        if "p" in self.state:
            raise ValueError(
                "in trial_values.csv, the columns p_OPTION are probabilities. Give the state 'p' another name"
            )
        names = list_names(list_texts(self.predict, self.utility))
        initial = list_names(list_texts(*(each.initial for each in self.state.values())))
        if any(is_symbol(name, [CHOSEN]) for name in names + initial):
            raise ValueError(f"`{CHOSEN}` is known only after the choice, so only an `update` may use it")
        if found := [name for name in initial if is_symbol(name, self.state)]:
            raise ValueError(f"an `initial` value cannot use the state '{found[0]}'")
        if found := [name for name in names if name.endswith(f".{CHOSEN}") and is_symbol(name, self.state)]:
            raise ValueError(f"'{found[0]}' is known only after the choice, so only an `update` may use it")
        if self.predict and (found := [name for name in names if name in self.state]):
            raise ValueError(
                f"the state '{found[0]}' has a value for each option. In `predict`, write {found[0]}.OPTION"
            )
        if isinstance(self.utility, str) and not any(name in self.state for name in names):
            raise ValueError(
                f"the `utility` {self.utility!r:.120} is the same for every option, so the class would guess. "
                "Give one for each, as in {left: ..., right: 0}, or use a state"
            )
        if unused := [state for state in self.state if state not in self._find_used_states(names)]:
            raise ValueError(f"the state '{unused[0]}' has no effect on the choice. Use it, or delete it")

    def _find_used_states(self, names: list[str]) -> set[str]:
        """Return the states among `names`, and those on which their updates depend."""
        pending, used = list(names), set()
        while pending:
            stem = pending.pop().partition(".")[0]
            if stem in self.state and stem not in used:
                used.add(stem)
                pending += list_names(list_texts(self.state[stem].update))
        return used


class ChoiceSpec(TrialSpec):
    """Each participant chooses one of several options in each trial."""

    kind: Literal["choice"]
    """The response family."""
    classes: dict[str, ChoiceClass]
    """Name -> a strategy, guessing, a saturated model or a switch."""
    options: Values | None = None
    """The possible responses, two or more; by default those in the data."""
    no_prediction: Values = Field(default=[])
    """Values of a prediction that mean that all options are equally likely."""
    error: ErrorPrior = Field(default_factory=ErrorPrior)
    """The prior of the error rates."""
    payoffs: dict[str, OptionFormula] | None = None
    """To simulate learning: each column that depends on the choice -> what it would have been for each option."""

    @property
    def has_guess_class(self) -> bool:
        return super().has_guess_class or any(definition.guess for definition in self.classes.values())

    def _is_response(self, column: str) -> bool:
        """Return whether `column` holds the responses. That of `simulate` is named "response"."""
        return column.casefold() == str(self.data.response if self.data else "response").casefold()

    @property
    def feedback_columns(self) -> list[str]:
        """The columns that the states' updates read, apart from the response."""
        columns = []
        for name in self.parametric_classes:
            inputs = list_names(list_texts(*(state.update for state in self.classes[name].state.values())))
            columns += [each for each in self.list_columns(name) if each in inputs]
        return [name for name in dict.fromkeys(columns) if not self._is_response(name)]

    @property
    def simulation_obstacle(self) -> str | None:
        if self.payoffs is not None or not (columns := self.feedback_columns):
            return None
        return (
            f"learning cannot be simulated, because the data do not say what {', '.join(map(repr, columns))} would "
            "have been after another choice. Give `payoffs`: for each column that depends on the choice, its value "
            "for each option. If none does, write `payoffs: {}`."
        )

    def build_family_layout(self) -> DataLayout:
        payoffs = self.payoffs or {}
        names = list_names(list_texts(*payoffs.values()))
        inputs = [name for name in names if name != RANDOM and not is_symbol(name, [PREVIOUS])]
        layout = DataLayout(
            "trials",
            response="label",
            options=tuple(self.options) if self.options else None,
            numeric_predictors=self.list_expressions("error_increases_with"),
            label_predictors=self.list_expressions("predict", "saturated_by"),
            variables=(*payoffs, *inputs),
            simulated_variables=tuple(name for name in payoffs if name not in inputs),
        )
        return self.add_formula_inputs(layout)

    @model_validator(mode="after")
    def _validate_payoffs(self) -> Self:
        if self.payoffs is None:
            return self
        if not any(each.state for each in self.classes.values()):
            raise ValueError("`payoffs` applies only where a class has `state`. Delete it")
        for key, formula in self.payoffs.items():
            try:
                self._validate_payoff(key, formula, list(self.payoffs))
            except ValueError as error:
                raise ValueError(f"payoffs.{key}: {error}") from None
        return self

    def _validate_payoff(self, key: str, formula: str | dict[str, str], keys: list[str]) -> None:
        if self._is_response(key) or key in (RANDOM, CHOSEN):
            raise ValueError("this is the response, or has its own meaning in a formula. Name another column")
        names, layout = list_names(list_texts(formula)), self.add_formula_inputs(DataLayout("trials"))
        # Another spelling would read the same column, but keep its observed values in a simulation.
        spellings = {each.casefold(): each for each in keys}
        for name in [*names, *layout.variables]:
            if name not in keys and name.casefold() in spellings:
                raise ValueError(f"found both '{spellings[name.casefold()]}' and '{name}'. Use one spelling")
        for name in names:
            if name in keys and formula != key:
                raise ValueError(f"'{name}' depends on the choice. Write {PREVIOUS}.{name} for its last value")
            if is_symbol(name, [PREVIOUS]) and name.partition(".")[2] not in keys:
                raise ValueError(f"in '{name}', `{PREVIOUS}.` must precede a key of `payoffs`")
            if name != RANDOM and not is_symbol(name, [PREVIOUS]) and is_symbol(name, layout.symbols):
                raise ValueError(f"'{name}' is a parameter or state, but a payoff depends on the task alone")

    @model_validator(mode="after")
    def _validate_parametric_classes(self) -> Self:
        learners = [name for name, each in self.classes.items() if each.state]
        if learners and self.data and (self.data.count or not self.data.trial):
            raise ValueError(
                f"classes.{learners[0]} has `state`, so it needs one row for each trial, and their order. "
                "Give `data.trial`, and no `data.count`"
            )
        if self.parametric_classes and self.error.by != "participant":
            raise ValueError(f"with parameters, each participant has an error rate. Delete `error.by: {self.error.by}`")
        definitions = list(self.classes.values())
        for priors, users in [(self.parameters, definitions), *((each.parameters, [each]) for each in definitions)]:
            if LAPSE_RATE in priors and not any(each.utility for each in users):
                raise ValueError(f"only a class with `utility` has a {LAPSE_RATE}; `predict` has `error`. Delete it")
        if self.lapses and not any(each.utility for each in definitions):
            raise ValueError("only a class with `utility` has lapses; `predict` has `error`. Delete `lapses`")
        if found := [name for name in self.parametric_classes if self.classes[name].error_increases_with]:
            raise ValueError(f"classes.{found[0]} has parameters, so it cannot have `error_increases_with`")
        return self

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.options is not None and not 2 <= len(set(self.options)) == len(self.options):
            raise ValueError(f"`options` needs two or more values, each once, but found {self.options}")
        if overlap := set(self.options or ()) & set(self.no_prediction):
            raise ValueError(f"'{min(overlap)}' is in both `options` and `no_prediction`. Keep it in one")
        if (self.simulate or self.planning) and not self.options:
            raise ValueError("simulated choices need `options`, the possible responses")
        if self.bounds or self.resolution:
            raise ValueError("choices have no numeric scale. Delete `bounds` and `resolution`, and give `options`")
        return self
