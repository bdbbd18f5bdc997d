"""What a family of encoders declares."""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float, Int

from .config import EncoderConfig
from .dropout import Dropout
from .inputs import PackedInputs
from .layers import LayerFactory
from .mean_layer import MeanLayer
from .pooling import POOLINGS


class Encoder(nnx.Module):
    """Its stack must be named `layers`, for the optimizer to set a rate for each."""

    words: nnx.Embed  # or else it overrides `word_embeddings`
    recompute = False  # keep only each layer's input, and redo the rest for the gradient
    takes_states: ClassVar[bool] = False  # whether it goes on from `PackedInputs.states`

    @property
    def word_embeddings(self) -> nnx.Embed:
        return self.words

    def __call__(
        self, inputs: PackedInputs, gather_indices: Int[Array, "slots"] | None, dropout: Dropout
    ) -> Float[Array, "slots hidden"]:
        """The last hidden states at `gather_indices` into the flattened rows, or at every token."""
        raise NotImplementedError

    def run_layer(self, layer: nnx.Module, *arguments: Any) -> Array:
        return (_recompute_layer if self.recompute else _run_layer)(layer, *arguments)


def gather(
    x: Float[Array, "rows length hidden"], indices: Int[Array, "slots"] | None
) -> Float[Array, "slots hidden"]:
    flat = x.reshape(-1, x.shape[-1])
    return flat if indices is None else flat[indices]


_run_layer = jax.jit(operator.call)  # traced once, not once a layer
_recompute_layer = jax.jit(jax.checkpoint(operator.call))


class HeadVariant(NamedTuple):
    """A family's own form of a head."""

    # From a `LayerFactory` and, unless it scores tokens, a number of labels
    build: Callable[..., Any]
    weight_names: Mapping[str, str] = {}  # PyTorch's, for each module or lone parameter
    pretrained: tuple[str, ...] = ()  # modules that a new head takes from the stored weights
    reads_pooled: bool = True  # or else every token's state


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    name: str  # its `model_type` in config.json
    config: type[EncoderConfig]
    encoder: Callable[[LayerFactory[Any]], Encoder]
    label_head: HeadVariant
    masked_token_head: HeadVariant | None = None
    next_token_head: HeadVariant | None = None
    poolings: tuple[str, ...] = POOLINGS
    # If it answers questions: PyTorch's name for the matrix that scores an answer's first token
    answer_weights: str | None = None

    # The rest is for transformers.
    class_prefix: str | None = None  # as in `BertForMaskedLM`
    weight_prefix: str = ""
    # PyTorch's name for each module or lone parameter of the encoder. `*` is a layer's number.
    weight_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    tokenizer_settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # The poolings of its classifier in transformers, with the keys of config.json that choose each
    classifier_poolings: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    mean_layer: MeanLayer | None = None  # gives mean pooling to a classifier that lacks it
    # The table of positions, if nothing else tells the encoder the order of the tokens
    position_table: Callable[[Any], nnx.Embed] | None = None

    @property
    def answers_questions(self) -> bool:
        return self.answer_weights is not None
