import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from pragmax import InputError
from pragmax.input_pipeline.files import tables
from pragmax.input_pipeline.files.table_writer import write_table
from pragmax.input_pipeline.files.tables import Broken, Table
from pragmax.input_pipeline.labelled import (
    Columns,
    Example,
    hold_out_dev,
    label_names,
    read_examples,
)

import samples

CLEAN = [("hello, you", "NA"), ("null", "007")]


def saved(path, content):
    data = content if isinstance(content, bytes) else content.encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def texts(path):
    table = Table.open(path)
    return [row.text(table.text_column) for row in table.rows()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"hello, you",NA\nnull,007\n'),
        ("a.CSV", '\ufeffText, LABEL\r\n"hello, you",NA\r\n\r\n,\r\nnull, 007'),
        ("a.csv", "text;label\nhello, you;NA\nnull;007\n"),
        ("a.csv", "sep=|\ntext|label\rhello, you|NA\rnull|007\r"),
        ("a.csv", 'My posts, May\n,,\nid,Tweet Text,label,\n1,"hello, you",NA,\n2,null,007,\n'),
        ("a.csv", 'Tweet\n\ntext,label\n"hello, you",NA\nnull,007\n'),
        ("a.csv", 'id, text, label\n1, "hello, you", NA\n2, "null", 007\n'),
        ("a.csv", f'text,label,raw\n"hello,\nyou",NA\n"null\n",007,"{"x," * 99_999}",\n'),
        (
            "a.tsv",
            'id\ttext\tlabel\n1\t"\t\n2\tunlabelled\n3\t"\t\n4\thello, you\tNA\n5\tnull\t007',
        ),
        ("a.tsv.gz", "label\ttext\nNA\thello, you\n007\tnull\n"),
        ("a.jsonl", '{"text": "hello, you", "label": "NA"}\n\n{"label": "007", "text": "null"}'),
        (
            "a.jsonl",
            '{"post": "hello, you", "label": "NA", "data": []}\n{"post": "x", "label": NaN}\n'
            '{"post": "null", "label": "007", "data": {"k": 1}}',
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, content):
    examples = read_examples(saved(tmp_path / name, content), Columns())
    assert [(example.text, example.label) for example in examples] == CLEAN


@pytest.mark.parametrize("name", ["a.parquet", "a.parquet.gz"])
def test_reads_parquet(tmp_path, name):
    times = pyarrow.array([1, 1_700_000_000_123_456_789], pyarrow.timestamp("ns", "UTC"))
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table({"at": times, "text": ["one", None]}), sink)
    assert texts(saved(tmp_path / name, sink.getvalue().to_pybytes())) == ["one", ""]


@pytest.mark.parametrize(
    "posts",
    [
        ['"never closed', "second", "third"],
        ['"opened here', "second", 'and closed here"'],
        ['"Well" she said', 'six foot 2"', "third"],
    ],
)
def test_a_stray_quote_in_a_tsv_swallows_no_row(tmp_path, posts):
    lines = [f"{number}\t{post}\tx\n" for number, post in enumerate(posts)]
    assert texts(saved(tmp_path / "a.tsv", "id\ttext\tlabel\n" + "".join(lines))) == posts


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_properly_quoted_posts_may_span_lines(tmp_path, name):
    posts = ['two\nlines, "quoted"', "bare\rreturn", "plain"]
    rows = [("id", "text"), *enumerate(posts)]
    samples.write_csv(tmp_path / name, rows, delimiter="," if name == "a.csv" else "\t")
    assert texts(tmp_path / name) == posts


def test_one_column_keeps_its_unquoted_separators_and_empty_cells(tmp_path):
    posts = ["well, text, then", "a;b", "", "c,", "like, share, post"]
    assert texts(saved(tmp_path / "a.csv", "\n".join(["Text", *posts]))) == posts


def test_retweets_and_long_tweets_give_their_full_text(tmp_path):
    cut = {"text": "cut…"}
    retweet = {**cut, "referenced_tweets": [{"type": "retweeted", "id": "7"}]}
    quote = {"text": "whole", "referenced_tweets": [{"type": "quoted", "id": "7"}]}
    records = [
        {**cut, "extended_tweet": {"full_text": "whole"}},
        {"full_text": "cut…", "retweeted_status": {"full_text": "whole"}},
        {**cut, "retweeted_status": {**cut, "extended_tweet": {"full_text": "whole"}}},
        {"data": {**cut, "note_tweet": {"text": "whole"}}},
        {"data": [retweet], "includes": {"tweets": [{"id": "7", "text": "whole"}]}},
        {"data": [quote], "includes": {"tweets": [{"id": "7", "text": "another"}]}},
        {**cut, "referenced_tweets": [{"type": "retweeted", "id": "7", "text": "whole"}]},
    ]
    path = saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    assert texts(path) == ["whole"] * len(records)


@pytest.mark.parametrize(
    ("name", "posts", "broken"),
    [
        ("tweet_parser/original_format_examples.json", 25, 0),
        ("tweet_parser/public_api_sample.json", 20, 0),
        ("twarc-csv/brexit.jsonl", 100, 0),
        ("twarc-csv/streaming_output_with_error.jsonl", 7, 1),
    ],
)
def test_reads_real_api_payloads(public_data, name, posts, broken):
    rows = list(Table.open(public_data / "twitter_api_samples" / name).rows_and_faults())
    found = [row.text("text") for row in rows if not isinstance(row, Broken)]
    assert (len(found), len(rows) - len(found)) == (posts, broken)
    assert not [text for text in found if text.startswith("RT @") and text.endswith("…")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", "text\n", "has no rows"),
        ("a.csv", "kind,words\nreply,hi\npost,yo\npost,so\n", "only 'kind', 'words'"),
        ("a.csv", ",words,kind\n0,hi,tweet\n1,yo,tweet\n", "only '', 'words', 'kind'"),
        ("a.csv", "post,message\n1,hi\n", "both 'post' and 'message'"),
        ("a.csv", "id,words\n1,hi\n", "no column 'text', only 'id', 'words'.*--text-column"),
        ("a.csv", "text,label\nhi,a\nhi, you,b\n", "line 3: more cells than the header"),
        ("a.csv", "text,label\nhi,a\ncafé,b\n".encode("cp1252"), "line 3: not saved .* UTF-8"),
        ("a.txt", "hello there".encode("utf-16"), "not UTF-8"),
        ("a.txt", "hello there".encode("utf-16-le"), "not UTF-8"),
        ("a.txt", "x" * (tables.MAX_TEXT + 1), "line 1: the text is over 100,000 characters"),
        ("a.json", '[{"text": "hi"}]', "JSON Lines"),
        ("a.jsonl", '{"text": ' + "[" * 100_000, "line 1: not a whole JSON object"),
        ("a.parquet", "text\nhi", "not whole Parquet"),
        ("a.xlsx", "PK", "save it as one of"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        texts(saved(tmp_path / name, content))


def test_a_bad_first_byte_or_an_early_cut_costs_only_its_own_rows(tmp_path):
    first_bad = saved(tmp_path / "a.txt", b"\xe9t\xe9\ngood\n")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"text\ngood\n")[:-4])
    for path in (first_bad, tmp_path / "b.csv.gz"):
        assert sorted(type(row).__name__ for row in Table.open(path).rows_and_faults()) == [
            "Broken",
            "Row",
        ]


def test_labels_are_in_natural_order_in_their_commonest_spelling():
    labels = ["2", "10", "1", "1.0", "joy", "Joy", "Joy", "ｊｏｙ.", "anger"]
    assert label_names(Example("x", label) for label in labels) == ("1", "2", "10", "anger", "Joy")


def test_dev_is_seeded_stratified_and_keeps_duplicates_together():
    examples = [Example(f"post {n // 2}", "rare" if n < 40 else "usual") for n in range(400)]
    train, dev, _ = hold_out_dev(examples, seed=1)
    assert hold_out_dev(examples, seed=1).dev == dev != hold_out_dev(examples, seed=2).dev
    assert [example.label for example in dev] == ["rare"] * 4 + ["usual"] * 36
    assert not {example.text for example in dev} & {example.text for example in train}


def test_only_cells_that_would_run_as_formulas_are_guarded(tmp_path):
    risky, harmless = ["=1+1", "+cmd|x", "- a list", "@SUM(1)"], ["-1.5", "@ann hi (lol)", "a=b"]
    rows = [{"text": text} for text in risky + harmless]
    write_table(tmp_path / "a.csv", ["text"], rows)
    write_table(tmp_path / "raw.csv", ["text"], rows, raw=True)
    assert texts(tmp_path / "a.csv") == [f"'{text}" for text in risky] + harmless
    assert texts(tmp_path / "raw.csv") == risky + harmless
