"""`pragmax plan` for a tiny model: with the TPU's compiler, and with CPUs in a TPU's place."""

import importlib.util
import json
import shutil

import jax
import pytest

from pragmax.tools.scale.targets import Target

import samples
from runs import started

needs_libtpu = pytest.mark.skipif(
    not importlib.util.find_spec("libtpu"), reason="needs the tpu extra"
)


def plan(tiny, *flags):
    with started("plan", f"--config.init_from={tiny}", "--json", *flags, XLA_FLAGS="") as process:
        out, said = process.communicate()
    assert process.returncode == 0, said
    assert all(line.startswith("compiling") for line in said.splitlines()), said
    return json.loads(out)


@needs_libtpu
def test_the_papers_run_is_planned_for_a_pod_without_a_corpus(tiny):
    whole = plan(tiny, "--config=sft:hashtag", "--target=tpu-v5e-64", "--efficiency=50")
    (stage,) = whole["stages"].values()
    assert whole["fits"]
    assert (stage["precision"], stage["labels"], stage["steps"]) == (
        "bfloat16",
        63_000,
        35 * 12_305,
    )
    weights, logits = 63_000 * 32 * 4, 8192 // 64 * 63_000 * 2
    assert 5 * weights + logits < whole["bytes_per_device"] < 50 * weights
    assert stage["flops_per_step"] == pytest.approx(
        6 * 8192 * (32 * 63_000 + 31 * 13_700), rel=0.03
    )
    seconds = stage["steps"] * stage["flops_per_step"] / (0.5 * 64 * 197e12)
    assert whole["hours"] == pytest.approx(seconds / 3600)


@needs_libtpu
def test_the_micro_batch_is_halved_until_it_fits(tiny, tmp_path):
    shutil.copy(tiny / "tokenizer.json", tmp_path)
    config = json.loads((tiny / "config.json").read_text()) | {"vocab_size": 5_000_000}
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    flags = "--config=rm", "--target=tpu-v5e-4"
    whole = plan(tmp_path, *flags)
    assert whole["fits"]
    assert whole["stages"]["rm"]["micro_batch_tokens"] < 8192
    assert not plan(tmp_path, *flags, "--config.micro_batch_tokens=8192")["fits"]


def test_with_cpus_for_chips_it_fits_the_micro_batch_and_works_out_the_hours(
    pragmax, tiny, monkeypatch
):
    small = Target.named("tpu-v5e-4").chip._replace(memory=300e6)
    monkeypatch.setattr(Target, "absent_devices", lambda _: jax.devices("cpu")[:4])
    monkeypatch.setattr(Target, "chip", small)
    monkeypatch.setattr("pragmax.tools.scale.planning.tokens_for", lambda _: 16_384)
    flags = "--config=sft:hashtag", f"--config.init_from={tiny}", "--target=tpu-v5e-4"
    whole = json.loads(pragmax("plan", *flags, "--efficiency=50", "--json").out)
    (stage,) = whole["stages"].values()
    assert whole["fits"]
    assert 5 * 63_000 * 32 * 4 < whole["bytes_per_device"] <= small.memory
    assert stage["micro_batch_tokens"] < 16_384
    flops = 6 * 8192 * (32 * 63_000 + 31 * 13_700)
    assert whole["hours"] == pytest.approx(
        35 * 12_305 * flops / (0.5 * 4 * 197e12) / 3600, rel=0.03
    )


def test_sampled_negatives_need_the_data_and_shorten_an_epoch(
    pragmax, refusal, tiny, tmp_path, monkeypatch
):
    monkeypatch.setattr(Target, "absent_devices", lambda _: jax.devices("cpu")[:1])
    flags = "plan", f"--config.init_from={tiny}", "--target=tpu-v5e-4", "--json"
    assert "add --config.data.path" in refusal(*flags, "--config=pcl:a")
    labels = ["rare"] * 20 + ["usual"] * 180
    rows = [(f"post {n}", label, "dev" if n >= 190 else "train") for n, label in enumerate(labels)]
    table = samples.write_csv(tmp_path / "a.csv", [("text", "label", "split"), *rows])
    flags = *flags, "--config=downstream:table", "--config.negatives=3"
    assert "add --config.data.path" in refusal(*flags)
    (stage,) = json.loads(pragmax(*flags, f"--config.data.path={table}").out)["stages"].values()
    assert (stage["posts"], stage["steps"]) == (20 + 60, 20 * 80 // 8)
