import logging
from pathlib import Path

import click

from s2superf.core.errors import UsageError
from s2superf.engine.memory import keep_freed_memory
from s2superf.solve.decoder.weights import WEIGHTS
from s2superf.train.course import Course, train


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--weights", type=click.Path(dir_okay=False, path_type=Path), default=WEIGHTS)
@click.option("--seed", type=click.IntRange(0), default=Course.seed)
@click.option("--sites", type=click.IntRange(1), default=Course.sites)
@click.option("--steps", type=click.IntRange(1), default=Course.steps)
def main(folder: Path, weights: Path, **course: int) -> None:
    """Train the decoder on drawn ground. FOLDER keeps the examples, and lets it resume."""
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    keep_freed_memory()
    try:
        train(Course(**course), folder, weights)
    except (UsageError, OSError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Weights: {weights}")


if __name__ == "__main__":
    main()
