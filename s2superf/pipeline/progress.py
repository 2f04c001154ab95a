"""Wait for a stage, and show how far it is."""

import logging
from collections import deque
from itertools import chain
from typing import TextIO

from tqdm import tqdm

from s2superf.engine.base import Engine, Stage

log = logging.getLogger(__name__)

BAR = "{l_bar}{bar}| {n:g}/{total} [{elapsed}<{remaining}]"
TERMINAL_PAUSE, FILE_PAUSE = 0.2, 30  # seconds between updates


def finish(engine: Engine, stage: Stage, progress: TextIO | None) -> None:
    """With a bar on `progress`, or else a line in the log for each tenth, if it has a title."""
    if not (stage.title and stage.total):
        deque(engine.following(stage), 0)
        return
    told, tenths = engine.advanced, 0
    pause = TERMINAL_PAUSE if progress and progress.isatty() else FILE_PAUSE
    look = {"file": progress, "disable": not progress, "mininterval": pause, "bar_format": BAR}
    with tqdm(None, stage.title, stage.total, initial=stage.done, **look) as bar:
        for _ in chain([None], engine.following(stage)):
            done = min(max(stage.done, round(engine.advanced - told, 2)), stage.total)
            bar.update(done - bar.n)
            if not progress and tenths < (tenths := int(10 * done // stage.total)):
                record = {"stage": stage.title, "done": done, "total": stage.total}
                log.info(f"{stage.title}: {done:g} of {stage.total}", extra={"progress": record})
