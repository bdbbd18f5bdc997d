"""Carries a plan out: adapts, learns from weak labels, trains each fold, calibrates and saves."""

import dataclasses
import logging
from typing import Any

from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...input_pipeline.storage.paths import PathLike
from ..hardware.devices import keeping_compilations
from ..learners.answer_prior import AnswerPrior
from ..learners.class_prior import ClassTexts
from ..learners.cue_directions import CueDirections
from ..learners.cue_prior import CuePrior
from ..learners.full import FullLearner
from ..learners.learner import Learner
from ..learners.linear_head import LinearLearner
from ..learners.select_encoder import select_encoder, thinned
from ..learners.teacher import learn_from
from ..learners.top_layers import TopLayersLearner
from ..model_io.ensemble import update_metadata
from ..model_io.metadata import ModelMetadata
from ..model_io.run_manifest import ADAPTED, FOLDS
from ..run.base_model import configured
from ..run.workdir import RunResults
from ..targets.evaluation import Evaluation
from .adapting_gain import adapting_gain
from .candidate import Candidate
from .describe import about_run, findings_of
from .plan import EncoderChoice, Method, TrainingPlan
from .question import answers_for
from .scoring import evaluate_held_out, rows_to_predict
from .splits import Fold

log = logging.getLogger(__name__)


@keeping_compilations()
def run_plan(plan: TrainingPlan, out: PathLike) -> Evaluation | None:
    """In a folder that the caller has locked, and finishes by writing the scores.

    Only the final model is kept. Without labels of the user's, there are no scores.
    """
    splits, target = plan.splits, plan.inputs.target
    # First, so that a failed download does not wait for the adapting.
    others = {name: Candidate.open(name, splits.labelled, plan.keys) for name in plan.alternatives}
    adapted = plan.default
    if plan.adaptation:
        model = configured(adapted.train_config, plan.adaptation.run(out / ADAPTED))
        adapted = adapted._replace(model=model)
    heads = _linear_heads(plan, adapted, others, out) if plan.choices else {}

    logits, curves, choice = [], {}, None
    for number, fold in enumerate(splits.models, start=1):
        final = fold is splits.final
        name = "dev rows" if final else f"fold {number}"  # those of its learning curve
        if splits.folds and plan.method is not Method.LINEAR:
            log.info("the final model" if final else f"{name} of {len(splits.folds)}")
        choice = _select(heads, fold) if heads else None
        if choice and final and len(heads) > 1:
            log.info("the final model starts from %s", heads[choice].base_model.name)
        learner = _learner(plan, heads[choice] if choice else None, adapted)
        folder = out if final else out / FOLDS / str(number)
        of_fold, curves[name] = learner.fit(
            folder, fold.train, splits.monitored(fold), rows_to_predict(plan, fold), final=final
        )
        logits.append(of_fold)

    if not splits.scored:
        _save(plan, out / RUN_MODEL, target.uncalibrated(plan.calibration.thresholds), {})
        RunResults(0, 0, None, None, None).write(out)  # last, as it marks the run finished
        return None
    about = about_run(plan, ModelMetadata.read(out / RUN_MODEL))
    if plan.adaptation and choice:
        *_, after = (it for it in plan.choices if it.is_adapted)
        gain = adapting_gain(plan, heads[after._replace(is_adapted=False)], heads[after])
        posts = len(plan.adaptation.selection.summary.hashes)
        about["adapting"] = gain | {"is_used": choice.is_adapted, "posts": posts}
    evaluation = evaluate_held_out(plan, logits, curves, about=about, findings=findings_of(plan))
    scores, names = evaluation.scores, ("rows", target.metric, f"{target.metric}_interval")
    held_out = {} if scores["hard_rows"] else {"held_out": {name: scores[name] for name in names}}
    _save(plan, out / RUN_MODEL, evaluation.calibration, held_out)
    return evaluation


def _linear_heads(
    plan: TrainingPlan, adapted: Candidate, others: dict[str, Candidate], out: PathLike
) -> dict[EncoderChoice, LinearLearner]:
    """`adapted` is the default, after any adapting."""
    inputs, taught = plan.inputs, adapted
    sentences = ClassTexts.of(plan.classes).sentences or [()] * len(inputs.target.labels)
    described = with_cues = ClassTexts(sentences, own_posts=inputs.typical)
    answers = answers_for(inputs.classes) if inputs.options.question else ()
    if inputs.posts and inputs.options.classes and plan.classes and not inputs.options.question:
        excluded = set(inputs.labelled.hashes.tolist())
        cues, other_posts = inputs.posts.by_class(plan.classes, excluded, others=not inputs.weak)
        with_cues = ClassTexts(sentences, [cues], other_posts)
    if inputs.weak and plan.weak_config:
        log.info("learning from the other model's labels")
        folder = out / ADAPTED / "weak_labels"
        model = learn_from(inputs.weak.teacher, adapted.model, plan.weak_config, folder)
        taught = adapted._replace(model=model)
    # Without labels of the user's, the weak labels are the training rows, and so no prior.
    weak = [inputs.weak.teacher] if inputs.weak and inputs.labelled.examples else []

    def head_for(choice: EncoderChoice) -> LinearLearner:
        candidate, texts = taught if choice.uses_weak_labels else adapted, with_cues
        is_unadapted = bool(plan.adaptation) and not choice.is_adapted
        if choice.alternative or is_unadapted:
            candidate, texts = others.get(choice.alternative or "", plan.default), described
        if choice.uses_weak_labels:
            texts = dataclasses.replace(texts, teachers=[*weak, *texts.teachers])
        train_config, model, encoded = candidate
        learned = CueDirections.of(model) if plan.class_cues and not is_unadapted else None
        prior = learned and CuePrior(learned, plan.class_cues)
        prior = AnswerPrior.of(model, answers) if answers else prior
        return LinearLearner(
            *(train_config, encoded, model, texts if texts.all or prior else None, plan.c),
            needed=thinned(plan.splits.final.train) if plan.method is Method.FULL else None,
            word_prior=prior,
        )

    return {choice: head_for(choice) for choice in plan.choices}


def _select(heads: dict[EncoderChoice, LinearLearner], fold: Fold) -> EncoderChoice:
    """Each fold chooses by its own rows, so that no row is scored by a choice that it made."""
    choices, rows = list(heads), thinned(fold.train)
    if len(choices) == 1:
        return choices[0]
    vectors = [head.vectors(rows) for head in heads.values()]
    return choices[select_encoder(vectors, heads[choices[0]].targets[rows], choices[0].is_adapted)]


def _learner(plan: TrainingPlan, head: LinearLearner | None, adapted: Candidate) -> Learner:
    if head and plan.method is not Method.FULL:
        return head if plan.method is Method.LINEAR else TopLayersLearner(head)
    model = head.base_model if head else adapted.model
    return FullLearner(adapted.train_config, adapted.encoded, model)


def _save(plan: TrainingPlan, folder: PathLike, calibration: Any, notes: dict[str, Any]) -> None:
    """With its calibration, the rows that tuned it, and `notes` on its last stage."""
    metadata, order = plan.inputs.target.apply(calibration, folder), plan.inputs.options.label_order
    *earlier, last = metadata.history
    history = (*earlier, last | notes | ({"label_order": order} if order else {}))
    tuned = SeenRows(tuned=plan.splits.labelled.hashes[plan.splits.final.tuning])
    update_metadata(folder, dataclasses.replace(metadata, history=history), tuned)
