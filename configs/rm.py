"""Random masking, the control for pragmatic masking. `rm:naive_remove` is the paper's RM-NR.

    pragmax train --config=rm:naive_remove --config.data.path=corpus --workdir=runs/rm

The paper's mean macro-F1 after fine-tuning is 0.758 for naive_remove; RoBERTa's is 0.758.
"""

from ml_collections import ConfigDict

from . import pm

VARIANTS = pm.VARIANTS


def get_config(corpus: str = "naive_remove") -> ConfigDict:
    config = pm.get_config(corpus)
    config.cues = "none"
    return config
