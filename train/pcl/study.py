"""Runs systems: joins their members, tunes them on held-out rows, and writes their answers."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool

from ...input_pipeline.files.manifests import read_manifest, write_manifest
from ...input_pipeline.files.model_names import RUN_MODEL, short_name
from ...input_pipeline.files.outputs import write_text
from ...input_pipeline.files.places import Place, children, remove, share
from ...input_pipeline.labelled.examples import DEV, TEST, Example
from ...input_pipeline.tasks.pcl import KINDS, PCL, read_unlabelled
from ..classifier.calibration import calibrate
from ..classifier.ensembling import Joining, Tuning
from ..saved.ensemble import Ensemble, open_model, opinion
from .members import Members, UnavailableError
from .scores import mean_f1, task_b_scores
from .systems import Member, System

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MEMBERS, _SYSTEMS, _OUTCOME = "members", "systems", "outcome.json"
_LABELS, _FILES = {"a": (PCL,), "b": KINDS}, {"a": "task1.txt", "b": "task2.txt"}


@dataclasses.dataclass(frozen=True)
class Outcome:
    system: str
    init: str  # what it really started from
    scores: Mapping[str, Sequence[float]]  # each with its interval

    @classmethod
    def all_in(cls, out: Place) -> list[Self]:
        paths = (folder / _OUTCOME for folder in children(out / _SYSTEMS))
        return [read_manifest(path, FORMAT_VERSION, cls) for path in paths if path.exists()]


class Study:
    """The first system that answers a task also writes that task's submission."""

    def __init__(self, members: Members, out: Place) -> None:
        self._members, self._out = members, out
        self._unlabelled = read_unlabelled(members.data)
        self._submitted: set[str] = set()
        if self._unlabelled is None:
            log.warning("%s has no test paragraphs, so test/ is not written", members.data)

    def run(self, name: str, system: System) -> str | None:
        """Returns the reason, if it has to be skipped."""
        everyone = list(dict.fromkeys(it for team in system.tasks.values() for it in team))
        try:
            for member in everyone:
                self._members.require(member)
        except UnavailableError as error:
            log.warning("%s is skipped: %s", name, error)
            return str(error)
        for number, member in enumerate(everyone, start=1):
            log.info("%s, model %d of %d: %s", name, number, len(everyone), member.name)
            self._members.trained(member)
        folder, scores = self._out / _SYSTEMS / name, {}
        places = {team: task for task, team in system.tasks.items()}
        for team, task in places.items():
            place = folder / (RUN_MODEL if len(places) == 1 else f"task_{task}")
            self._join(team, system.method, place)
            for task in (task for task, own in system.tasks.items() if own == team):
                scores |= self._answer(task, team, place, folder)
        starts = (
            short_name(it.word_vectors or it.init_from)
            for it in map(self._members.recipe, everyone)
        )
        outcome = Outcome(name, " + ".join(dict.fromkeys(starts)), scores)
        write_manifest(folder / _OUTCOME, FORMAT_VERSION, outcome)
        return None

    def _rows(self, team: Sequence[Member], split: str) -> list[Example]:
        labelled = self._members.labelled(self._members.recipe(team[0]).data_task)
        return [labelled.examples[row] for row in labelled.rows_in(split)]

    def _join(self, team: Sequence[Member], method: str, place: Place) -> None:
        """Leaves a model folder in `place`, with all that is fitted to the tuning rows."""
        recipe, rows = self._members.recipe(team[0]), self._rows(team, DEV)
        models = [open_model(str(self._members.folder / member.name)) for member in team]
        held_out = dataclasses.replace(self._members.labelled(recipe.data_task), examples=rows)
        remove(place)
        if len(team) > 1:
            threshold = None if method == "vote" else recipe.threshold
            tuning = Tuning(held_out, [self._members.logits(member, rows) for member in team])
            Joining(models, threshold).save(place, method, tuning)
            return
        share(models[0].path, place)
        if not (own := models[0].description).thresholds:
            logits = self._members.logits(team[0], rows)
            own.deciding(calibrate(logits, held_out.answers(own.labels), True)).write(place)

    def _answer(
        self, task: str, team: Sequence[Member], model: Place, folder: Place
    ) -> dict[str, Sequence[float]]:
        rows = self._rows(team, TEST)
        said = self._said(task, team, model, rows)
        _write(folder / "dev" / _FILES[task], said)
        if task not in self._submitted:
            self._submitted.add(task)
            _write(self._out / "dev" / _FILES[task], said)
            if self._unlabelled:
                answers = self._said(task, team, model, self._unlabelled)
                _write(self._out / "test" / _FILES[task], answers)
        truth = np.array([[label in row.labels for label in _LABELS[task]] for row in rows])
        if task == "a":
            return {"task_a_f1": mean_f1(truth, said)}
        overall, positives = task_b_scores(truth, said)
        by_kind = {kind: mean_f1(truth[:, [n]], said[:, [n]]) for n, kind in enumerate(KINDS)}
        return {"task_b_f1": overall, "task_b_f1_positives": positives, **by_kind}

    def _said(
        self, task: str, team: Sequence[Member], place: Place, rows: Sequence[Example]
    ) -> Bool[np.ndarray, "rows labels"]:
        """What `predict` would answer, from the members' kept logits."""
        model = open_model(str(place))
        labels, decision = model.description.labels, model.description.decision
        if len(team) > 1 and isinstance(model, Ensemble):
            kept = zip(model.blend.members, model.members, strict=True)
            opinions = [
                opinion(it.description, self._members.logits(team[int(n) - 1], rows), labels)
                for n, it in kept
            ]
            logits = model.blend.logits(np.array(opinions), multi_label=True)
        else:
            logits = self._members.logits(team[0], rows)
        chosen = decision.chosen(decision.probabilities(logits))
        has_text = np.array([bool(row.text) for row in rows])
        return chosen[:, [labels.index(label) for label in _LABELS[task]]] & has_text[:, None]


def _write(path: Place, said: Bool[np.ndarray, "rows labels"]) -> None:
    write_text(path, "".join(",".join(map(str, row)) + "\n" for row in said.astype(int)))
