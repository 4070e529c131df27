"""Reading a config and expanding its variants."""

import pytest
from support.posteriors import STOCK_FLOW

from stratmix import locations
from stratmix.config.loader import dump_spec, load_config, parse_config, parse_spec
from stratmix.errors import StratmixError

MINIMAL = """
analyses:
  study:
    kind: estimate
    data: {path: answers.csv, response: estimate, condition: group, conditions: [007, no, 1.10]}
    bounds: [0, 100]
    classes: {low: {between: [0, 50]}, high: {between: [50, 100]}}
    noise: {between: [0, 30]}
"""


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml")

    return load_text


def test_names_stay_as_typed_and_paths_are_relative_to_the_config(load_text, tmp_path):
    data = load_text(MINIMAL).models["study"]["main"].data
    assert (data.conditions, data.path) == (["007", "no", "1.10"], str(tmp_path / "answers.csv"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bounds:", "bonds:", r"analyses\.study: unknown key 'bonds'\. Did you mean 'bounds'"),
        ("[0, 30]", "[30, 0]", r"noise\.between: the first number must be below"),
        ("[0, 30]", "[0, thirty]", "but found 'thirty'"),
        ("kind: estimate", "kind: estimates", "one of trajectory"),
        ("bounds:", "noise: {}\n    bounds:", "'noise' is given twice"),
        ("[50, 100]", "[50, 120]", "outside the bounds"),
        ("study:", "../study:", "names a directory"),
        ("bounds:", "variants: {x: {classes: {lo: null}}}\n    bounds:", r"cannot delete classes\.lo"),
    ],
)
def test_a_mistake_is_named(load_text, old, new, cause):
    with pytest.raises(StratmixError, match=cause):
        load_text(MINIMAL.replace(old, new))


def test_deleting_a_class_prunes_the_groups_and_says_what_that_changes(tmp_path):
    variants = {"three": {"classes": {"change": None}}, "two": {"classes": {"change": None, "flat": None}}}
    contrasts = [{"share": "up", "minus": "down"}, {"share": "other"}]
    models = parse_config(
        {"analyses": {"a": STOCK_FLOW | {"contrasts": contrasts, "variants": variants}}}, tmp_path
    ).models["a"]
    assert models["three"].groups == {"other": ["flat"]}
    assert "'other' holds flat" in models["three"].notes[0]
    assert [contrast.name for contrast in models["two"].contrasts] == ["up - down"]
    assert "cannot test 'other'" in models["two"].notes[0]


def test_every_model_of_the_papers_survives_serialization():
    for models in load_config(locations.ROOT / "config.yaml").models.values():
        assert [parse_spec(dump_spec(spec)) for spec in models.values()] == list(models.values())


def test_a_variant_with_a_regression_does_not_inherit_contrasts(load_text):
    text = MINIMAL + "    contrasts: [{share: low}]\n    variants: {age: {membership: {formula: age}}}\n"
    models = load_text(text).models["study"]
    assert (len(models["main"].contrasts), models["age"].contrasts) == (1, [])


def test_aliases_and_merge_keys_are_expanded(load_text):
    text = MINIMAL.replace("study:", "study: &base") + "  other: {<<: *base, title: Other}\n"
    models = load_text(text).models
    assert models["other"]["main"] == models["study"]["main"].model_copy(update={"title": "Other"})


def test_a_config_must_be_utf8_with_or_without_a_byte_order_mark(tmp_path):
    path, text = tmp_path / "config.yaml", MINIMAL.replace("low", "низкий")
    path.write_bytes(text.encode("utf-8-sig"))
    assert "низкий" in load_config(path).models["study"]["main"].classes
    path.write_bytes(text.encode("cp1251"))
    with pytest.raises(StratmixError, match="not UTF-8"):
        load_config(path)


def test_an_unset_key_is_refused(load_text):
    with pytest.raises(StratmixError, match=r"analyses\.study\.data: `condition` is not set"):
        load_text(MINIMAL.replace("condition: group", 'condition: "???"'))
