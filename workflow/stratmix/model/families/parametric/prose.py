"""The text that describes a model with participant-level parameters."""

from typing import Any

from stratmix.config.families.parameters import LAPSE_RATE
from stratmix.formatting import format_list
from stratmix.model.families.base import ResponseProse
from stratmix.model.families.choice.prose import ChoiceProse, describe_choice_class
from stratmix.model.families.judgment.prose import JudgmentProse
from stratmix.model.families.parametric.choice import ParametricChoiceFamily
from stratmix.model.families.parametric.family import ParametricFamily
from stratmix.model.families.parametric.judgment import ParametricJudgmentFamily
from stratmix.model.families.parametric.population import SPREAD_LOG_SD
from stratmix.model.families.trials import describe_classes, describe_differences


class ParametricProse[Family: ParametricFamily](ResponseProse[Family]):
    """The populations of the parameters, and their priors."""

    @property
    def has_lapses(self) -> bool:
        return any(LAPSE_RATE in each for each in self.family.built_in_parameters.values())

    def describe_population(self) -> str:
        population = self.family.population
        if not population.unit_parameters:
            return ""
        priors = "; ".join(
            f"{each.name}{f' in “{each.owner}”' if each.owner else ''}: {each.prior.link} link, "
            f"m = {each.prior.median:.3g}, s = {each.prior.sd:g}"
            for each in population.unit_parameters
        )
        effects = ""
        if terms := list(population.design.term_columns):
            effects = f" That mean depended on {format_list(terms)}, with a Normal(0, s/2) prior for each contrast."
        return (
            "Each participant had their own value of each parameter, from a normal population on a link scale, which "
            "was integrated out by adaptive quasi-Monte Carlo. The population’s SD had a LogNormal(log(s/2), "
            f"{SPREAD_LOG_SD:g}) prior, and its mean a Normal(link(m), s) prior ({priors}).{effects}"
        )

    def list_parameters(self) -> list[str]:
        population = self.family.population
        names = [each.name for each in population.unit_parameters]
        return [
            f"Parameters of {self.family.classes[k]}: {', '.join(names[i] for i in own) or 'none'}."
            for k, own in population.class_parameters.items()
        ]

    def list_convergence_advice(self) -> list[str]:
        return ["Fix or share a parameter that the trials say little about, or give it a smaller `sd`."]


class ParametricChoiceProse(ParametricProse[ParametricChoiceFamily]):
    def describe_methods(self) -> str:
        family = self.family
        classes = describe_classes(family.spec, _describe_choice_class)
        sentences = [
            f"Choices among {len(family.options)} options were independent given the class, its parameters and the "
            f"earlier trials: {classes}",
            "With a participant’s lapse rate, a choice from utilities was instead uniform." if self.has_lapses else "",
            self.describe_population(),
            *ChoiceProse(family.fixed).describe_errors(any(each.predict for each in family.spec.classes.values())),
        ]
        return " ".join(filter(None, sentences))

    def describe_design(self) -> list[str]:
        lines = [*ChoiceProse(self.family.fixed).describe_design(), *self.list_parameters()]
        if self.family.simulation_obstacle:
            lines.append("Without `payoffs`, predictive checks are one step ahead, and nothing can be simulated.")
        return lines


class ParametricJudgmentProse(ParametricProse[ParametricJudgmentFamily]):
    def describe_methods(self) -> str:
        family, fixed = self.family, JudgmentProse(self.family.fixed)
        classes = describe_classes(family.spec, lambda definition: f"predicted {definition.predict}")
        sentences = [
            f"Judgments were independent given the class and its parameters: {classes}",
            f"{fixed.describe_noise()} Their SD was the parameter “noise”.",
            f"{fixed.describe_lapses()}, at the participant’s lapse rate." if self.has_lapses else "",
            self.describe_population(),
            *fixed.describe_scale(),
        ]
        return " ".join(filter(None, sentences))

    def describe_design(self) -> list[str]:
        return [*describe_differences(self.family.dataset, {}, 0), *self.list_parameters()]


def _describe_formula(formula: str | dict[str, str]) -> str:
    if isinstance(formula, str):
        return formula
    return format_list(f"{text} for “{option}”" for option, text in formula.items())


def _describe_choice_class(definition: Any) -> str:
    states = "".join(
        f", where {name} started at {_describe_formula(state.initial)} and after each trial became "
        f"{_describe_formula(state.update)}"
        for name, state in definition.state.items()
    )
    if definition.utility:
        return f"chose by the softmax of {_describe_formula(definition.utility)}{states}"
    return describe_choice_class(definition) + states
