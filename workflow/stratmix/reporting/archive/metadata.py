"""Describe an archive to readers (README) and to programs (Psych-DS and RO-Crate)."""

import json
import mimetypes
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import polars as pl

from stratmix._version import RELEASE_DATE, __version__
from stratmix.analysis.plot_data.parameters import has_only_parameters
from stratmix.config.data import Data, DataLayout
from stratmix.data.export import escape_csv_formulas
from stratmix.reporting.archive.container import Members
from stratmix.reporting.inputs import AnalysisOutputs

RO_CRATE_PROFILE = "https://w3id.org/ro/crate/1.2"
RO_CRATE_FILE = "ro-crate-metadata.json"
SCHEMA_CONTEXT = {"@context": "https://schema.org/"}
README = """\
# {title}

{description}

Open `report.html` for the results.

| path | what it holds |
| --- | --- |
| `data/` | the analysed columns and rows, each file with its codebook |
| `dataset_description.json` | the codebook of all the files, in the Psych-DS format |
| `config.yaml` | the settings and the seed, with defaults filled in |
| `results/ANALYSIS/MODEL/` | tables, figures, and the draws in `posterior.nc` |
| `workflow/` | the Snakemake, Stan and Python sources that made them |
| `stratmix.json` | the archive's format version, and the exact versions of the software |
| `ro-crate-metadata.json` | the same files, as an RO-Crate |
| `SHA256SUMS` | a checksum of every other file |

Participants have codes in place of their ids. The key is not in this archive. Items that had names have codes too,
and a column `expression_N` holds the values of an expression that read such ids or names. `directory-N` stands for a
directory in a path.

With stratmix {version} installed, `stratmix verify archive.zip` checks the checksums, and
`stratmix verify archive.zip --rerun` repeats the analysis and compares the results.
`pip install -e workflow` installs these very sources, with the libraries at the versions that were used.
Then `stratmix run config.yaml --out rerun` runs them.

The archive has no clock time, so that the same results give the same bytes: its date is that of this
version of stratmix. Its authors and licence are those of the repository record that it came from.
"""
ROLE_DESCRIPTIONS = {
    "participant": "A code in place of the participant's id.",
    "study": "The study that the participant was in.",
    "within": "The within-participant level.",
    "item": "The stimulus: its number, or a code in place of its name.",
    "block": "The block of trials: its number, or a code in place of its name.",
    "time": "The time of the response.",
    "trial": "The trial's number.",
    "count": "The number of trials that the row stands for.",
    "response": "The participant's response.",
}
"""Key of the `data` section -> the description of the column that it names."""
COLUMN_DESCRIPTIONS = {
    "recorded_as": "The condition as it was recorded.",
    "condition": "The condition as it was analysed.",
    "data": "Says `simulated` for a row that no real person gave.",
}
PREDICTOR_DESCRIPTION = "A column that a class in config.yaml refers to, from the original file or computed from it."


@dataclass(frozen=True)
class DataFile:
    """A CSV file in data/."""

    path: str
    content: bytes
    columns: list[str]
    section: Data
    """Reads the file."""
    layout: DataLayout


def encode_keyword(name: str) -> str:
    """Return `name` in the letters and digits that Psych-DS allows in a file name. Distinct names stay distinct."""
    return re.sub(r"[-_Z]", lambda match: {"-": "Z0", "_": "Z1", "Z": "ZZ"}[match[0]], name)


def describe_archive(analyses: list[AnalysisOutputs], data_files: list[DataFile], members: Members) -> Members:
    """Return the README, the codebooks of `data_files`, and the RO-Crate that lists those and `members`."""
    title = "; ".join(" ".join(analysis.title.split()) for analysis in analyses)
    description = "Bayesian latent mixture analyses of which strategy each participant used."
    if all(has_only_parameters(analysis.main.model) for analysis in analyses):
        description = "Bayesian hierarchical analyses of the parameters of each participant's strategy."
    if simulated := [analysis.name for analysis in analyses if analysis.main.model.dataset.simulated]:
        description += f" The data of {', '.join(simulated)} are simulated."
    escaped_title = re.sub(r"[\\`*_<>\[\]&$]", r"\\\g<0>", title)
    added = {"README.md": README.format(title=escaped_title, description=description, version=__version__).encode()}

    all_columns: dict[str, str] = {}
    for file in data_files:
        columns = _describe_columns(file)
        added[f"{file.path.removesuffix('.csv')}.json"] = _encode_json(SCHEMA_CONTEXT | _list_variables(columns))
        for name, text in columns.items():
            if all_columns.setdefault(name, text) != text:
                all_columns[name] = "Differs between the files: see each file's codebook."
    summary = {"@type": "Dataset", "name": title, "description": description}
    added["dataset_description.json"] = _encode_json(SCHEMA_CONTEXT | summary | _list_variables(all_columns))
    return added | {RO_CRATE_FILE: _encode_json(_build_crate(summary, members | added))}


def _describe_columns(file: DataFile) -> dict[str, str]:
    """Return each column's name, as written in the file, and its description."""
    section, layout = file.section, file.layout
    known = dict(COLUMN_DESCRIPTIONS)
    for name in section.condition_columns:
        known[name] = COLUMN_DESCRIPTIONS["recorded_as" if section.rename else "condition"]
    known |= dict.fromkeys(layout.formula_columns, "A predictor in `membership.formula`.")
    known |= dict.fromkeys(layout.outcome_columns, "An outcome whose mean is estimated in each class.")
    known |= {getattr(section, role): text for role, text in ROLE_DESCRIPTIONS.items()}
    for name, time in zip(section.responses or [], section.times or [], strict=True):
        known[name] = f"The response at time {time:g}; empty if missing."
    header = escape_csv_formulas(pl.Series(file.columns))
    return {written: known.get(name, PREDICTOR_DESCRIPTION) for written, name in zip(header, file.columns, strict=True)}


def _list_variables(columns: dict[str, str]) -> dict[str, Any]:
    variables = [{"@type": "PropertyValue", "name": name, "description": text} for name, text in columns.items()]
    return {"variableMeasured": variables}


def _build_crate(summary: dict[str, str], members: Members) -> dict[str, Any]:
    media_types = mimetypes.MimeTypes()  # Python's own table, and not this computer's.
    files = []
    for name in sorted(members):
        files.append({"@id": quote(name), "@type": "File", "contentSize": str(len(members[name]))})
        if media_type := media_types.guess_file_type(name)[0]:
            files[-1]["encodingFormat"] = media_type
    descriptor = {"@id": RO_CRATE_FILE, "@type": "CreativeWork", "about": {"@id": "./"}}
    root = {
        "@id": "./",
        **summary,
        "datePublished": RELEASE_DATE,
        "license": "As stated in the repository record that holds this archive.",
        "mentions": {"@id": "#stratmix"},
        "hasPart": [{"@id": file["@id"]} for file in files],
    }
    # The `url` is relative to the crate: it is the archive's own copy of the sources.
    software = {"@id": "#stratmix", "@type": "SoftwareApplication", "name": "stratmix", "url": "workflow/"}
    graph = [descriptor | {"conformsTo": {"@id": RO_CRATE_PROFILE}}, root, software | {"version": __version__}, *files]
    return {"@context": f"{RO_CRATE_PROFILE}/context", "@graph": graph}


def _encode_json(content: object) -> bytes:
    return json.dumps(content, indent=1, ensure_ascii=False).encode()
