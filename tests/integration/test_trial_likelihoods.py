"""The log likelihoods of choices, judgments and imported evidence, against trial-by-trial calculations."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import logit, logsumexp
from support.trials import (
    CHOICE,
    EVIDENCE,
    JUDGMENT,
    build_trial_frame,
    build_trial_model,
    simulate_choice_frame,
    simulate_evidence_frame,
    simulate_judgment_frame,
)

from stratmix.inference.compile import compile_program
from stratmix.inference.scoring import score_draws
from stratmix.inference.stan import StanProgram

NOISE_GRID = (np.arange(600) + 0.5) / 600
LINKS = {"identity": lambda y: y, "log": np.log, "logit": lambda y: logit(y / 100)}
LINK_SLOPES = {"identity": np.ones_like, "log": lambda y: 1 / y, "logit": lambda y: 100 / (y * (100 - y))}
LINK_RANGES = {"identity": (0, 100), "log": (0.25, 100), "logit": (0.25, 99.75)}


def score_values(model, **overrides):
    """Return one prior draw with `overrides`, and its scores."""
    values = model.sample_prior(np.random.default_rng(1)) | {name: np.array(v, float) for name, v in overrides.items()}
    program = StanProgram(compile_program(model.spec.stan_program))
    return values, score_draws(program, model, {name: value[None] for name, value in values.items()})


def list_switch_likelihoods(before, after):
    """Return the likelihood of each switch point, from (trials, ...) likelihoods under the two classes."""
    return np.array([before[:t].prod(axis=0) * after[t:].prod(axis=0) for t in range(1, max(len(before), 2))])


def assert_switch_probabilities(model, scores, class_name, expected_by_unit):
    points = model.family.estimate_change_points(scores.component_probability)
    for unit, (trials, likelihood) in enumerate(expected_by_unit):
        is_own = (points.unit == unit) & (points.class_index == model.classes.index(class_name))
        assert points.time[is_own].tolist() == trials[1:]
        assert points.probability[is_own] == pytest.approx((likelihood / likelihood.sum())[: len(trials) - 1], abs=1e-3)


def compute_choice_likelihoods(trials, column, rates):
    """Return each trial's probability under the predictions in `column`, with (trials, ...) error rates."""
    rows = zip(trials[column], trials["response"], rates, strict=True)
    return np.array([1 / 3 + 0 * e if p == "none" else 1 - e if p == response else e / 2 for p, response, e in rows])


def compute_saturated_likelihood(trials):
    seen, likelihood = [], 1
    for level, response in trials.select("difficulty", "response").rows():
        likelihood *= (1 + seen.count((level, response))) / (3 + sum(other == level for other, _ in seen))
        seen.append((level, response))
    return likelihood


def test_choices_with_personal_error_rates_match_numerical_integration():
    frame = simulate_choice_frame()
    model = build_trial_model(CHOICE, frame)
    _, scores = score_values(model)
    node, weight = np.polynomial.legendre.leggauss(12)  # Exact for these polynomials.
    node, weight = (node + 1) / 2, weight / 2
    # The ordered rates are 2/3 times (abc, ab, a), whose density on the unit cube is 6 a² b.
    a, b, c = (axis.ravel() for axis in np.meshgrid(node, node, node))
    ordered_weight = 6 * a**2 * b * np.einsum("i,j,k->ijk", weight, weight, weight).ravel()
    ordered_rates = {1: a * b * c * 2 / 3, 2: a * b * 2 / 3, 5: a * 2 / 3}
    switches = []
    for unit, trials in enumerate(frame.partition_by("id")):
        first, second = (
            compute_choice_likelihoods(trials, c, [node * 2 / 3] * len(trials)) for c in ("first", "second")
        )
        ordered = compute_choice_likelihoods(trials, "first", [ordered_rates[level] for level in trials["difficulty"]])
        switches.append((trials["trial"].to_list(), list_switch_likelihoods(first, second) @ weight))
        expected = [
            first.prod(axis=0) @ weight,
            second.prod(axis=0) @ weight,
            ordered.prod(axis=0) @ ordered_weight,
            3.0 ** -len(trials),
            compute_saturated_likelihood(trials),
            switches[-1][1].mean(),
            (list_switch_likelihoods(np.full_like(first, 1 / 3), first) @ weight).mean(),
            3.0 ** -len(trials),
        ]
        assert scores.log_evidence[unit] == pytest.approx(np.log(expected), abs=1e-4)
    assert_switch_probabilities(model, scores, "switch", switches)


@pytest.mark.parametrize("by", ["condition", "class"])
def test_choices_with_shared_error_rates_match_enumeration(by):
    frame = simulate_choice_frame()
    model = build_trial_model(CHOICE, frame, error={"between": [0.05, 0.6], "by": by})
    values, scores = score_values(model)
    switches = []
    for unit, trials in enumerate(frame.partition_by("id")):
        condition = unit % 2
        rates = values["error_rate"][[condition] * 2] if by == "condition" else values["error_rate"]
        ordered_rates = values["ordered_error_rate"][condition] if by == "condition" else values["ordered_error_rate"]
        first = compute_choice_likelihoods(trials, "first", [rates[0]] * len(trials))
        second = compute_choice_likelihoods(trials, "second", [rates[1]] * len(trials))
        trial_rates = ordered_rates[np.searchsorted([1, 2, 5], trials["difficulty"])]
        switches.append((trials["trial"].to_list(), list_switch_likelihoods(first, second)))
        expected = [
            first.prod(),
            second.prod(),
            compute_choice_likelihoods(trials, "first", trial_rates).prod(),
            3.0 ** -len(trials),
            compute_saturated_likelihood(trials),
            switches[-1][1].mean(),
            list_switch_likelihoods(np.full_like(first, 1 / 3), first).mean(),
            3.0 ** -len(trials),
        ]
        assert scores.log_evidence[unit] == pytest.approx(np.log(expected), abs=1e-4)
        contaminant_rate = values["contaminant_rate"][condition]
        prior = np.append((1 - contaminant_rate) * values["share"][condition], contaminant_rate)
        assert scores.log_likelihood[0, unit] == pytest.approx(math.log(prior @ expected), abs=1e-4)
    assert_switch_probabilities(model, scores, "switch", switches)


def compute_judgment_likelihoods(responses, means, noise, lapse_rate, link, censoring):
    """Return (trials, noise values) densities on a scale of 0 to 100 with a resolution of 1, as the manual has them."""
    inside = responses.clip(*LINK_RANGES[link])
    ends = np.array((0.5, 99.5) if censoring else LINK_RANGES[link])
    limits, slope = LINKS[link](ends), LINK_SLOPES[link](inside)
    step = LINK_SLOPES[link](math.sqrt(ends.prod()) if link == "log" else 50)
    normal = stats.norm(means[:, None], np.hypot(noise, step / math.sqrt(12)))
    lapse = (99 / 101 if censoring else 1) / np.ptp(limits)
    density = slope[:, None] * ((1 - lapse_rate) * normal.pdf(LINKS[link](inside)[:, None]) + lapse_rate * lapse)
    if censoring:
        for bound, probability in ((0, normal.cdf(limits[0])), (100, normal.sf(limits[1]))):
            density[responses == bound] = ((1 - lapse_rate) * probability + lapse_rate / 101)[responses == bound]
    return density


@pytest.mark.parametrize("censoring", [True, False])
@pytest.mark.parametrize(("link", "noise_mean"), [("identity", 8), ("log", 0.3), ("logit", 0.5)])
def test_judgments_match_numerical_integration(link, noise_mean, censoring):
    frame = simulate_judgment_frame().with_columns(pl.col("first").clip(1, 99))
    assert {0, 100} <= set(frame["response"])
    model = build_trial_model(JUDGMENT, frame, link=link, censoring=censoring)
    values, scores = score_values(model, noise_mean=noise_mean, noise_sd=noise_mean / 2, lapse_rate=0.07)
    noise = NOISE_GRID * 5 * noise_mean
    weight = stats.norm.pdf(noise, noise_mean, noise_mean / 2)
    weight /= weight.sum()
    switches = []
    for unit, trials in enumerate(frame.partition_by("id")):
        first, second, responses = trials.select("first", "second", "response").to_numpy().T
        means = (
            LINKS[link](first),
            values["intercept"][0] + values["coefficient"][0] * LINKS[link](second),
            values["intercept"][1] + LINKS[link](100 - first),
        )
        rules = [compute_judgment_likelihoods(responses, mean, noise, 0.07, link, censoring) for mean in means]
        switches.append((trials["trial"].to_list(), list_switch_likelihoods(*rules[:2]) @ weight))
        expected = [rule.prod(axis=0) @ weight for rule in rules]
        expected += [switches[-1][1].mean(), (100.0 + censoring) ** -len(trials)]
        assert scores.log_evidence[unit] == pytest.approx(np.log(expected), abs=0.01)
    assert_switch_probabilities(model, scores, "switch", switches)


def test_interpolated_residuals_match_numerical_integration():
    frame = simulate_judgment_frame([1000, 400], decimals=4)
    classes = {"first": {"predict": "first"}, "second": {"predict": "second"}}
    model = build_trial_model(JUDGMENT, frame, classes=classes)
    _, scores = score_values(model, noise_mean=8, noise_sd=4, lapse_rate=0.07)
    table = model.family._residual_table
    assert table.weights.shape[1] < table.weights.shape[0] / 3
    noise = NOISE_GRID * 40
    log_weight = stats.norm.logpdf(noise, 8, 4) - logsumexp(stats.norm.logpdf(noise, 8, 4))
    for unit, trials in enumerate(frame.partition_by("id")):
        responses, means = trials.select("response", "first").to_numpy().T
        densities = compute_judgment_likelihoods(responses, means, noise, 0.07, "identity", True)
        assert scores.log_evidence[unit, 0] == pytest.approx(logsumexp(np.log(densities).sum(0) + log_weight), abs=0.01)


def test_judgments_without_bounds_match_numerical_integration():
    frame, rng = build_trial_frame([150] * 10), np.random.default_rng(0)
    means = rng.uniform(0, 100, len(frame))
    responses = rng.normal(means, 8).round().clip(max=90)
    responses[:2] = 9000, -60
    frame = frame.with_columns(first=means, response=responses)
    model = build_trial_model(JUDGMENT, frame, bounds=None, classes={"first": {"predict": "first"}})
    _, scores = score_values(model, noise_mean=8, noise_sd=4, lapse_rate=0.07)
    table = model.family._residual_table
    assert table.weights.shape[1] < table.weights.shape[0] / 3

    low, high = np.sort(responses)[38] - 0.5, 90.5
    tail, noise = stats.lomax(3, scale=0.3 * (high - low)), NOISE_GRID * 40
    normal = stats.norm(means[:, None], np.hypot(noise, 12**-0.5))
    lapse = tail.pdf(np.abs(responses - responses.clip(low, high))) / 12
    lapse[responses == 90] = (1 / (high - low) + 0.1) / 1.2
    densities = np.where(responses[:, None] == 90, normal.sf(89.5), normal.pdf(responses[:, None]))
    weight = np.select([responses == 90, responses > 90], [0.999, 0.001], 1)
    log_densities = np.log(weight[:, None] * (0.93 * densities + 0.07 * lapse[:, None])).reshape(10, 150, -1)
    log_prior = stats.norm.logpdf(noise, 8, 4) - logsumexp(stats.norm.logpdf(noise, 8, 4))
    assert scores.log_evidence[:, 0] == pytest.approx(logsumexp(log_densities.sum(1) + log_prior, axis=1), abs=0.01)
    assert scores.log_evidence[:, 1] == pytest.approx(np.log(weight * lapse).reshape(10, -1).sum(axis=1), abs=0.01)


def test_imported_evidence_is_mixed_by_the_shares():
    frame = simulate_evidence_frame()
    values, scores = score_values(build_trial_model(EVIDENCE, frame))
    log_evidence = np.column_stack([frame["first"], -frame["bic"] / 2])
    assert scores.log_evidence == pytest.approx(log_evidence, abs=1e-4)
    expected = logsumexp(log_evidence, b=values["share"][[0, 1] * 3], axis=1)
    assert scores.log_likelihood[0] == pytest.approx(expected, abs=1e-4)
