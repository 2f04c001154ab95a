"""The Python API. Keywords are the fields of `Settings`, and mean what the command's options do."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from s2superf.core.errors import UsageError
from s2superf.core.settings import BurstSettings, ChangeSettings, Settings

if TYPE_CHECKING:
    from s2superf.commands.change import Change
    from s2superf.commands.estimate import Estimate
    from s2superf.commands.evaluation import Evaluation
    from s2superf.commands.photos import BurstResult
    from s2superf.commands.result import Result


def superresolve(aoi: Any = None, *, progress: TextIO | None = None, **settings: Any) -> "Result":
    """Write sharp images of `aoi`: a path, a shapely geometry in degrees, or a GeoDataFrame.

    Progress bars go to `progress`, and messages to the `s2superf` logger. Raises an
    `S2SuperFError` if nothing could be made; fields that fail alone are in `Result.failures`.
    """
    checked = Settings.of(aoi=aoi, **settings)
    from s2superf.commands.run import run

    return run(checked, progress)


def dry_run(aoi: Any = None, **settings: Any) -> "Estimate":
    """What `superresolve` would read, write and take, without reading a pixel."""
    checked = Settings.of(aoi=aoi, **settings)
    from s2superf.commands.estimate import estimate

    return estimate(checked)


def superresolve_photos(
    photos: Any, *, progress: TextIO | None = None, **settings: Any
) -> "BurstResult":
    """Write one sharp image from a hand-held camera's burst: paths of photos, or of a folder."""
    paths = [photos] if isinstance(photos, str | os.PathLike) else photos
    checked = BurstSettings.of(photos=paths, **settings)
    from s2superf.commands.photos import sharpen_burst

    return sharpen_burst(checked, progress)


def evaluate(
    aoi: Any = None, *, reference: Any = None, progress: TextIO | None = None, **settings: Any
) -> "list[Evaluation]":
    """Measure, for each field, whether the dates confirm detail finer than 10 m.

    `reference` is the path of a sharp GeoTIFF of the same ground, if there is one.
    """
    checked = Settings.of(aoi=aoi, **settings)
    from s2superf.commands.evaluation import evaluate_fields

    return evaluate_fields(checked, Path(reference).expanduser() if reference else None, progress)


def change(**settings: Any) -> "list[Change]":
    """Write how each field of an `output` changed from the day `start` to the day `end`."""
    checked = ChangeSettings.of(**settings)
    from s2superf.commands.change import write_changes

    return write_changes(checked)


def write_qgis_plugin(output: str | os.PathLike[str] = "s2superf-qgis.zip") -> Path:
    """A Processing plugin that runs this installation."""
    from s2superf.export.qgis.packing import plugin_zip
    from s2superf.store.local import LocalStore

    path = Path(output).expanduser().resolve()
    if path.suffix.lower() != ".zip":
        raise UsageError("--output must end in .zip")
    LocalStore(str(path.parent)).write(
        path.name, plugin_zip([sys.executable, "-P", "-m", "s2superf"])
    )
    return path
