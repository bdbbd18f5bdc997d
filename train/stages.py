"""Runs a config: opens each stage's data and model, trains, and records what came of it."""

import contextlib
import dataclasses
import functools
import itertools
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from ..errors import InputError, refuse_unused
from ..flax_models.config import EncoderConfig
from ..flax_models.heads import OF_TOKENS, HeadKind
from ..input_pipeline.corpus.cache import open_corpus
from ..input_pipeline.labelled.encoding import EncodedData, encode
from ..input_pipeline.labelled.examples import DEV, LabelledData
from ..input_pipeline.labelled.giveaways import hide_giveaways
from ..input_pipeline.labelled.reader import Columns, read_splits
from ..input_pipeline.labelled.seen import SeenRows
from ..input_pipeline.labelled.splits import draw, hold_out, split_rows
from ..input_pipeline.posts import Dataset, Posts
from ..input_pipeline.storage.locks import locked
from ..input_pipeline.storage.model_files import MEMBERS, RUN_MODEL
from ..input_pipeline.storage.paths import PathLike, parse_path
from ..input_pipeline.tables.rows import ReadOptions
from ..input_pipeline.tables.table import Table
from ..input_pipeline.tasks.catalogue import TASKS
from ..input_pipeline.tasks.pcl import PCL_TASKS, read_pcl
from ..input_pipeline.text.tokenizer import Tokenizer
from .config import TrainConfig
from .evaluation.fitting import with_same_labels
from .hardware import hosts
from .hardware.devices import Devices, keep_compilations
from .inference.predictor import Predictor
from .key_scopes import OWN_TABLE, unused_keys
from .model_io.ensemble import open_model, revise
from .model_io.folder import ModelFolder
from .model_io.pretrained import PretrainedModel
from .model_io.seen_rows import unseen_rows
from .objectives.registry import make_objective
from .run.base_model import configured, open_base_model
from .run.best_model import BestModelSaver, labels_of
from .run.early_stopping import EarlyStoppingState, Scores
from .run.workdir import RunResults, began_in_first_release, claim, holds_work, require_shared
from .trainer import Trainer

log = logging.getLogger(__name__)

_TEXT_LENGTH, _PAIR_LENGTH = 60, 70  # tokens, as in the paper
_OF_THE_BASE_MODEL = ("init_from", "network", "network_width", "word_vectors", "clean")
_MAX_RECORDED = 10_000_000  # posts of a corpus, at eight bytes each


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
        older = began_in_first_release(workdir)
        base_model = open_base_model(first, older=older)

        def dataset_of(train_config: TrainConfig) -> Dataset:
            model = configured(train_config, base_model, older=older)
            return open_dataset(train_config, model.config, model.tokenizer, model, older=older)

        datasets = {name: dataset_of(train_config) for name, train_config in train_configs.items()}

    def claim_folders() -> None:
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
            claim(folders[name], train_configs[name], inputs)

    keep_compilations()
    results = {}
    with contextlib.ExitStack() as held:
        hosts.on_first(claim_folders)
        with hosts.together():
            require_shared(workdir)
        for name, train_config in train_configs.items():
            if finished := RunResults.read(folders[name]):
                log.info("%s is already finished", folders[name])
            elif train_config is not first and train_config.objective == HeadKind.CLASSIFIER:
                datasets[name] = dataset_of(
                    train_config
                )  # less what the stages before it have seen
            start = configured(train_config, base_model, older=older)
            results[name] = finished or run_stage(
                train_config, datasets[name], start, folders[name]
            )
            if name != last:
                base_model = ModelFolder.open(str(folders[name]))
    return results


def open_dataset(
    train_config: TrainConfig,
    config: EncoderConfig,
    tokenizer: Tokenizer,
    base_model: PretrainedModel | None = None,
    *,
    older: bool = False,
) -> Dataset:
    """An `older` run, from the first release, keeps the rows and texts that it began with."""
    path, limit = parse_path(train_config.data_path), config.max_length
    if train_config.objective in (HeadKind.CLASSIFIER, HeadKind.NEXT_TOKEN):
        labelled = _read_labelled(train_config, path, older)
        train, dev, test = split_rows(labelled, apart=not older)
        if base_model and not older and train_config.objective == HeadKind.CLASSIFIER:
            dev, test = unseen_rows(base_model, labelled, dev, test)
        if labelled.tables and not (older or train_config.data_max_length):
            whole = base_model.default_max_length if base_model else limit
            train_config = dataclasses.replace(train_config, data_max_length=whole)
        tokenizer = base_model.prompted_tokenizer if base_model else tokenizer
        drawn = draw(train, train_config.data_fraction, train_config.seed)
        return encode_task(train_config, labelled, config, tokenizer).dataset(drawn, dev, test)
    dataset = open_corpus(path, train_config.data_corpus, tokenizer)
    if dataset.longest > limit:
        raise InputError(
            f"{path} has posts of up to {dataset.longest} tokens, and the model reads {limit}; "
            f"prepare it again with --max-length {limit}"
        )
    if train_config.objective != HeadKind.MASKED_TOKENS and len(dataset.labels) < 2:
        raise InputError(
            f"{dataset.name} in {path} has under two labels; "
            "add posts, or prepare with a lower --min-label-count"
        )
    return dataset


def encode_task(
    train_config: TrainConfig, labelled: LabelledData, config: EncoderConfig, tokenizer: Tokenizer
) -> EncodedData:
    usual = _TEXT_LENGTH if labelled.examples[0].pair is None else _PAIR_LENGTH
    return encode(
        labelled, tokenizer, min(train_config.data_max_length or usual, config.max_length)
    )


def _read_labelled(train_config: TrainConfig, path: PathLike, older: bool) -> LabelledData:
    if train_config.data_task in PCL_TASKS:
        return read_pcl(path, train_config.data_task, train_config.data_split)
    if train_config.data_task not in ("", OWN_TABLE):
        return TASKS[train_config.data_task].read(path)
    label = [train_config.data_label_column] if train_config.data_label_column else []
    columns = Columns(
        label,
        train_config.data_pair_column,
        train_config.data_split_column,
        blanks=train_config.data_blanks,
    )
    table = Table.open(path, ReadOptions(train_config.data_text_column))
    labelled = read_splits(table, {}, columns)
    if not (train_config.data_keep_cues or older):
        labelled = hide_giveaways(labelled)
    if labelled.hidden_cues:
        cues = " ".join(labelled.hidden_cues)
        log.warning("these give a label away, and are hidden (see data.keep_cues): %s", cues)
    return hold_out(labelled, [DEV], train_config.seed, near_copies=not older)


def run_stage(
    train_config: TrainConfig,
    dataset: Dataset,
    base_model: PretrainedModel,
    workdir: PathLike,
    *,
    brief: bool = False,
) -> RunResults:
    """In a folder that the caller holds. If `brief`, the untrained model is not scored."""
    devices = Devices.of()
    dtype = devices.dtype(train_config.precision)
    objective = make_objective(train_config, dataset, base_model.tokenizer)
    head, structure = objective.head, objective.structure
    labels = labels_of(head, dataset)
    untrained = functools.partial(
        base_model.load_with_head, head, labels, dtype, train_config.seed, structure
    )
    shapes = base_model.abstract_model(head, labels, dtype, structure)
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
    if (objective.head, labels) != (base_model.metadata.head, base_model.metadata.labels):
        log.info("%s gets a new %s head", base_model.name, objective.head)
    if not (len(dataset.dev) or brief):
        log.warning("too few posts to hold any out, so there will be no dev scores")

    stage = {
        "objective": train_config.objective,
        "cues": None if "cues" in unused_keys(train_config.settings()) else train_config.cues,
        "posts": trainer.sampler.posts,
        "batch_size": trainer.sampler.batch_size,
        "learning_rate": train_config.learning_rate,
        "seed": train_config.seed,
    }
    saver = BestModelSaver(
        workdir / RUN_MODEL,
        base_model,
        objective,
        dataset,
        stage,
        base_model.seen | _rows_seen(train_config, dataset, trainer),
    )
    with devices.explaining_full_memory():
        progress = trainer.run(workdir, untrained, saver.keep)
    hosts.on_first(lambda: saver.finish(progress))
    if (
        train_config.class_weights or train_config.focal_gamma or train_config.negatives
    ) and not brief:
        hosts.on_first(lambda: _calibrate(workdir / RUN_MODEL, dataset, train_config.precision))
    test = None
    if train_config.objective == HeadKind.CLASSIFIER and len(dataset.test):
        test = _score_kept(trainer, workdir, progress, dataset.test, dtype)
    # Only now, so that it does not delay the first step.
    dev_before = None if brief else trainer.score_dev(untrained())
    results = RunResults(progress.step, progress.kept_step, dev_before, progress.kept_dev, test)
    hosts.on_first(lambda: results.write(workdir))
    return results


def _rows_seen(train_config: TrainConfig, dataset: Dataset, trainer: Trainer) -> SeenRows:
    """Those whose label the run learns. Masking and the next token give a post no label."""
    if train_config.objective == HeadKind.CLASSIFIER:
        chose_the_step = SeenRows(tuned=dataset.dev_hashes) if train_config.patience else SeenRows()
        return SeenRows(dataset.train_hashes) | chose_the_step
    if train_config.objective in OF_TOKENS or not len(dataset.train_hashes):
        return SeenRows()
    sampler = trainer.sampler
    steps = min(trainer.steps, sampler.steps_per_epoch, _MAX_RECORDED // sampler.batch_size)
    posts = np.concatenate([sampler.batch(step) for step in range(steps)])
    return SeenRows(surrogate=dataset.train_hashes[posts])


def _calibrate(folder: PathLike, dataset: Dataset, precision: str) -> None:
    """Takes out of the probabilities what the loss put in, and changes no label."""
    model, labels = open_model(str(folder), unfinished=True), dataset.dev.labels.tolist()
    true = [dataset.label_sets[label] if dataset.label_sets else (label,) for label in labels]
    logits = Predictor(model, precision).all(dataset.dev)
    calibration = with_same_labels(model.metadata.calibration, logits, true)
    revise(folder, model.metadata.with_calibration(calibration), SeenRows(tuned=dataset.dev_hashes))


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
