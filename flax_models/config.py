"""The shape of an encoder, read from a Hugging Face `config.json`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
from jaxtyping import Array

from ..errors import InputError


class Family(NamedTuple):
    """How one `model_type` differs from the others."""

    style: str  # whose arithmetic and names it has
    class_prefix: str | None = None  # of its classes in transformers, if it has any
    weight_prefix: str = ""


RECURRENT = "recurrent"
CLOSED = "pragmax"  # a `model_type` that transformers refuses; `encoder_type` then has the real one
FAMILIES = {
    "roberta": Family("roberta", "Roberta", "roberta"),
    "xlm-roberta": Family("roberta", "XLMRoberta", "roberta"),
    "bert": Family("bert", "Bert", "bert"),
    "ernie": Family("bert", "Ernie", "ernie"),
    "xlnet": Family("xlnet", "XLNet", "transformer"),
    RECURRENT: Family(RECURRENT),
}
_IN_XLNET = {
    "d_model": "hidden_size",
    "n_layer": "num_hidden_layers",
    "n_head": "num_attention_heads",
    "d_inner": "intermediate_size",
    "ff_activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "summary_last_dropout": "classifier_dropout",
}
_ONLY_VALUES = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "attn_type": "bi",
    "bi_data": False,
    "summary_type": "last",
    "summary_use_proj": True,
    "summary_activation": "tanh",
}


def _gelu(x: Array) -> Array:
    """By erf, as in PyTorch. `jax.nn.gelu` takes erfc, which costs twice as much on a CPU."""
    exact = x.astype("float32")
    return (exact * 0.5 * (1 + jax.lax.erf(exact * 0.5**0.5))).astype(x.dtype)


_ACTIVATIONS = {
    "gelu": _gelu,
    "gelu_new": functools.partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
}


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    """Fields are named, and default, as in transformers."""

    model_type: str
    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    pad_token_id: int = 1
    hidden_act: str = "gelu"
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    classifier_dropout: float | None = None
    layer_norm_eps: float = 1e-12
    initializer_range: float = 0.02
    use_task_id: bool = False  # ERNIE adds an embedding of the task
    task_type_vocab_size: int = 3
    clamp_len: int = -1  # if positive, the farthest distance that XLNet tells apart
    closing_segment: bool = False  # the tokenizer gives the last token a segment, as XLNet's does
    network: str = ""  # which recurrent one
    embedding_size: int = 0  # of its word vectors
    sentence_marks: tuple[int, ...] = ()  # the tokens that end a sentence, for HAHNN

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        if stored.get("model_type") == CLOSED:
            stored = stored | {"model_type": stored.get("encoder_type")}
        if stored.get("model_type") == "xlnet":
            stored = {_IN_XLNET.get(key, key): value for key, value in stored.items()}
            stored["max_position_embeddings"] = None  # it has no limit, and may say so with -1
        supported = {
            "model_type": (stored.get("model_type"), tuple(FAMILIES)),
            "hidden_act": (stored.get("hidden_act", "gelu"), tuple(_ACTIVATIONS)),
            **{key: (stored.get(key, only), (only,)) for key, only in _ONLY_VALUES.items()},
        }
        for key, (value, choices) in supported.items():
            if value not in choices:
                listed = ", ".join(map(str, choices))
                raise InputError(f"its {key} is {value!r}; choose a model with one of {listed}")
        values = {}
        for field in dataclasses.fields(cls):
            value = stored.get(field.name)
            if value is None and field.default is not dataclasses.MISSING:
                continue
            if field.name == "sentence_marks" and isinstance(value, list):
                value = tuple(value)
            elif not isinstance(value, str if field.type is str else int | float):
                raise InputError(f"its config.json has no valid {field.name}; restore that file")
            values[field.name] = value
        return cls(**values)

    @property
    def name(self) -> str:
        return self.network or self.model_type

    @property
    def family(self) -> Family:
        return FAMILIES[self.model_type]

    @property
    def activation(self) -> Callable[[Array], Array]:
        # Its steps are the widest arrays of a layer, and cheaper to redo than to keep.
        return jax.checkpoint(_ACTIVATIONS[self.hidden_act])

    @property
    def first_position(self) -> int:
        return self.pad_token_id + 1 if self.family.style == "roberta" else 0

    @property
    def max_length(self) -> int:
        return self.max_position_embeddings - self.first_position
