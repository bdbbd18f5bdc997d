"""Makes a classifier from a labelled table: trains it, calibrates it and scores it."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from ... import __version__
from ...configs.loader import load_stages
from ...errors import as_flag, refuse_unused
from ...flax_models.model import abstract_model
from ...input_pipeline.files.locks import locked
from ...input_pipeline.files.model_names import RUN_MODEL, short_name
from ...input_pipeline.files.places import Place
from ...input_pipeline.labelled.checkup import Checkup
from ...input_pipeline.labelled.encoding import encode, number_answers
from ...input_pipeline.labelled.examples import MADE_UP, Labelled
from ...input_pipeline.labelled.giveaways import giveaway_cues, hide_giveaways
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.order import Negatives, sample
from ..decision import Decision
from ..hardware.devices import keep_compilations
from ..key_scopes import unused_keys
from ..loop import order_of
from ..objectives.choice import classification_of
from ..overlap import seen_rows
from ..recipe import Recipe
from ..saved.description import Description
from ..saved.ensemble import revise
from ..saved.model_folder import ModelFolder
from ..saved.origin import as_read_by, open_origin
from ..saved.workdir import ADAPTED, FOLDS, began_in_first_release, claim, recorded_settings
from .adapt import Adapting
from .assessment import Assessment
from .calibration import calibrate
from .effort import START_SECONDS, schedule_for, seconds_a_post
from .fold_calibration import Answered, calibrate_models
from .learners import Curve, Frozen, Learner, Tuned
from .linear import majority_answers, tfidf_answers
from .options import ADAPT_MINUTES, Options
from .rows import Fold, RowPlan

log = logging.getLogger(__name__)

_KEYS = {"init": "init_from", "max_length": "data.max_length", "keep_cues": "data.keep_cues"}
_REVISITED_ROWS = 2000  # of a model's own training rows, for `calibrate_models`


class Finetuning:
    """Making one checks the table and the model, and trains nothing."""

    def __init__(self, labelled: Labelled, options: Options, out: Place | None = None) -> None:
        labelled.require_learnable()
        self._options, self._older = options, began_in_first_release(out)
        if not (options.keep_cues or self._older):
            labelled = hide_giveaways(labelled)
        keys = _given_keys(options, labelled)
        self._origin = open_origin(_recipe(keys))
        self._adapting = Adapting(options, labelled) if options.adapt else None
        seen, name = seen_rows(self._origin, labelled), self._origin.name
        self.rows = RowPlan.of(
            labelled, seen, name, options.folds, options.seed, near_copies=not self._older
        )
        labelled, train = self.rows.labelled, self.rows.final.train

        stored = recorded_settings(out)["data.max_length"] if out and self._older else None
        longest = self._origin.config.max_length
        keys["data.max_length"] = length = min(options.max_length or stored or longest, longest)
        self.recipe = _recipe(self._schedule() | keys)
        self._encoded = encode(labelled, self._origin.tokenizer, length)
        self._answers = labelled.answers(labelled.labels)
        checkup = Checkup.of(self._encoded)
        self.checkup = dataclasses.replace(checkup, findings=[*checkup.findings, *self._cautions()])

        objective = classification_of(self.recipe, self._encoded.dataset(train, (), ()))
        head = objective.head, len(labelled.labels), objective.structure
        abstract_model(self._origin.config, "float32", *head)  # refuses a head that cannot fit
        self._calibrate = functools.partial(
            calibrate,
            multi_label=labelled.multi_label,
            fixed=objective.thresholds,
            favour_rare=bool(
                options.class_weights or options.negatives or labelled.rows_in(MADE_UP)
            ),
        )

    @property
    def training(self) -> str:
        if self._options.frozen:
            return "A frozen encoder"
        recipe = self.recipe
        epochs = "1 epoch" if recipe.epochs == 1 else f"{recipe.epochs} epochs"
        return f"{epochs}, batches of {recipe.batch_size}, rate {recipe.learning_rate:g}"

    def estimated_seconds(self) -> float:
        recipe, posts, folds = self.recipe, self._encoded.posts, self.rows.folds
        work = self._origin.config, posts.lengths, len(self.checkup.counts), recipe.precision
        seconds = len(posts) * seconds_a_post(*work, None) + START_SECONDS
        if self._adapting:
            seconds += self._adapting.estimated_seconds(recipe.precision)
        if self._options.frozen:
            return seconds
        trainings = self.rows.models
        orders = (order_of(recipe, self._encoded.dataset(it.train, (), ())) for it in trainings)
        seen = recipe.epochs * sum(order.posts for order in orders)
        revisiting = sum(len(self._revisited(it)) for it in trainings) * seconds_a_post(*work, None)
        training = seen * seconds_a_post(*work, recipe.batch_size) + START_SECONDS * len(folds)
        return seconds + revisiting + training

    @contextlib.contextmanager
    def holding(self, out: Place) -> Iterator[None]:
        """Takes the folder for this run, unless another is in it."""
        options, labelled = self._options, self.rows.labelled
        choices = options.frozen, self.rows.folds_asked, options.adapt_minutes or ADAPT_MINUTES
        inputs = {
            "data": labelled.fingerprint,
            "weights": self._origin.fingerprint(),
            "options": repr(choices),
            "posts": repr(self._adapting.inputs if self._adapting else []),
        }
        with locked(out):
            claim(out, self.recipe, inputs, frozen=options.frozen, files=labelled.files)
            yield

    def run(self, out: Place) -> Assessment:
        """In a folder that the caller is `holding`."""
        keep_compilations()
        origin, plan = self._origin, self.rows
        if self._adapting:
            origin = ModelFolder.open(origin.name)  # `clean` would delete the cues
            origin = as_read_by(self.recipe, self._adapting.run(origin, out / ADAPTED, self.recipe))
        learner: Learner = (Frozen if self._options.frozen else Tuned)(
            self.recipe, self._encoded, origin
        )
        logits, trained_on, curves = (
            np.zeros((len(self._answers), len(plan.labelled.labels))),
            [],
            {},
        )
        for number, fold in enumerate(plan.models, start=1):
            final = fold is plan.final
            name = "dev rows" if final else f"fold {number}"
            if plan.folds:
                log.info("the final model" if final else f"{name} of {len(plan.folds)}")
            revisited = self._revisited(fold)
            folder = out if final else out / FOLDS / str(number)
            watched, asked = fold.tuning if final else fold.scored, fold.held_out + revisited
            own, curves[name] = learner.fit(folder, fold.train, watched, asked, final=final)
            logits[fold.held_out], on_revisited = np.split(own, [len(fold.held_out)])
            trained_on.append(Answered(on_revisited, _pick(self._answers, revisited)))

        assessment = self._assess(logits, trained_on, curves)
        self._finish(out / RUN_MODEL, assessment.decision, assessment.scores)
        return assessment

    def _cautions(self) -> Iterator[str]:
        labelled = self.rows.labelled
        if unscored := self.rows.unscored:
            yield f"Rows that a model has seen, or their near copies, not scored: {unscored:,}"
        if self._options.keep_cues and (cues := " ".join(giveaway_cues(labelled))):
            yield f"Hashtags and emoji that give a label away, on which the scores may rest: {cues}"
        if any(table.find(("label_probability",)) for table in labelled.tables):
            yield "This table was checked against a model's predictions, so its scores may run high"

    def _revisited(self, fold: Fold) -> list[int]:
        if self._older or not self.rows.folds:
            return []
        return _pick(fold.train, sample(len(fold.train), _REVISITED_ROWS, seed=0).tolist())

    def _assess(
        self, logits: np.ndarray, trained_on: Sequence[Answered], curves: dict[str, Curve]
    ) -> Assessment:
        """No row is scored by a model, a temperature or a threshold that was fitted to it."""
        plan, labelled, answers = self.rows, self.rows.labelled, self._answers

        def decision_of(model: Fold) -> Decision:
            """A fold's own held-out rows are the ones that it is scored on."""
            tuning = [[] if it is model is not plan.final else it.tuning for it in plan.models]
            held_out = [Answered(logits[rows], _pick(answers, rows)) for rows in tuning]
            return calibrate_models(trained_on, held_out, self._calibrate)[plan.models.index(model)]

        probabilities, predicted, tfidf = [], [], []
        for fold in (fold for fold in plan.scoring if fold.scored):
            decision = decision_of(fold)
            probabilities.append(decision.probabilities(logits[fold.scored]))
            predicted += decision.answers(probabilities[-1])
            known = _pick(labelled.as_read, fold.train), _pick(answers, fold.train)
            scored = _pick(labelled.as_read, fold.scored)
            tfidf += tfidf_answers(*known, scored, len(labelled.labels), labelled.multi_label)
        majority = majority_answers(_pick(answers, plan.final.train), len(predicted))
        return Assessment(
            method=plan.method,
            about=self._about(),
            labels=labelled.labels,
            decision=decision_of(plan.final),
            scored=labelled.only(plan.scored),
            predicted=predicted,
            probabilities=np.concatenate(probabilities),
            baselines={"TF-IDF": tfidf, "majority": majority},
            curves={name: curve for name, curve in curves.items() if curve.points},
            findings=self.checkup.findings,
        )

    def _about(self) -> dict[str, Any]:
        options, given = self._options, self._options.given()
        shown_apart = (
            "init",
            "frozen",
            "epochs",
            "batch_size",
            "learning_rate",
            "seed",
            "encoding",
        )
        flags = [_typed(name, value) for name, value in given.items() if name not in shown_apart]
        return {
            "table": self.rows.labelled.name,
            "encoder": short_name(options.word_vectors or options.init),
            "frozen": options.frozen,
            "training": self.training,
            "options": " ".join(flags),
            "seed": options.seed,
            "version": __version__,
        }

    def _finish(self, folder: Place, decision: Decision, scores: dict[str, Any]) -> None:
        description = Description.read(folder).deciding(decision)
        *earlier, last = description.history
        held_out = {name: scores[name] for name in ("rows", "macro_f1", "macro_f1_interval")}
        history = (*earlier, last | {"held_out": held_out})
        tuned = SeenRows(tuned=self.rows.labelled.hashes[self.rows.final.tuning])
        revise(folder, dataclasses.replace(description, history=history), tuned)

    def _schedule(self) -> dict[str, Any]:
        options, train = self._options, self.rows.final.train
        rows = len(train)
        if options.negatives:
            answers = number_answers(self.rows.labelled)[1][train]
            rows = Negatives(answers == np.bincount(answers).argmax(), options.negatives).posts
        return schedule_for(rows, options.batch_size, new=bool(options.network))._asdict()


def _given_keys(options: Options, labelled: Labelled) -> dict[str, Any]:
    """The options that are config keys. One that cannot act is refused under its own name."""
    usual = _recipe({"data.path": labelled.name}).settings()
    names = {_KEYS.get(name, name): name for name in options.given()}
    keys = {key: getattr(options, name) for key, name in names.items() if key in usual}
    unused = unused_keys(usual | keys, frozen=options.frozen)
    refuse_unused(keys, unused, lambda key: as_flag(names[key]))
    columns = {
        f"data.{role.removesuffix('s')}_column": ",".join(names)
        for role, names in labelled.columns.items()
        if names
    }
    return keys | columns | {"data.path": labelled.name, "log_every": 20}


def _recipe(keys: dict[str, Any]) -> Recipe:
    return Recipe.from_settings(load_stages("downstream:table", {})[""] | keys)


def _typed(name: str, value: Any) -> str:
    """As on a command line, less the folders of any file."""
    values = [] if value is True else value if isinstance(value, list | tuple) else [value]
    is_file = name in ("adapt", "word_vectors")
    return " ".join([as_flag(name), *(PurePath(it).name if is_file else str(it) for it in values)])


def _pick(values: Sequence[Any], rows: Sequence[int]) -> list[Any]:
    return [values[row] for row in rows]
