"""Surrogate fine-tuning: predict the hashtag (SFT-H) or emoji (SFT-E) that closed a post.

pragmax train --config=sft:emoji --config.data.path=corpus --workdir=runs/sft
"""

from ml_collections import ConfigDict

from . import base

VARIANTS = ("hashtag", "emoji")


def get_config(cue: str = "emoji") -> ConfigDict:
    # The paper cuts both sets to 126M posts, and trains on 80% of them.
    config = base.on_corpus("surrogate", f"{cue}_pred", posts=100_800_000)
    config.learning_rate = 2e-5
    config.epochs = 35
    return config
