"""Where each config key has an effect. A key that is not named here has one in every config."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..configs.options import TABLE_KEYS, TrainingOptions, declared
from ..input_pipeline.tasks.pcl import PCL, PCL_TASKS
from .objectives.kinds import ON_TASKS, WITHOUT_LABELS, ObjectiveKind
from .optax_names import SCHEDULES, keywords_of

OWN_TABLE = "table"

Settings = Mapping[str, Any]


class _Scope(NamedTuple):
    name: str  # completes "it is only for"
    holds: Callable[[Settings], bool]
    keys: str


def _on_task(settings: Settings) -> bool:
    return settings["objective"] in ON_TASKS


def _of_optimizer(key: str) -> _Scope:
    return _Scope(
        "an optimizer that has such a setting, and is given by its name",
        lambda settings: (
            key in keywords_of(settings["optimizer"])
            or (key, settings[key]) == ("weight_decay", 0)  # which any optimizer can do
        ),
        key,
    )


_SCOPES = (
    _Scope(
        "training on a corpus",
        lambda settings: not _on_task(settings),
        "data.corpus data.max_tokens data.inner_cues",
    ),
    _Scope("training on a task", _on_task, "data.task data.fraction data.max_length clean"),
    _Scope(
        "a table of your own",
        lambda settings: _on_task(settings) and settings["data.task"] in ("", OWN_TABLE),
        " ".join([*TABLE_KEYS.values(), "data.reader"]),
    ),
    _Scope("the PCL tasks", lambda settings: settings["data.task"] in PCL_TASKS, "data.split"),
    _Scope(
        "a classifier of PCL's task A",
        lambda settings: (
            settings["objective"] == ObjectiveKind.CLASSIFIER
            and PCL in PCL_TASKS.get(settings["data.task"], ())
        ),
        "data.graded",
    ),
    _Scope(
        "a model of PCL's task B alone",
        lambda settings: settings["data.task"] == "pcl_b",
        "data.positives_only",
    ),
    _Scope(
        "a classifier of PCL without a fixed threshold",
        lambda settings: (
            settings["objective"] == ObjectiveKind.CLASSIFIER
            and settings["data.task"] in PCL_TASKS
            and settings["threshold"] is None
        ),
        "expected_f1",
    ),
    _Scope(
        "a classifier",
        lambda settings: settings["objective"] == ObjectiveKind.CLASSIFIER,
        " ".join(
            name for name, option in declared(TrainingOptions).items() if option.for_classifiers
        ),
    ),
    _Scope(
        "objectives that mask tokens",
        lambda settings: (
            settings["objective"] in (ObjectiveKind.MASKED_TOKENS, ObjectiveKind.JOINT)
        ),
        "cues mask_rate mask_replace_prob random_replace_prob masking_rule",
    ),
    _Scope(
        "predicting the cues of posts",
        lambda settings: settings["objective"] == ObjectiveKind.SURROGATE,
        "weight_averaging",
    ),
    _Scope(
        "the joint loss",
        lambda settings: settings["objective"] == ObjectiveKind.JOINT,
        "masking_weight surrogate_weight contrast_weight contrast_temperature contrast_group",
    ),
    _Scope(
        "a recurrent network, such as lsan",
        lambda settings: bool(settings["network"]),
        "network_width word_vectors",
    ),
    _Scope(
        "a transformer that learns labels",
        lambda settings: not settings["network"] and settings["objective"] not in WITHOUT_LABELS,
        "pooling",
    ),
    _Scope("a transformer", lambda settings: not settings["network"], "recompute tuned_layers"),
    _Scope(
        "runs without word vectors of their own",
        lambda settings: not (settings["network"] and settings["word_vectors"]),
        "init_from",
    ),
    _Scope(
        "a rate that warms up or decays",
        lambda settings: bool(settings["warmup"] or settings["decay"]),
        "lowest_rate",
    ),
    _Scope(
        "a schedule that is given by its name",
        lambda settings: settings["schedule"] in SCHEDULES,
        "warmup decay lowest_rate",
    ),
    _Scope(
        "a rate that decays",
        lambda settings: settings["decay"] or settings["schedule"] not in SCHEDULES,
        "schedule",
    ),
    _Scope(
        "models with one rate of dropout, unlike awd_lstm",
        lambda settings: settings["network"] != "awd_lstm",
        "dropout",
    ),
    *(_of_optimizer(key) for key in ("weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon")),
)
_FOR_A_FROZEN_ENCODER = (
    "init_from",
    "seed",
    "precision",
    "class_weights",
    "threshold",
    "clean",
    "pooling",
)


def unused_keys(settings: Settings, *, frozen: bool = False) -> dict[str, str]:
    """The keys that have no effect with these settings, each with what it is for."""
    unused = {
        key: scope.name
        for scope in _SCOPES
        if not scope.holds(settings)
        for key in scope.keys.split()
    }
    for key in settings if frozen else ():
        about_data = key.startswith("data.") and key != "data.limit"
        if not (about_data or key in ("objective", *_FOR_A_FROZEN_ENCODER)):
            unused[key] = "training the encoder, which --frozen does not do"
    return unused
