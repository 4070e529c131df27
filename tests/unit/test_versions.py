"""The versions that the archive pins."""

from importlib import metadata

from stratmix.pipeline.versions import list_versions


def test_indirect_dependencies_are_listed_but_no_development_tool():
    versions = list_versions()
    # Direct; through matplotlib; through pydantic; through the `xarray` extra of arviz-stats.
    for name in ("cmdstanpy", "fonttools", "pydantic-core", "arviz-base"):
        assert versions[name] == metadata.version(name)
    assert versions.keys().isdisjoint({"pytest", "ruff", "arviz-plots"})
