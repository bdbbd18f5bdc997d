"""Times both sides in turns. Each has a process of its own, so that its memory can be told."""

import concurrent.futures
import dataclasses
import importlib
import multiprocessing
import os
import time
from typing import Any

import numpy as np

from ..allocator import keep_freed_memory
from .cases import OUR_MATMUL, PEER_MATMUL, Backend, Workload

_backend: Backend  # in a side's own process


def race(workload: Workload) -> dict[str, Any]:
    spawn = multiprocessing.get_context("spawn")
    with (
        concurrent.futures.ProcessPoolExecutor(1, spawn) as ours,
        concurrent.futures.ProcessPoolExecutor(1, spawn) as peer,
    ):
        about_us = ours.submit(_enter, "jax_backend.JaxBackend", workload).result()
        alike = {key: about_us[key] for key in ("precision", "matmul_rows")}
        about_peer = peer.submit(
            _enter, "torch_backend.TorchBackend", dataclasses.replace(workload, **alike)
        ).result()
        lanes = dict.fromkeys(about_us["ways"], ours) | dict.fromkeys(about_peer["ways"], peer)
        timings: dict[str, list[tuple[float, float]]] = {way: [] for way in lanes}
        for turn in range(workload.turns):
            for way, side in lanes.items():
                timings[way].append(side.submit(_time, way, turn).result())
    matmul_flops = {
        way: float(np.divide(*np.sum(timings.pop(way), axis=0)))
        for way in (OUR_MATMUL, PEER_MATMUL)
    }
    return {
        "tokens_per_post": float(workload.posts.lengths.mean()),
        **{key: about_us[key] for key in ("device", "precision")},
        "matmul_flops": matmul_flops,
        "ways": summarise(timings, about_us["flops_per_post"] / matmul_flops[OUR_MATMUL]),
        **{
            key: {"pragmax": about_us[key], "peer": about_peer[key]}
            for key in ("compile_seconds", "peak_bytes")
        },
    }


def summarise(
    timings: dict[str, list[tuple[float, float]]], ideal_seconds: float
) -> dict[str, dict[str, Any]]:
    """From each way's posts and seconds a turn, ours first, and the least that a post can take."""
    by_turn = {way: np.divide(*np.transpose(turns)) for way, turns in timings.items()}
    overall = {way: float(np.divide(*np.sum(turns, axis=0))) for way, turns in timings.items()}
    ours = next(iter(timings))
    return {
        way: {
            "posts_per_second": rate,
            "ratio": overall[ours] / rate,
            "ratio_by_turn": (by_turn[ours] / by_turn[way]).tolist(),
            "matmul_share": rate * ideal_seconds,
        }
        for way, rate in overall.items()
    }


def _enter(backend: str, workload: Workload) -> dict[str, Any]:
    global _backend
    keep_freed_memory()  # it helps PyTorch as well
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the sides share a GPU
    module, _, name = backend.partition(".")  # imported only here, in a process of its own
    _backend = getattr(importlib.import_module(f".{module}", __package__), name)(workload)
    return _backend.warm_up()


def _time(way: str, turn: int) -> tuple[float, float]:
    start = time.perf_counter()
    posts = _backend.take_turn(way, turn)
    return posts, time.perf_counter() - start
