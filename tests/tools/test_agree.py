"""Several coders, from their sheets to their agreement and the final labels."""

import json

import krippendorff
import numpy as np
import openpyxl
import pandas as pd
import pytest

import pragmax as library
from pragmax import InputError
from pragmax.input_pipeline.labelled.columns import Columns
from pragmax.input_pipeline.labelled.reader import read_splits
from pragmax.input_pipeline.tables.table import Table

import samples
import studies

POSTS = studies.posts(1000)
BY_ID = {post["id"]: post for post in POSTS}


def coded(size=200, **keywords):
    """Ann gives the true label, and Bo the machine's."""
    rows = library.sample(POSTS, size, random=True, coders="ann,bo", **keywords).to_pandas()
    columns = {"ann": "truth", "bo": "llm"}
    rows["label"] = [BY_ID[it.id][columns[it.sample_coder]] for it in rows.itertuples()]
    return [rows[rows["sample_coder"] == name] for name in columns]


def read(*frames, **columns):
    first, *more = (Table.of(frame.to_dict("records")) for frame in frames)
    return read_splits(first, {}, Columns(finds_coders=True, **columns), more)


@pytest.mark.parametrize(
    ("overlap", "shared"), [(None, 200), (50, 50), ("30%", 60), (0.1, 20), (0, 0)]
)
def test_every_post_goes_to_a_coder_and_the_overlap_to_both(overlap, shared):
    ann, bo = ({*sheet["sample_number"]} for sheet in coded(overlap=overlap))
    assert (len(ann & bo), ann | bo) == (shared, {*range(1, 201)})
    assert len(ann) == len(bo)
    assert sum(number <= 100 for number in ann & bo) == shared / 2


@pytest.mark.parametrize(
    "keywords",
    [
        {"coders": "ann"},
        {"coders": "ann,Ann"},
        {"coders": "ann,../bo"},
        {"coders": "ann,final"},
        {"coders": "ann,bo", "overlap": 11},
        {"coders": "ann,bo", "overlap": "half"},
        {"overlap": 5},
        {"hide": "nothing"},
    ],
)
def test_wrong_coders_overlaps_and_columns_are_refused(keywords):
    with pytest.raises(InputError, match=r"--coders|--overlap|--hide"):
        library.sample(POSTS, 10, random=True, **keywords)


def test_coders_see_no_machines_answer_and_no_earlier_label(pragmax, refusal, tmp_path):
    answers = {"prediction": "hostile", "p_hostile": 0.9, "because": "late", "predicted_by": "m"}
    others = {"p_value": 3, "Label": "hostile", "machine_label": "hostile", "note": "x"}
    pd.DataFrame(POSTS).assign(**others, **answers).to_csv(posts := tmp_path / "p.csv", index=False)
    (classes := tmp_path / "classes.txt").write_text("hostile\nneutral\n")
    words = "sample", posts, "--n=20", "--random", "--classes", classes, "--hide=NOTE", "--out"
    pragmax(*words, tmp_path / "a.xlsx", "--coders=ann,bo")
    sheet = openpyxl.load_workbook(tmp_path / "a-bo.xlsx").worksheets[0]
    names = [cell.value for cell in sheet[1] if not cell.value.startswith("sample_")]
    assert names == ["id", "text", "label", "date", "p_value"]
    hidden = {
        n for it in sheet.column_dimensions.values() if it.hidden for n in range(it.min, it.max + 1)
    }
    assert [cell.value for cell in sheet[1] if cell.column not in hidden] == ["text", "label"]
    assert "a-ann.xlsx already exists" in refusal(*words, tmp_path / "a.xlsx", "--coders=ann,cy")
    assert not (tmp_path / "a-cy.xlsx").exists()
    assert "and are kept (see --hide): llm, truth" in pragmax(*words, tmp_path / "b.csv").err


def test_alpha_overall_and_by_class_is_that_of_the_krippendorff_package():
    rng = np.random.default_rng(0)
    codes = np.where(
        rng.random((3, 90)) < 0.6, rng.integers(3, size=90), rng.integers(3, size=(3, 90))
    )
    codes = np.where(rng.random(codes.shape) < 0.2, np.nan, codes)
    names = pd.DataFrame(codes.T, columns=["coder 1", "Coder 2", "coder 3"])
    names = names.map(lambda code: None if np.isnan(code) else ("awe", "joy", "rue")[int(code)])
    wide = names.assign(text=[f"post {n}" for n in range(90)])
    overall, *classes = lines = library.agree(wide)
    assert overall["alpha"] == pytest.approx(
        krippendorff.alpha(codes, level_of_measurement="nominal")
    )
    for code, line in enumerate(classes):
        marks = np.where(np.isnan(codes), np.nan, codes == code)
        assert line["alpha"] == pytest.approx(
            krippendorff.alpha(marks, level_of_measurement="nominal")
        )
    assert len(lines.disagreements) == (names.nunique(axis=1) > 1).sum() == overall["disagreements"]
    long = wide.melt("text", var_name="Annotator", value_name="label").dropna()
    sheets = [sheet[["text", "label"]] for _, sheet in long.groupby("Annotator")]
    for layout in (long, sheets):
        assert [it["alpha"] for it in library.agree(layout)] == pytest.approx(
            [it["alpha"] for it in lines]
        )
    rated = pd.DataFrame(codes.T, columns=list(names)).assign(text=wide["text"])
    (line,) = library.agree(rated, rating=True)
    assert line["alpha"] == pytest.approx(
        krippendorff.alpha(codes, level_of_measurement="interval")
    )


def test_columns_that_may_be_coders_are_named_with_their_flag():
    table = pd.DataFrame(POSTS[:100]).rename(columns={"truth": "ann", "llm": "bo"})
    for frame in (table, table.assign(label=None)):
        with pytest.raises(InputError, match="add --coder-columns 'bo,ann'"):
            read(frame)
    disputed = table["ann"] != table["bo"]
    found = read(table.assign(label=table["ann"].where(disputed)))
    assert [len(it.votes) for it in found.examples] == [2] * 100
    assert sum(it.is_corrected for it in found.examples) == disputed.sum()
    assert not any(it.votes for it in read(table.assign(label=table["ann"])).examples)
    with pytest.raises(InputError, match="has labels from two coders"):
        library.agree(table.assign(label=table["ann"]))


def test_sheets_are_joined_by_their_draw_even_if_one_has_lost_its_emoji():
    ann, bo = coded()
    mangled = bo.assign(text=bo["text"].str.encode("ascii", "replace").str.decode("ascii"))
    assert (
        library.agree([ann, mangled])
        == library.agree([ann, bo])
        == library.agree(pd.concat([bo, ann]))
    )
    assert library.agree([ann, bo])[0]["posts"] == 200, "copies of a text stay apart"
    assert len(read(ann, bo, ann).examples[0].votes) == 2, "a copy is no coder"
    others = library.sample(studies.posts(1000, seed=1), 200, random=True).to_pandas()
    assert len(read(ann, others.assign(label=others["truth"])).examples) == 400


def test_what_is_filled_in_on_the_disagreements_wins():
    ann, bo = coded()
    final = library.agree([ann, bo]).disagreements.to_pandas()
    assert len(final) == (ann["label"].to_numpy() != bo["label"].to_numpy()).sum()
    assert list(final)[:4] == ["text", "label", "coder_ann", "coder_bo"]
    final["label"] = final["coder_ann"]
    assert [it.labels[0] for it in read(final, bo, ann).examples] == list(ann["label"])
    assert studies.hostile(POSTS, [final, ann, bo]) == studies.hostile(POSTS, ann)
    assert library.agree([ann, bo, final]) == library.agree([ann, bo])
    final.loc[5:, "label"] = None
    assert sum(it.is_corrected for it in read(ann, bo, final).examples) == 5
    methods = library.estimate(None, POSTS, [ann, bo, final], weak_column="llm").methods
    assert f"alpha was {library.agree([ann, bo])[0]['alpha']:.2f}" in methods
    assert f"On the {len(final) - 5} posts where the coders still disagreed" in methods
    for use in (read, lambda sheet: studies.hostile(POSTS, sheet)):
        with pytest.raises(InputError, match="give the coders' sheets beside it"):
            use(final)


def test_a_table_with_a_column_for_each_coder_is_settled_in_the_same_way():
    table = pd.DataFrame(POSTS[:100]).rename(columns={"truth": "ann", "llm": "bo"})
    table = table.drop_duplicates("text")
    final = library.agree(table, coder_columns=["ann", "bo"]).disagreements.to_pandas()
    found = read(table, final.assign(label=final["ann"]), coders=["ann", "bo"])
    assert [it.labels[0] for it in found.examples] == list(table["ann"])


def test_each_coder_may_stop_early_but_none_may_skip_or_be_left_out():
    ann, bo = coded(overlap=40)
    stopped = bo.assign(label=bo["label"].where(bo["sample_number"] <= 100))
    assert studies.hostile(POSTS, [ann, stopped])["labelled"] == 160
    skipped = bo.assign(label=bo["label"].where(bo["sample_number"] > 20))
    with pytest.raises(InputError, match="has no label for the post whose sample_number is 3;"):
        studies.hostile(POSTS, [ann, skipped])
    with pytest.raises(InputError, match="give every coder's sheets"):
        studies.hostile(POSTS, [ann])
    with pytest.raises(InputError, match="give it every coder's sheets"):
        library.sample(POSTS, 10, random=True, labelled=ann)
    assert library.sample(POSTS, 10, random=True, labelled=[ann, bo])[0]["sample_number"] == 201


def test_finetune_and_evaluate_take_the_sheets_and_keep_their_votes(
    pragmax, classifier, tiny, tmp_path
):
    truth = dict(samples.labelled_posts(150, seed=5))
    posts = samples.write_csv(tmp_path / "posts.csv", [("text",), *((it,) for it in truth)])
    pragmax("sample", posts, "--n=120", "--random", "--coders=ann,bo", "--out", tmp_path / "a.csv")
    sheets, final = [tmp_path / "a-ann.csv", tmp_path / "a-bo.csv"], tmp_path / "final.csv"

    def fill(path, wrong_every):
        rows = pd.read_csv(path)
        slips = rows.index % wrong_every == wrong_every - 1
        rows.assign(label=rows["text"].map(truth).mask(slips, "low")).to_csv(path, index=False)

    fill(sheets[0], 1000)
    fill(sheets[1], 3)
    assert "Krippendorff's nominal alpha of" in pragmax("agree", *sheets, "--out", final).out
    alpha = json.loads(pragmax("agree", *sheets, "--json").out.splitlines()[0])["alpha"]
    fill(final, 1000)
    scores, alone = (
        json.loads(pragmax("evaluate", classifier, *files, "--json").out)
        for files in ([*sheets, final], sheets[:1])
    )
    assert (scores["rows"], scores["macro_f1"]) == (alone["rows"], alone["macro_f1"])
    assert scores["krippendorff_alpha"] == pytest.approx(alpha)

    pragmax(
        "finetune", *sheets, final, "--init", tiny, "--frozen", "--out", run := tmp_path / "run"
    )
    assert json.loads((run / "scores.json").read_text())["rows"] == 120
    again = read_splits(Table.open(run / "predictions.csv"), {}, Columns(finds_coders=True))
    assert {len(it.votes) for it in again.examples} == {2}
    rows = samples.read_csv(run / "predictions.csv")
    assert [it.labels[0] for it in again.examples] == [truth[row["text"]] for row in rows]
