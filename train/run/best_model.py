"""Saves what a run has found worth keeping: one model, or the best one of each task."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ... import __version__
from ...flax_models.heads import OF_TOKENS, HeadKind, JointHead
from ...flax_models.model import EncoderModel
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.posts import Dataset
from ...input_pipeline.storage.model_files import MEMBERS
from ...input_pipeline.storage.paths import PathLike, children, remove
from ..model_io.ensemble import EnsembleWeights
from ..model_io.folder import ModelFolder
from ..model_io.metadata import ModelMetadata
from ..objectives.objective import Objective
from .early_stopping import EarlyStoppingState


@dataclasses.dataclass(frozen=True)
class BestModelSaver:
    folder: PathLike
    base_model: ModelFolder
    objective: Objective
    dataset: Dataset
    stage: Mapping[str, Any]  # for the model's history
    seen: SeenRows

    def keep(self, model: EncoderModel, progress: EarlyStoppingState) -> None:
        objective, head = self.objective, self.objective.head
        if isinstance(model.head, JointHead):
            head, model.head = HeadKind.SURROGATE, model.head.labels
        stage = {**self.stage, "steps": progress.kept_step, "dev": progress.kept_dev}
        metadata = dataclasses.replace(
            metadata_after_stage(self.base_model, head, self.dataset, stage),
            thresholds=objective.thresholds,
            structure=objective.structure,
        )
        if not progress.tasks:
            return self.base_model.save_pretrained(self.folder, model, metadata, self.seen)
        member = self.folder / MEMBERS / str(progress.kept_step)
        self.base_model.save_pretrained(member, model, metadata, self.seen)
        return self._ensemble_weights(progress).write(self.folder, metadata, self.seen)

    def finish(self, progress: EarlyStoppingState) -> None:
        """Only now can no checkpoint need the members that were outdone."""
        for member in children(self.folder / MEMBERS):
            if member.name not in self._ensemble_weights(progress).members:
                remove(member)

    def _ensemble_weights(self, progress: EarlyStoppingState) -> EnsembleWeights:
        """Each label is answered by the model that was best at its task."""
        steps = {
            label: progress.tasks[task].kept_step
            for task, labels in self.objective.tasks.items()
            for label in labels
        }
        kept = sorted(set(steps.values()))
        weights = [[float(steps[label] == step) for label in sorted(steps)] for step in kept]
        return EnsembleWeights([str(step) for step in kept], weights)


def metadata_after_stage(
    base_model: ModelFolder, head: HeadKind, dataset: Dataset, stage: Mapping[str, Any]
) -> ModelMetadata:
    """Of a model that has been through one more stage than `base_model`."""
    data = {"data": dataset.name, "data_fingerprint": dataset.fingerprint, "version": __version__}
    of_corpus = head in (HeadKind.MASKED_TOKENS, HeadKind.SURROGATE)
    return ModelMetadata(
        head=head,
        labels=labels_of(head, dataset),
        max_length=base_model.config.max_length if of_corpus else dataset.max_length,
        paired=dataset.paired,
        base_model=base_model.metadata.base_model,
        history=(*base_model.metadata.history, {**stage, **data}),
        hidden_cues=dataset.hidden_cues,
        columns=dataset.columns,
    )


def labels_of(head: HeadKind, dataset: Dataset) -> tuple[str, ...]:
    return () if head in OF_TOKENS else dataset.labels
