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
from ..flax_models.model import abstract_model
from ..input_pipeline.corpus.cache import open_corpus
from ..input_pipeline.files.locks import locked
from ..input_pipeline.files.model_names import MEMBERS, RUN_MODEL
from ..input_pipeline.files.places import Place, typed_path
from ..input_pipeline.labelled.encoding import Encoded, encode
from ..input_pipeline.labelled.examples import DEV, Labelled
from ..input_pipeline.labelled.giveaways import hide_giveaways
from ..input_pipeline.labelled.reader import Columns, read_splits
from ..input_pipeline.labelled.seen import SeenRows
from ..input_pipeline.labelled.splits import draw, hold_out, split_rows
from ..input_pipeline.posts import Dataset, Posts
from ..input_pipeline.tables.rows import Reading
from ..input_pipeline.tables.table import Table
from ..input_pipeline.tasks.catalogue import TASKS
from ..input_pipeline.tasks.pcl import PCL_TASKS, read_pcl
from ..input_pipeline.text.tokenizer import Tokenizer
from .classifier.calibration import with_same_labels
from .hardware import hosts
from .hardware.devices import Devices, keep_compilations
from .key_scopes import OWN_TABLE
from .loop import Loop
from .objectives.choice import make_objective
from .objectives.joint import Joint
from .objectives.pretraining import MaskedTokens
from .overlap import unseen_rows
from .predictor import Predictor
from .progress import Progress, Scores
from .recipe import Recipe
from .saved.ensemble import open_model, revise
from .saved.keeper import Keeper, labels_of
from .saved.model_folder import ModelFolder
from .saved.origin import open_origin
from .saved.workdir import Results, began_in_first_release, claim, holds_work, require_shared

log = logging.getLogger(__name__)

_TEXT_LENGTH, _PAIR_LENGTH = 60, 70  # tokens, as in the paper
_OF_THE_ORIGIN = ("init_from", "network", "network_width", "word_vectors", "clean")
_MOST_RECORDED = 10_000_000  # posts of a corpus, at eight bytes each


def run_stages(stages: Mapping[str, Mapping[str, Any]], workdir: Place) -> dict[str, Results]:
    """The last stage runs in `workdir`, and each earlier one in a subfolder with its name."""
    recipes = {name: Recipe.from_settings(settings) for name, settings in stages.items()}
    first, *later = recipes.values()
    for recipe in later:
        differing = (
            it for it in recipe.changed_keys() if recipe.settings()[it] != first.settings()[it]
        )
        refuse_unused(
            differing, dict.fromkeys(_OF_THE_ORIGIN, "the first stage"), "the config key {}".format
        )
    *earlier, last = recipes
    folders = {name: workdir / name for name in earlier} | {last: workdir}
    with hosts.together():
        # Every stage is checked now, so that a fault in the second does not wait days to be found.
        origin = open_origin(first)
        older = began_in_first_release(workdir)

        def dataset_of(recipe: Recipe) -> Dataset:
            return open_dataset(recipe, origin.config, origin.tokenizer, origin, older=older)

        datasets = {name: dataset_of(recipe) for name, recipe in recipes.items()}

    def claim_folders() -> None:
        held.enter_context(locked(workdir))
        for before, after in itertools.pairwise(folders.values()):
            if holds_work(after) and not Results.read(before):
                raise InputError(
                    f"{after} was trained from a model that {before} no longer holds; "
                    "restore that folder, or choose a new workdir"
                )
        weights = origin.fingerprint()
        for name in reversed(recipes):
            inputs = {"data": datasets[name].fingerprint, "weights": weights}
            claim(folders[name], recipes[name], inputs)

    keep_compilations()
    results = {}
    with contextlib.ExitStack() as held:
        hosts.on_first(claim_folders)
        with hosts.together():
            require_shared(workdir)
        for name, recipe in recipes.items():
            if finished := Results.read(folders[name]):
                log.info("%s is already finished", folders[name])
            elif recipe is not first and recipe.objective == HeadKind.CLASSIFIER:
                datasets[name] = dataset_of(recipe)  # less what the stages before it have seen
            results[name] = finished or run_stage(recipe, datasets[name], origin, folders[name])
            if name != last:
                origin = ModelFolder.open(str(folders[name]))
    return results


def open_dataset(
    recipe: Recipe,
    config: EncoderConfig,
    tokenizer: Tokenizer,
    origin: ModelFolder | None = None,
    *,
    older: bool = False,
) -> Dataset:
    """An `older` run, from the first release, keeps the rows and texts that it began with."""
    path, limit = typed_path(recipe.data_path), config.max_length
    if recipe.objective in (HeadKind.CLASSIFIER, HeadKind.NEXT_TOKEN):
        labelled = _read_labelled(recipe, path, older)
        train, dev, test = split_rows(labelled, apart=not older)
        if origin and not older and recipe.objective == HeadKind.CLASSIFIER:
            dev, test = unseen_rows(origin, labelled, dev, test)
        if labelled.tables and not (older or recipe.data_max_length):
            recipe = dataclasses.replace(recipe, data_max_length=limit)
        drawn = draw(train, recipe.data_fraction, recipe.seed)
        return encode_task(recipe, labelled, config, tokenizer).dataset(drawn, dev, test)
    dataset = open_corpus(path, recipe.data_corpus, tokenizer)
    if dataset.longest > limit:
        raise InputError(
            f"{path} has posts of up to {dataset.longest} tokens, and the model reads {limit}; "
            f"prepare it again with --max-length {limit}"
        )
    if recipe.objective != HeadKind.MASKED_TOKENS and len(dataset.labels) < 2:
        raise InputError(
            f"{dataset.name} in {path} has under two labels; "
            "add posts, or prepare with a lower --min-label-count"
        )
    return dataset


def encode_task(
    recipe: Recipe, labelled: Labelled, config: EncoderConfig, tokenizer: Tokenizer
) -> Encoded:
    usual = _TEXT_LENGTH if labelled.examples[0].pair is None else _PAIR_LENGTH
    return encode(labelled, tokenizer, min(recipe.data_max_length or usual, config.max_length))


def _read_labelled(recipe: Recipe, path: Place, older: bool) -> Labelled:
    if recipe.data_task in PCL_TASKS:
        return read_pcl(path, recipe.data_task, recipe.data_split)
    if recipe.data_task not in ("", OWN_TABLE):
        return TASKS[recipe.data_task].read(path)
    label = [recipe.data_label_column] if recipe.data_label_column else []
    columns = Columns(
        label, recipe.data_pair_column, recipe.data_split_column, blanks=recipe.data_blanks
    )
    table = Table.open(path, Reading(recipe.data_text_column))
    labelled = read_splits(table, {}, columns)
    if not (recipe.data_keep_cues or older):
        labelled = hide_giveaways(labelled)
    if labelled.hidden_cues:
        cues = " ".join(labelled.hidden_cues)
        log.warning("these give a label away, and are hidden (see data.keep_cues): %s", cues)
    return hold_out(labelled, [DEV], recipe.seed, near_copies=not older)


def run_stage(
    recipe: Recipe, dataset: Dataset, origin: ModelFolder, workdir: Place, *, brief: bool = False
) -> Results:
    """In a folder that the caller holds. If `brief`, the untrained model is not scored."""
    devices = Devices.of()
    dtype = devices.dtype(recipe.precision)
    objective = make_objective(recipe, dataset, origin.tokenizer)
    head, structure = objective.head, objective.structure
    labels = labels_of(head, dataset)
    untrained = functools.partial(
        origin.load_with_head, head, labels, dtype, recipe.seed, structure
    )
    shapes = abstract_model(origin.config, dtype, head, len(labels), structure)
    loop = Loop(recipe, dataset, shapes, objective, devices)
    log.info(
        "%s on %s: %s posts, %s steps of %s, in %s on %d × %s",
        *(recipe.objective, dataset.name, f"{loop.order.posts:,}", f"{loop.steps:,}"),
        *(f"{min(loop.order.batch_size, loop.order.posts):,}", dtype, devices.count, devices.kind),
    )
    if (objective.head, labels) != (origin.description.head, origin.description.labels):
        log.info("%s gets a new %s head", origin.name, objective.head)
    if not (len(dataset.dev) or brief):
        log.warning("too few posts to hold any out, so there will be no dev scores")

    stage = {
        "objective": recipe.objective,
        "cues": recipe.cues if isinstance(objective, MaskedTokens | Joint) else None,
        "posts": loop.order.posts,
        "batch_size": loop.order.batch_size,
        "learning_rate": recipe.learning_rate,
        "seed": recipe.seed,
    }
    keeper = Keeper(
        workdir / RUN_MODEL,
        origin,
        objective,
        dataset,
        stage,
        origin.seen | _rows_seen(recipe, dataset, loop),
    )
    with devices.explaining_full_memory():
        progress = loop.run(workdir, untrained, keeper.keep)
    hosts.on_first(lambda: keeper.finish(progress))
    if (recipe.class_weights or recipe.focal_gamma or recipe.negatives) and not brief:
        hosts.on_first(lambda: _calibrate(workdir / RUN_MODEL, dataset, recipe.precision))
    test = None
    if recipe.objective == HeadKind.CLASSIFIER and len(dataset.test):
        test = _score_kept(loop, workdir, progress, dataset.test, dtype)
    # Only now, so that it does not delay the first step.
    dev_before = None if brief else loop.score_dev(untrained())
    results = Results(progress.step, progress.kept_step, dev_before, progress.kept_dev, test)
    hosts.on_first(lambda: results.write(workdir))
    return results


def _rows_seen(recipe: Recipe, dataset: Dataset, loop: Loop) -> SeenRows:
    """Those whose label the run learns. Masking and the next token give a post no label."""
    if recipe.objective == HeadKind.CLASSIFIER:
        chose_the_step = SeenRows(tuned=dataset.dev_hashes) if recipe.patience else SeenRows()
        return SeenRows(dataset.train_hashes) | chose_the_step
    if recipe.objective in OF_TOKENS or not len(dataset.train_hashes):
        return SeenRows()
    order = loop.order
    steps = min(loop.steps, order.steps_per_epoch, _MOST_RECORDED // order.batch_size)
    posts = np.concatenate([order.batch(step) for step in range(steps)])
    return SeenRows(surrogate=dataset.train_hashes[posts])


def _calibrate(folder: Place, dataset: Dataset, precision: str) -> None:
    """Takes out of the probabilities what the loss put in, and changes no label."""
    model, labels = open_model(str(folder), unfinished=True), dataset.dev.labels.tolist()
    true = [dataset.label_sets[label] if dataset.label_sets else (label,) for label in labels]
    logits = Predictor(model, precision).all(dataset.dev)
    decision = with_same_labels(model.description.decision, logits, true)
    revise(folder, model.description.deciding(decision), SeenRows(tuned=dataset.dev_hashes))


def _score_kept(
    loop: Loop, workdir: Place, progress: Progress, posts: Posts, dtype: DTypeLike
) -> Scores:
    """With several tasks, each is scored by the model that was kept for it."""

    @functools.cache
    def scored(folder: Place) -> Scores:
        return loop.score(ModelFolder.open(str(folder), unfinished=True).load(dtype), posts)

    members = workdir / RUN_MODEL / MEMBERS
    by_task = {
        name: scored(members / str(it.kept_step))[name] for name, it in progress.tasks.items()
    }
    return by_task or scored(workdir)
