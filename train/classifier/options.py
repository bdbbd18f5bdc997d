"""The choices of `finetune`. They import at once, so that `--help` can show their defaults."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """None is chosen by the size of the table."""

    init: str = "FacebookAI/roberta-base"
    frozen: bool = False
    folds: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    class_weights: bool = False
    focal_gamma: float = 0.0
    negatives: float | None = None
    threshold: float | None = None
    powerset: bool = False
    chain: str | None = None
    task_labels: str = ""
    network: str = ""
    word_vectors: str = ""
    clean: bool = False
    max_length: int = 128
    adapt: Sequence[str] = ()
    adapt_text_column: str | None = None
    adapt_minutes: int = 30
    precision: str = "auto"
    seed: int = 0
