"""Each option of `finetune`, declared once for its flag, Python keyword and config key."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from ..errors import InputError, as_flag, refuse_unused

DEFAULT_MODEL = "FacebookAI/roberta-base"  # from few labels, roberta-large did no better
# From 32 labels it lost 0.06 of macro-F1 on feelings and won 0.18 on topics, so the labels choose.
TOPIC_MODEL = "sentence-transformers/all-mpnet-base-v2"
# On Spanish and Italian it was 0.03 to 0.04 ahead of the multilingual MiniLM.
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
QUESTION_MODEL = "google/flan-t5-large"  # from 32 labels, 0.04 ahead of flan-t5-base
STUDENT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_STUDENT = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MODEL_HELP = "the folder of a run, a Hugging Face folder, or a name on the hub"
ADAPT_MINUTES = 60
DISTILL_MINUTES, DISTILL_POSTS = 30, 20_000
_LARGEST = 2**31 - 1


class AnnotationOptions(NamedTuple):
    workers: int = 4
    max_tokens: int = 64
    timeout: int = 120  # seconds


ANNOTATION = AnnotationOptions()


class Option(NamedTuple):
    help: str
    kind: type  # of one value
    metavar: str | None = None
    bounds: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    argparse: dict[str, Any] | None = None  # for a flag that takes several values, or none
    for_classifiers: bool = False  # as a config key, it has no effect on other objectives


def option(
    default: Any, help: str, kind: type = str, metavar: str | None = None, **rest: Any
) -> Any:
    return dataclasses.field(
        default=default, metadata={"option": Option(help, kind, metavar, **rest)}
    )


def declared(options: type) -> dict[str, Option]:
    return {field.name: field.metadata["option"] for field in dataclasses.fields(options)}


def _column(help: str) -> Any:
    return option(None, help, metavar="C")


def _count(help: str, lowest: int = 1, highest: int = _LARGEST, default: int | None = None) -> Any:
    return option(default, help, int, "N", bounds=(lowest, highest))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Also the keys `data.…` of the config `downstream:table`."""

    text_column: str | None = _column(
        "the column of posts (default: a model's own, or text, tweet, or the like)"
    )
    label_column: str | Sequence[str] | None = option(
        None,
        "the column of labels (default: label, class, or the like), or several of 0 and 1",
        metavar="C[,C…]",
        argparse={"action": "append"},
    )
    pair_column: str | None = _column("the column of a second text, such as a topic")
    split_column: str | None = _column(
        "the column that says train, dev or test (default: split, if there is one)"
    )
    group_column: str | None = _column(
        "a column such as the author; rows with one value are held out together"
    )
    weight_column: str | None = _column("a column of numbers: how much each row counts in training")
    blanks: str | None = option(
        None,
        "with several labels a post, what a blank row means: unlabelled, or none applies",
        choices=("unlabelled", "none"),
    )
    keep_cues: bool = option(
        False, "let the model see hashtags and emoji that give a label away, such as #sarcasm", bool
    )


TABLE_KEYS = {name: f"data.{name}" for name in declared(TableOptions)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Also keys of the config `downstream`, and so fields of `TrainConfig`."""

    pooling: str | None = option(
        None,
        "read a post at its first token, as the mean of its tokens, at its last token, or at a "
        "blank in a prompt before it (default: what suits the model)",
        choices=("first", "mean", "last", "mask"),
    )
    class_weights: bool = option(
        False, "make rare labels count as much as common ones", bool, for_classifiers=True
    )
    focal_gamma: float = option(
        0.0,
        "use the focal loss, which dwells on hard rows; 2 is usual",
        float,
        "G",
        bounds=(0, 10),
        for_classifiers=True,
    )
    negatives: float | None = option(
        None,
        "undersample the majority class, to N rows for each other row",
        float,
        "N",
        bounds=(0.01, 1000),
        for_classifiers=True,
    )
    threshold: float | None = option(
        None,
        "give a label, or the rarer of two, from this probability up (default: tuned)",
        float,
        "P",
        bounds=(0.001, 0.999),
        for_classifiers=True,
    )
    powerset: bool = option(
        False,
        "with several labels a post, learn each combination as one class",
        bool,
        for_classifiers=True,
    )
    chain: str | None = option(
        None,
        "with several labels, let each see those before it; paths like 'a,b;b,a' are averaged",
        metavar="PATHS",
        argparse={"nargs": "?", "const": ""},
        for_classifiers=True,
    )
    task_labels: str = option(
        "",
        "with several labels, make these tasks of their own, each with its own best epoch",
        metavar="L[,L…]",
        for_classifiers=True,
    )
    network: str = option(
        "",
        "train a new recurrent network (an LSTM), such as lsan, in place of the encoder",
        metavar="NAME",
    )
    word_vectors: str = option(
        "",
        "a GloVe file, for a recurrent network (default: the encoder's embeddings)",
        metavar="FILE",
    )
    clean: bool = option(
        False,
        "preprocess texts: drop links, punctuation, symbols and emoji, and spell contractions out",
        bool,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _RunOptions:
    init: str | None = option(
        None,
        f"the model to start from: {MODEL_HELP}",
        metavar="MODEL",
    )
    question: str | None = option(
        None,
        "have a language model answer this about each post: slower, and better from few labels",
        metavar="TEXT",
    )
    classes: str | None = option(
        None,
        "a line for each class: its name, then perhaps a colon, its cues and a description",
        metavar="FILE",
    )
    frozen: bool = option(
        False, "fit only a head, however large the table: faster, and less accurate", bool
    )
    full: bool = option(False, "train the whole model, however small the table", bool)
    folds: int | None = _count(
        "cross-validate in N folds (default: 3 or 5 under 2,000 rows)", 2, 20
    )
    epochs: int | None = _count("passes over the table (default: by its size)")
    batch_size: int | None = _count("rows a step (default: by the table's size)")
    learning_rate: float | None = option(
        None, "at its peak (default: by the table's size)", float, "RATE"
    )
    max_length: int | None = _count(
        "keep a text's first N tokens (default: all that the model reads)", 8, 4096
    )
    precision: str = option(
        "auto",
        "of the arithmetic; auto picks by device",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    seed: int = _count("of every random choice", lowest=0, default=0)
    encoding: str | None = option(
        None, "such as cp1250 or mac_roman (default: detected)", metavar="NAME"
    )
    sheet: str | None = option(
        None, "of an Excel file (default: the one with posts)", metavar="NAME"
    )
    multi_label: bool | None = option(
        None, "whether a cell is a list of labels, such as joy;anger (default: detected)", bool
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _StudyOptions:
    coder_columns: str | None = option(
        None, "a column of labels for each coder, which may have gaps", metavar="C,C…"
    )
    coder_id_column: str | None = _column(
        "with a row for each judgement, the column that says who made it"
    )
    vote_columns: str | None = option(
        None, "a column for each class, with the number of coders who chose it", metavar="C,C…"
    )
    weak_column: str | None = _column(
        "the column of another model's labels; the label column may then be mostly blank"
    )
    rating: bool = option(False, "the label is a number, and the model predicts a number", bool)
    label_order: str | None = option(
        None, "the labels in the order in which the report should show them", metavar="L,L…"
    )
    by: str | None = _column("also give the scores for each value of this column")


@dataclasses.dataclass(frozen=True, kw_only=True)
class FinetuneOptions(TrainingOptions, _StudyOptions, TableOptions, _RunOptions):
    """An option that is None is chosen to suit the table and the model."""

    adapt: Sequence[str] = option(
        (),
        "first learn from the hashtags and emoji of these unlabelled posts",
        metavar="POSTS",
        argparse={"nargs": "+"},
    )
    adapt_minutes: int | None = _count(
        "to spend on those posts, as counted for two ordinary cores "
        f"(default: what 40,000 posts take, up to {ADAPT_MINUTES})",
        lowest=0,
        highest=10**6,
    )
    adapt_text_column: str | None = _column("the column of those posts")
    adapt_cue_column: str | None = _column(
        "a column that holds their hashtags or emoji (default: one named hashtag, emoji or cue)"
    )
    adapt_encoding: str | None = option(None, "the encoding of those posts", metavar="NAME")
    adapt_sheet: str | None = option(None, "their sheet of an Excel file", metavar="NAME")
    adapt_language: str | None = option(
        None, "drop those tagged with another language (default: any)", metavar="CODE"
    )
    adapt_min_words: int | None = _count("drop those with fewer words (default: 5)", 0, 1000)

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """Takes a path for a string, and one value or a list where a flag takes several."""
        for name, declaration in declared(cls).items():
            if declaration.kind is str and (value := keywords.get(name)) is not None:
                texts = [str(part) for part in (value if _is_list(value) else [value])]
                takes_list = name in ("adapt", "label_column")
                keywords[name] = texts if takes_list else ",".join(texts)
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def __post_init__(self) -> None:
        for name, declaration in declared(type(self)).items():
            value = getattr(self, name)
            if declaration.kind is int and declaration.bounds and value is not None:
                lowest, highest = declaration.bounds
                if not (isinstance(value, int) and lowest <= value <= highest):
                    raise InputError(
                        f"{name} is {value!r}; give a whole number from {lowest} to {highest:,}"
                    )
        unused = {}
        if not self.adapt:
            unused |= {name: "--adapt" for name in vars(self) if name.startswith("adapt_")}
        if self.frozen:
            unused["full"] = "training the encoder, which --frozen does not do"
        if self.question is not None:
            if not any(map(str.isalpha, self.question)):
                raise InputError('the question has no words; write one like "Is this post ironic?"')
            of_training = "full epochs batch_size learning_rate focal_gamma negatives powerset"
            of_training += " chain task_labels network word_vectors pooling clean adapt_minutes"
            unused |= dict.fromkeys(of_training.split(), "a model that is asked no question")
        if self.network:
            unused["adapt"] = f"a transformer, unlike {self.network}"
        if self.rating:
            of_classes = "classes vote_columns label_order multi_label blanks threshold"
            of_classes += " class_weights focal_gamma negatives powerset chain task_labels network"
            unused |= dict.fromkeys(of_classes.split(), "classes, and not for ratings")
        if self.adapt_minutes == 0 and not (self.classes or self.question):
            raise InputError(
                "with --adapt-minutes 0 nothing is adapted, and the posts are only searched for "
                "the cues of a class file; add --classes, or give 1 or more"
            )
        refuse_unused(self.given(), unused, as_flag)

    @property
    def minutes_to_adapt(self) -> int:
        if self.question:
            return 0
        return ADAPT_MINUTES if self.adapt_minutes is None else self.adapt_minutes

    def as_typed(self, name: str) -> str:
        """An option as on a command line, less the folders of any file."""
        value = getattr(self, name)
        values = [] if value is True else value if _is_list(value) else [value]
        is_file = name in ("adapt", "classes", "word_vectors")
        return " ".join(
            [as_flag(name), *(PurePath(item).name if is_file else str(item) for item in values)]
        )

    def given(self) -> dict[str, object]:
        """Those that are not at their defaults."""
        changed = (
            (name, value)
            for name, value in vars(self).items()
            if value != getattr(FinetuneOptions, name)
        )
        return {name: value for name, value in changed if value != []}


def _is_list(value: Any) -> bool:
    return not isinstance(value, str | bytes | os.PathLike) and hasattr(value, "__iter__")
