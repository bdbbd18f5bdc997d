"""Titles, headers of two rows or none, and the files of spreadsheets and annotation tools."""

import contextlib
import csv
import datetime
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from pragmax import InputError
from pragmax.input_pipeline.labelled.columns import Columns
from pragmax.input_pipeline.labelled.reader import read_labelled
from pragmax.input_pipeline.tables.rows import ReadOptions
from pragmax.input_pipeline.tables.table import Table
from pragmax.input_pipeline.tables.writer import SUFFIXES, write_table
from pragmax.tools.api.frames import table_of

POSTS = [
    "the bus is late again",
    "what a lovely day, for once",
    "I miss my old friends",
    "good night",
]
MOODS = ["anger", "joy", "sadness", "joy"]
NUMBERED = [[number, post, "ann", 5] for number, post in enumerate(POSTS, start=7)]
ALONE = [[post] for post in POSTS]


def save(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([None if cell == "" else cell for cell in row])
        book.save(path)
    elif path.suffix == ".xls":
        sheet = (book := xlwt.Workbook()).add_sheet("posts")
        for line, row in enumerate(rows):
            for column, cell in enumerate(row):
                sheet.write(line, column, cell)
        book.save(path)
    elif path.suffix == ".ods":
        pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object).to_excel(
            path, header=False, index=False
        )
    else:
        with path.open(
            "w", encoding="utf-16" if path.suffix == ".txt" else "utf-8", newline=""
        ) as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)
    return path


def texts(path, text_column=None):
    table = Table.open(path, ReadOptions(text_column))
    return [row.text(table.text_column) for row in table.rows()]


def labels(path, **columns):
    labelled = read_labelled(Table.open(path), Columns(**columns))
    return labelled.multi_label, [example.labels for example in labelled.examples]


LAYOUTS = {
    "plain": [["id", "text", "name", "followers"], *NUMBERED],
    "two rows": [["Tweet", "", "Author", ""], ["id", "text", "name", "followers"], *NUMBERED],
    "two rows, unmerged": [
        ["Tweet", "Tweet", "Author", "Author"],
        ["id", "text", "name", "fans"],
        *NUMBERED,
    ],
    "two rows, named above": [["id", "text", "Author", ""], ["", "", "name", "fans"], *NUMBERED],
    "Qualtrics": [
        ["id", "text", "Q2", "Q3"],
        ["Response ID", "How was your day?", "Your name", "Your age"],
        [json.dumps({"ImportId": f"QID{n}"}) for n in range(4)],
        *NUMBERED,
    ],
    "title of two cells": [
        ["Bus survey", "March 2024"],
        [],
        ["id", "text"],
        *(row[:2] for row in NUMBERED),
    ],
    "title without a gap": [
        ["Bus survey", "March"],
        ["id", "text"],
        *(row[:2] for row in NUMBERED),
    ],
    "data frame": [["", "text"], *(row[:2] for row in NUMBERED)],
    "data frame, unnamed": [["", "0"], *(row[:2] for row in NUMBERED)],
    "no header": NUMBERED,
    "no header, no first id": [["n/a", *NUMBERED[0][1:]], *NUMBERED[1:]],
    "no header, labels": [list(row) for row in zip(POSTS, MOODS, strict=True)],
    "no header, a kind": [[n, "comment" if n else "post", post] for n, post in enumerate(POSTS)],
    "no header, first labels missing": [
        [post, mood] for post, mood in zip(POSTS, ["", "joy", "joy", "joy"], strict=True)
    ],
    "a rare kind": [
        ["user", "text", "type"],
        *(["ann", post, "post" if n == 1 else "comment"] for n, post in enumerate(POSTS)),
    ],
    "Qualtrics for Excel": [
        ["ResponseId", "text"],
        ["Response ID", "How was your day?"],
        *([f"R_{n}", post] for n, post in enumerate(POSTS)),
    ],
    "one column": [["text"], *ALONE],
    "one column, no header": ALONE,
}
OF_ONE_COLUMN = {  # in a .txt, these lines are posts
    "one column, title": [["Posts from March"], [], ["text"], *ALONE],
    "one column, own name": [["Kommentar"], *ALONE],
}


@pytest.mark.parametrize(
    ("layout", "suffix"),
    [
        (layout, suffix)
        for layout in LAYOUTS | OF_ONE_COLUMN
        for suffix in ("csv", "tsv", "txt", "xlsx", "xls", "ods")
        if suffix != "txt" or layout in LAYOUTS
    ],
)
def test_every_layout_gives_the_posts_and_nothing_else(tmp_path, layout, suffix):
    assert texts(save(tmp_path / f"a.{suffix}", (LAYOUTS | OF_ONE_COLUMN)[layout])) == POSTS


def test_a_header_of_two_rows_names_every_column(tmp_path):
    rows = [
        ["", "Ann", "", "Bob", ""],
        ["text", "label", "sure", "label", "note"],
        ["hi", "a", 1, "b", "x"],
    ]
    columns = Table.open(save(tmp_path / "a.csv", rows)).columns
    assert columns == ("text", "Ann label", "sure", "Bob label", "note")


def test_an_upper_header_row_is_not_taken_for_the_text_column(tmp_path):
    path = save(
        tmp_path / "a.csv",
        [["Tweet", "", "Author", ""], ["id", "words", "name", "fans"], *NUMBERED],
    )
    with pytest.raises(InputError, match="only 'id', 'words', 'name', 'fans'"):
        texts(path)
    assert texts(path, "words") == POSTS


def test_columns_are_named_by_their_numbers(tmp_path):
    path = save(
        tmp_path / "a.tsv", [[n, *row] for n, row in enumerate(zip(MOODS, POSTS, strict=True))]
    )
    with pytest.raises(InputError, match="no header; give the number of its label column"):
        labels(path)
    assert labels(path, labels=["2"]) == (False, [(mood,) for mood in MOODS])
    assert texts(save(tmp_path / "b.csv", [["wow"], ["nice"], *ALONE]), "1") == [
        "wow",
        "nice",
        *POSTS,
    ]
    assert texts(tmp_path / "b.csv", "wow") == ["nice", *POSTS]


def test_a_model_that_learned_a_numbered_column_does_not_count_below_a_header(tmp_path):
    from pragmax.tools.model_tables import open_for

    class Learned:
        columns = {"text": ["1"]}  # noqa: RUF012

    assert (
        open_for(Learned, save(tmp_path / "a.csv", LAYOUTS["plain"]), ReadOptions()).text_column
        == "text"
    )


def test_no_column_with_a_repeated_name_is_lost(tmp_path):
    names, cells = ["text", "note", "note (2)", "note"], ["hi", "a", "b", "c"]
    frame = pd.DataFrame([cells], columns=names)
    for table in (
        Table.open(save(tmp_path / "a.csv", [names, cells])),
        table_of(frame, ReadOptions()),
    ):
        assert next(table.rows()).cells == {
            "text": "hi",
            "note": "a",
            "note (2)": "b",
            "note (3)": "c",
        }


@pytest.mark.parametrize(
    ("name", "content", "posts"),
    [
        ("a.csv", "id,text\n1,first\rsecond\n2,good night\n", ["first\rsecond", "good night"]),
        ("a.csv", 'id,text,x\r\n1,a\rb\rc\rd,"1,2"\r\n', ["a\rb\rc\rd"]),
        ("a.txt", "first\rsecond\ngood night\n", ["first\rsecond", "good night"]),
        ("a.txt", "first\rsecond\rthird\r", ["first", "second", "third"]),
        ("a.csv", 'id,text\r1,"a\nb\nc\nd"\r2,e', ["a\nb\nc\nd", "e"]),
        ("a.jsonl", '{"text":\r"hi"}\n{"text": "so"}\n', ["hi", "so"]),
        (
            "a.txt",
            "like, share, post\nthanks\nwell, then\n",
            ["like, share, post", "thanks", "well, then"],
        ),
        ("a.txt", "a\ttab\nnone\nnone here\n", ["a\ttab", "none", "none here"]),
        ("a.txt", "id,text\n1,hi\n2,so\n", ["hi", "so"]),
        ("a.csv", "hi there, you\nwell, then go\n", ["hi there, you", "well, then go"]),
    ],
)
def test_lines_end_and_split_only_where_the_file_means_them_to(tmp_path, name, content, posts):
    (tmp_path / name).write_bytes(content.encode())
    assert texts(tmp_path / name) == posts


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_give_the_labels_of_their_codes(tmp_path, suffix):
    frame = pd.DataFrame({"text": [*POSTS, "café 😡"], "mood": [1.0, 2, 3, 2, None]})
    names = {"mood": {1: "anger", 2: "joy", 3: "sadness"}}
    getattr(pyreadstat, f"write_{suffix}")(
        frame, tmp_path / f"a.{suffix}", variable_value_labels=names
    )
    assert texts(tmp_path / f"a.{suffix}") == [*POSTS, "café 😡"]
    assert labels(tmp_path / f"a.{suffix}") == (False, [(mood,) for mood in MOODS])


def test_a_format_that_is_read_whole_is_refused_past_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("pragmax.input_pipeline.tables.statistical._MAX_CELLS", 3)
    monkeypatch.setattr("pragmax.input_pipeline.tables.workbooks._MAX_WHOLE", 1000)
    pyreadstat.write_sav(pd.DataFrame({"text": POSTS}), tmp_path / "a.sav")
    for path in (
        tmp_path / "a.sav",
        save(tmp_path / "a.ods", ALONE),
        save(tmp_path / "a.xls", ALONE),
    ):
        with pytest.raises(InputError, match=r"over .* save it as CSV"):
            Table.open(path)


def doccano(path, label_lists):
    """Its exports come zipped."""
    rows = [
        {"id": n, "text": f"post {n}", "label": own, "Comments": []}
        for n, own in enumerate(label_lists)
    ]
    content = io.StringIO()
    if path.stem == "csv":
        csv.writer(content).writerows(
            [
                ["id", "text", "label"],
                *((row["id"], row["text"], "#".join(row["label"])) for row in rows),
            ]
        )
    elif path.stem == "txt":
        content.writelines(
            " ".join([*(f"__label__{name}" for name in row["label"]), row["text"]]) + "\n"
            for row in rows
        )
    else:
        content.write(json.dumps(rows) if path.stem == "json" else "\n".join(map(json.dumps, rows)))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"all.{path.stem}", content.getvalue())
    return path


def label_studio(path, label_lists):
    tasks, rows = [], []
    for n, own in enumerate(label_lists):
        result = [{"from_name": "emotion", "type": "choices", "value": {"choices": own}}]
        done = [{"id": n, "completed_by": 1, "result": result}, {"id": 99, "was_cancelled": True}]
        tasks.append(
            {
                "id": n,
                "data": {"text": f"post {n}", "label": "old"},
                "annotations": done if own else [],
            }
        )
        mood = {"choices": own} if own[1:] else "".join(own)
        rows.append(
            {
                "id": n,
                "text": f"post {n}",
                "mood": mood,
                "annotator": 1,
                "annotation_id": n,
                "lead_time": 2.5,
            }
        )
    if path.stem == "csv":
        pd.DataFrame(rows).map(
            lambda cell: json.dumps(cell) if isinstance(cell, dict) else cell
        ).to_csv(path := path.with_suffix(".csv"), index=False)
    else:
        (path := path.with_suffix(".json")).write_text(
            json.dumps(tasks if path.stem == "json" else rows)
        )
    return path


@pytest.mark.parametrize(
    ("tool", "kind"),
    [
        *((doccano, kind) for kind in ("csv", "json", "jsonl", "txt")),
        *((label_studio, kind) for kind in ("csv", "json", "json-min")),
    ],
)
def test_annotation_tools_give_one_label_or_several(tmp_path, tool, kind):
    single = [["joy"], ["anger"], [], ["joy"]]
    assert labels(tool(tmp_path / f"{kind}.zip", single)) == (
        False,
        [("joy",), ("anger",), ("joy",)],
    )
    several = [["joy"], ["anger"], ["anger", "joy"], ["anger", "joy"]]
    assert labels(tool(tmp_path / f"{kind}.zip", several)) == (True, list(map(tuple, several)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["C#", "Java", "C##Java"], [("C#",), ("Java",), ("C#", "Java")]),
        (
            ["#metoo", "#blm", "#blm##metoo", "#blm#joy"],
            [("#metoo",), ("#blm",), ("#blm", "#metoo"), ("#blm", "joy")],
        ),
        (["C#", "#metoo", "F#"], [("C#",), ("#metoo",), ("F#",)]),
        (
            ["FOOD#PRICE", "FOOD#TASTE", "WINE#PRICE"],
            [("FOOD#PRICE",), ("FOOD#TASTE",), ("WINE#PRICE",)],
        ),
    ],
)
def test_a_hash_parts_labels_only_where_it_joins_them(tmp_path, cells, expected):
    path = save(
        tmp_path / "a.csv",
        [["text", "label"], *([f"post {n}", cell] for n, cell in enumerate(cells))],
    )
    assert labels(path)[1] == expected


def test_a_date_that_excel_lacks_is_written_as_typed(tmp_path):
    days = [
        datetime.datetime(1899, 12, 25),
        datetime.date(1900, 1, 1),
        datetime.datetime(1900, 3, 1, 8),
    ]
    write_table(
        tmp_path / "a.xlsx",
        {"text": None, "day": None},
        ({"text": "a", "day": day} for day in days),
    )
    _, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.values
    assert [day for _, day in rows] == ["1899-12-25", "1900-01-01", days[2]]


CELLS = st.text(' a1,;|\t"\r\n\\=#é😂', max_size=8)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=60)
@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=6))
def test_a_table_that_was_written_comes_back_whole(tmp_path_factory, suffix, cells):
    path = tmp_path_factory.mktemp("table") / f"a{suffix}"
    if suffix == ".tsv":  # a cell with both tabs and line breaks can look like two stray quotes
        cells = [
            [cell.replace("\t", "") if "\n" in "".join(row) else cell for cell in row]
            for row in cells
        ]
    rows = [
        {"text": f"a{text}", "label": f"b{label}", "note": f"c{note}"}
        for text, label, note in cells
    ]
    write_table(path, {name: {str} for name in rows[0]}, rows)
    assert [row.cells for row in Table.open(path).rows()] == rows


@settings(max_examples=60)
@given(
    suffix=st.sampled_from(["csv", "tsv", "xlsx"]),
    title=st.sampled_from(
        [[], [["My posts"]], [["Coded in May", "by Ann"], []], [[], ["Tweet"], []]]
    ),
    order=st.permutations(range(4)),
    posts=st.lists(
        st.sampled_from([*POSTS, "post", "text", "1", 'a "b", c']), min_size=1, max_size=8
    ),
)
def test_no_title_and_no_order_of_columns_changes_the_posts(
    tmp_path_factory, suffix, title, order, posts
):
    rows = [
        ["id", "Text", "Label", "kind"],
        *([n, post, MOODS[n % 4], "comment"] for n, post in enumerate(posts)),
    ]
    path = tmp_path_factory.mktemp("table") / f"a.{suffix}"
    assert texts(save(path, [*title, *([row[n] for n in order] for row in rows)])) == posts


@settings(max_examples=300)
@given(
    header=st.permutations(["text", "user", "type"]).flatmap(
        lambda names: st.sampled_from([names, [name.replace("text", "body") for name in names]])
    ),
    rows=st.lists(
        st.lists(
            st.sampled_from([*POSTS[:2], "post", "comment", "class", "ann", "7", ""]),
            min_size=3,
            max_size=3,
        ),
        min_size=1,
        max_size=6,
    ),
)
def test_a_clean_header_is_never_passed_over_for_a_row(tmp_path_factory, header, rows):
    path = save(tmp_path_factory.mktemp("table") / "a.csv", [header, *rows])
    column = "text" if "text" in header else "body"
    assert [
        list(row.cells.values()) for row in Table.open(path, ReadOptions(column)).rows()
    ] == rows
    with contextlib.suppress(InputError):  # it may ask which column, but must not take another
        assert Table.open(path).columns == tuple(header)


def test_a_column_of_notes_is_not_taken_for_the_posts(tmp_path):
    path = save(
        tmp_path / "a.csv",
        [["Beitrag", "comment"], *([post, ""] for post in POSTS * 2), ["hi", "unsure"]],
    )
    with pytest.raises(InputError, match=r"'comment' .* is nearly empty"):
        texts(path)
