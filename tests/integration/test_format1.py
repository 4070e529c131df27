"""Results that commit 7a3046e wrote in format 1."""

import zipfile

import numpy as np
import polars as pl
import pytest
import yaml
from support.analyses import FORMAT1_DIRECTORY, get_program

from stratmix.analysis.classification import classify_participants
from stratmix.analysis.migration import migrate_config
from stratmix.analysis.storage import open_fit
from stratmix.config.loader import parse_config
from stratmix.data.cleaning import load_dataset

RESULTS = FORMAT1_DIRECTORY / "results"
pytestmark = pytest.mark.parametrize("analysis", ["curves", "estimates"])


def test_draws_get_their_public_names(analysis):
    model, fit = open_fit(RESULTS / analysis)
    assert not model.spec.robust
    assert set(fit.posterior) == {parameter.name for parameter in model.parameters}
    means = {
        label: mean
        for parameter in model.reported_parameters
        for label, mean in zip(parameter.labels, fit.posterior_means[parameter.name].flat, strict=True)
    }
    stored = {row["parameter"]: row["mean"] for row in fit.parameter_summary}
    assert {label: means[label] for label in stored} == pytest.approx(stored, rel=1e-5)


def test_migrated_dataset_equals_the_one_read_from_the_file(analysis):
    model, _ = open_fit(RESULTS / analysis)
    data = model.spec.data.model_copy(update={"path": str(FORMAT1_DIRECTORY / f"{analysis}.csv")})
    expected, dataset = load_dataset(data, model.spec.data_layout), model.dataset
    assert (dataset.arms, dataset.studies, dataset.times) == (expected.arms, expected.studies, expected.times)
    assert dataset.participants.equals(expected.participants)
    assert dataset.observations.drop("row").equals(expected.observations.drop("row"))


def test_classify_reproduces_the_stored_classification(analysis):
    model, fit = open_fit(RESULTS / analysis)
    table, _ = classify_participants(get_program(model), model, fit, FORMAT1_DIRECTORY / f"{analysis}.csv")
    expected = pl.read_csv(RESULTS / analysis / "main/classification.csv").drop("data")
    assert table.columns == expected.columns
    assert table["participant"].equals(expected["participant"])
    # The draws are the same, so only the quadrature over each participant's noise differs.
    np.testing.assert_allclose(table.select("^p_.*$"), expected.select("^p_.*$"), atol=2e-3)


def test_archived_config_means_robust_false(analysis):
    with zipfile.ZipFile(RESULTS / "archive.zip") as archive:
        raw = yaml.safe_load(archive.read("config.yaml"))
    raw["analyses"][analysis]["variants"] = {"coarse": {"resolution": 5}}
    models = parse_config(migrate_config(raw, 1), RESULTS).models[analysis]
    assert [spec.robust for spec in models.values()] == [False, False]
