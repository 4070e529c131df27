"""One multistart search: L-BFGS from the priors and from assignments of units to classes, on a cheap density."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from stratmix.inference.components import compute_component_weights
from stratmix.inference.density import PosteriorDensity

MAX_PARTICIPANTS = 80
COMPONENTS_PER_CLASS = 2
MAX_START_COORDINATE = 1.5
"""In prior SDs from the prior's centre."""
ASSIGNED_UNITS_PER_CLASS = 2
"""Few units give varied parameters. A random partition of all units gives every class the same ones."""
TOLERANCE = 0.03
SAME_OPTIMUM_GAP = 2
"""L-BFGS stops within about this many nats of an optimum."""


@dataclass(frozen=True)
class SearchLimits:
    batch_size: int
    """Half of a batch's starts are from the priors, and half from assignments."""
    max_batch_count: int
    min_hit_count: int
    """The number of starts that must reach the best optimum."""
    has_neighbours: bool
    """Whether a family with local modes gets `neighbours.optimise_from_prior_limits` too."""


def build_search_density(density: PosteriorDensity, rng: np.random.Generator) -> tuple[PosteriorDensity, float]:
    """Return a cheaper density with about the same modes, and the fraction of the participants that it has."""
    model, fraction = density.model, 1.0
    if len(model.dataset.participants) > MAX_PARTICIPANTS:
        rows = np.unique(rng.permutation(density.participant_row)[:MAX_PARTICIPANTS])
        fraction = len(rows) / len(density.participant_row)
        density = density.select_participants(rows)
    return select_best_components(density, np.zeros(density.dimension)), fraction


def select_best_components(density: PosteriorDensity, point: np.ndarray) -> PosteriorDensity:
    """Return the density with every class of every unit, but only the change points that are likeliest at `point`."""
    if len(density.selected) == len(density.model.dataset.units) * len(density.model.all_classes):
        return density
    weights = compute_component_weights(density, point[None])
    return density.select_components(weights.list_best_components(COMPONENTS_PER_CLASS))


def search_optima(density: PosteriorDensity, rng: np.random.Generator, limits: SearchLimits) -> np.ndarray:
    """Return the (count, dimension) optima of as many starts as it takes to reach the best one repeatedly."""
    log_density, points = np.empty(0), np.empty((0, density.dimension))
    for _ in range(limits.max_batch_count):
        starts = _sample_starts(density, limits.batch_size, rng)
        # Without parameters of its own, a family gives an assignment nothing to estimate.
        if density.model.family.parameters:
            starts[::2] = _fit_assignments(density, starts[::2], rng)
        values, optima = optimise_starts(density, starts)
        log_density, points = np.append(log_density, values), np.vstack([points, optima])
        adapted = density.adapt_quadrature_to_points(points[[log_density.argmax()]])
        if adapted.node_count > 1.5 * density.node_count:  # A coarse quadrature has optima of its own.
            density = adapted
            log_density, points = optimise_starts(density, points)
        if np.sum(log_density > log_density.max() - SAME_OPTIMUM_GAP) >= limits.min_hit_count:
            break
    return points[np.isfinite(log_density)]


def optimise_starts(density: PosteriorDensity, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density and the point where L-BFGS ends, from each of the (count, dimension) `starts`."""
    program, data = density.program, density.encode_data()
    values, points = zip(
        *program.map_parallel(lambda start: program.optimise(data, start, TOLERANCE), starts), strict=True
    )
    return np.array(values), np.array(points)


def _sample_starts(density: PosteriorDensity, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` random points in the priors, with about equal shares."""
    space, class_count = density.space, len(density.model.classes)
    values = space.sample_prior(rng, (count,))
    for parameter in space.simplexes:
        values[parameter.name] = rng.dirichlet(np.full(class_count, 4), (count, *parameter.shape[:-1]))
    return space.unconstrain(values).clip(-MAX_START_COORDINATE, MAX_START_COORDINATE)


def _fit_assignments(density: PosteriorDensity, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of `points`, assign a few likely units to each class, and return the parameters that fit only those."""
    weights = compute_component_weights(density, points)
    log_probability = log_softmax(weights.class_log_likelihood[..., : len(density.model.classes)], axis=2)
    # The largest of these keys are a sample without replacement, in proportion to the probabilities.
    keys = log_probability + rng.gumbel(size=log_probability.shape)
    unit = np.argsort(-keys, axis=1)[:, :ASSIGNED_UNITS_PER_CLASS]
    unit_class = unit * len(density.model.all_classes) + np.arange(unit.shape[2])
    selected = [density.selected[np.isin(weights.unit_class[density.selected], each)] for each in unit_class]
    jobs = [
        (density.select_components(each).encode_data(), point) for each, point in zip(selected, points, strict=True)
    ]
    return np.array(density.program.map_parallel(lambda job: density.program.optimise(*job, TOLERANCE)[1], jobs))
