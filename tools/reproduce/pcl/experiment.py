"""Runs systems: joins their members, tunes them on held-out rows, and writes their answers."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from ....errors import InputError
from ....input_pipeline.labelled.examples import TEST, Example, LabelledData
from ....input_pipeline.labelled.seen import SeenRows
from ....input_pipeline.labelled.splits import split_rows
from ....input_pipeline.storage.manifests import read_json, read_manifest, write_manifest
from ....input_pipeline.storage.model_files import RUN_MODEL
from ....input_pipeline.storage.outputs import write_json, write_text
from ....input_pipeline.storage.paths import PathLike, children, link_or_copy, remove, short_name
from ....input_pipeline.tasks.pcl import KINDS, OFFICIAL, PCL, read_unlabelled
from ....train.evaluation.calibration import Calibration
from ....train.evaluation.pcl_scores import task_scores
from ....train.evaluation.pcl_thresholds import calibrate_last, calibrator
from ....train.model_io.ensemble import Ensemble, open_model, update_metadata
from ....train.model_io.pcl_record import record_scores
from ....train.run.workdir import other_release
from ....train.workflows.ensemble import EnsembleBuilder, TuningData
from .comparisons import classical
from .members import Members, kept_logits
from .systems import MINILM, Classical, Member, System

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MEMBER_RUNS, _SYSTEMS, _OUTCOME, _SUBMITTED = "members", "systems", "outcome.json", "submitted.json"
_LABELS, _FILES = {"a": (PCL,), "b": KINDS}, {"a": "task1.txt", "b": "task2.txt"}


@dataclasses.dataclass(frozen=True)
class SystemOutcome:
    system: str  # named for the vectors that it really used
    declared: str  # its name in `SYSTEMS`
    init: str  # what it really started from
    scores: Mapping[str, Sequence[float]]  # each with its interval

    @classmethod
    def all_in(cls, out: PathLike) -> list[Self]:
        paths = (folder / _OUTCOME for folder in children(out / _SYSTEMS))
        return [read_manifest(path, FORMAT_VERSION, cls) for path in paths if path.exists()]


class Scorer(NamedTuple):
    """A system, once it is ready for a task."""

    labelled: LabelledData
    labels: Sequence[str]
    calibration: Calibration
    logits: Callable[[Sequence[Example]], Float[np.ndarray, "rows labels"]]
    new_model: PathLike | None = None  # the folder that is to record the scores

    def predicted(self, task: str, rows: Sequence[Example]) -> Bool[np.ndarray, "rows labels"]:
        chosen = self.calibration.chosen(self.calibration.probabilities(self.logits(rows)))
        has_text = np.array([[bool(row.text)] for row in rows])
        return chosen[:, [self.labels.index(label) for label in _LABELS[task]]] & has_text


class Experiment:
    """The first system that answers a task writes its submission, which stays that system's."""

    def __init__(self, members: Members, out: PathLike, *, overwrite: bool) -> None:
        self._members, self._out, self._overwrite = members, out, overwrite
        self._unlabelled = read_unlabelled(members.data)
        self._submitted = read_json(out / _SUBMITTED) if (out / _SUBMITTED).exists() else {}
        self._open = {task for task in _FILES if overwrite or task not in self._submitted}
        if self._unlabelled is None:
            log.warning("%s has no test paragraphs, so test/ is not written", members.data)

    def run(self, name: str, system: System | Classical) -> str | None:
        """Returns the reason, if it has to be skipped."""
        members, named = self._members, self._members.vectors.in_name(name)
        folder, scores = self._out / _SYSTEMS / named, {}
        try:
            if isinstance(system, Classical):
                classical.require(system, members.vectors)
            else:
                self._refuse_to_replace(system, folder)
                for member in system.everyone:
                    members.require(member)
        except InputError as error:
            log.warning("%s is skipped: %s", named, error)
            return str(error)
        if isinstance(system, Classical):
            scorers = {task: self._fit(system, task, members.folder / named) for task in _LABELS}
        else:
            scorers = self._train(system, folder)
        for task, scorer in scorers.items():
            scores |= (of_task := self._answer(task, scorer, folder))
            if scorer.new_model:
                record_scores(scorer.new_model, members.split, of_task)
        outcome = SystemOutcome(named, name, self._init(system), scores)
        write_manifest(folder / _OUTCOME, FORMAT_VERSION, outcome)
        return None

    def _init(self, system: System | Classical) -> str:
        if isinstance(system, Classical):
            return short_name(self._members.vectors.source) if system.features == MINILM else ""
        starts = map(self._members.source, system.everyone)
        return " + ".join(dict.fromkeys(map(short_name, starts)))

    def _refuse_to_replace(self, system: System, folder: PathLike) -> None:
        """An earlier release may have given its name to other members."""
        if self._overwrite or not (folder / _OUTCOME).exists():
            return
        releases = [other_release(self._members.place(member)) for member in system.everyone]
        stored = read_manifest(folder / _OUTCOME, FORMAT_VERSION, SystemOutcome)
        if any(releases) and not all(releases) and stored.init != self._init(system):
            raise InputError(
                f"{folder} was made from {stored.init}; add --overwrite, or choose a new folder"
            )

    def _fit(self, system: Classical, task: str, folder: PathLike) -> Scorer:
        labelled, vectors = self._members.labelled(f"pcl_{task}"), self._members.vectors
        log.info("%s, task %s", folder.name, task.upper())
        fitted = functools.cache(lambda: classical.fit(system, labelled, vectors))
        place = folder / (f"{task}-{vectors.fingerprint}" if system.features == MINILM else task)

        def logits(rows: Sequence[Example]) -> np.ndarray:
            return kept_logits(place, rows, lambda: fitted()(rows))

        held_out = labelled.only(split_rows(labelled).dev)
        calibration = calibrate_last(
            logits(held_out.examples), held_out.label_ids(labelled.labels), True
        )
        return Scorer(labelled, labelled.labels, calibration, logits)

    def _train(self, system: System, folder: PathLike) -> dict[str, Scorer]:
        everyone, teams = system.everyone, {team: task for task, team in system.tasks.items()}
        for number, member in enumerate(everyone, start=1):
            log.info("%s, model %d of %d: %s", folder.name, number, len(everyone), member.name)
            self._members.train(member)
        # What an earlier release finished keeps its thresholds, and so its scores.
        is_kept = (folder / _OUTCOME).exists() and all(
            other_release(self._members.place(member)) for member in everyone
        )
        scorers = {}
        for team, task in teams.items():
            place = folder / (RUN_MODEL if len(teams) == 1 else f"task_{task}")
            if is_new := not (is_kept and place.exists()):
                self._join(team, system, place)
            scorers[team] = self._scorer(team, place)._replace(new_model=place if is_new else None)
        return {task: scorers[team] for task, team in system.tasks.items()}

    def _join(self, team: Sequence[Member], system: System, place: PathLike) -> None:
        """Leaves a model folder in `place`, with all that is fitted to the tuning rows."""
        members, train_config = self._members, self._members.train_config(team[0])
        labelled = members.labelled_for(train_config)
        models = [open_model(str(members.place(member))) for member in team]
        held_out = labelled.only(split_rows(labelled).dev)
        tuning = TuningData(
            held_out, [members.logits(member, held_out.examples) for member in team]
        )
        calibrate = calibrator(expected_f1=train_config.expected_f1)
        remove(place)
        if len(team) > 1:
            threshold = None if system.method == "vote" else train_config.threshold
            EnsembleBuilder(models, threshold, calibrate).save(place, system.method, tuning)
        else:
            link_or_copy(models[0].path, place)
            metadata = models[0].metadata
            true = held_out.label_ids(metadata.labels)
            calibration = calibrate(tuning.logits[0], true, True, metadata.thresholds)
            seen = SeenRows(tuned=held_out.hashes)
            update_metadata(place, metadata.with_calibration(calibration), seen)

    def _scorer(self, team: Sequence[Member], place: PathLike) -> Scorer:
        members, model = self._members, open_model(str(place))
        labelled = members.labelled_for(members.train_config(team[0]))

        def logits(rows: Sequence[Example]) -> np.ndarray:
            """Those of `predict`, from the members' kept ones."""
            # A single member is an ensemble itself if its tasks stopped at different steps.
            if len(team) == 1 or not isinstance(model, Ensemble):
                return members.logits(team[0], rows)
            kept = (team[int(member.path.name) - 1] for member in model.members)
            return model.join([members.logits(member, rows) for member in kept])

        return Scorer(labelled, model.metadata.labels, model.metadata.calibration, logits)

    def _submit(self, task: str, scorer: Scorer, system: str) -> None:
        dev = _part(scorer.labelled, TEST).examples if self._members.split == OFFICIAL else None
        for name, rows in (("dev", dev), ("test", self._unlabelled)):
            if rows:
                _write(self._out / name / _FILES[task], scorer.predicted(task, rows))
        self._open.discard(task)
        self._submitted[task] = system
        write_json(self._out / _SUBMITTED, self._submitted)

    def _answer(self, task: str, scorer: Scorer, folder: PathLike) -> dict[str, Sequence[float]]:
        reported = _part(scorer.labelled, TEST)
        rows, groups = reported.examples, reported.hashes
        predicted = scorer.predicted(task, rows)
        if self._members.split == OFFICIAL:
            _write(folder / "dev" / _FILES[task], predicted)
        if task in self._open or self._submitted[task] == folder.name:
            self._submit(task, scorer, folder.name)
        truth = np.array([[label in row.labels for label in _LABELS[task]] for row in rows])
        return dict(task_scores(_LABELS[task], truth, predicted, groups))


def _part(labelled: LabelledData, split: str) -> LabelledData:
    return labelled.only(labelled.rows_in(split))


def _write(path: PathLike, predicted: Bool[np.ndarray, "rows labels"]) -> None:
    write_text(path, "".join(",".join(map(str, row)) + "\n" for row in predicted.astype(int)))
