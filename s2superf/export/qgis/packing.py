"""The Processing plugin as a zip that QGIS installs."""

import io
import json
import os
import sys
import zipfile
from importlib.resources import files
from pathlib import Path

from s2superf import __version__
from s2superf.core.errors import UsageError
from s2superf.store.local import LocalStore

METADATA = f"""[general]
name=s2superf
version={__version__}
qgisMinimumVersion=3.22
qgisMaximumVersion=4.99
supportsQt6=True
description=Sharper Sentinel-2 images of a layer, a selection or the canvas
about=Runs the s2superf command that is installed on this computer, and loads its result.
author=s2superf
email=
hasProcessingProvider=yes
"""


def write_qgis_plugin(output: str | os.PathLike[str] = "s2superf-qgis.zip") -> Path:
    """A Processing plugin that runs this installation."""
    path = Path(output).expanduser().resolve()
    store = LocalStore(str(path.parent))
    if path.suffix.lower() != ".zip":
        raise UsageError("--output must end in .zip")
    if (old := store.read(path.name)) and b"s2superf_qgis/command.json" not in old:
        raise UsageError(f"{path} is some other file; choose another --output")
    store.write(path.name, plugin_zip([sys.executable, "-P", "-m", "s2superf"]))
    return path


def plugin_zip(command: list[str]) -> bytes:
    """`command` is how it starts s2superf, since QGIS's own Python does not have it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("s2superf_qgis/metadata.txt", METADATA)
        archive.writestr("s2superf_qgis/command.json", json.dumps(command))
        for file in (files("s2superf.export.qgis") / "plugin").iterdir():
            if file.name.endswith(".py"):
                archive.writestr(f"s2superf_qgis/{file.name}", file.read_bytes())
    return buffer.getvalue()
