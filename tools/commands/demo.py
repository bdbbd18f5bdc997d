"""Run the whole chain on a small built-in sample, in a few minutes.

The sample is synthetic and model-labelled, so its scores prove nothing.

example:
  pragmax demo --out pragmax-demo
"""

import argparse
import csv
import importlib.resources
import json
import shlex
import tempfile
from pathlib import Path
from types import ModuleType

from .. import options
from ..terminal import coloured
from . import evaluate, export, finetune, inspect, predict, prepare, train

_MODEL = "distilbert/distilroberta-base"
_CAVEAT = "The sample is synthetic and model-labelled. Its scores prove nothing about the method."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a new folder in which to keep everything (default: keep nothing)"
    parser.add_argument("--out", type=Path, metavar="DIR", help=about)
    options.add_init(parser, _MODEL)


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.files.model_names import find_model
    from ...input_pipeline.files.outputs import require_unused

    if arguments.out:
        require_unused(arguments.out)
    find_model(arguments.init)  # a failed download should leave nothing behind
    print(_CAVEAT)
    if arguments.out:
        _chain(arguments.out, arguments.init)
    else:
        with tempfile.TemporaryDirectory(prefix="pragmax-demo-") as folder:
            _chain(Path(folder), arguments.init)
    where = (
        f"Everything is in {arguments.out}."
        if arguments.out
        else "Add --out DIR to keep the models."
    )
    print(f"\n{_CAVEAT} {where}")


def _chain(folder: Path, model: str) -> None:
    from ...train.saved.workdir import drop_checkpoints

    _write_sample(folder)
    corpus, prags2, classifier = folder / "corpus", folder / "prags2", folder / "classifier"
    small = {
        "init_from": model,
        "data.path": corpus,
        "batch_size": 16,
        "steps": 12,
        "sft.learning_rate": 5e-5,
    }

    _run(
        "Prepare the corpora",
        prepare,
        folder / "posts.txt",
        "--out",
        corpus,
        "--tokenizer",
        model,
        "--min-label-count",
        5,
    )
    _run("See pragmatic masking", inspect, folder / "shown.txt", "--tokenizer", model)
    _run(
        "Train PragS2: mask emoji, then predict hashtags",
        *(train, "--config=prags2", f"--workdir={prags2}"),
        *(f"--config.{key}={value}" for key, value in small.items()),
    )
    for stage in (prags2 / "pm", prags2):
        drop_checkpoints(stage)
    _run(
        "Fine-tune a classifier",
        *(finetune, folder / "labelled.csv", "--init", prags2, "--out", classifier),
        *("--epochs", 4, "--learning-rate", 1e-4),
    )
    _run("Score it on other posts", evaluate, classifier, folder / "test.csv")
    _run("Predict", predict, classifier, folder / "test.csv", "--out", folder / "predictions.csv")
    with (folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
        for row in list(csv.DictReader(file))[::3]:
            print(
                f"{row['prediction']:8} {float(row['p_' + row['prediction']]):.2f}  {row['text']}"
            )
    _run("Hand it to PyTorch", export, classifier, "--out", folder / "exported")


def _run(title: str, command: ModuleType, *words: object) -> None:
    """Shows a command as the user would type it, and runs it."""
    argv = [command.__name__.rpartition(".")[2], *map(str, words)]
    print(f"\n{coloured(title, '1', '== {} ==')}\n$ pragmax {shlex.join(argv)}", flush=True)
    parser = argparse.ArgumentParser(allow_abbrev=False)
    command.add_arguments(parser)
    arguments, arguments.overrides = parser.parse_known_args(argv[1:])
    command.run(arguments)


def _write_sample(folder: Path) -> None:
    """Unlabelled posts are the training sentences with each cue of their emotion in turn."""
    from ...input_pipeline.files.outputs import write_text
    from ...input_pipeline.files.table_writer import write_table

    source = importlib.resources.files("pragmax.tools") / "demo_sample.json"
    sample = json.loads(source.read_text(encoding="utf-8"))
    emotions = sample["emotions"]
    posts = (
        f"{text} {cue}\n"
        for one in emotions.values()
        for text in one["train"]
        for cue in one["cues"]
    )
    write_text(folder / "posts.txt", "".join(posts))
    write_text(folder / "shown.txt", "\n".join(sample["shown"]) + "\n")
    for name, split in (("labelled.csv", "train"), ("test.csv", "test")):
        rows = (
            {"text": text, "label": label} for label, one in emotions.items() for text in one[split]
        )
        write_table(folder / name, ("text", "label"), rows)
