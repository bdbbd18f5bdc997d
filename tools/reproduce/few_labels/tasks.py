"""The tasks of the comparison, the rows that a system learns from, and those it is scored on."""

import csv
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....errors import InputError
from ....input_pipeline.labelled.examples import DEV, TEST, TRAIN
from ....input_pipeline.storage.paths import PathLike
from ....input_pipeline.tasks.catalogue import TASKS as PUBLISHED
from ....input_pipeline.tasks.layouts import Lines, Tables
from ....input_pipeline.tasks.task import Task
from ....input_pipeline.text.cues import Kind, closing_cues, find_cues, remove_cues

_LEAST_OF_A_CLASS = 2
_SCORED_SEED = 0


@dataclasses.dataclass(frozen=True)
class FewLabelsTask:
    name: str
    source: Task
    class_file: str
    for_choosing: bool = False  # a development task, on whose dev rows the defaults were chosen
    for_reporting: bool = True
    english: bool = True
    bare: bool = False  # without the hashtags that close its posts

    @property
    def classes(self) -> Path:
        return Path(__file__).with_name("classes") / f"{self.class_file}.txt"

    @property
    def questions(self) -> list[str]:
        """The one that is reported, and then other wordings. All were written before any score."""
        with Path(__file__).with_name("questions.csv").open(encoding="utf-8", newline="") as file:
            return [question for name, question in csv.reader(file) if name == self.class_file]


def _published(name: str) -> Task:
    """With the hashtags by which it was collected, as its owners give it."""
    return dataclasses.replace(PUBLISHED[name], hashtags=())


def _xlmt(language: str) -> Task:
    labels, layout = PUBLISHED["sentiment"].labels, Lines(f"xlmt_sentiment/{language}")
    return Task(f"xlmt_{language}", "https://github.com/cardiffnlp/xlm-t", labels, (layout,))


_EMOEVENT = Task(
    "emoevent_es",
    PUBLISHED["emoevent_es"].source,
    ("anger", "disgust", "fear", "joy", "others", "sadness", "surprise"),
    (
        Tables(
            "emoevent_es",
            {"train.tsv": TRAIN, "dev.tsv": DEV, "test.tsv": TEST},
            "tweet",
            "emotion",
        ),
    ),
)
_SARCASM = Task(
    "isarcasmeval_en",
    PUBLISHED["isarcasmeval_ar"].source,
    ("not_sarcastic|0", "sarcastic|1"),
    (
        Tables(
            "isarcasmeval_ar",
            {"train/train.En.csv": TRAIN, "test/task_A_En_test.csv": TEST},
            None,
            "sarcastic",
        ),
    ),
)
_STANCE = dataclasses.replace(
    _published("tweeteval_stance"),
    layouts=(Lines("tweeteval/datasets/stance", {"feminist": None}),),
)
_EMOTION, _IRONY = _published("tweeteval_emotion"), _published("tweeteval_irony")

TASKS = {
    task.name: task
    for task in (
        FewLabelsTask("emotion", _EMOTION, "emotion", for_choosing=True),
        FewLabelsTask("irony", _IRONY, "irony", for_choosing=True),
        FewLabelsTask(
            "offensive", _published("tweeteval_offensive"), "offensive", for_choosing=True
        ),
        FewLabelsTask("sentiment", _published("sentiment"), "sentiment", for_choosing=True),
        FewLabelsTask(
            "emoevent_es",
            _EMOEVENT,
            "emoevent_es",
            for_choosing=True,
            for_reporting=False,
            english=False,
        ),
        FewLabelsTask("humor", _published("humor_meaney"), "humor"),
        FewLabelsTask("sarcasm", _SARCASM, "sarcasm"),
        FewLabelsTask("hate", _published("hate_davidson"), "hate"),
        FewLabelsTask("stance", _STANCE, "stance"),
        FewLabelsTask("sentiment_es", _xlmt("spanish"), "sentiment", english=False),
        FewLabelsTask("sentiment_ar", _xlmt("arabic"), "sentiment", english=False),
        FewLabelsTask("emotion_bare", _EMOTION, "emotion", for_choosing=True, bare=True),
        FewLabelsTask("irony_bare", _IRONY, "irony", for_choosing=True, bare=True),
    )
}


class Rows(NamedTuple):
    texts: list[str]
    labels: list[str]

    def take(self, rows: Sequence[int] | np.ndarray) -> "Rows":
        return Rows(*([values[row] for row in rows] for values in self))


def read_rows(task: FewLabelsTask, data: PathLike, split: str, most: int) -> tuple[Rows, Rows]:
    """The pool to draw from, and a seeded sample of the split. No post is in both."""
    labelled = task.source.read(data)
    texts = [example.text for example in labelled.examples]
    labels = [example.labels[0] for example in labelled.examples]
    rows = Rows([_bare(text) for text in texts] if task.bare else texts, labels)
    held_out = labelled.rows_in(split)
    scored = np.sort(np.random.default_rng(_SCORED_SEED).permutation(held_out)[:most])
    train = np.array(labelled.rows_in(TRAIN))
    pool = train[~np.isin(labelled.hashes[train], labelled.hashes[held_out])]
    return rows.take(pool), rows.take(scored)


def draw_rows(pool: Rows, size: int, draw: int) -> Rows:
    """A seeded random sample, with at least two rows of each class."""
    if not size:
        return Rows([], [])
    order = np.random.default_rng([size, draw]).permutation(len(pool.labels))
    labels = np.array(pool.labels)
    needed = np.concatenate(
        [order[labels[order] == label][:_LEAST_OF_A_CLASS] for label in np.unique(labels)]
    )
    if not len(needed) <= size <= len(order):
        raise InputError(
            f"cannot draw {size:,} labels; give 0, or from {len(needed)} to {len(order):,}"
        )
    others = order[~np.isin(order, needed)][: size - len(needed)]
    return pool.take(order[np.isin(order, np.concatenate([needed, others]))])


def _bare(text: str) -> str:
    """A post of hashtags alone keeps them."""
    cues = closing_cues(text, find_cues(text))
    return remove_cues(text, (cue for cue in cues if cue.kind is Kind.HASHTAG)) or text
