"""What a rule passes to its step."""

from dataclasses import dataclass
from pathlib import Path

from stratmix.config.loader import LoadedConfig


@dataclass(frozen=True)
class Job:
    """One execution of a rule. Paths are relative to the results directory, which is the current directory."""

    step: str
    """`module:function` in `pipeline.steps`."""
    config: LoadedConfig
    wildcards: dict[str, str]
    inputs: dict[str, list[Path]]
    """The rule's named inputs."""
    outputs: dict[str, list[Path]]
    """The rule's named outputs."""
    log_path: Path
    threads: int
    versions: dict[str, str]
    """The result of `list_versions`."""

    def get_output(self, name: str) -> Path:
        """Return the single file of the output `name`."""
        (path,) = self.outputs[name]
        return path
