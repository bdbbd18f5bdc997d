"""Fine-tunes the layers that the config names, which are all unless it says otherwise."""

import dataclasses
import math

import numpy as np

from ...flax_models.heads import LabelHead
from ...input_pipeline.labelled.encoding import EncodedData
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.manifests import read_json
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.outputs import write_json
from ...input_pipeline.storage.paths import PathLike, remove
from ..config import TrainConfig
from ..inference.predictor import Predictor
from ..model_io.ensemble import open_model
from ..model_io.pretrained import PretrainedModel
from ..run.metric_writer import read_metrics
from ..run.workdir import RunResults, drop_checkpoints
from ..stages import run_stage
from ..trainer import make_sampler
from .learner import FitResult, LearningCurve, RowIds

_LOGITS = "logits.json"
_CURVE_POINTS = 5


@dataclasses.dataclass(frozen=True)
class FullLearner:
    train_config: TrainConfig
    encoded: EncodedData
    base_model: PretrainedModel
    head: LabelHead | None = None  # to begin from
    seen: SeenRows | None = None  # by that head

    def fit(
        self, folder: PathLike, train: RowIds, dev: RowIds, to_predict: RowIds, *, final: bool
    ) -> FitResult:
        train_config, dataset = self.train_config, self.encoded.dataset(train, dev, ())
        steps_per_epoch = make_sampler(train_config, dataset).steps_per_epoch
        if not (folder / _LOGITS).exists():
            if not (final and len(dev)):
                epochs = math.ceil(train_config.epochs / (_CURVE_POINTS if len(dev) else 1))
                every = (not len(dev) and train_config.steps) or epochs * steps_per_epoch
                train_config = dataclasses.replace(train_config, patience=None, eval_every=every)
            if not RunResults.read(folder):
                run_stage(
                    train_config,
                    dataset,
                    self.base_model,
                    folder,
                    only_train=True,
                    fitted_head=self.head,
                    seen=self.seen,
                )
            predictor = Predictor(open_model(str(folder), unfinished=True), train_config.precision)
            if (posts := self.encoded.posts).layers_done:
                logits = predictor.all(posts.take(np.array(to_predict, int)))
            else:
                examples = self.encoded.labelled.examples
                logits = predictor.on_examples([examples[row] for row in to_predict])
            write_json(folder / _LOGITS, {"logits": logits.tolist()})
        drop_checkpoints(folder)
        if not final:
            remove(folder / RUN_MODEL)
        logits = np.reshape(
            read_json(folder / _LOGITS)["logits"], (-1, len(self.encoded.labelled.labels))
        )
        scored = [line for line in read_metrics(folder) if "dev_macro_f1" in line]
        points = [(line["step"] / steps_per_epoch, line["dev_macro_f1"]) for line in scored]
        return FitResult(logits, LearningCurve("epochs", points))
