"""Between our parameters and PyTorch's weights, by each family's one table of names."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from ..errors import InputError
from .config import EncoderConfig
from .encoders import FAMILIES
from .family import Family, HeadVariant
from .heads import Head, HeadKind
from .model import EncoderModel, head_variant

_TENSORFLOW_NAMES = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
# A file may hold a tied weight under the name of its other end.
_TIED = {
    "word_embeddings.weight": ("lm_head.decoder.weight", "cls.predictions.decoder.weight"),
    "lm_head.weight": ("shared.weight", "transformer.shared.weight"),
    "lm_head.bias": ("lm_head.decoder.bias",),
    "cls.predictions.bias": ("cls.predictions.decoder.bias",),
}
_COMPOSITE_HEADS = (HeadKind.CHAIN, HeadKind.POWERSET, HeadKind.JOINT)  # transformers has none


@dataclasses.dataclass(frozen=True)
class StoredWeights:
    """A file of them, read an array at a time."""

    names: Collection[str]
    read: Callable[[str], np.ndarray]
    family: Family

    def find(self, name: str) -> str | None:
        """How the file spells a name. A bare encoder is saved without its prefix."""
        spellings = [name, name.removeprefix(f"{self.family.weight_prefix}.")]
        for new, old in _TENSORFLOW_NAMES.items():
            spellings += [spelling.replace(new, old) for spelling in spellings]
        spellings += [
            other for end, others in _TIED.items() if name.endswith(end) for other in others
        ]
        return next((spelling for spelling in spellings if spelling in self.names), None)

    def fill(self, params: Mapping[str, nnx.Param]) -> None:
        """Sets every one of them, or refuses."""
        for name, param in params.items():
            if not (stored := self.find(name)):
                raise InputError(f"its weights lack {name}; download or save the model again")
            array = self.read(stored)
            if array.shape != param.shape:
                raise InputError(f"its {name} does not fit its config.json; restore both files")
            param.set_value(jax.device_put(np.asarray(array, np.float32)))  # it need not copy

    def fill_pretrained(self, head: Head, variant: HeadVariant) -> None:
        """Gives a new head the parts that were pretrained with the encoder, if they are here."""
        table, prefix = variant.weight_names, self.family.weight_prefix
        params = {
            _pytorch_name(path, table).format(prefix=prefix): param
            for path, param in _parameters(head.family_head())
            if path[0] in variant.pretrained
        }
        if all(map(self.find, params)):
            self.fill(params)

    def pretrained(self) -> dict[str, np.ndarray]:
        """Those parts of a label head, such as BERT's pooler, to pass on through other stages."""
        variant, prefix = self.family.label_head, self.family.weight_prefix
        names = (
            f"{variant.weight_names[module].format(prefix=prefix)}.{leaf}"
            for module in variant.pretrained
            for leaf in ("weight", "bias")
        )
        found = {name: stored for name in names if (stored := self.find(name))}
        return {name: np.asarray(self.read(stored), np.float32) for name, stored in found.items()}

    def head_kind(self) -> HeadKind | None:
        """As far as the names tell."""
        for kind, variant, module in (
            (HeadKind.CLASSIFIER, self.family.label_head, "output"),
            (HeadKind.MASKED_TOKENS, self.family.masked_token_head, "dense"),
        ):
            if variant and f"{variant.weight_names.get(module)}.weight" in self.names:
                return kind
        return None


def to_pytorch(model: EncoderModel) -> dict[str, np.ndarray]:
    params = encoder_params(model) | head_params(model.head, model.kind, model.config)
    return {name: np.asarray(param[...]) for name, param in params.items()}


def encoder_params(model: EncoderModel) -> dict[str, nnx.Param]:
    """Under PyTorch's names. What transformers has no class for keeps our own."""
    family = model.family
    prefix = family.weight_prefix if family.weight_names else "encoder"
    return {
        f"{prefix}.{_pytorch_name(path, family.weight_names)}": param
        for path, param in _parameters(model.encoder)
    }


def head_params(
    head: Head | None, kind: HeadKind | None, config: EncoderConfig
) -> dict[str, nnx.Param]:
    if head is None or kind is None:
        return {}
    table = {} if kind in _COMPOSITE_HEADS else head_variant(config, kind).weight_names
    prefix = FAMILIES[config.family_name].weight_prefix
    named = ((_pytorch_name(path, table), param) for path, param in _parameters(head))
    return {name.format(prefix=prefix) if table else f"head.{name}": param for name, param in named}


def _parameters(module: nnx.Module) -> list[tuple[tuple[Any, ...], nnx.Param]]:
    return [(path, node) for path, node in nnx.iter_graph(module) if isinstance(node, nnx.Param)]


def _pytorch_name(path: tuple[Any, ...], table: Mapping[str, str]) -> str:
    if not table:
        return ".".join(map(str, path))
    layer = next((str(part) for part in path if isinstance(part, int)), "")
    pattern = ".".join("*" if isinstance(part, int) else part for part in path)
    module, _, leaf = pattern.rpartition(".")
    name = table.get(pattern) or f"{table[module]}.{'bias' if leaf == 'bias' else 'weight'}"
    return name.replace("*", layer)
