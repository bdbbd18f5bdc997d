"""Makes a classifier from a labelled table: trains it, calibrates it and scores it."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from ... import __version__
from ...configs.loader import load_settings
from ...configs.options import ADAPT_MINUTES, FinetuneOptions, TableOptions, declared
from ...errors import as_flag, refuse_unused
from ...flax_models.heads import HeadKind
from ...flax_models.model import head_variant
from ...input_pipeline.labelled.data_report import DataReport
from ...input_pipeline.labelled.encoding import encode, number_label_sets
from ...input_pipeline.labelled.examples import AUGMENTED, LabelledData
from ...input_pipeline.labelled.giveaways import giveaway_cues, hide_giveaways
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.sampler import Negatives, sample
from ...input_pipeline.storage.locks import locked
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.paths import PathLike, short_name
from ..config import TrainConfig
from ..evaluation.baselines import majority_predictions, tfidf_predictions
from ..evaluation.calibration import Calibration
from ..evaluation.fitting import calibrate
from ..evaluation.fold_calibration import LabelledLogits, calibrate_models
from ..hardware.devices import keep_compilations
from ..key_scopes import unused_keys
from ..learners import LEARNERS
from ..learners.learner import Learner, LearningCurve
from ..model_io.ensemble import revise
from ..model_io.folder import ModelFolder
from ..model_io.metadata import ModelMetadata
from ..model_io.run_manifest import ADAPTED, FOLDS
from ..model_io.seen_rows import seen_rows
from ..objectives.registry import classification_of
from ..run.base_model import configured, open_base_model
from ..run.workdir import began_in_first_release, claim, recorded_settings
from ..trainer import make_sampler
from .adapt import Adapting
from .evaluate import Evaluation
from .folds import Fold, RowPlan
from .schedule import schedule_for
from .time_estimate import START_SECONDS, seconds_per_post

log = logging.getLogger(__name__)

_KEYS = {"init": "init_from", "max_length": "data.max_length"}
_KEYS |= {name: f"data.{name}" for name in declared(TableOptions)}
_SAMPLED_TRAINING_ROWS = 2000  # of a model's own training rows, for `calibrate_models`


class Finetuning:
    """Making one checks the table and the model, and trains nothing."""

    def __init__(
        self, labelled: LabelledData, options: FinetuneOptions, out: PathLike | None = None
    ) -> None:
        labelled.require_learnable()
        self._options, self._from_first_release = options, began_in_first_release(out)
        if not (options.keep_cues or self._from_first_release):
            labelled = hide_giveaways(labelled)
        keys = _given_keys(options, labelled)
        self._base_model = open_base_model(
            _train_config(keys), from_first_release=self._from_first_release
        )
        self._adapting = Adapting(options, labelled) if options.adapt else None
        seen, name = seen_rows(self._base_model, labelled), self._base_model.name
        self.rows = RowPlan.of(
            labelled,
            seen,
            name,
            options.folds,
            options.seed,
            near_copies=not self._from_first_release,
        )
        labelled, train = self.rows.labelled, self.rows.final.train

        stored = (
            recorded_settings(out)["data.max_length"] if out and self._from_first_release else None
        )
        longest, usual = self._base_model.config.max_length, self._base_model.default_max_length
        keys["data.max_length"] = length = min(options.max_length or stored or usual, longest)
        self.train_config = _train_config(self._schedule() | keys)
        self._encoded = encode(labelled, self._base_model.prompted_tokenizer, length)
        self._label_ids = labelled.label_ids(labelled.labels)
        data_report = DataReport.of(self._encoded)
        self.data_report = dataclasses.replace(
            data_report, findings=[*data_report.findings, *self._cautions()]
        )

        objective = classification_of(self.train_config, self._encoded.dataset(train, (), ()))
        head_variant(self._base_model.config, objective.head)  # refuses a head that cannot fit
        self._calibrate = functools.partial(
            calibrate,
            multi_label=labelled.multi_label,
            fixed=objective.thresholds,
            favour_rare=bool(
                options.class_weights or options.negatives or labelled.rows_in(AUGMENTED)
            ),
        )

    @property
    def training(self) -> str:
        if self._options.frozen:
            return "A frozen encoder"
        train_config = self.train_config
        epochs = "1 epoch" if train_config.epochs == 1 else f"{train_config.epochs} epochs"
        return (
            f"{epochs}, batches of {train_config.batch_size}, rate {train_config.learning_rate:g}"
        )

    def estimated_seconds(self) -> float:
        train_config, posts, folds = self.train_config, self._encoded.posts, self.rows.folds
        work = (
            self._base_model.config,
            posts.lengths,
            len(self.data_report.counts),
            train_config.precision,
        )
        seconds = len(posts) * seconds_per_post(*work, None) + START_SECONDS
        if self._adapting:
            seconds += self._adapting.estimated_seconds(train_config.precision)
        if self._options.frozen:
            return seconds
        trainings = self.rows.models
        samplers = (
            make_sampler(train_config, self._encoded.dataset(fold.train, (), ()))
            for fold in trainings
        )
        seen = train_config.epochs * sum(sampler.posts for sampler in samplers)
        sampling = sum(len(self._training_sample(fold)) for fold in trainings) * seconds_per_post(
            *work, None
        )
        training = seen * seconds_per_post(*work, train_config.batch_size) + START_SECONDS * len(
            folds
        )
        return seconds + sampling + training

    @contextlib.contextmanager
    def holding(self, out: PathLike) -> Iterator[None]:
        """Takes the folder for this run, unless another is in it."""
        options, labelled = self._options, self.rows.labelled
        choices = options.frozen, self.rows.folds_asked, options.adapt_minutes or ADAPT_MINUTES
        inputs = {
            "data": labelled.fingerprint,
            "weights": self._base_model.fingerprint(),
            "options": repr(choices),
            "posts": repr(self._adapting.inputs if self._adapting else []),
        }
        with locked(out):
            claim(out, self.train_config, inputs, frozen=options.frozen, files=labelled.files)
            yield

    def run(self, out: PathLike) -> Evaluation:
        """In a folder that the caller is `holding`."""
        keep_compilations()
        base_model, plan = self._base_model, self.rows
        if self._adapting:
            uncleaned = ModelFolder.open(base_model.name)  # `clean` would delete the cues
            adapted = self._adapting.run(uncleaned, out / ADAPTED, self.train_config)
            base_model = configured(
                self.train_config, adapted, from_first_release=self._from_first_release
            )
        learner: Learner = LEARNERS["linear" if self._options.frozen else "full"](
            self.train_config, self._encoded, base_model
        )
        logits, trained_on, curves = (
            np.zeros((len(self._label_ids), len(plan.labelled.labels))),
            [],
            {},
        )
        for number, fold in enumerate(plan.models, start=1):
            final = fold is plan.final
            name = "dev rows" if final else f"fold {number}"
            if plan.folds:
                log.info("the final model" if final else f"{name} of {len(plan.folds)}")
            sampled = self._training_sample(fold)
            folder = out if final else out / FOLDS / str(number)
            monitor, to_predict = fold.tuning if final else fold.scored, fold.held_out + sampled
            own, curves[name] = learner.fit(folder, fold.train, monitor, to_predict, final=final)
            logits[fold.held_out], on_sampled = np.split(own, [len(fold.held_out)])
            trained_on.append(LabelledLogits(on_sampled, _pick(self._label_ids, sampled)))

        evaluation = self._evaluate(logits, trained_on, curves)
        self._finish(out / RUN_MODEL, evaluation.calibration, evaluation.scores)
        return evaluation

    def _cautions(self) -> Iterator[str]:
        labelled = self.rows.labelled
        if unscored := self.rows.unscored:
            yield f"Rows that a model has seen, or their near copies, not scored: {unscored:,}"
        if self._options.keep_cues and (cues := " ".join(giveaway_cues(labelled))):
            yield f"Hashtags and emoji that give a label away, on which the scores may rest: {cues}"
        length, mode = self.train_config.data_max_length, self._base_model.metadata.pooling.mode
        if self._options.max_length not in (None, length):
            yield f"The model cannot read more than {length:,} tokens, so --max-length is lowered"
        if self._options.pooling and self._base_model.why_no_class(HeadKind.CLASSIFIER):
            yield f"With {mode} pooling, this classifier cannot be exported"
        if any(table.find(("label_probability",)) for table in labelled.tables):
            yield "This table was checked against a model's predictions, so its scores may run high"

    def _training_sample(self, fold: Fold) -> list[int]:
        if self._from_first_release or not self.rows.folds:
            return []
        return _pick(fold.train, sample(len(fold.train), _SAMPLED_TRAINING_ROWS, seed=0).tolist())

    def _evaluate(
        self,
        logits: np.ndarray,
        trained_on: Sequence[LabelledLogits],
        curves: dict[str, LearningCurve],
    ) -> Evaluation:
        """No row is scored by a model, a temperature or a threshold that was fitted to it."""
        plan, labelled, label_ids = self.rows, self.rows.labelled, self._label_ids

        def calibration_of(model: Fold) -> Calibration:
            """A fold is not tuned on its own held-out rows, since it is scored on them."""
            own = None if model is plan.final else model
            tuning = [[] if fold is own else fold.tuning for fold in plan.models]
            held_out = [LabelledLogits(logits[rows], _pick(label_ids, rows)) for rows in tuning]
            return calibrate_models(trained_on, held_out, self._calibrate)[plan.models.index(model)]

        probabilities, predicted, tfidf = [], [], []
        for fold in (fold for fold in plan.scoring if fold.scored):
            calibration = calibration_of(fold)
            probabilities.append(calibration.probabilities(logits[fold.scored]))
            predicted += calibration.predictions(probabilities[-1])
            known = _pick(labelled.visible, fold.train), _pick(label_ids, fold.train)
            scored = _pick(labelled.visible, fold.scored)
            tfidf += tfidf_predictions(*known, scored, len(labelled.labels), labelled.multi_label)
        majority = majority_predictions(_pick(label_ids, plan.final.train), len(predicted))
        return Evaluation(
            method=plan.method,
            about=self._about(),
            labels=labelled.labels,
            calibration=calibration_of(plan.final),
            scored=labelled.only(plan.scored),
            predicted=predicted,
            probabilities=np.concatenate(probabilities),
            baselines={"TF-IDF": tfidf, "majority": majority},
            curves={name: curve for name, curve in curves.items() if curve.points},
            findings=self.data_report.findings,
        )

    def _about(self) -> dict[str, Any]:
        options, given = self._options, self._options.given()
        shown_apart = (
            "init",
            "frozen",
            "epochs",
            "batch_size",
            "learning_rate",
            "seed",
            "encoding",
            "sheet",
            *(name for name in given if name.endswith("_column") and "adapt" not in name),
        )
        flags = [_typed(name, value) for name, value in given.items() if name not in shown_apart]
        return {
            "table": self.rows.labelled.name,
            "encoder": short_name(options.word_vectors or options.init),
            "frozen": options.frozen,
            "training": self.training,
            "options": " ".join(flags),
            "seed": options.seed,
            "version": __version__,
        }

    def _finish(self, folder: PathLike, calibration: Calibration, scores: dict[str, Any]) -> None:
        metadata = ModelMetadata.read(folder).with_calibration(calibration)
        *earlier, last = metadata.history
        held_out = {name: scores[name] for name in ("rows", "macro_f1", "macro_f1_interval")}
        history = (*earlier, last | {"held_out": held_out})
        tuned = SeenRows(tuned=self.rows.labelled.hashes[self.rows.final.tuning])
        revise(folder, dataclasses.replace(metadata, history=history), tuned)

    def _schedule(self) -> dict[str, Any]:
        options, train = self._options, self.rows.final.train
        rows = len(train)
        if options.negatives:
            label_ids = number_label_sets(self.rows.labelled)[1][train]
            rows = Negatives(label_ids == np.bincount(label_ids).argmax(), options.negatives).posts
        return schedule_for(rows, options.batch_size, new=bool(options.network))._asdict()


def _given_keys(options: FinetuneOptions, labelled: LabelledData) -> dict[str, Any]:
    """The options that are config keys. One that cannot act is refused under its own name."""
    usual = _train_config({"data.path": labelled.name}).settings()
    names = {_KEYS.get(name, name): name for name in options.given()}
    keys = {key: getattr(options, name) for key, name in names.items() if key in usual}
    unused = unused_keys(usual | keys, frozen=options.frozen)
    refuse_unused(keys, unused, lambda key: as_flag(names[key]))
    columns = {
        f"data.{role.removesuffix('s')}_column": ",".join(names)
        for role, names in labelled.columns.items()
        if names
    }
    return keys | columns | {"data.path": labelled.name, "log_every": 20}


def _train_config(keys: dict[str, Any]) -> TrainConfig:
    return TrainConfig.from_settings(load_settings("downstream:table", {}) | keys)


def _typed(name: str, value: Any) -> str:
    """As on a command line, less the folders of any file."""
    values = [] if value is True else value if isinstance(value, list | tuple) else [value]
    is_file = name in ("adapt", "word_vectors")
    return " ".join(
        [as_flag(name), *(PurePath(item).name if is_file else str(item) for item in values)]
    )


def _pick(values: Sequence[Any], rows: Sequence[int]) -> list[Any]:
    return [values[row] for row in rows]
