"""Every config key and every option of `finetune` changes the run, or is refused."""

import dataclasses
import hashlib
import inspect
import itertools
import json
import shutil

import jax
import pytest
from flax import nnx

import pragmax as library
from pragmax import InputError
from pragmax.configs.loader import load_stages
from pragmax.configs.options import FinetuneOptions
from pragmax.tools import cli
from pragmax.train.interface import Classification, MaskingRule
from pragmax.train.stages import run_stages
from pragmax.train.step import TrainStep

import samples


class DoubledLoss(Classification):
    def loss_sums(self, logits, inputs):
        return {"cross_entropy": 2 * super().loss_sums(logits, inputs)["cross_entropy"]}


class EveryToken(MaskingRule):
    def select(self, post, key):
        return post.maskable


# The one loop reads these, whatever the objective, so one config shows that they act.
OF_THE_LOOP = {
    "seed": 1,
    "data.limit": 5,
    "batch_size": 12,
    "learning_rate": 1e-2,
    "epochs": 3,
    "steps": 3,
    "warmup": 0.5,
    "decay": False,
    "lowest_rate": 0.5,
    "layer_rate_ratio": 2.0,
    "gradual_unfreezing": True,
    "tuned_layers": 1,
    "head_learning_rate": 0.01,
    "weight_decay": 0.5,
    "adam_epsilon": 0.1,
    "adam_beta1": 0.5,
    "adam_beta2": 0.5,
    "optimizer": "lion",
    "schedule": "cosine",
    "dropout": 0.5,
    "objective_class": DoubledLoss,
    "clip_norm": 1e-4,
    "eval_every": 1,
    "eval_posts": 2,
    "patience": 1,
    "log_every": 1,
    "checkpoint_every": 1,
    "precision": "bfloat16",
    "micro_batch_tokens": 64,
    "fsdp": True,
    "shard_softmax": True,
    "recompute": True,
    "init_from": "{files}/other",
    "data.path": "{files}/other.csv",
    "objective": "masked_tokens",
    "network": "lsan",
}
# These are tried on every kind of config, as a config file could set them.
OF_SOME_CONFIGS = {
    "cues": "emoji",
    "mask_rate": 0.5,
    "mask_replace_prob": 0.3,
    "random_replace_prob": 0.0,
    "masking_rule": EveryToken(),
    "data.reader": lambda path: samples.read_csv(path)[::2],
    "data.corpus": "cue_pred",
    "data.max_tokens": 16,
    "data.inner_cues": False,
    "data.task": "emotion",
    "data.split": "paper",
    "data.graded": True,
    "data.positives_only": True,
    "expected_f1": True,
    "data.fraction": 0.5,
    "data.max_length": 8,
    "data.text_column": "topic",
    "data.label_column": "other",
    "data.pair_column": "topic",
    "data.split_column": "part",
    "data.group_column": "author",
    "data.weight_column": "weight",
    "data.blanks": "none",
    "data.keep_cues": True,
    "class_weights": True,
    "focal_gamma": 2.0,
    "negatives": 1.0,
    "threshold": 0.2,
    "powerset": True,
    "chain": "",
    "task_labels": "glad",
    "network_width": 4,
    "word_vectors": "{files}/glove.txt",
    "clean": True,
    "pooling": "mean",
    "weight_averaging": 0.5,
    "masking_weight": 1.0,
    "surrogate_weight": 1.0,
    "contrast_weight": 1.0,
    "contrast_temperature": 0.1,
    "contrast_group": 4,
}
OPTIONS = {
    "init": "{files}/other",
    "question": "Is it glad?",
    "classes": "{files}/classes.txt",
    "text_column": "topic",
    "label_column": "other",
    "pair_column": "topic",
    "split_column": "part",
    "group_column": "author",
    "weight_column": "weight",
    "multi_label": True,
    "blanks": "none",
    "encoding": "cp1252",
    "sheet": "first",
    "dev": "{files}/other.csv",
    "test": "{files}/other.csv",
    "folds": 2,
    "frozen": True,
    "full": True,
    "epochs": 2,
    "batch_size": 8,
    "learning_rate": 1e-2,
    "max_length": 8,
    "keep_cues": True,
    "adapt": "{files}/posts.txt",
    "adapt_minutes": 1,
    "adapt_text_column": "text",
    "adapt_cue_column": "text",
    "adapt_encoding": "utf-8",
    "adapt_sheet": "first",
    "adapt_language": "en",
    "adapt_min_words": 1,
    "coder_columns": "label,other",
    "coder_id_column": "author",
    "vote_columns": "author,weight",
    "weak_column": "other",
    "rating": True,
    "label_order": "true,false",
    "by": "part",
    **{key: OF_THE_LOOP[key] for key in ("seed", "precision", "network")},
    **{key: OF_SOME_CONFIGS[key] for key in vars(FinetuneOptions()).keys() & OF_SOME_CONFIGS},
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    for name, width in (("base", 16), ("other", 8)):
        samples.save_tiny_model(folder / name, num_hidden_layers=1, hidden_size=width)
    for name, seed in (("table.csv", 0), ("other.csv", 1)):
        splits = itertools.cycle(["train", "train", "dev", "test"])
        rows = [
            (
                f"{text}, café {'#wow' * (mood == 'glad')}",
                mood == "glad",
                next(splits),
                text[::-1],
                mood,
                "train" if n % 5 else "dev",
                n // 3,
                1 + n % 7,
            )
            for n, (text, mood) in enumerate(samples.labelled_posts(64, seed))
        ]
        samples.write_csv(
            folder / name,
            [("text", "label", "split", "topic", "other", "part", "author", "weight"), *rows],
        )
    (folder / "classes.txt").write_text("true: lovely, sunny, great\nfalse: awful, grey, rude\n")
    (folder / "glove.txt").write_text("tea 1 2\nbus 2 1\n")
    (folder / "posts.txt").write_text("\n".join(samples.raw_posts(40, 2)), encoding="utf-8")
    return folder


@pytest.fixture
def outcome(tmp_path, monkeypatch):
    """All that a run leaves, less its record of its settings, and the programs that it ran."""
    step, programs = TrainStep.step, set()

    def recording(train_step, state, batches, key):
        layout = jax.tree.map(lambda array: array.sharding.spec, train_step.abstract_state)
        recompute = getattr(nnx.merge(train_step._graph, state.params).encoder, "recompute", None)
        programs.add(str((layout, recompute, batches[0].tokens.shape)))
        return step(train_step, state, batches, key)

    def of(run):
        out = tmp_path / "run"
        shutil.rmtree(out, ignore_errors=True)
        programs.clear()
        try:
            run(out)
        except InputError as error:
            return error
        weights = [hashlib.sha256(it.read_bytes()).digest() for it in out.rglob("*.safetensors")]
        lines = [
            it | {"posts_per_second": 0}
            for path in out.glob("*.jsonl")
            for it in samples.read_jsonl(path)
        ]
        checkpoints = sorted(it.name for it in out.glob("checkpoints/*"))
        predictions = [it.read_bytes() for it in out.glob("predictions.csv")]
        scores = [json.loads(it.read_bytes()) for it in out.glob("scores.json")]
        shown = [([*it["per_label"]], [*it.get("by", ())]) for it in scores]
        return weights, lines, checkpoints, predictions, shown, sorted(programs)

    monkeypatch.setattr(TrainStep, "step", recording)
    return of


def idle(outcome, run, changes, files):
    """Those of the changes that are neither refused nor felt, and those that were refused."""
    usual = outcome(lambda out: run(out, {}))
    assert not isinstance(usual, InputError)
    assert usual == outcome(lambda out: run(out, {})), "or any change would seem to act"
    found = {}
    for name, value in changes.items():
        change = {name: value.format(files=files) if isinstance(value, str) else value}
        found[name] = outcome(lambda out, change=change: run(out, change))
    refused = {name for name, it in found.items() if isinstance(it, InputError)}
    return [name for name, it in found.items() if it == usual], refused


def test_no_key_and_no_option_is_missing_from_the_walk():
    assert {*OF_THE_LOOP, *OF_SOME_CONFIGS} == samples.train_config().settings().keys()
    flags = vars(cli._parse(["finetune", "a.csv"])).keys() - {
        "command",
        "overrides",
        "file",
        "check",
        "deterministic",
    }
    keywords = inspect.signature(library.finetune).parameters.keys() - {"data", "labels"}
    assert (
        flags
        == keywords
        == {*OPTIONS, "out"}
        > {it.name for it in dataclasses.fields(FinetuneOptions)}
    )


def trainer(config, keys):
    settings = load_stages(config, {})[""] | {"batch_size": 16, "learning_rate": 3e-3} | keys
    return lambda out, change: run_stages({"": settings | change}, out)


@pytest.mark.slow
def test_every_key_of_the_loop_acts(outcome, files):
    keys = {"init_from": str(files / "base"), "data.path": str(files / "table.csv"), "epochs": 2}
    # At this rate dev gets worse at once, so that patience matters.
    run = trainer("downstream:table", keys | {"patience": None, "learning_rate": 0.3, "epochs": 4})
    assert idle(outcome, run, OF_THE_LOOP, files) == ([], {"objective"})


@pytest.mark.parametrize("config", ["pm:naive", "sft:hashtag", "joint:hashtag", "downstream:table"])
@pytest.mark.slow
def test_every_other_key_acts_or_is_refused(outcome, files, corpus, config):
    path = files / "table.csv" if config == "downstream:table" else corpus
    run = trainer(config, {"init_from": str(files / "base"), "data.path": str(path), "steps": 2})
    # The joint loss is slow to compile. It masks as `pm` does, and reads posts as `sft` does.
    shared = "mask_rate mask_replace_prob random_replace_prob data.max_tokens data.inner_cues"
    shown = [*shared.split(), "data.corpus"] if "joint" in config else ()
    changes = {key: value for key, value in OF_SOME_CONFIGS.items() if key not in shown}
    unfelt, refused = idle(outcome, run, changes, files)
    assert unfelt == []
    assert ("focal_gamma" in refused) == (config != "downstream:table")


@pytest.mark.parametrize(
    "usual", [{"frozen": True}, {"full": True, "epochs": 1}], ids=["frozen", "tuned"]
)
@pytest.mark.slow
def test_every_option_of_finetune_acts_or_is_refused(outcome, files, usual):
    def run(out, change):
        library.finetune(files / "table.csv", out=out, **{"init": files / "base"} | usual | change)

    # These choose the rows and the texts, before either way of learning begins.
    # A frozen encoder's head weights its classes evenly, also unasked.
    shown = (
        ("class_weights",)
        if "frozen" in usual
        else (
            "dev",
            "test",
            "folds",
            "adapt",
            "label_order",
            "by",
            *(it for it in OPTIONS if "column" in it),
        )
    )
    changes = {
        name: value
        for name, value in OPTIONS.items()
        if usual.get(name) != value and name not in shown
    }
    unfelt, refused = idle(outcome, run, changes, files)
    assert unfelt == []
    assert ({"epochs", "batch_size", "learning_rate"} <= refused) == ("frozen" in usual)


def test_a_flag_that_cannot_act_is_refused_by_every_command(refusal, classifier, files, tmp_path):
    table, out = files / "table.csv", ("--out", tmp_path / "out.jsonl")
    data = "--data", samples.write_emotion(tmp_path), "--init", files / "base"
    for *command, flag in (
        ("finetune", table, "--frozen", *out, "--epochs=3"),
        ("finetune", table, "--network=lsan", "--word-vectors=glove.txt", *out, "--init=other"),
        ("predict", classifier, table, "--sheet=first"),
        ("predict", classifier, table, *out, "--raw"),
        ("export", classifier, *out, "--keep-head"),
        ("ensemble", classifier, classifier, *out, "--label-column=other"),
        ("ensemble", classifier, classifier, *out, "--method=vote", "--threshold=0.3"),
        ("augment", table, *out, "--method=back-translation", "--rate=0.2"),
        ("prepare", table, *out, "--beam-option=a=b"),
        ("reproduce", "benchmark", *data, *out, "--frozen", "--config.epochs=3"),
    ):
        assert f"{flag.partition('=')[0]} would have no effect" in refusal(*command, flag)
    assert not out[1].exists()


def test_a_later_stage_cannot_name_a_model_of_its_own(tmp_path):
    stages = load_stages("prags2", {"data.path": "corpus"})
    stages["sft"]["init_from"] = "another"
    with pytest.raises(InputError, match="init_from would have no effect"):
        run_stages(stages, tmp_path)


def test_a_key_that_is_newer_than_a_run_cannot_change_unnoticed(refusal, launch, pragmax, tmp_path):
    pragmax(*launch("sft:emoji", tmp_path, steps=6))
    run = json.loads((tmp_path / "run.json").read_text())
    del run["settings"]["decay"]
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert "decay was True, not False" in refusal(
        *launch("sft:emoji", tmp_path, steps=6, decay=False)
    )
    assert "already finished" in pragmax(*launch("sft:emoji", tmp_path, steps=6)).err
