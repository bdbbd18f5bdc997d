"""`speed --self-test`: checks a device, and races any PyTorch on it, with no network or data."""

import dataclasses
import functools
import json
import logging
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from ... import __version__
from ...errors import InputError
from ...input_pipeline.posts import Posts
from ...input_pipeline.storage.outputs import write_json
from ...input_pipeline.text.tokenizer import Tokenizer
from ..scale.targets import peak_flops
from . import device_checks, stand_ins
from .cases import CASES, COMPILED, MAX_LENGTH, POOL_BATCHES, Workload
from .race import Sides, new_sides, race

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SECONDS, _COMPILE_SECONDS = 8 * 60, 90
_BATCH_SIZES = {"masking": 512, "predict": 1024, "surrogate": 512, "finetune32": 256}
_TOY_BATCH, _TOY_POSTS, _POSTS = 4, 200, 60_000


def self_test(out: Path | None) -> None:
    """The file is rewritten after each part, so a machine that is taken away leaves what it did."""
    began = time.monotonic()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the races need room too
    report: dict[str, Any] = {"format_version": FORMAT_VERSION, "pragmax": __version__}

    def record(**parts: Any) -> None:
        report.update(parts, seconds=round(time.monotonic() - began, 1))
        if out:
            write_json(out, report)

    with tempfile.TemporaryDirectory() as scratch, new_sides() as sides:
        record(**device_checks.about_device())
        record(toy_size=(is_toy := report["platform"] == "cpu"))
        log.info("checking the %s%s", report["device"], ", at toy size" if is_toy else "")
        shape, model = stand_ins.TOY if is_toy else stand_ins.BASE, Path(scratch, "whole")
        stand_ins.save_random_model(model, shape)
        stand_ins.save_random_model(Path(scratch), shape | {"num_hidden_layers": 1})
        texts = stand_ins.made_up_posts(_TOY_POSTS if is_toy else _POSTS, shape)
        posts, _ = Tokenizer.load(model).encode(texts, MAX_LENGTH)
        posts = dataclasses.replace(posts, labels=np.arange(len(posts)) % 4)
        record(checks=device_checks.run_checks(str(model), scratch, posts))
        longest, races = 0.0, {}
        for name in _BATCH_SIZES:
            if (now := time.monotonic()) + longest > began + _SECONDS:
                races[name] = {"skipped": "it would not have ended within eight minutes"}
            else:
                log.info("timing %s", name)
                workload = _workload(name, model, texts, posts, is_toy=is_toy)
                if not (is_toy or report["pytorch_has_gpu"]):
                    workload = dataclasses.replace(workload, peers=(), compile_peer=False)
                races[name] = device_checks.attempted(functools.partial(_raced, workload, sides))
                longest = max(longest, time.monotonic() - now)
            record(races=races)
    parts = report["checks"] | races
    failed = [name for name, part in parts.items() if not part.get("passed", True)]
    record(passed=not failed)
    print(f"{_summary(report)}\nThe figures are in {out}." if out else json.dumps(report))
    if failed:
        raise InputError(f"this device failed: {', '.join(failed)}; the JSON says how")


def _workload(name: str, model: Path, texts: list[str], posts: Posts, *, is_toy: bool) -> Workload:
    case = CASES[name]._replace(batch_size=_TOY_BATCH if is_toy else _BATCH_SIZES[name])
    count = POOL_BATCHES * case.batch_size
    return Workload(
        case,
        str(model),
        "auto",
        texts[:count],
        posts.take(np.arange(count)),
        turns=1 if is_toy else 3,
        steps_a_turn=1 if is_toy else 8,
        compile_peer=not is_toy,
        compile_limit=_COMPILE_SECONDS,
        peers=("sorted",),
        matmul_seconds=0.01 if is_toy else 0.5,
    )


def _raced(workload: Workload, sides: Sides) -> dict[str, Any]:
    result = race(workload, sides, at_once=True)
    del result["peak_bytes"]  # the races share their processes, to save their start
    peak = peak_flops(result["device"])
    for way in result["ways"].values():
        way["peak_share"] = peak and way["posts_per_second"] * result["flops_per_post"] / peak
    return {"batch_size": workload.case.batch_size, "peak_flops": peak, **result}


def _summary(report: dict[str, Any]) -> str:
    lines = [
        f"{name}: {'passed' if check['passed'] else 'FAILED'}"
        for name, check in report["checks"].items()
    ]
    for name, result in report["races"].items():
        if "ways" not in result:
            lines.append(f"{name}: {'skipped, for time' if 'skipped' in result else 'FAILED'}")
            continue
        ours, *peers = result["ways"].values()
        share = f", at {ours['peak_share']:.0%} of peak" if ours["peak_share"] else ""
        ratio = f", {min(peer['ratio'] for peer in peers):.2f} times PyTorch" if peers else ""
        if peers and not (report["toy_size"] or COMPILED in result["ways"]):
            ratio += " without its compiler, which took too long"
        lines.append(f"{name}: {ours['posts_per_second']:,.0f} posts a second{ratio}{share}")
    if report["toy_size"]:
        lines.append("JAX found no GPU or TPU. The model was tiny, so the speeds mean nothing.")
    if "torch" not in report["versions"]:
        lines.append("PyTorch is not installed, so only pragmax was timed.")
    elif not (report["toy_size"] or report["pytorch_has_gpu"]):
        lines.append("PyTorch found no GPU, so it was not timed on this device.")
    return "\n".join(lines)
