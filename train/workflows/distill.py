"""Trains a small student on a model's answers for unlabelled posts."""

import dataclasses
import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...configs.options import MULTILINGUAL_STUDENT, STUDENT_MODEL
from ...errors import InputError
from ...input_pipeline.labelled.examples import Example, LabelledData
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.labelled.teacher_labels import TeacherLabels
from ...input_pipeline.storage.locks import locked
from ...input_pipeline.storage.manifests import fingerprint_of, read_json
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.outputs import replacing, write_json
from ...input_pipeline.storage.paths import PathLike, local_file, short_name
from ...input_pipeline.text.chunks import Chunk
from ...input_pipeline.text.language import is_english
from ...input_pipeline.text.normalize import normalize
from ..finetune.candidate import table_config
from ..flops import FLOPS_PER_MINUTE, flops_per_post
from ..inference.arithmetic import Trial
from ..inference.predictor import Predictor
from ..learners.teacher import learn_from
from ..model_io.emoji_tokens import WithEmoji
from ..model_io.ensemble import open_model, update_metadata
from ..model_io.folder import ModelFolder
from ..model_io.run_manifest import SCORES, TEACHER_ANSWERS, RunManifest
from ..run.base_model import configured
from ..run.workdir import check_resume, holds_work, other_release
from ..targets.registry import target_of_model
from ..targets.target import Outputs
from .distill_budget import (
    BATCH_SIZE,
    LEAST_POSTS,
    TIMED_POSTS,
    DistillingCost,
    learned_posts,
    usual_epochs,
)

log = logging.getLogger(__name__)

_LEARNING_RATE, _ENOUGH_POSTS = 2e-4, 2000
_STUDENT_LAYERS = 4  # of the default one's six. They agree with a teacher nearly as often.


def distill(
    teacher: Predictor,
    texts: Sequence[str],
    out: PathLike,
    *,
    init: str | None,
    epochs: int | None,
    learning_rate: float | None,
    minutes: int | None,
    seed: int,
) -> dict[str, Any]:
    """`texts` are raw, distinct and in a random order. A tenth of those used is never learned."""
    metadata = teacher.folder.metadata
    if metadata.paired:
        raise InputError(f"{teacher.folder.name} reads pairs; distill a model of single texts")
    if len(texts) < LEAST_POSTS:
        raise InputError(
            f"there are {len(texts)} different posts, and a student needs thousands; give more"
        )
    is_older = _began_in_second_release(out)  # it goes on as it began
    trial, cleaned = Trial(teacher, Chunk(texts)), [normalize(text) for text in texts]
    name = init or (STUDENT_MODEL if is_english(cleaned) else MULTILINGUAL_STUDENT)
    start, is_cut = ModelFolder.open(name), not (init or is_older) and name == STUDENT_MODEL
    if is_cut:
        config = dataclasses.replace(start.config, num_hidden_layers=_STUDENT_LAYERS)
        start = dataclasses.replace(start, config=config)
    if minutes and not is_older:
        texts = texts[: _affordable(trial, start, cleaned, epochs, minutes)]
    learned = learned_posts(len(texts))
    examples = [Example.from_raw(text, (), None) for text in texts[:learned]]
    train_config = table_config(
        {"init_from": name, "data.path": "posts", "seed": seed, "patience": None}
        | {"epochs": epochs or usual_epochs(len(texts)), "batch_size": BATCH_SIZE}
        | {"learning_rate": learning_rate or _LEARNING_RATE, "log_every": 50}
        | ({} if is_older else {"dropout": 0.0})  # soft targets leave it nothing to do
    )
    student = configured(train_config, WithEmoji.of(start, cleaned[:learned]))
    fingerprints = {
        "posts": fingerprint_of(texts),
        "weights": student.fingerprint() + (f", {_STUDENT_LAYERS} layers" if is_cut else ""),
        "options": teacher.fingerprint,
    }
    with locked(out):
        _require_same_budget(out, minutes, fingerprints["posts"])
        check_resume(out, train_config, fingerprints, plan={"minutes": minutes})
        if (out / SCORES).exists():
            log.info("%s is already finished", out)
            return read_json(out / SCORES)
        if len(texts) < len(cleaned):
            log.info("%s posts are used, as many as --minutes allows", f"{len(texts):,}")
        if len(texts) < _ENOUGH_POSTS:
            more = "--minutes" if len(texts) < len(cleaned) else "posts"
            log.warning("a good student needs thousands of posts; give it more %s", more)
        outputs = _outputs(trial, texts, out / TEACHER_ANSWERS)
        target, probabilities = target_of_model(metadata).for_outputs(outputs[:learned])
        posts = LabelledData(
            f"posts that the teacher ({short_name(teacher.folder.name)}) labelled",
            *(examples, target.multi_label),
            columns=metadata.columns,
            hidden_cues=metadata.hidden_cues,
        )
        # What the teacher has seen may have rubbed off, so it cannot score the student either.
        seen = teacher.folder.seen | SeenRows(pseudo_labelled=posts.hashes)
        labels = TeacherLabels.of(
            posts.cleaned_as(metadata.cleaning), target.labels, probabilities, seen
        )
        train_config = dataclasses.replace(train_config, data_max_length=metadata.max_length)
        learn_from(labels, student, train_config, out)
        calibrated = target.apply(target.uncalibrated(metadata.thresholds), out / RUN_MODEL)
        update_metadata(out / RUN_MODEL, calibrated, seen)

        finished = Predictor(open_model(str(out), unfinished=True))
        answers = outputs[learned:], finished.predict(texts[learned:])
        scores = target.agreement(*answers, teacher.calibration)
        scores["posts_per_second"] = {
            "teacher": _posts_per_second(teacher, texts[:TIMED_POSTS]),
            "student": _posts_per_second(finished, texts[: 8 * TIMED_POSTS]),
        }
        write_json(out / SCORES, scores)  # last, as it marks the run finished
    return scores


def _affordable(
    trial: Trial, student: ModelFolder, cleaned: Sequence[str], epochs: int | None, minutes: int
) -> int:
    """How many of the posts."""
    length, labels = student.max_length(trial.exact.max_length), len(trial.exact.labels)
    typical, _ = student.prompted_tokenizer.encode(cleaned[:1000], length, mark_cues=False)
    flops = flops_per_post(student.config, typical.lengths, labels)
    cost = DistillingCost(trial.flops_per_post, flops, epochs)
    if not (posts := cost.affordable(len(cleaned), minutes)):
        least = math.ceil(cost.flops(LEAST_POSTS) / FLOPS_PER_MINUTE)
        raise InputError(
            f"even {LEAST_POSTS} posts take {least} min with these models, and a student needs "
            f"thousands; raise --minutes{', or lower --epochs' if epochs else ''}"
        )
    return posts


def _require_same_budget(out: PathLike, minutes: int | None, posts: str) -> None:
    """Or the refusal would blame the posts that the budget chose."""
    stored = RunManifest.read(out) if holds_work(out) else None
    before = stored.plan.get("minutes", minutes) if stored else minutes
    if stored and before != minutes and stored.fingerprints.get("posts") != posts:
        given = f"--minutes {before}" if before else "no --minutes"
        raise InputError(f"{out} holds a run with {given}; go back to that, or choose a new folder")


def _outputs(trial: Trial, texts: Sequence[str], file: PathLike) -> Outputs:
    if not file.exists():
        teacher = trial.exact
        log.info("the teacher is labelling %s posts", f"{len(texts):,}")
        quicker = trial.choose(len(texts))
        outputs = teacher.predict(texts, start=quicker and quicker.start)
        with replacing(file) as scratch:
            np.save(scratch, outputs)
    with local_file(file) as local:
        return np.load(local)


def purpose_of_draw(out: PathLike) -> str | None:
    """For `sample_of`. A run that release 0.2.0 began goes on with the posts that it drew."""
    return None if _began_in_second_release(out) else "distill"


def _began_in_second_release(out: PathLike) -> bool:
    return other_release(out) == "0.2.0"


def _posts_per_second(predictor: Predictor, texts: Sequence[str]) -> float:
    predictor.predict(texts[: len(texts) // 4])  # or compiling would be timed
    began = time.perf_counter()
    predictor.predict(texts)
    return len(texts) / (time.perf_counter() - began)
