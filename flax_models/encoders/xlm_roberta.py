"""XLM-R: RoBERTa, trained on a hundred languages."""

import dataclasses

from . import roberta

FAMILY = dataclasses.replace(roberta.FAMILY, name="xlm-roberta", class_prefix="XLMRoberta")
