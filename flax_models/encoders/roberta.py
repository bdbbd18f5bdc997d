"""RoBERTa: BERT's encoder, with positions that begin after the padding token's id."""

import dataclasses
import functools

from ..family import HeadVariant
from ..heads import LabelHead, TokenHead
from . import bert


@dataclasses.dataclass(frozen=True, kw_only=True)
class RobertaConfig(bert.BertConfig):
    pad_token_id: int = 1

    @property
    def first_position(self) -> int:
        return self.pad_token_id + 1


FAMILY = dataclasses.replace(
    bert.FAMILY,
    name="roberta",
    config=RobertaConfig,
    label_head=HeadVariant(
        LabelHead, {"dense": "classifier.dense", "output": "classifier.out_proj"}
    ),
    masked_token_head=HeadVariant(
        functools.partial(TokenHead, activation_name="gelu"),  # whatever its layers use
        {"dense": "lm_head.dense", "norm": "lm_head.layer_norm", "bias": "lm_head.bias"},
    ),
    class_prefix="Roberta",
    weight_prefix="roberta",
    tokenizer_settings={},
)
