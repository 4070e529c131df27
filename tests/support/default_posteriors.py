"""The default model of each kind with two classes and two conditions, written from the manual without Stan.

Each case simulates a study. Its `compute_log_terms` takes (draws, ...) parameters, and returns their log prior and the
(draws, participants, 3) log likelihoods of the two classes and the contaminant.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import integrate, stats
from scipy.special import logsumexp, softmax

from support.analyses import CHOICE, ESTIMATE, JUDGMENT, TRAJECTORY

SIZE = 50
CONDITION = np.arange(SIZE) % 2
DATA = {"participant": "id", "condition": "arm", "response": "y", "simulated": True}


@dataclass
class Case:
    analysis: dict
    frame: pl.DataFrame
    compute_log_terms: Callable
    parameters: tuple = ()
    has_contaminant: bool = True


def _sample_classes(rng):
    return (rng.random(SIZE) < np.where(CONDITION, 0.65, 0.35)).astype(int)


def _build_frame(responses, **columns):
    count = responses.size // SIZE
    identity = {"id": np.arange(SIZE).repeat(count), "arm": np.array(["A", "B"])[CONDITION].repeat(count)}
    return pl.DataFrame(identity | {"y": responses.ravel()} | {x: np.tile(each, SIZE) for x, each in columns.items()})


def _add_contaminant(log_likelihood, contaminant):
    return np.concatenate([log_likelihood, np.broadcast_to(contaminant, log_likelihood.shape[:2])[..., None]], axis=2)


def _build_noise_rule(values, scale):
    """Return the noise parameters' log prior, and (draws, nodes) variances and log weights of a participant's noise."""
    mean, sd = values["noise_mean"][:, None], values["noise_sd"][:, None]
    node, weight = np.polynomial.legendre.leggauss(24)
    low = np.maximum(mean - 5 * sd, 0)
    noise = low + (mean + 5 * sd - low) * (node + 1) / 2
    log_weight = np.log(weight) + stats.norm.logpdf(noise, mean, sd)
    log_prior = stats.halfnorm.logpdf(mean[:, 0], 0, scale) + stats.expon.logpdf(sd[:, 0], 0, scale)
    return log_prior, noise**2 + 1 / 12, log_weight - logsumexp(log_weight, axis=1, keepdims=True)


def simulate_evidence(rng):
    log_evidence = rng.normal(1.5 * np.eye(2)[_sample_classes(rng)]) * 1.5
    frame = _build_frame(log_evidence[:, 0]).with_columns(z=log_evidence[:, 1])
    classes = {"first": {"log_evidence": "y"}, "second": {"log_evidence": "z"}}
    analysis = {"kind": "evidence", "classes": classes, "data": {key: DATA[key] for key in DATA.keys() - {"response"}}}
    return Case(analysis, frame, lambda _: (0, _add_contaminant(log_evidence[None], 0)), has_contaminant=False)


def simulate_choice(rng):
    predictions = np.array([list("AABB" * 3), list("ABAB" * 3)])
    predicted = predictions[_sample_classes(rng)]
    is_error = rng.random(predicted.shape) < rng.uniform(0, 0.4, (SIZE, 1))
    responses = np.where(is_error ^ (predicted == "A"), "A", "B")
    errors = (responses[:, None] != predictions).sum(axis=2)
    likelihood = integrate.quad_vec(lambda rate: 2 * rate**errors * (1 - rate) ** (12 - errors), 0, 0.5)[0]
    log_likelihood = _add_contaminant(np.log(likelihood)[None], 12 * np.log(0.5))
    frame = _build_frame(responses, p1=predictions[0], p2=predictions[1])
    return Case(CHOICE | {"data": DATA}, frame, lambda _: (0, log_likelihood))


def simulate_estimate(rng):
    responses = rng.normal(np.array([25, 72])[_sample_classes(rng)] + 4 * CONDITION, 9).round().clip(0, 100)

    def compute_log_terms(values):
        centre, spread, shift = values["class_mean"], values["across_conditions"], values["condition_shift"]
        log_prior = stats.uniform.logpdf(centre, [0, 50], 50).sum(axis=1) + stats.uniform.logpdf(values["noise"], 0, 30)
        log_prior += stats.expon.logpdf(spread, 0, 5).sum(axis=1) + stats.uniform.logpdf(values["midpoint_share"])
        log_prior += stats.norm.logpdf(shift, 0, spread[..., None]).sum(axis=(1, 2))
        mean = (centre[..., None] + shift)[..., CONDITION].swapaxes(1, 2)
        sd, midpoint = np.sqrt(values["noise"] ** 2 + 1 / 12)[:, None, None], values["midpoint_share"][:, None]
        mass = stats.norm.cdf(100, mean, sd) - stats.norm.cdf(0, mean, sd)
        contaminant = np.log((1 - midpoint) / 100 + midpoint * (responses == 50))
        return log_prior, _add_contaminant(stats.norm.logpdf(responses[:, None], mean, sd) - np.log(mass), contaminant)

    parameters = ("class_mean", "across_conditions", "condition_shift", "noise", "midpoint_share")
    return Case(ESTIMATE | {"data": DATA}, _build_frame(responses), compute_log_terms, parameters)


def simulate_judgment(rng):
    x = np.array([0.42, 0.46, 0.55, 0.57])
    predictions = 100 * np.array([x, 1 - x])
    responses = rng.normal(predictions[_sample_classes(rng)], rng.uniform(4, 12, (SIZE, 1))).round()
    responses = np.where(rng.random(responses.shape) < 0.05, rng.integers(1, 100, responses.shape), responses)
    residual, row = np.unique(np.abs(responses[:, None] - predictions).round(), return_inverse=True)
    counts = (row[..., None] == np.arange(len(residual))).sum(axis=2)

    def compute_log_terms(values):
        log_prior, variance, log_weight = _build_noise_rule(values, 99 / 5)
        lapse = values["lapse_rate"][:, None, None]
        density = (1 - lapse) * stats.norm.pdf(residual, 0, np.sqrt(variance)[..., None]) + lapse / 101
        terms = np.tensordot(np.log(density), counts, (2, 2)) + log_weight[..., None, None]
        log_prior += stats.uniform.logpdf(values["lapse_rate"], 0, 0.2)
        return log_prior, _add_contaminant(logsumexp(terms, axis=1), -4 * np.log(101))

    parameters = ("noise_mean", "noise_sd", "lapse_rate")
    return Case(JUDGMENT | {"data": DATA}, _build_frame(responses, x=x), compute_log_terms, parameters)


def simulate_trajectory(rng):
    times, prior_means = np.arange(5.0), np.array([2, -1])
    slope = rng.normal(prior_means[_sample_classes(rng)], 0.7)[:, None]
    noise = rng.normal(0, rng.uniform(1, 3, (SIZE, 1)), (SIZE, 5))
    responses = (rng.normal(90, 5, (SIZE, 1)) + slope * times + noise + 0.5 * np.roll(noise, 1, axis=1)).round()

    def compute_log_terms(values):
        log_prior, variance, log_weight = _build_noise_rule(values, 10)
        log_prior += stats.norm.logpdf(values["coefficient"], prior_means, 0.5).sum(axis=1)
        log_prior += stats.expon.logpdf(values["across_participants"], 0, 0.5).sum(axis=1)
        log_prior += stats.norm.logpdf(values["intercept_mean"], 90, 10) + stats.expon.logpdf(
            values["intercept_sd"], 0, 10
        )
        log_prior += stats.uniform.logpdf(values["autocorrelation"], 0, 0.99)
        correlation = values["autocorrelation"].clip(0, 0.99)[:, None, None] ** np.abs(times[:, None] - times)
        by_class = []
        for coefficient, sd in zip(values["coefficient"].T, values["across_participants"].T, strict=True):
            effects = values["intercept_sd"][:, None, None] ** 2 + sd[:, None, None] ** 2 * np.outer(times, times)
            covariance = variance[..., None, None] * correlation[:, None] + effects[:, None]
            residual = responses - (values["intercept_mean"][:, None] + coefficient[:, None] * times)[:, None]
            squares = np.vecdot(residual[:, None] @ np.linalg.inv(covariance), residual[:, None])
            log_constant = log_weight - 0.5 * np.linalg.slogdet(2 * np.pi * covariance)[1]
            by_class.append(logsumexp(log_constant[..., None] - 0.5 * squares, axis=1))
        return log_prior, _add_contaminant(np.stack(by_class, axis=2), -5 * np.log(201))

    classes = {name: {"slope": {"mean": mean, "sd": 0.5}} for name, mean in (("up", 2), ("down", -1))}
    analysis = TRAJECTORY | {"classes": classes, "bounds": [0, 200], "data": DATA | {"time": "t"}}
    parameters = ("coefficient", "across_participants", "intercept_mean", "intercept_sd", "noise_mean", "noise_sd")
    return Case(analysis, _build_frame(responses, t=times), compute_log_terms, (*parameters, "autocorrelation"))


def sample_parameters(case, fit, rng, count):
    """Return draws of the family's parameters from a t distribution around the fit's, and their log density.

    The coordinates are the logs of positive parameters, and random effects over their SD.
    """
    if not case.parameters:
        return {}, np.zeros(1)
    draws = {name: fit.get_draws(name) for name in case.parameters}
    is_positive = {name: name not in ("coefficient", "condition_shift") for name in draws}
    if "condition_shift" in draws:
        draws["condition_shift"] = draws["condition_shift"] / np.sqrt(draws["across_conditions"][..., None])
    parts = [(np.log(each) if is_positive[name] else each).reshape(len(each), -1) for name, each in draws.items()]
    proposal = stats.multivariate_t(np.hstack(parts).mean(axis=0), np.cov(np.hstack(parts).T), df=5)
    points = proposal.rvs(count, rng)
    log_density, values = proposal.logpdf(points), {}
    for name, part in zip(draws, np.split(points, np.cumsum([each.shape[1] for each in parts])[:-1], 1), strict=True):
        values[name] = (np.exp(part) if is_positive[name] else part).reshape(count, *draws[name].shape[1:])
        log_density -= is_positive[name] * part.sum(axis=1)
    if "condition_shift" in values:
        values["condition_shift"] *= np.sqrt(values["across_conditions"][..., None])
        log_density -= np.log(values["across_conditions"]).sum(axis=1)
    return values, log_density


def compute_posterior(case, values, log_proposal):
    """Return the first class's mean shares, its probability for each participant, and log10 BF10 for unequal shares.

    The shares and contaminant rates are integrated by Gauss quadrature, and the rest by importance sampling.
    """
    with np.errstate(all="ignore"):
        log_prior, log_likelihood = case.compute_log_terms(values)
        is_valid = np.isfinite(log_prior + log_likelihood.sum(axis=(1, 2)))
    log_likelihood, log_weight = log_likelihood[is_valid], (log_prior - log_proposal)[is_valid]
    log_weight = log_weight + log_likelihood.max(axis=2).sum(axis=1)
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=2, keepdims=True))
    # The rules are exact, since the likelihood is a polynomial in the share and the rate.
    share, share_weight = (np.polynomial.legendre.leggauss(27) + np.array([[1], [0]])) / 2
    rate, rate_weight = (np.polynomial.legendre.leggauss(23) + np.array([[1], [0]])) / 2
    rate, rate_weight = (rate, rate_weight * stats.beta.pdf(rate, 1, 19)) if case.has_contaminant else np.eye(2)[:, 1:]
    mixture = np.stack(np.broadcast_arrays(np.outer(share, 1 - rate), np.outer(1 - share, 1 - rate), rate))
    marginal, means, separate, together = [], [], 1, share_weight
    for own in (likelihood[:, index == CONDITION] for index in range(2)):
        joint = np.ones((len(own), *mixture.shape[1:]))
        for participant in own.swapaxes(0, 1):
            joint *= np.tensordot(participant, mixture, 1)
        by_share = joint @ rate_weight
        total = by_share @ share_weight
        separate, together = separate * total, together * by_share
        means.append(by_share @ (share * share_weight) / total)
        joint *= np.outer(share_weight, rate_weight) * mixture[0] / total[:, None, None]
        marginal.append(
            [each[:, 0] * (joint / np.tensordot(each, mixture, 1)).sum((1, 2)) for each in own.swapaxes(0, 1)]
        )
    weight = softmax(log_weight + np.log(separate))
    probability = np.stack(marginal, axis=1).reshape(SIZE, -1) @ weight
    return np.array(means) @ weight, probability, -np.log10(weight @ (together.sum(axis=1) / separate))
