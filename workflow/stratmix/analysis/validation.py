"""Every check of a model that needs no fit."""

from itertools import combinations

import numpy as np

from stratmix.analysis.bayes_factors.hypotheses import list_hypotheses
from stratmix.analysis.bayes_factors.parameter_tests import list_parameter_tests
from stratmix.analysis.planning import MAX_VALIDATED_SIZE, simulate_planned_model
from stratmix.config.analysis import AnalysisSpec
from stratmix.errors import StratmixError, format_suggestion
from stratmix.model.mixture import MixtureModel


def validate_model(model: MixtureModel) -> None:
    """Raise a StratmixError if the data, the contrasts or the published results do not suit the model."""
    list_hypotheses(model)
    model.validate_data()
    _require_identifiable_labels(model.spec)
    if not model.space.dimension:
        raise StratmixError("With one class and no other parameter there is nothing to estimate. Give a second class.")
    if published := model.spec.published:
        labels = [label for parameter in model.reported_parameters for label in parameter.labels]
        sections = {
            "parameters": (set(published.parameters), labels),
            "counts": (set(published.counts), model.dataset.conditions),
        }
        for key, (names, known) in sections.items():
            if unknown := sorted(names - set(known)):
                raise StratmixError(
                    f"published.{key}: there is no '{unknown[0]}'. {format_suggestion(unknown[0], known)}"
                )


def _require_identifiable_labels(spec: AnalysisSpec) -> None:
    """Refuse exchangeable classes, whose posterior is symmetric: each would get the mean of their shares."""
    referenced = {getattr(each, key, None) for each in spec.classes.values() for key in ("before", "after")}
    for (name, definition), (other, other_definition) in combinations(spec.classes.items(), 2):
        if definition == other_definition and not (spec.baseline or referenced & {name, other}):
            raise StratmixError(
                f"classes.{name} and classes.{other} have the same definition, so nothing says which is which, and "
                "their labels would switch. Give them priors that do not overlap, or delete one."
            )


def validate_planning(spec: AnalysisSpec) -> None:
    """Raise a StratmixError if `spec.planning` cannot be simulated, or has nothing to test."""
    assert spec.planning
    _require_identifiable_labels(spec)
    model = simulate_planned_model(spec, min(*spec.planning.sizes, MAX_VALIDATED_SIZE), np.random.default_rng(0))
    model.membership.validate_data()
    if not (spec.membership or list_hypotheses(model) or list_parameter_tests(model)):
        raise StratmixError("planning: there is no test to plan for. Give `contrasts`.")
