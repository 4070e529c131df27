"""The summary that ends a run in the terminal."""

from collections.abc import Iterable
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid

from stratmix.analysis.plot_data.parameters import has_only_parameters
from stratmix.config.loader import LoadedConfig
from stratmix.pipeline import paths
from stratmix.pipeline.stages import AnalysisStages
from stratmix.pipeline.steps.publish import collect_outputs
from stratmix.reporting.inputs import AnalysisOutputs
from stratmix.reporting.prose import list_findings, summarise_findings
from stratmix.reporting.tables import Table, build_model_table, build_population_table

SHARE_TABLES = ("shares", "bayes_factors", "effects")
PARAMETER_EFFECT_HEADINGS = ("Parameter", "Effect", "Mean", "Bayes factor")
"""Those that fit a terminal."""
MAX_SHOWN_ROWS = 24
STORED_STAGES = {"model": paths.MODEL, "fit": paths.FIT, "one_class_fit": paths.ONE_CLASS_FIT, "result": paths.RESULT}


def print_summary(config: LoadedConfig, root: Path) -> None:
    """Print the summary of the finished run in `root`."""
    with chdir(root):
        print_outputs(map(collect_outputs, open_stored_analyses(config)))


def open_stored_analyses(config: LoadedConfig) -> list[AnalysisStages]:
    """Return each analysis that has data, with the files that exist in the current directory as its inputs."""
    analyses = []
    for name, models in config.models.items():
        files = {stage: [Path(name, model, file) for model in models] for stage, file in STORED_STAGES.items()}
        files["comparison"] = [Path(name, paths.COMPARISON)]
        inputs = {stage: list(filter(Path.exists, candidates)) for stage, candidates in files.items()}
        analyses.append(AnalysisStages(config, name, inputs=inputs))
    return [analysis for analysis in analyses if analysis.has_data]


def print_outputs(analyses: Iterable[AnalysisOutputs]) -> None:
    """Print each analysis's main tables and findings, and the paths of the report and the archive."""
    console = Console(markup=False, emoji=False, highlight=False)  # Users' text stays text.
    for outputs in analyses:
        _print_analysis(console, outputs)
    console.print()
    for label, file in (("Report: ", paths.REPORT), ("Archive:", paths.ARCHIVE)):
        if Path(file).exists():
            console.print(label, str(Path(file).absolute()), soft_wrap=True)


def _print_analysis(console: Console, outputs: AnalysisOutputs) -> None:
    console.rule(outputs.name)
    if not (outputs.featured and (result := outputs.featured.result)):
        console.print(f"{outputs.describe_missing_results()}.")
        return
    if not all(model.result for model in outputs.models):
        groups = {
            "Converged": [model.name for model in outputs.models if model.result],
            "Did not converge": [model.name for model in outputs.models if model.fit and model.fit.problems],
            "Crashed": [model.name for model in outputs.models if model.has_crashed],
        }
        text = " ".join(f"{label}: {', '.join(names)}." for label, names in groups.items() if names)
        console.print(f"{text} These are the results of {outputs.featured.name}.", soft_wrap=True)
    directory = outputs.featured.directory
    for name in () if has_only_parameters(result.model) else SHARE_TABLES:
        if name in result.tables:
            _print_table(console, build_model_table(result, name), directory / f"{name}.csv")
    if table := build_population_table(result):
        _print_table(console, table, directory / "parameters.csv")
    if "parameter_effects" in result.tables:
        table = build_model_table(result, "parameter_effects")
        shown = [{heading: row[heading] for heading in PARAMETER_EFFECT_HEADINGS} for row in table.shown]
        _print_table(console, replace(table, shown=shown), directory / "parameter_effects.csv")
    for finding in summarise_findings(outputs):
        console.print(finding, soft_wrap=True)
    for warning in list_findings(outputs):
        if not warning.is_leading:  # The summary starts with those.
            console.print(f"! {warning.text}", style="yellow", soft_wrap=True)


def _print_table(console: Console, table: Table, path: Path) -> None:
    if not table.shown:
        return
    columns = (
        Column(
            heading,
            justify="right" if is_numeric else "left",
            overflow="fold",
            no_wrap=index > 0 and heading != "Effect",
        )
        for index, (heading, is_numeric) in enumerate(zip(table.shown[0], table.is_numeric, strict=True))
    )
    grid = Grid(*columns, title=table.title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False)
    for row in table.shown[:MAX_SHOWN_ROWS]:
        grid.add_row(*row.values())
    console.print(grid)
    if len(table.shown) > MAX_SHOWN_ROWS:
        console.print(f"… and {len(table.shown) - MAX_SHOWN_ROWS} more rows in {path}", soft_wrap=True)
    console.print()
