"""BERT. Its encoder also serves the families that differ from it only in details."""

import dataclasses
import functools
import operator
from typing import Any, ClassVar

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from ..attention import attend
from ..config import EncoderConfig, activation
from ..dropout import Dropout
from ..family import Encoder, Family, HeadVariant, gather
from ..heads import LabelHead, TokenHead
from ..inputs import PackedInputs
from ..layers import LayerFactory
from ..mean_layer import MeanLayer


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertConfig(EncoderConfig):
    type_vocab_size: int = 2  # 0 if it has no embeddings of segments

    DROPS_ATTENTION_OUTPUT: ClassVar[bool] = True


class Embeddings(nnx.Module):
    def __init__(self, factory: LayerFactory[BertConfig]) -> None:
        self.config = config = factory.config
        self.words = factory.embed(config.vocab_size)
        self.positions = factory.embed(config.max_position_embeddings)
        self.segments = factory.embed(config.type_vocab_size) if config.type_vocab_size else None
        self.norm = factory.norm()

    def __call__(
        self, inputs: PackedInputs, dropout: Dropout
    ) -> Float[Array, "rows length hidden"]:
        return dropout.features(self.norm(self.summed(inputs)), self.config.hidden_dropout_prob)

    def summed(self, inputs: PackedInputs) -> Float[Array, "rows length hidden"]:
        x = self.words(inputs.tokens) + self.positions(
            inputs.positions + self.config.first_position
        )
        if self.segments is None:
            return x
        # No lookup: in its gradient, every token would queue to add to the same row.
        rows = 0, min(1, self.config.type_vocab_size - 1)  # RoBERTa has one
        first, second = (self.segments.embedding[row] for row in rows)
        return x + jnp.where(inputs.segments[..., None] == 0, first, second)


class BertLayer(nnx.Module):
    def __init__(self, factory: LayerFactory[BertConfig]) -> None:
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
        bias: Float[Array, "heads length length"] | None,
        dropout: Dropout,
        gather_indices: Int[Array, "slots"] | None,
    ) -> Float[Array, "*tokens hidden"]:
        """With `gather_indices`, all that follows attention runs at those tokens alone."""
        config = self.config
        on_weights, on_attention, on_output = dropout.split(3)
        query, key, value = (
            project(x).reshape(*x.shape[:2], config.num_attention_heads, -1)
            for project in (self.query, self.key, self.value)
        )
        attended = attend(
            query, key, value, inputs, on_weights, config.attention_probs_dropout_prob, bias
        )
        if gather_indices is not None:
            x, attended = gather(x, gather_indices), gather(attended, gather_indices)
            on_attention, on_output = on_attention.at(gather_indices), on_output.at(gather_indices)
        rate = config.hidden_dropout_prob
        attended = self.attention_output(attended)
        if config.DROPS_ATTENTION_OUTPUT:
            attended = on_attention.features(attended, rate)
        x = self.attention_norm(x + attended)
        fed_forward = self.contract(activation(config.hidden_act)(self.expand(x)))
        return self.output_norm(x + on_output.features(fed_forward, rate))


class Bert(Encoder):
    takes_states = True

    def __init__(
        self, factory: LayerFactory[Any], embeddings: type[Embeddings] = Embeddings
    ) -> None:
        self.embeddings = embeddings(factory)
        self.layers = nnx.List(BertLayer(factory) for _ in range(factory.config.num_hidden_layers))

    @property
    def word_embeddings(self) -> nnx.Embed:
        return self.embeddings.words

    def __call__(
        self, inputs: PackedInputs, gather_indices: Int[Array, "slots"] | None, dropout: Dropout
    ) -> Float[Array, "slots hidden"]:
        first, *rest = dropout.split(1 + len(self.layers))
        bias = self.attention_bias(inputs.tokens.shape[1])
        if inputs.states is None:
            x = self.embeddings(inputs, first)
        else:
            x = inputs.states.astype(self.embeddings.norm.dtype)
        for layer, layer_dropout in list(zip(self.layers, rest, strict=True))[inputs.layers_done :]:
            indices = gather_indices if layer is self.layers[-1] else None
            x = self.run_layer(layer, x, inputs, bias, layer_dropout, indices)
        return x.reshape(-1, x.shape[-1])

    def attention_bias(self, length: int) -> Float[Array, "heads length length"] | None:
        return None


FAMILY = Family(
    name="bert",
    config=BertConfig,
    encoder=Bert,
    label_head=HeadVariant(
        functools.partial(LabelHead, drops_input=False),
        {"dense": "{prefix}.pooler.dense", "output": "classifier"},
        pretrained=("dense",),
    ),
    masked_token_head=HeadVariant(
        TokenHead,
        {
            "dense": "cls.predictions.transform.dense",
            "norm": "cls.predictions.transform.LayerNorm",
            "bias": "cls.predictions.bias",
        },
    ),
    class_prefix="Bert",
    weight_prefix="bert",
    weight_names={
        "embeddings.words": "embeddings.word_embeddings",
        "embeddings.positions": "embeddings.position_embeddings",
        "embeddings.segments": "embeddings.token_type_embeddings",
        "embeddings.norm": "embeddings.LayerNorm",
        "layers.*.query": "encoder.layer.*.attention.self.query",
        "layers.*.key": "encoder.layer.*.attention.self.key",
        "layers.*.value": "encoder.layer.*.attention.self.value",
        "layers.*.attention_output": "encoder.layer.*.attention.output.dense",
        "layers.*.attention_norm": "encoder.layer.*.attention.output.LayerNorm",
        "layers.*.expand": "encoder.layer.*.intermediate.dense",
        "layers.*.contract": "encoder.layer.*.output.dense",
        "layers.*.output_norm": "encoder.layer.*.output.LayerNorm",
    },
    tokenizer_settings={"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]},
    classifier_poolings={"first": {}},
    mean_layer=MeanLayer(),
    position_table=operator.attrgetter("embeddings.positions"),
)
