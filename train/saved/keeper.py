"""Saves what a run has found worth keeping: one model, or the best one of each task."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ... import __version__
from ...flax_models.heads import OF_TOKENS, HeadKind, JointHead
from ...flax_models.model import Model
from ...input_pipeline.files.model_names import MEMBERS
from ...input_pipeline.files.places import Place, children, remove
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.posts import Dataset
from ..objectives.objective import Objective
from ..progress import Progress
from .description import Description
from .ensemble import Blend
from .model_folder import ModelFolder


@dataclasses.dataclass(frozen=True)
class Keeper:
    folder: Place
    origin: ModelFolder
    objective: Objective
    dataset: Dataset
    stage: Mapping[str, Any]  # for the model's history
    seen: SeenRows

    def keep(self, model: Model, progress: Progress) -> None:
        objective, head = self.objective, self.objective.head
        if isinstance(model.head, JointHead):
            head, model.head = HeadKind.SURROGATE, model.head.labels
        stage = {**self.stage, "steps": progress.kept_step, "dev": progress.kept_dev}
        description = dataclasses.replace(
            describe(self.origin, head, self.dataset, stage),
            thresholds=objective.thresholds,
            structure=objective.structure,
        )
        if not progress.tasks:
            return self.origin.save_successor(self.folder, model, description, self.seen)
        member = self.folder / MEMBERS / str(progress.kept_step)
        self.origin.save_successor(member, model, description, self.seen)
        return self._blend(progress).write(self.folder, description, self.seen)

    def finish(self, progress: Progress) -> None:
        """Only now can no checkpoint need the members that were outdone."""
        for member in children(self.folder / MEMBERS):
            if member.name not in self._blend(progress).members:
                remove(member)

    def _blend(self, progress: Progress) -> Blend:
        """Each label is answered by the model that was best at its task."""
        steps = {
            label: progress.tasks[task].kept_step
            for task, labels in self.objective.tasks.items()
            for label in labels
        }
        kept = sorted(set(steps.values()))
        weights = [[float(steps[label] == step) for label in sorted(steps)] for step in kept]
        return Blend([str(step) for step in kept], weights)


def describe(
    origin: ModelFolder, head: HeadKind, dataset: Dataset, stage: Mapping[str, Any]
) -> Description:
    """Of a model that has been through one more stage than `origin`."""
    data = {"data": dataset.name, "data_fingerprint": dataset.fingerprint, "version": __version__}
    of_corpus = head in (HeadKind.MASKED_TOKENS, HeadKind.SURROGATE)
    return Description(
        head=head,
        labels=labels_of(head, dataset),
        max_length=origin.config.max_length if of_corpus else dataset.max_length,
        paired=dataset.paired,
        base_model=origin.description.base_model,
        history=(*origin.description.history, {**stage, **data}),
        hidden_cues=dataset.hidden_cues,
        columns=dataset.columns,
    )


def labels_of(head: HeadKind, dataset: Dataset) -> tuple[str, ...]:
    return () if head in OF_TOKENS else dataset.labels
