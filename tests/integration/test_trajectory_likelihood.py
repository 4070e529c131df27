"""The trajectory log density against dense covariance matrices and adaptive quadrature."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats
from support.analyses import build_spec
from support.posteriors import build_model, get_program

from stratmix.inference.density import PosteriorDensity
from stratmix.inference.scoring import score_draws

SPEC = {
    "kind": "trajectory",
    "data": {"participant": "id", "condition": "arm", "study": "lab", "time": "t", "response": "y", "simulated": True},
    "resolution": 1,
    "intercept": {"mean": 90, "sd": 10},
    "classes": {
        "up": {"slope": {"mean": 7, "sd": 1}},
        "flat": {"slope": {"mean": 0, "sd": 0.5}},
        "change": {"before": "up", "jump": {"mean": -20, "sd": 5}, "after": "flat"},
    },
}
VALUES = {
    "coefficient": [6.0, 0.3, -18.0],
    "intercept_mean": 88.0,
    "intercept_sd": 5.0,
    "noise_mean": 3.0,
    "noise_sd": 1.5,
    "across_participants": [1.2, 0.4, 6.0],
    "autocorrelation": 0.7,
    "share": [[0.5, 0.3, 0.2], [0.2, 0.2, 0.6]],
    "contaminant_rate": [0.05, 0.2],
}


def score_rows(rows, values=VALUES, **changes):
    """Return the model of `rows`, each a participant's (times, responses), and its scores at `values`."""
    frame = pl.DataFrame(
        {"id": f"p{j}", "arm": "AB"[j % 2], "lab": f"lab {j // 2 % 2}", "t": float(t), "y": float(y)}
        for j, (times, responses) in enumerate(rows)
        for t, y in zip(times, responses, strict=True)
    )
    model = build_model(build_spec(SPEC, **changes), frame)
    draw = {name: np.array([value]) for name, value in values.items()}
    return model, score_draws(get_program("trajectory"), model, draw)


def list_paths(times, grid, coefficient):
    """Return class -> its paths, each a mean and the directions of its random slope and jump."""
    up, flat, jump = coefficient
    changes = []
    for previous, first in pairwise(grid):
        is_after = times >= first
        before = np.where(is_after, previous, times)
        changes.append((up * before + is_after * (jump + flat * (times - first)), before, 1.0 * is_after))
    return [[(up * times, times, 0 * times)], [(flat * times, times, 0 * times)], changes]


def integrate_path(times, responses, path, sds, values, step=1.0, upper=np.inf, lower=-np.inf):
    """Return the density of one participant's responses under one path, with the noise integrated out."""
    mean, slope, jump = path
    effects = values["intercept_sd"] ** 2 + sds[0] ** 2 * np.outer(slope, slope) + sds[1] ** 2 * np.outer(jump, jump)
    correlation = values.get("autocorrelation", 0.0) ** (np.abs(times[:, None] - times) / step)
    residual = np.clip(responses, lower + 0.5, upper - 0.5) - values["intercept_mean"] - mean
    side = 1.0 * (responses >= upper) - (responses <= lower)
    censored, known = np.flatnonzero(side), np.flatnonzero(side == 0)

    def compute_density(noise):
        covariance = (noise**2 + 1 / 12) * correlation + effects
        inner, cross = covariance[np.ix_(known, known)], covariance[np.ix_(censored, known)]
        density = stats.multivariate_normal.pdf(residual[known], cov=inner)
        if len(censored):
            gain, sign = cross @ np.linalg.inv(inner), side[censored]
            conditional = (covariance[np.ix_(censored, censored)] - gain @ cross.T) * np.outer(sign, sign)
            margin = sign * (gain @ residual[known] - residual[censored])
            density *= stats.multivariate_normal.cdf(margin, cov=conditional, maxpts=4000, rng=0)
        return density

    mean, sd = values["noise_mean"], values["noise_sd"]
    noise = np.linspace(0, np.sqrt(mean + 8 * sd), 41 if len(censored) else 121) ** 2
    prior = stats.truncnorm.pdf(noise, -mean / sd, np.inf, mean, sd)
    return integrate.simpson(prior * [compute_density(each) for each in noise] * 2 * np.sqrt(noise), x=np.sqrt(noise))


def compute_class_densities(times, responses, grid, values, **options):
    times, sds = np.array(times, float), values.get("across_participants", [0, 0, 0])
    paths = list_paths(times, grid, values["coefficient"])
    return [
        np.mean([integrate_path(times, np.array(responses), path, own_sds, values, **options) for path in own])
        for own, own_sds in zip(paths, [(sds[0], 0), (sds[1], 0), (sds[0], sds[2])], strict=True)
    ]


def test_released_model_matches_with_missing_responses_and_study_shifts():
    rows = [([1, 2, 4, 5], [95, 99, 113, 120]), ([1, 4], [91, 90]), ([2, 4, 5], [101, 80, 82]), ([1, 2, 4], [90] * 3)]
    values = {name: value for name, value in VALUES.items() if name not in ("autocorrelation", "across_participants")}
    values |= {"across_studies": [1.0], "shift": [[0.5, -0.8]]}
    _, scores = score_rows(rows, values, robust=False, classes={"up": {"slope": {"across_studies": 1}}})
    for j, (times, responses) in enumerate(rows):
        own = values | {"coefficient": np.add(values["coefficient"], [values["shift"][0][j // 2], 0, 0])}
        joint = np.multiply(compute_class_densities(times, responses, [1, 2, 4, 5], own), values["share"][j % 2])
        assert scores.log_likelihood[0, j] == pytest.approx(np.log(joint.sum()), abs=0.01)
        assert scores.class_probability[j] == pytest.approx(joint / joint.sum(), abs=0.002)


def test_robust_model_matches_with_each_participant_at_their_own_times():
    rng = np.random.default_rng(1)
    times = np.sort(rng.uniform(0, 6, (4, 4)), axis=1).round(2)
    rows = [
        (own, (88 + slope * own + rng.normal(0, 3, 4)).round()) for own, slope in zip(times, [6, 0, 3, 1], strict=True)
    ]
    _, scores = score_rows(rows, bounds=[0, 199])
    for j, (own, responses) in enumerate(rows):
        densities = compute_class_densities(own, responses, own, VALUES, step=np.median(np.diff(times)))
        rate = VALUES["contaminant_rate"][j % 2]
        joint = np.append((1 - rate) * np.multiply(densities, VALUES["share"][j % 2]), rate * 200.0**-4)
        assert scores.log_evidence[j, :3] == pytest.approx(np.log(densities), abs=0.01)
        assert scores.log_likelihood[0, j] == pytest.approx(np.log(joint.sum()), abs=0.01)
        assert scores.class_probability[j] == pytest.approx(joint / joint.sum(), abs=0.002)


def test_censored_responses_match_numerical_integration():
    grid = [1, 2, 3, 4, 5]
    responses = [[95, 101, 104, 108, 110], [96, 103, 110, 110, 110], [104, 110, 109, 110, 110], [80, 80, 83, 82, 80]]
    _, scores = score_rows([(grid, own) for own in responses], bounds=[80, 110])
    expected = np.log([compute_class_densities(grid, own, grid, VALUES, lower=80, upper=110) for own in responses])
    error = np.abs(scores.log_evidence[:, :3] - expected)[expected > expected.max(axis=1, keepdims=True) - 8]
    print("largest error of a censored log density", error.max())
    assert error.max() < 0.05


def test_only_responses_at_an_inferred_pile_up_are_censored():
    grid = [1, 2, 3, 4, 5]
    responses = [[93 + j, 99, 101 + j, 104 + j, 110] for j in range(6)] + [[95, 101, 107, 112, 119]]
    model, scores = score_rows([(grid, own) for own in responses])
    assert (model.family.censoring.floor, model.family.censoring.ceiling) == (-np.inf, 110)
    at_ceiling = np.log(compute_class_densities(grid, responses[0], grid, VALUES, upper=110)) + np.log(0.999)
    beyond_ceiling = np.log(compute_class_densities(grid, responses[-1], grid, VALUES)) + 2 * np.log(0.001)
    assert scores.log_evidence[0, :2] == pytest.approx(at_ceiling[:2], abs=0.01)
    assert scores.log_evidence[-1, :2] == pytest.approx(beyond_ceiling[:2], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_gradients_match_differences_with_censoring_and_unequal_lengths(seed):
    grid = [1, 2, 3, 4, 5]
    rows = [(grid, [110] * 5), (grid, [104, 110, 109, 110, 110]), ([1, 2.5], [91, 80]), ([2, 3, 4.5], [95, 99, 108])]
    density = PosteriorDensity.from_model(get_program("trajectory"), score_rows(rows, bounds=[80, 110])[0])
    point, offsets = np.random.default_rng(seed).normal(size=(1, density.dimension)), 1e-4 * np.eye(density.dimension)
    differences = (density.compute_log_density(point + offsets) - density.compute_log_density(point - offsets)) / 2e-4
    assert density.compute_gradients(point)[0] == pytest.approx(differences, abs=0.01)


def test_a_trajectory_that_is_all_censored_has_the_orthant_probability():
    times, values = np.array([1.0, 2, 3]), VALUES | {"noise_sd": 1e-3, "intercept_mean": 106.0}
    _, scores = score_rows([(times, [110] * 3), (times, [91, 90, 88])], values, bounds=[80, 110])
    covariance = (9 + 1 / 12) * 0.7 ** np.abs(times[:, None] - times) + 25 + 0.4**2 * np.outer(times, times)
    expected = stats.multivariate_normal.logcdf(106 + 0.3 * times - 109.5, cov=covariance)
    assert scores.log_evidence[0, 1] == pytest.approx(expected, abs=0.05)


def test_a_vanishing_noise_sd_gives_the_density_at_noise_mean():
    rows = [([1, 2, 3], [95, 99, 108]), ([1, 2, 3], [91, 90, 88])]
    tiny, small = (score_rows(rows, VALUES | {"noise_sd": sd}, bounds=[0, 199])[1] for sd in (1e-15, 1e-3))
    assert tiny.log_likelihood == pytest.approx(small.log_likelihood, abs=1e-4)


def test_items_share_one_class_and_restart_the_autocorrelation():
    x, y = np.array([1.0, 2, 3, 1, 2, 3]), np.array([94.0, 99, 108, 85, 77, 70])
    direction = np.array([1.0, 1, 1, -1, -1, -1])
    frame = pl.DataFrame({"id": "p", "item": list("aaabbb"), "t": x, "direction": direction, "y": y})
    curve = {"slope": None, "curve": "t * direction", "coefficient": {"mean": 7, "sd": 1}}
    data = {"condition": None, "study": None, "item": "item"}
    spec = build_spec(SPEC, data=data, bounds=[0, 199], classes={"up": curve, "change": None})
    values = VALUES | {"coefficient": [6.0, 0.3], "across_participants": [1.2, 0.4]}
    draw = values | {"share": [[0.5, 0.5]], "contaminant_rate": [0.1]}
    scores = score_draws(
        get_program("trajectory"), build_model(spec, frame), {k: np.array([v]) for k, v in draw.items()}
    )
    far_apart = x + 1000 * (direction < 0)
    expected = integrate_path(far_apart, y, (6 * x * direction, x * direction, 0 * x), (1.2, 0), values)
    assert scores.log_evidence[0, 0] == pytest.approx(np.log(expected), abs=0.01)
