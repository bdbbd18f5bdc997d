"""Runs the layers of an encoder that will not learn, and keeps their output for every token."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array

from ...flax_models.dropout import Dropout
from ...input_pipeline.batch import PADDING, Batch
from ...input_pipeline.posts import Posts
from ..hardware.devices import Devices, keeping_compilations
from ..model_inputs import packed_inputs
from ..model_io.metadata import HeadSpec
from ..model_io.pretrained import PretrainedModel
from .batch_inference import micro_batches

MAX_BYTES = 2**29  # which holds 2,000 posts of 87 tokens for a base model


@keeping_compilations()
def with_lower_states(
    model: PretrainedModel, precision: str, posts: Posts, tuned_layers: int
) -> Posts:
    """They are left as they are if the states would not fit, or the encoder cannot take them."""
    layers, hidden = model.config.num_hidden_layers - tuned_layers, model.config.hidden_size
    devices = Devices.of(jax.local_devices()[:1])
    dtype = devices.dtype(precision)
    fits = 4 * hidden * len(posts.tokens) <= MAX_BYTES
    if not (fits and layers > 0 and model.abstract_model(HeadSpec(), dtype).encoder.takes_states):
        return posts
    encoder: Any = model.read_only().load_with_head(HeadSpec(), dtype, seed=0).encoder
    encoder.layers = nnx.List(list(encoder.layers)[:layers])
    graph, params = nnx.graphdef(encoder), devices.params_of(encoder)

    @jax.jit
    @jax.default_matmul_precision("highest" if dtype == np.float32 else None)
    def states_of(params: Any, shard: Batch) -> Array:
        return nnx.merge(graph, params)(packed_inputs(shard, shard.tokens), None, Dropout())

    states = np.zeros((len(posts.tokens), hidden), np.float32)
    for batch, numbers in micro_batches(posts, 1, devices.micro_batch_tokens):
        shard = jax.tree.map(lambda shards: shards[0], batch)
        starts = np.zeros(len(posts), int)
        starts[shard.post_places[shard.post_places != PADDING]] = posts.starts[numbers]
        is_real = shard.places != PADDING
        found = np.asarray(states_of(params, shard))[is_real.ravel()]
        states[starts[shard.places[is_real]] + shard.positions[is_real]] = found
    return dataclasses.replace(posts, states=states, layers_done=layers)
