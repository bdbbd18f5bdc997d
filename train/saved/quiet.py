"""Keeps libraries' noise about saving and loading off the screen; errors are still raised."""

import functools
import logging
import sys
from typing import Any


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
    uncaught, unraisable = sys.excepthook, sys.unraisablehook

    def on_uncaught(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if not _is_closed_loop(error):
            uncaught(kind, error, traceback)

    def on_unraisable(report: Any) -> None:
        if not _is_closed_loop(report.exc_value):
            unraisable(report)

    sys.excepthook, sys.unraisablehook = on_uncaught, on_unraisable


def _is_closed_loop(error: BaseException | None) -> bool:
    return isinstance(error, RuntimeError) and str(error) == "Event loop is closed"
