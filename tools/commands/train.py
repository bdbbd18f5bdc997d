"""Train any recipe. Run it again, and it resumes.

configs:
  pm:CORPUS, rm:CORPUS    pragmatic or random masking on naive, naive_remove,
                          hashtag_any, hashtag_end, emoji_any or emoji_end
  sft:hashtag, sft:emoji  surrogate fine-tuning
  prags1, prags2          masking, then surrogate fine-tuning
  downstream:emotion      a classifier for TweetEval's emotion task

example:
  pragmax train --config=pm:emoji_any --config.data.path=corpus \\
      --config.batch_size=32 --workdir=runs/pm
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..terminal import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a name or a .py file; set any key with --config.KEY=VALUE"
    parser.add_argument("--config", required=True, metavar="CONFIG[:VARIANT]", help=about)
    about = "for the model, its checkpoints and its logs"
    parser.add_argument("--workdir", required=True, type=Path, metavar="DIR", help=about)
    parser.set_defaults(overrides=())


def run(arguments: argparse.Namespace) -> None:
    train(arguments.config, _overrides(arguments.overrides), arguments.workdir)


def train(config: str, overrides: Mapping[str, Any], workdir: Path) -> None:
    from ...configs.loader import load_stages

    stages = load_stages(config, overrides)

    from ...train.stages import run_stages  # only now, so that a misspelt key is refused at once

    for stage, results in run_stages(stages, workdir).items():
        print(f"{stage or workdir}: kept the model of step {results.kept_step} of {results.steps}")
        scored = {"dev before": results.dev_before, "dev": results.dev, "test": results.test}
        if results.dev:
            rows = [(name, *scores.values()) for name, scores in scored.items() if scores]
            print_table([("", *results.dev), *rows])


def _overrides(words: Sequence[str]) -> dict[str, str]:
    overrides, remaining = {}, iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if not flag.startswith("--config."):
            raise InputError(f"unrecognised argument {word}; set a key with --config.KEY=VALUE")
        value = value if equals else next(remaining, "--")
        if value.startswith("--"):
            raise InputError(f"{flag} has no value; write {flag}=VALUE")
        overrides[flag.removeprefix("--config.")] = value
    return overrides
