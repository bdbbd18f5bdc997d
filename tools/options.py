"""Flags that several commands share, so that each means the same everywhere."""

import argparse
import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..configs.options import DEFAULT_MODEL, MODEL_HELP, FinetuneOptions, declared
from ..errors import InputError, as_flag, refuse_unused

if TYPE_CHECKING:
    from ..input_pipeline.storage.paths import PathLike
    from ..input_pipeline.tables.rows import ReadOptions
    from ..input_pipeline.tables.table import Table

OUT_HELP = "a new folder, or one of this command's, to resume"
TABLE_HELP = "a table such as .csv or .xlsx, a .txt of posts, or a network's export"
LINES_HELP = "print lines of JSON"
CHOICES_HELP = "a line for each class, for the sheet's drop-down"

READ_OPTIONS = ("text_column", "encoding", "sheet")
LABEL_OPTIONS = ("label_column", "blanks", "pair_column", "split_column")
CODER_OPTIONS = (
    "label_column",
    "blanks",
    "coder_columns",
    "coder_id_column",
    "vote_columns",
    "rating",
)


def add_options(parser: argparse.ArgumentParser, *names: str, **defaults: Any) -> None:
    """The flags that `finetune` declares. A keyword gives one of them another default."""
    for name in (*names, *defaults):
        option = declared(FinetuneOptions)[name]
        default = defaults.get(name, getattr(FinetuneOptions, name))
        settings: dict[str, Any]
        if option.kind is bool:
            action = argparse.BooleanOptionalAction if default is None else "store_true"
            settings = {"action": action}
        else:
            parse = _between(*option.bounds, kind=option.kind) if option.bounds else option.kind
            settings = {"metavar": option.metavar, "choices": option.choices, "type": parse}
        is_shown = default not in (None, "", ()) and option.kind in (str, int)
        help_text = f"{option.help} (default: {default})" if is_shown else option.help
        parser.add_argument(
            as_flag(name), default=default, help=help_text, **settings | (option.argparse or {})
        )


def refuse_unused_flags(arguments: argparse.Namespace, unused: Mapping[str, str]) -> None:
    """Of flags whose defaults are None, false or empty."""
    refuse_unused((name for name in unused if vars(arguments)[name]), unused, as_flag)


def add_posts(parser: argparse.ArgumentParser, how_many: str = "+") -> None:
    help_text = f"files, folders or globs; each file is {TABLE_HELP}"
    parser.add_argument("posts", nargs=how_many, metavar="POSTS", help=help_text)


def add_grouping(parser: argparse.ArgumentParser, use: str) -> None:
    help_text = f"{use} one or two columns, or folder, file, day, week or month"
    parser.add_argument("--by", metavar="C[,C]", help=help_text)
    help_text = "the period for a column of dates (default: by their span)"
    parser.add_argument("--per", choices=("day", "week", "month"), help=help_text)
    help_text = "whether 01/02/2024 is the first of February (default: detected)"
    parser.add_argument("--day-first", action=argparse.BooleanOptionalAction, help=help_text)


def add_config(parser: argparse.ArgumentParser) -> None:
    help_text = "a name or a .py file; set any key with --config.KEY=VALUE"
    parser.add_argument("--config", required=True, metavar="CONFIG[:VARIANT]", help=help_text)
    parser.set_defaults(overrides=())


def overrides(words: Sequence[str]) -> dict[str, str]:
    """The keys that `--config.KEY=VALUE` sets, from the words that argparse did not know."""
    values, remaining = {}, iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if not flag.startswith("--config."):
            raise InputError(f"unrecognised argument {word}; set a key with --config.KEY=VALUE")
        value = value if equals else next(remaining, "--")
        if value.startswith("--"):
            raise InputError(f"{flag} has no value; write {flag}=VALUE")
        values[flag.removeprefix("--config.")] = value
    return values


def place(text: str) -> "PathLike":
    """The type of an argument that may be in a bucket."""
    from ..input_pipeline.storage.paths import parse_path

    try:
        return parse_path(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def local_path(text: str) -> Path:
    if "://" in text:
        raise argparse.ArgumentTypeError("give a path on this machine, and copy it afterwards")
    return Path(str(place(text)))


def add_models(parser: argparse.ArgumentParser) -> None:
    help_text = f"each is {MODEL_HELP}, and may have NAME= before it (default: {DEFAULT_MODEL})"
    parser.add_argument("--init", nargs="+", action="extend", metavar="MODEL", help=help_text)


def add_data(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    help_text = "the folder of the datasets, each in a folder of its own"
    parser.add_argument("--data", required=required, type=place, metavar="DIR", help=help_text)


def add_tasks(parser: argparse.ArgumentParser, or_else: str = "") -> None:
    help_text = f"any that `pragmax tasks` lists{or_else} (default: all that are found)"
    parser.add_argument("--tasks", nargs="+", action="extend", metavar="TASK", help=help_text)


def add_out_folder(parser: argparse.ArgumentParser, *, local: bool = False) -> None:
    kind, help_text = (local_path, "a new folder on this machine") if local else (place, OUT_HELP)
    parser.add_argument("--out", required=True, type=kind, metavar="DIR", help=help_text)


def add_out_table(parser: argparse.ArgumentParser, default: Path | None = None) -> None:
    help_text = "a .csv, .tsv, .xlsx, .jsonl or .parquet file"
    help_text += " (default: CSV on standard output)" if default else ""
    parser.add_argument(
        "--out", type=place, default=default, required=not default, metavar="FILE", help=help_text
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --out if it exists")
    help_text = "do not put ' before CSV cells that a spreadsheet would run as formulas"
    parser.add_argument("--raw", action="store_true", help=help_text)


def check_out_table(arguments: argparse.Namespace, inputs: "Sequence[PathLike]" = ()) -> None:
    from ..input_pipeline.tables.writer import check_writable

    check_writable(out := arguments.out)
    if out.suffix.lower() not in (".csv", ".tsv"):
        refuse_unused_flags(arguments, {"raw": "a .csv or .tsv file"})
    if any(out.resolve() == path.resolve() for path in inputs or [arguments.file]):
        raise InputError(f"{out} is the input; choose another --out")
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} already exists; choose another --out, or add --overwrite")


def add_translators(parser: argparse.ArgumentParser) -> None:
    help_text = "for back-translation, two translation models (default: opus-mt, through German)"
    parser.add_argument("--translators", nargs=2, metavar=("THERE", "BACK"), help=help_text)
    help_text = "words to put before each one's input, as T5 needs"
    parser.add_argument("--prompts", nargs=2, metavar=("THERE", "BACK"), help=help_text)


def read_options(arguments: argparse.Namespace) -> "ReadOptions":
    from ..input_pipeline.tables.rows import ReadOptions

    return ReadOptions(arguments.text_column, arguments.encoding, arguments.sheet)


def open_table(arguments: argparse.Namespace) -> "Table":
    from ..input_pipeline.tables.table import Table, refuse_unused_read_options

    table = Table.open(arguments.file, read_options(arguments))
    refuse_unused_read_options(read_options(arguments), [table])
    return table


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    help_text = "take the model of a run that has not finished"
    parser.add_argument("--unfinished", action="store_true", help=help_text)


def add_deterministic(parser: argparse.ArgumentParser) -> None:
    help_text = "on a GPU, give the very same result every time, more slowly"
    parser.add_argument("--deterministic", action="store_true", help=help_text)


def add_tokenizer(parser: argparse.ArgumentParser) -> None:
    help_text = "the model whose tokenizer to use (default: %(default)s)"
    parser.add_argument("--tokenizer", default=DEFAULT_MODEL, metavar="MODEL", help=help_text)


def add_max_length(parser: argparse.ArgumentParser) -> None:
    add_number(parser, "--max-length", 64, "keep a post's last N tokens", lowest=8, highest=256)


def add_number(
    parser: "argparse.ArgumentParser | argparse._MutuallyExclusiveGroup",
    flag: str,
    default: int | None,
    help_text: str,
    lowest: int = 1,
    highest: int = 2**31 - 1,
    **settings: Any,
) -> None:
    help_text += "" if default is None else f" (default: {default})"
    parse = _between(lowest, highest)
    parser.add_argument(flag, type=parse, default=default, metavar="N", help=help_text, **settings)


def up_to(highest: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := float(text.removesuffix("%") if highest == 100 else text)) <= highest:
            raise argparse.ArgumentTypeError(f"give a number above 0, and up to {highest}")
        return value

    return number


def _between(lowest: float, highest: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        with contextlib.suppress(ValueError):
            if lowest <= (value := kind(text)) <= highest:
                return value
        wanted = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"give {wanted} from {lowest} to {highest:,}")

    return number
