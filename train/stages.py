"""Runs a config: opens each stage's data and model, trains, and records what came of it."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Mapping
from typing import Any

from jax.typing import DTypeLike

from ..errors import InputError
from ..flax_models.config import EncoderConfig
from ..flax_models.heads import HeadKind
from ..flax_models.model import abstract_model
from ..input_pipeline.corpus.cache import open_corpus
from ..input_pipeline.files.locks import locked
from ..input_pipeline.files.model_names import MEMBERS, RUN_MODEL
from ..input_pipeline.files.places import Place, typed_path
from ..input_pipeline.labelled.encoding import Encoded, encode
from ..input_pipeline.labelled.examples import DEV, TEST, TRAIN, Labelled
from ..input_pipeline.labelled.reader import Columns, read_labelled
from ..input_pipeline.labelled.splits import draw, hold_out
from ..input_pipeline.posts import Dataset, Posts
from ..input_pipeline.tables.rows import Reading
from ..input_pipeline.tables.table import Table
from ..input_pipeline.tasks.catalogue import TASKS
from ..input_pipeline.tasks.pcl import PCL_TASKS, read_pcl
from ..input_pipeline.text.tokenizer import Tokenizer
from .hardware import hosts
from .hardware.devices import Devices, keep_compilations
from .loop import Loop
from .objectives.choice import make_objective
from .objectives.joint import Joint
from .objectives.pretraining import MaskedTokens
from .progress import Progress, Scores
from .recipe import OWN_TABLE, Recipe
from .saved.keeper import Keeper, labels_of
from .saved.model_folder import ModelFolder
from .saved.origin import open_origin
from .saved.workdir import Results, claim, holds_work, require_shared

log = logging.getLogger(__name__)

_TEXT_LENGTH, _PAIR_LENGTH = 60, 70  # tokens, as in the paper


def run_stages(stages: Mapping[str, Mapping[str, Any]], workdir: Place) -> dict[str, Results]:
    """The last stage runs in `workdir`, and each earlier one in a subfolder with its name."""
    recipes = {name: Recipe.from_settings(settings) for name, settings in stages.items()}
    first, *_ = recipes.values()
    *earlier, last = recipes
    folders = {name: workdir / name for name in earlier} | {last: workdir}
    with hosts.together():
        # Every stage is checked now, so that a fault in the second does not wait days to be found.
        origin = open_origin(first)
        datasets = {
            name: open_dataset(recipe, origin.config, origin.tokenizer)
            for name, recipe in recipes.items()
        }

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
            results[name] = finished or run_stage(recipe, datasets[name], origin, folders[name])
            if name != last:
                origin = ModelFolder.open(str(folders[name]))
    return results


def open_dataset(recipe: Recipe, config: EncoderConfig, tokenizer: Tokenizer) -> Dataset:
    path, limit = typed_path(recipe.data_path), config.max_length
    if recipe.objective in (HeadKind.CLASSIFIER, HeadKind.NEXT_TOKEN):
        labelled = _read_labelled(recipe, path)
        train, dev, test = map(labelled.rows_in, (TRAIN, DEV, TEST))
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


def _read_labelled(recipe: Recipe, path: Place) -> Labelled:
    if recipe.data_task in PCL_TASKS:
        return read_pcl(path, recipe.data_task, recipe.data_split)
    if recipe.data_task not in ("", OWN_TABLE):
        return TASKS[recipe.data_task].read(path)
    label = [recipe.data_label_column] if recipe.data_label_column else []
    columns = Columns(label, recipe.data_pair_column, recipe.data_split_column)
    table = Table.open(path, Reading(recipe.data_text_column))
    return hold_out(read_labelled(table, columns), [DEV], recipe.seed)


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
    keeper = Keeper(workdir / RUN_MODEL, origin, objective, dataset, stage)
    with devices.explaining_full_memory():
        progress = loop.run(workdir, untrained, keeper.keep)
    hosts.on_first(lambda: keeper.finish(progress))
    test = None
    if recipe.objective == HeadKind.CLASSIFIER and len(dataset.test):
        test = _score_kept(loop, workdir, progress, dataset.test, dtype)
    # Only now, so that it does not delay the first step.
    dev_before = None if brief else loop.score_dev(untrained())
    results = Results(progress.step, progress.kept_step, dev_before, progress.kept_dev, test)
    hosts.on_first(lambda: results.write(workdir))
    return results


def _score_kept(
    loop: Loop, workdir: Place, progress: Progress, posts: Posts, dtype: DTypeLike
) -> Scores:
    """With several tasks, each is scored by the model that was kept for it."""

    @functools.cache
    def scored(folder: Place) -> Scores:
        return loop.score(ModelFolder.open(str(folder)).load(dtype), posts)

    members = workdir / RUN_MODEL / MEMBERS
    by_task = {
        name: scored(members / str(it.kept_step))[name] for name, it in progress.tasks.items()
    }
    return by_task or scored(workdir)
