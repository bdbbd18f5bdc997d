"""Fits a linear head on a frozen encoder."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from ...errors import InputError
from ...flax_models.heads import Head, HeadKind
from ...flax_models.layers import LayerFactory
from ...input_pipeline.labelled.encoding import EncodedData
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.paths import PathLike
from ..config import TrainConfig
from ..evaluation.calibration import Calibration
from ..evaluation.logistic import LinearModel, fit_linear
from ..evaluation.metrics import as_matrix, classification_scores
from ..inference.batch_inference import BatchInference
from ..model_io.pretrained import PretrainedModel
from ..run.best_model import metadata_after_stage
from .learner import FitResult, LearningCurve, RowIds

_FROZEN_C = 0.01
_FEATURE_SCALE = 0.25  # keeps standardised features where the head's activation is nearly straight


class LinearLearner:
    """Encodes each post once. The head standardises that encoding, and is otherwise linear."""

    def __init__(
        self, train_config: TrainConfig, encoded: EncodedData, base_model: PretrainedModel
    ) -> None:
        if not base_model.family.label_head.reads_pooled:
            raise InputError(f"{base_model.family.name} has a head of its own; leave out --frozen")
        self._train_config, self._encoded, self._base_model = train_config, encoded, base_model
        self._labels, self._multi_label = encoded.labelled.labels, encoded.labelled.multi_label
        self._label_ids = encoded.labelled.label_ids(self._labels)
        pooled = BatchInference(base_model, train_config.precision, head=False).all(encoded.posts)
        shapes = base_model.abstract_model(None, (), jnp.float32)
        self._head_inputs = np.asarray(shapes.head_inputs(jnp.asarray(pooled)))
        self._kind = HeadKind.MULTI_LABEL if self._multi_label else HeadKind.CLASSIFIER

    def fit(
        self, folder: PathLike, train: RowIds, dev: RowIds, to_predict: RowIds, *, final: bool
    ) -> FitResult:
        train = self._encoded.labelled.with_augmented(train)
        factory = LayerFactory(self._base_model.config, jnp.float32, nnx.Rngs(0))
        head = self._base_model.family.label_head.build(factory, len(self._labels))
        head.standardize(self._head_inputs[train], _FEATURE_SCALE)
        with jax.default_matmul_precision("highest"):
            features = np.asarray(head.features(self._head_inputs))
        shuffled = np.random.default_rng(self._train_config.seed).permutation(train)
        sizes = sorted(
            {math.ceil(len(train) / part) for part in ((8, 4, 2, 1) if len(dev) else (1,))}
        )
        outputs = [self._output(features, shuffled[:size]) for size in sizes]
        scores = [
            self._macro_f1(output.logits(features[dev]), dev) for output in outputs if len(dev)
        ]
        if final:
            head.output.assign(*outputs[-1])
            self._save(folder, head, train)
        curve = LearningCurve("training rows", list(zip(sizes, scores, strict=False)))
        return FitResult(outputs[-1].logits(features[list(to_predict)]), curve)

    def _output(self, features: np.ndarray, rows: np.ndarray) -> LinearModel:
        labelled = self._encoded.labelled
        hard = as_matrix([self._label_ids[row] for row in rows], len(self._labels)).astype(float)
        targets = hard if labelled.soft_targets is None else labelled.soft_targets[rows]
        weights = np.array([labelled.examples[row].weight for row in rows])
        c, balanced = _FROZEN_C / _FEATURE_SCALE**2, self._train_config.class_weights
        centre = features[rows].mean(axis=0)  # the solver is slow on features far from 0
        fitted = fit_linear(
            features[rows] - centre, targets, weights, self._multi_label, c=c, balanced=balanced
        )
        return fitted._replace(bias=fitted.bias - fitted.weight @ centre)

    def _macro_f1(self, logits: np.ndarray, rows: RowIds) -> float:
        calibration, true = Calibration(self._multi_label), [self._label_ids[row] for row in rows]
        predicted = calibration.predictions(calibration.probabilities(logits))
        return classification_scores(true, predicted, self._labels)["macro_f1"]

    def _save(self, folder: PathLike, head: Head, train: RowIds) -> None:
        base_model, dataset = self._base_model, self._encoded.dataset(train, (), ())
        model = base_model.load_with_head(None, (), jnp.float32, seed=0)
        model.kind, model.head = self._kind, nnx.data(head)
        stage = {
            "objective": "a head on the frozen encoder",
            "posts": len(train),
            "seed": self._train_config.seed,
        }
        metadata = metadata_after_stage(base_model, self._kind, dataset, stage)
        seen = base_model.seen | SeenRows(dataset.train_hashes)
        base_model.save_pretrained(folder / RUN_MODEL, model, metadata, seen)
