"""Tables, figures and prose of participant-level parameters, from constructed posteriors. Nothing is fitted."""

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from support.reports import assert_text_is_legible, build_model

from stratmix.analysis.bayes_factors.parameter_tests import list_parameter_tests
from stratmix.analysis.findings import _describe_confounded_parameters
from stratmix.analysis.plot_data.parameters import compute_distribution, compute_term_medians
from stratmix.analysis.plot_data.trials import build_prediction_figure, compute_learning_curves
from stratmix.analysis.result import AnalysisResult
from stratmix.cli.preview import _describe_model
from stratmix.config.loader import parse_spec
from stratmix.inference.result import Fit, Scores
from stratmix.reporting.figures.bayes_factors import draw_parameter_tests
from stratmix.reporting.figures.parameters import draw_parameters
from stratmix.reporting.figures.style import STYLE
from stratmix.reporting.prose.parameters import contrast_strategy_and_use, describe_parameters
from stratmix.reporting.tables import build_model_table
from stratmix.reporting.tables.parameters import LEVELS_NOTE, MEDIANS_HEADING

DRAW_COUNT = 200
RATE = {"median": 0.1, "sd": 1, "link": "log"}
CLASSES = {name: {"parameters": {"k": RATE}, "utility": {"a": "k * x", "b": "0"}} for name in ("first", "second")}
DATA = {"participant": "id", "condition": "group", "trial": "trial", "response": "choice", "simulated": True}


def build_choice_model(participant_count=40, conditions="AB", data=None, **changes):
    """Return a model of four trials, in which each participant chooses a, a, a and b."""
    frame = pl.DataFrame({"id": range(participant_count)}).with_columns(
        group=pl.Series(list(conditions)).gather(np.arange(participant_count) % len(conditions)), age=pl.col("id") + 20
    )
    trials = {"trial": [1, 2, 3, 4], "half": list("eell"), "x": [1, 2, 3, 4], "choice": list("aaab")}
    settings = {"kind": "choice", "robust": False, "data": DATA | (data or {}), "options": ["a", "b"]}
    return build_model(
        parse_spec(settings | {"classes": CLASSES} | changes), frame.join(pl.DataFrame(trials), how="cross")
    )


def build_result(model, log10_factors=(0,), occupied_count=None, effect=1.0, **tables):
    """Return a result with all effects near `effect`, and the units spread over the first `occupied_count` classes."""
    population, rng = model.family.population, np.random.default_rng(1)
    shape, unit_count = (DRAW_COUNT, len(population.unit_parameters)), len(model.dataset.units)
    values = {
        "share": np.full((DRAW_COUNT, len(model.dataset.conditions), len(model.classes)), 1 / len(model.classes)),
        "center": rng.normal(population.prior_mean, 1e-4, shape),
        "effect": rng.normal(effect, 1e-4, (*shape, len(population.design.column_names))),
        "spread": np.full(shape, 0.5),
    }
    values |= population.derive_values(values)
    linked = population.sample_units({name: each[0] for name, each in values.items()}, rng, ())
    probability = np.eye(len(model.all_classes))[rng.integers(occupied_count or len(model.classes), size=unit_count)]
    scores = Scores(probability, *[np.empty(0)] * 3, unit_summary=linked[..., None])
    rows = [
        test.key | {"column": column, "mean": effect, "hdi_low": effect - 0.5, "hdi_high": effect + 0.5}
        | {"log10_bf10": float(log10_factors[index % len(log10_factors)]), "log10_error": 0.01}
        for index, test in enumerate(list_parameter_tests(model))
        for column in test.column_names
    ]  # fmt: skip
    fit = Fit({name: each[None] for name, each in values.items()}, [], [], {}, scores=scores)
    return AnalysisResult(model, fit, ({"parameter_effects": pl.DataFrame(rows)} if rows else {}) | tables)


def build_large_result(conditions):
    """Three classes of eight parameters, and 2,000 participants."""
    priors = [RATE, {"median": 0.97, "sd": 1, "link": "logit"}, {"median": -1500, "sd": 1}, {"median": 0, "sd": 1}]
    parameters = {f"learning_rate_{index}": priors[index % 4] | {"test": True} for index in range(8)}
    definition = {"parameters": parameters, "utility": {"a": " + ".join(parameters), "b": "x"}}
    classes = dict.fromkeys(("model_based", "model_free", "hybrid_with_stickiness"), definition)
    return build_result(build_choice_model(2000, conditions, classes=classes), (12, -1, 0.2))


def tabulate_omnibus_test(log10):
    return pl.DataFrame({"alternative": "omnibus", "versus": "", "log10_bf10": float(log10)})


@pytest.mark.parametrize("conditions", ["A", [f"a long instruction {index}" for index in range(6)]])
def test_figures_of_many_parameters_and_participants_are_legible(conditions):
    result = build_large_result(conditions)
    with mpl.rc_context(STYLE):
        drawn = [draw_parameters(result), draw_parameter_tests(result)]
    assert len(drawn[0].axes) == 24 and all(len(axes.get_xticks()) >= 2 for axes in drawn[0].axes)
    for figure in drawn:
        assert_text_is_legible(figure)


def test_distribution_has_the_members_of_its_class_and_a_shared_one_has_everyone():
    result = build_result(build_choice_model(lapses=True))
    first, second, shared = (compute_distribution(result, index) for index in range(3))
    counts = [sum(map(len, each.members)) for each in (first, second, shared)]
    assert counts == [*result.fit.scores.class_probability.sum(axis=0), 40]
    assert np.trapezoid(first.density, first.grid) == pytest.approx([1, 1], abs=0.01)
    assert first.grid[first.density.argmax(axis=1)] == pytest.approx(np.log(0.1) + np.array([-0.5, 0.5]), abs=0.03)


@pytest.mark.parametrize(
    ("changes", "term", "expected"),
    [
        ({}, "group", {"in “A”": -0.5, "in “B”": 0.5}),
        ({"data": {"within": "half"}}, "half", {"in “e”": -0.5, "in “l”": 0.5}),
        (
            {"data": {"within": "half"}},
            "group:half",
            {"in “A / e”": -0.75, "in “A / l”": -0.25, "in “B / e”": -0.25, "in “B / l”": 1.25},
        ),
        ({"membership": {"formula": "group + age"}}, "age", {"at age = 27.81": -1, "at age = 51.19": 1}),
    ],
)
def test_medians_at_the_levels_of_a_term_are_on_the_parameters_own_scale(changes, term, expected):
    medians = compute_term_medians(build_result(build_choice_model(**changes)), 0, term)
    assert medians == pytest.approx({level: 0.1 * np.exp(shift) for level, shift in expected.items()}, rel=1e-3)


@pytest.mark.parametrize(
    ("share_factor", "parameter_factors", "expected"),
    [
        (-1, (2, -1), ("evidence against", "but evidence for", "1 of 2")),
        (1, (-1, -1), ("evidence for", "but evidence against", "2 of 2")),
        (0, (0, -1), ("inconclusive evidence about", "and inconclusive evidence about", "1 of 2")),
    ],
)
def test_finding_has_the_verdicts_on_shares_and_parameters(share_factor, parameter_factors, expected):
    result = build_result(build_choice_model(), parameter_factors, bayes_factors=tabulate_omnibus_test(share_factor))
    assert contrast_strategy_and_use(result, "is") == [
        f"There is {expected[0]} an effect of the condition on which strategy participants use, {expected[1]} an "
        f"effect on how they use it ({expected[2]} tests of parameters)."
    ]


def test_lapse_rate_has_no_part_in_the_verdict_on_how_strategies_are_used():
    result = build_result(build_choice_model(lapses=True), (-1, -1, 0), bayes_factors=tabulate_omnibus_test(1))
    (sentence,) = contrast_strategy_and_use(result, "is")
    assert sentence.endswith("against an effect on how they use it (2 of 2 tests of parameters, apart from lapses).")


def test_each_term_of_a_regression_has_its_own_verdicts():
    effects = pl.DataFrame({"term": ["group", "age"], "log10_bf10": [2.0, -1.0]})
    result = build_result(build_choice_model(membership={"formula": "group + age"}), (-1, 2), effects=effects)
    group, age = contrast_strategy_and_use(result, "is")
    assert "for an effect of group on which" in group and "against an effect on how" in group
    assert "against an effect of age on which" in age and "for an effect on how" in age
    assert (
        "0.272 at age = 51.19 (ratio for one SD = 2.72, 95% HDI [1.65, 4.48])" in describe_parameters(result, True)[0]
    )


def test_effect_in_an_empty_class_is_no_finding():
    result = build_result(build_choice_model(), (-1, 5), occupied_count=1, bayes_factors=tabulate_omnibus_test(-1))
    assert "evidence against an effect on how" in contrast_strategy_and_use(result, "is")[0]
    assert describe_parameters(result) == [
        "There is evidence against an effect of group on k in “first” (BF₀₁ = 10.0).",
        "Almost no participant is in “second”, whose parameters are therefore left to the tables.",
    ]


def test_one_condition_has_medians_in_place_of_tests():
    (sentence,) = describe_parameters(build_result(build_choice_model(conditions="A")))
    assert sentence.startswith("The population medians") and sentence.count(" for k in ") == 2


def test_many_tests_are_counted_after_the_notable_ones():
    *notable, others = describe_parameters(build_large_result("ABCDEF"))
    assert len(notable) == 3 and others.startswith("Of the other 45 tests of parameters, the evidence is for a")


def test_table_shows_a_terms_bayes_factor_and_a_parameters_medians_once():
    table = build_model_table(build_result(build_choice_model(conditions="ABC"), (1,), effect=0.0), "parameter_effects")
    assert [row["Bayes factor"] for row in table.shown] == ["BF₁₀ = 10.0", ""] * 2
    assert [bool(row[MEDIANS_HEADING]) for row in table.shown] == [True, False] * 2
    assert table.frame["log10_bf10"].to_list() == [1] * 4 and LEVELS_NOTE not in table.note
    with_levels = build_result(build_choice_model(data={"within": "half"}))
    assert LEVELS_NOTE in build_model_table(with_levels, "parameter_effects").note


def test_predictions_and_learning_curves_compare_probabilities_with_rates():
    learner = CLASSES["first"] | {"state": {"q": {"update": "chosen"}}, "utility": "k * q"}
    model = build_choice_model(4, "A", {"block": "half"}, classes={"first": learner})
    probability = np.tile([0.5, 0.72, 0.78, 0.2], 4)
    frame = pl.DataFrame({"class": "first", "p_a": probability, "p_b": 1 - probability})
    result = build_result(model, trial_values=frame)
    view = build_prediction_figure(result).view
    assert np.array(view.panels["first"]) == pytest.approx(np.array([[0.2, 0.5, 0.75], [0, 1, 1]]))
    assert view.size["first"].tolist() == [4, 4, 8]
    # A tie counts as half a choice of the favoured option.
    curves = compute_learning_curves(result)["trial", "observed", "predicted"]
    assert curves.to_numpy() == pytest.approx(np.array([[1, 0.75, 0.64], [2, 1, 0.76]]))


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(CLASSES, "; 2 tests of shares and 4 of parameters"), ({"first": CLASSES["first"]}, "; 2 tests of parameters")],
)
def test_preview_counts_the_tests_of_parameters(classes, expected):
    assert _describe_model(build_choice_model(classes=classes, membership={"formula": "group + age"})).endswith(
        expected
    )


def test_parameters_with_nearly_collinear_centers_are_reported():
    result = build_result(build_choice_model(lapses=True))
    assert not _describe_confounded_parameters(result.model, result.fit)
    center = result.fit.posterior["center"]
    center[..., 1] = -center[..., 0]
    (finding,) = _describe_confounded_parameters(result.model, result.fit)
    assert "first.k from second.k" in finding.text and "-1.00" in finding.text
