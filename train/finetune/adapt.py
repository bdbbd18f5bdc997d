"""Learns from the cues in a user's own unlabelled posts, once on each machine."""

import dataclasses
import logging
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np

from ...configs.loader import load_settings
from ...configs.options import FinetuneOptions
from ...flax_models.config import EncoderConfig
from ...input_pipeline.corpus.sets import MAX_CLOSING
from ...input_pipeline.labelled.examples import LabelledData
from ...input_pipeline.posts import NO_LABEL, Dataset
from ...input_pipeline.storage.manifests import fingerprint_of
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.outputs import replacing
from ...input_pipeline.storage.paths import PathLike, cache_folder, link_or_copy, remove
from ..config import TrainConfig
from ..flops import FLOPS_PER_MINUTE, flops_per_post, training_passes
from ..hardware.devices import cpu_has_bfloat16
from ..model_io.folder import ModelFolder
from ..model_io.pretrained import PretrainedModel
from ..model_io.run_manifest import RESULTS, RUN_MANIFEST
from ..run.base_model import configured
from ..run.workdir import RunResults, check_resume, drop_checkpoints
from ..stages import run_stage
from .cue_selection import CueSelection
from .unlabelled import UnlabelledPosts

log = logging.getLogger(__name__)

_MAX_EPOCHS, _MAX_POSTS = 3, 2_000_000
_USUAL_TOKENS, _MAX_TOKENS = 24, 64  # of a chosen post, with its prompt
_MASKING = {"batch_size": 64, "learning_rate": 1e-4, "checkpoint_every": 100}


def select_posts(
    posts: UnlabelledPosts, labelled: LabelledData, config: EncoderConfig, options: FinetuneOptions
) -> CueSelection:
    """As many as the minutes allow. Unless those are given, no more than the config asks for."""
    settings = load_settings("adapt", {})
    affordable = options.minutes_to_adapt * FLOPS_PER_MINUTE / _flops_each(settings, config)
    enough = _MAX_POSTS if options.adapt_minutes else settings["data.limit"]
    return CueSelection.beside(labelled, posts, int(np.clip(affordable, 2, enough)))


@dataclasses.dataclass(frozen=True)
class Adaptation:
    selection: CueSelection
    base_model: ModelFolder
    train_config: TrainConfig
    workdir: Path  # in the cache

    @classmethod
    def of(cls, selection: CueSelection, model: PretrainedModel, precision: str) -> Self:
        """Its seed is fixed, so that runs with any seed share the adapted model."""
        mode, summary = model.metadata.pooling.mode, selection.summary
        base_model = ModelFolder.open(model.name).with_pooling(mode)  # `clean` deletes the cues
        surrogate = load_settings("adapt", {"pooling": mode})
        if mode != "mask":  # only an encoder that fills the blank knew more than the cues teach
            surrogate["weight_averaging"] = 0.0
        settings = surrogate if summary.learned else load_settings("pm:naive", _MASKING)
        cost = _flops_each(settings, model.config) / _flops_each(surrogate, model.config)
        posts = min(selection.size / cost, _MAX_EPOCHS * len(summary.hashes))
        settings |= {
            "data.path": selection.fingerprint,
            "data.limit": None,
            "steps": max(1, round(posts / settings["batch_size"])),
            "precision": "bfloat16" if precision == "auto" and cpu_has_bfloat16() else precision,
        }
        key = fingerprint_of([base_model.fingerprint(), base_model.tokenizer.fingerprint, settings])
        train_config = TrainConfig.from_settings(settings | {"init_from": model.name})
        return cls(selection, base_model, train_config, cache_folder("adapted") / key)

    @property
    def flops_left(self) -> float:
        settings = self.train_config.settings()
        posts = 0 if RunResults.read(self.workdir) else settings["steps"] * settings["batch_size"]
        return posts * _flops_each(settings, self.base_model.config)

    def run(self, folder: PathLike) -> ModelFolder:
        """The run keeps the model too, in a subfolder, as the cache may be emptied."""
        kept = folder / ("adapt" if self.selection.summary.learned else "pm")
        if not RunResults.read(kept):
            with _one_at_a_time(self.workdir):
                if not RunResults.read(self.workdir):
                    self._train()
                drop_checkpoints(self.workdir)
                remove(kept)
                with replacing(kept) as copy:
                    for name in (RUN_MODEL, "metrics.jsonl", RUN_MANIFEST, RESULTS):
                        link_or_copy(self.workdir / name, copy / name)
        log.info("the adapted model, which --init and `export` take, is in %s", kept)
        return ModelFolder.open(str(kept)).with_pooling(self.base_model.metadata.pooling.mode)

    def _train(self) -> None:
        model = configured(self.train_config, self.base_model)
        dataset = self._dataset(model)
        check_resume(self.workdir, self.train_config, {"data": dataset.fingerprint})
        log.info("the model now learns to guess the hashtags and emoji; its loss should fall")
        run_stage(self.train_config, dataset, model, self.workdir, only_train=True)

    def _dataset(self, model: PretrainedModel) -> Dataset:
        chosen, summary = self.selection.chosen, self.selection.summary
        numbers = {label: number for number, label in enumerate(summary.learned)}
        tokenizer = model.prompted_tokenizer if numbers else model.tokenizer
        length = min(_MAX_TOKENS, model.config.max_length)
        posts, _ = tokenizer.encode([post.text for post in chosen], length)
        if numbers:
            labels = np.full((len(chosen), MAX_CLOSING), NO_LABEL, np.int32)
            for row, post in zip(labels, chosen, strict=True):
                row[: len(post.cues)] = [numbers[cue] for cue in post.cues]
            posts = dataclasses.replace(posts, labels=labels)
        no_posts = posts.take(np.arange(0))
        return Dataset(
            "posts that end in a cue" if numbers else "unlabelled posts",
            *(posts, no_posts, no_posts),
            labels=tuple(numbers),
            max_length=length,
            longest=int(posts.lengths.max()),
            fingerprint=self.selection.fingerprint,
            train_hashes=np.array(summary.hashes, np.int64),
        )


def _one_at_a_time(workdir: Path) -> filelock.BaseFileLock:
    """A second run waits for the first, and then takes its model."""
    workdir.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(workdir.with_suffix(".lock"))


def _flops_each(settings: dict[str, Any], config: EncoderConfig) -> float:
    labels = int(settings["objective"] == "surrogate")  # they cost next to nothing
    forward = flops_per_post(config, np.array([_USUAL_TOKENS]), labels)
    return training_passes(config, settings["tuned_layers"]) * forward
