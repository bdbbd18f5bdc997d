"""Opens the data that a config names: a corpus, a published task or a user's table."""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..configs.options import TABLE_KEYS, TableOptions
from ..errors import InputError, as_flag, concerning
from ..flax_models.config import EncoderConfig
from ..input_pipeline.corpus.cache import open_corpus
from ..input_pipeline.labelled.columns import Columns
from ..input_pipeline.labelled.encoding import EncodedData, encode
from ..input_pipeline.labelled.examples import DEV, LabelledData
from ..input_pipeline.labelled.giveaways import hide_giveaways
from ..input_pipeline.labelled.reader import read_splits
from ..input_pipeline.labelled.splits import draw, hold_out, split_rows
from ..input_pipeline.posts import Dataset, Posts
from ..input_pipeline.sampler import sample
from ..input_pipeline.storage.paths import PathLike, parse_path
from ..input_pipeline.tables.rows import ReadOptions
from ..input_pipeline.tables.table import Table
from ..input_pipeline.tasks.catalogue import TASKS
from ..input_pipeline.tasks.pcl import PCL_TASKS, read_pcl
from ..input_pipeline.text.normalize import FIRST_CLEANING
from ..input_pipeline.text.tokenizer import Tokenizer
from .config import TrainConfig
from .key_scopes import OWN_TABLE
from .model_io.pretrained import PretrainedModel
from .model_io.seen_rows import unseen_rows
from .objectives.kinds import ON_TASKS, ObjectiveKind

log = logging.getLogger(__name__)

_TEXT_LENGTH, _PAIR_LENGTH = 60, 70  # tokens, as in the paper
_LEAST_SELECTED = 0.1  # of a corpus
MAX_PROMPTED = 5_000_000  # posts


def open_dataset(
    train_config: TrainConfig,
    config: EncoderConfig,
    tokenizer: Tokenizer,
    base_model: PretrainedModel | None = None,
    *,
    from_first_release: bool = False,
) -> Dataset:
    """A run from the first release keeps the rows and texts that it began with."""
    path, limit = parse_path(train_config.data_path), config.max_length
    if train_config.objective in ON_TASKS:
        labelled = _read_labelled(train_config, path, from_first_release)
        train, dev, test = split_rows(labelled, apart=not from_first_release)
        if (
            base_model
            and not from_first_release
            and train_config.objective == ObjectiveKind.CLASSIFIER
        ):
            dev, test = unseen_rows(base_model, labelled, dev, test)
        if labelled.tables and not (from_first_release or train_config.data_max_length):
            whole = base_model.max_length() if base_model else limit
            train_config = dataclasses.replace(train_config, data_max_length=whole)
        tokenizer = base_model.prompted_tokenizer if base_model else tokenizer
        drawn = draw(train, train_config.data_fraction, train_config.seed)
        return encode_task(train_config, labelled, config, tokenizer).dataset(drawn, dev, test)
    dataset = open_corpus(path, train_config.data_corpus, tokenizer)
    if train_config.data_max_tokens or not train_config.data_inner_cues:
        dataset = _selected(dataset, train_config)
    if base_model and base_model.metadata.pooling.mode == "mask":
        dataset = _prompted(dataset, train_config, base_model)
    if dataset.longest > limit:
        raise InputError(
            f"{path} has posts of up to {dataset.longest} tokens, and the model reads {limit}; "
            f"prepare it again with --max-length {limit}"
        )
    if train_config.objective != ObjectiveKind.MASKED_TOKENS and len(dataset.labels) < 2:
        raise InputError(
            f"{dataset.name} in {path} has under two labels; "
            "add posts, or prepare with a lower --min-label-count"
        )
    return dataset


def _selected(dataset: Dataset, train_config: TrainConfig) -> Dataset:
    """A rule that would leave too little to learn from is not applied."""
    longest = min(train_config.data_max_tokens or dataset.longest, dataset.longest)

    def rows(posts: Posts) -> np.ndarray:
        cues_allowed = train_config.data_inner_cues | (posts.longest_cues == 0)
        return np.flatnonzero((posts.lengths <= longest) & cues_allowed)

    train, dev, test = map(rows, (dataset.train, dataset.dev, dataset.test))
    if len(train) < _LEAST_SELECTED * len(dataset.train):
        log.warning("few posts are short and free of other cues, so the others are used too")
        return dataset
    return dataclasses.replace(dataset.take(train, dev, test), longest=longest)


def _prompted(dataset: Dataset, train_config: TrainConfig, model: PretrainedModel) -> Dataset:
    """A corpus is stored without a prompt, so the posts that a run reads are copied with it."""
    limit = train_config.data_limit
    if min(limit or math.inf, len(dataset.train)) > MAX_PROMPTED:
        raise InputError(
            f"mask pooling keeps its posts in memory; set data.limit to {MAX_PROMPTED:,} or less"
        )
    splits = dataset.train, dataset.dev, dataset.test
    dataset = dataset.take(*(sample(len(posts), limit, train_config.seed) for posts in splits))
    prompt, tokenizer = model.metadata.pooling.prompt, model.tokenizer
    train, dev, test = (
        prompt.inserted(posts, tokenizer) for posts in (dataset.train, dataset.dev, dataset.test)
    )
    longest = dataset.longest + len(prompt.ids(tokenizer))
    return dataclasses.replace(dataset, train=train, dev=dev, test=test, longest=longest)


def encode_task(
    train_config: TrainConfig, labelled: LabelledData, config: EncoderConfig, tokenizer: Tokenizer
) -> EncodedData:
    usual = _TEXT_LENGTH if labelled.examples[0].pair is None else _PAIR_LENGTH
    return encode(
        labelled, tokenizer, min(train_config.data_max_length or usual, config.max_length)
    )


def _read_labelled(
    train_config: TrainConfig, path: PathLike, from_first_release: bool
) -> LabelledData:
    if train_config.data_task in PCL_TASKS:
        return read_pcl(
            path,
            train_config.data_task,
            train_config.data_split,
            graded=train_config.data_graded,
            positives_only=train_config.data_positives_only,
        )
    if train_config.data_task not in ("", OWN_TABLE):
        return TASKS[train_config.data_task].read(path)
    labelled = labelled_table(
        path, train_config.table, train_config.data_reader, from_first_release=from_first_release
    )
    return hold_out(labelled, [DEV], train_config.seed, near_copies=not from_first_release)


def _rows_from(reader: Callable[[PathLike], Any], path: PathLike) -> list[dict[str, Any]]:
    answer = reader(path)
    rows = list(answer) if isinstance(answer, Iterable) else []
    if not rows or not all(isinstance(row, dict) for row in rows):
        with concerning("data.reader"):
            found = "rows that are not dicts" if rows else "no rows"
            raise InputError(
                f"data.reader gave {found} for {path}; give a dict for each post, with its text "
                "and label"
            )
    return rows


def labelled_table(
    path: PathLike,
    options: TableOptions,
    reader: Callable[[PathLike], Any] | None = None,
    *,
    from_first_release: bool = False,
) -> LabelledData:
    rows = reader and _rows_from(reader, path)
    try:
        table = (
            Table.of(rows, options.text_column)
            if rows
            else Table.open(path, ReadOptions(options.text_column))
        )
        labelled = read_splits(table, {}, Columns.named_in(vars(options), finds_coders=False))
    except InputError as error:  # its advice names the flags of `finetune`
        message = str(error)
        for name, key in TABLE_KEYS.items():
            message = message.replace(as_flag(name), f"--config.{key}")
        raise InputError(message) from error
    if from_first_release:
        labelled = labelled.cleaned_as(FIRST_CLEANING)
    elif not options.keep_cues:
        labelled = hide_giveaways(labelled)
    if labelled.hidden_cues:
        cues = " ".join(labelled.hidden_cues)
        log.warning("these give a label away, and are hidden (see data.keep_cues): %s", cues)
    return labelled
