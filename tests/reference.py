"""Makes docs/reference.md from the commands' parsers. `make reference` rewrites the page."""

import argparse
import collections
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pragmax.configs.options import MODEL_HELP
from pragmax.tools import cli

PAGE = Path(__file__).parents[1] / "docs/reference.md"
_OPENING = """\
# Commands and flags

`make reference` writes this page from the commands themselves. `pragmax COMMAND --help` adds
examples. Flags that several commands take are explained once, under [Shared flags](#shared-flags).

`C` is a column's name or number, and `L` is a label. `POSTS` are [files](files.md), folders or
globs. A `MODEL` is the folder of a run, a Hugging Face folder, or a name on the hub."""


class Flag(NamedTuple):
    name: str
    line: str


class Command(NamedTuple):
    name: str
    summary: str
    usage: str
    flags: list[Flag]


def page() -> str:
    commands = list(_commands())
    shared = _shared(commands)
    sections = [_section(command, shared) for command in commands]
    return "\n\n".join([_OPENING, *sections, "## Shared flags", _listed(shared)]) + "\n"


def _commands() -> Iterator[Command]:
    for name, module in cli._COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        module.add_arguments(parser)
        yield from _described(name, module.__doc__.partition("\n\n")[0], parser)


def _described(name: str, summary: str, parser: argparse.ArgumentParser) -> Iterator[Command]:
    """A command such as `launch` gives way to its subcommands."""
    actions = [action for action in parser._actions if action.dest != "help"]
    if isinstance(actions[0], argparse._SubParsersAction):
        for word, inner in actions[0].choices.items():
            yield from _described(f"{name} {word}", inner.description or summary, inner)
        return
    needed = (_spelt(action) for action in actions if action.required or not action.option_strings)
    flags = [
        Flag(action.option_strings[0], f"- `{_spelt(action)}`: {_meaning(action)}")
        for action in actions
        if action.option_strings
    ]
    yield Command(name, summary, " ".join(["pragmax", name, *needed]), flags)


def _meaning(action: argparse.Action) -> str:
    """The opening says once what a model is."""
    meaning = (action.help % vars(action)).replace(f": {MODEL_HELP}", "")
    return meaning.replace(f"each is {MODEL_HELP}, and may", "each may")


def _spelt(action: argparse.Action) -> str:
    names = ", ".join(action.option_strings)
    if action.nargs == 0:
        return names
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    value = " ".join(value) if isinstance(value, tuple) else value
    shape = {"?": "[{}]", "*": "[{}…]", "+": "{}…"}.get(action.nargs, "{}")
    return f"{names} {shape.format(value)}".strip()


def _shared(commands: list[Command]) -> list[Flag]:
    """A name such as `--out` has several meanings, and only its commonest one is shared."""
    uses = collections.Counter(flag for command in commands for flag in command.flags)
    commonest: dict[str, Flag] = {}
    for flag, count in uses.most_common():
        if count > 1:
            commonest.setdefault(flag.name, flag)
    return sorted(commonest.values())


def _section(command: Command, shared: list[Flag]) -> str:
    names = ", ".join(f"`{flag.name}`" for flag in command.flags if flag in shared)
    parts = (
        f"## {command.name}",
        f"`{command.usage}`",
        command.summary,
        _listed([flag for flag in command.flags if flag not in shared]),
        names and f"Shared: {names}",
    )
    return "\n\n".join(filter(None, parts))


def _listed(flags: list[Flag]) -> str:
    return "\n".join(flag.line for flag in flags)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
