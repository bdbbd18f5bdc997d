"""The `pragmax` command: results on stdout, messages on stderr, and status 2 for bad input."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..errors import InputError, Stopped, unknown_name
from ..train.hardware.determinism import make_deterministic
from ..train.quiet import quieten_orbax
from .process.allocator import keep_freed_memory
from .process.offline import keep_libtpu_offline
from .process.out_of_memory import lack_of_memory
from .report.terminal import show_messages

_COMMANDS = {
    name: importlib.import_module(f".commands.{name}", __package__)
    for name in (
        *("demo", "prepare", "inspect", "train", "finetune", "evaluate", "predict", "export"),
        *("sample", "agree", "estimate", "annotate", "cues", "augment", "ensemble", "distill"),
        *("compare", "tasks", "reproduce", "analyze", "plan", "launch", "speed"),
    )
}


_WITHOUT_JAX = "pip cannot install on an Intel Mac; run it on another machine, or in Docker"
_NOT_EVERYWHERE = {
    **dict.fromkeys(("jax", "jaxlib", "flax", "optax", "orbax"), _WITHOUT_JAX),
    "array_record": "has no build for this system; prepare the corpus again on this machine",
    "tensorflow_datasets": "has no build for this Python; use Python 3.14 or an earlier one",
}


class _Parser(argparse.ArgumentParser):
    """Of the command, and of every subcommand."""

    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours
        gc.set_threshold(100_000)  # imports and rows make many objects, and hardly any cycles
        atexit.register(gc.freeze)  # or leaving would walk them all once more
        # After Ctrl-C, Python's own helper frees the locks of our workers, and need not say so.
        sys.warnoptions.append("ignore:resource_tracker")
    keep_libtpu_offline()
    _set_up_output()
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        if arguments.command not in ("plan", "prepare"):  # these run no model
            keep_freed_memory()
        if getattr(arguments, "deterministic", False):
            make_deterministic()
        from .process.interrupts import stopping_on_signals

        with stopping_on_signals():
            _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `pragmax inspect … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Stopped as stop:
        _fail(str(stop), stop.status)
        if argv is None:  # the process is ours
            from .process.interrupts import end_process

            end_process(stop.status)
        return stop.status
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except Exception as error:
        if (message := lack_of_memory(error) or _explanation(error)) is None:
            raise
        return _fail(message, 2)
    return 0


def _explanation(error: Exception) -> str | None:
    """None for a fault of pragmax's own, which keeps its traceback."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        why = _NOT_EVERYWHERE.get(module := str(error.name).partition(".")[0])
        return why and f"this command needs {module}, which {why}"
    if isinstance(error, OSError):
        return f"{error}; check the path, its permissions and the free space"
    from ..input_pipeline.storage.paths import is_bucket_error

    if is_bucket_error(error):
        return f"the bucket failed ({error}); check the credentials, and run again"
    return None


def _parse(argv: list[str]) -> argparse.Namespace:
    about = "Teach a language model social meaning."
    example = "example:\n  pragmax finetune labelled.xlsx --out classifier"
    parser = _Parser(prog="pragmax", description=about, epilog=example)
    parser.add_argument("--version", action="version", version=f"pragmax {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        summary, _, example = str(command.__doc__).partition("\n\n")
        listed = summary.replace("%", "%%")  # argparse fills in a help text, and no description
        command.add_arguments(
            subparsers.add_parser(name, help=listed, description=summary, epilog=example)
        )
    if argv and not argv[0].startswith("-") and argv[0] not in _COMMANDS:
        raise unknown_name("command", argv[0], _COMMANDS)
    arguments, rest = parser.parse_known_args(argv)
    if rest and "overrides" not in arguments:
        subparsers.choices[arguments.command].error(f"unrecognised arguments: {' '.join(rest)}")
    arguments.overrides = rest
    return arguments


def _set_up_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no emoji by default
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    show_messages()
    quieten_orbax()


def _fail(message: str, status: int) -> int:
    print(f"pragmax: {' '.join(message.splitlines())}", file=sys.stderr)
    return status
