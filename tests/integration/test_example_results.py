"""The examples on real data agree with other software and with what the files plainly show."""

import numpy as np
import polars as pl
import pytest

from stratmix.analysis.predictive import simulate_posterior_replicates
from stratmix.config.loader import load_config
from stratmix.data.cleaning import load_dataset
from stratmix.inference.compile import compile_program
from stratmix.inference.fit import fit_model
from stratmix.inference.stan import StanProgram
from stratmix.locations import ROOT
from stratmix.model.mixture import MixtureModel


@pytest.fixture
def fit_example(shared_directory):
    """A function that returns the model and the converged fit of an example on real data."""

    def fit_variant(name, variant="main"):
        spec = load_config(ROOT / f"examples/{name}.yaml").models[name][variant]
        path = shared_directory / "data" / spec.data.path.rpartition("/data/")[2]
        model = MixtureModel(spec, load_dataset(spec.data.model_copy(update={"path": str(path)}), spec.data_layout))
        fit = fit_model(StanProgram(compile_program(model.spec.stan_program)), model, np.random.default_rng(1))
        assert not fit.problems
        return model, fit

    return fit_variant


def test_one_class_of_sleepstudy_agrees_with_lme4(fit_example):
    means = fit_example("sleepstudy", "one-class")[1].posterior_means
    assert means["coefficient"] == pytest.approx([10.467], abs=0.5)
    assert means["intercept_mean"] == pytest.approx(251.405, abs=1.5)


def test_noncompensatory_environment_favours_take_the_best(fit_example):
    model, fit = fit_example("rieskamp-otto")
    share = fit.posterior_means["share"][:, model.spec.get_class_indices("ends-with-TTB")].sum(axis=1)
    assert model.dataset.conditions == ["compensatory", "noncompensatory"]
    assert share[0] < 0.2 < 0.6 < share[1]


@pytest.mark.slow
def test_btheb_keeps_its_dropouts_and_is_uncertain_about_those_with_one_score(fit_example, shared_directory):
    model, fit = fit_example("btheb")
    frame = pl.read_csv(shared_directory / "data/BtheB.csv", null_values=["NA", ""])
    assert model.dataset.participants["id"].equals(frame["rownames"].cast(pl.String))

    # One score says almost nothing about a slope, so the probability is about the arm's share.
    share = dict(zip(model.dataset.conditions, fit.posterior_means["share"][:, 0], strict=True))
    improving = fit.scores.class_probability[:, 0] / fit.scores.class_probability[:, :2].sum(axis=1)
    assert improving[frame["bdi.2m"].is_null()] == pytest.approx([share["TAU"]] * 3, abs=0.02)

    decrease = (frame["bdi.pre"] - frame["bdi.8m"]).to_numpy()
    assert improving[decrease >= 20].mean() > 0.9
    assert improving[decrease <= 0].mean() < 0.5
    assert share["BtheB"] > share["TAU"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "spike_counts"),
    [
        ("car-task", {0.5: 57, 0.25: 40, 0.2: 16}),
        ("weather-task", {0.5: 58, 0.1: 23, 0.14: 50, 0.15: 64, 0.2: 29, 0.25: 16, 0.3: 18}),
    ],
)
def test_replicated_studies_have_the_spikes(name, spike_counts, fit_example):
    model, fit = fit_example(name)
    studies = np.array(
        [responses for *_, responses in simulate_posterior_replicates(model, fit, np.random.default_rng(0), 400)]
    )
    for value, count in spike_counts.items():
        observed, replicated = (np.abs(responses - value) < 0.005 for responses in (model.family.responses, studies))
        assert observed.sum() == count
        assert replicated.sum(axis=1).mean() == pytest.approx(count, abs=4)
        for condition in range(len(model.dataset.conditions)):
            is_in_condition = model.dataset.unit_condition == condition
            low, high = np.quantile(replicated[:, is_in_condition].sum(axis=1), [0.05, 0.95])
            assert low <= observed[is_in_condition].sum() <= high
