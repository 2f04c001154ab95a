"""Sharper Sentinel-2 images from many dates.

It learns from drawn shapes only; the detail comes from your dates.
The names below are imported on first use, so that importing the package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from s2superf.api import (
        change,
        dry_run,
        evaluate,
        superresolve,
        superresolve_photos,
        write_qgis_plugin,
    )
    from s2superf.commands.arrays import superresolve_stack
    from s2superf.commands.batch import run_batch
    from s2superf.commands.result import Result
    from s2superf.core.errors import NoImageryError, S2SuperFError, TransientError, UsageError
    from s2superf.core.settings import Settings

__version__ = "0.3.0"
__all__ = [
    "NoImageryError",
    "Result",
    "S2SuperFError",
    "Settings",
    "TransientError",
    "UsageError",
    "change",
    "dry_run",
    "evaluate",
    "run_batch",
    "superresolve",
    "superresolve_photos",
    "superresolve_stack",
    "write_qgis_plugin",
]
_MODULES = {
    "Result": "commands.result",
    "Settings": "core.settings",
    "run_batch": "commands.batch",
    "superresolve_stack": "commands.arrays",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 's2superf' has no attribute {name!r}")
    module = "core.errors" if name.endswith("Error") else _MODULES.get(name, "api")
    return getattr(import_module(f"s2superf.{module}"), name)
