"""Time pragmax against Hugging Face with PyTorch, in turns, on your own posts.

Run it on an idle machine. It needs PyTorch. On two cores, all five works take 20 to 40 minutes.

example:
  pragmax speed tweets/ --works finetune8 predict
"""

import argparse
import collections
import dataclasses
import heapq
import importlib.util
import json
import logging
import random
from typing import Any

from ...errors import InputError
from .. import options
from ..speed.works import MAX_LENGTH, POOL_BATCHES, WORKS, Work, Workload
from ..terminal import print_table

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_posts(parser)
    options.add_init(parser)
    about = f"any of {', '.join(WORKS)} (default: all)"
    parser.add_argument(
        "--works", nargs="+", choices=WORKS, default=list(WORKS), metavar="WORK", help=about
    )
    options.add_number(parser, "--turns", 3, "for each side", highest=100)
    options.add_number(parser, "--steps-a-turn", 2, "of training")
    options.add_number(parser, "--batch-size", None, "in place of each work's own", highest=65_536)
    options.add_number(parser, "--predicted-posts", 2000, "over all turns", highest=1_000_000)
    parser.add_argument(
        "--compile", action="store_true", help="time the peer with torch.compile too"
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON a work")
    options.add_reading(parser)
    options.add_precision(parser, "auto")
    options.add_seed(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from ...input_pipeline.files.model_names import find_model
    from ...input_pipeline.tables.raw_posts import ANY_LANGUAGE, open_tables, read_posts
    from ...input_pipeline.text.normalize import normalize
    from ...input_pipeline.text.tokenizer import Tokenizer
    from ..speed.race import race

    if not importlib.util.find_spec("torch"):
        raise InputError("the peer is PyTorch, which is not installed; run `pip install torch`")
    works = {name: _resized(WORKS[name], arguments.batch_size) for name in arguments.works}
    sizes = {name: _pool_size(work, arguments) for name, work in works.items()}
    draw = random.Random(arguments.seed)
    tables = open_tables(arguments.posts, options.reading(arguments))
    every_post = read_posts(tables, ANY_LANGUAGE, collections.Counter())
    sample = heapq.nsmallest(max(sizes.values()), every_post, key=lambda _: draw.random())
    if len(sample) < max(sizes.values()):
        raise InputError(
            f"these works need {max(sizes.values()):,} posts, not {len(sample):,}; give more"
        )
    tokenizer = Tokenizer.load(find_model(arguments.init))

    for name, work in works.items():
        log.info("timing %s", name)
        texts = sample[: sizes[name]]
        posts, _ = tokenizer.encode([normalize(text) for text in texts], MAX_LENGTH)
        labels = np.random.default_rng(arguments.seed).integers(work.labels or 1, size=len(texts))
        result = race(
            Workload(
                work=work,
                model=arguments.init,
                precision=arguments.precision,
                texts=texts,
                posts=dataclasses.replace(posts, labels=labels),
                turns=arguments.turns,
                steps_a_turn=arguments.steps_a_turn,
                compile_peer=arguments.compile,
            )
        )
        if arguments.json:
            print(json.dumps({"work": name, "batch_size": work.batch_size, **result}), flush=True)
        else:
            _print_result(work, result)


def _resized(work: Work, batch_size: int | None) -> Work:
    return work._replace(batch_size=batch_size or work.batch_size)


def _pool_size(work: Work, arguments: argparse.Namespace) -> int:
    if work.config:
        return POOL_BATCHES * work.batch_size
    return max(arguments.predicted_posts, arguments.turns * work.batch_size)


def _print_result(work: Work, result: dict[str, Any]) -> None:
    print(
        f"{work.title}, batch {work.batch_size}: {result['tokens_per_post']:.1f} tokens a post, "
        f"{result['precision']} on {result['device']}"
    )
    rows = [("", "posts/s", "our ratio", "by turn", "of XLA's matmul")]
    for way, it in result["ways"].items():
        spread = f"{min(it['ratio_by_turn']):.2f}-{max(it['ratio_by_turn']):.2f}"
        rate, share = f"{it['posts_per_second']:,.2f}", f"{it['matmul_share']:.0%}"
        rows.append((way, rate, f"{it['ratio']:.2f}×", spread, share))
    print_table(rows)
    rates = (f"{name} {rate / 1e9:,.0f}" for name, rate in result["matmul_flops"].items())
    print(f"matmul, in GFLOP/s: {', '.join(rates)}")
    for side, peak in result["peak_bytes"].items():
        compiling = result["compile_seconds"][side]
        print(f"{side}: {peak / 1e9:.2f} GB at peak, {compiling:.0f} s compiling")
    print(flush=True)
