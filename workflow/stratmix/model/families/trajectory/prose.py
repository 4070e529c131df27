"""The text that describes a trajectory model."""

from stratmix.config.families.trajectory import TrajectoryClass, TrajectorySpec
from stratmix.data.dataset import Dataset
from stratmix.formatting import format_list
from stratmix.model.families.base import ResponseProse
from stratmix.model.families.trajectory.family import TrajectoryFamily
from stratmix.model.families.trajectory.settings import MAX_AUTOCORRELATION, get_random_effect_scales


class TrajectoryProse(ResponseProse[TrajectoryFamily]):
    """The classes, the likelihood and its priors; and the range of the responses and times."""

    def describe_methods(self) -> str:
        family = self.family
        sentences = [_describe_priors(family.spec, family.dataset, family.step)]
        if family.spec.resolve_robust_part(family.spec.censoring):
            sentences.append(family.censoring.describe_limits())
        if family.unbounded_scale and family.spec.has_contaminant:
            sentences.append(f"Contaminants' responses were uniform {family.unbounded_scale.describe_range()}.")
        return " ".join(sentences)

    def describe_design(self) -> list[str]:
        family, times = self.family, self.family.dataset.times
        return [
            f"Responses from {family.responses.min():g} to {family.responses.max():g}, "
            f"at {len(times):,} times from {times[0]:g} to {times[-1]:g}.",
            *(family.unbounded_scale.describe_design(family.responses) if family.unbounded_scale else ()),
        ]


def _describe_priors(spec: TrajectorySpec, dataset: Dataset, resolution: float) -> str:
    scales, scale = get_random_effect_scales(spec, dataset), spec.scale or spec.intercept.sd

    def describe_class(name: str, shape: TrajectoryClass) -> str:
        prior = f"Normal({shape.prior.mean:g}, {shape.prior.sd:g})" + "".join(
            f", varying {key.replace('_', ' ')} with SD ~ Exponential(mean {by_class[name]:g})"
            for key, by_class in scales.items()
            if name in by_class
        )
        if shape.jump:
            return f"“{name}” (“{shape.before}”, then at an unknown time a jump ~ {prior}, then “{shape.after}”)"
        return f"“{name}” ({'slope' if shape.slope else 'a given curve times a coefficient'} ~ {prior})"

    origin = "their first response" if spec.time_origin == "first" else f"time {spec.time_origin}".removesuffix(".0")
    sentences = [
        f"The classes were {format_list(describe_class(*item) for item in spec.classes.items())}.",
        f"Normal priors are given by mean and SD. Each participant had a normally distributed intercept at {origin} "
        f"(population mean ~ Normal({spec.intercept.mean:g}, {spec.intercept.sd:g})) and a residual SD from a normal "
        f"truncated at 0 (location ~ half-Normal(0, {scale:g})); both population SDs were Exponential(mean {scale:g}).",
        f"A variance of 1/12 of the squared step of the response scale ({resolution:g}) allowed for rounding.",
    ]
    if spec.resolve_robust_part(spec.autocorrelation):
        sentences.append(
            "Residuals were first-order autoregressive, with a correlation ~ "
            f"Uniform(0, {MAX_AUTOCORRELATION:g}) at the median time step."
        )
    return " ".join(sentences)
