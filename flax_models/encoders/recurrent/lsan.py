"""The label-specific attention network of Xiao et al. (2019): a BiLSTM, and a vector a label."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...dropout import Dropout
from ...heads import Encoding, Head
from ...inputs import PackedInputs
from ...layers import LayerFactory
from ...pooling import mean_within
from .lstm import Attention, BiLstm, RecurrentConfig, RecurrentEncoder, weighted_within


class LsanEncoder(RecurrentEncoder):
    """Each direction is as wide as a word's vector, so that a label's can be matched to it."""

    def __init__(self, factory: LayerFactory[RecurrentConfig]) -> None:
        super().__init__(factory)
        self.lstm = BiLstm(factory, factory.config.embedding_size, factory.config.hidden_size)

    def states(self, inputs: PackedInputs, dropout: Dropout) -> Float[Array, "rows length hidden"]:
        return self.lstm(self.vectors(inputs, dropout), inputs)

    def posts(self, inputs: PackedInputs, dropout: Dropout) -> Float[Array, "tokens hidden"]:
        """Without a head, a post is the mean of its states."""
        return mean_within(self.states(inputs, dropout), inputs.firsts)


class LsanHead(Head):
    def __init__(self, factory: LayerFactory[RecurrentConfig], labels: int) -> None:
        config = factory.config
        self.attention = Attention(factory, queries=labels)
        self.label_vectors = factory.param(labels, config.embedding_size)
        self.self_gate, self.label_gate = (factory.linear(config.hidden_size, 1) for _ in range(2))
        self.output = factory.linear(config.hidden_size, labels)

    def start_from_names(self, vectors: Callable[[], Float[np.ndarray, "labels width"]]) -> None:
        mixed = self.label_vectors[...] * 0.1 + vectors()  # names may be alike, or unknown
        self.label_vectors.set_value(mixed / jnp.linalg.norm(mixed, axis=1)[:, None])

    def __call__(self, encoding: Encoding, indices: Array, dropout: Dropout) -> Array:
        inputs = encoding.inputs
        states = encoding.encoder.states(inputs, encoding.dropout)
        by_self = self.attention(states, inputs.firsts)[indices]
        matched = [
            weighted_within(jnp.inner(direction, self.label_vectors[...]), direction, inputs.firsts)
            for direction in jnp.split(states, 2, axis=-1)
        ]
        by_label = jnp.concatenate(matched, axis=-1)[indices]

        # Two sigmoids over their sum, taken in logarithms because both may be near zero.
        gates = self.self_gate(by_self), self.label_gate(by_label)
        share = jax.nn.sigmoid(jax.nn.log_sigmoid(gates[0]) - jax.nn.log_sigmoid(gates[1]))
        mixed = share * by_self + (1 - share) * by_label
        bias: Any = self.output.bias
        return jnp.einsum("slh,lh->sl", mixed, self.output.weight[...]) + bias[...]
