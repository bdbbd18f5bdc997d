"""Learns only a head: a linear probe on a frozen encoder, stored as the family's own head."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float

from ...flax_models.dropout import Dropout
from ...flax_models.heads import HeadKind, LabelHead
from ...flax_models.layers import LayerFactory
from ...input_pipeline.labelled.encoding import EncodedData
from ...input_pipeline.labelled.examples import Example
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.labelled.teacher_labels import TeacherLabels
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.paths import PathLike
from ..config import TrainConfig
from ..evaluation.calibration import Calibration
from ..evaluation.metrics import as_matrix, classification_scores
from ..model_io.metadata import HeadSpec
from ..model_io.pretrained import PretrainedModel
from ..run.best_model import metadata_after_stage
from .answer_prior import AnswerPrior
from .class_prior import ClassTexts
from .cue_prior import CuePrior
from .features import FrozenEncoder, Vectors
from .learner import FitResult, LearningCurve, RowIds
from .linear_probe import LinearModel, fit_probe

USUAL_C, FEW_LABELS_C = 0.01, 0.003  # scikit-learn's, for standardised features
_FEATURE_SCALE = 0.25  # keeps standardised features where the head's activation is nearly straight


class LinearLearner:
    """Without any training row, its head is what the `class_texts` alone say."""

    def __init__(
        self,
        train_config: TrainConfig,
        encoded: EncodedData,
        base_model: PretrainedModel,
        class_texts: ClassTexts | None = None,
        c: float = USUAL_C,
        needed: RowIds | None = None,
        word_prior: CuePrior | AnswerPrior | None = None,
    ) -> None:
        """It encodes the `needed` rows, or all, and the class texts in one pass."""
        self.train_config, self.encoded, self.base_model = train_config, encoded, base_model
        self._labelled = labelled = encoded.labelled
        self._class_texts, self._c = class_texts, c / _FEATURE_SCALE**2
        self._word_prior = word_prior
        self._label_ids, soft = labelled.label_ids(labelled.labels), labelled.soft_targets
        hard = as_matrix(self._label_ids, len(labelled.labels)).astype(float)
        self.targets = hard if soft is None else soft
        self.encoder = FrozenEncoder(base_model, train_config.precision, encoded.max_length)
        self.seen = class_texts.seen if class_texts else SeenRows()
        self.seen |= labelled.seen if isinstance(labelled, TeacherLabels) else SeenRows()
        rows = labelled.visible if needed is None else [labelled.visible[row] for row in needed]
        self.encoder.encode([*rows, *(class_texts.all if class_texts else ())])

    def vectors(self, rows: RowIds) -> Vectors:
        return self.encoder.encode([self._labelled.visible[row] for row in rows])

    def fit(
        self, folder: PathLike, train: RowIds, dev: RowIds, to_predict: RowIds, *, final: bool
    ) -> FitResult:
        head, curve = self.fit_head(train, dev)
        if final:
            self._save(folder, head, train)
        return FitResult(head_logits(head, self.vectors(to_predict)), curve)

    def fit_head(self, train: RowIds, dev: RowIds = ()) -> tuple[LabelHead, LearningCurve]:
        """The curve is of heads from an eighth of the rows, a quarter, a half and all."""
        labelled, texts = self._labelled, self._class_texts
        shuffler = np.random.default_rng(self.train_config.seed)
        rows = shuffler.permutation(np.array(labelled.with_augmented(train), int))
        vectors, of_dev = np.split(self.vectors([*rows, *dev]), [len(rows)])
        factory = LayerFactory(self.base_model.config, jnp.float32, nnx.Rngs(0))
        head = self.base_model.family.label_head.build(factory, len(labelled.labels))
        usual = self.encoder.encode(texts.typical) if texts and not len(rows) else vectors
        head.standardize(usual, _FEATURE_SCALE)

        def features_of(examples: Sequence[Example]) -> Vectors:
            return _head_features(head, self.encoder.encode(examples))

        of_words = self._word_prior and self._word_prior.weight(usual, vectors, self.targets[rows])
        prior = texts and texts.prior(
            features_of, _head_features(head, usual), of_words, labelled.multi_label, self._c
        )
        if prior and not len(rows):
            head.output.assign(*prior)
            return head, LearningCurve("training rows", [])
        features, of_dev = _head_features(head, vectors), _head_features(head, of_dev)
        sizes = sorted(
            {math.ceil(len(rows) / part) for part in ((8, 4, 2, 1) if len(dev) else (1,))}
        )
        probes = [self._probe(features[:size], rows[:size], prior) for size in sizes]
        head.output.assign(*probes[-1])
        scores = [self._macro_f1(probe.logits(of_dev), dev) for probe in probes if len(dev)]
        return head, LearningCurve("training rows", list(zip(sizes, scores, strict=False)))

    def _probe(self, features: Vectors, rows: np.ndarray, prior: LinearModel | None) -> LinearModel:
        weights = self._labelled.weights
        return fit_probe(
            features,
            self.targets[rows],
            np.ones(len(rows)) if weights is None else weights[rows],
            prior,
            multi_label=self._labelled.multi_label,
            c=self._c,
            balanced=self.train_config.class_weights,
        )

    def _macro_f1(self, logits: np.ndarray, rows: RowIds) -> float:
        calibration = Calibration(self._labelled.multi_label)
        true = [self._label_ids[row] for row in rows]
        predicted = calibration.predictions(calibration.probabilities(logits))
        return classification_scores(true, predicted, self._labelled.labels)["macro_f1"]

    def _save(self, folder: PathLike, head: LabelHead, train: RowIds) -> None:
        stored, dataset = self.base_model, self.encoded.dataset(train, (), ())
        stage = {"objective": "a head on the frozen encoder", "posts": len(dataset.train)}
        if self._class_texts and not len(train):
            posts = len(self._class_texts.all)
            stage = {"objective": "a head from a class file, without labels", "posts": posts}
        stage["seed"] = self.train_config.seed
        kind = HeadKind.MULTI_LABEL if self._labelled.multi_label else HeadKind.CLASSIFIER
        model = stored.load_with_head(HeadSpec(), jnp.float32, seed=0)
        model.kind, model.head = kind, nnx.data(head)
        seen = stored.seen | self.seen | SeenRows(dataset.train_hashes)
        metadata = metadata_after_stage(stored, kind, dataset, stage)
        stored.save_pretrained(folder / RUN_MODEL, model, metadata, seen)


@jax.default_matmul_precision("highest")
def head_logits(head: LabelHead, vectors: Vectors) -> Float[np.ndarray, "posts labels"]:
    if not len(vectors):
        return np.empty((0, head.output.weight.shape[0]))
    return np.asarray(head.logits(jnp.asarray(vectors), Dropout()), float)


@jax.default_matmul_precision("highest")
def _head_features(head: LabelHead, vectors: Vectors) -> Vectors:
    return np.asarray(head.features(jnp.asarray(vectors))) if len(vectors) else vectors
