"""Samples that are drawn within groups, and the comparisons that `estimate` makes from them."""

import collections
import json
import logging
import math

import numpy as np
import pandas as pd
import pytest

import pragmax as library
from pragmax import InputError

import samples
import studies

POSTS = [
    post | {"place": "village" if n % 50 == 0 else "town" if n % 3 == 0 else "city"}
    for n, post in enumerate(studies.posts(3000))
]


def estimated(sheets, posts=POSTS, **keywords):
    return library.estimate(None, posts, sheets, **{"weak_column": "llm"} | keywords)


@pytest.fixture(scope="module")
def by_month():
    return studies.filled_sheet(POSTS, 400, by="month")


def test_groups_share_the_sample_equally_and_a_small_one_gives_all_that_it_has():
    places = [row["place"] for row in studies.filled_sheet(POSTS, 300, by="place")]
    assert collections.Counter(places) == {"village": 60, "town": 120, "city": 120}
    assert collections.Counter(places[:30]) == {"village": 10, "town": 10, "city": 10}
    with pytest.raises(InputError, match="raise --n to 6"):
        library.sample(POSTS, 5, random=True, by="place")
    with pytest.raises(InputError, match="only for --random"):
        library.sample(POSTS, 50, by="place")


def test_a_sample_that_favours_a_class_is_weighted_back():
    sheet = studies.filled_sheet(POSTS, 200, by="truth")
    assert studies.true_share(sheet) == 0.5
    assert studies.hostile(POSTS, sheet)["share"] == pytest.approx(studies.true_share(POSTS))
    shuffled = sorted(POSTS, key=lambda post: post["text"])
    assert studies.hostile(shuffled, sheet)["share"] == pytest.approx(studies.true_share(POSTS))


def test_the_width_that_a_sample_promises_is_the_one_that_it_gives(caplog):
    posts = [post | {"truth": ("hostile", "neutral")[n // 150 % 2]} for n, post in enumerate(POSTS)]
    logging.getLogger("pragmax").addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, "pragmax"):
        sheet = studies.filled_sheet(posts, 300, by="place")
    logging.getLogger("pragmax").removeHandler(caplog.handler)
    promised = float(caplog.text.partition("about ±")[2].split()[0])
    assert 50 * np.ptp(studies.hostile(posts, sheet)["labels_alone"][1:]) == pytest.approx(
        promised, abs=0.15
    )


def test_a_sample_is_continued_in_its_groups_and_a_plain_one_can_be_topped_up():
    whole = studies.filled_sheet(POSTS, 150, by="place")
    assert studies.filled_sheet(POSTS, 50, labelled=whole[:100]) == whole[100:]
    plain = studies.filled_sheet(POSTS, 100)
    more = studies.filled_sheet(POSTS, 60, by="place", labelled=plain)
    assert not {row["id"] for row in plain} & {row["id"] for row in more}
    lines = estimated([pd.DataFrame(plain), pd.DataFrame(more)], by="place", only="hostile")
    assert lines[0]["labelled"] == 160
    assert min(line["labelled"] for line in lines) > 40
    with pytest.raises(InputError, match="skipping posts biases"):
        estimated(more)


def test_groups_that_have_changed_or_that_differ_among_the_sheets_are_refused(by_month):
    by_place = studies.filled_sheet(POSTS, 90, by="place")
    with pytest.raises(InputError, match="cannot be weighted together"):
        estimated([pd.DataFrame(by_place), pd.DataFrame(by_month)])
    with pytest.raises(InputError, match="was drawn by 'place'; give that"):
        studies.filled_sheet(POSTS, 90, by="month", labelled=by_place)
    merged = [post | {"place": post["place"].replace("town", "city")} for post in POSTS]
    with pytest.raises(InputError, match="posts, which has changed since"):
        estimated(by_place, merged)
    with pytest.raises(InputError, match="was drawn by 'place', and unknown column"):
        estimated(by_place, pd.DataFrame(POSTS).drop(columns="place"))
    with pytest.raises(InputError, match="1 of them have no label yet"):
        estimated(by_place[:2])


def test_march_differs_from_the_other_months_and_they_do_not_from_each_other(by_month):
    found = estimated(by_month, by="month", differences=True)
    shares = {line["group"]: line["share"] for line in found if line["label"] == "hostile"}
    pairs = [line for line in found.differences if line["label"] == "hostile"]
    assert len(pairs) == 6
    for line in pairs:
        assert line["difference"] == shares[line["group"]] - shares[line["other_group"]]
        assert (line["p"] < 0.05) == ("2024-03" in (line["group"], line["other_group"]))
        assert line["unadjusted_p"] <= line["p"]
        assert line["joint_p"] < 1e-9
    alone = estimated(by_month, by="month", differences=True, only="Hostile").differences
    assert [it["p"] for it in alone] == pytest.approx([it["p"] for it in pairs]), "two mirror one"
    assert "stratified by month (4 strata)" in found.methods
    assert list(found.differences.to_pandas())[:4] == [
        "group",
        "other_group",
        "label",
        "difference",
    ]


def test_two_columns_make_a_group_of_each_combination(by_month):
    lines = estimated(by_month, by="date,place", per="month", only="hostile")
    assert [line["group"] for line in lines[1:4]] == [f"city / 2024-0{n}" for n in (1, 2, 3)]
    assert sum(line["posts"] for line in lines[1:]) == 3000
    sheet = studies.filled_sheet(POSTS, 120, by=["place", "date"], per="month", day_first=True)
    assert {it["labelled"] for it in estimated(sheet, by=["place", "month"])[2:]} == {10}


def test_a_regression_has_categories_numbers_and_a_trend_in_time():
    rng = np.random.default_rng(0)
    days, likes, right = (
        rng.integers(0, 140, 8000),
        rng.integers(0, 2000, 8000),
        rng.random(8000) < 0.3,
    )
    logits = -2 + 0.1 * days / 7 + 0.0005 * likes + right
    true = np.where(rng.random(8000) < 1 / (1 + np.exp(-logits)), "hostile", "neutral")
    posts = pd.DataFrame(
        {"text": [f"post {n}" for n in range(8000)], "truth": true, "likes": likes}
    )
    posts["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    posts["party"] = np.where(right, "Greens", "Whigs")
    posts["llm"] = np.where(rng.random(8000) < 0.85, true, "hostile")
    sheet = studies.filled_sheet(posts, 1500)
    found = estimated(sheet, posts, regress="party,date,likes", only="hostile").coefficients
    expected = {"intercept": -2, "party: Greens": 1, "date, per week": 0.1, "likes": 0.0005}
    assert [line["term"] for line in found] == list(expected)
    assert found[1]["reference"] == "Whigs"
    for line in found:
        assert line["coefficient"] == pytest.approx(
            expected[line["term"]], abs=3 * line["standard_error"]
        )
        assert line["p"] < 0.001
        assert line["odds_ratio_low"] == pytest.approx(math.exp(line["low"]))


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"differences": True}, "only for groups from --by"),
        ({"by": "day", "differences": True}, "compares 2 to 100 groups"),
        ({"regress": "text"}, "groups, over the"),
        ({"regress": "place,copy"}, "follows from the other terms"),
        ({"regress": "lone"}, "no labelled post has 'lone: yes'"),
        ({"regress": "dirty"}, "holds '#VALUE!' among its numbers"),
        ({"regress": "place=Rome"}, "unknown value of 'place'"),
        ({"regress": "gappy"}, "is empty for 1,500 posts"),
        ({"regress": "place", "per": "week"}, "no column of --regress holds dates"),
        ({"regress": "plaice"}, "did you mean 'place'"),
        ({"only": "hostle"}, "did you mean 'hostile'"),
        ({"group_column": "same"}, "the same for every post"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(by_month, keywords, said):
    unlabelled = max({post["id"] for post in POSTS} - {row["id"] for row in by_month})
    posts = pd.DataFrame(POSTS).assign(
        same=1, gappy=[3, None] * 1500, dirty=[1, 2, 3, 4, "#VALUE!"] * 600
    )
    posts["copy"], posts["lone"] = posts["place"], np.where(posts["id"] == unlabelled, "yes", "no")
    with pytest.raises(InputError, match=said):
        estimated(by_month, posts, **keywords)


def test_authors_who_always_say_the_same_count_for_less(by_month):
    posts = [post | {"author": f"{post['truth']} {n % 15}"} for n, post in enumerate(POSTS)]
    plain, clustered = (
        studies.hostile(posts, by_month, group_column=it) for it in (None, "author")
    )
    assert clustered["share"] == pytest.approx(plain["share"])
    assert clustered["high"] - clustered["low"] > 3 * (plain["high"] - plain["low"])
    each_their_own = studies.hostile(posts, by_month, group_column="id")
    assert each_their_own["low"] == pytest.approx(plain["low"], abs=0.005)


@pytest.mark.parametrize("column", ["llm", "prediction"])
def test_ratings_give_means_their_differences_and_slopes(column):
    rng = np.random.default_rng(0)
    posts = pd.DataFrame(POSTS).drop(columns="llm")
    posts["truth"] = rng.integers(1, 5, 3000) + (posts["place"] == "town")
    posts[column] = (posts["truth"] + rng.normal(0.5, 0.5, 3000)).round(2)
    source = {"rating": True} if column == "llm" else {"weak_column": None}
    sheet = studies.filled_sheet(posts, 300)
    found = estimated(sheet, posts, by="place", differences=True, regress="place", **source)
    whole = found[0]
    assert whole["low"] < posts["truth"].mean() < whole["high"] < whole["plain_mean"]
    assert whole["plain_mean"] == pytest.approx(posts[column].mean())
    assert whole["labels_alone"][0] == pytest.approx(np.mean([row["label"] for row in sheet]))
    assert whole["high"] - whole["low"] < 0.6 * np.ptp(whole["labels_alone"][1:])
    assert found.differences[0]["difference"] == pytest.approx(-1, abs=0.2)
    intercept, town, _ = (line["coefficient"] for line in found.coefficients)
    assert (intercept, town) == pytest.approx((2.5, 1), abs=0.2)
    assert "Pearson correlation" in found.methods


def test_the_names_of_folders_and_files_are_columns(pragmax, tmp_path):
    for place in ("city", "town", "village"):
        (folder := tmp_path / "posts" / place).mkdir(parents=True)
        pd.DataFrame([it for it in POSTS if it["place"] == place]).to_csv(
            folder / f"{place}.2024.csv.gz", index=False
        )
    posts, sheet = tmp_path / "posts", tmp_path / "sheet.csv"
    pragmax("sample", posts, "--n=90", "--random", "--by=folder", "--out", sheet)
    rows = [row | {"label": row["truth"]} for row in samples.read_csv(sheet)]
    assert all(row["file"] == f"{row['folder']}.2024" == f"{row['place']}.2024" for row in rows)
    pd.DataFrame(rows).to_csv(sheet, index=False)
    words = "estimate", posts, "--weak-column=llm", "--labelled", sheet, "--json", "--only=hostile"
    lines = [*map(json.loads, pragmax(*words, "--by=file", "--differences").out.splitlines())]
    assert [line["group"] for line in lines[:4]] == [None, "city.2024", "town.2024", "village.2024"]
    assert (
        lines[4:]
        == estimated(sheet, posts, by="file", differences=True, only="hostile").differences
    )
    terms = [json.loads(it)["term"] for it in pragmax(*words, "--regress=folder").out.splitlines()]
    assert terms == ["intercept", "folder: town", "folder: village"]


def test_a_regression_can_name_its_reference_and_shows_a_small_slope(by_month, tmp_path):
    posts = pd.DataFrame(POSTS).assign(code=[1, 2, 3] * 1000)
    posts["fans"] = np.where(posts["truth"] == "hostile", 20_000, 0) + np.arange(3000) * 20
    found = estimated(by_month, posts, regress=["place=Town", "code=3"], only="hostile")
    terms = [(line["term"], line["reference"]) for line in found.coefficients[1:]]
    assert terms == [
        ("place: city", "town"),
        ("place: village", "town"),
        ("code: 1", "3"),
        ("code: 2", "3"),
    ]
    assert "were place (against town); code (against 3)." in found.methods
    (_, line) = estimated(
        by_month, posts, regress="fans", only="hostile", out=tmp_path / "a.html"
    ).coefficients
    assert "fans (× 1,000)" in (page := (tmp_path / "a.html").read_text())
    assert f"{line['odds_ratio'] ** 1000:#.3g} (" in page


def test_a_machines_lists_of_labels_count_for_each_label():
    lists = ["hostile;late", "late", "hostile", "late; neutral"]
    posts = [post | {"truth": lists[n % 4], "llm": lists[n % 4]} for n, post in enumerate(POSTS)]
    counts = {
        it["label"]: it["plain_count"] for it in estimated(studies.filled_sheet(posts, 200), posts)
    }
    assert counts == {"hostile": 0.5, "late": 0.75, "neutral": 0.25}
