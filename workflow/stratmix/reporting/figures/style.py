"""The style and colours of every figure, and how a figure is saved."""

import io
import warnings
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from stratmix.atomic import write_atomically
from stratmix.config.analysis import CONTAMINANT, AnalysisSpec
from stratmix.reporting.outputs import list_figure_files

# From the palettes of Okabe and Ito, and of Paul Tol, which are designed for colour blindness.
ORANGE, BLUE = "#D55E00", "#0072B2"
PALETTE = (
    *(ORANGE, BLUE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288"),
    *("#999933", "#882255", "#000000", "#F0E442", "#44AA99", "#661100", "#117733"),
)
GREY, LIGHT_GREY = "#8A8A8A", "#E8E8E8"
FONT_FAMILY = "stratmix sans"
"""See `fonts.register_default_font`."""
FONT_SIZE = 8
STYLE: dict[Any, Any] = {
    "font.family": FONT_FAMILY,
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "text.hinting": "no_hinting",
    "text.parse_math": False,  # A name with dollar signs is not a formula.
}

type Colour = Any


class StyledFigure(Figure):
    """A figure that keeps its style wherever it is saved or shown, including in a notebook."""

    font_warning = ""
    """Names the characters that no installed font has."""

    @mpl.rc_context(STYLE)
    def savefig(self, fname: Any, **options: Any) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")  # See `font_warning`.
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=120)
        return image.getvalue()


def get_palette(count: int) -> list[Colour]:
    """Return `count` distinct colours."""
    return list(PALETTE[:count] if count <= len(PALETTE) else mpl.colormaps["turbo"](np.linspace(0, 1, count)))


def get_class_colours(spec: AnalysisSpec) -> dict[str, Colour]:
    """Return a distinct colour for each class and group, and grey for the contaminant class."""
    names = [*spec.classes, *spec.groups]
    return {CONTAMINANT: GREY} | dict(zip(names, get_palette(len(names)), strict=True))


def save_figure(figure: StyledFigure, directory: Path, name: str, dpi: int) -> list[str]:
    """Write the PNG and PDF files of the figure `name` under `directory`. Return any warning about fonts."""
    png_path, pdf_path = (directory / path for path in list_figure_files(name))
    figure.savefig(png := io.BytesIO(), format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    figure.savefig(pdf := io.BytesIO(), format="pdf", dpi=dpi, metadata={"CreationDate": None})
    write_atomically(png_path, png.getvalue())
    write_atomically(pdf_path, pdf.getvalue())
    return [figure.font_warning] if figure.font_warning else []
