"""One stage's settings, typed and checked. Configs are read here and nowhere below."""

import dataclasses
import math
import typing
from collections.abc import Callable, Mapping
from typing import Any, Self

from ..configs.base import DEFAULT_MODEL
from ..errors import InputError, refuse_unused, unknown_name
from ..flax_models.encoders.recurrent.networks import NETWORKS
from ..flax_models.heads import SEVERAL_LABELS, HeadKind
from ..flax_models.pooling import POOLINGS
from ..input_pipeline.labelled.label_cells import BLANKS
from ..input_pipeline.masking import CUE_KINDS
from ..input_pipeline.tasks.catalogue import TASKS
from ..input_pipeline.tasks.pcl import PCL_TASKS, SPLITS
from .hardware.devices import PRECISIONS
from .key_scopes import OWN_TABLE, unused_keys


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """A field is its config key, with `_` for the dot. docs/training.md explains each."""

    objective: str
    init_from: str = DEFAULT_MODEL
    seed: int
    cues: str = "none"

    data_path: str
    data_limit: int | None
    data_corpus: str = ""
    data_task: str = ""
    data_split: str = "official"
    data_fraction: float = 1.0
    data_max_length: int | None = None
    data_text_column: str | None = None
    data_label_column: str | None = None
    data_pair_column: str | None = None
    data_split_column: str | None = None
    data_blanks: str | None = None
    data_keep_cues: bool = False

    batch_size: int | None
    learning_rate: float
    epochs: int
    steps: int | None
    warmup: float
    decay: bool = True
    lowest_rate: float = 0.0
    layer_rate_ratio: float = 1.0
    gradual_unfreezing: bool = False
    weight_decay: float
    adam_epsilon: float
    clip_norm: float
    class_weights: bool = False
    focal_gamma: float = 0.0
    negatives: float | None = None
    threshold: float | None = None
    powerset: bool = False
    chain: str | None = None
    task_labels: str = ""
    network: str = ""
    network_width: int | None = None
    word_vectors: str = ""
    clean: bool = False
    pooling: str | None = None
    masking_weight: float = 0.0
    surrogate_weight: float = 0.0
    contrast_weight: float = 0.0
    contrast_temperature: float = 1.0
    contrast_group: int = 2

    eval_every: int | None
    eval_posts: int | None
    patience: int | None
    log_every: int
    checkpoint_every: int

    precision: str
    micro_batch_tokens: int | None
    fsdp: bool = False
    shard_softmax: bool = False
    recompute: bool = False

    @classmethod
    def from_settings(
        cls, settings: Mapping[str, Any], spelled: Callable[[str], str] = "the config key {}".format
    ) -> Self:
        fields = {_key(field.name): field for field in dataclasses.fields(cls)}
        for key in settings.keys() - fields.keys():
            raise unknown_name("config key", key, fields)
        values = {}
        for key, field in fields.items():
            default = None if field.default is dataclasses.MISSING else field.default
            values[field.name] = value = settings.get(key, default)
            _check(key, value, typing.get_args(field.type) or (field.type,))
        train_config = cls(**values)
        refuse_unused(train_config.changed_keys(), unused_keys(train_config.settings()), spelled)
        return train_config

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Of the keys that a config may leave out. With these, each is switched off."""
        fields = dataclasses.fields(cls)
        return {
            _key(field.name): field.default
            for field in fields
            if field.default is not dataclasses.MISSING
        }

    def changed_keys(self) -> list[str]:
        settings = self.settings()
        return [key for key, default in self.defaults().items() if settings[key] != default]

    def settings(self) -> dict[str, Any]:
        return {_key(name): value for name, value in dataclasses.asdict(self).items()}


_CHOICES = {
    "objective": tuple(str(kind) for kind in HeadKind if kind not in SEVERAL_LABELS),
    "network": ("", *NETWORKS),
    "pooling": (None, *POOLINGS),
    "cues": tuple(CUE_KINDS),
    "data.split": SPLITS,
    "data.blanks": (None, *BLANKS),
    "data.task": (
        "",
        OWN_TABLE,
        *PCL_TASKS,
        *(name for name, task in TASKS.items() if not task.trained_on),
    ),
    "precision": PRECISIONS,
}
_RANGES = {
    "seed": (0, 2**31 - 1),
    "data.max_length": (8, 4096),
    "data.fraction": (1e-6, 1),
    **dict.fromkeys(("masking_weight", "surrogate_weight", "contrast_weight"), (0, 1000)),
    "contrast_temperature": (0.001, 1000),
    "contrast_group": (2, 4096),
    "batch_size": (1, 2**20),
    "learning_rate": (0, 1),
    "warmup": (0, 1),
    "lowest_rate": (0, 1),
    "layer_rate_ratio": (1, 100),
    "network_width": (1, 8192),
    "focal_gamma": (0, 10),
    "negatives": (0.01, 1000),
    "threshold": (0.001, 0.999),
    "weight_decay": (0, 1),
    "adam_epsilon": (1e-16, 1),
    "clip_norm": (1e-6, math.inf),
}
_COUNT, _AMOUNT = (1, 2**31 - 1), (0, math.inf)  # for keys that are not listed


def _key(field: str) -> str:
    return field.replace("data_", "data.")


def _check(key: str, value: Any, types: tuple[Any, ...]) -> None:
    if value is None and type(None) not in types:
        raise InputError(f"the config key {key} is not set; add --config.{key}=...")
    if not isinstance(value, (*types, int) if float in types else types):
        raise InputError(f"the config key {key} is {value!r}; give it a {types[0].__name__}")
    if key in _CHOICES and value not in _CHOICES[key]:
        raise unknown_name(key, str(value), filter(None, _CHOICES[key]))
    lowest, highest = _RANGES.get(key, _AMOUNT if float in types else _COUNT)
    if type(value) in (int, float) and not lowest <= value <= highest:
        raise InputError(f"{key} is {value}; set it between {lowest} and {highest:,}")
