"""What the configs of the kinds with one row for each trial have in common."""

import re
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, model_validator

from stratmix.config.analysis import AnalysisSpec, require_classes
from stratmix.config.base import Section
from stratmix.config.data import DataLayout, Name
from stratmix.config.families.parameters import (
    LAPSE_RATE,
    MAX_CLASS_PARAMETERS,
    ParameterPrior,
    Symbol,
    is_symbol,
    list_names,
    list_texts,
)
from stratmix.config.priors import Range


def _validate_probabilities(limits: Range) -> Range:
    if limits[0] < 0 or limits[1] > 1:
        raise ValueError(f"a rate is a probability from 0 to 1, but found {list(limits)}")
    return limits


ProbabilityRange = Annotated[Range, AfterValidator(_validate_probabilities)]


class TrialClass(Section):
    """A strategy, or a switch from one strategy to another."""

    predict: Name | None = None
    """The column or expression of the strategy's response in each trial. It may use parameters."""
    parameters: dict[Symbol, ParameterPrior] = {}
    """Name -> the prior of a participant-level parameter, of which this class has its own population."""
    before: str | None = None
    """The class that is followed before the switch."""
    after: str | None = None
    """The class that is followed from the switch on."""

    @property
    def given_keys(self) -> set[str]:
        return {key for key, value in self if value not in (None, False, {})}

    @property
    def state_names(self) -> list[str]:
        return []

    @property
    def option_symbols(self) -> list[str]:
        """The names that have a value for each option."""
        return []

    def list_formulas(self) -> list[str]:
        """Return every expression that may use a parameter."""
        return list_texts(self.predict)

    def needs_formulas(self, shared: dict[str, ParameterPrior]) -> bool:
        """Return whether the class's predictions are more than a column, given the analysis's `shared` parameters."""
        try:
            names = list_names(self.list_formulas())
        except ValueError:  # A column's name need not be valid. With a parameter in it, it is a faulty formula.
            names = re.findall(r"\w+", " ".join(self.list_formulas()))
        if shared.keys() & set(names):
            return True
        return bool(self.given_keys & {"parameters", "utility", "state"})

    @property
    def can_be_switch_segment(self) -> bool:
        """Whether another class may name this one as `before` or `after`."""
        return self.before is None


class TrialSpec(AnalysisSpec):
    """Each participant responds in several trials."""

    parameters: dict[Symbol, ParameterPrior] = {}
    """Name -> the prior of a participant-level parameter, with one population for all the classes that use it."""
    lapses: bool | None = None
    """With parameters: give each participant a `lapse_rate`, of responses that are uniform; by default as `robust`."""

    built_in_links: ClassVar[dict[str, str]] = {LAPSE_RATE: "logit"}
    """The parameters that the likelihood itself uses, with their links. Declaring one replaces its default prior."""

    @property
    def parametric_classes(self) -> list[str]:
        """The classes whose formulas are evaluated for each participant's parameters and states."""
        return [name for name, each in self.classes.items() if each.needs_formulas(self.parameters)]

    @property
    def family_name(self) -> str:
        return f"parametric {self.kind}" if self.parametric_classes else self.kind

    @property
    def stan_program(self) -> str:
        return "parametric" if self.parametric_classes else self.kind

    @property
    def has_parameters(self) -> bool:
        return bool(self.parametric_classes)

    def has_lapses(self, name: str) -> bool:
        """Return whether a parametric class has a lapse rate, if its kind of prediction allows one."""
        return self.resolve_robust_part(self.lapses) or LAPSE_RATE in self.parameters | self.classes[name].parameters

    def list_columns(self, name: str) -> list[str]:
        """Return the names in a parametric class's formulas that are neither parameters nor states."""
        definition = self.classes[name]
        parameters, names = self.parameters | definition.parameters, list_names(definition.list_formulas())
        return [each for each in names if each not in parameters and not is_symbol(each, definition.option_symbols)]

    def add_formula_inputs(self, layout: DataLayout) -> DataLayout:
        """Return `layout` with the columns that the parametric classes read, and the names that no column may have."""
        symbols, columns = list(self.parameters), list(layout.variables)
        for name in self.parametric_classes:
            symbols += [*self.classes[name].parameters, *self.classes[name].state_names]
            columns += self.list_columns(name)
        return layout.__replace__(
            variables=tuple(dict.fromkeys(columns)),
            symbols=tuple(name for name in dict.fromkeys(symbols) if name not in self.built_in_links),
            keeps_role_names=self.has_parameters,
        )

    @property
    def switches(self) -> dict[int, tuple[int, int]]:
        """The index of each class that switches -> the indices of its `before` and `after` classes."""
        names = list(self.classes)
        return {
            index: (names.index(definition.before), names.index(definition.after))
            for index, definition in enumerate(self.classes.values())
            if definition.before is not None
        }

    def list_expressions(self, *keys: str) -> tuple[str, ...]:
        """Return the distinct columns or expressions that the classes without parameters give for `keys`."""
        fixed = [each for name, each in self.classes.items() if name not in self.parametric_classes]
        return tuple(dict.fromkeys(filter(None, (getattr(each, key) for each in fixed for key in keys))))

    @model_validator(mode="after")
    def _validate_parameters(self) -> Self:
        used = set(self.built_in_links) if self.parametric_classes else set()
        for name in self.parametric_classes:
            try:
                used |= self._validate_class_parameters(self.classes[name])
            except ValueError as error:
                raise ValueError(f"classes.{name}: {error}") from None
        if unused := [name for name in self.parameters if name not in used]:
            raise ValueError(f"parameters.{unused[0]} is in no class's formula. Use it, or delete it")
        if self.lapses is not None and not self.parametric_classes:
            raise ValueError("`lapses` applies only where a class has `parameters`. Delete it")
        return self

    def _validate_class_parameters(self, definition: TrialClass) -> set[str]:
        """Raise a ValueError for a parameter that is unused or ambiguous. Return the names in the class's formulas."""
        names, priors = set(list_names(definition.list_formulas())), self.parameters | definition.parameters
        for name in [*definition.parameters, *definition.state_names]:
            if name in self.parameters or (name in definition.parameters and name in definition.state_names):
                raise ValueError(f"'{name}' is declared twice, among `parameters` and `state`. Rename or delete one")
        for name, link in self.built_in_links.items():
            is_misused = name in priors and (name in names or priors[name].link != link)
            if is_misused or name in definition.state_names:
                raise ValueError(
                    f"'{name}' is a parameter of the likelihood, with `link: {link}`, and no formula may use it. "
                    "Give that link, or choose another name"
                )
        if self.lapses is False and LAPSE_RATE in priors:
            raise ValueError(f"found a prior for {LAPSE_RATE}, but `lapses: false`. Delete one")
        if unused := [name for name in definition.parameters if name not in [*names, *self.built_in_links]]:
            raise ValueError(f"the parameter '{unused[0]}' is in none of the class's formulas. Use it, or delete it")
        if (count := len(names & priors.keys())) > MAX_CLASS_PARAMETERS:
            raise ValueError(f"found {count} parameters, and the limit is {MAX_CLASS_PARAMETERS}. Fix some of them")
        return names

    @model_validator(mode="after")
    def _validate_trials(self) -> Self:
        if self.data and (self.data.responses or self.data.time):
            raise ValueError(
                f"`kind: {self.kind}` reads one row for each trial. Give `data.response` and, for the order of "
                "the trials, `data.trial`, in place of `data.responses` or `data.time`"
            )
        if self.data and not (self.data.response and self.data.participant):
            raise ValueError(f"`kind: {self.kind}` needs `data.participant` and `data.response`")
        seen: dict[tuple[str, str], str] = {}
        for name, definition in self.classes.items():
            if definition.before is None:
                continue
            segments = (definition.before, definition.after)
            require_classes(segments, self.classes, f"classes.{name}:")
            for segment in segments:
                if segment in self.parametric_classes:
                    raise ValueError(
                        f"classes.{name}: a switch is not defined for '{segment}' in a model with parameters. "
                        "Write the change into a formula, or give each part of the task a level in `data.within`"
                    )
                if not self.classes[segment].can_be_switch_segment:
                    raise ValueError(
                        f"classes.{name}: '{segment}' cannot be `before` or `after`, because it has "
                        f"{', '.join(sorted(self.classes[segment].given_keys))}. Name a class with `predict` alone"
                    )
            if definition.before == definition.after:
                raise ValueError(f"classes.{name}: `before` and `after` are both '{definition.after}'. Change one")
            if seen.setdefault(segments, name) != name:
                raise ValueError(f"classes.{name} is the same switch as classes.{seen[segments]}. Delete one")
            if self.data and not self.data.trial:
                raise ValueError(f"classes.{name} switches, so it needs `data.trial`, the column of trial numbers")
        for key, population in (("simulate", self.simulate), ("planning", self.planning)):
            if population and not self.data and not population.items:
                raise ValueError(f"{key}.items: give each stimulus column's value in each trial")
        return self
