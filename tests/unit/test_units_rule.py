"""The step of the response scale, and the refusal of responses that the classes cannot describe."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.analyses import ESTIMATE, build_spec
from support.posteriors import STOCK_FLOW, build_wide_model

from stratmix.errors import StratmixError
from stratmix.model.families.resolution import infer_resolution

TIMES = np.arange(1.0, 11)


def simulate_lines(slopes, noise=3, size=60):
    rng = np.random.default_rng(1)
    slope = rng.choice(slopes, (size, 1)) * rng.normal(1, 0.25, (size, 1))
    return rng.normal(rng.normal(92, 9, (size, 1)) + slope * TIMES, noise).round()


def validate_lines(responses, times=TIMES, conditions="A", **changes):
    spec = build_spec(STOCK_FLOW, resolution=None, **changes)
    return build_wide_model(spec, responses, conditions, list(times)).validate_data()


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize(("unit", "times"), [(0.01, TIMES), (100, TIMES), (1, TIMES * 10), (1, TIMES / 10)])
def test_trajectories_in_other_units_are_refused(unit, times, robust):
    with pytest.raises(StratmixError, match="other units"):
        validate_lines(simulate_lines([7, 7, -5, 0], 8) * unit, times, robust=robust)


def test_a_far_time_origin_is_refused_with_the_line_to_add():
    with pytest.raises(StratmixError, match="`time_origin: 2001`"):
        validate_lines(simulate_lines([7, -5]), TIMES + 2000)
    assert validate_lines(simulate_lines([7, -5]), TIMES + 2000, time_origin=2001) is None


@pytest.mark.parametrize("slopes", [[7, -5, 0], [7], [-5], [0], [0] * 9 + [7], [3.5, -2.5], [12, -9]])
@pytest.mark.parametrize("noise", [0.5, 15])
def test_unbalanced_trajectories_pass(slopes, noise):
    assert validate_lines(simulate_lines(slopes, noise), conditions="AB") is None


def test_one_condition_in_other_units_is_named():
    unit = np.resize([1, 0.01], (60, 1))
    with pytest.raises(StratmixError, match=r"in the condition 'B'.* other units"):
        validate_lines(simulate_lines([7, -5]) * unit, conditions="AB")
    with pytest.raises(StratmixError, match=r"in the condition 'B'.* other units"):
        build_wide_model(build_spec(ESTIMATE), np.arange(20, 80)[:, None] * unit, "AB").validate_data()


def test_estimates_in_other_units_are_refused():
    with pytest.raises(StratmixError, match="other units"):
        build_wide_model(build_spec(ESTIMATE), np.random.default_rng(1).random(40).round(2)).validate_data()


@pytest.mark.parametrize("responses", [[1] * 90 + [5] * 9 + [80], [1, 1, 2, 5, 5] * 30, [0, 1], [99, 100] * 40])
def test_unbalanced_estimates_pass(responses):
    assert build_wide_model(build_spec(ESTIMATE), responses).validate_data() is None


def test_single_responses_that_look_like_proportions_are_listed():
    prose = build_wide_model(build_spec(ESTIMATE), [10, 80, 0.8, 75, 1, 0]).prose
    assert "1 response between 0 and 1 may be proportions, on a scale to 100: 0.8." in prose.describe_design()[1]


def test_a_spike_that_matches_nobody_is_refused_with_the_commonest_responses():
    spec = build_spec(ESTIMATE, classes={"seventh": {"spike": 15}}, resolution=0.1)
    with pytest.raises(StratmixError, match=r"nobody answered 15.* 15\.1 \(3\), 50 \(2\)"):
        build_wide_model(spec, [15.1, 50, 15.1, 70, 50, 15.1]).validate_data()


@given(st.sampled_from([0.001, 0.01, 0.25, 1, 3, 5, 10, 1000]), st.integers(0, 100))
def test_the_default_resolution_is_the_step_despite_a_few_outliers(step, seed):
    responses = np.random.default_rng(seed).integers(0, 40, 200) * float(step)
    responses[:4] += 0.37 * step
    assert infer_resolution(responses) == pytest.approx(step)


def test_the_default_resolution_of_unrounded_or_mostly_zero_responses():
    responses = np.random.default_rng(1).normal(50, 20, 300)
    assert infer_resolution(responses) == responses.std() / 200
    assert infer_resolution(np.array([0.0] * 97 + [3, 17, 100])) == 1
