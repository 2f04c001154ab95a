"""How the command line talks: logs, results, and one line for a failure."""

import datetime as dt
import json
import logging
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten
from types import FrameType
from typing import Any, TextIO

from s2superf.core.errors import Stopped, as_failure, redacted, summary_of

log = logging.getLogger("s2superf")

RECALLED = 40  # characters of a warning, by which its count names it


class Console(logging.Handler):
    """Messages go to stdout and problems to stderr, unless stdout is taken by JSON.

    A warning is printed when it first comes, and its repeats are counted for the end.
    """

    def __init__(self, json_result: bool, json_logs: bool) -> None:
        super().__init__()
        self.json_result, self.json_logs = json_result, json_logs
        self.messages: TextIO = sys.stderr if json_result or json_logs else sys.stdout
        self.warnings: Counter[str] = Counter()

    @property
    def progress(self) -> TextIO | None:
        return None if self.json_logs else self.messages

    def emit(self, record: logging.LogRecord) -> None:
        text, level = redacted(record.getMessage()), record.levelname.lower()
        if record.levelno == logging.WARNING:
            self.warnings[text] += 1
            if self.warnings[text] > 1:
                return
        if self.json_logs:
            time = dt.datetime.fromtimestamp(record.created, dt.UTC).isoformat(timespec="seconds")
            text = json.dumps(
                {"time": time, "level": level, "message": text} | getattr(record, "progress", {})
            )
        elif record.levelno > logging.INFO:
            text = f"{level.capitalize()}: {text}"
        print(text, file=sys.stderr if record.levelno > logging.INFO else self.messages, flush=True)

    def finish(self, lines: list[str], result: Any, exit_code: int = 0) -> None:
        for text, count in [pair for pair in self.warnings.items() if pair[1] > 1]:
            start = shorten(text, min(RECALLED, len(text) - 1), placeholder="...")
            log.warning(f'"{start}" came {count} times')
        for line in lines:
            log.info(line)
        if self.json_result:
            print(json.dumps(result, indent=1, default=str))
        sys.exit(exit_code)


@contextmanager
def console(json_result: bool = False, json_logs: bool = False) -> Iterator[Console]:
    def stop(number: int, frame: FrameType | None) -> None:
        raise Stopped(number)

    handler = Console(json_result, json_logs)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield handler
    except Stopped as stopped:
        log.error("stopped; run the same command to resume")
        handler.finish([], summary_of(stopped), 128 + stopped.args[0])
    except Exception as error:
        failure = as_failure(error)  # a traceback could show a token
        log.error(str(failure))
        handler.finish([], failure.summary(), failure.exit_code)
    finally:
        log.removeHandler(handler)
        for number, previous in before.items():
            signal.signal(number, previous)
