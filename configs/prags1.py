"""PragS1: pragmatic masking on hashtag_end, then surrogate fine-tuning on emoji.

    pragmax train --config=prags1 --config.data.path=corpus --workdir=runs/prags1

With 1% of the labels, the paper's mean macro-F1 is 0.599; RoBERTa's is 0.487.
"""

from ml_collections import ConfigDict

from . import pm, sft


def get_config() -> ConfigDict:
    stages = {"pm": pm.get_config("hashtag_end"), "sft": sft.get_config("emoji")}
    return ConfigDict({"stages": tuple(stages), **stages})
