"""What `finetune` tells the user about a plan: its method, its model, and what to beware of."""

from collections.abc import Iterator
from typing import Any

from ... import __version__
from ...configs.options import MULTILINGUAL_MODEL, FinetuneOptions
from ...flax_models.heads import HeadKind
from ...input_pipeline.corpus.tone import MIN_POSTS, TOPIC
from ...input_pipeline.labelled.classes import summary
from ...input_pipeline.labelled.data_report import DataReport
from ...input_pipeline.labelled.giveaways import kept_cues
from ...input_pipeline.labelled.sheets import RANDOM, STRATIFIED
from ...input_pipeline.labelled.votes import is_tied
from ...input_pipeline.storage.paths import short_name
from ..config import TrainConfig
from ..evaluation.hard_rows import drawn_as
from ..model_io.metadata import ModelMetadata
from .plan import Method, TrainingPlan
from .question import answers_for, proposed_flag
from .splits import SMALL_TABLE
from .unlabelled import listed

_SHOWN_APART = (
    *("init", "question", "frozen", "epochs", "batch_size", "learning_rate"),
    *("seed", "encoding", "sheet"),
)
_CUES_SHOWN, _FEW_CUE_POSTS = 8, 200


def describe_training(plan: TrainingPlan) -> str:
    sentence = f"{plan.method.value}, {plan.reason}"
    if plan.weak_config and not plan.splits.scored:
        return f"The weak labels tune the encoder, and then a linear head, {plan.reason}"
    if plan.method is Method.LINEAR:
        return sentence
    return f"{sentence} ({_schedule(plan.default.train_config)})"


def describe_encoder(plan: TrainingPlan) -> str:
    inputs, model = plan.inputs, plan.default.model
    sentence = f"It starts from {short_name(model.name)}"
    if asked := model.metadata.pooling.prompt.question:
        sentence += f", and asks of each post: “{asked}”"
        if inputs.typical:
            sentence += f" Its lean is measured on {len(inputs.typical):,} of your posts."
        elif not plan.splits.final.train:
            sentence += " Give it a table of your posts too, by which to correct its lean."
        return sentence
    if not (inputs.english or inputs.options.init or inputs.options.network):
        sentence += ", as the texts are not mostly English"
    if model.metadata.pooling.mode == "mask":
        sentence += ", read at the blank in a prompt"
    if plan.adaptation:
        is_new = plan.adaptation.flops_left
        sentence += ", which it first adapts" if is_new else ", as already adapted in the cache"
    for name in plan.alternatives:
        sentence += f", or from {name} if that suits the labels clearly better"
    if plan.weak_config:
        layers = "its top layers" if plan.weak_config.tuned_layers else "all its layers"
        sentence += f". The weak labels first tune {layers} ({_schedule(plan.weak_config)})"
    if not plan.splits.final.train:
        source = (
            "the posts that have their cues" if inputs.posts else "their names and descriptions"
        )
        sentence += f", and learns the classes from {source}"
        if inputs.english and not (inputs.posts or inputs.options.init):
            sentence += f". It reads English; for other posts, add --init {MULTILINGUAL_MODEL}"
    return f"{sentence}."


def suggest_question(plan: TrainingPlan) -> list[str]:
    """A line, where a question was measured to help: on English posts, with few labels."""
    inputs, options = plan.inputs, plan.inputs.options
    if options.question or not inputs.english or len(inputs.labelled.examples) >= SMALL_TABLE:
        return []
    columns = inputs.labelled.columns.get("labels", [])
    flag = proposed_flag(inputs.classes, columns[0] if len(columns) == 1 else "", options.rating)
    return [f"A question would probably help, with a slower model of 3 GB; try {flag}"]


def findings_of(plan: TrainingPlan) -> list[str]:
    of_rows = DataReport.of(plan.default.encoded).findings if plan.splits.final.train else []
    return [*of_rows, *_cautions(plan), *_about_posts(plan), *_about_cues(plan)]


def about_run(plan: TrainingPlan, metadata: ModelMetadata) -> dict[str, Any]:
    options, splits = plan.inputs.options, plan.splits
    return {
        "table": splits.labelled.name,
        "encoder": short_name(options.word_vectors or options.init or metadata.base_model),
        "base_model": short_name(metadata.base_model),
        "base_commit": metadata.base_commit,
        "kept_cues": list(kept_cues(plan.inputs.labelled)),
        "frozen": options.frozen,
        "question": metadata.pooling.prompt.question,
        "weak_source": plan.inputs.weak.source if plan.inputs.weak else "",
        "training": describe_training(plan),
        "options": _other_options(options),
        "folds": None if splits.has_test else len(splits.folds),
        "seed": options.seed,
        "version": __version__,
    }


def _schedule(train_config: TrainConfig) -> str:
    epochs = "1 epoch" if train_config.epochs == 1 else f"{train_config.epochs} epochs"
    return f"{epochs}, batches of {train_config.batch_size}, rate {train_config.learning_rate:g}"


def _other_options(options: FinetuneOptions) -> str:
    """As they were typed, less those that a report shows in a place of their own."""

    def is_shown_apart(name: str) -> bool:
        names_columns = name.endswith(("_column", "_columns")) and "adapt" not in name
        return names_columns or name in _SHOWN_APART

    return " ".join(options.as_typed(name) for name in options.given() if not is_shown_apart(name))


def _about_posts(plan: TrainingPlan) -> Iterator[str]:
    if not plan.adaptation:
        return
    selection = plan.adaptation.selection
    found = selection.summary
    cues = len(found.learned.keys() - {TOPIC})
    taken = f"Of {found.read:,} unlabelled posts, it adapts to {len(found.hashes):,}"
    taken += f", with {cues:,} closing cues" if cues else ""
    if len(found.hashes) == selection.size:
        taken += ", as many as the time allows (see --adapt-minutes)"
    elif len(found.hashes) + sum(found.dropped.values()) < found.read:
        taken += ", as the others end in a rare cue, a topic's, or none"
    yield f"{taken}; dropped: {listed(found.dropped)}"
    if not found.learned:
        yield (
            f"Under {MIN_POSTS:,} of them end in a common hashtag or emoji, so the model only "
            "guesses hidden words, which adds little; collect posts that do, or name a column "
            "of cues with --adapt-cue-column"
        )
    elif not found.has_tones:
        yield "Few of their hashtags and emoji carry a tone, so it learns their topics"
    elif found.topics:
        shown = " ".join(found.topics[:_CUES_SHOWN])
        yield f"Cues that mark a topic rather than a tone, and are used less: {shown}"


def _about_cues(plan: TrainingPlan) -> Iterator[str]:
    lacking = []
    for described, cues in zip(plan.inputs.classes, plan.class_cues, strict=False):
        if cues:
            yield f"Cues for {described.name}: {' '.join(cues)}{_posts_with(cues, plan)}"
        # A class such as `not ironic` is known by what it lacks.
        elif described.wordings or described.cues or not described.sentences:
            lacking.append(described.name)
    if lacking:
        yield (
            f"No cue that the model learns is known to suit {' or '.join(lacking)}; "
            "list some with --classes, or the labelled posts alone will pick them"
        )


def _posts_with(cues: tuple[str, ...], plan: TrainingPlan) -> str:
    if not plan.adaptation:
        return ""
    posts = sum(plan.adaptation.selection.summary.learned[cue] for cue in cues)
    if posts < _FEW_CUE_POSTS:
        return f" (only {posts:,} posts, where {_FEW_CUE_POSTS} or more are wanted)"
    return f" ({posts:,} posts)"


def _cautions(plan: TrainingPlan) -> Iterator[str]:
    options, weak, splits = plan.inputs.options, plan.inputs.weak, plan.splits
    labelled, model = plan.inputs.labelled, plan.default.model
    if options.classes and plan.classes:
        yield summary(plan.classes, finds_cues=bool(options.adapt or options.question))
    elif options.classes:
        yield "The class file only confirms how labels are spelt, and teaches this model nothing"
    if options.question and plan.inputs.classes and not answers_for(plan.inputs.classes):
        yield "The question helps more if each class has a word; rename them, or see --classes"
    yield from weak.findings if weak else ()
    tied = (is_tied(example, labelled.multi_label) for example in labelled.examples)
    if ties := plan.inputs.target.has_classes and sum(tied):
        yield f"Posts whose votes are tied, so that a lot settles what is scored: {ties:,}"
    if weak and not all(example.weak_label for example in labelled.examples):
        yield "The other model is not scored, as it has not labelled all of your rows"
    if labelled.examples and drawn_as(labelled, RANDOM, STRATIFIED)[splits.final.train].any():
        yield "A random sample that this model learns from cannot serve `estimate` with it"
    if labelled.examples and (unscored := splits.seen_before):
        yield f"Rows that a model has seen, or their near copies, not scored: {unscored:,}"
    if (cues := labelled.examples and " ".join(kept_cues(labelled))) and options.keep_cues:
        yield f"Hashtags and emoji that give a label away, on which the scores may rest: {cues}"
    elif cues:
        yield f"Emoji that carry the labels where the words do not, and are kept: {cues}"
    length, mode = plan.default.encoded.max_length, model.metadata.pooling.mode
    if options.max_length not in (None, length):
        yield f"The model cannot read more than {length:,} tokens, so --max-length is lowered"
    if options.pooling and model.why_no_class(HeadKind.CLASSIFIER):
        yield f"With {mode} pooling, this classifier cannot be exported"
    if any(table.find(("label_probability",)) for table in labelled.tables):
        yield "This table was checked against a model's predictions, so its scores may run high"
