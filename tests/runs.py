"""Reads what a run wrote, and starts one in a process of its own."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy

from pragmax.train.step import TrainStep

import samples


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


def logged(workdir):
    lines = samples.read_jsonl(workdir / "metrics.jsonl")
    assert all(line.pop("posts_per_second") > 0 for line in lines)
    return lines


def weights(workdir):
    return safetensors.numpy.load_file(workdir / "model/model.safetensors")


def assert_same_run(workdir, other):
    """Up to rounding. Equal losses at each step mean equal posts in equal order."""
    assert logged(workdir) == [pytest.approx(line, rel=1e-4) for line in logged(other)]
    expected = weights(other)
    for name, array in weights(workdir).items():
        np.testing.assert_allclose(array, expected[name], atol=1e-4)


def rewind(workdir, step):
    """Leaves a finished run as if it had been killed after saving `step`."""
    for checkpoint in (workdir / "checkpoints").iterdir():
        if int(checkpoint.name) > step:
            shutil.rmtree(checkpoint)
    (workdir / "results.json").unlink()


@contextlib.contextmanager
def interrupted_after(steps):
    step, left = TrainStep.step, iter(range(steps))

    def interrupted(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return step(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainStep, "step", interrupted)
        yield


# Runs `action` just before the nth file or folder whose path ends so is put in its place.
AT_RENAME = """
import itertools, os, re, resource, signal, sys
seen = itertools.count(1)
def hook(event, arguments):
    matches = event == "os.rename" and re.search({pattern!r} + "$", str(arguments[1]))
    if matches and next(seen) == {nth}:
        {action}
sys.addaudithook(hook)
from pragmax.tools.cli import main
sys.exit(main())
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def at_rename(pattern, nth, action=KILL):
    return "-c", AT_RENAME.format(pattern=pattern, nth=nth, action=action)


@contextlib.contextmanager
def started(*words, program=("-m", "pragmax.tools"), **environment):
    command = [sys.executable, *program, *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def steps_logged(workdir):
    path = workdir / "metrics.jsonl"
    return path.read_text().count("\n") if path.exists() else 0
