"""Makes the archive of what a release stores. Run it with that release installed.

    python tests/released/make_archive.py tests/released/0.1.0.tar.xz

The archive is made once for each release, and never again. All its posts are made up, and its
models are a few kilobytes of weights that began as random numbers.
"""

import contextlib
import json
import random
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import transformers

import pragmax
from pragmax.tools.cli import main

sys.path.insert(0, str(Path(__file__).parents[1]))

import samples
from runs import interrupted_after, logged

SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
FINETUNE = "--init base --learning-rate=1e-2 --epochs=20 --folds=2"
FINISHED = {
    "corpus": "prepare posts.txt --out corpus --tokenizer base --min-label-count 20",
    "thresholds": f"finetune rare.csv --out thresholds {FINETUNE}",
    "fixed": f"finetune rare.csv --out fixed {FINETUNE} --threshold 0.2 --seed 1",
    "several": f"finetune moods.csv --out several {FINETUNE} --label-column glad,cross,low",
    "bert": "finetune twins.csv --out bert --init bert_base --learning-rate=1e-2 --epochs=20",
    "frozen": "finetune twins.csv --out frozen --init base --frozen",
    "ensemble": "ensemble thresholds fixed --dev rare_dev.csv --out ensemble",
    "exported": "export thresholds --out exported",
    "experiment": "reproduce few-shot --data data --out experiment --init base --tasks emotion "
    "--percents 50 --seeds 1 --steps 4",
}
# Each one's command, and the step before which it is stopped.
UNFINISHED = {
    "masking": (
        "train --config=pm:naive --workdir=masking --config.init_from=base "
        "--config.data.path=corpus --config.batch_size=16 --config.learning_rate=3e-3 "
        "--config.steps=8 --config.log_every=1 --config.eval_every=4 --config.checkpoint_every=4",
        6,
    ),
    "table": (
        "train --config=downstream:table --workdir=table --config.init_from=base "
        "--config.data.path=twins.csv --config.batch_size=16 --config.learning_rate=3e-3 "
        "--config.steps=8 --config.log_every=1 --config.eval_every=4 --config.checkpoint_every=4",
        6,
    ),
    "halfway": (f"finetune twins.csv --out halfway {FINETUNE}", 100),
}
TEXTS = [*samples.raw_posts(40, seed=8), "RT @ann: so rude &amp; awful😡 " + "grey " * 90]


def write_inputs():
    samples.save_tiny_model(Path("base"), **SMALL)
    samples.save_tiny_model(Path("bert_base"), "bert", transformers.AutoModel, **SMALL)
    Path("posts.txt").write_text("\n".join(samples.raw_posts(400, seed=3)), encoding="utf-8")
    samples.write_emotion(Path("data"))
    draw = random.Random(0)
    for name, count, seed in (("rare.csv", 200, 4), ("rare_dev.csv", 150, 5)):
        rows = [
            (text, "rare" if draw.random() < (0.6 if mood == "cross" else 0.02) else "usual")
            for text, mood in samples.labelled_posts(count, seed)
        ]
        samples.write_csv(Path(name), [("text", "label"), *rows])
    posts = samples.labelled_posts(90, seed=6)
    twins = [(f"@ann {text}!", label) for text, label in posts[:30]]
    samples.write_csv(Path("twins.csv"), [("text", "label"), *posts, *twins])
    moods = samples.posts_with_moods(120)
    samples.write_csv(Path("moods.csv"), [("text", *samples.MOODS), *moods])


def answers(name):
    model = pragmax.load(name)
    return {"labels": model.predict(TEXTS), "probabilities": model.probabilities(TEXTS).tolist()}


def store():
    expected = {"texts": TEXTS, "commands": {}, "answers": {}, "losses": {}}
    for name, command in FINISHED.items():
        assert main(command.split()) == 0
        expected["commands"][name] = command
        if name not in ("corpus", "experiment"):
            expected["answers"][name] = answers(name)
    for name, (command, step) in UNFINISHED.items():
        assert main(command.split()) == 0
        expected["commands"][name] = command
        folders = [Path(name), *sorted(Path(name).glob("folds/*"))]
        expected["losses"][name] = {
            it.as_posix(): [line["loss"] for line in logged(it)] for it in folders
        }
        shutil.rmtree(name)
        with interrupted_after(step):
            assert main(command.split()) == 130
    for marker in Path().rglob("commit_success.txt"):
        marker.write_text("")  # Orbax notes its whole path there
    Path("expected.json").write_text(json.dumps(expected))


def anonymous(entry):
    """TensorBoard names its files for the machine."""
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if "tensorboard" in entry.name or entry.name.endswith(".png") else entry


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "x:xz") as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        write_inputs()
        store()
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)
