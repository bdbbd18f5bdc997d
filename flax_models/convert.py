"""The one table between our parameters and PyTorch's weights, read in both directions."""

from collections.abc import Callable, Collection
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from ..errors import InputError
from .config import Family
from .heads import HeadKind, LabelHead, TokenHead
from .model import EncoderModel

_EMBEDDINGS = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "segments": "token_type_embeddings",
    "tasks": "task_type_embeddings",
    "norm": "LayerNorm",
}
_LAYER = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
_XLNET = {
    "words.embedding": "word_embedding.weight",
    "query_start": "mask_emb",
}
_XLNET_LAYER = {
    "query": "rel_attn.q",
    "key": "rel_attn.k",
    "value": "rel_attn.v",
    "distance": "rel_attn.r",
    "merge": "rel_attn.o",
    "content_bias": "rel_attn.r_w_bias",
    "distance_bias": "rel_attn.r_r_bias",
    "segment_bias": "rel_attn.r_s_bias",
    "segments": "rel_attn.seg_embed",
    "attention_norm": "rel_attn.layer_norm",
    "expand": "ff.layer_1",
    "contract": "ff.layer_2",
    "output_norm": "ff.layer_norm",
}
# By the style of the encoder
_TOKEN_HEAD = {
    "roberta": {"": "lm_head", "dense": "lm_head.dense", "norm": "lm_head.layer_norm"},
    "bert": {
        "": "cls.predictions",
        "dense": "cls.predictions.transform.dense",
        "norm": "cls.predictions.transform.LayerNorm",
    },
}
_LABEL_HEAD = {
    "roberta": {"dense": "classifier.dense", "output": "classifier.out_proj"},
    "bert": {"dense": "{prefix}.pooler.dense", "output": "classifier"},
    "xlnet": {"dense": "sequence_summary.summary", "output": "logits_proj"},
}
_HEADLESS = ("embeddings.", "encoder.", "pooler.", "word_embedding.", "mask_emb", "layer.")
# Other spellings in published files: TensorFlow's, and the far end of a tied weight.
_ALIASES = {
    "LayerNorm.gamma": "LayerNorm.weight",
    "LayerNorm.beta": "LayerNorm.bias",
    "lm_head.decoder.bias": "lm_head.bias",
    "lm_head.decoder.weight": "{prefix}.embeddings.word_embeddings.weight",
    "cls.predictions.decoder.bias": "cls.predictions.bias",
    "cls.predictions.decoder.weight": "{prefix}.embeddings.word_embeddings.weight",
}


def to_pytorch(model: EncoderModel) -> dict[str, np.ndarray]:
    return {
        _pytorch_name(model, path): np.asarray(param[...]) for path, param in _parameters(model)
    }


def fill_from_pytorch(
    model: EncoderModel, names: Collection[str], read: Callable[[str], np.ndarray], *, head: bool
) -> None:
    """Sets every parameter of the encoder, and with `head` of the head, or refuses."""
    stored_names = _respelled(names, model.config.family)
    for path, param in _parameters(model):
        if path[0] == "head" and not head:
            continue
        name = _pytorch_name(model, path)
        if name not in stored_names:
            raise InputError(f"its weights lack {name}; download or save the model again")
        array = read(stored_names[name])
        if array.shape != param.shape:
            raise InputError(f"its {name} does not fit its config.json; restore both files")
        param.set_value(jnp.asarray(array, jnp.float32))


def stored_head(names: Collection[str], family: Family) -> HeadKind | None:
    """The kind of head that a file holds, as far as its names tell."""
    for kind, table, part in (
        (HeadKind.CLASSIFIER, _LABEL_HEAD, "output"),
        (HeadKind.MASKED_TOKENS, _TOKEN_HEAD, "dense"),
    ):
        if family.style in table and f"{table[family.style][part]}.weight" in names:
            return kind
    return None


def _parameters(model: EncoderModel) -> list[tuple[tuple[Any, ...], nnx.Param]]:
    return [(path, node) for path, node in nnx.iter_graph(model) if isinstance(node, nnx.Param)]


def _pytorch_name(model: EncoderModel, path: tuple[Any, ...]) -> str:
    """What transformers has no class for keeps our own name."""
    family = model.config.family
    head = {TokenHead: _TOKEN_HEAD, LabelHead: _LABEL_HEAD}.get(type(model.head), {})
    leaf = ".bias" if path[-1] == "bias" else ".weight"
    match family.style, *path:
        case "roberta" | "bert", "encoder", "embeddings", part, _:
            name = f"{{prefix}}.embeddings.{_EMBEDDINGS[part]}{leaf}"
        case "roberta" | "bert", "encoder", "layers", number, part, _:
            name = f"{{prefix}}.encoder.layer.{number}.{_LAYER[part]}{leaf}"
        case "xlnet", "encoder", "layers", number, part, *in_module:
            name = f"{{prefix}}.layer.{number}.{_XLNET_LAYER[part]}{leaf if in_module else ''}"
        case "xlnet", "encoder", *parts:
            name = f"{{prefix}}.{_XLNET['.'.join(parts)]}"
        case style, "head", *parts, _ if style in head:
            name = head[style][".".join(parts)] + leaf
        case _:
            name = ".".join(map(str, path))
    return name.format(prefix=family.weight_prefix)


def _respelled(names: Collection[str], family: Family) -> dict[str, str]:
    """Each stored name, under its usual spellings."""
    respelled = {}
    for stored in names:
        headless = family.weight_prefix and stored.startswith(_HEADLESS)
        name = f"{family.weight_prefix}.{stored}" if headless else stored
        respelled[name] = stored
        for alias, usual in _ALIASES.items():
            if name.endswith(alias):
                usual = name.removesuffix(alias) + usual.format(prefix=family.weight_prefix)
                respelled.setdefault(usual, stored)
    return respelled
