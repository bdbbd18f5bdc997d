"""The choices of `finetune`. They import at once, so that `--help` can show their defaults."""

import dataclasses
from collections.abc import Sequence

from ..errors import InputError, as_flag, refuse_unused

ADAPT_MINUTES = 30
MAX_FOLDS = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class FinetuneOptions:
    """None is chosen by the table and the model."""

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
    pooling: str | None = None
    keep_cues: bool = False
    max_length: int | None = None
    encoding: str | None = None  # of the table, and of posts that are not in Unicode
    adapt: Sequence[str] = ()
    adapt_minutes: int | None = None
    adapt_text_column: str | None = None
    adapt_encoding: str | None = None
    adapt_sheet: str | None = None
    adapt_language: str | None = None
    adapt_min_words: int | None = None
    precision: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        """Those that are config keys too are checked as such."""
        ranges = {
            "folds": (2, MAX_FOLDS),
            "adapt_minutes": (1, 10**6),
            "adapt_min_words": (0, 1000),
        }
        for name, (lowest, highest) in ranges.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and lowest <= value <= highest):
                raise InputError(
                    f"{name} is {value!r}; give a whole number from {lowest} to {highest:,}"
                )
        unused = {}
        if not self.adapt:
            unused |= {name: "--adapt" for name in vars(self) if name.startswith("adapt_")}
        if self.network:
            unused["adapt"] = f"a transformer, unlike {self.network}"
        refuse_unused(self.given(), unused, as_flag)

    def given(self) -> dict[str, object]:
        """Those that are not at their defaults."""
        chosen = {
            name: value
            for name, value in vars(self).items()
            if value != getattr(FinetuneOptions, name)
        }
        return {name: value for name, value in chosen.items() if value != []}
