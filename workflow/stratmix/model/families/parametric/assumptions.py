"""The populations that the `values` of a simulated or planned study declare."""

import numpy as np

from stratmix.config.families.parameters import LAPSE_RATE
from stratmix.errors import StratmixError
from stratmix.model.families.parametric.population import Population, UnitParameter
from stratmix.model.parameters import Values

NO_LAPSES = 1e-15
"""A rate of 0 has no logit."""


def list_value_keys(population: Population) -> list[str]:
    """Return the labels that `values` may give: medians, overall or in a condition, spreads, and further effects."""
    median, _, effect, spread = population.parameters
    overall = [f"median[{each.label}]" for each in population.unit_parameters]
    return [*overall, *median.labels, spread.name, *spread.labels, *effect.labels]


def resolve_population(population: Population, given: dict[str, float]) -> Values:
    """Return the population parameters for the `given` labels. Others have their priors' medians, and no lapses."""
    parameters, design = population.unit_parameters, population.design
    if not parameters:
        return {}
    linked = np.array(
        [[_resolve_median(each, name, given) for each in parameters] for name in population.dataset.conditions]
    )
    rows = np.column_stack([np.ones(len(linked)), design.condition_rows])
    # Where the conditions leave the coefficients open, centering keeps the common level out of the effects.
    coefficients = np.linalg.lstsq(rows, linked - linked.mean(axis=0), rcond=1e-9)[0]
    coefficients[0] += linked.mean(axis=0)
    if len(unmatched := np.flatnonzero(np.abs(rows @ coefficients - linked).max(axis=0) > 1e-6)):
        raise StratmixError(
            f"values: `membership.formula` has no terms that give these medians of {parameters[unmatched[0]].label}. "
            "Add the conditions' factors or their interaction."
        )
    spread = [given.get(f"spread[{each.label}]", given.get("spread", each.prior.sd / 2)) for each in parameters]
    if min(spread) < 0:
        raise StratmixError(f"values: a spread must be at least 0, but found {min(spread):g}.")
    added = [[given.get(f"effect[{each.label}, {name}]", 0) for name in design.column_names] for each in parameters]
    return {"center": coefficients[0], "effect": coefficients[1:].T + added, "spread": np.array(spread)}


def _resolve_median(parameter: UnitParameter, condition: str, given: dict[str, float]) -> float:
    """Return a condition's median on the link scale."""
    is_lapse_rate = parameter.name == LAPSE_RATE
    overall = given.get(f"median[{parameter.label}]", 0 if is_lapse_rate else parameter.prior.median)
    median = given.get(f"median[{parameter.label}, {condition}]", overall)
    if not np.isfinite(linked := parameter.apply_link(NO_LAPSES if is_lapse_rate and median == 0 else median)):
        raise StratmixError(f"values: median[{parameter.label}] is {median:g}, which has no {parameter.prior.link}.")
    return float(linked)
