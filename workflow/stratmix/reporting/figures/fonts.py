"""Measure and wrap text, and find fonts for the characters that the default font lacks."""

import textwrap
import unicodedata
import zlib
from functools import cache
from pathlib import Path

from matplotlib import font_manager, get_data_path
from matplotlib.ft2font import FT2Font, LoadFlags

from stratmix.atomic import replace_atomically
from stratmix.formatting import format_list
from stratmix.locations import get_cache_directory
from stratmix.reporting.figures.style import FONT_FAMILY, FONT_SIZE

POINTS_PER_INCH = 72
LINE_HEIGHT = 1.25 * FONT_SIZE / POINTS_PER_INCH
"""In inches, as are all lengths here."""
MAX_WRAPPED_LINES = 3
FULL_FONT_PATH = str(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
DEFAULT_CHARACTERS = "".join(map(chr, [*range(32, 127), *range(160, 256)])) + "–—‘’“”…−≥⁻⁰⁴⁵⁶⁷⁸⁹₀₁"


@cache
def register_default_font() -> None:
    """Register `FONT_FAMILY`: DejaVu Sans, reduced to `DEFAULT_CHARACTERS` and kept in the user's cache.

    Matplotlib parses the whole font, up to twice, for each PDF. With the full font that is a third of a figure's time.
    """
    key = zlib.crc32(DEFAULT_CHARACTERS.encode() + Path(FULL_FONT_PATH).read_bytes())
    path = get_cache_directory() / f"fonts/DejaVuSans-{key:08x}.ttf"
    if not path.exists():
        from fontTools import subset

        options = subset.Options(layout_features=[], legacy_kern=True, hinting=False, notdef_outline=True)
        options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
        subsetter = subset.Subsetter(options)
        subsetter.populate(text=DEFAULT_CHARACTERS)
        with subset.load_font(FULL_FONT_PATH, options) as font, replace_atomically(path) as temporary_path:
            subsetter.subset(font)
            font.save(temporary_path)
    font_manager.fontManager.ttflist.append(font_manager.FontEntry(str(path), name=FONT_FAMILY, size="scalable"))


@cache
def _load_full_font() -> FT2Font:
    font = FT2Font(FULL_FONT_PATH)
    font.set_size(FONT_SIZE, POINTS_PER_INCH)
    return font


@cache
def _measure_character(character: str) -> float:
    font = _load_full_font()
    if font.get_char_index(ord(character)):
        points = font.load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 2**16
    else:
        points = FONT_SIZE  # An upper bound for nearly all fallback glyphs.
    return points / POINTS_PER_INCH


def measure_width(text: str) -> float:
    """Return the width of the longest line of `text`."""
    return max(sum(map(_measure_character, line)) for line in text.split("\n"))


def measure_height(text: str) -> float:
    return LINE_HEIGHT * (text.count("\n") + 1) if text else 0


def wrap_text(text: str, max_width: float) -> str:
    """Return `text` with each line wrapped to `max_width`, and truncated after `MAX_WRAPPED_LINES`."""
    lines = []
    for line in text.split("\n"):
        wrapped, length = line, min(len(line), int(2 * max_width * len(line) / (measure_width(line) or 1)))
        while measure_width(wrapped) > max_width and (length := length - 1) > 1:
            wrapped = textwrap.fill(line, length, max_lines=MAX_WRAPPED_LINES, placeholder="…")
        lines.append(wrapped)
    return "\n".join(lines)


def find_unsupported_characters(text: str) -> frozenset[str]:
    """Return the printable characters of `text` that the default font lacks."""
    return frozenset(filter(str.isprintable, set(text) - set(DEFAULT_CHARACTERS)))


@cache
def find_fallback_fonts(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Register installed fonts that have `characters`. Return their families, and the characters that none has."""
    if not characters:
        return [], characters
    families = []
    # Matplotlib's own list is cached on disk, and lacks fonts that were installed after its first use.
    for path in [FULL_FONT_PATH, *sorted(font_manager.findSystemFonts(), key=_rank_font_file)]:
        if not characters:
            break
        try:
            font = FT2Font(path)
        except RuntimeError:  # FreeType cannot read it.
            continue
        if font.scalable and (found := {each for each in characters if font.get_char_index(ord(each))}):
            font_manager.fontManager.addfont(path)
            families.append(font.family_name)
            characters -= found
    return families, characters


def describe_missing_characters(characters: frozenset[str]) -> str:
    """Return a warning that names the scripts of `characters`, in characters that the default font has."""
    scripts = sorted({unicodedata.name(each, "unnamed").split()[0] for each in characters})
    names = format_list(script if script == "CJK" else script.capitalize() for script in scripts[:4])
    return (
        f"No installed font has the {names} characters of some labels, such as U+{ord(min(characters)):04X}, "
        "so figures show boxes. Install one, such as the Noto Sans font for the script, delete the figures and rerun."
    )


def _rank_font_file(path: str) -> tuple[bool, bool, str]:
    """Sort upright regular faces first, and sans-serif ones among those."""
    name = path.lower()
    return any(style in name for style in ("bold", "italic", "oblique", "light", "thin")), "sans" not in name, name
