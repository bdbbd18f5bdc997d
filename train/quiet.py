"""Keeps libraries' noise about saving and loading off the screen; errors are still raised."""

import functools
import logging
import re
import sys
import traceback
from typing import Any

_TENSORSTORE_STATUS = re.compile("[A-Z_]{5,}: ")  # its errors come from C++, and have no frames


def quieten_transformers() -> None:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


@functools.cache
def quieten_orbax() -> None:
    """After a failure, each transfer still under way reports to an event loop that has closed.

    Their threads may do so before the error reaches us, so call this ahead of any transfer.
    """
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # it logs pages of tracebacks
    logging.getLogger("asyncio").addFilter(lambda record: not _is_abandoned_transfer(record))
    uncaught, unraisable = sys.excepthook, sys.unraisablehook

    def on_uncaught(kind: type[BaseException], error: BaseException, frames: Any) -> None:
        if not _is_closed_loop(error):
            uncaught(kind, error, frames)

    def on_unraisable(report: Any) -> None:
        if not _is_closed_loop(report.exc_value):
            unraisable(report)

    sys.excepthook, sys.unraisablehook = on_uncaught, on_unraisable


def _is_abandoned_transfer(record: logging.LogRecord) -> bool:
    """Orbax raises the first failure of the arrays that it moves at once, and drops the others."""
    error = record.exc_info[1] if record.exc_info else None
    frames = traceback.walk_tb(error.__traceback__ if error else None)
    in_orbax = (frame.f_globals.get("__name__", "").startswith("orbax.") for frame, _ in frames)
    ours = any(in_orbax) or bool(_TENSORSTORE_STATUS.match(str(error)))
    return ours and "exception was never retrieved" in record.getMessage()


def _is_closed_loop(error: BaseException | None) -> bool:
    return isinstance(error, RuntimeError) and str(error) == "Event loop is closed"
