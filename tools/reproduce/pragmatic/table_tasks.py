"""A user's own table, as a task of the benchmark."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ....configs.loader import load_settings
from ....configs.options import TABLE_KEYS, TableOptions
from ....errors import InputError
from ....input_pipeline.labelled.examples import DEV, TEST, LabelledData
from ....input_pipeline.labelled.splits import hold_out
from ....input_pipeline.storage.paths import PathLike, parse_path
from ....input_pipeline.tasks.catalogue import TASKS, choose_tasks
from ....input_pipeline.tasks.task import SPLIT_SEED, Task
from ....train.config import TrainConfig
from ....train.datasets import labelled_table


@dataclasses.dataclass(frozen=True, eq=False)
class TableTask(Task):
    """Its name ends as its file's does, so that it is never that of a published task."""

    labelled: LabelledData | None = None  # None for a task that is only reported

    @classmethod
    def open(cls, path: PathLike, options: TableOptions) -> Self:
        labelled = labelled_table(path, options).without_augmented()
        labelled.require_learnable()
        if labelled.multi_label:
            raise InputError(f"{path} has several labels a post; give a table with one")
        labels, numbers = labelled.labels, labelled.label_ids(labelled.labels)
        spelt_alike = [
            example._replace(labels=(labels[label],))
            for example, (label,) in zip(labelled.examples, numbers, strict=True)
        ]
        labelled = dataclasses.replace(labelled, examples=spelt_alike)
        labelled = hold_out(labelled, (DEV, TEST), SPLIT_SEED)
        if not (labelled.rows_in(DEV) and labelled.rows_in(TEST)):
            raise InputError(f"{path} is too small to hold out dev and test rows; label more posts")
        name = re.sub(r"[^\w.+]+", "-", path.name).lstrip("-.+")[-100:]
        return cls(name, str(path), labels, (), labelled=labelled)

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.labels

    def read(self, data: PathLike) -> LabelledData:
        assert self.labelled
        return self.labelled


def open_tasks(
    data: PathLike | None, typed: Sequence[str], overrides: Mapping[str, Any], *, zero_shot: bool
) -> list[Task]:
    """A word with a dot in it is a file, and any other names a published task."""
    files = list(dict.fromkeys(word for word in typed if "." in word))
    names, published = [word for word in typed if word not in files], []
    if files and zero_shot:
        raise InputError(f"zero-shot takes no table of your own; use `evaluate` on {files[0]}")
    if names or not files:
        if data is None:
            raise InputError("give --data for the published tasks, or a table's path to --tasks")
        published = choose_tasks(data, names, zero_shot=zero_shot)
    if not files:
        return published
    typed_keys = {key: overrides[key] for key in TABLE_KEYS.values() if key in overrides}
    settings = load_settings("downstream:table", {"data.path": files[0], **typed_keys})
    options = TrainConfig.from_settings(settings).table
    tables = [TableTask.open(parse_path(file), options) for file in files]
    if len({table.name for table in tables}) < len(tables):
        raise InputError("two of the tables have the same name; rename one")
    return [*published, *tables]


def task_named(name: str, labels: Iterable[str]) -> Task:
    """For finished runs, whose table may be gone."""
    return TASKS.get(name) or TableTask(name, "", tuple(sorted({*labels} - {""})), ())
