"""What readers see: every design draws, users' names stay text, the page works, and its text follows the results."""

import html
import json
import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.reports import (
    MARKUP_NAMES,
    VERSIONS,
    assert_text_is_legible,
    draw_figures,
    find_tool,
    fit_analysis,
    save_figures,
)

from stratmix import locations
from stratmix.analysis.plot_data.replicates import compute_predictive_bands, simulate_plot_replicates
from stratmix.analysis.plot_data.shares import compute_flows, compute_share_curves
from stratmix.analysis.result import Finding
from stratmix.config.loader import read_raw_config
from stratmix.reporting import figures, prose
from stratmix.reporting.html import render_report
from stratmix.reporting.html.participants import build_participant_data
from stratmix.reporting.outputs import (
    FIGURES,
    OPTIONAL_TABLES,
    SHARE_FIGURES,
    TABLES,
    list_figure_files,
    list_table_files,
)
from stratmix.reporting.tables import Table, build_model_tables

BROWSER_SCRIPT = """<script>
const container = document.querySelector(".participants"), search = container.querySelector("input");
const readColumn = (i) => [...container.querySelectorAll("tbody tr")].map((row) => row.cells[i].textContent);
const observed = {ids: readColumn(0), sketchCount: container.querySelectorAll("tbody svg path").length};
container.querySelectorAll("th")[3].click(); observed.ascending = readColumn(3);
container.querySelectorAll("th")[3].click(); observed.descending = readColumn(3);
container.querySelector(".pager button:last-child").click();
observed.position = container.querySelector(".pager span").textContent;
search.value = "ZOË"; search.dispatchEvent(new Event("input")); observed.match = [0, 1].flatMap(readColumn);
document.querySelectorAll("details").forEach((each) => each.open = true);
document.documentElement.style.width = "360px";
onload = () => {
  scrollTo(0, 2000);
  observed.contentsTop = scrollY && document.querySelector("nav").getBoundingClientRect().top + 1;
  observed.width = document.body.scrollWidth;
  observed.brokenImageCount = [...document.images].filter((image) => !image.naturalWidth).length;
  observed.requestCount = performance.getEntriesByType("resource").length;
  document.body.textContent = JSON.stringify(observed);
};
</script>"""
COMMON_FIGURES = {name for names in FIGURES.values() for name in names} | set(SHARE_FIGURES)
TEST_FIGURES = {"bayes_factors", "contrasts", "robustness"}
PREDICTIVE_FIGURES = {"predictive_answers", "prior_predictive"}
TRAJECTORY = {
    "kind": "trajectory",
    "robust": False,
    "data": {"participant": "id", "condition": "arm", "item": "chart", "time": "t", "response": "y"},
    "intercept": {"mean": 50, "sd": 10},
    "classes": {"up": {"slope": {"mean": 3, "sd": 1}}, "down": {"slope": {"mean": -3, "sd": 1}}},
    "contrasts": [{"share": "up"}],
}


def read_example(name):
    return read_raw_config(locations.ROOT / f"examples/{name}.yaml")["analyses"][name]


def extract_pdf_text(path):
    return subprocess.check_output([find_tool("pdftotext"), path, "-"], encoding="utf-8")


def typeset_tables(directory, tables):
    """Return the text of LaTeX `tables`, which must fit the page."""
    preamble = r"\documentclass{article}\usepackage[margin=1in]{geometry}\usepackage{array,booktabs,longtable}"
    (directory / "all.tex").write_text("\n".join([preamble, r"\begin{document}", *tables, r"\end{document}"]), "utf-8")
    command = [find_tool("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "all"]
    process = subprocess.run(command, cwd=directory, capture_output=True)
    assert not process.returncode and b"Overfull" not in process.stdout, process.stdout.decode(errors="replace")
    return extract_pdf_text(directory / "all.pdf")


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    """Its conditions, classes, title and one id are markup."""
    responses = [12, 37, 62, 87, 9, 40, 59, 90, 15, 34, 65, 84] * 4
    responses[5] = 25
    ids = ["007", "7", "NA", "Zoë", "p4", "</script><b>", *(f"p{index}" for index in range(6, 48))]
    frame = pl.DataFrame({"id": ids, "arm": np.repeat(MARKUP_NAMES, 12), "answer": responses})
    settings = {
        "kind": "estimate",
        "title": MARKUP_NAMES[0],
        "data": {"participant": "id", "condition": "arm", "response": "answer"},
        "robust": False,
        "bounds": [0, 100],
        "classes": {name: {"between": [25 * k, 25 * k + 25]} for k, name in enumerate(MARKUP_NAMES)},
        "noise": {"between": [0, 30]},
        "contrasts": [
            {"share": MARKUP_NAMES[0], "minus": MARKUP_NAMES[1], "condition": MARKUP_NAMES[2]},
            {"share": MARKUP_NAMES[3], "condition": MARKUP_NAMES[0], "versus": MARKUP_NAMES[1]},
        ],
    }
    analysis = fit_analysis(settings, tmp_path_factory.mktemp("markup"), frame)
    save_figures(analysis.main)
    for name, table in build_model_tables(analysis.main.result).items():
        table.write(analysis.main.directory, name)
    return analysis


@pytest.fixture(scope="module")
def page(analysis):
    return render_report([analysis], VERSIONS)


@pytest.fixture(scope="module")
def trajectories(tmp_path_factory):
    """Simulated: two items for each participant, at the participant's own times."""
    rng, rows = np.random.default_rng(1), []
    for index in range(24):
        start, slope = rng.normal(50, 8), 3 if index % 3 else -3
        for chart in "ab":
            times = np.sort(rng.uniform(0, 10, 4 + index % 3))
            rows += [(f"p{index}", "AB"[index % 2], chart, t, round(rng.normal(start + slope * t, 3))) for t in times]
    frame = pl.DataFrame(rows, ["id", "arm", "chart", "t", "y"], orient="row")
    return fit_analysis(TRAJECTORY, tmp_path_factory.mktemp("trajectories"), frame)


def test_names_stay_text_in_the_page(page):
    assert all(html.escape(name) in page for name in MARKUP_NAMES)
    assert "<script>alert" not in page and "<b>" not in page and page.count("</script>") == 2


def test_a_class_is_called_the_most_frequent_only_where_that_is_clear(analysis, trajectories):
    equal_shares, two_to_one = (" ".join(prose.summarise_findings(each)) for each in (analysis, trajectories))
    assert "No class is clearly the most frequent in" in equal_shares and "The largest share" not in equal_shares
    shares = trajectories.main.result.tables["shares"].filter(pl.col("class") == "up")
    assert shares["p_largest"].to_list() == pytest.approx([0.867] * 2, abs=0.03)  # P(Beta(9, 5) > 1/2)
    assert "No class is clearly the most frequent in “A” and “B”." in two_to_one


def test_an_uninformative_bound_is_not_called_inconclusive(trajectories):
    result = trajectories.main.result
    test = result.tables["bayes_factors"].filter(pl.col("alternative") != "omnibus").row(0, named=True)
    evidence = [(-5.0, "lower"), (None, ""), (0.1, ""), (0.2, "")]
    tests = pl.DataFrame([test | {"log10_bf10": log10, "bound": bound} for log10, bound in evidence])
    result = replace(result, tables=result.tables | {"bayes_factors": tests})
    summary = prose.summarise_findings(replace(trajectories, models=[replace(trajectories.main, result=result)]))
    assert "Of the 4 contrasts tested, the evidence is inconclusive in 2 and not computed in 2." in summary
    assert any("BF₁₀ = 1.58" in sentence for sentence in summary)


def test_page_refers_to_no_other_file(page):
    assert set(re.findall(r'(?:src|href)="(#|.{5})', page)) == {"data:", "#"}
    assert not re.search(r"url\(|@import|https?://", page)


def test_contents_link_to_the_sections_in_order(page):
    expected = ["Finding", "Warnings", "Estimates", "Participants", "For the paper", "Model comparison", "Checks"]
    headings = re.findall('<h3 id="(.*?)">(.*?)</h3>', page)
    assert [text for _, text in headings] == [*expected, "Provenance"]
    assert re.findall('<a href="#(.*?)">(.*?)</a>', page) == headings


def test_page_opens_with_a_few_sentences_and_one_figure(page):
    opening = page[page.index('id="study.finding"') : page.index('id="study.warnings"')]
    assert opening.count("<p>") <= 4 and opening.count("<figure>") == 1 and "Each contrast" in opening


def test_page_shows_the_mean_response_beside_the_class_mean(page):
    assert "class_mean[=1+1]" in page and "mean_response[=1+1]" in page and "before truncation" in page


def test_findings_that_limit_claims_are_in_the_results_paragraph(analysis):
    findings = [Finding("Only a remark."), Finding("The model misfits.", limits_claims=True)]
    main = replace(analysis.main, result=replace(analysis.main.result, findings=findings))
    comparison = replace(analysis.comparison, findings=[Finding("No classes.", limits_claims=True, is_leading=True)])
    changed = replace(analysis, models=[main], comparison=comparison)
    paragraph = prose.describe_results(changed)
    assert paragraph.startswith("No classes.") and paragraph.count("No classes.") == 1
    assert "The model misfits." in paragraph and "remark" not in paragraph
    assert prose.summarise_findings(changed)[0] == "No classes."


def test_report_gives_a_variant_when_main_failed(analysis):
    failed = replace(analysis.main, fit=replace(analysis.main.fit, problems=["R-hat is 1.5"], scores=None), result=None)
    variant = replace(analysis.main, name="wider")
    page = render_report([replace(analysis, models=[failed, variant])], VERSIONS)
    assert "These results are of the variant “wider”" in page and "R-hat is 1.5" in page and "ready to paste" in page
    page = render_report([replace(analysis, models=[failed], comparison=None)], VERSIONS)
    assert "No model converged" in page and "Share of each class" not in page and page.count("<figure>") == 2


def test_written_files_have_fixed_names(analysis):
    directory = analysis.main.directory
    expected = list_table_files("cleaning", *TABLES, "robustness")
    expected += list_figure_files(*COMMON_FIGURES, *TEST_FIGURES, *PREDICTIVE_FIGURES)
    assert {str(path.relative_to(directory)) for path in directory.rglob("*.*")} == set(expected)


def test_no_cell_is_a_formula(analysis):
    frames = (pl.read_csv(path, has_header=False, infer_schema=False) for path in analysis.directory.rglob("*.csv"))
    cells = {cell for frame in frames for row in frame.rows() for cell in row if cell}
    assert {MARKUP_NAMES[0], "'=1+1", *MARKUP_NAMES[2:]} <= cells
    assert [cell for cell in cells if cell.startswith("=")] == []


def test_names_stay_text_in_figures(analysis):
    text = extract_pdf_text(analysis.main.directory / "figures/classification.pdf")
    assert all(name in text for name in MARKUP_NAMES)


def test_names_stay_text_in_latex(analysis, tmp_path):
    names = ("shares", "bayes_factors", "parameters", "participants", "sensitivity")
    paths = (analysis.main.directory / f"tables/{name}.tex" for name in names)
    text = typeset_tables(tmp_path, [path.read_text("utf-8") for path in paths])
    assert all(name in text for name in (MARKUP_NAMES[0], "=1+1", "50% & $x", "../x"))


def test_wide_latex_table_fits_the_page(tmp_path):
    row = {"Test": "up - down: Climate/Financial vs Pure Financial", "Note": "a, c"}
    row |= dict.fromkeys(["Published HDI", "Our HDI"], "[-0.368, 0.120]")
    row |= dict.fromkeys(["Published", "From the counts", "From our fit"], "BF₁₀ = 3.92 × 10⁷")
    assert "Climate/Financial" in typeset_tables(tmp_path, [Table("Wide", [row], "", pl.DataFrame()).latex()])


def test_latex_breaks_a_parameter_name_between_its_words(tmp_path):
    row = {"Parameter": "weighted.evidence_weight"} | dict.fromkeys("ABCDE", "several words in a wide cell")
    text = typeset_tables(tmp_path, [Table("Effects", [row], "", pl.DataFrame()).latex()])
    assert all(word in text for word in ("weighted", "evidence"))


@pytest.mark.parametrize("class_count", [2, 5, 9])
@pytest.mark.parametrize(
    "name", ["weighted_additive_with_equal_weights_", "TakeTheBestWithMemory" * 3, "a long name " * 5]
)
def test_long_class_names_fit_the_latex_page(tmp_path, name, class_count):
    row = {"Participant": "5f3a9c0de4b7a8123456789a", "Condition": "hurried", "Class": name}
    row |= {f"P({name}{index})": "0.125" for index in range(class_count)}
    text = typeset_tables(tmp_path, [Table("Classes", [row], f"other = {name} + {name}.", pl.DataFrame()).latex()])
    assert text.count("0.125") == class_count


def test_the_results_say_that_the_shares_exclude_contaminants(tmp_path, analysis):
    robust = fit_analysis(read_example("cue-strategies"), tmp_path)
    assert "The shares exclude contaminants" in prose.describe_results(robust)
    assert "contaminants" not in prose.describe_results(analysis)


def test_trajectories_with_own_times_and_items_are_drawn(trajectories):
    drawn = draw_figures(trajectories.main)
    assert set(drawn) == {*COMMON_FIGURES, *TEST_FIGURES, *PREDICTIVE_FIGURES, "predictive_paths"}
    panels = [axes for axes in drawn["shares"].axes if "=" not in axes.get_title()]
    assert sum(len(lines.get_segments()) for axes in panels for lines in axes.collections) == 48
    rows = build_participant_data(trajectories.main.result, None)["rows"]
    assert [(row[-1].count("M"), row[-1].count("L")) for row in rows] == [(2, 6 + 2 * (i % 3)) for i in range(24)]


def test_predictive_bands_follow_the_classes(trajectories):
    replicates = simulate_plot_replicates(trajectories.main.result, np.random.default_rng(1))
    bands = compute_predictive_bands(replicates)
    slopes = {key: np.polyfit(band.x, band.quantiles[1], 1)[0] for key, band in bands.items()}
    assert slopes == pytest.approx({(0, 0): 3, (0, 1): -3, (1, 0): 3, (1, 1): -3}, abs=1)


def test_flows_sum_to_the_shares_at_both_levels(tmp_path):
    analysis = fit_analysis(read_example("before-and-after") | {"robust": False, "contrasts": []}, tmp_path)
    shares, flows = compute_flows(analysis.main.result)
    expected = analysis.main.result.tables["shares"]["mean"]
    np.testing.assert_allclose(shares.ravel(), expected)
    np.testing.assert_allclose([flows[0, 0].sum(axis=1), flows[0, 0].sum(axis=0)], shares[0])
    assert "160 classifications of 80 participants" in prose.describe_results(analysis)
    assert "transitions" in figures.draw_result_figures(analysis.main.result)


def test_regression_leads_with_its_terms(tmp_path):
    analysis = fit_analysis(read_example("numeracy") | {"robust": False}, tmp_path)
    assert prose.summarise_findings(analysis)[0].startswith("There is evidence that class membership depends on format")
    assert {"bayes_factors", "membership", "scale_sensitivity"} <= set(
        figures.draw_result_figures(analysis.main.result)
    )
    numeracy = compute_share_curves(analysis.main.result)[-1]
    assert (np.diff(numeracy.median[:, 0]) > 0).all()
    assert (numeracy.low < numeracy.median).all() and (numeracy.median < numeracy.high).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cue-strategies", {"agreement", "item_rates", *TEST_FIGURES, *PREDICTIVE_FIGURES}),
        ("base-rate-rules", {"predictions", *TEST_FIGURES, *PREDICTIVE_FIGURES}),
        ("numeracy", {"bayes_factors", "membership", "scale_sensitivity", *PREDICTIVE_FIGURES}),
        ("before-and-after", {"bayes_factors", "contrasts", "transitions", *PREDICTIVE_FIGURES}),
        ("later-recall", {"outcomes"}),
    ],
)
def test_every_design_has_legible_figures_and_a_report(tmp_path, name, expected):
    analysis = fit_analysis(read_example(name), tmp_path)
    drawn = save_figures(analysis.main)
    assert set(drawn) - {"robustness"} == (COMMON_FIGURES | expected) - {"robustness"}
    for figure in drawn.values():
        assert_text_is_legible(figure)
    assert set(build_model_tables(analysis.main.result)) <= {"cleaning", *TABLES, *OPTIONAL_TABLES}
    assert render_report([analysis], VERSIONS).count("<figure>") == len(drawn)


@pytest.mark.slow
def test_participants_can_be_sorted_and_searched_in_a_browser(analysis, page, tmp_path):
    (tmp_path / "page.html").write_text(page.replace("</body>", BROWSER_SCRIPT + "</body>"), "utf-8")
    options = ["--headless", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    if os.geteuid() == 0:
        options.append("--no-sandbox")
    command = [find_tool("chromium"), *options, f"--user-data-dir={tmp_path}", "--dump-dom", tmp_path / "page.html"]
    dom = subprocess.check_output(command, encoding="utf-8", stderr=subprocess.DEVNULL, timeout=300)
    observed = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    classification = analysis.main.result.tables["classification"]
    certainties = sorted(f"{value:.3f}" for value in classification["certainty"].round(3))
    assert observed["ids"] == classification["participant"][:20].to_list() and observed["sketchCount"] == 40
    assert (observed["ascending"], observed["descending"]) == (certainties[:20], certainties[::-1][:20])
    assert (observed["position"], observed["match"]) == ("21–40 of 48", ["Zoë", MARKUP_NAMES[0]])
    assert observed["width"] <= 360 and observed["contentsTop"] == 1
    assert observed["brokenImageCount"] == observed["requestCount"] == 0
