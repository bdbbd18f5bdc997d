"""Runs a grid of task × model × fraction × rate × seed, and passes over what is done."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from ...configs.loader import load_stages
from ...errors import InputError, refuse_unused
from ...input_pipeline.files.locks import locked
from ...input_pipeline.files.manifests import fingerprint_of
from ...input_pipeline.files.model_names import RUN_MODEL
from ...input_pipeline.files.places import Place, remove
from ...input_pipeline.labelled.encoding import Encoded, note_cut
from ...input_pipeline.labelled.examples import TEST, Example, Labelled
from ...input_pipeline.labelled.seen import SeenRows, require_clean
from ...input_pipeline.labelled.splits import draw, split_rows
from ...input_pipeline.tasks.catalogue import TASKS
from ...input_pipeline.tasks.task import Task
from ...input_pipeline.text.bertweet import BertweetTokenizer
from ..classifier.learners import Frozen, Learner, Tuned
from ..inference import Runner
from ..key_scopes import unused_keys
from ..overlap import seen_rows, unseen_rows
from ..recipe import Recipe
from ..saved.model_folder import ModelFolder
from ..saved.origin import as_read_by
from ..saved.terms import Terms
from ..saved.workdir import FREE_TO_CHANGE, SCORED, began_in_first_release, claim
from ..stages import encode_task
from .outcomes import RUNS, Outcome
from .scores import Predictions

log = logging.getLogger(__name__)

_BERTWEETS = {"learning_rate": 1e-5, "warmup": 0, "decay": False, "batch_size": 32, "epochs": 30}
_SET_BY_FLAGS = {
    "init_from": "--init",
    "seed": "--seeds",
    "learning_rate": "--learning-rate",
    "data.path": "--data",
    "data.task": "--tasks",
    "data.fraction": "--percents",
    **dict.fromkeys(("objective", "network", "word_vectors", "threshold"), "nothing"),
}


class Cell(NamedTuple):
    """One training. It is scored on its own task, or on each that is zero-shot for it."""

    task: str
    model: str
    fraction: float
    learning_rate: float | None  # None for the model's usual one
    seed: int


@dataclasses.dataclass(frozen=True)
class Grid:
    experiment: str
    data: Place
    tasks: Sequence[Task]
    models: Mapping[str, ModelFolder]
    fractions: Sequence[float]
    learning_rates: Sequence[float | None]
    seeds: int
    frozen: bool
    overrides: Mapping[str, Any]

    def run(self, out: Place, shard: int, shards: int) -> None:
        """Of `shards` jobs that share `out`, this one does part `shard`, counted from 0."""
        for key in self.overrides.keys() & _SET_BY_FLAGS:
            raise InputError(f"here {key} is set by {_SET_BY_FLAGS[key]}; leave out --config.{key}")
        cells = list(self._cells())
        recipes = {cell: self._recipe(cell) for cell in cells}
        # Every task is read now, so that a fault in the last is not found days later.
        names = dict.fromkeys(
            name for it in self.tasks for name in (it.trained_on, it.name) if name
        )
        labelled = {name: TASKS[name].read(self.data) for name in names}
        settings = recipes[cells[0]].settings()
        unused = unused_keys(settings, frozen=self.frozen)
        refuse_unused(self.overrides, unused, "--config.{}".format)
        keys = {key: settings[key] for key in self.overrides if key not in FREE_TO_CHANGE}
        Terms(self.experiment, self.frozen, keys).claim(out)

        # A frozen encoder reads a task once for all its cells, so those stay in one job.
        units = itertools.groupby(cells, lambda cell: cell[:2] if self.frozen else cell)
        mine = [cell for _, unit in itertools.islice(units, shard, None, shards) for cell in unit]
        numbers = itertools.count(1)
        for (task, model), alike in itertools.groupby(mine, lambda cell: cell[:2]):
            scored = {it: labelled[it.name] for it in self._scored_after(task)}
            origin = as_read_by(recipes[cells[0]], self.models[model])
            bench = _Bench(labelled[task], origin, scored, self.frozen)
            for cell in alike:
                bench.run(cell, recipes[cell], out, f"run {next(numbers)} of {len(mine)}")

    def _cells(self) -> Iterator[Cell]:
        learned = dict.fromkeys(task.trained_on or task.name for task in self.tasks)
        axes = learned, self.models, self.fractions, self.learning_rates, range(self.seeds)
        return itertools.starmap(Cell, itertools.product(*axes))

    def _scored_after(self, learned: str) -> list[Task]:
        return [task for task in self.tasks if (task.trained_on or task.name) == learned]

    def _recipe(self, cell: Cell) -> Recipe:
        origin = self.models[cell.model]
        keys = dict(_BERTWEETS) if isinstance(origin.tokenizer, BertweetTokenizer) else {}
        keys |= {"init_from": origin.name, "seed": cell.seed, "data.path": str(self.data)}
        keys |= {"data.fraction": cell.fraction, **self.overrides}
        keys |= {} if cell.learning_rate is None else {"learning_rate": cell.learning_rate}
        return Recipe.from_settings(load_stages(f"downstream:{cell.task}", keys)[""])


@dataclasses.dataclass
class _Bench:
    """The cells of one task and one model, which share their tokens."""

    labelled: Labelled
    origin: ModelFolder
    scored: Mapping[Task, Labelled]
    frozen: bool
    _encoded: Encoded | None = None
    _frozen_learner: Frozen | None = None

    def run(self, cell: Cell, recipe: Recipe, out: Place, place: str) -> None:
        rate = None if self.frozen else recipe.learning_rate
        name = f"{100 * cell.fraction:g}pc_{f'rate{rate:g}' if rate else 'frozen'}_seed{cell.seed}"
        folder = out / RUNS / cell.task / cell.model / name
        origin = self.origin
        self._encoded = self._encoded or encode_task(
            recipe, self.labelled, origin.config, origin.tokenizer
        )
        with locked(folder):
            inputs = {"data": self.labelled.fingerprint, "weights": self._weights}
            claim(folder, recipe, inputs, frozen=self.frozen)
            if waiting := [task for task in self.scored if not self._is_scored(task, folder)]:
                log.info("%s: %s, %s, %s", place, cell.task, cell.model, name)
                self._score(cell._replace(learning_rate=rate), recipe, folder, waiting)
            if not any(task.trained_on for task in self.scored):
                remove(folder / RUN_MODEL)  # a zero-shot model stays, for sets that are added later

    @functools.cached_property
    def _weights(self) -> str:
        return self.origin.fingerprint()

    def _is_scored(self, task: Task, folder: Place) -> bool:
        outcome = Outcome.read(folder / SCORED / task.name)
        if outcome and outcome.test_fingerprint != _fingerprint(self._test_rows(task)):
            raise InputError(
                f"{folder} was scored on other rows of {task.name}; "
                "choose a new folder, or restore those files"
            )
        return bool(outcome)

    def _test_rows(self, task: Task) -> list[Example]:
        return [example for example in self.scored[task].examples if example.split == TEST]

    def _learner(self, recipe: Recipe) -> Learner:
        assert self._encoded
        if not self.frozen:
            return Tuned(recipe, self._encoded, self.origin)
        self._frozen_learner = self._frozen_learner or Frozen(recipe, self._encoded, self.origin)
        return self._frozen_learner

    def _score(self, cell: Cell, recipe: Recipe, folder: Place, tasks: Sequence[Task]) -> None:
        labelled, zero_shot = self.labelled, bool(tasks[0].trained_on)
        older = began_in_first_release(folder)
        train, dev, test = split_rows(labelled, apart=not older)
        dev = dev if older else unseen_rows(self.origin, labelled, dev, [])[0]
        unseen = {task: self._unseen(task, train, dev) for task in tasks}
        train = draw(train, cell.fraction, cell.seed)
        choosing = () if self.frozen or recipe.steps else dev
        asked, final = dev if zero_shot else [*dev, *test], zero_shot or not self.frozen
        logits = self._learner(recipe).fit(folder, train, choosing, asked, final=final).logits
        predicted = [labelled.labels[label] for label in logits.argmax(axis=-1)]
        dev_rows = [labelled.examples[row] for row in dev]
        on_dev = Predictions.named(TASKS[cell.task], _labels(dev_rows), predicted[: len(dev)])
        for task in tasks:
            rows = self._test_rows(task)
            answers = _abroad(task, rows, folder, recipe) if zero_shot else predicted[len(dev) :]
            outcome = Outcome(
                **cell._replace(task=task.name)._asdict(),
                train_rows=len(train),
                dev_macro_f1=on_dev.macro_f1(),
                test_fingerprint=_fingerprint(rows),
            )
            answers = [it if new else "" for it, new in zip(answers, unseen[task], strict=True)]
            groups = self.scored[task].hashes[self.scored[task].rows_in(TEST)]
            outcome.write(folder / SCORED / task.name, _labels(rows), answers, groups)

    def _unseen(self, task: Task, train: Sequence[int], dev: Sequence[int]) -> list[bool]:
        """For each test row. The others stay in their places, so that models can be paired."""
        own = SeenRows(*(self.labelled.hashes[list(rows)] for rows in (train, dev)))
        scored = self.scored[task]
        unseen = ~(seen_rows(self.origin, scored) | own).seen(scored)[scored.rows_in(TEST)]
        require_clean(unseen.sum(), len(unseen), self.origin.name, task.name)
        if not unseen.all():
            log.warning(
                "%d test rows of %s have been seen, and are not scored", (~unseen).sum(), task.name
            )
        return unseen.tolist()


def _abroad(task: Task, rows: Sequence[Example], run: Place, recipe: Recipe) -> list[str]:
    """The most probable of the set's own labels, each standing for some of the English ones."""
    model = ModelFolder.open(str(run), unfinished=True)
    runner = Runner(model, recipe.precision)
    chances = scipy.special.softmax(runner.on_examples(rows), axis=-1)
    note_cut(runner.truncated, len(rows), model.description.max_length)
    counted = [task.counts_as.get(label, "") for label in model.description.labels]
    pooled = chances @ (np.array(counted)[:, None] == np.array(task.label_names))
    return [task.label_names[label] for label in pooled.argmax(axis=-1)]


def _labels(rows: Sequence[Example]) -> list[str]:
    return [example.labels[0] for example in rows]


def _fingerprint(rows: Sequence[Example]) -> str:
    return fingerprint_of([(example.text, example.pair, example.labels) for example in rows])
