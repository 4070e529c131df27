"""Transforms, proposals, importance sampling and diagnostics, on densities with known answers."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.analyses import ESTIMATE, build_spec
from support.posteriors import build_wide_model

from stratmix.inference.diagnostics import list_convergence_problems, summarise_parameters
from stratmix.inference.importance import MAX_PARETO_K, WeightedSample, adapt_proposal, draw_weighted_sample
from stratmix.inference.intervals import summarise_interval
from stratmix.inference.laplace import find_mode
from stratmix.inference.proposal import Proposal
from stratmix.model import parameters as priors
from stratmix.model.parameters import Parameter
from stratmix.model.transforms import ParameterSpace

PAIR = {"class": ["a", "b"]}
SPACE = ParameterSpace(
    [
        Parameter("share", priors.Dirichlet(2), {"option": ["x", "y", "z"]}),
        Parameter("shift", priors.RandomEffect("sd", "location", [1, -1]), PAIR | {"study": ["1", "2", "3"]}),
        Parameter("location", priors.Normal([1, 5], [2, 3]), PAIR),
        Parameter("sd", priors.Exponential([1, 4]), PAIR),
        Parameter("uniform", priors.Uniform(2, 7)),
        Parameter("half", priors.HalfNormal(3)),
        Parameter("rate", priors.BetaOne(19)),
    ]
)


@given(st.integers(0, 1000))
def test_unconstrain_inverts_constrain_under_any_centring(seed):
    rng = np.random.default_rng(seed)
    space = SPACE.with_centring(rng.exponential(size=SPACE.centring.shape) * SPACE.is_random_effect)
    points = rng.normal(0, 1.5, (3, 2, space.dimension))
    assert space.unconstrain(space.constrain(points)) == pytest.approx(points, abs=1e-6)


def test_prior_draws_and_densities_are_those_of_scipy():
    values = SPACE.sample_prior(np.random.default_rng(1), (3000,))
    log_priors = SPACE.compute_log_priors(values)
    expected = {
        "location": stats.norm([1, 5], [2, 3]),
        "sd": stats.expon(0, [1, 4]),
        "uniform": stats.uniform(2, 5),
        "half": stats.halfnorm(0, 3),
        "rate": stats.beta(1, 19),
        "shift": stats.norm(0, values["sd"][..., None]),
    }
    for name, distribution in expected.items():
        assert log_priors[name] == pytest.approx(distribution.logpdf(values[name]))
        assert stats.kstest(distribution.cdf(values[name]).ravel(), "uniform").pvalue > 0.001
    assert log_priors["share"] == pytest.approx(stats.dirichlet.logpdf(values["share"].T, [2, 2, 2]))


@dataclass
class Funnel:
    """A normalised density with a skewed coordinate that sets the SD of another."""

    def compute_log_density(self, points):
        first, second, third = points.T
        scale = np.exp(0.5 * first.clip(-9, 9))
        return stats.skewnorm.logpdf(first, 3) + stats.norm.logpdf(second, 0, scale) + stats.norm.logpdf(third, 4, 0.1)

    def compute_gradients(self, points):
        steps = 1e-4 * np.eye(3)
        differences = [self.compute_log_density(points + h) - self.compute_log_density(points - h) for h in steps]
        return np.transpose(differences) / 2e-4


@pytest.mark.parametrize("seed", range(3))
def test_adaptive_importance_sampling_integrates_a_funnel(seed):
    rng = np.random.default_rng(seed)
    proposal, _ = adapt_proposal(Funnel(), Proposal.from_modes([find_mode(Funnel(), np.ones(3))]), rng)
    sample = draw_weighted_sample(Funnel(), proposal, 8000, rng)
    assert sample.efficiency > 0.4
    assert sample.log_integral == pytest.approx(0, abs=4 * sample.log_integral_error)
    assert sample.weight @ sample.points[:, 0] == pytest.approx(stats.skewnorm.mean(3), abs=0.04)


def test_pareto_k_flags_a_proposal_that_is_too_narrow():
    points = np.random.default_rng(1).normal(size=(4000, 1))
    narrow, wide = (stats.norm.logpdf(points[:, 0], 0, sd) - stats.norm.logpdf(points[:, 0]) for sd in (6, 0.8))
    assert WeightedSample(points, narrow).pareto_k > MAX_PARETO_K > 0 > WeightedSample(points, wide).pareto_k


@pytest.mark.parametrize(
    "log_weight", [np.arange(10.0), np.repeat([0.0, -1], 2000), np.full(100, -np.inf), np.r_[np.nan, 0:99]]
)
def test_a_pareto_k_that_cannot_be_estimated_fails(log_weight):
    with warnings.catch_warnings(action="ignore"):
        assert WeightedSample(log_weight[:, None], log_weight).pareto_k > MAX_PARETO_K


def test_each_kind_of_convergence_failure_is_named():
    model = build_wide_model(build_spec(ESTIMATE, robust=False), [10, 80])
    posterior = model.sample_prior(np.random.default_rng(1), (4, 1000))

    def list_problems(diverging=0, **changes):
        summary = summarise_parameters(model, posterior | changes)
        return " ".join(list_convergence_problems(summary, {"diverging": np.arange(4000) < diverging}))

    assert list_problems() == ""
    assert "R-hat of noise" in list_problems(noise=posterior["noise"] + 9 * np.arange(4)[:, None])
    assert "bulk ESS of noise" in list_problems(noise=np.repeat(posterior["noise"][:, ::50], 50, axis=1))
    assert "noise" in list_problems(noise=np.ones((4, 1000)))
    assert "5 of 4000 transitions diverged" in list_problems(diverging=5)


def test_the_hdi_is_that_of_arviz():
    draws = np.random.default_rng(1).gamma(2, size=4000)
    interval = summarise_interval(draws)
    assert [interval["hdi_low"], interval["hdi_high"]] == pytest.approx(array_stats.hdi(draws, 0.95))
