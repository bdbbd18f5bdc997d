"""Estimates how long a plan takes on this machine."""

import functools
import time

import jax
import jax.numpy as jnp
import numpy as np

from ...flax_models.matmul import matmul
from ...input_pipeline.labelled.encoding import encode_texts
from ...input_pipeline.labelled.examples import Example
from ..config import TrainConfig
from ..flops import TRAINING_PASSES, flops_per_post, training_passes
from ..hardware.devices import Devices
from ..trainer import make_sampler
from .plan import Method, TrainingPlan

_START_SECONDS = 25  # to load, compile and save, once a model
_SHARED_START_SECONDS = 5  # for a fold that need not compile
_SHARE_OF_MATMUL = 0.55
_SHORTEST_STEP = 0.015  # seconds, however fast the device multiplies
_USUAL_POST = "word " * 30


def seconds_a_post(plan: TrainingPlan) -> float:
    """To read one."""
    train_config, model, encoded = plan.default
    lengths = encoded.posts.lengths
    if not len(lengths):
        posts = plan.inputs.typical or [Example(_USUAL_POST, ())]
        lengths = encode_texts(posts, model.prompted_tokenizer, encoded.max_length)[0].lengths
    flops = flops_per_post(model.config, lengths, len(plan.inputs.target.labels))
    return flops / flops_per_second(train_config.precision)


def estimated_seconds(plan: TrainingPlan) -> float:
    (train_config, model, encoded), weak = plan.default, plan.inputs.weak
    reading = seconds_a_post(plan)

    def training(config: TrainConfig, posts: int) -> float:
        passes = training_passes(model.config, config.tuned_layers)
        if plan.method is Method.TOP_LAYERS and config.epochs > 1:  # the others run only once
            passes = TRAINING_PASSES * (passes - 1) / (TRAINING_PASSES - 1)
        shortest = _SHORTEST_STEP / (config.batch_size or 1)
        return config.epochs * posts * max(reading * passes, shortest)

    weak_posts = len(weak.teacher.examples) if weak else 0
    others = len(plan.inputs.typical) + sum(len(it.sentences) for it in plan.classes)
    encoding = (len(plan.inputs.labelled.examples) + weak_posts + others) * reading + _START_SECONDS
    seconds = encoding * (1 + len(plan.alternatives))
    if plan.weak_config:
        seconds += weak_posts * reading + training(plan.weak_config, weak_posts) + _START_SECONDS
    if plan.adaptation:
        precision = plan.adaptation.train_config.precision
        seconds += plan.adaptation.flops_left / flops_per_second(precision) + encoding
    if plan.method is not Method.LINEAR:
        for fold in plan.splits.models:
            sampler = make_sampler(train_config, encoded.dataset(fold.train, (), ()))
            sampled = min(len(fold.train), plan.calibration.training_rows)
            seconds += training(train_config, sampler.posts) + sampled * reading
        start = _SHARED_START_SECONDS if plan.method is Method.TOP_LAYERS else _START_SECONDS
        seconds += start * len(plan.splits.folds)
    return seconds


@functools.cache
def flops_per_second(precision: str) -> float:
    """What a model can expect of this machine."""
    devices = Devices.of()
    x = jnp.ones((devices.micro_batch_tokens // 2, 768), devices.dtype(precision))
    weight, multiply, seconds = jnp.ones((3072, 768)), jax.jit(matmul), []
    for _ in range(8):
        start = time.perf_counter()
        jax.block_until_ready(multiply(x, weight))
        seconds.append(time.perf_counter() - start)
    return _SHARE_OF_MATMUL * 2 * len(x) * weight.size / float(np.median(seconds))
