"""Measure how models lay posts out, draw that by t-SNE, and find test posts in a corpus.

example:
  pragmax analyze --data data --out analysis --init FacebookAI/roberta-base runs/prags2 \\
      --corpus corpus
"""

import argparse
import statistics
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from .. import options
from ..terminal import print_table

if TYPE_CHECKING:
    import numpy as np

    from ...input_pipeline.labelled.examples import Example, Labelled
    from ...train.inference import Runner

_MAPPED_TASK, _LENGTH = "emotion", 60  # as in the paper
_FEWEST_POSTS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data(parser)
    options.add_out_folder(parser, local=True)
    options.add_models(parser)
    options.add_tasks(parser)
    about = "count the test posts that this corpus holds; without --init, do only that"
    parser.add_argument("--corpus", type=options.place, metavar="DIR", help=about)
    options.add_precision(parser, "float32")
    options.add_seed(parser)


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.corpus.overlap import count_overlap
    from ...input_pipeline.files.outputs import new_folder, require_unused, write_json
    from ...input_pipeline.labelled.examples import TEST
    from ...input_pipeline.tasks.catalogue import choose_tasks

    require_unused(arguments.out)
    chosen = choose_tasks(arguments.data, arguments.tasks, zero_shot=False)
    tasks = [task.read(arguments.data) for task in chosen]
    analysis: dict[str, Any] = {}
    if arguments.corpus:
        tests = {it.name: [it.examples[row].text for row in it.rows_in(TEST)] for it in tasks}
        analysis["overlap"] = {
            name: {"test_posts": len(tests[name]), "in_corpus": count}
            for name, count in count_overlap(arguments.corpus, tests).items()
        }
        rows = [(name, *counts.values()) for name, counts in analysis["overlap"].items()]
        print_table([("", "test posts", "in the corpus"), *rows])
    with new_folder(arguments.out) as out:
        if arguments.init or not arguments.corpus:
            analysis |= _lay_out(tasks, arguments, out / "t-sne.png")
        write_json(out / "analysis.json", analysis)


def _lay_out(tasks: list["Labelled"], arguments: argparse.Namespace, path: Any) -> dict[str, Any]:
    import numpy as np

    from ...input_pipeline.labelled.examples import DEV, TEST
    from ...train.benchmark import geometry
    from ...train.benchmark.contenders import open_models
    from ...train.inference import Runner
    from ..experiments.pictures import draw_maps

    # The paper leaves out the tasks with a topic, whose posts would cluster by that.
    single = {it.name: it for it in tasks if it.examples[0].pair is None}
    devs = {name: _sample(it, (DEV,), arguments.seed) for name, it in single.items()}
    devs = {name: rows for name, rows in devs.items() if len(rows) >= _FEWEST_POSTS}
    if not devs:
        raise InputError(f"no task has {_FEWEST_POSTS} dev posts and no topic; add one to --tasks")
    mapped = _MAPPED_TASK if _MAPPED_TASK in devs else next(iter(devs))
    shown = _sample(single[mapped], (DEV, TEST), arguments.seed)

    models, maps = {}, {}
    for name, folder in open_models(arguments.init or [options.DEFAULT_MODEL]).items():
        runner, by_task = Runner(folder, arguments.precision, head=False), {}
        for task, rows in devs.items():
            states, labels = _states(runner, rows), np.array([it.labels[0] for it in rows])
            by_task[task] = {
                "uniformity": geometry.uniformity(states),
                "tolerance": geometry.tolerance(states, labels),
            }
        models[name] = {
            measure: _mean([scores[measure] for scores in by_task.values()])
            for measure in ("uniformity", "tolerance")
        } | {"tasks": by_task}
        maps[name] = geometry.flat_map(_states(runner, shown), arguments.seed)
    draw_maps(maps, [example.labels[0] for example in shown], path)
    rows = [(name, it["uniformity"], it["tolerance"] or "") for name, it in models.items()]
    print_table([(f"mean of {len(devs)} tasks", "uniformity", "tolerance"), *rows])
    return {"models": models, "t_sne_task": mapped}


def _sample(labelled: "Labelled", splits: tuple[str, ...], seed: int) -> list["Example"]:
    from ...input_pipeline.order import sample
    from ...train.benchmark.geometry import MOST_POSTS

    rows = [example for example in labelled.examples if example.split in splits]
    return [rows[row] for row in sample(len(rows), MOST_POSTS, seed)]


def _states(runner: "Runner", rows: list["Example"]) -> "np.ndarray":
    from ...input_pipeline.labelled.encoding import encode_texts, note_cut

    length = min(_LENGTH, runner.folder.config.max_length)
    posts, cut = encode_texts(rows, runner.folder.tokenizer, length)
    note_cut(cut, len(rows), length)
    return runner.all(posts)


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.mean(known) if known else None
