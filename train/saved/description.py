"""`pragmax.json`: what a model folder says of itself, beyond Hugging Face's files."""

import dataclasses
from typing import Any, Self

from ...flax_models.heads import SEVERAL_LABELS, HeadKind
from ...flax_models.linked_labels import Structure
from ...input_pipeline.files.manifests import read_manifest, write_manifest
from ...input_pipeline.files.places import Place
from ...input_pipeline.text.cues import EMOJI_TABLE
from ..decision import Decision

FORMAT_VERSION = 1
DESCRIPTION = "pragmax.json"


@dataclasses.dataclass(frozen=True)
class Description:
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

    @classmethod
    def read(cls, folder: Place) -> Self:
        stored = read_manifest(folder / DESCRIPTION, FORMAT_VERSION, cls)
        return dataclasses.replace(
            stored,
            head=HeadKind(stored.head) if stored.head else None,
            labels=tuple(stored.labels),
            history=tuple(stored.history),
            thresholds=tuple(stored.thresholds),
            structure=tuple(map(tuple, stored.structure)),
        )

    def write(self, folder: Place) -> None:
        write_manifest(folder / DESCRIPTION, FORMAT_VERSION, self)

    @property
    def decision(self) -> Decision:
        return Decision(self.head in SEVERAL_LABELS, self.temperature, self.thresholds)

    def deciding(self, decision: Decision) -> Self:
        tuned = {"temperature": decision.temperature, "thresholds": decision.thresholds}
        return dataclasses.replace(self, **tuned)
