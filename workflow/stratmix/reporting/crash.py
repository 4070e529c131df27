"""A crashed job, as the report describes it. Snakemake's own process imports this, so it imports no library."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Crash:
    """A job that raised an error or was killed, on its last attempt."""

    rule: str
    subject: str
    """The job's wildcards, such as `study/main`; empty for a job of the whole run."""
    log_path: str
    cause: str

    @property
    def title(self) -> str:
        return f"The job “{self.rule}”{f' of {self.subject}' if self.subject else ''} crashed"
