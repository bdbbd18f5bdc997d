"""Dates, scales, words and another model's answers, as people and programs write them."""

import numpy as np
import pytest

from pragmax import InputError
from pragmax.input_pipeline.labelled.columns import Columns
from pragmax.input_pipeline.labelled.label_order import in_order
from pragmax.input_pipeline.labelled.reader import read_labelled
from pragmax.input_pipeline.labelled.sheets import Draw, draws_in
from pragmax.input_pipeline.labelled.weak_labels import label_finder
from pragmax.input_pipeline.tables.grouping import groups_of
from pragmax.input_pipeline.tables.table import Table
from pragmax.input_pipeline.text.words import telling_words, word_spans


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-03-04", "2024-03-31"],
        ["2024-03-04T10:00:00Z", "2024-04-01T01:00:00+02:00"],
        ["04/03/2024", "31/03/2024 14:05"],
        ["3/4/24", "3/31/2024 2:05 PM"],
        ["4.3.2024", "31.03.2024"],
        ["2024/03/04", "2024/03/31"],
        ["Mon Mar 04 10:00:00 +0000 2024", "31 March 2024"],
        ["45355", "45382.6"],
        ["1709546400", "1711879200000"],
    ],
)
def test_every_spelling_of_a_date_gives_its_day_week_and_month(dates):
    assert groups_of(dates, "when", "day").names == ["2024-03-04", "2024-03-31"]
    assert groups_of(dates, "when", "week").names == ["2024-03-04", "2024-03-25"]
    assert groups_of([*dates, ""], "when", "month").order == ["2024-03", "(blank)"]


def test_doubtful_dates_are_refused_until_the_user_says():
    with pytest.raises(InputError, match="may begin with the day or with the month"):
        groups_of(["04/03/2024"], "when")
    assert groups_of(["04/03/2024"], "when", day_first=True).names == ["2024-03-04"]
    with pytest.raises(InputError, match="'soon' where a date belongs"):
        groups_of(["2024-03-04", "soon"], "when")


@pytest.mark.parametrize(
    "cells", [["2024", "2023"], ["May", "June"], ["2024-03", "2024-W05"], ["1.5", "10"]]
)
def test_what_is_no_whole_date_is_a_plain_group(cells):
    assert groups_of(cells, "c")[::2] == (cells, None)


def test_the_period_suits_the_span_and_case_makes_no_group():
    periods = [
        groups_of(["2024-01-01", end], "c").period
        for end in ("2024-01-20", "2024-04-01", "2025-01-01")
    ]
    assert periods == ["day", "week", "month"]
    assert groups_of(["Left", "left ", "g10", "g2"], "c").order == ["g2", "g10", "Left"]


def test_a_scale_keeps_its_order():
    scale = [
        "Strongly disagree",
        "disagree",
        "somewhat disagree",
        "neutral",
        "agree",
        "strongly_agree",
    ]
    assert in_order(sorted(scale)) == scale
    assert in_order(["high", "low", "medium"]) == ["low", "medium", "high"]
    assert in_order(["a", "b", "low"], "B, a") == ["b", "a", "low"]


def test_a_loosely_spelt_answer_is_found_and_a_negated_one_is_not():
    find = label_finder(["joy", "not_hate", "1"])
    answers = ['"Joy."', "Label: joy", "**JOY**", "not hate", "1.0", "not joy", "joy or anger", ""]
    assert list(map(find, answers)) == [0, 0, 0, 1, 2, None, None, None]


def test_a_link_a_mention_and_a_cue_are_one_word_each():
    text = "@ann.b don't https://a.org/#x, late😡😡 #fed_up!"
    words = [text[start:end] for start, end in word_spans(text)]
    assert words == ["@ann.b", "don't", "https://a.org/#x,", "late", "😡", "😡", "#fed_up", "!"]


def test_telling_words_are_those_of_one_label():
    texts = ["the Rain 😡"] * 8 + ["the sun"] * 8 + ["the rare"]
    assert telling_words(texts, [(0,)] * 8 + [(1,)] * 9, 2) == [["rain", "😡"], ["sun"]]


def test_words_that_go_with_a_label_by_luck_are_not_telling():
    rng = np.random.default_rng(0)
    labels, with_a_word = [(number % 3,) for number in range(250)], 0
    for table in rng.integers(300, size=(30, 250, 15)):
        texts = [" ".join(f"w{word}" for word in row) for row in table]
        with_a_word += any(telling_words(texts, labels, 3))
    assert with_a_word <= 4  # at 5% of the tables, five or more come once in sixty times


def test_a_total_below_ratings_is_counted_and_left_out():
    rows = [("so late", 1), ("total", 2), ("so nice", 3), ("ok then", 4), ("Total:", 10)]
    table = Table.of([{"text": text, "label": rating} for text, rating in rows])
    found = read_labelled(table, Columns(rating=True))
    assert [example.rating for example in found.examples] == [1, 2, 3, 4]
    assert found.dropped == {"a total or a mean": 1}


@pytest.mark.parametrize("posts", ["12000", "12,000", "12.000", "12 000", "12000.0"])
def test_a_sheets_record_survives_a_spreadsheets_formats(posts):
    cells = {"sample_method": "Random", "sample_number": "7", "sample_out_of": posts}
    table = Table.of([{"text": "so late", **cells, "sample_seed": "0"}])
    assert list(draws_in(table)) == [Draw("random", 7, 12000, 0, 1)]
