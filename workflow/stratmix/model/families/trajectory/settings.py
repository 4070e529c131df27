"""What a trajectory config implies: the parameters and their priors, and the one-class model."""

import numpy as np

from stratmix.config.analysis import FigureSettings
from stratmix.config.families.trajectory import CoefficientPrior, TrajectoryClass, TrajectorySpec
from stratmix.data.dataset import Dataset
from stratmix.model.parameters import Exponential, HalfNormal, Normal, Parameter, RandomEffect, Uniform

MAX_AUTOCORRELATION = 0.99
"""At 1 the likelihood of an exactly straight trajectory would be unbounded."""


def get_random_effect_scales(spec: TrajectorySpec, dataset: Dataset | None = None) -> dict[str, dict[str, float]]:
    """Return `across_participants`, `across_conditions` and `across_studies` -> class -> the prior mean of the SD."""
    scales: dict[str, dict[str, float]] = {"across_participants": {}, "across_conditions": {}, "across_studies": {}}
    for name, shape in spec.classes.items():
        for key, by_class in scales.items():
            scale = getattr(shape.prior, key)
            if scale is None and key == "across_participants" and spec.robust:
                scale = shape.prior.sd
            if scale:
                by_class[name] = scale
    if dataset and len(dataset.conditions) < 2:
        scales["across_conditions"] = {}
    if dataset and not dataset.studies:
        scales["across_studies"] = {}
    return scales


def list_parameters(spec: TrajectorySpec, dataset: Dataset) -> list[Parameter]:
    classes, priors = list(spec.classes), [shape.prior for shape in spec.classes.values()]
    scale, scales = spec.scale or spec.intercept.sd, get_random_effect_scales(spec, dataset)

    def declare_sd(key: str, dimension: str) -> Parameter:
        prior = Exponential(list(scales[key].values()))
        return Parameter(key, prior, {dimension: list(scales[key])}, simulation_default=0)

    def declare_shift(name: str, sd: Parameter, dims: dict[str, list[str]]) -> Parameter:
        prior = RandomEffect(sd.name, "coefficient", [classes.index(label) for label in scales[sd.name]])
        return Parameter(name, prior, sd.dims | dims, simulation_default=0)

    study_sd, condition_sd = declare_sd("across_studies", "study_class"), declare_sd("across_conditions", "shift_class")
    parameters = [
        Parameter(
            "coefficient", Normal([each.mean for each in priors], [each.sd for each in priors]), {"class": classes}
        ),
        Parameter("intercept_mean", Normal(spec.intercept.mean, spec.intercept.sd)),
        Parameter("intercept_sd", Exponential(scale)),
        Parameter("noise_mean", HalfNormal(scale)),
        Parameter("noise_sd", Exponential(scale)),
        declare_sd("across_participants", "personal_class"),
        study_sd,
        declare_shift("shift", study_sd, {"study": dataset.studies}),
        condition_sd,
        declare_shift("condition_shift", condition_sd, {"condition": dataset.conditions}),
    ]
    if spec.resolve_robust_part(spec.autocorrelation):
        parameters.append(Parameter("autocorrelation", Uniform(0, MAX_AUTOCORRELATION), simulation_default=0))
    return parameters


def build_one_class_spec(spec: TrajectorySpec) -> TrajectorySpec:
    """Return the model with one line or curve, whose prior covers all the classes that have that shape.

    Everything else stays as it is, so that the comparison is about the classes alone.
    """
    shapes = [shape for shape in spec.classes.values() if not shape.jump]
    curves = [shape.curve for shape in shapes]
    curve = max(curves, key=curves.count)
    priors = [shape.prior for shape in shapes if shape.curve == curve]
    means = [prior.mean for prior in priors]
    sd = float(np.ptp(means) / 2 + max(prior.sd for prior in priors))
    scales = get_random_effect_scales(spec)
    prior = CoefficientPrior(
        mean=float(np.mean(means)),
        sd=sd,
        across_participants=sd if scales["across_participants"] else 0,
        across_conditions=sd / 2,
        across_studies=sd / 2 if scales["across_studies"] else 0,
    )
    shape = TrajectoryClass(slope=prior) if curve is None else TrajectoryClass(curve=curve, coefficient=prior)
    changes = {"classes": {"all": shape}, "contaminant": spec.has_contaminant, "figures": FigureSettings()}
    return spec.model_copy(update=changes | {"groups": {}, "contrasts": [], "baseline": None, "membership": None})
