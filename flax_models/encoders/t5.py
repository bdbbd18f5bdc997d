"""T5. A post's state is the one from which the decoder would choose its first word."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from ..attention import attend, distance_bias
from ..config import EncoderConfig, activation
from ..dropout import Dropout
from ..family import Encoder, Family, HeadVariant
from ..heads import LabelHead
from ..inputs import PackedInputs
from ..layers import LayerFactory

_START = 0  # the token that the decoder begins with


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Config(EncoderConfig):
    d_kv: int = 64
    num_decoder_layers: int | None = None
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128
    hidden_act: str = "relu"
    layer_norm_eps: float = 1e-6
    classifier_dropout: float | None = 0.0

    STORED_AS: ClassVar[Mapping[str, str]] = {
        "hidden_size": "d_model",
        "num_hidden_layers": "num_layers",
        "num_attention_heads": "num_heads",
        "intermediate_size": "d_ff",
        "hidden_act": "feed_forward_proj",
        "hidden_dropout_prob": "dropout_rate",
        "attention_probs_dropout_prob": "dropout_rate",
        "layer_norm_eps": "layer_norm_epsilon",
    }
    SUPPORTED: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "hidden_act": ("relu", "gated-gelu"),
        "decoder_start_token_id": (_START,),
    }
    FEED_FORWARD_MATRICES: ClassVar[int] = 3


class RMSNorm(nnx.Module):
    def __init__(self, factory: LayerFactory[T5Config]) -> None:
        self.epsilon, self.dtype = factory.config.layer_norm_eps, factory.dtype
        self.scale = nnx.Param(jnp.ones(factory.config.hidden_size))

    def __call__(self, x: Float[Array, "*tokens hidden"]) -> Float[Array, "*tokens hidden"]:
        mean_square = jnp.square(x).mean(axis=-1, keepdims=True)
        return (x * jax.lax.rsqrt(mean_square + self.epsilon) * self.scale[...]).astype(self.dtype)


class Attention(nnx.Module):
    def __init__(self, factory: LayerFactory[T5Config]) -> None:
        self.config = config = factory.config
        hidden, inner = config.hidden_size, config.num_attention_heads * config.d_kv
        self.norm = RMSNorm(factory)
        self.q, self.k, self.v = (factory.linear(hidden, inner, bias=False) for _ in range(3))
        self.o = factory.linear(inner, hidden, bias=False)

    def among_tokens(
        self,
        x: Float[Array, "rows length hidden"],
        inputs: PackedInputs,
        bias: Array,
        drop: Dropout,
    ) -> Float[Array, "rows length hidden"]:
        config, x = self.config, self.norm(x)
        query, key, value = (
            project(x).reshape(*x.shape[:2], -1, config.d_kv)
            for project in (self.q, self.k, self.v)
        )
        query *= config.d_kv**0.5  # T5 does not scale its scores, and `attend` does
        rate = config.attention_probs_dropout_prob
        return self.o(attend(query, key, value, inputs, drop, rate, bias))

    def to_itself(self, x: Float[Array, "slots hidden"]) -> Float[Array, "slots hidden"]:
        """The decoder's first token has no other to attend to."""
        return self.o(self.v(self.norm(x)))

    def to_post(
        self,
        x: Float[Array, "slots hidden"],
        row: Float[Array, "slots length hidden"],
        in_post: Bool[Array, "slots length"],
    ) -> Float[Array, "slots hidden"]:
        """There is one query a post, so projecting it spares projecting every token twice."""
        keys, values = (
            linear.weight[...].astype(row.dtype).reshape(-1, self.config.d_kv, row.shape[-1])
            for linear in (self.k, self.v)
        )
        query = self.q(self.norm(x)).reshape(len(x), -1, self.config.d_kv)
        scores = jnp.einsum("shd,sld->shl", jnp.einsum("shw,hwd->shd", query, keys), row)
        weights = jax.nn.softmax(jnp.where(in_post[:, None], scores.astype(jnp.float32), -jnp.inf))
        mixed = jnp.einsum("shl,sld->shd", weights.astype(row.dtype), row)
        return self.o(jnp.einsum("shd,hwd->shw", mixed, values).reshape(len(x), -1))


class FeedForward(nnx.Module):
    def __init__(self, factory: LayerFactory[T5Config]) -> None:
        config, linear = factory.config, functools.partial(factory.linear, bias=False)
        hidden, inner = config.hidden_size, config.intermediate_size
        self.is_gated, self.rate = config.hidden_act != "relu", config.hidden_dropout_prob
        # Its outputs pass 65,504, where float16 ends.
        self.wide: DTypeLike = jnp.float32 if factory.dtype == jnp.float16 else factory.dtype
        self.norm = RMSNorm(factory)
        if self.is_gated:
            self.wi_0, self.wi_1 = linear(hidden, inner), linear(hidden, inner)
        else:
            self.wi = linear(hidden, inner)
        self.wo = linear(inner, hidden)

    def __call__(
        self, x: Float[Array, "*tokens hidden"], dropout: Dropout
    ) -> Float[Array, "*tokens hidden"]:
        x = self.norm(x)
        if self.is_gated:
            gate = activation("gelu_new")(self.wi_0(x).astype(jnp.float32))
            x = gate * self.wi_1(x)
        else:
            x = activation("relu")(self.wi(x))
        return self.wo(dropout.features(x, self.rate).astype(self.wide))


class EncoderLayer(nnx.Module):
    def __init__(self, factory: LayerFactory[T5Config]) -> None:
        self.attention, self.feed_forward = Attention(factory), FeedForward(factory)

    def __call__(
        self,
        x: Float[Array, "rows length hidden"],
        inputs: PackedInputs,
        bias: Array,
        drop: Dropout,
    ) -> Float[Array, "rows length hidden"]:
        (on_weights, on_attention, inside, on_output), rate = drop.split(4), self.feed_forward.rate
        x += on_attention.features(self.attention.among_tokens(x, inputs, bias, on_weights), rate)
        return x + on_output.features(self.feed_forward(x, inside), rate)


class DecoderLayer(nnx.Module):
    """It has no dropout, as it sees only one token of each post."""

    def __init__(self, factory: LayerFactory[T5Config]) -> None:
        self.attention, self.cross_attention = Attention(factory), Attention(factory)
        self.feed_forward = FeedForward(factory)

    def __call__(
        self, x: Float[Array, "slots hidden"], row: Array, in_post: Array
    ) -> Float[Array, "slots hidden"]:
        x += self.attention.to_itself(x)
        x += self.cross_attention.to_post(x, row, in_post)
        return x + self.feed_forward(x, Dropout())


class T5(Encoder):
    """The sum of the layers' outputs stays in float32, since it grows past float16's range."""

    def __init__(self, factory: LayerFactory[T5Config]) -> None:
        self.config = config = factory.config
        self.words, self.answers = (
            factory.embed(config.vocab_size),
            factory.embed(config.vocab_size),
        )
        buckets = config.relative_attention_num_buckets, config.num_attention_heads
        self.distance_bias = factory.param(*buckets)
        self.layers = nnx.List(EncoderLayer(factory) for _ in range(config.num_hidden_layers))
        self.norm = RMSNorm(factory)
        self.decoder_bias = factory.param(*buckets)  # only transformers reads it
        depth = config.num_decoder_layers or config.num_hidden_layers
        self.decoder_layers = nnx.List(DecoderLayer(factory) for _ in range(depth))
        self.decoder_norm = RMSNorm(factory)

    def __call__(
        self, inputs: PackedInputs, gather_indices: Int[Array, "slots"] | None, dropout: Dropout
    ) -> Float[Array, "slots hidden"]:
        """For the posts in which `gather_indices` lie."""
        assert gather_indices is not None
        config, length = self.config, inputs.tokens.shape[1]
        first, *rest = dropout.split(1 + len(self.layers))
        x = first.features(self.words(inputs.tokens), config.hidden_dropout_prob)
        bias = distance_bias(
            self.distance_bias[...], length, config.relative_attention_max_distance
        )
        for layer, layer_dropout in zip(self.layers, rest, strict=True):
            x = self.run_layer(layer, x, inputs, bias, layer_dropout)

        rows = gather_indices // length
        row = self.norm(x)[rows]
        in_post = inputs.posts[rows] == inputs.posts.ravel()[gather_indices, None]
        x = self.words(jnp.full_like(gather_indices, _START))
        for layer in self.decoder_layers:
            x = self.run_layer(layer, x, row, in_post)
        return self.decoder_norm(x)


def _names(ours: str, sublayer: str, module: str, matrices: str) -> dict[str, str]:
    named = {f"{ours}.{matrix}": f"{sublayer}.{module}.{matrix}" for matrix in matrices.split()}
    return named | {f"{ours}.norm": f"{sublayer}.layer_norm"}


_SELF, _CROSS = ("SelfAttention", "q k v o"), ("EncDecAttention", "q k v o")
_DENSE = "DenseReluDense", "wi wi_0 wi_1 wo"
_BIAS = "block.0.layer.0.SelfAttention.relative_attention_bias.weight"

FAMILY = Family(
    name="t5",
    config=T5Config,
    encoder=T5,
    label_head=HeadVariant(
        LabelHead, {"dense": "classification_head.dense", "output": "classification_head.out_proj"}
    ),
    poolings=("first",),
    answer_weights="lm_head.weight",
    class_prefix="T5",
    weight_prefix="transformer",
    weight_names={
        "words": "shared",
        "answers": "lm_head",
        "distance_bias": f"encoder.{_BIAS}",
        **_names("layers.*.attention", "encoder.block.*.layer.0", *_SELF),
        **_names("layers.*.feed_forward", "encoder.block.*.layer.1", *_DENSE),
        "norm": "encoder.final_layer_norm",
        "decoder_bias": f"decoder.{_BIAS}",
        **_names("decoder_layers.*.attention", "decoder.block.*.layer.0", *_SELF),
        **_names("decoder_layers.*.cross_attention", "decoder.block.*.layer.1", *_CROSS),
        **_names("decoder_layers.*.feed_forward", "decoder.block.*.layer.2", *_DENSE),
        "decoder_norm": "decoder.final_layer_norm",
    },
    # Left to itself, transformers feeds the decoder the post, and would give other answers.
    # Without this token it refuses, until it is given `decoder_input_ids`.
    classifier_poolings={"first": {"decoder_start_token_id": None}},
)
