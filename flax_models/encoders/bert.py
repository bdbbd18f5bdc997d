"""RoBERTa's encoder over packed rows. By its config it is also BERT, ERNIE and XLM-R."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from ..dropout import Dropout
from ..inputs import PackedInputs
from ..layers import LayerFactory


class Encoder(nnx.Module):
    def __init__(self, factory: LayerFactory) -> None:
        self.embeddings = Embeddings(factory)
        self.layers = nnx.List(Layer(factory) for _ in range(factory.config.num_hidden_layers))
        self.recompute = False  # keep only each layer's input, and redo the rest for the gradient

    @property
    def words(self) -> nnx.Embed:
        return self.embeddings.words

    def __call__(
        self, inputs: PackedInputs, gather_indices: Int[Array, "slots"], dropout: Dropout
    ) -> Float[Array, "slots hidden"]:
        """The last hidden states at `gather_indices`, which indexes the flattened rows."""
        first, *rest = dropout.split(1 + len(self.layers))
        x = self.embeddings(inputs, first)
        run = _rerun_layer if self.recompute else _run_layer
        for layer, layer_dropout in zip(self.layers, rest, strict=True):
            x = run(
                layer,
                x,
                inputs,
                layer_dropout,
                gather_indices if layer is self.layers[-1] else None,
            )
        return x


class Embeddings(nnx.Module):
    def __init__(self, factory: LayerFactory) -> None:
        self.config = config = factory.config
        self.words = factory.embed(config.vocab_size)
        self.positions = factory.embed(config.max_position_embeddings)
        self.segments = factory.embed(config.type_vocab_size)
        self.second_segment = min(1, config.type_vocab_size - 1)  # RoBERTa has one
        self.tasks = factory.embed(config.task_type_vocab_size) if config.use_task_id else None
        self.norm = factory.norm()

    def __call__(
        self, inputs: PackedInputs, dropout: Dropout
    ) -> Float[Array, "rows length hidden"]:
        x = self.words(inputs.tokens) + self.positions(
            inputs.positions + self.config.first_position
        )
        # No lookup: in its gradient, every token would queue to add to the same row.
        first, second = (self.segments.embedding[row] for row in (0, self.second_segment))
        x += jnp.where(inputs.segments[..., None] == 0, first, second)
        if self.tasks is not None:
            x += self.tasks.embedding[0]
        return dropout.features(self.norm(x), self.config.hidden_dropout_prob)


class Layer(nnx.Module):
    def __init__(self, factory: LayerFactory) -> None:
        self.config = config = factory.config
        hidden = config.hidden_size
        self.query = factory.linear(hidden, hidden)
        self.key = factory.linear(hidden, hidden)
        self.value = factory.linear(hidden, hidden)
        self.attention_output = factory.linear(hidden, hidden)
        self.attention_norm = factory.norm()
        self.expand = factory.linear(hidden, config.intermediate_size)
        self.contract = factory.linear(config.intermediate_size, hidden)
        self.output_norm = factory.norm()

    def __call__(
        self,
        x: Float[Array, "rows length hidden"],
        inputs: PackedInputs,
        dropout: Dropout,
        gather_indices: Int[Array, "slots"] | None,
    ) -> Float[Array, "*tokens hidden"]:
        """With `gather_indices`, all that follows attention runs at those tokens alone."""
        on_weights, on_attention, on_output = dropout.split(3)
        attended = self._attend(x, inputs, on_weights)
        if gather_indices is not None:
            x, attended = (y.reshape(-1, y.shape[-1])[gather_indices] for y in (x, attended))
            on_attention, on_output = on_attention.at(gather_indices), on_output.at(gather_indices)
        rate = self.config.hidden_dropout_prob
        x = self.attention_norm(x + on_attention.features(self.attention_output(attended), rate))
        fed_forward = self.contract(self.config.activation(self.expand(x)))
        return self.output_norm(x + on_output.features(fed_forward, rate))

    def _attend(
        self, x: Float[Array, "rows length hidden"], inputs: PackedInputs, dropout: Dropout
    ) -> Float[Array, "rows length hidden"]:
        # Plain einsums: `jax.nn.dot_product_attention` has no dropout, nor float16 on a CPU.
        query, key, value = (
            project(x).reshape(*x.shape[:2], self.config.num_attention_heads, -1)
            for project in (self.query, self.key, self.value)
        )
        scores = jnp.einsum("rqhd,rkhd->rhqk", query * query.shape[-1] ** -0.5, key)
        rate = self.config.attention_probs_dropout_prob
        weights = dropout.attention(inputs.attention_weights(scores), rate, inputs.positions)
        return jnp.einsum("rhqk,rkhd->rqhd", weights, value).reshape(x.shape)


_run_layer = jax.jit(Layer.__call__)  # traced once, not once a layer
_rerun_layer = jax.jit(jax.checkpoint(Layer.__call__))
