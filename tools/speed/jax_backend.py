"""Our side of the benchmark: the loop that `train` runs, and the predictor that `predict` runs."""

import dataclasses
import functools
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...configs.loader import load_settings
from ...flax_models.heads import HeadKind
from ...input_pipeline.posts import Dataset
from ...train.config import TrainConfig
from ...train.flops import TRAINING_PASSES, flops_per_post
from ...train.hardware.devices import Devices
from ...train.inference.predictor import Predictor
from ...train.model_io.folder import ModelFolder
from ...train.objectives.registry import make_objective
from ...train.trainer import Trainer
from .cases import (
    MATMUL_SECONDS,
    MAX_LENGTH,
    OUR_MATMUL,
    PRODUCTS_AT_ONCE,
    Workload,
    peak_host_bytes,
    repeat_products,
)

OURS = "pragmax"


class JaxBackend:
    def __init__(self, workload: Workload) -> None:
        jax.config.update("jax_enable_compilation_cache", False)  # compile time is measured cold
        jax.config.update("jax_default_device", jax.devices()[0])  # the peer has one device too
        self._workload, self._devices = workload, Devices.of()
        self._dtype = self._devices.dtype(workload.precision)
        self._folder = ModelFolder.open(workload.model)
        self._labels = tuple(map(str, range(workload.case.labels)))
        self._compile_seconds = 0.0
        jax.monitoring.register_event_duration_secs_listener(self._on_event)

    def warm_up(self) -> dict[str, Any]:
        config = self._workload.case.config
        if config:
            self._warm_up_training(config)
        else:
            self._warm_up_prediction()
        memory = self._devices.mesh.devices.flat[0].memory_stats() or {}
        compile_seconds = self._compile_seconds
        forward = flops_per_post(
            self._folder.config, self._workload.posts.lengths, len(self._labels)
        )
        self._multiply(seconds=0)
        return {
            "ways": [OURS, OUR_MATMUL],
            "matmul_rows": self._devices.micro_batch_tokens,
            "compile_seconds": compile_seconds,
            "peak_bytes": memory.get("peak_bytes_in_use") or peak_host_bytes(),
            "device": self._devices.kind,
            "precision": str(self._dtype),
            "flops_per_post": forward * (TRAINING_PASSES if config else 1),
        }

    def take_turn(self, way: str, turn: int) -> float:
        if way == OUR_MATMUL:
            return self._multiply(MATMUL_SECONDS)
        if not self._workload.case.config:
            texts = self._workload.texts[turn :: self._workload.turns]
            size = self._predictor.chunk_size
            chunks = (texts[start : start + size] for start in range(0, len(texts), size))
            return sum(len(self._predictor.predict(chunk)) for chunk in chunks)
        steps = jax.block_until_ready(list(self._loop.take_steps(self._turns[turn])))
        return sum(posts for posts, _ in steps)

    def _warm_up_training(self, config: str) -> None:
        case, posts = self._workload.case, self._workload.posts
        keys = {"data.path": "", "batch_size": case.batch_size, "steps": 10_000}
        train_config = TrainConfig.from_settings(load_settings(config, keys))
        none = posts.take(np.arange(0))
        dataset = Dataset("posts", posts, none, none, self._labels, MAX_LENGTH, MAX_LENGTH, "")
        objective = make_objective(train_config, dataset, self._folder.tokenizer)
        model = self._folder.load_with_head(objective.head, self._labels, self._dtype, seed=0)
        self._loop = trainer = Trainer(train_config, dataset, model, objective, self._devices)
        trainer.start_from(model)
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
        folder, head = self._folder, HeadKind.CLASSIFIER
        metadata = dataclasses.replace(
            folder.metadata, head=head, labels=self._labels, max_length=MAX_LENGTH
        )
        with tempfile.TemporaryDirectory() as scratch:
            model = folder.load_with_head(head, self._labels, jnp.float32, seed=0)
            folder.save_pretrained(Path(scratch), model, metadata, folder.seen)
            del model
            self._predictor = Predictor(ModelFolder.open(scratch), self._workload.precision)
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
