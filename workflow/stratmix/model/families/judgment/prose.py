"""The text that describes a judgment model."""

from stratmix.config.families.judgment import JudgmentClass
from stratmix.model.families.base import ResponseProse
from stratmix.model.families.judgment.design import UNSCALED
from stratmix.model.families.judgment.family import JudgmentFamily
from stratmix.model.families.trials import describe_classes, describe_differences


class JudgmentProse(ResponseProse[JudgmentFamily]):
    """The classes, the likelihood and its priors; and the trials that separate the rules."""

    def describe_methods(self) -> str:
        spec = self.family.spec
        sentences = [
            f"Judgments were independent given the class: {describe_classes(spec, _describe_class)}",
            f"{self.describe_noise()} Each participant's noise SD came from a normal distribution truncated at "
            "0, and was integrated out. That distribution's location had a half-normal prior and its scale an "
            f"exponential prior, both with a scale of {self.family.noise_scale:.3g}.",
            f"{self.describe_lapses()}, at a rate with a uniform prior from {spec.lapse.between[0]:g} to "
            f"{spec.lapse.between[1]:g}.",
        ]
        return " ".join([*sentences, *self.describe_scale()])

    @property
    def _link_scale(self) -> str:
        return "" if self.family.spec.link == "identity" else f" on the {self.family.spec.link} scale"

    @property
    def _extent(self) -> str:
        scale, unbounded = self.family.design.scale, self.family.unbounded_scale
        return unbounded.describe_range() if unbounded else f"from {scale.low:g} to {scale.high:g}"

    def describe_noise(self) -> str:
        return (
            f"Responses were normal around the prediction{self._link_scale}, with the variance of rounding to "
            f"{self.family.resolution:g} added."
        )

    def describe_lapses(self) -> str:
        """Return the start of a sentence, which the lapse rate's description ends."""
        return f"A trial was instead a lapse, uniform{self._link_scale} {self._extent}"

    def describe_scale(self) -> list[str]:
        """Return the sentences about censoring and contaminants."""
        scale, unbounded, sentences = self.family.design.scale, self.family.unbounded_scale, []
        if unbounded:
            sentences.append(unbounded.censoring.describe_limits())
        elif scale.censoring:
            sentences.append(f"Responses at {scale.low:g} and {scale.high:g} were treated as censored.")
        if self.family.spec.has_contaminant:
            extent = f" {self._extent}" if unbounded else ""
            sentences.append(f"Contaminants' responses were uniform on the response scale{extent}.")
        return sentences

    def describe_design(self) -> list[str]:
        design, unbounded = self.family.design, self.family.unbounded_scale
        lines = describe_differences(design.dataset, design.predict_at_prior(), design.scale.resolution / 2)
        return [*(unbounded.describe_design(self.family.responses) if unbounded else ()), *lines]


def _describe_class(definition: JudgmentClass) -> str:
    priors = [
        f"a Normal({prior.mean:g}, {prior.sd:g}) {name}" for name in UNSCALED if (prior := getattr(definition, name))
    ]
    return f"predicted {definition.predict}" + (f", with {' and '.join(priors)}" if priors else "")
