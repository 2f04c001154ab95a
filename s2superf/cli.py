"""The command line: a thin shell over the Python API."""

import atexit
import datetime as dt
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click

import s2superf
from s2superf.console import console
from s2superf.core.settings import (
    BurstSettings,
    ChangeSettings,
    ExportSettings,
    Settings,
    Validated,
)
from s2superf.engine.memory import keep_freed_memory

if TYPE_CHECKING:
    from s2superf.commands.result import Result

Command = Callable[..., None]
PLACEHOLDERS = {  # where a setting's type does not tell
    "FILE": ("aoi", "mark_cloud", "mark_ground", "cache", "like", "to"),
    "LIST": ("date",),
    "W,S,E,N": ("bbox",),
    "SQL": ("where",),
    "CRS": ("aoi_crs", "crs"),
    "ADDRESS": ("catalog", "l1c_catalog", "output", "scheduler"),
}
BY_TYPE = {int: "N", float: "N", dt.date: "YYYY-MM-DD", tuple: "LIST"}


def settings_options(command: Command, model: type[Validated] = Settings) -> Command:
    """One option per setting. Values pass as typed, and `Settings` alone validates them."""
    for name, field in reversed(model.model_fields.items()):
        if field.is_required():  # an argument
            continue
        flag, text = f"--{name.replace('_', '-')}", field.description or ""
        if field.annotation is bool:
            command = click.option(flag, is_flag=True, default=None, help=text)(command)
            continue
        kinds = (field.annotation, get_origin(field.annotation), *get_args(field.annotation))
        usual = next((word for kind, word in BY_TYPE.items() if kind in kinds), "NAME")
        placeholder = next((key for key, names in PLACEHOLDERS.items() if name in names), usual)
        if get_origin(field.annotation) is Literal:
            placeholder = "|".join(get_args(field.annotation))
        if field.default not in (None, ()):
            default = (
                ", ".join(field.default) if isinstance(field.default, tuple) else field.default
            )
            text += f" Default: {default}."
        command = click.option(
            flag, metavar=placeholder, help=text, multiple=placeholder == "LIST"
        )(command)
    return command


def output_options(command: Command) -> Command:
    command = click.option(
        "--log-format", type=click.Choice(["text", "json"]), default="text", help="Default: text."
    )(command)
    return click.option(
        "--json",
        "as_json",
        is_flag=True,
        help="Put the result on stdout as JSON, and logs on stderr.",
    )(command)


dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would be read and written, and stop."
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: ",".join(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value not in (None, ())
    }


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(s2superf.__version__)
def commands() -> None:
    """Sharper Sentinel-2 images from many dates.

    It learns from drawn shapes only; the detail comes from your dates.
    """


@commands.command()
@settings_options
@dry_run_option
@output_options
def run(dry_run: bool, as_json: bool, log_format: str, **options: Any) -> None:
    """Make a sharp image of an area."""
    with console(as_json, log_format == "json") as out:
        if dry_run:
            plan = s2superf.dry_run(**given(options))
            out.finish(plan.lines(), asdict(plan))
        result = s2superf.superresolve(**given(options), progress=out.progress)
        out.finish(_where(result), result.summary(), result.exit_code)


@commands.command()
@settings_options
@click.option("--reference", metavar="FILE", help="Your own sharp GeoTIFF, to compare with.")
@click.option("--rival", metavar="FILE", help="Another program's GeoTIFF, to score likewise.")
@dry_run_option
@output_options
def evaluate(dry_run: bool, as_json: bool, log_format: str, **options: Any) -> None:
    """Measure whether an area's own dates confirm detail finer than 10 m."""
    with console(as_json, log_format == "json") as out:
        if dry_run:
            settings = given(options | dict.fromkeys(("reference", "rival")))
            plan = s2superf.dry_run(**settings, evaluating=True)
            out.finish(plan.lines(), asdict(plan))
        findings = s2superf.evaluate(**given(options), progress=out.progress)
        lines = [line for found in findings for line in found.lines()]
        out.finish(lines, {"fields": [asdict(found) for found in findings]})


@commands.command()
@click.argument("job_file")
@click.option("--check", is_flag=True, help="Validate the file, and run nothing.")
@click.option("--device", help="Where every job solves, whatever the file says: auto, cpu or cuda.")
@output_options
def batch(job_file: str, check: bool, device: str | None, as_json: bool, log_format: str) -> None:
    """Run every job in a YAML job file."""
    with console(as_json, log_format == "json") as out:
        if check:
            from s2superf.commands.jobfile import read_jobs

            names = list(read_jobs(job_file, device))
            out.finish([f"{len(names)} valid job(s): {', '.join(names)}"], {"jobs": names})
        result = s2superf.run_batch(job_file, out.progress, device=device)
        done = sum(job.exit_code == 0 for job in result.jobs.values())
        out.finish(
            [f"{done} of {len(result.jobs)} job(s) succeeded"], result.summary(), result.exit_code
        )


@commands.command()
@click.argument("photos", nargs=-1, required=True)
@partial(settings_options, model=BurstSettings)
@output_options
def burst(photos: tuple[str, ...], as_json: bool, log_format: str, **options: Any) -> None:
    """Make one sharp image from a hand-held camera's photos."""
    with console(as_json, log_format == "json") as out:
        result = s2superf.superresolve_photos(photos, **given(options), progress=out.progress)
        out.finish(
            [f"Image: {result.output}, {result.width} x {result.height} pixels"], asdict(result)
        )


@commands.command()
@partial(settings_options, model=ChangeSettings)
@output_options
def change(as_json: bool, log_format: str, **options: Any) -> None:
    """Write how each field of an output changed between two dates."""
    with console(as_json, log_format == "json") as out:
        found = s2superf.change(**given(options))
        more = f" and {len(found) - 1} more" if len(found) > 1 else ""
        out.finish([f"Change: {found[0].raster}{more}"], {"fields": list(map(asdict, found))})


@commands.command()
@partial(settings_options, model=ExportSettings)
@output_options
def export(as_json: bool, log_format: str, **options: Any) -> None:
    """Copy some fields and dates of an output, with their own report and prescriptions."""
    with console(as_json, log_format == "json") as out:
        done = s2superf.export_results(**given(options))
        out.finish(done.lines(), asdict(done))


@commands.command("qgis-plugin")
@click.option("--output", default="s2superf-qgis.zip", help="Default: s2superf-qgis.zip.")
def qgis_plugin(output: str) -> None:
    """Write the Processing plugin for this installation, as a zip."""
    with console() as out:
        path = s2superf.write_qgis_plugin(output)
        out.finish(
            [f"In QGIS, choose Plugins > Manage and Install > Install from ZIP: {path}"], None
        )


@commands.command()
@click.option("--output", default="s2superf-demo", help="Default: s2superf-demo.")
def demo(output: str) -> None:
    """Run the whole pipeline on a simulated series, with no network."""
    with console() as out:
        from s2superf.commands.demo import run_demo

        result = run_demo(output, out.progress)
        out.finish(_where(result), None)


def _where(result: "Result") -> list[str]:
    images = [
        item.assets.get("reflectance") or next(iter(item.assets.values())) for item in result.items
    ]
    more = f" and {len(images) - 1} more" if len(images) > 1 else ""
    return [
        f"Image: {images[-1]}{more}",
        f"Open {result.output}/report.html in a browser, or s2superf.qgs beside it in QGIS",
    ]


def main() -> None:
    # Collecting among the objects that imports leave would take a second, at the start and the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    keep_freed_memory()
    # Tasks bring their own threads, and these libraries' would only spin beside them.
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    warnings.simplefilter("ignore")  # those of libraries are not for the command's users
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console that lacks ² must not stop a run
    # It logs tracebacks from its own thread even after we have reported a lost scheduler.
    logging.getLogger("distributed.client").disabled = True
    try:
        commands(standalone_mode=False, prog_name="s2superf")
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        click.echo(f"Error: {error.format_message()} (see --help)", err=True)
        sys.exit(error.exit_code)
