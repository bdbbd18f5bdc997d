import collections

import pytest

from pragmax import InputError
from pragmax.input_pipeline.labelled.checkup import Checkup
from pragmax.input_pipeline.labelled.encoding import encode
from pragmax.input_pipeline.labelled.examples import Example, Labelled, label_names
from pragmax.input_pipeline.labelled.reader import Columns, read_labelled
from pragmax.input_pipeline.labelled.splits import deal, hold_out
from pragmax.input_pipeline.tables.table import Table

SEVERAL = [("joy",), ("joy", "fear"), (), ("fear",)]


def read(rows, **columns):
    table = Table.of([{"text": f"post {number}", **row} for number, row in enumerate(rows)])
    return read_labelled(table, Columns(**columns))


def test_labels_are_in_natural_order_in_their_commonest_spelling():
    labels = ["2", "10", "1", "1.0", "joy", "Joy", "Joy", "ｊｏｙ.", "anger"]
    assert label_names(labels) == ("1", "2", "10", "anger", "Joy")
    assert label_names(["0", "-2", "1.5", "-1"]) == ("-2", "-1", "0", "1.5")


@pytest.mark.parametrize(
    "cells",
    [
        [["joy"], ["joy", "fear"], [], ["fear"]],
        ["['joy']", '["joy", "fear"]', "[]", "[fear]"],
        ["('joy',)", "('joy', 'fear')", "()", "{'fear'}"],
        ["joy", "joy; fear", "", "fear"],
        ["joy", "joy,fear", None, "fear |"],
    ],
)
def test_a_list_in_a_cell_is_several_labels(cells):
    labelled = read({"labels": cell} for cell in cells)
    assert labelled.multi_label
    assert [example.labels for example in labelled.examples] == SEVERAL


@pytest.mark.parametrize(
    "cells", [[[1, 0, 1], [0, 0, 0]], ["[1. 0. 1.]", "[0. 0. 0.]"], ["[0 2]", "[]"]]
)
def test_vectors_of_marks_name_labels_by_place(cells):
    assert [it.labels for it in read({"labels": cell} for cell in cells).examples] == [
        ("0", "2"),
        (),
    ]


def test_the_second_text_is_never_taken_for_the_label():
    labelled = read([{"target": "a topic", "annotation": "favour"}], pair="target")
    assert labelled.labels == ("favour",)


def test_a_comma_inside_one_label_makes_no_list():
    cells = ["Caution, advice", "Donations", "Caution"]
    assert not read({"label": cell} for cell in cells).multi_label
    assert read(({"label": cell} for cell in cells), multi_label=True).labels[0] == "advice"


@pytest.mark.parametrize(
    ("marks", "dropped"),
    [
        ([(1, 0), ("TRUE", 1.0), ("no", "0"), (None, "1"), ("", None)], {"no label": 1}),
        ([("x", ""), ("X", "x"), ("", ""), ("", "x")], {}),
    ],
)
def test_columns_of_marks_are_several_labels(marks, dropped):
    labelled = read(({"joy": joy, "fear": fear} for joy, fear in marks), labels=["Joy,fear"])
    assert ([example.labels for example in labelled.examples], labelled.dropped) == (
        SEVERAL,
        dropped,
    )


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([{"a": 1, "b": 3}], {"labels": ["a", "b"]}, "line 1: 'b' holds '3', where 0 or 1"),
        ([{"a": 1, "b": 0}], {}, "no column 'label', only 'text', 'a', 'b'"),
        ([{"Label": 1, "label": 0}], {}, "both 'Label' and 'label'"),
        ([{"split": "train"}], {}, "no column 'label'"),
        *(
            ([{"label": cell} for cell in cells], {}, "one label or several")
            for cells in (
                ["1", "1,5", "2", "2,5", "5"],
                ["Yes, strongly", "No, strongly", "Yes, somewhat"],
                ["joy", "anger"] * 20 + ["joy, anger"],
            )
        ),
        ([{"class": 1, "stance": 0}], {}, "both 'class' and 'stance'"),
        ([{"label": 1, "split": "test"}, {"label": 1, "split": "tset"}], {}, "line 2: 'split'"),
    ],
)
def test_labels_and_splits_are_never_guessed(rows, columns, message):
    with pytest.raises(InputError, match=message):
        read(rows, **columns)


def test_held_out_rows_are_seeded_stratified_and_keep_duplicates_together():
    examples = [Example(f"post {n // 2}", ("rare" if n < 40 else "usual",)) for n in range(400)]
    split, again, other = (hold_out(Labelled("", examples), ["dev", "test"], s) for s in (1, 1, 2))
    assert split == again != other
    for name in ("dev", "test"):
        held = [split.examples[row].labels[0] for row in split.rows_in(name)]
        assert held == ["rare"] * 4 + ["usual"] * 36
    assert len({(example.text, example.split) for example in split.examples}) == 200


def test_a_label_with_five_texts_is_tested():
    split = hold_out(Labelled("", [Example(str(n), ("a",)) for n in range(5)]), ["dev", "test"], 0)
    assert len(split.rows_in("test")) == 1


def test_a_rare_label_among_several_reaches_every_fold():
    examples = [Example(f"post {n}", ("usual", "rare")[: 1 + (n % 20 == 0)]) for n in range(100)]
    assert sorted(deal(examples, 5, seed=0)[::20]) == [0, 1, 2, 3, 4]
    assert set(collections.Counter(deal(examples, 5, seed=0)).values()) == {20}


def test_the_checkup_counts_each_fault(tokenizer):
    rows = [{"label": "a", "split": "Train"}] * 10 + [
        {"text": "POST 0", "label": "b", "split": "valid"},
        {"text": "tea " * 99, "label": "b"},
        {"text": " ", "label": "a"},
        {"label": ""},
    ]
    checkup = Checkup.of(encode(read(rows), tokenizer, 32))
    assert checkup.counts == {"a": {"train": 10, "dev": 0}, "b": {"train": 1, "dev": 1}}
    assert checkup.findings == [
        "Rows with no text, left out: 1",
        "Rows with no label, left out: 1",
        "Texts cut to 32 tokens: 1",
        "Rows that repeat another's text: 1",
        "Repeated texts whose labels differ (lines 1 and 11): 1",
        "Texts in several splits, which flatters the scores (lines 1 and 11): 1",
        "Labels with under 10 training rows, too few to split and score ('b'): 1",
    ]
