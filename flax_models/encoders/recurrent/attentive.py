"""Three BiLSTMs with attention: over fixed vectors, over convolutions, and in a hierarchy."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from ...dropout import Dropout
from ...inputs import PackedInputs
from ...layers import LayerFactory
from .lstm import Attention, BiLstm, RecurrentConfig, RecurrentEncoder

States = Float[Array, "rows length width"]
_WINDOWS, _FILTERS = (3, 4, 5), 64  # HAHNN's


class AttentiveLstm(nnx.Module):
    """Gives each span one vector, at its first token."""

    def __init__(self, factory: LayerFactory[RecurrentConfig], inputs: int) -> None:
        self.lstm = BiLstm(factory, inputs, factory.config.hidden_size)
        self.attention = Attention(factory, queries=1)

    def __call__(
        self, x: States, spans: PackedInputs, active: Bool[Array, "rows length"] | None = None
    ) -> Float[Array, "tokens hidden"]:
        return self.attention(self.lstm(x, spans, active), spans.firsts, active)[:, 0]


class Convolution(nnx.Module):
    """Over a token and those after it, with zeros past the end of its span."""

    def __init__(self, factory: LayerFactory[RecurrentConfig], outputs: int, window: int) -> None:
        self.window = window
        self.filters = factory.linear(window * factory.config.embedding_size, outputs)

    def __call__(self, x: States, spans: PackedInputs) -> States:
        windows = [_ahead(x, spans, offset) for offset in range(self.window)]
        return jax.nn.relu(self.filters(jnp.concatenate(windows, axis=-1)))


class FixedBiLstm(RecurrentEncoder):
    """Its vectors do not learn. In the paper, each is of a whole sentence."""

    def __init__(self, factory: LayerFactory[RecurrentConfig]) -> None:
        super().__init__(factory)
        self.reader = AttentiveLstm(factory, factory.config.embedding_size)

    def posts(self, inputs: PackedInputs, dropout: Dropout) -> Float[Array, "tokens hidden"]:
        return self.reader(jax.lax.stop_gradient(self.vectors(inputs, dropout)), inputs)


class CBiLstm(RecurrentEncoder):
    """A convolution, the larger of each two neighbours, and a BiLSTM over those."""

    def __init__(self, factory: LayerFactory[RecurrentConfig]) -> None:
        super().__init__(factory)
        self.convolution = Convolution(factory, factory.config.hidden_size, window=3)
        self.reader = AttentiveLstm(factory, factory.config.hidden_size)

    def posts(self, inputs: PackedInputs, dropout: Dropout) -> Float[Array, "tokens hidden"]:
        x = self.convolution(self.vectors(inputs, dropout), inputs)
        return self.reader(jnp.maximum(x, _ahead(x, inputs, 1)), inputs, inputs.positions % 2 == 0)


class Hahnn(RecurrentEncoder):
    """Abreu et al. (2019): convolutions and attention over words, then over sentences."""

    def __init__(self, factory: LayerFactory[RecurrentConfig]) -> None:
        super().__init__(factory)
        self.convolutions = nnx.List(Convolution(factory, _FILTERS, window) for window in _WINDOWS)
        self.word_reader = AttentiveLstm(factory, _FILTERS * len(_WINDOWS))
        self.sentence_reader = AttentiveLstm(factory, factory.config.hidden_size)

    def posts(self, inputs: PackedInputs, dropout: Dropout) -> Float[Array, "tokens hidden"]:
        x, sentences = self.vectors(inputs, dropout), self._sentences(inputs)
        x = jnp.concatenate([convolve(x, sentences) for convolve in self.convolutions], axis=-1)
        x = self.word_reader(x, sentences).reshape(*inputs.tokens.shape, -1)
        return self.sentence_reader(x, inputs, sentences.positions == 0)

    def _sentences(self, inputs: PackedInputs) -> PackedInputs:
        """A post's last token, such as `</s>`, begins none."""
        marks = jnp.isin(inputs.tokens, jnp.array(self.config.sentence_marks, int))
        begins = (inputs.positions == 0) | (jnp.roll(marks, 1, axis=1) & ~marks & ~inputs.ends)
        columns = jnp.arange(inputs.tokens.shape[1])
        begun = jax.lax.cummax(jnp.where(begins, columns, 0), axis=1)
        return dataclasses.replace(inputs, positions=columns - begun)


def _ahead(x: States, spans: PackedInputs, offset: int) -> States:
    within = spans.firsts + spans.positions + offset <= spans.lasts
    return jnp.where(within[..., None], jnp.roll(x, -offset, axis=1), 0)
