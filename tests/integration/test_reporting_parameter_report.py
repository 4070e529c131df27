"""The report and the archive of fitted models with participant-level parameters, on simulated data."""

import re
import zipfile

import numpy as np
import polars as pl
import pytest
from support.archives import extract_text, publish_analysis
from support.reports import VERSIONS, assert_text_is_legible, fit_analysis, save_figures

from stratmix.config.loader import read_raw_config
from stratmix.pipeline.summary import print_outputs
from stratmix.pipeline.verify import compare_results
from stratmix.reporting.html.page import render_report
from stratmix.reporting.tables import build_model_tables

LEARNER = {
    "kind": "choice",
    "robust": False,
    "data": {"participant": "id", "condition": "group", "block": "run", "trial": "t", "response": "choice"}
    | {"simulated": True},
    "options": ["left", "right"],
    "membership": {"formula": "group"},
    "classes": {
        "learner": {
            "parameters": {"beta": {"link": "log", "median": 1, "sd": 1}},
            "state": {"last": {"update": "chosen * (2 * reward - 1)"}},
            "utility": "beta * last * if(id = 'WORKER1', 0.5, 1)",
        }
    },
}
JUDGMENT = {
    "kind": "judgment",
    "robust": False,
    "bounds": [0, 100],
    "resolution": 1,
    "classes": {
        "scaled": {"parameters": {"w": {"link": "logit", "median": 0.5, "sd": 1}}, "predict": "100 * w * x"},
        "reversed": {"predict": "100 * (1 - x)"},
    },
    "simulate": {
        "items": {"x": [0.2, 0.3, 0.4, 0.6, 0.7, 0.8]},
        "counts": {name: {"scaled": 10, "reversed": 6} for name in "AB"},
        "values": {
            "median": {"scaled.w": {"A": 0.4, "B": 0.8}, "noise": 3},
            "spread": {"scaled.w": 0.3, "noise": 0.2},
        },
    },
}


def simulate_learners():
    """Participants stay after a reward and shift after none, more reliably in group B."""
    rng, rows = np.random.default_rng(1), []
    for index in range(20):
        beta = rng.lognormal(np.log([0.5, 2.5][index % 2]), 0.2)
        for block in range(2):
            log_odds = 0
            for trial in range(15):
                is_left, reward = rng.logistic() < log_odds, int(rng.integers(2))
                log_odds = beta * (2 * reward - 1) * (1 if is_left else -1)
                labels = f"WORKER{index}", "AB"[index % 2], f"WORKER{index}-{block}"
                rows.append((*labels, trial + 1, "left" if is_left else "right", reward))
    return pl.DataFrame(rows, ["id", "group", "run", "t", "choice", "reward"], orient="row")


def read_visible_text(page):
    return re.sub(r"<(script|style)\b.*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    return fit_analysis(LEARNER, tmp_path_factory.mktemp("learner"), simulate_learners())


def test_single_class_is_reported_without_shares_or_classification(learner, capsys):
    drawn = save_figures(learner.main)
    expected = {"parameters", "parameter_effects", "predictions", "learning_curves", "predictive_answers"}
    assert set(drawn) == {"trace", "rank", *expected}
    for figure in drawn.values():
        assert_text_is_legible(figure)
    page = render_report([learner], VERSIONS)
    print_outputs([learner])
    assert page.count("<figure>") == len(drawn) and 'href="study/main/trial_values.csv"' in page
    for text in (read_visible_text(page), capsys.readouterr().out):
        assert re.findall(r"share|classif|mixture|membership", text, re.IGNORECASE) == []
        assert "evidence that beta depends on group" in text
    assert "checks were one step ahead" in page and "new participants" not in page
    assert f"was {learner.main.fit.sampling['integration_error']:.2g}. Its largest effect on a posterior mean" in page


def test_archive_has_codes_in_the_new_tables_and_its_config_gives_its_results(learner, tmp_path):
    published = publish_analysis(learner, tmp_path)
    assert [
        name for name, content in published.members.items() if re.search(rb"WORKER\d", extract_text(name, content))
    ] == []
    for path in re.findall(r'href="([^#"]+)"', published.members["report.html"].decode()):
        assert pl.read_csv(published.members[path])["participant"].str.starts_with("anon-").all()

    zipfile.ZipFile(published.path).extractall(directory := tmp_path / "unpacked")
    settings = read_raw_config(directory / "config.yaml")["analyses"]["study"]
    rerun = fit_analysis(settings, tmp_path / "results", config_directory=directory).main
    for name, table in build_model_tables(rerun.result).items():
        table.write(rerun.directory, name)
    for name in ("parameter_effects", "participant_parameters", "trial_values"):
        assert (rerun.directory / f"{name}.csv").read_bytes() == published.members[f"results/study/main/{name}.csv"]
    assert compare_results(published.members, tmp_path) > 20


def test_judgments_are_reported_with_both_kinds_of_test(tmp_path):
    analysis = fit_analysis(JUDGMENT, tmp_path)
    drawn = save_figures(analysis.main)
    assert {"shares", "classification", "parameters", "parameter_effects", "predictions"} <= set(drawn)
    page = render_report([analysis], VERSIONS)
    assert page.count("<figure>") == len(drawn) and "one step ahead" not in page
    assert "which strategy participants use, but evidence for an effect on how they use it" in page
    assert "evidence that w in “scaled” depends on condition" in page
