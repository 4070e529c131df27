"""The accuracy and the calibration of each kind's default model, on simulated data."""

import numpy as np
import pytest
from support import default_posteriors
from support.analyses import POPULATIONS, build_spec, get_program, simulate_model
from support.posteriors import build_model, estimate_bayes_factors, fit_with_seed

from stratmix.analysis.calibration import run_replicate, summarise_calibration


@pytest.mark.parametrize("kind", POPULATIONS)
def test_the_posterior_matches_a_calculation_without_stan(kind):
    rng = np.random.default_rng(1)
    case = getattr(default_posteriors, f"simulate_{kind}")(rng)
    model = build_model(
        build_spec(case.analysis, contrasts=[{"share": next(iter(case.analysis["classes"]))}]), case.frame
    )
    fit = fit_with_seed(model)
    log10_bf = estimate_bayes_factors(model, fit)["bayes_factors"]["log10_bf10"].to_numpy()
    expected = default_posteriors.compute_posterior(case, *default_posteriors.sample_parameters(case, fit, rng, 6000))
    found = fit.posterior_means["share"][:, 0], fit.scores.class_probability[:, 0], log10_bf
    errors = [np.abs(own - other).max() for own, other in zip(found, expected, strict=True)]
    print(kind, "errors of the shares, class probabilities and log10 BF", np.round(errors, 4))
    assert np.less(errors, [0.01, 0.05, 0.05]).all()
    assert (np.abs(expected[1] - 0.5) < 0.45).any(), "the case must have uncertain classes"


@pytest.mark.slow
@pytest.mark.parametrize("kind", POPULATIONS)
def test_calibration_passes(kind):
    base, population = POPULATIONS[kind]
    counts = dict.fromkeys(base["classes"], 5)
    model = simulate_model(base, population | {"counts": {"A": counts}})[0]
    replicates = [run_replicate(get_program(model), model, rng) for rng in np.random.default_rng(1).spawn(40)]
    result = summarise_calibration(replicates)
    assert result.passed, result.verdict
    for probability, frequency, error, _ in result.tables["reliability"].rows():
        assert frequency == pytest.approx(probability, abs=4 * error + 0.002)
