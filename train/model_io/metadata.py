"""`pragmax.json`: what a model folder says of itself, beyond Hugging Face's files."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...errors import InputError
from ...flax_models.config import EncoderConfig
from ...flax_models.heads import SEVERAL_LABELS, HeadKind
from ...flax_models.multi_label_heads import Structure
from ...flax_models.pooling import POOLINGS
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.manifests import read_manifest, write_manifest
from ...input_pipeline.storage.model_files import METADATA
from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.text.cues import EMOJI_TABLE
from ...input_pipeline.text.normalize import CLEANING, FIRST_CLEANING
from ...input_pipeline.text.prompts import MASK, Prompt
from ..evaluation.calibration import Calibration

FORMAT_VERSION = 5

_MASK_OPENING = f"I feel so {MASK}."


class HeadSpec(NamedTuple):
    """Which head a model has. Without a `kind`, it is only an encoder."""

    kind: HeadKind | None = None
    labels: tuple[str, ...] = ()
    structure: Structure = ()


@dataclasses.dataclass(frozen=True)
class PoolingConfig:
    """How a text becomes one vector. Most of it comes only with a sentence encoder."""

    mode: str = ""  # none for the family's usual one, as in format 1
    opening: str = ""
    suffix: str = ""  # in format 2, the mask stood after the post
    prefix: str = ""
    lower_case: bool = False
    max_length: int | None = None
    question: str = ""  # that the model is asked about each text
    answers: tuple[str, ...] = ()  # that it is offered
    # These make the embedding. A head reads the pooled state before them.
    pools_prefix: bool = True
    dense: tuple[str, ...] = ()  # the activation of each dense layer
    normalize: bool = False
    truncate_dim: int | None = None  # how many of its first numbers are kept
    unsupported: str = ""  # a part of the embedding that pragmax cannot compute

    @property
    def prompt(self) -> Prompt:
        # As in the tasks that FLAN learned from
        options = " OPTIONS: - " + " - ".join(self.answers) if self.answers else ""
        asked = self.question + options
        return Prompt(self.prefix, self.lower_case, self.opening, self.suffix, asked)

    def cut_at(self, positions: int, asked: int | None = None) -> int:
        return min(asked or self.max_length or positions, positions)

    def with_mode(self, mode: str) -> "PoolingConfig":
        """Without the layers that were trained on another pooling."""
        if mode == self.mode:
            return dataclasses.replace(self, unsupported="")
        opening, prefix = "", self.prefix.removeprefix(" ")
        if mode == "mask":  # the space lets a post's first word be read as one after a sentence
            opening, prefix = _MASK_OPENING, f" {prefix}"
        return PoolingConfig(mode, opening, "", prefix, self.lower_case, self.max_length)


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    head: HeadKind | None
    labels: tuple[str, ...]
    max_length: int
    paired: bool
    base_model: str
    history: tuple[dict[str, Any], ...]  # the stages of training since `base_model`
    emoji_table: str = EMOJI_TABLE  # a record of what cleaned its texts
    temperature: float = 1.0
    thresholds: tuple[float, ...] = ()
    structure: Structure = ()
    biases: tuple[float, ...] = ()
    calibrated_weights: bool = False  # whether the stored last layer has the decision folded in
    hidden_cues: tuple[str, ...] = ()
    columns: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # by role
    has_seen_rows: bool = False
    pooling: PoolingConfig = PoolingConfig()
    has_mean_layer: bool = False  # whether the stored encoder ends in a `MeanLayer`
    # The tokenizer's own, if the stored one and the stored weights have the mask moved first
    post_processor: dict[str, Any] | None = None
    cleaning: int = FIRST_CLEANING  # the version of `normalize` that it learned with
    base_commit: str | None = None  # of `base_model` on the hub, if it came from there
    rating_range: tuple[float, float] | None = None  # its ratings are clipped to it

    @classmethod
    def of_base(cls, name: str, config: EncoderConfig, pooling: PoolingConfig) -> Self:
        """Of an encoder that pragmax has not trained."""
        length = pooling.cut_at(config.max_length)
        return cls(None, (), length, False, name, (), pooling=pooling, cleaning=CLEANING)

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        stored = read_manifest(folder / METADATA, FORMAT_VERSION, cls)
        return dataclasses.replace(
            stored,
            pooling=_read_pooling(folder, stored.pooling),
            head=HeadKind(stored.head) if stored.head else None,
            labels=tuple(stored.labels),
            history=tuple(stored.history),
            thresholds=tuple(stored.thresholds),
            biases=tuple(stored.biases),
            hidden_cues=tuple(stored.hidden_cues),
            structure=tuple(map(tuple, stored.structure)),
            rating_range=stored.rating_range and tuple(stored.rating_range),
        )

    def write(self, folder: PathLike) -> None:
        write_manifest(folder / METADATA, FORMAT_VERSION, self)

    @property
    def head_spec(self) -> HeadSpec:
        return HeadSpec(self.head, self.labels, self.structure)

    @property
    def is_rating(self) -> bool:
        return self.head is HeadKind.RATING

    @property
    def calibration(self) -> Calibration:
        return Calibration(
            self.head in SEVERAL_LABELS, self.temperature, self.thresholds, self.biases
        )

    def with_calibration(self, calibration: Calibration) -> Self:
        tuned = "temperature", "thresholds", "biases"
        return dataclasses.replace(self, **{name: getattr(calibration, name) for name in tuned})

    def from_hub(self, name: str, commit: str) -> Self:
        """One that pragmax trained keeps its base model, and its last stage notes the commit."""
        if not self.history:
            return dataclasses.replace(self, base_model=name, base_commit=commit)
        published = self.history[-1] | {"hub_model": name, "hub_commit": commit}
        return dataclasses.replace(self, history=(*self.history[:-1], published))

    def seen_rows(self, folder: Path) -> SeenRows:
        return SeenRows.read(folder) if self.has_seen_rows else SeenRows()


def _read_pooling(folder: PathLike, stored: Any) -> PoolingConfig:
    try:
        pooling = PoolingConfig(**stored) if isinstance(stored, dict) else stored
        if pooling.mode not in ("", *POOLINGS):
            raise TypeError(pooling.mode)
        return dataclasses.replace(
            pooling, dense=tuple(pooling.dense), answers=tuple(pooling.answers)
        )
    except (TypeError, AttributeError) as error:
        raise InputError(f"{folder / METADATA} is damaged (in its pooling); restore it") from error
