"""Fits a linear head first, and then tunes the encoder's top layers to suit it (LP-FT)."""

import dataclasses

import numpy as np

from ...input_pipeline.storage.paths import PathLike
from .full import FullLearner
from .learner import FitResult, RowIds
from .linear_head import LinearLearner, head_logits

_RELEVANT = 10  # a logit beyond this is that of a label which no training row has


@dataclasses.dataclass(frozen=True)
class TopLayersLearner:
    """The config says how many layers. They may be all."""

    linear: LinearLearner

    def fit(
        self, folder: PathLike, train: RowIds, dev: RowIds, to_predict: RowIds, *, final: bool
    ) -> FitResult:
        linear = self.linear
        head, curve = linear.fit_head(train, dev)
        # A head that is sure of its training rows would leave the layers nothing to learn.
        logits = head_logits(head, linear.vectors(train))
        logits = logits[:, np.abs(logits).min(axis=0) < _RELEVANT]
        if not linear.encoded.labelled.multi_label:
            logits -= logits.mean(axis=1, keepdims=True)
        # Only classes are weighted. The logits of ratings already have the scale of their targets.
        if logits.size and linear.train_config.class_weights:
            head.rescale(1 / max(float(logits.std()), 0.1), np.zeros(1))
        # Dropout before the features are centred would drown them.
        config = dataclasses.replace(linear.base_model.config, classifier_dropout=0.0)
        model = dataclasses.replace(linear.base_model, config=config)
        encoded, tuned_layers = linear.encoded, linear.train_config.tuned_layers
        if tuned_layers and linear.train_config.epochs > 1:
            posts = linear.encoder.with_lower_states(encoded.posts, tuned_layers)
            encoded = dataclasses.replace(encoded, posts=posts)
        tuning = FullLearner(linear.train_config, encoded, model, head, linear.seen)
        tuned = tuning.fit(folder, train, dev if final else (), to_predict, final=final)
        return FitResult(tuned.logits, curve._replace(unit="rows for the head"))
