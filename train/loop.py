"""The one training loop."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ..errors import InputError, Stopped
from ..flax_models.model import Model
from ..input_pipeline.batch import Batch
from ..input_pipeline.files.places import Place
from ..input_pipeline.order import Negatives, Order, sample
from ..input_pipeline.posts import Dataset, Posts
from .feed import Feed
from .hardware import hosts
from .hardware.devices import Devices
from .hardware.sharding import Sharding
from .hardware.signals import HeldSignals
from .logbook import RATE, Logbook
from .objectives.objective import Objective
from .optimizer import adamw, schedule
from .progress import Progress, Scores
from .recipe import Recipe
from .saved.checkpoints import Checkpoints
from .step import Report, Stepper

log = logging.getLogger(__name__)

_LARGE_TASK = 15_000  # rows, from which the paper's downstream batch is 64 rather than 8


def order_of(recipe: Recipe, dataset: Dataset) -> Order:
    train = dataset.train
    batch_size = recipe.batch_size or (8 if len(train) < _LARGE_TASK else 64)
    negatives = Negatives.of(dataset, recipe.negatives) if recipe.negatives else None
    return Order(train.lengths, batch_size, recipe.seed, recipe.data_limit, negatives)


class _Outlets(NamedTuple):
    checkpoints: Checkpoints
    logbook: Logbook
    keep: Callable[[Model, Progress], None]
    signals: HeldSignals


class _ScoringCutShortError(Exception):
    """By a signal. The step is scored when the run resumes."""


class Loop:
    def __init__(
        self, recipe: Recipe, dataset: Dataset, model: Model, objective: Objective, devices: Devices
    ) -> None:
        """Only the shapes of the model's arrays are read."""
        self._recipe, self._dataset, self._objective = recipe, dataset, objective
        self._devices = devices
        self.order = order_of(recipe, dataset)
        self.steps = recipe.steps or recipe.epochs * self.order.steps_per_epoch
        tokens = recipe.micro_batch_tokens or devices.micro_batch_tokens
        self.feed = Feed(dataset, self.order, self.steps, objective, devices, tokens)
        model.encoder.recompute = recipe.recompute
        sharding = Sharding(
            devices, recipe.fsdp, model.output_matrix if recipe.shard_softmax else None
        )
        self.stepper = Stepper(model, objective, adamw(recipe, self.steps), sharding)
        self._schedule = schedule(recipe, self.steps)
        self._training_key, self._scoring_key = jax.random.split(jax.random.key(recipe.seed))

    def start_from(self, model: Model) -> None:
        self._state = self.stepper.initial_state(model)

    def run(
        self,
        workdir: Place,
        untrained: Callable[[], Model],
        keep: Callable[[Model, Progress], None],
    ) -> Progress:
        """Trains on from the last checkpoint. `keep` is given each model that is worth keeping."""
        checkpoints, progress = Checkpoints(workdir), Progress()
        if restored := checkpoints.restore(self.stepper.abstract_state, self._devices):
            self._state, progress = restored
            log.info("resuming from step %d", progress.step)
        else:
            self.start_from(untrained())
        with (
            contextlib.closing(Logbook(workdir, progress.step, self.steps)) as logbook,
            HeldSignals() as signals,
        ):
            progress = self._train(progress, _Outlets(checkpoints, logbook, keep, signals))
        if signals.pending:  # it came after the last step
            raise Stopped(signals.pending)
        return progress

    def take_steps(self, numbers: Sequence[int]) -> Iterator[tuple[int, Report]]:
        """Each step's number of posts, and a report that the device may not have filled in yet."""
        report = None
        for number, posts, batches in self.feed.steps(numbers):
            key = jax.random.fold_in(self._training_key, number)
            previous, (self._state, report) = report, self.stepper.step(self._state, batches, key)
            if previous:  # stay one step ahead of the device, and no more
                self.stepper.refuse_overflow(jax.block_until_ready(previous).overflow)
            yield posts, report

    def score(self, model: Model, posts: Posts, signals: HeldSignals | None = None) -> Scores:
        """Without dropout, and with the same masks every time."""

        def batches() -> Iterator[Batch]:
            for batch in self.feed.for_scoring(posts):
                if signals and signals.pending:
                    raise _ScoringCutShortError
                yield batch

        return self.stepper.evaluate(model, batches(), self._scoring_key)

    def score_dev(self, model: Model, signals: HeldSignals | None = None) -> Scores | None:
        dev, recipe = self._dataset.dev, self._recipe
        if not len(dev):
            return None
        posts = dev.take(sample(len(dev), recipe.eval_posts, recipe.seed))
        return self.score(model, posts, signals)

    def _train(self, progress: Progress, outlets: _Outlets) -> Progress:
        recipe = self._recipe
        eval_every = recipe.eval_every or self.order.steps_per_epoch
        if training := progress.unlogged:
            progress = dataclasses.replace(progress, unlogged=None)
            progress = self._record(progress, training, outlets, evaluating=True, saving=True)
        stopped = progress.out_of_patience(recipe.patience)
        for posts, report in self.take_steps(() if stopped else range(progress.step, self.steps)):
            step = progress.step + 1
            progress = dataclasses.replace(progress, step=step)
            outlets.logbook.advance(posts)
            evaluating = step % eval_every == 0 or step == self.steps
            signal = outlets.signals.after_step()
            saving = step % recipe.checkpoint_every == 0 or step == self.steps or bool(signal)
            if not (step % recipe.log_every == 0 or evaluating or saving):
                continue
            training = self._training_values(step, report)
            if not (math.isfinite(training["loss"]) or signal or step == self.steps):
                evaluating = saving = False  # float16 may yet recover; until then, keep the old
            progress = self._record(
                progress, training, outlets, evaluating=evaluating, saving=saving, signal=signal
            )
            if progress.out_of_patience(recipe.patience):
                log.info("stopping: no better dev score since step %d", progress.kept_step)
                break
        return progress

    def _record(
        self,
        progress: Progress,
        training: Scores,
        outlets: _Outlets,
        *,
        evaluating: bool,
        saving: bool,
        signal: int | None = None,
    ) -> Progress:
        """Scores, logs and saves a step, as far as each is due. After a signal, it then stops."""
        recipe, logbook, step, dev = self._recipe, outlets.logbook, progress.step, None
        training = {**training, RATE: training.get(RATE) or logbook.rate()}
        if evaluating:
            try:
                with logbook.off_the_clock():
                    progress, dev = self._evaluate(progress, outlets)
            except _ScoringCutShortError:
                progress = dataclasses.replace(progress, unlogged=training)
            saving |= (
                bool(recipe.patience) and progress.kept_step == step
            )  # to resume with the best
        if (evaluating or step % recipe.log_every == 0) and not progress.unlogged:
            with hosts.together():
                logbook.write(step, training, dev)
        signal = signal or outlets.signals.pending
        if saving or signal or progress.out_of_patience(recipe.patience):
            with logbook.off_the_clock():
                hosts.on_first(logbook.publish)
                outlets.checkpoints.save(self._state, progress)
        if signal:
            raise Stopped(signal, f"stopped, and saved step {step}; run again to resume")
        return progress

    def _evaluate(self, progress: Progress, outlets: _Outlets) -> tuple[Progress, Scores | None]:
        patience, model = self._recipe.patience, self.stepper.model(self._state)
        dev = self.score_dev(model, outlets.signals)
        if dev and patience and (tasks := self._objective.tasks):
            progress = progress.after_evaluating_tasks(dev, tasks, patience)
        else:
            progress = progress.after_evaluation(dev, self._objective.watched if patience else None)
        if progress.kept_step == progress.step:
            hosts.on_first(functools.partial(outlets.keep, model, progress))
        return progress, dev

    def _training_values(self, step: int, report: Report) -> dict[str, float]:
        self.stepper.refuse_overflow(report.overflow)
        scale = self._state.loss_scale
        updates = step - 1 - int(scale.skipped_steps)  # a skipped step holds the schedule back
        values = {
            "loss": float(report.loss),
            "gradient_norm": float(report.gradient_norm),
            "learning_rate": np.asarray(self._schedule(updates)).item(),
        }
        if self.stepper.scales_loss:
            values["loss_scale"] = float(scale.factor)
            values["skipped_steps"] = int(scale.skipped_steps)
        can_scale_down = values.get("loss_scale", 1) > 1
        if not (math.isfinite(values["loss"] + values["gradient_norm"]) or can_scale_down):
            raise InputError(
                f"the loss is not finite at step {step}, and nothing more was saved; "
                "start a new run with a lower learning rate"
            )
        return values
