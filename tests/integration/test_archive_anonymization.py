"""No item, id or directory reaches the archive by any column or text, and the archive still gives the same results."""

import re
import zipfile

import numpy as np
import polars as pl
import pytest
from support.archives import extract_text, publish_analysis
from support.reports import build_model, fit_analysis, save_figures

from stratmix.analysis.datatree import build_datatree
from stratmix.config.loader import load_config, parse_config, read_raw_config
from stratmix.inference.result import Fit
from stratmix.reporting.archive.redaction import DIRECTORY_PATTERN, build_redactor
from stratmix.reporting.inputs import AnalysisOutputs, ModelOutputs
from stratmix.reporting.tables import build_model_tables

SECRETS = re.compile(rb"jsmith|WORKER\d", re.IGNORECASE)
# Neither the file's order nor the order of their numbers is their sorted order.
ITEMS = [f"stimuli/jsmith/{number}.png" for number in (9, 10, 2, 1, 11, 3, 4, 5, 6, 7, 8, 12)]
OPTIONS = ["/home/jsmith/left.png", "/home/jsmith/right.png"]
CONDITIONS = [r"C:\Users\Jo jsmith\a.xlsx", r"C:\Users\Jo jsmith\b.xlsx"]
BY_ITEM = f"if(stimulus < '{ITEMS[3]}0' OR stimulus = '{ITEMS[0]}', '{OPTIONS[0]}', '{OPTIONS[1]}')"
CHOICE = {
    "kind": "choice",
    "title": "Pilot in /Users/jsmith/pilot/data.csv",
    "data": {
        "participant": "id",
        "condition": "list",
        "response": "chosen",
        "item": "stimulus",
        "study": "site",
        "conditions": CONDITIONS,
    },
    "classes": {"cue": {"predict": "cued"}, "item": {"predict": BY_ITEM}, "free": {"saturated_by": "stimulus"}},
    "error": {"by": "condition"},
    "contrasts": [{"share": "cue"}],
    "variants": {"by-id": {"classes": {"item": {"predict": f"if(id = 'WORKER1', cued, '{OPTIONS[1]}')"}}}},
    "figures": {"dpi": 50},
}


def simulate_trials():
    rng = np.random.default_rng(1)
    frame = pl.DataFrame(
        {"id": f"WORKER{index}", "list": CONDITIONS[index % 2], "site": f"/home/jsmith{index % 3}", "stimulus": item}
        for index in range(16)
        for item in ITEMS
    )
    cued = rng.integers(2, size=len(frame))
    chosen = np.where(rng.random(len(frame)) < 0.15, 1 - cued, cued)
    return frame.with_columns(cued=pl.Series(OPTIONS).gather(cued), chosen=pl.Series(OPTIONS).gather(chosen))


def list_leaks(published):
    return [name for name, content in published.members.items() if SECRETS.search(extract_text(name, content))]


@pytest.mark.slow
def test_archive_of_paths_has_no_user_name_and_its_config_gives_its_results(tmp_path):
    analysis = fit_analysis(CHOICE, tmp_path / "out", simulate_trials())
    main = analysis.main
    save_figures(main)
    tree = build_datatree(main.model, main.fit, np.random.default_rng(1))
    tree.to_netcdf(main.directory / "posterior.nc", engine="h5netcdf")
    for name in ("posterior.nc", "figures/shares.pdf"):
        assert SECRETS.search(extract_text(name, (main.directory / name).read_bytes()))

    published = publish_analysis(analysis, tmp_path)
    assert list_leaks(published) == []
    assert b"directory-" in extract_text(".pdf", published.members["results/study/main/figures/shares.pdf"])
    assert (
        published.members["results/study/main/figures/shares.png"]
        != (main.directory / "figures/shares.png").read_bytes()
    )

    zipfile.ZipFile(published.path).extractall(directory := tmp_path / "unpacked")
    settings = read_raw_config(directory / "config.yaml")["analyses"]["study"]
    for outputs in fit_analysis(settings, tmp_path / "rerun", config_directory=directory).models:
        for name in ("shares", "parameters", "bayes_factors"):
            archived = published.members[f"results/study/{outputs.name}/{name}.csv"]
            assert build_model_tables(outputs.result)[name].csv().encode() == archived


@pytest.mark.parametrize(
    ("settings", "predictor"),
    [
        ({"kind": "trajectory", "data": {"time": "t"}, "intercept": {"mean": 0, "sd": 9}}, "curve"),
        ({"kind": "judgment", "bounds": [-99, 99]}, "predict"),
    ],
)
def test_items_keep_their_order_and_expressions_their_values(tmp_path, settings, predictor):
    frame = simulate_trials().join(pl.DataFrame({"t": [1, 2]}), how="cross")
    frame = frame.with_columns(
        y=np.random.default_rng(1).normal(size=len(frame)).round(2),
        number=pl.col("id").str.replace("WORKER", "7654321"),
        expression_1=pl.col("t") / 3,
    )
    texts = [f"t * if(STIMULUS > '{ITEMS[2]}', 1, 0.1)", "t * (number % 2) / 3", "2 * expression_1"]
    prior = {"coefficient": {"mean": 1, "sd": 1}}
    settings = settings | {
        "data": settings.get("data", {}) | {"participant": "number", "response": "y", "item": "stimulus"},
        "classes": {f"c{index}": {predictor: text} | prior for index, text in enumerate(texts)},
    }
    original = build_model(parse_config({"analyses": {"study": settings}}, tmp_path).models["study"]["main"], frame)
    unconverged = ModelOutputs("main", tmp_path, original, Fit({}, [], ["R-hat is 2"], {}), None)
    published = publish_analysis(AnalysisOutputs("study", tmp_path, 1, [unconverged], None), tmp_path)
    assert list_leaks(published) == [] and b"7654321" not in published.members["data/study-study_data.csv"]

    zipfile.ZipFile(published.path).extractall(tmp_path)
    restored = build_model(load_config(tmp_path / "config.yaml").models["study"]["main"])
    names = restored.spec.data_layout.numeric_predictors
    assert names == ("expression_1_", "expression_2", texts[2])
    for text, name in zip(texts, names, strict=True):
        assert (
            restored.dataset.get_numeric_predictor(name).tolist()
            == original.dataset.get_numeric_predictor(text).tolist()
        )
    before, after = (model.dataset.observations for model in (original, restored))
    assert after["response"].equals(before["response"]) and after["item"].rank("dense").equals(
        before["item"].rank("dense")
    )


def test_named_blocks_get_codes_and_keep_their_order(tmp_path):
    index = pl.int_range(pl.len()).over("id")
    frame = simulate_trials().with_columns(run=pl.format("{}_{}", "id", 2 - index // 4), t=index % 4, y=index)
    data = {"participant": "id", "block": "run", "trial": "t", "response": "y"}
    settings = {"kind": "judgment", "data": data, "classes": {"rule": {"predict": "t"}}}
    original = build_model(parse_config({"analyses": {"study": settings}}, tmp_path).models["study"]["main"], frame)
    unconverged = ModelOutputs("main", tmp_path, original, Fit({}, [], ["R-hat is 2"], {}), None)
    published = publish_analysis(AnalysisOutputs("study", tmp_path, 1, [unconverged], None), tmp_path)
    assert list_leaks(published) == []

    zipfile.ZipFile(published.path).extractall(tmp_path)
    restored = build_model(load_config(tmp_path / "config.yaml").models["study"]["main"])
    assert restored.family.responses.tolist() == frame["y"].to_list()
    assert restored.dataset.observations["block"].n_unique() == frame["run"].n_unique()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann/a.png", "directory-1/a.png"),
        ("/home/ann", "directory-1"),
        (r"C:\Users\Ann O'Neil\a b.png", "directory-1/a b.png"),
        ("D:/ann/lists", "directory-1"),
        (r"\\server\ann\a.png", "directory-1/a.png"),
        ("~ann/a.png", "directory-1/a.png"),
        ("file:///Users/ann/a.png", "directory-1/a.png"),
        ("https://example.org/~ann/a.png", "directory-1/a.png"),
        ("easy / /home/ann/a.csv / late", "easy / directory-1/a.csv / late"),
        ("/home/ann / /home/bo", "directory-1 / directory-2"),
        ("From /home/ann/a.csv.", "From directory-1/a.csv."),
    ],
)
def test_directory_is_replaced(text, expected):
    assert build_redactor(list(map(str.lower, DIRECTORY_PATTERN.findall(text))))(text) == expected


@pytest.mark.parametrize(
    "text", ["yes/no", "/ba/", "/ba/ vs /da/", "a / b / c", "1/2/2020", "See https://example.org/a/b"]
)
def test_other_text_with_slashes_is_kept(text):
    assert DIRECTORY_PATTERN.findall(text) == []
