"""Don't Patronize Me! (Pérez-Almendros et al.), from its owners' files."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...errors import InputError
from ..labelled.examples import DEV, TEST, TRAIN, Example, LabelledData, RowId, fold_label
from ..labelled.splits import hold_out
from ..storage.paths import PathLike
from ..tables.rows import ReadOptions, Row, RowError
from ..tables.table import Table
from ..text.normalize import FIRST_CLEANING, normalize

log = logging.getLogger(__name__)

PCL = "pcl"
KINDS = (
    *("unbalanced_power_relations", "shallow_solution", "presupposition", "authority_voice"),
    *("metaphor", "compassion", "the_poorer_the_merrier"),
)
PCL_TASKS = {"pcl_a": (PCL,), "pcl_b": KINDS, "pcl": (PCL, *KINDS)}
SPLITS = OFFICIAL, _PAPERS = "official", "paper"

FOLDER, _PARAGRAPHS, _UNLABELLED = "dontpatronizeme", "dontpatronizeme_pcl.tsv", "task4_test.tsv"
_SPLIT_FILES = {TRAIN: "train_semeval_parids-labels.csv", TEST: "dev_semeval_parids-labels.csv"}
_FIELDS = ("id", "article", "keyword", "country", "text", "label")
SOURCE = "https://github.com/Perez-AlmendrosC/dontpatronizeme"
_SEED, _HELD_OUT = 0, 0.2
_HIGHEST_GRADE = 4


def read_pcl(
    data: PathLike, task: str, split: str, *, graded: bool = False, positives_only: bool = False
) -> LabelledData:
    """The reported rows, which the owners call dev, are its test. Its dev is a tenth of train.

    If `graded`, the loss aims at each paragraph's share of the highest grade, and not at 0 or 1.
    With `positives_only`, the other paragraphs are left out of all but its test.
    """
    examples = _official(_folder(data))
    if split == _PAPERS:
        examples = _resplit(
            sorted(examples, key=lambda example: example.line), by_kinds=task != "pcl_a"
        )
    kept = [example for example in examples if example.text or example.split == TEST]
    dropped = {"no text": len(examples) - len(kept)} if len(kept) < len(examples) else {}
    whole = hold_out(LabelledData(task, kept, True, dropped), [DEV], _SEED, near_copies=False)
    wanted = PCL_TASKS[task]

    def asked(example: Example) -> Example:
        labels = tuple(label for label in example.labels if label in wanted)
        shares = dict.fromkeys(labels, 1.0) | dict(example.soft_target or {})
        return example._replace(labels=labels, soft_target=shares if graded else None)

    used = (it for it in whole.examples if it.labels or it.split == TEST or not positives_only)
    labelled = dataclasses.replace(whole, examples=list(map(asked, used)))
    if absent := [label for label in wanted if label not in labelled.labels]:
        raise InputError(f"no paragraph in {data} is marked {absent[0]}; give the whole files")
    return labelled


def read_unlabelled(data: PathLike) -> list[Example] | None:
    """The official test paragraphs, if they are there."""
    path = _folder(data) / _UNLABELLED
    if not path.exists():
        return None
    return [
        Example(normalize(row.text("text"), FIRST_CLEANING), (), line=row.line)
        for row in _rows(path)
    ]


def _folder(data: PathLike) -> PathLike:
    folder = data / FOLDER if (data / FOLDER).exists() else data
    for name in (_PARAGRAPHS, *_SPLIT_FILES.values()):
        if not (folder / name).exists():
            raise InputError(f"{folder} lacks {name}; ask its owners, at {SOURCE}")
    return folder


def _rows(path: PathLike) -> list[Row]:
    """Without the disclaimer that stands above them, or a header."""
    rows = Table.open(path, ReadOptions("text", fields=_FIELDS)).rows()
    below = itertools.dropwhile(lambda row: not re.fullmatch(r"(t_)?\d+", _cell(row, "id")), rows)
    if not (paragraphs := _filled(below)):
        raise InputError(f"{path} has no numbered paragraphs; save it with tabs, as it came")
    return paragraphs


def _filled(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not row.is_blank]


def _cell(row: Row, column: str | None) -> str:
    """A data frame may have written 12 as 12.0."""
    return fold_label(row.text(column).strip())


def _official(folder: PathLike) -> list[Example]:
    """In the order of the split's files."""
    paragraphs = {_cell(row, "id"): row for row in _rows(folder / _PARAGRAPHS)}
    examples = []
    for split, name in _SPLIT_FILES.items():
        table = Table.open(folder / name, ReadOptions("par_id"))
        column = table.find(("label",))
        for row in _filled(table.rows()):
            paragraph = paragraphs.pop(number := _cell(row, table.text_column), None)
            marks = re.findall(r"\d+", row.text(column))
            if paragraph is None:
                reason = f"paragraph {number[:20]!r} is listed twice, or is not in {_PARAGRAPHS}"
                raise RowError(row.line, reason).refusal(table.path)
            if len(marks) != len(KINDS) or not set(marks) <= {"0", "1"}:
                reason = "its label is not seven marks of 0 or 1"
                raise RowError(row.line, reason).refusal(table.path)
            if (grade := _cell(paragraph, "label")) not in list("01234"):
                fault = RowError(paragraph.line, "its label is not 0 to 4")
                raise fault.refusal(folder / _PARAGRAPHS)
            labels = itertools.compress((PCL, *KINDS), [int(grade) >= 2, *map(int, marks)])
            text = normalize(paragraph.text("text"), FIRST_CLEANING)
            examples.append(
                Example(
                    text,
                    tuple(labels),
                    split=split,
                    line=paragraph.line,
                    id=RowId(row=len(examples)),
                    soft_target={PCL: int(grade) / _HIGHEST_GRADE},
                )
            )
    if paragraphs:
        log.warning("%s: %d paragraphs are in neither split, and left out", folder, len(paragraphs))
    return examples


def _resplit(examples: Sequence[Example], *, by_kinds: bool) -> list[Example]:
    """80 to 20, stratified as in the paper: plainly for task A, and iteratively for B."""
    from iterstrat.ml_stratifiers import MultilabelStratifiedShuffleSplit
    from sklearn.model_selection import StratifiedShuffleSplit

    marks = np.array([[name in example.labels for name in (PCL, *KINDS)] for example in examples])
    splitter: Any = MultilabelStratifiedShuffleSplit if by_kinds else StratifiedShuffleSplit
    splits = splitter(n_splits=1, test_size=_HELD_OUT, random_state=_SEED)
    _, held_out = next(splits.split(marks, marks[:, 1:] if by_kinds else marks[:, 0]))
    places = dict.fromkeys(held_out.tolist(), TEST)
    return [example._replace(split=places.get(row, TRAIN)) for row, example in enumerate(examples)]
