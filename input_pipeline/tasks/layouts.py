"""The ways in which owners lay a task's files out. Each gives raw records through `Table`."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple, Protocol

from ...errors import InputError
from ..labelled.examples import DEV, SPLIT_NAMES, TEST, TRAIN, fold_label
from ..storage.paths import PathLike, children
from ..tables.rows import LABEL_COLUMNS, TEXT_COLUMNS, ReadOptions, Row, fold_header
from ..tables.streams import DELIMITED, suffix_of
from ..tables.table import SUFFIXES, Table

_ESCAPE = re.compile(r"\\u(00[2-9a-fA-F][0-9a-fA-F]|20[0-9a-fA-F]{2})")  # Latin-1 and punctuation
_ID_LINE = re.compile(r"\W*\d{6,}[^ ]*")  # a tweet id, and at most some labels
_ID_COLUMNS = ("id", "id_str", "tweet_id", "tweetid")
_GONE = "Not Available"  # what download scripts write for a deleted post


class Record(NamedTuple):
    split: str
    text: str
    label: str
    topic: str | None
    path: PathLike  # where the label stands
    line: int


class Layout(Protocol):
    @property
    def folder(self) -> str:
        """Below the folder of all data."""
        ...

    def lacks(self, folder: PathLike) -> str | None:
        """The first file that is not there."""
        ...

    def records(self, folder: PathLike) -> Iterator[Record]: ...


def locate(layout: Layout, data: PathLike) -> PathLike:
    """`data` is the folder of all data, or any folder on the way down to the task's own."""
    parts = PurePosixPath(layout.folder).parts
    depths = (n for n in range(len(parts), 0, -1) if data.name == parts[n - 1])
    return data.joinpath(*parts[0 if (data / parts[0]).exists() else next(depths, 0) :])


@dataclasses.dataclass(frozen=True)
class Tables:
    folder: str
    files: Mapping[str, str]  # each pattern's split
    text: str | None = "text"  # None if the files name it differently
    label: str = "label"
    topic: str | None = None  # a column, or else
    topic_by_folder: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fields: tuple[str, ...] = ()  # the columns, of files whose header is absent or varies
    header_lines: int = 0  # to pass over, with `fields`
    encoding: str | None = None
    test_labels: str | None = None  # a file of ids and labels, where the test file has only ids
    escaped: bool = False  # a comma may be written as a Python escape
    unquoted: bool = False  # with `fields` between tabs: every quote is part of a post

    def lacks(self, folder: PathLike) -> str | None:
        wanted = (*self.files, *filter(None, [self.test_labels]))
        return next((name for name in wanted if not any(folder.glob(name))), None)

    def records(self, folder: PathLike) -> Iterator[Record]:
        seen = set()  # owners repeat a post from one year's file to the next
        for pattern, split in self.files.items():
            for path in _visible(folder.glob(pattern)):
                found = list(self._records_of(folder, path, split))
                _require_posts(path, (record for _, record in found), self.fields)
                for post, record in found:
                    if not post or (split, post) not in seen:
                        yield record
                    seen.add((split, post))

    def _records_of(
        self, folder: PathLike, path: PathLike, split: str
    ) -> Iterator[tuple[str, Record]]:
        table = Table.open(path, ReadOptions(self.text, self.encoding, fields=self.fields))
        answers = self._answers(folder) if split == TEST else None
        column = None if answers else table.require((self.label,), "label")
        ids = table.find(("id",))
        for row in self._unquoted_rows(path) if self.unquoted else table.rows():
            if row.line <= self.header_lines or row.is_blank:
                continue
            text, post = row.text(table.text_column), fold_label(row.text(ids).strip())
            if answers and post not in answers:
                raise InputError(
                    f"{folder / str(self.test_labels)} has no label for the id {post[:30]!r} of "
                    f"{path.name}; give both files as published, with commas between id and label"
                )
            if self.escaped:
                text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
            label = answers[post] if answers else row.text(column)
            topic = row.text(self.topic) or self.topic_by_folder.get(path.parent.name)
            yield post, Record(split, text, label, topic, path, row.line)

    def _unquoted_rows(self, path: PathLike) -> Iterator[Row]:
        for number, line in enumerate(_lines(path, self.encoding), start=1):
            yield Row(number, dict(zip(self.fields, line.split("\t"), strict=False)))

    def _answers(self, folder: PathLike) -> dict[str, str] | None:
        if not self.test_labels:
            return None
        table = Table.open(folder / self.test_labels, ReadOptions("label", fields=("id", "label")))
        return {fold_label(row.text("id").strip()): row.text("label") for row in table.rows()}


@dataclasses.dataclass(frozen=True)
class Lines:
    """TweetEval's: a file of texts beside a file of labels, in a subfolder for each topic."""

    folder: str
    topics: Mapping[str, str | None] = dataclasses.field(default_factory=lambda: {"": None})
    dev: str = DEV  # the split that its `val` files join

    def lacks(self, folder: PathLike) -> str | None:
        names = (
            f"{stem}_{kind}.txt" for stem, _, _ in self._stems() for kind in ("text", "labels")
        )
        return next((name for name in names if not (folder / name).exists()), None)

    def records(self, folder: PathLike) -> Iterator[Record]:
        for stem, split, topic in self._stems():
            path = folder / f"{stem}_labels.txt"
            texts, labels = _lines(folder / f"{stem}_text.txt"), _lines(path)
            if len(texts) != len(labels):
                raise InputError(f"{path} does not match its texts; fetch both files again")
            for line, (text, label) in enumerate(zip(texts, labels, strict=True), start=1):
                yield Record(split, text, label, topic, path, line)

    def _stems(self) -> list[tuple[str, str, str | None]]:
        return [
            (str(PurePosixPath(subfolder, stem)), split, topic)
            for stem, split in (("train", TRAIN), ("val", self.dev), ("test", TEST))
            for subfolder, topic in self.topics.items()
        ]


@dataclasses.dataclass(frozen=True)
class Plain:
    """The user's own copy: tables of text and label, each split by its name, or else by us.

    If no table has labels, its posts are joined by id with the owners' `id_files`.
    """

    folder: str
    # Each pattern's label, or None if each id has its own beside it.
    id_files: Mapping[str, str | None] = dataclasses.field(default_factory=dict)

    def lacks(self, folder: PathLike) -> str | None:
        if _tables_in(folder):
            return None
        if self.id_files and not self._lacking_ids(folder):
            return "the posts (fetch them by id, and add a table with the columns id and text)"
        return "a table with the columns text and label"

    def records(self, folder: PathLike) -> Iterator[Record]:
        tables = [Table.open(path) for path in _tables_in(folder)]
        if self.id_files and not any(table.find(LABEL_COLUMNS) for table in tables):
            yield from self._joined(folder, tables)
            return
        for table in tables:
            path = table.path
            named = set(map(SPLIT_NAMES.get, re.findall("[a-z]+", path.name.lower())))
            split = TEST if TEST in named else DEV if DEV in named else TRAIN
            column = table.require(LABEL_COLUMNS, "label")
            records = [
                Record(split, row.text(table.text_column), row.text(column), None, path, row.line)
                for row in table.rows()
                if not row.is_blank
            ]
            _require_posts(path, records)
            yield from records

    def _lacking_ids(self, folder: PathLike) -> str | None:
        return next((name for name in self.id_files if not any(folder.glob(name))), None)

    def _joined(self, folder: PathLike, tables: Sequence[Table]) -> Iterable[Record]:
        """In the owners' order, so that the splits do not depend on the order of fetching."""
        if lacking := self._lacking_ids(folder):
            raise InputError(
                f"{folder} has no labels; add the owners' {lacking.removeprefix('**/')}, "
                "or give the posts a column named label"
            )
        texts = {post: text for table in tables for post, text in _fetched(table)}
        records: dict[str, Record] = {}
        for pattern, label in self.id_files.items():
            for path in _visible(folder.glob(pattern)):
                for row in Table.open(path, ReadOptions("id", fields=("id", "label"))).rows():
                    if post := row.text("id").strip():
                        found = texts.get(post, ""), label or row.text("label")
                        records.setdefault(post, Record(TRAIN, *found, None, path, row.line))
        if texts.keys().isdisjoint(records):
            raise InputError(
                f"no post in {folder} has one of the owners' ids; "
                "save the ids as text, since a spreadsheet rounds long numbers"
            )
        return records.values()


def _fetched(table: Table) -> Iterator[tuple[str, str]]:
    if not (ids := table.find(_ID_COLUMNS)):
        raise InputError(f"{table.path} has no ids or labels; give it the columns id and text")
    for row in table.rows():
        if (text := row.text(table.text_column)).strip() not in ("", _GONE):
            yield row.text(ids).strip(), text


def _require_posts(path: PathLike, records: Iterable[Record], fields: Sequence[str] = ()) -> None:
    """Or a misread test file would give way, unseen, to a tenth of the training rows."""
    if not any(re.search(r"[^\d\s]", record.text) for record in records):
        remedy = f"save it with tabs between {', '.join(fields)}" if fields else "fill it in"
        raise InputError(f"{path} has no posts in its text column; {remedy}")


def _tables_in(folder: PathLike) -> list[PathLike]:
    """A `.txt` there is a note, such as a README."""
    tables = (file for file in children(folder) if suffix_of(file) in {*SUFFIXES} - {".txt"})
    return [file for file in _visible(tables) if not _has_only_ids(file)]


def _visible(files: Iterable[PathLike]) -> list[PathLike]:
    return sorted((file for file in files if not file.name.startswith((".", "~$"))), key=str)


def _has_only_ids(path: PathLike) -> bool:
    if path.suffix.lower() not in DELIMITED or not path.is_file():
        return False
    table = Table.open(path, ReadOptions(fields=("text",)))
    header, *rest = [row.text("text") for row in itertools.islice(table.rows(), 200)] or [""]
    lines = [line for line in rest if line.strip()]
    if not lines or not all(map(_ID_LINE.fullmatch, lines)):
        return False
    return {*map(fold_header, re.split(r'[,;\t|"]', header))}.isdisjoint(TEXT_COLUMNS)


def _lines(path: PathLike, encoding: str | None = None) -> list[str]:
    table = Table.open(path, ReadOptions(encoding=encoding, fields=("text",)))
    lines = [row.text("text") for row in table.rows()]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines
