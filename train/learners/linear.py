"""Fits a linear head on a frozen encoder."""

import math

import jax.numpy as jnp
import numpy as np

from ...errors import InputError
from ...flax_models.heads import HeadKind, LabelHead
from ...flax_models.model import abstract_model
from ...input_pipeline.labelled.encoding import EncodedData
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.paths import PathLike
from ..config import TrainConfig
from ..evaluation.calibration import Calibration
from ..evaluation.logistic import LinearModel, fit_linear
from ..evaluation.metrics import classification_scores
from ..inference.batch_inference import BatchInference
from ..model_io.folder import ModelFolder
from ..run.best_model import metadata_after_stage
from .learner import FitResult, LearningCurve, RowIds

_FROZEN_C = 0.01
_FEATURE_SCALE = 0.25  # keeps standardised features where the head's tanh is nearly straight


class LinearLearner:
    """Encodes each post once. The head standardises that encoding, and is otherwise linear."""

    def __init__(
        self, train_config: TrainConfig, encoded: EncodedData, base_model: ModelFolder
    ) -> None:
        model = abstract_model(base_model.config, jnp.float32, HeadKind.CLASSIFIER, labels=2)
        if not isinstance(model.head, LabelHead):
            raise InputError(f"{base_model.config.name} has a head of its own; leave out --frozen")
        self._train_config, self._encoded, self._base_model = train_config, encoded, base_model
        self._labels, self._multi_label = encoded.labelled.labels, encoded.labelled.multi_label
        self._answers = encoded.labelled.answers(self._labels)
        self._states = BatchInference(base_model, train_config.precision, head=False).all(
            encoded.posts
        )

    def fit(
        self, folder: PathLike, train: RowIds, dev: RowIds, to_predict: RowIds, *, final: bool
    ) -> FitResult:
        train = self._encoded.labelled.with_augmented(train)
        known = self._states[train]
        scale = _FEATURE_SCALE / (known.std(axis=0) + 1e-3)
        dense = LinearModel(np.diag(scale), -known.mean(axis=0) * scale)
        features = np.tanh(self._states * scale + dense.bias)
        shuffled = np.random.default_rng(self._train_config.seed).permutation(train)
        sizes = sorted(
            {math.ceil(len(train) / part) for part in ((8, 4, 2, 1) if len(dev) else (1,))}
        )
        outputs = [self._output(features, shuffled[:size]) for size in sizes]
        scores = [
            self._macro_f1(output.logits(features[dev]), dev) for output in outputs if len(dev)
        ]
        if final:
            self._save(folder, dense, outputs[-1], train)
        curve = LearningCurve("training rows", list(zip(sizes, scores, strict=False)))
        return FitResult(outputs[-1].logits(features[list(to_predict)]), curve)

    def _output(self, features: np.ndarray, rows: np.ndarray) -> LinearModel:
        true, labels = [self._answers[row] for row in rows], len(self._labels)
        c, balanced = _FROZEN_C / _FEATURE_SCALE**2, self._train_config.class_weights
        return fit_linear(features[rows], true, labels, self._multi_label, c=c, balanced=balanced)

    def _macro_f1(self, logits: np.ndarray, rows: RowIds) -> float:
        calibration, true = Calibration(self._multi_label), [self._answers[row] for row in rows]
        predicted = calibration.answers(calibration.probabilities(logits))
        return classification_scores(true, predicted, self._labels)["macro_f1"]

    def _save(
        self, folder: PathLike, dense: LinearModel, output: LinearModel, train: RowIds
    ) -> None:
        kind = HeadKind.MULTI_LABEL if self._multi_label else HeadKind.CLASSIFIER
        model = self._base_model.load_with_head(kind, self._labels, jnp.float32, seed=0)
        for layer, fitted in ((model.head.dense, dense), (model.head.output, output)):
            layer.weight.set_value(jnp.asarray(fitted.weight, jnp.float32))
            layer.bias.set_value(jnp.asarray(fitted.bias, jnp.float32))
        dataset = self._encoded.dataset(train, (), ())
        seen = self._base_model.seen | SeenRows(dataset.train_hashes)
        stage = {"objective": "a head on the frozen encoder", "posts": len(train)}
        metadata = metadata_after_stage(
            self._base_model, kind, dataset, stage | {"seed": self._train_config.seed}
        )
        self._base_model.save_pretrained(folder / RUN_MODEL, model, metadata, seen)
