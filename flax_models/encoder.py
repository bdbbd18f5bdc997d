"""RoBERTa's encoder over packed rows. By its config it is also BERT, ERNIE and XLM-R."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from .dropout import Dropout
from .layers import Layers


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """Posts end to end in rows. A token attends to the tokens with its own `post` number."""

    tokens: Int[Array, "rows length"]
    segments: Int[Array, "rows length"]
    positions: Int[Array, "rows length"]
    posts: Int[Array, "rows length"]

    @property
    def firsts(self) -> Int[Array, "rows length"]:
        """Where each token's post begins, in the flattened rows. Padding stands alone."""
        return jnp.arange(self.tokens.size).reshape(self.tokens.shape) - self.positions

    @property
    def ends(self) -> Bool[Array, "rows length"]:
        return jnp.roll(self.positions, -1, axis=1) == 0

    @property
    def lasts(self) -> Int[Array, "rows length"]:
        places = jnp.where(self.ends, self.firsts + self.positions, self.tokens.size)
        return jax.lax.cummin(places, axis=1, reverse=True)

    def attention_weights(
        self, scores: Float[Array, "rows heads length length"]
    ) -> Float[Array, "rows heads length length"]:
        """Padding attends to padding, so no query is left without a key."""
        same_post = self.posts[:, None, :, None] == self.posts[:, None, None, :]
        within = jnp.where(same_post, scores.astype(jnp.float32), -jnp.inf)
        return jax.nn.softmax(within).astype(scores.dtype)


class Encoder(nnx.Module):
    def __init__(self, make: Layers) -> None:
        self.embeddings = Embeddings(make)
        self.layers = nnx.List(Layer(make) for _ in range(make.config.num_hidden_layers))
        self.recompute = False  # keep only each layer's input, and redo the rest for the gradient

    @property
    def words(self) -> nnx.Embed:
        return self.embeddings.words

    def __call__(
        self, rows: Rows, read: Int[Array, "slots"], dropout: Dropout
    ) -> Float[Array, "slots hidden"]:
        """The last hidden states at `read`, which indexes the flattened rows."""
        first, *rest = dropout.split(1 + len(self.layers))
        x = self.embeddings(rows, first)
        run = _rerun_layer if self.recompute else _run_layer
        for layer, layer_dropout in zip(self.layers, rest, strict=True):
            x = run(layer, x, rows, layer_dropout, read if layer is self.layers[-1] else None)
        return x


class Embeddings(nnx.Module):
    def __init__(self, make: Layers) -> None:
        self.config = config = make.config
        self.words = make.embed(config.vocab_size)
        self.positions = make.embed(config.max_position_embeddings)
        self.segments = make.embed(config.type_vocab_size)
        self.second_segment = min(1, config.type_vocab_size - 1)  # RoBERTa has one
        self.tasks = make.embed(config.task_type_vocab_size) if config.use_task_id else None
        self.norm = make.norm()

    def __call__(self, rows: Rows, dropout: Dropout) -> Float[Array, "rows length hidden"]:
        x = self.words(rows.tokens) + self.positions(rows.positions + self.config.first_position)
        # No lookup: in its gradient, every token would queue to add to the same row.
        first, second = (self.segments.embedding[row] for row in (0, self.second_segment))
        x += jnp.where(rows.segments[..., None] == 0, first, second)
        if self.tasks is not None:
            x += self.tasks.embedding[0]
        return dropout.features(self.norm(x), self.config.hidden_dropout_prob)


class Layer(nnx.Module):
    def __init__(self, make: Layers) -> None:
        self.config = config = make.config
        hidden = config.hidden_size
        self.query = make.linear(hidden, hidden)
        self.key = make.linear(hidden, hidden)
        self.value = make.linear(hidden, hidden)
        self.attention_output = make.linear(hidden, hidden)
        self.attention_norm = make.norm()
        self.expand = make.linear(hidden, config.intermediate_size)
        self.contract = make.linear(config.intermediate_size, hidden)
        self.output_norm = make.norm()

    def __call__(
        self,
        x: Float[Array, "rows length hidden"],
        rows: Rows,
        dropout: Dropout,
        read: Int[Array, "slots"] | None,
    ) -> Float[Array, "*tokens hidden"]:
        """With `read`, all that follows attention runs at those tokens alone."""
        on_weights, on_attention, on_output = dropout.split(3)
        attended = self._attend(x, rows, on_weights)
        if read is not None:
            x, attended = (y.reshape(-1, y.shape[-1])[read] for y in (x, attended))
            on_attention, on_output = on_attention.at(read), on_output.at(read)
        rate = self.config.hidden_dropout_prob
        x = self.attention_norm(x + on_attention.features(self.attention_output(attended), rate))
        fed_forward = self.contract(self.config.activation(self.expand(x)))
        return self.output_norm(x + on_output.features(fed_forward, rate))

    def _attend(
        self, x: Float[Array, "rows length hidden"], rows: Rows, dropout: Dropout
    ) -> Float[Array, "rows length hidden"]:
        # Plain einsums: `jax.nn.dot_product_attention` has no dropout, nor float16 on a CPU.
        query, key, value = (
            project(x).reshape(*x.shape[:2], self.config.num_attention_heads, -1)
            for project in (self.query, self.key, self.value)
        )
        scores = jnp.einsum("rqhd,rkhd->rhqk", query * query.shape[-1] ** -0.5, key)
        rate = self.config.attention_probs_dropout_prob
        weights = dropout.attention(rows.attention_weights(scores), rate, rows.positions)
        return jnp.einsum("rhqk,rkhd->rqhd", weights, value).reshape(x.shape)


_run_layer = jax.jit(Layer.__call__)  # traced once, not once a layer
_rerun_layer = jax.jit(jax.checkpoint(Layer.__call__))
