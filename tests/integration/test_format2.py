"""Results that version 0.2.0 wrote in format 2, without `bounds` and with an interaction that lacks a main effect."""

import json

import numpy as np
import polars as pl
import pytest
from support.analyses import FORMAT2_DIRECTORY, JUDGMENT, get_program

from stratmix.analysis.classification import classify_participants
from stratmix.analysis.migration import describe_format2_extrapolation, migrate_config
from stratmix.analysis.storage import load_model, open_fit, save_model
from stratmix.config.loader import parse_config
from stratmix.model.mixture import MixtureModel

RESULTS = FORMAT2_DIRECTORY / "results"
each_analysis = pytest.mark.parametrize("analysis", ["curves", "judgments"])


@each_analysis
def test_classify_gives_what_it_gave_and_warns_beyond_the_fitted_extremes(analysis):
    model, fit = open_fit(RESULTS / analysis)
    table, new = classify_participants(get_program(model), model, fit, FORMAT2_DIRECTORY / f"new-{analysis}.csv")
    expected = pl.read_csv(FORMAT2_DIRECTORY / f"new-{analysis}-classified.csv")
    np.testing.assert_allclose(table.select("^p_.*$"), expected.select("^p_.*$"), atol=1e-4)
    assert table["flag"].to_list() == expected["flag"].fill_null("").to_list()
    assert "beyond them" in describe_format2_extrapolation(model, new)
    assert describe_format2_extrapolation(model, model.dataset) is None


@each_analysis
def test_migrated_model_has_the_extremes_as_bounds_and_the_stored_shares(analysis):
    model, fit = open_fit(RESULTS / analysis)
    bounds = model.family.responses.min(), model.family.responses.max()
    bounded = MixtureModel(model.spec.model_copy(update={"bounds": bounds, "extremes_as_bounds": False}), model.dataset)
    assert model.prose.describe_methods() == bounded.prose.describe_methods()
    np.testing.assert_array_equal(model.family.components.log_offset, bounded.family.components.log_offset)
    np.testing.assert_allclose(model.add_derived_values(fit.posterior)["share"], fit.posterior["share"], atol=1e-6)


@each_analysis
def test_migrated_model_keeps_its_meaning_in_the_current_format(analysis, tmp_path):
    model, path = open_fit(RESULTS / analysis)[0], tmp_path / "cleaned.json"
    save_model(model, path)
    assert json.loads(path.read_bytes())["format"] == 4
    assert load_model(path).spec == model.spec


def test_variants_of_an_archived_config_are_migrated():
    variants = {"unbounded": {"bounds": None}, "regression": {"membership": {"formula": "g:age"}}}
    raw = {
        "analyses": {
            "a": JUDGMENT | {"data": {"path": "a.csv", "participant": "id", "response": "y"}, "variants": variants}
        }
    }
    models = parse_config(migrate_config(raw, 2), RESULTS).models["a"]
    assert models["unbounded"].extremes_as_bounds
    assert not models["unbounded"].bounds
    assert models["regression"].membership.contrasts_only
    assert migrate_config(raw, 3) == raw
