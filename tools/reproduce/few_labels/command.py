"""`reproduce few-labels`: its flags."""

import argparse
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ....errors import InputError, refuse_unused, unknown_name
from ... import options
from ...report.terminal import print_table

if TYPE_CHECKING:
    from .experiment import Entrant
    from .tasks import FewLabelsTask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = "such as emotion or sentiment_es (default: all that are found)"
    parser.add_argument("--tasks", nargs="+", metavar="TASK", help=help_text)
    help_text = (
        "pragmax, tfidf, logistic, setfit, setfit_mpnet, bart_mnli (the default), and "
        "question, question_2 to question_4, or whole_model"
    )
    parser.add_argument("--systems", nargs="+", metavar="NAME", help=help_text)
    help_text = "how many a system gets; with 0, it gets the task's class file (default: 32 200)"
    parser.add_argument(
        "--labels", nargs="+", type=int, default=[32, 200], metavar="N", help=help_text
    )
    options.add_number(parser, "--draws", 3, "how many samples of each size", highest=100)
    options.add_number(parser, "--rows", 500, "how many rows of a task to score", highest=2000)
    help_text = "score the dev rows of the development tasks, as for choosing a default"
    parser.add_argument("--dev", action="store_true", help=help_text)
    help_text = "run pragmax from these models, such as adapted ones; each may have NAME= before it"
    parser.add_argument("--init", nargs="+", metavar="MODEL", help=help_text)
    help_text = "give each --init the task's class file too, and these posts to find its cues in"
    parser.add_argument("--posts", nargs="+", metavar="POSTS", help=help_text)
    help_text = "run pragmax with these unlabelled posts, as `finetune --adapt` does"
    parser.add_argument("--adapt", nargs="+", metavar="POSTS", help=help_text)
    help_text = "run the peers here, and do not take the scores that come with pragmax"
    parser.add_argument("--run-peers", action="store_true", help=help_text)


def run(arguments: argparse.Namespace, overrides: Mapping[str, Any]) -> None:
    refuse_unused(overrides, dict.fromkeys(overrides, "the papers' experiments"))
    options.refuse_unused_flags(arguments, {} if arguments.init else {"posts": "--init"})

    from ....input_pipeline.labelled.examples import DEV, TEST
    from .experiment import Experiment
    from .results import tables

    experiment = Experiment(
        data=arguments.data,
        tasks=_tasks(arguments),
        entrants=_entrants(arguments),
        sizes=sorted(set(arguments.labels)),
        draws=arguments.draws,
        split=DEV if arguments.dev else TEST,
        scored_rows=arguments.rows,
        reuses_stored=not arguments.run_peers,
    )
    for table in tables(experiment.run(arguments.out)):
        print(f"\n{table.title}")
        print_table(table.rows)


def _tasks(arguments: argparse.Namespace) -> "list[FewLabelsTask]":
    from ....input_pipeline.tasks.catalogue import require_data
    from .tasks import TASKS

    require_data(arguments.data)
    tasks = {
        name: task
        for name, task in TASKS.items()
        if (task.for_choosing if arguments.dev else task.for_reporting)
    }
    if arguments.tasks:
        return [tasks[name] for name in _named(arguments.tasks, "task", tasks)]
    if found := [task for task in tasks.values() if not task.source.lacks(arguments.data)]:
        return found
    raise InputError(
        f"none of the tasks is found in {arguments.data}; docs/comparison.md lists their folders"
    )


def _entrants(arguments: argparse.Namespace) -> "dict[str, Entrant]":
    """With --init or --adapt, the others run only if they are named."""
    from ..pragmatic.model_names import open_models
    from .experiment import OTHER_WORDINGS, Entrant, usual_entrants
    from .systems import Pragmax

    usual = usual_entrants()
    is_chosen = arguments.init or arguments.adapt
    slow = ("question", *OTHER_WORDINGS, "whole_model")
    by_default = [] if is_chosen else [name for name in usual if name not in slow]
    names = _named(arguments.systems, "system", usual) if arguments.systems else by_default
    entrants = {name: usual[name] for name in names}
    if arguments.adapt:
        entrants["pragmax+posts"] = Entrant(Pragmax({"adapt": arguments.adapt}))
    cues = {"adapt": arguments.posts, "adapt_minutes": 0} if arguments.posts else {}
    for name, model in open_models(arguments.init or []).items():
        if name in usual:
            raise InputError(f"{name} is the name of a system already; give --init another NAME=")
        entrants[f"{name}+cues" if cues else name] = Entrant(Pragmax({"init": model.name, **cues}))
    return entrants


def _named(typed: list[str], kind: str, known: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(" ".join(typed).replace(",", " ").lower().split()))
    for name in set(names) - set(known):
        raise unknown_name(kind, name, known)
    return names
