"""DistilBERT: BERT's encoder without segments, and a label head with a ReLU."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jaxtyping import Array, Float

from ..family import Family, HeadVariant
from ..heads import LabelHead, TokenHead, standardizing
from ..layers import LayerFactory
from ..mean_layer import MeanLayer
from . import bert

_OFFSET = 8  # standard deviations, by which standardised features are kept above the ReLU's bend


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistilBertConfig(bert.BertConfig):
    type_vocab_size: int = 0
    classifier_dropout: float | None = 0.2

    STORED_AS: ClassVar[Mapping[str, str]] = {
        "hidden_size": "dim",
        "num_hidden_layers": "n_layers",
        "num_attention_heads": "n_heads",
        "intermediate_size": "hidden_dim",
        "hidden_act": "activation",
        "hidden_dropout_prob": "dropout",
        "attention_probs_dropout_prob": "attention_dropout",
        "classifier_dropout": "seq_classif_dropout",
    }
    DROPS_ATTENTION_OUTPUT: ClassVar[bool] = False

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """transformers fixes these two, whatever the file says."""
        return super().from_json({**stored, "type_vocab_size": 0, "layer_norm_eps": 1e-12})


class DistilBertLabelHead(LabelHead):
    def __init__(self, factory: LayerFactory, labels: int) -> None:
        super().__init__(factory, labels, drops_input=False)

    def features(self, x: Float[Array, "slots hidden"]) -> Float[Array, "slots hidden"]:
        return jax.nn.relu(self.dense(x))

    def standardize(self, inputs: Float[np.ndarray, "posts hidden"], spread: float) -> None:
        weight, bias = standardizing(inputs, spread)
        self.dense.assign(weight, bias + _OFFSET * spread)


FAMILY = Family(
    name="distilbert",
    config=DistilBertConfig,
    encoder=bert.Bert,
    label_head=HeadVariant(
        DistilBertLabelHead, {"dense": "pre_classifier", "output": "classifier"}
    ),
    masked_token_head=HeadVariant(
        TokenHead,
        {"dense": "vocab_transform", "norm": "vocab_layer_norm", "bias": "vocab_projector.bias"},
    ),
    class_prefix="DistilBert",
    weight_prefix="distilbert",
    position_table=bert.FAMILY.position_table,
    weight_names={
        "embeddings.words": "embeddings.word_embeddings",
        "embeddings.positions": "embeddings.position_embeddings",
        "embeddings.norm": "embeddings.LayerNorm",
        "layers.*.query": "transformer.layer.*.attention.q_lin",
        "layers.*.key": "transformer.layer.*.attention.k_lin",
        "layers.*.value": "transformer.layer.*.attention.v_lin",
        "layers.*.attention_output": "transformer.layer.*.attention.out_lin",
        "layers.*.attention_norm": "transformer.layer.*.sa_layer_norm",
        "layers.*.expand": "transformer.layer.*.ffn.lin1",
        "layers.*.contract": "transformer.layer.*.ffn.lin2",
        "layers.*.output_norm": "transformer.layer.*.output_layer_norm",
    },
    classifier_poolings={"first": {}},
    mean_layer=MeanLayer(),
)
