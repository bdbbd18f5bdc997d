"""`predict` with a detector of patronizing language, on whole articles."""

import textwrap

import pytest

from pragmax.input_pipeline.labelled.label_cells import read_labels
from pragmax.input_pipeline.tables.table import Table
from pragmax.tools.cli import main
from pragmax.train.study.predictions import StoredPredictions, WeakColumn

import samples

pytestmark = pytest.mark.slow

TEXTS = [f"{text} ." for text, *_ in samples.posts_with_moods(12, seed=3)]


@pytest.fixture(scope="module")
def detector(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("detector")
    keys = {"init_from": tiny, "data.path": samples.write_pcl(folder), "data.max_length": 64}
    keys |= {"learning_rate": 2e-3, "head_learning_rate": 5e-3, "batch_size": 16, "epochs": 25}
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert main(["train", "--config=pcl:recommended", f"--workdir={folder}/run", *flags]) == 0
    return folder / "run"


@pytest.fixture
def predicted(pragmax, detector, tmp_path):
    def rows(file, *flags, model=detector):
        if isinstance(file, list):
            file = samples.write_csv(tmp_path / "in.csv", [("id", "text"), *enumerate(file)])
        pragmax("predict", model, file, "--out", tmp_path / "out.csv", "--overwrite", *flags)
        return samples.read_csv(tmp_path / "out.csv")

    return rows


def answers(rows):
    return [(row["text"], row["prediction"]) for row in rows]


def test_each_paragraph_of_an_article_gets_the_answer_that_it_gets_alone(predicted):
    alone = predicted(TEXTS)
    assert "paragraph_number" not in alone[0]
    assert "(none)" in {row["prediction"] for row in alone}
    assert any(row["prediction"].count(";") for row in alone)

    html = "".join(f"<p>{text}</p>" for text in TEXTS[7:])
    rows = predicted(["\n\n".join(TEXTS[:4]), "", "\r\n".join(TEXTS[4:7]), html])
    assert answers(rows) == [*answers(alone[:4]), ("", ""), *answers(alone[4:])]
    places = [(row["id"], row["article_number"], row["paragraph_number"]) for row in rows]
    assert places[3:7] == [("0", "1", "4"), ("1", "2", ""), ("2", "3", "1"), ("2", "3", "2")]


def test_an_old_macs_table_with_quotations_and_an_empty_row_is_read_alike(predicted, tmp_path):
    article = '"He said ""no"".\n\nThey left.\n\nWe stayed."'
    (tmp_path / "mac.csv").write_bytes(f"id,text\r7,{article}\r,\r8,{article}\r".encode())
    rows = [row for row in predicted(tmp_path / "mac.csv") if row["text"]]
    texts = 'He said "no".', "They left.", "We stayed."
    found = [(row["article_number"], row["text"]) for row in rows]
    assert found == [(number, text) for number in "12" for text in texts]


def test_a_folder_of_wrapped_text_files_is_read_as_articles(predicted, tmp_path):
    story = ["We met on a day when the rain had stopped at last, and sat down."] * 2
    (folder := tmp_path / "news").mkdir()
    (folder / "a.txt").write_text("\n\n".join(textwrap.fill(it, 50) for it in story))
    (folder / "b.txt").write_text("\n".join(TEXTS[:2]))
    found = [
        (row["article_number"], row["paragraph_number"], row["text"]) for row in predicted(folder)
    ]
    assert found == [
        ("1", "1", story[0]),
        ("1", "2", story[1]),
        ("2", "1", TEXTS[0]),
        ("2", "2", TEXTS[1]),
    ]


@pytest.mark.parametrize(
    "page",
    [
        "<article>\n<h1>{}</h1><script>let a = 1;</script>\n<p class='x'>{}</p></article>",
        "<div><P>{}</P>\n\n<ul><li>{}</li></ul></div>",
        "{}<br><br />{}",
    ],
)
def test_html_is_read_as_a_browser_shows_it(predicted, tmp_path, page):
    typed = [text.replace(" ", "\n", "</" in page) for text in TEXTS[:2]]
    table = [("Title", "Article"), ("Cold nights", page.format(*typed))]
    rows = predicted(samples.write_csv(tmp_path / "pages.csv", table))
    assert [row["Article"] for row in rows] == TEXTS[:2]


def test_an_article_without_line_breaks_is_read_to_its_end(pragmax, detector, predicted, tmp_path):
    article = " ".join(TEXTS * 20)
    assert " ".join(row["text"] for row in predicted([article])) == article
    assert "were cut" not in pragmax("predict", detector, tmp_path / "in.csv").err
    assert len(predicted([article, *TEXTS])) == 1 + len(TEXTS), (
        "a table of paragraphs keeps its rows"
    )


def test_the_flag_decides_for_any_model(predicted, classifier):
    article = ["\n\n".join(TEXTS[:3])]
    assert len(predicted(article, "--no-paragraphs")) == 1
    assert len(predicted(article, model=classifier)) == 1
    assert [row["text"] for row in predicted(article, "--paragraphs", model=classifier)] == TEXTS[
        :3
    ]


def test_a_row_without_a_label_is_read_back_as_one(predicted, tmp_path):
    rows = predicted(TEXTS)
    table = Table.open(tmp_path / "out.csv")
    stored = StoredPredictions.in_table(table)
    expected = [[label in row["prediction"].split(";") for label in stored.labels] for row in rows]
    for reader in (stored, WeakColumn(stored.labels, "prediction", multi_label=True)):
        assert reader.of(table, list(table.rows())).chosen.tolist() == expected
    _, labels = read_labels(table, list(table.rows()), ["prediction"], True, None)
    assert [not it for it in labels] == [not any(it) for it in expected]
    assert None not in labels
