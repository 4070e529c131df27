"""A fit as the DataTree that ArviZ reads: posterior.nc."""

from typing import TYPE_CHECKING

import numpy as np

from stratmix.analysis.predictive import simulate_from_fit
from stratmix.inference.result import Fit
from stratmix.model.mixture import MixtureModel
from stratmix.model.parameters import Dirichlet, Values

if TYPE_CHECKING:
    import xarray as xr

RESPONSE_VARIABLE = "answers"
SAMPLE_DIMS = ("chain", "draw")


def build_datatree(model: MixtureModel, fit: Fit, rng: np.random.Generator) -> xr.DataTree:
    """Return the fit's groups for ArviZ.

    ArviZ needs equal draws in every group, so all are at `fit.scored_draws`, whose number bounds the file's size.
    The extra group `full_posterior` has every draw. A failed fit has every draw in `posterior`, with `sample_stats`.
    """
    import xarray as xr

    tree = build_loo_datatree(model, fit)
    draws = tree["posterior"]["draw"].to_numpy()
    coords = {dim: tree["posterior"][dim] for dim in SAMPLE_DIMS}
    tree["sample_stats"] = xr.Dataset(
        {name: (SAMPLE_DIMS, each[:, draws]) for name, each in fit.sample_stats.items()}, coords
    )
    if not fit.scores:
        return tree
    tree["full_posterior"] = _build_posterior(model, fit.posterior)

    values = {name: each[:, draws] for name, each in fit.posterior.items()}
    log_priors, variables = model.space.compute_log_priors(values), {}
    for parameter in model.parameters:
        if parameter.prior:
            dims = dict(list(parameter.dims.items())[: -1 if isinstance(parameter.prior, Dirichlet) else None])
            variables[parameter.name] = xr.DataArray(log_priors[parameter.name], coords | dims, [*SAMPLE_DIMS, *dims])
    tree["log_prior"] = xr.Dataset(variables)

    template = tree["log_likelihood"].dataset[RESPONSE_VARIABLE]
    observed = xr.DataArray(
        _summarise_participants(model, model.family.responses), {"participant": template["participant"]}
    )
    observed.attrs["long_name"] = model.checks.summarise_units(model.family.responses).label
    pooled = {name: np.concatenate(each) for name, each in values.items()}
    replicates = simulate_from_fit(model, fit, pooled, rng)
    replicated = np.reshape([_summarise_participants(model, responses) for *_, responses in replicates], template.shape)
    tree["observed_data"] = xr.Dataset({RESPONSE_VARIABLE: observed})
    tree["posterior_predictive"] = xr.Dataset({RESPONSE_VARIABLE: template.copy(data=replicated)})
    return tree


def build_loo_datatree(model: MixtureModel, fit: Fit) -> xr.DataTree:
    """Return the groups that `arviz.loo` reads: `posterior` and, if the fit converged, `log_likelihood`."""
    import xarray as xr

    posterior = _build_posterior(model, fit.posterior)
    if not fit.scores:
        return xr.DataTree.from_dict({"posterior": posterior})
    posterior = posterior.isel(draw=fit.scored_draws)
    # Participants are numbered, because the archive must not hold their ids.
    coords = {dim: posterior[dim] for dim in SAMPLE_DIMS} | {
        "participant": np.arange(len(model.dataset.participants)) + 1
    }
    pointwise = fit.scores.log_likelihood.reshape([len(labels) for labels in coords.values()])
    log_likelihood = xr.Dataset({RESPONSE_VARIABLE: (list(coords), pointwise)}, coords)
    return xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": log_likelihood})


def _build_posterior(model: MixtureModel, posterior: Values) -> xr.Dataset:
    import xarray as xr

    coords = {dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, posterior["share"].shape, strict=False)}
    variables = {
        parameter.name: xr.DataArray(
            posterior[parameter.name], coords | parameter.dims, [*SAMPLE_DIMS, *parameter.dims]
        )
        for parameter in model.reported_parameters
    }
    return xr.Dataset(variables, attrs={"data": "simulated" if model.dataset.simulated else "observed"})


def _summarise_participants(model: MixtureModel, responses: np.ndarray) -> np.ndarray:
    """Return the family's one number for each unit, averaged over each participant's levels."""
    participant = model.dataset.unit_participant
    return np.bincount(participant, model.checks.summarise_units(responses).values) / np.bincount(participant)
