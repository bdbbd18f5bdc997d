"""The benchmark's tasks, from their owners' files or from made-up ones."""

import pytest

from pragmax import InputError
from pragmax.input_pipeline.labelled.splits import draw
from pragmax.input_pipeline.tasks.catalogue import TASKS
from pragmax.input_pipeline.tasks.layouts import Plain

import samples

# The paper's Table 2, which rounds to hundreds from 1,000 on.
PAPERS_SIZES = {
    "crisis": (48_000, 6000, 6000),
    "emotion": (3300, 374, 1400),
    "hate_davidson": (19_800, 2500, 2500),
    "humor_meaney": (8000, 1000, 1000),
    "irony_a": (3500, 384, 784),
    "offense": (11_900, 1300, 860),
    "stance": (2600, 292, 1300),
}
PLAIN = [name for name, task in TASKS.items() if isinstance(task.layouts[0], Plain)]


def sizes(labelled):
    return [len(labelled.rows_in(split)) for split in ("train", "dev", "test")]


@pytest.mark.parametrize("name", PAPERS_SIZES)
def test_real_splits_have_the_papers_sizes(public_data, name):
    assert sizes(TASKS[name].read(public_data)) == pytest.approx(PAPERS_SIZES[name], rel=0.045)


@pytest.mark.parametrize(("name", "hashtag"), [("irony_a", "#sarcasm"), ("stance", "#semst")])
def test_collecting_hashtags_go_and_others_stay(public_data, name, hashtag):
    words = [it.text.lower().split() for it in TASKS[name].read(public_data).examples]
    assert not any(hashtag in post for post in words)
    assert sum(any(word.startswith("#") for word in post) for post in words) > 1000


@pytest.mark.parametrize("name", PLAIN)
def test_a_set_that_is_not_public_is_read_from_a_plain_table(tmp_path, name):
    task = TASKS[name]
    with pytest.raises(InputError, match=r"lacks a table .*; get it from \w"):
        task.read(tmp_path)
    labels = [label.upper().replace("_", " ") for label in task.label_names]
    rows = [(f"post number {n} #sarcasm", labels[n % len(labels)]) for n in range(60)]
    (tmp_path / name).mkdir()
    samples.write_csv(tmp_path / name / "posts.csv", [("Text", "Label"), *rows], delimiter=";")
    labelled = task.read(tmp_path)
    assert sizes(labelled) == ([0, 0, 60] if task.trained_on else [48, 6, 6])
    assert set(labelled.labels) == set(task.label_names)
    assert ("#sarcasm" in labelled.examples[0].text) == (not name.startswith("sarcasm"))


def test_van_hees_and_the_stance_tasks_own_files_are_read(tmp_path):
    def write(name, header, rows, encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        lines = ("\t".join(map(str, row)) for row in (header, *rows))
        (tmp_path / name).write_text("\r\n".join(lines), encoding=encoding)

    header = "Tweet index", "Label", "Tweet text"
    rows = [(n, n % 4, f'"so glad, {n} #Irony') for n in range(48)]
    write("irony_semeval2018/datasets/train/SemEval2018-T3-train-taskB_emoji.txt", header, rows[8:])
    gold = "irony_semeval2018/datasets/goldtest_TaskB/SemEval2018-T3_gold_test_taskB_emoji.txt"
    write(gold, header, rows[:8])
    irony = TASKS["irony_b"].read(tmp_path)
    assert sizes(irony) == [36, 4, 8]
    assert irony.examples[-1][:2] == ('"so glad, 7', ("other",))

    header, stances = ("ID", "Target", "Tweet", "Stance"), ("NONE", "AGAINST", "FAVOR")
    rows = [(n, "Atheism", f"café {n} #SemST", stances[n % 3]) for n in range(36)]
    parts = {"trainingdata": rows[:27], "trialdata": rows[27:30], "testdata-taskA": rows[30:]}
    for name, part in parts.items():
        write(f"stance_semeval2016/{name}-all-annotations.txt", header, part, "latin-1")
    stance = TASKS["stance"].read(tmp_path)
    assert sizes(stance) == [27, 3, 6]
    assert stance.examples[-1][:3] == ("café 35", ("favor",), "Atheism")


@pytest.mark.parametrize(
    "gold",
    ["id;label;text\n1;0;so glad\n", "text\tlabel\tid\nso glad\t0\t1\n", "id\tlabel\ttext\n"],
)
def test_a_test_file_without_posts_is_refused_and_not_replaced_by_training_rows(tmp_path, gold):
    (layout,) = TASKS["irony_b"].layouts
    train = "".join(f"{n}\t{n % 4}\tso glad, {n}\n" for n in range(48))
    for name, text in zip(layout.files, (train, gold), strict=True):
        path = tmp_path / layout.folder / name
        path.parent.mkdir(parents=True)
        path.write_text(text)
    with pytest.raises(InputError, match=r"gold_test.* no posts .* tabs between id, label, text"):
        TASKS["irony_b"].read(tmp_path)


def test_olids_test_labels_are_found_by_id_however_it_is_spelled(tmp_path):
    (folder := tmp_path / "offense_olid").mkdir()
    rows = [(n, f"post {n}", ("OFF", "NOT")[n % 2]) for n in range(30)]
    train = [("id", "tweet", "subtask_a"), *rows]
    test = [("ID", "Tweet"), (71, "oh"), (" ",), (72, "hi")]
    samples.write_csv(folder / "olid-training-v1.0.tsv", train, delimiter="\t")
    samples.write_csv(folder / "testset-levela.tsv", test, delimiter="\t")
    samples.write_csv(folder / "labels-levela.csv", [(72.0, "NOT"), (71.0, "OFF")])
    tested = [it[:2] for it in TASKS["offense"].read(tmp_path).examples[-2:]]
    assert tested == [("oh", ("offensive",)), ("hi", ("not_offensive",))]
    samples.write_csv(folder / "labels-levela.csv", [(72, "NOT")])
    with pytest.raises(InputError, match=r"labels-levela\.csv has no label for the id '71'"):
        TASKS["offense"].read(tmp_path)


def test_a_strange_label_is_refused_with_its_line_and_an_unshared_one_is_counted(tmp_path):
    (tmp_path / "emotion_it").mkdir()
    rows = [("text", "label"), ("che bello", "joy"), ("aiuto", "fear")]
    samples.write_csv(tmp_path / "emotion_it/test.csv", rows)
    assert TASKS["emotion_it"].read(tmp_path).dropped == {"a label that emotion lacks": 1}
    samples.write_csv(tmp_path / "emotion_it/test.csv", [*rows, ("boh", "gioia")])
    with pytest.raises(InputError, match=r"line 4.*'gioia'"):
        TASKS["emotion_it"].read(tmp_path)


@pytest.mark.parametrize("names", ["train dev test", "Training Development Testing"])
def test_a_users_own_files_keep_the_splits_that_their_names_give(tmp_path, names):
    (folder := tmp_path / "sarcasm_riloff").mkdir()
    labels = TASKS["sarcasm_riloff"].label_names
    for name, size in zip(names.split(), (40, 6, 8), strict=True):
        rows = [(f"{name} {n}", labels[n % 2]) for n in range(size)]
        samples.write_csv(folder / f"{name}.csv", [("text", "label"), *rows])
    assert sizes(TASKS["sarcasm_riloff"].read(tmp_path)) == [40, 6, 8]


def test_a_few_shot_draw_is_seeded_and_with_replacement():
    rows = range(100, 1100)
    assert draw(rows, 0.5, seed=1) == draw(rows, 0.5, seed=1) != draw(rows, 0.5, seed=2)
    assert len(set(draw(rows, 0.5, seed=1))) < len(draw(rows, 0.5, seed=1)) == 500
    assert draw(rows, 1, seed=1) == list(rows)
