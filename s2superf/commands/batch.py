"""Run every job of a job file; one failure stops no other."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, TextIO

from s2superf.commands.jobfile import read_jobs
from s2superf.commands.result import Result
from s2superf.commands.run import run_job
from s2superf.core.errors import (
    PARTIAL_SUCCESS,
    S2SuperFError,
    TransientError,
    as_failure,
    summary_of,
)
from s2superf.output.holding import Output
from s2superf.store.opening import open_store

log = logging.getLogger(__name__)


@dataclass
class BatchResult:
    jobs: dict[str, Result | S2SuperFError] = field(default_factory=dict)  # by name

    def add(self, name: str, outcome: Result | S2SuperFError) -> None:
        self.jobs[name] = outcome
        if isinstance(outcome, S2SuperFError):
            log.error(f"Job {name} failed: {outcome}")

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


def run_batch(
    path: str | PathLike[str], progress: TextIO | None = None, *, device: str | None = None
) -> BatchResult:
    """An output is held from its first job to its last, and its overview is written once."""
    jobs, batch = read_jobs(path, device), BatchResult()
    locations = {name: open_store(job.output).location for name, job in jobs.items()}
    last = {location: name for name, location in locations.items()}
    with ExitStack() as stack:
        outputs = {location: stack.enter_context(Output(location)) for location in last}
        for name, settings in jobs.items():
            log.info(f"Job {name}")
            output = outputs[locations[name]]
            result = Result(output.location, settings.period())
            try:
                run_job(output, settings, result, progress)
                batch.add(name, result)
            except Exception as error:
                batch.add(name, as_failure(error))
            except BaseException as error:
                output.write_summary(summary_of(error))
                raise
            if name == last[output.location]:
                _close(output, [job for job in jobs if locations[job] == output.location], batch)
    return batch


def _close(output: Output, names: list[str], batch: BatchResult) -> None:
    try:
        output.write_overview()
    except Exception as error:
        for name in names:
            batch.add(name, as_failure(error))
    output.write_summary(BatchResult({name: batch.jobs[name] for name in names}).summary())
    output.close()
