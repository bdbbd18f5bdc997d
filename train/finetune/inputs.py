"""Reads what a plan is made from, and opens the model of --init or the one for the language."""

import dataclasses
import logging

from ...configs.options import (
    DEFAULT_MODEL,
    MULTILINGUAL_MODEL,
    QUESTION_MODEL,
    TOPIC_MODEL,
    FinetuneOptions,
)
from ...errors import InputError, as_flag, refuse_unused
from ...input_pipeline.labelled.classes import ClassDescription, for_labels, read_classes
from ...input_pipeline.labelled.examples import TRAIN, Example, LabelledData, label_names
from ...input_pipeline.labelled.giveaways import hide_giveaways
from ...input_pipeline.labelled.label_order import in_order
from ...input_pipeline.labelled.reader import CENTRING_POSTS
from ...input_pipeline.labelled.seen import SeenRows
from ...input_pipeline.labelled.weak_labels import WeakLabels
from ...input_pipeline.storage.paths import parse_path, short_name
from ...input_pipeline.tables.raw_posts import sample_of
from ...input_pipeline.text.language import is_english
from ..model_io.pretrained import PretrainedModel
from ..model_io.seen_rows import seen_rows
from ..run.base_model import open_base_model
from ..targets.registry import target_of_table
from ..targets.target import Target
from .adapt import select_posts
from .candidate import given_keys, table_config
from .cue_selection import CueSelection
from .question import MOST_UNKNOWN, asking
from .unlabelled import UnlabelledPosts

log = logging.getLogger(__name__)

_WITHOUT_A_TABLE = (
    "init",
    "question",
    "classes",
    "pooling",
    "max_length",
    "precision",
    "seed",
    "frozen",
)
_OF_POSTS = ("text_column", "pair_column", "multi_label", "encoding", "sheet")


@dataclasses.dataclass(frozen=True)
class Inputs:
    options: FinetuneOptions
    labelled: LabelledData  # the user's own labels, of which there may be none
    target: Target
    classes: list[ClassDescription]  # one for each label, by the class file or else by its name
    weak: WeakLabels | None
    posts: UnlabelledPosts | None  # of --adapt
    selection: CueSelection | None  # of them, unless --adapt-minutes is 0
    typical: list[Example]  # without any labels, the posts on which a model's answers are centred
    english: bool
    model: PretrainedModel  # of --init, or the default for the language
    seen: SeenRows  # by that model, once it is adapted

    @property
    def is_described(self) -> bool:
        """Whether a class file says more than the names."""
        return any(described.phrases or described.cues for described in self.classes)


def read_inputs(labelled: LabelledData | None, options: FinetuneOptions) -> Inputs:
    """The options that it keeps have the question that is really asked, if any is."""
    given, path = labelled, parse_path(options.classes or "")
    has_labels = bool(labelled and labelled.examples)
    labelled = labelled or _no_table(options)
    if has_labels:
        labelled.require_learnable()
        labelled = labelled if options.keep_cues else hide_giveaways(labelled)
    elif labelled.unlabelled:
        _refuse_all_but(options, (*_WITHOUT_A_TABLE, *_OF_POSTS), "a table with labels")
    else:
        unused: dict[str, str] = dict.fromkeys(("folds", "by"), "a table with labels of your own")
        refuse_unused(options.given(), unused, as_flag)
    keys = given_keys(options, labelled)
    if options.question and options.adapt and (has_labels or options.weak_column):
        raise InputError(
            "a model that is asked a question cannot learn from hashtags and emoji; "
            "leave out --adapt or --question"
        )
    posts = UnlabelledPosts(options) if options.adapt else None

    in_file = read_classes(path, least=1 if has_labels else 2) if options.classes else []
    names = label_names(described.name for described in in_file)
    target = target_of_table(labelled, names, rating=options.rating)
    in_order(target.labels, options.label_order)  # refuses an unknown one
    classes = for_labels(target.labels, in_file) if target.has_classes else []
    weak = None
    if options.weak_column:
        weak = WeakLabels.of(labelled, target.labels, target.soft_target, options.seed)
    elif not has_labels:
        # `no` is an answer, but makes no sentence that could stand in for the user's posts.
        has_posts = options.question and (posts or labelled.unlabelled)
        if wordless := [it for it in classes if not (it.answer if has_posts else it.sentences)]:
            or_posts = (
                ", or give a table of posts" if options.question and wordless[0].answer else ""
            )
            raise InputError(
                f"{path} says nothing of the class {wordless[0].name!r}; "
                f"after its name, add a colon and some words or cues{or_posts}"
            )

    typical = list(labelled.unlabelled)
    if posts and options.question:
        drawn = sample_of(posts.texts(), CENTRING_POSTS, options.seed, "centre")
        typical = [Example(text, ()) for text in drawn]
    rows = labelled.only(labelled.rows_in(TRAIN)).examples or labelled.weakly_labelled or typical
    words = ", ".join(phrase for it in classes for phrase in (it.name, *it.phrases))
    texts = [row.text for row in rows] or [words.replace("_", " ")]
    english = posts.is_english if posts and not rows else is_english(texts)
    if not options.word_vectors:
        # From the names of classes alone, a sentence encoder does better than a prompt.
        for_english = DEFAULT_MODEL if rows or posts else TOPIC_MODEL
        usual = for_english if english or options.network else MULTILINGUAL_MODEL
        keys["init_from"] = options.init or (QUESTION_MODEL if options.question else usual)
    model = open_base_model(table_config(keys))
    if not options.question and (stored := model.metadata.pooling.question):
        return read_inputs(given, dataclasses.replace(options, question=stored))
    if options.question or model.family.answers_questions:
        model = asking(model, options.question, classes)
        if (unknown := model.tokenizer.unknown_share(texts)) > MOST_UNKNOWN:
            log.warning(
                "%s has no tokens for %.0f%% of the letters in these posts, so the question is "
                "not asked, and the usual model is used",
                short_name(model.name),
                100 * unknown,
            )
            return read_inputs(given, dataclasses.replace(options, question=None, init=None))
    seen = seen_rows(model, labelled) if has_labels else SeenRows()
    selection = None
    if posts and options.minutes_to_adapt:
        selection = select_posts(posts, labelled, model.config, options)
        seen |= selection.seen
    return Inputs(
        options, labelled, target, classes, weak, posts, selection, typical, english, model, seen
    )


def _no_table(options: FinetuneOptions) -> LabelledData:
    if not options.classes:
        raise InputError("there is nothing to learn from; give a labelled table, or --classes FILE")
    adapting = [name for name in vars(options) if "adapt" in name]
    _refuse_all_but(options, (*_WITHOUT_A_TABLE, *adapting), "a labelled table")
    return LabelledData(parse_path(options.classes).name, [])


def _refuse_all_but(options: FinetuneOptions, usable: tuple[str, ...], use: str) -> None:
    unused = (name for name in vars(options) if name not in usable)
    refuse_unused(options.given(), dict.fromkeys(unused, use), as_flag)
