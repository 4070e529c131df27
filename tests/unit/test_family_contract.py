"""What every registered response family must do. A new family needs one entry in CASES."""

import json
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from support import parametric
from support.trials import (
    CHOICE,
    EVIDENCE,
    JUDGMENT,
    build_trial_model,
    simulate_choice_frame,
    simulate_evidence_frame,
    simulate_judgment_frame,
)

from stratmix import locations
from stratmix.analysis import predictive
from stratmix.data.cleaning import load_dataset
from stratmix.data.export import export_dataset
from stratmix.model.families import FAMILIES
from stratmix.model.families.views import Heatmap
from stratmix.model.mixture import MixtureModel

COMMON_DATA = {"participant": "id", "condition": "group", "response": "response", "simulated": True}
TRAJECTORY = {
    "kind": "trajectory",
    "data": COMMON_DATA | {"time": "trial"},
    "bounds": [0, 100],
    "resolution": 1,
    "intercept": {"mean": 50, "sd": 10},
    "classes": {
        "up": {"slope": {"mean": 1, "sd": 0.5}},
        "down": {"slope": {"mean": -1, "sd": 0.5}},
        "change": {"before": "up", "jump": {"mean": -20, "sd": 5}, "after": "down"},
    },
}
ESTIMATE = {
    "kind": "estimate",
    "data": COMMON_DATA,
    "bounds": [0, 100],
    "resolution": 1,
    "classes": {"low": {"between": [0, 50]}, "high": {"between": [50, 100]}},
    "noise": {"between": [0, 30]},
}
PARAMETRIC_CLASSES = {
    "biased": {"parameters": {"bias": parametric.REAL}, "utility": {"A": "bias * difficulty", "B": 0, "C": 0}},
    "threshold": {"parameters": {"limit": parametric.POSITIVE}, "predict": "if(difficulty < limit, first, second)"},
}
CASES = {
    "trajectory": (TRAJECTORY, simulate_judgment_frame([9, 12, 5, 7])),
    "estimate": (ESTIMATE, simulate_judgment_frame([1] * 12)),
    "choice": (CHOICE, simulate_choice_frame()),
    "choice by condition": (CHOICE | {"error": {"by": "condition"}}, simulate_choice_frame()),
    "choice by class": (CHOICE | {"error": {"by": "class"}}, simulate_choice_frame()),
    "choice without predictions": (
        CHOICE | {"classes": {"random": {"guess": True}, "free": {"saturated_by": "first"}}, "error": {"by": "class"}},
        simulate_choice_frame(),
    ),
    "judgment": (JUDGMENT, simulate_judgment_frame()),
    "judgment with a link": (JUDGMENT | {"link": "logit", "robust": False}, simulate_judgment_frame()),
    "parametric choice beside other classes": (
        CHOICE | {"classes": CHOICE["classes"] | PARAMETRIC_CLASSES},
        simulate_choice_frame(),
    ),
    "learning": (
        parametric.CHOICE
        | {"classes": {"q": parametric.Q_LEARNING, "stay": parametric.WIN_STAY}}
        | {"robust": True, "payoffs": parametric.PAYOFFS},
        parametric.simulate_bandit_frame(),
    ),
    "one utility without parameters": (
        parametric.CHOICE | {"classes": {"linear": {"utility": {"A": "x", "B": "y"}}}},
        parametric.simulate_bandit_frame(),
    ),
    "parametric judgment": (parametric.JUDGMENT | {"robust": True}, simulate_judgment_frame()),
    "parametric judgment with a link": (parametric.JUDGMENT | {"link": "logit"}, simulate_judgment_frame()),
    "evidence": (EVIDENCE, simulate_evidence_frame()),
}


@pytest.fixture(scope="module", params=CASES)
def model(request):
    return build_trial_model(*CASES[request.param])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_every_family_has_a_case_and_a_stan_program():
    specs = [build_trial_model(*case).spec for case in CASES.values()]
    assert {spec.family_name for spec in specs} == set(FAMILIES)
    assert all((locations.STAN_DIRECTORY / f"{spec.stan_program}.stan").is_file() for spec in specs)


def test_each_unit_has_a_component_of_each_class(model):
    model.validate_data()
    components = model.family.components
    expected = {(unit, k) for unit in range(len(model.dataset.units)) for k in range(len(model.all_classes))}
    assert set(zip(components.unit, components.class_index, strict=True)) == expected
    assert components.log_offset.shape == components.unit.shape
    assert np.isfinite(components.log_offset).all()


def test_prior_draws_have_the_declared_shapes(model, rng):
    values = model.sample_prior(rng, (2, 3))
    assert {name: value.shape for name, value in values.items()} == {
        parameter.name: (2, 3, *parameter.shape) for parameter in model.parameters
    }
    dims = [item for parameter in model.parameters for item in parameter.dims.items()]
    assert all(labels == dict(dims)[name] for name, labels in dims)


@pytest.mark.parametrize("stride", [1, 3])
def test_stan_data_is_finite_for_any_selection(model, stride):
    selected = np.arange(len(model.family.components.unit))[::stride]
    data = model.family.build_stan_data(selected, model.space.index)
    assert json.loads(json.dumps(data, default=lambda array: array.tolist(), allow_nan=False)).keys() == data.keys()


@pytest.mark.parametrize("step", [None, 1.0])
def test_simulated_responses_can_be_analysed(model, rng, step):
    family, values = model.family, model.sample_prior(rng)
    classes = np.resize(np.arange(len(model.all_classes))[::-1], family.unit_count)
    responses = family.simulate_responses(values, classes, rng, step)
    assert responses.shape == family.responses.shape
    replicate = model.with_dataset(family.build_dataset(responses))
    assert np.array_equal(replicate.family.responses, responses)
    assert [parameter.labels for parameter in replicate.parameters] == [each.labels for each in model.parameters]
    assert np.isfinite(replicate.family.components.log_offset).all()

    for each in (responses, family.responses):
        summary, discrepancies = model.checks.summarise_units(each), model.checks.compute_discrepancies(values, each)
        assert summary.values.shape == (family.unit_count,)
        assert np.isfinite(summary.values).all()
        arrays = [statistic.values for statistic in discrepancies.statistics.values()]
        assert all(array.shape == (family.unit_count,) for array in arrays)
        assert discrepancies.distance is None or np.isfinite(discrepancies.distance).all()


@pytest.mark.parametrize(("replicates_per_batch", "expected_sizes"), [(0, [1] * 5), (2, [2, 2, 1]), (9, [5])])
@pytest.mark.parametrize("has_classes", [False, True])
def test_replicates_are_simulated_in_batches(
    model, rng, monkeypatch, replicates_per_batch, expected_sizes, has_classes
):
    family, values = model.family, model.sample_prior(rng, (5,))
    given = rng.integers(len(model.all_classes), size=(5, family.unit_count)) if has_classes else None
    monkeypatch.setattr(predictive, "MAX_BATCH_RESPONSES", replicates_per_batch * family.responses.size)
    monkeypatch.setattr(family, "simulate_replicates", spy := Mock(wraps=family.simulate_replicates))
    draws, classes, responses = zip(*predictive.simulate_replicates(model, values, rng, 1.0, given), strict=True)
    batches = [call.args[1] for call in spy.call_args_list]
    assert list(map(len, batches)) == expected_sizes
    assert np.array_equal(classes, np.concatenate(batches))
    assert given is None or np.array_equal(classes, given)
    assert all(np.array_equal([draw[name] for draw in draws], each) for name, each in values.items())
    assert np.shape(responses) == (5, *family.responses.shape)


def test_simulated_responses_survive_export(model, rng):
    values, layout = model.sample_prior(rng), model.spec.data_layout
    responses = model.family.simulate_responses(values, model.sample_classes(values, rng), rng, 1.0)
    frame, data = export_dataset(model.family.build_dataset(responses), model.spec.data, layout)
    restored = MixtureModel(model.spec, load_dataset(data, layout, pl.DataFrame(frame)))
    assert restored.family.responses == pytest.approx(responses)


def test_components_do_not_depend_on_other_participants(model):
    subset = model.with_dataset(model.dataset.select_participants(np.array([1])))
    components = model.family.components
    assert sorted(subset.family.components.log_offset) == pytest.approx(
        sorted(components.log_offset[components.unit == 1]), abs=1e-4
    )


def test_figures_and_text_describe_the_model(model, rng):
    family, values = model.family, model.sample_prior(rng)
    probability = rng.dirichlet(np.ones(len(model.all_classes)), family.unit_count)
    figures = model.figures.build_figures(values, probability)
    assert set(figures) <= set(model.figures.figure_names)
    for view in (figure.view for figure in figures.values()):
        if isinstance(view, Heatmap):
            assert view.values.shape == (family.unit_count, len(view.columns))
        else:
            assert all(x.shape == y.shape and np.isfinite([x, y]).all() for x, y in view.panels.values())
    assert all(name in model.prose.describe_methods() for name in model.classes)
    assert all(
        line.endswith(".")
        for line in [*model.prose.describe_design(), *model.checks.detect_prior_data_conflicts(values)]
    )
