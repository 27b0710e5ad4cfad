"""Shows a run's progress on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.text import Text

from everdict.core.formatting import sanitize_line
from everdict.management.base import EverdictCommand

_LOG_INTERVAL_SECONDS = 30


@contextmanager
def show_progress(command: EverdictCommand, format_status: Callable[[], str]) -> Iterator[Callable[[], None]]:
    """Yield the function that reports a change. A terminal has a status line, and a CI log an occasional line."""
    if command.stderr.isatty():
        with command.build_progress_console().status(Text(sanitize_line(format_status()))) as status:
            yield lambda: status.update(Text(sanitize_line(format_status())))
        return
    logged_at = time.monotonic()

    def log_status() -> None:
        nonlocal logged_at
        if time.monotonic() - logged_at >= _LOG_INTERVAL_SECONDS:
            logged_at = time.monotonic()
            command.stderr.write(sanitize_line(format_status()), style_func=str)

    yield log_status
