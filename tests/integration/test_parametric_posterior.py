"""Fits with participant-level parameters, against dense grids and against the reference cases."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, log_expit, logsumexp, softmax
from scipy.stats import norm, sem, t
from support.analyses import analyse_model, build_spec, fit_converged, get_program, simulate_model
from support.posteriors import build_model

from stratmix.analysis import storage
from stratmix.analysis.bayes_factors.tables import tabulate_bayes_factors
from stratmix.analysis.calibration import run_replicate, summarise_calibration
from stratmix.analysis.classification import classify_participants
from stratmix.analysis.planning import run_study, summarise_planning
from stratmix.analysis.recovery import run_recovery_replicate, summarise_recovery
from stratmix.config.loader import load_config
from stratmix.data.cleaning import load_dataset
from stratmix.data.export import export_dataset
from stratmix.inference import integration
from stratmix.inference.fit import fit_model, restore_density, run_short_fit
from stratmix.inference.scoring import compute_total_log_likelihood
from stratmix.model.mixture import MixtureModel

STIMULI = np.linspace(-2, 2, 10).round(2)
BIAS = {"parameters": {"bias": {"median": 0, "sd": 1, "test": True}}, "utility": {"A": "2 * x + bias", "B": 0}}
THRESHOLD = {"parameters": {"theta": {"median": 0, "sd": 1}}, "predict": "if(x < theta, 'A', 'B')"}
CHOICE = {"kind": "choice", "robust": False, "options": ["A", "B"]}
DESIGN = {"items": {"x": STIMULI.tolist()}, "repetitions": 2}
GRID = np.linspace(-8, 8, 1601)


def simulate_single_class(shift, size=15):
    values = {"median": {"biased.bias": {"first": 0.4, "second": 0.4 + shift}}}
    counts = {"first": {"biased": size}, "second": {"biased": size}}
    return simulate_model(CHOICE, DESIGN | {"counts": counts, "values": values}, classes={"biased": BIAS})[0]


def get_trials(model):
    """Return (participants, trials) stimuli, and whether each choice is A."""
    observations, shape = model.dataset.observations, (len(model.dataset.units), -1)
    return observations["variable:x"].to_numpy().reshape(shape), (observations["response"] == "A").to_numpy().reshape(
        shape
    )


def tabulate_bias_likelihood(model):
    """Return (participants, grid) log likelihoods."""
    x, is_first = get_trials(model)
    return log_expit((2 * x[..., None] + GRID) * np.where(is_first, 1, -1)[..., None]).sum(axis=1)


def integrate_grid(log_likelihood, location, spread):
    return logsumexp(log_likelihood + norm.logpdf(GRID, location[..., None], spread), axis=-1) + np.log(
        np.diff(GRID)[0]
    )


@pytest.fixture(scope="module", params=[0, 1.6], ids=["null nearby", "null far away"])
def single_class(request):
    return analyse_model(simulate_single_class(request.param))


def test_single_class_agrees_with_a_grid_over_the_population(single_class):
    model, tables = single_class.model, single_class.tables
    likelihood, sign = np.exp(tabulate_bias_likelihood(model)), model.dataset.unit_condition - 0.5
    # Each condition's location is on `GRID`, so that one table of the participants' integrals serves all points.
    center, effect, log_spread = np.arange(-40, 61) / 25, np.arange(-30, 41) / 12.5, np.linspace(-3.5, 1.5, 41)
    location = center[:, None, None] + effect[:, None] * sign
    index, person = np.searchsorted(GRID, location - 1e-6), np.arange(len(sign))
    log_joint, conditional_means = [], []
    for spread in np.exp(log_spread):
        kernel = norm.pdf(GRID[:, None], GRID, spread) * 0.01
        integral = likelihood @ kernel + 1e-300
        log_joint.append(np.log(integral)[person, index].sum(axis=2))
        conditional_means.append(((likelihood * GRID) @ kernel / integral)[person, index])
    log_joint = np.array(log_joint) + norm.logpdf(center)[:, None] + norm.logpdf(effect, 0, 0.5)
    weight = softmax(log_joint + norm.logpdf(log_spread, np.log(0.5), 0.75)[:, None, None])

    rows = {row["term"]: row for row in tables["parameter_effects"].to_dicts()}
    for term, grid, axes, sd in (("center", center, (0, 2), 1), ("condition", effect, (0, 1), 0.5)):
        marginal = weight.sum(axis=axes)
        log10_bf = np.log10(norm.pdf(0, 0, sd) * np.diff(grid)[0] / marginal[grid == 0].item())
        assert rows[term]["mean"] == pytest.approx(marginal @ grid, abs=0.02)
        assert rows[term]["log10_bf10"] == pytest.approx(log10_bf, abs=0.05 if log10_bf < 3 else 0.15)
    spread_weight, found = weight.sum(axis=(1, 2)), np.log(single_class.fit.get_draws("spread"))
    mean = spread_weight @ log_spread
    sd = np.sqrt(spread_weight @ (log_spread - mean) ** 2)
    print("log spread", found.mean(), found.std(), "exact", mean, sd)
    assert (found.mean(), found.std()) == pytest.approx((mean, sd), abs=0.1 * sd)  # The soft floor's error.
    expected = np.einsum("sce,scej->j", weight, np.array(conditional_means))
    assert tables["participant_parameters"]["link_mean"].to_numpy() == pytest.approx(expected, abs=0.03)


def test_intervals_of_participants_hold_their_posterior_mass(single_class):
    model, fit, table = single_class.model, single_class.fit, single_class.tables["participant_parameters"]
    values = fit.select_draws(slice(None, None, 5))
    location = values["center"] + values["effect"][:, 0] * (model.dataset.unit_condition - 0.5)
    prior = norm.logpdf(GRID, location[..., None], values["spread"][..., None])
    posterior = softmax(tabulate_bias_likelihood(model) + prior, axis=2).mean(axis=0)
    below = {name: (posterior * (table[name].to_numpy()[:, None] > GRID)).sum(axis=1) for name in table.columns[3:6]}
    assert below["median"] == pytest.approx(0.5, abs=0.04)
    assert below["hdi_high"] - below["hdi_low"] == pytest.approx(0.95, abs=0.015)


def test_stored_fit_restores_its_nodes(single_class, tmp_path):
    model, program = single_class.model, get_program(single_class.model)
    storage.save_fit(single_class.fit, tmp_path / "fit.npz")
    fit = storage.load_fit(tmp_path / "fit.npz", model)
    density = restore_density(program, model, fit)
    log_density = density.compute_log_density(density.space.unconstrain(fit.select_draws(slice(20))))
    assert log_density == pytest.approx(fit.sample_stats["lp"][0, :20], abs=1e-6)


@pytest.fixture(scope="module")
def mixture():
    classes = {"biased": BIAS, "step": THRESHOLD, "flat": {"utility": {"A": 1, "B": 0}}, "guess": {"guess": True}}
    counts = {"first": {"biased": 10, "step": 6, "flat": 2, "guess": 2}, "second": {"biased": 6, "step": 10, "flat": 4}}
    return analyse_model(simulate_model(CHOICE, DESIGN | {"counts": counts}, classes=classes)[0])


def test_likelihood_of_smooth_step_and_fixed_classes_agrees_with_a_grid(mixture):
    model, values = mixture.model, mixture.fit.select_draws(slice(None, None, 200))
    (x, is_first), condition = get_trials(model), model.dataset.unit_condition
    errors = ((x[..., None] < GRID) != is_first[..., None]).sum(axis=1)[..., None]
    rate = (np.arange(200) + 0.5) / 400
    step = np.log((rate**errors * (1 - rate) ** (x.shape[1] - errors)).mean(axis=2))
    location = values["center"][..., None] + values["effect"] * (condition - 0.5)
    by_class = [
        *(
            integrate_grid(table, location[:, index], values["spread"][:, index, None, None])
            for index, table in enumerate((tabulate_bias_likelihood(model), step))
        ),
        np.log(np.where(is_first, expit(1), expit(-1))).sum(axis=1),
        x.shape[1] * np.log(0.5),
    ]
    joint = np.stack(np.broadcast_arrays(*by_class), axis=2) + np.log(values["share"][:, condition])
    found = compute_total_log_likelihood(get_program(model), model, values)
    assert found == pytest.approx(logsumexp(joint, axis=2).sum(axis=1), abs=0.5)
    assert np.std(found - logsumexp(joint, axis=2).sum(axis=1)) < 0.15


def test_fitted_participants_are_classified_again_alike(mixture):
    model = mixture.model
    frame, data = export_dataset(model.dataset, model.spec.data, model.spec.data_layout)
    model = MixtureModel(model.spec.model_copy(update={"data": data}), model.dataset)
    table = classify_participants(get_program(model), model, mixture.fit, frame)[0]
    assert table.select("^p_.*$").to_numpy() == pytest.approx(mixture.fit.scores.class_probability, abs=0.02)


def test_stated_integration_error_is_that_of_the_nodes(mixture):
    density = restore_density(get_program(mixture.model), mixture.model, mixture.fit)
    points = density.space.unconstrain(mixture.fit.select_draws(slice(None, None, 10)))
    counts = density.nodes.block_counts
    dense = replace(density, nodes=density.nodes.with_block_counts(32 * (counts > 0)))
    error = np.std(density.compute_log_density(points) - dense.compute_log_density(points))
    assert 1 / 3 < error / mixture.fit.sampling["integration_error"] < 3


def test_fit_fails_if_the_integration_error_stays_too_large(monkeypatch):
    monkeypatch.setattr(integration, "MAX_ERROR", 1e-6)
    monkeypatch.setattr(integration, "MAX_REFINEMENTS", 1)
    model = simulate_single_class(0, size=5)
    model = MixtureModel(
        build_spec(model.spec.model_dump(), sampler={"method": "importance", "attempts": 2}), model.dataset
    )
    fit = fit_model(get_program(model), model, np.random.default_rng(1))
    assert "integrals over the participants' parameters" in fit.problems[0]
    assert fit.scores is None


def test_fit_finds_a_population_far_from_its_prior():
    """The amounts are in cents, and the prior of `beta` supposes dollars. Lapses then give a false mode."""
    parameters = {"aversion": {"link": "log", "median": 1.5, "sd": 0.5}, "beta": {"link": "log", "median": 2, "sd": 1}}
    classes = {"averse": {"parameters": parameters, "utility": {"A": "beta * (gain - aversion * loss)", "B": 0}}}
    gain, loss = np.meshgrid(np.arange(200, 1800, 200), np.arange(100, 900, 100))
    simulate = {
        "counts": {"all": {"averse": 40}},
        "items": {"gain": gain.ravel().tolist(), "loss": loss.ravel().tolist()},
    }
    simulate["values"] = {"median": {"averse.beta": 0.004}}
    fit = fit_converged(simulate_model(CHOICE, simulate, classes=classes, robust=True)[0])
    assert fit.posterior_means["center"][1] == pytest.approx(np.log(0.004), abs=0.3)


def build_stable_levels(rng, size=20, shift=0):
    """Return two equal groups at two levels, between which every participant's bias changes by `shift`."""
    frame = pl.DataFrame({"id": np.arange(2 * size), "bias": rng.normal(0, 1.2, 2 * size)})
    frame = frame.join(pl.DataFrame({"phase": ["pre", "post"]}), how="cross")
    frame = frame.join(pl.DataFrame({"x": np.tile(STIMULI, 6)}), how="cross")
    change = shift * ((frame["phase"] == "post").to_numpy() - 0.5)
    is_first = rng.random(len(frame)) < expit(2 * frame["x"].to_numpy() + frame["bias"].to_numpy() + change)
    frame = frame.drop("bias").with_columns(group=pl.col("id") % 2, choice=np.where(is_first, "A", "B"))
    data = {"participant": "id", "condition": "group", "within": "phase", "response": "choice"}
    spec = build_spec(CHOICE, classes={"biased": BIAS}, data=data)
    return MixtureModel(spec, load_dataset(spec.data, spec.data_layout, frame))


@pytest.mark.slow
def test_intervals_with_levels_match_the_spread_over_studies():
    tables = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        model = build_stable_levels(rng)
        fit = run_short_fit(get_program(model), model, rng)
        tables.append(tabulate_bayes_factors(get_program(model), model, fit, rng, robustness=False)[0])
    z_score = pl.col("mean") / ((pl.col("hdi_high") - pl.col("hdi_low")) / 3.92)
    effects = pl.concat(each["parameter_effects"] for each in tables)
    spread = dict(effects.group_by("term").agg(z_score.pow(2).mean().sqrt()).rows())
    print(spread)
    # Uncorrected, these would be near sqrt(1 ± r) for levels that correlate by r. The prior shrinks them a little.
    assert all(0.6 < value < 1.25 for value in spread.values())


def test_strong_effect_of_a_level_has_about_the_bayes_factor_of_a_paired_t_test():
    model = build_stable_levels(np.random.default_rng(1), size=15, shift=1.5)
    pre, post = GRID[tabulate_bias_likelihood(model).argmax(axis=1)].reshape(-1, 2).T
    change, error = np.mean(post - pre), sem(post - pre)
    likelihood = t.pdf((change - GRID) / error, len(pre) - 1)
    expected = np.log10(likelihood @ norm.pdf(GRID, 0, 0.5) * 0.01 / t.pdf(change / error, len(pre) - 1))
    found = analyse_model(model).tables["parameter_effects"].filter(term="phase")["log10_bf10"].item()
    print("log10 BF", found, "paired t test", expected)
    assert found == pytest.approx(expected, abs=2)


def test_recovery_has_the_participants_parameters(single_class):
    model, rng = single_class.model, np.random.default_rng(1)
    replicates = [run_recovery_replicate(get_program(model), model, single_class.fit, rng) for _ in range(4)]
    row = summarise_recovery(model, replicates).tables["recovery"].row(0, named=True)
    assert (row["level"], row["parameter"], row["cases"]) == ("participant", "biased.bias", 120)
    assert row["coverage"] > 0.85


def test_planning_has_the_tests_of_parameters():
    values = {"median": {"biased.bias": {"first": -1, "second": 1}}}
    planning = DESIGN | {"shares": {"first": {"biased": 1}, "second": {"biased": 1}}, "sizes": [20], "values": values}
    spec = build_spec(CHOICE, classes={"biased": BIAS}, planning=planning)
    program = get_program(simulate_single_class(0))
    table = summarise_planning(spec, {20: [run_study(program, spec, 20, np.random.default_rng(1))]})
    assert table["term", "true"].rows() == [("biased.bias: center", "H0"), ("biased.bias: condition", "H1")]
    assert table["decisive"][1] == 1


@pytest.mark.slow
def test_mixture_with_parameters_is_calibrated():
    classes = {"biased": BIAS, "step": THRESHOLD}
    model = simulate_model(CHOICE, DESIGN | {"counts": {"all": {"biased": 4}}}, classes=classes, robust=True)[0]
    replicates = [run_replicate(get_program(model), model, np.random.default_rng(seed)) for seed in range(40)]
    assert summarise_calibration(replicates).passed


@pytest.mark.parametrize("case", ["bandit", pytest.param("discounting", marks=pytest.mark.slow)])
def test_reference_case_gives_its_answer(shared_directory, case):
    path = shared_directory / f"reference/parameters/{case}.yaml"
    expected, model = (
        json.loads(path.with_suffix(".json").read_text()),
        build_model(load_config(path).models[case]["main"]),
    )
    tables = analyse_model(model).tables
    shares = [
        expected["mean_shares"][condition][name] for condition, name in tables["shares"]["condition", "class"].rows()
    ]
    classes, effects = tables["classification"], pl.DataFrame(expected["parameter_effects"])
    link_means = {
        (f"{k}.{name}", who): mean for who, k, name, mean in tables["participant_parameters"][:, [0, 1, 2, 6]].rows()
    }
    errors = {
        "share": tables["shares"]["mean"].to_numpy() - shares,
        "class": classes[f"p_{model.classes[0]}"].to_numpy()
        - [expected["first_class_probability"][who] for who in classes["participant"]],
        "share BF": tables["bayes_factors"]["log10_bf10"][0] - expected["tests"][0]["log10_bf10"],
        "effect": tables["parameter_effects"]["mean"] - effects["mean"],
        "effect BF": tables["parameter_effects"]["log10_bf10"] - effects["log10_bf10"],
        "participant": [
            link_means[label, who] - mean
            for label, means in expected["participant_parameters"].items()
            for who, mean in means.items()
        ],
    }
    largest = {name: float(np.abs(np.asarray(each)).max()) for name, each in errors.items()}
    print(case, largest)
    tolerance = {"share": 0.01, "class": 0.05, "share BF": 0.05, "effect": 0.03, "effect BF": 0.1, "participant": 0.05}
    assert all(largest[name] <= limit for name, limit in tolerance.items()), largest
