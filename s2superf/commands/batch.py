"""Run every job of a job file; one failure stops no other."""

import logging
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, TextIO

from s2superf.commands.jobfile import read_jobs
from s2superf.commands.result import Result
from s2superf.commands.run import run, write_summary
from s2superf.core.errors import PARTIAL_SUCCESS, S2SuperFError, TransientError, as_failure
from s2superf.store.output import open_store

log = logging.getLogger(__name__)


@dataclass
class BatchResult:
    jobs: dict[str, Result | S2SuperFError] = field(default_factory=dict)  # by name

    @property
    def exit_code(self) -> int:
        """The code that all jobs share; else one that asks for a retry; else partial success."""
        codes = {outcome.exit_code for outcome in self.jobs.values()} or {0}
        if len(codes) == 1:
            return codes.pop()
        return TransientError.exit_code if TransientError.exit_code in codes else PARTIAL_SUCCESS

    def summary(self) -> dict[str, Any]:
        return {
            "exit_code": self.exit_code,
            "jobs": {name: job.summary() for name, job in self.jobs.items()},
        }


def run_batch(path: str | PathLike[str], progress: TextIO | None = None) -> BatchResult:
    jobs, batch = read_jobs(path), BatchResult()
    for name, settings in jobs.items():
        log.info(f"Job {name}")
        try:
            batch.jobs[name] = run(settings, progress)
        except Exception as error:
            failure = as_failure(error)
            log.error(f"Job {name} failed: {failure}")
            batch.jobs[name] = failure
    for output in {settings.output for settings in jobs.values()}:
        own = BatchResult(
            {name: batch.jobs[name] for name, job in jobs.items() if job.output == output}
        )
        write_summary(open_store(output), own.summary())
    return batch
