"""The recurrent networks, which start from word vectors. A new one is a line here."""

from typing import NamedTuple

from .attentive import CBiLstm, FixedBiLstm, Hahnn
from .awd_lstm import AwdLstm
from .lsan import LsanEncoder


class Network(NamedTuple):
    encoder: type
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


NETWORKS = {
    "lsan": Network(LsanEncoder, vectors=2),
    "bilstm": Network(FixedBiLstm),
    "c_bilstm": Network(CBiLstm),
    "hahnn": Network(Hahnn),
    "awd_lstm": Network(AwdLstm, vectors=3, inner=1150, layers=3, dropout=0.4),
}
