"""Decides how a model learns from its inputs, before any training.

| Training rows | Method                                       | Scored by             |
|---------------|----------------------------------------------|-----------------------|
| under 100     | a linear head on the frozen encoder          | 5 folds               |
| under 2,000   | that head, and then the encoder's top layers | 3 folds               |
| more          | the whole model, under a new head            | a tenth, as test rows |

`_method` has the exceptions: flags, questions, very uneven classes, and large tables with a prior.
"""

import collections
import dataclasses
import enum
from typing import Any, NamedTuple

import numpy as np

from ...configs.options import TOPIC_MODEL, FinetuneOptions
from ...errors import as_flag, refuse_unused
from ...flax_models.heads import HeadKind
from ...flax_models.model import head_variant
from ...input_pipeline.corpus.tone import TOPIC
from ...input_pipeline.labelled.classes import MAX_CLASSES, ClassDescription
from ...input_pipeline.labelled.encoding import number_label_sets
from ...input_pipeline.labelled.examples import AUGMENTED, TRAIN
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.labelled.teacher_labels import TeacherLabels
from ...input_pipeline.sampler import Negatives
from ..config import TrainConfig
from ..evaluation.fold_calibration import CalibrationPlan
from ..learners.cue_directions import known_cues
from ..learners.cue_prior import match_cues
from ..learners.features import FrozenEncoder
from ..learners.linear_head import FEW_LABELS_C, USUAL_C
from ..model_io.pretrained import PretrainedModel
from ..model_io.sentence_export import is_sentence_encoder
from ..objectives.registry import classification_of
from .adapt import Adaptation
from .candidate import Candidate, given_keys
from .inputs import Inputs
from .schedule import top_layer_keys, weak_label_keys, whole_model_keys
from .splits import SMALL_TABLE, Splits

# Tuning the top layers added 0.035 of macro-F1 with 200 labels, and nothing with 32.
_LEAST_TO_TUNE, _LEAST_OUTSIDE_COMMONEST = 100, 40  # rows
_LEAST_TO_TEACH = 500  # weak labels, from which they tune the layers, where most of their gain is
_LEAST_FOR_THRESHOLDS = 500  # rows
# A model's logits for some of its training rows show their spread and, with more, their offsets.
_ROWS_FOR_A_SPREAD, _ROWS_FOR_OFFSETS = 48, 2000
_FOLDS, _LINEAR_FOLDS = 3, 5
_SCHEDULE = ("epochs", "batch_size", "learning_rate")
_OTHER_HEADS = ("powerset", "chain", "task_labels", "network")
_OF_THE_WHOLE_MODEL = ("full", "focal_gamma", "negatives", *_OTHER_HEADS)


class Method(enum.Enum):
    LINEAR = "A linear head on the frozen encoder"
    TOP_LAYERS = "A linear head, and then the top layers"
    LINEAR_THEN_FULL = "A linear head, and then the whole model"
    FULL = "The whole model"


class EncoderChoice(NamedTuple):
    alternative: str | None  # a model's name; None is the default
    uses_weak_labels: bool  # as its head's prior and, with a `weak_config`, to tune the default
    is_adapted: bool = False


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    """Its fields stand in the order in which they are carried out."""

    inputs: Inputs
    adaptation: Adaptation | None  # the encoder first learns the cues of unlabelled posts
    weak_config: TrainConfig | None  # then it is tuned on the weak labels
    classes: list[ClassDescription]  # their descriptions and cue posts give the head a prior
    default: Candidate
    class_cues: list[tuple[str, ...]]  # of those that the encoder learns, or has learned
    choices: list[EncoderChoice]  # each fold takes the first, unless its rows favour another
    keys: dict[str, Any]  # of the config, for any of them
    splits: Splits
    method: Method
    reason: str  # for the method
    c: float  # the linear head's inverse penalty
    calibration: CalibrationPlan

    @property
    def alternatives(self) -> list[str]:
        return [choice.alternative for choice in self.choices if choice.alternative]

    def summary(self) -> dict[str, Any]:
        """For `run.json`, whose settings hold the schedule."""
        selection = self.inputs.selection
        return {
            "target": type(self.inputs.target).__name__,
            "adapts_to": len(selection.summary.hashes) if selection else 0,
            "weak_labels": len(self.inputs.weak.teacher.examples) if self.inputs.weak else 0,
            "tunes_on_weak_labels": bool(self.weak_config),
            "classes": [described.line for described in self.classes],
            "encoder_choices": [choice._asdict() for choice in self.choices],
            "folds": len(self.splits.folds),
            "scored_rows": len(self.splits.scored),
            "method": self.method.name.lower(),
            "c": self.c,
            "calibration": self.calibration._asdict(),
        }


def make_plan(inputs: Inputs) -> TrainingPlan:
    """It reads none of the user's files, and trains nothing."""
    options, target, model = inputs.options, inputs.target, inputs.model
    has_labels = bool(inputs.labelled.examples)
    method, reason = _method(inputs)
    begins_linear = method is not Method.FULL
    splits = _splits(inputs, method)
    rows = len(splits.final.train)

    keys = (
        top_layer_keys(rows, options.batch_size)
        if method is Method.TOP_LAYERS
        else whole_model_keys(_rows_an_epoch(splits, options), options)
    )
    keys |= {} if options.word_vectors else {"init_from": model.name}
    keys |= {"head_learning_rate": 0.0} if method is Method.LINEAR_THEN_FULL else {}
    if begins_linear and target.has_classes:
        keys["class_weights"] = True  # or a large class would drown a small one
    keys |= given_keys(options, inputs.labelled)
    # At the blank in a prompt, macro-F1 was 0.02 to 0.04 above that from the mean of the tokens.
    is_prompted = inputs.english and (begins_linear or options.adapt) and _fills_blanks(model)
    pooling = options.pooling or ("mask" if is_prompted else None)
    default = Candidate.of(model, splits.labelled, keys | {"pooling": pooling})

    weak_config = _weak_config(inputs, default.train_config)
    adaptation = inputs.selection and Adaptation.of(
        inputs.selection, default.model, default.train_config.precision
    )
    return TrainingPlan(
        inputs=inputs,
        adaptation=adaptation,
        weak_config=weak_config,
        classes=_classes_for_a_prior(inputs) if begins_linear else [],
        default=default,
        class_cues=_class_cues(inputs, default) if begins_linear else [],
        choices=_choices(inputs, begins_linear, bool(weak_config)),
        keys=keys,
        splits=splits,
        method=method,
        reason=reason,
        c=FEW_LABELS_C if rows < SMALL_TABLE or not has_labels else USUAL_C,
        calibration=_calibration(inputs, method, splits, default),
    )


def _method(inputs: Inputs) -> tuple[Method, str]:
    options, family = inputs.options, inputs.model.family
    given, has_prior = options.given(), inputs.weak or inputs.is_described
    train = inputs.labelled.only(inputs.labelled.rows_in(TRAIN))
    rows, asking = len(train.examples), [name for name in _OF_THE_WHOLE_MODEL if name in given]
    other_head = next((as_flag(name) for name in _OTHER_HEADS if name in given), None)
    if not (other_head or options.frozen or family.label_head.reads_pooled):
        other_head = family.name
    if other_head:
        # A class file with names alone still vouches for labels that look misspelt.
        priors = ["weak_column", *(["classes"] if inputs.is_described or not rows else [])]
        refuse_unused(given, dict.fromkeys(priors, f"a linear head, unlike {other_head}"), as_flag)
        return Method.FULL, f"as {other_head} has a head of its own"
    if options.frozen:
        return Method.LINEAR, "as --frozen asks"
    if options.question:
        return Method.LINEAR, "as a question needs no more"
    if not rows:
        return Method.LINEAR, "as there are no labels of yours"
    if asking:
        return (
            Method.LINEAR_THEN_FULL if has_prior else Method.FULL,
            f"as {as_flag(asking[0])} asks",
        )
    if rows >= SMALL_TABLE and not has_prior:
        return Method.FULL, f"for {rows:,} rows"
    outside = rows - max(collections.Counter(train.label_ids(train.labels)).values())
    if rows >= _LEAST_TO_TUNE and outside >= _LEAST_OUTSIDE_COMMONEST:
        return Method.TOP_LAYERS, f"for {rows:,} rows"
    if schedule := [name for name in _SCHEDULE if name in given]:
        return Method.TOP_LAYERS, f"as {as_flag(schedule[0])} asks"
    if rows >= _LEAST_TO_TUNE:
        return Method.LINEAR, f"as only {outside} rows are outside the commonest class"
    return Method.LINEAR, f"for {rows:,} rows"


def _choices(inputs: Inputs, begins_linear: bool, tunes_on_weak: bool) -> list[EncoderChoice]:
    """After the first come those without a stage that may do harm, and then one for topics."""
    options, has_weak, adapts = inputs.options, bool(inputs.weak), bool(inputs.selection)
    if not (begins_linear or (adapts and inputs.model.family.label_head.reads_pooled)):
        return []
    choices = [EncoderChoice(None, has_weak, adapts)]
    if not inputs.labelled.examples:
        return choices
    if tunes_on_weak:
        choices.append(EncoderChoice(None, False, adapts))
    if adapts:
        choices.append(choices[-1]._replace(is_adapted=False))
    if (
        begins_linear
        and inputs.english
        and not (options.init or options.pooling or options.question)
    ):
        choices.append(EncoderChoice(TOPIC_MODEL, has_weak))
    return choices


def _class_cues(inputs: Inputs, default: Candidate) -> list[tuple[str, ...]]:
    """The encoder compares their names, as it is before any adapting."""
    cues = (
        tuple(inputs.selection.summary.learned) if inputs.selection else known_cues(default.model)
    )
    if not cues:
        return []
    if not inputs.classes:
        return [()] * len(inputs.target.labels)
    encoder = FrozenEncoder(default.model, default.train_config.precision, None)
    return match_cues(inputs.classes, [cue for cue in cues if cue != TOPIC], encoder)


def _splits(inputs: Inputs, method: Method) -> Splits:
    """Without labels of the user's, the head learns from the weak labels, or from no rows."""
    labelled, options, labels = inputs.labelled, inputs.options, inputs.target.labels
    if not labelled.examples:
        no_rows = TeacherLabels.of(labelled, labels, np.empty((0, len(labels))), SeenRows())
        return Splits.unscored(inputs.weak.teacher if inputs.weak else no_rows)
    usual_folds = _LINEAR_FOLDS if method is Method.LINEAR and not options.frozen else _FOLDS
    return Splits.of(
        labelled, inputs.seen, inputs.model.name, options.folds, options.seed, usual_folds
    )


def _weak_config(inputs: Inputs, train_config: TrainConfig) -> TrainConfig | None:
    """Where the user has no labels, this is the only training that a schedule can be meant for."""
    options, given = inputs.options, inputs.options.given()
    if not inputs.weak or options.frozen or options.question:
        return None
    teacher, asked = inputs.weak.teacher, {}
    if not inputs.labelled.examples:
        asked = {
            name: given[name] for name in (*_SCHEDULE, "focal_gamma", "negatives") if name in given
        }
        asked |= {"tuned_layers": None} if options.full else {}
    is_varied = np.ptp(teacher.probabilities, axis=0).any()
    if asked or (len(teacher.examples) >= _LEAST_TO_TEACH and is_varied):
        return dataclasses.replace(train_config, **weak_label_keys() | asked)
    return None


def _classes_for_a_prior(inputs: Inputs) -> list[ClassDescription]:
    """Without a class file, the names of the labels describe them, if they are all words.

    That added 0.02 of macro-F1 from 32 labels, and 0.01 from 200.
    """
    classes = inputs.classes
    are_words = len(classes) <= MAX_CLASSES and all(described.sentences for described in classes)
    return classes if inputs.options.classes or (are_words and not inputs.labelled.paired) else []


def _calibration(
    inputs: Inputs, method: Method, splits: Splits, default: Candidate
) -> CalibrationPlan:
    train_config, model, encoded = default
    thresholds, rows = (), splits.final.train
    if rows:
        objective = classification_of(train_config, encoded.dataset(rows, (), ()))
        head_variant(model.config, objective.head)  # refuses a head that cannot fit
        thresholds = objective.thresholds
    # Thresholds from few rows would fit noise, so only the probabilities are calibrated.
    keeps_labels = (
        method is not Method.FULL
        and len(rows) < _LEAST_FOR_THRESHOLDS
        and inputs.target.has_classes
        and not (inputs.target.multi_label or thresholds)
    )
    is_evened = train_config.class_weights or train_config.negatives
    favours_rare = bool(is_evened or splits.labelled.rows_in(AUGMENTED))
    folds_differ = not (keeps_labels and method is Method.LINEAR)
    sampled = _ROWS_FOR_A_SPREAD if keeps_labels else _ROWS_FOR_OFFSETS
    return CalibrationPlan(
        keeps_labels, thresholds, favours_rare, sampled if splits.folds and folds_differ else 0
    )


def _rows_an_epoch(splits: Splits, options: FinetuneOptions) -> int:
    if not options.negatives:
        return len(splits.final.train)
    label_sets = number_label_sets(splits.labelled)[1][splits.final.train]
    return Negatives(label_sets == np.bincount(label_sets).argmax(), options.negatives).posts


def _fills_blanks(model: PretrainedModel) -> bool:
    """Whether it can answer an English prompt, and still be exported."""
    return (
        model.metadata.head is HeadKind.MASKED_TOKENS
        and not is_sentence_encoder(model.metadata)
        and "mask_token" in model.tokenizer.special_tokens
        and not model.with_pooling("mask").why_no_class(HeadKind.CLASSIFIER)
    )
