"""Failures that the user can act on. Each is one line, with its own exit code."""

import logging
import re
import signal
from collections import defaultdict
from collections.abc import Mapping, Sequence

PARTIAL_SUCCESS = 4
NAMED = 5  # things in one message
_PASSWORD = re.compile(r"(?<=://)[^/\s@]+@")
_QUERY = re.compile(r"""(://[^\s'"?]*|url: [^\s?]*)\?[^\s'"]*|\?[^\s'"]*=[^\s'"]*""")


def redacted(text: str) -> str:
    """Without the passwords and query strings of URLs, which is where tokens travel."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("", text))


def some(names: Sequence[str]) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def warn_of_each(log: logging.Logger, problems: Mapping[str, str], wording: str) -> None:
    """One warning for all names that have the same problem. `wording` takes those, and then it."""
    names = defaultdict(list)
    for name, problem in problems.items():
        names[problem].append(name)
    for problem, own in names.items():
        log.warning(wording.format(some(own), problem))


class S2SuperFError(Exception):
    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(redacted(message).split()))

    def summary(self) -> dict[str, int | str]:
        return {"exit_code": self.exit_code, "error": str(self)}


class UsageError(S2SuperFError):
    """The settings or an input file must change."""

    exit_code = 2


class NoImageryError(S2SuperFError):
    """The search worked, but found too little to work with."""

    exit_code = 3


class TransientError(S2SuperFError):
    """The same command may work later, and will resume where this one stopped."""

    exit_code = 75  # EX_TEMPFAIL


class DiskFullError(TransientError):
    """Unlike other failures to write one result, this would meet all the others too."""


class BusyError(TransientError):
    """Another run holds the output."""

    @classmethod
    def at(cls, location: str) -> "BusyError":
        return cls(f"another run is writing to {location}; wait for it, or choose another --output")


class Stopped(BaseException):
    """A signal asked the run to end. Like KeyboardInterrupt, it passes `except Exception`."""


def summary_of(error: BaseException) -> dict[str, int | str]:
    if isinstance(error, Stopped | KeyboardInterrupt):
        number = error.args[0] if isinstance(error, Stopped) else signal.SIGINT
        return {"exit_code": 128 + number, "error": "stopped"}
    return as_failure(error).summary()


def as_failure(error: BaseException) -> S2SuperFError:
    if isinstance(error, S2SuperFError):
        return error
    return S2SuperFError(f"unexpected {type(error).__name__}: {error}")
