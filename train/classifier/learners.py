"""Two ways to learn from some rows: tune the whole model, or fit a head on a frozen one."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ...errors import InputError
from ...flax_models.heads import HeadKind, LabelHead
from ...flax_models.model import abstract_model
from ...input_pipeline.files.manifests import read_json
from ...input_pipeline.files.model_names import RUN_MODEL
from ...input_pipeline.files.outputs import write_json
from ...input_pipeline.files.places import Place, remove
from ...input_pipeline.labelled.encoding import Encoded
from ...input_pipeline.labelled.seen import SeenRows
from ..decision import Decision
from ..inference import Runner
from ..logbook import read_metrics
from ..loop import order_of
from ..metrics import classification_scores
from ..predictor import Predictor
from ..recipe import Recipe
from ..saved.ensemble import open_model
from ..saved.keeper import describe
from ..saved.model_folder import ModelFolder
from ..saved.workdir import Results, drop_checkpoints
from ..stages import run_stage
from .linear import Linear, fit_linear

Rows = Sequence[int]
_LOGITS = "logits.json"
_CURVE_POINTS = 5
_FROZEN_C = 0.01
_GENTLE = 0.25  # keeps standardised features where the head's tanh is nearly straight


class Curve(NamedTuple):
    """Macro-F1 on rows held out of training, as training goes on."""

    unit: str
    points: list[tuple[float, float]]


class Fitted(NamedTuple):
    logits: Float[np.ndarray, "rows labels"]
    curve: Curve


class Learner(Protocol):
    def fit(self, folder: Place, train: Rows, dev: Rows, asked: Rows, *, final: bool) -> Fitted:
        """Only a `final` model is kept in `folder`, and only there may `dev` choose the epoch."""
        ...


@dataclasses.dataclass(frozen=True)
class Tuned:
    recipe: Recipe
    encoded: Encoded
    origin: ModelFolder

    def fit(self, folder: Place, train: Rows, dev: Rows, asked: Rows, *, final: bool) -> Fitted:
        recipe, dataset = self.recipe, self.encoded.dataset(train, dev, ())
        steps_an_epoch = order_of(recipe, dataset).steps_per_epoch
        if not (folder / _LOGITS).exists():
            if not (final and len(dev)):
                seldom = math.ceil(recipe.epochs / _CURVE_POINTS) * steps_an_epoch
                every = seldom if len(dev) else recipe.steps or recipe.epochs * steps_an_epoch
                recipe = dataclasses.replace(recipe, patience=None, eval_every=every)
            if not Results.read(folder):
                run_stage(recipe, dataset, self.origin, folder, brief=True)
            examples = [self.encoded.labelled.examples[row] for row in asked]
            logits = Predictor(
                open_model(str(folder), unfinished=True), recipe.precision
            ).on_examples(examples)
            write_json(folder / _LOGITS, {"logits": logits.tolist()})
        drop_checkpoints(folder)
        if not final:
            remove(folder / RUN_MODEL)
        logits = np.reshape(
            read_json(folder / _LOGITS)["logits"], (-1, len(self.encoded.labelled.labels))
        )
        scored = [line for line in read_metrics(folder) if "dev_macro_f1" in line]
        points = [(line["step"] / steps_an_epoch, line["dev_macro_f1"]) for line in scored]
        return Fitted(logits, Curve("epochs", points))


class Frozen:
    """Encodes each post once. The head standardises that encoding, and is otherwise linear."""

    def __init__(self, recipe: Recipe, encoded: Encoded, origin: ModelFolder) -> None:
        model = abstract_model(origin.config, jnp.float32, HeadKind.CLASSIFIER, labels=2)
        if not isinstance(model.head, LabelHead):
            raise InputError(f"{origin.config.name} has a head of its own; leave out --frozen")
        self._recipe, self._encoded, self._origin = recipe, encoded, origin
        self._labels, self._multi_label = encoded.labelled.labels, encoded.labelled.multi_label
        self._answers = encoded.labelled.answers(self._labels)
        self._states = Runner(origin, recipe.precision, head=False).all(encoded.posts)

    def fit(self, folder: Place, train: Rows, dev: Rows, asked: Rows, *, final: bool) -> Fitted:
        train = self._encoded.labelled.with_made_up(train)
        known = self._states[train]
        scale = _GENTLE / (known.std(axis=0) + 1e-3)
        dense = Linear(np.diag(scale), -known.mean(axis=0) * scale)
        features = np.tanh(self._states * scale + dense.bias)
        shuffled = np.random.default_rng(self._recipe.seed).permutation(train)
        sizes = sorted(
            {math.ceil(len(train) / part) for part in ((8, 4, 2, 1) if len(dev) else (1,))}
        )
        outputs = [self._output(features, shuffled[:size]) for size in sizes]
        scores = [
            self._macro_f1(output.logits(features[dev]), dev) for output in outputs if len(dev)
        ]
        if final:
            self._save(folder, dense, outputs[-1], train)
        curve = Curve("training rows", list(zip(sizes, scores, strict=False)))
        return Fitted(outputs[-1].logits(features[list(asked)]), curve)

    def _output(self, features: np.ndarray, rows: np.ndarray) -> Linear:
        true, labels = [self._answers[row] for row in rows], len(self._labels)
        c, balanced = _FROZEN_C / _GENTLE**2, self._recipe.class_weights
        return fit_linear(features[rows], true, labels, self._multi_label, c=c, balanced=balanced)

    def _macro_f1(self, logits: np.ndarray, rows: Rows) -> float:
        decision, true = Decision(self._multi_label), [self._answers[row] for row in rows]
        predicted = decision.answers(decision.probabilities(logits))
        return classification_scores(true, predicted, self._labels)["macro_f1"]

    def _save(self, folder: Place, dense: Linear, output: Linear, train: Rows) -> None:
        kind = HeadKind.MULTI_LABEL if self._multi_label else HeadKind.CLASSIFIER
        model = self._origin.load_with_head(kind, self._labels, jnp.float32, seed=0)
        for layer, fitted in ((model.head.dense, dense), (model.head.output, output)):
            layer.weight.set_value(jnp.asarray(fitted.weight, jnp.float32))
            layer.bias.set_value(jnp.asarray(fitted.bias, jnp.float32))
        dataset = self._encoded.dataset(train, (), ())
        seen = self._origin.seen | SeenRows(dataset.train_hashes)
        stage = {"objective": "a head on the frozen encoder", "posts": len(train)}
        description = describe(self._origin, kind, dataset, stage | {"seed": self._recipe.seed})
        self._origin.save_successor(folder / RUN_MODEL, model, description, seen)
