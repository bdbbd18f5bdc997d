"""One run on other meshes, and on two processes that talk over loopback."""

import contextlib
import shutil
import signal
import socket
from unittest import mock

import jax
import pytest

from pragmax.train.hardware.devices import Devices

from runs import assert_same_run, results, rewind, started, steps_logged, wait_until

KEYS = {"steps": 6, "log_every": 1, "checkpoint_every": 3}
SWITCHES = {"fsdp": True, "shard_softmax": True, "recompute": True}


@contextlib.contextmanager
def two_processes(*commands):
    """With two devices each."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        joining = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                started(*command, *joining, f"--process-id={number}", JAX_NUM_CPU_DEVICES="2")
            )
            for number, command in enumerate(commands)
        ]


def finish(processes, status=0):
    said = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [status, status], said
    return said


@pytest.mark.slow
def test_a_checkpoint_moves_between_one_four_and_eight_devices(
    pragmax, launch, tmp_path, monkeypatch
):
    def train(devices, workdir, **keys):
        with monkeypatch.context() as patch:
            mesh = Devices.of(jax.devices("cpu")[:devices])
            patch.setattr(Devices, "of", lambda: mesh)
            said = pragmax(*launch("sft:emoji", tmp_path / workdir, **KEYS, **keys)).err
        assert f"on {devices} × cpu" in said
        return said

    train(8, "unbroken", **SWITCHES)
    shutil.copytree(tmp_path / "unbroken", tmp_path / "moved")
    for devices, step in ((4, 3), (1, 6), (1, 3), (8, 6)):  # each reads what the last one wrote
        rewind(tmp_path / "moved", step)
        assert f"resuming from step {step}" in train(devices, "moved", micro_batch_tokens=128)
        assert_same_run(tmp_path / "moved", tmp_path / "unbroken")


@pytest.mark.slow
def test_two_processes_train_to_one_result_and_trade_checkpoints_with_one(
    pragmax, launch, tmp_path
):
    alone, paired = tmp_path / "alone", tmp_path / "paired"
    pragmax(*launch("pm:naive", alone, **KEYS))
    command = launch("pm:naive", paired, **KEYS, **SWITCHES)
    with two_processes(command, command) as processes:
        first, second = finish(processes)
    assert "on 4 × cpu" in first[1]
    assert "kept the model" in first[0]
    assert "step" not in "".join(second)
    assert_same_run(paired, alone)
    assert results(paired)["dev"] == pytest.approx(results(alone)["dev"], rel=1e-4)

    rewind(paired, 3)
    assert "resuming from step 3" in pragmax(*launch("pm:naive", paired, **KEYS)).err
    assert_same_run(paired, alone)

    shutil.rmtree(paired)
    rewind(shutil.copytree(alone, paired), 6)
    for file in paired.glob("checkpoints/6/state/ocdbt.process_0/d/*"):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with two_processes(command, command) as processes:
        assert "passed over\nresuming from step 3" in finish(processes)[0][1]
    assert_same_run(paired, alone)


@pytest.mark.slow
def test_sigterm_to_one_process_saves_and_stops_both(launch, tmp_path):
    command = launch("sft:emoji", tmp_path, steps=100_000, log_every=1, checkpoint_every=100_000)
    with two_processes(command, command) as processes:
        wait_until(lambda: steps_logged(tmp_path), processes[0])
        processes[1].send_signal(signal.SIGTERM)
        finish(processes, 128 + signal.SIGTERM)
    assert (tmp_path / f"checkpoints/{steps_logged(tmp_path)}").exists()


@pytest.mark.slow
def test_bad_input_on_one_host_stops_both(launch, tmp_path):
    sound, faulty = (launch("pm:naive", tmp_path, **keys) for keys in ({}, {"data.path": "absent"}))
    with two_processes(sound, faulty) as processes:
        first, _ = finish(processes, 2)
    assert "on host 1: absent is not a corpus" in first[1]


def test_the_gpus_of_several_machines_make_one_mesh_and_a_host_feeds_its_own():
    def gpu(number):
        machine = {"slice_index": number // 2, "process_index": 1 - number // 2}
        return mock.Mock(
            spec=["id", *machine], id=number, platform="gpu", device_kind="V100", **machine
        )

    devices = Devices.of([gpu(number) for number in range(4)])
    assert (devices.count, devices.kind, devices.local_shards) == (4, "V100", [2, 3])
