"""The label-specific attention network of Xiao et al. (2019): a BiLSTM, and a vector a label."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from ...dropout import Dropout
from ...inputs import PackedInputs
from ...layers import LayerFactory
from .lstm import Attention, BiLstm, OnWords, mean_within, weighted_within


class LsanEncoder(OnWords):
    """Each direction is as wide as a word's vector, so that a label's can be matched to it."""

    def __init__(self, factory: LayerFactory) -> None:
        super().__init__(factory)
        self.lstm = BiLstm(factory, factory.config.embedding_size, factory.config.hidden_size)

    def states(self, inputs: PackedInputs, dropout: Dropout) -> Float[Array, "rows length hidden"]:
        return self.lstm(self.vectors(inputs, dropout), inputs)

    def __call__(
        self, inputs: PackedInputs, gather_indices: Int[Array, "slots"], dropout: Dropout
    ) -> Float[Array, "slots hidden"]:
        """Without a head, a post is the mean of its states."""
        return mean_within(self.states(inputs, dropout), inputs.firsts)[gather_indices]


class LsanHead(nnx.Module):
    def __init__(self, factory: LayerFactory, labels: int) -> None:
        config = factory.config
        self.attention = Attention(factory, queries=labels)
        self.label_vectors = factory.param(labels, config.embedding_size)
        self.self_gate, self.label_gate = (factory.linear(config.hidden_size, 1) for _ in range(2))
        self.output = factory.linear(config.hidden_size, labels)

    def __call__(
        self,
        states: Float[Array, "rows length hidden"],
        inputs: PackedInputs,
        gather_indices: Int[Array, "slots"],
    ) -> Float[Array, "slots labels"]:
        by_self = self.attention(states, inputs.firsts)[gather_indices]
        matched = [
            weighted_within(jnp.inner(direction, self.label_vectors[...]), direction, inputs.firsts)
            for direction in jnp.split(states, 2, axis=-1)
        ]
        by_label = jnp.concatenate(matched, axis=-1)[gather_indices]

        # Two sigmoids over their sum, taken in logarithms because both may be near zero.
        gates = self.self_gate(by_self), self.label_gate(by_label)
        share = jax.nn.sigmoid(jax.nn.log_sigmoid(gates[0]) - jax.nn.log_sigmoid(gates[1]))
        mixed = share * by_self + (1 - share) * by_label
        return jnp.einsum("slh,lh->sl", mixed, self.output.weight[...]) + self.output.bias[...]
