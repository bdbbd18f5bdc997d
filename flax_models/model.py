"""A model is an encoder with a head. This is where each of either is chosen."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Int

from ..errors import InputError, unknown_name
from .comparisons.awd_lstm import AwdLstm, NextTokenHead
from .config import EncoderConfig
from .dropout import Dropout
from .encoder import Encoder, Rows
from .heads import HeadKind, JointHead, LabelHead, TokenHead
from .layers import Layers
from .linked_labels import ChainHead, PowersetHead, Structure
from .lsan import LsanEncoder, LsanHead
from .networks import NETWORKS
from .xlnet import XLNet

_ENCODERS: dict[str, type] = {"roberta": Encoder, "bert": Encoder, "xlnet": XLNet}


def _encoder_of(config: EncoderConfig) -> type:
    if config.family.style in _ENCODERS:
        return _ENCODERS[config.family.style]
    if config.network not in NETWORKS:
        raise unknown_name("network", config.network, NETWORKS)
    return NETWORKS[config.network].encoder


def make_head(
    make: Layers, kind: HeadKind | None, labels: int, structure: Structure = ()
) -> nnx.Module | None:
    name, encoder = make.config.name, _encoder_of(make.config)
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
            return NextTokenHead(make)
        case HeadKind.MASKED_TOKENS:
            return TokenHead(make)
        case HeadKind.JOINT:
            return JointHead(TokenHead(make), LabelHead(make, labels))
        case HeadKind.CHAIN:
            return ChainHead(make, structure)
        case HeadKind.POWERSET:
            return PowersetHead(make, labels, structure)
        case _:
            return (LsanHead if encoder is LsanEncoder else LabelHead)(make, labels)


class Model(nnx.Module):
    def __init__(
        self, make: Layers, kind: HeadKind | None, labels: int = 0, structure: Structure = ()
    ) -> None:
        self.config, self.dtype = make.config, make.dtype
        self.encoder: Any = _encoder_of(make.config)(make)
        self.head: Any = make_head(make, kind, labels, structure)

    @property
    def output_matrix(self) -> str:
        """The end of its name among the parameters."""
        return "head.output.weight" if isinstance(self.head, LabelHead) else "words.embedding"

    def __call__(self, rows: Rows, read: Int[Array, "slots"], dropout: Dropout) -> Any:
        """In float32: logits at `read`, a head's own outputs, or hidden states if it has none."""
        # Unless told, GPUs and TPUs round float32 to 11 or 8 bits before they multiply it.
        with jax.default_matmul_precision("highest" if self.dtype == jnp.float32 else None):
            outputs = self._outputs(rows, read, *dropout.split(2))
        return jax.tree.map(lambda it: it.astype(jnp.float32), outputs)

    def _outputs(self, rows: Rows, read: Array, in_encoder: Dropout, in_head: Dropout) -> Any:
        encoder, head = self.encoder, self.head
        if isinstance(head, LsanHead):
            return head(encoder.states(rows, in_encoder), rows, read)
        if isinstance(head, NextTokenHead):
            x = encoder.states(rows, in_encoder).reshape(rows.tokens.size, -1)[read]
            return head(x, encoder.words.embedding[...], in_head.at(read))
        if isinstance(encoder, XLNet):
            read = rows.lasts.ravel()[read]  # its <cls> closes a post
        x = encoder(rows, read, in_encoder)
        if isinstance(head, TokenHead):
            return head(x, encoder.words.embedding[...])
        if isinstance(head, JointHead):
            return head(x, encoder.words.embedding[...], in_head.at(read))
        return x if head is None else head(x, in_head.at(read))


def abstract_model(
    config: EncoderConfig,
    dtype: DTypeLike,
    kind: HeadKind | None,
    labels: int,
    structure: Structure = (),
) -> Model:
    """A model whose arrays are only shapes."""
    return nnx.eval_shape(
        lambda: Model(Layers(config, jnp.dtype(dtype), nnx.Rngs(0)), kind, labels, structure)
    )
