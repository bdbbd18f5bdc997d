"""The recurrent networks, which start from word vectors. A new one is a line here."""

from typing import Any, NamedTuple

from ...family import Family, HeadVariant
from ...heads import LabelHead
from .attentive import CBiLstm, FixedBiLstm, Hahnn
from .awd_lstm import AwdLstm, NextTokenHead
from .lsan import LsanEncoder, LsanHead
from .lstm import RecurrentConfig, RecurrentEncoder


class Network(NamedTuple):
    family: Family
    vectors: int = 0  # if set, a head reads so many word vectors' widths, and otherwise 256
    inner: int = 200  # of its attention, or of its inner layers
    layers: int = 1
    dropout: float = 0.3

    def shape(self, width: int, inner: int | None = None) -> dict[str, float]:
        """Its config, for word vectors of a width."""
        return {
            "embedding_size": width,
            "hidden_size": self.vectors * width or 256,
            "intermediate_size": inner or self.inner,
            "num_hidden_layers": self.layers,
            "num_attention_heads": 1,
            "hidden_dropout_prob": self.dropout,
        }


_LABEL_HEAD = HeadVariant(LabelHead)


def _family(name: str, encoder: type[RecurrentEncoder], **heads: Any) -> Family:
    heads = {"label_head": _LABEL_HEAD} | heads
    return Family(name=name, config=RecurrentConfig, encoder=encoder, poolings=("first",), **heads)


NETWORKS = {
    network.family.name: network
    for network in (
        Network(
            _family("lsan", LsanEncoder, label_head=HeadVariant(LsanHead, reads_pooled=False)),
            vectors=2,
        ),
        Network(_family("bilstm", FixedBiLstm)),
        Network(_family("c_bilstm", CBiLstm)),
        Network(_family("hahnn", Hahnn)),
        Network(
            _family("awd_lstm", AwdLstm, next_token_head=HeadVariant(NextTokenHead)),
            vectors=3,
            inner=1150,
            layers=3,
            dropout=0.4,
        ),
    )
}
