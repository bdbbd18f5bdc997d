"""Rao's detectors of patronizing language. `pragmax reproduce pcl` trains and joins them.

    pragmax train --config=pcl:a --config.data.path=dontpatronizeme --workdir=runs/pcl

The paper's dev F1 on task A is 0.521 from RoBERTa, and 0.543 from its whole system. `train`
prints the official dev paragraphs as its `test`; its `dev` is a tenth of the training ones.
"""

from ml_collections import ConfigDict

from . import downstream, rm

_P1 = (
    "unbalanced_power_relations,shallow_solution,presupposition,authority_voice,"
    "metaphor,compassion,the_poorer_the_merrier"
)
_P2 = ",".join(_P1.split(",")[number - 1] for number in (1, 2, 6, 7, 4, 5, 3))
_B = {"focal_gamma": 2.0}
_OURS = {
    "clean": False,
    "threshold": None,
    "learning_rate": 3e-5,
    "patience": None,  # the tuning rows hold too few positives to choose an epoch
}
_SHORT_RUN = {
    "batch_size": 16,
    "class_weights": True,  # or it would hardly see the rare kinds
}
_RECOMMENDED = {
    **_OURS,
    "init_from": "FacebookAI/roberta-large",
    "data.graded": True,  # it raised a linear model's average precision by 0.011
    "negatives": 4.0,
    "pooling": "mean",
    "layer_rate_ratio": 1.04,
    "head_learning_rate": 2e-4,
    "expected_f1": True,
}
_MODERNBERT = {**_RECOMMENDED, "init_from": "answerdotai/ModernBERT-large", "learning_rate": 8e-5}
_NEW_NETWORK = {"learning_rate": 1e-3, "weight_decay": 0.0, "epochs": 10, "patience": 3}
_ULMFIT = {"network": "awd_lstm", "lowest_rate": 1 / 32, "clip_norm": 0.25, "clean": False}
_COMPARISONS = {
    "bilstm": {"network": "bilstm", "clean": False},  # cleaning would join the sentences
    "hahnn": {"network": "hahnn", "clean": False},
    "c_bilstm": {"network": "c_bilstm"},
    "ulmfit": {
        **_ULMFIT,
        "learning_rate": 1e-2,
        "layer_rate_ratio": 2.6,
        "gradual_unfreezing": True,
        "negatives": 2.0,
        "epochs": 6,
        "patience": 6,  # every layer gets its turn
    },
}

# Each one's task, and how it differs from the paper's usual settings.
_ON_PARAGRAPHS = {
    "a": ("pcl_a", {}),
    "a_focal": ("pcl_a", _B),
    "b": ("pcl_b", _B),
    "multi_task": ("pcl", {**_B, "task_labels": "pcl"}),
    "powerset": ("pcl_b", {"powerset": True}),
    "chain_p1": ("pcl_b", {**_B, "chain": _P1}),
    "chain_p2": ("pcl_b", {**_B, "chain": _P2}),
    "chain": ("pcl_b", {**_B, "chain": f"{_P1};{_P2}"}),
    "lsan": ("pcl_b", {**_B, **_NEW_NETWORK, "network": "lsan"}),
    "recommended": ("pcl", _RECOMMENDED),
    "recommended_modernbert": ("pcl", {**_MODERNBERT, "epochs": 3}),
    "modernbert_a": ("pcl_a", {**_MODERNBERT, **_SHORT_RUN, "tuned_layers": 14, "epochs": 2}),
    "light": ("pcl", {**_OURS, **_SHORT_RUN, "negatives": 2.0, "epochs": 3}),
    **{
        f"{name}_{task}": (f"pcl_{task}", {**_NEW_NETWORK, **loss, "threshold": None, **keys})
        for name, keys in _COMPARISONS.items()
        for task, loss in (("a", {}), ("b", _B))
    },
    "language_model": (
        "pcl",
        {
            **_ULMFIT,
            **{"objective": "next_token", "learning_rate": 4e-3, "epochs": 2},
            **{"patience": None, "eval_posts": 200, "threshold": None},
        },
    ),
}
VARIANTS = (*_ON_PARAGRAPHS, "troberta")


def get_config(variant: str = "recommended") -> ConfigDict:
    if variant == "troberta":
        return _troberta()
    task, changes = _ON_PARAGRAPHS[variant]
    config = downstream.get_config(task)
    config.data.max_length = 200
    config.batch_size = 32
    config.learning_rate = 2e-5
    config.epochs = 5
    config.patience = 2
    config.checkpoint_every = 100  # on a CPU, several minutes
    config.threshold = 0.35
    config.clean = True
    config.update_from_flattened_dict(changes)
    return config


def _troberta() -> ConfigDict:
    """Random masking of a prepared corpus of related texts. The paper gives no settings."""
    config = rm.get_config("naive")
    config.batch_size = 32
    config.epochs = 3
    return config
