"""What a run does when it is killed, or its disk or its loss fails it."""

import asyncio
import gc
import os
import re
import shutil
import signal

import numpy as np
import pytest
import tensorstore

from pragmax.train.quiet import quieten_orbax
from pragmax.train.step import TrainStep

from runs import at_rename, logged, results, rewind, started, steps_logged, wait_until, weights

SHORT = {"steps": 6, "log_every": 1, "checkpoint_every": 3}


@pytest.mark.slow
def test_a_run_killed_inside_each_kind_of_save_ends_bit_for_bit_as_an_unbroken_one(
    launch, tmp_path
):
    keys = {"steps": 20, "log_every": 1, "eval_every": 5, "data.limit": 200}
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    with started(*launch("pm:naive", unbroken, **keys)) as process:
        assert process.wait() == 0, process.stderr.read()
    command = launch("pm:naive", broken, checkpoint_every=3, **keys)
    for saved, left in [
        (r"checkpoints/\d+", "checkpoints/*tmp*"),
        ("model.safetensors", "model/.*.partial"),
    ]:
        with started(*command, program=at_rename(saved, nth=2)) as process:
            assert process.wait() == -signal.SIGKILL, process.stderr.read()
        assert any(broken.glob(left))
    with started(*command) as process:
        assert process.wait() == 0, process.stderr.read()
    np.testing.assert_equal(weights(broken), weights(unbroken))
    assert (logged(broken), results(broken)) == (logged(unbroken), results(unbroken))
    assert not [*broken.rglob("*.partial"), *broken.glob("checkpoints/*tmp*")]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.slow
def test_a_signal_saves_the_step_and_a_busy_workdir_is_refused(refusal, launch, tmp_path, number):
    command = launch("pm:naive", tmp_path, steps=10**6, checkpoint_every=10**6, log_every=1)
    with started(*command) as process:
        wait_until(lambda: steps_logged(tmp_path), process)
        process.send_signal(signal.SIGSTOP)
        assert "in use by another run" in refusal(*command)
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        said = process.communicate()[1]
    assert process.returncode == 128 + number
    assert f"saved step {steps_logged(tmp_path)}; run again" in said.splitlines()[-1]
    assert [it.name for it in (tmp_path / "checkpoints").iterdir()] == [str(steps_logged(tmp_path))]


def largest_file(folder):
    return max((it for it in folder.rglob("*") if it.is_file()), key=lambda it: it.stat().st_size)


def flip_bits(checkpoint):
    content = bytearray((file := largest_file(checkpoint)).read_bytes())
    content[100::97] = bytes(byte ^ 1 for byte in content[100::97])
    file.write_bytes(content)


DAMAGE = {
    "cut short": lambda checkpoint: os.truncate(largest_file(checkpoint), 100),
    "flipped bits": flip_bits,
    "half copied": lambda checkpoint: shutil.rmtree(checkpoint / "state"),
}


def test_a_damaged_checkpoint_is_passed_over_for_the_one_before(pragmax, refusal, launch, tmp_path):
    command = launch("sft:emoji", tmp_path, **SHORT)
    pragmax(*command)
    expected = weights(tmp_path)
    for name, damage in DAMAGE.items():
        rewind(tmp_path, 6)
        damage(tmp_path / "checkpoints/6")
        said = pragmax(*command).err
        assert re.search(r"6 is damaged .* passed over\nresuming from step 3", said), name
        np.testing.assert_equal(weights(tmp_path), expected)

    rewind(tmp_path, 3)
    flip_bits(tmp_path / "checkpoints/3")
    assert "no checkpoint in" in refusal(*command)


@pytest.mark.slow
def test_a_disk_that_takes_no_more_stops_the_run_and_leaves_the_last_checkpoint_whole(
    pragmax, launch, tmp_path
):
    command = launch("sft:emoji", tmp_path, **SHORT | {"steps": 9})
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    with started(*command, program=at_rename("checkpoints/3", 1, limit)) as process:
        said = process.communicate()[1]
    assert (process.returncode, "Traceback" in said) == (2, False), said
    assert re.search(r"File too large.*free some space.*from step 3\n\Z", said)
    assert "resuming from step 3" in pragmax(*command).err


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_loss_that_stays_infinite_stops_the_run_and_is_never_saved(
    refusal, launch, tmp_path, monkeypatch, precision
):
    step, taken = TrainStep.step, []

    def poisoned(train_step, state, *rest):
        taken.append(None)
        if len(taken) == 5:
            state.params["head"]["output"]["bias"] *= np.nan
        return step(train_step, state, *rest)

    monkeypatch.setattr(TrainStep, "step", poisoned)
    keys = SHORT | {"steps": 40, "precision": precision}
    assert "the loss is not finite" in refusal(*launch("sft:emoji", tmp_path, **keys))
    assert [it.name for it in (tmp_path / "checkpoints").iterdir()] == ["3"]


def test_a_checkpoint_that_cannot_be_reached_is_not_called_damaged(
    pragmax, refusal, launch, tmp_path, monkeypatch
):
    def unreachable(*_):
        raise ValueError("UNAUTHENTICATED: the token has expired")

    command = launch("sft:emoji", tmp_path, **SHORT)
    pragmax(*command)
    rewind(tmp_path, 6)
    monkeypatch.setattr("pragmax.train.run.checkpoints.ocp.load_checkpointables", unreachable)
    assert "checkpoints/6 (UNAUTHENTICATED" in refusal(*command)


def test_the_reads_that_orbax_abandons_after_a_failure_are_not_reported(caplog, tmp_path):
    """It drops them when the first fails, and asyncio reports each once it is collected."""

    async def failing():
        raise ValueError("a user's own")

    async def abandon():
        absent = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(tmp_path)}}
        await asyncio.wait(
            [asyncio.ensure_future(it) for it in (tensorstore.open(absent), failing())]
        )

    quieten_orbax()
    asyncio.run(abandon())
    gc.collect()
    assert [str(it.exc_info[1]) for it in caplog.records if it.name == "asyncio"] == [
        "a user's own"
    ]
