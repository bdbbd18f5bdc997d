"""PragS2: pragmatic masking on emoji_any, then surrogate fine-tuning on hashtags.

    pragmax train --config=prags2 --config.data.path=corpus --workdir=runs/prags2

The paper's mean macro-F1 after fine-tuning is 0.781; RoBERTa's is 0.758.
"""

from ml_collections import ConfigDict

from . import pm, sft


def get_config() -> ConfigDict:
    stages = {"pm": pm.get_config("emoji_any"), "sft": sft.get_config("hashtag")}
    return ConfigDict({"stages": tuple(stages), **stages})
