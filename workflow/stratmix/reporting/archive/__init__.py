"""archive.zip: one file that is safe to publish, and from which the analysis can be repeated."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from stratmix.reporting.inputs import AnalysisOutputs


def build_archive(analyses: list[AnalysisOutputs], versions: dict[str, str]) -> tuple[bytes, pl.DataFrame]:
    """Return the zip file, and the participant key (analysis, code, participant), which must stay private.

    Args:
        analyses: The analyses, whose figures and draws are already saved.
        versions: Software name -> version, including `stratmix`, `python` and `cmdstan`.
    """
    # Imported here so that verifying checksums, through `container`, loads no numerical library.
    from stratmix.reporting.archive.anonymization import anonymize_analysis
    from stratmix.reporting.archive.container import pack_archive
    from stratmix.reporting.archive.contents import assign_codes, collect_members, tabulate_codes

    codes = {analysis.name: assign_codes(analysis) for analysis in analyses}
    with tempfile.TemporaryDirectory(prefix="stratmix-") as directory:
        anonymized = [anonymize_analysis(analysis, Path(directory)) for analysis in analyses]
        return pack_archive(collect_members(anonymized, codes, versions)), tabulate_codes(codes)
