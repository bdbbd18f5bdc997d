"""Reads labelled posts from a table, and counts the rows that it leaves out."""

import collections
import contextlib
import dataclasses
import logging
import re
import unicodedata
from collections.abc import Sequence

from ...errors import InputError
from ..tables.raw_posts import rows_with_text, sample_of
from ..tables.rows import Row, RowError
from ..tables.table import Table
from ..text.normalize import normalize
from .coder_columns import with_coders_found
from .coder_sheets import with_sheets_merged
from .columns import Columns, FoundColumns, as_far_as_in, has_only_posts, names_splits
from .corrections import corrections_in
from .examples import (
    AUGMENTED,
    SPLIT_NAMES,
    TRAIN,
    Example,
    LabelledData,
    RowId,
    fold_label,
)
from .gaps import classes_among_coders, with_gaps_emptied
from .label_cells import UNLABELLED, holds_lists, read_coders_lists, read_labels
from .machine_labels import is_of_a_machine, probability_reader
from .ratings import as_two_classes, with_ratings
from .rejected import as_prodigy_means, prodigy_answer_column, thrown_out_in
from .sheets import CODER, FINAL, LABEL, coder_of, is_final
from .typos import refuse_misspelt_labels
from .votes import (
    as_vote,
    is_missing,
    merged_judgements,
    votes_by_class,
    votes_by_coder,
    with_majority,
)

log = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
CENTRING_POSTS = 200  # enough to show how a model leans when it has no labels
_THROWN_OUT = "an answer that was rejected or skipped"
_AS_CORRECTIONS = {"labels": (LABEL,), "coders": (), "votes": (), "coder_id": None, "weak": None}
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average):?")  # below a column of numbers


def read_labelled(table: Table, columns: Columns, *, needs_labels: bool = True) -> LabelledData:
    """The rows that have a text and a label. The others are counted aloud.

    Unless it `needs_labels`, the table may have weak ones alone.
    """
    if is_final(table):
        columns = dataclasses.replace(columns, **_AS_CORRECTIONS)
        columns = dataclasses.replace(columns, blanks=UNLABELLED if columns.multi_label else None)
    elif columns.finds_coders:
        columns = with_coders_found(table, columns)
    found = FoundColumns.of(table, columns, needs_labels=needs_labels)
    source = repr(",".join(found.labels)) if found.labels else "no column (see --label-column)"
    log.info("%s: texts from %r, labels from %s", table.path, found.text, source)
    numbered, dropped = _rows_that_count(table, found, columns)
    rows = list(numbered.values())
    if not (columns.split or names_splits(rows, found.split)):
        found = found._replace(split=None)
    multi_label, labels = _labels_of(table, rows, found, columns)
    has_votes = bool(columns.coders or columns.votes or found.coder_id)
    votes = [names or () for names in labels] if has_votes else [()] * len(rows)
    corrections = corrections_in(table, rows, votes, columns, found.correction, multi_label)
    examples, weakly_labelled, coders = [], [], []
    shares, coder = probability_reader(table, found.weak), coder_of(table)
    for place, (number, row) in enumerate(numbered.items()):
        pair, weak = row.text(found.pair) if found.pair else None, row.text(found.weak).strip()
        names = corrections.get(place, labels[place])
        example = Example.from_raw(
            *(row.text(found.text), names or (), pair),
            weak_label=weak,
            votes=votes[place],
            is_corrected=place in corrections or coder(row) == FINAL,
            coder=coder(row),
        )
        if example.text and names is not None:
            if (example := _with_details(example, table, found, row, RowId(row=number))).weight:
                examples.append(example)
                coders.append(row.text(found.coder_id).strip())
            else:
                dropped["a weight of 0"] += 1
        elif example.text and weak:
            weakly_labelled.append(example._replace(line=row.line, soft_target=shares(row) or None))
        elif coder(row) != FINAL:  # a disagreement that is left open keeps its votes
            dropped["no label" if example.text else "no text"] += 1
    if found.coder_id:
        examples, dropped["a judgement that its coder made again"] = merged_judgements(
            examples, coders
        )
    if found.correction and (count := sum(example.is_corrected for example in examples)):
        log.info("%s: posts whose %r overrides the coders: %d", table.path, found.correction, count)
    for reason, count in (dropped := +dropped).items():
        rows_that_are = "1 row, which is" if count == 1 else f"{count} rows, which are"
        log.warning("%s: %s in %s left out", table.path, reason, rows_that_are)
    if not examples and (needs_labels or not weakly_labelled):
        raise InputError(f"{table.path} has no row with both a text and a label; fill them in")
    if columns.rating:
        examples = with_ratings(table, examples)
    elif has_votes:
        examples = [with_majority(example, multi_label) for example in examples]
    return LabelledData(
        *(table.path.name, examples, multi_label, dict(dropped), [table], found.roles(columns)),
        weakly_labelled=weakly_labelled,
    )


def _rows_that_count(
    table: Table, found: FoundColumns, columns: Columns
) -> tuple[dict[int, Row], collections.Counter[str]]:
    """By their numbers, with only the cells that are read. The others are counted by reason."""
    rows, dropped = {}, collections.Counter[str]()
    header, rated = {column: column for column in found.all}, (*found.labels, found.weak)
    is_thrown_out, answer = thrown_out_in(table), prodigy_answer_column(table, found.labels)
    others = [answer, table.find((CODER,))]
    others += filter(is_of_a_machine, table.columns) if found.weak else ()
    for number, row in enumerate(table.rows()):
        if number == MAX_ROWS:
            raise InputError(f"{table.path} has over {MAX_ROWS:,} rows; give a sample of them")
        cells = {column: row.cell(column) for column in (*header, *others) if column}
        if columns.rating:
            cells |= {name: code for name, code in row.codes.items() if name in rated}
        if header.items() <= cells.items():
            dropped["the header again"] += 1  # as where files were joined
        elif is_thrown_out(row):
            dropped[_THROWN_OUT] += 1
        else:
            rows[number] = Row(row.line, cells)
    for number, row in list(rows.items())[-3:] if columns.rating or columns.votes else ():
        if _SUMMARY.fullmatch(row.text(found.text).strip()):
            dropped["a total or a mean"] += 1
            del rows[number]
    judged = as_prodigy_means(rows, answer, found.labels) if answer else rows
    dropped[_THROWN_OUT] += len(rows) - len(judged)
    return judged, dropped


def _labels_of(
    table: Table, rows: Sequence[Row], found: FoundColumns, columns: Columns
) -> tuple[bool, Sequence[tuple[str, ...] | None]]:
    """With several coders, a row's labels are their votes."""
    names, known = found.labels, columns.known
    multi_label = False if columns.votes or columns.rating else columns.multi_label
    if found.weak and all(is_missing(row.text(name)) for row in rows for name in names):
        if multi_label is None:
            has_marks = len(names) > 1 and not columns.coders
            multi_label = has_marks or holds_lists(table, rows, [found.weak])
        return multi_label, [None] * len(rows)
    if columns.votes:
        return False, [votes_by_class(table, row, names) or None for row in rows]
    if columns.coders or columns.rating:
        classes = () if columns.rating else classes_among_coders(table, rows, names, known)
        if multi_label or (multi_label is None and holds_lists(table, rows, names, classes)):
            votes = read_coders_lists(
                table, rows, names, classes, columns.blanks, expects_gaps=bool(found.weak)
            )
            return True, [of_row or None for of_row in votes]
        return False, [votes_by_coder(row, names, classes) or None for row in rows]
    rows = with_gaps_emptied(rows, names, found.weak, known) if found.weak else rows
    multi_label, labels = read_labels(
        table, rows, names, multi_label, columns.blanks, expects_gaps=bool(found.weak)
    )
    if found.coder_id:
        labels = [None if given is None else (as_vote(given),) for given in labels]
    return multi_label, labels


def _with_details(
    example: Example, table: Table, found: FoundColumns, row: Row, row_id: RowId
) -> Example:
    original = normalize(row.text(found.made_from))
    return example._replace(
        split=AUGMENTED if original else split_of(table, row, found.split),
        line=row.line,
        made_from=original,
        id=row_id,
        group=fold_label(" ".join(row.text(found.group).split())),
        weight=_weight(table, row, found.weight) if found.weight else 1.0,
    )


def _weight(table: Table, row: Row, column: str) -> float:
    cell = row.text(column).strip()
    number = re.sub(r"[\s']", "", unicodedata.normalize("NFKC", cell))
    number = re.sub(r",(?=.*\.)|\.(?=.*,)", "", number)  # before another mark, it parts thousands
    may_be_thousands = re.fullmatch(r"[1-9]\d{0,2},\d{3}", number)
    with contextlib.suppress(ValueError):
        weight = float(number.replace(",", "."))
        if not may_be_thousands and (weight == 0 or 1e-9 <= weight <= 1e12):
            return weight
    reason = f"{column!r} holds {cell[:40]!r}, where a weight belongs, such as 1500, 0.5 or 0"
    raise RowError(row.line, reason).refusal(table.path)


def read_for_model(table: Table, columns: Columns, labels: Sequence[str]) -> LabelledData:
    """Real rows, on which to score a model with these labels. They may each have a column."""
    is_named = columns.labels or columns.coders
    if columns.multi_label and not is_named and all(table.find((label,)) for label in labels):
        columns = dataclasses.replace(columns, labels=labels)
    return read_labelled(table, dataclasses.replace(columns, known=labels)).without_augmented()


def read_each(
    tables: Sequence[Table], columns: Columns, *, needs_labels: bool = True
) -> list[LabelledData]:
    """All are read as the first is, with one label a post or several. Corrections come last."""
    first, *more = sorted(tables, key=is_final)
    whole = read_labelled(first, columns, needs_labels=needs_labels)
    alike = dataclasses.replace(columns, multi_label=whole.multi_label)
    return [whole, *(read_labelled(table, alike, needs_labels=needs_labels) for table in more)]


def read_splits(
    train: Table, others: dict[str, Table], columns: Columns, more: Sequence[Table] = ()
) -> LabelledData:
    """A table to learn from, perhaps with `more` like it, and a file of its own for dev or test."""
    if not others and all(has_only_posts(table, columns) for table in (train, *more)):
        return _unlabelled([train, *more], columns)
    parts = read_each([train, *more], columns, needs_labels=False)
    alike = dataclasses.replace(columns, multi_label=(whole := parts[0]).multi_label)
    if others and not any(part.examples for part in parts):
        raise InputError(
            f"{train.path} has only weak labels, so nothing is tuned or scored; leave out "
            f"--{next(iter(others))}, and score the model with `pragmax evaluate`"
        )
    for split, table in others.items():
        held_out = dataclasses.replace(as_far_as_in(table, alike), split=None, weight=None)
        part = read_labelled(table, held_out).without_augmented()
        examples = [example._replace(split=split) for example in part.examples]
        parts.append(dataclasses.replace(part, examples=examples, weakly_labelled=()))
    joined = with_sheets_merged(join(parts))
    if more:
        joined = dataclasses.replace(
            joined, name=", ".join(part.name for part in parts[: len(more) + 1])
        )
    if not joined.examples:
        return joined
    if columns.rating:
        return as_two_classes(joined)
    if len(whole.columns.get("labels", ())) <= 1 and not columns.votes:
        joined.require_learnable()
        refuse_misspelt_labels(joined, columns.known)
    return joined


def _unlabelled(tables: Sequence[Table], columns: Columns) -> LabelledData:
    """A sample of their posts."""
    first, dropped = tables[0], collections.Counter[str]()
    pairs = {id(it): columns.pair and it.require((columns.pair,), "pair") for it in tables}
    posts = [
        Example.from_raw(
            row.text(table.text_column), (), pairs[id(table)] and row.text(pairs[id(table)])
        )
        for table, row in sample_of(rows_with_text(tables, dropped), CENTRING_POSTS, 0, "centre")
    ]
    if not posts:
        raise InputError(f"no row of {first.path} has a text; give a file with posts in it")
    log.info("%s: texts from %r, and no labels", first.path, first.text_column)
    roles = {"text": [first.text_column], "pair": [*filter(None, [pairs[id(first)]])]}
    return LabelledData(
        *(first.path.name, [], bool(columns.multi_label), dict(dropped), tables, roles),
        unlabelled=posts,
    )


def join(parts: Sequence[LabelledData]) -> LabelledData:
    """Of one table each. The first gives its name and its columns."""
    examples = [
        example._replace(id=RowId(number, example.id.row))
        for number, part in enumerate(parts)
        for example in part.examples
    ]
    return dataclasses.replace(
        parts[0],
        examples=examples,
        dropped=dict(
            sum((collections.Counter(part.dropped) for part in parts), collections.Counter())
        ),
        tables=[part.tables[0] for part in parts],
        weakly_labelled=[example for part in parts for example in part.weakly_labelled],
    )


def split_of(table: Table, row: Row, column: str | None) -> str:
    cell = fold_label(row.text(column).strip()) or TRAIN
    if cell not in SPLIT_NAMES:
        reason = f"{column!r} holds {cell[:40]!r}, where train, dev or test belongs"
        raise RowError(row.line, reason).refusal(table.path)
    return SPLIT_NAMES[cell]
