"""The Processing plugin as a zip that QGIS installs."""

import io
import json
import zipfile
from importlib.resources import files

from s2superf import __version__

METADATA = f"""[general]
name=s2superf
version={__version__}
qgisMinimumVersion=3.22
description=Sharper Sentinel-2 images of a layer, a selection or the canvas
about=Runs the s2superf command that is installed on this computer, and loads its result.
author=s2superf
email=
hasProcessingProvider=yes
"""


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
