"""The unconstrained space that samplers work in. stan/shared/functions.stan has the same transforms."""

from copy import copy
from dataclasses import astuple
from typing import Any, Self

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, ndtr, ndtri, ndtri_exp, xlog1py, xlogy

from stratmix.model.parameters import (
    ZERO_INDEX,
    BetaOne,
    Dirichlet,
    Exponential,
    HalfNormal,
    LogNormal,
    Normal,
    Parameter,
    RandomEffect,
    Uniform,
    ValueIndex,
    Values,
)

STAN_PRIOR_TYPES = {Normal: 1, Uniform: 2, HalfNormal: 3, Exponential: 4, BetaOne: 5, RandomEffect: 6, LogNormal: 7}
LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)
MIN_PROBABILITY = 1e-16
"""Keeps a stored value that was rounded onto the edge of its support inside it."""


def compute_normal_log_density(value: Any, sd: Any = 1.0) -> np.ndarray:
    return -0.5 * (value / sd) ** 2 - np.log(sd) - LOG_SQRT_2PI


def constrain_simplex(raw: np.ndarray) -> np.ndarray:
    """Return (..., K) probabilities from (..., K - 1) unconstrained values, by stick breaking."""
    ones = np.ones((*raw.shape[:-1], 1))
    return np.concatenate([ndtr(raw), ones], -1) * np.concatenate([ones, ndtr(-raw).cumprod(-1)], -1)


def unconstrain_simplex(probability: np.ndarray) -> np.ndarray:
    probability = np.maximum(probability, 1e-300)
    remainder = probability[..., ::-1].cumsum(-1)[..., ::-1]
    fraction, rest = probability[..., :-1] / remainder[..., :-1], remainder[..., 1:] / remainder[..., :-1]
    return np.where(fraction < rest, ndtri(fraction), -ndtri(rest))


def compute_simplex_log_density(raw: np.ndarray, concentration: float) -> np.ndarray:
    """Return the log density of (..., K - 1) unconstrained values under a symmetric Dirichlet."""
    rest = concentration * np.arange(raw.shape[-1], 0, -1)
    log_beta = (concentration - 1) * log_ndtr(raw) + (rest - 1) * log_ndtr(-raw) - betaln(concentration, rest)
    return (log_beta + compute_normal_log_density(raw)).sum(-1)


class ParameterSpace:
    """Maps between named parameter values and points, whose last dimension is Stan's `unconstrained` vector.

    Attributes:
        slices: Parameter name -> its coordinates in a point.
        centring: (2, scalar count): for each random effect, the precision-weighted mean and the precision of a normal
            approximation to its likelihood. Zeros give the non-centred parameterisation.
    """

    def __init__(self, parameters: list[Parameter]) -> None:
        sampled = [parameter for parameter in parameters if parameter.prior]
        self.simplexes = [parameter for parameter in sampled if isinstance(parameter.prior, Dirichlet)]
        scalars = (parameter for parameter in sampled if not isinstance(parameter.prior, Dirichlet))
        # A random effect depends on its SD and location, so it comes after them.
        self.scalars = sorted(scalars, key=lambda parameter: isinstance(parameter.prior, RandomEffect))
        sizes = {parameter.name: parameter.size for parameter in self.scalars}
        self.scalar_count = sum(sizes.values())
        sizes |= {each.name: each.size - each.size // each.shape[-1] for each in self.simplexes}
        ends = np.cumsum([0, *sizes.values()]).tolist()
        self.slices = {name: slice(start, end) for name, start, end in zip(sizes, ends, ends[1:], strict=False)}
        self.dimension: int = ends[-1]
        stan_index = np.arange(self.scalar_count) + ZERO_INDEX + 1
        self.index: ValueIndex = {
            each.name: stan_index[self.slices[each.name]].reshape(each.shape) for each in self.scalars
        }
        self.centring = np.zeros((2, self.scalar_count))
        self._types = np.zeros(self.scalar_count, int)
        self._arguments = np.zeros((2, self.scalar_count))
        self._parents = np.full((2, self.scalar_count), ZERO_INDEX)
        for parameter in self.scalars:
            self._register_prior(parameter)
        self.is_random_effect = self._types == STAN_PRIOR_TYPES[RandomEffect]

    def _register_prior(self, parameter: Parameter) -> None:
        prior, coordinates = parameter.prior, self.slices[parameter.name]
        assert prior
        self._types[coordinates] = STAN_PRIOR_TYPES[type(prior)]
        if isinstance(prior, RandomEffect):
            locations = np.append(self.index.get(prior.location, []), ZERO_INDEX)[np.asarray(prior.location_index)]
            parents = np.stack([self.index[prior.sd], locations])
            self._parents[:, coordinates] = parents.repeat(parameter.size // parameter.shape[0], axis=1)
        else:
            for row, argument in enumerate(astuple(prior)):
                self._arguments[row, coordinates] = np.broadcast_to(argument, parameter.shape).ravel()

    def with_centring(self, centring: np.ndarray) -> Self:
        other = copy(self)
        other.centring = centring
        return other

    def with_zero_coefficients(self, coordinates: np.ndarray) -> Self:
        """Return the space in which the parameters at `coordinates`, whose priors are normal, equal their means."""
        other = copy(self)
        other._arguments = self._arguments.copy()
        other._arguments[1, coordinates] = 0
        return other

    def estimate_centring(self, mode: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Return `centring`, from the `mode` and the negative Hessian's diagonal in the non-centred space."""
        scalars, z = self._constrain_scalars(mode), mode[: self.scalar_count]
        sd, location = self._get_parents(scalars)
        sd = np.where(self.is_random_effect, sd, 1)
        precision = np.maximum(curvature[: self.scalar_count] - 1, 0) / sd**2
        return np.stack([precision * (location + scalars) + z / sd, precision]) * self.is_random_effect

    def build_stan_data(self) -> dict[str, Any]:
        first, second = self._arguments + self.centring
        concentrations = [(self.get_concentration(each.name), each.size // each.shape[-1]) for each in self.simplexes]
        concentration = np.concatenate([np.full(count, value) for value, count in concentrations])
        return {
            "n_scalars": self.scalar_count,
            "n_simplexes": len(concentration),
            "concentration": concentration,
            "prior_type": self._types,
            "prior_first": first,
            "prior_second": second,
            "effect_sd_index": self._parents[0],
            "effect_location_index": self._parents[1],
        }

    def get_concentration(self, name: str) -> float:
        prior = next(parameter.prior for parameter in self.simplexes if parameter.name == name)
        assert isinstance(prior, Dirichlet)
        return prior.concentration

    def get_sticks(self, points: np.ndarray, name: str) -> np.ndarray:
        """Return the unconstrained values of a Dirichlet parameter, as (..., *shape[:-1], K - 1)."""
        *shape, class_count = next(parameter.shape for parameter in self.simplexes if parameter.name == name)
        return points[..., self.slices[name]].reshape(*points.shape[:-1], *shape, class_count - 1)

    def _get_parents(self, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each scalar's SD and location, which are 0 unless it is a random effect."""
        padded = np.concatenate([np.zeros((*scalars.shape[:-1], 1)), scalars], axis=-1)
        return padded[..., self._parents[0] - ZERO_INDEX], padded[..., self._parents[1] - ZERO_INDEX]

    def _get_effect_transform(self, scalars: np.ndarray, coordinates: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset and scale that turn unconstrained values into the random effects at `coordinates`."""
        sd, location = (parent[..., coordinates] for parent in self._get_parents(scalars))
        weighted_mean, precision = self.centring[:, coordinates]
        variance = sd**2 / (1 + precision * sd**2)
        return (weighted_mean - precision * location) * variance, np.sqrt(variance)

    def _constrain_scalars(self, points: np.ndarray) -> np.ndarray:
        scalars = np.zeros((*points.shape[:-1], self.scalar_count))
        for parameter in self.scalars:
            coordinates = self.slices[parameter.name]
            z, (first, second) = points[..., coordinates], self._arguments[:, coordinates]
            match parameter.prior:
                case Normal():
                    value = first + second * z
                case LogNormal():
                    value = np.exp(first + second * z)
                case Uniform():
                    value = first + (second - first) * ndtr(z)
                case HalfNormal():
                    value = -first * ndtri(ndtr(-z) / 2)
                case Exponential():
                    value = -first * log_ndtr(-z)
                case BetaOne():
                    value = -np.expm1(log_ndtr(-z) / first)
                case _:
                    offset, scale = self._get_effect_transform(scalars, coordinates)
                    value = offset + scale * z
            scalars[..., coordinates] = value
        return scalars

    def constrain(self, points: np.ndarray) -> Values:
        """Return the values of the parameters that have a prior, with the leading dimensions of `points`."""
        scalars, size = self._constrain_scalars(points), points.shape[:-1]
        values = {each.name: scalars[..., self.slices[each.name]].reshape(size + each.shape) for each in self.scalars}
        return values | {each.name: constrain_simplex(self.get_sticks(points, each.name)) for each in self.simplexes}

    def _get_leading_shape(self, values: Values) -> tuple[int, ...]:
        return np.shape(values[self.simplexes[0].name])[: -len(self.simplexes[0].shape)]

    def _flatten_scalars(self, values: Values) -> np.ndarray:
        size = self._get_leading_shape(values)
        parts = [np.reshape(values[each.name], (*size, each.size)) for each in self.scalars]
        return np.concatenate([np.zeros((*size, 0)), *parts], axis=-1)

    def unconstrain(self, values: Values) -> np.ndarray:
        """Return the points that `constrain` maps to `values`."""
        scalars, size = self._flatten_scalars(values), self._get_leading_shape(values)
        points = np.empty((*size, self.dimension))
        for parameter in self.scalars:
            coordinates = self.slices[parameter.name]
            value, (first, second) = scalars[..., coordinates], self._arguments[:, coordinates]
            match parameter.prior:
                case Normal():
                    z = (value - first) / second
                case LogNormal():
                    z = (np.log(value) - first) / second
                case Uniform():
                    z = ndtri(np.clip((value - first) / (second - first), MIN_PROBABILITY, 1 - MIN_PROBABILITY))
                case HalfNormal():
                    z = -ndtri(np.minimum(2 * ndtr(-value / first), 1 - MIN_PROBABILITY))
                case Exponential():
                    z = -ndtri_exp(np.minimum(-value / first, -MIN_PROBABILITY))
                case BetaOne():
                    z = -ndtri_exp(np.minimum(first * np.log1p(-value), -MIN_PROBABILITY))
                case _:
                    offset, scale = self._get_effect_transform(scalars, coordinates)
                    z = (value - offset) / np.maximum(scale, 1e-300)
            points[..., coordinates] = z
        for parameter in self.simplexes:
            points[..., self.slices[parameter.name]] = unconstrain_simplex(values[parameter.name]).reshape(*size, -1)
        return points

    def sample_prior(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> Values:
        """Return draws from the prior, with leading dimensions `size`."""
        values = self.with_centring(0 * self.centring).constrain(rng.standard_normal((*size, self.dimension)))
        for parameter in self.simplexes:
            concentration = np.full(parameter.shape[-1], self.get_concentration(parameter.name))
            values[parameter.name] = rng.dirichlet(concentration, size + parameter.shape[:-1])
        return values

    def compute_log_priors(self, values: Values) -> Values:
        """Return each element's log prior density. That of a Dirichlet parameter lacks the last dimension."""
        scalars, size = self._flatten_scalars(values), self._get_leading_shape(values)
        log_priors = {}
        for parameter in self.scalars:
            coordinates = self.slices[parameter.name]
            value, (first, second) = scalars[..., coordinates], self._arguments[:, coordinates]
            match parameter.prior:
                case Normal():
                    log_prior = compute_normal_log_density(value - first, second)
                case LogNormal():
                    log_prior = compute_normal_log_density(np.log(value) - first, second) - np.log(value)
                case Uniform():
                    log_prior = 0 * value - np.log(second - first)
                case HalfNormal():
                    log_prior = compute_normal_log_density(value, first) + np.log(2)
                case Exponential():
                    log_prior = -value / first - np.log(first)
                case BetaOne():
                    log_prior = np.log(first) + xlog1py(first - 1, -value)
                case _:
                    log_prior = compute_normal_log_density(value, self._get_parents(scalars)[0][..., coordinates])
            log_priors[parameter.name] = log_prior.reshape(size + parameter.shape)
        for parameter in self.simplexes:
            concentration, class_count = self.get_concentration(parameter.name), parameter.shape[-1]
            constant = gammaln(class_count * concentration) - class_count * gammaln(concentration)
            log_priors[parameter.name] = constant + xlogy(concentration - 1, values[parameter.name]).sum(-1)
        return log_priors
