"""MPNet: RoBERTa's encoder without segments, and with a bias on attention for each distance."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from jaxtyping import Array, Float

from ..attention import distance_bias
from ..layers import LayerFactory
from ..mean_layer import MeanLayer
from . import bert, roberta

_BUCKETS, _FARTHEST = 32, 128  # transformers fixes both


@dataclasses.dataclass(frozen=True, kw_only=True)
class MPNetConfig(roberta.RobertaConfig):
    relative_attention_num_buckets: int = _BUCKETS

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """transformers fixes these, whatever the file says."""
        fixed = {"type_vocab_size": 0, "pad_token_id": 1, "classifier_dropout": None}
        return super().from_json({**stored, **fixed})


class MPNet(bert.Bert):
    def __init__(self, factory: LayerFactory[MPNetConfig]) -> None:
        super().__init__(factory)
        config = factory.config
        self.distance_bias = factory.param(
            config.relative_attention_num_buckets, config.num_attention_heads
        )

    def attention_bias(self, length: int) -> Float[Array, "heads length length"]:
        return distance_bias(self.distance_bias[:_BUCKETS], length, _FARTHEST)


FAMILY = dataclasses.replace(
    roberta.FAMILY,
    name="mpnet",
    config=MPNetConfig,
    encoder=MPNet,
    class_prefix="MPNet",
    weight_prefix="mpnet",
    position_table=None,  # its attention knows distances too
    weight_names={
        **roberta.FAMILY.weight_names,
        "distance_bias": "encoder.relative_attention_bias.weight",
        "layers.*.query": "encoder.layer.*.attention.attn.q",
        "layers.*.key": "encoder.layer.*.attention.attn.k",
        "layers.*.value": "encoder.layer.*.attention.attn.v",
        "layers.*.attention_output": "encoder.layer.*.attention.attn.o",
        "layers.*.attention_norm": "encoder.layer.*.attention.LayerNorm",
    },
    # Every layer gets the bias. Scores this large round it away, but do not fit in float16.
    mean_layer=MeanLayer(query_and_key=2.0**32),
)
