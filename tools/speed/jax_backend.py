"""Our side of the benchmark: the loop that `train` runs, and the predictor that `predict` runs."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...flax_models.heads import HeadKind
from ...flax_models.model import EncoderModel
from ...input_pipeline.posts import Dataset, Posts
from ...input_pipeline.text.chunks import Chunk
from ...train.config import TrainConfig
from ...train.flops import TRAINING_PASSES, flops_per_post
from ...train.hardware.devices import Devices
from ...train.inference.arithmetic import Trial
from ...train.inference.fast import FastPredictor
from ...train.inference.predictor import Predictor
from ...train.model_io.folder import ModelFolder
from ...train.model_io.metadata import HeadSpec
from ...train.objectives.registry import make_objective
from ...train.trainer import Trainer
from .cases import (
    MAX_LENGTH,
    OUR_MATMUL,
    OURS,
    OURS_FAST,
    PRODUCTS_AT_ONCE,
    BenchmarkCase,
    Workload,
    peak_host_bytes,
    repeat_products,
)

_TRAINING = {
    **{"seed": 0, "data.path": "", "learning_rate": 1e-5, "epochs": 1, "steps": 10_000},
    **{"warmup": 0.1, "weight_decay": 0.01, "adam_epsilon": 1e-6, "clip_norm": 1.0},
    **{"log_every": 10_000, "checkpoint_every": 10_000, "precision": "auto"},
}


def make_trainer(
    folder: ModelFolder, case: BenchmarkCase, posts: Posts, precision: str, **keys: Any
) -> tuple[Trainer, Callable[[], EncoderModel]]:
    """And what loads its model. No config file is read, so ml_collections need not be there."""
    keys = _TRAINING | {"objective": case.objective, "batch_size": case.batch_size} | keys
    train_config = TrainConfig.from_settings(keys | ({} if case.labels else {"cues": "both"}))
    labels, none, devices = labels_of(case), posts.take(np.arange(0)), Devices.of()
    dataset = Dataset("posts", posts, none, none, labels, MAX_LENGTH, MAX_LENGTH, "")
    objective = make_objective(train_config, dataset, folder.tokenizer)
    shape = HeadSpec(objective.head, labels), devices.dtype(precision)
    trainer = Trainer(train_config, dataset, folder.abstract_model(*shape), objective, devices)
    return trainer, functools.partial(folder.load_with_head, *shape, 0)


def labels_of(case: BenchmarkCase) -> tuple[str, ...]:
    return tuple(map(str, range(case.labels)))


class JaxBackend:
    def __init__(self, workload: Workload) -> None:
        jax.config.update("jax_enable_compilation_cache", False)  # compile time is measured cold
        jax.config.update("jax_default_device", jax.devices()[0])  # the peer has one device too
        self._workload, self._devices = workload, Devices.of()
        self._dtype = self._devices.dtype(workload.precision)
        self._folder = ModelFolder.open(workload.model)
        self._labels = labels_of(workload.case)
        self._fast: FastPredictor | None = None
        self._compile_seconds = 0.0
        jax.monitoring.register_event_duration_secs_listener(self._on_event)

    def settings(self) -> dict[str, Any]:
        return {"precision": str(self._dtype), "matmul_rows": self._devices.micro_batch_tokens}

    def warm_up(self) -> dict[str, Any]:
        trains = bool(self._workload.case.objective)
        if trains:
            self._warm_up_training()
        else:
            self._warm_up_prediction()
        memory = self._devices.mesh.devices.flat[0].memory_stats() or {}
        compile_seconds = self._compile_seconds
        forward = flops_per_post(
            self._folder.config, self._workload.posts.lengths, len(self._labels)
        )
        peak = memory.get("peak_bytes_in_use") or peak_host_bytes()
        times_fast = self._workload.fast and not trains
        if times_fast:
            self._fast = Trial(self._predictor, Chunk(self._workload.texts)).fastest()
        self._multiply(seconds=0)
        return {
            "ways": [OURS, *([OURS_FAST] if times_fast else []), OUR_MATMUL],
            "fast": self._fast and self._fast.name,
            "compile_seconds": compile_seconds,
            "peak_bytes": peak,
            "device": self._devices.kind,
            "flops_per_post": forward * (TRAINING_PASSES if trains else 1),
        }

    def take_turn(self, way: str, turn: int) -> float:
        if way == OUR_MATMUL:
            return self._multiply(self._workload.matmul_seconds)
        if not self._workload.case.objective:
            texts = self._workload.texts[turn :: self._workload.turns]
            size, fast = self._predictor.chunk_size, way == OURS_FAST and self._fast
            chunks = (Chunk(texts[start : start + size]) for start in range(0, len(texts), size))
            return sum(map(len, self._predictor.stream(chunks, fast.start if fast else None)))
        steps = jax.block_until_ready(list(self._loop.take_steps(self._turns[turn])))
        return sum(posts for posts, _ in steps)

    def _warm_up_training(self) -> None:
        workload, posts = self._workload, self._workload.posts
        trainer, model = make_trainer(self._folder, workload.case, posts, workload.precision)
        trainer.start_from(model())
        self._loop = trainer
        epoch = range(trainer.sampler.steps_per_epoch)
        self._turns = self._workload.batches_by_turn(
            [posts.lengths[trainer.sampler.batch(n)].sum() for n in epoch]
        )
        timed = trainer.data_loader.steps([number for batches in self._turns for number in batches])
        by_shape = {
            (len(step.batches), step.batches[0].tokens.shape): step.number for step in timed
        }
        jax.block_until_ready(list(trainer.take_steps(list(by_shape.values()))))

    def _warm_up_prediction(self) -> None:
        """A model that is no classifier gets a random head."""
        folder, head = self._folder, HeadKind.CLASSIFIER
        self._scratch = tempfile.TemporaryDirectory()
        if not folder.metadata.labels:
            metadata = dataclasses.replace(folder.metadata, head=head, labels=self._labels)
            model = folder.load_with_head(HeadSpec(head, self._labels), jnp.float32, seed=0)
            folder.save_pretrained(Path(self._scratch.name), model, metadata, folder.seen)
            del model
            folder = ModelFolder.open(self._scratch.name)
        cut = dataclasses.replace(folder.metadata, max_length=MAX_LENGTH)
        self._predictor = Predictor(
            dataclasses.replace(folder, metadata=cut), self._workload.precision
        )
        enough = self._devices.micro_batch_tokens // 16  # to need the largest shape
        for turn in range(self._workload.turns):
            self._predictor.predict(self._workload.texts[turn :: self._workload.turns][:enough])

    def _multiply(self, seconds: float) -> float:
        x, weight = self._operands
        return repeat_products(
            lambda: jax.block_until_ready([jnp.inner(x, weight) for _ in range(PRODUCTS_AT_ONCE)]),
            2 * PRODUCTS_AT_ONCE * len(x) * weight.size,
            seconds,
        )

    @functools.cached_property
    def _operands(self) -> list[jax.Array]:
        config = self._folder.config
        return [
            jax.random.normal(jax.random.key(0), (rows, config.hidden_size), self._dtype)
            for rows in (self._devices.micro_batch_tokens, config.intermediate_size)
        ]

    def _on_event(self, event: str, duration_secs: float, **_: str | int) -> None:
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            self._compile_seconds += duration_secs
