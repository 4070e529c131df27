"""Histogram bins, colours, fonts and the layout of figures."""

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.patches import Patch
from scipy.stats import binom
from support.reports import assert_text_is_legible

from stratmix.analysis.plot_data.binning import average_rows, choose_bins
from stratmix.analysis.plot_data.diagnostics import compute_uniform_count_interval, count_ranks
from stratmix.config.loader import parse_spec
from stratmix.model.families import FAMILIES
from stratmix.model.families.views import UnitValues
from stratmix.reporting.figures import fonts, save_figure
from stratmix.reporting.figures.layout import create_panels
from stratmix.reporting.figures.style import STYLE, get_class_colours
from stratmix.reporting.outputs import FAMILY_FIGURES


@mpl.rc_context(STYLE)
def draw_labelled_panels(label, count=1):
    grid = create_panels(count, simulated=True)
    for axes in grid.panels:
        axes.set(title=label, ylim=(-20_000, 20_000))
    grid.label_x(label)
    grid.label_y(label)
    return grid.finish({label: Patch()})


@given(st.integers(-50, 50), st.integers(1, 300), st.sampled_from([0.01, 0.5, 1, 5]), st.sampled_from([20, 50]))
def test_bins_count_every_response_and_are_drawn_within_the_bounds(first, step_count, step, bin_count):
    values = np.arange(first, first + step_count + 1) * step
    bins = choose_bins(UnitValues(values, "", step, (values[0], values[-1]), bin_count))
    counts = bins.count(values)
    assert counts.sum() == len(values) and len(counts) <= bin_count + 1
    assert len(set(counts[:-1])) <= 1 and counts[0] / 2 < counts[-1] <= 1.5 * counts[0]
    assert (bins.shown_edges[0], bins.shown_edges[-1]) == (values[0], values[-1])


@pytest.mark.parametrize("values", [[3.0, 3.0], [np.nan], [0.0, 1e30]])
def test_bins_exist_for_degenerate_values(values):
    values = np.array(values)
    assert choose_bins(UnitValues(values, "", 1e-6)).count(values).sum() == np.isfinite(values).sum()


def test_block_means_ignore_nan():
    values = np.array([[1, np.nan], [3, 5], [np.nan, 2], [np.nan, 4]])
    edges, means = average_rows(values, 2)
    assert edges.tolist() == [0, 2, 4]
    np.testing.assert_array_equal(means, [[2, 5], [np.nan, 3]])


def test_rank_counts_show_chains_that_disagree_and_not_ties():
    assert count_ranks(np.arange(40.0).reshape(2, 20), 2).tolist() == [[2, 0], [0, 2]]
    assert count_ranks(np.zeros((2, 20)), 2).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("total", [20, 200, 1000])
def test_uniform_count_interval_matches_scipy(total):
    assert compute_uniform_count_interval(total, 10) == binom.interval(0.99, total, 0.1)


@pytest.mark.parametrize("class_count", [3, 20])
def test_every_class_and_group_has_its_own_colour(class_count):
    classes = {f"c{index}": {"log_evidence": f"c{index}"} for index in range(class_count)}
    colours = get_class_colours(parse_spec({"kind": "evidence", "classes": classes, "groups": {"other": ["c1", "c2"]}}))
    assert len(set(map(mpl.colors.to_hex, colours.values()))) == class_count + 2


def test_output_names_include_every_family_figure():
    assert {name for types in FAMILIES.values() for name in types.figures.figure_names} == set(FAMILY_FIGURES)


@pytest.mark.parametrize("label", ["a", "A long label with many words in it " * 4, "W" * 90])
def test_long_labels_stay_inside_the_figure(label):
    assert_text_is_legible(draw_labelled_panels(label, count=5))


def test_saved_figure_is_reproducible(tmp_path):
    for name in ("first", "second"):
        assert save_figure(draw_labelled_panels("Zoë"), tmp_path, name, 50) == []
    for suffix in ("png", "pdf"):
        assert len({path.read_bytes() for path in tmp_path.glob(f"figures/*.{suffix}")}) == 1


@pytest.fixture
def installed_fonts(monkeypatch):
    """The font files that count as installed."""
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    paths = []
    fonts.find_fallback_fonts.cache_clear()
    yield paths
    fonts.find_fallback_fonts.cache_clear()


def test_missing_font_is_named(installed_fonts, tmp_path):
    figure = draw_labelled_panels("上升 ลดลง")
    (warning,) = save_figure(figure, tmp_path, "labels", 50)
    assert "No installed font has the CJK and Thai characters" in warning
    assert any("No installed font" in text.get_text() for text in figure.texts)


def test_installed_font_supplies_the_characters_that_the_default_lacks(installed_fonts, tmp_path):
    installed_fonts.append(font_manager.findfont("STIXGeneral"))  # Distributed with Matplotlib.
    figure = draw_labelled_panels("Ж \N{MATHEMATICAL BOLD CAPITAL A}")
    assert save_figure(figure, tmp_path, "labels", 50) == []
    assert figure.axes[0].title.get_fontfamily()[1:] == ["DejaVu Sans", "STIXGeneral"]
