"""Whole runs, through `pragmax train`."""

import json
import logging
import re
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pragmax.input_pipeline.corpus.store import Manifest
from pragmax.input_pipeline.text.cues import Kind
from pragmax.train.model_inputs import packed_inputs
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.objectives.masked_tokens import MaskedTokens
from pragmax.train.objectives.objective import LossInputs
from pragmax.train.run.early_stopping import EarlyStoppingState

import samples
from runs import interrupted_after, logged, results, weights


def test_one_launch_runs_both_stages_and_both_learn(pragmax, refusal, launch, tmp_path, tiny):
    command = launch("prags1", tmp_path, steps=60, log_every=25)
    pragmax(*command)
    for stage in (tmp_path / "pm", tmp_path):
        assert results(stage)["dev"]["loss"] < 0.8 * results(stage)["dev_before"]["loss"]
        assert [line["step"] for line in logged(stage)] == [25, 50, 60]
    metadata = ModelFolder.open(str(tmp_path)).metadata
    assert [stage["data"] for stage in metadata.history] == ["hashtag_end", "emoji_pred"]
    assert (metadata.base_model, set(metadata.labels)) == (tiny.name, {"😊", "😡", "❤"})

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("loss")
    assert [event.step for event in events] == [25, 50, 60]
    assert "already finished" in pragmax(*command).err
    shutil.rmtree(tmp_path / "pm")
    assert "no longer holds" in refusal(*command)


def test_a_fault_in_the_second_stage_is_found_before_the_first_runs(refusal, launch, tmp_path):
    line = refusal(*launch("prags2", tmp_path / "run", **{"sft.data.corpus": "hashtag_prd"}))
    assert "did you mean 'hashtag_pred'" in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.slow
def test_a_resumed_run_ends_bit_for_bit_as_an_unbroken_one(
    pragmax, attempt, launch, tmp_path, precision
):
    keys = {"steps": 20, "data.limit": 100, "log_every": 1, "eval_every": 3, "patience": 9}
    keys["precision"] = precision
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    pragmax(*launch("pm:naive", unbroken, **keys))

    with interrupted_after(13):
        assert attempt(*launch("pm:naive", broken, checkpoint_every=5, **keys)).status == 130
    resumed = pragmax(*launch("pm:naive", broken, **keys))
    assert re.search("resuming from step (10|12)", resumed.err)  # 12 if that was the best so far
    np.testing.assert_equal(weights(broken), weights(unbroken))
    assert (logged(broken), results(broken)) == (logged(unbroken), results(unbroken))


def test_another_run_or_other_files_in_the_workdir_are_left_alone(
    pragmax, refusal, launch, tmp_path
):
    pragmax(*launch("sft:emoji", tmp_path / "run", steps=6))
    assert "seed was 0, not 1" in refusal(*launch("sft:emoji", tmp_path / "run", steps=6, seed=1))
    assert "already exists" in refusal(*launch("sft:emoji", tmp_path, steps=6))


@pytest.mark.slow
def test_the_papers_batch_of_8192_runs_on_one_device(pragmax, launch, tmp_path, tiny):
    (tmp_path / "posts.txt").write_text("\n".join(samples.raw_posts(9000)), encoding="utf-8")
    pragmax("prepare", tmp_path / "posts.txt", "--out", tmp_path / "corpus", "--tokenizer", tiny)
    assert Manifest.read(tmp_path / "corpus").sizes["naive"]["train"] > 8192
    keys = {"data.path": tmp_path / "corpus", "batch_size": 8192, "steps": 1}
    assert "1 steps of 8,192" in pragmax(*launch("pm:naive", tmp_path / "run", **keys)).err
    run = results(tmp_path / "run")
    assert logged(tmp_path / "run")[0]["loss"] == pytest.approx(run["dev_before"]["loss"], rel=0.03)
    assert run["dev"]["loss"] < run["dev_before"]["loss"]


@pytest.mark.slow
def test_a_long_run_over_many_lengths_compiles_few_steps(pragmax, launch, tmp_path, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        pragmax(*launch("rm:naive", tmp_path, steps=250))
    compiled = [line for line in caplog.messages if line.startswith("Compiling jit(_gradient_of)")]
    assert len(compiled) in ((2, 3) if jax.default_backend() == "cpu" else (1,))


def test_early_stopping_keeps_the_best_epoch_and_scores_it_on_test(pragmax, launch, tmp_path):
    samples.write_emotion(tmp_path)
    run = tmp_path / "run"
    pragmax(*launch("downstream:emotion", run, epochs=60, **{"data.path": tmp_path / "tweeteval"}))
    scored = [line for line in logged(run) if "dev_loss" in line]
    best = max(scored, key=lambda line: (line["dev_macro_f1"], -line["dev_loss"]))["step"]
    assert (results(run)["kept_step"], results(run)["steps"]) == (best, best + 5 * 6)

    emotions = {"cross": "anger", "glad": "joy", "low": "sadness"}
    posts = samples.labelled_posts(37, seed=2)
    rows = [("text", "label"), *((text, emotions[mood]) for text, mood in posts)]
    scored = pragmax("evaluate", run, samples.write_csv(tmp_path / "test.csv", rows), "--json")
    for name in ("macro_f1", "accuracy"):
        assert results(run)["test"][name] == pytest.approx(json.loads(scored.out)[name])


def test_a_loss_improves_by_falling_and_a_tie_is_no_gain():
    progress = EarlyStoppingState()
    for step, loss in enumerate([3.0, 2.0, 2.0, float("nan"), 2.5], start=1):
        progress = EarlyStoppingState(**vars(progress) | {"step": step})
        progress = progress.after_evaluation({"loss": loss}, "loss")
    assert (progress.kept_step, progress.evaluations_since_kept) == (2, 3)


def test_the_lower_loss_breaks_a_tie_in_f1():
    progress = EarlyStoppingState(step=2, kept_step=1, kept_dev={"macro_f1": 0.8, "loss": 1.0})
    later = [{"macro_f1": f1, "loss": loss} for f1, loss in [(0.8, 0.5), (0.8, 1.5), (0.7, 0.1)]]
    assert [progress.after_evaluation(dev, "macro_f1").kept_step for dev in later] == [2, 1, 1]


def test_float16_with_a_loss_scale_follows_float32s_curve(pragmax, launch, tmp_path):
    for precision in ("float32", "float16"):
        pragmax(
            *launch("sft:emoji", tmp_path / precision, steps=60, log_every=1, precision=precision)
        )
    full, half = (logged(tmp_path / precision) for precision in ("float32", "float16"))
    assert [line["loss"] for line in half] == pytest.approx(
        [line["loss"] for line in full], abs=0.005
    )
    assert full[-1]["loss"] < 0.8 * full[0]["loss"]
    assert half[-1]["loss_scale"] == 2**15 / 2 ** half[-1]["skipped_steps"]


def test_a_checkpoint_that_lacks_a_newer_field_takes_its_default():
    assert EarlyStoppingState.of({"step": 3, "checksum": 9}) == EarlyStoppingState(step=3)


def test_an_objective_that_chooses_more_targets_than_it_reserved_stops_the_run(
    refusal, launch, tmp_path, monkeypatch
):
    def prepare(objective, batch, key):
        selected = batch.kinds != Kind.SPECIAL
        gather_indices = jnp.flatnonzero(selected, size=batch.slots)
        loss_mask = jnp.arange(batch.slots) < selected.sum()
        return LossInputs(
            packed_inputs(batch, batch.tokens),
            gather_indices,
            batch.tokens.ravel()[gather_indices],
            loss_mask,
        )

    monkeypatch.setattr(MaskedTokens, "prepare", prepare)
    assert "more targets than it has slots for" in refusal(*launch("pm:naive", tmp_path, steps=1))
    assert not (tmp_path / "model").exists()
