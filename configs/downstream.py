"""A classifier for a labelled task: any that `pragmax tasks` lists, or a `table` of your own.

    pragmax train --config=downstream:emotion --config.data.path=tweeteval --workdir=runs/emotion

The paper's test macro-F1 on emotion is 0.780 from RoBERTa, and 0.805 from PragS2.
"""

from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from . import base
from .options import TableOptions, TrainingOptions, declared

VARIANTS = None


def get_config(task: str = "emotion") -> ConfigDict:
    config = base.shared("classifier")
    config.data.task = task
    config.data.max_length = placeholder(int)  # the paper's 60, or 70 for pairs; a table's whole
    if task == "table":
        _add_keys(config.data, TableOptions)
    if task.startswith("pcl"):
        config.data.split = "official"
        config.data.graded = False
        config.data.positives_only = False
        config.expected_f1 = False
    config.data.fraction = 1.0
    config.batch_size = None  # 8, or 64 from 15,000 rows on
    config.learning_rate = 5e-6
    config.lowest_rate = 0.0
    config.layer_rate_ratio = 1.0
    config.gradual_unfreezing = False
    config.epochs = 20
    config.patience = 5
    config.network_width = placeholder(int)
    _add_keys(config, TrainingOptions)
    return config


def _add_keys(config: Any, options: type) -> None:
    for name, option in declared(options).items():
        default = getattr(options, name)
        config[name] = placeholder(option.kind) if default is None else default
