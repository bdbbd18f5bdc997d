"""One stage's settings, typed and checked. Configs are read here and nowhere below."""

import dataclasses
import math
import typing
from collections.abc import Callable, Mapping
from typing import Any, Self

from ..configs.options import (
    DEFAULT_MODEL,
    TABLE_KEYS,
    FinetuneOptions,
    Option,
    TableOptions,
    TrainingOptions,
    declared,
)
from ..errors import InputError, concerning, refuse_unused, unknown_name
from ..flax_models.encoders.recurrent.networks import NETWORKS
from ..input_pipeline.masking import CUE_KINDS, PAPERS_RATES
from ..input_pipeline.masking_rule import MaskingRule
from ..input_pipeline.tasks.catalogue import TASKS
from ..input_pipeline.tasks.pcl import PCL_TASKS, SPLITS
from .key_scopes import OWN_TABLE, unused_keys
from .objectives.kinds import ObjectiveKind
from .optax_names import OPTIMIZERS, SCHEDULES


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainConfig(TrainingOptions):
    """A field is its config key, with `_` for the dot. docs/training.md explains each."""

    objective: str
    init_from: str = DEFAULT_MODEL
    seed: int
    objective_class: Callable[..., Any] | None = None
    dropout: float | None = None

    cues: str = "none"
    mask_rate: float = PAPERS_RATES.selected
    mask_replace_prob: float = PAPERS_RATES.mask_replaced
    random_replace_prob: float = PAPERS_RATES.random_replaced
    masking_rule: MaskingRule | None = None

    data_path: str
    data_limit: int | None
    data_corpus: str = ""
    data_max_tokens: int | None = None
    data_inner_cues: bool = True
    data_task: str = ""
    data_reader: Callable[..., Any] | None = None
    data_split: str = "official"
    data_graded: bool = False
    data_positives_only: bool = False
    data_fraction: float = 1.0
    data_max_length: int | None = None
    table: TableOptions = TableOptions()  # noqa: RUF009  (frozen); its keys begin with `data.` too

    batch_size: int | None
    learning_rate: float
    epochs: int
    steps: int | None
    schedule: str | Callable[..., Any] = "linear"
    warmup: float = 0.1
    decay: bool = True
    lowest_rate: float = 0.0
    layer_rate_ratio: float = 1.0
    gradual_unfreezing: bool = False
    tuned_layers: int | None = None
    head_learning_rate: float | None = None
    weight_averaging: float = 0.0
    expected_f1: bool = False
    optimizer: str | Callable[..., Any] = "adamw"
    weight_decay: float = 0.01
    adam_beta1: float | None = None
    adam_beta2: float | None = None
    adam_epsilon: float = 1e-6
    clip_norm: float
    network_width: int | None = None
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
        for key in settings.keys() - _FIELDS.keys():
            with concerning(key):
                raise unknown_name("config key", key, _FIELDS)
        values, defaults = {}, cls.defaults()
        for key, field in _FIELDS.items():
            values[field.name] = value = settings.get(key, defaults.get(key))
            with concerning(key):
                _check(key, value, field)
        table = TableOptions(**{name: values.pop(name) for name in TABLE_KEYS})
        train_config = cls(table=table, **values)
        refuse_unused(train_config.changed_keys(), unused_keys(train_config.settings()), spelled)
        if train_config.mask_replace_prob + train_config.random_replace_prob > 1 + 1e-9:
            changed = train_config.changed_keys()
            with concerning(next(key for key in changed if key.endswith("_replace_prob"))):
                raise InputError(
                    f"mask_replace_prob is {train_config.mask_replace_prob} and "
                    f"random_replace_prob is {train_config.random_replace_prob}; lower one, so "
                    "that they add up to at most 1"
                )
        return train_config

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Of the keys that a config may leave out. With these, each is off, or as in the paper."""
        return {
            key: field.default
            for key, field in _FIELDS.items()
            if field.default is not dataclasses.MISSING
        }

    def changed_keys(self) -> list[str]:
        settings = self.settings()
        return [key for key, default in self.defaults().items() if settings[key] != default]

    def settings(self) -> dict[str, Any]:
        values = vars(self) | vars(self.table)
        return {key: values[field.name] for key, field in _FIELDS.items()}


_FIELDS = {
    **{
        field.name.replace("data_", "data."): field
        for field in dataclasses.fields(TrainConfig)
        if field.name != "table"
    },
    **{TABLE_KEYS[field.name]: field for field in dataclasses.fields(TableOptions)},
}
_CHOICES = {
    "objective": tuple(map(str, ObjectiveKind)),
    "network": ("", *NETWORKS),
    "cues": tuple(CUE_KINDS),
    "optimizer": tuple(OPTIMIZERS),
    "schedule": SCHEDULES,
    "data.split": SPLITS,
    "data.task": (
        "",
        OWN_TABLE,
        *PCL_TASKS,
        *(name for name, task in TASKS.items() if not task.trained_on),
    ),
    "precision": declared(FinetuneOptions)["precision"].choices,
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
    "head_learning_rate": (0, 1),
    "mask_rate": (0.0001, 1),
    **dict.fromkeys(("mask_replace_prob", "random_replace_prob"), (0, 1)),
    "dropout": (0, 0.99),
    **dict.fromkeys(("adam_beta1", "adam_beta2"), (0, 0.999999)),
    "warmup": (0, 1),
    "weight_averaging": (0, 0.99),
    "lowest_rate": (0, 1),
    "layer_rate_ratio": (1, 100),
    "network_width": (1, 8192),
    "weight_decay": (0, 1),
    "adam_epsilon": (1e-16, 1),
    "clip_norm": (1e-6, math.inf),
}
_OWN_CODE = {
    "objective_class": (Callable, "a class"),
    "masking_rule": (MaskingRule, "an instance of a MaskingRule, such as MyRule()"),
    "data.reader": (Callable, "a function of the data's path"),
    "optimizer": (Callable, "a name, or a function of (learning_rate) that returns the optimizer"),
    "schedule": (Callable, "a name, or a function of (peak, steps) that returns the schedule"),
}
_COUNT, _AMOUNT = (1, 2**31 - 1), (0, math.inf)  # for keys that are not listed


def _check(key: str, value: Any, field: dataclasses.Field[Any]) -> None:
    types: Any = typing.get_args(field.type) or (field.type,)
    option: Option | None = field.metadata.get("option")
    if value is None:
        if type(None) not in types:
            raise InputError(f"the config key {key} is not set; add --config.{key}=...")
        return
    if key in _OWN_CODE and not (isinstance(value, str) and key in _CHOICES):
        wanted, described = _OWN_CODE[key]
        if not isinstance(value, wanted):
            raise InputError(f"the config key {key} must be {described}")
        return
    kind = option.kind if option else types[0]
    if not isinstance(value, (float, int) if kind is float else kind):
        raise InputError(f"the config key {key} is {value!r}; give it a {kind.__name__}")
    if (choices := _CHOICES.get(key) or (option and option.choices)) and value not in choices:
        raise unknown_name(key, str(value), filter(None, choices))
    bounds = _RANGES.get(key) or (option and option.bounds)
    lowest, highest = bounds or (_AMOUNT if kind is float else _COUNT)
    if isinstance(value, int | float) and kind is not bool and not lowest <= value <= highest:
        raise InputError(f"{key} is {value}; set it between {lowest} and {highest:,}")
