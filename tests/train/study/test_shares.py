"""Whose labels and which answers a share rests on, and what it says of that."""

import json
import random
import tracemalloc

import pandas as pd
import pytest

import pragmax as library
from pragmax import InputError

import samples
import studies

POSTS = studies.posts(1000)


@pytest.fixture(scope="module")
def sheet():
    return studies.filled_sheet(POSTS, 200)


def saved(path, rows):
    return samples.write_csv(path, [list(rows[0]), *(row.values() for row in rows)])


def hostile_votes(*coders):
    return sum(row["label"] == "hostile" for rows in coders for row in rows)


def stricter(sheet):
    return [row | {"label": row["llm"]} for row in sheet]


def test_two_sheets_of_one_draw_are_two_coders_in_either_order(sheet):
    ann, bo = pd.DataFrame(sheet), pd.DataFrame(stricter(sheet))
    found = studies.hostile(POSTS, [ann, bo])
    assert found["labelled"] == 200
    assert found["labels_alone"][0] == pytest.approx(hostile_votes(sheet, stricter(sheet)) / 400)
    assert studies.hostile(POSTS, [bo, ann]) == found
    assert studies.hostile(POSTS, pd.concat([ann, bo])) == found
    assert studies.hostile(POSTS, [ann, bo, ann.sample(frac=1)]) == found, "a copy is no coder"
    both = ann.assign(ann=ann["label"], bo=bo["label"], label=None)
    assert studies.hostile(POSTS, both, coder_columns=["ann", "bo"]) == found


def test_each_of_a_coders_several_labels_counts_by_its_share_of_the_coders(sheet):
    coded = [row | {"label": "", "ann": "hostile;neutral", "bo": "neutral"} for row in sheet]
    posts = [post | {"p_neutral": 0.0} for post in predicted(())]
    found = studies.hostile(posts, coded, weak_column=None, coder_columns=["ann", "bo"])
    assert found["labels_alone"][0] == 0.5


def test_a_label_column_that_was_sorted_alone_is_refused_and_whole_rows_may_be(sheet):
    by_label = sorted(sheet, key=lambda row: row["label"])
    assert studies.hostile(POSTS, by_label) == studies.hostile(POSTS, sheet)
    parted = [row | {"label": other["label"]} for row, other in zip(sheet, by_label, strict=True)]
    with pytest.raises(InputError, match="sorted without the others"):
        studies.hostile(POSTS, parted)
    rare_at_first = [row | {"label": "neutral" if n else "hostile"} for n, row in enumerate(sheet)]
    assert studies.hostile(POSTS, rare_at_first)["labels_alone"][0] == 1 / 200


def test_votes_enter_as_fractions_and_a_correction_wins(sheet):
    tied = [row | {"label": "", "hostile": 1, "neutral": 1} for row in sheet]
    flags = {"vote_columns": ["hostile", "neutral"]}
    assert studies.hostile(POSTS, tied, **flags)["share"] == 0.5
    corrected = [row | {"label": "neutral"} for row in tied[:50]]
    for sheets in (corrected + tied[50:], [pd.DataFrame(tied), pd.DataFrame(corrected)]):
        assert studies.hostile(POSTS, sheets, **flags)["labels_alone"][0] == 75 / 200


def test_what_is_left_out_or_shared_among_coders_is_counted(pragmax, sheet, tmp_path):
    begun = stricter(sheet[:150]) + [row | {"label": ""} for row in sheet[150:]]
    files = [saved(tmp_path / f"{n}.csv", rows) for n, rows in enumerate((sheet, begun, sheet))]
    posts = saved(tmp_path / "posts.csv", POSTS)
    said = pragmax("estimate", posts, "--weak-column=llm", "--labelled", *files).out
    disputed = sum(row["llm"] != row["truth"] for row in sheet[:150])
    assert "with no label, left out: 50" in said
    assert "repeat another's labels exactly, left out: 1" in said
    assert "several coders: 150" in said
    assert f"each coder counts equally: {disputed}" in said


def test_nobody_can_vouch_for_a_sheet_that_shows_its_skips(sheet):
    easy = [row for row in sheet if row["llm"] == row["truth"]]
    with pytest.raises(InputError, match="skipping posts biases") as refused:
        studies.hostile(POSTS, easy, assume_random=True)
    assert "assume" not in str(refused.value)
    with pytest.raises(InputError, match="from 1,000 posts, and these are 1,010"):
        studies.hostile(POSTS + POSTS[:10], sheet, assume_random=True)


def test_a_post_with_nothing_visible_is_no_skip():
    posts = [*POSTS[:30], POSTS[30] | {"text": "&nbsp;"}]
    assert studies.hostile(posts, studies.filled_sheet(posts, 31))["labelled"] == 30


def test_with_every_post_labelled_the_intervals_have_no_width():
    posts = POSTS[:300]
    lines = library.estimate(
        None, posts, studies.filled_sheet(posts, 300), weak_column="llm", by=["month"]
    )
    assert lines[0]["share"] == studies.true_share(posts)
    assert len(lines) == 10
    assert all(line["low"] == line["share"] == line["high"] for line in lines)


def test_a_post_in_two_draws_counts_once(sheet):
    other = studies.filled_sheet(POSTS, 200, seed=1)
    found = studies.hostile(POSTS, [pd.DataFrame(sheet), pd.DataFrame(other)])
    assert found["labelled"] == len({row["id"] for row in sheet + other}) < 400


def test_a_sample_is_continued_among_its_own_posts_in_any_order(sheet):
    posts = sorted(POSTS, key=lambda post: post["text"])
    more = studies.filled_sheet(posts, 700, labelled=sheet)
    found = studies.hostile(posts, [pd.DataFrame(sheet), pd.DataFrame(more)])
    assert found["labelled"] == len({row["id"] for row in sheet + more})
    with pytest.raises(InputError, match="is not among the posts"):
        studies.filled_sheet(studies.posts(1000, seed=1), 10, labelled=sheet)


def test_each_share_says_what_it_rests_on(pragmax, sheet, tmp_path):
    drawn = {row["id"] for row in sheet}
    small = [post["id"] for post in POSTS[:40]]
    unseen = [post["id"] for post in POSTS[40:] if post["id"] not in drawn][:5]
    places = dict.fromkeys(small, "small") | dict.fromkeys(unseen, "unseen")
    posts = saved(tmp_path / "a.csv", [it | {"place": places.get(it["id"], "big")} for it in POSTS])
    command = "estimate", posts, "--weak-column=llm", "--by=place", "--labelled"
    command += (saved(tmp_path / "sheet.csv", sheet),)
    lines = map(json.loads, pragmax(*command, "--json").out.splitlines())
    assert {line["group"]: line["method"] for line in lines} == {
        None: "PPI++",
        "big": "PPI++",
        "small": "labels alone",
        "unseen": "model alone",
    }
    printed = pragmax(*command, "--out", tmp_path / "page.html").out.splitlines()
    marks = {line.split()[0]: line.count("*") for line in printed if line}
    assert (marks["big"], marks["small"], marks["unseen"]) == (0, 2, 4)
    assert "For 2 of the 8 shares, the model could not" in (tmp_path / "page.html").read_text()


def test_a_class_that_only_the_machine_gave_has_a_row(sheet, tmp_path):
    drawn = {row["id"] for row in sheet}
    others = [post["id"] for post in POSTS if post["id"] not in drawn]
    answers = ["Spam.", "spam", "I cannot say", "not hostile", "N/A", "ERROR", "hostile or neutral"]
    odd = dict(zip(others, answers, strict=False))
    posts = [post | {"llm": odd.get(post["id"], post["llm"])} for post in POSTS]
    lines = library.estimate(None, posts, sheet, weak_column="llm")
    assert [line["label"] for line in lines] == ["hostile", "neutral", "Spam"]
    assert (lines[2]["share"], lines[2]["plain_count"]) == (0, 0.002)
    assert lines[2]["high"] > 0.002
    (classes := tmp_path / "classes.txt").write_text("hostile\nneutral\nnot hostile\n")
    lines = library.estimate(None, posts, sheet, weak_column="llm", classes=classes)
    assert (lines[2]["label"], lines[2]["plain_count"]) == ("not hostile", 0.001)


def test_answers_that_the_samples_labels_have_reached_are_refused(sheet):
    drawn = {row["id"] for row in sheet}
    posts = [post | {"llm": post["truth"] if post["id"] in drawn else "hostile"} for post in POSTS]
    with pytest.raises(InputError, match="its labels have reached those answers"):
        studies.hostile(posts, sheet)


def predicted(learned):
    """As `predict` writes them, for a model that has learned the posts with these ids."""
    return [
        post
        | {"prediction": post["llm"], "p_hostile": 0.4 if post["llm"] == "hostile" else 0.1}
        | {"p_neutral": 0.6 if post["llm"] == "hostile" else 0.9}
        | {"predicted_by": "m (0f)", "in_training": "yes" if post["id"] in learned else "no"}
        for post in POSTS
    ]


def test_the_plain_count_is_of_the_predictions_and_not_of_the_likeliest_class(sheet):
    found = studies.hostile(predicted(()), sheet, weak_column=None)
    assert found["plain_count"] == sum(post["llm"] == "hostile" for post in POSTS) / 1000
    backwards = [dict(reversed(post.items())) for post in predicted(())]
    assert studies.hostile(backwards, sheet, weak_column=None) == found


@pytest.mark.parametrize("weak_column", [None, "prediction"])
def test_training_posts_may_be_in_a_sample_only_as_often_as_chance_has_it(sheet, weak_column):
    def found(learned):
        return studies.hostile(predicted(learned), sheet, weak_column=weak_column)

    drawn = [row["id"] for row in sheet]
    assert found({post["id"] for post in POSTS[:900]})["method"] == "PPI++"
    kept_apart = found({post["id"] for post in POSTS[:300]} - {*drawn})
    assert (kept_apart["method"], kept_apart["share"]) == (
        "labels alone",
        studies.true_share(sheet),
    )
    with pytest.raises(InputError, match=r"has learned from 20 of the 200 .* --seed 1`"):
        found(drawn[:20])


def test_a_first_format_sheet_that_met_its_training_posts_still_gives_its_labels():
    """Release 0.2.0 ranked the posts by these numbers, for training and for estimating alike."""
    draw = random.Random(0)
    ranked = sorted(POSTS, key=lambda _: draw.random())[:200]
    record = {"sample_method": "random", "sample_out_of": 1000, "sample_seed": 0}
    sheet = [
        {"text": post["text"], "label": post["truth"], "sample_number": number, **record}
        for number, post in enumerate(ranked, start=1)
    ]
    found = studies.hostile(predicted([it["id"] for it in ranked[:20]]), sheet, weak_column=None)
    assert (found["method"], found["share"]) == ("labels alone", studies.true_share(ranked))


def test_stored_predictions_show_that_a_post_can_have_several_labels_or_none(sheet):
    posts = [post | {"p_neutral": 0.0} for post in predicted(())]
    blank = [row | {"label": row["truth"].replace("neutral", "")} for row in sheet]
    found = studies.hostile(posts, blank, weak_column=None, blanks="none")
    assert found["labels_alone"][0] == studies.true_share(sheet)


def test_a_sheet_of_a_later_format_and_three_columns_of_groups_are_refused(sheet):
    with pytest.raises(InputError, match="upgrade pragmax"):
        studies.hostile(POSTS, [row | {"sample_format": 3} for row in sheet])
    with pytest.raises(InputError, match="one or two columns"):
        studies.hostile(POSTS, sheet, by=["date", "llm", "truth"])


def test_memory_does_not_grow_with_the_posts_times_the_classes():
    posts = [{"text": f"post {n}", "llm": f"c{n % 200}"} for n in range(40_000)]
    sheet = [row | {"label": row["llm"]} for row in library.sample(posts, 300, random=True)]
    tracemalloc.start()
    lines = library.estimate(None, posts, sheet, weak_column="llm")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [line["plain_count"] for line in lines] == [0.005] * 200
    assert peak < 40_000 * 200 * 8, "the size of one table of their answers"
