"""Decides which rows train, tune and are reported, and makes the classifier."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...configs.loader import load_stages
from ...errors import InputError
from ...flax_models.model import abstract_model
from ...input_pipeline.files.locks import locked
from ...input_pipeline.files.model_names import RUN_MODEL
from ...input_pipeline.files.places import Place, modified, size_of
from ...input_pipeline.labelled.checkup import Checkup
from ...input_pipeline.labelled.encoding import encode, number_answers
from ...input_pipeline.labelled.examples import DEV, TEST, TRAIN, Labelled
from ...input_pipeline.labelled.splits import deal, hold_out
from ...input_pipeline.order import Negatives
from ...input_pipeline.tables.raw_posts import open_tables
from ...input_pipeline.tables.rows import Reading
from ..hardware.devices import keep_compilations
from ..loop import order_of
from ..objectives.choice import classification_of
from ..recipe import Recipe
from ..saved.description import Description
from ..saved.model_folder import ModelFolder
from ..saved.origin import as_read_by, open_origin
from ..saved.workdir import ADAPTED, FOLDS, claim
from .adapt import adapt
from .assessment import Assessment
from .calibration import calibrate
from .effort import START_SECONDS, schedule_for, seconds_a_post
from .learners import Fitted, Frozen, Learner, Tuned
from .linear import majority_answers, tfidf_answers
from .options import Options

log = logging.getLogger(__name__)

_SMALL, _FOLDS = 2000, 3  # under so many rows, a tenth of them is too few to choose or to score
_NOT_FROZEN = ("focal_gamma", "negatives", "powerset", "chain", "task_labels", "network")
_RECIPE_KEYS = (
    *_NOT_FROZEN,
    *("epochs", "learning_rate", "class_weights", "threshold", "word_vectors", "clean"),
    *("precision", "seed"),
)


class _Round(NamedTuple):
    """A model's training rows, and rows that are new to it."""

    train: list[int]
    held_out: list[int]


class Finetuning:
    """Making one checks the table and the model, and trains nothing."""

    def __init__(self, labelled: Labelled, options: Options) -> None:
        labelled.require_learnable()
        if options.seed < 0 or (options.folds or 2) < 2:
            raise InputError("give a seed of 0 or more, and 2 folds or more")
        self._options = options
        self._folds = options.folds or _usual_folds(labelled)
        labelled = _with_splits(labelled, self._folds, options.seed)
        self._train, self._dev, self._test = map(labelled.rows_in, (TRAIN, DEV, TEST))
        self._rounds = self._deal_folds(labelled)
        posts = (
            open_tables(options.adapt, Reading(options.adapt_text_column)) if options.adapt else []
        )
        self._posts = [
            (it.path.name, size_of(it.path), modified(it.path), it.text_column) for it in posts
        ]
        recipe = self._recipe(labelled)
        self._origin = open_origin(recipe)
        length = min(options.max_length, self._origin.config.max_length)
        self.recipe = dataclasses.replace(recipe, data_max_length=length)
        self._encoded = encode(labelled, self._origin.tokenizer, length)
        self._answers = labelled.answers(labelled.labels)
        self.checkup = Checkup.of(self._encoded)
        objective = classification_of(recipe, self._encoded.dataset(self._train, (), ()))
        head = objective.head, len(labelled.labels), objective.structure
        abstract_model(self._origin.config, "float32", *head)  # refuses a head that cannot fit
        self._calibrate = functools.partial(
            calibrate, multi_label=labelled.multi_label, fixed=objective.thresholds
        )

    @property
    def method(self) -> str:
        if not self._test:
            return (
                f"Each row is scored by a model that never saw it, in {len(self._rounds)} folds. "
                "The final model then learns from every row."
            )
        tuning = f"{len(self._dev):,} other rows tune it" if self._dev else "their folds tune it"
        return (
            f"{len(self._test):,} test rows are scored. "
            f"The model learns from {len(self._train):,} rows, and {tuning}."
        )

    def estimated_seconds(self) -> float:
        recipe, posts, options = self.recipe, self._encoded.posts, self._options
        work = self._origin.config, posts.lengths, len(self.checkup.counts), recipe.precision
        predicting = len(posts) * seconds_a_post(*work, None) + START_SECONDS
        trainings = [self._train, *(it.train for it in self._rounds)]
        orders = (order_of(recipe, self._encoded.dataset(it, (), ())) for it in trainings)
        seen = recipe.epochs * sum(order.posts for order in orders)
        training = seen * seconds_a_post(*work, recipe.batch_size)
        training += START_SECONDS * len(self._rounds)
        adapting = 60 * options.adapt_minutes * bool(options.adapt)
        return adapting + predicting + (0 if options.frozen else training)

    def run(self, out: Place) -> Assessment:
        options, origin = self._options, self._origin
        keep_compilations()
        with locked(out):
            choices = options.frozen, self._folds, options.adapt_minutes
            inputs = {"data": self._encoded.fingerprint, "weights": origin.fingerprint()}
            claim(out, self.recipe, inputs | {"options": repr(choices), "posts": repr(self._posts)})
            if options.adapt:
                reading, minutes = Reading(options.adapt_text_column), options.adapt_minutes
                origin = ModelFolder.open(origin.name)  # `clean` would delete the cues
                origin = adapt(origin, options.adapt, reading, out / ADAPTED, minutes, self.recipe)
                origin = as_read_by(self.recipe, origin)
            learner: Learner = (Frozen if options.frozen else Tuned)(
                self.recipe, self._encoded, origin
            )
            folds = []
            for number, (train, held_out) in enumerate(self._rounds, start=1):
                log.info("fold %d of %d", number, len(self._rounds))
                folder = out / FOLDS / str(number)
                folds.append(learner.fit(folder, train, held_out, held_out, final=False))
            final = learner.fit(out, self._train, self._dev, self._dev + self._test, final=True)

            logits = np.zeros((len(self._answers), len(self.checkup.counts)))
            logits[self._dev + self._test] = final.logits
            for (_, held_out), fold in zip(self._rounds, folds, strict=True):
                logits[held_out] = fold.logits
            tuning = self._train if self._rounds else self._dev
            decision = self._calibrate(logits[tuning], self._pick(self._answers, tuning))
            Description.read(out / RUN_MODEL).deciding(decision).write(out / RUN_MODEL)
        return self._assess(logits, [*folds, final], tuning)

    def _assess(self, logits: np.ndarray, fits: Sequence[Fitted], tuning: list[int]) -> Assessment:
        """No row is scored by a model, a temperature or a threshold that was fitted to it."""
        labelled, pick = self._encoded.labelled, self._pick
        labels, multi_label = labelled.labels, labelled.multi_label
        rounds = [_Round(self._train, self._test)] if self._test else self._rounds
        chances, predicted, tfidf = [], [], []
        for train, held_out in rounds:
            rest = sorted(set(tuning) - set(held_out))
            decision = self._calibrate(logits[rest], pick(self._answers, rest))
            chances.append(decision.probabilities(logits[held_out]))
            predicted += decision.answers(chances[-1])
            known = pick(labelled.examples, train), pick(self._answers, train)
            scored = pick(labelled.examples, held_out)
            tfidf += tfidf_answers(*known, scored, len(labels), multi_label)
        rows = [row for it in rounds for row in it.held_out]
        majority = majority_answers(pick(self._answers, self._train), len(rows))
        return Assessment(
            title=labelled.name,
            method=self.method,
            labels=labels,
            decision=self._calibrate(logits[tuning], pick(self._answers, tuning)),
            examples=pick(labelled.examples, rows),
            true=pick(self._answers, rows),
            predicted=predicted,
            probabilities=np.concatenate(chances),
            baselines={"TF-IDF": tfidf, "majority": majority},
            curves=[fit.curve for fit in fits if fit.curve.points],
            findings=self.checkup.findings,
        )

    def _deal_folds(self, labelled: Labelled) -> list[_Round]:
        if not self._folds:
            return []
        rows = np.array(self._train)
        hands = deal(self._pick(labelled.examples, self._train), self._folds, self._options.seed)
        if not hands.any():
            raise InputError(f"no label of {labelled.name} has two different texts; add rows")
        return [
            _Round(rows[hands != n].tolist(), rows[hands == n].tolist()) for n in np.unique(hands)
        ]

    def _recipe(self, labelled: Labelled) -> Recipe:
        options, given = self._options, vars(self._options)
        for name in _NOT_FROZEN if options.frozen else ():
            if given[name] != getattr(Options, name):
                flag = "--" + name.replace("_", "-")
                raise InputError(f"--frozen fits only a linear head; leave out {flag}, or --frozen")
        if options.network and options.adapt:
            raise InputError(f"{options.network} cannot be adapted; leave out --adapt")
        keys = {key: given[key] for key in _RECIPE_KEYS if given[key] is not None}
        keys |= {"init_from": options.init, "data.path": labelled.name, "log_every": 20}
        asked = Recipe.from_settings(load_stages("downstream:table", keys)[""])
        rows = len(self._train)
        if asked.negatives:
            answers = number_answers(labelled)[1][self._train]
            rows = Negatives(answers == np.bincount(answers).argmax(), asked.negatives).posts
        keys = schedule_for(rows, options.batch_size, new=bool(options.network))._asdict() | keys
        return Recipe.from_settings(load_stages("downstream:table", keys)[""])

    @staticmethod
    def _pick(values: Sequence[Any], rows: Sequence[int]) -> list[Any]:
        return [values[row] for row in rows]


def _usual_folds(labelled: Labelled) -> int:
    has_both = labelled.rows_in(DEV) and labelled.rows_in(TEST)
    return _FOLDS if len(labelled.rows_in(TRAIN)) < _SMALL and not has_both else 0


def _with_splits(labelled: Labelled, folds: int, seed: int) -> Labelled:
    if not folds:
        labelled = hold_out(labelled, (DEV, TEST), seed)
        if not labelled.rows_in(TEST):
            raise InputError(
                f"{labelled.name} has too few different texts to test on; add --folds 3"
            )
        return labelled
    # With folds, nothing is chosen on dev, so its rows can be scored.
    examples = [it._replace(split=TEST) if it.split == DEV else it for it in labelled.examples]
    if labelled.rows_in(DEV) and labelled.rows_in(TEST):
        raise InputError("--folds takes the place of dev rows; leave out one or the other")
    return dataclasses.replace(labelled, examples=examples)
