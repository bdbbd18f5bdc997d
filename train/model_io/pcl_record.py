"""What a model's history says of its training on the paragraphs of Don't Patronize Me!"""

import dataclasses
from collections.abc import Mapping, Sequence

from ...input_pipeline.storage.paths import PathLike
from ...input_pipeline.tasks.pcl import PCL_TASKS
from .ensemble import Ensemble
from .folder import ModelFolder
from .metadata import ModelMetadata

SCORES, SPLIT = "pcl_scores", "pcl_split"  # keys of its last stage


def has_learned_pcl(metadata: ModelMetadata) -> bool:
    """At any stage, since the data's terms pass on to a model that is trained further."""
    return any(stage.get("data") in PCL_TASKS for stage in metadata.history)


def last_learned_pcl(metadata: ModelMetadata) -> bool:
    return any(stage.get("data") in PCL_TASKS for stage in metadata.history[-1:])


def is_pcl_detector(model: ModelFolder | Ensemble) -> bool:
    members = model.members
    return all(map(is_pcl_detector, members)) if members else last_learned_pcl(model.metadata)


def record_scores(folder: PathLike, split: str, scores: Mapping[str, Sequence[float]]) -> None:
    metadata = ModelMetadata.read(folder)
    *earlier, last = metadata.history
    last = last | {SPLIT: split, SCORES: last.get(SCORES, {}) | dict(scores)}
    dataclasses.replace(metadata, history=(*earlier, last)).write(folder)
