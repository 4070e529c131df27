"""Render the report's template."""

import base64
import io
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import jinja2
from PIL import Image

from stratmix.analysis.plot_data.classes import build_family_figures
from stratmix.analysis.plot_data.parameters import has_only_parameters
from stratmix.analysis.result import AnalysisResult
from stratmix.reporting import prose
from stratmix.reporting.crash import Crash
from stratmix.reporting.html.participants import build_participant_data
from stratmix.reporting.inputs import AnalysisOutputs
from stratmix.reporting.outputs import list_figure_files
from stratmix.reporting.tables import (
    Table,
    build_cleaning_table,
    build_comparison_tables,
    build_model_table,
    build_population_table,
)

MAX_IMAGE_WIDTH = 1100
MAX_TABLE_ROWS = 300

type ParticipantCodes = dict[str, str]
"""Participant id -> the code that replaces it."""


def render_report(
    analyses: list[AnalysisOutputs],
    versions: dict[str, str],
    codes: dict[str, ParticipantCodes] | None = None,
    crashes: Sequence[Crash] = (),
) -> str:
    """Return the page.

    Args:
        analyses: The analyses, whose figures are already saved.
        versions: Software name -> version.
        codes: Analysis name -> what to show in place of the participants' ids.
        crashes: The jobs that crashed.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.tests["single_class"] = has_only_parameters
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {
        "prose": prose,
        "embed_figure": embed_figure,
        "find_table": _find_table,
        "build_cleaning_table": build_cleaning_table,
        "build_comparison_tables": build_comparison_tables,
        "build_family_figures": build_family_figures,
        "build_participant_data": build_participant_data,
        "build_population_table": build_population_table,
        "MAX_TABLE_ROWS": MAX_TABLE_ROWS,
    }
    return environment.get_template("report.html").render(
        analyses=analyses, versions=versions, codes=codes or {}, crashes=crashes
    )


def embed_figure(directory: Path, name: str) -> str:
    """Return the figure `name` in `directory` as a data URL, or an empty string if there is none."""
    path = directory / list_figure_files(name)[0]
    return _encode_image(path.read_bytes()) if path.exists() else ""


@lru_cache(maxsize=64)  # The archive's copy of the report has the same images.
def _encode_image(png: bytes) -> str:
    with Image.open(io.BytesIO(png)) as image:
        image.thumbnail((MAX_IMAGE_WIDTH, 20 * MAX_IMAGE_WIDTH))
        # A palette makes an image a third of the size, which keeps the page small enough for an email.
        quantized = image.convert("RGB").quantize(255, Image.Quantize.FASTOCTREE)
    # Quantisation averages the background with its nearest colours, which leaves it slightly grey.
    quantized.putpalette([255 if value > 250 else value for value in quantized.getpalette() or []])
    quantized.save(encoded := io.BytesIO(), "png")
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _find_table(result: AnalysisResult, name: str) -> Table | None:
    return build_model_table(result, name) if name in result.tables else None
