"""Posteriors that a sampler can get wrong without noticing: each must give the right answer or a refusal."""

import re
from itertools import islice, product

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, logsumexp
from support.analyses import ESTIMATE, analyse_model, build_spec, join_findings
from support.posteriors import (
    STOCK_FLOW,
    build_model,
    build_wide_model,
    estimate_bayes_factors,
    fit_with_seed,
    get_program,
)

from stratmix.analysis.validation import validate_model
from stratmix.config.data import Data
from stratmix.errors import StratmixError
from stratmix.inference import modes, pruning
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.fit import FULL_FIT
from stratmix.inference.laplace import Mode, find_mode
from stratmix.inference.starts import optimise_starts
from stratmix.model.families.judgment.lines import fit_unit_lines

TIMES = np.arange(1.0, 11)


def simulate_stock_flow(counts, seed=1):
    rng = np.random.default_rng(seed)
    change = np.where(TIMES < 6, 7 * TIMES, 35 - 100)
    paths = np.repeat([7 * TIMES, -5 * TIMES, 0 * TIMES, change], counts, axis=0)
    noise = rng.uniform(1, 4, (len(paths), 1))
    return rng.normal(rng.normal(90, 6, (len(paths), 1)) + paths, noise).round()


@pytest.mark.parametrize("seed", range(3))
def test_the_minor_mode_of_a_shared_slope_is_not_reported(seed):
    rng, slopes = np.random.default_rng(1), np.repeat([-3.8, -5.6], [14, 10])[:, None]
    responses = rng.normal(rng.normal(90, 5, (24, 1)) + slopes * TIMES, 0.2).round(1)
    spec = build_spec(STOCK_FLOW, robust=False, classes={"up": None, "flat": None, "change": None}, groups=None)
    model = build_wide_model(spec, responses)
    density = PosteriorDensity.from_model(get_program("trajectory"), model)
    minor = find_mode(density, np.array([-0.6, 0, 0, -1.5, -0.5]))
    assert density.space.constrain(minor.point)["coefficient"] == pytest.approx([-5.6], abs=0.1)
    fit = fit_with_seed(model, seed)
    assert not fit.problems and fit.posterior_means["coefficient"] == pytest.approx([-3.8], abs=0.05)


def build_two_cluster_model(low, high, **changes):
    rng = np.random.default_rng(1)
    responses = np.concatenate([rng.normal(20, 4, 45), rng.normal(80, 4, 15)]).round()
    classes = {"low": {"between": low}, "high": {"between": high}}
    return build_wide_model(build_spec(ESTIMATE, robust=False, classes=classes, **changes), responses)


def test_exchangeable_classes_are_refused():
    with pytest.raises(StratmixError, match=r"classes\.low and classes\.high have the same definition"):
        validate_model(build_two_cluster_model([0, 100], [0, 100]))
    spec = build_spec(STOCK_FLOW, classes={"falls": STOCK_FLOW["classes"]["down"]})
    with pytest.raises(StratmixError, match=r"classes\.down and classes\.falls have the same definition"):
        validate_model(build_wide_model(spec, simulate_stock_flow([5, 5, 5, 5])))


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_classes_whose_priors_let_them_swap_do_not_converge(method):
    fit = fit_with_seed(build_two_cluster_model([0, 90], [10, 100], sampler={"method": method}))
    assert "'low' and 'high' swap their participants" in fit.problems[0]


def test_rare_label_switching_is_a_warning_with_its_exact_probability():
    rng, slopes = np.random.default_rng(1), np.repeat([5.0, 2], [16, 12])[:, None]
    classes = dict.fromkeys(STOCK_FLOW["classes"]) | {
        name: {"slope": {"mean": mean, "sd": 2}} for name, mean in (("fast", 5), ("slow", 2))
    }
    spec = build_spec(STOCK_FLOW, robust=False, classes=classes, groups=None)
    result = analyse_model(build_wide_model(spec, rng.normal(90 + slopes * TIMES, 1).round()))
    percent = re.search(r"'fast' and 'slow' swap their participants in (\d+)% of the draws", join_findings(result))[1]
    assert int(percent) / 100 == pytest.approx(expit(-(3**2) / 2**2), abs=0.05)  # The ratio of the two priors.


def test_many_modes_need_nuts(monkeypatch):
    monkeypatch.setattr(modes, "MAX_MAJOR_MODES", 0)
    fits = [
        fit_with_seed(build_two_cluster_model([0, 50], [50, 100], sampler={"method": each}))
        for each in ("auto", "importance")
    ]
    assert not fits[0].problems and fits[0].sampling["method"] == "nuts"
    assert "needs `sampler.method: nuts`" in fits[1].problems[0]


def test_priors_that_overlap_but_exclude_the_swap_give_the_clusters_shares():
    fit = fit_with_seed(build_two_cluster_model([0, 70], [10, 100]))
    assert not fit.problems and fit.posterior_means["share"][0] == pytest.approx([46 / 62, 16 / 62], abs=0.01)


SHRINKAGE = {
    "kind": "judgment",
    "bounds": [0, 100],
    "link": "logit",
    "classes": {"exact": {"predict": "pur"}, "shrunk": {"predict": "pur", "coefficient": {"mean": 0.5, "sd": 0.2}}},
}


def find_largest_mode(model, seed):
    density = PosteriorDensity.from_model(get_program(model.spec.stan_program), model)
    search = modes.find_posterior_modes(density, np.random.default_rng(seed), FULL_FIT.search)
    assert not search.problems
    return search.density.space.constrain(search.modes[0].point)


@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_mode_of_a_few_participants_is_found(seed):
    """Most answer exactly, 6 of 400 always answer 50, and others are noisy."""
    rng, prior = np.random.default_rng(1), np.tile([20, 30, 70, 80, 20, 70], (400, 1))
    responses = np.where(rng.random(prior.shape) < 0.1, rng.integers(101, size=prior.shape), prior)
    responses[:6], responses[6:60] = 50, rng.normal(prior[6:60], 12).round().clip(0, 100)
    frame = pl.DataFrame({"id": np.arange(400).repeat(6), "pur": prior.ravel(), "y": responses.ravel()})
    spec = build_spec(SHRINKAGE, data={"participant": "id", "response": "y", "simulated": True})
    assert find_largest_mode(build_model(spec, frame), seed)["coefficient"] == pytest.approx([0], abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_that_is_narrow_in_two_parameters_is_found(seed):
    """Of 400 who mostly answer exactly, 5 always answer 50, and 3 make a smaller mode of their own."""
    rng, prior = np.random.default_rng(2), np.tile([20, 30, 70, 80, 10, 60], (400, 1))
    responses = np.where(rng.random(prior.shape) < 0.1, rng.integers(101, size=prior.shape), prior)
    responses[:5], responses[5:8], responses[8:60] = 50, 25 + prior[0] // 2, rng.normal(prior[8:60], 12).clip(0, 100)
    frame = pl.DataFrame({"id": np.arange(400).repeat(6), "pur": prior.ravel(), "y": responses.ravel()})
    classes = {"shrunk": {"intercept": {"mean": 20, "sd": 15}, "coefficient": {"mean": 0.6, "sd": 0.3}}}
    data = {"participant": "id", "response": "y", "simulated": True}
    values = find_largest_mode(
        build_model(build_spec(SHRINKAGE, link="identity", classes=classes, data=data), frame), seed
    )
    assert values["intercept"] == pytest.approx([50], abs=0.5) and values["coefficient"] == pytest.approx([0], abs=0.01)


def test_a_class_with_every_participant_has_no_other_line_to_try():
    rng, prior = np.random.default_rng(1), np.tile([20, 30, 70, 80, 10, 60], 12)
    frame = pl.DataFrame({"id": np.arange(12).repeat(6), "pur": prior, "y": rng.normal(25 + prior / 2, 2).round()})
    classes = {"shrunk": {"intercept": {"mean": 20, "sd": 15}}}
    spec = build_spec(SHRINKAGE, link="identity", classes=classes, data={"participant": "id", "response": "y"})
    assert find_largest_mode(build_model(spec, frame), 1)["coefficient"] == pytest.approx([0.5], abs=0.05)


def test_a_units_line_ignores_its_lapses():
    prediction = np.tile(np.arange(20.0), 2)
    response = np.repeat([3, 50], 20) + np.repeat([2, 0], 20) * prediction
    response[[1, 18, 25]] = 90, 0, 7
    intercept, slope, _ = fit_unit_lines(np.repeat([0, 1], 20), prediction, response, 0.3)
    assert intercept == pytest.approx([3, 50], abs=0.05) and slope == pytest.approx([2, 0], abs=0.005)


@pytest.mark.slow
def test_ten_seeds_find_the_same_mode_of_real_judgments(shared_directory):
    data = {"participant": "subjectid", "condition": "treatment", "response": "belief1", "drop": {"pur": [50]}}
    path = shared_directory / "data/judgments/danz2022.csv"
    model = build_model(build_spec(SHRINKAGE, data=data | {"path": str(path)}))
    assert [find_largest_mode(model, seed)["coefficient"][0] for seed in range(10)] == pytest.approx([0] * 10, abs=0.02)


@pytest.mark.parametrize(("locations", "count"), [([0, 0], 2), ([0, 1, 1], 3), ([1, 0, 0, 1], 4), (range(5), None)])
def test_the_searches_continue_until_two_have_found_the_largest_mode(monkeypatch, locations, count):
    model = build_two_cluster_model([0, 50], [50, 100])
    results = ([Mode(np.full(4, 0.1 * each), 10.0 * each, 1000 * np.eye(4))] for each in locations)
    monkeypatch.setattr(modes.ModeSearcher, "run_searches", lambda _, count: islice(results, count))
    density = PosteriorDensity.from_model(get_program("estimate"), model)
    search = modes.find_posterior_modes(density, np.random.default_rng(1), FULL_FIT.search)
    assert search.search_count == (count or 5)
    assert ["only one of 5 searches" in problem for problem in search.problems] == ([] if count else [True])


def test_a_minor_mode_that_one_search_found_is_kept(monkeypatch):
    major, minor = (Mode(np.full(4, 0.1 * index), -1.0 * index, 1000 * np.eye(4)) for index in range(2))
    results = iter([[major, minor], *[[major]] * 4])
    monkeypatch.setattr(modes.ModeSearcher, "run_searches", lambda _, count: islice(results, count))
    density = PosteriorDensity.from_model(get_program("estimate"), build_two_cluster_model([0, 50], [50, 100]))
    search = modes.find_posterior_modes(density, np.random.default_rng(1), FULL_FIT.search)
    assert (search.search_count, len(search.modes), search.problems) == (5, 2, [])


def integrate_overlapping_classes(responses):
    """Return the log10 BF10 for equal shares in two rows of responses, by Gauss-Legendre quadrature."""
    node, weight = np.polynomial.legendre.leggauss(36)
    share, log_weight = (node + 1) / 2, np.log(weight)
    values = np.unique(responses)
    counts, terms = (responses[..., None] == values).sum(axis=1), []
    for noise, log_noise_weight in zip(6 + 24 * share, log_weight, strict=True):
        sd, means = np.sqrt(noise**2 + 1 / 12), 50 * np.array([share, 1 + share])[..., None]
        low, high = stats.truncnorm.pdf(values, -means / sd, (100 - means) / sd, means, sd)
        density = share[:, None] * low[:, None, None] + (1 - share[:, None]) * high[:, None]
        first, second = np.moveaxis(np.log(density) @ counts.T, -1, 0)
        separate, other, merged = (logsumexp(each, -1, weight / 2) for each in (first, second, first + second))
        terms.append(logsumexp([separate + other, merged], (1, 2), np.outer(weight, weight)) + log_noise_weight)
    return -np.diff(logsumexp(terms, axis=0)).item() / np.log(10)


@pytest.mark.parametrize("seed", range(3))
def test_a_null_includes_the_region_where_overlapping_classes_merge(seed):
    rng = np.random.default_rng(seed)
    responses = rng.normal(np.where(rng.random((2, 120)) < [[0.2], [0.7]], 33, 62), 12).round().clip(0, 100)
    classes = {"low": {"between": [0, 50]}, "high": {"between": [50, 100]}}
    spec = build_spec(ESTIMATE, robust=False, classes=classes, noise={"between": [0, 30]}, contrasts=[{"share": "low"}])
    model = build_wide_model(spec, responses.T.ravel(), "AB")
    table = estimate_bayes_factors(model, fit_with_seed(model))["bayes_factors"]
    expected = integrate_overlapping_classes(responses)
    print(expected, table["log10_bf10", "log10_error"].rows())
    assert table["log10_bf10"].to_numpy() == pytest.approx(expected, abs=0.04)


@pytest.mark.slow
def test_the_search_finds_modes_that_differ_within_one_condition(shared_directory):
    path = shared_directory / "data/formats/02-read-xlsx.xlsx"
    data = {"path": str(path), "participant": "ID", "condition": "condition", "response": "PPV_DECLARED"}
    spec = build_spec(ESTIMATE, noise={"between": [0, 30]}).model_copy(update={"data": Data(**data)})
    density = PosteriorDensity.from_model(get_program("estimate"), build_model(spec))
    search = modes.find_posterior_modes(density, np.random.default_rng(1), FULL_FIT.search)
    noise = [search.density.space.constrain(mode.point)["noise"] for mode in search.modes]
    assert min(noise) < 4 and max(noise) > 8 and search.is_fragmented


@pytest.mark.parametrize("robust", [False, True])
def test_an_empty_class_keeps_its_prior_and_gets_the_dirichlet_share(robust):
    fit = fit_with_seed(build_wide_model(build_spec(STOCK_FLOW, robust=robust), simulate_stock_flow([20, 10, 6, 0])))
    jump = fit.get_draws("coefficient")[:, 3]
    assert not fit.problems and (jump.mean(), jump.std()) == pytest.approx((-100, 10), abs=1)
    assert fit.posterior_means["share"][0] == pytest.approx(np.array([21, 11, 7, 1]) / 40, abs=0.01)


def test_a_fixed_mean_far_from_the_bounds_converges():
    spec = build_spec(ESTIMATE, classes={"low": {"between": None, "mean": 30}}, noise={"between": [0, 2]}, robust=False)
    fit = fit_with_seed(build_wide_model(spec, [29, 30, 30, 31, 79, 80, 80, 81]))
    assert not fit.problems and fit.posterior_means["mean_response"][0] == pytest.approx(30)


def test_the_best_combination_of_the_conditions_narrow_modes_is_found():
    """Without random slopes, each exactly straight trajectory makes a mode of its condition's slope."""
    rng, exact = np.random.default_rng(1), np.array([[7.0, 3, 5], [4, 6, 2], [1, 8, 9]])
    slopes = np.vstack([exact, rng.normal(5, 3, (15, 3))]).reshape(-1, 1)
    responses = rng.normal(90 + slopes * TIMES, 3 * (np.arange(len(slopes)) >= exact.size)[:, None]).round()
    classes = dict.fromkeys(STOCK_FLOW["classes"]) | {"all": {"slope": {"mean": 0, "sd": 7, "across_conditions": 3}}}
    model = build_wide_model(build_spec(STOCK_FLOW, robust=False, classes=classes, groups=None), responses, "ABC")
    density = PosteriorDensity.from_model(get_program("trajectory"), model)
    search = modes.find_posterior_modes(density, np.random.default_rng(1), FULL_FIT.search)
    found = search.density.space.constrain(search.modes[0].point)
    combinations = np.array(list(product(*exact.T)))
    starts = [
        found | {"condition_shift": each[None] - found["coefficient"], "across_conditions": np.array([3.0])}
        for each in combinations
    ]
    density = density.adapt_quadrature(found)
    log_density, optima = optimise_starts(density, np.array([density.space.unconstrain(each) for each in starts]))
    assert not search.problems and np.ptp(log_density) > 10
    best = density.space.constrain(optima[log_density.argmax()])
    slopes, expected = (each["coefficient"] + each["condition_shift"] for each in (found, best))
    assert slopes == pytest.approx(expected, abs=0.1)


def test_exactly_straight_responses_converge():
    responses = 90 + np.arange(12)[:, None] + np.repeat([7, -5], 6)[:, None] * TIMES
    fit = fit_with_seed(build_wide_model(build_spec(STOCK_FLOW), responses))
    assert not fit.problems and fit.scores.class_probability.argmax(axis=1).tolist() == [0] * 6 + [1] * 6


def test_pruning_too_much_is_detected(monkeypatch):
    monkeypatch.setattr(pruning, "INTENDED_PRUNED_MASS", 0.5)
    responses = simulate_stock_flow([20, 10, 6, 4])
    responses[:20, 1:] = np.nan  # One response leaves the class open.
    spec = build_spec(STOCK_FLOW, robust=False, sampler={"attempts": 1, "method": "importance"})
    model = build_wide_model(spec, np.vstack([responses, simulate_stock_flow([20, 10, 6, 4], 2)]))
    assert "the pruned components hold" in fit_with_seed(model).problems[0]
