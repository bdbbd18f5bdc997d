"""ERNIE: BERT, which may add an embedding of the task."""

import dataclasses
import functools

from jaxtyping import Array, Float

from ..inputs import PackedInputs
from ..layers import LayerFactory
from . import bert


@dataclasses.dataclass(frozen=True, kw_only=True)
class ErnieConfig(bert.BertConfig):
    use_task_id: bool = False
    task_type_vocab_size: int = 3


class ErnieEmbeddings(bert.Embeddings):
    def __init__(self, factory: LayerFactory[ErnieConfig]) -> None:
        super().__init__(factory)
        config = factory.config
        self.tasks = factory.embed(config.task_type_vocab_size) if config.use_task_id else None

    def summed(self, inputs: PackedInputs) -> Float[Array, "rows length hidden"]:
        x = super().summed(inputs)
        return x if self.tasks is None else x + self.tasks.embedding[0]


FAMILY = dataclasses.replace(
    bert.FAMILY,
    name="ernie",
    config=ErnieConfig,
    encoder=functools.partial(bert.Bert, embeddings=ErnieEmbeddings),
    class_prefix="Ernie",
    weight_prefix="ernie",
    weight_names={
        **bert.FAMILY.weight_names,
        "embeddings.tasks": "embeddings.task_type_embeddings",
    },
)
