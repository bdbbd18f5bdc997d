"""The ways to learn a classifier from labelled rows. A new one is a file, and a line here."""

from collections.abc import Callable

from ...input_pipeline.labelled.encoding import EncodedData
from ..config import TrainConfig
from ..model_io.pretrained import PretrainedModel
from .full import FullLearner
from .learner import Learner
from .linear import LinearLearner

LEARNERS: dict[str, Callable[[TrainConfig, EncodedData, PretrainedModel], Learner]] = {
    "full": FullLearner,
    "linear": LinearLearner,
}
