"""The text that describes `kind: estimate`."""

from stratmix.config.families.estimate import EstimateClass
from stratmix.formatting import format_list
from stratmix.model.families.base import ResponseProse
from stratmix.model.families.estimate.checks import describe_proportions
from stratmix.model.families.estimate.family import EstimateFamily
from stratmix.model.families.estimate.heaps import HEAP_PRIOR_MEAN


class EstimateProse(ResponseProse[EstimateFamily]):
    """The classes and the likelihood; and the range of the responses."""

    def describe_methods(self) -> str:
        family, spec = self.family, self.family.spec
        classes = (_describe_class(name, shape, family.shift_scales.get(name)) for name, shape in spec.classes.items())
        normals, noise = [shape for shape in spec.classes.values() if shape.spike is None], ""
        if spec.noise and not all(shape.noise for shape in normals):
            noise = ", with a shared SD ~ Uniform({:g}, {:g})".format(*spec.noise.between)
        sentences = [
            f"The classes were {format_list(classes)}.",
            f"Responses {'outside a spike' if family.spikes else 'in each class'} were normal, "
            f"truncated to [{spec.bounds[0]:g}, {spec.bounds[1]:g}]{noise}.",
            f"A variance of 1/12 of the squared step of the response scale ({family.step:g}) allowed for rounding.",
        ]
        if len(family.heaps):
            heaps = format_list(f"{value:g}" for value in family.heaps)
            sentences.append(
                f"The density at heavily tied responses ({heaps}) was "
                f"multiplied by a factor common to all classes (its logarithm ~ Exponential(mean {HEAP_PRIOR_MEAN}))."
            )
        if family.midpoint is not None:
            sentences.append(f"An estimated proportion of the contaminant responses was exactly {family.midpoint:g}.")
        return " ".join(sentences)

    def describe_design(self) -> list[str]:
        responses = self.family.responses
        extent = f"Responses from {responses.min():g} to {responses.max():g}."
        return [extent, *describe_proportions(responses, self.family.spec.bounds)]

    def list_convergence_advice(self) -> list[str]:
        advice = (
            "If the responses cluster at other values in each condition, the class means by condition are not "
            "identified. `across_conditions: 0` in each class removes them, but a shift can then pass for a change "
            "in shares."
        )
        return [advice] if self.family.shift_scales else []


def _describe_class(name: str, shape: EstimateClass, shift_scale: float | None) -> str:
    if shape.spike is not None:
        return f"“{name}” (a spike at {shape.spike:g})"
    parts = ["mean ~ Uniform({:g}, {:g})".format(*shape.between) if shape.between else f"mean {shape.mean:g}"]
    if shift_scale:
        parts.append(f"varying across conditions with SD ~ Exponential(mean {shift_scale:g})")
    if shape.noise:
        parts.append("SD ~ Uniform({:g}, {:g})".format(*shape.noise.between))
    return f"“{name}” ({', '.join(parts)})"
