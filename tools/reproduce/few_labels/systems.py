"""pragmax and the baselines, as systems that learn from one draw and label the scored rows."""

import dataclasses
import hashlib
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ....input_pipeline.labelled.examples import Example
from ....input_pipeline.storage.manifests import fingerprint_of
from ....train.learners.baselines import tfidf_predictions
from ....train.learners.features import FrozenEncoder
from ....train.learners.linear_head import head_logits
from ....train.model_io.folder import ModelFolder
from ... import api
from .tasks import FewLabelsTask, Rows


class Predictions(NamedTuple):
    labels: Sequence[str]
    seconds: float  # to learn; labelling the scored rows is not counted


System = Callable[[FewLabelsTask, Rows, list[str], int], Predictions]
"""From a task, the rows to learn from, the texts to label, and a seed."""


def tfidf(task: FewLabelsTask, train: Rows, scored: list[str], seed: int) -> Predictions:
    labels, start = sorted(set(train.labels)), time.perf_counter()
    known, unknown = ([Example(text, ()) for text in texts] for texts in (train.texts, scored))
    true = [(labels.index(label),) for label in train.labels]
    predicted = tfidf_predictions(known, true, unknown, len(labels), multi_label=False)
    return Predictions([labels[label] for (label,) in predicted], time.perf_counter() - start)


@dataclasses.dataclass(frozen=True)
class Pragmax:
    """Calls `finetune` as a user would, so its time includes the folds and the report."""

    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    wording: int | None = None  # which of the task's questions to ask
    _encodings: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __call__(
        self, task: FewLabelsTask, train: Rows, scored: list[str], seed: int
    ) -> Predictions:
        options = {**self.options, "seed": seed}
        if self.wording is not None:
            options["question"] = task.questions[self.wording]
        if options.get("adapt_minutes") == 0 or not train.texts:
            options["classes"] = task.classes
        table = {"text": train.texts, "label": train.labels} if train.texts else None
        with tempfile.TemporaryDirectory(prefix="pragmax-") as scratch:
            start = time.perf_counter()
            api.finetune(table, out=Path(scratch) / "run", **options)
            seconds = time.perf_counter() - start
            return Predictions(self._predict(ModelFolder.open(f"{scratch}/run"), scored), seconds)

    def _predict(self, folder: ModelFolder, texts: list[str]) -> list[str]:
        """Draws that leave the encoder as it was share its encodings."""
        stored, model = folder.metadata, folder.load()
        top_layer = vars(model.encoder)["layers"][-1]  # it learns if any layer does
        arrays = (np.asarray(array).tobytes() for array in jax.tree.leaves(top_layer))
        weights = hashlib.sha256(b"".join(arrays)).hexdigest()
        key = fingerprint_of(
            [weights, repr(stored.pooling), stored.hidden_cues, stored.max_length, texts]
        )
        if key not in self._encodings:
            reading = stored.cleaning, stored.hidden_cues
            examples = [Example.from_raw(text, (), None).as_read(*reading) for text in texts]
            encoder = FrozenEncoder(folder, "float32", stored.max_length)
            self._encodings[key] = encoder.encode(examples)
        calibration = stored.calibration
        probabilities = calibration.probabilities(head_logits(model.head, self._encodings[key]))
        return [stored.labels[label] for (label,) in calibration.predictions(probabilities)]
