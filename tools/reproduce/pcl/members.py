"""Trains each model that a system needs, once, and keeps its logits beside it."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ....configs.loader import load_settings
from ....errors import InputError
from ....input_pipeline.labelled.examples import AUGMENTED, TRAIN, Example, LabelledData
from ....input_pipeline.labelled.splits import split_rows
from ....input_pipeline.storage.locks import locked
from ....input_pipeline.storage.manifests import fingerprint_of, read_json
from ....input_pipeline.storage.outputs import write_json, write_text
from ....input_pipeline.storage.paths import PathLike, parse_path, remove
from ....input_pipeline.tasks.pcl import PCL, read_pcl
from ....input_pipeline.text.word_vectors import WordVectors
from ....train.config import TrainConfig
from ....train.datasets import encode_task
from ....train.inference.predictor import Predictor
from ....train.key_scopes import unused_keys
from ....train.model_io.ensemble import open_model
from ....train.model_io.folder import ModelFolder
from ....train.model_io.seen_rows import seen_rows
from ....train.run.workdir import (
    FREE_TO_CHANGE,
    RunResults,
    check_resume,
    drop_checkpoints,
    other_release,
    recorded_settings,
    refuse_other_release,
)
from ....train.stages import run_stage
from ....train.workflows.augment.methods import Augmentation
from ..manifest import ExperimentManifest
from .comparisons.vectors import Vectors
from .init_models import InitModels
from .systems import ENCODERS, MINILM, ROBERTA, Member

_SET_BY_FLAGS = (
    *("init_from", "seed", "objective", "word_vectors"),
    *("data.path", "data.task", "data.split"),
)
_NEVER = 2**31 - 1
_AUGMENTED = "made_up.json"


@dataclasses.dataclass(frozen=True, eq=False)
class Members:
    data: PathLike
    folder: PathLike
    split: str
    init: str | None  # in place of every encoder
    overrides: Mapping[str, Any]  # of every classifier's config
    vectors: Vectors
    word_vectors: str = ""
    translators: Sequence[str] | None = None
    prompts: Sequence[str] | None = None

    def train_config(self, member: Member) -> TrainConfig:
        """Without the flags and keys that are meant for other members."""
        settings = self._settings(member)
        meant_for_others = unused_keys(settings).keys() & {"init_from", *self.overrides}
        return TrainConfig.from_settings(
            settings | {key: TrainConfig.defaults()[key] for key in meant_for_others}
        )

    def unused_keys(self, members: Sequence[Member]) -> dict[str, str]:
        """The keys that have no effect on any of them."""
        first, *others = (unused_keys(self._settings(member)) for member in members)
        return {key: use for key, use in first.items() if all(key in unused for unused in others)}

    def _settings(self, member: Member) -> dict[str, Any]:
        for key in self.overrides.keys() & _SET_BY_FLAGS:
            raise InputError(f"here {key} is not a key to set; leave out --config.{key}")
        keys = {"init_from": self.init or ENCODERS[member.encoder], "seed": member.seed}
        keys |= {"data.path": str(self.data), "data.split": self.split}
        if "steps" in self.overrides:  # the last model is scored, as in the benchmark
            keys |= {"patience": None, "eval_every": _NEVER}
        settings = load_settings(f"pcl:{member.variant}", {**keys, **self.overrides})
        if settings["network"] and member.encoder != MINILM:
            settings["word_vectors"] = self.word_vectors
        settings = TrainConfig.defaults() | settings
        if other_release(folder := self.place(member)):  # it serves as that release trained it
            stored = TrainConfig.defaults() | recorded_settings(folder)
            given = {*FREE_TO_CHANGE, *keys, *self.overrides, "word_vectors"}
            settings |= {key: stored[key] for key in settings.keys() & stored.keys() - given}
        return settings

    def manifest(self) -> ExperimentManifest:
        """What all the systems in one folder share. This also checks the data and the flags."""
        self.train_config(Member("a"))
        settings = self._settings(Member("a"))
        keys = {key: settings[key] for key in self.overrides if key not in FREE_TO_CHANGE}
        keys["the paragraphs' fingerprint"] = _fingerprint(self.labelled(PCL).examples)
        self.vectors.check()
        self._word_vectors  # noqa: B018  (a broken file is refused before anything is written)
        weights = self.init and f"the weights {ModelFolder.open(self.init).fingerprint()}"
        flags = {"--split": self.split} | ({"--init": weights} if weights else {})
        return ExperimentManifest("pcl", False, keys | flags)

    @functools.cache  # noqa: B019  (there is one, for the whole command)
    def labelled(self, task: str, **how: bool) -> LabelledData:
        return read_pcl(self.data, task, self.split, **how)

    def labelled_for(self, train_config: TrainConfig) -> LabelledData:
        return self.labelled(
            train_config.data_task,
            graded=train_config.data_graded,
            positives_only=train_config.data_positives_only,
        )

    def place(self, member: Member) -> PathLike:
        return self.folder / self.vectors.in_name(member.name)

    def source(self, member: Member) -> str:
        """The weights or vectors that it starts from."""
        train_config = self.train_config(member)
        weights = train_config.word_vectors or train_config.init_from
        return self.vectors.source if member.encoder == MINILM else weights

    def require(self, member: Member) -> None:
        """Finds out, before anything is trained, whether all that it starts from can be had."""
        if not RunResults.read(self.place(member)):
            self._init_models.require(member.encoder, self.train_config(member))
            if member.augmentation:
                self._augmentation(member).copies([], 1, seed=0)

    def train(self, member: Member) -> None:
        train_config, folder = self.train_config(member), self.place(member)
        labelled = self.labelled_for(train_config)
        inputs = {"data": _fingerprint(labelled.examples), "made up by": self._maker(member)}
        if member.encoder == MINILM:
            inputs["vectors"] = self.vectors.fingerprint
        elif train_config.network:
            inputs["vectors"] = self._word_vectors
        with locked(folder):
            if not (is_finished := RunResults.read(folder)):
                refuse_other_release(folder)
            check_resume(folder, train_config, inputs)
            if not is_finished:
                base_model = self._init_models.base_model(member.encoder, train_config)
                if member.augmentation:
                    labelled = self._with_copies(labelled, member)
                encoded = encode_task(
                    train_config, labelled, base_model.config, base_model.prompted_tokenizer
                )
                train, dev, test = split_rows(labelled)
                if seen := seen_rows(base_model, labelled).learned(labelled)[dev + test].sum():
                    raise InputError(
                        f"{base_model.name} has learned {seen:,} of the paragraphs that are "
                        "held out here; give another --init"
                    )
                dataset = encoded.dataset(train, dev if train_config.patience else (), ())
                run_stage(train_config, dataset, base_model, folder, only_train=True)
            drop_checkpoints(folder)
            remove(folder / _AUGMENTED)  # its paragraphs may not be passed on

    def logits(self, member: Member, rows: Sequence[Example]) -> Float[np.ndarray, "rows labels"]:
        def predicted() -> np.ndarray:
            model = open_model(str(self.place(member)))
            return Predictor(model, self.train_config(member).precision).on_examples(rows)

        return kept_logits(self.place(member), rows, predicted)

    @functools.cached_property
    def _init_models(self) -> InitModels:
        return InitModels(self.data, self.folder, self.vectors)

    @functools.cached_property
    def _word_vectors(self) -> str:
        if not self.word_vectors:
            return "the encoder's"
        words = WordVectors.read(parse_path(self.word_vectors))
        return hashlib.sha256(words.vectors.tobytes()).hexdigest()

    def _augmentation(self, member: Member) -> Augmentation:
        init = self.init or ENCODERS[ROBERTA]
        return Augmentation(
            member.augmentation, init, translators=self.translators, prompts=self.prompts
        )

    def _maker(self, member: Member) -> str:
        translating = member.augmentation == "back-translation"
        return repr((self.translators, self.prompts)) if translating else member.augmentation

    def _with_copies(self, labelled: LabelledData, member: Member) -> LabelledData:
        """Adds a copy of each patronizing training paragraph, and keeps them for resuming."""
        originals = [
            example for example in labelled.examples if example.split == TRAIN and example.labels
        ]
        path = self.place(member) / _AUGMENTED
        if not path.exists():
            texts = [example.text for example in originals]
            write_json(path, {"copies": self._augmentation(member).copies(texts, 1, member.seed)})
        made = [
            original._replace(text=copy, split=AUGMENTED, made_from=original.text)
            for original, copies in zip(originals, read_json(path)["copies"], strict=True)
            for copy in copies
        ]
        return dataclasses.replace(labelled, examples=[*labelled.examples, *made])


def kept_logits(
    folder: PathLike, rows: Sequence[Example], compute: Callable[[], np.ndarray]
) -> Float[np.ndarray, "rows labels"]:
    path = folder / f"logits-{_fingerprint(rows)}.json"
    if not path.exists():
        write_text(path, json.dumps({"logits": compute().tolist()}))
    return np.array(read_json(path)["logits"])


def _fingerprint(rows: Sequence[Example]) -> str:
    return fingerprint_of([(row.text, row.labels, row.split) for row in rows])
