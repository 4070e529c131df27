"""Log evidence, change points and the stored normalising constant, against calculations over every draw."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import logsumexp
from support.analyses import ESTIMATE, JUDGMENT, JUDGMENT_POPULATION, build_spec, simulate_model
from support.posteriors import build_model, build_wide_model, fit_with_seed, get_program

from stratmix.inference import pruning, scoring
from stratmix.inference.density import PosteriorDensity
from stratmix.inference.fit import restore_density


@pytest.fixture
def no_budget(monkeypatch):
    """Score as if the study were so large that only the minimum number of draws could be afforded."""
    monkeypatch.setattr(scoring, "PROBABILITY_BUDGET", 1)
    monkeypatch.setattr(scoring, "MAX_VALUES_IN_MEMORY", 20_000)
    monkeypatch.setattr(pruning, "COMPONENT_BUDGET", 1)


def test_log_evidence_in_the_millions_keeps_its_decimals():
    log_evidence = -2e6 + np.random.default_rng(1).normal(size=(20, 2))
    spec = {"kind": "evidence", "classes": {name: {"log_evidence": name} for name in "ab"}, "data": {"simulated": True}}
    fit = fit_with_seed(build_model(build_spec(spec), pl.DataFrame(log_evidence, ["a", "b"], orient="row")))
    assert fit.scores.log_evidence == pytest.approx(log_evidence, abs=1e-6)
    expected = logsumexp(log_evidence + np.log(fit.scored_values["share"]), axis=2)
    assert fit.scores.log_likelihood == pytest.approx(expected, abs=1e-6)


def test_log_evidence_is_within_its_stated_error_of_the_mean_over_all_draws(no_budget):
    responses = np.random.default_rng(1).normal(np.repeat([35, 65], 40), 10).round()
    fit = fit_with_seed(build_wide_model(build_spec(ESTIMATE, robust=False), responses))
    mean, sd = fit.get_draws("class_mean")[:, None], np.sqrt(fit.get_draws("noise") ** 2 + 1 / 12)[:, None, None]
    log_density = stats.truncnorm.logpdf(responses[:, None], -mean / sd, (100 - mean) / sd, mean, sd)
    expected = logsumexp(log_density, axis=0) - np.log(fit.draw_count)
    difference, error = fit.scores.log_evidence - expected, fit.scores.log_evidence_error
    assert np.sqrt(np.mean((difference / error) ** 2)) < 2.5 and np.median(error) < 0.1


def test_change_points_match_the_mean_over_all_draws(no_budget, monkeypatch):
    population = JUDGMENT_POPULATION | {"counts": {"A": {"first": 4, "second": 4, "switches": 4}}}
    population["values"] = {"noise_mean": 15, "noise_sd": 3}
    model = simulate_model(JUDGMENT, population, classes={"switches": {"before": "first", "after": "second"}})[0]
    fit = fit_with_seed(model)
    monkeypatch.undo()
    every = scoring.score_draws(get_program("judgment"), model, fit.scored_values)
    assert fit.scores.component_probability == pytest.approx(every.component_probability, abs=0.03)

    # The stored normalising constant belongs to the very density that the draws came from.
    density = restore_density(get_program("judgment"), model, fit)
    log_density = density.compute_log_density(density.space.unconstrain(fit.select_draws(slice(50))))
    assert log_density == pytest.approx(fit.sample_stats["lp"][0, :50], abs=1e-7)


def test_the_pruning_check_sees_an_omission_at_a_few_of_the_draws(no_budget):
    model = build_wide_model(build_spec(ESTIMATE, robust=False), np.r_[10:20, 80:90])
    density = PosteriorDensity.from_model(get_program("estimate"), model)
    values = {
        "class_mean": np.tile([15.0, 85], (100, 1)),
        "noise": np.full(100, 3.0),
        "share": np.full((100, 1, 2), 0.5),
    }
    narrow = density.space.unconstrain(values)
    weights = pruning.compute_selection_weights(density, narrow)
    pruned = pruning.restore_plausible_components(density.select_components(np.empty(0, int)), weights)
    assert len(pruned.selected) == 20 and pruning.check_pruning(pruned, narrow)[0] < 1e-9

    values["noise"][5:10] = 29
    points, responses = density.space.unconstrain(values), model.family.responses[:, None]
    sd, means = np.sqrt(29**2 + 1 / 12), np.array([15, 85])
    likelihood = stats.truncnorm.pdf(responses, -means / sd, (100 - means) / sd, means, sd)
    mass, restored = pruning.check_pruning(pruned, points)
    assert mass == pytest.approx(-0.05 * np.log(likelihood.max(axis=1) / likelihood.sum(axis=1)).sum())
    assert pruning.check_pruning(restored, points)[0] <= pruning.MAX_PRUNED_MASS < mass
