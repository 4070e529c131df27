"""The methods text of a judgment model."""

from stratmix.config.families.judgment import JudgmentClass
from stratmix.model.families.judgment.design import UNSCALED, JudgmentDesign
from stratmix.model.families.trials import describe_classes
from stratmix.model.families.unbounded import UnboundedScale


def describe_judgment_methods(design: JudgmentDesign, noise_scale: float, unbounded: UnboundedScale | None) -> str:
    """Return the sentences that define the classes, the likelihood and its priors."""
    spec, scale = design.spec, design.scale
    classes = describe_classes(spec, _describe_class)
    link_scale = "" if spec.link == "identity" else f" on the {spec.link} scale"
    extent = unbounded.describe_range() if unbounded else f"from {scale.low:g} to {scale.high:g}"
    sentences = [
        f"Judgments were independent given the class: {classes}",
        f"Responses were normal around the prediction{link_scale}, with the variance of rounding to "
        f"{scale.resolution:g} added. Each participant's noise SD came from a normal distribution truncated at 0, "
        "and was integrated out. That distribution's location had a half-normal prior and its scale an exponential "
        f"prior, both with a scale of {noise_scale:.3g}.",
        f"A trial was instead a lapse, uniform{link_scale} {extent}, at a rate with a "
        f"uniform prior from {spec.lapse.between[0]:g} to {spec.lapse.between[1]:g}.",
    ]
    if unbounded:
        sentences.append(unbounded.censoring.describe_limits())
    elif scale.censoring:
        sentences.append(f"Responses at {scale.low:g} and {scale.high:g} were treated as censored.")
    if spec.has_contaminant:
        sentences.append(
            f"Contaminants' responses were uniform on the response scale{f' {extent}' if unbounded else ''}."
        )
    return " ".join(sentences)


def _describe_class(definition: JudgmentClass) -> str:
    priors = [
        f"a Normal({prior.mean:g}, {prior.sd:g}) {name}" for name in UNSCALED if (prior := getattr(definition, name))
    ]
    return f"predicted {definition.predict}" + (f", with {' and '.join(priors)}" if priors else "")
