"""The heads that turn hidden states into logits."""

import enum
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from .dropout import Dropout
from .layers import LayerFactory
from .matmul import matmul


class HeadKind(enum.StrEnum):
    MASKED_TOKENS = "masked_tokens"
    NEXT_TOKEN = "next_token"
    SURROGATE = "surrogate"
    CLASSIFIER = "classifier"
    MULTI_LABEL = "multi_label"
    CHAIN = "chain"
    POWERSET = "powerset"
    JOINT = "joint"  # only in training; what is kept of it is a surrogate's head


OF_TOKENS = (HeadKind.MASKED_TOKENS, HeadKind.NEXT_TOKEN)
SEVERAL_LABELS = (HeadKind.MULTI_LABEL, HeadKind.CHAIN, HeadKind.POWERSET)


class TokenHead(nnx.Module):
    """Scores the vocabulary. It owns no output matrix, so it cannot come untied."""

    def __init__(self, factory: LayerFactory) -> None:
        config = factory.config
        # RoBERTa's head uses the exact GELU, whatever its layers use.
        like_roberta = config.family.style == "roberta"
        self.config = replace(config, hidden_act="gelu") if like_roberta else config
        self.dense = factory.linear(config.hidden_size, config.hidden_size)
        self.norm = factory.norm()
        self.bias = nnx.Param(jnp.zeros(config.vocab_size))

    def __call__(
        self, x: Float[Array, "slots hidden"], words: Float[Array, "vocab hidden"]
    ) -> Float[Array, "slots vocab"]:
        x = self.norm(self.config.activation(self.dense(x)))
        return matmul(x, words) + self.bias[...]


class LabelHead(nnx.Module):
    """Dense, tanh, linear. In BERT, the dense layer is called the pooler."""

    def __init__(self, factory: LayerFactory, labels: int) -> None:
        config = factory.config
        given = config.classifier_dropout
        self.rate = config.hidden_dropout_prob if given is None else given
        self.input_rate = 0.0 if config.family.style == "bert" else self.rate
        self.dense = factory.linear(config.hidden_size, config.hidden_size)
        self.output = factory.linear(config.hidden_size, labels)

    def __call__(
        self, x: Float[Array, "slots hidden"], dropout: Dropout
    ) -> Float[Array, "slots labels"]:
        on_input, on_output = dropout.split(2)
        x = jnp.tanh(self.dense(on_input.features(x, self.input_rate)))
        return self.output(on_output.features(x, self.rate))

    def rescale(self, scale: float, shifts: Float[np.ndarray, "#labels"]) -> None:
        """From now on, its logits are `scale * logits + shifts`."""
        weight, bias = self.output.weight, self.output.bias
        if scale != 1 or shifts.any():  # in NumPy, as only one host of several may be here
            weight.set_value(jnp.asarray(np.asarray(weight[...]) * np.float32(scale)))
            bias.set_value(jnp.asarray(np.asarray(bias[...], float) * scale + shifts, jnp.float32))


class JointOutputs(NamedTuple):
    tokens: Float[Array, "slots vocab"]
    labels: Float[Array, "slots labels"]
    states: Float[Array, "slots hidden"]  # from which the labels were scored


class JointHead(nnx.Module):
    """Scores the vocabulary at the first half of the slots, and the labels at the second."""

    def __init__(self, tokens: TokenHead, labels: LabelHead) -> None:
        self.tokens, self.labels = tokens, labels

    def __call__(
        self, x: Float[Array, "slots hidden"], words: Float[Array, "vocab hidden"], dropout: Dropout
    ) -> JointOutputs:
        masked, firsts = jnp.split(x, 2)
        on_labels = dropout.at(len(masked) + jnp.arange(len(firsts)))
        return JointOutputs(self.tokens(masked, words), self.labels(firsts, on_labels), firsts)
