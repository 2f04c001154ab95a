"""Sharper Sentinel-2 images from many dates.

It learns from drawn shapes only; the detail comes from your dates.
Most names below are imported on first use, so that importing the package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from s2superf.core.errors import NoImageryError, S2SuperFError, TransientError, UsageError

if TYPE_CHECKING:
    from s2superf.commands.batch import run_batch as run_batch
    from s2superf.commands.burst import superresolve_photos as superresolve_photos
    from s2superf.commands.change import change as change
    from s2superf.commands.estimate import dry_run as dry_run
    from s2superf.commands.evaluate import evaluate as evaluate
    from s2superf.commands.export import export_results as export_results
    from s2superf.commands.result import Result as Result
    from s2superf.commands.run import superresolve as superresolve
    from s2superf.commands.stack import superresolve_stack as superresolve_stack
    from s2superf.core.settings import Settings as Settings
    from s2superf.export.qgis.packing import write_qgis_plugin as write_qgis_plugin

__version__ = "0.7.0"
_MODULES = {
    "superresolve": "commands.run",
    "superresolve_photos": "commands.burst",
    "superresolve_stack": "commands.stack",
    "run_batch": "commands.batch",
    "dry_run": "commands.estimate",
    "evaluate": "commands.evaluate",
    "export_results": "commands.export",
    "change": "commands.change",
    "write_qgis_plugin": "export.qgis.packing",
    "Result": "commands.result",
    "Settings": "core.settings",
}
__all__ = ["NoImageryError", "S2SuperFError", "TransientError", "UsageError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 's2superf' has no attribute {name!r}")
    return getattr(import_module(f"s2superf.{_MODULES[name]}"), name)
