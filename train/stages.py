"""Runs a config: opens each stage's data and model, trains, and records what came of it."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from ..errors import InputError, refuse_unused
from ..flax_models.heads import LabelHead
from ..flax_models.model import EncoderModel
from ..input_pipeline.labelled.seen import SeenRows
from ..input_pipeline.posts import Dataset, Posts
from ..input_pipeline.sampler import sample
from ..input_pipeline.storage.locks import locked
from ..input_pipeline.storage.model_files import MEMBERS, RUN_MODEL
from ..input_pipeline.storage.paths import PathLike
from ..input_pipeline.tasks.pcl import PCL_TASKS
from ..input_pipeline.text.near_copies import near_copy_hashes
from .config import TrainConfig
from .datasets import open_dataset
from .evaluation.fitting import with_same_labels
from .evaluation.metrics import as_matrix
from .evaluation.pcl_scores import TASK_SCORES, task_scores, with_interval
from .evaluation.pcl_thresholds import calibrator
from .hardware import hosts
from .hardware.devices import Devices, keeping_compilations
from .inference.predictor import Predictor
from .key_scopes import unused_keys
from .model_io.ensemble import open_model, update_metadata
from .model_io.folder import ModelFolder
from .model_io.metadata import HeadSpec
from .model_io.pcl_record import record_scores
from .model_io.pretrained import PretrainedModel
from .objectives.kinds import WITHOUT_LABELS, ObjectiveKind
from .objectives.registry import make_objective
from .run.base_model import configured, open_base_model
from .run.best_model import BestModelSaver, average_encoders, labels_of
from .run.early_stopping import EarlyStoppingState, Scores
from .run.own_code import name_of
from .run.scored_rows import ScoredRows
from .run.workdir import (
    RunResults,
    began_in_first_release,
    check_resume,
    holds_work,
    require_shared,
)
from .trainer import Trainer

log = logging.getLogger(__name__)

_OF_THE_BASE_MODEL = ("init_from", "network", "network_width", "word_vectors", "clean")
_MAX_RECORDED = 10_000_000  # posts of a corpus, at eight bytes each


@keeping_compilations()
def run_stages(stages: Mapping[str, Mapping[str, Any]], workdir: PathLike) -> dict[str, RunResults]:
    """The last stage runs in `workdir`, and each earlier one in a subfolder with its name."""
    train_configs = {name: TrainConfig.from_settings(settings) for name, settings in stages.items()}
    first, *later = train_configs.values()
    for train_config in later:
        differing = (
            key
            for key in train_config.changed_keys()
            if train_config.settings()[key] != first.settings()[key]
        )
        refuse_unused(
            differing,
            dict.fromkeys(_OF_THE_BASE_MODEL, "the first stage"),
            "the config key {}".format,
        )
    *earlier, last = train_configs
    folders = {name: workdir / name for name in earlier} | {last: workdir}
    with hosts.together():
        # Every stage is checked now, so that a fault in the second does not wait days to be found.
        from_first_release = began_in_first_release(workdir)
        base_model = open_base_model(first, from_first_release=from_first_release)

        def dataset_of(train_config: TrainConfig) -> Dataset:
            model = configured(train_config, base_model, from_first_release=from_first_release)
            return open_dataset(
                train_config,
                model.config,
                model.tokenizer,
                model,
                from_first_release=from_first_release,
            )

        datasets = {name: dataset_of(train_config) for name, train_config in train_configs.items()}

    def check_folders() -> None:
        held.enter_context(locked(workdir))
        for before, after in itertools.pairwise(folders.values()):
            if holds_work(after) and not RunResults.read(before):
                raise InputError(
                    f"{after} was trained from a model that {before} no longer holds; "
                    "restore that folder, or choose a new workdir"
                )
        weights = base_model.fingerprint()
        for name in reversed(train_configs):
            inputs = {"data": datasets[name].fingerprint, "weights": weights}
            check_resume(folders[name], train_configs[name], inputs)

    results = {}
    with contextlib.ExitStack() as held:
        hosts.on_first(check_folders)
        with hosts.together():
            require_shared(workdir)
        for name, train_config in train_configs.items():
            if finished := RunResults.read(folders[name]):
                log.info("%s is already finished", folders[name])
            elif train_config is not first and train_config.objective == ObjectiveKind.CLASSIFIER:
                datasets[name] = dataset_of(
                    train_config
                )  # less what the stages before it have seen
            start = configured(train_config, base_model, from_first_release=from_first_release)
            results[name] = finished or run_stage(
                train_config, datasets[name], start, folders[name]
            )
            if name != last:
                base_model = ModelFolder.open(str(folders[name]))
    return results


@keeping_compilations()
def run_stage(
    train_config: TrainConfig,
    dataset: Dataset,
    base_model: PretrainedModel,
    workdir: PathLike,
    *,
    only_train: bool = False,
    fitted_head: LabelHead | None = None,
    seen: SeenRows | None = None,
) -> RunResults:
    """In a folder that the caller holds. With `only_train`, the caller scores and calibrates.

    Training may begin from a `fitted_head`. `seen` is what that head, or a teacher, passes on.
    """
    devices = Devices.of()
    dtype = devices.dtype(train_config.precision)
    objective = make_objective(train_config, dataset, base_model.tokenizer)
    head = HeadSpec(objective.head, labels_of(objective.head, dataset), objective.structure)

    def untrained() -> EncoderModel:
        if not fitted_head:
            return base_model.load_with_head(head, dtype, train_config.seed)
        model = base_model.load_with_head(HeadSpec(), dtype, train_config.seed)
        copy = jax.tree.map(jnp.copy, fitted_head)  # training takes its arrays over
        model.kind, model.head = head.kind, nnx.data(copy)
        return model

    shapes = base_model.abstract_model(head, dtype)
    trainer = Trainer(train_config, dataset, shapes, objective, devices)
    log.info(
        "%s on %s: %s posts, %s steps of %s, in %s on %d × %s",
        *(train_config.objective, dataset.name, f"{trainer.sampler.posts:,}", f"{trainer.steps:,}"),
        *(
            f"{min(trainer.sampler.batch_size, trainer.sampler.posts):,}",
            dtype,
            devices.count,
            devices.kind,
        ),
    )
    base = base_model.metadata
    if (head.kind, head.labels) != (base.head, base.labels) and not only_train:
        log.info("%s gets a new %s head", base_model.name, objective.head)
    if not (len(dataset.dev) or only_train):
        log.warning("too few posts to hold any out, so there will be no dev scores")

    users = train_config.objective_class, train_config.masking_rule
    stage = {
        "objective": " with ".join([train_config.objective, *map(name_of, filter(None, users))]),
        "cues": None if "cues" in unused_keys(train_config.settings()) else train_config.cues,
        "posts": trainer.sampler.posts,
        "batch_size": trainer.sampler.batch_size,
        "learning_rate": train_config.learning_rate,
        "seed": train_config.seed,
    } | ({"weight_averaging": share} if (share := train_config.weight_averaging) else {})
    saver = BestModelSaver(
        workdir / RUN_MODEL,
        base_model,
        objective,
        dataset,
        stage,
        base_model.seen | (seen or SeenRows()) | _rows_seen(train_config, dataset, trainer),
    )

    def keep(model: EncoderModel, progress: EarlyStoppingState) -> None:
        if share:
            average_encoders(model, base_model.load_with_head(HeadSpec(), dtype, seed=0), share)
        saver.keep(model, progress)

    with devices.explaining_full_memory():
        progress = trainer.run(workdir, untrained, keep, saves_last_step=not only_train)
    hosts.on_first(lambda: saver.finish(progress))
    is_pcl = (
        train_config.objective == ObjectiveKind.CLASSIFIER and train_config.data_task in PCL_TASKS
    )
    is_skewed = train_config.class_weights or train_config.focal_gamma or train_config.negatives
    if (is_pcl or is_skewed) and not only_train:
        hosts.on_first(lambda: _calibrate(workdir / RUN_MODEL, dataset, train_config))
    test = None
    if train_config.objective == ObjectiveKind.CLASSIFIER and len(dataset.test):
        test = _score_kept(trainer, workdir, progress, dataset.test, dtype)
        hosts.on_first(lambda: _record_answers(workdir, dataset, train_config))
    elif train_config.objective == ObjectiveKind.SURROGATE and len(dataset.test) and not only_train:
        drawn = sample(len(dataset.test), train_config.eval_posts, train_config.seed)
        test = _score_kept(trainer, workdir, progress, dataset.test.take(drawn), dtype)
    # Only now, so that it does not delay the first step.
    dev_before = None if only_train else trainer.score_dev(untrained())
    results = RunResults(progress.step, progress.kept_step, dev_before, progress.kept_dev, test)
    hosts.on_first(lambda: results.write(workdir))
    return results


def _rows_seen(train_config: TrainConfig, dataset: Dataset, trainer: Trainer) -> SeenRows:
    """Those whose label the run learns. Masking and the next token give a post no label."""
    if train_config.objective == ObjectiveKind.CLASSIFIER:
        chose_the_step = SeenRows(tuned=dataset.dev_hashes) if train_config.patience else SeenRows()
        return SeenRows(dataset.train_hashes) | chose_the_step
    if train_config.objective in WITHOUT_LABELS or not len(dataset.train_hashes):
        return SeenRows()
    sampler = trainer.sampler
    steps = min(trainer.steps, sampler.steps_per_epoch, _MAX_RECORDED // sampler.batch_size)
    posts = np.concatenate([sampler.batch(step) for step in range(steps)])
    return SeenRows(surrogate=dataset.train_hashes[posts])


def _calibrate(folder: PathLike, dataset: Dataset, train_config: TrainConfig) -> None:
    """Takes out of the probabilities what the loss put in. Only for PCL may a label change."""
    model, true = open_model(str(folder), unfinished=True), dataset.label_ids(dataset.dev)
    logits = Predictor(model, train_config.precision).all(dataset.dev)
    if train_config.data_task in PCL_TASKS:
        calibrate = calibrator(expected_f1=train_config.expected_f1)
        calibration = calibrate(logits, true, True, model.metadata.thresholds)
    else:
        calibration = with_same_labels(model.metadata.calibration, logits, true)
    update_metadata(
        folder, model.metadata.with_calibration(calibration), SeenRows(tuned=dataset.dev_hashes)
    )


def _record_answers(workdir: PathLike, dataset: Dataset, train_config: TrainConfig) -> None:
    predictor = Predictor(open_model(str(workdir), unfinished=True), train_config.precision)
    calibration, true = predictor.calibration, dataset.label_ids(dataset.test)
    predicted = calibration.predictions(calibration.probabilities(predictor.all(dataset.test)))
    ScoredRows.of_classes(
        dataset.test_hashes, dataset.test_groups, dataset.labels, true, predicted
    ).write(workdir)
    if train_config.data_task in PCL_TASKS:
        truth, chosen = (as_matrix(ids, len(dataset.labels)) for ids in (true, predicted))
        chosen[dataset.test_hashes == near_copy_hashes([""])] = False  # one paragraph has no text
        scores = task_scores(dataset.labels, truth, chosen, dataset.test_hashes)
        record_scores(workdir / RUN_MODEL, train_config.data_split, scores)
        for name in filter(scores.get, TASK_SCORES):
            log.info("%s: F1 %s", TASK_SCORES[name], with_interval(scores[name]))


def _score_kept(
    trainer: Trainer,
    workdir: PathLike,
    progress: EarlyStoppingState,
    posts: Posts,
    dtype: DTypeLike,
) -> Scores:
    """With several tasks, each is scored by the model that was kept for it."""

    @functools.cache
    def scored(folder: PathLike) -> Scores:
        return trainer.score(ModelFolder.open(str(folder), unfinished=True).load(dtype), posts)

    members = workdir / RUN_MODEL / MEMBERS
    by_task = {
        name: scored(members / str(task.kept_step))[name] for name, task in progress.tasks.items()
    }
    return by_task or scored(workdir)
