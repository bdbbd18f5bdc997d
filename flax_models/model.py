"""A model is an encoder with a head. This is where each of either is chosen."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Int

from ..errors import InputError, unknown_name
from .config import EncoderConfig
from .dropout import Dropout
from .encoders.bert import Encoder
from .encoders.recurrent.awd_lstm import AwdLstm, NextTokenHead
from .encoders.recurrent.lsan import LsanEncoder, LsanHead
from .encoders.recurrent.networks import NETWORKS
from .encoders.xlnet import XLNet
from .heads import HeadKind, JointHead, LabelHead, TokenHead
from .inputs import PackedInputs
from .layers import LayerFactory
from .multi_label_heads import ChainHead, PowersetHead, Structure

_ENCODERS: dict[str, type] = {"roberta": Encoder, "bert": Encoder, "xlnet": XLNet}


def _encoder_of(config: EncoderConfig) -> type:
    if config.family.style in _ENCODERS:
        return _ENCODERS[config.family.style]
    if config.network not in NETWORKS:
        raise unknown_name("network", config.network, NETWORKS)
    return NETWORKS[config.network].encoder


def make_head(
    factory: LayerFactory, kind: HeadKind | None, labels: int, structure: Structure = ()
) -> nnx.Module | None:
    name, encoder = factory.config.name, _encoder_of(factory.config)
    match kind:
        case None:
            return None
        case HeadKind.MASKED_TOKENS | HeadKind.JOINT if encoder is not Encoder:
            raise InputError(f"{name} cannot fill in masked tokens; choose RoBERTa or BERT")
        case HeadKind.CHAIN | HeadKind.POWERSET if encoder is LsanEncoder:
            raise InputError(f"{name} has a head of its own; leave out the {kind}")
        case HeadKind.NEXT_TOKEN if encoder is not AwdLstm:
            raise InputError(f"{name} can see the next token; set --config.network=awd_lstm")
        case HeadKind.NEXT_TOKEN:
            return NextTokenHead(factory)
        case HeadKind.MASKED_TOKENS:
            return TokenHead(factory)
        case HeadKind.JOINT:
            return JointHead(TokenHead(factory), LabelHead(factory, labels))
        case HeadKind.CHAIN:
            return ChainHead(factory, structure)
        case HeadKind.POWERSET:
            return PowersetHead(factory, labels, structure)
        case _:
            return (LsanHead if encoder is LsanEncoder else LabelHead)(factory, labels)


class EncoderModel(nnx.Module):
    def __init__(
        self,
        factory: LayerFactory,
        kind: HeadKind | None,
        labels: int = 0,
        structure: Structure = (),
    ) -> None:
        self.config, self.dtype = factory.config, factory.dtype
        self.encoder: Any = _encoder_of(factory.config)(factory)
        self.head: Any = make_head(factory, kind, labels, structure)

    @property
    def output_matrix(self) -> str:
        """The end of its name among the parameters."""
        return "head.output.weight" if isinstance(self.head, LabelHead) else "words.embedding"

    def __call__(
        self, inputs: PackedInputs, gather_indices: Int[Array, "slots"], dropout: Dropout
    ) -> Any:
        """In float32: outputs."""
        # Unless told, GPUs and TPUs round float32 to 11 or 8 bits before they multiply it.
        with jax.default_matmul_precision("highest" if self.dtype == jnp.float32 else None):
            outputs = self._outputs(inputs, gather_indices, *dropout.split(2))
        return jax.tree.map(lambda output: output.astype(jnp.float32), outputs)

    def _outputs(
        self, inputs: PackedInputs, gather_indices: Array, in_encoder: Dropout, in_head: Dropout
    ) -> Any:
        encoder, head = self.encoder, self.head
        if isinstance(head, LsanHead):
            return head(encoder.states(inputs, in_encoder), inputs, gather_indices)
        if isinstance(head, NextTokenHead):
            x = encoder.states(inputs, in_encoder).reshape(inputs.tokens.size, -1)[gather_indices]
            return head(x, encoder.words.embedding[...], in_head.at(gather_indices))
        if isinstance(encoder, XLNet):
            gather_indices = inputs.lasts.ravel()[gather_indices]  # its <cls> closes a post
        x = encoder(inputs, gather_indices, in_encoder)
        if isinstance(head, TokenHead):
            return head(x, encoder.words.embedding[...])
        if isinstance(head, JointHead):
            return head(x, encoder.words.embedding[...], in_head.at(gather_indices))
        return x if head is None else head(x, in_head.at(gather_indices))


def abstract_model(
    config: EncoderConfig,
    dtype: DTypeLike,
    kind: HeadKind | None,
    labels: int,
    structure: Structure = (),
) -> EncoderModel:
    """A model whose arrays are only shapes."""
    return nnx.eval_shape(
        lambda: EncoderModel(
            LayerFactory(config, jnp.dtype(dtype), nnx.Rngs(0)), kind, labels, structure
        )
    )
