"""Run the installed command, and pass on what it says."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException

# Where each stage begins and ends, in percent.
STAGES = {"Reading": (0, 20), "Masking": (20, 30), "Solving": (30, 85), "Writing": (85, 100)}
PARTIAL_SUCCESS = 4


def run_command(arguments: list[str], feedback: Any) -> dict[str, Any] | None:
    """Its summary, or None if the user cancelled."""
    command = json.loads(Path(__file__).with_name("command.json").read_text())
    # QGIS points these at its own Python and GDAL.
    foreign = ("PYTHON", "PROJ_", "GDAL_DATA", "GDAL_DRIVER_PATH")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
    with tempfile.TemporaryFile() as summary:
        try:
            process = subprocess.Popen(
                [*command, "run", "--json", "--log-format=json", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=summary,
                stderr=subprocess.PIPE,
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise QgsProcessingException(
                f"Cannot start s2superf; run `s2superf qgis-plugin` and install it again ({error})"
            ) from None
        with process:
            last = _follow(process, feedback)
        if feedback.isCanceled():
            return None
        if process.returncode not in (0, PARTIAL_SUCCESS):
            raise QgsProcessingException(last or f"s2superf ended with {process.returncode}")
        summary.seek(0)
        return dict(json.load(summary))


def _follow(process: subprocess.Popen[bytes], feedback: Any) -> str:
    """Until it ends. Returns its last message."""
    lines: queue.Queue[bytes | None] = queue.Queue()

    def listen() -> None:
        for line in process.stderr or ():
            lines.put(line)
        lines.put(None)

    threading.Thread(target=listen, daemon=True).start()
    last, stopped = "", False
    while True:
        if feedback.isCanceled() and not stopped:
            process.terminate()
            stopped = True
        try:
            line = lines.get(timeout=0.2)
        except queue.Empty:
            continue
        if line is None:
            return last
        last = _report(line.decode(errors="replace").strip(), feedback) or last


def _report(line: str, feedback: Any) -> str | None:
    record: Any = (
        json.loads(line) if line.startswith('{"time"') else {"level": "info", "message": line}
    )
    if "stage" in record:
        if record["stage"] in STAGES:
            start, end = STAGES[record["stage"]]
            feedback.setProgress(start + (end - start) * record["done"] / record["total"])
        return None
    (feedback.pushInfo if record["level"] == "info" else feedback.pushWarning)(record["message"])
    return str(record["message"])
