"""Runs each system on each draw, unless its score is known already."""

import dataclasses
import functools
import importlib.util
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sklearn.metrics import f1_score

from ....configs.options import DEFAULT_MODEL
from ....errors import InputError
from ....input_pipeline.storage.locks import locked
from ....input_pipeline.storage.manifests import fingerprint_of
from ....input_pipeline.storage.paths import PathLike
from ..manifest import ExperimentManifest
from . import peers, systems
from .results import Result, read_results, write_report
from .tasks import FewLabelsTask, draw_rows, read_rows

log = logging.getLogger(__name__)

STORED_PEERS = Path(__file__).with_name("peers.csv")
OTHER_WORDINGS = ("question_2", "question_3", "question_4")
_CAPPED_STEPS = 50
_WHOLE_MODEL = {"init": DEFAULT_MODEL, "batch_size": 16, "full": True}  # the default of release 0.1


class Entrant(NamedTuple):
    system: systems.System
    package: str | None = None  # that only this system needs
    with_labels: bool = True
    without_labels: bool = True
    english_only: bool = False

    def enters(self, task: FewLabelsTask, labels: int) -> bool:
        takes_size = self.with_labels if labels else self.without_labels
        return takes_size and (task.english or not self.english_only)


def usual_entrants() -> dict[str, Entrant]:
    return {
        "pragmax": Entrant(systems.Pragmax()),
        **{
            name: Entrant(systems.Pragmax(wording=wording), english_only=True)
            for wording, name in enumerate(("question", *OTHER_WORDINGS))
        },
        "tfidf": Entrant(systems.tfidf, without_labels=False),
        "logistic": Entrant(peers.logistic, "sentence_transformers", without_labels=False),
        "setfit": Entrant(peers.SetFit(peers.MINILM), "setfit"),
        "setfit_mpnet": Entrant(
            peers.SetFit(peers.MPNET, _CAPPED_STEPS), "setfit", english_only=True
        ),
        "bart_mnli": Entrant(peers.entailment, "torch", with_labels=False, english_only=True),
        "whole_model": Entrant(systems.Pragmax(_WHOLE_MODEL), without_labels=False),
    }


@dataclasses.dataclass(frozen=True)
class Experiment:
    data: PathLike
    tasks: Sequence[FewLabelsTask]
    entrants: Mapping[str, Entrant]
    sizes: Sequence[int]
    draws: int
    split: str
    scored_rows: int
    reuses_stored: bool

    def run(self, out: PathLike) -> list[Result]:
        """A draw at a time, so that a run that is stopped early has covered every task."""
        rows_of = functools.cache(
            lambda task: read_rows(task, self.data, self.split, self.scored_rows)
        )
        for task, size in itertools.product(self.tasks, self.sizes):
            draw_rows(rows_of(task)[0], size, 0)  # any fault is found before the hours of work
        keys = {"the split": self.split, "--rows": self.scored_rows}
        with locked(out):
            ExperimentManifest("few-labels", False, keys).check_resume(out)
            results = {result.key: result for result in read_results(out / "results.csv")}
            stored = {
                (result.key, result.rows): result
                for result in read_results(STORED_PEERS)
                if self.reuses_stored
            }
            cells = itertools.product(
                range(self.draws), self.sizes, self.tasks, self.entrants.items()
            )
            for draw, size, task, (name, entrant) in cells:
                if not entrant.enters(task, size) or (draw and not size):
                    continue
                pool, scored = rows_of(task)
                train, key = draw_rows(pool, size, draw), (task.name, name, size, draw)
                rows = fingerprint_of([train, scored])
                if key in results:
                    if results[key].rows != rows:
                        raise InputError(
                            f"{out} was scored on other rows of {task.name}; "
                            "choose a new folder, or restore those files"
                        )
                    continue
                if (key, rows) in stored:
                    results[key] = stored[key, rows]._replace(stored=True)
                elif _is_installed(name, entrant.package):
                    answers = entrant.system(task, train, scored.texts, draw)
                    macro_f1 = float(f1_score(scored.labels, answers.labels, average="macro"))
                    results[key] = Result(*key, round(macro_f1, 4), round(answers.seconds, 1), rows)
                    log.info("%s, %s, %d labels, draw %d: %.3f in %.0f s", *results[key][:6])
                write_report(out, list(results.values()), picture=False)
            write_report(out, list(results.values()), picture=True)
        return list(results.values())


@functools.cache
def _is_installed(system: str, package: str | None) -> bool:
    if package and not importlib.util.find_spec(package):
        log.warning(
            "%s is left out where no score is stored; `pip install '.[peers]'` adds it", system
        )
        return False
    return True
