"""Read and validate a whole job file before any job runs."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from s2superf.aoi.marks import load_marks
from s2superf.core.errors import UsageError
from s2superf.core.settings import Settings
from s2superf.export.grids import Like
from s2superf.sources.providers import PROVIDERS

FORMAT_VERSION = 1
MAX_BYTES = 5_000_000
PATHS = ("aoi", "output", "catalog", "l1c_catalog", "mark_cloud", "mark_ground", "cache", "like")
# A job that sets one of a pair does not inherit the other from the defaults.
ALTERNATIVES = ({"start", "months"}, {"aoi", "bbox"}, {"workers", "scheduler"}, {"crs", "like"})


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, so that 007, no and 2025-08-31 reach the settings as typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        inherited: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_object(key_node, True)).strip().lower().replace("-", "_")
            if key in mapping:
                raise UsageError(
                    f"line {key_node.start_mark.line + 1} of the job file repeats {key}"
                )
            value = self.construct_object(value_node, True)
            if key == "<<" and isinstance(value, dict):
                inherited = value
            else:
                mapping[key] = None if value in ("", "~", "null") else value
        return inherited | mapping


def read_jobs(location: str | PathLike[str], device: str | None = None) -> dict[str, Settings]:
    """By name. Paths count from the file's own folder. A `device` overrules the file's."""
    path = Path(location).expanduser()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES // 10**6} MB; split it")
        document = yaml.load(path.read_bytes(), _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"cannot read the job file {path}: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("jobs"), list):
        raise UsageError(f"{path} needs a list under 'jobs:'")
    if unknown := document.keys() - {"version", "defaults", "jobs"}:
        raise UsageError(f"{path}: {unknown.pop()}: only version, defaults and jobs go at the top")
    if document.get("version", str(FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise UsageError(
            f"{path}: version: this s2superf reads version {FORMAT_VERSION}; upgrade it"
        )
    defaults = document.get("defaults") or {}
    if not isinstance(defaults, dict):
        raise UsageError(f"{path}: defaults: write these as key: value")

    jobs: dict[str, Settings] = {}
    for number, job in enumerate(document["jobs"], 1):
        if not isinstance(job, dict):
            raise UsageError(f"{path}: job {number}: write its settings as key: value")
        name = str(job.get("name") or Path(str(job.get("aoi") or f"job-{number}")).stem)
        if name.casefold() in map(str.casefold, jobs):
            raise UsageError(f"{path}: job {number}: name: another job is called {name!r}")
        try:
            own = job | {"name": name} | ({"device": device} if device else {})
            jobs[name] = _settings(defaults, own, path.resolve().parent)
        except UsageError as error:
            raise UsageError(f"{path}: job {name!r}: {error}") from None
    return jobs


def _settings(defaults: dict[str, Any], job: dict[str, Any], folder: Path) -> Settings:
    replaced = {key for pair in ALTERNATIVES if pair & job.keys() for key in pair}
    values = {"output": Settings.model_fields["output"].default}
    values |= {key: value for key, value in defaults.items() if key not in replaced} | job
    values = {key: value for key, value in values.items() if value is not None}
    for key in PATHS:
        value = values.get(key)
        if isinstance(value, str) and value not in PROVIDERS and not re.match(r"\w+://", value):
            values[key] = str(folder / Path(value.replace("\\", "/")).expanduser())
    settings = Settings.of(**values)
    if settings.aoi is not None and not (settings.aoi_path and settings.aoi_path.exists()):
        raise UsageError(f"aoi: there is no file {settings.aoi}")
    if settings.like:
        Like.read(settings.like)
    load_marks(settings.mark_cloud, settings.mark_ground)
    return settings
