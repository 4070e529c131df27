"""Trajectories and judgments without `bounds`, on simulated responses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from support.analyses import JUDGMENT, JUDGMENT_POPULATION, TRAJECTORY, build_model, build_spec, simulate_model
from support.trials import TRIAL_DATA, build_trial_frame, build_trial_model

from stratmix import StratmixError
from stratmix.config.loader import dump_spec
from stratmix.model.families.censoring import infer_censoring
from stratmix.model.families.unbounded import TailedUniform, find_central_range
from stratmix.model.simulation import simulate_planned_study

KINDS = ["trajectory", "identity", "log"]
"""Trajectories, and judgments with each link."""
PARTICIPANT = np.repeat(np.arange(40), 10)
seeds = st.integers(0, 1000)


def simulate_responses(seed=0):
    return np.random.default_rng(seed).normal(100, 20, len(PARTICIPANT)).round()


def build_unbounded_model(kind, responses, **changes):
    if kind == "trajectory":
        return build_model(TRAJECTORY, responses.reshape(-1, 10), **{"resolution": None} | changes)
    frame = build_trial_frame([10] * (len(responses) // 10)).with_columns(response=responses, x=100.0)
    settings = {"kind": "judgment", "data": TRIAL_DATA, "link": kind, "classes": {"rule": {"predict": "x"}}}
    return build_trial_model(settings, frame, **changes)


def get_contaminant_log_likelihood(model):
    components = model.family.components
    return components.log_offset[components.class_index == len(model.classes)]


def infer_limits(responses):
    censoring = infer_censoring(responses, PARTICIPANT, 1, np.ptp(find_central_range(responses, PARTICIPANT)))
    return censoring.floor, censoring.ceiling


@pytest.mark.parametrize("kind", KINDS)
def test_one_typing_error_leaves_the_model_of_the_others(kind):
    responses = simulate_responses()
    models = []
    for value in (responses.max(), 1600, 1e6):
        responses[responses.argmax()] = value
        models.append(build_unbounded_model(kind, responses.copy()))
    is_other = np.arange(40) != PARTICIPANT[responses.argmax()]
    correct, *mistyped = models
    for model in mistyped:
        assert model.family.resolution == 1
        assert model.parameters == correct.parameters
        assert model.prose.describe_methods() == correct.prose.describe_methods()
        expected = get_contaminant_log_likelihood(correct)[is_other]
        assert get_contaminant_log_likelihood(model)[is_other] == pytest.approx(expected)
        assert get_contaminant_log_likelihood(model).min() > -200
        if kind != "trajectory":
            assert model.family.design.scale.rounding_sd == correct.family.design.scale.rounding_sd
    assert "No response was treated as censored" in correct.prose.describe_methods()


@pytest.mark.parametrize("changes", [{"robust": False}, {"bounds": [0, 1e6]}, {"extremes_as_bounds": True}])
def test_other_trajectory_models_infer_the_resolution_from_every_response(changes):
    responses = np.append(simulate_responses()[1:], 1e6)
    assert build_unbounded_model("trajectory", responses, **changes).family.resolution == responses.std() / 200


def test_one_participant_in_other_units_sets_neither_the_range_nor_a_limit():
    responses = simulate_responses()[:100]
    responses[:10] = 5000
    assert find_central_range(responses, PARTICIPANT[:100])[1] == responses[10:].max()
    assert infer_censoring(responses, PARTICIPANT[:100], 1, 80).ceiling == np.inf


def test_central_range_of_mostly_equal_responses_covers_the_others():
    responses = np.zeros(400)
    responses[::80] = 3, 17, 20, 40, 9000
    assert find_central_range(responses, PARTICIPANT) == (0, 40)


@given(seeds, st.sampled_from([1, 5, 10, 40]))
def test_normal_responses_are_not_censored(seed, step):
    assert infer_limits((simulate_responses(seed) / step).round() * step) == (-np.inf, np.inf)


@given(seeds, st.sampled_from([-np.inf, 75]), st.sampled_from([np.inf, 125]), st.booleans())
def test_each_pile_up_is_found_despite_typing_errors(seed, floor, ceiling, has_errors):
    responses = simulate_responses(seed).clip(floor, ceiling)
    if has_errors:
        responses[[0, 10]] = -300, 1250
    assert infer_limits(responses) == (floor, ceiling)


def test_pile_up_is_found_despite_errors_of_several_participants_or_many_of_one():
    several, many = np.tile(simulate_responses().clip(max=110), (2, 1))
    several[[0, 10, 20]] = 1100
    many[:10] *= 10
    assert infer_limits(several) == infer_limits(many) == (-np.inf, 110)


def test_preferred_round_number_is_not_a_pile_up():
    responses = simulate_responses().clip(max=125)
    responses[responses == 125] = np.resize([125, 125, 125, 130, 130], (responses == 125).sum())
    responses[0] = 128
    assert infer_limits(responses) == (-np.inf, np.inf)


@given(st.floats(-50, 50), st.floats(0.1, 100), st.booleans(), seeds)
def test_tailed_uniform_is_a_proper_density(low, width, is_truncated, seed):
    minimum = low - width / 7 if is_truncated else -np.inf
    distribution, point = TailedUniform(low, low + width, minimum), low + width * np.random.default_rng(seed).random()
    edges = [minimum, low, point, low + width, low + 2 * width, np.inf]
    mass = [integrate.quad(distribution.compute_density, edges[i], edges[i + 1])[0] for i in range(5)]
    assert sum(mass) == pytest.approx(1)
    assert distribution.compute_tail_probabilities(point, edges[4]) == pytest.approx((sum(mass[:2]), mass[4]))
    assert distribution.compute_density(np.array(1e15)) > 0


@pytest.mark.parametrize("limits", [(1, np.inf), (1, 125), (80, 125)])
@pytest.mark.parametrize(
    ("kind", "source"), [(kind, "contaminant") for kind in KINDS] + [("identity", "lapse"), ("log", "lapse")]
)
def test_simulator_matches_the_density(kind, source, limits):
    model = build_unbounded_model(kind, simulate_responses().clip(*limits))
    grid = np.arange(1.0 if kind == "log" else -5000, 5000)
    large = model.with_dataset(build_unbounded_model(kind, np.tile(simulate_responses(), 50)).dataset)
    rng = np.random.default_rng(0)
    values = large.sample_prior(rng) | {"lapse_rate": np.array(1.0)}
    classes = np.full(2000, len(model.classes) if source == "contaminant" else 0)
    draws = large.family.simulate_responses(values, classes, rng, 1.0)
    if source == "lapse":
        scale = model.family.design.scale
        probability = scale.compute_lapse_density(grid) * np.exp(scale.compute_log_jacobian(grid))
    else:
        probability = model.family.unbounded_scale.compute_contaminant_density(grid)
    assert probability.min() > 0
    assert probability.sum() == pytest.approx(1, abs=1e-3)
    edges = [-np.inf, 40.5, 60.5, 79.5, 80.5, 100.5, 124.5, 125.5, 150.5, 200.5, np.inf]
    expected = np.histogram(grid, edges, weights=probability)[0] / probability.sum()
    for count, bin_probability in zip(np.histogram(draws, edges)[0], expected, strict=True):
        assert stats.binomtest(count, len(draws), bin_probability).pvalue > 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_check_and_methods_name_the_pile_up(kind):
    responses = simulate_responses().clip(max=125)
    responses[0] = 1600
    prose = build_unbounded_model(kind, responses).prose
    lines = " ".join(prose.describe_design())
    assert f"{(responses == 125).sum()} responses pile up at 125" in lines
    assert "not censored: 1." in lines
    assert "Responses of 125, where they piled up, were treated as censored." in prose.describe_methods()
    assert "pile up" not in " ".join(build_unbounded_model(kind, responses, censoring=False).prose.describe_design())


def test_simulated_lapses_need_bounds():
    population = JUDGMENT_POPULATION | {"values": {"noise_mean": 4, "noise_sd": 1, "lapse_rate": 0.1}}
    spec = simulate_model(JUDGMENT, population | {"counts": {"A": {"first": 5}}})[0].spec
    planning = population | {"shares": {"A": {"first": 1}}, "sizes": [10]}
    spec = build_spec(dump_spec(spec), bounds=None, resolution=None, planning=planning)
    with pytest.raises(StratmixError, match="lapses are uniform on the scale"):
        simulate_planned_study(spec, 10, np.random.default_rng(0))
