"""The figures, tables and paragraph that `estimate` writes."""

import itertools
import re
import xml.etree.ElementTree as ET

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import pragmax as library
from pragmax import InputError
from pragmax.tools.report.study_charts import Point, _lettered

import studies

LONG = "The <script> Association of $5 and $6 Bus Passengers of Greater Nowhere"
NAMES = {"01": "north", "02": "=south", "03": LONG, "04": "west"}
POSTS = [post | {"place": NAMES[post["date"][3:5]]} for post in studies.posts(2000)]


@pytest.fixture(scope="module")
def estimate():
    sheet = studies.filled_sheet(POSTS, 400)
    return lambda **keywords: library.estimate(None, POSTS, sheet, weak_column="llm", **keywords)


def texts_in(svg):
    return [each.text for each in ET.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_a_figure_has_one_class_whole_names_and_the_highest_share_first(estimate, tmp_path):
    files = [tmp_path / f"figure.{suffix}" for suffix in ("svg", "png", "PDF", "html")]
    lines = estimate(by="place", only="hostile", out=files)
    ranked = [line["group"] for line in sorted(lines[1:], key=lambda line: -line["share"])]
    words = " ".join(texts_in(files[0]))
    assert " ".join(ranked) in words
    assert "neutral" not in words
    pixels = matplotlib.image.imread(files[1])
    assert pixels.shape[1] / 600 * 25.4 == pytest.approx(85, abs=0.1), "millimetres"
    assert np.ptp(pixels[..., :3], axis=-1).max() == 0, "it is grey"
    assert pixels[:, [0, -1], :3].min() == 1, "nothing runs off its sides"
    assert files[2].read_bytes().startswith(b"%PDF")
    assert "<script" not in files[3].read_text()


def test_dates_stay_in_their_order_with_a_chart_for_each_other_group(estimate, tmp_path):
    estimate(by="llm,month", only="hostile", out=tmp_path / "a.svg")
    texts = texts_in(tmp_path / "a.svg")
    assert [it for it in texts if it.startswith("2024")] == [f"2024-0{n}" for n in (1, 2, 3, 4)] * 2
    assert [it for it in texts if ":" in it] == ["hostile: hostile", "hostile: neutral"]


def test_tables_hold_what_was_returned(estimate, tmp_path):
    files = tmp_path / "a.csv", tmp_path / "a.xlsx", tmp_path / "a.parquet", tmp_path / "a.svg"
    found = estimate(by="place", differences=True, regress="date", out=files)
    book = pd.read_excel(files[1], sheet_name=None, engine="openpyxl")
    assert book.pop("methods").iloc[0, 0] == found.methods
    for name, rows in zip(book, (found, found.differences, found.coefficients), strict=True):
        stem = "a" if name == "shares" else f"a-{name}"
        saved = pd.read_csv(tmp_path / f"{stem}.csv"), pd.read_parquet(tmp_path / f"{stem}.parquet")
        for frame in (book[name], *saved):
            assert list(frame["low"]) == pytest.approx([row["low"] for row in rows])
    assert "'=south" in files[0].read_text()
    assert {"Odds ratio", "Difference (points)"} <= {*texts_in(files[3])}


def test_no_file_is_overwritten_and_none_is_written_beside_a_refused_one(estimate, tmp_path):
    (tmp_path / "a-differences.csv").write_text("mine")
    for name, said in (("a.csv", "a-differences.csv already exists"), ("a.doc", "end its name")):
        with pytest.raises(InputError, match=said):
            estimate(by="place", differences=True, out=[tmp_path / "a.pdf", tmp_path / name])
    with pytest.raises(InputError, match="a figure holds 120 rows"):
        estimate(by="text", out=tmp_path / "a.pdf")
    assert [file.name for file in tmp_path.iterdir()] == ["a-differences.csv"]


def test_two_groups_share_a_letter_exactly_if_they_do_not_differ():
    rng, points = np.random.default_rng(0), [Point(str(n), 0, 0, 0) for n in range(7)]
    for _ in range(50):
        pairs = [
            {"group": first.name, "other_group": second.name, "p": rng.choice([0.01, 0.5])}
            for first, second in itertools.combinations(points, 2)
        ]
        letters = {point.name: {*point.letters} for point in _lettered(points, pairs)}
        for pair in pairs:
            assert bool(letters[pair["group"]] & letters[pair["other_group"]]) == (pair["p"] > 0.05)


def test_the_methods_give_the_models_score_on_the_sample(estimate):
    from sklearn.metrics import f1_score

    sheet = pd.DataFrame(studies.filled_sheet(POSTS, 400))
    expected = f1_score(sheet["truth"], sheet["llm"], average="macro")
    assert re.search(r"macro-F1 was ([\d.]+)", estimate().methods)[1] == f"{expected:.2f}"
